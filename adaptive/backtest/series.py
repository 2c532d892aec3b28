"""The rolling-origin backtest of one series (Tashman 2000).

Each candidate runs on its own forecasts, from many origins in the recent past and from the newest sample. At each
step they are combined by their errors from those origins, which also give the interval.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from streams.checks import Floats

from ..kernels.language.pointers import FLOATS, INT, INTEGERS, Pointer
from ..kernels.language.vectors import LANES
from ..kernels.loops.errors import AT_REST, IDLE, ErrorDistribution
from ..kernels.paths.bounds import MARGIN
from ..kernels.paths.forecasters import BEFORE_JUMP, LAST_VALUE, TWIN, Forecasters
from ..kernels.paths.jumps import MEMORY
from ..kernels.paths.runs import run_candidates
from ..kernels.paths.step import SHARPNESS, WORST
from .analogues import analogues

ORIGINS = 96
SCORED = 512  # steps at most, and a third of the past. Later ones take the shares of the last
RECENCY = 6  # an origin counts as this power of how much past it had, since the newest sample has the most
PROMISE = 2.0  # times less loss than the last value's, which is 12 dB, before a run may follow a trend out of range
GOLDEN = (5**0.5 - 1) / 2  # origins that are spaced by it fall evenly on the phases of any cycle


class Past(NamedTuple):
    values: Floats
    present: Floats  # 0 where a value stands in for a missing sample
    start: int  # the first one's position in the seasons
    seasons: tuple[int, ...]
    seen: Floats  # the least and the greatest value, over more than this past


class Plan(NamedTuple):
    """Where each run starts, and its length.

    The last is from the newest sample. It is twice as long as is wanted, to show whether it is about to go wild.
    """

    origins: Pointer
    counts: Pointer
    gap: int  # how many of the newest samples are missing

    @classmethod
    def of(cls, past: int, count: int, gap: int) -> Self:
        """For `count` steps after a past of this length."""
        first, end, steps = past // 4, past - 1 - gap, min(count + gap, SCORED, max(1, past // 3))
        spread = np.arange(ORIGINS * (end > first)) * GOLDEN % 1
        origins = np.unique(first + (spread * (end - first)).astype(int))
        return cls(np.append(origins, past - 1), np.append(np.minimum(steps, end - origins), 2 * count), gap)


class Backtest:
    def __init__(self, past: Past, plan: Plan, twin: Floats, trusted: bool) -> None:
        """`twin` has the network's runs, end to end. If it is `trusted`, it has every share until it can be scored."""
        self._past, self._plan, series, (origins, counts, _) = past, plan, past.values, plan
        forecasters = _new_forecasters(past.seasons, min(128, 1 + len(series) // 8)).copy()
        simple, bounds = np.empty((len(twin), LANES)), np.empty((len(twin), 3))
        run = forecasters.bind(run_candidates, FLOATS, FLOATS, INT, INTEGERS, INTEGERS, INT, FLOATS, FLOATS)
        run(series, past.present, past.start, origins, counts, len(origins), simple, bounds)
        runs = np.column_stack([twin, simple[:, TWIN + 1 : BEFORE_JUMP], *analogues(series, origins, counts)])
        self.limits, self._volatilities = forecasters.limits(), bounds[counts.cumsum() - 1, 2]

        seen = np.array([min(past.seen[0], forecasters.least), max(past.seen[1], forecasters.most)])
        least, most = seen + MARGIN * np.diff(seen) * [-1, 1]
        low, high, newest = np.fmin(bounds[:, :1], least), np.fmax(bounds[:, 1:2], most), -counts[-1]
        trials, steps = np.nonzero(np.arange(counts[:-1].max(initial=1)) < counts[:-1, None])
        times = origins[trials] + 1 + steps
        truths = np.where(past.present[times] * past.present[origins[trials]], series[times], np.nan)
        self._errors = np.full((len(origins) - 1, steps.max(initial=0) + 1, runs.shape[1]), np.nan)
        self._errors[trials, steps] = runs[:newest].clip(low[:newest], high[:newest]) - truths[:, None]
        losses = self._losses(trusted and not np.isnan(twin[-1]))
        self.shares = np.maximum(losses.min(axis=1, keepdims=True) / losses, 1 / WORST) ** (2 * SHARPNESS)

        runs, losses = runs[newest:], losses.take(np.arange(-newest), axis=0, mode="clip")
        promised = (PROMISE * losses.min(axis=1) < losses[:, LAST_VALUE])[:, None]
        inside = (np.where(promised, low[newest:], least) <= runs) & (runs <= np.where(promised, high[newest:], most))
        # An unstable run's error grows exponentially, so it is still small at half the time that it takes to show.
        self._runs = np.where(np.logical_and.accumulate(inside)[1::2], runs[: len(runs) // 2], np.nan)

    def _losses(self, trusted: bool) -> Floats:
        """(steps, candidates). A step is judged with those before it, since there are few origins.

        A run either follows the series or has lost it, and the square root keeps the lost ones from deciding.
        """
        recency = (self._plan.origins[:-1] / max(1, self._plan.origins[-1])) ** RECENCY
        scored = ~np.isnan(self._errors)
        sizes = np.sqrt(np.abs(self._errors), out=np.zeros_like(self._errors), where=scored)
        sums, weights = (np.einsum("i,ijk->jk", recency, own) for own in (sizes, scored))
        counts = np.cumsum(weights > 0, axis=0)
        losses = np.cumsum(sums / np.where(weights, weights, 1), axis=0) / np.maximum(counts, 1) + 1e-100
        losses[counts == 0] = 1e100
        losses[counts[:, LAST_VALUE] == 0, LAST_VALUE] = 1
        losses[(counts[:, TWIN] == 0) & trusted, TWIN] = 1e-150
        return losses

    def forecasts(self) -> Floats:
        return _mixed(self._runs, self.shares.take(np.arange(len(self._runs)), axis=0, mode="clip"))

    def half_widths(self, coverage: float, like: ErrorDistribution) -> Floats:
        """Errors go with the volatility at their origin, and with the season's phase as those of `like` do."""
        times, scored = self._past.start + self._plan.origins, np.arange(1, len(self.shares) + 1)
        then, now, factors = (
            self._volatilities[:-1, None],
            self._volatilities[-1],
            like.factors_at(times[:-1, None] + scored),
        )
        rounded = np.any(np.diff(self._past.values[-MEMORY:]) == 0)  # then errors tie, and must not just miss
        sizes = np.abs(_mixed(self._errors, self.shares)) * (1 if rounded else np.where(then, now, np.nan) / then)
        sizes = np.sort(np.where(factors > IDLE, sizes / factors, np.nan), axis=0)
        counts, steps = np.isfinite(sizes).sum(axis=0), np.arange(1, len(self._runs) + 1)
        if not counts.any():
            return np.full(len(steps), np.inf)
        ranks = np.minimum(np.ceil(coverage * (counts + 1)), counts).astype(int)  # as in conformal prediction
        known = (sizes[ranks - 1, scored - 1] + rounded * coverage * AT_REST * now + 1e-150)[counts > 0]
        ahead, scored = steps + self._plan.gap, scored[counts > 0]
        widths, within = np.interp(ahead, scored, known), ahead.clip(2, max(2, scored[-1]))
        growth = np.clip(np.log(widths / known[0]) / np.log(within), 0, 1.5)  # as a power of the step
        # Errors that still grow are alike from one origin to the next, and so are few: widen as Student's t does.
        widths *= (ahead / within).clip(1) ** growth * (1 + 3 * growth * within / len(self._past.values))
        return widths * like.factors_at(times[-1] + steps)


@lru_cache(8)
def _new_forecasters(seasons: tuple[int, ...], reach: int) -> Forecasters:
    return Forecasters.build(list(range(16)), reach, 1, list(seasons))


def _mixed(values: Floats, shares: Floats) -> Floats:
    """Along the last axis, where NaN abstains."""
    given = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.sum(shares * values, axis=-1, where=given) / np.sum(shares * given, axis=-1)
