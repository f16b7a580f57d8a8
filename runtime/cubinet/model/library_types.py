"""The types of CUDA, libcu++, Thrust, CUTLASS and c10 that stand for numbers. To the compiler they are mere structs.

They are known by the compiler's spelling, in which typedefs are resolved. That happens when a table is read, so it
serves bundles of any age.
"""

from __future__ import annotations

import functools
import re

from ..base import NamedTuple
from .dtypes import DTYPE_OF, SIZES, SPELLINGS
from .params import OPAQUE, Param

_INTEGERS = {
    "__int128": "int128",
    "__int128_t": "int128",
    "unsigned __int128": "uint128",
    "__uint128_t": "uint128",
    "wchar_t": "int32",
    "char8_t": "uint8",
    "cuda::std::byte": "uint8",
}
_FLOATS = {
    "__half_raw": "float16",
    "__nv_bfloat16_raw": "bfloat16",
    "__nv_fp8_e8m0": "float8_e8m0fnu",
    "c10::Float8_e4m3fn": "float8_e4m3fn",
    "c10::Float8_e5m2": "float8_e5m2",
    "cutlass::tfloat32_t": "float32",
}
_VECTOR = r"(u?)(char|short|int|long|longlong|float|double)([1-4])(?:_(\d+)a)?"
_VECTOR_ELEMENTS = {"char": "int8", "short": "int16", "int": "int32", "float": "float32", "double": "float64"}
_PAIRS = {"__half2": "float16", "__nv_bfloat162": "bfloat16"}
_PACKED_FP8 = r"__nv_fp8x([24])_(e4m3|e5m2|e8m0)"
_COMPLEX = r"(?:cuda::std|std|thrust|cutlass|c10)::complex<([\w:]+)>"


class LibraryType(NamedTuple):
    """`kind` is "vector", "complex", or for a single number, its `dtype`."""

    kind: str
    dtype: str
    length: int = 1
    align: int = 0  # if that is more than its element's
    raw: bool = False  # as in `Pointee`; pointers to these types have always taken arrays of their bits


def plain_spelling(text: str) -> str:
    """The compiler's spelling of a type, without the inline namespaces that name a library's version and targets."""
    text = re.sub(r"::(?:__\d+|(?:THRUST|CUB)_\d+\w*|_V_\d+_SM\w*)::", "::", text)
    return re.sub(r" (?=\*)", "", re.sub(r"\b__nv_bool\b", "bool", text))


@functools.lru_cache(maxsize=1024)
def library_type(text: str) -> LibraryType | None:
    """What the type with this spelling stands for."""
    text = plain_spelling(text)
    if match := re.fullmatch(_COMPLEX, text):
        dtype = DTYPE_OF.get(match[1], "")
        return LibraryType("complex", dtype, 2, raw=True) if "float" in dtype else None
    if dtype := DTYPE_OF.get(text, ""):
        return LibraryType(dtype, dtype)
    if dtype := (_INTEGERS | _FLOATS).get(text, ""):
        return LibraryType(dtype, dtype, raw=True)
    if text in _PAIRS:
        return LibraryType("vector", _PAIRS[text], 2, 4)
    if match := re.fullmatch(_VECTOR, text):
        dtype, length = match[1] + _VECTOR_ELEMENTS.get(match[2], "int64"), int(match[3])
        if dtype in SIZES:
            return LibraryType("vector", dtype, length, int(match[4] or (length != 3) * min(16, length * SIZES[dtype])))
    if match := re.fullmatch(_PACKED_FP8, text):
        dtype = next(name for name in SIZES if match[2] in name)
        return LibraryType("vector", dtype, int(match[1]), int(match[1]), raw=True)
    return LibraryType("vector", "uint32", 3, raw=True) if text == "dim3" else None


def pointee_spelling(pointer: str) -> str:
    """`float` for `const float*`, and for a pointer to an array of them."""
    return re.sub(r"\b(const|volatile) | ?[*&]$| ?\(\*\)(\[\d+\])+$", "", pointer)


def recognised(param: Param) -> Param:
    """`param`, with the kind and the members that go with its type if that is a library's."""
    if (pointee := param.pointee) and pointee.kind in OPAQUE:
        if known := library_type(pointee_spelling(param.type)):
            return param._replace(pointee=pointee._replace(kind=known.dtype, raw=known.raw))
    elif param.kind == "struct":
        if param.type == "CUtensorMap_st":
            return param._replace(kind="tensor_map", members=None)
        known = library_type(param.type)
        if known and param.size == known.length * (size := SIZES[known.dtype]):
            names = {"vector": "xyzw"[: known.length], "complex": ("real", "imag")}.get(known.kind, ())
            text = SPELLINGS.get(known.dtype, (known.dtype,))[0]
            members = tuple(Param(name, text, size, at * size, known.dtype) for at, name in enumerate(names))
            return param._replace(kind=known.kind, members=members or None)
    return param


def dtype_of_type(text: str) -> str | None:
    """The dtype of arrays whose elements have the type that the compiler spells so."""
    known = library_type(text)
    if known and known.kind == known.dtype:
        return known.dtype
    is_pair = known and (known.kind == "complex" or text in ("float2", "double2"))  # as cuFloatComplex reads
    return f"complex{SIZES[known.dtype] * 16}" if known and is_pair and known.dtype != "bfloat16" else None
