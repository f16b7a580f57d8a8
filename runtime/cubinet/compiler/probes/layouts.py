"""Reads the layouts of structs from debug information: the host compiler's, or that of the unit `unit.layouts_text`.

In PTX, EDG, nvcc's front end, has lowered C++ to C. Names have lost their namespaces, and an enum its sign. In older
toolkits, such as 13.0, a base class is a member named `__b_` and the base's mangled name. CUDA 12 mangles the
name of every struct that is a template or in a namespace.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from ...base import Malformed
from ...cxx import Identifiers, demangled
from ...model import (
    DEPTH_LIMIT,
    SIZES,
    Bits,
    Param,
    Pointee,
    array_of,
    checked_type,
    library_type,
    plain_spelling,
    recognised,
)
from .dwarf import Attribute, BadLayout, DebugEntries, Die, PtxDwarf, Tag
from .ptx import Ptx

KEEP_ALL_TYPES = "--no_remove_unneeded_entities"  # for EDG, or a struct that is only pointed to has no size

_ALIASES = (Tag.TYPEDEF, Tag.CONST, Tag.VOLATILE, Tag.RESTRICT)  # they leave a type's layout as it is
_RECORDS = (Tag.STRUCTURE, Tag.CLASS, Tag.UNION)
_NUMBER_KINDS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}  # by DW_ATE_ encoding
# The namespace of a library's types, by the folder that declares them.
_LIBRARIES = {"cutlass": "cutlass", "thrust": "thrust", "c10": "c10", "headeronly": "c10", "cuda/std": "cuda::std"}
_NAME_PART = re.compile(r"::|[\w$]+|.")
BASE_MEMBER = "__b_"  # EDG's prefix for a base. That of a virtual one is `__v_`
SHORTENED_BASE = "__SO__"  # EDG's prefix for a base whose tail padding holds other members
_BASE_NAME = re.compile(
    r"__[bv]_(?:\d+[^\d]|[NZ]\w*\d|S[abdiost])"
)  # a mangled name follows, unlike in libcu++'s `__b_`
# The headers that declare those of CUDA's own types that stand for numbers.
_CUDA_HEADER = re.compile(r"(?:^|/)(?:vector_types\.h|cuda_(?:fp|bf)\d+\.h(?:pp)?|__nv_nvrtc_builtin_header\.h)$")
_VTABLE_POINTER = re.compile(r"__vptr$|_vptr[.$]")  # as EDG, gcc and clang name it
LOST_MEMBER = "<lost>"  # names an entry that stands for members which the debug information omits
_CHAIN_LIMIT = 256  # of typedefs, and of bases
_POINTER_SIZE = 8
ANY_FUNCTION = Pointee("function", size=1, align=1, const=True)  # in host code


class _Member(NamedTuple):
    """A member, and the bases that lead to it from the struct that is being read."""

    param: Param
    bases: tuple[str, ...]


class Entries(Protocol):
    """Entries that describe types: some debug information, or what stands in for it."""

    describes_host_code: bool
    files: dict[int, str]

    def type_of(self, die: Die) -> Die:
        """Return what `die` is, points to or holds."""

    def name_of(self, die: Die) -> str:
        """Return the name of a type."""


def read_layouts(
    ptx: Ptx,
    count: int,
    identifiers: Identifiers | None = None,
    rename: Callable[[int, DebugEntries, Die], None] | None = None,
) -> list[Param]:
    """Return the answer to each of `count` questions, or raise `BadLayout`.

    `rename` first gets each question's number, and the entry that has its type.
    """
    dwarf = PtxDwarf(ptx)
    reader = TypeReader(dwarf, identifiers)
    structs = {die.name: die for die in dwarf.entries.values() if die.children}
    try:
        members = [structs[f"cubinet_layout{number}"].children[0] for number in range(count)]
        if rename:
            for number, member in enumerate(members):
                rename(number, dwarf, member)
        return [reader.describe(member, depth=0) for member in members]
    except Malformed as error:
        raise BadLayout(str(error)) from None
    except KeyError as name:
        raise BadLayout(f"the compiler's debug information lacks {name}") from None


def is_base_name(member: str) -> bool:
    """Return whether a member is named as EDG names a base."""
    return bool(_BASE_NAME.match(member))


class TypeReader:
    """Turns entries into `Param`s. Each struct is read once, however many others hold it."""

    def __init__(self, dwarf: Entries, identifiers: Identifiers | None = None, follows_pointers: bool = True) -> None:
        self._dwarf = dwarf
        self._restored = (identifiers or Identifiers()).restored
        self._structs: dict[Die, Param] = {}
        # What lies behind a pointer is read by a second reader, which follows no pointers: a list points to itself.
        self._behind_pointers = TypeReader(dwarf, identifiers, follows_pointers=False) if follows_pointers else None

    def describe(self, holder: Die, depth: int) -> Param:
        """Return the type of `holder`, a member or an array, which lies within `depth` others."""
        if depth >= DEPTH_LIMIT:
            raise BadLayout(f"structs and arrays are nested over the limit of {DEPTH_LIMIT} levels")
        die, _ = self.type_of(holder)
        if die.tag in (Tag.POINTER, Tag.REFERENCE, Tag.RVALUE_REFERENCE):
            return self._pointer(die, depth)
        if die.tag == Tag.ARRAY:
            lengths = _array_lengths(die)
            while self.type_of(die)[0].tag == Tag.ARRAY:  # its element is the typedef of an array
                die, _ = self.type_of(die)
                lengths += _array_lengths(die)
            element = self.describe(die, depth + max(1, len(lengths)))
            return array_of(element, lengths)
        if die.tag in _RECORDS:
            if die not in self._structs:
                self._structs[die] = self._struct(die, depth)
            return self._structs[die]
        kind = "enum" if die.tag == Tag.ENUMERATION else _number_kind(die)
        return Param(None, self._spelling(die), die.size, 0, kind)

    def type_of(self, holder: Die) -> tuple[Die, bool]:
        """Return the type of `holder` behind its typedefs and qualifiers, and whether it is const."""
        die = self._dwarf.type_of(holder)
        is_const = False
        for _ in range(_CHAIN_LIMIT):
            if die.tag not in _ALIASES:
                break
            if die.tag == Tag.CONST:
                is_const = True
            die = self._dwarf.type_of(die)
        return die, is_const

    def enumerators(self, holder: Die) -> dict[str, int]:
        """Return the values of the enum that `holder` has or points to, by name."""
        enum, _ = self.type_of(holder)
        members = [child for child in enum.children if child.tag == Tag.ENUMERATOR]
        return {member.name: member.numbers.get(Attribute.VALUE, 0) for member in members}

    def _spelling(self, die: Die) -> str:
        """Return a type's name. Only a library's type, or its namesake, gets the namespace that tells them apart."""
        if die.name.startswith("_Z") and die.tag != Tag.ENUMERATION:
            name = plain_spelling(demangled(die.name))
            if not name.startswith("_Z") and "{" not in name:  # as in {lambda()#1} and {unnamed type#1}
                short = _unqualified(name)
                return self._restored(name if library_type(name) or library_type(short) else short)
        if not die.name or die.name.startswith(("_Z", "__C")):
            return "<unnamed>"
        if die.name.startswith("**128-BIT"):  # NVRTC's name
            return "unsigned __int128" if "UNSIGNED" in die.name else "__int128"
        name = self._library_name(die) or plain_spelling(self._dwarf.name_of(die))
        if self._is_namesake(die, name):
            return f"struct {name}"
        return self._restored(name)

    def _is_namesake(self, die: Die, name: str) -> bool:
        """Return whether a struct whose namespace is lost has the name of one of CUDA's, but is declared elsewhere."""
        path = self._dwarf.files.get(die.numbers.get(Attribute.FILE, -1))
        if path is None or die.tag not in _RECORDS or "::" in name:
            return False
        return library_type(name) is not None and not _CUDA_HEADER.search(path)

    def _library_name(self, die: Die) -> str | None:
        """Return the qualified name of a type that cubinet knows, going by the folder of the file that declares it."""
        path = self._dwarf.files.get(die.numbers.get(Attribute.FILE, -1), "")
        for folder, namespace in _LIBRARIES.items():
            if f"/{folder}/" in path:
                with_qualified_argument = die.name.replace("<", f"<{namespace}::")
                for name in f"{namespace}::{die.name}", f"{namespace}::{with_qualified_argument}":
                    if library_type(name):
                        return name
        return None

    def _pointer(self, die: Die, depth: int) -> Param:
        """Describe a pointer, and lay out what it points to if that is a struct."""
        target, is_const = self.type_of(die)
        declarator = "*"
        lengths = []
        if target.tag == Tag.ARRAY:
            lengths = _array_lengths(target)
            declarator = "(*)" + "".join(f"[{length}]" for length in lengths)
            target, is_const = self.type_of(target)
        if target.tag == Tag.FUNCTION_TYPE and self._dwarf.describes_host_code:
            return Param(None, self._function_spelling(target), _POINTER_SIZE, 0, "pointer", ANY_FUNCTION)
        if target.tag == Tag.POINTER:
            innermost, _ = self.type_of(target)
            name = f"{self._spelling(innermost)}*"
            pointee = Pointee("pointer", _POINTER_SIZE, _POINTER_SIZE, is_const)
        else:
            name = self._spelling(target)
            pointee = _pointee(target, name, math.prod(lengths), is_const)
            if pointee.kind == "struct" and not library_type(name):
                pointee = pointee._replace(layout=self._target_layout(die, depth))
            if is_const:
                name = f"const {name}"
        return Param(None, name + declarator, _POINTER_SIZE, 0, "pointer", pointee)

    def _function_spelling(self, function: Die) -> str:
        """Return the type of a pointer to `function`, for a callback to be checked against. Its pointers are void."""

        def spelled(holder: Die) -> str:
            die, _ = self.type_of(holder)
            is_address = die.tag in (Tag.POINTER, Tag.REFERENCE, Tag.RVALUE_REFERENCE)
            return "void*" if is_address else self._spelling(die)

        params = [spelled(child) if child.tag == Tag.PARAMETER else "..." for child in function.children]
        result = spelled(function) if Attribute.TYPE in function.numbers else "void"
        return f"{result} (*)({', '.join(params)})"

    def _target_layout(self, pointer: Die, depth: int) -> Param | None:
        """Return the type that `pointer` points to, or None if a table could not hold it. Its holder can do without."""
        if self._behind_pointers is None:
            return None
        try:
            layout = self._behind_pointers.describe(pointer, depth + 1)
        except (BadLayout, Malformed):
            return None
        return layout if layout.size else None

    def _struct(self, die: Die, depth: int) -> Param:
        """Describe a struct or a union, with its members if a caller could fill them in."""
        kind = "union" if die.tag == Tag.UNION else "struct"
        opaque = Param(None, self._spelling(die), die.size, 0, kind)
        if recognised(opaque).kind != kind:  # a library's type, such as `float3`, is known by its name
            return opaque
        members = list(self._members(die, 0, (), depth))
        if any(map(_cannot_be_given, members)):
            return opaque
        return checked_type(opaque._replace(members=_with_distinct_names(members)))

    def _members(self, struct: Die, start: int, bases: tuple[str, ...], depth: int) -> Iterator[_Member]:
        """Yield the members of a struct that lies at the offset `start`, and those of its bases."""
        if len(bases) > _CHAIN_LIMIT:
            raise BadLayout(f"a struct has over {_CHAIN_LIMIT} levels of bases")
        end_bit = 0  # of the last member, if that was a bit-field
        for child in struct.children:
            if child.name == LOST_MEMBER:
                yield _Member(Param(LOST_MEMBER, "", 0, start, "struct"), bases)
            is_static = Attribute.DECLARATION in child.numbers
            has_place = Attribute.MEMBER_LOCATION in child.numbers or struct.tag == Tag.UNION
            if child.tag not in (Tag.MEMBER, Tag.INHERITANCE) or is_static or not has_place:
                continue
            offset = start + child.numbers.get(Attribute.MEMBER_LOCATION, 0)
            base, _ = self.type_of(child)
            if child.tag == Tag.INHERITANCE or (is_base_name(child.name) and base.tag in _RECORDS):
                base_name = self._restored(_base_name(self._dwarf.name_of(base)))
                yield from self._members(base, offset, (*bases, base_name), depth)
                continue

            member = self.describe(child, depth + 1)._replace(name=self._restored(child.name) or None, offset=offset)
            end_byte, bits_taken = divmod(end_bit, 8)
            if Attribute.BIT_SIZE in child.numbers:
                offset, bits = _place_bit_field(child, offset, member.size)
                member = member._replace(offset=offset, bits=bits)
            elif struct.tag != Tag.UNION and bits_taken and offset == end_byte and member.members is None:
                # A packed bit-field as wide as its type is reported as a plain member, at the byte where it starts.
                member = member._replace(bits=Bits(bits_taken, 8 * member.size))
            end_bit = 8 * offset + member.bits.shift + member.bits.width if member.bits else 0

            if member.size and (member.name or member.members):  # not a bit-field that only pads
                yield _Member(member, bases)


