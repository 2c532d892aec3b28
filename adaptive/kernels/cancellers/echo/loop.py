"""The echo canceller's loop.

far ─┬─► bulk delay ─► room ─► guard ─┐
     │       ▲          ▲             ▼
     └──► search ◄──────┴─── mic ───► - ─► rumble filter ─► out

Learning goes by blocks, and the output by samples. All of a block's echo that comes from earlier blocks is
known when it begins. The rest is the first partition's, which runs in the time domain.

Each stage takes all the samples that have come, up to the end of the block, before the next begins: one sample's
way through them all is too long a chain for a CPU to overlap with the next sample's.
"""

import math
from typing import Self

from ...language.compiler import inline, kernel, rarely
from ...language.pointers import Pointer
from ...language.struct import Fixed, Later, Struct
from ...language.vectors import LANES, fma, load, splat, total
from ...loops.loop import LEARN
from ...loops.scaling import HUGE
from ..gauge import Gauge
from ..spectra import TINY, floats
from .delay import DelaySearch
from .far import FarEnd
from .fourier import Fourier
from .output import Guard, Rumble
from .room import ROUND, Room

BLOCK = 0.008  # seconds, to within a power of two
MARGIN = 0.024  # seconds of the filter that lie before the strongest echo
SIDE_MEMORY = 0.5  # seconds
LOPSIDED = 0.4  # a mean sign that chance does not give
EMPHASIS = 230.0  # Hz, above which the treble is lifted


@inline
def _convolve(out: Pointer, taps: Pointer, samples: Pointer, length: int, count: int) -> None:
    """out[k] += taps . samples[k:]. Four outputs share each load of the taps, so it reads up to three samples more."""
    for k in range(0, count, 4):
        a = b = c = d = splat(0, taps)
        for at in range(0, length, LANES):
            tap, row = load(taps, at), samples + (k + at)
            a, b = fma(tap, load(row, 0), a), fma(tap, load(row, 1), b)
            c, d = fma(tap, load(row, 2), c), fma(tap, load(row, 3), d)
        sums = total(a), total(b), total(c), total(d)
        for later in range(min(4, count - k)):
            out[k + later] += sums[later]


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
    far_side: Later[float]  # the mean sign of the far end, from one sample a block
    mic: Pointer  # the present block; its samples have their treble lifted once they have been cleaned
    heard: Pointer  # its spectrum
    known: Pointer  # a frame that ends with the block's echo: that of earlier blocks, until a sample comes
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
        done = 0
        while done < count:
            unit, derumble = self.signal.unit, self.derumble != 0 and self.reference.unit > 0
            taken = self.take(far + done, mic + done, out + done, min(count - done, self.block - self.filled))
            self.unfit += 0 if mode == LEARN else self.block
            self.estimate(taken)
            self.subtract(mic + done, out + done, taken, unit, derumble)
            self.filled += taken
            done += taken
            if self.reference.renewed or self.signal.renewed:
                self.start_over()
            elif self.filled == self.block:
                self.finish_block()
        self.count += count
        return count

    @inline
    def take(self, far: Pointer, mic: Pointer, out: Pointer, count: int) -> int:
        """Gauge so many samples, or stop after one that brings new units. Returns how many it took.

        Both signals are learnt with their treble lifted, which evens out speech.
        """
        frame, heard = self.far.frame + (self.block + self.filled), self.mic + self.filled
        for k in range(count):
            x, y = self.reference.read(far[k]), self.signal.read(mic[k])
            if rarely(x != x or y != y):
                self.unfit += 1
                x = x if x == x else 0.0
            frame[k], self.last_far = x - self.emphasis * self.last_far, x
            heard[k], out[k] = y, self.signal.repaired(mic[k])
            if rarely(self.reference.renewed | self.signal.renewed != 0):
                return k + 1
        return count

    @inline
    def estimate(self, count: int) -> None:
        """Complete the echo of the samples just taken, undo its lift, and guard it."""
        echoes, heard = self.known + (self.block + self.filled), self.mic + self.filled
        if self.far.unfinished():
            _convolve(echoes, self.taps + self.block, self.far.frame + (self.filled + 1), self.block, count)
        for k in range(count):
            echo = self.emphasis * self.last_echo + (echoes[k] + TINY if abs(echoes[k]) < math.inf else 0.0)
            if rarely(heard[k] != heard[k]):
                heard[k] = echo
            self.last_echo, echoes[k] = echo, self.guard.limit(heard[k], echo)

    @inline
    def subtract(self, mic: Pointer, out: Pointer, count: int, unit: float, derumble: bool) -> None:
        echoes, heard = self.known + (self.block + self.filled), self.mic + self.filled
        for k in range(count):
            y, echo = float(heard[k]), float(echoes[k])
            heard[k], self.last_mic = y - self.emphasis * self.last_mic, y
            removed = echo + self.rumble.within(y - echo) if derumble else echo
            if abs(mic[k]) < HUGE:
                out[k] -= removed * unit

    @kernel
    def finish_block(self) -> None:
        far, room, search = self.far, self.room, self.search
        far.transform(self.fourier)
        search.remember(far.aged(0))
        playing = self.reference.still < far.rows * self.block and self.reference.unit > 0
        if playing and self.signal.still < self.block and 4 * self.unfit < self.block:
            self.fourier.of_block(self.heard, self.mic)
            if room.blocks % ROUND == 1 or room.lead > 0 or not search.found():  # less often while all is well
                search.listen(self.heard)
            room.learn(far, self.mic, self.heard, search, self.fourier)
            if not abs(room.lead) < math.inf:  # single precision has overflowed
                room.forget()
            self.follow_delay()
        self.watch_centres()
        far.advance()
        self.begin_block()

    @inline
    def watch_centres(self) -> None:
        """After a great drop in level, what a loud past left in the centres would outweigh the echo for seconds."""
        side = (self.last_far > 0) - (self.last_far < 0)
        self.far_side += self.room.period / SIDE_MEMORY * (side + TINY - self.far_side)
        if abs(self.far_side) > LOPSIDED:
            self.far_side = 0.0
            self.reference.hasten()
            self.signal.hasten()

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
        self.mic[0], self.filled = 0.0, 1  # the sample that brought the new units is their zero, and opens the block
