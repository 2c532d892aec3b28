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
        self._ring = np.zeros((self.lags.max() + 1, 0))  # (samples, channels)
        self._places = self.lags  # of the taps in the flat ring, from the newest sample
        self._count = 0

    def push(self, sample: ArrayLike) -> Floats:
        """Take one sample, a number or one for each channel, and return the row."""
        sample = checks.frame("sample", sample, self.channels)
        ring = self._ring_for(sample.size)
        newest = self._count % len(ring)
        ring[newest] = sample
        self._count += 1
        return ring.take(self._places + newest * sample.size, mode="wrap")

    def process(self, block: ArrayLike) -> Floats:
        """Push each of (samples,) or (samples, channels), and return the rows as (samples, taps * channels)."""
        block = checks.frames("block", block, self.channels)
        ring, count = self._ring_for(checks.width(block)), len(block)
        span, channels = ring.shape
        block = block.reshape(count, channels)
        rows = np.empty((count, channels, self.lags.size))
        for tap, lag in enumerate(self.lags):
            old = min(lag, count)
            rows[:old, :, tap] = ring[(self._count - lag + np.arange(old)) % span]
            rows[old:, :, tap] = block[: count - old]
        kept = np.arange(max(0, count - span), count)
        ring[(self._count + kept) % span] = block[kept]
        self._count += count
        return rows.reshape(count, channels * self.lags.size)

    def reset(self) -> None:
        """Fill the line with zeros."""
        self._ring[:] = 0

    def _ring_for(self, channels: int) -> Floats:
        if self.channels is None:
            self.channels, self._ring = channels, np.zeros((len(self._ring), channels))
            self._places = (np.arange(channels)[:, None] - channels * self.lags).ravel()
        return self._ring
