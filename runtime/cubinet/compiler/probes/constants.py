"""Tells from debug information whether a const object is all that const suggests.

It is not if it points to something that can change, as a `shared_ptr` or a `std::function` does, or if it has a
`mutable` member.
"""

from __future__ import annotations

from .dwarf import Attribute, Die, Tag
from .layouts import TypeReader

# The standard classes that hold pointers, but whose elements are const if they are.
_CONTAINERS = ("basic_string<", "vector<", "deque<", "list<", "map<", "set<", "unordered_map<", "unordered_set<")
_DEPTH_LIMIT = 16  # which also ends a type that points to itself


class ConstantChecker:
    """Judges variables. Debug information does not mark `mutable`, so the caller says if the project has any."""

    def __init__(self, reader: TypeReader, may_have_mutable: bool) -> None:
        self._reader = reader
        self._may_have_mutable = may_have_mutable

    def is_constant(self, holder: Die, depth: int = 0) -> bool:
        """Return whether nothing can be changed through a variable, or through what a pointer points to."""
        die, is_const = self._reader.type_of(holder)
        if die.tag == Tag.ARRAY and not is_const:
            return self.is_constant(die, depth)
        return is_const and self._is_frozen_by_const(holder, depth)

    def _is_frozen_by_const(self, holder: Die, depth: int) -> bool:
        """Return whether nothing can be changed through a const object of the type that `holder` has."""
        die, _ = self._reader.type_of(holder)
        if die.tag in (Tag.BASE, Tag.ENUMERATION):
            return True
        if depth > _DEPTH_LIMIT or Attribute.DECLARATION in die.numbers:
            return False
        if die.tag in (Tag.POINTER, Tag.REFERENCE):
            return self.is_constant(die, depth + 1)
        if die.tag == Tag.ARRAY:
            return self._is_frozen_by_const(die, depth + 1)
        if die.tag not in (Tag.STRUCTURE, Tag.CLASS, Tag.UNION):
            return False

        if die.name.startswith(_CONTAINERS):
            parts = [child for child in die.children if child.tag == Tag.TEMPLATE_TYPE]
            return bool(parts) and all(self._is_frozen_by_const(part, depth + 1) for part in parts)
        parts = [child for child in die.children if _takes_room(child)]
        if self._may_have_mutable and any(part.tag == Tag.MEMBER for part in parts):
            return False
        return all(self._is_frozen_by_const(part, depth + 1) for part in parts)


def _takes_room(child: Die) -> bool:
    """Return whether a part of a class is in each of its objects. A static member is only declared there."""
    return child.tag in (Tag.MEMBER, Tag.INHERITANCE) and Attribute.DECLARATION not in child.numbers
