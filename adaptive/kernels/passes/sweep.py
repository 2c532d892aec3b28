"""A network's errors, gradient and Jacobian over the examples of a record.

`samples` is the record, (samples, channels), with the targets in its last channels. An example is the index
of a sample: its targets are there, and its row lies at fixed offsets before them.
"""

from typing import Any, Self

import numpy as np

from ..language.algebra import fill
from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.struct import Fixed, Struct
from ..language.vectors import padded
from ..network.layers import Layers
from ..network.radial import Radial
from ..network.shape import Shape

# JUDGE finds the errors of a run and keeps them. DESCEND adds J' times the kept errors to the gradient.
JUDGE, DESCEND = 1, 2


class Sweep(Struct):
    """The cost is half the squared error. Another cost overrides `judge` and `aim`."""

    net: Layers
    channels: Fixed[int]
    size: Fixed[int]  # of the flat weights
    offsets: Fixed[Pointer]  # of each column of the row, from the example's first channel
    places: Fixed[Pointer]  # of the flat weights in `net.weights`
    row: Pointer
    errors: Pointer
    blame: Pointer  # the errors of the last run, (steps, outputs)
    gradient: Pointer  # laid out like `net.weights`

    @classmethod
    def build(cls, shape: Shape, channels: int, offsets: Pointer, steps: int, **fields: Any) -> Self:
        """For runs of up to `steps` samples."""
        net = (Radial if shape.radial else Layers).build(shape, np.zeros(shape.size))
        return cls(
            net=net,
            channels=channels,
            size=shape.size,
            offsets=offsets,
            places=shape.places,
            row=np.zeros(padded(shape.inputs)),
            errors=np.zeros(shape.outputs),
            blame=np.zeros(steps * shape.outputs),
            gradient=np.zeros(net.size),
            **fields,
        )

    @inline
    def judge(self, targets: Pointer) -> float:
        """After the forward pass: return the cost, and leave its slope to each output in `errors`."""
        cost = 0.0
        for output in range(self.net.outputs):
            self.errors[output] = self.net.output[output] - targets[output]
            cost += 0.5 * self.errors[output] * self.errors[output]
        return cost

    @inline
    def aim(self, output: int) -> None:
        """After the forward pass: leave in `errors` a row of R, where R'R is the cost's Hessian to the outputs."""
        fill(self.errors, 0.0, self.net.outputs)
        self.errors[output] = 1.0

    def measure(self, samples: Pointer, examples: Pointer, count: int, task: int) -> float:
        """Work through one run of examples, and return their cost if they were judged."""
        cost, outputs = 0.0, self.net.outputs
        for k in range(count):
            self.gather(samples, examples[k])
            self.forward()
            if task & JUDGE:
                cost += self.judge(self.targets(samples, examples[k]))
                self.keep_errors(k)
            if task & DESCEND:
                self.send_back(self.blame + k * outputs)
        return cost

    def jacobian(self, samples: Pointer, examples: Pointer, count: int, slopes: Pointer) -> None:
        """Write J, (count * outputs, size), so that J'J is the Gauss-Newton Hessian."""
        outputs = self.net.outputs
        for k in range(count):
            self.gather(samples, examples[k])
            self.forward()
            for output in range(outputs):
                self.differentiate(output)
                self.flatten(self.gradient, slopes + (k * outputs + output) * self.size)

    @inline
    def gather(self, samples: Pointer, example: int) -> None:
        frame, row, offsets = samples + example * self.channels, self.row, self.offsets
        for column in range(self.net.inputs):
            row[column] = frame[offsets[column]]

    @inline
    def targets(self, samples: Pointer, example: int) -> Pointer:
        return samples + ((example + 1) * self.channels - self.net.outputs)

    @kernel
    def forward(self) -> None:
        self.net.forward(self.row)

    @kernel
    def send_back(self, errors: Pointer) -> None:
        self.net.backward(errors)
        self.net.add_gradient(self.gradient, 1.0, self.row, errors)

    @inline
    def keep_errors(self, step: int) -> None:
        for output in range(self.net.outputs):
            self.blame[step * self.net.outputs + output] = self.errors[output]

    @inline
    def differentiate(self, output: int) -> None:
        """Make `gradient` one row of the Jacobian."""
        self.aim(output)
        fill(self.gradient, 0.0, self.net.size)
        self.send_back(self.errors)

    @inline
    def flatten(self, laid_out: Pointer, flat: Pointer) -> None:
        places = self.places
        for at in range(self.size):
            flat[at] = laid_out[places[at]]
