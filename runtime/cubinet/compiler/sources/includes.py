"""Reads the headers that a file names, whatever conditions surround them.

A *query* is a `__has_include`. Every repeat in the patterns is bounded, so that no input makes a scan quadratic.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...base import regex

_SPACE = rb"[ \t\f\v]{0,512}"
_COMMENT = rb"/\*[^*]{0,512}(?:\*{1,99}[^*/][^*]{0,512}){0,4}\*{1,99}/"
_GAP = _SPACE + rb"(?:" + _COMMENT + _SPACE + rb"){0,4}"  # what may stand between two tokens of a directive
_HEADER = rb"""("[^"\n]{1,4096}"|<[^>\n]{1,4096}>)"""  # `"a.h"` or `<a.h>`
_NO_HEADER = rb"(?!" + _GAP + _HEADER + rb")"
_CONTINUATION = regex.lazy(rb"\\[ \t]*\n")

# In these three, group 1 tells the `_next` form, and group 2 is the header.
_DIRECTIVE = regex.lazy(rb"#" + _GAP + rb"(?:include(_next)?|import)" + _GAP + _HEADER)
_QUERY = regex.lazy(rb"__has_include(_next)?" + _GAP + rb"\(" + _GAP + _HEADER)
_WRAPPED_QUERY = regex.lazy(rb"HAS_INCLUDE(_NEXT)?" + _GAP + rb"\(" + _GAP + _HEADER)  # `LIB_HAS_INCLUDE(<a.h>`

_COMPUTED_DIRECTIVE = regex.lazy(rb"#" + _GAP + rb"(?:include(?:_next)?|import)\b" + _NO_HEADER)  # `#include NAME`
_COMPUTED_QUERIES = [
    regex.lazy(rb"__has_include(?:_next)?" + _GAP + rb"\(" + _NO_HEADER),  # `__has_include(NAME`
    regex.lazy(rb"HAS_INCLUDE(?:_NEXT)?" + _GAP + rb"\(" + _NO_HEADER),  # `LIB_HAS_INCLUDE(NAME`
    regex.lazy(rb"define\b.{0,512}__has_include"),  # `define HAS __has_include`
]

# A directive in which a macro could make a header's name, without its `#`.
_MACRO_LINE = regex.lazy(rb"(?m)^" + _SPACE + rb"#" + _GAP + rb"((?:define|if|elif|include(?=\s+[\w/]))\b.*)")
_IF_OR_DEFINE = regex.lazy(r"(?:define\s+(?P<macro>\w+)|if|elif)(?P<rest>.*)", re.DOTALL)
_WRAPPED_CALL = regex.lazy(rb"\b\w{0,64}" + _WRAPPED_QUERY.pattern)
_MACRO_IN_ANGLES = regex.lazy(rb"<[^<>]{0,255}(?:\(|\b[A-Z_][A-Z_\d]{0,99}\b)")  # `<NAME.h>`, `<f(x)>`
_DEFINED = regex.lazy(r"\bdefined\b\s{0,99}(?:\(\s{0,99}\w+\s{0,99}\)|\w+)")
_SIMPLE_MACRO = regex.lazy(r"define\s+(\w+)\s+([\w./+-]+)\s*")  # `define FOLDER lib/v2`
_FUNCTION_MACRO = regex.lazy(r"define\s+(\w+)\(([\w\s,]*)\)(.{0,512})")  # `define TEXT(x) #x`
_INNERMOST_CALL = regex.lazy(r"\b(\w{1,255})\(([^()]{0,255})\)")  # `TEXT(a.h)`
_STRINGIZED = regex.lazy(r"(?<!#)# ?(\w+)")  # `#x`
_PASTING = regex.lazy(r" ?## ?")
_FLOAT_LITERAL = regex.lazy(r"[+-]?\d*\.\d*(?:[eE][+-]?\d+)?[fF]?")  # `1.5f`, which has a dot but is no file
# What could be a header's name: `"a.h"`, `<a.h>`, or a macro's argument, as in `(a.h)`.
_POSSIBLE_NAME = regex.lazy(r'"([^"\n]{1,255})"|<([\w./+-]{1,255})>|[(,]\s?([\w/+-]{1,255}\.\w{1,9})(?=\s?[,)])')

