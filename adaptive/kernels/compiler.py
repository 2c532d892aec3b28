"""How kernels are compiled and cached: the one place for Numba's options."""

import contextlib
import functools
import gc
import hashlib
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, event, types
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# No fast maths: it would delete NaN checks, and let the bits depend on what was inlined where.
# No runtime either, so a kernel that allocates does not compile.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


class _LinkOnly(codegen.JITCodeLibrary):
    """The code of a function that only other kernels call: it is optimised, and made machine code, with them.

    Numba would do both for every function, each time along with all that it calls.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # this keeps a copy for the callers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_specific()


class _Part(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


PART_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "pipeline_class": _Part, **OPTIONS}


def kernel(function: F) -> F:
    """Let other kernels call this function, or this method of a `Struct`."""
    return cast(F, register_jitable(**PART_OPTIONS)(function))


def inline(function: F) -> F:
    """A `kernel` that is merged into its callers: for the path that every sample takes."""
    return cast(F, register_jitable(forceinline=True, **PART_OPTIONS)(function))


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """`condition`, with the hint that it seldom holds: it stays a branch, off the path of the usual sample."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [args[0], cgutils.false_bit])

    return types.boolean(types.boolean), emit


@functools.cache
def compiled(function: Callable[..., Any], *arguments: types.Type, nogil: bool = True) -> Callable[..., Any]:
    """Compile `function` for Python to call. Nothing checks the arguments: they must be of these types."""

    def build(named: Callable[..., Any], cache: bool) -> Any:
        dispatcher = numba.njit(cache=cache, nogil=nogil, no_cfunc_wrapper=True, **OPTIONS)(named)
        return dispatcher.compile(arguments)  # the bare entry point, which skips Numba's type dispatch

    return _cached(build, function, arguments)


@functools.cache
def native(function: Callable[..., Any], result: types.Type, *arguments: types.Type) -> Any:
    """Compile `function` to a C function pointer, `.address`, for other machine code to call."""

    def build(named: Callable[..., Any], cache: bool) -> Any:
        return numba.cfunc(result(*arguments), cache=cache, **OPTIONS)(named)

    return _cached(build, function, arguments)


def _cached(build: Callable[[Any, bool], Any], function: Any, arguments: tuple[types.Type, ...]) -> Any:
    # Numba's cache overlooks edits in other files, and two processes that add different signatures to one
    # function can mix them up. A name of its own for each signature and state of the source settles both.
    named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    digest = hashlib.sha256(repr((_source_digest(), [kind.name for kind in arguments])).encode())
    named.__qualname__ = f"{function.__qualname__}_{digest.hexdigest()[:16]}"
    with event.install_listener("numba:compile", _Notice()), _collector_paused():
        try:
            return build(named, True)
        except (RuntimeError, OSError):  # there is nowhere to write the cache
            return build(named, False)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, and the garbage collector would look at them again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@functools.cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(sys.version.encode() + b"".join(path.read_bytes() for path in sources)).hexdigest()


class _Notice(event.Listener):
    """Explains the wait, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, event: event.Event) -> None:
        if not _Notice.given:
            _Notice.given = True
            logging.getLogger("adaptive").warning("Compiling for this machine; later runs skip this step.")

    def on_end(self, event: event.Event) -> None:
        pass
