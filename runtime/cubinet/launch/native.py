"""Describes loaded functions to the extension in `c/`. Import it only once `why_not_native` has no objection.

A *target* is a kernel or a launcher in one context. It has a *field* for each parameter, and a struct's field has one
for each member. A field asks `_choose_way` how to read each type of value that it meets, once. See `c/plan.h`.
"""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ..arguments import (
    DEFAULT_STREAM,
    TORCH_STREAM,
    Afterwards,
    ParamConverter,
    Reader,
    call_stream,
    dataclass_fields,
    finish_call,
    integer_range,
    offset_of_cxx_tensor,
    read_allocation,
    read_bool,
    read_dataclass,
    read_gpu_array,
    read_integer,
    read_mapping,
    read_null,
    read_sequence,
    read_strided,
    read_tensor,
    read_wide_integer,
    torch_functions,
)
from ..drivers import cuda, layout, packing_code
from ..model import SCALAR_CODES, Param, is_instance
from . import _native
from .extension import call_back
from .loaded_kernel import LoadedKernel
from .loaded_launcher import LoadedLauncher
from .sizes import extent

_Result = TypeVar("_Result")
_Way = tuple[int, object]  # a `Way` of c/plan.h, and the detail that comes with it

_ASK_PYTHON: _Way = (_native.ASK, None)
# The readers that the extension has its own copy of, which needs no detail.
_SIMPLE_WAYS: dict[Reader | None, int] = {
    read_null: _native.ZERO,
    read_integer: _native.INTEGER,
    read_allocation: _native.ALLOCATION,
    read_gpu_array: _native.GPU_ARRAY,
}
_LARGEST_LONG_LONG = 2**63 - 1
_NO_STREAM_PARAM = -1

# CUDA cannot be used in a forked child. The extension then declines each call, and Python says why.
os.register_at_fork(after_in_child=_native.disconnect)


def kernel_target(loaded: LoadedKernel, context: int) -> object:
    """Return what `_native.launch` looks up by context, or None if this kernel must always be launched in Python."""
    bare_launch = loaded.driver.bare_launch(loaded.function)
    if isinstance(bare_launch, int):  # a CUfunction, which the extension hands to the driver itself
        handle = bare_launch
        pycuda_launch = None
        choose_stream = functools.partial(call_stream, device=loaded.device)
    else:
        handle = 0
        pycuda_launch = bare_launch
        choose_stream = functools.partial(call_stream, device=loaded.device, native=loaded.driver.stream)
    packer, offsets = layout(loaded.image.params, exact=pycuda_launch is not None)
    if loaded.logs_calls or not _has_room(packer.size, offsets) or not _connect():
        return None
    return _native.kernel(
        context,
        _linked_fields(loaded.arguments.converters, offsets),
        packer.size,
        tuple(offsets),
        loaded.device,
        _callback(choose_stream),
        _callback(loaded.fail),
        handle,
        pycuda_launch,
        _callback(loaded.allow_shared),
    )


def launcher_target(loaded: LoadedLauncher, context: int) -> object:
    """Return what `_native.call` looks up by context, or None if this launcher must always be called in Python."""
    addresses = loaded.addresses()
    if loaded.logs_calls or loaded.other_streams or not addresses:
        return None
    if not _has_room(loaded.arguments_size, loaded.offsets) or not _connect():
        return None
    entry_point, host = addresses
    caller_offsets = list(loaded.offsets)
    stream_offset = _NO_STREAM_PARAM
    if loaded.stream_position is not None:
        stream_offset = caller_offsets.pop(loaded.stream_position)
    return _native.launcher(
        context,
        _linked_fields(loaded.arguments.converters, caller_offsets),
        loaded.arguments_size,
        tuple(loaded.offsets),
        loaded.device,
        _callback(functools.partial(call_stream, device=loaded.device)),
        _callback(loaded.fail),
        entry_point,
        host,
        stream_offset,
        _callback(loaded.decode),
        _result_of_zeros(loaded.result),
    )


def _result_of_zeros(result: Param | None) -> object:
    """Return what a call gives if its result's bytes are all zero, or NotImplemented if Python must decode them."""
    if result is None:
        return None
    if _is_integer(result) and result.kind != "bool":
        return 0
    return NotImplemented


def _callback(function: Callable[..., _Result], *args: object) -> Callable[..., _Result]:
    """Return `function` with its first arguments bound, as the extension may call it."""
    return functools.partial(call_back, function, *args)


def _has_room(size: int, offsets: Sequence[int]) -> bool:
    """Return whether such arguments fit in what the extension sets aside on its stack."""
    return size <= _native.MOST_BYTES and len(offsets) <= _native.MOST_PARAMS


@functools.cache
def _connect() -> bool:
    """Give the extension the driver's functions. Return False for a driver before CUDA 12, which has no context ids."""
    driver = cuda.library()
    if not hasattr(driver, "cuCtxGetId"):
        return False
    get_context_id = ctypes.cast(driver.cuCtxGetId, ctypes.c_void_p).value or 0
    launch_kernel = ctypes.cast(driver.cuLaunchKernel, ctypes.c_void_p).value or 0
    markers = TORCH_STREAM, DEFAULT_STREAM, Afterwards
    _native.connect(get_context_id, launch_kernel, *markers, _callback(finish_call), _callback(extent))
    _connect_pytorch()  # which makes even calls with no tensor faster, since they ask for its stream
    return True


def _connect_pytorch() -> bool:
    """Give the extension PyTorch's functions. Return False if there are none that it can use."""
    functions = torch_functions()
    return functions is not None and _native.connect_pytorch(*functions)


