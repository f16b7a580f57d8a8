"""Makes a Python module of an extension's library."""

from __future__ import annotations

import functools
import os
import re
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from ...drivers import HostCode, load_host_code
from ...launch import call_back
from .shields import shield

_OLDEST_PYTORCH = (2, 6)
_REINSTALL = (
    "install cubinet again from its wheel, or with a C compiler and Python's headers "
    "(pip install --force-reinstall --no-cache-dir cubinet)"
)
# A library that names any of these functions can have its code run by threads that Python did not start.
_THREAD_STARTERS = re.compile(rb"pthread_create|thrd_create|_M_start_thread|cuLaunchHostFunc|cuStreamAddCallback")

_modules: dict[HostCode, ModuleType] = {}
_failures: dict[HostCode, str] = {}
_locks: dict[HostCode, threading.RLock] = {}
os.register_at_fork(after_in_child=_locks.clear)


def load_extension(data: bytes, name: str, find_module: Callable[[str], int], scope: str = "") -> ModuleType:
    """Return the module that the shared object `data` defines, under the import name `name`. It starts no CUDA.

    `find_module` and `scope` are as for `load_host_code`. A library is initialised once in a process, so the same
    data, name and scope give the same module. The caller adds it to `sys.modules`, if that is wanted.
    """
    _connect(name)
    code = load_host_code(
        data, functools.partial(shield(call_back), find_module), f"extension {name} {scope}", plain=True
    )
    with _locks.setdefault(code, threading.RLock()):
        if code in _failures:
            raise ImportError(f"{name} failed when this process first imported it: {_failures[code]}", name=name)
        if code not in _modules:
            _modules[code] = ModuleType(name)
            try:
                _initialise(code, _modules[code], is_concurrent=bool(_THREAD_STARTERS.search(data)))
            except BaseException as error:
                _failures[code] = str(error)
                raise
        return _modules[code]


def _initialise(code: HostCode, module: ModuleType, is_concurrent: bool) -> None:
    """Run a library's static initialisers, and have it fill in its module."""
    from . import _bridge

    name = module.__name__
    addresses = code.addresses(0)
    if not addresses:
        raise ImportError(f"the library of {name} is not an extension's", name=name)
    fail = functools.partial(shield(call_back), code.fail)
    if _bridge.initialise(*addresses, fail, is_concurrent, module, name):
        raise ImportError(f"{name} was built by a newer cubinet than this one; upgrade cubinet", name=name)


def _connect(name: str) -> None:
    """Join the C module to PyTorch, or raise `ImportError` with the reason why `name` cannot run here."""
    reason = _why_unusable()
    if reason:
        raise ImportError(f"cannot import {name}: {reason}", name=name)
    _set_up()


@functools.cache
def _why_unusable() -> str | None:
    """Return why no extension can run in this process, or None if they can."""
    try:
        from . import _bridge
    except ImportError as error:
        # Python blames the package for a module that is missing, and the module for one that is damaged.
        problem = "was not built" if error.name == __package__ else f"cannot be loaded ({error})"
        return f"it needs cubinet's C extension, which {problem}; {_REINSTALL}"
    if f"sources {_checksum_of_sources():08x}" != _bridge.SOURCES:
        return f"cubinet's C extension was built from other sources; {_REINSTALL}"
    try:
        import torch
    except ImportError as error:
        return f"it needs PyTorch: {error}"
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < _OLDEST_PYTORCH:
        return f"it needs PyTorch 2.6 or later, and this is {torch.__version__}"
    return None


def _checksum_of_sources() -> int:
    """Return the CRC of the C files, as `tools/build_native.py` computes it."""
    paths = sorted(Path(__file__).parent.glob("c/*.[ch]"))
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


@functools.cache
def _set_up() -> None:
    """Give the C module all that it calls."""
    import torch

    from . import _bridge, callees, constants, views
    from .helpers import MODULES

    _bridge.set_up(
        torch.Tensor,
        torch.nn.Parameter,
        constants.BY_KEY,
        constants.TYPES,
        shield(constants.key_of),
        shield(views.describe),
        shield(callees.find_operator),
        functools.partial(shield(callees.find_helper), MODULES),
        shield(callees.maker_like),
        torch._C._is_torch_function_mode_enabled,
        shield(callees.without_overrides),
        getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
    )
