"""Runs a canceller's loops, one for each channel, on interleaved frames."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ..language.calls import call
from ..language.pointers import Pointer
from ..language.struct import Fixed, Struct

PIECE = 256  # samples of one channel that are gathered at a time


class EachChannel(Struct):
    """All the loops share `x`, which has one channel. They are held by address, so keep them alive."""

    channels: Fixed[int]
    code: int
    states: Pointer
    signal: Pointer
    clean: Pointer

    @classmethod
    def build(cls, code: int, loops: Sequence[Struct]) -> Self:
        states = np.array([loop.address for loop in loops], np.int64)
        return cls(channels=len(loops), code=code, states=states, signal=np.zeros(PIECE), clean=np.zeros(PIECE))

    def run(self, x: Pointer, y: Pointer, out: Pointer, count: int, mode: int) -> int:
        for channel in range(self.channels):
            for start in range(0, count, PIECE):
                length, first = min(PIECE, count - start), start * self.channels + channel
                for k in range(length):
                    self.signal[k] = y[first + k * self.channels]
                call(self.code, self.states[channel], x + start, self.signal, self.clean, length, mode)
                for k in range(length):
                    out[first + k * self.channels] = self.clean[k]
        return count