def _linked_fields(converters: Iterable[ParamConverter], offsets: Iterable[int]) -> object:
    """Make a field for each converter. Return the first, which leads to the others, or None if there is none."""
    first = None
    for converter, offset in reversed(list(zip(converters, offsets, strict=True))):
        first = _field(converter, offset, following=first)
    return first


def _field(converter: ParamConverter, offset: int = 0, following: object = None) -> object:
    """Return the extension's description of one parameter, member or element."""
    param = converter.param
    size = _packed_size(param)
    low, high = _range_in_c(param, size)
    return _native.field(
        following,
        sys.intern(param.name or ""),  # so that the extension can match a dict's keys by identity
        offset,
        size,
        low,
        high,
        converter.pointee.align,
        converter.contiguous,
        converter.may_write,
        converter.accepted,
        _callback(converter.pack),
        _callback(_choose_way, converter),
        {},  # where it keeps those ways, by type
    )


def _packed_size(param: Param) -> int:
    return struct.calcsize(f"<{packing_code(param)}")


def _range_in_c(param: Param, size: int) -> tuple[int, int]:
    """Return the integers that the extension packs for `param`. It holds a `long long`, and leaves more to Python."""
    if param.kind == "bool":
        return 0, 1
    kind = "uint" if param.pointee else param.kind
    low, high = integer_range(kind, min(8 * size, 64))
    return low, min(high, _LARGEST_LONG_LONG)


def _choose_way(converter: ParamConverter, example: object) -> _Way:
    """Return how the extension reads values of the type of `example`. Raise `BadArgument` if they cannot fit."""
    reader = converter.reader_for(example)
    if reader in _SIMPLE_WAYS:
        return _SIMPLE_WAYS[reader], None
    if reader is read_strided and converter.contiguous:  # only one level, since C has no limit to recursion
        return _native.STRIDED, _field(converter.strided)
    if reader is read_tensor:
        return _tensor_way(example)
    if reader in (read_sequence, read_mapping, read_dataclass):
        if converter.param.element:
            return _array_way(converter, converter.param.element, example)
        if reader is read_sequence and _wraps_several_elements(converter.param):
            return _wrapped_array_way(converter, example)
        return _struct_way(converter, reader, example)
    return _number_way(converter.param, reader, example)


def _number_way(param: Param, reader: Reader | None, example: object) -> _Way:
    """Return the way to read a number. One that has no `reader` is packed as it is."""
    is_plain_int = type(example) is int
    if param.kind in ("float32", "float64"):
        if is_plain_int:
            return _native.WHOLE_REAL, None
        if reader is None:
            return _native.REAL, None
    elif _is_integer(param) and (reader is None or (is_plain_int and reader in (read_bool, read_wide_integer))):
        return _native.INDEX, None
    return _ASK_PYTHON


def _is_integer(param: Param) -> bool:
    """Return whether `param` is passed as an integer, as pointers, enums and bools are too."""
    if param.pointee or param.kind == "enum":
        return True
    return param.kind in SCALAR_CODES and "float" not in param.kind


def _tensor_way(tensor: object) -> _Way:
    """Return the way to read PyTorch's tensors, which is through its own C and C++ functions where it has them."""
    torch = sys.modules["torch"]
    # A subclass can answer for itself, and those functions would not ask it.
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return _ASK_PYTHON
    offset = offset_of_cxx_tensor(tensor)
    if offset is None or not _connect_pytorch():
        return _ASK_PYTHON
    _native.set_tensor_offset(offset)
    return _native.TENSOR, None


def _is_plain_sequence(example: object) -> bool:
    """Return whether the items of `example` go by their position alone."""
    return type(example) in (tuple, list) or is_instance(example, "torch", "Size")


def _array_way(converter: ParamConverter, element: Param, example: object) -> _Way:
    """Return the way to read a C array. The extension divides by the size of an element, so that must not be 0."""
    if _is_plain_sequence(example) and _packed_size(element):
        return _native.ELEMENTS, _field(converter.parts[0])
    return _ASK_PYTHON


def _wraps_several_elements(param: Param) -> bool:
    """Return whether `param` is nothing but an array, as `std::array` is, of more elements than it has fields."""
    array = param.wrapped_array
    return bool(array and array.element and array.element.size < array.size == param.size)


def _wrapped_array_way(converter: ParamConverter, example: object) -> _Way:
    """Return the way to read the elements of the array that a struct wraps. Python reads any other sequence."""
    while not converter.param.element:
        converter = converter.parts[0]
    return _array_way(converter, converter.param.element, example)


def _struct_way(converter: ParamConverter, reader: Reader | None, example: object) -> _Way:
    """Return the way to read a struct from a sequence, a dataclass or a dict."""
    members = [part.param for part in converter.parts]
    if not _is_plain_struct(converter.param, members):
        return _ASK_PYTHON
    names = tuple(member.name for member in members)
    is_named_tuple_in_order = getattr(type(example), "_fields", None) == names
    if reader is read_sequence and (_is_plain_sequence(example) or is_named_tuple_in_order):
        way = _native.ITEMS
    elif reader is read_dataclass and dataclass_fields(example).keys() == set(names):
        way = _native.ATTRIBUTES
    elif type(example) is dict:
        way = _native.KEYS
    else:
        return _ASK_PYTHON
    return way, _linked_fields(converter.parts, [member.offset or 0 for member in members])


def _is_plain_struct(param: Param, members: list[Param]) -> bool:
    """Return whether the extension can fill `param`: each member has a name, and whole bytes of its own within it."""
    if param.kind == "union" or not 0 < len(members) <= _native.MOST_PARAMS:
        return False
    if any(member.bits or not member.name for member in members):
        return False
    end = 0
    for start, size in sorted((member.offset or 0, _packed_size(member)) for member in members):
        if start < end:
            return False
        end = start + size
    return end <= _packed_size(param)
