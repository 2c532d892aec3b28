"""Finds which of the day, the week and the year a dated series repeats in.

The stamps say how many rows each would be. It is taken if the mean change at each of its phases, learnt from earlier
cycles, forecasts later changes better than one mean for all phases does.
"""

import math

import numpy as np

from streams.clock import Clock
from streams.outliers import usual_range
from streams.recording import Recording
from streams.stamps import DAY, MONTH, WEEK
from streams.steps import astray, rounded, usual_step

_CYCLES = {"day": DAY, "week": WEEK, "year": 12 * MONTH}
_MOST_ROWS, _MOST_SERIES = 1 << 17, 8  # that are looked at
_REPEATS = 4  # two to fill the lags of a forecast, and as many to learn their weights
_PARTS = 6  # of a cycle, over which changes are taken: from row to row, noise would hide a long one
_CLOSE = 0.005  # 52 weeks pass for a year


def find_seasons(recording: Recording) -> dict[str, int]:
    """The rows in each cycle that the targets show, such as {"day": 48, "week": 336}."""
    timeline = recording.timeline
    if recording.source.live or not (timeline and timeline.spelling.dated):
        return {}
    some = list(range(len(recording.targets)))[:: math.ceil(len(recording.targets) / _MOST_SERIES)]
    blocks = [np.c_[pair.stamps, pair.y[:, some]] for pair in recording.opening(_MOST_ROWS, at_once=True)]
    table = np.vstack([np.empty((0, 1 + len(some))), *blocks])
    stamps, *series = table[np.isfinite(table[:, 0])].T
    taken, bridged = dict[str, int](), False
    for name, cycle in _CYCLES.items():
        rows = _rows_in(cycle, stamps)
        if not 2 <= rows <= len(stamps) / _REPEATS or (cycle > WEEK and rows > 366):  # no year of hours
            continue
        # Judge the rows as a model with these seasons would get them.
        gaps, absent = Clock(timeline, math.lcm(rows, *taken.values())).gaps(stamps), np.zeros(len(stamps), int)
        absent[list(gaps)] = list(gaps.values())
        if absent.sum() > len(stamps) or (bridged and not gaps):  # mostly gaps, or a shorter season would slip
            continue
        places = np.arange(len(stamps)) + absent.cumsum()
        if _helps(rows, list(taken.values()), places, series):
            taken[name], bridged = rows, bool(gaps)
    return taken


def _rows_in(cycle: int, stamps: np.ndarray) -> int:
    """How many rows a cycle of so many seconds has; 0 if there is no one count."""
    steps = np.diff(stamps)
    if not (usual := usual_step(steps)):
        return 0
    step = steps[np.rint(steps / usual) == 1].mean()  # jitter cancels in the mean
    step = rounded(step) if math.isclose(step, rounded(step), rel_tol=_CLOSE) else step
    rows, slots = round(cycle / step), np.unique(np.rint((stamps - stamps[0]) % cycle / step))
    if cycle <= WEEK and len(slots) > 0.95 * rows and astray(steps, step).mean() < 0.5:  # round the clock
        return rows if math.isclose(rows * step, cycle, rel_tol=_CLOSE) else 0
    # A timetable, or a year, whose gaps are not bridged: most spans of that length must hold the same count.
    counts = stamps.searchsorted(stamps + cycle - step / 2) - stamps.searchsorted(stamps)
    rows = int(np.median(counts))
    return rows if np.mean(counts == rows) > 0.5 else 0


def _helps(season: int, shorter: list[int], places: np.ndarray, series: list[np.ndarray]) -> bool:
    """Whether the squared error falls by over two standard errors, as in the Diebold-Mariano test."""
    span, gains = max(season // _PARTS, 1), np.zeros(places[-1] + 1)
    for values in series:
        changes = _ranks(_changes(values, places, span))
        for other in shorter:
            changes -= np.resize(_means(changes, other)[-1], len(changes))
        plain, seasonal = (changes - _means(changes, one).ravel()[: len(changes)] for one in (1, season))
        gains += np.nan_to_num(plain**2 - seasonal**2)
    gains = np.add.reduceat(gains, np.arange(0, len(gains), 2 * span))  # changes that overlap count as one
    return bool(gains.sum() > 2 * np.linalg.norm(gains))


@np.errstate(invalid="ignore", over="ignore")
def _changes(values: np.ndarray, places: np.ndarray, span: int) -> np.ndarray:
    """At each place, the mean of the last `span` values less that of those before; NaN if either has none."""
    low, high = usual_range(values)
    valid, totals = (low <= values) & (values <= high), np.zeros((2, places[-1] + 1 + 2 * span))
    totals[0, places[valid] + 2 * span] = (values[valid] - low) / (high - low)
    totals[1, places[valid] + 2 * span] = 1
    totals = totals.cumsum(axis=1)
    means = np.divide(*(totals[:, span:] - totals[:, :-span]))
    return (means[span:] - means[:-span]).round(9)  # rounding errors have cycles of their own


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, with ties alike. So no burst decides the test, and every series counts the same."""
    ordered = np.sort(values[np.isfinite(values)])
    twice = ordered.searchsorted(values) + ordered.searchsorted(values, "right")
    return np.where(np.isfinite(values), twice / max(2 * len(ordered), 1), np.nan)


@np.errstate(invalid="ignore")
def _means(values: np.ndarray, season: int) -> np.ndarray:
    """Row k has the mean at each phase over the first k cycles; NaN where there is no value yet."""
    cycles = np.pad(values, (season, -len(values) % season), constant_values=np.nan).reshape(-1, season)
    return np.nancumsum(cycles, axis=0) / np.isfinite(cycles).cumsum(axis=0)
