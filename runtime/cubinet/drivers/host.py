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

_LAUNCH_FAILED, _THREW, _EXITED, _NO_MODULE, _NO_CONTEXT, _DRIVER_FAILED, _ABORTED = range(1, 8)
_Load = ctypes.CFUNCTYPE(c_void_p, c_uint64, c_size_t)

# By owner, then by name. None is ever unloaded.
_libraries: weakref.WeakKeyDictionary[object, dict[str, ctypes.CDLL]] = weakref.WeakKeyDictionary()
_copies = itertools.count()
_loading = threading.Lock()


class Unloadable(Refused):
    """This machine cannot load a piece of host code."""

    by = "this machine"


class _Host(ctypes.Structure):
    _fields_ = (("find", c_void_p), ("driver", c_void_p), ("load", _Load), ("modules", c_void_p))


class _Call(ctypes.Structure):
    _fields_ = (
        ("host", c_void_p),
        ("stream", c_void_p),
        ("arguments", c_void_p),
        ("result", ctypes.c_ubyte * 16),
        ("size", c_int),
        ("status", c_int),
        ("text", c_char_p),
    )


class _Modules:
    """The memory of one user's table of modules, which the object fills through `load`."""

    def __init__(self, source: Callable[[], int]) -> None:
        self._source = source
        self._handles: dict[int, int] = {}
        self._rows: list[ctypes.Array[ctypes.c_char]] = []
        self._lock = threading.RLock()
        self.failures: dict[int, BaseException] = {}  # by thread

    def load(self, context: int, size: int) -> int | None:
        """Must not raise, since C++ calls it."""
        try:
            with self._lock:
                if context not in self._handles:
                    self._handles[context] = self._source()
                row = ctypes.create_string_buffer(size)
                c_void_p.from_buffer(row).value = self._handles[context]
                self._rows.append(row)
                return ctypes.addressof(row)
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
        self._library = _library(data, owner or HostCode, name or digest(data))
        self._modules = _Modules(module)
        find = ctypes.cast(ctypes.CDLL(None).dlsym, c_void_p)
        self._host = _Host(find, cuda.library()._handle, _Load(self._modules.load))
        self._address = ctypes.addressof(self._host)
        self._entries: dict[int, Callable[[object], int]] = {}

    def call(self, entry: int, stream: int, arguments: ctypes.Array[c_void_p], name: str = "the launcher") -> bytes:
        """Calls an entry point in the current context, and returns its result's bytes. `name` is for errors."""
        function = self._entries.get(entry) or self._entry(entry)
        record = _Call(self._address, stream, ctypes.addressof(arguments))
        if ending := function(byref(record)):
            self.fail(ending, record.status, record.text, name)
        return bytes(record.result)[: record.size]

    def addresses(self, entry: int) -> tuple[int, int] | None:
        """For C: those of an entry point and of its `cubinet_host`, if there is such an entry point."""
        function = getattr(self._library, f"cubinet_launcher_{entry}", None)
        return (ctypes.cast(function, c_void_p).value or 0, self._address) if function else None

    def describe(self, status: int) -> str:
        """The name, number and text of a `cudaError_t`."""
        name, text = c_char_p(), c_char_p()
        self._library.cubinet_describe(byref(self._host), status, byref(name), byref(text))
        return f"{_text(name.value)} ({status}): {_text(text.value)}"

    def _entry(self, number: int) -> Callable[[object], int]:
        try:
            self._entries[number] = self._library[f"cubinet_launcher_{number}"]
        except AttributeError:
            raise Unloadable(f"the host code has no entry point {number}") from None
        return self._entries[number]

    def fail(self, ending: int, status: int, text: bytes | None, name: str) -> NoReturn:
        """Raises for a call that did not simply return."""
        if ending == _THREW:
            raise LauncherError(f"{name} threw an exception: {_text(text)}")
        if ending == _EXITED:
            raise LauncherError(f"{name} called exit({status})")
        if ending == _ABORTED:
            raise LauncherError(f"{name} was aborted: {_text(text)}")
        if ending == _NO_MODULE:
            lost = DriverError(f"{name} could not get its kernels for this context")
            raise self._modules.failures.pop(threading.get_ident(), lost)
        if ending == _NO_CONTEXT:
            cuda.library()  # which knows about forks
            raise DriverError(f"cannot call {name}: this thread has no current context")
        if ending == _LAUNCH_FAILED:
            kernel = _text(text) or "a kernel"
            raise DriverError(f"{name} ignored a failed launch of {kernel}: {self.describe(status)}")
        raise DriverError(f"cannot restore the context and the streams after {name}: {self.describe(status)}")


def _text(data: bytes | None) -> str:
    return (data or b"").decode("utf-8", "replace")


def _library(data: bytes, owner: object, name: str) -> ctypes.CDLL:
    with _loading:
        if name not in (owned := _libraries.setdefault(owner, {})):
            try:
                needs = host_requirements(data)
            except Malformed as error:
                raise Unloadable(f"cannot load the host code: {error}") from None
            if reason := needs.unmet():
                raise Unloadable(f"cannot load the host code: {reason}")
            try:
                owned[name] = _open(data, digest(f"{name} {next(_copies)}".encode()))
            except OSError as error:
                raise Unloadable(f"cannot load the host code, which needs {needs}: {error}") from None
        return owned[name]


def _open(data: bytes, key: str) -> ctypes.CDLL:
    """Pythons built for an old glibc lack `memfd_create`, and a sandbox can refuse it or hide /proc."""
    try:
        with open(os.memfd_create(f"cubinet-{key[:16]}"), "wb") as memory:
            memory.write(data)
            memory.flush()
            # dlopen gives the old library for a path that it has seen, and descriptors are reused. So the path
            # takes a detour that spells the key.
            detour = "".join("./" if bit == "0" else ".//" for bit in f"{int(key[:16], 16):064b}")
            return _dlopen(f"/proc/self/fd/{detour}{memory.fileno()}")
    except (AttributeError, OSError):
        import tempfile

        with tempfile.NamedTemporaryFile(prefix=f"cubinet-{key[:16]}-", suffix=".so") as file:
            file.write(data)
            file.flush()
            return _dlopen(file.name)


def _dlopen(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_LOCAL)
    except OSError as error:
        raise OSError(str(error).replace(f" (required by {path})", "")) from None
