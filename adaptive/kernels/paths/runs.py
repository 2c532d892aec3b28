"""Runs of the forecasters on their own forecasts, from a place in a series' past."""

from ..language.compiler import kernel
from ..language.pointers import Pointer
from ..language.vectors import LANES
from ..network.function import Function
from .autoregression import Autoregression
from .line import Line
from .path import Path
from .step import ADJUSTED, PLAIN


def replay(path: Path, series: Pointer, count: int, position: int) -> None:
    for k in range(count):
        path.take(series[k], 0.0, position + k, True)


def run_candidates(path: Path, count: int, out: Pointer, bounds: Pointer) -> None:
    """Those of a `Path`, as (count, LANES), but for the twin's; and the bounds on them, as (count, 2)."""
    _run_changes(path.plain, path.scratch, count, out + PLAIN)
    _run_changes(path.adjusted, path.scratch, count, out + ADJUSTED)
    path.prepare()
    drift = 0.0
    for at in range(count):
        own = out + at * LANES
        drift += path.changes.at(path.position + at + 1)
        path.nominate(own, at + 1, drift, own[PLAIN], own[ADJUSTED])
        bounds[2 * at], bounds[2 * at + 1] = path.bounds(at + 1)


@kernel
def _run_changes(model: Autoregression, scratch: Line, count: int, out: Pointer) -> None:
    for age in range(scratch.length - 1, -1, -1):
        scratch.push(model.line.at(age) - model.line.at(0))
    for at in range(count):
        out[at * LANES] = model.feed_back(scratch)


def run_network(
    function: Function, frames: Pointer, width: int, taps: Pointer, start: int, count: int, free: bool, out: Pointer
) -> None:
    """Its forecasts of `count` frames from `start` on. If it runs `free`, they stand in for those frames' series.

    Each frame is the inputs and then the series. `taps` has the channel and the lag of each column of the row.
    """
    layers, row = function.layers, out + count * function.layers.outputs  # room, after the forecasts
    inputs = width - layers.outputs
    for at in range(count):
        for column in range(layers.inputs - layers.context):
            channel, time = taps[2 * column], at - taps[2 * column + 1]
            if free and time >= 0 and channel >= inputs:
                row[column] = out[time * layers.outputs + channel - inputs]
            else:
                row[column] = frames[max(0, start + time) * width + channel]
        function.evaluate(row, out + at * layers.outputs, 1)


def run_recursion(
    series: Pointer, start: int, lags: Pointer, weights: Pointer, size: int, count: int, out: Pointer
) -> None:
    """x(k) = weights . x(k - lags), for `count` samples from `start` on."""
    for at in range(count):
        out[at] = 0.0
        for tap in range(size):
            out[at] += weights[tap] * (out[at - lags[tap]] if at >= lags[tap] else series[start + at - lags[tap]])
