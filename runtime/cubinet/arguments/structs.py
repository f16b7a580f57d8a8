"""Readers for what has parts and is passed by value: structs, unions, arrays, vectors and tensor maps."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, cast

from ..base import abbreviate, count, suggest
from ..model import SCALAR_CODES, Param, Strided, TensorMap, is_instance
from .converter import ParamConverter, Streams
from .errors import BadArgument, check_range
from .libraries import pytorch
from .scalars import check_unmasked

NEEDS_TENSOR_MAP = "expected a tensor map; make one with cubinet.tensor_map"
_MOST_NAMES_SHOWN = 16
_DIM3_DEFAULTS: dict[object, object] = {"x": 1, "y": 1, "z": 1}

# A struct's member, and the value for it.
_MemberValue = tuple[ParamConverter, object]


def is_device_array(value: object) -> bool:
    """Tell whether the class of `value` is one of device arrays, even if it is also a dataclass or a tuple."""
    kind = type(value)
    if hasattr(kind, "__dlpack__") and not hasattr(kind, "__array_interface__"):  # NumPy's arrays have both
        return True
    return hasattr(kind, "__cuda_array_interface__") or isinstance(value, Strided)


def is_dataclass(value: object) -> bool:
    """Tell whether `value` is an instance of a dataclass."""
    return hasattr(type(value), "__dataclass_fields__")


def dataclass_fields(instance: object) -> dict[object, object]:
    """Return the values of a dataclass by name. Unlike `dataclasses.asdict`, this copies nothing."""
    import dataclasses  # which is slow to import, unless the caller has done so

    fields = dataclasses.fields(instance)  # type: ignore[arg-type]
    return {field.name: getattr(instance, field.name) for field in fields}


def named_tuple_fields(param: Param, values: Sequence[object]) -> dict[object, object] | None:
    """Return the items by name, if `values` is a named tuple whose names are all fields of `param`, in any order."""
    names = getattr(values, "_fields", None)
    if names and set(names) <= {field.name for field in param.fields}:
        return dict(zip(names, values, strict=True))
    return None


def read_dataclass(converter: ParamConverter, instance: object, streams: Streams) -> bytes:
    """Pack a struct or a union from a dataclass."""
    return read_mapping(converter, dataclass_fields(instance), streams)


def read_mapping(converter: ParamConverter, given: Mapping[object, object], streams: Streams) -> bytes:
    """Pack a struct or a union from its fields by name. The item `...: 0` zeroes those that are left out."""
    param = converter.param
    zero_rest = ... in given
    if zero_rest:
        if type(given[...]) is not int or given[...] != 0:
            raise BadArgument(f"'...' stands for zeros, so it takes 0, not {given[...]!r}")
    elif param.type == "dim3":
        given = {**_DIM3_DEFAULTS, **given}
    members, missing = _match_members(converter, given, zero_rest)
    if param.kind == "union":
        if len(members) > 1 or (missing and not members and not zero_rest):
            raise BadArgument(f"a union takes one member, of {_list_fields(param)}; got {len(members)}")
    elif missing and not zero_rest:
        raise BadArgument(
            f"no value for {abbreviate(missing, _MOST_NAMES_SHOWN)}; add `...: 0` to zero the fields that are left out"
        )
    return _pack_members(param.size, members, streams)


def _match_members(
    converter: ParamConverter, given: Mapping[object, object], zero_rest: bool
) -> tuple[list[_MemberValue], list[str]]:
    """Return the members that are given, with their values, and the names of the others. Refuse an unknown name."""
    members: list[_MemberValue] = []
    missing = []
    keys_used = 1 if zero_rest else 0
    for member in converter.parts:
        name = member.param.name
        if name is None:  # the fields of an anonymous struct or union are given among its holder's
            inner: dict[object, object] = {key: given[key] for key in member.names if key in given}
            if not inner:
                missing.append(" or ".join(field.name or "" for field in member.param.fields))
                continue
            keys_used += len(inner)
            if zero_rest:
                inner[...] = 0
            members.append((member, inner))
        elif name in given:
            keys_used += 1
            members.append((member, given[name]))
        else:
            missing.append(name)
    if keys_used != len(given):
        raise BadArgument(_why_unknown_field(converter.param, given))
    return members, missing


def _why_unknown_field(param: Param, given: Mapping[object, object]) -> str:
    """Return the message for the first name in `given` that is no field of `param`."""
    fields = [field.name or "" for field in param.fields]
    unknown = next(name for name in given if name is not ... and name not in fields)
    qualified = [field for field in fields if field.endswith(f"::{unknown}")]
    if qualified:
        return f"several bases of {param.type} have a field '{unknown}'; write {' or '.join(map(repr, qualified))}"
    return f"{param.type} has no field {unknown!r}; {suggest(str(unknown), fields)}"


def _list_fields(param: Param) -> str:
    """Return the names of a struct's fields, for a message."""
    return abbreviate([field.name for field in param.fields], _MOST_NAMES_SHOWN)


