"""Finds the names of a function's parameters and template parameters in its source. No compiler output has them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..model import tokens
from .expression import bare_name
from .snapshot import Snapshot

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/|^[ \t]*#[^\n]*", re.DOTALL | re.MULTILINE)
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__", "typename", "struct", "enum"}
# What comes before the name in a declaration, and not in a call.
_NO_RESULT = r"\bvoid\b.*[\s):]\Z"
_ANY_RESULT = rf"{_NO_RESULT}|(\b(?!return|else|case|throw|new)\w+|\w\s?>)\s+(\w+::)*\Z"
_TYPE_WORDS = {"int", "long", "short", "char", "unsigned", "signed", "double", "float", "bool"}


class Declaration(NamedTuple):
    """What may be a declaration of the function."""

    names: list[str | None] | None  # None if a pack hides how many there are
    template: list[str | None] | None  # of its template parameters
    is_kernel: bool


def declarations(snapshot: Snapshot, function: str, launcher: bool) -> list[Declaration]:
    """Those that are marked as the kind of function that is wanted, else all."""
    name = bare_name(function)
    found = []
    for content, start, end in _calls(snapshot, name) if name.isascii() and name.isidentifier() else ():
        head = re.split("[;{}]", _text(content[max(0, start - 4000) : start]))[-1]
        if re.search(_ANY_RESULT if launcher else _NO_RESULT, head[-400:], re.DOTALL):
            template = re.search(r"\btemplate\s*<", head)
            parameters = _names(head[template.end() :], True) if template else None
            found.append(Declaration(_names(_text(content[end : end + 8192])), parameters, "global" in head.lower()))
    return [one for one in found if one.is_kernel != launcher] or found


def _calls(snapshot: Snapshot, name: str) -> Iterator[tuple[bytes, int, int]]:
    """Each place where `name` is followed by `(`: the file's bytes, and where that starts and ends."""
    opening = re.compile(name.encode() + rb"\s*\(")
    for content in snapshot.contents().values():
        for match in opening.finditer(content):
            if not re.match(rb"\w", content[match.start() - 1 : match.start()]):
                yield content, *match.span()


def agreed(candidates: list[Declaration], count: int) -> list[str | None]:
    """The names on which all declarations with `count` parameters agree. No name beats a wrong one."""
    fitting = [one.names for one in candidates if one.names is not None and len(one.names) == count]
    choices = [{names[index] for names in fitting} - {None} for index in range(count)]
    return [choice.pop() if len(choice) == 1 else None for choice in choices]


def _text(data: bytes) -> str:
    return _COMMENT.sub(" ", data.decode("utf-8", "replace"))


def _names(text: str, is_template: bool = False) -> list[str | None] | None:
    """Parses up to the closing bracket. A function's pack has no one name for each of its parameters."""
    params: list[list[str]] = [[]]
    depth = 0
    for token in tokens(text):
        if token == "..." and not is_template:
            return None
        if token in (")", "]", "}", ">"):
            depth -= 1
            if depth < 0:
                return [] if params in ([[]], [["void"]]) else [_name(words) for words in params]
        elif token in ("(", "[", "{", "<"):
            depth += 1
        elif not depth and token == ",":
            params.append([])
        elif not depth and (token not in _QUALIFIERS or (is_template and token == "typename")):
            params[-1].append(token)
    return None


def _name(words: list[str]) -> str | None:
    words = words[: words.index("=")] if "=" in words else words
    named = len(words) > 1 and words[-1].isidentifier() and words[-1] not in _TYPE_WORDS and words[-2] != "::"
    return words[-1] if named else None
