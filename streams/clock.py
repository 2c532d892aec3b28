"""Follows a table's time stamps, to find the rows that a logger left out and to name the times past its end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from streams import arrow as pa
from streams.stamps import DAY, HOUR, MINUTE, MONTH, WEEK
from streams.steps import JITTER, astray, month_of, months_in, start_of, usual_step

if TYPE_CHECKING:
    from streams.tables.timeline import Timeline

_CYCLES = MINUTE, HOUR, DAY, WEEK  # that a season may be tied to
_OUTAGES = 2  # more uneven steps than this among the last rows are a timetable, or events
_RECENT = 1024  # rows


class Clock:
    """Takes the stamps of a table's rows, a block at a time.

    Times alone cannot tell an outage from a closed shop. But a season of rows that spans just a minute, an hour,
    a day or a week says that rows are meant to come round the clock. Only then are gaps looked for.
    """

    def __init__(
        self, timeline: Timeline, season: int = 0, last: float | None = None, step: float | None = None, late: float = 0
    ) -> None:
        """`season` is in rows. `last`, `step` and `late` are those of an earlier table, which this one carries on."""
        self._timeline, self._season, self._start = timeline, season, (np.nan if last is None else last, step, late)
        self.rewind()

    def rewind(self) -> None:
        self._last, self.step, self.late = self._start  # `late`: the steps by which the last row came after its place
        self._resumes = True
        self._recent = np.empty(0)

    def follow(self, stamps: np.ndarray) -> None:
        """Take the step from these rows, without placing them in the season."""
        self._recent = np.concatenate([self._recent, stamps[-_RECENT:]])[-_RECENT:]
        if len(steps := self._steps) > (2 * _OUTAGES if self.step else 1):  # outages must not outvote a known step
            self.step = usual_step(steps) or self.step

    @property
    def _steps(self) -> np.ndarray:
        """The recent ones. Rows with the same stamp share the step that follows them."""
        steps = np.diff(self._recent[np.isfinite(self._recent)])
        moves = np.flatnonzero(steps)
        return steps[moves] / np.diff(moves, prepend=-1)

    def gaps(self, stamps: np.ndarray) -> dict[int, int]:
        """The rows of the next block that come late for their place in the season, and by how many rows."""
        self.follow(stamps)
        last, self._last, resumes, self._resumes = self._last, stamps[-1], self._resumes, False
        cycle = _cycle_of(self._season * (self.step or 0))
        if not (cycle and self._timeline.spelling.dated):
            return {}
        delays = np.nan_to_num(np.diff(stamps, prepend=last) * self._season / cycle - 1)
        if resumes and stamps[0] != last:  # even a table that starts before the last one ended falls into step
            delays[0] = (delays[0] + JITTER) % self._season - JITTER
        late = self.late + delays.cumsum()
        lasting = np.minimum.accumulate(late[::-1])[::-1]  # time that jumps and comes back leaves nothing out
        absent = np.floor(lasting + JITTER).clip(0)
        self.late = float(late[-1] - absent[-1])
        lengths = (np.diff(absent, prepend=0) % self._season).astype(int)  # whole seasons would change no phase
        return {int(row): int(lengths[row]) for row in np.flatnonzero(lengths)}

    def after(self, counts: Sequence[int], columns: Sequence[int]) -> list[list[str]]:
        """The cells in these columns of the rows that come so many after the last. What cannot be told is empty."""
        timeline, times = self._timeline, [[""] * len(columns) for _ in counts]
        spelling, step = timeline.spelling, self.step
        if not (step and len(self._recent)) or astray(self._steps, step).sum() > _OUTAGES * spelling.dated:
            return times
        last, zone = self._recent[-1], spelling.zone or 0.0
        steps = np.array(counts) + np.count_nonzero(self._recent == last) - 1
        if months := months_in(step) * spelling.dated:
            stamps = _months_later(last + zone, steps * months) - zone
        else:
            stamps = last + steps * step
        known = np.abs(stamps) < (2.5e11 if not timeline.is_counted else np.inf)  # dates end with the year 9999
        if timeline.doubtful:  # its readings agree only until midnight
            known &= (stamps + zone) // DAY == (last + zone) // DAY
        for column, spelt in timeline.spell(stamps[known], step).items():
            for row, cell in zip(np.flatnonzero(known), spelt if column in columns else (), strict=False):
                times[row][columns.index(column)] = cell
        return times


def rows_between(earlier: float, later: float, step: float, seasons: Sequence[int]) -> int | None:
    """How many rows lie from one stamp to another. None unless a season says that they come round the clock."""
    for season in sorted(seasons, reverse=True) if np.isfinite(later - earlier) else ():
        if cycle := _cycle_of(season * step, (*_CYCLES, 12 * MONTH)):
            return round((later - earlier) / (cycle / season if cycle <= WEEK or months_in(step) else step))
    return None


def _cycle_of(span: float, cycles: Sequence[float] = _CYCLES) -> float | None:
    return next((cycle for cycle in cycles if abs(span - cycle) < 0.02 * cycle), None)


def _months_later(stamp: float, months: np.ndarray) -> np.ndarray:
    """On the same day of the month if there is one; and from a last day, on the last."""
    month = month_of(np.array(stamp))
    days, time = divmod(stamp - start_of(month), DAY)
    days = 30 if month_of(np.array(stamp + DAY)) > month else days
    return np.minimum(start_of(month + months) + days * DAY, start_of(month + months + 1) - DAY) + time


def cells(times: pa.Table, row: int) -> list[str]:
    return [(column[row].as_py() or "").strip() for column in times.columns]


def table_of(names: list[str], times: list[list[str]]) -> pa.Table | None:
    """The opposite of `cells`, for many rows. Whatever a row lacks is empty."""
    if not names:
        return None
    columns = [pa.array([row[at] if at < len(row) else "" for row in times], pa.string()) for at in range(len(names))]
    return pa.table(columns, names=names)
