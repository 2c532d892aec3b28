"""A model as one C99 header: delay lines, scaling and network, with no allocation and only standard headers."""

import math

import numpy as np

from streams.checks import Floats

from ..description import Description
from ..kernels.loops.scaling import HUGE
from ..kernels.network.recurrent import CEILING
from .combination import combine
from .lines import Line, lines_of
from .source import Source, harmless, identifier, indented, loop

ACTIVATIONS = {
    "tanh": "{tanh}(sum)",
    "sigmoid": "(1 + {tanh}(sum / 2)) / 2",
    "sign": "($_real)((sum > 0) - (sum < 0))",
    "relu": "sum > 0 ? sum : 0",
    "rbf": "{tanh}(sum)",  # above the first layer
}
MACROS = f"""\
/* A sample of this size counts as missing. On some chips a double has only 32 bits. */
#if DBL_MAX_10_EXP > {math.log10(HUGE):.0f}
#define $_HUGE {HUGE}
#else
#define $_HUGE DBL_MAX
#endif

/* Where the constant tables are kept. An AVR would copy them to RAM, but GNU C can leave them in flash. */
#ifndef $_STORAGE
#if defined __FLASH && !defined __STRICT_ANSI__ && !defined __cplusplus
#define $_STORAGE __flash
#else
#define $_STORAGE
#endif
#endif"""


def header(model: Description, name: str, dtype: str, cancels: bool) -> str:
    """`cancels` says that the model's estimate is a noise, which the caller is to subtract."""
    source = Source(dtype)
    used = np.vstack([free for block, free in model.free.items() if block in ("A", "W1")]).any(axis=0)
    radial = model.activation == "rbf" and bool(model.hidden)  # a distance depends on every tap, whatever the weights
    lines = [line.keeping(np.asarray(used | radial)) for line in lines_of(model)]

    gather: list[str] = []
    columns: list[int] = []
    for line in lines:
        _delay_line(source, line, model)
        gather.append(_taps(source, line, len(columns)))
        columns += line.columns.ravel().tolist()
    columns += range(model.sizes[0], model.sizes[0] + model.context.size)
    source.fields.append(f"$_real row[{len(columns)}];")
    body = gather + _network(source, model, columns) + _context(source, model, len(columns))
    source.function("The network's answer to what the lines hold.", "void $_answer($_state *s, double *out)", body)
    (_prediction if model.horizon else _identification)(source, model)
    source.function("Start a recording: empty the delay lines.", "void $_init($_state *s)", source.starts)

    parts = [
        _preface(model, cancels),
        "#ifndef $_INCLUDED\n#define $_INCLUDED",
        "#include <float.h>\n#include <math.h>",
        MACROS,
        f"typedef {'float' if dtype == 'float32' else 'double'} $_real; /* of the network; centring is in double */",
        f"typedef struct {{\n{indented(source.fields)}\n}} $_state;",
        "\n".join(source.tables),
        *source.functions,
        "#endif\n",
    ]
    return "\n\n".join(parts).replace("$", identifier(name))


def _preface(model: Description, cancels: bool) -> str:
    sizes = "-".join(map(str, model.sizes))
    facts = [f"A frozen {sizes} network, written by adaptive-streams. Call $_init once, then $_step for each sample."]
    known = {"Inputs": ", ".join(model.input_names), "Targets": ", ".join(model.target_names), "Rate": model.rate}
    facts += [f"{key}: {harmless(value)}" for key, value in known.items() if value]
    if not model.horizon and (delay := min(model.lags[0])):
        facts.append(f"The newest input that it uses is {delay} sample{'s' * (delay > 1)} old: that is its latency.")
    if model.delay < 0:
        facts.append(f"The target led the input: each result is for the time {-model.delay} samples earlier.")
    if cancels:
        facts.append("The result is the noise: subtract it from the noisy signal.")
    return "/* " + "\n * ".join(facts) + "\n */"


