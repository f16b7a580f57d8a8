"""The stream that a call names or that its arrays imply, and what it must wait for."""

from __future__ import annotations

import numbers
import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..base import ArgumentError
from ..drivers import cuda
from ..model import is_instance
from .steps import TORCH, Awaited, BadArgument, CuPyStream, Streams

if TYPE_CHECKING:
    import torch


def call_stream(streams: Streams, device: int, native: Callable[[object, int], object] | None = None) -> object:
    """The stream of a call whose arguments have been read, once it has been made to wait for them.

    It is a handle, or what `native` makes of the stream and its handle. If that is NotImplemented, nothing is done.
    """
    if (stream := _own_or_current(streams, device)) is None:
        stream = _named(streams)
    handle = stream_handle(stream)
    if (result := native(stream, handle) if native else handle) is NotImplemented:
        return result
    for source in streams[1:]:
        if source is not TORCH and source != handle:  # a tensor names no stream to wait for
            _wait(streams, handle)
            break
    return result


def settled_stream(streams: Streams, device: int) -> int | None:
    """The handle of the call's stream, if the arguments that have not been read yet cannot change it."""
    stream = _own_or_current(streams, device)
    return None if stream is None else stream_handle(stream)


def stream_handle(stream: Any) -> int:
    """The `CUstream` of any library's stream."""
    if type(stream) is int and 0 <= stream < 1 << 64:
        return stream
    handle = stream
    if type(stream) is not int:
        if type(stream).__module__ == "pycuda._driver" and type(stream).__name__ == "Stream":
            return int(stream.handle)
        if hasattr(stream, "cuda_stream"):  # PyTorch
            handle = stream.cuda_stream
        elif hasattr(stream, "__cuda_stream__"):
            try:
                handle = stream.__cuda_stream__()[1]
            except (LookupError, RuntimeError, TypeError, ValueError) as error:
                raise ArgumentError(f"the stream {stream!r} gives no handle: {error}") from None
        elif is_instance(stream, "torch", "Stream"):
            handle = _generic_torch_handle(stream)
        elif any("Stream" in kind.__name__ for kind in type(stream).__mro__):  # CuPy, and subclasses
            handle = getattr(stream, "ptr", getattr(stream, "handle", None))
        elif is_instance(stream, "ctypes", "c_void_p"):
            handle = stream.value or 0
        elif is_instance(stream, "cuda.bindings.driver", "CUstream"):
            handle = int(stream)
    if isinstance(handle, int) and not isinstance(handle, bool):
        handle = operator.index(handle)  # a subclass may convert to something else
    if isinstance(handle, bool) or not isinstance(handle, numbers.Integral) or not 0 <= int(handle) < 1 << 64:
        raise ArgumentError(f"stream must be an integer or a CUDA library's stream, not {stream!r}")
    return int(handle)


def _generic_torch_handle(stream: torch.Stream) -> object:
    if stream.device.type != "cuda":
        return None
    identity = {name: getattr(stream, name) for name in ("stream_id", "device_index", "device_type")}
    return sys.modules["torch"].cuda.Stream(**identity).cuda_stream


def _own_or_current(streams: Streams, device: int) -> object:
    """The call's own, else the current one of the first framework among its arrays."""
    if streams[0] is not None:
        return streams[0]
    for source in streams:
        if source is TORCH:
            torch = sys.modules["torch"]
            try:
                return torch._C._cuda_getCurrentRawStream(device)
            except AttributeError:  # the public way is twenty times slower
                return torch.cuda.current_stream(device).cuda_stream
        if type(source) is CuPyStream:
            return sys.modules["cupy"].cuda.get_current_stream().ptr
    return None


def _named(streams: Streams) -> object:
    """The one that the arrays all name, else the default stream."""
    if type(last := streams[-1]) is int and streams.count(last) == len(streams) - 1:
        return last
    named = {stream_handle(one) or cuda.LEGACY_STREAM: one for one in streams[1:] if not isinstance(one, Awaited)}
    if len(named) > 1:
        raise ArgumentError(
            f"the arrays are in use on different streams, {set(named)}; pass stream=, and it will wait for them"
        )
    return next(iter(named.values()), 0)


def _wait(streams: Streams, handle: int) -> None:
    others: dict[int, None] = {}
    for source in streams[1:]:
        if isinstance(source, Awaited):
            try:
                source = source.stream_to_await(handle)
            except BadArgument as reason:
                raise ArgumentError(str(reason)) from None
        if source is not None and source is not TORCH:
            others[stream_handle(source) or cuda.LEGACY_STREAM] = None
    others.pop(handle or cuda.LEGACY_STREAM, None)
    # A capture cannot wait for work outside it, and a stream that waited for a capture would become part of it.
    if others and not cuda.is_capturing(handle):
        for other in others:
            if not cuda.is_capturing(other):
                cuda.wait(handle, other)
