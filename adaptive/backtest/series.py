"""The rolling-origin backtest of one series (Tashman 2000).

Each candidate runs on its own forecasts, from many origins in the recent past and from the newest sample. At each
step they are combined by their errors from those origins, which also give the interval.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from streams.checks import Floats

from ..kernels.language.pointers import FLOATS, INT, INTEGERS, Pointer
from ..kernels.language.vectors import LANES
from ..kernels.loops.errors import AT_REST, IDLE, ErrorDistribution
from ..kernels.paths.bounds import MARGIN
from ..kernels.paths.forecasters import BEFORE_JUMP, TWIN, Forecasters
from ..kernels.paths.jumps import MEMORY
from ..kernels.paths.runs import run_candidates
from ..kernels.paths.step import SHARPNESS, WORST
from .analogues import analogues

ORIGINS = 96
SCORED = 512  # steps at most, and a third of the past. Later ones take the shares of the last
RECENCY = 6  # an origin counts as this power of how much past it had, since the newest sample has the most
GOLDEN = (5**0.5 - 1) / 2  # origins that are spaced by it fall evenly on the phases of any cycle


@dataclass(frozen=True)
class Plan:
    """Where each run starts, and its length.

    The last is from the newest sample. It is twice as long as is wanted, to show whether it is about to go wild.
    """

    origins: Pointer
    counts: Pointer
    gap: int  # how many of the newest samples are stand-ins for missing ones

    @classmethod
    def of(cls, past: int, first: int, count: int, gap: int) -> Self:
        """For `count` steps after a past of this length, from no origin before the `first`."""
        first, end, steps = max(first, past // 4), past - 1 - gap, min(count + gap, SCORED, max(1, past // 3))
        spread = np.arange(ORIGINS * (end > first)) * GOLDEN % 1
        origins = np.unique(first + (spread * (end - first)).astype(int))
        return cls(np.append(origins, past - 1), np.append(np.minimum(steps, end - origins), 2 * count), gap)


class Backtest:
    def __init__(self, series: Floats, start: int, seasons: list[int], seen: Floats, plan: Plan, twin: Floats) -> None:
        """`start` is the first sample's position in the seasons. `twin` has the network's runs, end to end.

        `seen` is the least and the greatest value, over more than this past.
        """
        self._plan, self._start, (origins, counts) = plan, start, (plan.origins, plan.counts)
        forecasters = _new_forecasters(tuple(seasons), min(128, 1 + len(series) // 8)).copy()
        simple, bounds = np.empty((len(twin), LANES)), np.empty((len(twin), 3))
        run = forecasters.bind(run_candidates, FLOATS, INT, INTEGERS, INTEGERS, INT, FLOATS, FLOATS)
        run(series, start, origins, counts, len(origins), simple, bounds)
        runs = np.column_stack([twin, simple[:, TWIN + 1 : BEFORE_JUMP], *analogues(series, origins, counts)])
        least, most = seen + MARGIN * np.diff(seen) * [-1, 1] if seen[0] <= seen[1] else seen
        low, high, newest = np.fmin(bounds[:, :1], least), np.fmax(bounds[:, 1:2], most), -counts[-1]
        self._volatilities = bounds[counts.cumsum() - 1, 2]
        self._repeats = bool(np.any(np.diff(series[-MEMORY:]) == 0))  # rounded readings, whose errors tie

        trials, steps = np.nonzero(np.arange(counts[:-1].max(initial=1)) < counts[:-1, None])
        self._errors = np.full((len(origins) - 1, steps.max(initial=0) + 1, runs.shape[1]), np.nan)
        truths = series[origins[trials] + 1 + steps, None]
        self._errors[trials, steps] = runs[:newest].clip(low[:newest], high[:newest]) - truths
        # An unstable run's error grows exponentially, so it is still small at half the time that it takes to show.
        stable = np.logical_and.accumulate(((low <= runs) & (runs <= high))[newest:])[1::2]
        self._runs, self.limits = np.where(stable, runs[newest : newest // 2], np.nan), forecasters.limits()

    def shares(self) -> Floats:
        """(steps, candidates). The twin has all until there is an error to go by.

        A run either follows the series or has lost it, and the square root keeps the lost ones from deciding.
        A step is judged with those before it, since there are few origins.
        """
        recency = (self._plan.origins[:-1] / max(1, self._plan.origins[-1])) ** RECENCY
        scored = ~np.isnan(self._errors)
        sizes = np.sqrt(np.abs(self._errors), out=np.zeros_like(self._errors), where=scored)
        sums, weights = (np.einsum("i,ijk->jk", recency, own) for own in (sizes, scored))
        losses = np.where(weights, (sums / np.where(weights, weights, 1)).cumsum(axis=0) + 1e-150, 1e150)
        losses[weights[:, TWIN] == 0, TWIN] = 1
        return np.maximum(losses.min(axis=1, keepdims=True) / losses, 1 / WORST) ** (2 * SHARPNESS)

    def forecasts(self, shares: Floats) -> Floats:
        return _mixed(self._runs, shares.take(np.arange(len(self._runs)), axis=0, mode="clip"))

    def half_widths(self, shares: Floats, coverage: float, like: ErrorDistribution) -> Floats:
        """Of the intervals. Errors go with the volatility at their origin, and with the season's phase as in `like`."""
        times, scored = self._start + self._plan.origins, np.arange(len(shares))
        factors = like.factors_at(times[:-1, None] + 1 + scored)
        then, now = self._volatilities[:-1, None], self._volatilities[-1]
        sizes = np.abs(_mixed(self._errors, shares)) * (1 if self._repeats else np.where(then, now, np.nan) / then)
        sizes = np.sort(np.where(factors > IDLE, sizes / factors, np.nan), axis=0)
        counts, steps = np.isfinite(sizes).sum(axis=0), np.arange(1, len(self._runs) + 1)
        if not counts[0]:
            return np.full(len(steps), np.inf)
        ranks = np.minimum(np.ceil(coverage * (counts + 1)), counts).astype(int)  # as in conformal prediction
        widths = sizes[ranks - 1, scored][np.logical_and.accumulate(counts > 0)] + 1e-150
        widths = widths + self._repeats * coverage * AT_REST * now
        growth = np.clip(np.log2(widths[-1] / widths[(len(widths) - 1) // 2]), 0, 1.5)  # a wrong slope gives 1.5
        ahead = steps + self._plan.gap
        widths = widths.take(ahead - 1, mode="clip") * np.maximum(ahead / len(widths), 1) ** growth
        return widths * like.factors_at(times[-1] + steps)


@lru_cache(8)
def _new_forecasters(seasons: tuple[int, ...], reach: int) -> Forecasters:
    return Forecasters.build(list(range(16)), reach, 1, list(seasons))


def _mixed(values: Floats, shares: Floats) -> Floats:
    """Along the last axis, where NaN abstains."""
    given = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.sum(shares * values, axis=-1, where=given) / np.sum(shares * given, axis=-1)
