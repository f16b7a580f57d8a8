"""The objects of `cuda.bindings` and `cuda.core` that stand for a texture, a surface or a tensor map."""

from __future__ import annotations

import ctypes
import importlib
from typing import TYPE_CHECKING, Any

from ..model import Param, is_instance
from .steps import BadArgument, Reader, Source, Streams

if TYPE_CHECKING:
    from .plan import Slot


def is_address(example: object) -> bool:
    return is_instance(example, "cuda.bindings.driver", "CUdeviceptr", "CUdeviceptr_v2")


def source_of(param: Param, example: object) -> Source | None:
    """None if `example` is no such object. To the compiler, a texture's type is `unsigned long long`."""
    if is_instance(example, "cuda.bindings.driver", "CUtensorMap_st"):
        source, kind = Source.BINDINGS_TENSOR_MAP, "tensor_map"
    elif is_instance(example, "cuda.core", "TensorMapDescriptor"):
        source, kind = Source.CORE_TENSOR_MAP, "tensor_map"
    elif is_instance(example, "cuda.core.texture", "TextureObject", "SurfaceObject"):
        source, kind = Source.CORE_HANDLE, "uint64"
    elif (
        is_address(example)
        or is_instance(example, "cuda.bindings.driver", "CUtexObject", "CUsurfObject")
        or is_instance(example, "cuda.bindings.runtime", "cudaTextureObject_t", "cudaSurfaceObject_t")
    ):
        source, kind = Source.INTEGER, "uint64"
    else:
        return None
    if param.kind != kind:
        fitting = "a CUtensorMap" if kind == "tensor_map" else "a handle's type, or an unsigned 64-bit integer"
        raise BadArgument(f"a {type(example).__name__} is passed only as {fitting}")
    return source


def core_handle(owner: Any) -> int:
    """Of a buffer, a texture or a surface."""
    if getattr(owner, "is_closed", False):
        raise BadArgument(f"this {type(owner).__name__} has been closed")
    return int(owner.handle)


def _core_handle(slot: Slot, owner: Any, streams: Streams) -> int:
    return core_handle(owner)


def _bindings_tensor_map(slot: Slot, tensor_map: Any, streams: Streams) -> bytes:
    return ctypes.string_at(tensor_map.getPtr(), slot.param.size)


def _core_tensor_map(slot: Slot, descriptor: object, streams: Streams) -> bytes:
    """`cuda.core` shows a descriptor's bytes only in the array of pointers that it prepares for a launch of its own."""
    try:
        holder = importlib.import_module("cuda.core._kernel_arg_handler").ParamHolder([descriptor])
    except (AttributeError, ImportError, RuntimeError, TypeError) as error:
        raise BadArgument(f"cannot read this TensorMapDescriptor ({error}); use cubinet.tensor_map") from None
    return ctypes.string_at(ctypes.c_size_t.from_address(holder.ptr).value, slot.param.size)


READERS: dict[Source, Reader] = {
    Source.CORE_HANDLE: _core_handle,
    Source.BINDINGS_TENSOR_MAP: _bindings_tensor_map,
    Source.CORE_TENSOR_MAP: _core_tensor_map,
}
