"""Checks for the public edge. Each error says what came and what is wanted."""

import itertools
import numbers
import reprlib
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_TAPS = 2**16
MAX_LAG = 2**22
MAX_CHANNELS = 512

Floats = NDArray[np.float64]
_FLOAT = np.dtype(np.float64)
Taps = int | Iterable[int]


def whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}; got {value!r}")
    return int(value)


def real(name: str, value: Any, least: float, most: float, ends: str = "[]") -> float:
    """`ends` says, in the usual brackets, whether each limit is allowed."""
    if isinstance(value, float | numbers.Real):
        number = float(value)
        if least < number < most or (number, ends[0]) == (least, "[") or (number, ends[1]) == (most, "]"):
            return number
    raise ValueError(f"{name} must be a number in {ends[0]}{least:g}, {most:g}{ends[1]}; got {value!r}")


def one_of(name: str, value: Any, choices: Iterable[Any]) -> Any:
    choices = list(choices)
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return choices[choices.index(value)]


def lags(taps: Taps) -> list[int]:
    """The lags that `taps` stands for: the newest n, or those listed."""
    if isinstance(taps, str) or not isinstance(taps, Iterable):
        return list(range(whole("taps", taps, 1, MAX_TAPS)))
    listed = [whole("each lag in taps", lag, 0, MAX_LAG) for lag in itertools.islice(taps, MAX_TAPS + 1)]
    if not 0 < len(set(listed)) == len(listed) <= MAX_TAPS:
        raise ValueError(f"taps must list from 1 to {MAX_TAPS:,} different lags; got {reprlib.repr(listed)}")
    return listed


def floats(name: str, values: ArrayLike) -> Floats:
    """Contiguous float64, copied only if need be. None and masked values become NaN."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.flags.c_contiguous:
        return values
    if type(values) is float:
        return np.array(values)
    try:
        array = np.asanyarray(values)
        if array.dtype.kind in "biufO":
            array = array.astype(np.float64, order="C", copy=False)
            return array if type(array) is np.ndarray else np.asarray(np.ma.filled(array, np.nan))
    except (TypeError, ValueError):
        pass
    hint = "; make a list of it" if isinstance(values, Iterator) else ""
    raise ValueError(f"{name} must hold real numbers; got {reprlib.repr(values)}{hint}")


def frames(name: str, values: ArrayLike, channels: int | None = None) -> Floats:
    """A block, shaped (samples,) or (samples, channels), as it came. Any count will do if `channels` is None."""
    block = floats(name, values)
    found = 1 if block.ndim == 1 else block.shape[1] if block.ndim == 2 else -1
    if found == channels or (channels is None and 0 < found <= MAX_CHANNELS):
        return block
    if channels is None:
        wanted = f"(samples,) or (samples, channels), with 1 to {MAX_CHANNELS} channels"
    else:
        wanted = "(samples,) or (samples, 1)" if channels == 1 else f"(samples, {channels})"
    hint = "; transpose it" if block.ndim == 2 and block.shape[0] < found and channels in (None, len(block)) else ""
    raise ValueError(f"{name} must have shape {wanted}; got {block.shape}{hint}")


def frame(name: str, value: ArrayLike, channels: int | None = None) -> Floats:
    """One sample, shaped () or (channels,), as it came. A single missing value stands for all the channels."""
    sample = floats(name, value)
    if sample.ndim < 2 and (sample.size == channels or (channels is None and 0 < sample.size <= MAX_CHANNELS)):
        return sample
    if channels and sample.ndim == 0 and np.isnan(sample):
        return np.full(channels, np.nan)
    wanted = f"{channels} number(s)" if channels is not None else f"1 to {MAX_CHANNELS} numbers"
    raise ValueError(f"{name} must be one sample: {wanted}, one for each channel; got shape {sample.shape}")


def width(block: Floats) -> int:
    """The number of channels in a block."""
    return block.shape[1] if block.ndim == 2 else 1


def as_taps(lags: list[int]) -> int | list[int]:
    """Undoes `lags`."""
    return len(lags) if lags == list(range(len(lags))) else lags
