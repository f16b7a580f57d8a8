"""Describes NumPy's dtypes and ctypes' types as `Param`s, so that they can be compared with the compiler's."""

from __future__ import annotations

import array
import ctypes
from typing import Any

from ...model import Bits, Param, array_of, dtype_name, dtype_of_code, is_instance

BYTE = Param(None, "byte", 1, 0, "uint8")
_ADDRESS_CODES = "PzZ"  # of c_void_p, c_char_p and c_wchar_p
_ADDRESS = Param(None, "an address", 8, 0, "uint64")


def layout_of_value(value: Any) -> Param | None:
    """Return the layout of all of a host value, or None if it is untyped bytes."""
    if is_instance(value, "numpy", "ndarray", "generic"):
        return array_of(layout_of_type(value.dtype), value.shape)
    if is_instance(value, "_ctypes", "_SimpleCData", "Array", "Structure", "Union", "_Pointer", "CFuncPtr"):
        return layout_of_type(type(value))
    if isinstance(value, array.array):
        return array_of(_number(dtype_of_code(value.typecode, value.itemsize), value.itemsize), [len(value)])
    return None


def layout_of_type(element: Any) -> Param:
    """Return the layout of a NumPy dtype or a ctypes type. What has no type of its own is an array of bytes."""
    if isinstance(element, type):
        return _ctypes_layout(element)
    return _numpy_layout(element)


def _number(dtype: str | None, size: int) -> Param:
    return Param(None, dtype or "another type", size, 0, dtype or "other")


def _numpy_layout(dtype: Any) -> Param:
    if dtype.subdtype:
        element, shape = dtype.subdtype
        return array_of(_numpy_layout(element), shape)
    if dtype.names:
        members = []
        for name in dtype.names:
            field, offset = dtype.fields[name][:2]
            members.append(_numpy_layout(field)._replace(name=name, offset=offset))
        return Param(None, "a record", dtype.itemsize, 0, "struct", members=tuple(members))
    if dtype.name.startswith(("void", "bytes")):
        return array_of(BYTE, [dtype.itemsize])
    if dtype.kind == "c" and dtype.isnative:
        half = dtype.itemsize // 2
        return array_of(_number(f"float{8 * half}", half), [2])
    return _number(dtype_name(dtype), dtype.itemsize)


def _ctypes_layout(kind: Any) -> Param:
    size = ctypes.sizeof(kind)
    if issubclass(kind, ctypes.Array):
        array_type: Any = kind
        return array_of(_ctypes_layout(array_type._type_), [array_type._length_])
    if issubclass(kind, ctypes.Structure | ctypes.Union):
        sort = "union" if issubclass(kind, ctypes.Union) else "struct"
        return Param(None, kind.__name__, size, 0, sort, members=tuple(_ctypes_members(kind)))
    code = getattr(kind, "_type_", None)
    if not isinstance(code, str) or code in _ADDRESS_CODES:
        return _ADDRESS
    if code == "c":
        return BYTE
    if size > 1 and kind is getattr(kind, "__ctype_be__", None):
        return Param(None, "a big-endian number", size, 0, "other")
    dtype = {"g": "float128", "u": "int32"}.get(code) or dtype_of_code(code, size)
    return _number(dtype, size)._replace(type=kind.__name__)


def _ctypes_members(kind: type) -> list[Param]:
    """Return the fields of a ctypes struct or union, after those of its bases."""
    members = []
    for holder in reversed(kind.__mro__):
        for name, field_type, *width in vars(holder).get("_fields_", ()):
            place = getattr(holder, name)
            member = _ctypes_layout(field_type)._replace(name=name, offset=place.offset)
            if width:
                # Before Python 3.14, the low half of a bit-field's `size` is its place in the storage unit.
                byte, shift = divmod(getattr(place, "bit_offset", place.size & 0xFFFF), 8)
                member = member._replace(offset=place.offset + byte, bits=Bits(shift, width[0]))
            members.append(member)
    return members
