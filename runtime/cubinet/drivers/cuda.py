"""The CUDA driver library: calls, errors, devices and contexts. Both drivers stand on it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_int, c_uint64, c_void_p

from ..base import DriverError

# From cuda.h.
FUNCTION_MAX_THREADS, FUNCTION_STATIC_SHARED, FUNCTION_MAX_DYNAMIC_SHARED = 0, 1, 8
FUNCTION_CLUSTER_SIZE, FUNCTION_LARGE_CLUSTERS = (11, 12, 13), 14
DEVICE_MAJOR, DEVICE_MINOR, DEVICE_MAX_SHARED_OPT_IN = 75, 76, 97
POINTER_CONTEXT, POINTER_DEVICE_ORDINAL = 1, 9
LEGACY_STREAM, EVENT_DISABLE_TIMING = 1, 2
INVALID_CONTEXT, CONTEXT_IS_DESTROYED, NOT_SUPPORTED, CAPTURE_IMPLICIT = 201, 709, 801, 906
# These say that the image is at fault: it is invalid, for another GPU, or PTX that this driver cannot compile.
REFUSALS = frozenset({1, 200, 209, 218, 221, 222, 223, 225, 300, 301, 302, 303, 500, NOT_SUPPORTED})

_NAME = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_library: ctypes.CDLL | None = None
_forked = False
_primaries: dict[int, c_void_p] = {}


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.id = (c_uint64 * 1)()


_scratch = _Scratch()


def _unknown(context: None, out: object) -> int:
    return NOT_SUPPORTED


_get_id: Callable[[None, object], int] = _unknown


def library() -> ctypes.CDLL:
    """The driver, loaded and initialised on first use."""
    global _library, _get_id
    if _forked:
        raise DriverError(
            "CUDA was in use before this process was forked, and cannot be used in the child; "
            "use the 'spawn' start method, or fork before the first kernel is loaded"
        )
    if _library is None:
        try:
            loaded = ctypes.CDLL(_NAME)
        except OSError as error:
            raise DriverError(f"cannot load the NVIDIA driver: {error}") from None
        if status := loaded.cuInit(0):
            hint = "; a process that was forked after CUDA was first used cannot use it" if status == 3 else ""
            raise DriverError(f"cuInit failed: {_describe(loaded, status)}{hint}")
        # This call is too short to be worth releasing the GIL for.
        _get_id = getattr(ctypes.PyDLL(_NAME), "cuCtxGetId", _unknown)
        _library = loaded
    return _library


def _after_fork() -> None:
    global _forked, _get_id
    _forked, _get_id = _library is not None, _unknown


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _describe(loaded: ctypes.CDLL, status: int) -> str:
    name, text = ctypes.c_char_p(), ctypes.c_char_p()
    loaded.cuGetErrorName(status, byref(name))
    loaded.cuGetErrorString(status, byref(text))
    return f"{(name.value or b'error').decode()} ({status}): {(text.value or b'unknown').decode()}"


def describe(status: int) -> str:
    """The name, number and text of a `CUresult`."""
    return _describe(library(), status)


def call(name: str, *args: object) -> None:
    """Pointers and handles must come as ctypes objects: a plain int is passed as 32 bits."""
    if status := getattr(library(), name)(*args):
        raise DriverError(f"{name} failed: {describe(status)}")


def query(name: str, *args: object) -> int:
    """Calls a function whose first parameter receives an int."""
    value = c_int()
    call(name, byref(value), *args)
    return value.value


def context_id() -> int:
    """Identifies the thread's current context; 0 if there is none. A handle can be reused, but an id cannot."""
    out = _scratch.id
    if not _get_id(None, out):
        return out[0] + 1
    handle = context_handle()
    status = _get_id(None, out)
    if not handle or status in (INVALID_CONTEXT, CONTEXT_IS_DESTROYED):
        return 0
    return handle if status else int(out[0]) + 1


