"""One estimate of the echo path: a partitioned frequency-domain Kalman filter.

For each bin, with a weight W, a variance P and an input X for each partition:

    E = mic - sum(W X)        D = sum(P |X|^2) + noise
    W += P X* E / D           P += drift - P^2 |X|^2 / 2D

The half comes from overlap-save, which sees only half of each frame.
"""

import math
from typing import NamedTuple, Self

from ...language.algebra import copy, fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ...language.vectors import LANES, fma, load, splat, store, total
from ..spectra import TINY, floats, get, minus, plus_product, plus_scaled, power, put, scaled, times, times_conjugate
from .far import FarEnd
from .fourier import Fourier
from .prior import Prior

TURNS = 8  # a power of two
DISSENT = 16.0  # two estimates that have shared their past are closer to each other than to the truth


class Temper(NamedTuple):
    """What a filter assumes about the room. Rates are per second."""

    drift: float  # of each weight, relative to its own power
    openness: float  # how fast the error may come to be blamed on the path
    leak: float  # of the variances, which bounds them however long a pause lasts
    caution: float  # the noise that it expects, over the error's recent power
    alertness: float  # how fast that power is followed
    volume_spread: float  # the variance of the whole path's relative gain in one block
    delay_spread: float  # and of its delay, in seconds


class Path(Struct):
    bins: Fixed[int]
    partitions: Fixed[int]
    drift: Fixed[float]  # the `Temper`, with its rates per block
    openness: Fixed[float]
    leak: Fixed[float]
    caution: Fixed[float]
    alertness: Fixed[float]
    volume_spread: Fixed[float]
    delay_spread: Fixed[float]
    weights: Pointer  # a spectrum for each partition
    variances: Pointer
    echo: Pointer  # the spectrum that it expects in this block
    doubt: Pointer  # the variance of that
    error: Pointer
    noise: Pointer  # the error's recent power
    precision: Pointer  # 1 / 2D
    step: Pointer  # E / D
    motion: Pointer  # multiplies every partition: a change of volume and of delay

    @classmethod
    def build(cls, bins: int, partitions: int, period: float, temper: Temper) -> Self:
        rates = {
            name: -math.expm1(-period * getattr(temper, name)) for name in ("drift", "openness", "leak", "alertness")
        }
        return cls(
            bins=bins,
            partitions=partitions,
            **temper._asdict() | rates,
            weights=floats(partitions, 2 * bins),
            variances=floats(partitions, bins),
            **{name: floats(2 * bins) for name in ("echo", "error", "step", "motion")},
            **{name: floats(bins) for name in ("doubt", "noise", "precision")},
        )

    @inline
    def weights_of(self, partition: int) -> Pointer:
        return self.weights + 2 * self.bins * partition

    @inline
    def variances_of(self, partition: int) -> Pointer:
        return self.variances + self.bins * partition

    @inline
    def parts(self, far: FarEnd, partition: int) -> tuple[Pointer, Pointer, Pointer]:
        """X, W and P."""
        return far.input_of(partition), self.weights_of(partition), self.variances_of(partition)

    @kernel
    def expect(self, far: FarEnd, start: int, stop: int) -> None:
        """Add the echo of these partitions."""
        bins, echo, doubt = self.bins, self.echo, self.doubt
        for partition in range(start, stop):
            inputs, weights, variances = self.parts(far, partition)
            for at in range(0, bins, LANES):
                x = get(inputs, at, bins)
                put(echo, at, bins, plus_product(get(echo, at, bins), get(weights, at, bins), x))
                store(doubt, at, fma(load(variances, at), power(x), load(doubt, at)))

    @kernel
    def compare(self, mic: Pointer, fourier: Fourier) -> float:
        """Find the error on a block of the microphone, and return its power."""
        bins, error = self.bins, self.error
        copy(error, self.echo, 2 * bins)
        fourier.inverse(error)
        for at in range(0, bins, LANES):
            store(error, bins + at, load(mic, at) - load(error, bins + at))
        fourier.of_block(error, error + bins)
        powers = splat(0, error)
        for at in range(0, bins, LANES):
            now, before = power(get(error, at, bins)) + TINY, load(self.noise, at)
            noise = fma(self.alertness, now, (1 - self.alertness) * before)
            store(self.noise, at, noise)
            store(self.precision, at, 0.5 / fma(self.caution, noise, load(self.doubt, at)))
            powers += now
        return total(powers)

    @kernel
    def plan(self, heard: Pointer, radians: Pointer, slide: float) -> float:
        """Split the error between the path's motion as a whole and its single weights.

        A volume control scales every weight, and a slipping clock turns them all. As one number each, these are
        learnt within a few blocks. `slide` is the growth of the delay that is expected; the rest is returned.
        """
        bins = self.bins
        louder = later = volume_evidence = delay_evidence = splat(0, heard)
        for at in range(0, bins, LANES):
            error, precision, turn = get(self.error, at, bins), load(self.precision, at), load(radians, at)
            echo = minus(get(heard, at, bins), error)
            in_phase, across = times_conjugate(error, echo)
            evidence = power(echo) * precision
            louder, volume_evidence = fma(in_phase, precision, louder), volume_evidence + evidence
            later, delay_evidence = fma(across * precision, turn, later), fma(evidence, turn * turn, delay_evidence)
        gain = self.volume_spread * total(louder) / (self.volume_spread * total(volume_evidence) + 0.25)
        slip = self.delay_spread * total(later) / (self.delay_spread * total(delay_evidence) + 0.25)
        for at in range(0, bins, LANES):
            error, precision, turn = get(self.error, at, bins), load(self.precision, at), load(radians, at)
            rest = minus(error, times(minus(get(heard, at, bins), error), (splat(gain, turn), turn * slip)))
            put(self.step, at, bins, scaled(2 * precision, rest))
            half = turn * (0.5 * (slip + slide))  # (1 + i half) / (1 - i half) turns, and never scales
            size = (1 + gain) / fma(half, half, 1)
            put(self.motion, at, bins, (size * fma(-half, half, 1), size * (half + half)))
        return slip

    @kernel
    def adapt(self, far: FarEnd) -> None:
        """The Kalman update."""
        bins, step, motion, precision = self.bins, self.step, self.motion, self.precision
        for partition in range(self.partitions):
            inputs, weights, variances = self.parts(far, partition)
            for at in range(0, bins, LANES):
                x, variance = get(inputs, at, bins), load(variances, at)
                spread = scaled(variance, x)
                weight = plus_product(get(weights, at, bins), get(step, at, bins), (spread[0], -spread[1]))
                put(weights, at, bins, times(weight, get(motion, at, bins)))
                store(variances, at, variance * fma(-times_conjugate(spread, x)[0], load(precision, at), 1))

    @kernel
    def loosen(self, prior: Prior, block: int) -> None:
        """Add the drift. Partitions that hold little of the echo take turns, at that of several blocks."""
        bins, missed = self.bins, prior.missed
        for partition in range(self.partitions):
            every = 1 if prior.matters(partition) else TURNS
            if (partition + block) & (every - 1):
                continue
            drift, kept = splat(every * self.drift, missed), splat(1 - every * self.leak, missed)
            openness = splat(every * self.openness * prior.profile[partition], missed)
            weights, variances = self.weights_of(partition), self.variances_of(partition)
            for at in range(0, bins, LANES):
                added = fma(drift, power(get(weights, at, bins)), openness * load(missed, at))
                store(variances, at, fma(load(variances, at), kept, added))

    @kernel
    def lean_towards(self, other: "Path", shares: Pointer, pace: float, doubting: float) -> None:
        """Move each bin's weights by `pace` times its share of the way. At the pace `doubting`, the variances
        take on the other's and also the distance between the two, as those of a mixture do."""
        bins, overall, doubts = self.bins, splat(pace, self.step), splat(doubting, self.step)
        for partition in range(self.partitions):
            weights, variances = self.weights_of(partition), self.variances_of(partition)
            other_weights, other_variances = other.weights_of(partition), other.variances_of(partition)
            for at in range(0, bins, LANES):
                weight = get(weights, at, bins)
                gap = minus(get(other_weights, at, bins), weight)
                put(weights, at, bins, plus_scaled(weight, overall * load(shares, at), gap))
                if doubting:
                    variance, wider = load(variances, at), fma(DISSENT, power(gap), load(other_variances, at))
                    store(variances, at, fma(doubts * load(shares, at), wider - variance, variance))

    @kernel
    def constrain(self, partition: int, fourier: Fourier) -> None:
        """Cut a partition back to one block of taps: the updates spread it over two, which would wrap round."""
        weights = self.weights_of(partition)
        fourier.inverse(weights)
        fill(weights + self.bins, 0.0, self.bins)
        fourier.forward(weights)

    @kernel
    def shrink(self, factor: float) -> None:
        for at in range(0, self.partitions * self.bins, LANES):
            put(self.weights, 2 * at, LANES, scaled(factor, get(self.weights, 2 * at, LANES)))
            store(self.variances, at, load(self.variances, at) * (factor * factor))

    @kernel
    def shift(self, blocks: int) -> None:
        """Keep what is known of the path when the first partition moves this many blocks later."""
        for index in range(self.partitions):
            partition = index if blocks > 0 else self.partitions - 1 - index
            if 0 <= partition + blocks < self.partitions:
                copy(self.weights_of(partition), self.weights_of(partition + blocks), 2 * self.bins)
                copy(self.variances_of(partition), self.variances_of(partition + blocks), self.bins)
            else:
                fill(self.weights_of(partition), 0.0, 2 * self.bins)
                fill(self.variances_of(partition), 0.0, self.bins)

    @inline
    def expect_nothing(self) -> None:
        fill(self.echo, 0.0, 2 * self.bins)
        fill(self.doubt, 0.0, self.bins)
