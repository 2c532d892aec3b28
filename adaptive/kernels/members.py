"""Many copies of one loop's state, side by side, and the threads that run them."""

import contextlib
import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numba.core import types
from numpy.typing import NDArray

from .loop import Loop
from .pointers import FLOATS, Pointer
from .struct import aligned_bytes
from .tour import Tour

SHARE = 2**19  # the least work that pays for a thread, in bytes of state times samples
PREFETCH = 4096  # bytes: past these, a member's arrays are long enough for the CPU to follow by itself


class Members:
    def __init__(self, loop: Loop, count: int) -> None:
        size, net = loop.memory.size, loop.learner.net
        self.states = aligned_bytes(count * size).reshape(count, size)
        self.states[:] = loop.memory
        self.first = loop.over(self.states[0])
        hot = min(PREFETCH, net.address + net.memory.size - loop.address)  # spare weights follow, and are seldom used
        self._place = self.first.address, size, hot, count
        self._stops = np.full(count, np.nan)

    def __getitem__(self, member: int) -> Any:
        return self.first.over(self.states[member])

    def state(self) -> dict[str, NDArray[Any]]:
        """`Struct.state`, with a row for each member."""
        count, size = self.states.shape
        return {
            name: np.lib.stride_tricks.as_strided(view, (count, *view.shape), (size, *view.strides))
            for name, view in self.first.state().items()
        }

    def run(self, code: int, x: Pointer, y: Pointer, out: Pointer, count: int, mode: int) -> dict[int, int]:
        """The loop's `run`, on arrays with a row for each member; `x` may have one row for all.

        Returns the members that diverged, and how many samples each had done.
        """
        members = len(self.states)
        rows = x.size // members if len(x) > 1 else 0, y.size // members, out.size // members
        work = (code, *self._place), x, y, out, rows, count, mode, self._stops
        if _crew().run(work, min(members, self.states.size * count // SHARE)):
            return {}
        stopped = {int(member): int(self._stops[member]) for member in np.flatnonzero(self._stops >= 0)}
        self._stops[:] = np.nan
        return stopped


class Crew:
    """The helper threads of this process. They serve one caller at a time; any other works alone.

    Numba's parallel loops would not do: by the threading library found, they abort either in a forked process
    or when two threads call them.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._tour = Tour.build(threads)
        self._lead, self._assist = _leader(self._tour), self._tour.bind(Tour.assist, types.intp)
        self._pool = ThreadPoolExecutor(threads, "bank")
        self._helpers: dict[int, Future[None]] = {}
        self._engaged = threading.Lock()
        self._own = threading.local()

    def run(self, work: tuple[Any, ...], threads: int) -> bool:
        threads = min(threads, self._threads)
        if threads < 2 or self._engaged.locked():
            return self._alone(work)
        with self._engaged:
            for thread in range(1, threads):
                if thread not in self._helpers or self._helpers[thread].done():
                    with contextlib.suppress(RuntimeError):  # no thread starts once the main one has ended
                        self._helpers[thread] = self._pool.submit(self._assist, thread)
            return self._lead(*work, threads)

    def _alone(self, work: tuple[Any, ...]) -> bool:
        if not vars(self._own):
            tour = Tour.build(1)
            vars(self._own).update(tour=tour, lead=_leader(tour))
        return self._own.lead(*work, 1)


def _leader(tour: Tour) -> Any:
    whole = types.intp
    bank, rows = types.UniTuple(whole, 5), types.UniTuple(whole, 3)
    return tour.bind(Tour.lead, bank, FLOATS, FLOATS, FLOATS, rows, whole, whole, FLOATS, whole)


_crews: dict[int, Crew] = {}


def _crew() -> Crew:
    """One for each process, since a fork leaves the threads behind."""
    process = os.getpid()
    return _crews.get(process) or _crews.setdefault(process, Crew(numba.config.NUMBA_NUM_THREADS))
