"""Chooses the stream of a call, and orders it with the streams on which its arrays are in use.

The stream is the call's own `stream=`. Failing that, it is the current one of the first array whose library has a
current stream; then the one that the arrays name; then PyTorch's or CuPy's current one; then the default stream.

A stream that is chosen here waits for all those of the arrays, and they then wait for the call. So each library sees
the call as if it had run on its own stream. A caller who gives `stream=` orders it: that stream waits only where an
array's protocol demands it, and nothing waits for it.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import Any

from ..base import ArgumentError
from ..drivers import cuda
from ..model import is_instance
from .converter import CurrentStream, Streams
from .dlpack import BorrowedArray
from .errors import BadArgument
from .libraries import cuda_python, jax, pycuda, pytorch
from .libraries.afterwards import Afterwards
from .libraries.current_streams import DEFAULT_STREAM, TORCH_STREAM, streams_made_current

_HANDLE_LIMIT = 1 << 64
_CAPTURE_ACTIVE = 1  # from cuda.h


def call_stream(streams: Streams, device: int, native: Callable[[object, int], object] | None = None) -> object:
    """Return the handle of the stream for a call whose arguments have been read, once it waits for their work.

    `native` is a driver's `stream` method. If it is given, return what it makes of the stream instead of the handle.
    When that is NotImplemented, nothing has been made to wait. Once the call is made, pass `streams` to `finish_call`.
    """
    # The commonest call has only tensors, and so nothing to choose between or to wait for.
    if streams[0] is None and len(streams) > 1 and streams[1] is TORCH_STREAM:
        for entry in streams[2:]:
            if entry is not TORCH_STREAM and type(entry) is not Afterwards:
                break
        else:
            handle = TORCH_STREAM.handle_on(device)
            return native(handle, handle) if native else handle

    # Other launches in Python run this loop, which is why it sorts the entries in one pass and keeps no record.
    libraries: list[CurrentStream] = []
    named: list[object] = []
    borrowed: list[BorrowedArray] = []
    uses_default = False
    for entry in streams[1:]:
        if type(entry) is CurrentStream:
            if entry not in libraries:
                libraries.append(entry)
        elif entry is DEFAULT_STREAM:
            uses_default = True
        elif type(entry) is BorrowedArray:
            borrowed.append(entry)
        elif type(entry) is not Afterwards:
            named.append(entry)

    stream = streams[0]
    others = named
    if stream is not None:
        handle = stream_handle(stream)
    elif named and not libraries:
        stream = _stream_named_by_arrays(named)
        handle = stream_handle(stream)
        others = []
    else:
        current = []
        for library in libraries:
            current.append(library.handle_on(device))
        if not current:
            current = streams_made_current(device) or [0]
        stream = handle = current[0]
        if len(current) > 1:
            stream = handle = _leading_stream(current)
            others = [*current, *named]
        if uses_default and handle:
            others = [*others, 0]

    result = native(stream, handle) if native else handle
    if result is NotImplemented:
        return result
    if borrowed:
        _order_borrowed(borrowed, handle, streams)
    if others:
        for other in _wait_for(others, handle):
            if streams[0] is None:
                streams.append(Afterwards(cuda.wait, other, handle))
    return result


def settled_stream(streams: Streams, device: int, array: object = None) -> int | None:
    """Return the stream that the call is to have, as far as the arguments that have been read can tell, or None.

    A JAX array that is told no stream makes the host wait, so for such an `array` the likeliest stream is given.
    """
    if streams[0] is not None:
        return stream_handle(streams[0])
    for entry in streams:
        if type(entry) is CurrentStream:
            return entry.handle_on(device)
    if jax.is_array(array):
        return next(iter(streams_made_current(device)), 0)
    return None


def _leading_stream(current: list[int]) -> int:
    """Return the first of the libraries' streams, unless one is being captured, which would then lack the call."""
    for handle in current:
        if handle > cuda.LEGACY_STREAM and cuda.is_capturing(handle):
            return handle
    return current[0]


def _stream_named_by_arrays(named: list[object]) -> object:
    """Return the stream that the arrays name. They must agree."""
    last = named[-1]
    if type(last) is int and named.count(last) == len(named):  # the usual case: all name the same handle
        return last
    handles = {stream_handle(entry) or cuda.LEGACY_STREAM for entry in named}
    if len(handles) > 1:
        raise ArgumentError(
            f"the arrays are in use on different streams, {handles}; pass stream=, and it will wait for them"
        )
    return last


def _order_borrowed(borrowed: list[BorrowedArray], handle: int, streams: Streams) -> None:
    """Have the producers of DLPack arrays make the call's stream wait, and see that JAX's arrays outlive the call."""
    for array in borrowed:
        try:
            array.order_before(handle)
        except BadArgument as reason:
            raise ArgumentError(str(reason)) from None
    of_jax = [array for array in borrowed if array.is_of_jax]
    if of_jax:
        streams.append(Afterwards(jax.hold_until_done, of_jax, handle))


def _wait_for(streams: list[object], handle: int) -> list[int]:
    """Make the stream with this handle wait, once each, for the others among `streams`. Return their handles."""
    waiter = handle or cuda.LEGACY_STREAM  # the default stream has two handles
    others = []
    for stream in streams:
        other = stream_handle(stream) or cuda.LEGACY_STREAM
        if other != waiter and other not in others:
            others.append(other)
    if not others:
        return []
    # A capture cannot wait for work outside it, and a stream that waited for a capture would become part of it.
    capture = _capture_of(handle)
    if capture is None:
        return []
    others = [other for other in others if _capture_of(other) == capture]
    for other in others:
        cuda.wait(handle, other)
    return others


def _capture_of(stream: int) -> int | None:
    """Return a number for the capture that `stream` is part of, which is 0 if there is none.

    Return None if it can be given no work: its capture has failed, or it is the default stream and would break one.
    """
    if not cuda.is_capturing(stream):
        return 0
    state = c_int()
    capture_id = c_uint64()
    status = cuda.library().cuStreamGetCaptureInfo(c_void_p(stream), byref(state), byref(capture_id))
    if status != cuda.SUCCESS or state.value != _CAPTURE_ACTIVE:
        return None
    return capture_id.value + 1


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
