"""A first layer whose update waits for the next forward pass, so that a sample crosses its weights once.

The arithmetic is the same either way, to the bit.
"""

from typing import Any

import numpy as np

from .activations import activate
from .algebra import add_to_rows, copy, move_and_combine_rows
from .compiler import inline, kernel
from .layers import Layer, Layers
from .pointers import Pointer
from .shape import Shape
from .vectors import LANES, Vector, fma, load, load_like, padded, store

_forward, _respond = Layers.forward, Layers.respond
_add_gradient, _move_units = Layers.add_gradient, Layers.move_units


class Deferred(Layers):
    """For a rule that adds the gradient straight to the weights, and runs a forward pass between updates."""

    waiting: int  # whether the weights are still to gain moves * last_row
    moves: Pointer
    last_row: Pointer

    @classmethod
    def extras(cls, shape: Shape, dtype: Any) -> dict[str, Any]:
        return {"moves": np.zeros(padded(shape.hidden[0]), dtype), "last_row": np.zeros(padded(shape.inputs), dtype)}

    def overwrite(self, weights: Pointer) -> None:
        self.weights[:], self.waiting = weights, 0

    @inline
    def forward(self, row: Pointer) -> Pointer:
        outputs = _forward(self, row)
        self.waiting = 0
        return outputs

    @inline
    def respond(self, layer: Layer, unit: int, below: Pointer, zeros: Vector) -> tuple[Vector, Vector]:
        if layer.weights_at or not self.waiting:
            return _respond(self, layer, unit, below, zeros)
        weights, move = self.weights + unit, load_like(self.moves, unit, zeros)
        biases = load_like(weights, layer.inputs * layer.stride, zeros)
        summed = move_and_combine_rows(biases, weights, layer.stride, below, layer.inputs, True, self.last_row, move)
        return activate(self.activation, summed)

    @inline
    def add_gradient(self, to: Pointer, step: float, row: Pointer, errors: Pointer) -> None:
        copy(self.last_row, row, self.inputs)
        _add_gradient(self, to, step, row, errors)
        self.waiting = 1

    @inline
    def move_units(self, to: Pointer, layer: Layer, unit: int, below: Pointer, move: Vector) -> None:
        if layer.weights_at:
            _move_units(self, to, layer, unit, below, move)
        else:
            biases = layer.inputs * layer.stride + unit
            store(to, biases, fma(move, self.one, load_like(to, biases, move)))
            store(self.moves, unit, move)

    @kernel
    def settle(self) -> None:
        stride = self.hidden[0].stride
        for unit in range(0, stride if self.waiting else 0, LANES):
            add_to_rows(self.weights + unit, stride, self.last_row, self.inputs, load(self.moves, unit))
        self.waiting = 0
