"""Finds the device arrays among a call's arguments, however deep in structs, without making the call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

from ..model import DEPTH_LIMIT, Param, Strided, TensorMap
from .accepted_types import choose_reader
from .converter import ANY_POINTER, ParamConverter, Streams
from .errors import BadArgument
from .structs import dataclass_fields, is_dataclass, is_device_array, named_tuple_fields

_ADDRESS_LIMIT = 1 << 64


def read_any_array(array: object, streams: Streams) -> int:
    """Return the address of a device array, whatever its type, layout and GPU. Raises `BadArgument`."""
    converter = ParamConverter(ANY_POINTER, None, choose_reader, contiguous=False)
    return int(cast("int", converter.read(array, streams)))


def array_addresses(args: Iterable[object], depth: int = 0) -> Iterator[int]:
    """Yield the address of each value that could be a device array. A thread with no context borrows theirs."""
    for value in args:
        contents = _contents(value)
        if contents is not None:
            if depth < DEPTH_LIMIT:
                yield from array_addresses(contents, depth + 1)
            continue
        array = value.array if isinstance(value, TensorMap) else value
        try:
            address = read_any_array(array, [None])
        except BadArgument:
            continue
        if 0 < address < _ADDRESS_LIMIT:
            yield address


def _contents(value: object) -> Iterable[object] | None:
    """Return the values in a mapping, a dataclass, a tuple or a list, or None for anything else."""
    if is_device_array(value):
        return None
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, Mapping):
        return value.values()
    if is_dataclass(value):
        return dataclass_fields(value).values()
    return None


def memory_accesses(param: Param | None, value: object) -> Iterator[tuple[object, bool]]:
    """Yield each part of `value` that is passed for a pointer or a tensor map, and whether its memory may be written.

    So that no write is missed, a value that has no known parameter counts as written, as do the bytes of a struct
    that may hold a pointer. Structs must be given as mappings, tuples or lists.
    """
    if param and isinstance(value, Mapping | tuple | list):
        param = param.filled_by(value)
    elif param and param.kind == "reference" and param.pointee:
        referent = param.pointee.layout
        if referent and referent.pointee:  # a reference to a pointer, which takes what that pointer takes
            param = referent

    if isinstance(value, TensorMap):
        yield value.array, not value.options.get("read_only")
    elif isinstance(value, Mapping):
        for field, field_value in _pair_by_name(param, value):
            yield from memory_accesses(field, field_value)
    elif isinstance(value, tuple | list):
        for part, part_value in _pair_in_order(param, value):
            yield from memory_accesses(part, part_value)
    elif value is not None and (param is None or _may_hold_address(param)):
        is_const = param is not None and param.pointee is not None and param.pointee.const
        array = value.array if isinstance(value, Strided) else value
        yield array, not is_const


def _pair_by_name(param: Param | None, given: Mapping[object, object]) -> Iterator[tuple[Param | None, object]]:
    """Yield each value of a mapping, after the field that it is for, or None if there is no such field."""
    fields: dict[object, Param] = {}
    if param:
        fields = {field.name: field for field in param.fields}
    for name, value in given.items():
        if name is not ...:
            yield fields.get(name), value


def _pair_in_order(param: Param | None, values: Sequence[object]) -> Iterable[tuple[Param | None, object]]:
    """Return each value of a tuple or a list, after the member or element that it is for, or None if there is none."""
    if param is None:
        return [(None, value) for value in values]
    by_name = named_tuple_fields(param, values)
    if by_name:
        return _pair_by_name(param, by_name)
    members = dict(enumerate(param.members or ()))
    return [(members.get(index, param.element), value) for index, value in enumerate(values)]


def _may_hold_address(param: Param) -> bool:
    """Tell whether a value of this type may hold an address. A struct whose members are unknown may."""
    if param.kind in ("struct", "union"):
        return param.members is None or any(map(_may_hold_address, param.members))
    if param.element:
        return _may_hold_address(param.element)
    return param.pointee is not None or param.kind == "tensor_map"