_LOOK_BEHIND = 4096  # bytes before a `#`, in which to find the start of its line
_SPELLINGS_LIMIT = 64  # of one name
_NESTING_LIMIT = 6  # of calls of macros
_LINE_LIMIT = 1024  # characters of a line whose macros are expanded


class Include(NamedTuple):
    """An `#include`, or a query."""

    spelled: str
    quoted: bool
    is_next: bool = False  # it is an `#include_next` or a `__has_include_next`
    is_query: bool = False


class ComputedQueries(NamedTuple):
    """The conditions in which a macro gives the name of a query, or stands for a query."""

    conditions: list[str]  # each without its `#if`
    words: set[str]  # all that they use, directly or through the macros of the same texts
    needs_preprocessor: bool  # a macro pastes, or takes any number of arguments, so `macro_names` may miss a name


class _FunctionMacro(NamedTuple):
    """The definition of a macro that takes arguments."""

    name: str
    parameters: list[str]
    body: str


def includes(text: bytes, wrapped: bool = False) -> Iterator[Include]:
    """Yield each header that `text` names. With `wrapped`, a macro such as `LIB_HAS_INCLUDE` counts as a query."""
    text = _normalised(text)
    directives = [match for match in _DIRECTIVE.finditer(text) if _starts_line(text, match.start())]
    queries = list(_QUERY.finditer(text)) if b"__has_include" in text else []
    if wrapped and b"HAS_INCLUDE" in text:
        queries += _WRAPPED_QUERY.finditer(text)
    for matches, is_query in (directives, False), (queries, True):
        for match in matches:
            next_suffix, header = match.groups()
            if b"\0" not in header:
                name = os.fsdecode(header[1:-1])
                yield Include(name, header.startswith(b'"'), bool(next_suffix), is_query)


def computes_include(text: bytes) -> bool:
    """Tell whether a macro gives the name of an `#include` in `text`."""
    return bool(_COMPUTED_DIRECTIVE.search(_normalised(text)))


def computes_query(text: bytes) -> bool:
    """Tell whether a macro gives the name of a query in `text`."""
    text = _normalised(text)
    return any(pattern.search(text) for pattern in _COMPUTED_QUERIES)


def computed_queries(texts: Sequence[bytes]) -> ComputedQueries:
    """Return the conditions in `texts` whose queries only a preprocessor can read."""
    if not any(computes_query(text) for text in texts if b"__has_include" in text or b"HAS_INCLUDE" in text):
        return ComputedQueries([], set(), needs_preprocessor=False)
    definitions: dict[str, list[str]] = {}
    conditions = set()
    for text in texts:
        for line in _MACRO_LINE.findall(_normalised(text)):
            directive = _IF_OR_DEFINE.fullmatch(os.fsdecode(_without_plain_queries(line)))
            if directive and directive["macro"]:
                definitions.setdefault(directive["macro"], []).append(directive["rest"])
            elif directive:
                conditions.add(_DEFINED.sub("0", directive["rest"]).strip())

    asking = []
    words: set[str] = set()
    for condition in sorted(conditions):
        used = _words_behind(condition, definitions)
        if any(word.startswith("__has_include") or "HAS_INCLUDE" in word for word in used - definitions.keys()):
            asking.append(condition)
            words |= used
    bodies = [body for word in words for body in definitions.get(word, ())]
    return ComputedQueries(asking, words, needs_preprocessor=any("##" in body or "..." in body for body in bodies))


def _without_plain_queries(line: bytes) -> bytes:
    """Return a directive without the queries that write their names out."""
    if line.startswith(b"define") and _MACRO_IN_ANGLES.search(line):  # in a definition, those are expanded
        return line
    return _WRAPPED_CALL.sub(b"(0", _QUERY.sub(b"(0", line))


def _words_behind(text: str, definitions: dict[str, list[str]]) -> set[str]:
    """Return the words of `text`, and of every definition that they lead to."""
    words = set()
    unread = [text]
    while unread:
        for word in re.findall(r"\w+", unread.pop()):
            if word not in words:
                words.add(word)
                unread += definitions.get(word, ())
    return words


