"""A step: how one Python value becomes what `struct` packs for one parameter.

How to treat a value is decided once for each Python type, so that a launch only checks what can vary. A step is
data, and a reader is the function that carries it out.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple

from ..model import Param, Pointee


class Wrong(Exception):
    """Why a value does not fit. Whoever catches it adds the parameter's name."""


class Source(enum.Enum):
    """The kinds of Python value that need a step. Those that `struct` takes as they are need none."""

    # For a scalar.
    WRAPPER = enum.auto()  # an enum's member or a ctypes number
    TRUTH = enum.auto()
    INTEGER = enum.auto()  # whatever `int` takes
    BFLOAT16 = enum.auto()
    # For a pointer.
    NULL = enum.auto()
    VOID_POINTER = enum.auto()
    TENSOR = enum.auto()
    GPU_ARRAY = enum.auto()
    CUPY_ARRAY = enum.auto()
    ARRAY_INTERFACE = enum.auto()
    # For a struct.
    COMPLEX = enum.auto()
    BYTES = enum.auto()


class Step(NamedTuple):
    source: Source
    param: Param
    device: int | None  # where arrays must be
    pointee: Pointee  # `void` if the parameter is no pointer
    accepted: set[Hashable]  # the element types and layouts that have passed their checks


# An array's reader adds the stream on which it is in use, or the framework to ask for that.
Streams = list[int | Literal["torch", "cupy"]]
Reader = Callable[[Step, Any, Streams], object]

VOID = Pointee("void", 1, 1, True)


def step(source: Source, param: Param, device: int | None) -> Step:
    return Step(source, param, device, param.pointee or VOID, set())
