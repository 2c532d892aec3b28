"""The network's forward pass and gradient, written once for every rule and for batch training.

    y = V h + A z + c,    h = f(W z + b), through any number of layers

In memory, a hidden layer is a row of W's columns for each input and then a row of biases, so that a vector
holds eight units. An output is its row of A, its row of V and its bias. Rows are padded with zeros to whole
vectors. Outside the kernels, weights are one vector without padding, in the order of `Shape.blocks`.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .activations import ACTIVATIONS, activate
from .algebra import add_scaled, add_to_rows, combine_rows, dot, fill, products
from .compiler import inline, kernel
from .pointers import Pointer
from .struct import Fixed, Struct, Switch
from .vectors import LANES, Vector, first, fma, lanes_of, load, load_like, padded, splat, store, total, widest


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


class Layer(Struct):
    inputs: Fixed[int]
    units: Fixed[int]
    stride: Switch  # `units`, padded
    weights_at: Switch
    units_at: Switch  # in `activity`, `slope` and `delta`


class Layers(Struct):
    """The plain network. `families.build_layers` picks the class that suits a shape."""

    inputs: Fixed[int]
    context: Fixed[int]
    outputs: Switch
    depth: Switch
    activation: Switch
    one: Fixed[float]  # what the biases multiply: 1, or 0 without them
    size: Fixed[int]  # of `weights`, with the padding
    outputs_at: Fixed[int]  # the first output's weights
    output_stride: Fixed[int]
    outer_at: Fixed[int]  # where V starts among one output's weights
    hidden: Fixed[list[Layer]]
    energy: float  # z.z, a by-product of the forward pass
    output: Pointer
    activity: Pointer
    slope: Pointer
    delta: Pointer
    weights: Pointer

    @classmethod
    def build(cls, shape: Shape, weights: NDArray[Any], dtype: DTypeLike = np.float64) -> Self:
        hidden, weights_at, units_at = [], 0, 0
        for inputs, units in pairwise((shape.inputs, *shape.hidden)):
            stride = padded(units)
            hidden.append(Layer(inputs=inputs, units=units, stride=stride, weights_at=weights_at, units_at=units_at))
            weights_at, units_at = weights_at + (inputs + 1) * stride, units_at + stride
        places = shape.places()
        laid_out = np.zeros(places[-1] + LANES, dtype)
        laid_out[places] = weights
        return cls(
            inputs=shape.inputs,
            context=shape.context,
            outputs=shape.outputs,
            depth=len(hidden),
            activation=ACTIVATIONS.index(shape.activation),
            one=shape.bias,
            size=laid_out.size,
            outputs_at=weights_at,
            output_stride=(laid_out.size - weights_at) // shape.outputs,
            outer_at=padded(shape.inputs),
            hidden=hidden or [Layer()],
            output=np.zeros(shape.outputs, dtype),
            weights=laid_out,
            **{name: np.zeros(units_at, dtype) for name in ("activity", "slope", "delta")},
            **cls.extras(shape, dtype),
        )

    @classmethod
    def extras(cls, shape: Shape, dtype: Any) -> dict[str, Any]:
        """The fields that a family adds."""
        return {}

    def overwrite(self, weights: Pointer) -> None:
        self.weights[:] = weights

    def keep_weights(self) -> None:
        """The weights are worth keeping, so `follow` must not set any afresh."""

    @inline
    def forward(self, row: Pointer) -> Pointer:
        """The outputs for one row of inputs."""
        below, width, wide = row, 0, widest(row)
        for level in range(self.depth):
            layer = self.hidden[level]
            unit = 0
            while unit + lanes_of(wide) <= layer.stride:
                self.feed(layer, unit, below, wide)
                unit += lanes_of(wide)
            if lanes_of(wide) > LANES and unit < layer.stride:
                self.feed(layer, unit, below, splat(0, row))
            below, width = self.activity + layer.units_at, layer.stride
        for output in range(self.outputs):
            weights = self.weights + (self.outputs_at + output * self.output_stride)
            summed, energy = products(weights, row, self.inputs)
            summed += load(weights, self.output_stride - LANES)
            unit = 0
            while unit < width:
                summed = fma(load(weights, self.outer_at + unit), load(below, unit), summed)
                unit += LANES
            self.energy = total(energy)
            self.output[output] = total(summed)
        return self.output

    @inline
    def feed(self, layer: Layer, unit: int, below: Pointer, zeros: Vector) -> None:
        active, slope = self.respond(layer, unit, below, zeros)
        store(self.activity, layer.units_at + unit, active)
        store(self.slope, layer.units_at + unit, slope)

    @inline
    def respond(self, layer: Layer, unit: int, below: Pointer, zeros: Vector) -> tuple[Vector, Vector]:
        """The activity and slope of as many units as `zeros` has lanes."""
        weights = self.weights + layer.weights_at
        biases = load_like(weights, layer.inputs * layer.stride + unit, zeros)
        return activate(self.activation, combine_rows(biases, weights + unit, layer.stride, below, layer.inputs))

    @inline
    def carry(self, context: Pointer, to: Pointer) -> None:
        """After `forward` on a row with this context: write the next row's, in whole vectors."""

    @inline
    def settle(self) -> None:
        """Bring `weights` up to date, before anything but `forward` reads them."""

    @inline
    def follow(self, row: Pointer) -> None:
        """A rule has just learnt from this row, the newest of a stream."""

    @inline
    def backward(self, errors: Pointer) -> float:
        """After `forward`: send `errors`, one for each output, back to the hidden units.

        Returns the squared length of the gradient of errors.y with respect to the weights.
        """
        loudness = 0.0
        for output in range(self.outputs):
            loudness += errors[output] * errors[output]
        power = loudness * (self.energy + self.one)
        for level in range(self.depth - 1, -1, -1):
            layer = self.hidden[level]
            delta = self.delta + layer.units_at
            sent, reach = self.weights + (self.outputs_at + self.outer_at), loudness
            if level < self.depth - 1:
                above = self.hidden[level + 1]
                for unit in range(layer.units):
                    weights = self.weights + (above.weights_at + unit * above.stride)
                    delta[unit] = dot(weights, self.delta + above.units_at, above.stride)
                reach = dot(self.delta + above.units_at, self.delta + above.units_at, above.stride)
            activities = deltas = splat(0, delta)
            unit = 0
            while unit < layer.stride:
                if level < self.depth - 1:
                    blame = load(delta, unit)
                else:
                    blame = errors[0] * load(sent, unit)
                    for output in range(1, self.outputs):
                        blame = fma(errors[output], load(sent, output * self.output_stride + unit), blame)
                blame *= load(self.slope, layer.units_at + unit)
                store(delta, unit, blame)
                active = first(load(self.activity, layer.units_at + unit), layer.units - unit)
                activities, deltas = fma(active, active, activities), fma(blame, blame, deltas)
                unit += LANES
            power += total(fma(activities, reach, deltas * (self.one if level else self.one + self.energy)))
        return power

    @inline
    def add_gradient(self, to: Pointer, step: float, row: Pointer, errors: Pointer) -> None:
        """After `backward`: to += step * the gradient of errors.y. `to` is laid out like the weights."""
        below, width, wide = row, 0, widest(to)
        for level in range(self.depth):
            layer = self.hidden[level]
            unit, delta = 0, self.delta + layer.units_at
            while unit + lanes_of(wide) <= layer.stride:
                self.move_units(to, layer, unit, below, step * load_like(delta, unit, wide))
                unit += lanes_of(wide)
            if lanes_of(wide) > LANES and unit < layer.stride:
                self.move_units(to, layer, unit, below, step * load(delta, unit))
            below, width = self.activity + layer.units_at, layer.units
        for output in range(self.outputs):
            weights = to + (self.outputs_at + output * self.output_stride)
            move, bias = step * errors[output], self.output_stride - LANES
            store(weights, bias, fma(move, first(splat(self.one, to), 1), load(weights, bias)))
            add_scaled(weights, move, row, self.inputs)
            add_scaled(weights + self.outer_at, move, below, width)

    @inline
    def move_units(self, to: Pointer, layer: Layer, unit: int, below: Pointer, move: Vector) -> None:
        """to += move * the slopes of one vector of units' sums to their weights"""
        weights, biases = to + layer.weights_at, layer.inputs * layer.stride + unit
        store(weights, biases, fma(move, self.one, load_like(weights, biases, move)))
        add_to_rows(weights + unit, layer.stride, below, layer.inputs, move)

    @inline
    def input_slope(self, column: int, errors: Pointer) -> float:
        """After `backward`: the slope of errors.y with respect to one input."""
        slope = 0.0
        for output in range(self.outputs):
            slope += errors[output] * self.weights[self.outputs_at + output * self.output_stride + column]
        return slope + self.first_slope(column) if self.depth else slope

    @inline
    def first_slope(self, column: int) -> float:
        """The part of `input_slope` that passes through the hidden units."""
        stride = self.hidden[0].stride
        return dot(self.weights + column * stride, self.delta, stride)

    @kernel
    def gradient(self, to: Pointer, row: Pointer, output: int, errors: Pointer) -> None:
        """After `forward`: to = the gradient of one output. Leaves `errors` at 1 for it and 0 for the rest."""
        fill(errors, 0.0, self.outputs)
        errors[output] = 1.0
        fill(to, 0.0, self.size)
        self.backward(errors)
        self.add_gradient(to, 1.0, row, errors)

    @kernel
    def rescale_inputs(self, weights: Pointer, start: int, stop: int, ratio: float, shift: float) -> None:
        """Rewrite `weights` so that the function stays as it is, where old = ratio * new + shift in these columns."""
        if self.depth:
            self.rescale_first(weights, start, stop, ratio, shift)
        for output in range(self.outputs):
            own = weights + (self.outputs_at + output * self.output_stride)
            for column in range(start, stop):
                own[self.output_stride - LANES] += shift * own[column]
                own[column] *= ratio

    @kernel
    def rescale_first(self, weights: Pointer, start: int, stop: int, ratio: float, shift: float) -> None:
        layer = self.hidden[0]
        for column in range(start, stop):
            for unit in range(layer.units):
                weights[layer.inputs * layer.stride + unit] += shift * weights[column * layer.stride + unit]
                weights[column * layer.stride + unit] *= ratio

    @kernel
    def rescale_output(self, weights: Pointer, output: int, ratio: float, shift: float) -> None:
        """The same, where old output = ratio * new + shift."""
        own = weights + (self.outputs_at + output * self.output_stride)
        own[self.output_stride - LANES] -= shift
        for at in range(self.output_stride):
            own[at] /= ratio
