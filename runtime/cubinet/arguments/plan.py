"""A plan: the steps that take arguments of given Python types to a function's parameters. It is data."""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import cast

from ..base import ArgumentError, count
from ..drivers import packing_code
from ..model import DEPTH_LIMIT, SIZES, Param, Pointee, TensorMap
from . import handles, host_memory, pointers, scalars, structs, vectors
from .steps import BadArgument, Reader, Source, Streams

VOID = Pointee("void", 1, 1, True)
ANY_POINTER = Param(None, "const void*", 8, None, "pointer", VOID)
_READERS = scalars.READERS | pointers.READERS | structs.READERS | vectors.READERS
_READERS |= handles.READERS | host_memory.READERS


class Slot:
    """A parameter or a field on one device, with what has been learnt of the values that it was given."""

    def __init__(self, param: Param, device: int | None, contiguous: bool = True) -> None:
        self.param, self.device, self.contiguous = param, device, contiguous
        self.pointee = param.pointee or VOID
        self.accepted: set[Hashable] = set()  # the element types and layouts of arrays that passed their checks
        self._readers: dict[type, Reader | None] = {}

    def source_of(self, example: object) -> Source | None:
        """What kind of value `example` is here, which depends on its type alone. Raises `BadArgument`."""
        if self.param.kind in ("host", "reference"):
            return host_memory.source_of(self.param, example)
        if self.param.pointee:
            return pointers.source_of(example)
        if source := handles.source_of(self.param, example):
            return source
        if self.param.kind in SIZES or self.param.kind == "enum":
            return scalars.source_of(self.param, example)
        return structs.source_of(self.param, example)

    def read(self, value: object, streams: Streams) -> object:
        """What `struct` packs for any value."""
        if type(value) not in self._readers:
            source = self.source_of(value)
            self._readers[type(value)] = _READERS[source] if source else None
        reader = self._readers[type(value)]
        return reader(self, value, streams) if reader else value

    def pack(self, value: object, streams: Streams) -> bytes:
        """The bytes for any value."""
        value = self.read(value, streams)
        try:
            return self._packer.pack(value)
        except (struct.error, OverflowError):
            raise BadArgument(scalars.out_of_range(self.param, value)) from None

    @functools.cached_property
    def _packer(self) -> struct.Struct:
        return struct.Struct(f"<{packing_code(self.param)}")

    @functools.cached_property
    def parts(self) -> list[Slot]:
        """Its members, or its element."""
        param = self.param
        return [Slot(part, self.device) for part in ([param.element] if param.element else param.members or ())]

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The names that reach it from its holder: its own, or if it is anonymous, its members'."""
        name = self.param.name
        return frozenset([name] if name else [one for part in self.parts for one in part.names])

    @functools.cached_property
    def strided(self) -> Slot:
        """The same pointer without the check of contiguity. A tensor map's array counts as one to `const void`."""
        return Slot(self.param if self.param.pointee else ANY_POINTER, self.device, contiguous=False)


# What to do with the argument at one position. The reader is the function for the source. A launch unpacks each of
# these, which takes several times as long for a named tuple.
Step = tuple[int, Slot, Source, Reader]


class Arguments:
    """The parameters of one function on one device, with a plan for each combination of types that has been passed."""

    def __init__(self, label: str, params: Sequence[Param], device: int) -> None:
        self._label, self._params = label, params
        self.slots = [Slot(param, device) for param in params]
        self.plans: dict[tuple[type, ...], tuple[Step, ...]] = {}

    def plan(self, args: tuple[object, ...]) -> tuple[Step, ...]:
        """Makes and keeps the plan for arguments of these types. Those that `struct` takes as they are get no step."""
        params = self._params
        if len(args) != len(params):
            listed = ", ".join(f"{param.type} {param.name or ''}".strip() for param in params)
            missing = f"; {self._parameter(len(args))} is missing" if len(args) < len(params) else ""
            raise ArgumentError(
                f"{self._label} takes {count(len(params), 'argument')} ({listed}), not {len(args)}{missing}"
            )
        steps = []
        for position, (slot, value) in enumerate(zip(self.slots, args, strict=True)):
            try:
                if source := slot.source_of(value):
                    steps.append((position, slot, source, _READERS[source]))
            except BadArgument as reason:
                raise self.wrong(position, reason) from None
        return self.plans.setdefault(tuple(map(type, args)), tuple(steps))

    def read(self, args: tuple[object, ...], stream: object) -> tuple[list[object], Streams]:
        """What `struct` packs for each argument, and what `call_stream` takes."""
        if (plan := self.plans.get((*map(type, args),))) is None:
            plan = self.plan(args)
        values = [*args]
        streams: Streams = [stream]
        try:
            for position, slot, _, read in plan:
                values[position] = read(slot, values[position], streams)
        except BadArgument as reason:
            raise self.wrong(position, reason) from None
        return values, streams

    def wrong(self, position: int, reason: BadArgument) -> ArgumentError:
        name = self._params[position].name
        return ArgumentError(f"{self._label}, {self._parameter(position)}: {reason.describe(name)}")

    def unpackable(self, values: Sequence[object]) -> ArgumentError:
        """The error for the first of `values` that `struct` refuses."""
        problems = enumerate(map(scalars.out_of_range, self._params, values))
        return next(self.wrong(position, BadArgument(problem)) for position, problem in problems if problem)

    def _parameter(self, position: int) -> str:
        param = self._params[position]
        return f"parameter {position + 1} ({f'{param.type} {param.name}' if param.name else param.type})"


def addresses(args: Iterable[object], depth: int = 0) -> Iterator[int]:
    """The addresses in what look like device arrays, unchecked. Structs are searched too."""
    for value in args:
        if (held := structs.contents(value)) is not None:
            yield from addresses(held, depth + 1) if depth < DEPTH_LIMIT else ()
            continue
        with contextlib.suppress(BadArgument):
            array = value.array if isinstance(value, TensorMap) else value
            if (
                0
                < (address := int(cast("int", Slot(ANY_POINTER, None, contiguous=False).read(array, [None]))))
                < 1 << 64
            ):
                yield address
