"""Checks that stored JSON has the shape its reader relies on.

A shape is a type; `[shape]` for a list of any length; a tuple of shapes for a list of that length;
`{str: shape}` for a table; a dict of field names for an object, which may have more; or `Maybe(shape)`.
"""

from __future__ import annotations

import json
from typing import Any


class Malformed(ValueError):
    """Stored data passed its digest, but is not what cubinet writes."""


class Maybe:
    """A shape, or null."""

    def __init__(self, shape: object) -> None:
        self.shape = shape


def parse(data: bytes, shape: object) -> Any:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Malformed("it is not JSON") from error
    return expect(value, shape)


def expect(value: Any, shape: object) -> Any:
    if not _fits(value, shape):
        raise Malformed("a field is missing or has the wrong type")
    return value


def _fits(value: Any, shape: Any) -> bool:
    kind = type(shape)
    if kind is type:
        return type(value) is shape
    if kind is Maybe:
        return value is None or _fits(value, shape.shape)
    if kind is tuple:
        return type(value) is list and len(value) == len(shape) and all(map(_fits, value, shape))
    if kind is list:
        return type(value) is list and _all_fit(value, shape[0])
    if type(value) is not dict:
        return False
    if str in shape:
        return _all_fit(value.values(), shape[str])
    return all(name in value and _fits(value[name], field) for name, field in shape.items())


def _all_fit(values: Any, shape: Any) -> bool:
    if type(shape) is type:
        return set(map(type, values)) <= {shape}
    return all(_fits(value, shape) for value in values)
