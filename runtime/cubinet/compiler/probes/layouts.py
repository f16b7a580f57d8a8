"""The layouts of structs, from the debug information of the unit that `unit.layouts_text` generates.

EDG, nvcc's front end, has lowered C++ to C by then. Names have lost their namespaces, and an enum its sign. In older
toolkits, such as 13.0, a base class is a member named `__b_` and the base's mangled name. CUDA 12 mangles the
name of every struct that is a template or in a namespace.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...base import Malformed
from ...cxx import demangled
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
from .dwarf import Attribute, BadLayout, Die, Dwarf, Tag

KEEP_ALL_TYPES = "--no_remove_unneeded_entities"  # for EDG, or a struct that is only pointed to has no size
_TRANSPARENT = (Tag.TYPEDEF, Tag.CONST, Tag.VOLATILE, Tag.RESTRICT)
_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
# The namespace of a library's types, by the folder that declares them.
_LIBRARIES = {"cutlass": "cutlass", "thrust": "thrust", "c10": "c10", "headeronly": "c10", "cuda/std": "cuda::std"}


class _Inherited(NamedTuple):
    """A member, and the bases that lead to it from the struct that is being read."""

    member: Param
    bases: tuple[str, ...]


def read_layouts(ptx: str, count: int) -> list[Param]:
    """The answer to each of `count` questions."""
    reader = _Reader(Dwarf(ptx))
    holders = {die.name: die for die in reader.dwarf.entries.values() if die.children}
    try:
        return [reader.describe(holders[f"cubinet_layout{number}"].children[0], 0) for number in range(count)]
    except Malformed as error:
        raise BadLayout(str(error)) from None
    except KeyError as name:
        raise BadLayout(f"the compiler's debug information lacks {name}") from None


class _Reader:
    def __init__(self, dwarf: Dwarf) -> None:
        self.dwarf = dwarf
        self._structs: dict[Die, Param] = {}

    def _resolved(self, holder: Die) -> tuple[Die, bool]:
        """The type of `holder` behind its typedefs, and whether it is const."""
        die, const = self.dwarf.type_of(holder), False
        for _ in range(256):
            if die.tag not in _TRANSPARENT:
                break
            die, const = self.dwarf.type_of(die), const or die.tag == Tag.CONST
        return die, const

    def describe(self, holder: Die, depth: int) -> Param:
        """The type of `holder`, which lies within `depth` others."""
        if depth >= DEPTH_LIMIT:
            raise BadLayout(f"structs and arrays are nested over the limit of {DEPTH_LIMIT} levels")
        die, _ = self._resolved(holder)
        size = die.numbers.get(Attribute.BYTE_SIZE, 0)
        if die.tag in (Tag.POINTER, Tag.REFERENCE, Tag.RVALUE_REFERENCE):
            return self._pointer(die)
        if die.tag == Tag.ARRAY:
            lengths = _lengths(die)
            return array_of(self.describe(die, depth + max(1, len(lengths))), lengths)
        if die.tag in (Tag.STRUCTURE, Tag.CLASS, Tag.UNION):
            if die not in self._structs:
                self._structs[die] = self._struct(die, depth)
            return self._structs[die]
        kind = "enum" if die.tag == Tag.ENUMERATION else _number_kind(die)
        return Param(None, self._spelling(die), size, 0, kind)

    def _spelling(self, die: Die) -> str:
        if die.name.startswith("_Z") and die.tag != Tag.ENUMERATION:
            whole = plain_spelling(demangled(die.name))
            if not whole.startswith("_Z") and "{" not in whole:  # as in {lambda()#1} and {unnamed type#1}
                return whole if library_type(whole) else _unqualified(whole)
        if not die.name or die.name.startswith(("_Z", "__C")):
            return "<unnamed>"
        if die.name.startswith("**128-BIT"):  # NVRTC's name
            return "unsigned __int128" if "UNSIGNED" in die.name else "__int128"
        path = self.dwarf.files.get(die.numbers.get(Attribute.FILE, -1), "")
        for folder, namespace in _LIBRARIES.items():
            names = f"{namespace}::{die.name}", f"{namespace}::{die.name.replace('<', f'<{namespace}::')}"
            if f"/{folder}/" in path and (known := list(filter(library_type, names))):
                return known[0]
        return plain_spelling(die.name)

    def _pointer(self, die: Die) -> Param:
        target, const = self._resolved(die)
        stars, length = "*", 1
        if target.tag == Tag.ARRAY:
            stars, length = "(*)" + "".join(f"[{one}]" for one in _lengths(target)), math.prod(_lengths(target))
            target, const = self._resolved(target)
        if target.tag == Tag.POINTER:
            inner, _ = self._resolved(target)
            return Param(None, f"{self._spelling(inner)}*{stars}", 8, 0, "pointer", Pointee("pointer", 8, 8, const))
        text, size = self._spelling(target), target.numbers.get(Attribute.BYTE_SIZE, 0)
        if target.tag == Tag.BASE:
            pointee = Pointee("struct" if size > 8 else _number_kind(target), size * length, size or 1, const)
        elif known := library_type(text):  # which may be incomplete here
            unit = SIZES[known.dtype]
            pointee = Pointee("struct", unit * known.length * length, known.align or unit, const)
        else:  # the debug information has no alignments
            pointee = Pointee("struct" if size else "void", size * length or 1, 1, const)
        return Param(None, f"{'const ' * const}{text}{stars}", 8, 0, "pointer", pointee)

    def _struct(self, die: Die, depth: int) -> Param:
        kind, text = "union" if die.tag == Tag.UNION else "struct", self._spelling(die)
        bare = Param(None, text, die.numbers.get(Attribute.BYTE_SIZE, 0), 0, kind)
        if recognised(bare).kind != kind:
            return bare
        found = list(self._members(die, 0, (), depth))
        if any(member.name == "__vptr" for member, _ in found):  # which only a constructor can fill in
            return bare
        return checked_type(bare._replace(members=tuple(_told_apart(found))))

    def _members(self, die: Die, start: int, bases: tuple[str, ...], depth: int) -> Iterator[_Inherited]:
        if len(bases) > 256:
            raise BadLayout("a struct has over 256 levels of bases")
        end = 0  # of the last bit-field, in bits
        for child in die.children:
            numbers = child.numbers
            if child.tag not in (Tag.MEMBER, Tag.INHERITANCE) or Attribute.MEMBER_LOCATION not in numbers:
                continue
            offset = start + numbers[Attribute.MEMBER_LOCATION]
            if child.tag == Tag.INHERITANCE or child.name.startswith(("__b_", "__v_")):
                base, _ = self._resolved(child)
                yield from self._members(base, offset, (*bases, _base_name(base.name)), depth)
                continue
            member = self.describe(child, depth + 1)._replace(name=child.name or None, offset=offset)
            if (width := numbers.get(Attribute.BIT_SIZE)) is not None:
                # DWARF 2 counts from the highest bit of a storage unit.
                unit, above = numbers.get(Attribute.BYTE_SIZE, member.size), numbers.get(Attribute.BIT_OFFSET, 0)
                above -= above >> 63 << 64  # negative, for a packed field that starts in one unit and ends in the next
                offset, shift = divmod(8 * (offset + unit) - above - width, 8)
                member = member._replace(offset=offset, bits=Bits(shift, width))
            elif die.tag != Tag.UNION and end % 8 and offset == end // 8 and member.members is None:
                # A packed bit-field as wide as its type is reported as a plain member, at the byte where it starts.
                member = member._replace(bits=Bits(end % 8, 8 * member.size))
            end = 8 * offset + sum(member.bits) if member.bits else 0
            if member.size and (member.name or member.members):  # not a bit-field that only pads
                yield _Inherited(member, bases)


def _lengths(array: Die) -> list[int]:
    ranges = [child.numbers for child in array.children if child.tag == Tag.SUBRANGE]
    return [max(0, one.get(Attribute.COUNT, one.get(Attribute.UPPER_BOUND, -1) + 1)) for one in ranges]


def _number_kind(die: Die) -> str:
    kind = _ENCODINGS.get(die.numbers.get(Attribute.ENCODING, 0), "")
    kind += "" if kind == "bool" else str(8 * die.numbers.get(Attribute.BYTE_SIZE, 0))
    return kind if kind in SIZES else "struct"


def _unqualified(name: str) -> str:
    """A demangled name, as CUDA 13 would have given it."""
    return re.sub(r"\b\w+(<[^<>]*>)?::", "", name).replace(", ", ",")


def _base_name(name: str) -> str:
    """A base whose tail padding holds other members is named `__SO__` and its mangled name."""
    if not name.startswith("__SO__"):
        return _unqualified(demangled(name)) if name.startswith("_Z") else name
    rest, last = re.sub("^N?(St)?", "", name.removeprefix("__SO__")), name
    while match := re.match(r"\d{1,4}", rest):
        end = match.end() + int(match[0])
        last, rest = rest[match.end() : end], rest[end:]
    return last


def _told_apart(found: list[_Inherited]) -> Iterator[Param]:
    """The members, where each name that several have is written with the least of its bases that tells them apart."""
    namesakes: dict[str | None, list[_Inherited]] = {}
    for one in found:
        namesakes.setdefault(one.member.name, []).append(one)
    names: dict[int, str] = {}
    for name, group in namesakes.items():
        inherited = [bases for _, bases in group if bases]
        if name and len(group) > 1:
            ways = [
                [bases[-1].partition("<")[0] for bases in inherited],
                [bases[-1] for bases in inherited],
                [bases[0].partition("<")[0] for bases in inherited],
                ["::".join(bases) for bases in inherited],
                [f"{bases[-1]}#{number}" for number, bases in enumerate(inherited)],
            ]
            prefixes = iter(next(way for way in ways if len(set(way)) == len(way)))
            names |= {id(one): f"{next(prefixes)}::{name}" for one in group if one.bases}
    return (one.member._replace(name=names.get(id(one), one.member.name)) for one in found)
