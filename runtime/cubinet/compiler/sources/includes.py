"""Reads the headers that a file names, whatever conditions surround them."""

from __future__ import annotations

import functools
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
_NO_HEADER = rb"(?!" + _GAP + _HEADER + rb")"
_COMPUTED_DIRECTIVE = re.compile(rb"#" + _GAP + rb"(?:include(?:_next)?|import)\b" + _NO_HEADER)
_COMPUTED_QUERIES = [
    re.compile(rb"__has_include(?:_next)?" + _GAP + rb"\(" + _NO_HEADER),
    re.compile(rb"HAS_INCLUDE(?:_NEXT)?" + _GAP + rb"\(" + _NO_HEADER),
    re.compile(rb"define\b.{0,512}__has_include"),
]
_MACRO_LINE = re.compile(rb"(?m)^" + _SPACE + rb"#" + _GAP + rb"((?:define|if|elif|include(?=\s+[\w/]))\b.*)")
_SIMPLE_MACRO = re.compile(r"define\s+(\w+)\s+([\w./+-]+)\s*")
_REAL = re.compile(r"[+-]?\d*\.\d*(?:[eE][+-]?\d+)?[fF]?")
_FUNCTION_MACRO = re.compile(r"define\s+(\w+)\(([\w\s,]*)\)(.{0,512})")
_CALL = re.compile(r"\b(\w{1,255})\(([^()]{0,255})\)")
_NAME = re.compile(r'"([^"\n]{1,255})"|<([\w./+-]{1,255})>|[(,]\s?([\w/+-]{1,255}\.\w{1,9})(?=\s?[,)])')
_CONTINUATION = re.compile(rb"\\[ \t]*\n")
_EXPANSIONS = 64  # of one name
_NESTING = 6  # of calls of macros


class Include(NamedTuple):
    """An `#include`, or a query: a `__has_include`."""

    spelled: str
    quoted: bool
    is_next: bool
    is_query: bool


def _plain(text: bytes) -> bytes:
    """With continued lines joined, and each way to write `#` as that."""
    return _CONTINUATION.sub(b"", text).replace(b"%:", b"#").replace(b"??=", b"#")


def includes(text: bytes, wrapped: bool = False) -> Iterator[Include]:
    """Each header that `text` names. With `wrapped`, also by a macro such as `LIB_HAS_INCLUDE`."""
    text = _plain(text)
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
    return bool(_COMPUTED_DIRECTIVE.search(_plain(text)))


def computes_query(text: bytes) -> bool:
    """Whether a macro gives the name of a `__has_include`."""
    text = _plain(text)
    return any(pattern.search(text) for pattern in _COMPUTED_QUERIES)


def macro_names(texts: Iterable[bytes]) -> set[tuple[str, bool]]:
    """The header names that the macros in `texts` could make, and whether each is quoted. It errs towards more."""
    lines = [os.fsdecode(line) for text in texts for line in _MACRO_LINE.findall(_plain(text))]
    values: dict[str, list[str]] = {}
    names = set()
    for line in *lines, *_expansions(lines):
        if simple := _SIMPLE_MACRO.fullmatch(line):
            values.setdefault(simple[1], []).append(simple[2])
            names |= {(simple[2], True)} if "." in simple[2] and not _REAL.fullmatch(simple[2]) else set()
        names |= {(quoted or angled or bare, not angled) for quoted, angled, bare in _NAME.findall(line)}
    found = set()
    for name, quoted in names:
        spellings = [""]
        for word in re.split(r"(\w+)", name):
            choices = [word, *values.get(word, ())[:_EXPANSIONS]]
            spellings = [start + choice for start in spellings for choice in choices][:_EXPANSIONS]
        found |= {(spelling, quoted) for spelling in spellings if "\0" not in spelling}
    return found


def _expansions(lines: list[str]) -> Iterator[str]:
    """What each line becomes, step by step, as its innermost calls of macros are replaced."""
    definitions = {line: match for line in lines if (match := _FUNCTION_MACRO.fullmatch(line))}

    def replace(macros: dict[str, re.Match[str]], call: re.Match[str]) -> str:
        if not (macro := macros.get(call[1])):
            return call[0]
        given = dict(zip(re.findall(r"\w+", macro[2]), map(str.strip, call[2].split(",")), strict=False))
        body = re.sub(r"(?<!#)# ?(\w+)", r'"\1"', macro[3].strip())
        return re.sub(r" ?## ?", "", re.sub(r"\w+", lambda word: given.get(word[0], word[0]), body))

    for order in list, reversed:  # a macro often has a second definition, for other compilers
        expand = functools.partial(replace, {match[1]: match for match in order(definitions.values())})
        for line in set(lines).difference(definitions):
            for _ in range(_NESTING):
                if len(line) > 1024 or line == (line := _CALL.sub(expand, line)):
                    break
                yield line[:1024]
