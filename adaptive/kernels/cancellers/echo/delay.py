"""The search for the bulk delay: how many blocks the strongest echo lags the far end."""

from typing import Self

import numpy as np

from ...language.algebra import fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ...language.vectors import LANES, fma, root, splat, total
from ..spectra import TINY, floats, get, power, put, times_conjugate
from .fourier import frequencies

PROBES = 32  # bins that are watched
BAND = 200.0, 3800.0  # Hz: where every loudspeaker and every voice has power
MEMORY = 0.8  # seconds
CLEAR = 3.0  # a peak is this many times the mean score
STEADY = 8  # for this many blocks


class DelaySearch(Struct):
    """Scores each lag by how steady the phase between microphone and far end is. No block brings a burst of work.

    Only phases are used, so a loud near voice counts for no more than a quiet one.
    """

    bins: Fixed[int]
    lags: Fixed[int]
    fading: Fixed[float]
    probes: Fixed[Pointer]
    head: int
    peak: int  # the best lag
    last_found: int  # the last that stood clear, or -1
    held: int  # blocks for which it has stood clear
    far_phases: Pointer  # a ring
    mic_phases: Pointer
    agreement: Pointer  # for each lag, the fading sum of mic_phases * conj(far_phases)
    scores: Pointer

    @classmethod
    def build(cls, bins: int, lags: int, rate: float) -> Self:
        hertz = np.abs(frequencies(bins)) * rate / (2 * np.pi)
        wanted = np.linspace(*BAND, PROBES) * min(1, rate / 8000)
        return cls(
            bins=bins,
            lags=lags,
            last_found=-1,
            fading=np.exp(-bins / rate / MEMORY),
            probes=np.abs(hertz - wanted[:, None]).argmin(axis=1).astype(np.int32),
            far_phases=floats(lags, 2 * PROBES),
            mic_phases=floats(2 * PROBES),
            agreement=floats(lags, 2 * PROBES),
            scores=floats(lags),
        )

    @inline
    def found(self) -> bool:
        return self.held >= STEADY

    @kernel
    def take_phases(self, phases: Pointer, spectrum: Pointer) -> None:
        for probe in range(PROBES):
            at = self.probes[probe]
            phases[probe], phases[PROBES + probe] = spectrum[at], spectrum[self.bins + at]
        for at in range(0, PROBES, LANES):
            value = get(phases, at, PROBES)
            size = root(power(value) + TINY)
            put(phases, at, PROBES, (value[0] / size, value[1] / size))

    @inline
    def remember(self, far: Pointer) -> None:
        self.head = (self.head if self.head else self.lags) - 1
        self.take_phases(self.far_phases + 2 * PROBES * self.head, far)

    @kernel
    def listen(self, mic: Pointer) -> None:
        self.take_phases(self.mic_phases, mic)
        fading, row, best, highest, summed = splat(self.fading, mic), self.head, 0, 0.0, 0.0
        for lag in range(self.lags):
            far, agreement = self.far_phases + 2 * PROBES * row, self.agreement + 2 * PROBES * lag
            powers = splat(0, mic)
            for at in range(0, PROBES, LANES):
                new = times_conjugate(get(self.mic_phases, at, PROBES), get(far, at, PROBES))
                old = get(agreement, at, PROBES)
                now = fma(fading, old[0], new[0] + 1e-9), fma(fading, old[1], new[1] + 1e-9)  # never subnormal
                put(agreement, at, PROBES, now)
                powers += power(now)
            score = self.scores[lag] = total(powers)
            summed += score
            if score > highest:
                best, highest = lag, score
            row = row + 1 if row + 1 < self.lags else 0
        by_chance = PROBES / (1 - self.fading**2)
        clear = highest > CLEAR * max(summed / self.lags, by_chance)
        self.held = self.held + 1 if clear and abs(best - self.peak) <= 1 else 0
        self.peak = best
        if self.found():
            self.last_found = best

    @kernel
    def lies_outside(self, start: int, stop: int) -> bool:
        """Whether the echo has been found, and no lag from `start` to before `stop` comes near it."""
        for lag in range(start, min(stop, self.lags)):
            if 2 * self.scores[lag] > self.scores[self.peak]:
                return False
        return self.found()

    @inline
    def empty(self) -> None:
        fill(self.far_phases, 0.0, 2 * PROBES * self.lags)
