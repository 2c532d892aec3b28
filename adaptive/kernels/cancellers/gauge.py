"""Takes the offset and the units out of a signal, so that what follows can work in single precision."""

import math
from typing import Self

from ..language.compiler import inline, kernel
from ..language.struct import Fixed, Struct
from ..loops.scaling import HUGE

RANGE = 1e8  # a signal may grow or shrink by this factor before it needs a new unit
CENTRING = 8.0  # seconds over which the offset is averaged
LEVELLING = 0.05  # and the size
FAR_OFF = 300.0  # a value this many of its own steps from the centre,
ADRIFT = 0.1  # for this many seconds on end, is a new offset
FAINT = 30.0  # seconds of movement below the range, after which it is the signal
GLITCH = 3  # this many samples in a row above the range are a glitch; more are the signal


class Gauge(Struct):
    """z = (value - centre) / unit.

    Unlike a `Scaler`, it has no network to keep in range. So its centre glides, and its unit all but never moves.
    For the same reason a glitch here is only what would overflow: a clap is signal. Both miss the same samples.
    """

    rate: Fixed[float]
    centring: Fixed[float]
    levelling: Fixed[float]
    centre: float
    unit: float  # 0 until the signal moves
    gain: float
    level: float  # the mean distance from the centre
    last: float
    seen: int  # samples in the centre's average
    still: int  # samples since the signal last moved
    adrift: int
    faint: int
    wild: int
    least_step: float  # among the wild samples
    missing: int
    renewed: int  # whether the unit has changed; its user clears this

    @classmethod
    def build(cls, rate: float) -> Self:
        return cls(rate=rate, centring=1 / (1 + CENTRING * rate), levelling=1 / (1 + LEVELLING * rate))

    @inline
    def read(self, value: float) -> float:
        """z, or NaN for a sample that is missing or out of range."""
        step = abs(value - self.last)
        if self.seen and abs(value - self.centre) < RANGE * self.unit and RANGE * step > self.unit:
            self.last, self.still, self.faint, self.wild = value, 0, 0, 0
        elif not self.admit(value, step):
            return math.nan
        if not self.still:
            self.adrift = self.adrift + 1 if abs(value - self.centre) > FAR_OFF * step else 0
        elif self.still > ADRIFT * self.rate:
            return 0.0  # a flat stretch is silence, and says nothing about the offset around it
        if self.adrift > ADRIFT * self.rate:
            self.centre, self.seen, self.adrift = value, 0, 0
        self.seen += 1
        away, reach = value - self.centre, 8 * self.level + self.unit / 64  # so that a spike moves the means little
        levelling, centring = self.levelling, self.centring
        if self.seen * centring < 1:  # they are plain means until they can fade
            levelling, centring = max(1 / self.seen, levelling), 1 / self.seen
            reach = reach if levelling > centring else math.inf
        self.level += levelling * (min(abs(away), reach) - self.level)
        self.centre += centring * max(-reach, min(reach, away))
        return away * self.gain

    @inline
    def hasten(self) -> None:
        """Let the centre forget its past, and find the offset anew."""
        self.seen = min(self.seen, int(ADRIFT * self.rate))

    @inline
    def repaired(self, value: float) -> float:
        """`value`, or the centre if it is missing."""
        return value if abs(value) < HUGE else self.centre

    @kernel
    def admit(self, value: float, step: float) -> bool:
        """Judge a value that is the first, or out of range, or hardly a step from the last."""
        if not abs(value) < HUGE:
            self.missing += 1
            return False
        self.last, moved = value, step > 1 / HUGE
        if self.seen == 0:
            self.centre = value
        elif abs(value - self.centre) > RANGE * self.unit:
            if moved:
                self.least_step = min(self.least_step, step) if self.wild else step
                self.wild += 1
            if self.wild <= GLITCH:
                return False
            self.renew(self.least_step)
        else:
            self.still += 1
            self.faint += moved
            if self.faint > FAINT * self.rate:
                self.renew(step)
        return True

    @kernel
    def renew(self, unit: float) -> None:
        self.centre, self.unit, self.gain = self.last, unit, 1 / unit
        self.seen = self.still = self.faint = self.wild = 0
        self.renewed = 1
