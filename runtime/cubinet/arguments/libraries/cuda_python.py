"""The addresses, buffers, textures, surfaces, tensor maps and streams of `cuda.bindings` and `cuda.core`."""

from __future__ import annotations

import ctypes
import importlib
from typing import Any

from ...model import is_instance
from ..array_checks import check_device
from ..converter import ParamConverter, Reader, Streams
from ..errors import BadArgument
from ..scalars import read_integer


def is_address(value: object) -> bool:
    """Tell whether `value` is a `CUdeviceptr`, whose address `int` gives."""
    return is_instance(value, "cuda.bindings.driver", "CUdeviceptr", "CUdeviceptr_v2")


def is_stream(value: object) -> bool:
    """Tell whether `value` is a `CUstream`, whose handle `int` gives. The streams of `cuda.core` need no such test."""
    return is_instance(value, "cuda.bindings.driver", "CUstream")


def is_buffer(value: object) -> bool:
    """Tell whether `value` is an allocation of `cuda.core`."""
    return is_instance(value, "cuda.core", "Buffer")


def read_buffer(converter: ParamConverter, buffer: Any, streams: Streams) -> int:
    """Check where a `Buffer` is, and return its address. Its bytes have no type to check."""
    address = _read_core_handle(converter, buffer, streams)
    if buffer.memory_resource is None:  # one that was made from a bare address may not know where it is
        return address
    if not buffer.is_device_accessible:
        raise BadArgument("this Buffer is in host memory; copy it to the GPU first")
    if not buffer.is_host_accessible:
        check_device(buffer.device_id, converter.device)
    return address


def handle_reader(example: object) -> Reader | None:
    """Return the reader for a texture, a surface or an address that is passed by value, or None for anything else."""
    if is_instance(example, "cuda.core.texture", "TextureObject", "SurfaceObject"):
        return _read_core_handle
    if (
        is_address(example)
        or is_instance(example, "cuda.bindings.driver", "CUtexObject", "CUsurfObject")
        or is_instance(example, "cuda.bindings.runtime", "cudaTextureObject_t", "cudaSurfaceObject_t")
    ):
        return read_integer
    return None


def _read_core_handle(converter: ParamConverter, owner: Any, streams: Streams) -> int:
    """Return the handle of a buffer, a texture or a surface of `cuda.core`."""
    if getattr(owner, "is_closed", False):
        raise BadArgument(f"this {type(owner).__name__} has been closed")
    return int(owner.handle)


def tensor_map_reader(example: object) -> Reader | None:
    """Return the reader for a tensor map of either library, or None for anything else."""
    if is_instance(example, "cuda.bindings.driver", "CUtensorMap_st"):
        return _read_bindings_tensor_map
    if is_instance(example, "cuda.core", "TensorMapDescriptor"):
        return _read_core_tensor_map
    return None


def _read_bindings_tensor_map(converter: ParamConverter, tensor_map: Any, streams: Streams) -> bytes:
    """Return the bytes of a `CUtensorMap`."""
    return ctypes.string_at(tensor_map.getPtr(), converter.param.size)


def _read_core_tensor_map(converter: ParamConverter, descriptor: object, streams: Streams) -> bytes:
    """Return the bytes of a `TensorMapDescriptor`."""
    # `cuda.core` shows them only through the array of pointers that it prepares for a launch of its own.
    try:
        holder = importlib.import_module("cuda.core._kernel_arg_handler").ParamHolder([descriptor])
    except (AttributeError, ImportError, RuntimeError, TypeError) as error:
        raise BadArgument(f"cannot read this TensorMapDescriptor ({error}); use cubinet.tensor_map") from None
    first_pointer = ctypes.c_size_t.from_address(holder.ptr).value
    return ctypes.string_at(first_pointer, converter.param.size)
