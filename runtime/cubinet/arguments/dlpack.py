"""Borrows the memory of an array that offers DLPack. The structs and numbers are those of `dlpack.h`, version 1."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from ..drivers import cuda
from ..model import is_instance
from .array_checks import ArrayLayout, dense_strides
from .errors import BadArgument
from .libraries import jax
from .libraries.torch_library import raise_exported_version

_MAJOR_VERSION = 1
_NEWEST_VERSION = _MAJOR_VERSION, 1

# Device types.
CPU = 1
CUDA = 2
PINNED = 3
MANAGED = 13

# Flags.
READ_ONLY = 1
IS_COPIED = 2

UNORDERED = -1  # as a stream: the producer is to make nothing wait

# Type codes. The name of a sized type ends in its bits, as in "int32".
SIZED_TYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
NAMED_TYPES = {
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
    15: "float6_e2m3fn",
    16: "float6_e3m2fn",
    17: "float4_e2m1fn",
}


class DLTensor(ctypes.Structure):
    """An array's memory and layout, with the header's inner structs flattened. Strides are in elements."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DLManagedTensor(ctypes.Structure):
    """What a capsule holds if its producer is from before version 1."""

    _fields_ = (
        ("dl_tensor", DLTensor),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
    )


class DLManagedTensorVersioned(ctypes.Structure):
    """What a capsule holds from version 1 on."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("dl_tensor", DLTensor),
    )


# By a capsule's name: what it holds, and its name once consumed. A capsule borrows its name, so these must last.
_CAPSULES: dict[bytes, tuple[type[ctypes.Structure], bytes]] = {
    b"dltensor": (DLManagedTensor, b"used_dltensor"),
    b"dltensor_versioned": (DLManagedTensorVersioned, b"used_dltensor_versioned"),
}
# Prototypes of our own, since those on `pythonapi` are shared with the whole process.
_capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_rename_capsule = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
_Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class BorrowedArray:
    """An array's memory, borrowed from its producer until this is dropped.

    The producer makes `stream` wait for its work on the array. That is None if the call's stream is not known yet.
    """

    _release: Callable[[], None] | None = None

    def __init__(self, array: object, stream: int | None) -> None:
        self.array = array
        self._stream = stream
        self.is_of_jax = jax.is_array(array)
        device_type, ordinal = _device_of(array)
        self.device = ordinal if device_type == CUDA else None  # every GPU can reach pinned and managed memory
        managed = self._consume(_export(array, device_type, stream))
        self._managed = managed
        flags = _flags_of(managed)
        if flags & IS_COPIED:
            raise BadArgument("the array's __dlpack__ gives a copy, not its own memory")
        # JAX's arrays never change, but its capsules are of the kind that cannot say so.
        self.read_only = bool(flags & READ_ONLY) or self.is_of_jax
        self.layout = _layout_of(managed.dl_tensor)

    def __del__(self) -> None:
        if self._release:
            self._release()

    def order_before(self, stream: int) -> None:
        """Have the producer make `stream` wait for its work, unless it has already. Raises `BadArgument`."""
        if stream != self._stream:
            BorrowedArray(self.array, stream)  # DLPack has no way to ask but to export the array again

    def raise_version(self) -> None:
        """Tell autograd that the memory has changed, if the array only wraps one of PyTorch's tensors."""
        raise_exported_version(self._managed)

    def _consume(self, capsule: object) -> ctypes.Structure:
        """Return the struct in a capsule, and take over the duty to release it."""
        name = _capsule_name(capsule) if type(capsule).__name__ == "PyCapsule" else None
        if name not in _CAPSULES:
            raise BadArgument(f"the array's __dlpack__ gave {capsule!r}, which is no unused DLPack capsule")
        struct_type, used_name = _CAPSULES[name]
        address = _capsule_pointer(capsule, name)
        managed = struct_type.from_address(address)
        _rename_capsule(capsule, used_name)
        if managed.deleter:
            deleter = _Deleter(managed.deleter)
            self._release = lambda: deleter(address)
        return managed


