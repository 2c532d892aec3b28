"""The far end's recent past, as spectra: the filters' delay line."""

from typing import Self

from ...language.algebra import copy, fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ..spectra import floats
from .fourier import Fourier


class FarEnd(Struct):
    """A ring with one spectrum for each block, taken over that block and the one before it."""

    bins: Fixed[int]  # and samples in a block
    rows: Fixed[int]
    head: int  # the row of the block that is being filled
    delay: int  # blocks before the first partition
    frame: Pointer  # the last block and the present one
    spectra: Pointer

    @classmethod
    def build(cls, bins: int, rows: int) -> Self:
        return cls(bins=bins, rows=rows, frame=floats(2 * bins), spectra=floats(rows, 2 * bins))

    @inline
    def aged(self, age: int) -> Pointer:
        row = self.head + age
        return self.spectra + 2 * self.bins * (row if row < self.rows else row - self.rows)

    @inline
    def input_of(self, partition: int) -> Pointer:
        return self.aged(self.delay + partition)

    @inline
    def unfinished(self) -> int:
        """How many partitions need the present block: the first, unless there is a bulk delay."""
        return int(self.delay == 0)

    @inline
    def transform(self, fourier: Fourier) -> None:
        copy(self.aged(0), self.frame, 2 * self.bins)
        fourier.forward(self.aged(0))

    @inline
    def advance(self) -> None:
        copy(self.frame, self.frame + self.bins, self.bins)
        self.head = (self.head if self.head else self.rows) - 1

    @kernel
    def empty(self) -> None:
        fill(self.frame, 0.0, 2 * self.bins)
        fill(self.spectra, 0.0, 2 * self.bins * self.rows)
