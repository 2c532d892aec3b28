"""Levenberg-Marquardt: (J'J + decay + damping) Δw = -∇C."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrs

from streams.checks import Floats

from .objective import Objective

Watch = Callable[[Floats, float], None]  # is told the weights and the objective after each iteration; raises to stop
ROWS = 24  # of the Jacobian for each weight: enough to estimate J'J


def levenberg_marquardt(objective: Objective, weights: Floats, watch: Watch) -> None:
    damping = 1e-3 * objective.cost.count
    while True:
        curvature = objective.curvature(weights, max(2000, ROWS * len(weights)))
        value, gradient = objective.gradient(weights)
        for _ in range(30):
            if (factor := objective.factor(curvature, damping)) is not None:
                trial = weights - dpotrs(factor, gradient)[0]
                if (reached := objective.value(trial)) < value:
                    break
            damping *= 4
        else:
            return
        weights, damping = trial, damping / 3
        watch(weights, reached)
