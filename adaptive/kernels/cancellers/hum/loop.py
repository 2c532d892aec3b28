"""The hum canceller's loop.

        ┌─► sines and cosines ─► amplitudes ─► hum
      mains ◄───────────────────────┤           ▼
                                 residual ◄──── - ◄─ signal

The output goes by samples, and learning by cycles of the mains. The residual is measured against each harmonic
through a triangular window two cycles long, which is blind to the other harmonics and to a drifting baseline.
"""

import cmath
import math
from typing import Self

import numpy as np

from ...language.algebra import fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Later, Struct
from ...language.vectors import LANES, fma, padded, splat, total
from ...loops.loop import LEARN
from ..gauge import Gauge
from ..spectra import floats, get, plus_scaled, put, times
from .comb import CLEAR, Comb
from .harmonics import CHANCE, LOW, Harmonics
from .mains import Mains
from .slips import Slips

# A bass note can pass only for hum that is well off nominal: the nearest notes lie 2 % from 50 or 60 Hz.
GRID = 0.01  # how far off a public grid may be
GRACE = 60  # cycles of absence that raise no suspicion, since finding hum takes a while
WARIEST = GRACE + 150  # so at worst, hum further off has to outlast a long note
CREDIT = 1500  # cycles for which hum that has long been heard may be drowned out


