"""Checks the arrays that are passed for a pointer, and takes their addresses."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any

from ..model import SCALAR_CODES, SIZES, Pointee, Strided, TensorMap, dtype_name, is_instance
from .dlpack import Export
from .handles import core_handle, is_address
from .steps import TORCH, Awaited, BadArgument, CuPyStream, Reader, Source, Streams
from .streams import settled_stream

if TYPE_CHECKING:
    from .plan import Slot

_TYPESTR_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
_LAYOUTS_KEPT = 256
_NO_STORAGE = (
    "the tensor has no storage, as when it is a DTensor or a FakeTensor, is under vmap, or its storage was resized "
    "to 0; pass a plain tensor, such as a DTensor's to_local()"
)
_USE_STRIDED = "; if the kernel is given its strides, pass cubinet.strided(array)"


def source_of(example: object) -> Source | None:
    if example is None:
        return Source.NULL
    if (isinstance(example, int) and not isinstance(example, bool)) or is_instance(example, "numpy", "integer"):
        return None
    if isinstance(example, Strided):
        return Source.STRIDED
    if isinstance(example, TensorMap):
        raise BadArgument("a tensor map is passed by value; for a pointer to one, copy bytes(map) to the GPU")
    if is_instance(example, "ctypes", "c_void_p"):
        return Source.VOID_POINTER
    if is_instance(example, "pycuda._driver", "DeviceAllocation", "PooledDeviceAllocation", "PointerHolderBase"):
        return Source.INTEGER
    if is_address(example):
        return Source.INTEGER
    if is_instance(example, "cuda.core", "Buffer"):
        return Source.CORE_BUFFER
    if is_instance(example, "torch._subclasses.fake_tensor", "FakeTensor"):  # to ask for its address would warn
        raise BadArgument(_NO_STORAGE)
    if is_instance(example, "torch", "Tensor"):
        return Source.TENSOR
    if is_instance(example, "pycuda.gpuarray", "GPUArray"):
        return Source.GPU_ARRAY
    if is_instance(example, "cupy", "ndarray"):
        return Source.CUPY_ARRAY
    # The array interface is the cheaper of the two, and names a stream.
    name = "__cuda_array_interface__"
    has_interface = hasattr(type(example), name) or name in getattr(example, "__dict__", ())
    return Source.DLPACK if hasattr(type(example), "__dlpack__") and not has_interface else Source.ARRAY_INTERFACE


def _null(slot: Slot, value: None, streams: Streams) -> int:
    return 0


def _void_pointer(slot: Slot, pointer: c_void_p, streams: Streams) -> int:
    return pointer.value or 0


def _strided(slot: Slot, wrapper: Strided, streams: Streams) -> object:
    return slot.strided.read(wrapper.array, streams)


def _tensor(slot: Slot, tensor: Any, streams: Streams) -> int:
    """A tensor's `__cuda_array_interface__` is slow, and refuses bf16 and `requires_grad`."""
    device, pointee, accepted = slot.device, slot.pointee, slot.accepted
    if not tensor.is_cuda:
        raise BadArgument(f"the tensor is on '{tensor.device}', not on a GPU")
    if tensor.get_device() != device:
        _check_device(tensor.get_device(), device, "torch.cuda.device")
    if tensor.dtype not in accepted:
        check_element(pointee, str(dtype_name(tensor.dtype)), tensor.element_size(), raw=False)
        accepted.add(tensor.dtype)
    if tensor.layout is not sys.modules["torch"].strided or (slot.contiguous and not tensor.is_contiguous()):
        raise BadArgument(
            "the tensor is not dense and contiguous" + _USE_STRIDED * (tensor.layout is sys.modules["torch"].strided)
        )
    if tensor.is_conj() or tensor.is_neg():
        raise BadArgument("the tensor's memory does not hold its values; call resolve_conj() or resolve_neg()")
    try:
        address: int = tensor.data_ptr()
    except RuntimeError:
        raise BadArgument(_NO_STORAGE) from None
    # A view of no storage has its offset for an address.
    if address <= tensor.storage_offset() * tensor.element_size() and tensor.numel():
        raise BadArgument(_NO_STORAGE)
    if address & pointee.align - 1:
        raise _misaligned(pointee)
    streams.append(TORCH)
    return address


def _gpu_array(slot: Slot, array: Any, streams: Streams) -> int:
    if (layout := (array.dtype, array.shape, array.strides)) not in slot.accepted:
        check_element(slot.pointee, str(dtype_name(array.dtype)), array.dtype.itemsize)
        if slot.contiguous:
            _check_contiguous(array.shape, array.strides, array.dtype.itemsize)
        if len(slot.accepted) > _LAYOUTS_KEPT:
            slot.accepted.clear()
        slot.accepted.add(layout)
    memory = array.gpudata
    address = 0 if memory is None else int(memory)
    if address & slot.pointee.align - 1:
        raise _misaligned(slot.pointee)
    return address


def _cupy_array(slot: Slot, array: Any, streams: Streams) -> int:
    _check_device(array.device.id, slot.device, "cupy.cuda.Device")
    named: Streams = [streams[0]]
    address = _array_interface(slot, array, named)
    if named[1:] and isinstance(named[1], Awaited):  # it came through DLPack
        streams.append(named.pop())
    streams.append(CuPyStream(*named[1:]))
    return address


def _core_buffer(slot: Slot, buffer: Any, streams: Streams) -> int:
    """An allocation, whose bytes have no type. One that was made from a bare address may not know where it is."""
    address = core_handle(buffer)
    if buffer.memory_resource is not None:
        if not buffer.is_device_accessible:
            raise BadArgument("this Buffer is in host memory; copy it to the GPU first")
        if not buffer.is_host_accessible:
            _check_device(buffer.device_id, slot.device)
    return address


