"""Whether calls can go through the C extension, which an install builds if it finds a compiler."""

from __future__ import annotations

import functools
import os
import zlib
from collections.abc import Callable
from typing import TypeVar, cast

from ..base import settings

_T = TypeVar("_T")
_classes: dict[type, type] = {}


def why_not_native() -> str | None:
    """None if they can."""
    return _fault() if settings.native_is_wanted() else "CUBINET_NATIVE is off"


def call_back(function: Callable[..., _T], *args: object) -> _T:
    """The extension calls Python only through this, so that `torch.compile` can be told to leave all that alone."""
    return function(*args)


def direct_class(base: type[_T], is_kernel: bool) -> type[_T]:
    """A subclass whose instances' calls go to the extension with their `_targets`, and to `__call__` if it declines."""
    from . import _native

    if base not in _classes:
        made = _native.direct_class(base, is_kernel)
        made.__doc__ = base.__doc__
        _classes.setdefault(base, made)
    return cast("type[_T]", _classes[base])


@functools.cache
def _fault() -> str | None:
    """The extension carries a checksum of its sources, since a checkout can move on and leave it behind."""
    try:
        from . import _native

        checksum, folder = 0, os.path.join(os.path.dirname(__file__), "c")
        for name in sorted(name for name in os.listdir(folder) if name.endswith((".c", ".h"))):
            with open(os.path.join(folder, name), "rb") as source:
                checksum = zlib.crc32(source.read(), checksum)
    except (ImportError, OSError) as error:
        if getattr(error, "name", None) == __package__:
            return (
                "the extension was not built; install cubinet again with a C compiler and Python's headers, "
                "and with no cached wheel (pip install --force-reinstall --no-cache-dir)"
            )
        return f"the extension cannot be loaded: {error}"
    if f"sources {checksum:08x}" != _native.SOURCES:
        return "the extension was built from other sources; install cubinet again"
    return None
