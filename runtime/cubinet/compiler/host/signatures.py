"""Reads each launcher's signature from its object file, as the host compiler saw it.

`runtime/launcher.h` leaves two variables for launcher N. `cubinet_signature_N` describes its parameters and its result.
The type of `cubinet_types_N` leads to the same types in the debug information, which has the members of structs.
"""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Iterable
from typing import NamedTuple

from ...base import Malformed
from ...model import Param, Section, elf_sections, elf_symbols
from ..probes.constants import ConstantChecker
from ..probes.descriptions import DESCRIPTION_NUMBERS, described_type, needs_layout, with_layout
from ..probes.dwarf import BadLayout, Die, Tag
from ..probes.layouts import ANY_FUNCTION, TypeReader
from ..probes.object_dwarf import ObjectDwarf, usual_spelling

_WORD = struct.Struct("<I")
# What comes before each description.
_END = 0
_ENUM = 2
_FUNCTION_POINTER = 3
_ANONYMOUS_NAMESPACE = re.compile(r"\(anonymous namespace\)::")


class HostSignature(NamedTuple):
    """What a launcher takes and gives. Its parameters have no names yet."""

    params: tuple[Param, ...]
    required: int  # how many of them a call must give; the rest have defaults
    references: tuple[str, ...]  # for each of them "", "&" or "&&"
    result: Param | None
    enumerators: dict[str, int] | None  # of the result, if that is an enum


class _Description(NamedTuple):
    """A type without its members."""

    param: Param
    is_enum: bool


def read_signatures(data: bytes, entry_points: Iterable[int]) -> tuple[dict[int, HostSignature], str]:
    """Return the signature of each entry point of an object file, and a warning if any layout is unknown."""
    sections = elf_sections(data)
    places = {symbol.name: symbol for symbol in elf_symbols(sections)}
    debug_information = _DebugInformation(sections)
    signatures = {}
    for number in entry_points:
        place = places[f"cubinet_signature_{number}"]
        content = sections[place.section].data[place.offset :]
        [required] = _WORD.unpack_from(content)
        (*described, result), end = _descriptions(content, _WORD.size)
        params = [debug_information.with_layout(each.param, number, index) for index, each in enumerate(described)]
        signatures[number] = HostSignature(
            params=tuple(params),
            required=required,
            references=tuple("&" * count for count in content[end : end + len(params)]),
            result=None if result.param.type == "void" else result.param,
            enumerators=debug_information.enumerators(number) if result.is_enum else None,
        )
    return signatures, debug_information.warning


def constant_objects(data: bytes, names: set[str], may_have_mutable: bool) -> set[str]:
    """Return those of the variables `names` that the debug information shows to be wholly const.

    Such an object can lie in writable memory, for its constructor's sake.
    """
    try:
        dwarf = ObjectDwarf(elf_sections(data))
        checker = ConstantChecker(TypeReader(dwarf), may_have_mutable)
        constants = set()
        for full_name in dwarf.variable_names():
            name = _ANONYMOUS_NAMESPACE.sub("", full_name)
            if name in names and checker.is_constant(dwarf.variable(full_name)):
                constants.add(name)
    except BadLayout:
        return set()
    return constants


def _descriptions(content: bytes, start: int) -> tuple[list[_Description], int]:
    """Return the types that are described from `start` on, and where they end. Each is padded to whole words."""
    descriptions: list[_Description] = []
    while True:
        [how] = _WORD.unpack_from(content, start)
        start += _WORD.size
        if how == _END:
            return descriptions, start
        end = content.index(b"\0", start + DESCRIPTION_NUMBERS.size) + 1
        param = described_type(content[start:end], respell=usual_spelling)
        if how == _FUNCTION_POINTER:
            param = param._replace(pointee=ANY_FUNCTION)
        descriptions.append(_Description(param, is_enum=how == _ENUM))
        start = end + -end % _WORD.size


class _DebugInformation:
    """The types in an object's debug information, which is read only if some launcher needs it."""

    def __init__(self, sections: list[Section]) -> None:
        self.warning = ""
        self._sections = sections

    def with_layout(self, param: Param, entry_point: int, position: int) -> Param:
        """Return a parameter with its members. A reference, or a pointer to a struct, gets those of its target."""
        if param.kind != "reference" and not needs_layout(param):
            return param
        try:
            holder = self._pointers(entry_point)[position]
            if param.kind == "pointer":
                return with_layout(param, self._reader.describe(holder, depth=0))
            layout = self._reader.describe(holder, depth=1 if param.pointee else 0)
        except (BadLayout, Malformed) as error:
            self.warning = f"cubinet: warning: these launchers' structs take only bytes, since {error}\n"
            return param
        if param.pointee:
            if layout.size != param.pointee.size:
                return param
            return param._replace(pointee=param.pointee._replace(layout=layout))
        return layout._replace(type=param.type, offset=None) if layout.size == param.size else param

    def enumerators(self, entry_point: int) -> dict[str, int]:
        """Return the names of the values of a launcher's result, which is an enum, as far as they are known."""
        try:
            return self._reader.enumerators(self._pointers(entry_point)[-1])
        except BadLayout:
            return {}

    @functools.cached_property
    def _dwarf(self) -> ObjectDwarf:
        return ObjectDwarf(self._sections)

    @functools.cached_property
    def _reader(self) -> TypeReader:
        return TypeReader(self._dwarf)

    def _pointers(self, entry_point: int) -> list[Die]:
        """Return, for each of a launcher's parameters and then its result, an entry that points to that type."""
        pointer, _ = self._reader.type_of(self._dwarf.variable(f"cubinet_types_{entry_point}"))
        function, _ = self._reader.type_of(pointer)
        parameters = [child for child in function.children if child.tag == Tag.PARAMETER]
        return [self._reader.type_of(parameter)[0] for parameter in parameters]
