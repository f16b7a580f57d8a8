"""Which C++ type stands for which NumPy, CuPy or PyTorch dtype."""

from __future__ import annotations

import struct
import sys


def _integer(bits: int, signed: bool, *plain: str) -> tuple[str, ...]:
    fixed = f"{'' if signed else 'u'}int{bits}_t"
    return (*plain, fixed, f"std::{fixed}", f"cuda::std::{fixed}")


# The usual spelling comes first.
SPELLINGS: dict[str, tuple[str, ...]] = {
    "bool": ("bool",),
    "int8": _integer(8, True, "signed char", "char"),
    "uint8": _integer(8, False, "unsigned char"),
    "int16": _integer(16, True, "short", "short int"),
    "uint16": _integer(16, False, "unsigned short", "unsigned short int"),
    "int32": _integer(32, True, "int", "signed", "signed int"),
    "uint32": _integer(32, False, "unsigned int", "unsigned"),
    "int64": _integer(64, True, "long long", "long long int", "long", "long int"),
    "uint64": _integer(
        64,
        False,
        "unsigned long long",
        "unsigned long",
        "unsigned long int",
        "unsigned long long int",
        "size_t",
        "std::size_t",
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


def dtype_name(value: object) -> str | None:
    """`"float32"` for `numpy.float32`, `numpy.dtype("f4")` or `torch.float32`; None for anything else."""
    if is_instance(value, "torch", "dtype"):
        return str(value).rpartition(".")[2]
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, type) and issubclass(value, numpy.generic):
            try:
                value = numpy.dtype(value)
            except TypeError:
                return None
        if isinstance(value, numpy.dtype):
            return str(value.name if value.isnative else value.str)
    return None


def dtype_of_code(code: str, size: int) -> str | None:
    """The dtype of a `struct` or buffer format code whose items have this size, if that is a number's."""
    if len(code) != 1 or code not in "?bBhHiIlLqQefd":
        return None
    return "bool" if code == "?" else f"{'float' if code in 'efd' else 'int' if code.islower() else 'uint'}{8 * size}"


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` for the classes of a module that the caller may never have imported."""
    found = sys.modules.get(module)
    return found is not None and isinstance(value, tuple(getattr(found, name, ()) for name in names))
