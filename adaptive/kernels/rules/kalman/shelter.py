"""Keeps a trained network through a quiet spell, while the trainer starts afresh at the new level."""

from typing import Self

import numpy as np

from ...language.compiler import kernel
from ...language.pointers import Pointer
from ...language.struct import Struct
from .regression import Regression, forgetting

HEARING = 64  # samples before any verdict


class Shelter(Struct):
    """The kept network gives way only to one that is better, and never to one that has just learnt a pause."""

    occupied: int
    quieter: int  # whether the last change of level was downwards
    paused: int  # whether, since then, neither network explains the targets
    variance: float  # of the targets
    means: Pointer
    rival: Regression  # of the kept network's error, on the new one's difference from it

    @classmethod
    def build(cls, outputs: int) -> Self:
        return cls(means=np.zeros(outputs), rival=Regression())

    @kernel
    def change_level(self, quieter: bool, trained: bool) -> None:
        self.occupied = self.occupied or (quieter and trained)
        self.quieter = self.paused = self.occupied and quieter

    @kernel
    def compare(self, targets: Pointer, kept: Pointer, new: Pointer, outputs: int, age: int) -> None:
        rival, rate = self.rival, forgetting(age, 256.0)
        for output in range(outputs):
            rival.add(new[output] - kept[output], targets[output] - kept[output], rate)
            away = targets[output] - self.means[output]
            self.variance += rate * (away * away - self.variance)
            self.means[output] += rate * away
        if age > HEARING:
            self.paused = self.quieter and min(rival.yy, rival.left()) > self.variance / 4
            self.occupied = self.paused or rival.left() > 0.7 * rival.yy
