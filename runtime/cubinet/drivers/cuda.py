"""The CUDA driver library: calls, errors, devices and contexts. Both drivers stand on it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_int, c_uint64, c_void_p

from ..base import DriverError

# These numbers are from cuda.h. First the attributes of a function, a device and a pointer.
FUNCTION_MAX_THREADS = 0
FUNCTION_STATIC_SHARED = 1
FUNCTION_MAX_DYNAMIC_SHARED = 8
FUNCTION_CLUSTER_SIZE = 11, 12, 13  # x, y and z
FUNCTION_LARGE_CLUSTERS = 14
DEVICE_MAJOR = 75
DEVICE_MINOR = 76
DEVICE_MAX_SHARED_OPT_IN = 97
POINTER_CONTEXT = 1
POINTER_DEVICE_ORDINAL = 9

LEGACY_STREAM = 1  # the default stream's other handle, beside 0
EVENT_DISABLE_TIMING = 2

# Statuses.
SUCCESS = 0
NOT_INITIALIZED = 3
INVALID_CONTEXT = 201
CONTEXT_IS_DESTROYED = 709
NOT_SUPPORTED = 801
CAPTURE_IMPLICIT = 906
# These say that the image is at fault: it is invalid, for another GPU, or PTX that this driver cannot compile.
REFUSALS = {
    1: "INVALID_VALUE",
    200: "INVALID_IMAGE",
    209: "NO_BINARY_FOR_GPU",
    218: "INVALID_PTX",
    221: "JIT_COMPILER_NOT_FOUND",
    222: "UNSUPPORTED_PTX_VERSION",
    223: "JIT_COMPILATION_DISABLED",
    225: "UNSUPPORTED_DEVSIDE_SYNC",
    300: "INVALID_SOURCE",
    301: "FILE_NOT_FOUND",
    302: "SHARED_OBJECT_SYMBOL_NOT_FOUND",
    303: "SHARED_OBJECT_INIT_FAILED",
    500: "NOT_FOUND",
    NOT_SUPPORTED: "NOT_SUPPORTED",
}

_LIBRARY_NAME = "libcuda.so.1"
_library: ctypes.CDLL | None = None
_forked = False  # whether this process was forked from one that had used CUDA
_primary_contexts: dict[int, c_void_p] = {}  # by device


class _ContextIdBuffer(threading.local):
    """Where the driver writes a context's id. Each thread keeps one, so that a launch need not allocate it."""

    def __init__(self) -> None:
        self.id = (c_uint64 * 1)()


_id_buffer = _ContextIdBuffer()


def _no_context_ids(context: None, out: object) -> int:
    """Stand in for `cuCtxGetId` until the driver is loaded, after a fork, and for a driver from before CUDA 12."""
    return NOT_SUPPORTED


_get_context_id: Callable[[None, object], int] = _no_context_ids


def library() -> ctypes.CDLL:
    """Return the driver, which is loaded and initialised on first use."""
    global _library, _get_context_id
    if _forked:
        raise DriverError(
            "CUDA was in use before this process was forked, and cannot be used in the child; "
            "use the 'spawn' start method, or fork before the first kernel is loaded"
        )
    if _library is None:
        driver = _load_driver()
        # A PyDLL keeps the GIL, which this call is too short to be worth releasing.
        _get_context_id = getattr(ctypes.PyDLL(_LIBRARY_NAME), "cuCtxGetId", _no_context_ids)
        _library = driver
    return _library


def is_loaded() -> bool:
    """Tell whether this process has loaded the driver, and may use it."""
    return _library is not None and not _forked


def is_usable() -> bool:
    """Tell whether the driver can be used, after loading it if need be."""
    try:
        library()
    except DriverError:
        return False
    return True


def _load_driver() -> ctypes.CDLL:
    """Load and initialise the driver."""
    try:
        driver = ctypes.CDLL(_LIBRARY_NAME)
    except OSError as error:
        raise DriverError(f"cannot load the NVIDIA driver: {error}") from None
    status = driver.cuInit(0)
    if status != SUCCESS:
        message = f"cuInit failed: {_describe(driver, status)}"
        if status == NOT_INITIALIZED:
            message += "; a process that was forked after CUDA was first used cannot use it"
        raise DriverError(message)
    return driver


