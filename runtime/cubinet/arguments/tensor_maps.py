"""Encodes a tiled `CUtensorMap`. The driver only says "invalid value", so its rules are checked here first."""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Hashable, Iterable, Sequence
from ctypes import c_uint64, c_void_p
from typing import Any, cast

from ..base import ArgumentError, DriverError, abbreviate
from ..drivers import cuda
from ..model import dotted, dtype_name, is_instance
from .dlpack import Export
from .plan import ANY_POINTER, Slot
from .pointers import array_dtype
from .steps import BadArgument, Streams, View

# From cuda.h. The hardware only moves bits, so an integer type that it lacks goes as the unsigned one of its size.
DATA_TYPES = {"uint8": 0, "uint16": 1, "uint32": 2, "int32": 3, "uint64": 4, "int64": 5}
DATA_TYPES |= {"float16": 6, "float32": 7, "float64": 8, "bfloat16": 9, "tfloat32": 11}
SWIZZLES = {None: 0, 0: 0, 32: 1, 64: 2, 128: 3}
PROMOTIONS = {None: 0, 0: 0, 64: 1, 128: 2, 256: 3}
_SIZE, _ALIGNMENT = 128, 64


def view_of(array: Any) -> View:
    """Raises `BadArgument`."""
    found: Streams = [None]
    address = cast("int", Slot(ANY_POINTER, None, contiguous=False).read(array, found))
    for source in found:
        if isinstance(source, Export):
            return source.view
    if is_instance(array, "torch", "Tensor"):
        size = array.element_size()
        strides = tuple(size * stride for stride in array.stride())
        return View(address, str(dtype_name(array.dtype)), size, tuple(array.shape), strides)
    if not (interface := getattr(array, "__cuda_array_interface__", None)):
        raise BadArgument(f"expected a device array, got {type(array).__name__}")
    size, shape = int(interface["typestr"][2:]), tuple(interface["shape"])
    dense = tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return View(
        address, array_dtype(interface["typestr"], array), size, shape, tuple(interface.get("strides") or dense)
    )


def encode_tensor_map(
    array: object,
    box: Sequence[int] | int,
    swizzle: int | None,
    steps: Sequence[int] | int | None,
    l2_promotion: int | None,
    nan_fill: bool,
    tf32: bool,
) -> tuple[int, bytes]:
    """The array's address, and the encoding that `cubinet.tensor_map` gives it."""
    try:
        view = view_of(array)
        strides = _checked_strides(view)
        sizes = _per_axis("box", box, view, 256)
        every = (1,) * len(sizes) if steps is None else _per_axis("steps", steps, view, 8)
        modes = _choice("swizzle", swizzle, SWIZZLES), _choice("l2_promotion", l2_promotion, PROMOTIONS)
        _check_row(sizes[-1] * view.itemsize, swizzle, every[-1])
        data_type = _data_type(view, nan_fill, tf32)
    except BadArgument as reason:
        raise ArgumentError(f"tensor_map: {reason}") from None

    def reverse(kind: type[c_uint64 | ctypes.c_uint32], values: Sequence[int]) -> object:
        return (kind * 5)(*reversed(values))  # the driver puts the contiguous axis first

    room = ctypes.create_string_buffer(_SIZE + _ALIGNMENT)
    start = ctypes.addressof(room) + -ctypes.addressof(room) % _ALIGNMENT
    with cuda.ensure_context([view.address]):
        if (gpu := cuda.capability(cuda.current_device())) < 90:
            raise DriverError(f"tensor maps need a GPU of compute capability 9.0 or newer, and this is {dotted(gpu)}")
        cuda.call(
            "cuTensorMapEncodeTiled",
            *(c_void_p(start), data_type, len(sizes), c_void_p(view.address)),
            *(reverse(c_uint64, view.shape), reverse(c_uint64, strides)),
            *(reverse(ctypes.c_uint32, sizes), reverse(ctypes.c_uint32, every)),
            *(0, *modes, int(bool(nan_fill))),
        )
    return view.address, ctypes.string_at(start, _SIZE)


def _checked_strides(view: View) -> list[int]:
    """Those of all axes but the last. An axis of length 1 can have any, so it is given one that the driver likes."""
    if not 1 <= len(view.shape) <= 5:
        raise BadArgument(f"the array must have 1 to 5 axes, not {len(view.shape)}")
    if not all(0 < length <= 1 << 32 for length in view.shape):
        raise BadArgument(f"each axis must have 1 to 2**32 elements, but the shape is {view.shape}")
    if view.address % 16:
        raise BadArgument("the array's address must be a multiple of 16")
    if view.shape[-1] > 1 and view.strides[-1] != view.itemsize:
        raise BadArgument(f"the last axis must be contiguous, but its stride is {view.strides[-1]} bytes")
    strides: list[int] = []
    span = view.shape[-1] * view.itemsize
    for axis in reversed(range(len(view.shape) - 1)):
        stride = view.strides[axis] if view.shape[axis] > 1 else span + -span % 16
        if stride % 16 or not 0 < stride < 1 << 40:
            raise BadArgument(
                f"the stride of axis {axis} is {stride} bytes, but must be a positive multiple of 16 below 2**40"
            )
        strides.insert(0, stride)
        span = stride * view.shape[axis]
    return strides


def _per_axis(name: str, given: Sequence[int] | int, view: View, most: int) -> tuple[int, ...]:
    if isinstance(given, set | frozenset | dict):
        raise BadArgument(f"{name} must be a tuple or a list, in the order of the axes, not a {type(given).__name__}")
    try:
        values = tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))
    except TypeError:
        raise BadArgument(f"{name} must be integers, not {given!r}") from None
    if len(values) != len(view.shape):
        raise BadArgument(f"{name} needs a number for each of the array's {len(view.shape)} axes, not {len(values)}")
    if not all(1 <= value <= most for value in values):
        raise BadArgument(f"each number in {name} must be 1 to {most}, but it is {values}")
    return values


def _choice(name: str, given: int | None, numbers: dict[int | None, int]) -> int:
    if not isinstance(given, Hashable) or given not in numbers:
        raise BadArgument(f"{name} must be None or one of {abbreviate(filter(None, numbers))} bytes, not {given!r}")
    return numbers[given]


def _check_row(size: int, swizzle: int | None, step: int) -> None:
    """`size` is the bytes along the box's last axis."""
    if size % 16:
        raise BadArgument(f"the box's last axis spans {size} bytes, but must span a multiple of 16")
    if swizzle and size > swizzle:
        raise BadArgument(f"the box's last axis spans {size} bytes, but must fit in the swizzle of {swizzle}")
    if step != 1:
        raise BadArgument("the last of steps must be 1, since the hardware cannot skip along the contiguous axis")


def _data_type(view: View, nan_fill: bool, tf32: bool) -> int:
    if tf32 and view.dtype != "float32":
        raise BadArgument(f"tf32 needs float32 elements, not {view.dtype}")
    name = "tfloat32" if tf32 else view.dtype if view.dtype in DATA_TYPES else f"uint{8 * view.itemsize}"
    if name not in DATA_TYPES:
        raise BadArgument(f"elements must have 1, 2, 4 or 8 bytes, but {view.dtype} has {view.itemsize}")
    if nan_fill and "float" not in name:
        raise BadArgument(f"nan_fill needs float16, bfloat16, float32 or float64 elements, not {view.dtype}")
    return DATA_TYPES[name]
