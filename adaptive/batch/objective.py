"""A cost plus weight decay, over the weights that are free: the function that the optimisers see."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dpotri

from streams.checks import Floats

from .costs import CALL, Cost

Watch = Callable[[Floats, float], None]  # hears the weights and their cost after each iteration, and raises to stop

FIRST_DECAY = 1e-2
FIRST_DAMPING = 1e-3


class Objective:
    """C(w) = cost(w) + ½ Σ decay w², where w holds only the free weights.

    With `decay=None`, each matrix of the network has a decay of its own, which `tune` takes from the data.
    """

    def __init__(
        self, cost: Cost, free: NDArray[np.bool_], decay: float | None, generator: np.random.Generator
    ) -> None:
        self.cost, self.free, self.generator = cost, free, generator
        self.tuned = decay is None
        self.damping = FIRST_DAMPING  # for each error; kept here so that training can go on where it stopped
        groups = np.zeros(free.size, int)
        *layers, outer, bypass, _ = cost.shape.split(groups)  # the outputs' biases stay in group 0, with no decay
        bypass[:], outer[:] = 1, 2
        for index, block in enumerate(layers):
            block[:] = 3 + index // 2
        self.groups = groups[free]
        self.decay = FIRST_DECAY * (self.groups > 0) if decay is None else np.full(self.groups.size, decay)

    def on(self, cost: Cost) -> Self:
        """A copy, with another cost."""
        other = copy.copy(self)
        other.cost = cost
        return other

    def keeping(self, kept: NDArray[np.bool_]) -> Self:
        """A copy in which only some of the free weights stay free."""
        other = copy.copy(self)
        other.free, other.groups, other.decay = self.whole(kept) > 0, self.groups[kept], self.decay[kept]
        return other

    def whole(self, values: NDArray[np.generic]) -> Floats:
        """A value for every weight of the network, with zeros for those that are not free."""
        whole = np.zeros(self.free.size)
        whole[self.free] = values
        return whole

    def penalty(self, weights: Floats) -> float:
        return 0.5 * float(self.decay @ weights**2)

    def value(self, weights: Floats) -> float:
        return self.cost.value(self.whole(weights)) + self.penalty(weights)

    def gradient(self, weights: Floats, anchor: Floats | None = None) -> tuple[float, Floats]:
        """The value, and its gradient. See `Cost.gradient`."""
        value, gradient = self.cost.gradient(self.whole(weights), None if anchor is None else self.whole(anchor))
        return value + self.penalty(weights), gradient[self.free] + self.decay * weights

    def curvature(self, weights: Floats, rows: float = np.inf) -> Floats:
        """J'J, without the decay."""
        curvature = self.cost.curvature(self.whole(weights), rows, self.generator)
        return curvature if self.free.all() else curvature[np.ix_(self.free, self.free)]

    def factor(self, curvature: Floats, damping: float) -> Floats | None:
        """The upper Cholesky factor of J'J + decay + damping, or None if rounding has left it without one."""
        self.cost.meter.operations += CALL + len(curvature) ** 2 * (len(curvature) / 2 + 100)
        matrix = np.array(curvature.T, order="F")
        np.einsum("ii->i", matrix)[:] += self.decay + damping
        factor, failed = dpotrf(matrix, overwrite_a=True)
        return None if failed or not np.isfinite(factor.diagonal()).all() else factor

    def covariance(self, curvature: Floats) -> Floats:
        """(J'J + decay)⁻¹, with just enough damping for it to exist."""
        largest = curvature.diagonal().max()
        for damping in (1e-14, 1e-11, 1e-8, 1e-2):
            if (factor := self.factor(curvature, damping * largest)) is not None:
                self.cost.meter.operations += len(factor) ** 3
                upper = dpotri(factor, overwrite_c=True)[0]
                return upper + np.triu(upper, 1).T
        return np.eye(len(curvature))  # the slopes have overflowed, or are all zero

    def tune(self, weights: Floats, curvature: Floats) -> None:
        """Move each decay towards noise * effective parameters / Σ w², where the evidence peaks (MacKay 1992).

        On data without noise it falls to nothing, along with the error.
        """
        if self.tuned:
            determined = np.einsum("ij,ij->i", curvature, self.covariance(curvature))
            self.settle(weights, determined, growth=3)

    def settle(self, weights: Floats, determined: Floats, growth: float) -> None:
        """`tune`, given how far the data determine each weight, from 0 to 1.

        Decay may only grow slowly: early on, what the network has yet to learn looks like noise.
        """
        counts = np.maximum(np.bincount(self.groups, determined), 1e-2)
        noise = self.cost.noise(self.whole(weights), counts.sum())
        wanted = noise * counts / (np.bincount(self.groups, weights**2) + 1e-30)
        self.decay = np.fmin(wanted[self.groups], growth * self.decay + 1e-30) * (self.groups > 0)
