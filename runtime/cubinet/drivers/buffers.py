"""The buffer that carries a launch's arguments to the driver."""

from __future__ import annotations

import ctypes
import struct
import threading
from ctypes import c_void_p

from ..model import SCALAR_CODES, Param

_ALIGNMENT = 16  # of values that the driver reads through a pointer to each


def packing_code(param: Param) -> str:
    """Return the `struct` format for this parameter's value: "Q" for an address, "f" for a float, "24s" for bytes."""
    if param.pointee:
        return "Q"
    return SCALAR_CODES.get(param.kind, f"{param.size}s")


def layout(params: tuple[Param, ...], exact: bool) -> tuple[struct.Struct, list[int]]:
    """Return the `Struct` that packs a value for each parameter, and the offset of each.

    If `exact`, the offsets are the image's own. Otherwise the values are merely apart from each other.
    """
    codes = []
    offsets = []
    end = 0
    for param in params:
        padding = max(0, (param.offset or 0) - end) if exact else -end % _ALIGNMENT
        code = packing_code(param)
        codes.append(f"{padding}x{code}")
        offsets.append(end + padding)
        end += padding + struct.calcsize(f"<{code}")
    return struct.Struct("<" + "".join(codes)), offsets


class ArgumentBuffer(threading.local):
    """Room for the values, and a pointer to each.

    Each thread has its own, since the GIL is free while the driver reads it.
    """

    def __init__(self, size: int, offsets: list[int]) -> None:
        buffer = ctypes.create_string_buffer(size)
        addresses = [ctypes.addressof(buffer) + offset for offset in offsets]
        pointers = (c_void_p * len(addresses))(*addresses)
        self.both = buffer, pointers  # one attribute, since each look-up in a thread's local costs a launch time
