"""Running averages that say how well one signal explains another."""

import math

from ...language.compiler import kernel
from ...language.struct import Struct
from .linear import OUTLIER

TINY = 1e-30  # keeps the averages clear of zero, and of subnormal numbers


@kernel
def forgetting(age: int, window: float) -> float:
    """The rate of an average over `window` samples, or over the last eighth of `age` if that is shorter."""
    return max(8 / (age + 7), 1 / window)


class Regression(Struct):
    """Of y on x."""

    xx: float
    xy: float
    yy: float

    @kernel
    def add(self, x: float, y: float, rate: float) -> None:
        size, most = max(x * x, y * y), OUTLIER * max(self.xx, self.yy)
        weight = rate * most / size if size > most and rate < 1 else rate
        self.xx += weight * x * x - rate * self.xx + TINY
        self.xy += weight * x * y - rate * self.xy + TINY
        self.yy += weight * y * y - rate * self.yy + 2 * TINY

    @kernel
    def share(self, rate: float) -> float:
        """The factor from 0 to 1 that brings x nearest to y, less its standard error at this rate."""
        doubt = math.sqrt(rate / 2 * max(0.0, self.xx * self.yy - self.xy * self.xy))
        return min(1.0, max(0.0, (self.xy - doubt) / self.xx))

    @kernel
    def left(self) -> float:
        """The power of y - x."""
        return self.yy - 2 * self.xy + self.xx

    @kernel
    def correlation(self) -> float:
        return 2 * self.xy / (self.xx + self.yy)
