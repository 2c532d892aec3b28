"""A sweep in which the taps of the targets take the network's own outputs, and slopes run through them."""

from typing import Any

import numpy as np

from ..language.algebra import add_scaled, copy, fill
from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.struct import Fixed
from ..network.layers import Layers
from ..network.shape import Shape
from .sweep import DESCEND, JUDGE, Sweep

BOUND = 1e3  # on an output that is fed back, in scaled units: a run that diverges still has a finite cost


class FreeSweep(Sweep):
    """Each call is one run, from its first example to its last. Before the first, the taps hold measured values.

    The run passes over any samples between the examples, and counts no error there.
    """

    taps: Fixed[int]  # that are fed back: the last columns of the row
    lags: Fixed[Pointer]  # of each
    sources: Fixed[Pointer]  # the output that feeds each
    depth: Fixed[int]  # of `ring`
    trail: Pointer  # the outputs of the run, (steps, outputs)
    ring: Pointer  # the slopes of the latest outputs, (depth, outputs, net.size)

    @staticmethod
    def fields(shape: Shape, lags: list[list[int]], steps: int) -> dict[str, Any]:
        """What `build` needs for runs of up to `steps` samples, where `lags` lists the taps of each target."""
        flat = np.concatenate(lags).astype(np.int32)
        depth = min(flat.max(), steps) + 1
        return {
            "taps": flat.size,
            "lags": flat,
            "sources": np.repeat(np.arange(shape.outputs, dtype=np.int32), list(map(len, lags))),
            "depth": depth,
            "trail": np.zeros(steps * shape.outputs),
            "ring": np.zeros(depth * shape.outputs * Layers.build(shape, np.zeros(shape.size)).size),
        }

    def measure(self, samples: Pointer, examples: Pointer, count: int, task: int) -> float:
        """The gradient goes backwards through time, which costs two more passes whatever the feedback."""
        outputs, start = self.net.outputs, examples[0]
        steps, cost, due = examples[count - 1] - start + 1, 0.0, 0
        fill(self.blame, 0.0, steps * outputs if task & JUDGE else 0)
        for step in range(steps):
            self.advance(samples, start, step)
            if task & JUDGE and start + step == examples[due]:
                cost += self.judge(self.targets(samples, start + step))
                self.keep_errors(step)
                due += 1
        for step in range(steps - 1 if task & DESCEND else -1, -1, -1):
            errors = self.blame + step * outputs
            self.advance(samples, start, step)
            self.send_back(errors)
            for tap in range(self.taps):
                if self.lags[tap] <= step:
                    self.blame[(step - self.lags[tap]) * outputs + self.sources[tap]] += self.tap_slope(tap, errors)
        return cost

    def jacobian_from(self, samples: Pointer, start: int, examples: Pointer, count: int, slopes: Pointer) -> None:
        """`jacobian`, for some examples of the run that begins at `start`."""
        outputs, size, due = self.net.outputs, self.net.size, 0
        for step in range(examples[count - 1] - start + 1):
            self.advance(samples, start, step)
            for output in range(outputs):
                self.differentiate(output)
                for tap in range(self.taps):
                    if self.lags[tap] <= step:
                        earlier = self.slopes_of(step - self.lags[tap], self.sources[tap])
                        add_scaled(self.gradient, self.tap_slope(tap, self.errors), earlier, size)
                copy(self.slopes_of(step, output), self.gradient, size)
                if start + step == examples[due]:
                    self.flatten(self.gradient, slopes + (due * outputs + output) * self.size)
            due += start + step == examples[due]

    @kernel
    def advance(self, samples: Pointer, start: int, step: int) -> None:
        outputs, fed = self.net.outputs, self.row + (self.net.inputs - self.taps)
        self.gather(samples, start + step)
        for tap in range(self.taps):
            if self.lags[tap] <= step:
                fed[tap] = self.trail[(step - self.lags[tap]) * outputs + self.sources[tap]]
        self.forward()
        for output in range(outputs):
            self.trail[step * outputs + output] = max(-BOUND, min(BOUND, self.net.output[output]))

    @inline
    def tap_slope(self, tap: int, errors: Pointer) -> float:
        return self.net.input_slope(self.net.inputs - self.taps + tap, errors)

    @inline
    def slopes_of(self, step: int, output: int) -> Pointer:
        return self.ring + (step % self.depth * self.net.outputs + output) * self.net.size
