"""Reads YAML into nodes that know their line, and whose scalars are the text as typed.

PyYAML's own loader would turn `010`, `on` and `8.10` into other values, and has no limits.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

from cubinet.base import ManifestError, suggest

from .basis import read_manifest

DEPTH_LIMIT = 32
NODES_LIMIT = 2_000_000  # with aliases expanded; a long scalar counts once for each 32 characters

# Bytes that are not Unicode are Windows-1252, which covers Latin-1. Statistical detectors misread short UTF-8 files.
_AS_WINDOWS = "cubinet.cp1252"
codecs.register_error(_AS_WINDOWS, lambda at: (at.object[at.start : at.end].decode("cp1252", "replace"), at.end))  # type: ignore

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NAMES: dict[type, str] = {str: "a single value", list: "a list", dict: "a mapping"}


class Node:
    """`value` is a str, a list of nodes, or a dict from each key's text to its `Pair`."""

    __slots__ = ("file", "line", "plain", "tight", "value")

    def __init__(self, file: str, line: int, value: Any, plain: bool = False) -> None:
        self.file, self.line, self.value, self.plain = file, line, value, plain
        self.tight = False  # in a `[a,b]`, it is unquoted and follows an unquoted item with only a comma between

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, message: object) -> ManifestError:
        return ManifestError(f"{self.place}: {message}")

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in ("", "~", "null")

    def _expect(self, kind: type, what: str) -> Any:
        if not isinstance(self.value, kind):
            found = "nothing" if self.is_null else _NAMES[type(self.value)]
            hint = "; put C++ text with braces or brackets in quotes" if kind is str else ""
            raise self.error(f"{what} must be {_NAMES[kind]}, but is {found}{hint}")
        return self.value

    def text(self, what: str) -> str:
        """The scalar. Here and below, `what` names the node in an error."""
        return str(self._expect(str, what))

    def items(self) -> list[Node]:
        """A single value stands for a list of one."""
        return self.value if isinstance(self.value, list) else [] if self.is_null else [self]

    def pairs(self, what: str) -> list[Pair]:
        """The mapping's keys and values."""
        return [] if self.is_null else list(self._expect(dict, what).values())

    def fields(self, what: str, known: tuple[str, ...]) -> dict[str, Node]:
        """The mapping's values by key, without those that are null or whose key starts with `x-`."""
        found = {}
        for key, value in self.pairs(what):
            if key.value.startswith("x-"):
                continue
            if key.value not in known:
                raise key.error(f"unknown key '{key.value}' in {what}; {suggest(key.value, known)}")
            if not value.is_null:
                found[key.value] = value
        return found


class Pair(NamedTuple):
    key: Node
    value: Node


def decode_text(data: bytes) -> str:
    """Text as editors save it. YAML and JSON tell their encodings apart by the same rule."""
    return data.decode(json.detect_encoding(data), _AS_WINDOWS)


def load_yaml(path: str, file: str) -> Node:
    """`file` is what messages call `path`."""
    return parse_yaml(read_manifest(path, file), file)


def parse_yaml(data: bytes, file: str) -> Node:
    return _parse(decode_text(data).rstrip("\x1a"), file)


def _parse(text: str, file: str) -> Node:
    try:
        documents = [node for node in _Composer(text, file).documents() if not node.is_null]
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and can meet its own limit first
            error.problem = f"nesting is over the limit of {DEPTH_LIMIT} levels"
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        lines = [line for mark in marks for line in text.split("\n")[max(0, mark.line - 1) : mark.line + 1]]
        context = f" ({error.context} from line {marks[-1].line + 1})" if error.context else ""
        raise ManifestError(f"{file}:{marks[0].line + 1}: not YAML: {error.problem}{context}{_hint(lines)}") from None
    except (yaml.YAMLError, ValueError):
        control = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start()) + 1 if control else 1
        raise ManifestError(f"{file}:{line}: not YAML: it holds a control character or a bad escape") from None
    if not documents:
        raise ManifestError(f"{file}:1: the manifest is empty; `cubinet init` writes one to start from")
    if len(documents) > 1:
        raise documents[1].error("a manifest is one YAML document; remove the '---' or split the file")
    return documents[0]


