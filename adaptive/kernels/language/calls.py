"""The ways into a loop from Python.

A loop's `run` is compiled once, to a C function. These small callers reach it through its address, so that
`step` and `process` run the very same machine code, and a further way in costs no further compilation.
"""

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .compiler import compiled, native
from .pointers import FLOATS, Pointer
from .struct import Struct

ADDRESS = types.intp
_SEQUENCES = list, tuple

# `sample(x, y, mode)` takes one frame as plain numbers, and gives the output, shaped like `y`. It raises
# FloatingPointError if the loop diverged, and one of UNUSUAL, having done nothing, for any other kind of frame.
Sampler = Callable[[Any, Any, int], Any]
UNUSUAL = TypeError, ValueError, struct.error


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
    """Compiles the `run` of a struct, and calls it. `block(x, y, out, count, mode)` releases the GIL."""

    def __init__(self, loop: Struct, constant_switches: bool = False, light: bool = False) -> None:
        arguments = loop.numba_type(constant_switches), FLOATS, FLOATS, FLOATS, types.intp, types.intp
        run = type(loop).run  # type: ignore[attr-defined]
        self.code: int = native(run, types.intp, *arguments, light=light).address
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

    def sampler(self, x: Pointer, y: Pointer) -> Sampler:
        """The quickest way in for frames that are shaped like these: () or (channels,)."""
        if x.ndim or y.ndim:
            return _Frames(self.block, x.size, y.size).sample
        sample = compiled(_sample, ADDRESS, ADDRESS, types.float64, types.float64, types.intp, nogil=False)
        return functools.partial(sample, self.code, self.loop.address)


class _Frames:
    """Packing numbers into arrays that stay put is quicker than making and checking new ones."""

    def __init__(self, block: Callable[..., int], inputs: int, outputs: int) -> None:
        x, y, self._out = np.empty(inputs), np.empty(outputs), np.empty(outputs)
        self._run = functools.partial(block, x, y, self._out, 1)
        self._put_x, self._put_y = (
            functools.partial(struct.Struct(f"{one.size}d").pack_into, one.data, 0) for one in (x, y)
        )

    def sample(self, x: Any, y: Any, mode: int) -> Any:
        x, y = x.tolist() if type(x) is np.ndarray else x, y.tolist() if type(y) is np.ndarray else y
        several = type(y) in _SEQUENCES
        self._put_x(*(x if type(x) in _SEQUENCES else (x,)))
        self._put_y(*(y if several else (y,)))
        if not self._run(mode):
            raise FloatingPointError
        return self._out.copy() if several else self._out.item()
