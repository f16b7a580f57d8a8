"""Loads a bundle's host code, and calls its launchers. `compiler/host/runtime/call.h` is the other side."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import NoReturn

from ..base import DriverError, LauncherError, Malformed, digest
from ..model import host_requirements
from . import cuda
from .protocol import Refused

# The `cubinet_ending` of a call that did not simply return.
_LAUNCH_FAILED = 1
_THREW = 2
_EXITED = 3
_NO_MODULE = 4
_NO_CONTEXT = 5
_DRIVER_FAILED = 6
_ABORTED = 7

_LoadCallback = ctypes.CFUNCTYPE(c_void_p, c_uint64, c_size_t)

# The shared objects that have been loaded, by owner and then by name. They are never unloaded.
_libraries: weakref.WeakKeyDictionary[object, dict[str, ctypes.CDLL]] = weakref.WeakKeyDictionary()
_copy_numbers = itertools.count()
_loading = threading.Lock()


class Unloadable(Refused):
    """This machine cannot load a piece of host code."""

    by = "this machine"


class _CubinetHost(ctypes.Structure):
    """A `cubinet_host`: how a shared object reaches the driver, and the modules of one of its users."""

    _fields_ = (
        ("find", c_void_p),
        ("driver", c_void_p),
        ("load", _LoadCallback),
        ("modules", c_void_p),
    )


class _CubinetCall(ctypes.Structure):
    """A `cubinet_call`: what an entry point is given, and what it gives back."""

    _fields_ = (
        ("host", c_void_p),
        ("stream", c_void_p),
        ("arguments", c_void_p),
        ("result", ctypes.c_ubyte * 16),
        ("size", c_int),
        ("status", c_int),
        ("text", c_char_p),
    )


class _ModuleTable:
    """The memory of one user's `cubinet_module` records, which the shared object asks for through `load`."""

    def __init__(self, current_module: Callable[[], int]) -> None:
        self._current_module = current_module
        self._handles: dict[int, int] = {}  # by context
        self._records: list[ctypes.Array[ctypes.c_char]] = []  # kept, since C++ has their addresses
        self._lock = threading.RLock()
        self.failures: dict[int, BaseException] = {}  # by thread

    def load(self, context: int, size: int) -> int | None:
        """Return the address of a new record of `size` bytes, which starts with the context's `CUmodule`.

        C++ calls this, so it must not raise. It returns None instead, and leaves the error in `failures`.
        """
        try:
            with self._lock:
                if context not in self._handles:
                    self._handles[context] = self._current_module()
                record = ctypes.create_string_buffer(size)
                c_void_p.from_buffer(record).value = self._handles[context]
                self._records.append(record)
                return ctypes.addressof(record)
        except BaseException as error:
            self.failures[threading.get_ident()] = error
            return None


