"""Judges the estimates of one output: how to blend them, and whether the plant has changed."""

import math
from typing import Self

from ..compiler import kernel
from ..struct import Fixed, Struct
from .linear import OUTLIER

TINY = 1e-30  # keeps the averages clear of zero, and of subnormal numbers


class Regression(Struct):
    """Running averages that say how well x explains y."""

    xx: float
    xy: float
    yy: float

    @kernel
    def add(self, x: float, y: float, rate: float) -> None:
        size, usual = max(x * x, y * y), OUTLIER * max(self.xx, self.yy)
        weight = rate * usual / size if size > usual and rate < 1 else rate
        self.xx += weight * x * x - rate * self.xx + TINY
        self.xy += weight * x * y - rate * self.xy + TINY
        self.yy += weight * y * y - rate * self.yy + 2 * TINY

    @kernel
    def share(self) -> float:
        """The factor from 0 to 1 that brings x nearest to y."""
        return min(1.0, max(0.0, self.xy / self.xx))

    @kernel
    def left(self) -> float:
        """The power of y - x over that of y."""
        return (self.yy - 2 * self.xy + self.xx) / self.yy

    @kernel
    def correlation(self) -> float:
        return 2 * self.xy / (self.xx + self.yy)


class Referee(Struct):
    """estimate = linear + share * (network - linear) + trust * correction

    A fast tracker also wins by chasing a smooth residual, which may be someone's signal. But it cannot chase
    the part that the residual's own past does not predict. So it is also judged after a whitening filter,
    of order two, fitted by Burg's method.
    """

    cautious: Fixed[int]
    window: Fixed[float]
    dead: Fixed[float]
    win: Fixed[float]
    quick: Fixed[float]
    floor: Fixed[float]
    youth: Fixed[float]
    share: float
    trust: float
    offset: float  # the residual's mean, over a long time
    residual_1: float  # one and two samples ago
    residual_2: float
    correction_1: float
    correction_2: float
    blend: Regression
    lately: Regression
    plain: Regression
    whitened: Regression
    lag_1: Regression
    lag_2: Regression
    rival: Regression

    @classmethod
    def build(cls, cautious: bool, share: float) -> Self:
        names = ("blend", "lately", "plain", "whitened", "lag_1", "lag_2", "rival")
        sums = dict.fromkeys(names, Regression(xx=TINY, yy=TINY))
        tuning = {"dead": 0.3, "win": 0.25, "quick": 32, "floor": 0.02, "youth": 8}
        return cls(cautious=cautious, window=4096 if cautious else 256, share=share, **tuning, **sums)

    @kernel
    def judge(self, target: float, linear: float, network: float, correction: float, age: int) -> None:
        young = 8 / (age + 7)
        self.blend.add(network - linear, target - linear, max(self.youth / (age + self.youth - 1), 1 / self.window))
        residual = target - linear - self.share * (network - linear)

        slow, first = max(young, 1 / 1024), 0.0
        self.lag_1.add(self.residual_1, residual, slow)
        first = self.lag_1.correlation()
        self.lag_2.add(self.residual_2 - first * self.residual_1, residual - first * self.residual_1, slow)
        second = self.lag_2.correlation()
        first *= 1 - second
        white_residual = residual - first * self.residual_1 - second * self.residual_2
        white_correction = correction - first * self.correction_1 - second * self.correction_2
        self.residual_2, self.residual_1 = self.residual_1, residual
        self.correction_2, self.correction_1 = self.correction_1, correction

        quick = max(young, 1 / self.quick)
        self.plain.add(correction, residual, quick)
        self.whitened.add(white_correction, white_residual, quick)
        if self.cautious:
            self.lately.add(white_correction, white_residual, max(young, 1 / 256))
        else:
            self.lately.add(correction, residual, max(young, 1 / 256))
        limit = math.sqrt(OUTLIER * self.lag_1.yy)
        self.offset += (min(limit, max(-limit, residual)) - self.offset) / 2048

    @kernel
    def decide(self, blending: bool) -> None:
        if blending:
            self.share = self.blend.share()
        best = min(1.0, self.lately.xy / (self.lately.xx + self.cautious * self.floor * self.plain.yy))
        self.trust = max(0.0, (best - self.dead) / (1 - self.dead))

    @kernel
    def sees_change(self, usual: float) -> bool:
        floor = self.floor * self.plain.yy / self.whitened.yy
        tracked = max(self.plain.left(), (self.whitened.left() + floor) / (1 + floor)) < self.win
        return (tracked or self.offset**2 > self.lag_1.yy / 2) and self.plain.yy > usual / 4
