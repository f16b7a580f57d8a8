"""Finds the names of a function's parameters and template parameters in its source. No compiler output has them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .expressions import bare_name
from .tokens import tokens

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/|\n[ \t]*#[^\n]*", re.DOTALL)  # or a directive; ^ is far slower than \n
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__", "typename", "struct", "enum"}
# What comes before the name in a declaration, and not in a call.
_NO_RESULT = r"\bvoid\b.*[\s):]\Z"
_WORD = r"\b(?!(return|else|case|throw|new|do|if|for|while|switch|constexpr)\b)\w+"
_MACRO = rf"{_WORD}\s*\((?:[^()]|\([^()]*\))*\)"  # or a decltype, or an attribute
_ANY_RESULT = rf"{_NO_RESULT}|({_WORD}|{_MACRO}|[\w)]\s?>[\s>]*)\s+(\w+(<[^<>]*>)?::)*\Z"
_OPENING = re.compile(rb"\s*\(")
_BODY = re.compile(r"[^;{}]*\{")
_OPERATORS = {"+", "-", "/", "%", ".", "->", "?", "<<"}  # which show that this is a call's argument
_TYPE_WORDS = {"int", "long", "short", "char", "unsigned", "signed", "double", "float", "bool"}


class Declaration(NamedTuple):
    """What may be a declaration of the function."""

    names: list[str | None] | None  # None if a pack hides how many there are
    template: list[str | None] | None  # of its template parameters
    is_kernel: bool
    preferred: bool  # it is a launcher's definition, whose names may differ from its header's
    place: tuple[bytes, int]  # its file's bytes, and where its name is


def find_declarations(sources: Iterable[bytes], function: str, launcher: bool) -> list[Declaration]:
    """Those that are marked as the kind of function that is wanted, else all."""
    name = bare_name(function)
    found = []
    for content, start, end in _calls(sources, name) if name.isascii() and name.isidentifier() else ():
        head = re.split("[;{}]", _text(_before(content, start)))[-1]
        if re.search(_ANY_RESULT if launcher else _NO_RESULT, head[-400:], re.DOTALL):
            template = re.search(r"\btemplate\s*<", head)
            parameters = _names(head[template.end() :], True) if template else None
            tail = _text(content[end : end + 8192])
            defines = launcher and bool(_BODY.match(tail))
            found.append(Declaration(_names(tail), parameters, "global" in head.lower(), defines, (content, start)))
    return [one for one in found if one.is_kernel != launcher] or found


def _before(content: bytes, at: int) -> bytes:
    """As much as a declaration's start may need, without the rest of a comment that began earlier."""
    if at <= 4000:
        return content[:at]
    text = content[at - 4000 : at].split(b"\n", 1)[-1]
    rest, closes, after = text.partition(b"*/")
    return after if closes and b"/*" not in rest else text


def are_kernels(found: list[Declaration]) -> bool:
    return bool(found) and all(one.is_kernel for one in found)


def template_parameters(sources: Iterable[bytes], function: str, launcher: bool) -> list[list[str | None]]:
    """Those of each declaration. Where they differ, those in the function's own namespace count, if any are."""
    found = [one for one in find_declarations(sources, function, launcher) if one.template]
    if any(one.template != found[0].template for one in found):
        wanted = function.removeprefix("::").split("::")[:-1]
        found = [one for one in found if _namespace(*one.place) == wanted] or found
    return [one.template for one in found if one.template]


def _namespace(content: bytes, at: int) -> list[str]:
    """The names of the namespaces and classes that are open at a place, as far as its own file shows."""
    stack: list[str] = []
    opening = r"(\binline\s+)?\b(?:namespace|struct|class)\s+([\w:]+)\s*\{|(\{)|\}"
    for match in re.finditer(opening, _text(content[:at])):
        if match[0] == "}":
            del stack[-1:]
        else:
            stack.append("" if match[1] or match[3] else match[2])
    return [part for name in stack if name for part in name.split("::")]


def _calls(sources: Iterable[bytes], name: str) -> Iterator[tuple[bytes, int, int]]:
    """Each place where `name` is followed by `(`: the file's bytes, and where that starts and ends."""
    word = name.encode()
    for content in sources:
        start = -1
        while (start := content.find(word, start + 1)) >= 0:
            opening = _OPENING.match(content, start + len(word))
            if opening and not re.match(rb"\w", content[start - 1 : start]):
                yield content, start, opening.end()


def agreed_names(candidates: list[Declaration], count: int) -> list[str | None]:
    """The names on which all declarations with `count` parameters agree. No name beats a wrong one."""
    fitting = [(one.names, one.preferred) for one in candidates if one.names is not None and len(one.names) == count]
    choices = [
        ({names[at] for names, preferred in fitting if preferred} - {None})
        or ({names[at] for names, _ in fitting} - {None})
        for at in range(count)
    ]
    return [choice.pop() if len(choice) == 1 else None for choice in choices]


def _text(data: bytes) -> str:
    return _COMMENT.sub(" ", "\n" + data.decode("utf-8", "replace"))


def _names(text: str, is_template: bool = False, compares: bool = False) -> list[str | None] | None:
    """Parses up to the closing bracket. A function's pack has no one name for each of its parameters.

    With `compares`, a `<` or `>` in a default value is an operator. That is tried if the brackets do not match without.
    """
    params: list[list[str]] = [[]]
    depth = 0
    for token in (token for line in text.split("\n") for token in tokens(line)):  # most of `text` is never read
        if token == "..." and not is_template:
            return None
        if token == ";" and not is_template:
            break
        if token in ("<", ">") and compares and "=" in params[-1]:
            continue
        if token in (")", "]", "}", ">"):
            depth -= 1
            if depth < 0:
                if not is_template and token != ")":
                    break
                return [] if params in ([[]], [["void"]]) else [_name(words) for words in params]
        elif token in ("(", "[", "{", "<"):
            depth += 1
        elif not depth and token == ",":
            params.append([])
        elif not depth and (token not in _QUALIFIERS or (is_template and token == "typename")):
            params[-1].append(token)
    return None if is_template or compares else _names(text, compares=True)


def _name(words: list[str]) -> str | None:
    words = words[: words.index("=")] if "=" in words else words
    named = len(words) > 1 and words[-1].isidentifier() and words[-1] not in _TYPE_WORDS and words[-2] != "::"
    return words[-1] if named and _OPERATORS.isdisjoint(words) else None
