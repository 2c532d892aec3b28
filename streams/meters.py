"""Running measurements of a stream, in memory that does not grow with it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


class Bins:
    """Sums (or extremes) of each channel over equal spans. When they run out, neighbours merge.

    If the length is known beforehand, one span begins exactly at the middle.
    """

    def __init__(self, channels: int, frames: int | None, combine: np.ufunc = np.add, empty: float = 0.0):
        capacity = 2 * max(min(2**15 // channels, 1024 if frames else 2**15), 4)
        self._combine, self._empty = combine, empty
        self._bins = np.full((channels, capacity), empty)
        self._width = 1 + (frames or 0) // (capacity - 2)
        self._origin = self._end = -((frames or 0) // 2) % self._width

    def add(self, values: np.ndarray) -> None:
        """Take in the next (channels, samples)."""
        start = self._end
        self.skip(values.shape[1])
        first = start // self._width
        edges = np.arange(first * self._width, self._end, self._width).clip(start) - start
        bins = self._bins[:, first : first + len(edges)]
        self._combine(bins, self._combine.reduceat(values, edges, axis=1, dtype=float), out=bins)

    def skip(self, samples: int) -> None:
        self._end += samples
        while self._end > self._width * self._bins.shape[1]:
            merged = self._combine(self._bins[:, ::2], self._bins[:, 1::2])
            self._bins = np.hstack([merged, np.full_like(merged, self._empty)])
            self._width *= 2

    @property
    def starts(self) -> np.ndarray:
        """The first sample of each span."""
        return (np.arange(0, self._end, self._width) - self._origin).clip(0)

    @property
    def values(self) -> np.ndarray:
        """(channels, spans)"""
        return self._bins[:, : len(self.starts)]


@dataclass(frozen=True)
class Score:
    """One estimator's error on each channel; NaN where a figure is undefined."""

    relative: np.ndarray  # mean square error over the target's variance
    rms: np.ndarray
    worst: np.ndarray
    percent: np.ndarray  # mean absolute percentage error, for a target that stays above zero

    @property
    def nmse_db(self) -> float:
        """Over all channels, each counting equally whatever its units."""
        defined = self.relative[np.isfinite(self.relative)]
        return float(decibels(defined.mean())) if defined.size else np.nan


def decibels(power: np.ndarray | float) -> np.ndarray:
    """An exact match comes out as the rounding error of a float, not as minus infinity."""
    return 10 * np.log10(np.maximum(power, 1e-32))


class _Errors:
    def __init__(self, channels: int, frames: int | None) -> None:
        self.count, self.square, self.fraction = (Bins(channels, frames) for _ in range(3))
        self.worst = Bins(channels, frames, np.maximum)


