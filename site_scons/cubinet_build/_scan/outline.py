"""Reads a project's kernel templates from its preprocessed text. No compiler output has their parameters' names."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from typing import NamedTuple

from cubinet.base import digest
from cubinet.cxx import tokens

_MARK = re.compile(r'\n# (\d+) "([^\n]*)"([ \d]*)(?=\n)')
_STAGED = re.compile(r"\d+/")  # how the names of a snapshot's files start
_STRUCTURE = re.compile(
    r"""R"([^\s()\\]{0,16})\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<![\da-fA-F])'(?:\\.|[^'\\\n])+'"""
    r"|\{[\w\s]*\}(?=\s*[>,&|.?=])"  # no body, but a value, as in `enable_if_t<is_integral<T>{}>`
    r"|[{}();]",
    re.DOTALL,
)
_NAMESPACE = re.compile(
    r'\bnamespace\b((?:\s+|\w+|::)*?)\s*(?:__attribute__\s*\(\(.*\)\)\s*)?\Z|\bextern\s*"C\+*"\s*\Z'
)
_GLOBAL = re.compile(r"__attribute__\s*\(\(global\)\)")
_MAKES_KERNELS = re.compile(rf"{_GLOBAL.pattern}|^\s*template\b\s*[^<\s]")  # or instantiates some
_ENUM = re.compile(r"\s*(?:typedef\s+)?enum\s+(class\s+|struct\s+)?(\w+)\s*(?::[\w\s:]+)?")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_ATTRIBUTES = {"__attribute__", "__declspec", "alignas", "requires"}
_QUALIFIERS = {"const", "volatile", "typename", "struct", "enum", "::"}
_RESTRICT = {"__restrict__", "__restrict"}
_TYPE_WORDS = {"int", "long", "short", "char", "unsigned", "signed", "double", "float", "bool", "class", "auto"}


class Parameter(NamedTuple):
    """One of a template's, or of a function's."""

    name: str  # empty if it has none
    type: tuple[str, ...]  # as tokens
    has_default: bool

    @property
    def is_pack(self) -> bool:
        return self.type[-1:] == ("...",)


class Declaration(NamedTuple):
    """A `__global__` function's."""

    function: str  # qualified, without anonymous namespaces
    template: tuple[Parameter, ...] | None  # empty for an explicit specialisation
    parameters: tuple[Parameter, ...]
    file: str  # its name in the snapshot
    lines: range
    is_definition: bool


class Outline:
    """The `declarations` in a snapshot's own files.

    Its `shape` is a digest of what can add or remove a kernel: outside all bodies, the source's statements, and its
    headers' kernels and explicit instantiations.
    """

    def __init__(self, preprocessed: str) -> None:
        self._starts: list[int] = []
        self._places: list[tuple[str, int]] = []
        pieces, size, parts = [], 0, _MARK.split("\n" + preprocessed)
        self._files: dict[str, list[str]] = {}
        mains: set[str] = set()
        including = [""]  # followed by the marks' flags, since #line can give a file any name
        for line, name, flags, text in zip(*(parts[at::4] for at in range(1, 5)), strict=True):
            if "1" in flags:
                including.append(name)
            elif "2" in flags and len(including) > 1:
                including.pop()
            if _STAGED.match(file := including[-1]):
                pieces.append(piece := re.sub(r"\n[ \t]*#[^\n]*", "\n", text))
                mains.update([file] * (len(including) == 2))
                self._starts.append(size)
                self._places.append((file, int(line) - 1))
                self._files.setdefault(file, []).append(piece)
                size += len(piece)
        self._text = "".join(pieces)
        self.has_assembly = bool(re.search(r"\b(?:asm|__asm|__asm__|ptx)\b", self._text))
        self.declarations: list[Declaration] = []
        self.enumerators: dict[str, str] = {}  # by the cast that gives each, as in `(ns::Op)4`
        heads = []
        for scope, start, end in self._statements():
            head = self._text[start:end]
            if _MAKES_KERNELS.search(head) or self._places[bisect.bisect_right(self._starts, end) - 1][0] in mains:
                heads.append(head)
            if _GLOBAL.search(head) and (found := self._declaration(scope, start, end)):
                self.declarations.append(found)
            elif self._text[end] == "{" and (enum := _ENUM.fullmatch(head)):
                path = [*filter(None, scope), enum[2]]
                for name, value in _enumerators(self._text[end : self._text.find("}", end) + 1]):
                    owner = path if enum[1] else path[:-1]
                    self.enumerators.setdefault(f"({'::'.join(path)}){value}", "::".join([*owner, name]))
        self.shape = _digest(heads)
        # Libraries put their version and the target in these.
        inline = set(re.findall(r"\binline namespace (\w+)", preprocessed))
        own = set(re.findall(r"\binline namespace (?!\w*_SM_)(\w+)", self._text))
        self.hidden_namespaces = frozenset({*(inline - own), "_NV_ANON_NAMESPACE"})

    def position(self, declaration: Declaration) -> tuple[int, int]:
        """Sorts files in the order that they are included, and then by line."""
        return list(self._files).index(declaration.file), declaration.lines.start

    def content(self, file: str) -> str:
        """A digest of what is left of `file` after preprocessing."""
        return _digest(self._files[file])

    def _statements(self) -> Iterator[tuple[list[str], int, int]]:
        """Each statement of a namespace up to its `;` or body, with that namespace."""
        scope: list[str] = []
        start = depth = 0
        for match in _STRUCTURE.finditer(self._text):
            mark, at = match[0], match.start()
            if mark == "{" and not depth and (opened := _NAMESPACE.search(self._text, start, at)):
                scope.append(re.sub(r"\binline\b|\s", "", opened[1] or ""))
            elif mark == "}" and not depth:
                del scope[-1:]
            elif mark in ("{", ";") and not depth:
                yield scope, start, at
                depth += mark == "{"
            else:
                depth = max(0, depth + (mark in "({") - (mark in ")}"))
                if depth or mark != "}":
                    continue
            start = at + 1

    def _place(self, at: int) -> tuple[str, int]:
        piece = bisect.bisect_right(self._starts, at) - 1
        file, line = self._places[piece]
        return file, line + self._text.count("\n", self._starts[piece], at)

    def _declaration(self, scope: list[str], start: int, end: int) -> Declaration | None:
        head = self._text[start:end]
        groups = list(_without_attributes(split_groups(tokens(head))))
        template = None
        if groups[:1] == [["template"]] and groups[1:] and groups[1][0] == "<":
            template = _parameters(groups[1])
        elif ["template"] in groups:  # an explicit instantiation
            return None
        follows_name = [re.fullmatch(r"<|(?!decltype$|sizeof$)[\w$]+", group[0]) for group in groups]
        after = next((at for at, group in enumerate(groups) if at and group[0] == "(" and follows_name[at - 1]), None)
        if after is None:
            return None
        words = [group[0] for group in groups[:after] if group[0] != "<"]
        name = words.pop()
        while words[-1:] == ["::"] and words[-2:-1] != ["void"]:
            name = f"{words[-2]}::{name}"
            del words[-2:]
        file, last = self._place(end)
        first = self._place(end - len(head.lstrip()))[1]
        function = "::".join([*filter(None, scope), name])
        parameters = _parameters(groups[after])
        return Declaration(function, template, parameters, file, range(first, last + 1), self._text[end] == "{")


