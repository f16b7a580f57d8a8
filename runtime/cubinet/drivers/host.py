"""Loads a bundle's host code, and calls its launchers. `compiler/host/runtime/call.h` is the other side."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import NoReturn

from ..base import DriverError, LauncherError, Malformed, digest
from ..model import host_requirements
from . import cuda
from .protocol import Refused

# The `cubinet_ending` of a call that did not simply return. Any other is a failure of the driver afterwards.
_LAUNCH_FAILED = 1
_THREW = 2
_EXITED = 3
_HOST_FAILED = 4
_NO_CONTEXT = 5
_ABORTED = 7

_KEPT_FAILURES = 64  # host code can deal with a failure itself, and then no call comes to collect it

_LoadRecord = ctypes.CFUNCTYPE(c_void_p, c_uint64, c_size_t)
_Get = ctypes.CFUNCTYPE(c_int, ctypes.POINTER(c_void_p))
_GetModule = ctypes.CFUNCTYPE(c_int, c_uint64, c_char_p, ctypes.POINTER(c_void_p))

# Takes the name of a translation unit, and gives its `CUmodule` in the current context.
FindModule = Callable[[str], int]

# The shared objects that have been loaded, by digest and scope. They are never unloaded.
_loaded: dict[tuple[str, str], HostCode] = {}
_copy_numbers = itertools.count()
_loading = threading.Lock()


class Unloadable(Refused):
    """This machine cannot load a piece of host code."""

    by = "this machine"


class _CubinetHost(ctypes.Structure):
    """A `cubinet_host`: how a shared object reaches the driver, a context and its modules."""

    _fields_ = (
        ("find", c_void_p),
        ("driver", c_void_p),
        ("load", _LoadRecord),
        ("modules", c_void_p),
        ("can_answer", c_void_p),
        ("get_driver", _Get),
        ("get_context", _Get),
        ("get_module", _GetModule),
        ("is_plain", c_int),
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
        ("context", c_uint64),
    )


def load_host_code(data: bytes, find_module: FindModule, scope: str = "", plain: bool = False) -> HostCode:
    """Return the process's one copy of a shared object, which needs no driver to load. Raises `Unloadable`.

    `find_module` is asked once for each context and unit in which it succeeds, on whichever thread first needs the
    module. It takes the place of the one that was given before. Modules must stay loaded while their contexts last.

    `scope` names the device code. A static often says that a device variable is filled in, and the same host code can
    go with different kernels, so each scope has a copy of its own.

    With `plain`, a call has no context or stream of its own: see `is_plain` in `call.h`.
    """
    key = (digest(data), scope)
    with _loading:
        if key not in _loaded:
            _loaded[key] = HostCode(_load_copy(data, key[0]), _Services(find_module))
        code = _loaded[key]
        code._services.find_module = find_module
        code._host.is_plain = plain
        return code


def _after_fork() -> None:
    """Replace the locks, which a thread that the child lacks may have held."""
    global _loading
    _loading = threading.Lock()
    for code in _loaded.values():
        code._services.lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)


class _Services:
    """What one shared object asks of Python.

    C++ calls these methods, so they must not raise. They leave an error in `failures`, and return its key.
    """

    def __init__(self, find_module: FindModule) -> None:
        self.find_module = find_module
        self.lock = threading.RLock()
        self.failures: dict[int, BaseException] = {}
        self._failure_keys = itertools.count(1)
        self._modules: dict[tuple[int, str], int] = {}  # by context and unit
        self._records: list[ctypes.Array[ctypes.c_char]] = []  # kept, since C++ has their addresses
        self.host = _CubinetHost(
            find=ctypes.cast(ctypes.CDLL(None).dlsym, c_void_p),
            load=_LoadRecord(self._load_record),
            can_answer=ctypes.cast(ctypes.pythonapi.Py_IsInitialized, c_void_p),
            get_driver=_Get(lambda out: self._answer(out, lambda: cuda.library()._handle)),
            get_context=_Get(lambda out: self._answer(out, cuda.context_to_lend)),
            get_module=_GetModule(self._get_module),
        )
        # Destructors read `host` after Python has freed all that it can.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.host))

    def _answer(self, out: ctypes._Pointer[c_void_p], find: Callable[[], int]) -> int:
        """Store what `find` returns in `out`. Return 0, or the key of the failure."""
        try:
            out[0] = find()
        except BaseException as error:
            key = next(self._failure_keys)
            self.failures[key] = error
            self.failures.pop(key - _KEPT_FAILURES, None)
            return key
        return 0

    def _get_module(self, context: int, unit: bytes, out: ctypes._Pointer[c_void_p]) -> int:
        return self._answer(out, lambda: self._module(context, unit.decode()))

    def _module(self, context: int, unit: str) -> int:
        """Return the module of `unit` in the current context, whose id is `context`."""
        with self.lock:
            if (context, unit) not in self._modules:
                self._modules[context, unit] = self.find_module(unit)
            return self._modules[context, unit]

    def _load_record(self, context: int, size: int) -> int | None:
        """Give an object of format 2 `size` bytes that start with its module. A failure's key is the thread's id."""
        try:
            record = ctypes.create_string_buffer(size)
            c_void_p.from_buffer(record).value = self._module(context, "")
        except BaseException as error:
            self.failures[threading.get_ident()] = error
            return None
        self._records.append(record)
        return ctypes.addressof(record)


class HostCode:
    """A loaded shared object. `load_host_code` makes it."""

    def __init__(self, library: ctypes.CDLL, services: _Services) -> None:
        self._library = library
        self._services = services
        self._host = services.host
        self._host_address = ctypes.addressof(self._host)
        self._entry_points: dict[int, Callable[[object], int]] = {}
        # An object from a bundle of format 2 cannot ask for the driver or a context. It must be called with both.
        self._is_format_2 = not hasattr(library, "cubinet_asks_for_context")

    def call(self, entry: int, stream: int, arguments: ctypes.Array[c_void_p], name: str = "the launcher") -> bytes:
        """Call an entry point, and return its result's bytes. `name` is for errors.

        It runs in the current context. A thread with none is lent one, from the first CUDA call to the end.
        """
        function = self._entry_points.get(entry) or self._find_entry_point(entry)
        if not self._host.driver:
            self._offer_driver()
        record = _CubinetCall(self._host_address, stream, ctypes.addressof(arguments))
        ending = function(byref(record))
        if ending == _NO_CONTEXT and self._is_format_2:  # nothing has run
            with cuda.ensure_context():
                ending = function(byref(record))
        if ending:
            self.fail(ending, record.status, record.text, name)
        return bytes(record.result)[: record.size]

    def addresses(self, entry: int) -> tuple[int, int] | None:
        """Return the addresses of an entry point and its `cubinet_host` for the C extension, if there is one."""
        function = getattr(self._library, f"cubinet_launcher_{entry}", None)
        if not function:
            return None
        self._offer_driver()
        return ctypes.cast(function, c_void_p).value or 0, self._host_address

    def _offer_driver(self) -> None:
        """Give the object the driver if that is loaded, so that a call knows its context from the start."""
        if self._is_format_2 or cuda.is_loaded():
            self._host.driver = cuda.library()._handle

    def describe(self, status: int) -> str:
        """Return the name, number and text of a `cudaError_t`."""
        name = c_char_p()
        text = c_char_p()
        self._offer_driver()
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
        if ending == _HOST_FAILED:
            key = threading.get_ident() if self._is_format_2 else status
            fallback = DriverError(f"{name} could not get a context, or its kernels for one")
            raise self._services.failures.pop(key, fallback)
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
