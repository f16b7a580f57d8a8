"""Reads the headers that a file names, whatever conditions surround them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Spaces and comments. Every repeat is bounded, so that no input makes the scan quadratic.
_SPACE = rb"[ \t\f\v]{0,512}"
_GAP = _SPACE + rb"(?:/\*[^*]{0,512}(?:\*{1,99}[^*/][^*]{0,512}){0,4}\*{1,99}/" + _SPACE + rb"){0,4}"
_HEADER = rb"""("[^"\n]{1,4096}"|<[^>\n]{1,4096}>)"""
_DIRECTIVE = re.compile(rb"#" + _GAP + rb"(?:include(_next)?|import)" + _GAP + _HEADER)
_QUERY = re.compile(rb"__has_include(_next)?" + _GAP + rb"\(" + _GAP + _HEADER)
_WRAPPED_QUERY = re.compile(rb"HAS_INCLUDE(_NEXT)?" + _GAP + rb"\(" + _GAP + _HEADER)  # as libraries name it
_COMPUTED_DIRECTIVE = re.compile(rb"#" + _GAP + rb"(?:include(?:_next)?|import)\b" + _GAP + rb"[A-Za-z_]")
_COMPUTED_QUERY = re.compile(rb"__has_include(?:_next)?" + _GAP + rb"\(" + _GAP + rb"[A-Za-z_]")
_MACRO_LINE = re.compile(rb"(?m)^" + _SPACE + rb"#" + _GAP + rb"(?:define|if|elif|include(?=\s+\w))\b(.*)")
_SIMPLE_MACRO = re.compile(r"\s+(\w+)\s+([\w./+-]+)\s*")
_NAME = re.compile(r'"([^"\n]{1,255})"|<([\w./+-]{1,255})>|[(,]\s?([\w/+-]{1,255}\.\w{1,9})(?=\s?[,)])')
_CONTINUATION = re.compile(rb"\\[ \t]*\n")
_EXPANSIONS = 64  # of one name


class Include(NamedTuple):
    """An `#include`, or a query: a `__has_include`."""

    spelled: str
    quoted: bool
    is_next: bool
    is_query: bool


def includes(text: bytes, wrapped: bool = False) -> Iterator[Include]:
    """Each header that `text` names. With `wrapped`, also by a macro such as `LIB_HAS_INCLUDE`."""
    text = _CONTINUATION.sub(b"", text)
    for pattern in (_DIRECTIVE, _QUERY, _WRAPPED_QUERY) if wrapped else (_DIRECTIVE, _QUERY):
        for match in pattern.finditer(text):
            if pattern is _DIRECTIVE:
                before = text[max(0, match.start() - 4096) : match.start()].rpartition(b"\n")[2].strip()
                if before and not before.endswith(b"*/"):
                    continue
            if b"\0" not in match[2]:
                name = os.fsdecode(match[2][1:-1])
                yield Include(name, match[2].startswith(b'"'), bool(match[1]), pattern is not _DIRECTIVE)


def computes_include(text: bytes) -> bool:
    """Whether a macro gives the name of an `#include`."""
    return bool(_COMPUTED_DIRECTIVE.search(_CONTINUATION.sub(b"", text)))


def computes_query(text: bytes) -> bool:
    """Whether a macro gives the name of a `__has_include`."""
    return bool(_COMPUTED_QUERY.search(_CONTINUATION.sub(b"", text)))


def macro_names(texts: Iterable[bytes]) -> set[tuple[str, bool]]:
    """The header names that the macros in `texts` could make, and whether each is quoted. It errs towards more."""
    lines = [os.fsdecode(line) for text in texts for line in _MACRO_LINE.findall(_CONTINUATION.sub(b"", text))]
    values: dict[str, list[str]] = {}
    names = set()
    for line in lines:
        if simple := _SIMPLE_MACRO.fullmatch(line):
            values.setdefault(simple[1], []).append(simple[2])
            names |= {(simple[2], True)} if "." in simple[2] else set()
        names |= {(quoted or angled or bare, not angled) for quoted, angled, bare in _NAME.findall(line)}
    found = set()
    for name, quoted in names:
        spellings = [""]
        for word in re.split(r"(\w+)", name):
            choices = [word, *values.get(word, ())[:_EXPANSIONS]]
            spellings = [start + choice for start in spellings for choice in choices][:_EXPANSIONS]
        found |= {(spelling, quoted) for spelling in spellings if "\0" not in spelling}
    return found