def _after_fork() -> None:
    """Make each later call in a forked child go through `library`, which refuses it if the parent used CUDA."""
    global _forked, _get_context_id
    _forked = _library is not None
    _get_context_id = _no_context_ids


os.register_at_fork(after_in_child=_after_fork)


def describe(status: int) -> str:
    """Return the name, number and text of a `CUresult`."""
    return _describe(library(), status)


def _describe(driver: ctypes.CDLL, status: int) -> str:
    """Do as `describe` does, with a driver that may have failed to initialise."""
    name = ctypes.c_char_p()
    text = ctypes.c_char_p()
    driver.cuGetErrorName(status, byref(name))
    driver.cuGetErrorString(status, byref(text))
    return f"{(name.value or b'error').decode()} ({status}): {(text.value or b'unknown').decode()}"


def call(name: str, *args: object) -> None:
    """Call a function of the driver, and raise `DriverError` if it fails.

    Pointers and handles must come as ctypes objects, since a plain int is passed as 32 bits.
    """
    status = getattr(library(), name)(*args)
    if status != SUCCESS:
        raise DriverError(f"{name} failed: {describe(status)}")


def query(name: str, *args: object) -> int:
    """Call a function whose first parameter receives an int, and return that int."""
    value = c_int()
    call(name, byref(value), *args)
    return value.value


def context_id() -> int:
    """Return a number that identifies the thread's current context, or 0 if there is none.

    It is the driver's id plus one, since the handle of a destroyed context can be reused, but an id cannot.
    """
    out = _id_buffer.id
    if not _get_context_id(None, out):  # success, which is all that an ordinary launch runs of this
        return out[0] + 1
    handle = context_handle()  # this loads the driver if need be, so the second try may succeed
    status = _get_context_id(None, out)
    if not handle or status in (INVALID_CONTEXT, CONTEXT_IS_DESTROYED):
        return 0
    if status == NOT_SUPPORTED:  # this driver has no ids
        return handle
    if status != SUCCESS:  # such as the fault of an earlier kernel
        raise DriverError(f"cuCtxGetId failed: {describe(status)}")
    return int(out[0]) + 1


def context_handle() -> int:
    """Return the thread's current `CUcontext`, or 0 if there is none."""
    handle = c_void_p()
    call("cuCtxGetCurrent", byref(handle))
    return handle.value or 0


@contextlib.contextmanager
def ensure_context(addresses: Iterable[int] = ()) -> Iterator[int]:
    """Yield the id of the current context. A thread with none is lent that of the arrays at `addresses`."""
    current = context_id()
    if current:
        yield current
        return
    for handle in _contexts_to_lend(addresses):
        if library().cuCtxPushCurrent_v2(handle) != SUCCESS:
            continue
        try:
            lent = context_id()
            if lent:  # it has none if it has been destroyed
                yield lent
                return
        finally:
            _pop_context()
    raise DriverError("this thread has no current context, and the GPU's primary one cannot be made current")


def context_to_lend() -> int:
    """Return the `CUcontext` that `ensure_context` would run in."""
    with ensure_context():
        return context_handle()


def has_context_to_lend(addresses: Iterable[int]) -> bool:
    """Tell whether any of `addresses` is device memory or any primary context is active, so that none need be made."""
    ordinal = c_int()
    if any(_read_pointer_attribute(ordinal, POINTER_DEVICE_ORDINAL, address) for address in addresses):
        return True
    return any(map(_has_active_primary_context, devices()))


def _pop_context() -> None:
    """Undo the last push of a context."""
    call("cuCtxPopCurrent_v2", byref(c_void_p()))