def context_handle() -> int:
    handle = c_void_p()
    call("cuCtxGetCurrent", byref(handle))
    return handle.value or 0


@contextlib.contextmanager
def ensure_context(addresses: Iterable[int] = ()) -> Iterator[int]:
    """Yields the id of the current context. A thread with none is lent that of the arrays at `addresses`."""
    if current := context_id():
        yield current
        return
    for handle in _contexts_to_lend(addresses):
        if not library().cuCtxPushCurrent_v2(handle):
            try:
                if current := context_id():
                    yield current
                    return
            finally:
                call("cuCtxPopCurrent_v2", byref(c_void_p()))
    raise DriverError("this thread has no current context, and the GPU's primary one cannot be made current")


def _contexts_to_lend(addresses: Iterable[int]) -> Iterator[c_void_p]:
    ordinal, owner = c_int(), c_void_p()
    for address in map(c_uint64, addresses):
        if not library().cuPointerGetAttribute(byref(ordinal), POINTER_DEVICE_ORDINAL, address) and ordinal.value >= 0:
            # The owner is the primary context, unless PyCUDA made one. Memory from a pool has none.
            if not library().cuPointerGetAttribute(byref(owner), POINTER_CONTEXT, address) and owner:
                yield owner
            device = query("cuDeviceGet", ordinal.value)
            break
    else:
        device = _device_in_use()
    if device in _primaries:
        yield _primaries[device]
    handle = c_void_p()  # retained again if a reset undid the last time
    call("cuDevicePrimaryCtxRetain", byref(handle), device)
    _primaries[device] = handle
    yield handle


def _device_in_use() -> int:
    def is_active(device: int) -> bool:
        active = c_int()
        return not library().cuDevicePrimaryCtxGetState(device, byref(c_int()), byref(active)) and bool(active)

    used = list(filter(is_active, devices()))
    if len(used) > 1:
        raise DriverError(f"this thread has no current context, and GPUs {used} are in use; make one of them current")
    return used[0] if used else query("cuDeviceGet", 0)


def devices() -> list[int]:
    return [query("cuDeviceGet", index) for index in range(query("cuDeviceGetCount"))]


def current_device() -> int:
    return query("cuCtxGetDevice")


def device_attribute(device: int, attribute: int) -> int:
    return query("cuDeviceGetAttribute", attribute, device)


def capability(device: int) -> int:
    """90 for a 9.0 GPU."""
    return device_attribute(device, DEVICE_MAJOR) * 10 + device_attribute(device, DEVICE_MINOR)


def device_name(device: int) -> str:
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    return name.value.decode("utf-8", "replace")


def driver_version() -> int:
    return query("cuDriverGetVersion")


def is_capturing(stream: int) -> bool:
    """Also true of the default stream while work on it would break another stream's capture."""
    state = c_int()
    return bool(library().cuStreamIsCapturing(c_void_p(stream), byref(state)) == CAPTURE_IMPLICIT or state)


def wait(stream: int, other: int) -> None:
    """Makes what follows on `stream` wait for what `other` has been given so far. The host does not wait."""
    owner, event = c_void_p(), c_void_p()
    call("cuStreamGetCtx", c_void_p(other), byref(owner))
    call("cuCtxPushCurrent_v2", owner)  # an event can be recorded only in the context that made it
    try:
        call("cuEventCreate", byref(event), EVENT_DISABLE_TIMING)
    finally:
        call("cuCtxPopCurrent_v2", byref(c_void_p()))
    try:
        call("cuEventRecord", event, c_void_p(other))
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
    finally:
        call("cuEventDestroy_v2", event)


def write(address: int, data: bytes) -> None:
    """Waits before and after, since kernels on other streams may be reading, or about to read, `address`."""
    call("cuCtxSynchronize")
    call("cuMemcpyHtoD_v2", c_uint64(address), data, ctypes.c_size_t(len(data)))
    call("cuCtxSynchronize")