def _delay_line(source: Source, line: Line, model: Description) -> None:
    """A ring of scaled samples for each channel. The centre comes off first, so that a large offset costs nothing."""
    name, span, units = line.name, line.span, model.units
    centre, gain = units.input_centre[line.columns[:, 0]], units.input_gain[line.columns[:, 0]]
    scaled = f"(value[c] - {source.table(f'{name}_centre', centre, 'double')}[c])"
    scaled += f" * {source.table(f'{name}_gain', gain, 'double')}[c]"
    rest = source.table(f"{name}_rest", (_rest(model, line) - centre) * gain)
    source.fields += [f"$_real {name}[{line.channels}][{span}];", f"long {name}_head;"]
    source.starts += [
        f"s->{name}_head = 0;",
        loop("c", line.channels, loop("k", span, f"s->{name}[c][k] = {rest}[c];")),
    ]

    bare = model.kind == "Network"
    stand_in, meaning = ("0", "is the centre") if bare else (f"s->{name}[c][was]", "repeats the one before")
    put = f"s->{name}[c][s->{name}_head] = fabs(value[c]) < $_HUGE ? ($_real)({scaled}) : {stand_in};"
    source.function(
        f"Put a sample of {name} in its line. A missing value {meaning}.",
        f"void $_push_{name}($_state *s, const double *value)",
        [
            f"long was = s->{name}_head;",
            f"s->{name}_head = (was + {span - 1}) % {span};",
            loop("c", line.channels, put),
        ],
    )


def _rest(model: Description, line: Line) -> Floats:
    """What each channel holds while the line is empty."""
    return (model.units.input_centre if model.rest is None else model.rest)[line.columns[:, 0]]


def _taps(source: Source, line: Line, start: int) -> str:
    name, span, taps = line.name, line.span, len(line.lags)
    return loop(
        "k",
        taps,
        f"long at = s->{name}_head + {source.table(f'{name}_age', line.ages, 'long')}[k];",
        f"if (at >= {span}) at -= {span};",
        loop("c", line.channels, f"s->row[{start} + c * {taps} + k] = s->{name}[c][at];"),
    )


def _network(source: Source, model: Description, columns: list[int]) -> list[str]:
    """Statements that take `s->row`, which holds these of the network's columns, to `out`."""
    outer, bypass, offsets = (model.weights[block] for block in "VAc")
    statements, below = [], "s->row"
    for level, (weights, biases) in enumerate(model.layers, 1):
        weights = weights[:, columns] if level == 1 else weights
        if level == 1 and model.activation == "rbf":
            statements += _radial_layer(source, "h1", below, weights, biases)
        else:
            statements += _ridge_layer(source, f"h{level}", below, weights, biases, model.activation)
        below = f"h{level}"
    terms = _products(source, "outer", outer, below) + _products(source, "bypass", bypass[:, columns], "s->row")
    centre = source.table("out_centre", model.units.output_centre, "double")
    scale = source.table("out_scale", model.units.output_scale, "double")
    start = f"$_real sum = {source.table('out_bias', offsets)}[i];"
    statements.append(loop("i", len(offsets), start, *terms, f"out[i] = {centre}[i] + {scale}[i] * (double)sum;"))
    return statements


def _context(source: Source, model: Description, columns: int) -> list[str]:
    """A recurrent network's row ends with running averages of its first layer."""
    units = model.context.size
    if not units:
        return []
    context, leak = f"s->row[{columns - units} + i]", source.table("leak", model.leaks)
    source.starts.append(loop("i", units, f"{context} = {source.table('rest', model.context)}[i];"))
    return [loop("i", units, f"{context} += {leak}[i] * ((h1[i] < {CEILING:g} ? h1[i] : {CEILING:g}) - {context});")]


def _radial_layer(source: Source, name: str, below: str, weights: Floats, sharpness: Floats) -> list[str]:
    """name = exp(-|sharpness * below - weights|²)"""
    offset = f"{source.table(f'{name}_sharpness', sharpness)}[i] * {below}[j]"
    offset += f" - {source.table(f'{name}_weights', weights)}[i][j]"
    squares = loop("j", weights.shape[1], f"$_real offset = {offset};", "sum += offset * offset;")
    active = f"{name}[i] = {source.maths('exp')}(-sum);"
    return [f"$_real {name}[{len(weights)}];", loop("i", len(weights), "$_real sum = 0;", squares, active)]


def _ridge_layer(source: Source, name: str, below: str, weights: Floats, biases: Floats, activation: str) -> list[str]:
    """name = f(weights below + biases)"""
    start = f"$_real sum = {source.table(f'{name}_bias', biases)}[i];"
    active = ACTIVATIONS[activation].format(tanh=source.maths("tanh"))
    products = _products(source, f"{name}_weights", weights, below)
    return [f"$_real {name}[{len(biases)}];", loop("i", len(biases), start, *products, f"{name}[i] = {active};")]


def _products(source: Source, name: str, matrix: Floats, vector: str) -> list[str]:
    """sum += matrix[i] . vector"""
    if not matrix.size:
        return []
    return [loop("j", matrix.shape[1], f"sum += {source.table(name, matrix)}[i][j] * {vector}[j];")]


