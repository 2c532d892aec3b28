"""A fast Fourier transform that suits vectors, for convolution by overlap-save.

A real frame of 2n samples is a polynomial, and its spectrum here is its value at the n roots of z^n = i. At
those roots the frame's second half is simply the imaginary part of its first. So the frame, as it lies in
memory, is already the complex input; there are exactly n bins; and none is a special case, as 0 Hz and half
the rate otherwise are. A product of spectra is a convolution that wraps round with a change of sign, and
overlap-save throws the wrapped part away. The bins stay in the order in which they come out.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..compiler import inline, kernel
from ..pointers import Pointer
from ..spectra import get, minus, plus_product, plus_scaled, put, times_conjugate
from ..struct import Fixed, Struct
from ..vectors import LANES, load, splat


def _angles(bins: int) -> NDArray[np.float64]:
    """A binary tree of square roots of i: node k has the children 2k and 2k + 1, and the leaves are the bins."""
    angles = np.full(2 * bins, np.pi / 2)
    for node in range(2, 2 * bins):
        angles[node] = angles[node // 2] / 2 + np.pi * (node % 2)
    return angles


def frequencies(bins: int) -> NDArray[np.float64]:
    """Of each bin, from -pi to pi. A delay of one sample multiplies a bin by exp(i frequency)."""
    return (_angles(bins)[bins:] + np.pi) % (2 * np.pi) - np.pi


def _split(numbers: NDArray[Any]) -> NDArray[np.float32]:
    return np.concatenate([numbers.real, numbers.imag], axis=-1).astype(np.float32)


class Fourier(Struct):
    """Butterflies halve the polynomial until each piece fills one vector, and a small matrix finishes each."""

    bins: Fixed[int]  # a power of two
    twiddles: Fixed[Pointer]
    evaluation: Fixed[Pointer]
    interpolation: Fixed[Pointer]

    @classmethod
    def build(cls, bins: int) -> Self:
        powers = np.exp(1j * frequencies(bins).reshape(-1, 1, LANES) * np.arange(LANES)[:, None])
        return cls(
            bins=bins,
            twiddles=_split(np.exp(0.5j * _angles(bins)[: bins // LANES, None])),
            evaluation=_split(powers),
            interpolation=_split(powers.conj().transpose(0, 2, 1) / bins),
        )

    @kernel
    def forward(self, frame: Pointer) -> None:
        """Turn 2 * bins samples into their spectrum, in place."""
        bins, node, half = self.bins, 1, self.bins // 2
        while half >= LANES:
            start = 0
            while start < bins:
                twiddle = splat(self.twiddles[2 * node], frame), splat(self.twiddles[2 * node + 1], frame)
                for at in range(start, start + half, LANES):
                    low, high = get(frame, at, bins), get(frame, at + half, bins)
                    put(frame, at, bins, plus_product(low, high, twiddle))
                    put(frame, at + half, bins, plus_product(low, high, (-twiddle[0], -twiddle[1])))
                node, start = node + 1, start + 2 * half
            half //= 2
        self.mix_lanes(frame, self.evaluation)

    @kernel
    def inverse(self, frame: Pointer) -> None:
        self.mix_lanes(frame, self.interpolation)
        bins, node, half = self.bins, self.bins // LANES, LANES
        while half < bins:
            start = bins
            while start > 0:
                node, start = node - 1, start - 2 * half
                twiddle = splat(self.twiddles[2 * node], frame), splat(self.twiddles[2 * node + 1], frame)
                for at in range(start, start + half, LANES):
                    low, high = get(frame, at, bins), get(frame, at + half, bins)
                    put(frame, at, bins, (low[0] + high[0], low[1] + high[1]))
                    put(frame, at + half, bins, times_conjugate(minus(low, high), twiddle))
            half *= 2

    @kernel
    def mix_lanes(self, frame: Pointer, matrices: Pointer) -> None:
        """Multiply each vector of the frame by a matrix of its own."""
        bins, zero = self.bins, splat(0, frame)
        for at in range(0, bins, LANES):
            by_real = by_imaginary = zero, zero
            for lane in range(LANES):
                column = get(matrices, 2 * LANES * (at + lane), LANES)
                by_real = plus_scaled(by_real, frame[at + lane], column)
                by_imaginary = plus_scaled(by_imaginary, frame[bins + at + lane], column)
            put(frame, at, bins, (by_real[0] - by_imaginary[1], by_real[1] + by_imaginary[0]))

    @inline
    def of_block(self, spectrum: Pointer, block: Pointer) -> None:
        """The spectrum of `bins` zeros and then the block, which may be the spectrum's own second half."""
        zero = splat(0, spectrum)
        for at in range(0, self.bins, LANES):
            put(spectrum, at, self.bins, (zero, load(block, at)))
        self.forward(spectrum)
