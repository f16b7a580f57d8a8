"""Reads YAML into nodes whose scalars are the text as typed.

PyYAML's own loader would turn `010`, `on` and `8.10` into other values, and has no limits. Only its parser is used.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from cubinet.base import ManifestError, regex

from .basis import read_manifest
from .nodes import Node, Pair

DEPTH_LIMIT = 32
NODES_LIMIT = 2_000_000  # with aliases expanded
_CHARACTERS_PER_NODE = 32  # a long scalar counts as several nodes
_PIECES_LIMIT = 256  # of one value that YAML has split at its commas

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # libyaml's, if PyYAML was built with it
_DOS_END_OF_FILE = "\x1a"
_CONTROL_CHARACTER = regex.lazy("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")  # which YAML forbids
_OPERATOR_WITH_ANGLE = regex.lazy(r"<<|<=|->|>=")
_IN_PARENTHESES = regex.lazy(r"\([^()]*\)")  # where a `<` may be a comparison

# What a line with a syntax error may hold, and the hint for that. The first that matches is given.
_SYNTAX_HINTS = {
    r"^ *\t": "indent with spaces, not tabs",
    "\xa0": "the line has a no-break space, so retype its spaces",
    "^```": "remove the Markdown fence",
    r'"[^"]*\\': "inside double quotes a backslash is an escape, so use single quotes",
    "[*&?<!]": "put C++ text in quotes",
}


def _decode_as_windows(error: UnicodeError) -> tuple[str, int]:
    """Take bytes that are not Unicode for Windows-1252, which covers Latin-1.

    A statistical detector of encodings would misread short UTF-8 files.
    """
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


_AS_WINDOWS = "cubinet.cp1252"
codecs.register_error(_AS_WINDOWS, _decode_as_windows)


def decode_text(data: bytes) -> str:
    """Decode text as editors save it. YAML and JSON tell their encodings apart by the same rule."""
    return data.decode(json.detect_encoding(data), _AS_WINDOWS)


def load_yaml(path: str, file: str) -> Node:
    """Read the one document at `path`, which messages call `file`. Raise `ManifestError`."""
    return parse_yaml(read_manifest(path, file), file)


def parse_yaml(data: bytes, file: str) -> Node:
    """Parse the one document in `data`, which messages call `file`. Raise `ManifestError`."""
    text = decode_text(data).rstrip(_DOS_END_OF_FILE)
    try:
        documents = [node for node in _Composer(text, file).documents() if not node.is_null]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except (yaml.YAMLError, ValueError):  # these have no line
        control = _CONTROL_CHARACTER.search(text)
        line = text.count("\n", 0, control.start()) + 1 if control else 1
        raise ManifestError(f"{file}:{line}: not YAML: it holds a control character or a bad escape") from None
    if not documents:
        raise ManifestError(f"{file}:1: the manifest is empty; `cubinet init` writes one to start from")
    if len(documents) > 1:
        raise documents[1].error("a manifest is one YAML document; remove the '---' or split the file")
    return documents[0]


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> ManifestError:
    """Turn PyYAML's `error` into one line, with a hint if the lines near it show a common mistake."""
    problem = str(error.problem)
    if "nesting depth" in problem:  # libyaml reads ahead, and can meet its own limit first
        problem = f"nesting is over the limit of {DEPTH_LIMIT} levels"
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    message = f"{file}:{marks[0].line + 1}: not YAML: {problem}"
    if error.context:
        message += f" ({error.context} from line {marks[-1].line + 1})"
    lines = text.split("\n")
    suspects = []
    for mark in marks:
        suspects += lines[max(0, mark.line - 1) : mark.line + 1]  # its line, and the one before
    for pattern, hint in _SYNTAX_HINTS.items():
        if any(re.search(pattern, line) for line in suspects):
            return ManifestError(f"{message}; {hint}")
    return ManifestError(message)


