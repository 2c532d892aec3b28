"""The cost of a recurrent network, whose slopes run back through time."""

import math
from collections.abc import Iterator

import numpy as np
from numba.core import types

from streams.checks import Floats

from ..kernels.layers import Shape
from ..kernels.pointers import FLOATS
from ..kernels.sweep import Sweep
from ..kernels.through_time import TimeSweep
from .costs import CALL, EXAMPLES, FreeRunCost, Meter
from .record import Record

WARM_UP = 512  # samples


class RecurrentCost(FreeRunCost):
    """The errors of runs of up to `steps` samples, each after a warm-up. With `free`, feedback taps run free too."""

    kernel = TimeSweep

    def __init__(self, shape: Shape, record: Record, steps: int, free: bool = False, meter: Meter | None = None):
        self.free, self.stage = free, "free run" if free else "through time"
        super().__init__(shape, record, steps, meter)

    @property
    def work(self) -> float:
        steps = len(self.examples) + WARM_UP * (len(self.runs) - 1)
        return CALL * (1 + len(self.runs) / 6) + steps * (8 * self._weights.size + 1200)

    def slopes(self, weights: Floats, share: float, generator: np.random.Generator) -> Iterator[Floats]:
        """Each row is a sum of 1 / share neighbours with random signs, scaled to count as one: J'J is as for a sample."""
        sketch = self._sweep.bind(TimeSweep.sketch, FLOATS, EXAMPLES, types.intp, types.intp, FLOATS, FLOATS)
        self._weights[self._places] = weights
        group = max(1, round(1 / share))
        for run in self.runs:
            rows = math.ceil(len(run) / group)
            signs = generator.choice([-1.0, 1.0], len(run)) * math.sqrt(rows / len(run))
            slopes = np.empty((rows * self.shape.outputs, self.shape.size))
            sketch(self.record.samples, run, len(run), group, signs, slopes)
            yield slopes

    def _build(self) -> Sweep:
        record, steps = self.record, self.steps
        origins = record.starts[:-1] + max(max(own, default=0) for own in record.lags)
        fields = TimeSweep.fields(self.shape, self._fed if self.free else [], origins, steps + WARM_UP, WARM_UP)
        return TimeSweep.build(self.shape, len(record.lags), record.offsets, steps, **fields)
