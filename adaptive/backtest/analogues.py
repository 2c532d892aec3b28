"""Forecasts by analogy (Lorenz 1969): what followed the earlier stretches that were most like the latest.

They keep to the attractor of a chaotic series, and they find a cycle that was not given as a season.
"""

import math

import numpy as np

from streams.checks import Floats

from ..kernels.language.compiler import compiled
from ..kernels.language.pointers import FLOATS, INT, INTEGERS, REAL, Pointer
from ..kernels.language.vectors import LANES
from ..kernels.paths.runs import nearest_lags, run_recursions

KINDS = {32: (1, 2), 128: (1, 2)}  # for each length of stretch, how many analogues are blended
FURTHEST = 2048  # lag
RIDGE = 0.01  # of each stretch's own distance


def analogues(series: Floats, origins: Pointer, counts: Pointer) -> list[Floats]:
    """The runs of each kind, from one origin after another, end to end. NaN where the past is too short."""
    search = compiled(nearest_lags, FLOATS, INTEGERS, INT, INT, REAL, FLOATS, INT, INTEGERS)
    recur = compiled(run_recursions, FLOATS, INTEGERS, INTEGERS, INT, INTEGERS, FLOATS, INT, FLOATS)
    runs = []
    for length, blends in KINDS.items():
        nearest, decay = np.empty((len(origins), 2), int), math.exp(-2 / length)
        ages = len(series) - 1 - origins
        search(series[::-1].copy(), ages, len(ages), len(series) - LANES, decay, np.zeros(FURTHEST), FURTHEST, nearest)
        for blended in blends:
            lags = (nearest[:, :blended, None] + [-1, 0, 1]).reshape(len(origins), -1)  # a lag need not be whole
            weights = np.where(nearest[:, blended - 1, None], _weights(series, origins, lags, length), np.nan)
            runs.append(np.empty(counts.sum()))
            recur(series, origins, counts, len(origins), lags.clip(1), weights, lags.shape[1], runs[-1])
    return runs


def _weights(series: Floats, origins: Pointer, lags: Pointer, length: int) -> Floats:
    """Those that add up to 1, and best make the stretch before each origin of the stretches at its lags."""
    times, taper = origins[:, None, None] - np.arange(length), np.exp(-np.arange(length) / length)
    differences = (series.take(times - lags[..., None], mode="clip") - series.take(times, mode="clip")) * taper
    differences /= np.abs(differences).max(axis=(1, 2), keepdims=True) + 1e-300
    products = differences @ differences.swapaxes(1, 2)
    products += np.eye(lags.shape[1]) * (RIDGE * products + 1e-12)
    weights = np.linalg.solve(products, np.ones((*lags.shape, 1)))[..., 0]
    return weights / weights.sum(axis=1, keepdims=True)
