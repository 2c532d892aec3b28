"""The first-order rules: LMS (backpropagation, sample by sample) and normalised LMS."""

from typing import Self

import numpy as np

from ..language.algebra import copy
from ..language.compiler import inline, kernel, rarely
from ..language.pointers import Pointer
from ..language.struct import Fixed, Switch
from ..language.vectors import LANES, fma, load, rounded, store
from .learner import Learner, Task, is_drastic

CHECKPOINT = 256  # samples between copies of good weights
DIVERGED = 1e10  # an error's power over `calm`
TINY = 1e-25  # adding and removing it flushes subnormal numbers, which are slow


class GradientDescent(Learner):
    """w += step * e * dy/dw, where the step is `rate`, cut or divided by the power of dy/dw."""

    rate: Fixed[float]
    normalised: Switch  # step = rate / (floor + power)
    capped: Switch  # step = min(rate, cap / power), which cannot overshoot
    plain: Switch  # no momentum, decay or mask
    decays: Switch
    masked: Switch
    floor: Fixed[float]
    cap: Fixed[float]
    momentum: Fixed[float]
    decay: Fixed[float]
    calm: float  # an error with more power than this is larger than any target has been
    upset: int  # whether there has been such an error since the last checkpoint
    velocity: Pointer
    mask: Fixed[Pointer]

    @classmethod
    def build(cls, task: Task, momentum: float = 0.0, decay: float = 0.0, **step: float) -> Self:
        """Scaled samples need no more than float32."""
        plain = task.whole and not momentum and not decay
        parts = task.parts(np.float32 if task.scaled else np.float64, defer=plain)
        mask = np.zeros_like(parts["good"], shape=0 if plain else None)
        if not plain:
            mask[task.shape.places] = task.free
        switches = {"plain": plain, "decays": decay > 0, "masked": not task.whole}
        return cls(**parts, **step, **switches, momentum=momentum, decay=decay, calm=4.0, mask=mask, velocity=0 * mask)

    @inline
    def adapt(self, row: Pointer, targets: Pointer, pace: float) -> bool:
        net, errors = self.net, self.errors
        if net.outputs == 1:  # sending back 1, and scaling the step, need not wait for the error
            size, loudness = targets[0] - net.output[0], 1.0
            errors[0] = 1.0
        else:
            size, loudness = rounded(1.0, row), TINY
            for output in range(net.outputs):
                errors[output] = targets[output] - net.output[output]
                loudness += errors[output] ** 2
        if rarely(not size * size * loudness <= self.calm) and not self.survives(targets, size * size * loudness):
            return False

        power, step = net.backward(errors), rounded(pace * self.rate, row)
        if self.normalised:
            step = rounded(step * loudness, row) / (rounded(self.floor * loudness, row) + power)
        elif self.capped:
            most = rounded(self.cap * loudness, row) / power
            step = most if most < step else step  # `min` would branch, and this way or that is anyone's guess
        net.add_gradient(net.weights if self.plain else self.velocity, step * size, row, errors)
        if not self.plain:
            self.coast(pace * self.rate * self.decay)
        return True

    @inline
    def coast(self, shrink: float) -> None:
        """Move by the velocity and the decay, and keep a part of that move as the next velocity."""
        weights, velocity, momentum = self.net.weights, self.velocity, self.momentum
        for at in range(0, self.net.size, LANES):
            weight, move = load(weights, at), load(velocity, at)
            if self.decays:
                move = fma(-shrink, weight, move)
            if self.masked:
                move *= load(self.mask, at)
            store(weights, at, weight + move)
            store(velocity, at, move * momentum)

    @kernel
    def survives(self, targets: Pointer, error_power: float) -> bool:
        level = 0.0
        for output in range(self.net.outputs):
            level += 4.0 * targets[output] * targets[output]
        self.calm = max(self.calm, level)
        self.upset |= error_power > self.calm
        if self.capped or (self.normalised and self.rate < 2):
            return error_power < 1e300  # these steps are stable, so a large error comes from the data
        return error_power < DIVERGED * self.calm

    @inline
    def can_follow(self, ratio: float, shift: float) -> bool:
        """Following a scale down would leave outer weights too large for the rate."""
        return ratio > 0.7 and not is_drastic(ratio, shift)

    @inline
    def review(self, count: int) -> None:
        if not self.plain:
            for at in range(0, self.net.size, LANES):
                store(self.net.weights, at, load(self.net.weights, at) + TINY - TINY)
                store(self.velocity, at, load(self.velocity, at) + TINY - TINY)
        if count % CHECKPOINT == 0:
            if not self.upset:
                self.net.settle()
                copy(self.good, self.net.weights, self.net.size)
            self.upset = 0

    def recover(self) -> None:
        super().recover()
        self.velocity[:] = 0
