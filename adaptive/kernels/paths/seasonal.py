"""The running mean of a signal at each phase of its seasons."""

from typing import Self

import numpy as np

from ..language.compiler import kernel
from ..language.pointers import Pointer
from ..language.state import Fields, Saved, named
from ..language.struct import Fixed, Struct

MEMORY = 1024  # samples
FEWEST_VISITS = 16  # that the memory spans, however long the season


class SeasonalMean(Struct):
    """It is a sum of tables, and each learns what the shorter seasons leave. With no season there is one phase."""

    seasons: Fixed[int]
    periods: Fixed[Pointer]
    starts: Fixed[Pointer]  # of each season's table
    means: Pointer
    visits: Pointer

    @classmethod
    def build(cls, seasons: list[int]) -> Self:
        periods = np.array(sorted(set(seasons)) or [1])
        visits = np.repeat(periods > periods[0], periods).astype(float)  # a longer season starts from "nothing left"
        starts = periods.cumsum() - periods
        return cls(seasons=periods.size, periods=periods, starts=starts, means=0 * visits, visits=visits)

    def saved(self, own: Fields) -> Saved:
        return named(own, "means", "visits")

    def tables(self) -> list[Pointer]:
        return np.split(self.means.copy(), self.starts[1:])

    @kernel
    def at(self, position: int) -> float:
        mean = 0.0
        for season in range(self.seasons):
            mean += self.means[self.starts[season] + position % self.periods[season]]
        return mean

    @kernel
    def learn(self, position: int, value: float) -> None:
        for season in range(self.seasons):
            at = self.starts[season] + position % self.periods[season]
            self.visits[at] = min(self.visits[at] + 1, max(FEWEST_VISITS, MEMORY / self.periods[season]))
            self.means[at] += (value - self.means[at]) / self.visits[at]
            value -= self.means[at]

    @kernel
    def accumulate(self, position: int, out: Pointer, count: int) -> None:
        """out[h - 1] is the sum over the h positions after this one."""
        for season in range(self.seasons):
            table, period = self.means + self.starts[season], self.periods[season]
            phase, total = position % period, 0.0
            for ahead in range(count):
                phase = phase + 1 if phase + 1 < period else 0
                total += table[phase]
                out[ahead] = out[ahead] + total if season else total
