"""How well a trained network should do on new data, judged from its training data alone."""

from typing import NamedTuple

import numpy as np

from streams.checks import Floats

from .marquardt import curvature_rows
from .objective import Objective


class Assessment(NamedTuple):
    effective_parameters: float
    fpe: float | None  # None where the network can fit any targets, so that its errors tell nothing


def assess(objective: Objective, weights: Floats, curvature: Floats | None = None) -> Assessment:
    """With M = J'J (J'J + decay)⁻¹: tr M, and the final prediction error (N + tr M²) / (N + tr M² - 2 tr M) mean e².

    The whole matrix counts: taps are correlated, so its diagonal alone would count far too many parameters.
    """
    cost = objective.cost
    with np.errstate(all="ignore"):
        if curvature is None:
            curvature = objective.curvature(weights, curvature_rows(cost))
        influence = np.nan_to_num(curvature @ objective.covariance(curvature))
        first, second = np.trace(influence), np.einsum("ij,ji", influence, influence)
        cost.meter.operations += 2 * len(weights) ** 3
        error = 2 * cost.value(objective.whole(weights)) / cost.count
        left = cost.count + second - 2 * first
        fpe = error * (cost.count + second) / left
    return Assessment(float(first), float(fpe) if left > 1e-3 and np.isfinite(fpe) else None)
