"""Direct linear forecasts of a signal r at each step h ahead (Marcellino, Stock and Watson 2006).

    r(k + h) - r(k) = w_h . z(k),    z_i(k) = r(k - lag_i) - r(k)

Zero weights give the last value, and a new level is nothing new. All steps learn from the same z, once it is a
horizon old. So they share one covariance and one Kalman gain, and a sample costs n² + n * horizon for n lags.
"""

import math
from typing import Self

import numpy as np

from ..language.algebra import add_scaled, dot, fill
from ..language.compiler import kernel
from ..language.pointers import Pointer
from ..language.state import Fields, Saved
from ..language.struct import Fixed, Struct
from ..language.vectors import padded
from ..rules.covariance import Covariance
from .line import Line

PRIOR = 1 / 30  # of a weight's variance
DRIFT = 1e-8  # its process noise
LEAST_NOISE = 1e-9  # with less, rounding would make the covariance indefinite


class Autoregression(Struct):
    horizon: Fixed[int]
    size: Fixed[int]
    stride: Fixed[int]  # `size`, padded
    lags: Fixed[Pointer]
    noise: float  # the error power for each step ahead, as a share of a sample's power
    line: Line
    newest: Pointer  # z(k)
    weights: Pointer  # (horizon, stride)
    covariance: Covariance

    @classmethod
    def build(cls, lags: list[int], horizon: int) -> Self:
        size, stride = len(lags), padded(len(lags))
        return cls(
            horizon=horizon,
            size=size,
            stride=stride,
            lags=np.array(lags),
            noise=1.0,
            line=Line.build(horizon + max(lags)),
            newest=np.zeros(stride),
            weights=np.zeros((horizon, stride)),
            covariance=Covariance.build(size, PRIOR, size),
        )

    def saved(self, own: Fields) -> Saved:
        return {"r": own.line, "w": own.weights[..., : self.size], "": own.covariance, "R": own.noise}

    @kernel
    def push(self, change: float) -> None:
        """Only differences matter, so the line is moved back to zero before rounding could swallow them."""
        line, level = self.line, self.line.at(0)
        if abs(level) > 1e9 * abs(change) > 0:
            for at in range(line.span):
                line.samples[at] -= level
        line.push(line.at(0) + change)

    @kernel
    def gather(self, age: int, z: Pointer) -> None:
        for at in range(self.size):
            z[at] = self.line.at(age + self.lags[at]) - self.line.at(age)

    @kernel
    def forecast(self, step: int) -> float:
        """r(k + step) - r(k), once `newest` has been gathered."""
        return dot(self.weights + (step - 1) * self.stride, self.newest, self.stride)

    @kernel
    def learn(self, power: float, present: Line) -> None:
        """`power` is that of a usual change. `present` is 0 for a sample that was missing."""
        covariance, horizon, z = self.covariance, self.horizon, self.covariance.gradients
        if not (present.at(horizon) and power > 0):
            return
        self.gather(horizon, z)
        power += dot(z, z, self.stride) / (4 * self.size)  # a row of large changes foretells large errors
        covariance.multiply(1.0)
        variance = covariance.product(0, 0) + self.noise * power
        if not 0 < self.noise * power <= variance < math.inf:
            covariance.reset(PRIOR)
            return
        covariance.observe(0, variance)
        covariance.add_process_noise(DRIFT * self.noise, PRIOR)
        squares = 0.0
        for step in range(1, horizon + 1):
            if present.at(horizon - step):
                weights = self.weights + (step - 1) * self.stride
                error = self.line.at(horizon - step) - self.line.at(horizon) - dot(weights, z, self.stride)
                add_scaled(weights, error / variance, covariance.gains, self.stride)
                squares += error * error
        self.noise += (min(1.0, squares / (power * horizon)) + LEAST_NOISE - self.noise) / 64

    @kernel
    def feed_back(self, line: Line) -> float:
        """Put the forecast of its next sample in `line`, and return it."""
        value = newest = line.at(0)
        for at in range(self.size):
            value += self.weights[at] * (line.at(self.lags[at]) - newest)
        line.push(value)
        return value

    @kernel
    def error_growth(self, later: int, scratch: Line) -> float:
        """How many times the error's power one step ahead it has so many steps `later`, by the impulse response."""
        fill(scratch.samples, 0.0, scratch.span)
        scratch.push(1.0)
        energy = 1.0
        for ahead in range(2, later + 2):
            energy += min(ahead, abs(self.feed_back(scratch))) ** 2  # it grows no faster than a wrong slope's
        return energy
