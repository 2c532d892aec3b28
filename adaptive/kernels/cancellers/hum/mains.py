"""The mains' wander: a Kalman filter on its phase, its frequency and the frequency's slope.

Time is counted in nominal cycles, and phase in radians of the fundamental.
"""

import math
from typing import Self

import numpy as np

from ...language.algebra import fill
from ...language.compiler import kernel
from ...language.pointers import Pointer
from ...language.struct import Struct

REACH = 0.04  # the frequency stays within this share of nominal
SPREAD = 0.006  # and is at first expected within this
LOCKED = 0.003  # a variance of the phase
PULL = 1e-3  # of the frequency towards nominal, in a cycle
DAMPING = 0.008  # of the slope
CALMEST, USUAL, WILDEST = 1e-12, 1e-8, 1e-6  # restlessness
TUNING = 0.1  # how fast the restlessness moves
CALMING = 0.03  # the correlation of corrections below which it falls


class Mains(Struct):
    offset: float  # of the frequency, in radians a cycle
    slope: float
    restlessness: float  # the variance that the frequency and its slope gain in a cycle
    trend: float  # of recent corrections, without the last, whose window overlaps the next one's
    last: float
    covariance: Pointer  # 3 by 3

    @classmethod
    def build(cls) -> Self:
        return cls(restlessness=USUAL, covariance=np.diag([0, (2 * np.pi * SPREAD) ** 2, 1e-7]).ravel())

    def lose_phase(self) -> None:
        self.covariance[:] = self.build().covariance
        self.covariance[0] = 1.0
        self.slope = 0.0

    def turn_round(self) -> None:
        """Reverse time, which changes the sign of the phase and of the slope."""
        self.covariance[1::2] *= -1
        self.slope, self.trend, self.last = -self.slope, 0.0, 0.0

    @kernel
    def frequency(self) -> float:
        """Over the coming cycle, relative to nominal."""
        return 1 + (self.offset + self.slope / 2) / math.tau

    @kernel
    def locked(self) -> bool:
        return self.covariance[0] < LOCKED

    @kernel
    def relock(self, frequency: float) -> None:
        """Start again from a rough phase and frequency."""
        self.offset, self.slope, self.restlessness = math.tau * (frequency - 1), 0.0, USUAL
        fill(self.covariance, 0.0, 9)
        self.covariance[0], self.covariance[4] = LOCKED, (math.tau * SPREAD / 2) ** 2

    @kernel
    def correct(self, phase: float, variance: float) -> None:
        """Take on a correction of the phase, which has left it with this variance."""
        p = self.covariance
        before = p[0]
        if not variance < before:
            return
        gains = 1.0, p[1] / before, p[2] / before
        self.offset += gains[1] * phase
        self.slope += gains[2] * phase
        for row in range(3):
            for column in range(3):
                p[3 * row + column] -= gains[row] * gains[column] * (before - variance)
        # Corrections that keep their sign show that the mains moves more than was assumed.
        surprise = max(-3.0, min(3.0, phase / math.sqrt(before - variance)))
        change = math.exp(TUNING * (surprise * self.trend - CALMING))
        self.restlessness = max(CALMEST, min(WILDEST, self.restlessness * change))
        self.trend += 0.2 * (self.last - self.trend)
        self.last = surprise

    @kernel
    def advance(self, cycles: float) -> float:
        """Move on by about one cycle, and return how far the phase turns beyond a whole one."""
        turn, p = math.tau * (self.frequency() * cycles - 1), self.covariance
        self.offset = max(-math.tau * REACH, min(math.tau * REACH, (1 - PULL) * self.offset + self.slope))
        self.slope *= 1 - DAMPING
        for along, across in ((1, 3), (3, 1)):  # P = F P F', by rows and then by columns
            for line in range(3):
                phase, offset, slope = line * across, line * across + along, line * across + 2 * along
                p[phase] += p[offset] + p[slope] / 2
                p[offset] = (1 - PULL) * p[offset] + p[slope]
                p[slope] *= 1 - DAMPING
        p[4] += self.restlessness
        p[8] += self.restlessness
        self.bound(0, 1.0)
        self.bound(1, (math.tau * SPREAD) ** 2)
        return turn

    @kernel
    def bound(self, state: int, most: float) -> None:
        """Limit one variance, which would grow for ever while there is no hum."""
        p = self.covariance
        if p[4 * state] > most:
            factor = math.sqrt(most / p[4 * state])
            for other in range(3):
                p[3 * state + other] *= factor
                p[3 * other + state] *= factor
