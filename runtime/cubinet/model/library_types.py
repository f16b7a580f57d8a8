"""The types of CUDA, libcu++, Thrust, CUTLASS and c10 that stand for numbers. To the compiler they are mere structs.

They are known by the compiler's spelling, in which typedefs are resolved. That happens when a table is read, so it
serves bundles of any age.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from ..base import NamedTuple
from .dtypes import DTYPE_OF, SIZES, SPELLINGS
from .params import OPAQUE, Param, array_of

# Types that hold one number, beside those of `SPELLINGS`.
_OTHER_NUMBERS = {
    "__int128": "int128",
    "__int128_t": "int128",
    "unsigned __int128": "uint128",
    "__uint128_t": "uint128",
    "wchar_t": "int32",
    "char8_t": "uint8",
    "cuda::std::byte": "uint8",
    "__half_raw": "float16",
    "__nv_bfloat16_raw": "bfloat16",
    "__nv_fp8_e8m0": "float8_e8m0fnu",
    "c10::Float8_e4m3fn": "float8_e4m3fn",
    "c10::Float8_e5m2": "float8_e5m2",
    "cutlass::tfloat32_t": "float32",
}
_PAIRS = {"__half2": "float16", "__nv_bfloat162": "bfloat16"}
_VECTOR_ELEMENTS = {
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "longlong": "int64",
    "float": "float32",
    "double": "float64",
}
_FP8_DTYPES = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "e8m0": "float8_e8m0fnu"}
_WIDEST_ALIGNMENT = 16  # of a vector whose name gives none

_VECTOR = r"(u?)(char|short|int|long|longlong|float|double)([1-4])(?:_(\d+)a)?"  # uint3, double4_32a
_PACKED_FP8 = r"__nv_fp8x([24])_(e4m3|e5m2|e8m0)"  # __nv_fp8x4_e4m3
_COMPLEX = r"(?:cuda::std|std|thrust|cutlass|c10)::complex<([\w:]+)>"  # thrust::complex<float>
_CUTLASS_ARRAY = r"(?:cutlass::)?(?:Aligned)?Array<([\w: ]+), ?(\d+)[,>]"  # cutlass::Array<cutlass::half_t, 8, false>
_STD_ELEMENT = "_M_head_impl"  # the member that holds each element of libstdc++'s tuple
_FIRST_STD_ELEMENT = r"_Head_base<0\D"
_INLINE_NAMESPACE = r"::(?:__\d+|(?:THRUST|CUB)_\d+\w*|_V_\d+_SM\w*)::"  # ::__4:: or ::THRUST_200802_SM_900_NS::
_SPACE_BEFORE_STAR = r" (?=\*)"  # in `float *`
_QUALIFIER = r"\b(?:const|volatile) "
_POINTER_DECLARATOR = r" ?[*&]$| ?\(\*\)(?:\[\d+\])+$"  # the end of `float*`, `float&` or `float (*)[4][2]`


class LibraryType(NamedTuple):
    """The numbers that a library's type stands for: `length` of them, each of `dtype`."""

    kind: str  # "vector", "complex", or for a single number, its dtype
    dtype: str
    length: int = 1
    align: int = 0  # if that is more than its element's
    raw: bool = False  # as in `Pointee`: a pointer to it also takes an array of integers that hold its bits


def plain_spelling(text: str) -> str:
    """Tidy the compiler's spelling of a type. Inline namespaces, which name a library's version and targets, go."""
    text = re.sub(_INLINE_NAMESPACE, "::", text)
    text = re.sub(r"\b__nv_bool\b", "bool", text)
    return re.sub(_SPACE_BEFORE_STAR, "", text)


def pointee_spelling(pointer: str) -> str:
    """Return `float` for `const float*`, and for a pointer to an array of them."""
    return re.sub(f"{_QUALIFIER}|{_POINTER_DECLARATOR}", "", pointer)


@functools.lru_cache(maxsize=1024)
def library_type(text: str) -> LibraryType | None:
    """Return what the type with this spelling stands for, or None if it is no library's type for numbers."""
    text = plain_spelling(text)
    return _complex_type(text) or _number_type(text) or _cuda_vector_type(text) or _packed_type(text)


def _complex_type(text: str) -> LibraryType | None:
    """Recognise a library's `complex` of a floating-point type."""
    match = re.fullmatch(_COMPLEX, text)
    if not match:
        return None
    dtype = DTYPE_OF.get(match[1], "")
    if "float" not in dtype:
        return None
    return LibraryType("complex", dtype, length=2, raw=True)


def _number_type(text: str) -> LibraryType | None:
    """Recognise a type that holds one number, such as `__half`."""
    if text in DTYPE_OF:
        return LibraryType(DTYPE_OF[text], DTYPE_OF[text])
    if text in _OTHER_NUMBERS:
        return LibraryType(_OTHER_NUMBERS[text], _OTHER_NUMBERS[text], raw=True)
    return None


def _cuda_vector_type(text: str) -> LibraryType | None:
    """Recognise the types of CUDA's `vector_types.h`, such as `float4` and `dim3`."""
    if text == "dim3":
        return LibraryType("vector", "uint32", length=3, raw=True)
    match = re.fullmatch(_VECTOR, text)
    if not match:
        return None
    unsigned, element, digit, named_alignment = match.groups()
    dtype = unsigned + _VECTOR_ELEMENTS[element]
    if dtype not in SIZES:  # there is no `ufloat4`
        return None
    length = int(digit)
    if named_alignment:
        align = int(named_alignment)
    elif length == 3:
        align = 0  # no more than its element's
    else:
        align = min(_WIDEST_ALIGNMENT, length * SIZES[dtype])
    return LibraryType("vector", dtype, length, align)


