"""Reads and checks a manifest's small values: numbers, names, C++ text, and the values of parameters.

Each function raises `ManifestError`, in which `what` names the node.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from cubinet.base import ArgumentError, regex
from cubinet.compiler import define_name, parse_define
from cubinet.cxx import canonical, is_pack, tokens
from cubinet.model import UNDEFINED

from .nodes import Node

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_WHOLE_NUMBER = regex.lazy(r"([0-9]{1,12})(\.0)?")
_NAME = r"[^\W\d]\w*"
_QUALIFIED_NAME = regex.lazy(rf"(::)?{_NAME}(::{_NAME})*(<.*>(::{_NAME})*)?")  # `ns::f`, `Gemm<T, 4>::run`


class ListedValues(NamedTuple):
    """The values that a manifest lists for a template parameter or a define."""

    values: list[str]
    is_default: bool  # it has one value, which is in no list, so a caller may leave the parameter out


def whole_number(node: Node, what: str, least: int) -> int:
    """Return a number that is at least `least`."""
    text = node.text(what)
    match = _WHOLE_NUMBER.fullmatch(text)
    if not match or int(match[1]) < least:
        raise node.error(f"{what} must be a whole number, at least {least}, not '{text}'")
    return int(match[1])


def identifier(node: Node, what: str) -> str:
    """Return a name that is one identifier in both Python and C++."""
    name = node.text(what)
    if not name.isidentifier() or tokens(name) != [name]:
        raise node.error(f"{what} must be an identifier, not '{name}'")
    return name


def cxx_text(node: Node, what: str, may_be_empty: bool = False) -> str:
    """Return a scalar as canonical C++ text. YAML's unquoted `True` is C++'s `true`."""
    text = node.text(what)
    if node.plain:
        text = _BOOLEANS.get(text, text)
    try:
        text = canonical(text)
    except ArgumentError as error:
        raise node.error(f"{what}: {error}") from None
    if not text and not may_be_empty:
        raise node.error(f"{what} is empty")
    return text


def qualified_name(node: Node, what: str) -> str:
    """Return a C++ name, which may have namespaces and template arguments."""
    text = cxx_text(node, what)
    if not _QUALIFIED_NAME.fullmatch(text):
        raise node.error(f"{what} must be one C++ name, such as ns::name, not '{node.value}'")
    return text


def signature(node: Node) -> str:
    """Return a function's parameter types, which may be a list or one text, without parentheses around them."""
    text = ",".join(cxx_text(item, "signature", may_be_empty=True) for item in node.items())
    if text.startswith("(") and text.endswith(")"):
        return text[1:-1]
    return text


def choices(node: Node, name: str, is_define: bool) -> list[str]:
    """Return the distinct values that `node` gives the parameter `name`."""
    what = f"a value of {name}"
    # A template's pack can be empty too, but that must be written as "".
    texts = [cxx_text(item, what, is_define or not item.plain) for item in _value_nodes(node)]
    if not is_define and UNDEFINED in texts:
        raise node.error(f"only a define can be {UNDEFINED}, and {name} is a template parameter")
    return list(dict.fromkeys(texts))


def template_values(node: Node) -> dict[str, ListedValues]:
    """Return the parameters under `template`, which is a mapping to their values, or a list of their names."""
    no_values = ListedValues([], is_default=False)
    if not isinstance(node.value, dict):
        names = [identifier(item, "a parameter's name") for item in node.items()]
        if len(set(names)) < len(names):
            raise node.error("template names a parameter twice")
        return dict.fromkeys(names, no_values)
    parameters = {}
    for key, value in node.named_pairs("template"):
        name = identifier(key, "a parameter's name")
        is_blank = value.plain and not value.value
        parameters[name] = no_values if is_blank else _listed_values(value, name, is_define=False)
    return parameters


def define_values(node: Node) -> list[tuple[str, ListedValues]]:
    """Return the macros under `defines`, which is a mapping to their values, or a list of `NAME` and `NAME=VALUE`."""
    defines = []
    if isinstance(node.value, dict):
        for key, value in node.named_pairs("defines"):
            try:
                defines.append((define_name(key.value), _listed_values(value, key.value, is_define=True)))
            except ArgumentError as error:
                raise key.error(error) from None
    else:
        for item in node.items():
            try:
                name, text = parse_define(item.text("a define"))
            except ArgumentError as error:
                raise item.error(error) from None
            defines.append((name, ListedValues([text], is_default=True)))
    return defines


def likely_mistakes(node: Node, defines: Container[str]) -> Iterator[str]:
    """Yield a warning for each unquoted value in a mapping of parameters that its author likely meant otherwise."""
    if not isinstance(node.value, dict):
        return
    for name, pair in node.value.items():
        for item in _value_nodes(pair.value):
            if not item.plain or name.startswith("x-"):
                continue
            if name in defines and item.value in ("null", "Null", "~", "None"):
                yield f"{item.place}: {name} is defined as the text {item.value}; to leave it out, write {UNDEFINED}"
            elif "," in item.value and is_pack(item.value):
                yield f"{item.place}: {name} has the one value '{item.value}'; quote it, or put a list in [ ]"


def _listed_values(node: Node, name: str, is_define: bool) -> ListedValues:
    """Return the values that `node` lists for the parameter `name`."""
    return ListedValues(choices(node, name, is_define), is_default=isinstance(node.value, str))


def _value_nodes(node: Node) -> list[Node]:
    """Return a parameter's values. Unlike `Node.items`, this takes null for a value, since it may be a macro's text."""
    return node.value if isinstance(node.value, list) else [node]
