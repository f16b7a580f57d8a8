"""The kinds of Python value that a parameter or a field can take, and what the function that reads one looks like.

How to treat a value is decided once for each Python type, so that a launch only checks what can vary.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .plan import Slot


class BadArgument(Exception):
    """Why a value does not fit. On its way up, it gathers the path to the field, such as `.dims[2]`."""

    path = ""

    def within(self, step: str) -> BadArgument:
        self.path = step + self.path
        return self

    def describe(self, name: str | None) -> str:
        """The reason, after the path from a parameter of this name."""
        return f"{(name or '') + self.path}: {self}".lstrip(".") if self.path else str(self)


class Source(enum.Enum):
    """Values that `struct` can pack as they are need none."""

    # For a number.
    WRAPPER = enum.auto()  # an enum's member or a ctypes number
    SUBCLASS = enum.auto()  # of int or float
    TRUTH = enum.auto()
    INTEGER = enum.auto()  # whatever `int` takes
    WIDE_INTEGER = enum.auto()  # for a type that `struct` lacks
    REAL = enum.auto()  # one that a double may not hold exactly
    SMALL_FLOAT = enum.auto()  # for bf16 and fp8
    CORE_HANDLE = enum.auto()  # a texture or a surface of cuda.core
    # For a pointer.
    NULL = enum.auto()
    VOID_POINTER = enum.auto()
    STRIDED = enum.auto()
    TENSOR = enum.auto()
    GPU_ARRAY = enum.auto()
    CUPY_ARRAY = enum.auto()
    ARRAY_INTERFACE = enum.auto()
    DLPACK = enum.auto()
    CORE_BUFFER = enum.auto()
    # For a launcher's pointer to host memory, or its reference.
    HOST_NUMPY = enum.auto()
    HOST_CTYPES = enum.auto()
    # For a struct, a union, a vector or an array.
    BYTES = enum.auto()
    MAPPING = enum.auto()
    DATACLASS = enum.auto()
    SEQUENCE = enum.auto()
    NUMBER = enum.auto()
    HOST_ARRAY = enum.auto()
    TENSOR_MAP = enum.auto()
    BINDINGS_TENSOR_MAP = enum.auto()
    CORE_TENSOR_MAP = enum.auto()


class View(NamedTuple):
    """Where an array's elements are. `strides` are in bytes."""

    address: int
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Awaited:
    """Work on an array that a call must wait for, but whose stream the call does not adopt."""

    def __init__(self, stream: object = None) -> None:
        self._stream = stream

    def stream_to_await(self, own: int) -> object:
        """What a call on the stream `own` must wait for, or None. Raises `BadArgument`."""
        return self._stream


class CuPyStream(Awaited):
    """What a CuPy array names. A call adopts CuPy's current stream, which is the same unless the user has hidden it."""


TORCH = object()  # a call adopts PyTorch's current stream, and waits for nothing
# First the call's own `stream`, or None. Then each array's reader adds the stream that it names, `TORCH` or an
# `Awaited`. The list must outlive the call, since it may be all that holds an array's memory.
Streams = list[object]
# Checks a value, and returns what `struct` packs for it. Raises `BadArgument`.
Reader = Callable[["Slot", Any, Streams], object]
