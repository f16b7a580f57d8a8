"""A plan: the steps that take arguments of given Python types to a kernel's parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

from ..model import Param
from . import pointers, scalars, structs
from .steps import VOID, Reader, Step, Wrong, step

_READERS = scalars.READERS | pointers.READERS | structs.READERS


class Planned(NamedTuple):
    """A step, with the argument that it is for and the reader that carries it out."""

    position: int
    step: Step
    read: Reader


def plan_argument(position: int, param: Param, example: object, device: int | None) -> Planned | None:
    """How to read arguments of `example`'s type, or None if `struct` takes them as they are. Raises `Wrong`."""
    if param.pointee:
        source = pointers.source_of(example)
    elif param.kind == "struct":
        source = structs.source_of(param, example)
    else:
        source = scalars.source_of(param, example)
    return Planned(position, step(source, param, device), _READERS[source]) if source else None


def addresses(args: Iterable[object]) -> Iterator[int]:
    """The addresses in what look like device arrays, unchecked."""
    for value in args:
        with contextlib.suppress(Wrong):
            if planned := plan_argument(0, Param(None, "const void*", 8, None, "pointer", VOID), value, None):
                value = planned.read(planned.step, value, [])
            if 0 < (address := int(cast("int", value))) < 1 << 64:
                yield address
