"""The forecasts of one series at each step up to the horizon: the simple forecasters' and the twin's, combined.

The twin's candidate at each step is its forecast for that time, made a horizon before it. Frozen, the shares hold
still, and the forecast at the horizon is a function of the twin's, the taps and the phase: see `frozen`.
"""

import math
from typing import Self

import numpy as np

from ..language.algebra import fill
from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.state import Fields, Saved, within
from ..language.struct import Fixed, Struct
from ..language.vectors import LANES, if_positive, larger, load, smaller, store, total
from ..loops.scaling import HUGE
from .forecasters import BEFORE_JUMP, LAST_VALUE, MEAN, TWIN, Forecasters
from .jumps import LASTING
from .line import Line
from .step import AFTERMATH, GAP, GLITCH, JUMP, ORDINARY, UNSCORED, Step, where_given

REACH = 6  # of the autoregressions' lags, in horizons
IN_FLIGHT = 16  # forecasts of one step, at most. Those from neighbouring samples err alike, so few need be scored
TAIL = 16.0  # widths of the range. In a series that has jumped before, a smaller jump is its tail, and no error code
RESTING = 1e-3  # widths. At a phase whose mean is so near a limit, the interval reaches that limit
LONGEST_GAP = 1024  # samples over which an interval goes on widening


class NoPath(Struct):
    """Stands in for a `Path` where the twin's forecast is to be used as it is."""

    @inline
    def take(self, value: float, stand_in: float, position: int, learning: bool) -> None:
        pass

    @inline
    def issue(self, twin: float, taps_full: bool) -> float:
        return twin

    @inline
    def widening(self, step: int) -> float:
        return 1.0

    @inline
    def interval(self, forecast: float, half_width: float) -> tuple[float, float]:
        return forecast - half_width, forecast + half_width


