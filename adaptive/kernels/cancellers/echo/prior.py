"""Where, and by how much, the weights may be wrong.

A Kalman filter learns fast when its drift is put in the right place. A room's echo is strong for a few
partitions and then fades, and a weight can be no further off than the error shows.
"""

import math
from typing import Self

from ...language.algebra import fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ...language.vectors import LANES, fma, larger, load, splat, store, total
from ..spectra import TINY, floats, get, power
from .far import FarEnd

REVERBERATION = 0.022  # seconds in which a room is assumed to fade by a factor e, until it is known
ANYWHERE = 0.03  # the share of the profile that is spread evenly
MINOR = 0.2  # of an even share: a partition with less adds little
FAR_MEMORY = 0.8  # seconds
ERROR_MEMORY = 0.2
ATTACK = 0.1  # the far end's level jumps at once to this share of a louder block
FLOOR = 0.03  # a bin counts as at least this share of the mean bin
WIDTH = 8000.0  # Hz over which means are taken, as higher rates mostly add empty bins
PAUSE = 0.01  # and of the loudest mean, so that the hiss in a pause is not blamed for the near end
ACTIVE = 0.001  # below this share of the loudest mean, the far end is pausing
LOUDEST_MEMORY = 0.4  # seconds, counted only while an echo is heard that has yet to be learnt


class Prior(Struct):
    bins: Fixed[int]
    partitions: Fixed[int]
    period: Fixed[float]  # of a block, in seconds
    fading: Fixed[float]  # of the assumed room, from one partition to the next
    loudest: float
    activity: float  # of the far end: 0 in a pause, and 1 otherwise
    missed: Pointer  # for each bin, the power gain that would explain the whole error
    profile: Pointer  # for each partition, its share of that
    energies: Pointer  # of the partitions' weights
    far_level: Pointer
    error_level: Pointer

    @classmethod
    def build(cls, bins: int, partitions: int, period: float) -> Self:
        return cls(
            bins=bins,
            partitions=partitions,
            period=period,
            fading=math.exp(-period / REVERBERATION),
            **{name: floats(bins) for name in ("missed", "far_level", "error_level")},
            **{name: floats(partitions) for name in ("profile", "energies")},
        )

    @inline
    def matters(self, partition: int) -> bool:
        return self.profile[partition] * self.partitions > MINOR

    @kernel
    def weigh(self, weights: Pointer, noise: Pointer) -> None:
        """Measure each partition, in the bins where the far end stands above the noise."""
        bins, salience = self.bins, self.missed
        for at in range(0, bins, LANES):
            store(salience, at, load(self.far_level, at) / load(noise, at))
        for partition in range(self.partitions):
            row, energy = weights + 2 * bins * partition, splat(0, weights)
            for at in range(0, bins, LANES):
                energy = fma(power(get(row, at, bins)), load(salience, at), energy)
            self.energies[partition] = total(energy)

    @kernel
    def shape(self, peak: int) -> None:
        """Favour the strongest partitions, and a fading echo from `peak` on, if that is not negative."""
        squares, whole, assumed = TINY, 0.0, 1 - self.fading
        for partition in range(self.partitions):
            squares += float(self.energies[partition]) * float(self.energies[partition])
        for partition in range(self.partitions):
            share = ANYWHERE / self.partitions + self.energies[partition] / squares * self.energies[partition]
            if peak >= 0 and partition >= peak - 1:
                share += assumed
                assumed *= self.fading if partition >= peak else 1.0
            self.profile[partition] = share
            whole += share
        for partition in range(self.partitions):
            self.profile[partition] /= whole

    @kernel
    def follow(self, far: FarEnd, noise: Pointer, unlearnt: bool) -> None:
        """Update `missed` from the levels of the far end and of the error."""
        bins, now = self.bins, self.missed
        levels = powers = splat(0, noise)
        fill(now, TINY, bins)
        for partition in range(self.partitions):
            if self.matters(partition):
                inputs, share = far.input_of(partition), splat(self.profile[partition], now)
                for at in range(0, bins, LANES):
                    store(now, at, fma(share, power(get(inputs, at, bins)), load(now, at)))
        for at in range(0, bins, LANES):
            level, error = load(self.far_level, at), load(self.error_level, at)
            level = larger(fma(self.period / FAR_MEMORY, load(now, at) - level, level), ATTACK * load(now, at))
            store(self.far_level, at, level)
            store(self.error_level, at, fma(self.period / ERROR_MEMORY, load(noise, at) - error, error))
            levels, powers = levels + level, powers + load(now, at)
        mean = total(levels) / (2 * WIDTH * self.period)
        self.loudest = max(mean, self.loudest * (1 - unlearnt * self.period / LOUDEST_MEMORY))
        self.activity = min(1.0, total(powers) / (2 * WIDTH * self.period * ACTIVE * self.loudest + TINY))
        floor = max(FLOOR * mean, PAUSE * self.loudest, 1e-12)
        for at in range(0, bins, LANES):
            store(self.missed, at, load(self.error_level, at) / (load(self.far_level, at) + floor))

    @kernel
    def forget(self) -> None:
        fill(self.far_level, 0.0, self.bins)
        fill(self.error_level, 0.0, self.bins)
        fill(self.energies, 0.0, self.partitions)
        self.loudest = 0.0
