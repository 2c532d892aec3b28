"""Levenberg-Marquardt, (J'J + decay + damping) Δw = -∇C, with steps that bend to follow the valley.

A network's cost has narrow, curved valleys, and a straight step soon climbs the wall. So the errors at the end
of each step are sent through the same J and the same factor again, a few times, which pulls the step back to
the floor (geodesic acceleration, iterated). That costs gradients only, and allows far less damping.
"""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrs

from streams.checks import Floats

from .costs import Cost
from .objective import Objective, Watch

BENDS = 6
CLEAN = 1e-7  # a cost for each error that only data without noise allow
EXACT = 1e-30  # a cost for each error that is all rounding
LEAST_DAMPING = 1e-15  # for each error
MAX_WEIGHTS = 4200


def levenberg_marquardt(objective: Objective, weights: Floats, watch: Watch) -> None:
    cost = objective.cost
    factor_for: Callable[[float], Floats | None]
    reached, rows = objective.value(weights), cost.enough_rows
    for iteration in itertools.count(1):
        # With no noise to hide them, the errors in J'J hold the descent back: first of sampling, then of rounding.
        clean = reached < CLEAN * cost.count and rows * cost.shape.size**2 < 1e10
        if precise := clean and bool(cost.shape.hidden) and objective.damping < 10 * LEAST_DAMPING:
            root = objective.root(weights, 8 * rows)
            curvature, factor_for = root.T @ root, partial(objective.factor_from, root)
        else:
            curvature = objective.curvature(weights, 8 * rows if clean else rows)
            factor_for = partial(objective.factor, curvature)
        if iteration % 2 == 0:
            objective.tune(weights, curvature)
        value, gradient = objective.gradient(weights)
        if not EXACT * cost.count < value < np.inf:
            return
        for refusals in itertools.count(1):
            damping = objective.damping * cost.count
            if (factor := factor_for(damping)) is not None:
                step = -dpotrs(factor, gradient)[0]
                promised = -0.5 * gradient @ step
                if not promised > 1e-14 * value:
                    return
                step, reached, bends = _bend(objective, weights, step, factor, damping, value - promised)
                if reached < value:
                    break
            if refusals == 12:
                return
            objective.damping *= 3 * refusals
        gain = (value - reached) / promised
        easing = 4 if gain > 0.9 and 2 * bends <= BENDS else 1.7 if gain > 0.7 else 1 if gain > 0.3 else 0.7
        objective.damping = max(objective.damping / easing, LEAST_DAMPING**2 if precise else LEAST_DAMPING)
        weights = weights + step
        watch(weights, reached)


def iteration_work(cost: Cost) -> float:
    """The operations in a typical iteration."""
    size = cost.shape.size
    return cost.enough_rows * size * (size + 40) + 1.5 * size**3 + 10 * cost.work


def _bend(
    objective: Objective, weights: Floats, step: Floats, factor: Floats, damping: float, goal: float
) -> tuple[Floats, float, int]:
    """Correct `step` while that helps, or until it reaches `goal`. Returns it, its cost and the count of tries."""
    best, least = step, np.inf
    for bends in range(BENDS + 1):  # noqa: B007
        value, gradient = objective.gradient(weights + step, anchor=weights)
        if not value < least:
            break
        best, least = step, value
        if value <= goal:
            break
        step = step - dpotrs(factor, gradient + damping * step)[0]
    return best, least, bends