class HostCode:
    """One user's handle on a shared object, which it loads. Raises `Unloadable`.

    `module` gives the `CUmodule` for the current context, and is asked once for each context in which it succeeds.
    Those modules must stay loaded for as long as their contexts and this handle are used.

    Handles with the same `owner` and `name` share one copy of the object, and so its statics.
    """

    def __init__(self, data: bytes, module: Callable[[], int], owner: object = None, name: str = "") -> None:
        self._library = _shared_library(data, owner or HostCode, name or digest(data))
        self._modules = _ModuleTable(module)
        dlsym = ctypes.cast(ctypes.CDLL(None).dlsym, c_void_p)
        self._host = _CubinetHost(dlsym, cuda.library()._handle, _LoadCallback(self._modules.load))
        self._host_address = ctypes.addressof(self._host)
        self._entry_points: dict[int, Callable[[object], int]] = {}

    def call(self, entry: int, stream: int, arguments: ctypes.Array[c_void_p], name: str = "the launcher") -> bytes:
        """Call an entry point in the current context, and return its result's bytes. `name` is for errors."""
        function = self._entry_points.get(entry) or self._find_entry_point(entry)
        record = _CubinetCall(self._host_address, stream, ctypes.addressof(arguments))
        ending = function(byref(record))
        if ending:
            self.fail(ending, record.status, record.text, name)
        return bytes(record.result)[: record.size]

    def addresses(self, entry: int) -> tuple[int, int] | None:
        """Return the addresses of an entry point and its `cubinet_host` for the C extension, if there is one."""
        function = getattr(self._library, f"cubinet_launcher_{entry}", None)
        if not function:
            return None
        return ctypes.cast(function, c_void_p).value or 0, self._host_address

    def describe(self, status: int) -> str:
        """Return the name, number and text of a `cudaError_t`."""
        name = c_char_p()
        text = c_char_p()
        self._library.cubinet_describe(byref(self._host), status, byref(name), byref(text))
        return f"{_text(name.value)} ({status}): {_text(text.value)}"

    def _find_entry_point(self, number: int) -> Callable[[object], int]:
        """Return the entry point with this number, and keep it for later calls."""
        try:
            self._entry_points[number] = self._library[f"cubinet_launcher_{number}"]
        except AttributeError:
            raise Unloadable(f"the host code has no entry point {number}") from None
        return self._entry_points[number]

    def fail(self, ending: int, status: int, text: bytes | None, name: str) -> NoReturn:
        """Raise the error for a call that did not simply return. `status` and `text` are from its record."""
        if ending == _THREW:
            raise LauncherError(f"{name} threw an exception: {_text(text)}")
        if ending == _EXITED:
            raise LauncherError(f"{name} called exit({status})")
        if ending == _ABORTED:
            raise LauncherError(f"{name} was aborted: {_text(text)}")
        if ending == _NO_MODULE:
            fallback = DriverError(f"{name} could not get its kernels for this context")
            raise self._modules.failures.pop(threading.get_ident(), fallback)
        if ending == _NO_CONTEXT:
            cuda.library()  # which raises a better error if the cause is a fork
            raise DriverError(f"cannot call {name}: this thread has no current context")
        if ending == _LAUNCH_FAILED:
            kernel = _text(text) or "a kernel"
            raise DriverError(f"{name} ignored a failed launch of {kernel}: {self.describe(status)}")
        raise DriverError(f"cannot restore the context and the streams after {name}: {self.describe(status)}")


def _text(data: bytes | None) -> str:
    """Decode a C string, which may be null."""
    return (data or b"").decode("utf-8", "replace")


def _shared_library(data: bytes, owner: object, name: str) -> ctypes.CDLL:
    """Return the owner's copy of the shared object with this name, which is loaded from `data` the first time."""
    with _loading:
        by_name = _libraries.setdefault(owner, {})
        if name not in by_name:
            by_name[name] = _load_copy(data, name)
        return by_name[name]


def _load_copy(data: bytes, name: str) -> ctypes.CDLL:
    """Load a new copy of a shared object, with statics of its own. Raises `Unloadable`."""
    try:
        needs = host_requirements(data)
    except Malformed as error:
        raise Unloadable(f"cannot load the host code: {error}") from None
    reason = needs.unmet()
    if reason:
        raise Unloadable(f"cannot load the host code: {reason}")
    key = digest(f"{name} {next(_copy_numbers)}".encode())[:16]
    try:
        try:
            return _open_from_memory(data, key)
        except (AttributeError, OSError):
            # Pythons built for an old glibc lack `memfd_create`, and a sandbox can refuse it or hide /proc.
            return _open_from_file(data, key)
    except OSError as error:
        raise Unloadable(f"cannot load the host code, which needs {needs}: {error}") from None


def _open_from_memory(data: bytes, key: str) -> ctypes.CDLL:
    """Load a shared object through a file in memory. `key` is 16 hex digits that no other copy has."""
    with open(os.memfd_create(f"cubinet-{key}"), "wb") as memory:
        memory.write(data)
        memory.flush()
        # dlopen gives the old library for a path that it has seen, and descriptors are reused. So the path takes a
        # detour that spells the key in binary, with "./" for 0 and ".//" for 1.
        detour = f"{int(key, 16):064b}".replace("0", "./").replace("1", ".//")
        return _dlopen(f"/proc/self/fd/{detour}{memory.fileno()}")


def _open_from_file(data: bytes, key: str) -> ctypes.CDLL:
    """Load a shared object through a temporary file."""
    import tempfile  # which is slow to import, and seldom needed

    with tempfile.NamedTemporaryFile(prefix=f"cubinet-{key}-", suffix=".so") as file:
        file.write(data)
        file.flush()
        return _dlopen(file.name)


def _dlopen(path: str) -> ctypes.CDLL:
    """Load the shared object at `path`."""
    try:
        return ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_LOCAL)
    except OSError as error:  # the path would mean nothing to a user
        raise OSError(str(error).replace(f" (required by {path})", "")) from None
