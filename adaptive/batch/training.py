"""Training on a cost: restarts, early stopping, and a budget of work."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..network import Network
from .costs import Cost
from .marquardt import levenberg_marquardt
from .objective import Objective


@dataclass(frozen=True)
class Options:
    method: str = "lm"
    iterations: int | None = None
    decay: float | None = None
    validation: float | None = None


class Stop(Exception):
    pass


def train(network: Network, cost: Cost, options: Options) -> dict[str, Any]:
    """Minimise `cost`, leave the weights in `network`, and return the history."""
    generator = np.random.default_rng(network.seed)
    objective = Objective(cost, network.free, options.decay if network.shape.hidden else 0.0, generator)
    history: dict[str, Any] = {"training": []}

    def watch(weights: Any, value: float) -> None:
        network.weights = objective.whole(weights)
        history["training"].append(2 * (value - objective.penalty(weights)) / cost.count)
        if len(history["training"]) >= (options.iterations or 60):
            raise Stop

    try:
        levenberg_marquardt(objective, network.random_weights(generator)[network.free], watch)
    except Stop:
        pass
    return history
