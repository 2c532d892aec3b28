"""The tapped delay line."""

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .checks import Floats, Taps


class TappedDelayLine:
    """Turns samples into rows of taps: x(k-delay), x(k-delay-1), ...

    `taps` is a count, or a list of lags. With several channels, a row holds all the taps of the first and
    then those of the next. The line starts at zero, and takes its channel count from the first sample.
    """

    def __init__(self, taps: Taps = 16, delay: int = 0) -> None:
        self.lags = np.array(checks.lags(taps)) + checks.whole("delay", delay, 0, checks.MAX_LAG)
        self.channels: int | None = None
        self._ring = np.zeros((0, self.lags.max() + 1))
        self._count = 0

    def push(self, sample: ArrayLike) -> Floats:
        """Take one sample, a number or one for each channel, and return the row."""
        sample = checks.frame("sample", sample, self.channels)
        ring, now = self._ring_for(sample), self._count
        ring[:, now % ring.shape[1]] = sample[0]
        self._count += 1
        return ring[:, (now - self.lags) % ring.shape[1]].ravel()

    def process(self, block: ArrayLike) -> Floats:
        """Push each of (samples,) or (samples, channels), and return the rows as (samples, taps * channels)."""
        block = checks.frames("block", block, self.channels)
        ring, count = self._ring_for(block), len(block)
        block, span = block.reshape(count, len(ring)), ring.shape[1]
        rows = np.empty((count, len(ring), self.lags.size))
        for tap, lag in enumerate(self.lags):
            old = min(lag, count)
            rows[:old, :, tap] = ring[:, (self._count - lag + np.arange(old)) % span].T
            rows[old:, :, tap] = block[: count - old]
        kept = np.arange(max(0, count - span), count)
        ring[:, (self._count + kept) % span] = block[kept].T
        self._count += count
        return rows.reshape(count, len(ring) * self.lags.size)

    def reset(self) -> None:
        """Fill the line with zeros."""
        self._ring[:] = 0

    def _ring_for(self, block: Floats) -> Floats:
        if self.channels is None:
            self.channels = checks.width(block)
            self._ring = np.zeros((self.channels, self._ring.shape[1]))
        return self._ring
