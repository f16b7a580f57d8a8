"""Converts all the arguments of a call, and words the error that names the one at fault."""

from __future__ import annotations

from collections.abc import Sequence

from ..base import ArgumentError, count
from ..model import Effects, Param
from .accepted_types import choose_reader
from .converter import MOST_REMEMBERED, ParamConverter, Reader, Streams
from .errors import BadArgument, why_unpackable

# The position, converter and reader of each argument that `struct` cannot pack as it is. Every launch unpacks these,
# which would take several times as long for named tuples.
_CallReaders = tuple[tuple[int, ParamConverter, Reader], ...]


class CallConverter:
    """The parameters of one function on one device, with the readers for each combination of types seen so far.

    A call must give the first `required` arguments, which are all of them by default.
    """

    def __init__(
        self,
        label: str,
        params: Sequence[Param],
        device: int,
        required: int | None = None,
        effects: Effects | None = None,
    ) -> None:
        self._required = len(params) if required is None else required
        self._label = label
        self._params = params
        writes_const = bool(effects and effects.writes_const)
        self.converters = [ParamConverter(param, device, choose_reader, writes_const=writes_const) for param in params]
        self.readers_by_types: dict[tuple[type, ...], _CallReaders] = {}

    def read(self, args: tuple[object, ...], stream: object) -> tuple[list[object], Streams]:
        """Check `args`. Return what `struct` packs for each, and the list that `call_stream` takes."""
        readers = self.readers_by_types.get((*map(type, args),))  # faster than calling `tuple`
        if readers is None:
            readers = self.choose_readers(args)
        values = [*args]
        streams: Streams = [stream]
        try:
            for position, converter, read in readers:
                values[position] = read(converter, values[position], streams)
        except BadArgument as reason:
            raise self.argument_error(position, reason) from None
        return values, streams

    def choose_readers(self, args: tuple[object, ...], slip: str | None = None) -> _CallReaders:
        """Return the readers for arguments of these types, and keep them in `readers_by_types`.

        `slip` says why they are too few, if the caller can tell.
        """
        if not self._required <= len(args) <= len(self._params):
            raise self._count_error(len(args), slip)
        readers = []
        for position, converter in enumerate(self.converters[: len(args)]):
            try:
                reader = converter.reader_for(args[position])
            except BadArgument as reason:
                raise self.argument_error(position, reason) from None
            if reader:
                readers.append((position, converter, reader))
        if len(self.readers_by_types) > MOST_REMEMBERED:
            self.readers_by_types.clear()
        return self.readers_by_types.setdefault(tuple(map(type, args)), tuple(readers))

    def argument_error(self, position: int, reason: BadArgument) -> ArgumentError:
        """Return the error for an argument that does not fit, which names the function and the parameter."""
        name = self._params[position].name
        return ArgumentError(f"{self._label}, {self._describe_param(position)}: {reason.describe(name)}")

    def range_error(self, values: Sequence[object]) -> ArgumentError:
        """Return the error for the first of `values` that `struct` refuses."""
        for position, param in enumerate(self._params):
            reason = why_unpackable(param, values[position])
            if reason:
                return self.argument_error(position, BadArgument(reason))
        # Only a value that changes as it is read, such as one with its own `__index__`, can come to this.
        return ArgumentError(f"{self._label}: an argument is out of range")

    def _count_error(self, given: int, slip: str | None) -> ArgumentError:
        """Return the error for a call with too few arguments or too many."""
        wanted = len(self._params)
        listed = ", ".join(map(_declaration, self._params))
        number = count(wanted, "argument")
        if self._required < wanted:
            number = f"{self._required} to {number}"
        message = f"{self._label} takes {number} ({listed}), not {given}"
        if slip:
            message += f"; {slip}"
        elif given < wanted:
            message += f"; {self._describe_param(given)} is missing"
        return ArgumentError(message)

    def _describe_param(self, position: int) -> str:
        """Return words such as `parameter 4 (int n)`."""
        return f"parameter {position + 1} ({_declaration(self._params[position])})"


def _declaration(param: Param) -> str:
    """Return `int n`, or just `int` if the parameter has no name."""
    return f"{param.type} {param.name or ''}".strip()


def pack_value(param: Param, device: int | None, value: object) -> bytes:
    """Check a value that is no part of a call, such as a global's, and return its bytes. Raises `BadArgument`."""
    return ParamConverter(param, device, choose_reader).pack(value, [None])
