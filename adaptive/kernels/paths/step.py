"""The combination of forecasts for one step ahead (Bates and Granger 1969), scored as they were issued.

    share_i ∝ (slow_i * fast_i) ** -4

where slow and fast are running mean squares of candidate i's error. The slow one tells close rivals apart, and the
fast one soon drops a candidate that has gone wrong. A rival that is 0.5 dB worse gets 0.4 of the leader's share, and
one that is 3 dB worse gets none; while errors are few, the shares are more even. What is best just after a jump is
not what is best otherwise, so each situation has slow losses of its own. A candidate that is NaN abstains, and is
charged the combination's error.
"""

import math
from typing import Self

import numpy as np

from ..language.compiler import kernel
from ..language.pointers import Pointer
from ..language.state import Fields, Saved, named, within
from ..language.struct import Fixed, Struct
from ..language.vectors import LANES, Vector, if_positive, larger, largest, load, smaller, smallest, store, total
from ..loops.errors import YOUTH, ErrorDistribution
from .forecasters import BEFORE_JUMP, LAST_VALUE, PLAIN

# The situations: a jump that ends near the range seen, or far from it, the samples after either; missing ones.
UNSCORED, ORDINARY, JUMP, GLITCH, AFTERMATH, GAP = range(-1, 5)
FAVOURITES = PLAIN, PLAIN, BEFORE_JUMP, PLAIN, PLAIN  # in each, until it has been scored

SHARPNESS = 8  # the two exponents together
SLOW, FAST = 1024, 64  # memories, in errors
WORST = 64.0  # times the least loss. Any more would change no share, and only put off a candidate's return
DOUBT = 5.0  # standard errors of a loss, which go as one over the root of the independent errors in it
TRACE = 1e-6  # of the largest share
EXACT = 1e-9  # of the worst squared error. Smaller ones are rounding, and tell no candidate from another
TINY = 1e-300


class Step(Struct):
    fast_memory: Fixed[float]
    jumped: int  # the sample whose forecasts are in slot 0, which is kept for a jump
    counts: Pointer  # of the errors in each situation
    slow: Pointer  # (situations, LANES)
    fast: Pointer
    candidates: Pointer  # (slots, LANES), of the forecasts in flight
    forecasts: Pointer
    situations: Pointer
    scales: Pointer  # of the error to expect
    errors: ErrorDistribution

    @classmethod
    def build(cls, overlap: int, slots: int, seasons: list[int]) -> Self:
        """So many errors in a row `overlap` in time. They are alike, so it takes more of them to judge."""
        slow = np.array([favouring(candidate) for candidate in FAVOURITES])
        return cls(
            fast_memory=FAST * math.sqrt(overlap),
            counts=np.zeros(len(slow)),
            slow=slow,
            fast=slow[ORDINARY],
            candidates=np.zeros((slots, LANES)),
            forecasts=np.zeros(slots),
            situations=np.full(slots, UNSCORED),
            scales=np.zeros(slots),
            errors=ErrorDistribution.build(seasons, overlap),
        )

    def saved(self, own: Fields) -> Saved:
        issued = named(own, "candidates", "forecasts", "scales", "jumped")
        issued["situations"] = within(own.situations, UNSCORED, GAP)
        return {**named(own, "counts", "slow", "fast", "errors"), "issued": issued}

    @kernel
    def shares(self, candidates: Vector, situation: int, learning: bool) -> Vector:
        """A frozen model is to last, so the fast losses have no say in it."""
        slow = load(self.slow, situation * LANES)
        fast = load(self.fast, 0) if learning and situation == ORDINARY else slow
        doubt = DOUBT * math.sqrt(self.errors.overlap / (self.counts[ORDINARY] + self.errors.overlap))
        shares = larger(_merits(slow, doubt) * _merits(fast, doubt), WORST**-2)
        shares *= shares
        shares = where_given(candidates, shares * shares, 0.0)
        if learning:  # even a trace of a share would let an error code through
            shares = if_positive(shares - TRACE * largest(shares), shares, 0.0)
        return shares / total(shares)

    @kernel
    def lead_over(self, candidate: int) -> float:
        """How many times the least loss this one's is. Infinite if that is too many to tell."""
        ratio = self.slow[candidate] / smallest(load(self.slow, 0))
        return ratio if ratio < WORST / 2 else math.inf

    @kernel
    def keep(self, slot: int, candidates: Pointer, forecast: float, situation: int, scale: float) -> None:
        """Hold forecasts until they can be scored."""
        store(self.candidates, slot * LANES, load(candidates, 0))
        self.forecasts[slot], self.situations[slot], self.scales[slot] = forecast, situation, scale

    @kernel
    def score(self, slot: int, value: float, position: int, repeated: bool, learning: bool) -> None:
        situation, error = self.situations[slot], value - self.forecasts[slot]
        if situation != UNSCORED and slot:
            self.errors.add(abs(error), self.scales[slot], position, repeated)
        if situation == UNSCORED or not learning:
            return
        candidates = load(self.candidates, slot * LANES)
        errors = where_given(candidates, value - candidates, error)
        self.counts[situation] += 1
        if situation == ORDINARY:
            memory = 1 + self.counts[ORDINARY] / YOUTH
            _average(self.fast, errors * errors, min(memory, self.fast_memory), WORST)
            _average(self.slow, errors * errors, min(memory, SLOW), WORST)
        else:  # these are few, and each is to count in full
            _average(self.slow + situation * LANES, errors * errors, min(self.counts[situation], SLOW), math.inf)
        for lane in range(LAST_VALUE if situation == AFTERMATH else 0):  # a jump may have left these behind
            excess = (value - self.candidates[slot * LANES + lane]) ** 2 - WORST * (error * error + self.fast[lane])
            if excess > 0:
                self.fast[lane] = min(self.fast[lane] + excess / FAST, WORST * smallest(load(self.fast, 0)))


def favouring(candidate: int) -> Pointer:
    """Losses that give this one every share, and that the first error replaces."""
    return np.where(np.arange(LANES) == candidate, TINY, WORST * TINY)


@kernel
def where_given(candidates: Vector, values: Vector, otherwise: float) -> Vector:
    return if_positive(candidates * 0.0 + 1.0, values, otherwise)


@kernel
def _merits(losses: Vector, doubt: float) -> Vector:
    """The least loss over each. `doubt` times the least is added to all, which evens out close rivals."""
    least = smallest(losses)
    return (least + doubt * least) / (losses + doubt * least)


@kernel
def _average(losses: Pointer, squares: Vector, memory: float, worst: float) -> None:
    """An outlier that no candidate foresaw says little about them, and would level their losses for long."""
    old, common = load(losses, 0), smallest(squares)
    if common > WORST * smallest(old) > math.sqrt(TINY):
        squares *= WORST * smallest(old) / common
    new = old + (squares + EXACT * largest(squares) - old) / memory + TINY
    store(losses, 0, smaller(new, worst * smallest(new)))