def _normalised(text: bytes) -> bytes:
    """Return `text` with its continued lines joined, and with `#` for the digraph and the trigraph that mean it."""
    # A search for one byte is many times faster than one for several.
    if b"\\" in text:
        text = _CONTINUATION.sub(b"", text)
    if b"%" in text:
        text = text.replace(b"%:", b"#")
    if b"?" in text:
        text = text.replace(b"??=", b"#")
    return text


def _starts_line(text: bytes, position: int) -> bool:
    """Tell whether only spaces, or the end of a comment, precede `position` on its line."""
    before = text[max(0, position - _LOOK_BEHIND) : position].rpartition(b"\n")[2].strip()
    return not before or before.endswith(b"*/")


def macro_names(texts: Iterable[bytes]) -> set[tuple[str, bool]]:
    """Return the header names that the macros in `texts` could make, and whether each is quoted.

    This is a guess, not a preprocessor, and it errs towards more names.
    """
    lines = [os.fsdecode(line) for text in texts for line in _MACRO_LINE.findall(_normalised(text))]
    values: dict[str, list[str]] = {}  # of each simple macro, from all its definitions
    candidates = set()
    for line in [*lines, *_expanded_lines(lines)]:
        simple = _SIMPLE_MACRO.fullmatch(line)
        if simple:
            macro, value = simple.groups()
            values.setdefault(macro, []).append(value)
            if "." in value and not _FLOAT_LITERAL.fullmatch(value):
                candidates.add((value, True))
        for in_quotes, in_angles, bare in _POSSIBLE_NAME.findall(line):
            candidates.add((in_quotes or in_angles or bare, not in_angles))
    names: set[tuple[str, bool]] = set()
    for candidate, quoted in candidates:
        names.update((name, quoted) for name in _spellings(candidate, values) if "\0" not in name)
    return names


def _spellings(name: str, values: dict[str, list[str]]) -> list[str]:
    """Return `name`, and what it becomes when some of its words are replaced by their `values` as macros."""
    spellings = [""]
    for word in re.split(r"(\w+)", name):
        choices = [word, *values.get(word, ())[:_SPELLINGS_LIMIT]]
        spellings = [start + choice for start in spellings for choice in choices][:_SPELLINGS_LIMIT]
    return spellings


def _expanded_lines(lines: list[str]) -> Iterator[str]:
    """Yield what each line becomes, step by step, as the macros that `lines` define are expanded in it."""
    definitions = {}
    for line in lines:
        match = _FUNCTION_MACRO.fullmatch(line)
        if match:
            name, parameters, body = match.groups()
            definitions[line] = _FunctionMacro(name, re.findall(r"\w+", parameters), body.strip())
    # A macro often has a second definition, for other compilers, so both the last and the first are tried.
    last_definitions = {macro.name: macro for macro in definitions.values()}
    first_definitions = {macro.name: macro for macro in reversed(definitions.values())}
    other_lines = set(lines).difference(definitions)
    for macros in last_definitions, first_definitions:
        for line in other_lines:
            yield from _expansion_steps(line, macros)


def _expansion_steps(line: str, macros: dict[str, _FunctionMacro]) -> Iterator[str]:
    """Yield `line` after each round of expanding its innermost calls of `macros`."""

    def expand(call: re.Match[str]) -> str:
        """Return what one call expands to, or the call itself if it is of no known macro."""
        name, arguments = call.groups()
        if name not in macros:
            return call[0]
        return _substitute(macros[name], arguments.split(","))

    for _ in range(_NESTING_LIMIT):
        if len(line) > _LINE_LIMIT:
            return
        expanded = _INNERMOST_CALL.sub(expand, line)
        if expanded == line:
            return
        line = expanded
        yield line[:_LINE_LIMIT]


def _substitute(macro: _FunctionMacro, arguments: list[str]) -> str:
    """Return the body of `macro` for these `arguments`, with its `#` and `##` applied."""
    values = {name: argument.strip() for name, argument in zip(macro.parameters, arguments, strict=False)}
    body = _STRINGIZED.sub(r'"\1"', macro.body)
    body = re.sub(r"\w+", lambda word: values.get(word[0], word[0]), body)
    return _PASTING.sub("", body)
