"""The covariance of a Kalman filter's weights, and the one pass over it that a sample costs."""

import math
from typing import Self

import numpy as np

from ...language.algebra import add_scaled, dot, fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ...language.vectors import LANES, fma, load, padded, splat, store, total


class Covariance(Struct):
    """A symmetric P, kept only within blocks on its diagonal, and of those only the lower half.

    A row runs to the end of the vector that holds its diagonal entry. An observation leaves P - u u' to be
    worked out by the next `multiply`, so that P crosses the cache once, for one observation or for a pair.
    """

    size: Fixed[int]
    stride: Fixed[int]  # `size`, padded: the second of a pair of vectors starts there
    block: Fixed[int]
    paired: Fixed[int]
    diagonal: Fixed[Pointer]  # where each row's diagonal entry lies
    slopes: Pointer  # g
    gains: Pointer  # P g
    pending: Pointer  # u
    entries: Pointer

    @classmethod
    def build(cls, size: int, prior: float, widest: int, paired: bool = False) -> Self:
        """P = prior * I, in as few equal blocks as keep each within `widest`."""
        stride = padded(size)
        block = padded(math.ceil(size / math.ceil(size / widest)))
        within = np.arange(stride) % block
        lengths = within // LANES * LANES + LANES
        diagonal = np.cumsum(lengths) - lengths + within
        entries = np.zeros(lengths.sum())
        entries[diagonal[:size]] = prior
        vectors = {name: np.zeros(2 * stride) for name in ("slopes", "gains", "pending")}
        shape = {"size": size, "stride": stride, "block": block, "paired": paired}
        return cls(**shape, **vectors, diagonal=diagonal.astype(np.int32), entries=entries)

    @kernel
    def multiply(self, growth: float) -> None:
        """P = growth * (P - u u'), and then gains = P slopes. Pairs have no growth."""
        if self.paired:
            self._sweep(1.0, True)
        else:
            self._sweep(growth, False)
        fill(self.pending, 0.0, 2 * self.stride)

    @inline
    def _sweep(self, growth: float, paired: bool) -> None:
        """Four rows at a time, in loops that each have registers enough."""
        start = 0
        for row in range(0, self.size, 4):
            start = row if row == start + self.block else start
            entries, last = self.entries + (self.diagonal[row] - row), row & -LANES
            length = last + LANES - start
            for pair in range(0, 4, 2):
                self._two_rows(entries + pair * length, length, row + pair, start, growth, paired)
            self._mirror(entries, length, row, start, paired)

    @inline
    def _two_rows(self, upper: Pointer, length: int, row: int, start: int, growth: float, paired: bool) -> None:
        """Bring two rows up to date, and multiply them by the slopes."""
        g, u, lower = self.slopes, self.pending, upper + length
        h, v = g + self.stride, u + self.stride
        u0, u1, v0, v1 = -u[row], -u[row + 1], -v[row], -v[row + 1]
        g0 = g1 = h0 = h1 = splat(0, g)
        at = start
        while at < start + length:
            p, q = fma(u0, load(u, at), load(upper, at)), fma(u1, load(u, at), load(lower, at))
            if paired:
                p, q = fma(v0, load(v, at), p), fma(v1, load(v, at), q)
                h0, h1 = fma(p, load(h, at), h0), fma(q, load(h, at), h1)
            else:
                p, q = p * growth, q * growth
            g0, g1 = fma(p, load(g, at), g0), fma(q, load(g, at), g1)
            store(upper, at, p)
            store(lower, at, q)
            at += LANES
        gains = self.gains + row
        gains[0], gains[1] = total(g0), total(g1)
        if paired:
            gains[self.stride], gains[self.stride + 1] = total(h0), total(h1)

    @inline
    def _mirror(self, entries: Pointer, length: int, row: int, start: int, paired: bool) -> None:
        """Left of their last vectors, four rows also stand for four columns."""
        g, k = self.slopes + row, self.gains
        h, m = g + self.stride, k + self.stride
        g0, g1, g2, g3, h0, h1, h2, h3 = g[0], g[1], g[2], g[3], h[0], h[1], h[2], h[3]
        at = start
        while at < start + length - LANES:
            a, b = load(entries, at), load(entries, at + length)
            c, d = load(entries, at + 2 * length), load(entries, at + 3 * length)
            store(k, at, fma(a, g0, fma(b, g1, fma(c, g2, fma(d, g3, load(k, at))))))
            if paired:
                store(m, at, fma(a, h0, fma(b, h1, fma(c, h2, fma(d, h3, load(m, at))))))
            at += LANES

    @kernel
    def product(self, gain: int, slope: int) -> float:
        """g' P g, for the first (0) or second (1) of the slopes on each side."""
        return dot(self.gains + gain * self.stride, self.slopes + slope * self.stride, self.stride)

    @kernel
    def observe(self, which: int, variance: float) -> None:
        """P -= (P g)(P g)' / variance, where `variance` is that of the error: the noise's plus g' P g."""
        at = which * self.stride
        add_scaled(self.pending + at, 1 / math.sqrt(variance), self.gains + at, self.stride)

    @inline
    def variance(self, weight: int) -> float:
        return self.entries[self.diagonal[weight]]

    @kernel
    def loosen(self, drift: float, ceiling: float) -> None:
        """Add `drift` to the variance of every weight that is below `ceiling`."""
        for weight in range(self.size):
            if self.variance(weight) < ceiling:
                self.entries[self.diagonal[weight]] += drift

    @kernel
    def reopen(self, prior: float) -> None:
        """P = prior * I"""
        fill(self.entries, 0.0, self.diagonal[self.stride - 1] + 1)
        fill(self.pending, 0.0, 2 * self.stride)
        self.loosen(prior, 1.0)

    @kernel
    def rescale(self, start: int, stop: int, ratio: float, shift: float) -> None:
        """Weights `start` to `stop` grow by `ratio`, once the last weight has gained `shift` times their sum."""
        last = self.size - 1
        fill(self.slopes, 0.0, self.size)
        for weight in range(max(start, last - last % self.block), stop):  # within the last weight's block
            self.slopes[weight] = shift
        self.multiply(1.0)
        self.gains[last] += self.product(0, 0) / 2
        for row in range(self.size):
            entries = self.entries + (self.diagonal[row] - row)
            for column in range(row - row % self.block, (row | (LANES - 1)) + 1):
                moved = entries[column] + (row == last) * self.gains[column] + (column == last) * self.gains[row]
                moved *= ratio if start <= row < stop else 1.0
                entries[column] = moved * ratio if start <= column < stop else moved
