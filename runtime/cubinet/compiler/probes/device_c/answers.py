"""Answers questions about layouts from the C, where the probes bear the answer out."""

from __future__ import annotations

from collections.abc import Sequence

from ....base import Malformed, debug
from ....cxx import Identifiers
from ....model import Param
from ..descriptions import Extent, described_extent, described_type
from ..dwarf import BadLayout, DebugEntries, Die, Tag
from ..layouts import BASE_MEMBER, LOST_MEMBER, SHORTENED_BASE, TypeReader, is_base_name
from ..unit import LayoutQuestion
from .attributes import hidden_attribute
from .declarations import CType, Declaration, Declarations
from .entries import CEntries, whole_name
from .placement import Shape
from .source_lines import Doubt, SourceLines


class DeviceC:
    """The C that cicc wrote, and the preprocessed unit that it was made from."""

    def __init__(self, content: bytes, preprocessed: str) -> None:
        self._hidden_attribute = hidden_attribute(preprocessed)
        self._declarations = Declarations(content)
        self._entries = CEntries(self._declarations, SourceLines(preprocessed))
        self._reader = TypeReader(self._entries, Identifiers(lambda: [preprocessed.encode(errors="replace")]))
        self._named: set[Die] = set()

    def layout(self, question: LayoutQuestion, description: bytes) -> Param | None:
        """Return the layout of the struct or the pointer that a probe describes, or None if the C leaves it open."""
        param = described_type(description)
        is_pointer = param.pointee is not None
        try:
            return self._checked_layout(question, is_pointer, described_extent(description, of_pointee=is_pointer))
        except (Doubt, BadLayout, Malformed, RecursionError) as reason:
            debug.log("phases", "%s takes a second run of the front end: %s", param.type, reason)
            return None

    def _checked_layout(self, question: LayoutQuestion, is_pointer: bool, extent: Extent) -> Param:
        """Return a layout, or raise `Doubt` unless the struct comes out with the `extent` that the compiler gave."""
        if self._hidden_attribute:
            raise Doubt(f"the unit has an attribute that the C may omit: {self._hidden_attribute}")
        ctype = self._type_asked_about(question)
        struct = self._plain(ctype)
        if is_pointer != (struct.kind == "pointer"):
            raise Doubt("the C passes it in another way")
        laid = self._entries.lay_out(struct.inner if is_pointer and struct.inner else ctype)
        if Extent(laid.size or 1, laid.align) != extent:
            raise Doubt(f"its size and alignment are {tuple(extent)}, and not {laid.size, laid.align}")
        if Shape(extent.size, extent.align, differs=True) in laid.rivals:
            raise Doubt("an __int128, or an empty base that is aligned, would give it the same size")
        die = self._entries.pointer_to(laid) if is_pointer else laid.die
        return self._reader.describe(self._entries.holder_of(die), depth=0)

    def lend_names(self, question: LayoutQuestion, dwarf: DebugEntries, holder: Die) -> None:
        """Give the structs in some debug information the C's names, so that a type is spelled alike from either.

        `holder` has the type that `question` is about. Debug information keeps the typedefs in a template's arguments.
        """
        try:
            pending = [(self._type_asked_about(question), holder)]
        except Doubt:
            return
        while pending:
            ctype, holder = pending.pop()
            try:
                pending += self._lend_name(ctype, dwarf, holder)
            except Doubt:
                continue

    def _lend_name(self, ctype: CType, dwarf: DebugEntries, holder: Die) -> list[tuple[CType, Die]]:
        """Name the struct that `holder` is, holds or points to. Return its members, each as both describe it."""
        ctype = self._plain(ctype)
        while ctype.inner:
            ctype = self._plain(ctype.inner)
        die = dwarf.type_of(holder)
        while die.tag not in (Tag.STRUCTURE, Tag.CLASS, Tag.UNION, Tag.NONE):
            die = dwarf.type_of(die)
        if ctype.kind != "record" or die.tag == Tag.NONE or die in self._named:
            return []
        self._named.add(die)
        die.name = self._entries.name_for(ctype.name)

        members = (ctype.record or self._declarations.record(ctype.name)).members
        types = {member.name: member.type for member in members}
        anonymous = [member.type for member in members if member.type.record]
        _note_lost_members(members, die)
        pairs = _paired_bases(members, die)
        for child in die.children:
            if child.tag != Tag.MEMBER:
                continue
            if not child.name:
                if anonymous and dwarf.type_of(child).tag in (Tag.STRUCTURE, Tag.UNION):
                    pairs.append((anonymous.pop(0), child))
            elif child.name in types:
                pairs.append((types[child.name], child))
            elif child.name.startswith(BASE_MEMBER):
                pairs.append((CType("record", SHORTENED_BASE + child.name.removeprefix(BASE_MEMBER)), child))
        return pairs

    def _type_asked_about(self, question: LayoutQuestion) -> CType:
        """Return the type of a parameter, or that of a global without its array bounds."""
        if question.is_global:
            ctype = self._plain(self._declarations.variable(question.symbol))
            while ctype.kind == "array" and ctype.inner:
                ctype = self._plain(ctype.inner)
            return ctype
        parameters = self._declarations.parameters(question.symbol)
        if question.position >= len(parameters):
            raise Doubt(f"{question.symbol} has too few parameters")
        return parameters[question.position]

    def _plain(self, ctype: CType) -> CType:
        """Return the type behind any typedefs."""
        if ctype.kind != "typedef":
            return ctype
        return self._plain(self._declarations.typedef(ctype.name).type)


def _note_lost_members(members: Sequence[Declaration], struct: Die) -> None:
    """Mark a struct whose entry lacks a member. nvcc 13.5 omits those that only look like bases, such as `__b_`."""
    names = {member.name for member in members if member.name.startswith((BASE_MEMBER, "__v_"))}
    names -= {child.name for child in struct.children}
    if not all(map(is_base_name, names)):
        lost = Die(Tag.NONE)
        lost.name = LOST_MEMBER
        struct.children.append(lost)


def _paired_bases(members: Sequence[Declaration], struct: Die) -> list[tuple[CType, Die]]:
    """Return each base as both describe it, if the entries are those of nvcc 13.5, where a base is no member."""
    entries = [child for child in struct.children if child.tag == Tag.INHERITANCE]
    bases = [member for member in members if is_base_name(member.name)]
    names = [whole_name(SHORTENED_BASE + base.name.removeprefix(BASE_MEMBER)) for base in bases]
    if len(entries) != len(bases) or names != [base.type.name for base in bases]:  # some are in pieces
        return []
    return [(base.type, entry) for base, entry in zip(bases, entries, strict=True)]