class _Composer:
    """Builds nodes from the parser's events."""

    def __init__(self, text: str, file: str) -> None:
        self._next_event: Callable[[], Any] = _Loader(text).get_event
        self._file = file
        self._anchors: dict[str, tuple[Node, int]] = {}  # each with the number of nodes that it counts as
        self._node_count = 0

    def documents(self) -> Iterator[Node]:
        """Yield the root of each document."""
        for event in iter(self._next_event, None):
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, depth=0)

    def _node(self, event: Any, depth: int) -> Node:
        """Return the node that starts with `event`, reading on to its end."""
        node = Node(self._file, event.start_mark.line + 1, "")
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(node, str(event.anchor))
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise node.error(f"YAML reads '{event.tag}' as a tag, and manifests have none; put C++ text in quotes")
        count_before = self._node_count
        if isinstance(event, yaml.ScalarEvent):
            node.value = event.value
            node.plain = not event.style and event.tag is None
            self._count(node, 1 + len(event.value) // _CHARACTERS_PER_NODE)
        else:
            if depth >= DEPTH_LIMIT:
                raise node.error(f"nesting is over the limit of {DEPTH_LIMIT} levels")
            self._count(node, 1)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            children = self._children(depth + 1, event.flow_style)
            if event.flow_style:
                children = _rejoin(children, is_mapping)
            node.value = _mapping(children) if is_mapping else children
        if event.anchor:
            self._anchors[event.anchor] = node, self._node_count - count_before
        return node

    def _aliased(self, alias: Node, anchor: str) -> Node:
        """Return the node that has this `anchor`. It counts again, as if it were written out at `alias`."""
        if anchor not in self._anchors:
            raise alias.error(f"the alias *{anchor} has no anchor before it; put C++ text in quotes")
        node, count = self._anchors[anchor]
        self._count(alias, count)
        return node

    def _children(self, depth: int, in_brackets: bool) -> list[Node]:
        """Read the items of a list, or a mapping's keys and values in turn, up to its end."""
        children = []
        tight_start = -1  # where a scalar starts if only a comma parts it from the last unquoted one
        while not isinstance(event := self._next_event(), yaml.CollectionEndEvent):
            child = self._node(event, depth)
            children.append(child)
            if in_brackets and child.plain and type(event) is not yaml.AliasEvent:
                child.tight = event.start_mark.index == tight_start
                tight_start = event.end_mark.index + 1
        return children

    def _count(self, node: Node, count: int) -> None:
        """Count `node` as this many, so that a few aliases cannot stand for a huge manifest."""
        self._node_count += count
        if self._node_count > NODES_LIMIT:
            raise node.error(f"with its aliases expanded, the manifest is over the limit of {NODES_LIMIT:,} values")


def _mapping(children: list[Node]) -> dict[str, Pair]:
    """Pair up keys and values. A key that is written out overrides one that `<<` merges in."""
    written: dict[str, Pair] = {}
    merged: dict[str, Pair] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        name = key.text("a key")
        if name == "<<" and key.plain:
            for source in value.items():
                for pair in source.pairs("what '<<' merges"):
                    merged.setdefault(pair.key.value, pair)
        elif name in written:
            raise key.error(f"the key '{name}' is already on line {written[name].key.line}; remove or rename one")
        else:
            written[name] = Pair(key, value)
    return merged | written if merged else written


def _rejoin(children: list[Node], is_mapping: bool) -> list[Node]:
    """Mend `[Pair<int,float>, int]` and `{T: Pair<int,float>}`, which YAML splits at every comma."""
    joined = []
    index = 0
    while index < len(children):
        node = children[index]
        is_key = is_mapping and index % 2 == 0
        if not is_key and _open_brackets(node) > 0:
            node, index = _join_pieces(children, index, is_mapping)
        else:
            index += 1
        joined.append(node)
    return joined


def _join_pieces(children: list[Node], start: int, is_mapping: bool) -> tuple[Node, int]:
    """Join the value at `start` to the pieces that close its brackets. Also return the index of what follows them.

    In a mapping, each piece is a key with an empty value.
    """
    first = children[start]
    pieces = [first.value]
    depth = _open_brackets(first)
    index = start + 1
    while depth > 0 and index < len(children) and len(pieces) < _PIECES_LIMIT:
        piece = children[index]
        if not piece.plain:
            break
        if is_mapping:
            index += 1
            if not children[index].plain or children[index].value:
                break
        pieces.append(piece.value)
        depth += _open_brackets(piece)
        index += 1
    if depth:
        raise first.error(f"the brackets in '{first.value}' do not close before a comma; put the value in quotes")
    return Node(first.file, first.line, ",".join(pieces)), index


def _open_brackets(node: Node) -> int:
    """Return how many more `<` and `(` an unquoted scalar opens than it closes."""
    if not node.plain or node.value.isalnum():
        return 0
    text = _IN_PARENTHESES.sub("", _OPERATOR_WITH_ANGLE.sub("", node.value))
    return text.count("<") + text.count("(") - text.count(">") - text.count(")")
