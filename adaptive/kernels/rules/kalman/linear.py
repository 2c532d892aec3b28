"""A linear Kalman filter that neither silence nor an outlier can upset."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...language.algebra import add_scaled, dot, fill
from ...language.compiler import kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ...language.vectors import LANES
from .covariance import Covariance

PRIOR = 1e3  # of a weight's variance, in units of the noise's
OUTLIER = 25.0  # a squared error this many times its variance counts for less
QUIETEST = 1e-12  # the least noise variance


class LinearFilter(Struct):
    """Recursive least squares. The outputs see the same features, so one covariance serves them all."""

    outputs: Fixed[int]
    size: Fixed[int]
    places: Fixed[Pointer]  # of each feature's weight in the network, for the first output
    steps: int  # since it last restarted
    turn: int  # the weight whose variance is looked at next
    noise: Pointer  # the error variance of each output
    weights: Pointer  # (outputs, size)
    covariance: Covariance

    @classmethod
    def build(cls, places: NDArray[np.int32], weights: Pointer, widest: int) -> Self:
        outputs, size = weights.shape
        return cls(
            outputs=outputs,
            size=size,
            places=places,
            noise=np.ones(outputs),
            weights=np.append(weights, np.zeros(LANES)),
            covariance=Covariance.build(size, PRIOR, widest),
        )

    @kernel
    def estimate(self, features: Pointer, output: int) -> float:
        return dot(self.weights + output * self.size, features, self.size)

    @kernel
    def is_ready(self) -> bool:
        """Until it has seen more samples than it has weights, its estimates can be wild."""
        return self.steps > 2 * self.size

    @kernel
    def learn(self, features: Pointer, errors: Pointer, forgetting: float, pace: float) -> float:
        """Forget this share of the past, and take a step. Returns how new the features were: their leverage."""
        covariance = self.covariance
        self.steps += 1
        self.rein_in()
        for at in range(self.size):
            covariance.slopes[at] = features[at]
        covariance.multiply(1 + forgetting)
        leverage = covariance.product(0, 0)
        if not leverage >= 0:  # rounding has made the covariance indefinite
            covariance.reopen(PRIOR)
            return 1.0
        variance = 1 + leverage
        for output in range(self.outputs):
            noise, squared = self.noise[output], errors[output] * errors[output]
            if leverage < 1:  # on features that are new, a large error is no surprise
                variance = max(variance, squared / (OUTLIER * noise))
            self.noise[output] += (min(squared / (1 + leverage), OUTLIER * noise) + QUIETEST - noise) / 32
        covariance.observe(0, variance)
        for output in range(self.outputs):
            add_scaled(self.weights + output * self.size, pace * errors[output] / variance, covariance.gains, self.size)
        return leverage

    @kernel
    def keep_only(self, mask: Pointer) -> None:
        """Hold at zero the weights that do not exist, which a change of centre ties to the constant."""
        for output in range(self.outputs):
            for at in range(self.size):
                self.weights[output * self.size + at] *= mask[at]

    @kernel
    def rein_in(self) -> None:
        """Forgetting winds up what the input leaves unexcited. Observing such a weight at its own value stops that."""
        covariance = self.covariance
        self.turn = self.turn + 1 if self.turn + 1 < self.size else 0
        if covariance.variance(self.turn) > 4 * PRIOR:
            fill(covariance.slopes, 0.0, self.size)
            covariance.slopes[self.turn] = 1.0
            covariance.multiply(1.0)
            covariance.observe(0, PRIOR + abs(covariance.gains[self.turn]))

    @kernel
    def clear(self) -> None:
        fill(self.weights, 0.0, self.outputs * self.size)

    @kernel
    def restart(self) -> None:
        self.steps = 0
        self.clear()
        self.reopen(PRIOR)

    @kernel
    def reopen(self, prior: float) -> None:
        self.covariance.reopen(prior)
        fill(self.noise, 1.0, self.outputs)

    @kernel
    def add_to(self, weights: Pointer, output: int, share: float) -> None:
        """Add a share of one output's weights to that output's `weights` in a network."""
        for at in range(self.size):
            weights[self.places[at]] += share * self.weights[output * self.size + at]

    @kernel
    def rescale(self, start: int, stop: int, output: int, ratio: float, shift: float) -> None:
        """Keep the function, and what is known of it, in new units. The last feature is the constant."""
        for each in range(self.outputs):
            weights = self.weights + each * self.size
            for at in range(start, stop):
                weights[self.size - 1] += shift * weights[at]
                weights[at] *= ratio
            if each == output:
                weights[self.size - 1] -= shift
                for at in range(self.size):
                    weights[at] /= ratio
                self.noise[each] = min(1.0, self.noise[each] / ratio / ratio)
        self.covariance.rescale(start, stop, ratio, shift)
        for at in range(self.size):
            if not self.covariance.variance(at) < 1e3 * PRIOR:  # it knows next to nothing of the new range
                self.restart()