class Path(Struct):
    horizon: Fixed[int]
    slots: Fixed[int]  # for each step's forecasts in flight
    aftermath: Fixed[int]  # of a jump, in samples
    strides: Fixed[Pointer]  # each step is scored at one sample in so many
    situation: int
    growth: float  # of the error's power one step ahead, in a gap
    twin: Line
    candidates: Pointer
    simple: Forecasters
    steps: list[Step]  # and then the horizon's again, which scores the candidates as they would be if frozen

    @classmethod
    def build(cls, taps: list[int], horizon: int, seasons: list[int]) -> Self:
        steps = np.arange(1, horizon + 1)
        strides = -(-steps // IN_FLIGHT)
        while (shared := np.gcd.outer(strides, [1, *seasons]).max(axis=1) > 1).any():  # every phase must be scored
            strides += shared
        slots, overlaps = min(horizon, IN_FLIGHT), (-(-steps // strides)).tolist()
        kinds = {overlap: Step.build(overlap, 1 + slots, seasons) for overlap in set(overlaps)}
        return cls(
            horizon=horizon,
            slots=slots,
            growth=1.0,
            aftermath=min(max(horizon, IN_FLIGHT), LASTING),
            strides=strides.astype(np.int32),
            twin=Line.build(horizon),
            candidates=np.zeros(LANES),
            simple=Forecasters.build(taps, REACH * horizon, horizon, seasons),
            steps=[kinds[overlap] for overlap in overlaps + overlaps[-1:]],
        )

    def saved(self, own: Fields) -> Saved:
        situation = within(own.situation, ORDINARY, GAP)
        return {"": own.simple, "situation": situation, "growth": own.growth, "twin": own.twin, "steps": own.steps}

    # A sample.

    @kernel
    def take(self, value: float, stand_in: float, position: int, learning: bool) -> None:
        """Learn, and score the forecasts that fall due. Frozen, `stand_in` takes the place of a missing value."""
        simple, present = self.simple, abs(value) < HUGE
        if not simple.samples:
            fill(self.twin.samples, math.nan, self.twin.span)
            for step in range(self.horizon):
                self.steps[step].jumped = 0
        elif learning and not present:
            simple.prepare()
            stand_in = self.combine(1)
        simple.take(value if present else stand_in, present, position, learning)
        if present:
            self.score(value, value == simple.series.at(1), learning)
        self.situation, self.growth = self.situate(), 1.0 if present else self.growth
        if 0 < simple.gap <= LONGEST_GAP:  # but no error grows past that of the mean
            self.growth = min(simple.adjusted.error_growth(simple.gap, simple.scratch), self.steps[0].lead_over(MEAN))

    @kernel
    def score(self, value: float, repeated: bool, learning: bool) -> None:
        samples, position = self.simple.samples, self.simple.position
        for step in range(1, min(self.horizon, samples - 1) + 1):
            slot = self.slot(step, samples - step)
            if slot >= 0:
                self.steps[step - 1].score(slot, value, position, repeated, learning)
            if slot > 0 and step == self.horizon and learning:
                self.steps[step].score(slot, value, position, repeated, learning)

    @kernel
    def slot(self, step: int, origin: int) -> int:
        """Where the forecasts from this sample wait to be scored, or -1 if they are not."""
        stride = self.strides[step - 1]
        if origin % stride == 0:
            return 1 + origin // stride % self.slots
        return 0 if origin == self.steps[step - 1].jumped else -1

    @kernel
    def situate(self) -> int:
        jumps, away = self.simple.jumps, self.simple.is_away()
        if self.simple.gap and self.simple.learning:
            return GAP
        if jumps.age or not jumps.offset:
            return AFTERMATH if away or jumps.age < self.aftermath else ORDINARY
        in_tail = self.steps[0].counts[JUMP] > 0 and abs(jumps.offset) < TAIL * self.simple.width()
        return GLITCH if away and not in_tail else JUMP

    @kernel
    def issue(self, twin: float, taps_full: bool) -> float:
        """Given the twin's forecast for a horizon ahead, returns the combination's. On empty taps the twin abstains."""
        simple, candidates = self.simple, self.candidates
        self.twin.push(twin if taps_full or not simple.have_learnt() else math.nan)
        simple.prepare()
        forecast, slot, scored = twin, -1, simple.have_learnt()
        for step in range(1, self.horizon + 1):
            own = self.steps[step - 1]
            if JUMP <= self.situation <= GLITCH and own.jumped <= max(0, simple.samples - step):
                own.jumped = simple.samples  # jumps are too few to pass over
            slot = self.slot(step, simple.samples)
            if slot >= 0 or step == self.horizon:
                forecast = self.combine(step)
            if slot >= 0:
                scale = own.errors.scale(simple.position + step) * self.widening(step)
                own.keep(slot, candidates, forecast, self.situation if scored else UNSCORED, scale)
        if slot > 0:
            simple.put_jumps_back(candidates)
            self.confine(self.horizon)
            situation = ORDINARY if scored and not (simple.gap or simple.is_away()) else UNSCORED
            self.steps[self.horizon].keep(slot, candidates, forecast, situation, 0.0)
        return forecast

    # The forecasts from the newest sample.

    def trace(self, coverage: float, count: int, out: Pointer) -> None:
        """(count, 3): each step's forecast and, with a `coverage`, the ends of its interval."""
        self.simple.prepare()
        for step in range(1, count + 1):
            own = out + 3 * (step - 1)
            own[0] = self.combine(step)
            if coverage:
                half_width = self.steps[step - 1].errors.half_width(coverage, self.simple.position + step)
                own[1], own[2] = self.band(step, own[0], half_width)

    @kernel
    def interval(self, forecast: float, half_width: float) -> tuple[float, float]:
        """That at the horizon."""
        self.simple.prepare()
        return self.band(self.horizon, forecast, half_width)

    @kernel
    def combine(self, step: int) -> float:
        """The forecast for this step. It leaves its `candidates` as they are to be scored."""
        simple, own, newest = self.simple, self.candidates, self.simple.series.at(0)
        if not simple.have_learnt():  # the twin is worth keeping only if it came with a range
            return self.twin.at(0) if step == self.horizon and (simple.width() > 0 or not simple.learning) else newest
        own[TWIN] = self.twin.at(self.horizon - step)
        simple.nominate(own, step, simple.drift[step - 1], simple.plain.forecast(step), simple.adjusted.forecast(step))
        if self.situation == ORDINARY or self.situation == GAP:
            own[BEFORE_JUMP] = math.nan
        if not (simple.learning or (simple.is_familiar() and not math.isnan(own[TWIN]))):
            own[TWIN] = own[MEAN] = math.nan
        candidates, (low, high) = load(own, 0), simple.bounds(self.trend(step))
        if simple.learning and low <= newest <= high:  # one that is out of bounds abstains
            candidates = if_positive(larger(low - candidates, candidates - high), math.nan, candidates)
        scores = self.steps[step - 1 if simple.learning or step < self.horizon else step]
        shares = scores.shares(candidates, self.situation, simple.learning != 0)
        low, high = self.confine(step)
        return max(low, min(high, newest + total(shares * where_given(candidates, candidates - newest, 0.0))))

    @kernel
    def confine(self, step: int) -> tuple[float, float]:
        """Keep the `candidates` within the bounds and the limits, and return the nearer of those."""
        (low, high), (floor, ceiling) = self.simple.bounds(self.trend(step)), self.simple.limits()
        low, high = max(low, floor), min(high, ceiling)
        store(self.candidates, 0, smaller(high, larger(low, load(self.candidates, 0))))
        return low, high

    @kernel
    def trend(self, step: int) -> int:
        """The steps of it to allow for: none unless forecasts halve the last value's loss, as no random walk's do."""
        return step + self.simple.gap * self.simple.learning if self.steps[step - 1].lead_over(LAST_VALUE) > 2 else 0

    @kernel
    def widening(self, step: int) -> float:
        """In a gap, a forecast is really one from the last sample before it."""
        return math.sqrt(1 + (self.growth - 1) / step)

    @kernel
    def band(self, step: int, forecast: float, half_width: float) -> tuple[float, float]:
        simple, half_width = self.simple, half_width * self.widening(step)
        (floor, ceiling), usual = simple.limits(), simple.values.at(simple.position + step)
        low = floor if usual - floor < RESTING * simple.width() else max(floor, forecast - half_width)
        return low, ceiling if ceiling - usual < RESTING * simple.width() else min(ceiling, forecast + half_width)
