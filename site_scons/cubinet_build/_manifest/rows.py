"""An entry's variants: the product of its parameters' values, with `variants`, `exclude` and `extend`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from cubinet.base import abbreviate, suggest
from cubinet.model import Arch, Entry, Values

from .nodes import Node
from .values import choices

VARIANTS_LIMIT = 1_000_000
_LARGEST_SHOWN = 10**18  # a message spells out no larger number of variants


class VariantRow(NamedTuple):
    """Some values for each parameter, in order. Their product is a set of variants."""

    node: Node
    choices: list[list[str]]

    @property
    def size(self) -> int:
        """The number of its variants."""
        return math.prod(map(len, self.choices))


class Exclusion(NamedTuple):
    """A row of `exclude`, which has values for the parameters at `positions` alone."""

    row: VariantRow
    positions: tuple[int, ...]
    archs: tuple[Arch, ...]  # none means all


class RowReader:
    """Reads the rows of one entry. Its methods raise `ManifestError`."""

    def __init__(self, entry: Entry, fallbacks: Mapping[str, list[str]]) -> None:
        """`fallbacks` has the values that a row gets for the parameters that it leaves out."""
        self.defines = entry.defines
        self._entry_name = entry.name
        self._names = entry.names
        self._fallbacks = fallbacks

    def row(self, node: Node) -> VariantRow:
        """Read a row of `variants` or of `extend`."""
        given = self._given_values(node, "a row")
        values = [given.get(name) or self._fallbacks.get(name, []) for name in self._names]
        if not all(values):
            missing = [name for name, listed in zip(self._names, values, strict=True) if not listed]
            raise node.error(f"this row of {self._entry_name} needs a value for {abbreviate(missing)}")
        return VariantRow(node, values)

    def exclusion(self, node: Node, read_archs: Callable[[Node], tuple[Arch, ...]]) -> Exclusion:
        """Read a row of `exclude`, which may have an `arch` beside the parameters."""
        given = self._given_values(node, "a row of exclude", other_keys=("arch",))
        archs: tuple[Arch, ...] = ()
        if not node.is_null and "arch" in node.value:
            archs = read_archs(node.value["arch"].value)
        if not given and not archs:
            raise node.error("this exclude names no parameter and no arch")
        positions = tuple(position for position, name in enumerate(self._names) if name in given)
        row = VariantRow(node, [given[self._names[position]] for position in positions])
        return Exclusion(row, positions, archs)

    def _given_values(self, node: Node, what: str, other_keys: tuple[str, ...] = ()) -> dict[str, list[str]]:
        """Return the values of the parameters that the mapping `node` names."""
        given = {}
        for key, value in node.pairs(what):
            name = key.value
            if name in self._names:
                given[name] = choices(value, name, name in self.defines)
                if not given[name]:
                    raise value.error(f"the list of values for {name} is empty")
            elif name not in other_keys and not name.startswith("x-"):
                hint = suggest(name, self._names + other_keys)
                raise key.error(f"{self._entry_name} has no parameter '{name}'; {hint}")
        return given


def check_total(rows: Iterable[VariantRow]) -> None:
    """Refuse rows that make too many variants. They are counted, not expanded, so that a refusal comes at once."""
    total = 0
    for row in rows:
        total += row.size
        if total > VARIANTS_LIMIT:
            amount = f"{total:,}" if total < _LARGEST_SHOWN else "too many"
            raise row.node.error(f"this makes {amount} variants, over the limit of {VARIANTS_LIMIT:,} for one bundle")


def expand(rows: Iterable[VariantRow]) -> dict[Values, Node]:
    """Return each variant of `rows`, with the row that first lists it."""
    variants: dict[Values, Node] = {}
    for row in rows:
        for values in itertools.product(*row.choices):
            variants.setdefault(values, row.node)
    return variants


def exclude(
    entry: Entry, variants: Collection[Values], exclusions: list[Exclusion]
) -> tuple[set[Values], dict[Values, set[Arch]]]:
    """Return the `variants` that `exclusions` drop whole, and the targets that they take from others.

    An exclusion that matches nothing is likely a typo, and raises `ManifestError`.
    """
    dropped: set[Values] = set()
    skipped: dict[Values, set[Arch]] = {}
    # Exclusions that name the same parameters share an index, so that none of them goes through all the variants.
    indexes: dict[tuple[int, ...], dict[Values, list[Values]]] = {}
    for exclusion in exclusions:
        if exclusion.positions not in indexes:
            indexes[exclusion.positions] = _index_by(variants, exclusion.positions)
        index = indexes[exclusion.positions]
        matches: list[Values] = []
        for excluded in itertools.product(*exclusion.row.choices):
            matches += index.get(excluded, ())
        if not matches:
            reason = _why_no_match(entry, variants, exclusion)
            raise exclusion.row.node.error(f"this exclude matches no variant of {entry.name}: {reason}")
        if exclusion.archs:
            for values in matches:
                skipped.setdefault(values, set()).update(exclusion.archs)
        else:
            dropped.update(matches)
    return dropped, skipped


def _index_by(variants: Iterable[Values], positions: tuple[int, ...]) -> dict[Values, list[Values]]:
    """Group `variants` by their values at `positions`."""
    index: dict[Values, list[Values]] = {}
    for values in variants:
        index.setdefault(tuple([values[position] for position in positions]), []).append(values)
    return index


def _why_no_match(entry: Entry, variants: Collection[Values], exclusion: Exclusion) -> str:
    """Explain why `exclusion` matches none of `variants`."""
    for position, wanted in zip(exclusion.positions, exclusion.row.choices, strict=True):
        known = {values[position] for values in variants}
        if known.isdisjoint(wanted):
            return f"{entry.names[position]} is never {wanted[0]}; {suggest(wanted[0], known)}"
    return "none has these values together; remove it"
