"""Runs a canceller's loops, one for each channel, on interleaved frames."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ..calls import Runner, call
from ..pointers import Pointer
from ..struct import Fixed, Struct


class EachChannel(Struct):
    channels: Fixed[int]
    referenced: Fixed[int]  # whether x is one reference for them all; otherwise each channel is its own
    code: int
    states: Pointer

    @classmethod
    def build(cls, runners: Sequence[Runner], referenced: bool) -> Self:
        states = np.array([runner.loop.address for runner in runners], np.int64)
        return cls(channels=len(runners), referenced=referenced, code=runners[0].code, states=states)

    def run(self, x: Pointer, y: Pointer, out: Pointer, count: int, mode: int) -> int:
        for channel in range(self.channels):
            for k in range(count):
                at = k * self.channels + channel
                call(self.code, self.states[channel], x + k if self.referenced else y + at, y + at, out + at, 1, mode)
        return count
