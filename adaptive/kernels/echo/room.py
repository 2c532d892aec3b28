"""Two estimates of the echo path, one steady and one agile, and the contest between them.

No one drift suits both a voice at the near end, which must not move the weights, and a path that changes,
which must. So each filter assumes one of the two, the output mixes them by their recent errors, and the one
that is behind leans towards the other.
"""

import math
from typing import Self

import numpy as np

from ..algebra import dot, fill
from ..compiler import inline, kernel
from ..pointers import Pointer
from ..spectra import TINY, get, minus, power
from ..struct import Fixed, Struct
from ..vectors import LANES, fma, load, splat, store, total
from .delay import DelaySearch
from .far import FarEnd
from .fourier import Fourier, frequencies
from .path import Path, Temper
from .prior import WIDTH, Prior

STEADY = Temper(drift=3e-4, openness=0, leak=3e-4, caution=2.5, alertness=75, volume_spread=3e-5, delay_spread=0)
AGILE = Temper(drift=3, openness=5, leak=0.4, caution=1, alertness=120, volume_spread=2e-3, delay_spread=4e-13)

MEMORY = 0.09  # seconds over which the two are compared
CLEAR_LEAD = 0.025  # of the error's power
CATCH_UP = 50.0  # per second: how fast the steady filter leans, when it is clearly behind
FALL_BACK = 10.0  # and the agile one
DOUBTING = 0.3  # the steady filter takes on variances at this share of that pace
HARMFUL = 1.5  # an error this many times the microphone's power shrinks the agile filter
CLOCK_TIME = 0.4  # seconds of slips that the skew would take to undo
LEAST_SKEW, MOST_SKEW = 3e-6, 1e-3
ROUND = 4  # blocks between turns of each chore


class Room(Struct):
    bins: Fixed[int]
    period: Fixed[float]  # of a block, in seconds
    radians: Fixed[Pointer]  # per second, of each bin
    mix: float  # the agile filter's share of the output
    lead: float  # how much smaller its error has been
    gap: float  # the power of the two errors' difference
    skew: float  # between the two clocks: the delay's growth per second
    blocks: int  # that have been learnt from
    steady: Path
    agile: Path
    prior: Prior

    @classmethod
    def build(cls, bins: int, partitions: int, rate: float) -> Self:
        period = bins / rate
        return cls(
            bins=bins,
            period=period,
            radians=(frequencies(bins) * rate).astype(np.float32),
            steady=Path.build(bins, partitions, period, STEADY),
            agile=Path.build(bins, partitions, period, AGILE),
            prior=Prior.build(bins, partitions, period),
        )

    @kernel
    def learn(self, far: FarEnd, mic: Pointer, heard: Pointer, search: DelaySearch, fourier: Fourier) -> None:
        """Learn from a block of the microphone, whose spectrum is `heard`."""
        steady, agile, prior = self.steady, self.agile, self.prior
        self.blocks += 1
        steady.expect(far, 0, far.unfinished())
        agile.expect(far, 0, far.unfinished())
        steady.compare(mic, fourier)
        harm = agile.compare(mic, fourier) / (HARMFUL * dot(heard, heard, 2 * self.bins) + TINY)
        self.judge()

        if self.blocks % ROUND == 0:
            prior.weigh(steady.weights, agile.noise)
        prior.shape(search.peak - far.delay if search.found() else -1)
        prior.follow(far, agile.noise, search.found())

        # A skew that may be mere noise is left out, or it would walk the filter away during a long pause.
        slide = self.period * self.skew * self.skew * self.skew / (self.skew * self.skew + LEAST_SKEW * LEAST_SKEW)
        steady.plan(heard, self.radians, slide)
        slip = agile.plan(heard, self.radians, slide)
        self.skew = max(-MOST_SKEW, min(MOST_SKEW, self.skew + slip / CLOCK_TIME))
        for path in (steady, agile):
            path.adapt(far, prior)
            path.constrain(self.blocks % path.partitions, fourier)  # one in turn does as well as all
            if far.unfinished():
                path.constrain(0, fourier)
        if harm > 1:
            agile.shrink(1 / math.sqrt(harm))
        self.lean()

    @inline
    def judge(self) -> None:
        """Compare the errors, with each bin relative to its own noise."""
        bins, steady, agile = self.bins, self.steady, self.agile
        lead = gap = splat(0, steady.error)
        for at in range(0, bins, LANES):
            weight = 1 / (load(steady.noise, at) + load(agile.noise, at))
            slow, fast = get(steady.error, at, bins), get(agile.error, at, bins)
            lead, gap = fma(power(slow) - power(fast), weight, lead), fma(power(minus(slow, fast)), weight, gap)
        width = 2 * WIDTH * self.period
        self.lead += self.period / MEMORY * (total(lead) / width + TINY - self.lead)
        self.gap += self.period / MEMORY * (total(gap) / width + TINY - self.gap)
        self.mix = max(0.0, min(1.0, 0.5 + 1.5 * self.lead / self.gap))  # least squares, made three times as decisive

    @inline
    def lean(self) -> None:
        time = self.period * min(1.0, abs(self.lead) / CLEAR_LEAD)
        if self.lead > 0:
            share = min(1.0, CATCH_UP * time)
            self.steady.lean_towards(self.agile, share, DOUBTING * share)
        elif self.blocks % ROUND == ROUND // 2:
            self.agile.lean_towards(self.steady, min(1.0, ROUND * FALL_BACK * time), 0.0)

    @kernel
    def blend(self, frame: Pointer, steady: Pointer, agile: Pointer, fourier: Fourier) -> None:
        """The samples of the output's mixture of two spectra."""
        for at in range(0, 2 * self.bins, LANES):
            store(frame, at, fma(self.mix, load(agile, at) - load(steady, at), load(steady, at)))
        fourier.inverse(frame)

    @kernel
    def forget(self) -> None:
        for path in (self.steady, self.agile):
            path.shift(path.partitions)
            fill(path.noise, 0.0, self.bins)
        self.prior.forget()
        self.mix = self.lead = self.gap = self.skew = 0.0
