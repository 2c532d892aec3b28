"""Finds the phase again when the harmonics are known but lie out of place, as after a cut in the recording."""

import cmath
import math
from typing import Self

import numpy as np

from ...language.compiler import kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ..spectra import TINY
from .comb import TEETH
from .harmonics import GUIDE, Harmonics, power

TRIALS = 64  # phases, round the circle
HEARD = 0.5  # a match
FOLLOW = 0.15  # in a cycle


class Slips(Struct):
    teeth: Fixed[int]
    matches: Pointer  # for each low harmonic, the recent mean of measured / known: at most 1, and 1 if they agree

    @classmethod
    def build(cls, harmonics: int) -> Self:
        teeth = min(TEETH, harmonics)
        return cls(teeth=teeth, matches=np.zeros(teeth, complex))

    @kernel
    def find(self, harmonics: Harmonics) -> float:
        """The turn of the fundamental that puts the harmonics back in place; 0 unless it is clearly needed."""
        matches, known, possible = self.matches, 0.0, 0.0
        for tooth in range(self.teeth):
            measured, amplitude = harmonics.measured[tooth], harmonics.amplitudes[tooth]
            belief = harmonics.belief(tooth, GUIDE)
            match = measured * amplitude.conjugate() * (2 * belief / (power(measured) + power(amplitude) + TINY))
            matches[tooth] += FOLLOW * (match - matches[tooth]) + TINY
            known, possible = known + belief, possible + math.sqrt(power(matches[tooth]))
        present = self.fit(0.0)
        if possible - present <= 0.2 * known + TINY * TRIALS:
            return 0.0
        best, highest = 0.0, present
        for trial in range(1, TRIALS):
            fit = self.fit(math.tau * trial / TRIALS)
            if fit > highest:
                best, highest = math.tau * trial / TRIALS, fit
        if highest - present <= 0.2 * known or highest < max(0.85 * possible, 0.4 * known):
            return 0.0
        for order in range(1, self.teeth + 1):
            turn = cmath.rect(1.0, -order * best)
            matches[order - 1] *= turn
        return best

    @kernel
    def in_place(self) -> bool:
        """Whether some known harmonic is being heard as it is known."""
        best = 0.0
        for tooth in range(self.teeth):
            best = max(best, self.matches[tooth].real)
        return best > HEARD

    @kernel
    def fit(self, phase: float) -> float:
        step, turn, total = cmath.rect(1.0, -phase), 1 + 0j, 0.0
        for tooth in range(self.teeth):
            turn *= step
            total += (self.matches[tooth] * turn).real
        return total
