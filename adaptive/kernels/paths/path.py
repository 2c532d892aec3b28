"""The forecasts of one series at each step up to the horizon: a combination of these candidates.

    twin            the network's forecast for that time, made a horizon before it
    last value      x(k)
    last season     the sample a longest season before that time
    mean            the usual value at that phase of the seasons
    drift           x(k), and the usual change at each phase from there: the trend and the seasonal pattern
    plain           an autoregression of the series
    adjusted        `drift`, and an autoregression of what it leaves
    before jump     `plain`, if the series goes back to where it was before a jump

Frozen, nothing counts as a jump and the shares hold still. The forecast is then a function of the twin's, the taps and
the phase: see `frozen`.
"""

import math
from typing import Self

import numpy as np

from ..language.algebra import fill
from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.state import Fields, Saved, flag, named, within
from ..language.struct import Fixed, Struct
from ..language.vectors import LANES, if_positive, larger, load, smaller, store, total
from ..loops.scaling import HUGE, is_glitch
from .autoregression import Autoregression
from .bounds import MARGIN, Edge
from .jumps import LASTING, UNTRUSTED, Jumps
from .line import Line
from .seasonal import SeasonalMean
from .step import (
    ADJUSTED,
    AFTERMATH,
    BEFORE_JUMP,
    DRIFT,
    GLITCH,
    JUMP,
    LAST_SEASON,
    LAST_VALUE,
    MEAN,
    ORDINARY,
    PLAIN,
    TWIN,
    Step,
    where_given,
)

NEAR = 32  # of the twin's lags, the autoregressions take the first so many
REACH = 6  # horizons: they add lags as far as this, two to an octave
IN_FLIGHT = 16  # forecasts of one step, at most. Those from neighbouring samples err alike, so few need be scored
YOUNG = 16  # samples that it learns from before it has a say
TAIL = 16.0  # widths of the range. In a series that has jumped before, a smaller jump is its tail, and no error code
RESTING = 1e-3  # widths. At a phase whose mean is so near a limit, the interval reaches that limit
LONGEST_GAP = 1024  # samples over which an interval goes on widening


class NoPath(Struct):
    """Stands in for a `Path` where the twin's forecast is to be used as it is."""

    samples: int

    @inline
    def take(self, value: float, stand_in: float, position: int, learning: bool) -> None:
        pass

    @inline
    def issue(self, twin: float) -> float:
        return twin

    @inline
    def prepare(self) -> None:
        pass

    @inline
    def band(self, step: int, forecast: float, half_width: float) -> tuple[float, float]:
        return forecast - half_width, forecast + half_width


