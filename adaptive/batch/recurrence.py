"""The cost of a recurrent network, whose slopes run back through time."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
from numba.core import types

from streams.checks import Floats

from ..kernels.layers import Shape
from ..kernels.pointers import FLOATS
from ..kernels.recurrent import SETTLING
from ..kernels.sweep import Sweep
from ..kernels.through_time import TimeSweep
from .costs import CALL, EXAMPLES, FreeRunCost, Meter
from .record import Record

RUN = 4096  # samples
PART = 1024  # samples that stochastic descent takes at a time
ROWS = 5  # of the Jacobian, for each weight: they are dear


class RecurrentCost(FreeRunCost):
    """The errors of runs of up to `steps` samples, each after a warm-up. With `free`, feedback taps run free too."""

    kernel = TimeSweep

    def __init__(
        self, shape: Shape, record: Record, steps: int = RUN, free: bool = False, meter: Meter | None = None
    ) -> None:
        self.free, self.stage = free, "free run" if free else "through time"
        super().__init__(shape, record, steps, meter)

    @property
    def work(self) -> float:
        return CALL * (1 + len(self.runs) / 6) + (len(self.examples) + SETTLING * len(self.runs)) * self._step_work

    def parts(self) -> list[Self]:
        """The cost, cut into short runs."""
        return [self.on(part) for run in self.runs for part in np.array_split(run, math.ceil(len(run) / PART))]

    def curvature(self, weights: Floats, rows: float, generator: np.random.Generator) -> Floats:
        return super().curvature(weights, min(rows, ROWS * self.shape.size), generator)

    def slopes(self, weights: Floats, share: float, generator: np.random.Generator) -> Iterator[Floats]:
        """Each row is a sum of 1 / share neighbours with random signs, scaled to count as one of them."""
        sketch = self._sweep.bind(TimeSweep.sketch, FLOATS, EXAMPLES, types.intp, types.intp, FLOATS, FLOATS)
        self._weights[self._places] = weights
        group = max(1, round(1 / share))
        for run in self.runs:
            rows = math.ceil(len(run) / group)
            signs = generator.choice([-1.0, 1.0], len(run)) * math.sqrt(rows / len(run))
            slopes = np.empty((rows * self.shape.outputs, self.shape.size))
            self.meter.operations += sketch(self.record.samples, run, len(run), group, signs, slopes) * self._step_work
            yield slopes

    @property
    def _step_work(self) -> float:
        return 8 * self._weights.size + 1200

    def _build(self) -> Sweep:
        record, steps = self.record, self.steps
        origins = record.starts[:-1] + max(max(own, default=0) for own in record.lags)
        fields = TimeSweep.fields(self.shape, self._fed if self.free else [], origins, steps)
        return TimeSweep.build(self.shape, len(record.lags), record.offsets, steps, **fields)
