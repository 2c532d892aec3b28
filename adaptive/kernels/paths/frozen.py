"""What a frozen `Path` computes at its horizon, in the plain form that exports are written from."""

import math

import numpy as np

from ...description import Combination
from ..language.algebra import fill
from ..language.pointers import FLOATS, Pointer
from ..language.vectors import LANES, load, store
from .bounds import MARGIN
from .path import Path
from .step import ADJUSTED, BEFORE_JUMP, DRIFT, LAST_SEASON, MEAN, ORDINARY, PLAIN, TWIN

UNBOUNDED = np.array([-1e37, 1e37])  # a range that single precision can hold


def combination(path: Path) -> Combination:
    horizon, lags, shares = path.horizon, np.r_[0, path.plain.lags], np.empty(LANES)
    path.bind(_shares, FLOATS)(shares)
    levels, shares[[TWIN, MEAN]] = shares[[TWIN, MEAN]], 0
    shares /= shares.sum()
    plain, adjusted = (own.weights[-1, : own.size] for own in (path.plain, path.adjusted))
    weights = np.r_[0, shares[PLAIN] * plain + shares[ADJUSTED] * adjusted]
    weights[lags == -horizon % (path.season or 1)] += shares[LAST_SEASON]
    weights[0] += 1 - weights.sum()
    drifts = []
    for changes in path.changes.tables():
        seasons, phases = np.divmod(np.arange(len(changes)) - np.r_[0, horizon + lags][:, None], len(changes))
        target, origin, *taps = seasons * changes.sum() + changes.cumsum()[phases]  # the drift up to each time
        ahead, behind = target - origin, adjusted @ (origin - taps)
        drifts.append(shares[DRIFT] * ahead + shares[ADJUSTED] * (ahead + behind))
    seen, rests = np.array([-path.bottom.most, path.top.most]), np.isfinite([path.bottom.ceiling(), path.top.ceiling()])
    if not path.has_learnt():
        levels, seen = np.array([1.0, 0.0]), UNBOUNDED
    familiar = seen + MARGIN * np.diff(seen) * [-1, 1]
    tables = path.values.tables(), drifts, path.changes.tables()
    return Combination(levels, lags.tolist(), weights, *tables, seen, familiar, np.array(path.margins(horizon)), rests)


def _shares(path: Path, out: Pointer) -> None:
    fill(out, 0.0, LANES)
    out[BEFORE_JUMP], out[LAST_SEASON] = math.nan, 0.0 if path.season else math.nan
    store(out, 0, path.steps[path.horizon].shares(load(out, 0), ORDINARY, False))
