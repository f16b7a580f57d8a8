"""Checks a launch's arguments against the kernel's parameters, and turns them into values for `struct`.

How to treat an argument is decided once for each Python type, so that a launch only checks what can vary.
A converter raises `Wrong` with the reason; its caller adds the parameter's name.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import math
import numbers
import struct
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ._dtypes import DTYPE_OF, dtype_name
from ._errors import ArgumentError
from ._image import SCALAR_CODES, Param, Pointee

Converter = Callable[[Any], Any]

_TYPESTR_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}


class Wrong(Exception):
    """Why an argument does not fit."""


def code(param: Param) -> str:
    return "Q" if param.kind == "pointer" else SCALAR_CODES.get(param.kind, f"{param.size}s")


def layout(params: tuple[Param, ...], exact: bool) -> tuple[struct.Struct, list[int]]:
    """Packs values at the image's own offsets if `exact`, else merely apart from each other."""
    codes, offsets, end = [], [], 0
    for param in params:
        offsets.append(max(end, param.offset or 0) if exact else end + -end % 16)
        codes.append(f"{offsets[-1] - end}x{code(param)}")
        end = offsets[-1] + struct.calcsize(f"<{code(param)}")
    return struct.Struct("<" + "".join(codes)), offsets


def converter(param: Param, example: Any, device: int) -> Converter | None:
    """How to convert arguments of `example`'s type, or None if `struct` can take them as they are."""
    if param.pointee:
        return _pointer(param.pointee, example, device)
    if param.kind == "struct":
        if hasattr(type(example), "__cuda_array_interface__"):
            raise Wrong("a struct is passed by value, but this is a device array")
        if (dtype := DTYPE_OF.get(param.type, "")).startswith("complex") and isinstance(example, numbers.Number):
            pair = struct.Struct("<2f" if dtype == "complex64" else "<2d")
            return lambda number: pair.pack(number.real, number.imag)
        return functools.partial(_struct, param.size)
    return _scalar(param.kind, example)


def _is(value: Any, module: str, *names: str) -> bool:
    """`isinstance` for the classes of a module that the caller may never have imported."""
    found = sys.modules.get(module)
    return found is not None and isinstance(value, tuple(getattr(found, name, ()) for name in names))


def _scalar(kind: str, example: Any) -> Converter | None:
    if _is(example, "ctypes", "_SimpleCData") or (isinstance(example, enum.Enum) and not isinstance(example, int)):
        return lambda wrapper: (_scalar(kind, wrapper.value) or _same)(wrapper.value)
    dtype = (dtype_name(type(example)) or "") if _is(example, "numpy", "generic") else ""
    whole = isinstance(example, int) or dtype.startswith(("int", "uint", "bool"))
    if "float" in kind:
        if not (whole or isinstance(example, numbers.Real) or "float" in dtype):
            raise Wrong(f"expected a number, got {type(example).__name__}")
        return _bfloat16 if kind == "bfloat16" else None
    if not whole:
        raise Wrong(f"expected {'a bool' if kind == 'bool' else 'an integer'}, got {type(example).__name__}")
    if kind == "bool":
        return None if type(example) is bool else _bool
    return int if dtype == "bool" else None


def _same(value: Any) -> Any:
    return value


def _bool(value: Any) -> int:
    if value not in (0, 1):
        raise Wrong(f"{value} is neither true nor false")
    return int(value)


def _bfloat16(number: Any) -> int:
    """Rounds once, to nearest even. Going through a float would round twice."""
    try:
        value = float(number)
        if math.isfinite(value):
            step = 2.0 ** (max(math.frexp(value)[1], -125) - 8)
            value = math.copysign(round(value / step) * step, value)
        return int.from_bytes(struct.pack("<f", value)[2:], "little")
    except OverflowError:
        raise Wrong(f"{number} is out of range") from None


def out_of_range(param: Param, value: Any) -> str | None:
    """Why `struct` refuses `value`, if it does."""
    try:
        struct.pack(f"<{code(param)}", value)
    except (struct.error, OverflowError):
        if "float" in param.kind:
            return f"{value} is out of range"
        bits = 8 * param.size
        low = -(1 << bits - 1) if param.kind.startswith("int") else 0
        return f"{value} is outside the range {low} to {low + (1 << bits) - 1}"
    return None


