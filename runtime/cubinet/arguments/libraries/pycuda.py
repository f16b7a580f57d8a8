"""PyCUDA's arrays, allocations and streams."""

from __future__ import annotations

from typing import Any

from ...model import dtype_name, is_instance
from ..array_checks import check_contiguous, check_element, misaligned
from ..converter import ParamConverter, Streams
from .current_streams import DEFAULT_STREAM


def is_allocation(value: object) -> bool:
    """Tell whether `value` is bare device memory, whose address `int` gives."""
    return is_instance(value, "pycuda._driver", "DeviceAllocation", "PooledDeviceAllocation", "PointerHolderBase")


def read_allocation(converter: ParamConverter, allocation: Any, streams: Streams) -> int:
    """Return the address of bare device memory."""
    streams.append(DEFAULT_STREAM)
    return int(allocation)


def is_gpu_array(value: object) -> bool:
    """Tell whether `value` is a `GPUArray`."""
    return is_instance(value, "pycuda.gpuarray", "GPUArray")


def read_gpu_array(converter: ParamConverter, array: Any, streams: Streams) -> int:
    """Check a `GPUArray`, and return its address. A layout that has passed is not checked again."""
    layout = array.dtype, array.shape, array.strides  # the C extension looks for the same tuple
    if layout not in converter.accepted:
        check_element(converter.pointee, str(dtype_name(array.dtype)), array.dtype.itemsize, record=array.dtype)
        if converter.contiguous:
            check_contiguous(array.shape, array.strides, array.dtype.itemsize)
        converter.accept(layout)
    memory = array.gpudata
    if memory is None:  # an empty array
        return 0
    address = int(memory)
    if address % converter.pointee.align:
        raise misaligned(converter.pointee)
    streams.append(DEFAULT_STREAM)
    return address


def stream_handle(value: Any) -> int | None:
    """Return the handle of a PyCUDA stream, or None if `value` is not one."""
    kind = type(value)
    # This runs at each launch on a stream, and to compare names is faster than `is_instance`.
    if kind.__module__ == "pycuda._driver" and kind.__name__ == "Stream":
        return int(value.handle)
    return None
