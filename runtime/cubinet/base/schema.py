"""Checks that stored JSON has the shape its reader relies on. A shape is one of these:

a type              a value of exactly that type
[shape]             a list of any length
(shape, shape)      a list of that length
{str: shape}        a table
{"name": shape}     an object, whose other fields are ignored
Maybe(shape)        null too; as an object's field, also absent
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from .imports import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any


class Malformed(ValueError):
    """Stored data passed its digest, but is not what cubinet writes."""


class Maybe:
    """The shape of a value that either has `shape` or is null."""

    def __init__(self, shape: object) -> None:
        self.shape = shape


def parse_json(data: bytes, shape: object) -> Any:
    """Return the value in the JSON text `data`. Raise `Malformed` unless it has this shape."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Malformed("it is not JSON") from error
    return expect(value, shape)


def expect(value: object, shape: object) -> Any:
    """Return `value`. Raise `Malformed` unless it has this shape."""
    if not _fits(value, shape):
        raise Malformed("a field is missing or has the wrong type")
    return value


def _fits(value: object, shape: object) -> bool:
    """Return whether `value` has `shape`. Types must match exactly, so that `true` does not pass for a number."""
    if type(shape) is type:
        return type(value) is shape
    if type(shape) is Maybe:
        return value is None or _fits(value, shape.shape)
    if type(shape) is tuple and type(value) is list:
        return len(value) == len(shape) and all(map(_fits, value, shape))
    if type(shape) is list and type(value) is list:
        return _all_fit(value, shape[0])
    if type(shape) is dict and type(value) is dict:
        if str in shape:
            return _all_fit(value.values(), shape[str])
        return all(_fits(value.get(name), field) for name, field in shape.items())
    return False


def _all_fit(values: Iterable[object], shape: object) -> bool:
    """Return whether each of `values` has `shape`."""
    if type(shape) is type:  # for speed, this makes no Python call for each item of a long list
        return set(map(type, values)) <= {shape}
    return all(_fits(value, shape) for value in values)
