"""PTX's types in NumPy, and rounding.

An integer has its own dtype. Any floating-point value is held as float64, and a packed pair as two rows of those.
"""

from typing import NamedTuple

import numpy as np


class FloatFormat(NamedTuple):
    """How much a floating-point type can hold."""

    dtype: type  # the NumPy type that can hold its values
    digits: int  # significant bits
    min_exponent: int  # that of its least normal number


UNSIGNED = {1: np.bool_, 8: np.uint8, 16: np.uint16, 32: np.uint32, 64: np.uint64}
INTEGERS = {
    "pred": np.dtype(np.bool_),
    **{f"b{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
}
FLOATS = {
    "f16": FloatFormat(np.float16, 11, -14),
    "bf16": FloatFormat(np.float32, 8, -126),
    "tf32": FloatFormat(np.float32, 11, -126),
    "f32": FloatFormat(np.float32, 24, -126),
    "f64": FloatFormat(np.float64, 53, -1022),
}
PAIRS = {"f16x2": "f16", "bf16x2": "bf16"}
BITS = {name: dtype.itemsize * 8 for name, dtype in INTEGERS.items()}
BITS |= {"pred": 1, "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64, "f16x2": 32, "bf16x2": 32}

# The rounding modes: to nearest with ties to even, or with ties away from zero; towards zero; down; and up.
TO_INTEGER = {
    "rn": np.rint,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
}


def rounded(values, name, mode="rn"):
    """Return the values that the floating-point format `name` holds in place of these."""
    dtype, digits, min_exponent = FLOATS[PAIRS.get(name, name)]
    if dtype is np.float64:
        return values
    if mode == "rn" and name == "f32":
        return values.astype(dtype).astype(np.float64)

    # Scale each value so that the format's last place is 1, round to an integer, and scale back.
    exponent = np.maximum(np.frexp(values)[1] - 1, min_exponent)
    last_place = exponent - digits + 1
    result = np.ldexp(TO_INTEGER[mode](np.ldexp(values, -last_place)), last_place)

    # What is too large becomes infinite, unless the mode rounds it towards zero.
    largest = (2 - 2.0 ** (1 - digits)) * 2.0 ** (1 - min_exponent)
    towards_zero = {"rz": True, "rm": values > 0, "rp": values < 0}.get(mode, False)
    overflowed = np.where(np.isfinite(values) & towards_zero, largest, np.inf)
    return np.where(abs(result) > largest, np.copysign(overflowed, values), result)


def flushed(values, name):
    """Return the values with zero for each that would be subnormal in this format."""
    least_normal = 2.0 ** FLOATS[PAIRS.get(name, name)].min_exponent
    return np.where(abs(values) < least_normal, np.copysign(0, values), values)


def decode(bits, name):
    """Return the values of the type `name` that these bits stand for. They are unsigned integers of its width."""
    if name in INTEGERS:
        return bits.view(INTEGERS[name])
    if name in PAIRS:
        return decode(np.stack([bits, bits >> 16]).astype(np.uint16), PAIRS[name])
    if name == "bf16":
        bits = bits.astype(np.uint32) << 16  # it is the upper half of an f32
    elif name == "tf32":
        bits = bits >> 13 << 13  # it is an f32 whose last 13 bits are ignored
    return bits.view(FLOATS[name].dtype).astype(np.float64)


def encode(values, name):
    """Undo `decode`, rounding to nearest. A signed integer stays signed, so that it extends into a wider register."""
    if name in INTEGERS:
        return values.astype(INTEGERS[name], copy=False)
    if name in PAIRS:
        low, high = encode(values, PAIRS[name]).astype(np.uint32)
        return low | (high << 16)
    if name == "bf16":
        return (rounded(values, name).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(FLOATS[name].dtype).view(UNSIGNED[BITS[name]])
