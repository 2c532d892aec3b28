"""The ways into a loop from Python.

A loop's `run` is compiled once, to a C function. These small callers reach it through its address, so that
`step` and `process` run the very same machine code, and a further way in costs no further compilation.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .compiler import compiled, native
from .pointers import FLOATS, Pointer
from .struct import Struct

ADDRESS = types.intp


@intrinsic
def call(_: Any, code: Any, state: Any, x: Any, y: Any, out: Any, count: Any, mode: Any) -> Any:
    """`run(state, x, y, out, count, mode)`, given the addresses of its code and its state."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arguments = [builder.inttoptr(args[1], cgutils.voidptr_t), *args[2:]]
        kind = ir.FunctionType(cgutils.intp_t, [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), arguments)

    return types.intp(ADDRESS, ADDRESS, FLOATS, FLOATS, FLOATS, types.intp, types.intp), emit


@intrinsic
def _on_stack(_: Any, number: Any) -> Any:
    return FLOATS(types.float64), lambda _c, builder, _s, args: cgutils.alloca_once_value(builder, args[0])


def _block(code: int, state: int, x: Pointer, y: Pointer, out: Pointer, count: int, mode: int) -> int:
    return call(code, state, x, y, out, count, mode)


def _sample(code: int, state: int, x: float, y: float, mode: int) -> float:
    out = _on_stack(0.0)
    if not call(code, state, _on_stack(x), _on_stack(y), out, 1, mode):
        raise FloatingPointError
    return out[0]


class Runner:
    """Compiles the `run` of a struct, and calls it.

    `block(x, y, out, count, mode)` releases the GIL. `sample(x, y, mode)` takes one frame of single
    channels as numbers, and returns the output. If that diverges, it raises FloatingPointError.
    """

    def __init__(self, loop: Struct, constant_switches: bool = False) -> None:
        arguments = loop.numba_type(constant_switches), FLOATS, FLOATS, FLOATS, types.intp, types.intp
        self.code: int = native(type(loop).run, types.intp, *arguments).address  # type: ignore[attr-defined]
        self._attach(loop)

    def _attach(self, loop: Any) -> None:
        block = compiled(_block, ADDRESS, ADDRESS, FLOATS, FLOATS, FLOATS, types.intp, types.intp)
        self.loop = loop
        self.block: Callable[..., int] = functools.partial(block, self.code, loop.address)

    def on(self, loop: Struct) -> "Runner":
        """The same code, for another struct of the same shape."""
        runner = object.__new__(Runner)
        runner.code = self.code
        runner._attach(loop)
        return runner

    @functools.cached_property
    def sample(self) -> Callable[[Any, Any, int], float]:
        sample = compiled(_sample, ADDRESS, ADDRESS, types.float64, types.float64, types.intp, nogil=False)
        return functools.partial(sample, self.code, self.loop.address)
