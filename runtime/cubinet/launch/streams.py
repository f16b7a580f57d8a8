"""The stream that a launch names, or that its arrays imply."""

from __future__ import annotations

import numbers
import sys
from typing import Any

from ..base import ArgumentError
from ..model import is_instance
from .steps import Streams


def stream_handle(stream: Any) -> int:
    """The `CUstream` of any library's stream."""
    handle = stream
    if type(stream) is not int:
        if type(stream).__module__ == "pycuda._driver" and type(stream).__name__ == "Stream":
            return int(stream.handle)
        if hasattr(stream, "cuda_stream"):  # PyTorch
            handle = stream.cuda_stream
        elif hasattr(stream, "__cuda_stream__"):
            handle = stream.__cuda_stream__()[1]
        elif any("Stream" in kind.__name__ for kind in type(stream).__mro__):  # CuPy, and subclasses
            handle = getattr(stream, "ptr", getattr(stream, "handle", None))
        elif is_instance(stream, "ctypes", "c_void_p"):
            handle = stream.value or 0
    if isinstance(handle, bool) or not isinstance(handle, numbers.Integral) or not 0 <= int(handle) < 1 << 64:
        raise ArgumentError(f"stream must be an integer or a PyCUDA, CuPy or PyTorch stream, not {stream!r}")
    return int(handle)


def implied_stream(streams: Streams, device: int) -> object:
    """The current stream of the first framework among a launch's arrays, else the one that they all name."""
    for source in streams:
        if source == "torch":
            return sys.modules["torch"].cuda.current_stream(device).cuda_stream
        if source == "cupy":
            return sys.modules["cupy"].cuda.get_current_stream().ptr
    if len(named := set(streams)) > 1:
        raise ArgumentError(f"the arrays are in use on different streams, {named}; order those, and pass stream=")
    return named.pop()
