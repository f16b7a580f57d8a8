"""Parses the declaration of a C++ function. No compiler output has its parameters' names or default arguments.

The text may be preprocessed or as it was written. Nothing is known here of types or macros, so a parameter's name is
told from its type by its place alone.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from .brackets import NUMBER_TYPE_WORDS, Group, flatten, split_groups, split_list

# Each of these may be followed by brackets, and neither it nor they are part of a name or a type.
_ATTRIBUTES = {"__attribute__", "__declspec", "alignas", "requires"}
# Each of these is followed by `(`, but names no function.
_NOT_FUNCTIONS = {"decltype", "sizeof", "noexcept", "throw", "asm", "__asm", "__asm__"}
_RESTRICT = {"__restrict__", "__restrict"}
# These make no type by themselves: `const T` has no name.
_QUALIFIERS = {"const", "volatile", "__grid_constant__", "typename", "struct", "enum", "::"}
_KEYWORDS = NUMBER_TYPE_WORDS | _QUALIFIERS | {"void", "class"}
# These show that what looked like a parameter is an argument, as in `Grid grid(n + 1)`.
_OPERATORS = {"+", "-", "/", "%", ".", "->", "?", "<<"}


class DeclaredParameter(NamedTuple):
    """A parameter of a function or of a template."""

    name: str  # empty if it has none
    type: tuple[str, ...]  # as tokens, without attributes and `__restrict__`
    default: tuple[str, ...]  # as tokens; empty if it has none

    @property
    def is_pack(self) -> bool:
        """Whether it stands for any number of arguments."""
        return self.type[-1:] == ("...",)


class FunctionDeclaration(NamedTuple):
    """What a declaration says of a kernel or a host function."""

    name: str  # qualified as far as it is there, and without template arguments
    template: tuple[DeclaredParameter, ...] | None  # None without `template <...>`; empty for a specialisation
    parameters: tuple[DeclaredParameter, ...]
    is_instantiation: bool  # as in `template void f<1>(int)`


def parse_declaration(words: list[str]) -> FunctionDeclaration | None:
    """Parse the tokens that come before a function's body or `;`. Return None if they declare no function."""
    groups = _without_attributes(split_groups(words))
    list_index = _find_parameter_list(groups)
    if list_index is None:
        return None
    head = groups[:list_index]
    template = _template_parameters(head)
    return FunctionDeclaration(
        name=_qualified_name(head),
        template=template,
        parameters=_parameters(groups[list_index]),
        is_instantiation=template is None and ["template"] in head,
    )


def _without_attributes(groups: list[Group]) -> list[Group]:
    """Drop what is like `__attribute__((x))`, `[[x]]` or `requires (x)`."""
    kept = []
    previous = ""
    for group in groups:
        first = group[0]
        is_attribute = first in _ATTRIBUTES or (first == "[" and group[1:2] == ["["])
        is_its_argument = first == "(" and previous in _ATTRIBUTES
        if not is_attribute and not is_its_argument:
            kept.append(group)
        previous = first
    return kept


def _find_parameter_list(groups: list[Group]) -> int | None:
    """Return the index of the last `(...)` that follows a name. Any before it belong to macros."""
    for index in reversed(range(1, len(groups))):
        if groups[index][0] == "(" and groups[index][-1] == ")":
            before = groups[index - 1][0]
            if before == "<" and index > 1:  # as in `f<int>(...)`
                before = groups[index - 2][0]
            if _is_identifier(before) and before not in _NOT_FUNCTIONS:
                return index
    return None


def _is_identifier(word: str) -> bool:
    """Tell whether `word` is a name or a keyword. nvcc allows `$` in names."""
    return word.replace("$", "_").isidentifier()


def _qualified_name(head: list[Group]) -> str:
    """Return the name that `head` ends with: `ns::Box::f` for `void ::ns::Box<T>::f<1>`."""
    words = [group[0] for group in head if group[0] != "<"]  # without template arguments
    name = words.pop()
    # Work backwards while a `scope ::` comes before. In `void ::ns`, the `::` has a keyword before it, and no scope.
    while len(words) >= 2 and words[-1] == "::" and words[-2] not in _KEYWORDS:
        name = f"{words[-2]}::{name}"
        del words[-2:]
    return name


def _template_parameters(head: list[Group]) -> tuple[DeclaredParameter, ...] | None:
    """Parse the first `template <...>` in `head`, if there is one."""
    for keyword, following in itertools.pairwise(head):
        if keyword == ["template"] and following[0] == "<":
            return _parameters(following)
    return None


def _parameters(bracketed: Group) -> tuple[DeclaredParameter, ...]:
    """Parse a list of parameters, with its brackets."""
    return tuple([_parameter(item) for item in split_list(bracketed)])


def _parameter(groups: list[Group]) -> DeclaredParameter:
    """Parse one parameter, such as `const float* x = nullptr` or `class T`."""
    default: list[str] = []
    if ["="] in groups:
        equals = groups.index(["="])
        default = flatten(groups[equals + 1 :])
        groups = groups[:equals]
    groups = [group for group in _without_attributes(groups) if group[0] not in _RESTRICT]
    words = flatten(groups)
    index = _where_name_would_be(groups, len(words))
    name = ""
    if _is_name(words, index) and _OPERATORS.isdisjoint([group[0] for group in groups]):
        name = words.pop(index)
    return DeclaredParameter(name, tuple(words), tuple(default))


def _where_name_would_be(groups: list[Group], length: int) -> int:
    """Return an index into the `length` tokens of a parameter. A name comes last, but for `x[4]` and `(*f)(int)`."""
    end = length
    for group in reversed(groups):
        if group[0] not in ("(", "["):
            break
        if group[:2] in (["(", "*"], ["(", "&"], ["(", "&&"]) and end < length:
            return end - 2  # just inside the closing bracket
        end -= len(group)
    return end - 1


def _is_name(words: list[str], index: int) -> bool:
    """Tell whether the token at `index` names the parameter, which it can only do after a whole type."""
    if index < 1 or not words[index].isidentifier() or words[index] in _KEYWORDS or words[index - 1] == "::":
        return False
    before = words[:index]
    return before == ["typename"] or not _QUALIFIERS.issuperset(before)
