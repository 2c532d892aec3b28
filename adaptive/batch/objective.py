"""A cost plus weight decay, over the weights that are free: the function that the optimisers see."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dtrtri

from streams.checks import Floats

from .costs import Cost

FIRST_DECAY = 1e-2


class Objective:
    """C(w) = cost(w) + ½ Σ decay w², where w holds only the free weights.

    With `decay=None`, each matrix of the network has a decay of its own, which `tune` takes from the data.
    """

    def __init__(
        self, cost: Cost, free: NDArray[np.bool_], decay: float | Floats | None, generator: np.random.Generator
    ) -> None:
        self.cost, self.free, self.generator = cost, free, generator
        self.tuned = decay is None
        groups = np.zeros(free.size, int)
        *layers, outer, bypass, _ = cost.shape.split(groups)  # the outputs' biases stay in group 0
        bypass[:], outer[:] = 1, 2
        for index, block in enumerate(layers):
            block[:] = 3 + index // 2
        self.groups = groups[free]
        self.decay = np.where(self.groups, FIRST_DECAY, 0.0) if decay is None else np.full(free.size, decay)[free]

    def whole(self, values: Floats) -> Floats:
        """A value for every weight of the network, with zeros for those that are not free."""
        whole = np.zeros(self.free.size)
        whole[self.free] = values
        return whole

    def penalty(self, weights: Floats) -> float:
        return 0.5 * float(self.decay @ weights**2)

    def value(self, weights: Floats) -> float:
        return self.cost.value(self.whole(weights)) + self.penalty(weights)

    def gradient(self, weights: Floats) -> tuple[float, Floats]:
        """The value, and its gradient."""
        value, gradient = self.cost.gradient(self.whole(weights))
        return value + self.penalty(weights), gradient[self.free] + self.decay * weights

    def curvature(self, weights: Floats, rows: float = np.inf) -> Floats:
        """J'J, without the decay."""
        curvature = self.cost.curvature(self.whole(weights), rows, self.generator)
        return curvature if self.free.all() else curvature[np.ix_(self.free, self.free)]

    def factor(self, curvature: Floats, damping: float = 0.0) -> Floats | None:
        """The upper Cholesky factor of J'J + decay + damping, or None if rounding has left it without one."""
        self.cost.meter.operations += len(curvature) ** 2 * (len(curvature) / 2 + 100)
        matrix = np.array(curvature, order="F")
        np.einsum("ii->i", matrix)[:] += self.decay + damping + 1e-15 * curvature.diagonal()
        factor, failed = dpotrf(matrix, overwrite_a=True)
        return None if failed or not np.isfinite(factor.diagonal()).all() else factor

    def tune(self, weights: Floats, value: float, curvature: Floats) -> None:
        """Move each decay towards noise * effective parameters / Σ w², where the evidence peaks (MacKay 1992).

        On data without noise it falls to nothing along with the error.
        """
        if not self.tuned or (factor := self.factor(curvature, 1e-14 * curvature.diagonal().max())) is None:
            return
        root = dtrtri(factor, overwrite_c=True)[0]
        determined = np.clip(1 - self.decay * np.einsum("ij,ij->i", root, root), 0, 1)
        self.settle(weights, value, determined)

    def settle(self, weights: Floats, value: float, determined: Floats) -> None:
        """`tune`, given how far the data determine each weight, from 0 to 1."""
        noise = self.cost.noise(value - self.penalty(weights), determined.sum())
        wanted = noise * np.bincount(self.groups, determined) / (np.bincount(self.groups, weights**2) + 1e-300)
        self.decay = np.minimum(wanted[self.groups], 2 * self.decay + 1e-30 * (self.groups > 0))