def read_sequence(converter: ParamConverter, values: Sequence[object], streams: Streams) -> bytes:
    """Pack an array, a struct or a union from a tuple or a list. A named tuple goes by name if it can."""
    param = converter.param
    members = converter.parts
    if param.element:
        length = param.size // param.element.size
        if len(values) != length:
            raise BadArgument(f"expected {count(length, 'element')}, got {len(values)}")
        return _pack_elements(members[0], values, streams)
    if len(members) == 1 and param.filled_by(values) is not param:
        return read_wrapped_array(converter, values, streams)
    if hasattr(values, "_fields"):
        by_name = named_tuple_fields(param, values)
        if by_name:
            return read_mapping(converter, by_name, streams)
        _check_names_in_place(converter, values._fields)
    if param.type == "dim3" and values:
        values = [*values] + [1] * (len(_DIM3_DEFAULTS) - len(values))
    if param.kind == "union":
        if len(values) != min(1, len(members)):
            raise BadArgument("a union takes one member, as in {name: value}, or a tuple of its first")
    elif len(values) != len(members):
        raise BadArgument(f"expected {_describe_members(members)}, got {len(values)}")
    return _pack_members(param.size, zip(members, values, strict=False), streams)


def read_wrapped_array(converter: ParamConverter, elements: object, streams: Streams) -> bytes:
    """Pack a struct that only wraps an array, such as a `std::array`, from what that array takes."""
    return converter.wrapped.pack(elements, streams).ljust(converter.param.size, b"\0")


def _check_names_in_place(converter: ParamConverter, names: Iterable[str]) -> None:
    """Refuse a named tuple that goes by position, if that would give one field's value to another."""
    param = converter.param
    for name, member in zip(names, converter.parts, strict=False):
        if name not in member.names and any(name in other.names for other in converter.parts):
            raise BadArgument(
                f"this named tuple has '{name}' in another place than {param.type} has, and also names that are no "
                f"fields; name them {_list_fields(param)}, or pass a plain tuple"
            )


def _describe_members(members: Sequence[ParamConverter]) -> str:
    """Return words such as `2 fields (x, y)`."""
    text = count(len(members), "field")
    if members:
        names = [member.param.name or f"an anonymous {member.param.kind}" for member in members]
        text += f" ({abbreviate(names, _MOST_NAMES_SHOWN)})"
    return text


def _pack_members(size: int, members: Iterable[_MemberValue], streams: Streams) -> bytes:
    """Return the bytes of a struct of this size.

    The members are ORed into one long integer. So padding is zero, bit-fields can share a byte, and an empty member
    disturbs nothing that it overlaps.
    """
    whole = 0
    for member, value in members:
        field = member.param
        try:
            if field.bits:
                bits = _read_bit_field(member, field.bits.width, value, streams) << field.bits.shift
            else:
                bits = int.from_bytes(member.pack(value, streams), "little")
        except BadArgument as reason:
            if field.name:
                reason.prepend_path(f".{field.name}")
            raise
        whole |= bits << (8 * (field.offset or 0))
    return whole.to_bytes(size, "little")


def _read_bit_field(converter: ParamConverter, width: int, value: object, streams: Streams) -> int:
    """Check a value for a bit-field, and return its `width` bits."""
    kind = converter.param.kind
    packable = converter.read(value, streams)
    if isinstance(packable, bytes):  # as it is for a type that `struct` lacks
        number = int.from_bytes(packable, "little", signed=not kind.startswith("uint"))
    else:
        number = int(cast("int", packable))
    check_range(kind, width, number)
    return number % (1 << width)  # a negative number becomes its two's complement


def _pack_elements(element: ParamConverter, values: Iterable[object], streams: Streams) -> bytes:
    """Return the bytes of an array."""
    packed = []
    for index, value in enumerate(values):
        try:
            packed.append(element.pack(value, streams))
        except BadArgument as reason:
            reason.prepend_path(f"[{index}]")
            raise
    return b"".join(packed)


