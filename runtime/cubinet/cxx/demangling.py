"""Reads mangled C++ names. g++'s library, which nvcc needs anyway, does the work."""

from __future__ import annotations

import functools


@functools.lru_cache(maxsize=4096)
def demangled(symbol: str) -> str:
    """Return `symbol` as C++ spells it, without anonymous namespaces: `ns::f(int)` for `_ZN2ns1fEi`.

    One that is not mangled, or cannot be read, is returned as it is.
    """
    if not symbol.startswith("_Z"):
        return symbol
    import ctypes  # which few builds need

    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return symbol
    demangle = library["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    address = demangle(symbol.encode(), None, None, None)  # given no buffer, it allocates one for its caller to free
    if not address:
        return symbol
    text = ctypes.string_at(address).decode()
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text.replace("(anonymous namespace)::", "")
