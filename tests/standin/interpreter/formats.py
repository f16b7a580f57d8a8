"""PTX's types in NumPy, and rounding.

An integer has its own dtype. Any floating-point value is held as float64, and a packed pair as two rows of those.
"""

import numpy as np

UNSIGNED = {1: np.bool_, 8: np.uint8, 16: np.uint16, 32: np.uint32, 64: np.uint64}
INTEGERS = {"pred": np.dtype(np.bool_)} | {
    f"{letter}{bits}": np.dtype(f"{kind}{bits // 8}")
    for letter, kind in {"b": "u", "u": "u", "s": "i"}.items()
    for bits in (8, 16, 32, 64)
}
# The dtype that holds a format, its significant bits, and the exponent of its least normal number.
FLOATS = {
    "f16": (np.float16, 11, -14),
    "bf16": (np.float32, 8, -126),
    "tf32": (np.float32, 11, -126),
    "f32": (np.float32, 24, -126),
    "f64": (np.float64, 53, -1022),
}
PAIRS = {"f16x2": "f16", "bf16x2": "bf16"}
BITS = {name: dtype.itemsize * 8 for name, dtype in INTEGERS.items()}
BITS |= {"pred": 1, "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64, "f16x2": 32, "bf16x2": 32}

TO_INTEGER = {
    "rn": np.rint,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
}


def rounded(values, name, mode="rn"):
    """The values that a floating-point format holds in place of these."""
    dtype, digits, least = FLOATS[PAIRS.get(name, name)]
    if dtype is np.float64:
        return values
    if mode == "rn" and name == "f32":
        return values.astype(dtype).astype(np.float64)
    unit = np.maximum(np.frexp(values)[1] - 1, least) - digits + 1
    result = np.ldexp(TO_INTEGER[mode](np.ldexp(values, -unit)), unit)
    largest = (2 - 2.0 ** (1 - digits)) * 2.0 ** (1 - least)
    inward = np.isfinite(values) & {"rz": True, "rm": values > 0, "rp": values < 0}.get(mode, False)
    return np.where(abs(result) > largest, np.copysign(np.where(inward, largest, np.inf), values), result)


def flushed(values, name):
    """With zero for what would be subnormal in this format."""
    return np.where(abs(values) < 2.0 ** FLOATS[PAIRS.get(name, name)][2], np.copysign(0, values), values)


def decode(bits, name):
    """The values that unsigned integers of a type's width stand for."""
    if name in INTEGERS:
        return bits.view(INTEGERS[name])
    if name in PAIRS:
        return decode(np.stack([bits, bits >> 16]).astype(np.uint16), PAIRS[name])
    if name == "bf16":
        bits = bits.astype(np.uint32) << 16
    elif name == "tf32":
        bits = bits >> 13 << 13
    return bits.view(FLOATS[name][0]).astype(np.float64)


def encode(values, name):
    """The inverse of `decode`, rounding to nearest. A signed integer stays so, to extend into a wider register."""
    if name in INTEGERS:
        return values.astype(INTEGERS[name], copy=False)
    if name in PAIRS:
        low, high = encode(values, PAIRS[name]).astype(np.uint32)
        return low | high << 16
    if name == "bf16":
        return (rounded(values, name).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(FLOATS[name][0]).view(UNSIGNED[BITS[name]])
