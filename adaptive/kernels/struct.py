"""State in one flat block of memory, which Python and kernels both see as an object.

    class Mean(Struct):
        channels: Fixed[int]     # part of the shape: never saved, never changed by a kernel
        count: int
        total: Pointer           # an array in Python, a pointer in a kernel

        @inline
        def add(self, frame: Pointer) -> None: ...

    mean = Mean(channels=2, total=np.zeros(2))       # numbers default to zero
    mean.bind(Mean.add, FLOATS)(frame)

A field may also hold a struct, or a list of structs of one size. Methods are resolved at compile time from
the classes that the fields hold, so parts compose at no cost. The block holds offsets and no addresses: a
copy of its bytes is a copy of the state, and a call passes one pointer.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar, get_args, get_origin

import numpy as np
from numba.core import types
from numpy.typing import NDArray

from .compiler import compiled
from .pointers import pointer_to
from .struct_type import Slot, StructType

T = TypeVar("T")
Fixed = Annotated[T, "fixed"]
Switch = Annotated[int, "fixed", "switch"]  # a count or flag that `numba_type` can turn into a constant

ALIGNMENT = 32
MAX_BYTES = 2**31 - 1  # offsets are 32-bit


class Field(NamedTuple):
    slot: int  # where the header holds the number, or the offset of the contents
    marks: tuple[str, ...]
    dtype: Any = None
    start: int = 0
    shape: tuple[int, ...] = ()
    child: "Layout | None" = None


class Layout(NamedTuple):
    kind: "type[Struct]"
    fields: dict[str, Field]
    size: int


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """Zeroed memory that starts on a cache line."""
    room = np.zeros(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size]


class Struct:
    _declared: ClassVar[dict[str, tuple[Any, tuple[str, ...]]]] = {}
    _layout: Layout
    memory: NDArray[np.uint8]

    def __init_subclass__(cls) -> None:
        cls._declared = dict(cls._declared)
        for name, hint in inspect.get_annotations(cls).items():
            base, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
            cls._declared[name] = base, tuple(marks)
        StructType.register(cls)

    def __init__(self, **values: Any) -> None:
        layout = _lay_out(type(self), values)
        self.__dict__.update(_layout=layout, memory=aligned_bytes(layout.size))
        header = self.memory[: layout.size // 4 * 4].view(np.int32)
        header[0] = layout.size  # the step from one struct of a list to the next
        for name, value in values.items():
            field = layout.fields[name]
            if field.start != field.slot:
                header[field.slot // 4] = field.start
            if field.child is None:
                self._view(field)[...] = value
            else:
                block = np.concatenate([part.memory for part in (value if field.shape else [value])])
                self.memory[field.start : field.start + block.size] = block

    def over(self, memory: NDArray[np.uint8]) -> Self:
        """A struct of this shape that lives in `memory`."""
        return _attach(self._layout, memory)

    def copy(self) -> Self:
        clone = self.over(aligned_bytes(self.memory.size))
        clone.memory[:] = self.memory
        return clone

    @property
    def address(self) -> int:
        return self.memory.ctypes.data

    def __index__(self) -> int:
        """What a compiled function receives when it is passed a struct."""
        return self.address

    def numba_type(self, constant_switches: bool = False) -> StructType:
        """With `constant_switches`, code is compiled for the present value of every `Switch`."""
        slots = {}
        for name, field in self._layout.fields.items():
            if field.child is not None:
                child = _attach(field.child, self.memory[field.start :][: field.child.size])
                alone = field.shape in ((), (1,))  # the structs of a longer list may differ
                slots[name] = Slot(field.slot, child.numba_type(constant_switches and alone), "part")
            elif field.start != field.slot:
                slots[name] = Slot(field.slot, pointer_to(field.dtype), "part")
            elif constant_switches and "switch" in field.marks:
                slots[name] = Slot(getattr(self, name), types.int64, "constant")
            else:
                slots[name] = Slot(field.slot, pointer_to(field.dtype).dtype, "fixed" if field.marks else "number")
        return StructType(type(self), slots)

    def bind(self, function: Callable[..., Any], *arguments: types.Type) -> Callable[..., Any]:
        """`function(self, ...)`, compiled for further arguments of these types. Keep `self` alive."""
        return functools.partial(compiled(function, self.numba_type(), *arguments), self.address)

    def state(self) -> dict[str, NDArray[Any]]:
        """Views of all that is not `Fixed`, by dotted name."""
        return dict(self._walk(""))

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Take on the `state` of a struct of the same shape."""
        for name, view in self.state().items():
            if name not in state or state[name].shape != view.shape:
                raise ValueError(f"{name} is missing or has the wrong shape")
            view[...] = state[name]

    def _walk(self, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
        for name, field in self._layout.fields.items():
            if field.marks:
                continue
            if field.child is None:
                yield prefix + name, self._view(field)
            else:  # each field of a list's structs becomes one array, with a row for each struct
                first = _attach(field.child, self.memory[field.start :][: field.child.size])
                for key, view in first._walk(f"{prefix}{name}."):
                    if field.shape:
                        strides = (field.child.size, *view.strides)
                        view = np.lib.stride_tricks.as_strided(view, field.shape + view.shape, strides)
                    yield key, view

    def _view(self, field: Field) -> NDArray[Any]:
        return np.ndarray(field.shape, field.dtype, self.memory.data, field.start)

    def __getattr__(self, name: str) -> Any:
        if name not in self._declared:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        field = self._layout.fields[name]
        if field.child is None:
            return self._view(field) if field.shape else self._view(field).item()
        blocks = self.memory[field.start :][: int(np.prod(field.shape)) * field.child.size]
        parts = [_attach(field.child, block) for block in blocks.reshape(-1, field.child.size)]
        return parts if field.shape else parts[0]

    def __setattr__(self, name: str, value: Any) -> None:
        self._view(self._layout.fields[name])[...] = value


def _attach(layout: Layout, memory: NDArray[np.uint8]) -> Any:
    struct = object.__new__(layout.kind)
    struct.__dict__.update(_layout=layout, memory=memory)
    return struct


def _lay_out(kind: type[Struct], values: Mapping[str, Any]) -> Layout:
    """The header, whose form depends only on the class, and then the arrays and structs."""
    end = 4

    def place(size: int, alignment: int) -> int:
        nonlocal end
        start = end + -end % alignment
        end = start + size
        return start

    fields = {}
    for name, (base, marks) in kind._declared.items():
        dtype: np.dtype[Any] = np.dtype("f8" if base is float else "i8" if base is int and not marks else "i4")
        slot = place(dtype.itemsize, dtype.itemsize)
        fields[name] = Field(slot, marks, dtype, slot)
    for name, (base, marks) in kind._declared.items():
        if base in (int, float):
            continue
        value, slot = values[name], fields[name].slot
        if isinstance(value, np.ndarray):
            fields[name] = Field(slot, marks, value.dtype, place(value.nbytes, ALIGNMENT), value.shape)
        else:
            child, shape = (value[0]._layout, (len(value),)) if isinstance(value, list) else (value._layout, ())
            start = place(child.size * int(np.prod(shape)), ALIGNMENT)
            fields[name] = Field(slot, marks, None, start, shape, child)
    size = place(0, ALIGNMENT)
    if size > MAX_BYTES:
        raise ValueError(f"this model would need {size / 2**30:.1f} GiB; the limit is 2 GiB")
    return Layout(kind, fields, size)
