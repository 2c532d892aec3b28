"""A bank's memory: many copies of one loop's state, side by side."""

from typing import Any

import numpy as np
from numba.core import types

from ..language.pointers import FLOATS, Pointer
from ..language.state import Fields
from ..language.struct import aligned_bytes
from ..loops.loop import Loop
from .parallel import thread_pool

SHARE = 2**19  # the least work that pays for a thread, in bytes of state times samples
PREFETCH = 4096  # bytes: past these, a member's arrays are long enough for the CPU to follow by itself


def check_room(loop: Loop, count: int) -> None:
    import psutil

    size, free = loop.memory.size, psutil.virtual_memory().available
    if count * size > free:
        raise ValueError(
            f"{count:,} members of {size / 1e3:,.1f} kB need {count * size / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free: use fewer members, taps or hidden units, or rule='nlms'"
        )


class Members:
    def __init__(self, loop: Loop, count: int) -> None:
        check_room(loop, count)
        size, net = loop.memory.size, loop.learner.net
        self.states = aligned_bytes(count * size).reshape(count, size)
        self.states[:] = loop.memory
        self.first = loop.over(self.states[0])
        self.fields = Fields(self.first, self.states)
        hot = min(PREFETCH, net.address + net.memory.size - loop.address)  # spare weights follow, and are seldom used
        self._place = self.first.address, size, hot, count
        self.missed = np.zeros(count, np.int64)  # samples since each diverged; it sits out until this is cleared

    def __getitem__(self, member: int) -> Any:
        return self.first.over(self.states[member])

    def run(self, code: int, x: Pointer, y: Pointer, out: Pointer, count: int, mode: int, coverage: float) -> None:
        """The loop's `run`, on arrays with a row for each member; `x` may have one row for all."""
        members = len(self.states)
        rows = x.size // members if len(x) > 1 else 0, y.size // members, out.size // members
        work = (code, *self._place), x, y, out, rows, count, mode, self.missed
        try:
            if coverage:
                self.fields.coverage[:] = coverage
            thread_pool().run(work, min(members, self.states.size * count // SHARE))
        finally:
            if coverage:
                self.fields.coverage[:] = 0.0

    def intervals(self, coverage: float) -> Pointer:
        """The low and the high ends around each predictor's latest forecasts, as (2, members, series)."""
        ends = np.empty((2, len(self.states), self.first.outputs))
        self.first.bind(_intervals, types.intp, types.float64, FLOATS, FLOATS)(len(self.states), coverage, *ends)
        return ends


def _intervals(first: Any, members: int, coverage: float, low: Pointer, high: Pointer) -> None:
    for member in range(members):
        at = member * first.outputs
        first[member].interval(coverage, low + at, high + at)
