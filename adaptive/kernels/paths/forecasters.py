"""The simple forecasters of one series, and where their forecasts may go.

mean            the usual value at that phase of the seasons
last season     the sample a longest season before that time
last value      x(k)
drift           x(k), and the usual change at each phase from there: the trend and the seasonal pattern
plain           an autoregression of the series
adjusted        `drift`, and an autoregression of what it leaves
before jump     `plain`, if the series goes back to where it was before a jump
"""

import math
from typing import Self

import numpy as np

from ..language.algebra import fill
from ..language.compiler import kernel
from ..language.pointers import Pointer
from ..language.state import Fields, Saved, flag, named
from ..language.struct import Fixed, Struct
from ..language.vectors import LANES
from ..loops.scaling import is_glitch
from .autoregression import Autoregression
from .bounds import MARGIN, Edge
from .jumps import UNTRUSTED, Jumps
from .line import Line
from .seasonal import SeasonalMean

# The candidates, each in a lane of a vector. Those from the last value on forecast a change, so they follow a jump.
TWIN, MEAN, LAST_SEASON, LAST_VALUE, DRIFT, PLAIN, ADJUSTED, BEFORE_JUMP = range(LANES)
NEAR = 32  # of the twin's lags, the autoregressions take the first so many
PAST = 2048  # samples that a backtest looks back on
YOUNG = 16  # samples to learn from before they have a say


