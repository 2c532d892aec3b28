"""`adaptive export`: write a saved model, frozen, as a C header or an ONNX file."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import adaptive
from adaptive.cli.console import say
from adaptive.cli.options import check_output


def export(
    model: str,
    /,
    output: Annotated[str, Parameter(alias="-o")],
    *,
    precision: Literal["single", "double"] | None = None,
    member: int | None = None,
) -> None:
    """Write a saved model, frozen, as a C header or an ONNX file.

    Parameters
    ----------
    model
        A model that --save or the library wrote.
    output
        NAME.h for C99, or NAME.onnx.
    precision
        Of the network's arithmetic (double in C, single in ONNX).
    member
        For a model of several separate series or channels: which one, from 1.
    """
    from adaptive.export import export as write
    from adaptive.export.source import identifier

    check_output("-o", output, [model])
    loaded = adaptive.load(model)
    if isinstance(loaded, adaptive.Bank):
        if member is None or not 1 <= member <= len(loaded):
            raise ValueError(f"{model} holds {len(loaded):,} separate models; choose with --member 1 to {len(loaded)}")
        loaded = loaded[member - 1]
    elif member is not None:
        raise ValueError(f"{model} holds a single model; leave out --member")
    write(loaded, output, precision)
    name, is_c = identifier(Path(output).stem), output.lower().endswith(".h")
    say(f"Wrote {output}" + (f", with {name}_state, {name}_init and {name}_step." if is_c else "."))