def _device_of(array: Any) -> tuple[int, int]:
    """Return the type and the ordinal of an array's device, which must be one that a GPU can reach."""
    name = type(array).__name__
    try:
        device_type, ordinal = map(int, array.__dlpack_device__())
    except Exception as error:
        if is_instance(array, "jax.core", "Tracer"):
            raise BadArgument("a JAX tracer has no memory; launch outside jax.jit, vmap and grad") from None
        raise BadArgument(f"this {name} cannot tell its DLPack device ({error!r})") from None
    if device_type == CPU:
        raise BadArgument(f"this {name} is in host memory; copy it to the GPU first")
    if device_type not in (CUDA, PINNED, MANAGED):
        raise BadArgument(f"this {name} is on DLPack's device type {device_type}, which is not CUDA's")
    return device_type, ordinal


def _export(array: object, device_type: int, stream: int | None) -> object:
    """Return a capsule of `array`, and have `stream` wait for the producer's work where that can be done."""
    if device_type == PINNED:  # which has no stream
        return _call_dlpack(array, None)
    wanted = UNORDERED
    if stream is not None and not cuda.is_capturing(stream):  # a capture cannot wait for work outside it
        wanted = stream or cuda.LEGACY_STREAM  # DLPack does not allow 0
    elif jax.is_array(array):  # which would take UNORDERED for a stream's handle; with None, the host waits
        return _call_dlpack(array, None)
    try:
        return _call_dlpack(array, wanted)
    except BadArgument:
        if wanted != UNORDERED and device_type == CUDA:
            raise
    # Not every producer knows UNORDERED, and NumPy has no streams for managed memory.
    return _call_dlpack(array, None)


def _call_dlpack(array: Any, stream: int | None) -> object:
    """Call an array's `__dlpack__`, of whichever version, and turn any failure into a `BadArgument`."""
    try:
        try:
            return array.__dlpack__(stream=stream, max_version=_NEWEST_VERSION, copy=False)
        except TypeError:  # a producer from before version 1
            return array.__dlpack__(stream=stream)
    except Exception as error:
        raise BadArgument(f"this {type(array).__name__} cannot be exported through DLPack ({error!r})") from None


def _flags_of(managed: ctypes.Structure) -> int:
    """Return the flags of what a capsule held, whose version must be a known one."""
    if not isinstance(managed, DLManagedTensorVersioned):
        return 0
    if managed.major != _MAJOR_VERSION:
        raise BadArgument(f"the array uses DLPack {managed.major}.{managed.minor}, and only version 1 is known")
    flags: int = managed.flags
    return flags


def _layout_of(tensor: DLTensor) -> ArrayLayout:
    """Return a tensor's layout. An element with several lanes counts as one more axis, unless they share bytes."""
    bits = tensor.bits
    lanes = tensor.lanes
    itemsize, spare_bits = divmod(bits * lanes, 8)
    if spare_bits or not itemsize:
        raise BadArgument(f"the array's elements have {bits * lanes} bits; pass a view of it as bytes")
    if tensor.ndim < 0 or (tensor.ndim and not tensor.shape):
        raise BadArgument("the array's DLPack capsule has no shape")
    dtype = _dtype_name(tensor.code, bits)
    shape = tuple(tensor.shape[: tensor.ndim])
    if tensor.strides:
        strides = tuple([itemsize * stride for stride in tensor.strides[: len(shape)]])
    else:
        strides = dense_strides(shape, itemsize)
    if bits % 8:
        dtype += f"_x{lanes}"
    elif lanes > 1:
        itemsize = bits // 8
        shape += (lanes,)
        strides += (itemsize,)
    if not tensor.data and 0 not in shape:
        raise BadArgument("the array has no memory")
    return ArrayLayout((tensor.data or 0) + tensor.byte_offset, dtype, itemsize, shape, strides)


def _dtype_name(code: int, bits: int) -> str:
    """Return the name of the dtype with this type code and width."""
    if code in SIZED_TYPES:
        return f"{SIZED_TYPES[code]}{bits}"
    return NAMED_TYPES.get(code, f"void{bits}")
