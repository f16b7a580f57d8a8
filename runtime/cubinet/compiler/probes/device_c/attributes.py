"""Checks that a unit asks for alignments only in ways that cicc's C shows.

The C shows the alignment of a struct or a member. It omits that of an enum, and any that is part of another type, as in
`using A = int __attribute__((aligned(8)))`. A template, `decltype` or an enum's base can carry such a type anywhere, so
one alignment in any other place than those known here casts doubt on the whole unit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_OTHER_RULES = ("ms_struct", "scalar_storage_order")  # each is both an attribute and a pragma

_LONGEST_QUOTE = 200

# With no word boundary at its start, the search is many times faster.
_MENTION = re.compile(r"lign(?:as|ed|ed__)\b")
_NOT_CODE = re.compile(r"""^#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])'""", re.MULTILINE)
_PARENTHESES = r"\((?:[^()]|" * 12 + r"[^()]" + r")*\)" * 12  # and what they hold, which nests up to 12 deep
_ATTRIBUTE = re.compile(
    rf"\b(?:__attribute(?:__)?|alignas|_Alignas) ?{_PARENTHESES}|\[ ?\[(?:[^\]()]|{_PARENTHESES})*\] ?\]"
)
_UNREAD_ATTRIBUTE = re.compile(r"\b(?:__attribute(?:__)?|alignas|_Alignas)\b|\[ ?\[")

# In the outline of some statements, these stand for the attributes that align.
_ALIGNED = "@"
_ALIGNED_IN_BRACKETS = "`"  # `[[gnu::aligned]]`, which belongs to a type if it follows one
_ON_A_CLASS = re.compile(r"(?<!\benum)(?<!\benum ) ?\b(?:struct|class|union)(?: ?[@`])+")
_ON_A_TYPE = re.compile(r"\b(?:enum|using)\b[^;]*@|[*&] ?(?:(?:const|volatile|__restrict|__restrict__) ?)*@|`")
_GROUP = re.compile(r"\([^()@]*\)|\[[^\[\]@]*\]|<<")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>@]*>")
_BRACKET = re.compile(r"[()\[\]<>]")
_EMPTY_VALUE = re.compile(r"\{ ?\}(?= ?[),>])")  # as in `size(Shape{})`, where the braces end no statement
# The C shows a typedef's alignment, but not in an enum that is based on it. No enum is read that is based on these.
_NO_BASE_OF_ENUM = re.compile(
    r"\btypedef[ @]+(?:struct|float|double|(?:unsigned )?long long|u?(?:char|short|int|long|longlong|float|double)[1-4]"
    r"(?:_\d+a)?)\b"
)


def hidden_attribute(preprocessed: str) -> str | None:
    """Return the code around an attribute that the C may omit, or None if the unit has none."""
    for word in _OTHER_RULES:
        if word in preprocessed:
            return word
    for statements in _statements_that_may_align(preprocessed):
        code = " ".join(_NOT_CODE.sub(" ", statements).split())
        outline = " ".join(_ATTRIBUTE.sub(_mark, code).split())
        if not _is_shown(_ON_A_CLASS.sub(" struct", outline)):
            return code[-_LONGEST_QUOTE:]
    return None


def _statements_that_may_align(text: str) -> Iterator[str]:
    """Yield the whole statements around each mention of an alignment. No string has a semicolon at a line's end."""
    mention = _MENTION.search(text)
    while mention:
        start = text.rfind(";\n", 0, mention.start()) + 1
        end = text.find(";\n", mention.end()) + 1 or len(text)
        yield text[start:end]
        mention = _MENTION.search(text, end)


def _mark(attribute: re.Match[str]) -> str:
    """Return what stands for an attribute in an outline."""
    if not _MENTION.search(attribute[0]):
        return " "
    return _ALIGNED_IN_BRACKETS if attribute[0].startswith("[") else _ALIGNED


def _is_shown(outline: str) -> bool:
    """Return whether each alignment that is left in an outline belongs to what a declaration names."""
    if _UNREAD_ATTRIBUTE.search(outline) or _ON_A_TYPE.search(outline):
        return False
    for statement in re.split("[;{}]", _EMPTY_VALUE.sub("", outline)):
        if _ALIGNED not in statement:
            continue
        before, _, after = statement.rpartition(_ALIGNED)
        declaration = before + _ALIGNED + after.partition("=")[0]
        if _BRACKET.search(_without(_TEMPLATE_ARGUMENTS, _without(_GROUP, declaration))):
            return False
        if "typedef" in declaration and not _NO_BASE_OF_ENUM.search(declaration):
            return False
    return True


def _without(group: re.Pattern[str], text: str) -> str:
    """Return `text` without the matches of `group`, from the innermost out."""
    while group.search(text):
        text = group.sub(" ", text)
    return text