class ErrorMeter:
    """Scores several estimates of one target, over the second half of the run and along the way."""

    def __init__(self, channels: int, frames: int | None = None) -> None:
        self.samples = 0
        self._shape = channels, frames
        self._count, self._sum, self._square, self._not_positive = (Bins(channels, frames) for _ in range(4))
        self._centre = np.full((channels, 1), np.nan)  # sums of squares about zero would drown in an offset
        self._errors: dict[str, _Errors] = {}

    @np.errstate(all="ignore")
    def add(self, target: np.ndarray, estimates: Mapping[str, np.ndarray | None]) -> None:
        """Take in (samples, channels) of each. Samples that are NaN, or an estimate of None, are not scored."""
        target = target.T
        self.samples += target.shape[1]
        if np.isnan(self._centre).any():
            first = np.take_along_axis(target, np.isfinite(target).argmax(axis=1)[:, None], axis=1)
            self._centre = np.where(np.isnan(self._centre) & np.isfinite(first), first, self._centre)
        centred = _counted(target - self._centre, self._count)
        self._sum.add(centred)
        self._square.add(centred * centred)
        not_positive = (target <= 0).any(axis=1)
        if not_positive.all():  # percentages mean nothing here; one flag for the block saves the arithmetic
            self._not_positive.skip(target.shape[1] - 1)
            self._not_positive.add(not_positive[:, None])
        else:
            self._not_positive.add(target <= 0)
        for name, estimate in estimates.items():
            errors = self._errors.get(name) or self._errors.setdefault(name, _Errors(*self._shape))
            if estimate is None:
                for bins in vars(errors).values():
                    bins.skip(target.shape[1])
                continue
            error = _counted(np.abs(target - estimate.T), errors.count)
            errors.square.add(error * error)
            errors.worst.add(error)
            if not_positive.all():
                errors.fraction.skip(target.shape[1])
            else:
                errors.fraction.add(np.where(target > 0, error / target, 0.0))

    @property
    def scored_from(self) -> int:
        """Where the second half begins: exactly, or for a long pipe to within one part in 30,000."""
        return int(self._count.starts[self._half().start]) if self.samples else 0

    def _half(self) -> slice:
        return slice(int(np.abs(self._count.starts - self.samples // 2).argmin()), None)

    @np.errstate(all="ignore")
    def scores(self) -> dict[str, Score]:
        if not self._errors:
            return {}
        half, scores = self._half(), {}
        power = self._power(half)[:, half]
        positive = self._not_positive.values.sum(axis=1) == 0
        for name, errors in self._errors.items():
            counts = errors.count.values[:, half]
            count, square = counts.sum(axis=1), errors.square.values[:, half].sum(axis=1)
            # An estimator that ran on some spans only is measured against the target on those.
            target = (counts * power).sum(axis=1)
            scores[name] = Score(
                relative=np.where(target > 0, square / target, np.nan),
                rms=np.sqrt(square / count),
                worst=np.where(count > 0, errors.worst.values[:, half].max(axis=1), np.nan),
                percent=np.where(positive, 100 * errors.fraction.values[:, half].sum(axis=1) / count, np.nan),
            )
        return scores

    @np.errstate(all="ignore")
    def curves(self, points: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The middles of up to `points` spans, and each error there in dB of the target's overall variance."""
        starts = self._count.starts
        edges = np.unique(np.linspace(0, len(starts), points, endpoint=False).astype(int))
        counts = self._count.values
        variance = (self._power(slice(None)) * counts).sum(axis=1) / counts.sum(axis=1)
        curves = {}
        for name, errors in self._errors.items():
            square = errors.square.values[variance > 0] / variance[variance > 0, None]
            count = errors.count.values[variance > 0]
            totals = (np.add.reduceat(part.sum(axis=0), edges) for part in (square, count))
            curves[name] = decibels(np.divide(*totals))
        return (starts[edges] + np.append(starts[edges[1:]], self.samples)) / 2, curves

    def _power(self, spans: slice) -> np.ndarray:
        """The target's mean square in each span, about its mean over `spans`; 0 where it is constant."""
        count, total, square = self._count.values, self._sum.values, self._square.values
        mean = total[:, spans].sum(axis=1, keepdims=True) / count[:, spans].sum(axis=1, keepdims=True)
        about_mean = square - 2 * mean * total + mean**2 * count
        return np.where(about_mean > 1e-13 * square, about_mean / count, 0.0)


def _counted(values: np.ndarray, count: Bins) -> np.ndarray:
    """Count the finite values, and return them with zeros in place of the others."""
    finite = np.isfinite(values)
    count.add(finite)
    return values if finite.all() else np.where(finite, values, 0.0)


class Trace:
    """What a figure needs of a few signals: their envelopes, their latest samples, and their spectra."""

    LATEST, SEGMENT = 4096, 1024

    def __init__(self, signals: int, frames: int | None = None) -> None:
        self.low, self.high = (Bins(signals, frames, extreme, np.nan) for extreme in (np.fmin, np.fmax))
        self.latest = np.empty((signals, 0))
        self.samples = 0
        self._settled = (frames or 0) // 2  # spectra are of the second half, where that is known
        self._waiting = np.empty((signals, 0))
        self._power, self._segments = np.zeros((signals, self.SEGMENT // 2 + 1)), 0

    def add(self, signals: np.ndarray) -> None:
        """Take in (signals, samples)."""
        signals = np.where(np.isfinite(signals), signals, np.nan)
        self.low.add(signals)
        self.high.add(signals)
        self.latest = np.hstack([self.latest, signals[:, -self.LATEST :]])[:, -self.LATEST :]
        self._waiting = np.hstack([self._waiting, signals[:, max(self._settled - self.samples, 0) :]])
        self.samples += signals.shape[1]
        if self._waiting.shape[1] >= self.SEGMENT:
            power = _periodograms(self._waiting, self.SEGMENT)
            self._power, self._segments = self._power + power.sum(axis=1), self._segments + power.shape[1]
            self._waiting = self._waiting[:, power.shape[1] * self.SEGMENT // 2 :]

    def spectra(self) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies in cycles a sample, and each signal's one-sided power density there (Welch's method)."""
        if self._segments >= 7:
            return np.fft.rfftfreq(self.SEGMENT), self._power / self._segments
        tail = self.latest[:, -max(self.samples // 2, 1) :]
        length = max(tail.shape[1] // 8 * 2, min(tail.shape[1], 16))
        return np.fft.rfftfreq(length), _periodograms(tail, length).mean(axis=1)


@np.errstate(all="ignore")
def _periodograms(signals: np.ndarray, length: int) -> np.ndarray:
    """(signals, segments, frequencies), from half-overlapping segments."""
    segments = np.lib.stride_tricks.sliding_window_view(signals, length, axis=1)[:, :: max(length // 2, 1)]
    count = np.isfinite(segments).sum(axis=2, keepdims=True).clip(1)
    centred = np.nan_to_num(segments - np.nansum(segments, axis=2, keepdims=True) / count)
    window = np.hanning(length + 2)[1:-1]
    return 2 * np.abs(np.fft.rfft(centred * window)) ** 2 / (window @ window)
