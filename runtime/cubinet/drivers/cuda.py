"""The CUDA driver library: calls, errors, devices and contexts. Both drivers stand on it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Iterator
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import Any

from .._errors import DriverError

# From cuda.h.
FUNCTION_MAX_THREADS, FUNCTION_STATIC_SHARED, FUNCTION_MAX_DYNAMIC_SHARED = 0, 1, 8
DEVICE_MAJOR, DEVICE_MINOR, DEVICE_MAX_SHARED_OPT_IN = 75, 76, 97
POINTER_DEVICE_ORDINAL = 9
INVALID_CONTEXT, CONTEXT_IS_DESTROYED, NOT_SUPPORTED = 201, 709, 801
# No other image would fare better after these: no memory, no driver or context, or an earlier kernel's fault.
FATAL = frozenset({2, 3, 4, INVALID_CONTEXT, *range(700, 720)})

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


_get_id: Any = _unknown


def library() -> ctypes.CDLL:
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
def ensure_context(device: int = 0) -> Iterator[int]:
    """Yields the id of the current context. With none, the device's primary one is lent for the block."""
    if current := context_id():
        yield current
        return
    for retain in device not in _primaries, True:  # a reset undoes an earlier retain
        if retain:
            handle = c_void_p()
            call("cuDevicePrimaryCtxRetain", byref(handle), query("cuDeviceGet", device))
            _primaries[device] = handle
        if not library().cuCtxPushCurrent_v2(_primaries[device]):
            try:
                if current := context_id():
                    yield current
                    return
            finally:
                call("cuCtxPopCurrent_v2", byref(c_void_p()))
    raise DriverError(f"cannot make the primary context of GPU {device} current")


def current_device() -> int:
    return query("cuCtxGetDevice")


def capability(device: int) -> int:
    return query("cuDeviceGetAttribute", DEVICE_MAJOR, device) * 10 + query(
        "cuDeviceGetAttribute", DEVICE_MINOR, device
    )


def device_name(device: int) -> str:
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    return name.value.decode("utf-8", "replace")


def device_of(address: int) -> int | None:
    device = c_int()
    failed = library().cuPointerGetAttribute(byref(device), POINTER_DEVICE_ORDINAL, c_uint64(address))
    return None if failed or device.value < 0 else device.value


def driver_version() -> int:
    return query("cuDriverGetVersion")


def write(address: int, data: bytes) -> None:
    """Waits before and after, since kernels on other streams may be reading, or about to read, `address`."""
    call("cuCtxSynchronize")
    call("cuMemcpyHtoD_v2", c_uint64(address), data, ctypes.c_size_t(len(data)))
    call("cuCtxSynchronize")
