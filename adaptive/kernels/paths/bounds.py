"""Where a forecast may go: a little past the range seen, further along a trend, and never past a floor or ceiling."""

import math
from typing import Self

from ..language.compiler import kernel
from ..language.state import Fields, Saved, flag, named
from ..language.struct import Struct

MARGIN = 0.25  # widths of the range
TREND = 2.0  # a forecast may outrun the growth of the range by this factor
MEMORY = 256  # samples


class Edge(Struct):
    """The top of a series' range. The bottom is the top of its negative."""

    most: float
    samples: int
    growth: float  # of `most`, for each sample
    resting: int  # whether the last sample was at `most`
    visits: int  # separate ones, to exactly that value
    needed: int  # visits that make it a ceiling: twice as many as any value had that was then passed

    @classmethod
    def build(cls) -> Self:
        return cls(most=-math.inf, needed=2)

    def saved(self, own: Fields) -> Saved:
        return {**named(own, "most", "samples", "growth", "visits", "needed"), "resting": flag(own.resting)}

    @kernel
    def follow(self, value: float, change: float) -> None:
        """`change` is the series' without its jumps, which are no trend."""
        self.samples += 1
        self.growth += (max(0.0, min(value - self.most, change)) + 1e-300 - self.growth) / min(self.samples, MEMORY)
        if value > self.most:
            self.most, self.needed, self.visits, self.resting = value, max(self.needed, 2 * self.visits), 0, 0
        self.visits += value == self.most and not self.resting
        self.resting = value == self.most

    @kernel
    def ceiling(self) -> float:
        return self.most if self.visits >= self.needed else math.inf

    @kernel
    def margin(self, step: int, width: float) -> float:
        """In widths of the range."""
        return MARGIN + (TREND * step * self.growth / width if width > 0 else 0.0)
