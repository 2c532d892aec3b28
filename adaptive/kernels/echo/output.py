"""The last two steps before the output: a guard on the echo estimate, and a filter for rumble."""

import math
from typing import Self

from ..compiler import inline
from ..spectra import TINY
from ..struct import Fixed, Struct

GUARD_MEMORY = 0.05  # seconds
SUBSONIC = 30.0  # Hz: no voice or loudspeaker reaches below this
CUTOFF = 150.0  # Hz
RUMBLE_MEMORY = 0.3  # seconds
SHARES = 0.03, 0.15  # of the power that is subsonic: the filter fades in between these


class Guard(Struct):
    """Scales an estimate down as far as it takes for mic - estimate to be no louder than mic."""

    follow: Fixed[float]
    overlap: float  # the recent mean of mic * estimate
    power: float  # and of estimate^2

    @classmethod
    def build(cls, rate: float) -> Self:
        return cls(follow=1 / (1 + GUARD_MEMORY * rate))

    @inline
    def limit(self, mic: float, estimate: float) -> float:
        self.overlap += self.follow * (mic * estimate + TINY - self.overlap)
        self.power += self.follow * (estimate * estimate + TINY - self.power)
        if 2 * self.overlap >= self.power:
            return estimate
        return estimate * 2 * self.overlap / self.power if self.overlap > 0 else 0.0


class Splitter(Struct):
    """A second-order Butterworth filter, in state-variable form."""

    tangent: Fixed[float]
    scale: Fixed[float]
    band: float
    low: float

    @classmethod
    def build(cls, hertz: float, rate: float) -> Self:
        tangent = math.tan(math.pi * hertz / rate)
        return cls(tangent=tangent, scale=1 / (1 + tangent * (tangent + math.sqrt(2))))

    @inline
    def split(self, value: float) -> tuple[float, float]:
        """The low-pass and the high-pass output."""
        high = (value - self.low - (self.tangent + math.sqrt(2)) * self.band) * self.scale
        band = self.band + self.tangent * high
        low = self.low + self.tangent * band
        self.band, self.low = 2 * band - self.band, 2 * low - self.low
        return low, high


class Rumble(Struct):
    """A device that is moved or blown on rumbles, often louder than its echo.

    A fixed high-pass filter would colour every voice. This one acts only while much of the power is subsonic.
    """

    follow: Fixed[float]
    detector: Splitter
    remover: Splitter
    subsonic: float
    power: float

    @classmethod
    def build(cls, rate: float) -> Self:
        follow = 1 / (1 + RUMBLE_MEMORY * rate)
        return cls(follow=follow, detector=Splitter.build(SUBSONIC, rate), remover=Splitter.build(CUTOFF, rate))

    @inline
    def within(self, value: float) -> float:
        """The part of `value` to take away."""
        low, high = self.detector.split(value + TINY)[0], self.remover.split(value + TINY)[1]
        self.subsonic += self.follow * (low * low - self.subsonic)
        self.power += self.follow * (value * value + TINY - self.power)
        if self.subsonic <= SHARES[0] * self.power:
            return 0.0
        return (value - high) * min(1.0, (self.subsonic / self.power - SHARES[0]) / (SHARES[1] - SHARES[0]))

    @inline
    def empty(self) -> None:
        self.detector.band = self.detector.low = self.remover.band = self.remover.low = 0.0
        self.subsonic = self.power = 0.0
