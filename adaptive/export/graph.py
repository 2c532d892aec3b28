"""A model's network as an ONNX graph, from rows of taps to outputs, both in the user's units."""

import json
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from streams.checks import Floats

from ..description import Description, Units
from ..kernels.network.recurrent import CEILING
from .lines import Line, lines_of
from .source import rounded

OPSET, IR_VERSION = 13, 7  # old enough for the runtimes of small boards
ACTIVATIONS = {"tanh": "Tanh", "sigmoid": "Sigmoid", "sign": "Sign", "relu": "Relu", "rbf": "Tanh"}


class Nodes:
    def __init__(self, dtype: str) -> None:
        self.dtype, self.kind = dtype, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: str | ArrayLike, name: str | None = None, **attributes: Any) -> str:
        """Apply an operator to named tensors and to arrays of constants, and return the name of the result."""
        name = name or f"{operator.lower()}{len(self.nodes)}"
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def port(self, name: str, width: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, self.kind, ["n", width])

    def columns(self, columns: ArrayLike, of: str = "rows") -> str:
        indices = self.add("Constant", value=numpy_helper.from_array(np.asarray(columns, np.int64)))
        return self.add("Gather", of, indices, axis=1)

    def _constant(self, values: ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(rounded(values, self.dtype), f"table{len(self.constants)}"))
        return self.constants[-1].name


