"""A sweep for a recurrent network: backpropagation through time."""

from typing import Any

import numpy as np

from ..language.algebra import copy, dot, fill
from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.struct import Fixed
from ..language.vectors import LANES, fma, if_positive, load, padded, store
from ..network.recurrent import CEILING, SETTLING, average, leaks
from ..network.shape import Shape
from .free_run import BOUND
from .sweep import DESCEND, JUDGE, Sweep

FADED = 1e-4  # a row of the Jacobian goes back in time until its slopes have lost this much of their power
TINY = 1e-100  # adding and removing it flushes subnormal numbers, which are slow


class TimeSweep(Sweep):
    """Each call is one run. It starts from an empty context, `SETTLING` samples before its first example.

    Before a recording begins, the taps are at rest. From the first example on, any that are fed back take the
    network's own outputs, as in `FreeSweep`. `net` is a plain network, on the row with its context.
    """

    origins: Fixed[Pointer]  # the first sample of each recording that has a full row, and then a sentinel
    taps: Fixed[int]  # that are fed back: the last columns before the context
    lags: Fixed[Pointer]  # of each
    sources: Fixed[Pointer]  # the output that feeds each
    longest: Fixed[int]  # of `lags`
    row_size: Fixed[int]  # a frame is a row, and the activity and slope of every unit
    units: Fixed[int]
    leaks: Fixed[Pointer]
    start: int  # the run's first sample
    frames: Pointer  # one for each step
    trail: Pointer  # the outputs, (steps, outputs)
    owed: Pointer  # slopes with respect to them that are yet to be sent back
    pull: Pointer  # the slope with respect to the context

    @staticmethod
    def fields(shape: Shape, fed: list[list[int]], origins: Pointer, steps: int) -> dict[str, Any]:
        """What `build` needs for runs of up to `steps` samples. `fed` lists the taps of each target."""
        steps += SETTLING
        lags = np.array([lag for own in fed for lag in own], np.int32)
        row_size, units, stride = padded(shape.inputs) + LANES, sum(map(padded, shape.hidden)), padded(shape.context)
        return {
            "origins": np.append(origins, np.iinfo(np.int64).max),
            "taps": lags.size,
            "lags": lags,
            "sources": np.repeat(np.arange(len(fed), dtype=np.int32), list(map(len, fed))),
            "longest": lags.max(initial=0),
            "row_size": row_size,
            "units": units,
            "leaks": np.pad(leaks(shape.context), (0, stride - shape.context)),
            "frames": np.zeros((steps + 1, row_size + 2 * units)),
            "trail": np.zeros(steps * shape.outputs),
            "owed": np.zeros(steps * shape.outputs),
            "pull": np.zeros(stride),
        }

    def measure(self, samples: Pointer, examples: Pointer, count: int, task: int) -> float:
        self.play(samples, examples[0], examples[count - 1])
        cost, outputs = 0.0, self.net.outputs
        for k in range(count):
            at = (examples[k] - self.start) * outputs
            for output in range(outputs):
                if task & JUDGE:
                    error = self.trail[at + output] - self.targets(samples, examples[k])[output]
                    self.blame[k * outputs + output] = error
                    cost += 0.5 * error * error
                if task & DESCEND:
                    self.owed[at + output] = self.blame[k * outputs + output]
        if task & DESCEND:
            self.retrace(examples[count - 1] - self.start, 0)
        return cost

    def sketch(
        self, samples: Pointer, examples: Pointer, count: int, group: int, signs: Pointer, slopes: Pointer
    ) -> int:
        """For each `group` of examples and each output, write the sum of their rows of J, each times its sign.

        A row costs a walk back through the network's memory, and a sum of neighbours costs little more.
        Returns the steps walked.
        """
        self.play(samples, examples[0], examples[count - 1])
        outputs, walked = self.net.outputs, count + SETTLING
        for first in range(0, count, group):
            stop = min(first + group, count)
            for output in range(outputs):
                for k in range(first, stop):
                    self.owed[(examples[k] - self.start) * outputs + output] = signs[k]
                fill(self.gradient, 0.0, self.net.size)
                walked += self.retrace(examples[stop - 1] - self.start, examples[first] - self.start)
                self.flatten(self.gradient, slopes + (first // group * outputs + output) * self.size)
        return walked

    @kernel
    def play(self, samples: Pointer, first: int, last: int) -> None:
        net, recording = self.net, 0
        while self.origins[recording + 1] <= first:
            recording += 1
        self.start, given = first - SETTLING, net.inputs - net.context
        for step in range(last - self.start + 1):
            row, sample = self.frame(step), self.start + step
            if sample < self.origins[recording]:
                fill(row, 0.0, given)
            else:
                for column in range(given):
                    row[column] = samples[sample * self.channels + self.offsets[column]]
            for tap in range(self.taps):
                if step - self.lags[tap] >= SETTLING:
                    fed = self.trail[(step - self.lags[tap]) * net.outputs + self.sources[tap]]
                    row[given - self.taps + tap] = max(-BOUND, min(BOUND, fed))
            outputs = net.forward(row)
            for output in range(net.outputs):
                self.trail[step * net.outputs + output] = outputs[output]
            for unit in range(0, net.context, LANES):
                context = average(load(row, given + unit), load(net.activity, unit), load(self.leaks, unit))
                store(self.frame(step + 1), given + unit, context)
            copy(row + self.row_size, net.activity, self.units)
            copy(row + (self.row_size + self.units), net.slope, self.units)

    @kernel
    def retrace(self, last: int, first: int) -> int:
        """Send `owed` back into `gradient`, from step `last` to step `first`, and on until it fades. Counts steps."""
        net, errors, pull = self.net, self.errors, self.pull
        given, peak, faint = net.inputs - net.context, 0.0, 0
        fill(pull, 0.0, net.context)
        for step in range(last, -1, -1):
            row, power = self.frame(step), 0.0
            for output in range(net.outputs):
                errors[output], self.owed[step * net.outputs + output] = self.owed[step * net.outputs + output], 0.0
                power += errors[output] ** 2
            copy(net.activity, row + self.row_size, self.units)
            copy(net.slope, row + (self.row_size + self.units), self.units)
            net.backward(errors)
            for unit in range(0, net.context, LANES):
                leak, pulled = load(self.leaks, unit), load(pull, unit)
                slope = if_positive(CEILING - load(net.activity, unit), load(net.slope, unit), 0.0)
                store(net.delta, unit, fma(leak * pulled, slope, load(net.delta, unit)))
                store(pull, unit, fma(-leak, pulled, pulled) + TINY - TINY)
            net.add_gradient(self.gradient, 1.0, row, errors)
            for unit in range(net.context):
                pull[unit] += net.input_slope(given + unit, errors)
            for tap in range(self.taps):
                if step - self.lags[tap] >= SETTLING:
                    at = (step - self.lags[tap]) * net.outputs + self.sources[tap]
                    self.owed[at] += net.input_slope(given - self.taps + tap, errors)

            power += dot(net.delta, net.delta, net.context) + dot(pull, pull, net.context) / 64
            peak = max(peak, power)
            faint = faint + 1 if step < first and power <= FADED * peak else 0
            if faint > self.longest:
                unpaid = min(step, self.longest) * net.outputs
                fill(self.owed + (step * net.outputs - unpaid), 0.0, unpaid)
                return last - step
        return last

    @inline
    def frame(self, step: int) -> Pointer:
        return self.frames + step * (self.row_size + 2 * self.units)
