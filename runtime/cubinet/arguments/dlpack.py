"""Arrays that offer DLPack. The structs are those of `dlpack.h`, version 1."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from ..drivers import cuda
from ..model import is_instance
from .steps import Awaited, BadArgument, View

CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13
READ_ONLY, IS_COPIED = 1, 2
UNORDERED = -1  # as a stream: the producer is to do nothing
SIZED_TYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
NAMED_TYPES = {6: "bool", 7: "float8_e3m4", 8: "float8_e4m3", 9: "float8_e4m3b11fnuz", 10: "float8_e4m3fn"}
NAMED_TYPES |= {11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz", 14: "float8_e8m0fnu"}
NAMED_TYPES |= {15: "float6_e2m3fn", 16: "float6_e3m2fn", 17: "float4_e2m1fn"}
_VERSION = 1, 1


class DLTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)),
    )


class DLManagedTensor(ctypes.Structure):
    _fields_ = ("dl_tensor", DLTensor), ("manager_ctx", c_void_p), ("deleter", c_void_p)


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        *(("major", c_uint32), ("minor", c_uint32), ("manager_ctx", c_void_p), ("deleter", c_void_p)),
        *(("flags", c_uint64), ("dl_tensor", DLTensor)),
    )


# By a capsule's name: what it holds, and its name once consumed. A capsule borrows its name, so these must last.
_CAPSULES: dict[bytes, tuple[type[ctypes.Structure], bytes]] = {
    b"dltensor": (DLManagedTensor, b"used_dltensor"),
    b"dltensor_versioned": (DLManagedTensorVersioned, b"used_dltensor_versioned"),
}
# Prototypes of our own, since those on `pythonapi` are shared with the whole process.
_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_rename = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
_Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class Export(Awaited):
    """An array's memory, borrowed until this is dropped.

    Its producer's work comes before what follows on `stream`, which is None if the call's stream is not known yet.
    """

    _release: Callable[[], None] | None = None

    def __init__(self, array: Any, stream: int | None) -> None:
        super().__init__()
        self._array, self._consumer = array, stream
        self._kind, ordinal = _device_of(array)
        self.device = ordinal if self._kind == CUDA else None  # None if every GPU can reach it
        managed = self._consume(self._capsule())
        flags = 0
        if isinstance(managed, DLManagedTensorVersioned):
            if managed.major != _VERSION[0]:
                raise BadArgument(f"the array uses DLPack {managed.major}.{managed.minor}, and only version 1 is known")
            flags = managed.flags
        if flags & IS_COPIED:
            raise BadArgument("the array's __dlpack__ gives a copy, not its own memory")
        # JAX's arrays never change, but its capsules are of the kind that cannot say so.
        self.read_only = bool(flags & READ_ONLY) or is_instance(array, "jax", "Array")
        self.view = _view(managed.dl_tensor)

    def __del__(self) -> None:
        if self._release:
            self._release()

    def stream_to_await(self, own: int) -> None:
        """The producer sees to it, and is asked again if the stream was not known the first time."""
        if own != self._consumer:
            Export(self._array, own)

    def _capsule(self) -> object:
        """Pinned memory has no stream, and a capture cannot wait for work outside it."""
        if self._kind == PINNED:
            return _ask(self._array, None)
        ordered = self._consumer is not None and not cuda.is_capturing(self._consumer)
        try:
            return _ask(self._array, self._consumer or cuda.LEGACY_STREAM if ordered else UNORDERED)
        except BadArgument:
            if ordered and self._kind == CUDA:
                raise
        return _ask(
            self._array, None
        )  # not every producer knows UNORDERED, and NumPy has no streams for managed memory

    def _consume(self, capsule: object) -> Any:
        name = _name_of(capsule) if type(capsule).__name__ == "PyCapsule" else None
        if name not in _CAPSULES:
            raise BadArgument(f"the array's __dlpack__ gave {capsule!r}, which is no unused DLPack capsule")
        (layout, used), address = _CAPSULES[name], _pointer_in(capsule, name)
        managed = layout.from_address(address)
        _rename(capsule, used)
        if managed.deleter:
            deleter = _Deleter(managed.deleter)
            self._release = lambda: deleter(address)
        return managed


def _device_of(array: Any) -> tuple[int, int]:
    name = type(array).__name__
    try:
        kind, ordinal = map(int, array.__dlpack_device__())
    except Exception as error:
        if is_instance(array, "jax.core", "Tracer"):
            raise BadArgument("a JAX tracer has no memory; launch outside jax.jit, vmap and grad") from None
        raise BadArgument(f"this {name} cannot tell its DLPack device ({error!r})") from None
    if kind == CPU:
        raise BadArgument(f"this {name} is in host memory; copy it to the GPU first")
    if kind not in (CUDA, PINNED, MANAGED):
        raise BadArgument(f"this {name} is on DLPack's device type {kind}, which is not CUDA's")
    return kind, ordinal


def _ask(array: Any, stream: int | None) -> object:
    try:
        try:
            return array.__dlpack__(stream=stream, max_version=_VERSION, copy=False)
        except TypeError:  # from before version 1
            return array.__dlpack__(stream=stream)
    except Exception as error:
        raise BadArgument(f"this {type(array).__name__} cannot be exported through DLPack ({error!r})") from None


def _view(tensor: DLTensor) -> View:
    """An element with several lanes counts as one more axis, unless they share bytes."""
    code, bits, lanes = tensor.code, tensor.bits, tensor.lanes
    if not bits * lanes or bits * lanes % 8:
        raise BadArgument(f"the array's elements have {bits * lanes} bits; pass a view of it as bytes")
    if tensor.ndim < 0 or (tensor.ndim and not tensor.shape):
        raise BadArgument("the array's DLPack capsule has no shape")
    dtype = f"{SIZED_TYPES[code]}{bits}" if code in SIZED_TYPES else NAMED_TYPES.get(code, f"void{bits}")
    size, shape = bits * lanes // 8, tuple(tensor.shape[: tensor.ndim])
    dense = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    strides = tuple(size * stride for stride in (tensor.strides[: len(shape)] if tensor.strides else dense))
    if bits % 8:
        dtype += f"_x{lanes}"
    elif lanes > 1:
        size, shape, strides = bits // 8, (*shape, lanes), (*strides, bits // 8)
    if not tensor.data and 0 not in shape:
        raise BadArgument("the array has no memory")
    return View((tensor.data or 0) + tensor.byte_offset, dtype, size, shape, strides)
