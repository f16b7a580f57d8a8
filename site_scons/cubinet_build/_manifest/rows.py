"""An entry's variants: the product of its parameters' values, with `variants`, `exclude` and `extend`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from cubinet.base import ArgumentError, abbreviate, suggest
from cubinet.cxx import canonical, is_pack
from cubinet.model import UNDEFINED, Arch, Values

from .nodes import Node

VARIANTS_LIMIT = 1_000_000
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


class Row(NamedTuple):
    """The values of each parameter, in order. Their product is a set of variants."""

    node: Node
    choices: list[list[str]]

    @property
    def size(self) -> int:
        return math.prod(map(len, self.choices))


def cxx_text(node: Node, what: str, may_be_empty: bool = False) -> str:
    """A scalar as canonical C++ text."""
    text = node.text(what)
    try:
        text = canonical(_BOOLEANS.get(text, text) if node.plain else text)
    except ArgumentError as error:
        raise node.error(f"{what}: {error}") from None
    if not text and not may_be_empty:
        raise node.error(f"{what} is empty")
    return text


def choices(node: Node, name: str, is_define: bool) -> list[str]:
    """The distinct values that `node` gives a parameter."""
    items = node.value if isinstance(node.value, list) else [node]
    values = list(dict.fromkeys([cxx_text(item, f"a value of {name}", is_define or not item.plain) for item in items]))
    if not is_define and UNDEFINED in values:
        raise node.error(f"only a define can be {UNDEFINED}, and {name} is a template parameter")
    return values


def doubts(node: Node, defines: Container[str]) -> Iterator[str]:
    """Warnings about a mapping's unquoted values that likely mean something else than their author did."""
    for name, (_, given) in node.value.items() if isinstance(node.value, dict) else ():
        for item in given.value if isinstance(given.value, list) else [given]:
            if not item.plain or not isinstance(item.value, str) or name.startswith("x-"):
                continue
            if name in defines and item.value in ("null", "Null", "~", "None"):
                yield f"{item.place}: {name} is defined as the text {item.value}; to leave it out, write {UNDEFINED}"
            elif "," in item.value and is_pack(item.value):
                yield f"{item.place}: {name} has the one value '{item.value}'; quote it, or put a list in [ ]"


class Space:
    """The parameters of one entry, and the values that a row gets for those it leaves out."""

    def __init__(
        self, name: str, template: tuple[str, ...], defines: tuple[str, ...], values: Mapping[str, list[str]]
    ) -> None:
        self.name, self.defines, self.values = name, defines, values
        self.names = template + defines

    def _given(self, node: Node, what: str, extra: tuple[str, ...] = ()) -> dict[str, list[str]]:
        given = {}
        for key, value in node.pairs(what):
            if key.value in self.names:
                given[key.value] = choices(value, key.value, key.value in self.defines)
                if not given[key.value]:
                    raise value.error(f"the list of values for {key.value} is empty")
            elif key.value not in extra and not key.value.startswith("x-"):
                hint = suggest(key.value, self.names + extra)
                raise key.error(f"{self.name} has no parameter '{key.value}'; {hint}")
        return given

    def row(self, node: Node) -> Row:
        given = self._given(node, "a row")
        row = Row(node, [given.get(name) or self.values.get(name, []) for name in self.names])
        if not all(row.choices):
            missing = abbreviate(name for name, values in zip(self.names, row.choices, strict=True) if not values)
            raise node.error(f"this row of {self.name} needs a value for {missing}")
        return row

    def exclusion(self, node: Node, targets: Callable[[Node], tuple[Arch, ...]]) -> Exclusion:
        given = self._given(node, "a row of exclude", ("arch",))
        archs = targets(node.value["arch"].value) if not node.is_null and "arch" in node.value else ()
        if not given and not archs:
            raise node.error("this exclude names no parameter and no arch")
        positions = tuple(index for index, name in enumerate(self.names) if name in given)
        return Exclusion(Row(node, [given[self.names[index]] for index in positions]), positions, archs)


class Exclusion(NamedTuple):
    """A row of `exclude`, which has values for the parameters at `positions` alone."""

    row: Row
    positions: tuple[int, ...]
    archs: tuple[Arch, ...]  # none means all


def check_total(rows: Iterable[Row]) -> None:
    """Counts before anything is expanded, so that a refusal comes at once."""
    total = 0
    for row in rows:
        if (total := total + row.size) > VARIANTS_LIMIT:
            amount = f"{total:,}" if total < 10**18 else "too many"
            raise row.node.error(f"this makes {amount} variants, over the limit of {VARIANTS_LIMIT:,} for one bundle")


def expand(rows: Iterable[Row]) -> dict[Values, Node]:
    """Each variant, with the row that first lists it."""
    found: dict[Values, Node] = {}
    for row in rows:
        for values in itertools.product(*row.choices):
            found.setdefault(values, row.node)
    return found


def exclude(
    space: Space, listed: Iterable[Values], exclusions: list[Exclusion]
) -> tuple[set[Values], dict[Values, set[Arch]]]:
    """The variants that are dropped whole, and the targets that others skip."""
    dropped: set[Values] = set()
    skipped: dict[Values, set[Arch]] = {}
    indexes: dict[tuple[int, ...], dict[Values, list[Values]]] = {}
    for row, positions, archs in exclusions:
        if positions not in indexes:
            index = indexes[positions] = {}
            for values in listed:
                index.setdefault(tuple([values[at] for at in positions]), []).append(values)
        matches = [values for part in itertools.product(*row.choices) for values in indexes[positions].get(part, ())]
        if not matches:
            raise row.node.error(
                f"this exclude matches no variant of {space.name}{_near(space, listed, row, positions)}"
            )
        if archs:
            for values in matches:
                skipped.setdefault(values, set()).update(archs)
        else:
            dropped.update(matches)
    return dropped, skipped


def _near(space: Space, listed: Iterable[Values], row: Row, positions: tuple[int, ...]) -> str:
    for at, wanted in zip(positions, row.choices, strict=True):
        known = {values[at] for values in listed}
        if not known.intersection(wanted):
            return f": {space.names[at]} is never {wanted[0]}; {suggest(wanted[0], known)}"
    return ": none has these values together; remove it"