def _dlpack(slot: Slot, array: object, streams: Streams) -> int:
    """A slot with no device only looks at the array, so its producer need not order anything."""
    lent = Export(array, None if slot.device is None else settled_stream(streams, slot.device))
    view, pointee = lent.view, slot.pointee
    _check_device(lent.device, slot.device)
    check_element(pointee, view.dtype, view.itemsize)
    if slot.contiguous:
        _check_contiguous(view.shape, view.strides, view.itemsize)
    if lent.read_only and not pointee.const:
        raise BadArgument("the array is read-only, but the pointer is not const")
    if view.address & pointee.align - 1:
        raise _misaligned(pointee)
    streams.append(lent)
    return view.address


def _array_interface(slot: Slot, array: Any, streams: Streams) -> int:
    pointee = slot.pointee
    try:
        interface = array.__cuda_array_interface__
        typestr, (address, read_only) = interface["typestr"], interface["data"]
        if typestr not in slot.accepted:
            _check_typestr(slot, typestr, array)
        if slot.contiguous and (strides := interface.get("strides")):
            _check_contiguous(interface["shape"], strides, int(typestr[2:]))
        misaligned = address & pointee.align - 1
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        if hasattr(array, "__dlpack__"):  # the interface may lack this array's dtype
            return _dlpack(slot, array, streams)
        raise _no_array(array, error) from None
    if read_only and not pointee.const:
        raise BadArgument("the array is read-only, but the pointer is not const")
    if interface.get("mask") is not None:
        raise BadArgument("the array has a mask")
    if misaligned:
        raise _misaligned(pointee)
    if (stream := interface.get("stream")) is not None:
        streams.append(stream)
    return int(address)


def _check_typestr(slot: Slot, typestr: str, array: object) -> None:
    dtype = array_dtype(typestr, array)
    check_element(slot.pointee, dtype, int(typestr[2:]))
    if dtype in SCALAR_CODES.keys() - {"bfloat16"} or dtype.startswith("complex"):
        slot.accepted.add(typestr)


def array_dtype(typestr: str, array: object) -> str:
    """The dtype of an array whose interface has this `typestr`."""
    size = int(typestr[2:])
    if typestr[0] == ">" and size > 1:
        raise BadArgument("the array is big-endian")
    if typestr[1:] != "f1" and (kind := _TYPESTR_KINDS.get(typestr[1])):
        return kind if kind == "bool" else f"{kind}{size * 8}"
    # bf16, fp8 and records have no typestr of their own.
    return dtype_name(getattr(array, "dtype", None)) or f"void{size * 8}"


def _check_device(found: int | None, current: int | None, switch: str | None = None) -> None:
    if found != current and None not in (found, current):
        cure = f"use `with {switch}({found})`" if switch else f"make a context on GPU {found} current"
        raise BadArgument(f"it is on GPU {found}, but the current context is on GPU {current}; {cure}")


def _no_array(value: object, error: Exception) -> BadArgument:
    name = type(value).__name__
    if hasattr(value, "__array_interface__") or isinstance(value, list | tuple | bytes | bytearray | memoryview):
        return BadArgument(f"this {name} is in host memory; copy it to the GPU first")
    if isinstance(error, AttributeError):
        return BadArgument(f"expected a device array, a PyCUDA allocation, an integer address or None, got {name}")
    return BadArgument(f"this {name} has a malformed __cuda_array_interface__ ({error!r})")


def _misaligned(pointee: Pointee) -> BadArgument:
    return BadArgument(f"the array's address is not a multiple of {pointee.align}")


def check_element(pointee: Pointee, dtype: str, size: int, raw: bool = True) -> None:
    """NumPy has no bf16 or fp8, so its kin may hold them as `raw` bits."""
    wanted = pointee.kind
    if wanted in ("void", dtype):
        fits = True
    elif dtype.startswith("void"):
        fits = size == pointee.size and (wanted, size) != ("float16", 2)  # that would be bf16
    elif wanted == "pointer":
        fits = dtype in ("int64", "uint64")
    elif pointee.raw and "int" in dtype:  # bytes, or the words of a packed or integer type
        fits = pointee.size % size == 0 and (size == 1 or "int" in wanted or SIZES[wanted] < 4)
    elif wanted == "struct":
        fits = pointee.size % size == 0
    elif wanted.startswith(("bfloat", "float8")):
        fits = raw and dtype == ("uint16" if wanted == "bfloat16" else "uint8")
    else:
        fits = size == pointee.size and dtype.startswith("complex") and wanted == f"float{4 * size}"
    if not fits:
        raise BadArgument(f"expected {wanted if wanted != 'struct' else f'{pointee.size}-byte'} elements, got {dtype}")


def _check_contiguous(shape: Sequence[int], strides: Sequence[int], size: int) -> None:
    if 0 not in shape:
        for length, stride in zip(reversed(shape), reversed(strides), strict=True):
            if length != 1 and stride != size:
                raise BadArgument(
                    f"the array is not C-contiguous (shape {tuple(shape)}, strides {tuple(strides)}){_USE_STRIDED}"
                )
            size *= length


READERS: dict[Source, Reader] = {
    Source.NULL: _null,
    Source.VOID_POINTER: _void_pointer,
    Source.STRIDED: _strided,
    Source.TENSOR: _tensor,
    Source.GPU_ARRAY: _gpu_array,
    Source.CUPY_ARRAY: _cupy_array,
    Source.ARRAY_INTERFACE: _array_interface,
    Source.DLPACK: _dlpack,
    Source.CORE_BUFFER: _core_buffer,
}
