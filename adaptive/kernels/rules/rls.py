"""Recursive least squares, on the network's gradient where there are hidden units."""

import math
from typing import Self

import numpy as np

from ..language.algebra import dot, fill
from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.struct import Fixed
from ..language.vectors import LANES, fma, load, padded, store
from .learner import Learner, Task, is_drastic

MAX_WEIGHTS = 4200


class LeastSquares(Learner):
    """k = P g / (forgetting + g.P g);  w += k e;  P = (P - k g.P) / forgetting"""

    forgetting: Fixed[float]
    prior: Fixed[float]  # P starts as prior * I
    ceiling: Fixed[float]  # forgetting pauses while P is this large, so silence cannot wind it up
    shared: Fixed[int]  # linear outputs have equal gradients, so one P serves them all
    free: Fixed[int]  # how many weights P covers
    stride: Fixed[int]
    places: Fixed[Pointer]  # where those weights lie
    largest: float  # on P's diagonal
    laid_out: Pointer  # room for a vector laid out like the weights
    slopes: Pointer
    gain: Pointer
    covariance: Pointer

    @classmethod
    def build(cls, task: Task, forgetting: float, prior: float) -> Self:
        shape, parts = task.shape, task.parts()
        places, shared = np.sort(shape.places[task.free]), task.whole and not shape.hidden
        if shared:
            places = places[: places.size // shape.outputs]
        if places.size > MAX_WEIGHTS:
            raise ValueError(
                f"rule 'rls' trains at most {MAX_WEIGHTS:,} weights, and this network has {places.size:,}; "
                "use fewer taps or hidden units, or another rule"
            )
        stride = padded(places.size)
        return cls(
            **parts,
            forgetting=forgetting,
            prior=prior,
            ceiling=prior * (2 if shape.hidden else 1e3),
            largest=prior,
            shared=shared,
            free=places.size,
            stride=stride,
            places=places,
            laid_out=np.zeros(parts["net"].size),
            slopes=np.zeros(stride),
            gain=np.zeros(stride),
            covariance=prior * np.eye(places.size, stride),
        )

    @kernel
    def adapt(self, row: Pointer, targets: Pointer, pace: float) -> bool:
        net, places = self.net, self.places
        spread = 1.0
        for output in range(net.outputs):
            if output and not self.shared:
                net.forward(row)  # the weights have moved
            if output == 0 or not self.shared:
                net.gradient(self.laid_out, row, output, self.errors)
                for at in range(self.free):
                    self.slopes[at] = self.laid_out[places[at]]
                spread = self.observe(self.forgetting if output == 0 and self.largest < self.ceiling else 1.0)
            step = pace * (targets[output] - net.output[output]) / spread
            weights = net.weights + (output * net.output_stride if self.shared else 0)
            for at in range(self.free):
                weights[places[at]] += step * self.gain[at]
        return True

    @inline
    def observe(self, forgetting: float) -> float:
        """Update P for `slopes`. The Kalman gain is then `gain` over the result."""
        gain, root, covariance = self.gain, self.laid_out, self.covariance
        for at in range(self.free):
            gain[at] = dot(covariance + at * self.stride, self.slopes, self.stride)
        spread = forgetting + dot(gain, self.slopes, self.stride)
        if not 0.5 * forgetting < spread < math.inf:  # rounding has made P indefinite
            self.reopen()
            return 1.0
        inverse, growth, largest = 1 / math.sqrt(spread), 1 / forgetting, 0.0
        for column in range(0, self.stride, LANES):
            store(root, column, load(gain, column) * inverse)
        for at in range(self.free):  # the product of two equal roots keeps P exactly symmetric
            row, factor = covariance + at * self.stride, -root[at]
            for column in range(0, self.stride, LANES):
                store(row, column, fma(factor, load(root, column), load(row, column)) * growth)
            largest = max(largest, row[at])
        self.largest = largest
        return spread

    @kernel
    def reopen(self) -> None:
        fill(self.gain, 0.0, self.free)
        fill(self.covariance, 0.0, self.free * self.stride)
        for at in range(self.free):
            self.covariance[at * self.stride + at] = self.prior
        self.largest = self.prior

    @kernel
    def rescale(self, start: int, stop: int, output: int, ratio: float, shift: float) -> None:
        """New units are a linear map T of the weights, so P becomes T P T'."""
        if is_drastic(ratio, shift):
            self.reopen()
            return
        self.rewrite(self.net.weights, start, stop, output, ratio, shift, shift)
        for along, across in ((self.stride, 1), (1, self.stride)):  # P's rows, and then its columns
            for line in range(self.free):
                entries = self.covariance + line * along
                fill(self.laid_out, 0.0, self.net.size)
                for at in range(self.free):
                    self.laid_out[self.places[at]] = entries[at * across]
                # P is relative to the noise, so the target's own scale drops out.
                self.rewrite(self.laid_out, start, stop, -1, ratio, shift, 0.0)
                for at in range(self.free):
                    entries[at * across] = self.laid_out[self.places[at]]
        for line in range(self.free):  # forgetting would blow up the asymmetry that rounding has left
            for at in range(line):
                self.covariance[line * self.stride + at] = self.covariance[at * self.stride + line]