def _hint(lines: list[str]) -> str:
    if any(re.match(r" *\t", line) for line in lines):
        return "; indent with spaces, not tabs"
    if any("\xa0" in line for line in lines):
        return "; the line has a no-break space, so retype its spaces"
    if any(line.startswith("```") for line in lines):
        return "; remove the Markdown fence"
    if any(re.search(r'"[^"]*\\', line) for line in lines):
        return "; inside double quotes a backslash is an escape, so use single quotes"
    return "; put C++ text in quotes" if any(re.search("[*&?<!]", line) for line in lines) else ""


class _Composer:
    def __init__(self, text: str, file: str) -> None:
        self._next: Callable[[], yaml.Event | None] = _Loader(text).get_event
        self._file = file
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._weight = 0

    def documents(self) -> Iterator[Node]:
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, 0)

    def _node(self, event: Any, depth: int) -> Node:
        node, before = Node(self._file, event.start_mark.line + 1, ""), self._weight
        kind = type(event)
        if kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise node.error(f"the alias *{event.anchor} has no anchor before it; put C++ text in quotes")
            aliased, weight = self._anchors[event.anchor]
            self._count(node, weight)
            return aliased
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise node.error(f"YAML reads '{event.tag}' as a tag, and manifests have none; put C++ text in quotes")
        if kind is yaml.ScalarEvent:
            node.value, node.plain = event.value, not event.style and event.tag is None
            self._count(node, 1 + (len(event.value) >> 5))
        else:
            if depth >= DEPTH_LIMIT:
                raise node.error(f"nesting is over the limit of {DEPTH_LIMIT} levels")
            self._count(node, 1)
            children, end = [], -2
            while not isinstance(child := self._next(), yaml.CollectionEndEvent):
                children.append(self._node(child, depth + 1))
                if event.flow_style and isinstance(child, yaml.ScalarEvent) and children[-1].plain:
                    marks: Any = child
                    children[-1].tight, end = marks.start_mark.index == end + 1, marks.end_mark.index
            is_mapping = kind is yaml.MappingStartEvent
            if event.flow_style:
                children = _rejoin(children, is_mapping)
            node.value = _mapping(children) if is_mapping else children
        if event.anchor:
            self._anchors[event.anchor] = node, self._weight - before
        return node

    def _count(self, node: Node, weight: int) -> None:
        self._weight += weight
        if self._weight > NODES_LIMIT:
            raise node.error(f"with its aliases expanded, the manifest is over the limit of {NODES_LIMIT:,} values")


def _mapping(children: list[Node]) -> dict[str, Pair]:
    own: dict[str, Pair] = {}
    merged: dict[str, Pair] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        name = key.text("a key")
        if name == "<<" and key.plain:
            for source in value.items():
                for pair in source.pairs("what '<<' merges"):
                    merged.setdefault(pair.key.value, pair)
        elif name in own:
            raise key.error(f"the key '{name}' is already on line {own[name].key.line}; remove or rename one")
        else:
            own[name] = Pair(key, value)
    return merged | own if merged else own


def _open_brackets(node: Node) -> int:
    if not node.plain or node.value.isalnum():
        return 0
    text = re.sub(r"<<|<=|->|>=", "", node.value)
    inner = re.sub(r"\([^()]*\)", "", text)
    return inner.count("<") + inner.count("(") - inner.count(">") - inner.count(")")


def _rejoin(children: list[Node], is_mapping: bool) -> list[Node]:
    """Mends `[Pair<int,float>, int]` and `{T: Pair<int,float>}`, which YAML splits at every comma.

    In a mapping, the stray pieces are keys without values.
    """
    step = 2 if is_mapping else 1
    joined, at = [], 0
    while at < len(children):
        node, end = children[at], at + 1
        if at % step == step - 1 and (depth := _open_brackets(node)) > 0:
            pieces = [node.value]
            while depth > 0 and end < len(children) and len(pieces) < 256 and children[end].plain:
                if is_mapping and not (children[end + 1].plain and children[end + 1].value == ""):
                    break
                pieces.append(children[end].value)
                depth += _open_brackets(children[end])
                end += step
            if depth:
                raise node.error(f"the brackets in '{node.value}' do not close before a comma; put the value in quotes")
            node = Node(node.file, node.line, ",".join(pieces))
        joined.append(node)
        at = end
    return joined
