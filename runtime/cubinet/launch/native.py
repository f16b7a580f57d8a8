"""Describes argument plans to the extension in `c/`. Import it only once `why_not_native` has no objection."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import struct
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from ..arguments import TORCH, Slot, Source, call_stream, dataclass_fields, limits
from ..drivers import cuda, layout, packing_code
from ..model import SCALAR_CODES, Param, is_instance
from . import _native
from .extension import call_back
from .hosted import LoadedLauncher
from .loaded import LoadedKernel, extent

_T = TypeVar("_T")
_Way = tuple[int, object]
_ASK: _Way = _native.ASK, None
_PLAIN = {Source.NULL: _native.ZERO, Source.INTEGER: _native.INTEGER, Source.GPU_ARRAY: _native.GPU_ARRAY}
_LARGEST = (1 << 63) - 1

os.register_at_fork(after_in_child=_native.disconnect)


def kernel_target(loaded: LoadedKernel) -> object:
    """What `_native.launch` looks up by context. None if this kernel's launches must all be made in Python."""
    bare = loaded.driver.bare_launch(loaded.function)
    handle, send = (bare, None) if isinstance(bare, int) else (0, bare)
    packer, offsets = layout(loaded.image.params, exact=send is not None)
    if loaded.is_traced or not _has_room(packer.size, offsets) or not _connect():
        return None
    settle = functools.partial(call_stream, device=loaded.device, native=loaded.driver.stream if send else None)
    common = _fields(loaded.arguments.slots, offsets), packer.size, tuple(offsets), loaded.device, _back(settle)
    return _native.kernel(*common, _back(loaded.fail), handle, send, _back(loaded.allow_shared))


def launcher_target(hosted: LoadedLauncher) -> object:
    """The same for `_native.call`."""
    (packer, offsets), addresses, result = hosted.layout, hosted.addresses(), hosted.result
    if hosted.is_traced or hosted.other_streams or not (addresses and _has_room(packer.size, offsets) and _connect()):
        return None
    given = list(offsets)
    stream_offset = -1 if hosted.stream_at is None else given.pop(hosted.stream_at)
    settle = functools.partial(call_stream, device=hosted.device)
    zero = None if result is None else 0 if _is_integer(result) and result.kind != "bool" else NotImplemented
    common = _fields(hosted.arguments.slots, given), packer.size, tuple(offsets), hosted.device, _back(settle)
    return _native.launcher(*common, _back(hosted.fail), *addresses, stream_offset, _back(hosted.decode), zero)


def _back(function: Callable[..., _T], *args: object) -> Callable[..., _T]:
    return functools.partial(call_back, function, *args)


def _has_room(size: int, offsets: list[int]) -> bool:
    return size <= _native.MOST_BYTES and len(offsets) <= _native.MOST_PARAMS


@functools.cache
def _connect() -> bool:
    """A driver from before CUDA 12 gives its contexts no ids."""
    if not hasattr(driver := cuda.library(), "cuCtxGetId"):
        return False
    get_id, launch = (
        ctypes.cast(one, ctypes.c_void_p).value or 0 for one in (driver.cuCtxGetId, driver.cuLaunchKernel)
    )
    _native.connect(get_id, launch, TORCH, _back(extent))
    return True


def _fields(slots: Iterable[Slot], offsets: Iterable[int]) -> object:
    """The first, which leads to the others, or None."""
    first = None
    for slot, offset in reversed(list(zip(slots, offsets, strict=True))):
        first = _field(slot, offset, first)
    return first


def _field(slot: Slot, offset: int = 0, following: object = None) -> object:
    param = slot.param
    name, size = sys.intern(param.name or ""), _size(param)
    low, high = (0, 1) if param.kind == "bool" else limits("uint" if param.pointee else param.kind, 8 * min(size, 8))
    checks = low, min(high, _LARGEST), slot.pointee.align, slot.contiguous, slot.accepted
    return _native.field(following, name, offset, size, *checks, _back(slot.pack), _back(_way, slot), {})


def _size(param: Param) -> int:
    return struct.calcsize(f"<{packing_code(param)}")


def _way(slot: Slot, example: object) -> _Way:
    """How the extension reads values of this one's type. Raises `BadArgument`."""
    source, param = slot.source_of(example), slot.param
    if source in _PLAIN:
        return _PLAIN[source], None
    if source is Source.STRIDED and slot.contiguous:  # only one level, since C has no limit to recursion
        return _native.STRIDED, _field(slot.strided)
    if source is Source.TENSOR:
        return _tensor_way(type(example))
    if source in (Source.SEQUENCE, Source.MAPPING, Source.DATACLASS):
        return _struct_way(slot, source, example)
    if param.kind in ("float32", "float64"):
        return (_native.WHOLE_REAL, None) if type(example) is int else _ASK if source else (_native.REAL, None)
    if source is None or (type(example) is int and source in (Source.TRUTH, Source.WIDE_INTEGER)):
        return (_native.INDEX, None) if _is_integer(param) else _ASK
    return _ASK


def _is_integer(param: Param) -> bool:
    return bool(param.pointee) or param.kind == "enum" or (param.kind in SCALAR_CODES and "float" not in param.kind)


def _tensor_way(kind: type) -> _Way:
    """A subclass can answer for itself, and DLPack's functions would not ask it."""
    torch = sys.modules["torch"]
    functions = getattr(kind, "__dlpack_c_exchange_api__", None)
    if type(functions).__name__ == "PyCapsule" and kind in (torch.Tensor, torch.nn.Parameter):
        return _native.TENSOR, (functions, torch.Tensor.is_neg)
    return _ASK


def _struct_way(slot: Slot, source: Source, example: object) -> _Way:
    kind = type(example)
    by_position = kind in (tuple, list) or is_instance(example, "torch", "Size")
    if slot.param.element:
        return (_native.ELEMENTS, _field(slot.parts[0])) if by_position and _size(slot.param.element) else _ASK
    members = [part.param for part in slot.parts]
    if (
        slot.param.kind == "union"
        or not 0 < len(members) <= _native.MOST_PARAMS
        or not _are_plain(members, _size(slot.param))
    ):
        return _ASK
    names = tuple(member.name for member in members)
    if source is Source.SEQUENCE and (by_position or getattr(kind, "_fields", None) == names):
        way = _native.ITEMS
    elif source is Source.DATACLASS and dataclass_fields(example).keys() == set(names):
        way = _native.ATTRIBUTES
    elif kind is dict:
        way = _native.KEYS
    else:
        return _ASK
    return way, _fields(slot.parts, (member.offset or 0 for member in members))


def _are_plain(members: list[Param], whole: int) -> bool:
    """Whether each has a name, and bytes of its own within the `whole`."""
    spans = [(0, 0), *sorted((member.offset or 0, _size(member)) for member in members), (whole, 0)]
    apart = all(start + size <= following for (start, size), (following, _) in itertools.pairwise(spans))
    return apart and all(member.name and not member.bits for member in members)
