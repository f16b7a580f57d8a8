"""Chooses the stream of a call, and makes it wait for the streams on which its arrays are in use.

The stream is the call's own `stream=`. Failing that, it is the current one of the first array whose library has a
current stream; then the one that the arrays name; then the default stream.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

from ..base import ArgumentError
from ..drivers import cuda
from ..model import is_instance
from .converter import CurrentStream, Streams
from .dlpack import BorrowedArray
from .errors import BadArgument
from .libraries import cuda_python, pycuda, pytorch

_HANDLE_LIMIT = 1 << 64


def call_stream(streams: Streams, device: int, native: Callable[[object, int], object] | None = None) -> object:
    """Return the handle of the stream for a call whose arguments have been read, once it waits for their work.

    `native` is a driver's `stream` method. If it is given, return what it makes of the stream instead of the handle.
    When that is NotImplemented, nothing has been made to wait.
    """
    stream = streams[0]
    if stream is not None:
        handle = stream_handle(stream)
    else:
        for entry in streams:  # as in `settled_stream`, but a launch is spared the call
            if type(entry) is CurrentStream:
                stream = handle = entry.handle_on(device)
                break
        else:
            stream = _stream_named_by_arrays(streams)
            handle = stream_handle(stream)
    result = native(stream, handle) if native else handle
    if result is NotImplemented:
        return result
    for entry in streams[1:]:  # most calls have nothing to wait for, and this finds that out cheaply
        if type(entry) is not CurrentStream and entry != handle:
            _wait_for_arrays(streams, handle)
            break
    return result


def settled_stream(streams: Streams, device: int) -> int | None:
    """Return the handle of the call's stream, or None if an argument that has not been read yet could change it."""
    if streams[0] is not None:
        return stream_handle(streams[0])
    for entry in streams:
        if type(entry) is CurrentStream:
            return entry.handle_on(device)
    return None


def _stream_named_by_arrays(streams: Streams) -> object:
    """Return the stream that the arrays name, or the default stream if none does. They must agree."""
    last = streams[-1]
    if type(last) is int and streams.count(last) == len(streams) - 1:  # the usual case: all name the same handle
        return last
    chosen: object = 0
    handles = set()
    for entry in streams[1:]:
        if type(entry) is not BorrowedArray:
            chosen = entry
            handles.add(stream_handle(entry) or cuda.LEGACY_STREAM)
    if len(handles) > 1:
        raise ArgumentError(
            f"the arrays are in use on different streams, {handles}; pass stream=, and it will wait for them"
        )
    return chosen


def _wait_for_arrays(streams: Streams, handle: int) -> None:
    """Make the stream with this handle wait, once each, for the other streams on which the arrays are in use."""
    waiter = handle or cuda.LEGACY_STREAM  # the default stream has two handles
    others = []
    for entry in streams[1:]:
        if type(entry) is BorrowedArray:
            try:
                entry.order_before(handle)
            except BadArgument as reason:
                raise ArgumentError(str(reason)) from None
        elif type(entry) is not CurrentStream:
            other = stream_handle(entry) or cuda.LEGACY_STREAM
            if other != waiter and other not in others:
                others.append(other)
    # A capture cannot wait for work outside it, and a stream that waited for a capture would become part of it.
    if others and not cuda.is_capturing(handle):
        for other in others:
            if not cuda.is_capturing(other):
                cuda.wait(handle, other)


def stream_handle(stream: object) -> int:
    """Return the `CUstream` of any library's stream, or of an integer."""
    if type(stream) is int and 0 <= stream < _HANDLE_LIMIT:
        return stream
    pycuda_handle = pycuda.stream_handle(stream)
    if pycuda_handle is not None:
        return pycuda_handle
    handle = _unchecked_handle(stream)
    if isinstance(handle, (int, numbers.Integral)) and not isinstance(handle, bool):
        number = operator.index(handle)  # `int` would let a subclass convert to something else
        if 0 <= number < _HANDLE_LIMIT:
            return number
    raise ArgumentError(f"stream must be an integer or a CUDA library's stream, not {stream!r}")


def _unchecked_handle(stream: Any) -> object:
    """Return what a stream object gives as its handle. Anything else is returned as it is."""
    torch_handle = pytorch.cuda_stream_handle(stream)
    if torch_handle is not None:
        return torch_handle
    if hasattr(stream, "__cuda_stream__"):  # the protocol of `cuda.core`, which gives a version and the handle
        try:
            return stream.__cuda_stream__()[1]
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise ArgumentError(f"the stream {stream!r} gives no handle: {error}") from None
    if pytorch.is_generic_stream(stream):
        return pytorch.generic_stream_handle(stream)
    if any("Stream" in kind.__name__ for kind in type(stream).__mro__):  # CuPy's, and subclasses of any library's
        return getattr(stream, "ptr", getattr(stream, "handle", None))
    if is_instance(stream, "ctypes", "c_void_p"):
        return stream.value or 0
    if cuda_python.is_stream(stream):
        return int(stream)
    return stream
