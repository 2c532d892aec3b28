"""The latest samples of one signal, in its own units."""

from typing import Self

import numpy as np

from ..language.compiler import kernel
from ..language.pointers import Pointer
from ..language.state import Fields, Saved, ring
from ..language.struct import Fixed, Struct


class Line(Struct):
    length: Fixed[int]
    span: Fixed[int]  # of the ring: a power of two
    head: int
    samples: Pointer

    @classmethod
    def build(cls, oldest: int) -> Self:
        span = 1 << oldest.bit_length()
        return cls(length=oldest + 1, span=span, samples=np.zeros(span))

    def saved(self, own: Fields) -> Saved:
        return {"": ring(own.samples, own.head, self.length, offset=1 - self.length)}

    def latest(self, count: int, older: float) -> Pointer:
        """So many, oldest first. Those that it no longer has are `older`."""
        ages = np.arange(count)[::-1]
        return np.where(ages < self.length, self.samples[(self.head - ages) % self.span], older)

    @kernel
    def push(self, value: float) -> None:
        self.head = (self.head + 1) & (self.span - 1)
        self.samples[self.head] = value

    @kernel
    def at(self, age: int) -> float:
        return self.samples[(self.head - age) & (self.span - 1)]
