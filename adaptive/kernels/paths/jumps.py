"""Takes the jumps out of a series, so that a glitch or a step does not echo through the linear forecasters."""

from typing import Self

from ..language.compiler import kernel
from ..language.state import Fields, Saved, named
from ..language.struct import Struct

LARGE = 36.0  # a jump's square, over the usual power: six standard deviations
MEMORY = 64  # moves
UNTRUSTED = 2  # moves at the start, which may be to and from a glitch
LASTING = 256  # samples after which a jump has led to a new level


class Jumps(Struct):
    """A move is a change other than zero. Its surprise is what the usual change does not explain."""

    moves: int
    power: float  # of the surprises
    age: int  # samples since the last jump
    offset: float  # the sum of the jumps that may yet be undone

    @classmethod
    def build(cls) -> Self:
        return cls(age=LASTING)

    def saved(self, own: Fields) -> Saved:
        return named(own, "moves", "power", "age", "offset")

    @kernel
    def forget(self) -> None:
        self.age, self.offset = LASTING, 0.0

    @kernel
    def without(self, change: float, usual: float, recurs: bool) -> float:
        """`change`, or what it would have been but for a jump. One that `recurs` with a season is no jump."""
        self.age += 1
        if self.age >= LASTING:
            self.forget()
        if change == 0:
            return 0.0
        self.moves += 1
        if self.moves <= UNTRUSTED:
            return usual
        squared, limit = (change - usual) ** 2, LARGE * self.power if self.power > 0 else change * change
        self.power += (min(squared, limit) - self.power) / min(self.moves - UNTRUSTED, MEMORY)
        if abs(change + self.offset) < abs(self.offset) / 2:  # the way back
            change, self.age, self.offset = change + self.offset, 0, 0.0
            return change if (change - usual) ** 2 <= limit else usual
        if squared <= limit or recurs:
            return change
        self.age, self.offset = 0, self.offset + change - usual
        return usual
