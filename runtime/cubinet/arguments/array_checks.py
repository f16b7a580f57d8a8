"""The checks on an array that is passed for a pointer, whichever library made it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..model import SIZES, Param, Pointee, array_of
from .errors import BadArgument

USE_STRIDED = "if the kernel is given its strides, pass cubinet.strided(array)"
_USE_BYTES = "to pass raw memory, view the array as uint8"
_VECTOR_NAMES = "xyzw"


class ArrayLayout(NamedTuple):
    """Where an array's elements are, and their type."""

    address: int
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes


def dense_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """Return the strides, in bytes, of a C-contiguous array."""
    strides: list[int] = []
    stride = itemsize
    for length in reversed(shape):
        strides.insert(0, stride)
        stride *= length
    return tuple(strides)


def check_device(array_device: int | None, current: int | None, switch: str | None = None) -> None:
    """Refuse an array that is on another GPU than the current one. None for either means that any will do.

    `switch` names the context manager with which the array's library changes the GPU.
    """
    if array_device == current or array_device is None or current is None:
        return
    cure = f"use `with {switch}({array_device})`" if switch else f"make a context on GPU {array_device} current"
    raise BadArgument(f"it is on GPU {array_device}, but the current context is on GPU {current}; {cure}")


def check_element(
    pointee: Pointee, dtype: str, itemsize: int, has_small_floats: bool = False, record: object = None
) -> None:
    """Refuse an array whose elements are not what the pointer points to.

    NumPy and its kin have no bf16 or fp8, so their unsigned integers may hold the bits. That is not allowed for a
    library that `has_small_floats`. `record` is the elements' NumPy dtype or ctypes type, which may have fields.
    """
    if pointee.kind in ("void", dtype):
        return
    if not _can_stand_for(pointee, dtype, itemsize, has_small_floats):
        wanted = f"{pointee.size}-byte" if pointee.kind == "struct" else pointee.kind
        raise BadArgument(f"expected {wanted} elements, got {dtype}")
    if not dtype.startswith("void"):
        if pointee.kind == "struct" and pointee.layout:
            _check_numbers(pointee.layout, dtype, itemsize)
    elif record is not None:
        _check_records(pointee, record)


def _check_numbers(layout: Param, dtype: str, itemsize: int) -> None:
    """Refuse an array of numbers for a pointer to a struct that is not made of such numbers alone."""
    from .records.comparison import check_made_of

    element = Param(None, dtype, itemsize, 0, dtype)
    if dtype.startswith("complex"):
        half = itemsize // 2
        element = Param(None, dtype, half, 0, f"float{8 * half}")
    try:
        check_made_of(layout, element)
    except BadArgument as reason:
        raise BadArgument(
            f"{layout.type} is not made of {dtype} elements ({reason.describe(None)}); {_USE_BYTES}"
        ) from None


def _check_records(pointee: Pointee, record: object) -> None:
    """Refuse an array of records whose fields are not those of what the pointer points to."""
    from .records.comparison import check_layout
    from .records.layouts import layout_of_type

    layout = pointee.layout
    if layout is None:
        if pointee.kind == "struct":  # the bundle is too old to tell
            return
        kind = "enum" if pointee.kind == "pointer" else pointee.kind  # an address may have either sign
        size = SIZES.get(kind, pointee.size)
        layout = _as_numbers(Param(None, pointee.kind, size, 0, kind), pointee.size // size)
    try:
        check_layout(layout, layout_of_type(record))
    except BadArgument as reason:
        raise BadArgument(
            f"its elements are not laid out as {layout.type} is ({reason.describe(None)}); {_USE_BYTES}"
        ) from None


def _as_numbers(number: Param, length: int) -> Param:
    """Return the layout of `length` numbers. Up to four may be a vector, whose members a record may name."""
    if not 1 < length <= len(_VECTOR_NAMES):
        return array_of(number, [length]) if length > 1 else number
    members = [number._replace(name=_VECTOR_NAMES[index], offset=index * number.size) for index in range(length)]
    return Param(None, f"{number.type}[{length}]", length * number.size, 0, "vector", members=tuple(members))


def _can_stand_for(pointee: Pointee, dtype: str, itemsize: int, has_small_floats: bool) -> bool:
    """Tell whether elements of another dtype than the pointee's could still be meant for it."""
    wanted = pointee.kind
    if dtype.startswith("void"):  # records, or a type that the library has no name for
        is_bfloat16_for_half = wanted == "float16" and itemsize == 2
        return itemsize == pointee.size and not is_bfloat16_for_half
    if wanted == "pointer":
        return dtype in ("int64", "uint64")
    if pointee.raw and "int" in dtype:  # bytes, or the words of an integer type or of packed small numbers
        is_its_word = "int" in wanted and (SIZES[wanted] == itemsize or wanted.endswith("128"))
        return pointee.size % itemsize == 0 and (itemsize == 1 or is_its_word or SIZES[wanted] < 4)
    if wanted == "struct":
        return pointee.size % itemsize == 0
    if wanted == "bfloat16":
        return dtype == "uint16" and not has_small_floats
    if wanted.startswith("float8"):
        return dtype == "uint8" and not has_small_floats
    # A complex number stands for a pair of floats, such as a float2.
    bits_of_each_half = 8 * itemsize // 2
    return dtype.startswith("complex") and itemsize == pointee.size and wanted == f"float{bits_of_each_half}"


def check_contiguous(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> None:
    """Refuse an array that is not C-contiguous. An empty array, or an axis of length 1, may have any strides."""
    if 0 in shape:
        return
    dense_stride = itemsize
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length != 1 and stride != dense_stride:
            raise BadArgument(
                f"the array is not C-contiguous (shape {tuple(shape)}, strides {tuple(strides)}); {USE_STRIDED}"
            )
        dense_stride *= length


def misaligned(pointee: Pointee) -> BadArgument:
    """Return the error for an address that the pointer cannot have. Readers test that themselves, to save a call."""
    return BadArgument(f"the array's address is not a multiple of {pointee.align}")
