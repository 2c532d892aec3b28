"""The twin, run on its own forecasts from any place in a record."""

import numpy as np

from streams.checks import Floats

from ..kernels.language.pointers import BOOL, FLOATS, INT, INTEGERS, Pointer
from ..kernels.network.function import Function
from ..kernels.paths.runs import run_network


class Twin:
    def __init__(self, function: Function, lags: list[list[int]], frames: Floats) -> None:
        """Each of the `frames` is the inputs and the series. `lags` count back from the time that is forecast."""
        self._function, self.frames, self.reach = function, frames, max(map(max, lags))
        self._taps = np.array([(channel, lag) for channel, own in enumerate(lags) for lag in own])
        self._run = function.bind(run_network, FLOATS, INT, INTEGERS, INT, INT, BOOL, FLOATS)

    def run(self, start: int, count: int, free: bool = True) -> Floats:
        """(count, series), from this frame on. A free run leaves a recurrent network's context as it was."""
        context, outputs = self._function.regressor.copy(), self._function.layers.outputs
        out = np.empty(count * outputs + len(self._taps))
        self._run(self.frames, self.frames.shape[1], self._taps, start, count, free, out)
        if free:
            self._function.regressor[:] = context
        return out[: count * outputs].reshape(count, outputs)

    def runs(self, origins: Pointer, counts: Pointer) -> Floats:
        """From each origin in turn, end to end. A recurrent network follows the series up to there."""
        runs, done, recurrent = [], 0, self._function.layers.context
        for origin, count in zip(origins.tolist(), counts.tolist(), strict=True):
            if recurrent:
                self.run(done, origin + 1 - done, free=False)
            runs.append(self.run(done := origin + 1, count))
        return np.concatenate(runs)
