"""The harmonics' complex amplitudes, each with a small Kalman filter.

A measurement counts for little while the wanted signal is loud near that harmonic. So the hum is learnt in
the gaps of a voice, in time and in frequency, and the voice is left alone.
"""

import cmath
import math
from typing import Self

import numpy as np

from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ..spectra import TINY

ALERTNESS = 0.7  # how fast the noise is followed, in a cycle
NEIGHBOURS = 0.08  # the share of a harmonic's noise that is judged from each harmonic beside it
OVERLAP = 1.4  # windows overlap, so each measurement holds less news than its noise suggests
DRIFT = 1e-6  # of each amplitude in a cycle, relative to its power
SWELL = 2e-4  # and of all together
CHANCE = 4.0  # an amplitude whose power is under this many variances is left alone
GUIDE = 8.0  # and one under this many does not steer the phase
FOLLOW = 0.07  # how fast the direction of the misses is followed
STEADY = 0.42  # misses that keep their direction better than this reopen the variance
REOPENING = 0.3  # by this share of their power
AMBIGUITY = 12.0  # how strongly a harmonic is doubted while the phase is too vague for it
LOW = 3  # harmonics, any one of which is enough to show hum


@inline
def power(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


class Harmonics(Struct):
    count: Fixed[int]
    begun: int
    swell: float  # the variance of a gain that they all share
    amplitudes: Pointer
    variances: Pointer
    measured: Pointer  # the amplitudes in the last window
    misses: Pointer  # the power of measured - amplitudes
    noise: Pointer  # its recent mean
    bearings: Pointer  # the recent mean of that difference's direction
    biases: Pointer  # and of the difference itself

    @classmethod
    def build(cls, count: int) -> Self:
        return cls(
            count=count,
            **{name: np.zeros(count, complex) for name in ("amplitudes", "measured", "bearings", "biases")},
            **{name: np.zeros(count) for name in ("variances", "misses", "noise")},
        )

    @inline
    def belief(self, index: int, chance: float) -> float:
        """From 0, for an amplitude that may be chance, to 1."""
        return max(0.0, 1 - chance * (self.variances[index] + TINY) / (power(self.amplitudes[index]) + TINY))

    @kernel
    def presence(self) -> float:
        """Whether this is hum: a low harmonic, or several high ones. A lone high one is somebody's tone."""
        votes = strongest = 0.0
        for index in range(self.count):
            strongest = max(strongest, self.belief(index, CHANCE) * power(self.amplitudes[index]))
        for index in range(self.count):
            if power(self.amplitudes[index]) > 1e-3 * strongest:  # or else it may have leaked from that one
                votes += self.belief(index, CHANCE) ** 2 * (1.0 if index < LOW else 0.33)
        return max(0.0, min(1.0, 3 * (votes - 0.5)))

    @kernel
    def listen(self) -> None:
        """Estimate the noise in each measurement."""
        misses, last = self.misses, self.count - 1
        for index in range(self.count):
            misses[index] = power(self.measured[index] - self.amplitudes[index]) + TINY
        for index in range(self.count):
            beside = misses[max(index - 1, 0)] + misses[min(index + 1, last)]
            now = OVERLAP * ((1 - 2 * NEIGHBOURS) * misses[index] + NEIGHBOURS * beside)
            if not self.begun:
                self.noise[index], self.variances[index] = now, 4 * now
            self.noise[index] = ALERTNESS * now + (1 - ALERTNESS) * self.noise[index]
        self.begun = 1

    @kernel
    def align(self, variance: float) -> tuple[float, float]:
        """How far the fundamental's phase is off, and the variance left. Each harmonic refines those below it."""
        phase = 0.0
        for index in range(self.count):
            belief, order, amplitude = self.belief(index, GUIDE), index + 1, self.amplitudes[index]
            if belief > 0:
                turned = self.measured[index] * amplitude.conjugate() * cmath.rect(1.0, -order * phase)
                blur = order * order * variance  # once this nears 1, the harmonic may be a whole turn out
                noise = (self.noise[index] + self.variances[index]) / (2 * belief * power(amplitude))
                gain = blur / (blur + noise + AMBIGUITY * blur * blur)
                phase, variance = phase + gain * turned.imag / (order * power(amplitude)), (1 - gain) * variance
        return phase, variance

    @kernel
    def forget(self) -> None:
        self.begun = 0
        for index in range(self.count):
            self.amplitudes[index] = self.biases[index] = 0

    @kernel
    def turn(self, phase: float) -> None:
        """Advance the fundamental by this phase."""
        step, turn = cmath.rect(1.0, phase), 1 + 0j
        for index in range(self.count):
            turn *= step
            self.amplitudes[index] *= turn
            self.bearings[index] *= turn
            self.biases[index] *= turn

    @kernel
    def learn(self) -> None:
        """Update the gain that all share, and then each amplitude."""
        pull = evidence = 0.0
        for index in range(self.count):
            amplitude = self.amplitudes[index]
            weight = 2 * self.belief(index, GUIDE) / (self.noise[index] + self.variances[index])
            pull += weight * ((self.measured[index] - amplitude) * amplitude.conjugate()).real
            evidence += weight * power(amplitude)
        self.swell = 1 / (1 / (self.swell + SWELL) + evidence + 1)
        growth = 1 + self.swell * pull
        for index in range(self.count):
            amplitude, variance = growth * self.amplitudes[index], self.variances[index]
            miss = self.measured[index] - amplitude
            self.bearings[index] += FOLLOW * (miss * (1 / math.sqrt(power(miss) + TINY)) - self.bearings[index]) + TINY
            self.biases[index] += FOLLOW * (miss - self.biases[index]) + TINY
            steadiness = max(0.0, power(self.bearings[index]) - STEADY)
            variance += DRIFT * power(amplitude)
            variance += REOPENING * steadiness * min(power(miss), power(self.biases[index]))
            gain = variance / (variance + self.noise[index])
            self.amplitudes[index], self.variances[index] = amplitude + gain * miss, (1 - gain) * variance
