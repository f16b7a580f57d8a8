"""Which C++ type stands for which NumPy, CuPy or PyTorch dtype."""

from __future__ import annotations

import struct
import sys


def _fixed_width(dtype: str) -> tuple[str, ...]:
    """Return the names that `<cstdint>` and libcu++ give to an integer dtype."""
    return (f"{dtype}_t", f"std::{dtype}_t", f"cuda::std::{dtype}_t")


# The C++ names of each dtype. The usual one comes first.
SPELLINGS: dict[str, tuple[str, ...]] = {
    "bool": ("bool",),
    "int8": ("signed char", "char", *_fixed_width("int8")),
    "uint8": ("unsigned char", *_fixed_width("uint8")),
    "int16": ("short", "short int", *_fixed_width("int16")),
    "uint16": ("unsigned short", "unsigned short int", *_fixed_width("uint16")),
    "int32": ("int", "signed", "signed int", *_fixed_width("int32")),
    "uint32": ("unsigned int", "unsigned", *_fixed_width("uint32")),
    "int64": ("long long", "long long int", "long", "long int", *_fixed_width("int64")),
    "uint64": (
        "unsigned long long",
        "unsigned long",
        "unsigned long int",
        "unsigned long long int",
        "size_t",
        "std::size_t",
        *_fixed_width("uint64"),
    ),
    "float16": ("__half", "half", "__nv_half", "nv_half", "cutlass::half_t", "cute::half_t", "c10::Half"),
    "bfloat16": ("__nv_bfloat16", "nv_bfloat16", "cutlass::bfloat16_t", "cute::bfloat16_t", "c10::BFloat16"),
    "float32": ("float",),
    "float64": ("double",),
    "float8_e4m3fn": ("__nv_fp8_e4m3", "cutlass::float_e4m3_t"),
    "float8_e5m2": ("__nv_fp8_e5m2", "cutlass::float_e5m2_t"),
    "complex64": ("cuda::std::complex<float>", "thrust::complex<float>", "cuFloatComplex", "cuComplex"),
    "complex128": ("cuda::std::complex<double>", "thrust::complex<double>", "cuDoubleComplex"),
}
DTYPE_OF = {spelling: dtype for dtype, spellings in SPELLINGS.items() for spelling in spellings}

# How `struct` packs a scalar of each dtype.
SCALAR_CODES = {
    "bool": "B",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "bfloat16": "H",
    "float32": "f",
    "float64": "d",
}
# The bytes of each kind of number, with those that `struct` cannot pack.
SIZES = {dtype: struct.calcsize(f"<{code}") for dtype, code in SCALAR_CODES.items()}
SIZES |= {"int128": 16, "uint128": 16, "float8_e4m3fn": 1, "float8_e5m2": 1, "float8_e8m0fnu": 1}

# The kind of number that each of `struct`'s codes stands for.
_KIND_OF_CODE = dict.fromkeys("bhilq", "int") | dict.fromkeys("BHILQ", "uint") | dict.fromkeys("efd", "float")


def dtype_name(value: object) -> str | None:
    """Return `"float32"` for `numpy.float32`, `numpy.dtype("f4")` or `torch.float32`, and None if it is no dtype."""
    if is_instance(value, "torch", "dtype"):
        return str(value).rpartition(".")[2]
    numpy = sys.modules.get("numpy")  # a caller that has not imported NumPy has none of its dtypes
    if numpy is None:
        return None
    if isinstance(value, type) and issubclass(value, numpy.generic):
        try:
            value = numpy.dtype(value)
        except TypeError:  # an abstract class, such as `numpy.floating`
            return None
    if not isinstance(value, numpy.dtype):
        return None
    if not value.isnative:
        return str(value.str)  # such as `>f4`, which must not pass for float32
    return str(value.name)


def dtype_of_code(code: str, size: int) -> str | None:
    """Return the dtype of a `struct` or buffer format code whose items have `size` bytes, if it is a number."""
    if code == "?":
        return "bool"
    if code not in _KIND_OF_CODE:
        return None
    return f"{_KIND_OF_CODE[code]}{8 * size}"


def is_instance(value: object, module: str, *names: str) -> bool:
    """Tell whether `value` is of one of the named classes of `module`, without importing that module."""
    imported = sys.modules.get(module)
    if imported is None:
        return False
    return isinstance(value, tuple([getattr(imported, name, ()) for name in names]))
