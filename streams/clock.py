"""Reads a table's time, to find the rows that a logger left out and to name the times past its end."""

from __future__ import annotations

import calendar
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

_NUMBER, _ISO = "number", "%Y-%m-%d"
_DATES = [mark.join(order) for mark in "-/." for order in map(str.split, ("%Y %m %d", "%d %m %Y", "%m %d %Y"))]
_DATES += ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%Y", "%d %b %Y", "%Y-%m"]
_TIMES = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_PATTERNS = [*_DATES, *_TIMES, *(f"{date} {time}" for date in _DATES for time in _TIMES)]
_PATTERNS += [f"{_ISO}T{time}" for time in _TIMES[:2]]
_FRACTION_AND_ZONE = re.compile(r"(.*?:\d\d)(\.\d+)?(Z|[+-]\d\d:?\d\d)?")
_DAY, _MONTH = 86_400, 2_629_746  # in seconds
_parsed = lru_cache(16)(datetime.strptime)

_JITTER = 0.35  # of a step, by which a row may come early or late
_PUNCTUAL = 0.85  # the share of rows that must keep to the step; working days, at 0.8, do not
_ENOUGH = 20  # steps to overrule what earlier rows have shown
_GLANCE = 64  # rows between those that a quick look reads
_BRIDGED = 1 << 15  # absent rows in a block that take too little time to be worth saving


