"""Writes a set of rows as few products of lists, such as `T: [float, int]` times `N: [1, 2]`."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Iterable

from cubinet.model import Values

Product = tuple[Values, ...]  # the values of each parameter

_DIGITS = 24  # more than any 64-bit number has


def hull(rows: Collection[Values]) -> Product:
    """Return the smallest product that has all the rows."""
    return tuple(_sorted_values(column) for column in zip(*rows, strict=True))


def products(rows: Collection[Values]) -> list[Product]:
    """Return products that have each row once, and no other."""
    parts = [_product_of(row) for row in rows]
    # Join those that differ in one parameter, until none do.
    while parts:
        count_before = len(parts)
        for position in reversed(range(len(parts[0]))):
            parts = _join_along(position, parts)
        if len(parts) == count_before:
            break
    return sorted(parts, key=_product_order)


def holes(rows: Collection[Values]) -> list[Product] | None:
    """Return what the rows lack of their hull, or None if that is as much as they have, or more."""
    whole = hull(rows)
    if math.prod(map(len, whole)) >= 2 * len(rows):
        return None
    return products(set(itertools.product(*whole)).difference(rows))


def _join_along(position: int, parts: list[Product]) -> list[Product]:
    """Join the products that differ only in the parameter at `position`."""
    joined: dict[tuple[Product, Product], list[str]] = {}
    for product in parts:
        others = product[:position], product[position + 1 :]
        joined.setdefault(others, []).extend(product[position])
    return [(*before, _sorted_values(values), *after) for (before, after), values in joined.items()]


def _sorted_values(values: Iterable[str]) -> Values:
    """Return each of `values` once, in order."""
    return tuple(sorted(set(values), key=_value_order))


def _value_order(value: str) -> list[str]:
    """Return a key that sorts word by word, and puts `8` before `16`."""
    padded = re.sub(r"\d+", lambda number: number[0].zfill(_DIGITS), value)
    return re.split(r"\b", padded)


def _product_order(product: Product) -> list[list[list[str]]]:
    """Return a key that sorts products by their values."""
    return [list(map(_value_order, values)) for values in product]


def _product_of(row: Values) -> Product:
    """Return the product that has only `row`."""
    return tuple((value,) for value in row)
