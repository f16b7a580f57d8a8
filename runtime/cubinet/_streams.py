"""The stream that a launch names, or that its arrays imply."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable
from typing import Any

from ._dtypes import is_instance
from ._errors import ArgumentError


def stream_handle(stream: Any) -> int:
    handle = stream
    if type(stream) is not int:
        if hasattr(stream, "cuda_stream"):  # PyTorch
            handle = stream.cuda_stream
        elif hasattr(stream, "__cuda_stream__"):
            handle = stream.__cuda_stream__()[1]
        elif any("Stream" in kind.__name__ for kind in type(stream).__mro__):  # CuPy, PyCUDA
            handle = getattr(stream, "ptr", getattr(stream, "handle", None))
        elif is_instance(stream, "ctypes", "c_void_p"):
            handle = stream.value or 0
    if isinstance(handle, bool) or not isinstance(handle, numbers.Integral) or not 0 <= int(handle) < 1 << 64:
        raise ArgumentError(f"stream must be an integer or a PyCUDA, CuPy or PyTorch stream, not {stream!r}")
    return int(handle)


def stream_finder(args: tuple[Any, ...], device: int) -> Callable[[tuple[Any, ...]], Any] | None:
    """How to find the current stream of the framework that made such arguments, if it has one."""
    arrays = []
    for index, value in enumerate(args):
        if is_instance(value, "torch", "Tensor"):
            current = sys.modules["torch"].cuda.current_stream
            return lambda _: current(device).cuda_stream
        if is_instance(value, "cupy", "ndarray"):
            return lambda _: sys.modules["cupy"].cuda.get_current_stream().ptr
        name = "__cuda_array_interface__"
        if not is_instance(value, "pycuda.gpuarray", "GPUArray") and (
            hasattr(type(value), name) or hasattr(value, name)
        ):
            arrays.append(index)

    def named_by_arrays(args: tuple[Any, ...]) -> Any:
        streams = {args[index].__cuda_array_interface__.get("stream") for index in arrays} - {None}
        if len(streams) > 1:
            raise ArgumentError(f"the arrays are in use on different streams, {streams}; order those, and pass stream=")
        return streams.pop() if streams else None

    return named_by_arrays if arrays else None