def _struct(size: int, value: Any) -> bytes:
    try:
        data = value.tobytes() if _is(value, "numpy", "ndarray", "generic") else memoryview(value).tobytes()
    except TypeError:
        raise Wrong(
            f"expected {size} bytes as bytes, a NumPy value or a ctypes value, got {type(value).__name__}"
        ) from None
    if len(data) != size and (data or size != 1):  # an empty struct takes one byte
        raise Wrong(f"expected {size} bytes, got {len(data)}")
    return bytes(data)


def _pointer(pointee: Pointee, example: Any, device: int | None) -> Converter | None:
    if example is None:
        return lambda _: 0
    if (isinstance(example, int) and not isinstance(example, bool)) or _is(example, "numpy", "integer"):
        return None
    if _is(example, "ctypes", "c_void_p"):
        return lambda pointer: pointer.value or 0
    if _is(example, "pycuda._driver", "DeviceAllocation", "PooledDeviceAllocation", "PointerHolderBase"):
        return int
    if _is(example, "torch", "Tensor"):
        return _tensor(pointee, device)
    if _is(example, "pycuda.gpuarray", "GPUArray"):
        return _gpu_array(pointee)
    convert = _array(pointee)
    if not _is(example, "cupy", "ndarray"):
        return convert

    def convert_cupy(array: Any) -> Any:
        _check_device(array.device.id, device, "cupy.cuda.Device")
        return convert(array)

    return convert_cupy


def _check_device(found: int | None, current: int | None, switch: str) -> None:
    if found != current and None not in (found, current):
        raise Wrong(f"it is on GPU {found}, but the current context is on GPU {current}; use `with {switch}({found})`")


def _tensor(pointee: Pointee, device: int | None) -> Converter:
    """A tensor's `__cuda_array_interface__` is slow, and refuses bf16 and `requires_grad`."""
    good, mask, strided = set(), pointee.align - 1, sys.modules["torch"].strided

    def convert(tensor: Any) -> int:
        if not tensor.is_cuda:
            raise Wrong(f"the tensor is on '{tensor.device}', not on a GPU")
        if tensor.device.index != device:
            _check_device(tensor.device.index, device, "torch.cuda.device")
        if tensor.dtype not in good:
            _check_element(pointee, str(dtype_name(tensor.dtype)), tensor.element_size(), raw=False)
            good.add(tensor.dtype)
        if tensor.layout is not strided or not tensor.is_contiguous():
            raise Wrong("the tensor is not dense and contiguous")
        if tensor.is_conj() or tensor.is_neg():
            raise Wrong("the tensor's memory does not hold its values; call resolve_conj() or resolve_neg()")
        address: int = tensor.data_ptr()
        if address & mask:
            raise _misaligned(pointee)
        return address

    return convert