class Path(Struct):
    horizon: Fixed[int]
    season: Fixed[int]  # the longest, or 0
    slots: Fixed[int]  # for each step's forecasts in flight
    aftermath: Fixed[int]  # of a jump, in samples
    strides: Fixed[Pointer]  # each step is scored at one sample in so many
    samples: int  # of this recording
    position: int  # of the newest, in the seasons
    learning: int  # whether it came to be learnt
    situation: int
    gap: int  # samples since one that was not missing
    last: float  # that one
    least: float  # of the range seen, with the samples that the forecasts start from
    most: float
    series: Line
    present: Line  # 0 for a missing sample
    twin: Line
    scratch: Line
    drift: Pointer  # over each number of steps
    candidates: Pointer
    jumps: Jumps
    bottom: Edge
    top: Edge
    values: SeasonalMean
    changes: SeasonalMean
    plain: Autoregression
    adjusted: Autoregression
    steps: list[Step]  # and then the horizon's again, for frozen use: it scores what no jump was taken out of

    @classmethod
    def build(cls, taps: list[int], horizon: int, seasons: list[int], reach: int = 0) -> Self:
        """`taps` are the twin's lags. `reach` is that of the far lags, if the horizon is not to set it."""
        season, steps = max(seasons, default=0), np.arange(1, horizon + 1)
        far = (round(2 ** (half / 2)) for half in range(9, int(2 * math.log2(reach or REACH * horizon)) + 1))
        lags = sorted({*sorted(taps)[:NEAR], *far, -horizon % (season or 1)} - {0}) or [1]
        strides = -(-steps // IN_FLIGHT)
        while (shared := np.gcd.outer(strides, [1, *seasons]).max(axis=1) > 1).any():  # every phase must be scored
            strides += shared
        slots, overlaps = min(horizon, IN_FLIGHT), (-(-steps // strides)).tolist()
        kinds = {overlap: Step.build(overlap, 1 + slots, seasons) for overlap in set(overlaps)}
        return cls(
            horizon=horizon,
            season=season,
            slots=slots,
            aftermath=min(max(horizon, 16), LASTING),
            strides=strides.astype(np.int32),
            series=Line.build(max(*lags, season)),
            present=Line.build(horizon),
            twin=Line.build(horizon),
            scratch=Line.build(max(lags)),
            drift=np.zeros(horizon),
            candidates=np.zeros(LANES),
            jumps=Jumps.build(),
            bottom=Edge.build(),
            top=Edge.build(),
            values=SeasonalMean.build(seasons),
            changes=SeasonalMean.build(seasons),
            plain=Autoregression.build(lags, horizon),
            adjusted=Autoregression.build(lags, horizon),
            steps=[kinds[overlap] for overlap in overlaps + overlaps[-1:]],
        )

    def saved(self, own: Fields) -> Saved:
        return {
            **named(own, "samples", "position", "gap", "last", "series", "present", "twin", "jumps", "bottom", "top"),
            **named(own, "values", "changes", "plain", "adjusted", "steps"),
            "learning": flag(own.learning),
            "situation": within(own.situation, ORDINARY, AFTERMATH),
        }

    # A sample.

    @kernel
    def take(self, value: float, stand_in: float, position: int, learning: bool) -> None:
        """Score the forecasts that fall due, and learn. Frozen, `stand_in` takes the place of a missing value."""
        present = abs(value) < HUGE
        if not present and learning and self.samples:
            self.prepare()
            value = self.combine(1)
        elif not present:
            value = stand_in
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
        if present:
            self.score(value, learning)
        self.gap, self.last = (0, value) if present else (self.gap + 1, self.last)
        self.series.push(value)
        self.present.push(present)
        self.plain.push(change)
        self.adjusted.push(change - usual)
        self.situate(value, change, learns)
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
            self.twin.push(math.nan)
        for step in range(self.horizon):
            self.steps[step].jumped = 0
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
    def score(self, value: float, learning: bool) -> None:
        repeated = value == self.series.at(0)
        for step in range(1, min(self.horizon, self.samples - 1) + 1):
            slot = self.slot(step, self.samples - step)
            if slot >= 0:
                self.steps[step - 1].score(slot, value, self.position, repeated, learning)
            if slot > 0 and step == self.horizon and learning:
                self.steps[step].score(slot, value, self.position, repeated, learning)

    @kernel
    def slot(self, step: int, origin: int) -> int:
        """Where the forecasts from this sample wait to be scored, or -1 if they are not."""
        stride = self.strides[step - 1]
        if origin % stride == 0:
            return 1 + origin // stride % self.slots
        return 0 if origin == self.steps[step - 1].jumped else -1

    @kernel
    def is_away(self) -> bool:
        """Whether a jump has taken the series far from its range, and it may yet come back."""
        value, offset = self.series.at(0), self.jumps.offset
        return offset != 0 and is_glitch(value, value - offset, math.inf, -self.bottom.most, self.top.most)

    @kernel
    def situate(self, value: float, change: float, learns: bool) -> None:
        """Say what the situation is. Unless it may be a glitch, the sample counts towards the range and the mean."""
        jumps, least, most = self.jumps, -self.bottom.most, self.top.most
        away = self.is_away()
        if jumps.age == 0 and jumps.offset:
            familiar = self.steps[0].counts[JUMP] > 0 and abs(jumps.offset) < TAIL * (most - least)
            self.situation = GLITCH if away and not familiar else JUMP
        else:
            self.situation = AFTERMATH if away or jumps.age < self.aftermath else ORDINARY
        if learns and jumps.moves >= UNTRUSTED and not away:
            self.bottom.follow(-value, -change)
            self.top.follow(value, change)
            self.values.learn(self.position, value)

    # Its forecasts.

    @kernel
    def issue(self, twin: float) -> float:
        """Given the twin's forecast for a horizon ahead, returns the combination's."""
        self.twin.push(twin)
        self.prepare()
        forecast, slot, scored = twin, -1, self.has_learnt() and not self.gap
        for step in range(1, self.horizon + 1):
            own = self.steps[step - 1]
            if JUMP <= self.situation <= GLITCH and own.jumped <= max(0, self.samples - step):
                own.jumped = self.samples  # jumps are too few to pass over
            slot = self.slot(step, self.samples)
            if slot >= 0 or step == self.horizon:
                forecast = self.combine(step)
            if slot >= 0:
                own.keep(slot, self.candidates, forecast, self.situation if scored else -1, self.position + step)
        if slot > 0:
            self.put_jumps_back()
            situation = ORDINARY if scored and not self.is_away() else -1
            self.steps[self.horizon].keep(slot, self.candidates, forecast, situation, self.position + self.horizon)
        return forecast

    @kernel
    def put_jumps_back(self) -> None:
        """Change the horizon's `candidates` to those of a frozen model."""
        plain, adjusted, own = self.plain, self.adjusted, self.candidates
        for at in range(plain.size):
            jumps = self.series.at(plain.lags[at]) - self.series.at(0) - plain.newest[at]
            weight = (self.horizon - 1) * plain.stride + at
            own[PLAIN] += plain.weights[weight] * jumps
            own[ADJUSTED] += adjusted.weights[weight] * jumps
        own[BEFORE_JUMP], (low, high) = math.nan, self.bounds(self.horizon)
        store(own, 0, smaller(high, larger(low, load(own, 0))))

    @kernel
    def has_learnt(self) -> bool:
        return self.top.samples >= YOUNG

    def trace(self, coverage: float, count: int, out: Pointer) -> None:
        """The forecasts from the newest sample, as (count, 3): each with the ends of its interval, if any."""
        self.prepare()
        for step in range(1, count + 1):
            own = out + 3 * (step - 1)
            own[0] = self.combine(step)
            if coverage:
                half_width = self.steps[step - 1].errors.half_width(coverage, self.position + step)
                own[1], own[2] = self.band(step, own[0], half_width)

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
        out[BEFORE_JUMP] = math.nan if self.situation == ORDINARY else out[PLAIN] - self.jumps.offset

    @kernel
    def combine(self, step: int) -> float:
        """After `prepare`: the forecast for this step. It leaves its `candidates` as they are to be scored."""
        own, newest = self.candidates, self.series.at(0)
        own[TWIN] = self.twin.at(self.horizon - step)
        self.nominate(own, step, self.drift[step - 1], self.plain.forecast(step), self.adjusted.forecast(step))
        if not (self.learning or self.is_familiar()):
            own[TWIN] = own[MEAN] = math.nan
        candidates, (low, high), (floor, ceiling) = load(own, 0), self.bounds(step), self.limits()
        floor, ceiling = max(low, floor), min(high, ceiling)
        store(own, 0, smaller(ceiling, larger(floor, candidates)))
        if not self.has_learnt():
            return self.twin.at(0) if step == self.horizon else newest
        if self.learning and low <= newest <= high:  # one that is out of bounds abstains
            candidates = if_positive(larger(low - candidates, candidates - high), math.nan, candidates)
        scores = self.steps[step - 1 if self.learning or step < self.horizon else step]
        shares = scores.shares(candidates, self.situation, self.learning != 0)
        return max(floor, min(ceiling, newest + total(shares * where_given(candidates, candidates - newest, 0.0))))

    @kernel
    def is_familiar(self) -> bool:
        """Whether the taps are near the range that was learnt. Further off, only forecasts of changes hold."""
        least, most = -self.bottom.most, self.top.most
        return max(least - self.least, self.most - most) <= MARGIN * (most - least)

    @kernel
    def margins(self, step: int) -> tuple[float, float]:
        """A trend widens them only while forecasts have half the last value's loss, which a random walk's never do."""
        width = self.top.most + self.bottom.most
        ahead = step if self.steps[min(step, self.horizon) - 1].lead_over(LAST_VALUE) > 2 else 0
        return self.bottom.margin(ahead, width), self.top.margin(ahead, width)

    @kernel
    def bounds(self, step: int) -> tuple[float, float]:
        (below, above), width = self.margins(step + self.gap * self.learning), self.most - self.least
        return self.least - below * width, self.most + above * width

    @kernel
    def limits(self) -> tuple[float, float]:
        """The floor and the ceiling that the series rests on, unless it is past them now."""
        floor, ceiling = -self.bottom.ceiling(), self.top.ceiling()
        return floor if floor <= self.least else -math.inf, ceiling if ceiling >= self.most else math.inf

    @kernel
    def band(self, step: int, forecast: float, half_width: float) -> tuple[float, float]:
        """After `prepare`: the interval. In a gap, a forecast is really one from the last sample before it."""
        if self.gap:
            growth = self.adjusted.error_growth(step, min(self.gap, LONGEST_GAP), self.scratch)
            half_width *= min(growth, math.sqrt(self.steps[step - 1].lead_over(MEAN)))
        (floor, ceiling), usual, near = (
            self.limits(),
            self.values.at(self.position + step),
            RESTING * (self.most - self.least),
        )
        low = floor if usual - floor < near else max(floor, forecast - half_width)
        return low, ceiling if ceiling - usual < near else min(ceiling, forecast + half_width)
