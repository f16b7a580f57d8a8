"""Writes a set of rows as few products of lists."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Iterable

from cubinet.model import Values

Product = tuple[Values, ...]  # the values of each parameter


def _natural(value: str) -> list[str]:
    return re.split(r"\b", re.sub(r"\d+", lambda number: number[0].zfill(24), value))


def _sorted(values: Iterable[str]) -> Values:
    return tuple(sorted(set(values), key=_natural))


def hull(rows: Collection[Values]) -> Product:
    """The smallest product that has all the rows."""
    return tuple(map(_sorted, zip(*rows, strict=True)))


def products(rows: Collection[Values]) -> list[Product]:
    """Products that have each row once, and no other. Two that differ in one parameter are joined, until none do."""
    found = [tuple[Values, ...]((value,) for value in row) for row in rows]
    before = math.inf
    while len(found) < before:
        before = len(found)
        for at in reversed(range(len(found[0]) if found else 0)):
            joined: dict[Product, list[str]] = {}
            for product in found:
                joined.setdefault((*product[:at], *product[at + 1 :]), []).extend(product[at])
            found = [(*rest[:at], _sorted(values), *rest[at:]) for rest, values in joined.items()]
    return sorted(found, key=lambda product: [list(map(_natural, values)) for values in product])


def holes(rows: Collection[Values]) -> list[Product] | None:
    """What the rows lack of their hull, or None if that is more than they have."""
    if math.prod(map(len, whole := hull(rows))) >= 2 * len(rows):
        return None
    return products(set(itertools.product(*whole)).difference(rows))
