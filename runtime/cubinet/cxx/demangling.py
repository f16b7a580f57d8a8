"""Reads a mangled C++ name. g++'s library, which nvcc needs anyway, does the work."""

from __future__ import annotations

import ctypes
import functools


@functools.lru_cache(maxsize=4096)
def demangled(name: str) -> str:
    """The name as C++ spells it, without anonymous namespaces. One that cannot be read is returned as it is."""
    if not name.startswith("_Z"):
        return name
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return name
    demangle = library["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    if not (address := demangle(name.encode(), None, None, None)):
        return name
    text = ctypes.string_at(address).decode()
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text.replace("(anonymous namespace)::", "")