def _contexts_to_lend(addresses: Iterable[int]) -> Iterator[c_void_p]:
    """Yield the contexts to try for a thread that has none: the owner of the first array, then its GPU's primary."""
    for address in addresses:
        ordinal = c_int()
        if _read_pointer_attribute(ordinal, POINTER_DEVICE_ORDINAL, address) and ordinal.value >= 0:
            # The owner is the primary context, unless PyCUDA made one. Memory from a pool has none.
            owner = c_void_p()
            if _read_pointer_attribute(owner, POINTER_CONTEXT, address) and owner:
                yield owner
            device = query("cuDeviceGet", ordinal.value)
            break
    else:
        device = _device_in_use()
    if device in _primary_contexts:
        yield _primary_contexts[device]
    # Either it has never been retained, or a reset of the GPU has undone that.
    primary = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(primary), device)
    _primary_contexts[device] = primary
    yield primary


def is_gpu_address(number: int) -> bool:
    """Tell whether `number` is an address in memory that the driver knows."""
    return 0 < number < 2**64 and _read_pointer_attribute(c_int(), POINTER_DEVICE_ORDINAL, number)


def _read_pointer_attribute(out: c_int | c_void_p, attribute: int, address: int) -> bool:
    """Store an attribute of the memory at `address` in `out`. Return False if the driver does not know that memory."""
    return bool(library().cuPointerGetAttribute(byref(out), attribute, c_uint64(address)) == SUCCESS)


def _device_in_use() -> int:
    """Return the one GPU whose primary context is active, or the first GPU if none is."""
    in_use = [device for device in devices() if _has_active_primary_context(device)]
    if len(in_use) > 1:
        raise DriverError(f"this thread has no current context, and GPUs {in_use} are in use; make one of them current")
    if in_use:
        return in_use[0]
    return query("cuDeviceGet", 0)


def _has_active_primary_context(device: int) -> bool:
    """Tell whether anything in this process has retained the primary context of `device`."""
    flags = c_int()
    active = c_int()
    status = library().cuDevicePrimaryCtxGetState(device, byref(flags), byref(active))
    return status == SUCCESS and bool(active)


def devices() -> list[int]:
    """Return the `CUdevice` of each GPU."""
    return [query("cuDeviceGet", index) for index in range(query("cuDeviceGetCount"))]


def current_device() -> int:
    """Return the GPU of the current context."""
    return query("cuCtxGetDevice")


def device_attribute(device: int, attribute: int) -> int:
    """Return one of a GPU's `DEVICE_*` attributes."""
    return query("cuDeviceGetAttribute", attribute, device)


def capability(device: int) -> int:
    """Return a GPU's compute capability: 90 for 9.0."""
    return device_attribute(device, DEVICE_MAJOR) * 10 + device_attribute(device, DEVICE_MINOR)


def device_name(device: int) -> str:
    """Return a GPU's product name."""
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    return name.value.decode("utf-8", "replace")


def driver_version() -> int:
    """Return the newest CUDA that the driver supports: 12040 for 12.4."""
    return query("cuDriverGetVersion")


def is_capturing(stream: int) -> bool:
    """Tell whether `stream` is being captured into a graph.

    That is also true of the default stream while work on it would break another stream's capture.
    """
    state = c_int()
    status = library().cuStreamIsCapturing(c_void_p(stream), byref(state))
    return status == CAPTURE_IMPLICIT or bool(state)


def wait(stream: int, other: int) -> None:
    """Make what follows on `stream` wait for what `other` has been given so far. The host does not wait."""
    # An event can be recorded only in the context that made it, so it is made in that of `other`.
    context = c_void_p()
    event = c_void_p()
    call("cuStreamGetCtx", c_void_p(other), byref(context))
    call("cuCtxPushCurrent_v2", context)
    try:
        call("cuEventCreate", byref(event), EVENT_DISABLE_TIMING)
    finally:
        _pop_context()
    try:
        call("cuEventRecord", event, c_void_p(other))
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
    finally:
        call("cuEventDestroy_v2", event)


def write(address: int, data: bytes) -> None:
    """Copy `data` to device memory.

    This waits before and after, since kernels on other streams may be reading, or about to read, that memory.
    """
    call("cuCtxSynchronize")
    call("cuMemcpyHtoD_v2", c_uint64(address), data, ctypes.c_size_t(len(data)))
    call("cuCtxSynchronize")
