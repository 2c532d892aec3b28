"""The last two steps before the output: a guard on the echo estimate, and a filter for rumble."""

import math
from typing import Self

from ...language.compiler import inline
from ...language.struct import Fixed, Struct
from ..spectra import TINY

SLOW, QUICK, CENTRING = 0.1, 0.004, 0.048  # seconds
DWARFING = 6.0  # a ratio of powers
SUBSONIC = 30.0  # Hz: no voice or loudspeaker reaches below this
CUTOFF = 150.0  # Hz
RUMBLE_MEMORY = 0.3  # seconds
OFFSET_PACE = 6.0  # times that of the powers
SHARES = 0.03, 0.15  # of the power that is subsonic: the filter fades in between these


class Guard(Struct):
    """Scales an estimate down as far as it takes for mic - estimate to be no louder than mic.

    That takes a while to tell from what a near voice does by chance. An estimate that dwarfs the microphone, as
    when the loudspeaker is muted, is plain at once.
    """

    slowly: Fixed[float]
    quickly: Fixed[float]
    centring: Fixed[float]
    offset: float  # left in the microphone by its gauge: cancelling that would add it to the output
    overlap: float  # the slow mean of mic * estimate
    power: float  # and of estimate^2
    mic_now: float  # quick means of the two powers
    estimate_now: float

    @classmethod
    def build(cls, rate: float) -> Self:
        return cls(slowly=1 / (1 + SLOW * rate), quickly=1 / (1 + QUICK * rate), centring=1 / (1 + CENTRING * rate))

    @inline
    def limit(self, mic: float, estimate: float) -> float:
        self.offset += self.centring * (mic + TINY - self.offset)
        mic -= self.offset
        square = estimate * estimate + TINY
        self.mic_now += self.quickly * (mic * mic + TINY - self.mic_now)
        self.estimate_now += self.quickly * (square - self.estimate_now)
        weight = 1 / (self.mic_now + self.estimate_now)  # or a loud past would hide a quiet present
        self.overlap += self.slowly * (weight * mic * estimate + TINY - self.overlap)
        self.power += self.slowly * (weight * square - self.power)
        if 2 * self.overlap < self.power:
            estimate *= max(0.0, 2 * self.overlap / self.power)
        if DWARFING * self.mic_now < self.estimate_now:
            estimate *= DWARFING * self.mic_now / self.estimate_now
        return estimate

    @inline
    def empty(self) -> None:
        self.offset = self.overlap = self.power = self.mic_now = self.estimate_now = 0.0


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
        band, low = self.band, self.low  # each state is updated from `high` directly, which keeps the chain short
        self.band = band + 2 * self.tangent * high
        self.low = low + 2 * self.tangent * band + 2 * self.tangent * self.tangent * high
        return (low + self.low) / 2, high


class Rumble(Struct):
    """A device that is moved or blown on rumbles, often louder than its echo.

    A fixed high-pass filter would colour every voice. This one acts only while much of the power is subsonic.
    """

    follow: Fixed[float]
    detector: Splitter
    remover: Splitter
    offset: float  # which is no rumble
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
        self.offset += OFFSET_PACE * self.follow * (low - self.offset)
        self.subsonic += self.follow * ((low - self.offset) ** 2 + TINY * TINY - self.subsonic)
        self.power += self.follow * (value * value + TINY - self.power)
        if self.subsonic <= SHARES[0] * self.power:
            return 0.0
        return (value - high) * min(1.0, (self.subsonic / self.power - SHARES[0]) / (SHARES[1] - SHARES[0]))

    @inline
    def empty(self) -> None:
        self.detector.band = self.detector.low = self.remover.band = self.remover.low = 0.0
        self.offset = self.subsonic = self.power = 0.0