def _enumerators(body: str) -> Iterator[tuple[str, int]]:
    """Those whose value is plain to see."""
    value: int | None = -1
    for name, *rest in split_list(tokens(body)):
        if ["="] in rest:
            literal = re.fullmatch(r"=(-?(?:0x[\da-f]+|[1-9]\d*|0))[ul]*", "".join(map("".join, rest)).lower())
            value = int(literal[1], 0) if literal else None
        elif value is not None:
            value += 1
        if value is not None:
            yield name[0], value


def _digest(texts: list[str]) -> str:
    return digest(" ".join(" ".join(texts).split()).encode("utf-8", "replace"))


def split_groups(words: list[str]) -> Iterator[list[str]]:
    """Each outermost token, or bracket with all that it holds. Inside other brackets, `<` and `>` may be operators."""
    group: list[str] = []
    waiting: list[str] = []
    for at, word in enumerate(words):
        group.append(word)
        if waiting[-1:] == [word]:
            waiting.pop()
        elif word in _CLOSERS and (word != "<" or (waiting[-1:] in ([], [">"]) and _opens(words, at))):
            waiting.append(_CLOSERS[word])
        if not waiting:
            yield group
            group = []
    yield from ([word] for word in group)


def _opens(words: list[str], at: int) -> bool:
    """Whether a `<` starts template arguments. It compares if it follows a value, or a parameter declared before."""
    before = words[at - 1] if at else ""
    declared = any(word in _TYPE_WORDS - {"class"} and words[n + 1] == before for n, word in enumerate(words[: at - 1]))
    return not at or (before.isidentifier() and not declared)


def split_list(group: list[str]) -> list[list[list[str]]]:
    """The groups of each item of a bracketed list."""
    items: list[list[list[str]]] = [[]]
    for one in split_groups(group[1:-1]):
        if one == [","]:
            items.append([])
        else:
            items[-1].append(one)
    return [] if items in ([[]], [[["void"]]]) and group[0] == "(" else list(filter(None, items))


def _without_attributes(groups: Iterator[list[str]]) -> Iterator[list[str]]:
    last = [""]
    for group in groups:
        if not (group[0] in _ATTRIBUTES or (last[0] in _ATTRIBUTES and group[0] == "(") or group[:2] == ["[", "["]):
            yield group
        last = group


def _parameters(group: list[str]) -> tuple[Parameter, ...]:
    return tuple(_parameter(list(_without_attributes(iter(item)))) for item in split_list(group))


def _parameter(groups: list[list[str]]) -> Parameter:
    has_default = ["="] in groups
    groups = [group for group in groups[: groups.index(["="]) if has_default else None] if group[0] not in _RESTRICT]
    words = [word for group in groups for word in group]
    at, end = len(words) - 1, len(words)
    for group in reversed(groups):  # the name comes last, but for `x[4]` and `(*f)(int)`
        end -= len(group)
        if group[0] == "[":
            at = end - 1
        elif group[0] == "(" and group[1] in ("*", "&") and len(group) > 3:
            at = end + len(group) - 2
        elif group[0] != "(":
            break
    before = [word for word in words[:at] if word not in _QUALIFIERS or words[:at] == ["typename"]]
    if before and words[at].isidentifier() and words[at] not in _TYPE_WORDS | _QUALIFIERS and words[at - 1] != "::":
        return Parameter(words[at], (*words[:at], *words[at + 1 :]), has_default)
    return Parameter("", tuple(words), has_default)
