"""Structs, passed by value."""

from __future__ import annotations

import numbers
import struct

from ..model import DTYPE_OF, Param, is_instance
from .steps import Reader, Source, Step, Streams, Wrong


def source_of(param: Param, example: object) -> Source:
    if hasattr(type(example), "__cuda_array_interface__"):
        raise Wrong("a struct is passed by value, but this is a device array")
    if DTYPE_OF.get(param.type, "").startswith("complex") and isinstance(example, numbers.Number):
        return Source.COMPLEX
    return Source.BYTES


def _complex(step: Step, number: complex, streams: Streams) -> bytes:
    return struct.pack("<2f" if step.param.size == 8 else "<2d", number.real, number.imag)


def _bytes(step: Step, value: memoryview, streams: Streams) -> bytes:
    size = step.param.size
    try:
        data = value.tobytes() if is_instance(value, "numpy", "ndarray", "generic") else memoryview(value).tobytes()
    except TypeError:
        raise Wrong(
            f"expected {size} bytes as bytes, a NumPy value or a ctypes value, got {type(value).__name__}"
        ) from None
    if len(data) != size and (data or size != 1):  # an empty struct takes one byte
        raise Wrong(f"expected {size} bytes, got {len(data)}")
    return bytes(data)


READERS: dict[Source, Reader] = {Source.COMPLEX: _complex, Source.BYTES: _bytes}