def _cannot_be_given(member: _Member) -> bool:
    """Return whether only a constructor could fill a member in, or it is lost."""
    name = member.param.name or ""
    return name == LOST_MEMBER or bool(_VTABLE_POINTER.match(name))


def _pointee(target: Die, name: str, count: int, is_const: bool) -> Pointee:
    """Describe `count` values of the type `target`, as what a pointer points to."""
    if target.tag == Tag.BASE:
        kind = "struct" if target.size > 8 else _number_kind(target)
        return Pointee(kind, target.size * count, target.size or 1, is_const)
    known = library_type(name)
    if known:  # the debug information may have it only as an incomplete type
        element_size = SIZES[known.dtype]
        return Pointee("struct", element_size * known.length * count, known.align or element_size, is_const)
    kind = "struct" if target.size else "void"
    return Pointee(kind, target.size * count or 1, 1, is_const)  # the debug information has no alignments


def _place_bit_field(die: Die, offset: int, type_size: int) -> tuple[int, Bits]:
    """Return the byte in which a bit-field starts, and its place from there.

    DWARF 2 gives the `offset` of a storage unit, and the number of that unit's bits that lie above the field.
    """
    width = die.numbers[Attribute.BIT_SIZE]
    unit_size = die.numbers.get(Attribute.BYTE_SIZE, type_size)
    bits_above = die.numbers.get(Attribute.BIT_OFFSET, 0)
    if bits_above >= 2**63:  # it is negative for a packed field that starts in one unit and ends in the next
        bits_above -= 2**64
    byte, shift = divmod(8 * (offset + unit_size) - bits_above - width, 8)
    return byte, Bits(shift, width)


