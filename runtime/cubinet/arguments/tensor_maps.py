"""Encodes a tiled `CUtensorMap`. The driver only says "invalid value", so its rules are checked here first."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Hashable, Iterable, Sequence
from ctypes import c_uint32, c_uint64, c_void_p

from ..base import ArgumentError, DriverError, abbreviate
from ..drivers import cuda
from ..model import dotted
from .array_checks import ArrayLayout, dense_strides
from .converter import Streams
from .dlpack import BorrowedArray
from .errors import BadArgument
from .find_arrays import read_any_array
from .libraries import pytorch
from .pointers import typestr_dtype, typestr_size

# From cuda.h.
DATA_TYPES = {
    "uint8": 0,
    "uint16": 1,
    "uint32": 2,
    "int32": 3,
    "uint64": 4,
    "int64": 5,
    "float16": 6,
    "float32": 7,
    "float64": 8,
    "bfloat16": 9,
    "tfloat32": 11,
}
SWIZZLES = {None: 0, 0: 0, 32: 1, 64: 2, 128: 3}
PROMOTIONS = {None: 0, 0: 0, 64: 1, 128: 2, 256: 3}
INTERLEAVE_NONE = 0
FILL_WITH_ZERO = 0
FILL_WITH_NAN = 1
MAP_SIZE = 128
_MAP_ALIGNMENT = 64

# The hardware's limits.
_LEAST_CAPABILITY = 90
_MOST_AXES = 5
_LONGEST_BOX_AXIS = 256
_LONGEST_STEP = 8
_GRANULE = 16  # the address, the strides and a row of the box are all multiples of this many bytes

# On Blackwell, one bit of a map lets the hardware touch the 128 KiB that follow the array's address. Some drivers set
# it for a smaller array, which can then fault. NVIDIA's notes for driver 595.71.05 say to clear it.
_BLACKWELL = range(100, 130)
_LARGE_ARRAY_BYTES = 128 * 1024
_LARGE_ARRAY_BIT = 85


def encode_tensor_map(
    array: object,
    box: Sequence[int] | int,
    swizzle: int | None,
    steps: Sequence[int] | int | None,
    l2_promotion: int | None,
    nan_fill: bool,
    tf32: bool,
) -> tuple[int, bytes]:
    """Return the array's address, and the encoding that `cubinet.tensor_map` gives it."""
    try:
        layout = _layout_of(array)
        _check_layout(layout)
        axes = len(layout.shape)
        strides = _outer_strides(layout)
        box = _per_axis("box", box, axes, _LONGEST_BOX_AXIS)
        if steps is None:
            steps = [1] * axes
        steps = _per_axis("steps", steps, axes, _LONGEST_STEP)
        swizzle_code = _code_for("swizzle", swizzle, SWIZZLES)
        promotion_code = _code_for("l2_promotion", l2_promotion, PROMOTIONS)
        _check_row(box[-1] * layout.itemsize, swizzle, steps[-1])
        data_type = _data_type(layout, nan_fill, tf32)
    except BadArgument as reason:
        raise ArgumentError(f"tensor_map: {reason}") from None

    buffer = ctypes.create_string_buffer(MAP_SIZE + _MAP_ALIGNMENT)
    map_address = _round_up(ctypes.addressof(buffer), _MAP_ALIGNMENT)
    with cuda.ensure_context([layout.address]):
        capability = cuda.capability(cuda.current_device())
        _check_gpu(capability)
        cuda.call(
            "cuTensorMapEncodeTiled",
            c_void_p(map_address),
            data_type,
            axes,
            c_void_p(layout.address),
            _in_driver_order(c_uint64, layout.shape),
            _in_driver_order(c_uint64, strides),
            _in_driver_order(c_uint32, box),
            _in_driver_order(c_uint32, steps),
            INTERLEAVE_NONE,
            swizzle_code,
            promotion_code,
            FILL_WITH_NAN if nan_fill else FILL_WITH_ZERO,
        )
    encoded = bytearray(ctypes.string_at(map_address, MAP_SIZE))
    if capability in _BLACKWELL and _bytes_spanned(layout) < _LARGE_ARRAY_BYTES:
        byte, bit = divmod(_LARGE_ARRAY_BIT, 8)
        encoded[byte] &= ~(1 << bit)
    return layout.address, bytes(encoded)


def _bytes_spanned(layout: ArrayLayout) -> int:
    """Return the bytes from the start of an array's first element to the end of its last."""
    last_element = sum((length - 1) * stride for length, stride in zip(layout.shape, layout.strides, strict=True))
    return last_element + layout.itemsize


def _layout_of(array: object) -> ArrayLayout:
    """Return the layout of any library's device array."""
    streams: Streams = [None]
    address = read_any_array(array, streams)
    if isinstance(streams[-1], BorrowedArray):  # it was read through DLPack
        return streams[-1].layout
    if pytorch.is_tensor(array):
        return pytorch.tensor_layout(array, address)
    interface = getattr(array, "__cuda_array_interface__", None)
    if not interface:
        raise BadArgument(f"expected a device array, got {type(array).__name__}")
    itemsize = typestr_size(interface["typestr"])
    shape = tuple(interface["shape"])
    strides = tuple(interface.get("strides") or dense_strides(shape, itemsize))
    return ArrayLayout(address, typestr_dtype(interface["typestr"], array), itemsize, shape, strides)


