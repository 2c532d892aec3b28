"""Runs of the forecasters on their own forecasts, from origins in a series' past. Several lie end to end."""

import math

from ..language.compiler import kernel
from ..language.pointers import Pointer
from ..language.vectors import LANES, fma, load, store
from ..network.function import Function
from .autoregression import Autoregression
from .forecasters import ADJUSTED, PLAIN, Forecasters
from .line import Line


def run_candidates(
    simple: Forecasters,
    series: Pointer,
    present: Pointer,
    start: int,
    origins: Pointer,
    counts: Pointer,
    runs: int,
    out: Pointer,
    bounds: Pointer,
) -> None:
    """New forecasters learn the series, and stop at each origin.

    Each step has LANES candidates in `out`. In `bounds` it has their two, and the size of a usual change.
    """
    for run in range(runs):
        while simple.samples <= origins[run]:
            simple.take(series[simple.samples], present[simple.samples] != 0, start + simple.samples, True)
        _run_changes(simple.plain, simple.scratch, counts[run], out + PLAIN)
        _run_changes(simple.adjusted, simple.scratch, counts[run], out + ADJUSTED)
        simple.prepare()
        drift = 0.0
        for step in range(1, counts[run] + 1):
            drift += simple.changes.at(simple.position + step)
            simple.nominate(out, step, drift, out[PLAIN], out[ADJUSTED])
            (bounds[0], bounds[1]), bounds[2] = simple.bounds(step), math.sqrt(simple.jumps.power)
            out, bounds = out + LANES, bounds + 3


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


def nearest_lags(
    past: Pointer, ages: Pointer, runs: int, oldest: int, decay: float, distances: Pointer, lags: int, out: Pointer
) -> None:
    """For each origin, the two lags at which the series was most like it is there; 0 where there are fewer.

    `past` is newest first, as are the origins' `ages`. A distance is the fading sum of squared differences, and only
    a local minimum counts: the rest are on the slope to one. No analogue ends before the age `oldest`.
    """
    age = oldest
    for run in range(runs):
        while age > ages[run]:
            age -= 1
            for lag in range(0, min(lags, oldest - age), LANES):
                difference = load(past, age + lag) - past[age]
                store(distances, lag, fma(difference, difference, decay * load(distances, lag)))
        best, second, found = math.inf, math.inf, out + 2 * run
        found[0] = found[1] = 0
        for lag in range(2, min(lags, oldest - age - int(2 / (1 - decay))) - 1):  # a younger sum is not yet full
            distance = distances[lag]
            if distance < second and distances[lag - 1] > distance <= distances[lag + 1]:
                second, found[1] = distance, lag
                if distance < best:
                    best, second, found[0], found[1] = distance, best, lag, found[0]


def run_recursions(
    series: Pointer,
    origins: Pointer,
    counts: Pointer,
    runs: int,
    lags: Pointer,
    weights: Pointer,
    size: int,
    out: Pointer,
) -> None:
    """x(k) = weights . x(k - lags), where each origin has `size` lags and weights of its own."""
    for run in range(runs):
        for at in range(counts[run]):
            value = 0.0
            for tap in range(run * size, (run + 1) * size):
                time = at - lags[tap]
                value += weights[tap] * (out[time] if time >= 0 else series[origins[run] + 1 + time])
            out[at] = value
        out = out + counts[run]