def _array_lengths(array: Die) -> list[int]:
    """Return the length of each dimension. DWARF gives either a count or the last index."""
    lengths = []
    for child in array.children:
        if child.tag == Tag.SUBRANGE:
            last_index = child.numbers.get(Attribute.UPPER_BOUND, -1)
            lengths.append(max(0, child.numbers.get(Attribute.COUNT, last_index + 1)))
    return lengths


def _number_kind(die: Die) -> str:
    """Return the dtype of a built-in type, or "struct" if it has none, as for `__int128`."""
    kind = _NUMBER_KINDS.get(die.numbers.get(Attribute.ENCODING, 0), "")
    if kind != "bool":
        kind += str(8 * die.size)
    return kind if kind in SIZES else "struct"


def _unqualified(name: str) -> str:
    """Return a demangled name as CUDA 13 would have given it."""
    parts: list[str] = []
    starts = [0]  # for each bracket that is open, where the last name within it starts
    for part in _NAME_PART.findall(name.replace(", ", ",").replace("> >", ">>").replace("> >", ">>")):
        if part == "::":
            del parts[starts[-1] :]
            continue
        if part in ("<", "("):
            starts.append(len(parts) + 1)
        elif part in (">", ")"):
            starts[1:] = starts[1:-1]
        else:
            starts[-1] = len(parts)
        parts.append(part)
    return "".join(parts)


