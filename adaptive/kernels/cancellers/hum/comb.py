"""A search for the mains frequency, for when it lies too far off for the phase to lock."""

import cmath
import math
from typing import Self

import numpy as np

from ...language.compiler import kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ..spectra import TINY
from .harmonics import power
from .mains import REACH

TEETH = 8  # the harmonics that it looks at
CANDIDATES = 97
SPACING = 2 * REACH / (CANDIDATES - 1)
FOLLOW = 0.025  # in a cycle: slow enough that no vowel is held for as long
CLEAR = 0.6  # the score that shows hum; one perfectly steady harmonic scores 1


class Comb(Struct):
    """Scores frequencies around the present one by how steady the harmonics' phases would be at each."""

    teeth: Fixed[int]
    bearings: Pointer  # for each candidate and tooth, the recent mean of the measurement's direction
    directions: Pointer

    @classmethod
    def build(cls, harmonics: int) -> Self:
        teeth = min(TEETH, harmonics)
        return cls(teeth=teeth, bearings=np.zeros(CANDIDATES * teeth, complex), directions=np.zeros(teeth, complex))

    def present_scores(self) -> Pointer:
        """Of each tooth, at the present frequency."""
        return np.abs(self.bearings.reshape(CANDIDATES, -1)[CANDIDATES // 2]) ** 2

    @kernel
    def find(self, measured: Pointer) -> float:
        """Take in a measurement, and return the relative change of frequency that fits clearly better, or 0."""
        for tooth in range(self.teeth):
            self.directions[tooth] = measured[tooth] * (FOLLOW / math.sqrt(power(measured[tooth]) + TINY)) + TINY
        best = highest = present = 0.0
        for index in range(CANDIDATES):
            change, bearings = (index - CANDIDATES // 2) * SPACING, self.bearings + index * self.teeth
            step, turn, score = cmath.rect(1.0, math.tau * change), 1 - FOLLOW + 0j, 0.0
            for tooth in range(self.teeth):
                turn *= step
                bearings[tooth] = bearings[tooth] * turn + self.directions[tooth]
                score += power(bearings[tooth])
            if score > highest:
                best, highest = change, score
            if change == 0:
                present = score
        return best if highest > max(CLEAR, 1.5 * present) else 0.0

    @kernel
    def forget(self) -> None:
        for at in range(CANDIDATES * self.teeth):
            self.bearings[at] = 0
