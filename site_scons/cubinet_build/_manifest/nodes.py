"""A YAML value that knows its line, so that every error about it can say where it is."""

from __future__ import annotations

from typing import Any, NamedTuple

from cubinet.base import ManifestError, suggest

_KIND_NAMES: dict[type, str] = {str: "a single value", list: "a list", dict: "a mapping"}


class Node:
    """A scalar, a list or a mapping. A method's `what` names the node in the error for one of the wrong kind."""

    __slots__ = ("file", "line", "plain", "tight", "value")

    def __init__(self, file: str, line: int, value: Any) -> None:
        self.file = file
        self.line = line
        self.value = value  # a str as it was typed, a list of nodes, or a dict from each key's text to its `Pair`
        self.plain = False  # it is a scalar without quotes
        self.tight = False  # in a `[a,b]`, it is unquoted and follows an unquoted item with only a comma between

    @property
    def place(self) -> str:
        """Its file and line, as messages give them."""
        return f"{self.file}:{self.line}"

    @property
    def is_null(self) -> bool:
        """Whether it is YAML's null, which is also what a key without a value has."""
        return self.plain and self.value in ("", "~", "null")

    def error(self, message: object) -> ManifestError:
        """Return an error that points to this node."""
        return ManifestError(f"{self.place}: {message}")

    def text(self, what: str) -> str:
        """Return the scalar."""
        if not isinstance(self.value, str):
            raise self._wrong_kind(str, what, "; put C++ text with braces or brackets in quotes")
        return self.value

    def items(self) -> list[Node]:
        """Return the list. Null stands for an empty one, and any other value for a list of itself."""
        if isinstance(self.value, list):
            return self.value
        if self.is_null:
            return []
        return [self]

    def pairs(self, what: str) -> list[Pair]:
        """Return the mapping's keys and values. Null stands for an empty mapping."""
        if self.is_null:
            return []
        if not isinstance(self.value, dict):
            raise self._wrong_kind(dict, what)
        return list(self.value.values())

    def named_pairs(self, what: str) -> list[Pair]:
        """Return `pairs` without those whose key starts with `x-`, which are the user's own, such as for anchors."""
        return [pair for pair in self.pairs(what) if not pair.key.value.startswith("x-")]

    def fields(self, what: str, known: tuple[str, ...]) -> dict[str, Node]:
        """Return the values of `named_pairs` by key, without the null ones. Refuse a key that is not `known`."""
        fields = {}
        for key, value in self.named_pairs(what):
            if key.value not in known:
                raise key.error(f"unknown key '{key.value}' in {what}; {suggest(key.value, known)}")
            if not value.is_null:
                fields[key.value] = value
        return fields

    def _wrong_kind(self, wanted: type, what: str, hint: str = "") -> ManifestError:
        """Return the error for a node whose value is not of the type `wanted`."""
        actual = "nothing" if self.is_null else _KIND_NAMES[type(self.value)]
        return self.error(f"{what} must be {_KIND_NAMES[wanted]}, but is {actual}{hint}")


class Pair(NamedTuple):
    """A key of a mapping, and its value."""

    key: Node
    value: Node


def items_of(fields: dict[str, Node], key: str) -> list[Node]:
    """Return the list under `key`, which is empty if there is no such key."""
    return fields[key].items() if key in fields else []


def pairs_of(fields: dict[str, Node], key: str) -> list[Pair]:
    """Return the named pairs of the mapping under `key`, which is empty if there is no such key."""
    return fields[key].named_pairs(key) if key in fields else []
