"""Values with parts, passed by value: structs, unions, arrays, vectors, complex numbers and tensor maps."""

from __future__ import annotations

import numbers
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from ..base import abbreviate, count, suggest
from ..model import SCALAR_CODES, Param, Strided, TensorMap, is_instance
from .scalars import check_unmasked, is_bits, within_range
from .steps import BadArgument, Reader, Source, Streams
from .vectors import holds_numbers

if TYPE_CHECKING:
    from .plan import Slot


def source_of(param: Param, example: object) -> Source:
    kind = param.kind
    if is_device_array(example):
        if kind == "tensor_map":
            raise BadArgument(_no_fields(param))
        if holds_numbers(param) and is_instance(example, "torch", "Tensor"):
            raise BadArgument(f"{param.type} is passed by value, but this is a tensor; pass its tolist()")
        raise BadArgument(
            f"{'an array' if kind == 'array' else 'a struct'} is passed by value, but this is a device array"
        )
    if isinstance(example, TensorMap):
        if kind != "tensor_map":
            raise BadArgument("this is a tensor map, but no CUtensorMap is expected")
        return Source.TENSOR_MAP
    if isinstance(example, tuple | list | Mapping) or hasattr(type(example), "__dataclass_fields__"):
        if param.members is None and not param.element:
            raise BadArgument(_no_fields(param))
        if isinstance(example, tuple | list):
            return Source.SEQUENCE
        if kind == "array":
            raise BadArgument(f"expected a list for {param.type}, got {type(example).__name__}")
        return Source.MAPPING if isinstance(example, Mapping) else Source.DATACLASS
    if holds_numbers(param) and not is_bits(example):
        if kind != "array" and (isinstance(example, numbers.Number) or is_instance(example, "ctypes", "_SimpleCData")):
            return Source.NUMBER
        return Source.HOST_ARRAY
    return Source.BYTES


def is_device_array(value: object) -> bool:
    """Whether its class is one of device arrays, even if that is also a dataclass or a tuple."""
    exports = hasattr(type(value), "__dlpack__") and not hasattr(type(value), "__array_interface__")
    return exports or hasattr(type(value), "__cuda_array_interface__") or isinstance(value, Strided)


def _no_fields(param: Param) -> str:
    if param.kind == "tensor_map":
        return "expected a tensor map; make one with cubinet.tensor_map"
    return (
        f"the layout of {param.type} is not known, so it takes only its {param.size} bytes; unless it has virtual "
        "functions, the bundle must be rebuilt with this cubinet to take fields"
    )


def contents(value: object) -> Iterable[object] | None:
    """The values in a mapping, a dataclass, a tuple or a list, or None for anything else."""
    if is_device_array(value):
        return None
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, Mapping):
        return value.values()
    return dataclass_fields(value).values() if hasattr(type(value), "__dataclass_fields__") else None


def dataclass_fields(instance: object) -> dict[object, object]:
    """Unlike `dataclasses.asdict`, this copies nothing."""
    import dataclasses

    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}  # type: ignore[arg-type]


def _dataclass(slot: Slot, instance: object, streams: Streams) -> bytes:
    return _mapping(slot, dataclass_fields(instance), streams)


def _mapping(slot: Slot, given: Mapping[object, object], streams: Streams) -> bytes:
    rest = ... in given
    if slot.param.type == "dim3" and not rest:
        given = {"x": 1, "y": 1, "z": 1, **given}
    if rest and (type(given[...]) is not int or given[...]):
        raise BadArgument(f"'...' stands for zeros, so it takes 0, not {given[...]!r}")
    chosen: list[tuple[Slot, object]] = []
    missing, used = [], int(rest)
    for part in slot.parts:
        if (name := part.param.name) is None:  # an anonymous struct or union shares its holder's names
            own: dict[object, object] = {one: given[one] for one in part.names if one in given}
            used += len(own)
            if own:
                chosen.append((part, own | {...: 0} if rest else own))
            else:
                missing.append(" or ".join(field.name or "" for field in part.param.fields))
        elif name in given:
            chosen.append((part, given[name]))
            used += 1
        else:
            missing.append(name)
    if used != len(given):
        raise BadArgument(_unknown_field(slot, given))
    if slot.param.kind == "union":
        if len(chosen) > 1 or (missing and not chosen and not rest):
            names = [field.name for field in slot.param.fields]
            raise BadArgument(f"a union takes one member, of {abbreviate(names, 16)}; got {len(chosen)}")
    elif missing and not rest:
        raise BadArgument(f"no value for {abbreviate(missing, 16)}; add `...: 0` to zero the fields that are left out")
    return _composed(slot, chosen, streams)


def _unknown_field(slot: Slot, given: Mapping[object, object]) -> str:
    known = [field.name or "" for field in slot.param.fields]
    name = next(name for name in given if name is not ... and name not in known)
    if shared := [one for one in known if one.endswith(f"::{name}")]:
        return f"several bases of {slot.param.type} have a field '{name}'; write {' or '.join(map(repr, shared))}"
    return f"{slot.param.type} has no field {name!r}; {suggest(str(name), known)}"