def read_tensor_map(converter: ParamConverter, tensor_map: TensorMap, streams: Streams) -> bytes:
    """Return the encoding of a `cubinet.tensor_map`. Its array is read too, for its checks and its stream."""
    address = converter.strided.read(tensor_map.array, streams)
    if tensor_map.address is not None and tensor_map.address != address:
        raise BadArgument("the array's memory has moved since this tensor map was made; make the map again")
    if not tensor_map.options.get("read_only"):
        pytorch.note_written(tensor_map.array, streams)
    return tensor_map.encoded


def read_bytes(converter: ParamConverter, value: memoryview, streams: Streams) -> object:
    """Read a value that holds the parameter's own bytes. One that has types of its own must have the parameter's.

    A record that is laid out otherwise is converted, if its fields have the struct's names.
    """
    param = converter.param
    check_unmasked(value)
    data = _bytes_of(value)
    if data is None:
        raise BadArgument(_why_no_bytes(param, value))
    is_empty_struct = not data and param.size == 1  # C++ gives it one byte
    try:
        if len(data) != param.size and not is_empty_struct:
            raise BadArgument(f"expected {param.size} bytes, got {len(data)}")
        if data and not isinstance(value, bytes | bytearray | memoryview):
            _check_types(converter, value)
    except BadArgument:
        parts = _record_parts(param, value)
        if parts is None:
            raise
        return converter.read(parts, streams)
    if param.kind in SCALAR_CODES:  # a half or a bf16, which is packed from a number
        return struct.unpack(f"<{SCALAR_CODES[param.kind]}", data)[0]
    return data


def _check_types(converter: ParamConverter, value: object) -> None:
    """Refuse a NumPy or ctypes value of the right size, unless it has the parameter's numbers in their places."""
    identity = cast("Hashable", (type(value), getattr(value, "dtype", None), getattr(value, "typecode", None)))
    if identity in converter.accepted:
        return
    from .records.comparison import check_layout
    from .records.layouts import layout_of_value

    layout = layout_of_value(value)
    if layout:
        try:
            check_layout(converter.param, layout)
        except BadArgument as reason:
            reason.args = (f"{reason}; to pass its memory as it is, pass its bytes",)
            raise
    converter.accept(identity)


def _record_parts(param: Param, value: Any) -> dict[str, object] | list[object] | None:
    """Return a record's fields by name, or an array's records, if they can be converted one by one. Else None."""
    from .records.layouts import layout_of_value

    layout = layout_of_value(value)
    if layout is None:
        return None
    if param.element:
        if layout.members:  # one record, for an array of one
            return [value] if param.size == param.element.size else None
        return list(value) if _holds_records(layout) else None
    if layout.element:
        is_one_record = _holds_records(layout) and len(value) == 1
        return _record_parts(param, value[0]) if is_one_record else None
    names = [field.name or "" for field in layout.fields]
    known = {field.name for field in param.fields}
    if layout.kind != "struct" or param.kind == "union" or not names or not known.issuperset(names):
        return None
    if is_instance(value, "numpy", "ndarray", "generic"):
        record = value[()] if is_instance(value, "numpy", "ndarray") else value  # an array with no axes
        return {name: record[name] for name in names}
    return {name: getattr(value, name) for name in names}


def _holds_records(layout: Param) -> bool:
    """Tell whether `layout` is an array that comes down to records."""
    return layout.element is not None and (bool(layout.element.members) or _holds_records(layout.element))


def _bytes_of(value: memoryview) -> bytes | None:
    """Return the bytes in a buffer, or None if `value` is none, or holds Python objects."""
    if getattr(getattr(value, "dtype", None), "hasobject", False):
        return None
    try:
        if is_instance(value, "numpy", "ndarray", "generic"):  # not every dtype has a buffer format
            return value.tobytes()
        return memoryview(value).tobytes()
    except TypeError:
        return None


def _why_no_bytes(param: Param, value: object) -> str:
    """Return the message for a value that has no bytes, which lists all that `param` takes."""
    given = type(value).__name__
    if param.kind == "tensor_map":
        return f"{NEEDS_TENSOR_MAP}, not a {given}"
    ways = f"{param.size} bytes as bytes, a NumPy value or a ctypes value"
    if param.members is not None:
        ways = f"its fields as a dict or a tuple, or {ways}"
    elif param.element:
        ways = f"a list, or {ways}"
    return f"expected {ways}, got {given}"
