"""The buffer that carries a launch's arguments to the driver."""

from __future__ import annotations

import ctypes
import struct
import threading
from ctypes import c_void_p

from ..model import SCALAR_CODES, Param


def packing_code(param: Param) -> str:
    """How `struct` packs the value of this parameter."""
    return "Q" if param.pointee else SCALAR_CODES.get(param.kind, f"{param.size}s")


def layout(params: tuple[Param, ...], exact: bool) -> tuple[struct.Struct, list[int]]:
    """Packs values at the image's own offsets if `exact`, else merely apart from each other."""
    codes, offsets, end = [], [], 0
    for param in params:
        offsets.append(max(end, param.offset or 0) if exact else end + -end % 16)
        codes.append(f"{offsets[-1] - end}x{packing_code(param)}")
        end = offsets[-1] + struct.calcsize(f"<{packing_code(param)}")
    return struct.Struct("<" + "".join(codes)), offsets


class ArgumentBuffer(threading.local):
    """The values, and a pointer to each. Each thread has its own, since the GIL is free while the driver reads it."""

    def __init__(self, size: int, offsets: list[int]) -> None:
        buffer = ctypes.create_string_buffer(size)
        pointers = (c_void_p * len(offsets))(*(ctypes.addressof(buffer) + offset for offset in offsets))
        self.both = buffer, pointers