def _gpu_array(pointee: Pointee) -> Converter:
    mask = pointee.align - 1

    @functools.lru_cache(maxsize=256)
    def check(dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        _check_element(pointee, str(dtype_name(dtype)), dtype.itemsize)
        _check_contiguous(shape, strides, dtype.itemsize)

    def convert(array: Any) -> int:
        check(array.dtype, array.shape, array.strides)
        memory = array.gpudata
        address = 0 if memory is None else int(memory)
        if address & mask:
            raise _misaligned(pointee)
        return address

    return convert


def _array(pointee: Pointee) -> Converter:
    sizes: dict[str, int] = {}
    mask, const = pointee.align - 1, pointee.const

    def convert(array: Any) -> int:
        try:
            interface = array.__cuda_array_interface__
            typestr, (address, read_only) = interface["typestr"], interface["data"]
            size = sizes.get(typestr) or learn(typestr, array)
            if strides := interface.get("strides"):
                _check_contiguous(interface["shape"], strides, size)
            misaligned = address & mask
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise _no_array(array, error) from None
        if read_only and not const:
            raise Wrong("the array is read-only, but the pointer is not const")
        if interface.get("mask") is not None:
            raise Wrong("the array has a mask")
        if misaligned:
            raise _misaligned(pointee)
        return address  # type: ignore[no-any-return]

    def learn(typestr: str, array: Any) -> int:
        size = int(typestr[2:])
        if typestr[0] == ">" and size > 1:
            raise Wrong("the array is big-endian")
        if typestr[1:] != "f1" and (kind := _TYPESTR_KINDS.get(typestr[1])):
            _check_element(pointee, kind if kind == "bool" else f"{kind}{size * 8}", size)
            sizes[typestr] = size
        else:  # bf16, fp8 and records have no typestr of their own
            _check_element(pointee, dtype_name(getattr(array, "dtype", None)) or f"void{size * 8}", size)
        return size

    return convert


def _no_array(value: Any, error: Exception) -> Wrong:
    name = type(value).__name__
    if hasattr(value, "__array_interface__") or isinstance(value, list | tuple | bytes | bytearray | memoryview):
        return Wrong(f"this {name} is in host memory; copy it to the GPU first")
    if isinstance(error, AttributeError):
        return Wrong(f"expected a device array, a PyCUDA allocation, an integer address or None, got {name}")
    return Wrong(f"this {name} has a malformed __cuda_array_interface__ ({error!r})")


def _misaligned(pointee: Pointee) -> Wrong:
    return Wrong(f"the array's address is not a multiple of {pointee.align}")


def _check_element(pointee: Pointee, dtype: str, size: int, raw: bool = True) -> None:
    """NumPy has no bf16 or fp8, so its kin may hold them as `raw` bits."""
    wanted = pointee.kind
    if wanted in ("void", dtype):
        fits = True
    elif dtype.startswith("void"):
        fits = size == pointee.size and (wanted, size) != ("float16", 2)  # that would be bf16
    elif wanted == "pointer":
        fits = dtype in ("int64", "uint64")
    elif wanted == "struct":
        fits = pointee.size % size == 0
    elif wanted.startswith(("bfloat", "float8")):
        fits = raw and dtype == ("uint16" if wanted == "bfloat16" else "uint8")
    else:
        fits = size == pointee.size and (wanted, dtype) in (("float32", "complex64"), ("float64", "complex128"))
    if not fits:
        raise Wrong(f"expected {wanted if wanted != 'struct' else f'{pointee.size}-byte'} elements, got {dtype}")


def _check_contiguous(shape: Any, strides: Any, size: int) -> None:
    if 0 not in shape:
        for length, stride in zip(reversed(shape), reversed(strides), strict=True):
            if length != 1 and stride != size:
                raise Wrong(f"the array is not C-contiguous (shape {tuple(shape)}, strides {tuple(strides)})")
            size *= length


def addresses(args: tuple[Any, ...]) -> Iterator[int]:
    """The addresses in what look like device arrays, unchecked."""
    for value in args:
        with contextlib.suppress(Wrong):
            convert = _pointer(Pointee("void", 1, 1, True), value, None)
            if 0 < (address := convert(value) if convert else int(value)) < 1 << 64:
                yield address


def stream_handle(stream: Any) -> int:
    handle = stream
    if type(stream) is not int:
        if hasattr(stream, "cuda_stream"):  # PyTorch
            handle = stream.cuda_stream
        elif hasattr(stream, "__cuda_stream__"):
            handle = stream.__cuda_stream__()[1]
        elif any("Stream" in kind.__name__ for kind in type(stream).__mro__):  # CuPy, PyCUDA
            handle = getattr(stream, "ptr", getattr(stream, "handle", None))
        elif _is(stream, "ctypes", "c_void_p"):
            handle = stream.value or 0
    if isinstance(handle, bool) or not isinstance(handle, numbers.Integral) or not 0 <= int(handle) < 1 << 64:
        raise ArgumentError(f"stream must be an integer or a PyCUDA, CuPy or PyTorch stream, not {stream!r}")
    return int(handle)


def stream_finder(args: tuple[Any, ...], device: int) -> Callable[[tuple[Any, ...]], Any] | None:
    """How to find the current stream of the framework that made such arguments, if it has one."""
    arrays = []
    for index, value in enumerate(args):
        if _is(value, "torch", "Tensor"):
            current = sys.modules["torch"].cuda.current_stream
            return lambda _: current(device).cuda_stream
        if _is(value, "cupy", "ndarray"):
            return lambda _: sys.modules["cupy"].cuda.get_current_stream().ptr
        name = "__cuda_array_interface__"
        if not _is(value, "pycuda.gpuarray", "GPUArray") and (hasattr(type(value), name) or hasattr(value, name)):
            arrays.append(index)

    def named_by_arrays(args: tuple[Any, ...]) -> Any:
        streams = {args[index].__cuda_array_interface__.get("stream") for index in arrays} - {None}
        if len(streams) > 1:
            raise ArgumentError(f"the arrays are in use on different streams, {streams}; order those, and pass stream=")
        return streams.pop() if streams else None

    return named_by_arrays if arrays else None
