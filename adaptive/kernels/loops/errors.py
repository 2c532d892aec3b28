"""The distribution of a forecast's errors, from which intervals of any coverage are read."""

import math
from typing import Any, Self

import numpy as np

from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.state import Fields, Saved, named
from ..language.struct import Fixed, Struct, Switch

BINS = 64  # four to an octave
BIN_BITS = 50  # so a float64's bits, shifted by this, count bins
LOWEST = (1023 - 8) << 2  # the bin of 2^-8
MEMORY = 1024  # errors that the histogram holds, at the most
RECENT = 16  # errors that the level averages, unless more overlap
YOUTH = 4  # a memory spans at most one part in so many of the past, since early errors are a beginner's
AT_REST = 0.25  # of the level: an interval is not so narrow as to miss a reading that repeats by a trifle
SPIKE = 32.0  # times the level: one error moves it no further than this would
MOST_PHASES = 48  # a longer season's are taken in groups
IDLE = 1 / 8  # of the mean size. Phases with less, such as a solar panel's nights, would flatter the histogram


class ErrorDistribution(Struct):
    """An error is a running level, times a factor for its phase of the season, times a draw from a histogram.

    The level follows changes quickly, and the histogram learns the shape, with no assumption about it.
    """

    period: Fixed[int]  # of the shortest season
    phases: Switch  # how many factors it has: none without a season
    overlap: Fixed[int]  # how many errors in a row span some of the same samples
    rate: Fixed[float]  # of the level
    level: float
    largest: float  # error, fading
    seen: int
    mass: float
    counts: Pointer
    mean: float  # size, over a few seasons
    factors: Pointer

    @classmethod
    def build(cls, seasons: list[int], overlap: int) -> Self:
        period = min(seasons, default=0)
        phases = min(period, MOST_PHASES)
        return cls(
            period=period,
            phases=phases,
            overlap=overlap,
            rate=1 / max(RECENT, overlap),
            counts=np.zeros(BINS, np.float32),
            factors=np.ones(phases),
        )

    def saved(self, own: Fields) -> Saved:
        season = {"mean": own.mean, "factors": own.factors} if self.phases else {}
        return {**named(own, "level", "largest", "mass"), "count": own.seen, "histogram": own.counts, "season": season}

    def factors_at(self, positions: Pointer) -> Pointer:
        return self.factors[self.phase(positions)].clip(IDLE) if self.phases else np.ones(positions.shape)

    @inline
    def phase(self, position: Any) -> Any:
        return position % self.period * self.phases // self.period

    @inline
    def factor(self, position: int) -> float:
        return max(IDLE, self.factors[self.phase(position)]) if self.phases else 1.0

    @inline
    def scale(self, position: int) -> float:
        """The size to expect of the error at this position."""
        return self.level * self.factor(position)

    @inline
    def add(self, size: float, scale: float, position: int, repeated: bool) -> None:
        """Count an error of this size, where `scale` was expected. A reading that is `repeated` moves no level."""
        factor = self.factor(position)
        if scale > 0 and (factor > IDLE or not repeated):
            index = (int(np.float64(size / scale).view(np.int64)) >> BIN_BITS) - LOWEST
            self.counts[max(0, min(BINS - 1, index))] += 1
            self.mass += 1
            if self.mass >= min(MEMORY, 32 + self.seen / YOUTH):
                self.fade()
        self.seen += 1
        self.largest = max(size, self.largest * (1 - 1 / MEMORY), 1e-300)
        if not self.level > 1e-150:
            self.level = size
        elif not repeated:
            rate = self.rate if self.seen * self.rate > 1 else 1 / self.seen
            self.level += rate * (min(size / factor, SPIKE * self.level) - self.level)
        if self.phases:
            self.add_to_phase(min(size, SPIKE * self.level), position)

    @kernel
    def add_to_phase(self, size: float, position: int) -> None:
        self.mean += (size + 1e-300 - self.mean) / min(self.seen, 2 * self.period)
        at, visits = self.phase(position), 2 + self.seen / (2 * self.phases)
        self.factors[at] += (size / self.mean + 1e-30 - self.factors[at]) / min(visits, 2 * RECENT)

    @kernel
    def fade(self) -> None:
        self.mass *= 0.75
        for index in range(BINS):
            self.counts[index] = 0.75 * self.counts[index] if self.counts[index] > 1e-9 else 0.0

    @kernel
    def half_width(self, coverage: float, position: int) -> float:
        """The size that this share of the errors stays within. Infinite until there has been an error."""
        if self.mass == 0:
            return math.inf if self.seen == 0 else 3 * self.level
        # Errors that overlap are few in effect, and a quantile of few covers less than its share.
        coverage += (1 - coverage) * self.overlap / (self.mass + 2 * self.overlap)
        left, index = coverage * self.mass, 0
        while index < BINS - 1 and left > self.counts[index]:
            left -= self.counts[index]
            index += 1
        within = left / max(left, self.counts[index])
        ratio = max(coverage * AT_REST, np.int64((LOWEST + index + within) * 2.0**BIN_BITS).view(np.float64))
        return min(ratio * self.scale(position), 2 * self.largest)  # a sudden rise leaves huge ratios behind it
