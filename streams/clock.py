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

_DATE = re.compile(r"\d[-/. ]\w+[-/. ]\d|\d{4}-\d\d|^1\d{9}(\d{3})?(?!\d)")  # the last is a Unix time
_COMPACT_DATE = re.compile(r"(19|20)\d\d([01]\d+|[.,][01]\d)")  # as 20240131, which does not count on like a number

_CYCLES = 60, 3600, _DAY, 7 * _DAY  # that a season may be tied to
_JITTER = 0.35  # of a step, by which a row may come early or late
_OUTAGES = 2  # more uneven steps than this among the last rows are a timetable, or events


class Clock:
    """Follows the time columns of a table, a block at a time. A row's time is its cells in them, as typed.

    Times alone cannot tell an outage from a closed shop. But a season of rows that spans just a minute, an hour,
    a day or a week says that rows are meant to come round the clock. Only then are gaps looked for.
    """

    def __init__(self, season: int = 0, last: Sequence[str] = (), step: float | None = None) -> None:
        """`season` is in rows. `last` and `step` are those of an earlier table, which this one carries on."""
        self._season, self._start = season, (list(last), step)
        self.rewind()

    def rewind(self) -> None:
        self._last, self.step = self._start  # the step is in seconds, or in a numeric column's own unit
        self._columns: tuple[int, ...] | None = None  # those that tell the time: one, or a date and a time of day
        self._patterns: list[str] = []  # several, until the day has shown itself apart from the month
        self._unread: list[pa.Table] = []
        self._late: float | None = None  # steps by which the last row came after its place
        self._regular = True

    def gaps(self, times: pa.Table) -> dict[int, int]:
        """The rows of the next block that come late for their place in the season, and by how many rows."""
        if not self._season:  # reading every time would cost as much as a cheap rule, so only the last are read
            self._unread = [*self._unread[-1:], times]
            if len(self._unread) > 1:
                self._last = []
            return {}
        resumes = self._late is None and len(self._last) == times.num_columns
        steps = self._read(times)
        span = self._season * (self.step or 0)
        cycle = next((cycle for cycle in _CYCLES if abs(span - cycle) < 0.02 * cycle), None)
        if not (cycle and is_dated(self._last)):
            return {}
        delays = np.nan_to_num(steps * self._season / cycle - 1, posinf=0, neginf=0)
        if resumes:  # even a table that starts before the last one ended falls into step
            delays[0] = (delays[0] + _JITTER) % self._season - _JITTER
        late = (self._late or 0.0) + delays.cumsum()
        lasting = np.minimum.accumulate(late[::-1])[::-1]  # time that jumps and comes back leaves nothing out
        absent = np.floor(lasting + _JITTER).clip(0)
        self._late, self._regular = late[-1] - absent[-1], True
        lengths = (np.diff(absent, prepend=0) % self._season).astype(int)  # whole seasons would change no phase
        return {int(row): int(lengths[row]) for row in np.flatnonzero(lengths)}

    def after(self, last: list[str], counts: Sequence[int]) -> list[list[str]]:
        """The times of the rows that come so many after the one at `last`. Cells that cannot be told are empty."""
        while self._unread:
            self._read(self._unread.pop(0))
        if self._columns is None:
            self._recognise(last)
        times = [[""] * len(last) for _ in counts]
        if self.step and self._regular and self._columns:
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
        numbers = [column for column in every if _fits(first[column], _NUMBER)]
        self._columns = tuple(column for column in numbers[:1] if not _COMPACT_DATE.fullmatch(first[column]))
        self._patterns = [_NUMBER] * len(self._columns)

    def _read(self, times: pa.Table) -> np.ndarray:
        """The time to each row from the one before it; NaN where that is not known."""
        if self._columns is None:
            self._recognise(cells(times, 0))
        if not self._patterns:
            self.step = None
            return np.full(len(times), np.nan)
        follows = len(self._last) == times.num_columns
        steps = self._steps(times, self._last if follows else cells(times, 0))
        self._last, steps[0] = cells(times, -1), steps[0] if follows else np.nan
        if len(steps) > (2 * _OUTAGES + 1 if self.step else 2):  # so that outages cannot outvote a known step
            self.step = _usual(steps[1:])
        self._regular = _astray(steps[-1024:][1:], self.step) <= (_OUTAGES if is_dated(self._last) else 0)
        return steps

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


def is_dated(time: Sequence[str]) -> bool:
    """Whether it names one moment. A row number or a stopwatch comes round again in every file."""
    return bool(_DATE.search(" ".join(time)))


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
    return steps % _DAY if pattern in _TIMES else steps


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