class Forecasters(Struct):
    horizon: Fixed[int]
    season: Fixed[int]  # the longest, or 0
    samples: int  # of this recording
    position: int  # of the newest, in the seasons
    learning: int  # whether it came to be learnt. Frozen, nothing counts as a jump
    gap: int  # samples since one that was not missing
    last: float  # that one
    least: float  # of the range seen, with the samples that the forecasts start from
    most: float
    series: Line
    present: Line  # 0 for a missing sample
    scratch: Line
    drift: Pointer  # over each number of steps
    jumps: Jumps
    bottom: Edge
    top: Edge
    values: SeasonalMean
    changes: SeasonalMean
    plain: Autoregression
    adjusted: Autoregression

    @classmethod
    def build(cls, taps: list[int], reach: int, horizon: int, seasons: list[int]) -> Self:
        """To the twin's `taps`, the autoregressions add lags from 23 as far as `reach`, two to an octave."""
        season, far = max(seasons, default=0), (round(2 ** (n / 2)) for n in range(9, int(2 * math.log2(reach)) + 1))
        lags = sorted({*sorted(taps)[:NEAR], *far, -horizon % (season or 1)} - {0}) or [1]
        return cls(
            horizon=horizon,
            season=season,
            series=Line.build(max(*lags, season)),
            present=Line.build(max(horizon, PAST - 1)),
            scratch=Line.build(max(lags)),
            drift=np.zeros(horizon),
            jumps=Jumps.build(),
            bottom=Edge.build(),
            top=Edge.build(),
            values=SeasonalMean.build(seasons),
            changes=SeasonalMean.build(seasons),
            plain=Autoregression.build(lags, horizon),
            adjusted=Autoregression.build(lags, horizon),
        )

    def saved(self, own: Fields) -> Saved:
        parts = named(own, "series", "present", "jumps", "bottom", "top", "values", "changes", "plain", "adjusted")
        return {**named(own, "samples", "position", "gap", "last"), "learning": flag(own.learning), **parts}

    # Learning.

    @kernel
    def take(self, value: float, present: bool, position: int, learning: bool) -> None:
        """`value` is a stand-in, unless the sample was `present`."""
        if not self.samples:
            self.begin(value, position)
        self.samples, self.position, self.learning = self.samples + 1, position, learning
        change, usual = value - self.series.at(0), self.changes.at(position)
        learns = learning and present and self.samples > 1
        if learns:
            change = self.jumps.without(change, usual, self.recurs(change))
        if learns and not self.gap and self.jumps.moves > UNTRUSTED:
            self.changes.learn(position, change)
        if self.gap > 1 or not learning:  # what a stand-in was wrong by will not be undone
            self.jumps.forget()
        self.gap, self.last = (0, value) if present else (self.gap + 1, self.last)
        self.series.push(value)
        self.present.push(present)
        self.plain.push(change)
        self.adjusted.push(change - usual)
        if learns and self.jumps.moves >= UNTRUSTED and not self.is_away():
            self.bottom.follow(-value, -change)
            self.top.follow(value, change)
            self.values.learn(position, value)
        if learning:
            self.plain.learn(self.jumps.power, self.present)
            self.adjusted.learn(self.jumps.power, self.present)

    @kernel
    def begin(self, value: float, position: int) -> None:
        """Make up a past that led to the first value by the usual changes."""
        self.last, self.gap = value, 0
        if not self.values.visits[0]:
            fill(self.values.means, value, self.values.periods[0])
        length = max(self.series.length, self.plain.line.length)
        for age in range(length + 1):
            value -= self.changes.at(position - age)
        for age in range(length, 0, -1):
            change = self.changes.at(position - age)
            value += change
            self.series.push(value)
            self.plain.push(change)
            self.adjusted.push(0.0)
            self.present.push(0.0)
        self.jumps.forget()

    @kernel
    def recurs(self, change: float) -> bool:
        """Whether much the same change came a season ago."""
        for season in range(self.changes.seasons if self.season else 0):
            period = self.changes.periods[season]
            if abs(self.series.at(period - 1) - self.series.at(period) - change) < abs(change) / 2:
                return True
        return False

    @kernel
    def is_away(self) -> bool:
        """Whether a jump has taken the series far from its range, and it may yet come back."""
        value, offset = self.series.at(0), self.jumps.offset
        return offset != 0 and is_glitch(value, value - offset, math.inf, -self.bottom.most, self.top.most)

    @kernel
    def have_learnt(self) -> bool:
        return self.top.samples >= YOUNG

    # Forecasting. All the rest come after `prepare`.

    @kernel
    def prepare(self) -> None:
        """Work out what the forecasts from the newest sample have in common."""
        plain, newest = self.plain, self.last if self.learning else self.series.at(0)
        plain.gather(0, plain.newest)
        self.adjusted.gather(0, self.adjusted.newest)
        self.changes.accumulate(self.position, self.drift, self.horizon)
        self.least, self.most = min(-self.bottom.most, newest), max(self.top.most, newest)
        for at in range(0 if self.learning else plain.size):  # frozen, the range seen does not grow
            tap = self.series.at(plain.lags[at])
            self.least, self.most = min(self.least, tap), max(self.most, tap)

    @kernel
    def nominate(self, out: Pointer, step: int, drift: float, plain: float, adjusted: float) -> None:
        """Write out the candidates but for the twin's, given the changes that three of them expect."""
        newest = self.series.at(0)
        out[LAST_VALUE], out[MEAN] = newest, self.values.at(self.position + step)
        out[LAST_SEASON] = self.series.at(-step % self.season) if self.season else math.nan
        out[DRIFT], out[PLAIN], out[ADJUSTED] = newest + drift, newest + plain, newest + drift + adjusted
        out[BEFORE_JUMP] = out[PLAIN] - self.jumps.offset

    @kernel
    def put_jumps_back(self, out: Pointer) -> None:
        """Change the horizon's candidates to what they would be if frozen."""
        plain, adjusted = self.plain, self.adjusted
        for at in range(plain.size):
            jumps = self.series.at(plain.lags[at]) - self.series.at(0) - plain.newest[at]
            weight = (self.horizon - 1) * plain.stride + at
            out[PLAIN] += plain.weights[weight] * jumps
            out[ADJUSTED] += adjusted.weights[weight] * jumps
        out[BEFORE_JUMP] = math.nan

    @kernel
    def width(self) -> float:
        """That of the range that was learnt."""
        return self.top.most + self.bottom.most

    @kernel
    def is_familiar(self) -> bool:
        """Whether the taps are near the range that was learnt. Further off, only forecasts of a change hold."""
        return max(-self.bottom.most - self.least, self.most - self.top.most) <= MARGIN * self.width()

    @kernel
    def margins(self, trend: int) -> tuple[float, float]:
        """Below and above the range, in widths of it, with room for so many steps of its trend."""
        return self.bottom.margin(trend, self.width()), self.top.margin(trend, self.width())

    @kernel
    def bounds(self, trend: int) -> tuple[float, float]:
        (below, above), width = self.margins(trend), self.most - self.least
        return self.least - below * width, self.most + above * width

    @kernel
    def limits(self) -> tuple[float, float]:
        """The floor and the ceiling that the series rests on, unless it is past them now."""
        floor, ceiling = -self.bottom.ceiling(), self.top.ceiling()
        return floor if floor <= self.least else -math.inf, ceiling if ceiling >= self.most else math.inf