def _identification(source: Source, model: Description) -> None:
    inputs, *feedback = lines_of(model)
    body = ["$_push_x(s, &x);" if inputs.channels == 1 else "$_push_x(s, x);", "$_answer(s, out);"]
    comment = "The output for one row." if model.kind == "Network" else "The estimate of y(k), from x(k) and the past."
    for line in feedback:
        body.append("$_push_y(s, out);")
        comment += " Its own estimates fill the feedback taps."
        source.function(
            "Optional, after a step: put the measured y(k) in the feedback taps, in place of the estimate.",
            f"void $_measure($_state *s, {_parameter('y', line.channels)})",
            _measurement(line),
        )
    _step(source, comment, {"x": inputs.channels}, model.sizes[-1], body)


def _measurement(line: Line) -> list[str]:
    value = "y" if line.channels == 1 else "y[c]"
    put = f"if (fabs({value}) < $_HUGE) s->y[c][s->y_head] = ($_real)(({value} - $_y_centre[c]) * $_y_gain[c]);"
    return [loop("c", line.channels, put)]


def _prediction(source: Source, model: Description) -> None:
    *side, series = lines_of(model)
    known = side[0].channels - 2 * len(model.seasons) if side else 0
    body = _side_inputs(source, model, known) if side else []
    body += _series(source, model, series)
    body += [f"s->phase[{at}] = (s->phase[{at}] + 1) % {period};" for at, period in enumerate(model.seasons)]
    comment = f"Take x(k), and forecast x(k+{model.horizon})." + " The known inputs are for that time." * bool(known)
    _step(source, comment, {"x": series.channels, "known": known}, series.channels, body)


def _side_inputs(source: Source, model: Description, known: int) -> list[str]:
    """The known inputs, and then a sine and a cosine of each season's phase."""
    values = ["known"] if known == 1 else [f"known[{channel}]" for channel in range(known)]
    settings = []
    for number, period in enumerate(model.seasons):
        phase = f"s->phase[{number}]"
        values += [f"{wave}({2 * math.pi / period!r} * (double){phase})" for wave in ("sin", "cos")]
        settings.append(f"{phase} = (long)((k + {model.horizon}) % {period});")
    if model.seasons:
        source.fields.append(f"long phase[{len(model.seasons)}];")
        source.starts.append("$_set_clock(s, 0);")
        comment = "Say that the next sample is number k, counted like those of the training record, from 0."
        source.function(comment, "void $_set_clock($_state *s, unsigned long long k)", settings)
    listed = indented([f"{value}," for value in values])
    return [f"const double side[{len(values)}] = {{\n{listed}\n}};", "$_push_known(s, side);"]


def _series(source: Source, model: Description, line: Line) -> list[str]:
    """As in the library, the forecast that falls due stands in for a missing sample, within a plausible range."""
    assert model.target_range is not None and model.last is not None
    horizon, channels, (least, most) = model.horizon, line.channels, model.target_range
    sample = "x" if channels == 1 else "x[c]"
    least, most = (np.where(least <= most, end, _rest(model, line)) for end in (least, most))
    low, high = source.table("low", 2 * least - most, "double"), source.table("high", 2 * most - least, "double")
    source.fields += [f"double issued[{horizon}][{channels}], last[{channels}];", "long due, pending;"]
    source.starts += ["s->due = s->pending = 0;"]
    source.starts += [loop("c", channels, f"s->last[c] = {source.table('last', model.last, 'double')}[c];")]
    return [
        f"double taken[{channels}];",
        loop(
            "c",
            channels,
            f"double expected = s->pending == {horizon} ? s->issued[s->due][c] : s->last[c];",
            f"if (fabs({sample}) < $_HUGE) taken[c] = s->last[c] = {sample};",
            f"else taken[c] = fmax({low}[c], fmin({high}[c], expected));",
        ),
        "$_push_x(s, taken);",
        "$_answer(s, out);",
        *combine(source, model),
        loop("c", channels, "s->issued[s->due][c] = out[c];"),
        f"s->due = (s->due + 1) % {horizon};",
        f"s->pending += s->pending < {horizon};",
    ]


def _step(source: Source, comment: str, arguments: dict[str, int], outputs: int, body: list[str]) -> None:
    """One channel is passed, or returned, as a number; several as an array."""
    parameters = ", ".join(_parameter(name, channels) for name, channels in arguments.items() if channels)
    if outputs == 1:
        body = ["double out[1];", *body, "return out[0];"]
        source.function(comment, f"double $_step($_state *s, {parameters})", body)
    else:
        source.function(comment, f"void $_step($_state *s, {parameters}, double out[{outputs}])", body)


def _parameter(name: str, channels: int) -> str:
    return f"double {name}" if channels == 1 else f"const double {name}[{channels}]"