def _check_layout(layout: ArrayLayout) -> None:
    """Refuse an array whose shape, address or last axis a tensor map cannot describe."""
    shape = layout.shape
    if not 1 <= len(shape) <= _MOST_AXES:
        raise BadArgument(f"the array must have 1 to {_MOST_AXES} axes, not {len(shape)}")
    if not all(0 < length <= 2**32 for length in shape):
        raise BadArgument(f"each axis must have 1 to 2**32 elements, but the shape is {shape}")
    if layout.address % _GRANULE:
        raise BadArgument(f"the array's address must be a multiple of {_GRANULE}")
    if shape[-1] > 1 and layout.strides[-1] != layout.itemsize:
        raise BadArgument(f"the last axis must be contiguous, but its stride is {layout.strides[-1]} bytes")


def _outer_strides(layout: ArrayLayout) -> list[int]:
    """Check and return the strides of all axes but the last."""
    strides: list[int] = []
    inner_bytes = layout.shape[-1] * layout.itemsize
    for axis in reversed(range(len(layout.shape) - 1)):
        stride = layout.strides[axis]
        if layout.shape[axis] == 1:  # it can have any stride, so it is given one that the driver likes
            stride = _round_up(inner_bytes, _GRANULE)
        if stride % _GRANULE or not 0 < stride < 2**40:
            raise BadArgument(
                f"the stride of axis {axis} is {stride} bytes, but must be a positive multiple of {_GRANULE} "
                "below 2**40"
            )
        strides.insert(0, stride)
        inner_bytes = stride * layout.shape[axis]
    return strides


def _per_axis(name: str, given: Sequence[int] | int, axes: int, most: int) -> tuple[int, ...]:
    """Check and return the option `name`, which has a number from 1 to `most` for each axis."""
    if isinstance(given, set | frozenset | dict):
        raise BadArgument(f"{name} must be a tuple or a list, in the order of the axes, not a {type(given).__name__}")
    items = given if isinstance(given, Iterable) else [given]
    try:
        values = tuple(map(operator.index, items))
    except TypeError:
        raise BadArgument(f"{name} must be integers, not {given!r}") from None
    if len(values) != axes:
        raise BadArgument(f"{name} needs a number for each of the array's {axes} axes, not {len(values)}")
    if not all(1 <= value <= most for value in values):
        raise BadArgument(f"each number in {name} must be 1 to {most}, but it is {values}")
    return values


def _code_for(name: str, size: int | None, codes: dict[int | None, int]) -> int:
    """Return the driver's code for the option `name`, which is one of a few sizes in bytes."""
    if not isinstance(size, Hashable) or size not in codes:
        choices = [choice for choice in codes if choice]
        raise BadArgument(f"{name} must be None or one of {abbreviate(choices)} bytes, not {size!r}")
    return codes[size]


def _check_row(row_bytes: int, swizzle: int | None, step: int) -> None:
    """Check the box's last axis, which spans `row_bytes` and is walked with this step."""
    if row_bytes % _GRANULE:
        raise BadArgument(f"the box's last axis spans {row_bytes} bytes, but must span a multiple of {_GRANULE}")
    if swizzle and row_bytes > swizzle:
        raise BadArgument(f"the box's last axis spans {row_bytes} bytes, but must fit in the swizzle of {swizzle}")
    if step != 1:
        raise BadArgument("the last of steps must be 1, since the hardware cannot skip along the contiguous axis")


def _data_type(layout: ArrayLayout, nan_fill: bool, tf32: bool) -> int:
    """Return the driver's code for the array's elements, which must suit the two options."""
    name = layout.dtype
    if tf32:
        if name != "float32":
            raise BadArgument(f"tf32 needs float32 elements, not {name}")
        name = "tfloat32"
    if name not in DATA_TYPES:  # the hardware only moves bits, so the unsigned type of the same size will do
        name = f"uint{8 * layout.itemsize}"
    if name not in DATA_TYPES:
        raise BadArgument(f"elements must have 1, 2, 4 or 8 bytes, but {layout.dtype} has {layout.itemsize}")
    if nan_fill and "float" not in name:
        raise BadArgument(f"nan_fill needs float16, bfloat16, float32 or float64 elements, not {layout.dtype}")
    return DATA_TYPES[name]


def _check_gpu(capability: int) -> None:
    """Refuse a GPU that has no tensor maps."""
    if capability < _LEAST_CAPABILITY:
        raise DriverError(
            f"tensor maps need a GPU of compute capability {dotted(_LEAST_CAPABILITY)} or newer, "
            f"and this is {dotted(capability)}"
        )


def _in_driver_order(kind: type[c_uint64 | c_uint32], values: Sequence[int]) -> object:
    """Return a C array of one value for each axis, reversed, since the driver puts the contiguous axis first."""
    return (kind * _MOST_AXES)(*reversed(values))


def _round_up(number: int, multiple: int) -> int:
    """Return the least multiple that is not below `number`."""
    return number + -number % multiple
