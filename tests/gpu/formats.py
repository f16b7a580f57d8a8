"""The kernels' element types in NumPy, which has no bf16: that one is held as its bits, in uint16."""

import numpy as np

STORAGE = {"double": np.float64, "float": np.float32, "__half": np.float16, "__nv_bfloat16": np.uint16}
# The most that rounding to nearest changes a number by, relative to it.
ROUNDOFF = {"double": 2.0**-53, "float": 2.0**-24, "__half": 2.0**-11, "__nv_bfloat16": 2.0**-8}


def encode(values, element):
    """Return the nearest values of a C++ element type, with ties to even."""
    if element == "__nv_bfloat16":
        bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
        # Keep the upper half. Adding just under half a unit rounds it, and one more takes an odd tie up to even.
        last_kept_bit = (bits >> 16) & 1
        return ((bits + 0x7FFF + last_kept_bit) >> 16).astype(np.uint16)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, STORAGE[element])


def decode(stored):
    """Return the exact values, as float64."""
    if stored.dtype == np.uint16:
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float64)


def rounded(values, element):
    """Return the nearest values of a C++ element type, as float64."""
    return decode(encode(values, element))


def accumulator(element):
    """Return the type in which the kernels sum elements of this type."""
    return "double" if element == "double" else "float"
