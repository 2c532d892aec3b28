"""Two estimates of the echo path, one steady and one agile, and the contest between them.

No one drift suits both a voice at the near end, which must not move the weights, and a path that changes,
which must. So each filter assumes one of the two, the output mixes them by their recent errors, and the one
that is behind leans towards the other.
"""

import math
from typing import Self

import numpy as np

from ...language.algebra import dot, fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ...language.vectors import LANES, fma, larger, load, smaller, splat, store, total
from ..spectra import TINY, floats, get, minus, power
from .clock import Clock
from .delay import DelaySearch
from .far import FarEnd
from .fourier import Fourier, frequencies
from .path import Path, Temper
from .prior import WIDTH, Prior

STEADY = Temper(drift=3e-4, openness=0, leak=3e-4, caution=1.7, alertness=100, volume_spread=3e-5, delay_spread=0)
AGILE = Temper(drift=3, openness=5, leak=0.4, caution=1, alertness=250, volume_spread=2e-3, delay_spread=4e-13)

MEMORY = 0.09  # seconds over which the two are compared
BIN_MEMORY = 0.35  # and in a single bin
EVEN_MIX = 0.35  # the agile filter's share of the output when neither leads
MIXING = 0.9  # and its growth with the lead over the gap; least squares would make both 0.5
CLEAR_LEAD = 0.025  # of the error's power
CATCH_UP = 10.0  # per second: how fast the steady filter leans, when it is clearly behind
FALL_BACK = 2.0  # and the agile one
DOUBTING = 0.5  # the steady filter takes on variances at this share of that pace
HARMFUL = 1.5  # an error this many times the microphone's power shrinks the agile filter
USELESS = 0.01  # a benefit
ROUND = 4  # blocks between turns of each chore


class Room(Struct):
    bins: Fixed[int]
    period: Fixed[float]  # of a block, in seconds
    radians: Fixed[Pointer]  # per second, of each bin
    mix: float  # the agile filter's share of the output
    lead: float  # how much smaller its error has been
    gap: float  # the power of the two errors' difference
    leads: Pointer  # the same two for each bin
    gaps: Pointer
    shares: Pointer  # for each bin, how much of a lean applies
    benefit: float  # of the steady filter over the last second, from -1 to 1
    blocks: int  # that have been learnt from
    steady: Path
    agile: Path
    prior: Prior
    clock: Clock

    @classmethod
    def build(cls, bins: int, partitions: int, rate: float) -> Self:
        period = bins / rate
        return cls(
            bins=bins,
            period=period,
            radians=(frequencies(bins) * rate).astype(np.float32),
            **{name: floats(bins) for name in ("leads", "gaps", "shares")},
            steady=Path.build(bins, partitions, period, STEADY),
            agile=Path.build(bins, partitions, period, AGILE),
            clock=Clock(period=period),
            prior=Prior.build(bins, partitions, period),
        )

    @kernel
    def learn(self, far: FarEnd, mic: Pointer, heard: Pointer, search: DelaySearch, fourier: Fourier) -> None:
        """Learn from a block of the microphone, whose spectrum is `heard`."""
        steady, agile, prior = self.steady, self.agile, self.prior
        self.blocks += 1
        steady.expect(far, 0, far.unfinished())
        agile.expect(far, 0, far.unfinished())
        heard_power, error_power = dot(heard, heard, 2 * self.bins) + TINY, steady.compare(mic, fourier)
        self.benefit += self.period * ((heard_power - error_power) / (heard_power + error_power) + TINY - self.benefit)
        harm = agile.compare(mic, fourier) / (HARMFUL * heard_power)
        self.judge()

        if self.blocks % ROUND == 0:
            prior.weigh(steady.weights, agile.noise)
        if self.blocks % ROUND == 1:
            prior.shape(search.peak - far.delay if search.found() else -1)
        prior.follow(far, agile.noise, search.found() and (self.benefit < USELESS or self.lead > CLEAR_LEAD))

        steady.plan(heard, self.radians, self.clock.slide())
        self.clock.follow(agile.plan(heard, self.radians, self.clock.slide()), prior.activity)
        for path in (steady, agile):
            path.adapt(far)
            path.constrain(self.blocks % path.partitions, fourier)  # one in turn does as well as all
            path.loosen(prior, self.blocks)
        if far.unfinished():  # the partition that runs in the time domain has more turns
            (steady if self.blocks % 2 else agile).constrain(0, fourier)
        if harm > 1:
            agile.shrink(1 / math.sqrt(harm))
        if self.blocks % ROUND == ROUND // 2:
            self.lean()

    @inline
    def judge(self) -> None:
        """Compare the errors, with each bin relative to its own noise."""
        bins, steady, agile = self.bins, self.steady, self.agile
        lead = gap = splat(0, steady.error)
        for at in range(0, bins, LANES):
            weight = 1 / (load(steady.noise, at) + load(agile.noise, at))
            slow, fast = get(steady.error, at, bins), get(agile.error, at, bins)
            ahead, apart = (power(slow) - power(fast)) * weight, power(minus(slow, fast)) * weight
            lead, gap = lead + ahead, gap + apart
            for means, value in ((self.leads, ahead), (self.gaps, apart)):
                store(means, at, fma(self.period / BIN_MEMORY, value + TINY - load(means, at), load(means, at)))
        width = 2 * WIDTH * self.period
        self.lead += self.period / MEMORY * (total(lead) / width + TINY - self.lead)
        self.gap += self.period / MEMORY * (total(gap) / width + TINY - self.gap)
        self.mix = max(0.0, min(1.0, EVEN_MIX + MIXING * self.lead / self.gap))

    @inline
    def lean(self) -> None:
        """The loser leans, but not in the bins where it wins: a near voice may be misleading the other there."""
        side = math.copysign(2.0, self.lead)
        for at in range(0, self.bins, LANES):
            share = fma(side, load(self.leads, at) / load(self.gaps, at), 0.5)
            store(self.shares, at, smaller(larger(share, 0), 1))
        time = ROUND * self.period * min(1.0, abs(self.lead) / CLEAR_LEAD)
        if self.lead > 0:
            pace = min(1.0, CATCH_UP * time * self.prior.activity)
            self.steady.lean_towards(self.agile, self.shares, pace, DOUBTING * pace)
        else:
            self.agile.lean_towards(self.steady, self.shares, FALL_BACK * time, 0.0)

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
        fill(self.leads, 0.0, self.bins)
        fill(self.gaps, 0.0, self.bins)
        self.prior.forget()
        self.mix = self.benefit = self.lead = self.gap = self.clock.skew = self.clock.usual = 0.0