def _base_name(name: str) -> str:
    """Return the name of a base class, from the one that EDG gave it."""
    if name.startswith(SHORTENED_BASE):
        whole = demangled("_Z" + name.removeprefix(SHORTENED_BASE))
        return _unqualified(whole).partition("<")[0]
    if name.startswith("_Z"):
        return _unqualified(demangled(name))
    return name


def _with_distinct_names(members: list[_Member]) -> tuple[Param, ...]:
    """Return the members. An inherited one whose name another has too is renamed, as in `Base::x`."""
    params = [member.param for member in members]
    namesakes: dict[str, list[int]] = {}
    for position, param in enumerate(params):
        if param.name:
            namesakes.setdefault(param.name, []).append(position)
    for name, positions in namesakes.items():
        if len(positions) > 1:
            inherited = [position for position in positions if members[position].bases]
            prefixes = _distinct_prefixes([members[position].bases for position in inherited])
            for position, prefix in zip(inherited, prefixes, strict=True):
                params[position] = params[position]._replace(name=f"{prefix}::{name}")
    return tuple(params)


def _distinct_prefixes(paths: list[tuple[str, ...]]) -> list[str]:
    """Return a name for each path of bases, in the shortest style that tells them all apart."""
    styles = [
        [path[-1].partition("<")[0] for path in paths],
        [path[-1] for path in paths],
        [path[0].partition("<")[0] for path in paths],
        ["::".join(path) for path in paths],
        [f"{path[-1]}#{number}" for number, path in enumerate(paths)],
    ]
    return next(names for names in styles if len(set(names)) == len(names))
