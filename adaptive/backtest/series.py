"""The rolling-origin backtest of one series (Tashman 2000).

Each candidate runs on its own forecasts, from many origins in the recent past and from the newest sample. At each
step they are combined by their errors from those origins, which also give the interval.
"""

from dataclasses import dataclass

import numpy as np

from streams.checks import Floats

from ..kernels.language.pointers import FLOATS, INT
from ..kernels.language.vectors import LANES
from ..kernels.loops.errors import IDLE, ErrorDistribution
from ..kernels.paths import runs
from ..kernels.paths.bounds import MARGIN
from ..kernels.paths.path import Path
from ..kernels.paths.step import BEFORE_JUMP, SHARPNESS, TWIN, WORST
from .analogues import analogues

ORIGINS = 96
SCORED = 512  # steps at most, and a third of the past. Later ones take the shares of the last
RECENCY = 6  # an origin counts as this power of how much past it had: the newest sample has the most
GOLDEN = (5**0.5 - 1) / 2  # origins that are spaced by it fall evenly on the phases of any cycle


@dataclass(frozen=True)
class Plan:
    """Where each run starts, and its length. The last is from the newest sample."""

    origins: list[int]
    counts: list[int]  # the last is twice the steps that are wanted, to see whether the run is about to go wild
    gap: int  # how many of the newest samples are stand-ins for missing ones

    @classmethod
    def of(cls, past: int, first: int, count: int, gap: int) -> "Plan":
        """For `count` steps after a past of this length, from no origin before the `first`."""
        first, end, steps = max(first, past // 4), past - 1 - gap, min(count + gap, SCORED, max(1, past // 3))
        spread = np.arange(ORIGINS * (end > first)) * GOLDEN % 1
        origins = np.unique(first + (spread * (end - first)).astype(int)).tolist()
        return cls([*origins, past - 1], [*(min(steps, end - origin) for origin in origins), 2 * count], gap)


class Backtest:
    """For a series whose first sample has this `position` in the seasons."""

    def __init__(
        self, series: Floats, position: int, seasons: list[int], seen: Floats, plan: Plan, twin: list[Floats]
    ) -> None:
        """`twin` has the network's runs. `seen` is the least and the greatest value, in more than this past."""
        self._plan, self._position = plan, position
        path = Path.build(list(range(16)), 1, seasons, reach=min(128, 1 + len(series) // 8))
        replay, run = path.bind(runs.replay, FLOATS, INT, INT), path.bind(runs.run_candidates, INT, FLOATS, FLOATS)
        wide = seen + MARGIN * np.diff(seen) * [-1, 1] if seen[0] <= seen[1] else seen
        copied, done = analogues(series, plan.origins, plan.counts), 0
        shape = len(twin) - 1, max(plan.counts[:-1], default=1), BEFORE_JUMP + copied[0].shape[1]
        self._errors = errors = np.full(shape, np.nan)
        for trial, (origin, count) in enumerate(zip(plan.origins, plan.counts, strict=True)):
            simple, bounds = np.empty((count, LANES)), np.empty((count, 2))
            replay(series[done:], origin + 1 - done, position + done)
            run(count, simple, bounds)
            simple[:, TWIN], done = twin[trial], origin + 1
            candidates = np.concatenate([simple[:, :BEFORE_JUMP], copied[trial]], axis=1)
            low, high = np.fmin(bounds[:, :1], wide[0]), np.fmax(bounds[:, 1:], wide[1])
            if trial < len(errors):
                errors[trial, :count] = np.clip(candidates, low, high) - series[done : done + count, None]
        # An unstable run's error grows exponentially, so it is still small at half the time that it takes to show.
        stable = np.logical_and.accumulate((low <= candidates) & (candidates <= high))[1::2]
        self._candidates, self.limits = np.where(stable, candidates[: len(stable)], np.nan), path.limits()

    def shares(self) -> Floats:
        """(steps, candidates). The twin has all until there is an error to go by.

        A run either follows the series or has lost it, and the square root keeps the lost ones from deciding.
        A step is judged with those before it, since there are few origins.
        """
        weights = (np.array(self._plan.origins[:-1]) / max(1, self._plan.origins[-1]))[:, None, None] ** RECENCY
        weights = weights * np.isfinite(self._errors)
        total = weights.sum(axis=0)
        losses = (weights * np.sqrt(np.abs(np.nan_to_num(self._errors)))).sum(axis=0) / np.where(total, total, 1)
        losses = np.where(total, losses.cumsum(axis=0) + 1e-150, 1e150)
        losses[:, TWIN] = np.where(total[:, TWIN], losses[:, TWIN], 1.0)
        return np.maximum(losses.min(axis=1, keepdims=True) / losses, 1 / WORST) ** (2 * SHARPNESS)

    def forecasts(self, shares: Floats) -> Floats:
        steps = np.arange(len(self._candidates)).clip(max=len(shares) - 1)
        return _mixed(self._candidates, shares[steps])

    def half_widths(self, shares: Floats, coverage: float, like: ErrorDistribution) -> Floats:
        """Of the intervals. The errors are taken to vary with the season's phase as those of `like` do."""
        plan, scored = self._plan, self._errors.shape[1]
        times = self._position + np.array(plan.origins)
        factors = like.factors_at(times[:-1, None] + np.arange(1, scored + 1))
        sizes = np.sort(np.where(factors > IDLE, np.abs(_mixed(self._errors, shares)) / factors, np.nan), axis=0)
        counts = np.isfinite(sizes).sum(axis=0)
        if not counts[0]:
            return np.full(len(self._candidates), np.inf)
        ranks = np.minimum(np.ceil(coverage * (counts + 1)), counts).astype(int)  # as in conformal prediction
        widths = sizes[ranks - 1, np.arange(scored)][counts.cumprod(dtype=float) > 0] + 1e-300
        growth = np.clip(np.log2(widths[-1] / widths[(len(widths) - 1) // 2]), 0, 1.5)  # a wrong slope gives 1.5
        steps = np.arange(1, len(self._candidates) + 1)
        beyond = np.maximum((steps + plan.gap) / len(widths), 1) ** growth
        return widths[(steps + plan.gap - 1).clip(max=len(widths) - 1)] * beyond * like.factors_at(times[-1] + steps)


def _mixed(values: Floats, shares: Floats) -> Floats:
    """Along the last axis, where NaN abstains."""
    shares = shares * np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return (shares * np.nan_to_num(values)).sum(axis=-1) / shares.sum(axis=-1)