def _packed_type(text: str) -> LibraryType | None:
    """Recognise several small floating-point numbers in one word, such as `__half2`."""
    if text in _PAIRS:
        return LibraryType("vector", _PAIRS[text], length=2, align=4)
    match = re.fullmatch(_PACKED_FP8, text)
    if not match:
        return None
    length = int(match[1])
    return LibraryType("vector", _FP8_DTYPES[match[2]], length, align=length, raw=True)


def recognised(param: Param) -> Param:
    """Return `param` with the kind and the members that go with its type or its pointee's, if that is a library's."""
    if param.pointee and param.pointee.kind in OPAQUE:
        library = library_type(pointee_spelling(param.type))
        if library:
            return param._replace(pointee=param.pointee._replace(kind=library.dtype, raw=library.raw))
    elif param.kind == "struct":
        if param.type == "CUtensorMap_st":
            return param._replace(kind="tensor_map", members=None)
        library = library_type(param.type)
        if library and param.size == library.length * SIZES[library.dtype]:
            return param._replace(kind=library.kind, members=_members(library))
        if param.members:
            return param._replace(members=_tuple_elements(param.members) or _packed_array(param) or param.members)
    return param


def _tuple_elements(members: Sequence[Param]) -> tuple[Param, ...] | None:
    """Return the members of a library's tuple in the order of its elements, or None if they are no tuple's.

    Each element is named by its place. One of an empty type has no member, and so no place.
    """
    names = [(member.name or "").rpartition("::")[2] for member in members]
    if _STD_ELEMENT in names:
        return _std_tuple_elements(members, names)
    if names == ["__base_"] and "__tuple_impl" in members[0].type:  # libcu++, and so Thrust
        return _numbered(_inner_members(members[0]))
    if names[-1] == "rest_" and "ESO" in members[-1].type:  # CuTe, which nests the rest after the first
        return _numbered([*members[:-1], *_inner_members(members[-1])])
    return None


def _std_tuple_elements(members: Sequence[Param], names: list[str]) -> tuple[Param, ...]:
    """Return the members of a struct that is a `std::tuple` or derives from some. Each has its last element first."""
    ordered: list[Param] = []
    reversed_elements: list[Param] = []
    for member, name in zip(members, names, strict=True):
        if name == _STD_ELEMENT and member.members != ():  # only the host compiler reports an empty one
            reversed_elements.append(member)
        if name != _STD_ELEMENT or re.search(_FIRST_STD_ELEMENT, member.name or ""):
            ordered += _numbered(reversed_elements[::-1], len(ordered))
            reversed_elements = []
        if name != _STD_ELEMENT:
            ordered.append(member)
    return (*ordered, *_numbered(reversed_elements[::-1], len(ordered)))


def _inner_members(holder: Param) -> list[Param]:
    """Return the members of a member, with their offsets in the outer struct."""
    start = holder.offset or 0
    return [member._replace(offset=start + (member.offset or 0)) for member in holder.members or ()]


def _numbered(elements: Sequence[Param], first: int = 0) -> tuple[Param, ...]:
    return tuple(element._replace(name=str(place)) for place, element in enumerate(elements, first))


def _packed_array(param: Param) -> tuple[Param, ...] | None:
    """Return the one member of a CUTLASS array of small numbers as an array of those. CUTLASS declares it as words."""
    match = re.match(_CUTLASS_ARRAY, param.type)
    if not match or [member.name for member in param.members or ()] != ["storage"]:
        return None
    name, length = match[1], int(match[2])
    library = library_type(name) or library_type(f"cutlass::{name}")
    if not library or library.kind != library.dtype or library.dtype == "bool":  # a bool takes one bit there
        return None
    element = Param(None, name, SIZES[library.dtype], 0, library.dtype)
    if not 0 < length * element.size <= param.size:
        return None
    return (array_of(element, [length])._replace(name="storage"),)


def _members(library: LibraryType) -> tuple[Param, ...] | None:
    """Return the members of a vector or a complex number. A single number has none."""
    if library.kind == "vector":
        names = ["x", "y", "z", "w"][: library.length]
    elif library.kind == "complex":
        names = ["real", "imag"]
    else:
        return None
    dtype = library.dtype
    spelling = SPELLINGS[dtype][0] if dtype in SPELLINGS else dtype
    size = SIZES[dtype]
    return tuple(Param(name, spelling, size, position * size, dtype) for position, name in enumerate(names))


def dtype_of_type(text: str) -> str | None:
    """Return the dtype of arrays whose elements have the type that the compiler spells as `text`, or None."""
    library = library_type(text)
    if library is None:
        return None
    if library.kind == library.dtype:
        return library.dtype
    # To the compiler, `cuFloatComplex` is `float2`, and `cuDoubleComplex` is `double2`.
    is_complex = library.kind == "complex" or text in ("float2", "double2")
    if not is_complex or library.dtype == "bfloat16":  # complex32 is a pair of float16
        return None
    bits = 2 * 8 * SIZES[library.dtype]
    return f"complex{bits}"