def graph(model: Description, dtype: str) -> onnx.ModelProto:
    nodes, weights, units, context = Nodes(dtype), model.weights, model.units, model.context.size
    lines = _lines(model)
    inputs = [nodes.port("rows", sum(line.columns.size for line in lines))]
    outputs, row = [nodes.port("outputs", model.sizes[-1])], "rows"
    if model.combinations:  # the network's taps come first in each channel
        own = zip(lines, lines_of(model), strict=True)
        row = nodes.columns(np.concatenate([line.columns[:, : len(taps.lags)] for line, taps in own], axis=None))
    row = _scaled(nodes, row, units)
    if context:  # one step: the caller carries the context from each row to the next
        inputs.append(nodes.port("context", context))
        outputs.append(nodes.port("next_context", context))
        row = nodes.add("Concat", row, "context", axis=1)
    below = row
    for level, layer in enumerate(model.layers):
        if level == 0 and model.activation == "rbf":
            below = _radial_layer(nodes, below, *layer)
        else:
            below = nodes.add(ACTIVATIONS[model.activation], nodes.add("Gemm", below, *layer, transB=1))
        if level == 0 and context:
            change = nodes.add("Sub", nodes.add("Min", below, CEILING), "context")
            nodes.add("Add", "context", nodes.add("Mul", change, model.leaks), name="next_context")
    summed = nodes.add("Gemm", row, weights["A"], weights["c"], transB=1)
    if model.hidden:
        summed = nodes.add("Gemm", below, weights["V"], summed, transB=1)
    summed = nodes.add("Add", nodes.add("Mul", summed, units.output_scale), units.output_centre)
    series = [_combined(nodes, model, lines, summed, output) for output in range(len(model.combinations))]
    nodes.add("Concat", *series or [summed], axis=1, name="outputs")

    parts = [f"{line.channels} channel(s) of {line.name}, each at the lags {line.lags}" for line in lines]
    result = helper.make_model(
        helper.make_graph(nodes.nodes, "network", inputs, outputs, nodes.constants),
        doc_string=f"The caller keeps the delay lines. Each of `rows` holds {'; then '.join(parts)}.",
        producer_name="adaptive-streams",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    helper.set_model_props(result, {key: json.dumps(value) for key, value in _metadata(model).items()})
    return result


def _lines(model: Description) -> list[Line]:
    """The network's, with any further lags of the series that a combination needs."""
    further = model.combinations[0].lags if model.combinations else []
    return lines_of(replace(model, target_lags=[list(dict.fromkeys(own + further)) for own in model.target_lags]))


def _combined(nodes: Nodes, model: Description, lines: list[Line], network: str, output: int) -> str:
    """One series' `Combination`. The taps are taken from the newest, so that an offset loses nothing."""
    own, line, add, largest = model.combinations[output], lines[-1], nodes.add, np.finfo(nodes.dtype).max

    def seasonal(tables: list[Floats]) -> Any:
        terms = (add("Gather", table, _phase(nodes, model, len(table))) for table in tables)
        return reduce(partial(add, "Add"), terms) if model.seasons else tables[0]

    taps = nodes.columns(line.columns[output, [line.lags.index(lag) for lag in own.lags]])
    taps = add("Where", add("Less", add("Abs", taps), largest), taps, model.units.output_centre[output])
    newest = nodes.columns([0], taps)
    change = add("Add", add("MatMul", add("Sub", taps, newest), own.weights[:, None]), seasonal(own.drifts))
    mixed = linear = add("Add", newest, change)
    for share, other in zip(own.shares, (nodes.columns([output], network), seasonal(own.means)), strict=True):
        mixed = add("Add", mixed, add("Mul", add("Sub", other, linear), share))
    least = add("Min", add("ReduceMin", taps, axes=[1]), own.seen[0])
    most = add("Max", add("ReduceMax", taps, axes=[1]), own.seen[1])
    strange = add("Or", add("Less", least, own.familiar[0]), add("Greater", most, own.familiar[1]))
    forecast, width = add("Where", strange, linear, mixed), add("Sub", most, least)
    for side, (end, keep, sign) in enumerate([(least, "Max", -1), (most, "Min", 1)]):
        bound = add("Add", end, add("Mul", width, sign * own.margins[side]))
        bound = add("Where", add("Equal", end, own.seen[side]), end, bound) if own.rests[side] else bound
        forecast = add(keep, forecast, bound)
    return forecast


def _phase(nodes: Nodes, model: Description, period: int) -> str:
    """That of a season, as a whole number, from its sine and cosine in the row."""
    add, first = nodes.add, len(model.input_lags) - 2 * (len(model.seasons) - model.seasons.index(period))
    sine, cosine, kind = nodes.columns([first]), nodes.columns([first + 1]), nodes.kind
    angle = add("Atan", add("Cast", add("Div", sine, cosine), to=onnx.TensorProto.FLOAT))  # runtimes lack a double one
    angle = add("Add", add("Cast", angle, to=kind), add("Where", add("Less", cosine, 0.0), np.pi, 0.0))
    # It is from a quarter turn below 0, and a negative index counts from the end.
    return add("Cast", add("Round", add("Mul", angle, period / (2 * np.pi))), to=onnx.TensorProto.INT64)


def _metadata(model: Description) -> dict[str, Any]:
    row = [{"signal": line.name, "channels": line.channels, "lags": line.lags} for line in _lines(model)]
    optional: dict[str, Any] = {"inputs": model.input_names, "targets": model.target_names, "rate": model.rate}
    optional |= {"advance": max(-model.delay, 0), "context": model.context.tolist()}
    given = {key: value for key, value in optional.items() if value}
    return {"row": row, "horizon": model.horizon, "seasons": model.seasons, **given}


def _scaled(nodes: Nodes, rows: str, units: Units) -> str:
    """The centre comes off in two parts, so that rounding it loses nothing. A missing input counts as the centre."""
    coarse = rounded(units.input_centre, nodes.dtype)
    centred = nodes.add("Sub", nodes.add("Sub", rows, coarse), units.input_centre - coarse)
    scaled = nodes.add("Mul", centred, units.input_gain)
    return nodes.add("Where", nodes.add("Less", nodes.add("Abs", scaled), np.finfo(nodes.dtype).max), scaled, 0.0)


def _radial_layer(nodes: Nodes, below: str, weights: Floats, sharpness: Floats) -> str:
    """exp(-|sharpness * below - weights|²), by way of an array (inputs, rows, units)."""
    columns = nodes.add("Transpose", nodes.add("Add", below, np.zeros((1, 1, 1))), perm=[2, 1, 0])
    offsets = nodes.add("Sub", nodes.add("Mul", columns, sharpness), weights.T[:, None])
    return nodes.add("Exp", nodes.add("Neg", nodes.add("ReduceSumSquare", offsets, axes=[0], keepdims=0)))
