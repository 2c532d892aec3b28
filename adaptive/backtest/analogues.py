"""Forecasts by analogy (Lorenz 1969): what followed the earlier stretches that were most like the latest.

They cannot leave the attractor of a chaotic series, and they find a cycle that was not given as a season.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streams.checks import Floats

from ..kernels.language.compiler import compiled
from ..kernels.language.pointers import FLOATS, INT, INTEGERS
from ..kernels.paths.runs import run_recursion

KINDS = (32, 1), (32, 2), (128, 1)  # the length of the stretches, and how many are blended
RIDGE = 0.01  # of each stretch's own distance


def analogues(series: Floats, origins: list[int], counts: list[int]) -> list[Floats]:
    """A run of each kind from each origin: (count, kinds)."""
    recursion = compiled(run_recursion, FLOATS, INT, INTEGERS, FLOATS, INT, INT, FLOATS)
    runs = [np.full((len(KINDS), count), np.nan) for count in counts]
    for kind, (length, blended) in enumerate(KINDS):
        if origins[0] >= length + 3:
            for origin, lags, weights, out in zip(
                origins, *_nearest(series, origins, length, blended), runs, strict=True
            ):
                recursion(series, origin + 1, lags, weights, lags.size, out.shape[1], out[kind])
    return [run.T for run in runs]


def _nearest(series: Floats, origins: list[int], length: int, blended: int) -> tuple[np.ndarray, Floats]:
    """For each origin, the lags of the nearest stretches, and the weights that make its own stretch of them.

    Each comes with those a sample earlier and later, so that a lag need not be a whole number.
    """
    taper = np.exp(np.arange(-length, 0) / length)  # the newest samples count most
    stretches = sliding_window_view(series - np.median(series), length) * taper
    own, rows = np.array(origins) - length + 1, np.arange(len(origins))
    distances = np.einsum("ij,ij->i", stretches, stretches) - 2 * stretches[own] @ stretches.T
    # Only a local minimum is an analogue. The rest are on the slope to one, or to the origin itself.
    inner = distances[:, 1:-1]
    minima = (inner <= distances[:, :-2]) & (inner < distances[:, 2:]) & (np.arange(2, len(stretches)) < own[:, None])
    inner, found = np.where(minima, inner, np.inf), []
    for _ in range(blended):
        found.append(inner.argmin(axis=1))
        inner[rows, found[-1]] = np.inf
    found = (np.transpose(found)[..., None] + np.arange(3)).reshape(len(own), -1)
    differences = stretches[found] - stretches[own, None]
    differences /= np.abs(differences).max(axis=(1, 2), keepdims=True) + 1e-300
    products = differences @ differences.swapaxes(1, 2)
    products += np.eye(found.shape[1]) * (RIDGE * products + 1e-12)
    weights = np.linalg.solve(products, np.ones((*found.shape, 1)))[..., 0]
    return own[:, None] - found, weights / weights.sum(axis=1, keepdims=True)
