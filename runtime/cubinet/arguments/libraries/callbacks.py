"""Checks the signature of a ctypes function against the C++ function pointer that it is passed for."""

from __future__ import annotations

import ctypes
import re
from typing import Any

from ...model import dtype_of_code, parameter_types
from ..errors import BadArgument

_FUNCTION_POINTER = re.compile(r"([^()]+?) ?\(\*(?: ?const)?\)(\(.*\))(?: noexcept)?")
_ADDRESS = "an address"
_NOTHING = "void"
_STRUCT = "a struct"
_ADDRESS_CODES = ("P", "z", "Z", "O")
_DTYPES = {
    "bool": "bool",
    "float": "float32",
    "double": "float64",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned": "uint32",
    "unsigned int": "uint32",
    "long": "int64",
    "unsigned long": "uint64",
    "long long": "int64",
    "unsigned long long": "uint64",
}


def check_signature(spelling: str, prototype: Any) -> None:
    """Raise `BadArgument` if C++ would pass a function of this ctypes class other values than it reads.

    A library's own function has no prototype to check, and neither has a type that is only a name, such as an enum.
    """
    argument_types = getattr(prototype, "_argtypes_", None)
    match = _FUNCTION_POINTER.fullmatch(spelling)
    if argument_types is None or not match:
        return
    wanted = parameter_types(match[2])
    if "..." in wanted:
        return
    if len(argument_types) != len(wanted):
        raise BadArgument(f"C++ passes it {len(wanted)} arguments, but its ctypes signature has {len(argument_types)}")
    for number, (cxx_type, given) in enumerate(zip(wanted, argument_types, strict=True), 1):
        if not _fits(cxx_type, given):
            raise BadArgument(f"its argument {number} is {cxx_type}, but its ctypes signature has {given.__name__}")
    result = prototype._restype_
    if match[1] != _NOTHING and not _fits(match[1], result):  # C++ ignores a result that it does not expect
        raise BadArgument(f"it returns {match[1]}, but its ctypes signature has {getattr(result, '__name__', None)}")


def _fits(cxx_type: str, given: Any) -> bool:
    """Tell whether a ctypes type can stand for a C++ type."""
    found = _sort_of(given)
    if cxx_type.endswith(("*", "&")) or _FUNCTION_POINTER.fullmatch(cxx_type):
        return found in (_ADDRESS, "int64", "uint64")
    if cxx_type in _DTYPES:
        return found == _DTYPES[cxx_type]
    return found != _NOTHING


def _sort_of(given: Any) -> str | None:
    """Return the dtype of a ctypes type, or else what sort of thing it is."""
    if given is None:
        return _NOTHING
    code = getattr(given, "_type_", None)
    if code in _ADDRESS_CODES or isinstance(code, type) or hasattr(given, "_flags_"):  # the last is a function
        return _ADDRESS
    if code == "c":
        return "int8"
    return dtype_of_code(code, ctypes.sizeof(given)) if code else _STRUCT
