"""Judges the estimates of one output: how to blend them, and whether the plant has changed."""

import math
from typing import Self

from ...language.compiler import kernel
from ...language.struct import Fixed, Struct
from .linear import OUTLIER
from .regression import TINY, Regression, forgetting

LUCK = 0.3  # a tracker that earns less than this share gets none
FLOOR = 0.02  # of the residual's power: what whitening leaves below this is no evidence


class Referee(Struct):
    """estimate = linear + share * (network - linear) + trust * correction

    The correction comes from a fast tracker, which can also win by chasing a smooth residual. But it cannot
    chase the part that the residual's own past does not predict. So it is also judged after a whitening
    filter of order two, fitted by Burg's method.
    """

    cautious: Fixed[int]  # whether the residual may be someone's signal, so that chasing it earns nothing
    share: float
    trust: float
    trials: int  # samples on which the network was compared with the linear filter
    slow_difference: float  # between those two
    slow_error: float  # of the linear filter
    offset: float  # the residual's mean, over a long time
    residual_1: float  # one and two samples ago
    residual_2: float
    correction_1: float
    correction_2: float
    blend: Regression  # of the linear filter's error, on the network's difference from it
    lag_1: Regression  # of the residual on its past
    lag_2: Regression
    plain: Regression  # of the residual on the correction, just now
    whitened: Regression
    lately: Regression  # one of those two, over a longer time

    @classmethod
    def build(cls, cautious: bool, share: float) -> Self:
        names = ("blend", "lag_1", "lag_2", "plain", "whitened", "lately")
        return cls(cautious=cautious, share=share, **dict.fromkeys(names, Regression(xx=TINY, yy=TINY)))

    @kernel
    def compare(self, target: float, linear: float, network: float) -> float:
        """Returns the share that the network has earned. Where cautious, following slow swings earns none."""
        self.trials += 1
        self.slow_difference += self.cautious * (network - linear - self.slow_difference + TINY) / 64
        self.slow_error += self.cautious * (target - linear - self.slow_error + TINY) / 64
        rate = forgetting(self.trials, 4096.0 if self.cautious else 256.0)
        self.blend.add(network - linear - self.slow_difference, target - linear - self.slow_error, rate)
        return self.blend.share(rate)

    @kernel
    def judge(self, residual: float, correction: float, age: int) -> float:
        """Returns the trust that the tracker has earned."""
        slow = forgetting(age, 1024.0)
        self.lag_1.add(self.residual_1, residual, slow)
        first = self.lag_1.correlation()
        self.lag_2.add(self.residual_2 - first * self.residual_1, residual - first * self.residual_1, slow)
        second = self.lag_2.correlation()
        first *= 1 - second
        white_residual = residual - first * self.residual_1 - second * self.residual_2
        white_correction = correction - first * self.correction_1 - second * self.correction_2
        self.residual_2, self.residual_1 = self.residual_1, residual
        self.correction_2, self.correction_1 = self.correction_1, correction

        limit = math.sqrt(OUTLIER * self.lag_1.yy)
        self.offset += (min(limit, max(-limit, residual)) - self.offset + TINY) / 2048
        self.plain.add(correction, residual, forgetting(age, 32.0))
        self.whitened.add(white_correction, white_residual, forgetting(age, 32.0))
        x, y = (white_correction, white_residual) if self.cautious else (correction, residual)
        self.lately.add(x, y, forgetting(age, 256.0))
        best = self.lately.xy / (self.lately.xx + self.cautious * FLOOR * self.plain.yy)
        return min(1.0, max(0.0, (best - LUCK) / (1 - LUCK)))

    @kernel
    def sees_change(self, usual: float) -> bool:
        """Whether the tracker wins by 6 dB or the residual is mostly an offset, and the `usual` error is no excuse."""
        plain, whitened, floor = self.plain, self.whitened, FLOOR * self.plain.yy
        tracked = plain.left() < plain.yy / 4 and whitened.left() + floor < (whitened.yy + floor) / 4
        return (tracked or self.offset * self.offset > self.lag_1.yy / 2) and plain.yy > usual / 4

    @kernel
    def start_over(self) -> None:
        self.trials, self.trust, self.offset, self.slow_difference, self.slow_error = 0, 0.0, 0.0, 0.0, 0.0
