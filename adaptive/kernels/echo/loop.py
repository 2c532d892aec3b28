"""The echo canceller's loop.

far ─┬─► bulk delay ─► room ─► guard ─┐
     │       ▲          ▲             ▼
     └──► search ◄──────┴─── mic ───► - ─► rumble filter ─► out

Learning goes by blocks, and the output by samples. All of a block's echo that comes from earlier blocks is
known when it begins. The rest is the first partition's, which runs in the time domain.
"""

import math
from typing import Self

from ..algebra import dot
from ..compiler import inline, kernel
from ..gauge import Gauge
from ..loop import LEARN
from ..pointers import Pointer
from ..scaling import HUGE
from ..spectra import TINY, floats
from ..struct import Fixed, Struct
from .delay import DelaySearch
from .far import FarEnd
from .fourier import Fourier
from .output import Guard, Rumble
from .room import Room

BLOCK = 0.008  # seconds, to within a power of two
MARGIN = 0.024  # seconds of the filter that lie before the strongest echo
EMPHASIS = 230.0  # Hz, above which the treble is lifted


class EchoLoop(Struct):
    block: Fixed[int]
    margin: Fixed[int]  # in blocks
    emphasis: Fixed[float]
    derumble: Fixed[int]
    count: int  # of samples
    filled: int  # samples of the present block
    unfit: int  # those among them that may not be learnt from
    stale: int  # whether the delay lines hold another recording
    last_far: float
    last_mic: float
    last_echo: float
    mic: Pointer  # the present block
    heard: Pointer  # its spectrum
    known: Pointer  # a frame that ends with the echo of earlier blocks
    taps: Pointer  # a frame that ends with the first partition, oldest tap first
    reference: Gauge
    signal: Gauge
    guard: Guard
    rumble: Rumble
    fourier: Fourier
    far: FarEnd
    search: DelaySearch
    room: Room

    @classmethod
    def build(cls, rate: float, tail: float, max_delay: float, derumble: bool) -> Self:
        block = 2 ** max(5, math.floor(math.log2(BLOCK * rate) + 0.25))
        partitions = max(2, math.ceil(tail * rate / block))
        lags = math.ceil(max_delay * rate / block) + 1
        return cls(
            block=block,
            margin=max(1, min(round(MARGIN * rate / block), partitions // 4)),
            emphasis=math.exp(-2 * math.pi * EMPHASIS / rate),
            derumble=derumble,
            mic=floats(block),
            **{name: floats(2 * block) for name in ("heard", "known", "taps")},
            reference=Gauge.build(rate),
            signal=Gauge.build(rate),
            guard=Guard.build(rate),
            rumble=Rumble.build(rate),
            fourier=Fourier.build(block),
            far=FarEnd.build(block, lags + partitions),
            search=DelaySearch.build(block, lags, rate),
            room=Room.build(block, partitions, rate),
        )

    def reset(self) -> None:
        self.reference.seen = self.signal.seen = 0
        self.stale = 1

    def run(self, far: Pointer, mic: Pointer, out: Pointer, count: int, mode: int) -> int:
        if self.stale:
            self.empty()
        for k in range(count):
            x, y = self.reference.read(far[k]), self.signal.read(mic[k])
            if self.reference.renewed or self.signal.renewed:
                self.start_over()
            self.unfit += self.block if mode != LEARN else x != x or y != y
            echo = self.echo_of(x if x == x else 0.0)
            removed = self.clean(y if y == y else echo, echo) * self.signal.unit
            out[k] = mic[k] - removed if abs(mic[k]) < HUGE else self.signal.centre
            self.filled += 1
            if self.filled == self.block:
                self.finish_block()
        self.count += count
        return count

    @inline
    def echo_of(self, x: float) -> float:
        """Both signals are learnt with their treble lifted, which evens out speech; this undoes the lift."""
        at = self.block + self.filled
        self.far.frame[at], self.last_far = x - self.emphasis * self.last_far, x
        echo = self.known[at]
        if self.far.unfinished():
            echo += dot(self.taps + self.block, self.far.frame + (self.filled + 1), self.block)
        self.last_echo = self.emphasis * self.last_echo + (echo + TINY if abs(echo) < math.inf else 0.0)
        return self.last_echo

    @inline
    def clean(self, y: float, echo: float) -> float:
        """Take in the microphone's sample, and return what to take from it."""
        self.mic[self.filled], self.last_mic = y - self.emphasis * self.last_mic, y
        echo = self.guard.limit(y, echo)
        return echo + self.rumble.within(y - echo) if self.derumble and self.reference.unit else echo

    @kernel
    def finish_block(self) -> None:
        far, room, search = self.far, self.room, self.search
        far.transform(self.fourier)
        search.remember(far.aged(0))
        playing = self.reference.still < far.rows * self.block and self.reference.unit > 0
        if playing and self.signal.still < self.block and 4 * self.unfit < self.block:
            self.fourier.of_block(self.heard, self.mic)
            if room.blocks % 2 or room.lead > 0 or not search.found():  # half as often while all is well
                search.listen(self.heard)
            room.learn(far, self.mic, self.heard, search, self.fourier)
            if not abs(room.lead) < math.inf:  # single precision has overflowed
                room.forget()
            self.follow_delay()
        far.advance()
        self.begin_block()

    @inline
    def follow_delay(self) -> None:
        """Move the filter when the strongest echo is no longer early in it."""
        far, room = self.far, self.room
        if self.search.lies_outside(far.delay + (far.delay > 0), far.delay + 2 * self.margin + 1):
            delay = max(0, self.search.peak - self.margin)
            room.steady.shift(delay - far.delay)
            room.agile.shift(delay - far.delay)
            far.delay = delay

    @kernel
    def begin_block(self) -> None:
        room, steady, agile = self.room, self.room.steady, self.room.agile
        self.filled = self.unfit = 0
        for path in (steady, agile):
            path.expect_nothing()
            path.expect(self.far, self.far.unfinished(), path.partitions)
        room.blend(self.known, steady.echo, agile.echo, self.fourier)
        if self.far.unfinished():
            room.blend(self.taps, steady.weights, agile.weights, self.fourier)
            for tap in range(self.block):
                self.taps[2 * self.block - 1 - tap] = self.taps[tap]

    @kernel
    def empty(self) -> None:
        self.stale = 0
        self.far.empty()
        self.search.empty()
        self.rumble.empty()
        self.last_far = self.last_mic = self.last_echo = 0.0
        self.guard.empty()
        self.begin_block()

    @kernel
    def start_over(self) -> None:
        """What was learnt in other units is of no use."""
        self.reference.renewed = self.signal.renewed = 0
        self.room.forget()
        self.empty()
