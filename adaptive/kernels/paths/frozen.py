"""What a frozen `Path` computes at its horizon, in the plain form that exports are written from."""

import math

import numpy as np

from ...description import Combination
from ..language.algebra import fill
from ..language.pointers import FLOATS, Pointer
from ..language.vectors import LANES, load, store
from .bounds import MARGIN
from .forecasters import ADJUSTED, BEFORE_JUMP, DRIFT, LAST_SEASON, MEAN, PLAIN, TWIN
from .path import Path
from .step import ORDINARY

UNBOUNDED = np.array([-1e37, 1e37])  # a range that single precision can hold


def combination(path: Path, start: int) -> Combination:
    """`start` is how many samples fill the twin's taps."""
    simple = path.simple
    horizon, lags, shares = path.horizon, np.r_[0, simple.plain.lags], np.empty(LANES)
    trend = path.bind(_frozen, FLOATS)(shares)
    levels, shares[[TWIN, MEAN]] = shares[[TWIN, MEAN]], 0
    shares /= shares.sum()
    plain, adjusted = (own.weights[-1, : own.size] for own in (simple.plain, simple.adjusted))
    weights = np.r_[0, shares[PLAIN] * plain + shares[ADJUSTED] * adjusted]
    weights[lags == -horizon % (simple.season or 1)] += shares[LAST_SEASON]
    weights[0] += 1 - weights.sum()
    drifts = []
    for changes in simple.changes.tables():
        seasons, phases = np.divmod(np.arange(len(changes)) - np.r_[0, horizon + lags][:, None], len(changes))
        target, origin, *taps = seasons * changes.sum() + changes.cumsum()[phases]  # the drift up to each time
        ahead, behind = target - origin, adjusted @ (origin - taps)
        drifts.append(shares[DRIFT] * ahead + shares[ADJUSTED] * (ahead + behind))
    seen, rests = (
        np.array([-simple.bottom.most, simple.top.most]),
        np.isfinite([simple.bottom.ceiling(), simple.top.ceiling()]),
    )
    if not simple.have_learnt():
        levels, start, seen = np.array([1.0, 0.0]), 0, UNBOUNDED
    familiar = seen + MARGIN * np.diff(seen) * [-1, 1]
    tables = simple.values.tables(), drifts, simple.changes.tables()
    return Combination(
        levels, max(0, start), lags.tolist(), weights, *tables, seen, familiar, np.array(simple.margins(trend)), rests
    )


def _frozen(path: Path, out: Pointer) -> int:
    """Write out the shares, and return the steps of trend that the bounds allow for."""
    fill(out, 0.0, LANES)
    out[BEFORE_JUMP], out[LAST_SEASON] = math.nan, 0.0 if path.simple.season else math.nan
    store(out, 0, path.steps[path.horizon].shares(load(out, 0), ORDINARY, False))
    return path.horizon * (path.trend(path.horizon) > 0)
