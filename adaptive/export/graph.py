"""A model's network as an ONNX graph, from rows of taps to outputs, both in the user's units."""

import json
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from streams.checks import Floats

from ..kernels.network.recurrent import CEILING, leaks
from ..network import Units
from .diagram import Diagram, rounded

OPSET, IR_VERSION = 13, 7  # old enough for the runtimes of small boards
ACTIVATIONS = {"tanh": "Tanh", "sigmoid": "Sigmoid", "sign": "Sign", "relu": "Relu", "rbf": "Tanh"}


class Nodes:
    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: str | ArrayLike, name: str | None = None, **attributes: Any) -> str:
        """Apply an operator to named tensors and to arrays of constants, and return the name of the result."""
        name = name or f"{operator.lower()}{len(self.nodes)}"
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def port(self, name: str, width: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)), ["n", width])

    def _constant(self, values: ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(rounded(values, self.dtype), f"constant{len(self.constants)}"))
        return self.constants[-1].name


def graph(diagram: Diagram, dtype: str) -> onnx.ModelProto:
    network, nodes = diagram.network, Nodes(dtype)
    shape, units = network.shape, network.units
    *layers, outer, bypass, offsets = shape.split(network.weights)

    inputs, outputs = [nodes.port("rows", shape.given)], [nodes.port("outputs", shape.outputs)]
    row = _scaled(nodes, "rows", units)
    if shape.context:  # one step: the caller carries the context from each row to the next
        inputs.append(nodes.port("context", shape.context))
        outputs.append(nodes.port("next_context", shape.context))
        row = nodes.add("Concat", row, "context", axis=1)
    below = row
    for level, (weights, biases) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
        if level == 0 and shape.radial:
            below = _radial_layer(nodes, below, weights, biases)
        else:
            below = _ridge_layer(nodes, below, weights, biases, shape.activation)
        if level == 0 and shape.context:
            change = nodes.add("Sub", nodes.add("Min", below, CEILING), "context")
            nodes.add("Add", "context", nodes.add("Mul", change, leaks(shape.context)), name="next_context")
    summed = nodes.add("Gemm", row, bypass, offsets, transB=1)
    if shape.hidden:
        summed = nodes.add("Gemm", below, outer, summed, transB=1)
    nodes.add("Add", nodes.add("Mul", summed, units.output_scale), units.output_centre, name="outputs")

    model = helper.make_model(
        helper.make_graph(nodes.nodes, "network", inputs, outputs, nodes.constants),
        doc_string=_description(diagram),
        producer_name="adaptive-streams",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    row_layout = [{"signal": line.name, "channels": line.channels, "lags": line.lags} for line in diagram.lines]
    facts = {"row": row_layout, "horizon": diagram.horizon, "seasons": diagram.seasons}
    facts |= {key: diagram.notes[key] for key in ("inputs", "targets", "rate", "advance") if key in diagram.notes}
    if shape.context:
        facts["context"] = np.array(diagram.context).tolist()
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    return model


def _description(diagram: Diagram) -> str:
    """For whoever has the file and not the manual."""
    parts = [f"{line.channels} channel(s) of {line.name}, each at the lags {line.lags}" for line in diagram.lines]
    return f"The caller keeps the delay lines. Each of `rows` holds {'; then '.join(parts)}."


def _scaled(nodes: Nodes, rows: str, units: Units) -> str:
    """The centre comes off in two parts, so that rounding it loses nothing. A missing input counts as the centre."""
    coarse = rounded(units.input_centre, nodes.dtype)
    centred = nodes.add("Sub", nodes.add("Sub", rows, coarse), units.input_centre - coarse)
    scaled = nodes.add("Mul", centred, units.input_gain)
    return nodes.add("Where", nodes.add("Less", nodes.add("Abs", scaled), np.finfo(nodes.dtype).max), scaled, 0.0)


def _ridge_layer(nodes: Nodes, below: str, weights: Floats, biases: Floats, activation: str) -> str:
    return nodes.add(ACTIVATIONS[activation], nodes.add("Gemm", below, weights, biases, transB=1))


def _radial_layer(nodes: Nodes, below: str, weights: Floats, sharpness: Floats) -> str:
    """exp(-|sharpness * below - weights|²), by way of an array (inputs, rows, units)."""
    columns = nodes.add("Transpose", nodes.add("Add", below, np.zeros((1, 1, 1))), perm=[2, 1, 0])
    offsets = nodes.add("Sub", nodes.add("Mul", columns, sharpness), weights.T[:, None])
    return nodes.add("Exp", nodes.add("Neg", nodes.add("ReduceSumSquare", offsets, axes=[0], keepdims=0)))
