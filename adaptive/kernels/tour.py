"""One pass over the members of a bank, shared between threads.

Members lie side by side in memory, and each is run by the lone model's own machine code. Every thread has a
share of them, which so stays in its core's cache, and then helps with the shares of the others. The caller
therefore never waits for a helper to wake: what nobody has claimed, it does itself.
"""

import sys
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .calls import call
from .compiler import kernel
from .pointers import FLOATS, Pointer
from .struct import Struct

LINE = 64  # bytes in a cache line
CLAIM = 2**16  # the work that a thread claims at once, in bytes of state times samples
LINGER = 1000  # how often an idle helper looks for the next tick before it sleeps: under a millisecond
OPEN, BUSY, CLAIMED = range(3)  # signals: the round under way, the helpers at work, and progress in each share
APART = 2 * LINE // 8  # signals keep to cache lines of their own

_give_way = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.intc())


@intrinsic
def _fetch_add(_: Any, counter: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], args[1], "seq_cst")

    return types.int64(counter, types.int64), emit


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(prefetch, [builder.inttoptr(args[0], cgutils.voidptr_t), read, keep, data])

    return types.none(types.intp), emit


@intrinsic
def _address(_: Any, pointer: Any) -> Any:
    return types.intp(pointer), lambda _c, builder, _s, args: builder.ptrtoint(args[0], cgutils.intp_t)


@intrinsic
def _floats(_: Any, address: Any) -> Any:
    return FLOATS(types.intp), lambda context, builder, _s, args: builder.inttoptr(
        args[0], context.get_value_type(FLOATS)
    )


class Tour(Struct):
    """The work in hand, where helpers can find it. Arrays are held by address, with a row for each member."""

    code: int
    states: int
    size: int  # of one member's state
    hot: int  # how much of it, from the start, every sample touches
    members: int
    x: int
    x_row: int  # the length of a row: 0 if the members share one
    y: int
    y_row: int
    out: int
    out_row: int
    count: int
    mode: int
    stops: int  # where a member that diverges notes how many samples it did
    failed: int
    threads: int
    round: int
    signals: Pointer

    @classmethod
    def build(cls, threads: int) -> Self:
        return cls(signals=np.zeros((CLAIMED + threads) * APART, np.int64))

    def lead(
        self,
        bank: tuple[int, int, int, int, int],
        x: Pointer,
        y: Pointer,
        out: Pointer,
        rows: tuple[int, int, int],
        count: int,
        mode: int,
        stops: Pointer,
        threads: int,
    ) -> bool:
        """Run every member for `count` samples, with any helpers that turn up. False if a member diverged."""
        self.code, self.states, self.size, self.hot, self.members = bank
        self.x, self.y, self.out, self.stops = _address(x), _address(y), _address(out), _address(stops)
        self.x_row, self.y_row, self.out_row = rows
        self.count, self.mode, self.threads, self.failed = count, mode, threads, 0
        for share in range(threads):
            self.signals[(CLAIMED + share) * APART] = 0
        self.round += 1
        self.signal(OPEN, self.round)
        self.work(0)
        self.signal(OPEN, -self.round)
        while self.signal(BUSY, 0):
            _give_way()
        return not self.failed

    def assist(self, thread: int) -> None:
        """Join in each round, until none has come for a while."""
        joined = idle = 0
        while idle < LINGER:
            idle += 1
            if self.signal(OPEN, 0) in (0, joined):
                _give_way()
                continue
            self.signal(BUSY, 1)
            joined = self.signal(OPEN, 0)  # if it is open still, the leader will wait for this thread
            if joined and thread < self.threads:
                self.work(thread)
                idle = 0
            self.signal(BUSY, -1)

    @kernel
    def signal(self, which: int, amount: int) -> int:
        """Add to a signal, atomically, and return what it was."""
        return _fetch_add(self.signals + which * APART, amount)

    @kernel
    def work(self, thread: int) -> None:
        claim = max(1, CLAIM // (self.size * self.count))
        for turn in range(self.threads):
            share = (thread + turn) % self.threads
            start, stop = self.members * share // self.threads, self.members * (share + 1) // self.threads
            # Back and forth: the members that came last in one round are still in the cache for the next.
            first, step = (start, 1) if self.round & 1 else (stop - 1, -1)
            while True:
                taken = self.signal(CLAIMED + share, claim)
                if taken >= stop - start:
                    break
                self.run(first + step * taken, step, min(claim, stop - start - taken))

    @kernel
    def run(self, member: int, step: int, members: int) -> None:
        hot = self.hot
        for _ in range(members):
            state = self.states + member * self.size
            at = following = state + step * self.size  # past the last member, a prefetch does no harm
            while at < following + hot:
                for line in range(4):
                    _prefetch(at + line * LINE)
                at += 4 * LINE
            x, y = _floats(self.x) + member * self.x_row, _floats(self.y) + member * self.y_row
            done = call(self.code, state, x, y, _floats(self.out) + member * self.out_row, self.count, self.mode)
            if done < self.count:
                _floats(self.stops)[member], self.failed = done, 1
            member += step


def latest_intervals(first: Any, members: int, coverage: float, forecasts: Pointer, widths: Pointer) -> None:
    """The newest forecast of each `Prediction` from `first` on, and the half-width of its interval."""
    for member in range(members):
        loop, at = first[member], member * first.outputs
        loop.half_widths(coverage, widths + at)
        for output in range(loop.outputs):
            forecasts[at + output] = loop.issued[(loop.due - 1) % loop.horizon * loop.outputs + output]