class HumLoop(Struct):
    width: Fixed[int]  # the harmonics, in whole vectors
    nominal: Fixed[float]  # cycles a sample
    count: int  # of samples
    position: float  # in the present cycle, from 0 to 1
    stride: float  # its growth a sample
    unfit: float  # the share of this cycle that may not be learnt from
    whole: int  # whether the last cycle could be
    pending: float  # a turn of the phase, for the next cycle
    absence: Later[float]  # cycles without hum, less those with it
    phasors: Pointer  # the reference: a cosine and a sine for each harmonic
    rotations: Pointer  # their turn in one sample
    weights: Pointer
    rising: Pointer  # this cycle's sums of residual * phasors, under the two halves of the window
    falling: Pointer
    first_half: Pointer  # of the measurement that this cycle completes
    signal: Gauge
    mains: Mains
    comb: Comb
    slips: Slips
    harmonics: Harmonics

    @classmethod
    def build(cls, rate: float, mains: float, harmonics: int) -> Self:
        width = padded(harmonics)
        return cls(
            width=width,
            nominal=mains / rate,
            position=1.0,
            stride=mains / rate,
            unfit=1.0,
            **{name: floats(2 * width) for name in ("phasors", "rotations", "weights", "rising", "falling")},
            first_half=np.zeros(harmonics, complex),
            signal=Gauge.build(rate),
            mains=Mains.build(),
            comb=Comb.build(harmonics),
            slips=Slips.build(harmonics),
            harmonics=Harmonics.build(harmonics),
        )

    @property
    def humming(self) -> bool:
        """Whether a low harmonic is steady, or several high ones: 60 Hz hum has the sixth of 50 Hz too."""
        scores = self.comb.present_scores()
        return bool(scores[:LOW].sum() > CLEAR or scores.sum() > 1 + CLEAR) and not self.may_be_a_note()

    @inline
    def may_be_a_note(self) -> bool:
        """Hum from a generator, or on a tape that runs fast, is there all along. A note comes and goes."""
        return self.absence > GRACE and abs(self.stride / self.nominal - 1) > GRID

    def reset(self) -> None:
        self.signal.seen, self.absence = 0, min(0.0, self.absence)
        self.mains.lose_phase()
        self._cut()

    def turn_round(self) -> None:
        """Go on from the last sample, that one included, with time reversed."""
        self.harmonics.amplitudes.imag *= -1
        self.pending = math.tau * (self.stride - self.position)
        self.mains.turn_round()
        self._cut()

    def _cut(self) -> None:
        """Drop the present cycle, so that the next sample begins one."""
        self.harmonics.bearings[:] = self.harmonics.biases[:] = self.comb.bearings[:] = self.slips.matches[:] = 0
        self.position = self.unfit = 1.0

    def run(self, _: Pointer, signal: Pointer, out: Pointer, count: int, mode: int) -> int:
        for k in range(count):
            if self.position >= 1:
                self.finish_cycle(mode == LEARN)
            z = self.signal.read(signal[k])
            if self.signal.renewed:
                self.start_over()
            # Digital silence is a gap in the recording, which holds no hum and says nothing about it.
            sound = z == z and self.signal.still * self.stride < 0.5
            hum = self.hum() if sound else 0.0
            self.measure(z - hum if sound else 0.0)
            self.unfit += 0.0 if sound else self.stride
            out[k] = self.signal.repaired(signal[k]) - hum * self.signal.unit
        self.count += count
        return count

    @inline
    def hum(self) -> float:
        cosines = sines = splat(0, self.weights)
        for at in range(0, self.width, LANES):
            weight, phasor = get(self.weights, at, self.width), get(self.phasors, at, self.width)
            cosines, sines = fma(weight[0], phasor[0], cosines), fma(weight[1], phasor[1], sines)
        return total(cosines - sines)

    @inline
    def measure(self, residual: float) -> None:
        width, phasors, rising, falling = self.width, self.phasors, self.rising, self.falling
        up, down = splat(residual * self.position, phasors), splat(residual * (1 - self.position), phasors)
        for at in range(0, width, LANES):
            phasor = get(phasors, at, width)
            put(rising, at, width, plus_scaled(get(rising, at, width), up, phasor))
            put(falling, at, width, plus_scaled(get(falling, at, width), down, phasor))
            put(phasors, at, width, times(phasor, get(self.rotations, at, width)))
        self.position += self.stride

    @inline
    def half(self, sums: Pointer, index: int) -> complex:
        """Half of a harmonic's amplitude in the signal: what was taken away, and what was left."""
        taken = complex(self.weights[index], self.weights[self.width + index])
        return 0.5 * taken + 2 * self.stride * complex(sums[index], -sums[self.width + index])

    @kernel
    def finish_cycle(self, learning: bool) -> None:
        mains, harmonics = self.mains, self.harmonics
        for index in range(harmonics.count):
            harmonics.measured[index] = self.first_half[index] + self.half(self.falling, index)
            self.first_half[index] = self.half(self.rising, index)
        if self.whole and self.unfit < 0.25:
            slip = self.slips.find(harmonics)
            if slip:
                harmonics.turn(slip)
                mains.relock(mains.frequency())
            harmonics.listen()
            phase, variance = harmonics.align(mains.covariance[0])
            mains.correct(phase, variance)
            harmonics.turn(phase)
            if learning:
                harmonics.learn()
            change = self.comb.find(harmonics.measured)
            if change and learning and not mains.locked():
                mains.relock((1 + change) * self.stride / self.nominal)
                harmonics.forget()
                self.comb.forget()
        self.whole, self.unfit = self.unfit < 0.25, 0.0
        harmonics.turn(mains.advance(self.nominal / self.stride) + self.pending)
        self.pending = 0.0
        stride = self.nominal * mains.frequency()
        self.position, self.stride = (self.position - 1) * stride / self.stride, stride
        self.begin_cycle()

    @kernel
    def begin_cycle(self) -> None:
        width, harmonics, presence = self.width, self.harmonics, self.harmonics.presence()
        if self.whole:
            heard = presence if self.slips.in_place() else 0.0  # amplitudes linger after their sound has stopped
            self.absence = max(-CREDIT, min(WARIEST, self.absence + 1 - 2 * heard))
        if self.may_be_a_note():
            presence = 0.0
        first_phasor = cmath.rect(1.0, math.tau * self.position)
        first_rotation = cmath.rect(1.0, math.tau * self.stride)
        doubt = self.mains.covariance[0]
        phasor = rotation = 1 + 0j
        for index in range(harmonics.count):
            phasor, rotation = phasor * first_phasor, rotation * first_rotation
            sureness = (1 - doubt) / (1 + 0.5 * (index + 1) ** 2 * doubt)  # a doubtful phase takes less away
            weight = harmonics.amplitudes[index] * (presence * sureness * harmonics.belief(index, CHANCE))
            for to, value in ((self.phasors, phasor), (self.rotations, rotation), (self.weights, weight)):
                to[index], to[width + index] = value.real, value.imag
        fill(self.rising, 0.0, 2 * width)
        fill(self.falling, 0.0, 2 * width)

    @kernel
    def start_over(self) -> None:
        self.signal.renewed, self.unfit = 0, 1.0
        self.harmonics.forget()
        self.begin_cycle()