def by_name(param: Param, values: Sequence[object]) -> dict[object, object] | None:
    """The items of a named tuple whose names are all fields of `param`, in whatever order."""
    names = getattr(values, "_fields", None)
    if names and set(names) <= {field.name for field in param.fields}:
        return dict(zip(names, values, strict=True))
    return None


def _sequence(slot: Slot, values: Sequence[object], streams: Streams) -> bytes:
    param, parts = slot.param, slot.parts
    if param.element:
        if len(values) != param.size // param.element.size:
            raise BadArgument(f"expected {count(param.size // param.element.size, 'element')}, got {len(values)}")
        return _elements(parts[0], values, streams)
    if named := by_name(param, values):
        return _mapping(slot, named, streams)
    for name, part in zip(getattr(values, "_fields", ()), parts, strict=False):
        if name not in part.names and any(name in other.names for other in parts):
            raise BadArgument(
                f"this named tuple has '{name}' in another place than {param.type} has, and also names that are no "
                f"fields; name them {abbreviate((field.name for field in param.fields), 16)}, or pass a plain tuple"
            )
    if param.kind == "union":
        if len(values) != min(1, len(parts)):
            raise BadArgument("a union takes one member, as in {name: value}, or a tuple of its first")
    elif param.type == "dim3" and values:
        values = [*values, *[1] * (3 - len(values))]
    if param.kind != "union" and len(values) != len(parts):
        listed = abbreviate((part.param.name or f"an anonymous {part.param.kind}" for part in parts), 16)
        raise BadArgument(f"expected {count(len(parts), 'field')}{f' ({listed})' if parts else ''}, got {len(values)}")
    return _composed(slot, zip(parts, values, strict=False), streams)


def _composed(slot: Slot, chosen: Iterable[tuple[Slot, object]], streams: Streams) -> bytes:
    """The members are laid over zeros, so padding is zero, and an empty member disturbs nothing that it overlaps."""
    whole = 0
    for part, value in chosen:
        field = part.param
        try:
            bits = (
                _bit_field(part, value, streams) if field.bits else int.from_bytes(part.pack(value, streams), "little")
            )
        except BadArgument as reason:
            raise reason.within(f".{field.name}" if field.name else "") from None
        whole |= bits << 8 * (field.offset or 0)
    return whole.to_bytes(slot.param.size, "little")


def _bit_field(slot: Slot, value: object, streams: Streams) -> int:
    kind, bits = slot.param.kind, slot.param.bits
    assert bits
    number = slot.read(value, streams)
    if isinstance(number, bytes):
        number = int.from_bytes(number, "little", signed=not kind.startswith("uint"))
    return within_range(kind, bits.width, int(cast("int", number))) % (1 << bits.width) << bits.shift


def _elements(element: Slot, values: Iterable[object], streams: Streams) -> bytes:
    packed = []
    for index, value in enumerate(values):
        try:
            packed.append(element.pack(value, streams))
        except BadArgument as reason:
            raise reason.within(f"[{index}]") from None
    return b"".join(packed)


def _tensor_map(slot: Slot, tensor_map: TensorMap, streams: Streams) -> bytes:
    if tensor_map.address not in (slot.strided.read(tensor_map.array, streams), None):
        raise BadArgument("the array's memory has moved since this tensor map was made; make the map again")
    return tensor_map.encoded


def _bytes(slot: Slot, value: memoryview, streams: Streams) -> object:
    param = slot.param
    check_unmasked(value)
    try:
        if getattr(getattr(value, "dtype", None), "hasobject", False):
            raise TypeError
        data = value.tobytes() if is_instance(value, "numpy", "ndarray", "generic") else memoryview(value).tobytes()
    except TypeError:
        if param.kind == "tensor_map":
            raise BadArgument(f"{_no_fields(param)}, not a {type(value).__name__}") from None
        ways = (
            "its fields as a dict or a tuple, or "
            if param.members is not None
            else "a list, or "
            if param.element
            else ""
        )
        raise BadArgument(
            f"expected {ways}{param.size} bytes as bytes, a NumPy value or a ctypes value, got {type(value).__name__}"
        ) from None
    if len(data) != param.size and (data or param.size != 1):  # an empty struct takes one byte
        raise BadArgument(f"expected {param.size} bytes, got {len(data)}")
    return struct.unpack(f"<{SCALAR_CODES[param.kind]}", data)[0] if param.kind in SCALAR_CODES else bytes(data)


READERS: dict[Source, Reader] = {
    Source.BYTES: _bytes,
    Source.MAPPING: _mapping,
    Source.DATACLASS: _dataclass,
    Source.SEQUENCE: _sequence,
    Source.TENSOR_MAP: _tensor_map,
}
