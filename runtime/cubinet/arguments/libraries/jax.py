"""JAX's arrays, which are read through DLPack, and must outlive the work that reads them.

JAX reuses an array's memory as soon as the array is dropped, on streams that it does not show, so nothing can make it
wait for a call. Instead a thread holds each call's arrays until the GPU has passed that call.
"""

from __future__ import annotations

import functools
import threading
from ctypes import byref, c_int, c_void_p
from typing import TYPE_CHECKING, NamedTuple

from ...drivers import cuda
from ...model import is_instance

if TYPE_CHECKING:
    from queue import SimpleQueue

# From cuda.h.
_EVENT_BLOCKING_SYNC = 1
_CAPTURE_MODE_RELAXED = 2


class _Held(NamedTuple):
    """What is kept alive until the GPU reaches an event."""

    arrays: object
    event: c_void_p
    context: c_void_p


def is_array(value: object) -> bool:
    """Tell whether `value` is a JAX array."""
    return is_instance(value, "jax", "Array")


def hold_until_done(arrays: object, stream: int) -> None:
    """Keep `arrays` alive until `stream` has done the work that it has been given so far."""
    if cuda.is_capturing(stream):  # a graph has only addresses, and whoever replays it must keep their memory
        return
    event = c_void_p()
    cuda.call("cuEventCreate", byref(event), cuda.EVENT_DISABLE_TIMING | _EVENT_BLOCKING_SYNC)
    try:
        cuda.call("cuEventRecord", event, c_void_p(stream))
    except BaseException:
        cuda.library().cuEventDestroy_v2(event)
        raise
    _held_arrays().put(_Held(arrays, event, c_void_p(cuda.context_handle())))


@functools.cache
def _held_arrays() -> SimpleQueue[_Held]:
    """Return the queue of what is held, and start the thread that empties it."""
    from queue import SimpleQueue

    held: SimpleQueue[_Held] = SimpleQueue()
    threading.Thread(target=_release_in_turn, args=(held,), name="cubinet-jax", daemon=True).start()
    return held


def _release_in_turn(held: SimpleQueue[_Held]) -> None:
    """Drop each item of the queue once its event has been reached."""
    # In the usual mode, to wait for an event here would end a capture that another thread has begun.
    cuda.library().cuThreadExchangeStreamCaptureMode(byref(c_int(_CAPTURE_MODE_RELAXED)))
    while True:
        _wait_for(held.get())


def _wait_for(item: _Held) -> None:
    """Wait for an item's event, and destroy that. An error means that the context has failed, and so reads no more."""
    driver = cuda.library()
    if driver.cuCtxPushCurrent_v2(item.context) != cuda.SUCCESS:
        return
    driver.cuEventSynchronize(item.event)
    driver.cuEventDestroy_v2(item.event)
    driver.cuCtxPopCurrent_v2(byref(c_void_p()))
