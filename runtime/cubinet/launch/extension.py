"""Tells whether calls can go through the C extension, which an install builds if it finds a compiler."""

from __future__ import annotations

import functools
import os
import zlib
from collections.abc import Callable
from typing import TypeVar

from ..base import settings

_Result = TypeVar("_Result")
_NOT_BUILT = (
    "the extension was not built; install cubinet again with a C compiler and Python's headers, "
    "and with no cached wheel (pip install --force-reinstall --no-cache-dir)"
)


def why_not_native() -> str | None:
    """Return why calls cannot go through the extension, or None if they can."""
    if not settings.native_is_wanted():
        return "CUBINET_NATIVE is off"
    return _why_unusable()


def call_back(function: Callable[..., _Result], *args: object) -> _Result:
    """Call `function` on behalf of C code.

    C calls Python only through this, so that one mark on it keeps a tracing compiler out of all those calls.
    """
    return function(*args)


def declining(*args: object) -> object:
    """Stand in for a function of the extension where that is not used, by declining every call as it may."""
    return NotImplemented


@functools.cache
def _why_unusable() -> str | None:
    """Return why the installed extension cannot be used, or None if it can."""
    try:
        from . import _native

        checksum = _checksum_of_sources()
    except (ImportError, OSError) as error:
        # Python blames the package for a module that is missing, and the module for one that is damaged.
        if getattr(error, "name", None) == __package__:
            return _NOT_BUILT
        return f"the extension cannot be loaded: {error}"
    # The extension carries a checksum of its sources, since a checkout can move on and leave it behind.
    if f"sources {checksum:08x}" != _native.SOURCES:
        return "the extension was built from other sources; install cubinet again"
    return None


def _checksum_of_sources() -> int:
    """Return the CRC of the C files, as `tools/build_native.py` computes it."""
    folder = os.path.join(os.path.dirname(__file__), "c")
    checksum = 0
    for name in sorted(os.listdir(folder)):
        if name.endswith((".c", ".h")):
            with open(os.path.join(folder, name), "rb") as source:
                checksum = zlib.crc32(source.read(), checksum)
    return checksum
