"""A search for the mains frequency, for when it lies too far off for the phase to lock."""

import cmath
import math
from typing import Self

import numpy as np

from ..compiler import kernel
from ..pointers import Pointer
from ..spectra import TINY
from ..struct import Fixed, Struct
from .harmonics import power
from .mains import REACH

TEETH = 8  # the harmonics that it looks at
CANDIDATES = 97
SPACING = 2 * REACH / (CANDIDATES - 1)
FOLLOW = 0.025  # in a cycle: slow enough that no vowel is held for as long
CLEAR = 0.6  # the score that shows hum; one perfectly steady harmonic scores 1


class Comb(Struct):
    """Scores frequencies around the nominal one by how steady the harmonics' phases would be at each."""

    teeth: Fixed[int]
    best: float  # a frequency, relative to nominal
    bearings: Pointer  # for each candidate and tooth, the recent mean of the measurement's direction
    directions: Pointer

    @classmethod
    def build(cls, harmonics: int) -> Self:
        teeth = min(TEETH, harmonics)
        return cls(teeth=teeth, bearings=np.zeros(CANDIDATES * teeth, complex), directions=np.zeros(teeth, complex))

    @kernel
    def finds_better(self, measured: Pointer, frequency: float) -> bool:
        """Take in a measurement made at `frequency`, and say whether `best` is clearly better than that."""
        for tooth in range(self.teeth):
            self.directions[tooth] = measured[tooth] * (FOLLOW / math.sqrt(power(measured[tooth]) + TINY)) + TINY
        highest = present = 0.0
        for index in range(CANDIDATES):
            candidate, bearings = 1 - REACH + index * SPACING, self.bearings + index * self.teeth
            step, turn, score = cmath.rect(1.0, math.tau * (candidate / frequency - 1)), 1 - FOLLOW + 0j, 0.0
            for tooth in range(self.teeth):
                turn *= step
                bearings[tooth] = bearings[tooth] * turn + self.directions[tooth]
                score += power(bearings[tooth])
            if score > highest:
                highest, self.best = score, candidate
            if abs(candidate - frequency) < SPACING:
                present = max(present, score)
        return highest > max(CLEAR, 1.5 * present)