class Clock:
    """Follows the time columns of a table, a block at a time. A row's time is its cells in them, as typed.

    `step` is the usual time between rows, in seconds or in a numeric column's own unit. It is None where there is
    none: the times are unreadable or irregular, or they keep a timetable, as a market's do.
    """

    def __init__(self, last: Sequence[str] = (), step: float | None = None, memory: int = 0, cycle: int = 1) -> None:
        """`last` and `step` are those of an earlier table, which this one carries on.

        A very long gap is shortened by whole `cycle`s, but not below the `memory` of whatever has to bridge it.
        """
        self._start, self._memory, self._cycle = (list(last), step), memory, cycle
        self.rewind()

    def rewind(self) -> None:
        self._last, self.step = self._start
        self._columns: tuple[int, ...] | None = None  # those that tell the time: one, or a date and a time of day
        self._patterns: list[str] = []  # several, until the day has shown itself apart from the month

    def gaps(self, times: pa.Table) -> dict[int, int]:
        """The rows of the next block that come after a gap, and how many rows each gap leaves out."""
        if self._columns is None:
            self._recognise(cells(times, 0))
        if not self._patterns:
            return {}
        follows = len(self._last) == times.num_columns
        before, self._last = self._last if follows else cells(times, 0), cells(times, -1)
        if follows and self._keeps_step(times, before):
            return {}
        steps = self._steps(times, before)[not follows :]
        settling = len(steps) >= _ENOUGH or (len(steps) >= 2 and not (follows or self.step))
        usual = _usual(steps) if settling else self.step
        if not usual:
            self.step = None
            return {}
        # An early row beside a late one, or time that jumps and comes back, leaves nothing out.
        early = np.pad(steps < (1 - _JITTER) * usual, 1)
        rows = np.flatnonzero((steps >= 1.5 * usual) & (steps < 1e15 * usual) & ~early[:-2] & ~early[2:])
        lengths = np.rint(steps[rows] / usual).astype(int) - 1
        if settling and (_astray(steps, usual) > (1 - _PUNCTUAL) * len(steps) or _is_timetable(rows, lengths)):
            self.step = None
            return {}
        self.step = usual
        enough = max(self._memory, _BRIDGED // max(len(rows), 1))
        lengths = np.minimum(lengths, enough + (lengths - enough) % min(self._cycle, 2**62))
        return dict(zip((rows + (not follows)).tolist(), lengths.tolist(), strict=True))

    def after(self, last: list[str], counts: Sequence[int]) -> list[list[str]]:
        """The times of the rows that come so many after the one at `last`. Cells that cannot be told are empty."""
        if self._columns is None:
            self._recognise(last)
        times = [[""] * len(last) for _ in counts]
        if self.step and self._columns:
            text = " ".join(last[column] for column in self._columns)
            with suppress(ValueError, OverflowError):
                for steps, row in zip(counts, times, strict=True):
                    (later,) = {_later(text, pattern, self.step, steps) for pattern in self._patterns}
                    row[self._columns[0] : self._columns[-1] + 1] = _parted(later, len(self._columns))
        return times

    def _recognise(self, first: list[str]) -> None:
        every = range(len(first))
        for self._columns in [*pairwise(every), *((column,) for column in every)]:
            text = _parts(" ".join(first[column] for column in self._columns))[0]
            self._patterns = [pattern for pattern in _PATTERNS if _fits(text, pattern)]
            if self._patterns:
                return
        self._columns = tuple(column for column in every if _fits(first[column], _NUMBER))[:1]
        self._patterns = [_NUMBER] * len(self._columns)

    def _keeps_step(self, times: pa.Table, before: list[str]) -> bool:
        """A quick look at a few rows of a long block, since reading every time would cost as much as a cheap rule."""
        if not self.step or len(self._patterns) > 1 or len(times) < 16 * _GLANCE:
            return False
        rows = np.append(np.arange(0, len(times) - 1, _GLANCE), len(times) - 1)
        steps = self._steps(times.take(rows), before) / self.step
        return bool((np.abs(steps - np.diff(rows, prepend=-1)) < _JITTER).all())

    def _steps(self, times: pa.Table, before: list[str]) -> np.ndarray:
        """The time to each row from the one before it, by the pattern that makes the most sense of them."""
        import pyarrow as pa
        from pyarrow import compute

        first, *others = (pa.chunked_array([[before[at]], *times[at].chunks]) for at in self._columns or ())
        text = compute.ascii_trim_whitespace(first)
        for other in others:
            text = compute.binary_join_element_wise(text, compute.ascii_trim_whitespace(other), " ")
        readings = {pattern: _elapsed(text, pattern) for pattern in self._patterns}
        if len(readings) > 1:
            doubts = {
                pattern: (_astray(steps, _usual(steps)), np.nansum(np.abs(steps)))
                for pattern, steps in readings.items()
            }
            self._patterns = [pattern for pattern in readings if doubts[pattern] == min(doubts.values())]
        return readings[self._patterns[0]]


def cells(times: pa.Table, row: int) -> list[str]:
    return [(column[row].as_py() or "").strip() for column in times.columns]


def table_of(names: list[str], times: list[list[str]]) -> pa.Table | None:
    """The opposite of `cells`, for many rows. Whatever a row lacks is empty."""
    if not names:
        return None
    import pyarrow as pa

    columns = [pa.array([row[at] if at < len(row) else "" for row in times], pa.string()) for at in range(len(names))]
    return pa.table(columns, names=names)


def _usual(steps: np.ndarray) -> float | None:
    some = steps[:: 1 + len(steps) // 1024]
    some = np.sort(some[np.isfinite(some)])
    return float(middle) if some.size and (middle := some[some.size // 2]) > 0 else None


def _astray(steps: np.ndarray, usual: float | None) -> int:
    return len(steps) - (int(np.count_nonzero(np.abs(steps - usual) <= _JITTER * usual)) if usual else 0)


def _is_timetable(rows: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether the gaps are nights or weekends, which come round evenly, and not outages."""
    return len(rows) >= 3 and bool(np.median(lengths) > 1 and np.median(np.abs(np.diff(rows, 2))) <= 1)


def _parts(text: str) -> tuple[str, str, str]:
    """A time stamp to the second, its fraction of a second, and its zone."""
    match = _FRACTION_AND_ZONE.fullmatch(text)
    return (match[1], match[2] or "", match[3] or "") if match else (text, "", "")


def _parted(text: str, columns: int) -> list[str]:
    return re.split(r" (?=\d+:)", text, maxsplit=1) if columns == 2 else [text]


def _fits(text: str, pattern: str) -> bool:
    if pattern == _NUMBER:
        return bool(re.fullmatch(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", text, re.IGNORECASE))
    if re.sub(r"[\dA-Za-z]", "", text) != re.sub(r"%.|T", "", pattern):  # far quicker than to try each pattern
        return False
    with suppress(ValueError):
        return bool(_parsed(text, pattern))
    return False


@np.errstate(all="ignore")
def _elapsed(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """The differences between these times; NaN where one cannot be read."""
    import pyarrow as pa
    from pyarrow import compute

    if pattern == _NUMBER:
        try:
            return np.diff(text.cast(pa.float64()).to_numpy())
        except pa.ArrowInvalid:
            text = compute.replace_substring(text, ",", ".")
            readable = compute.match_substring_regex(text, r"^[-+]?\d+(\.\d*)?([eE][-+]?\d+)?$")
            return np.diff(compute.if_else(readable, text, None).cast(pa.float64()).to_numpy())
    stamps = None
    if pattern.startswith(_ISO):  # this is the quick way, and the only one for fractions and zones
        with suppress(pa.ArrowInvalid):
            stamps = text.cast(pa.timestamp("ns", "UTC" if _parts(text[0].as_py())[2] else None))
    if stamps is None:
        stamps = compute.strptime(text, pattern, "s", error_is_null=True)
    steps = np.diff(stamps.to_numpy()) / np.timedelta64(1, "s")
    return np.where(steps < -_DAY / 2, steps + _DAY, steps) if pattern in _TIMES else steps


def _later(text: str, pattern: str, step: float, steps: int) -> str:
    """The time so many steps after `text`, spelt as it is."""
    if pattern == _NUMBER:
        spellings = text.replace(",", "."), np.format_float_positional(step, 4, fractional=False, trim="-")
        decimals = max(len(one.partition(".")[2]) for one in spellings if "e" not in one.lower())
        later = f"{float(spellings[0]) + steps * step:.{decimals}f}"
        return later.replace(".", ",") if "," in text else later
    stamp, fraction, zone = _parts(text)
    time, months = _parsed(stamp, pattern), round(step / _MONTH)
    if step > 30 * _DAY and abs(step - months * _MONTH) < 2 * _DAY:
        year, month = divmod(12 * time.year + time.month - 1 + steps * months, 12)
        day = 31 if (time + timedelta(1)).day == 1 else time.day
        time = time.replace(year, month + 1, min(day, calendar.monthrange(year, month + 1)[1]))
    else:
        time += timedelta(seconds=float(fraction or 0) + steps * step)
        fraction = fraction and f".{time.microsecond:06}".ljust(len(fraction), "0")[: len(fraction)]
    return time.strftime(pattern) + fraction + zone
