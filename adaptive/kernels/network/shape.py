"""A network's sizes, and the two orders of its weights.

Outside the kernels, weights are one flat vector, in the order of `Shape.blocks`. In memory, a hidden layer is a row
of W's columns for each input and then a row of biases, so that a vector holds eight units. An output is its row of
A, its row of V and its bias. Rows are padded with zeros to whole vectors.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..language.vectors import LANES, padded


@dataclass(frozen=True)
class Shape:
    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: str = "tanh"
    bias: bool = True
    context: int = 0  # how many of the inputs, the last, are a recurrent network's own memory

    @property
    def given(self) -> int:
        """The inputs that come from outside."""
        return self.inputs - self.context

    @property
    def radial(self) -> bool:
        """Whether the first layer's units are Gaussian. In place of biases they have widths."""
        return self.activation == "rbf" and bool(self.hidden)

    @property
    def blocks(self) -> list[tuple[int, ...]]:
        """The shapes of W (units, inputs) and b for each hidden layer, and then of V, A and c."""
        layers = [part for n, m in pairwise((self.inputs, *self.hidden)) for part in ((m, n), (m,))]
        last = self.hidden[-1] if self.hidden else 0
        return [*layers, (self.outputs, last), (self.outputs, self.inputs), (self.outputs,)]

    @property
    def size(self) -> int:
        return sum(math.prod(block) for block in self.blocks)

    def split(self, weights: NDArray[Any]) -> list[NDArray[Any]]:
        """Views of a flat vector as the `blocks`."""
        ends = np.cumsum([math.prod(block) for block in self.blocks])
        return [part.reshape(block) for part, block in zip(np.split(weights, ends[:-1]), self.blocks, strict=True)]

    def trainable(self, bypass: bool = True) -> NDArray[np.bool_]:
        """Which of the flat weights exist."""
        exists = np.ones(self.size, bool)
        *layers, _, linear, offsets = self.split(exists)
        linear[:] = bypass
        for biases in (*layers[3 if self.radial else 1 :: 2], offsets):
            biases[:] = self.bias
        return exists

    def used_inputs(self, free: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which inputs have a path of `free` weights to an output."""
        *layers, outer, bypass, _ = self.split(free)
        used = outer.any(axis=0)
        for matrix in reversed(layers[::2]):
            used = matrix[used].any(axis=0)
        return np.asarray(bypass.any(axis=0) | (used if layers else False))

    @cached_property
    def places(self) -> NDArray[np.int32]:
        """Where each of the flat weights lies in `Layers.weights`."""
        parts, start = [], 0
        for inputs, units in pairwise((self.inputs, *self.hidden)):
            grid = start + np.arange((inputs + 1) * padded(units)).reshape(inputs + 1, -1)
            parts += [grid[:-1, :units].T, grid[-1, :units]]
            start += grid.size
        last, outer = self.blocks[-3][1], padded(self.inputs)
        grid = start + np.arange(self.outputs * (outer + padded(last) + LANES)).reshape(self.outputs, -1)
        parts += [grid[:, outer : outer + last], grid[:, : self.inputs], grid[:, -LANES]]
        return np.concatenate([part.ravel() for part in parts]).astype(np.int32)
