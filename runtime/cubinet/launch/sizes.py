"""Checks the size of a grid, a block or a cluster, and a launch's bytes of dynamic shared memory."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable

from ..base import ArgumentError
from ..drivers import Extent
from ..model import Size, is_instance

_LONGEST_AXIS = 2**31 - 1
_LARGEST_SIZE_T = 2**64 - 1


def extent(size: Size, name: str) -> Extent:
    """Return the x, y and z of `size`. `name` is "grid", "block" or "cluster", for the error."""
    axes = size if isinstance(size, tuple | list) else (size,)
    if 1 <= len(axes) <= 3 and bool not in map(type, axes):
        with contextlib.suppress(TypeError):
            padded = (*map(operator.index, axes), 1, 1)
            x, y, z = padded[:3]
            if 0 < x <= _LONGEST_AXIS and 0 < y <= _LONGEST_AXIS and 0 < z <= _LONGEST_AXIS:
                return x, y, z
    raise ArgumentError(f"{name} must be a positive integer, or up to three of them, not {_quoted(size)}")


def _extent_of_integers(*axes: int) -> Extent:
    """Return the extent of plain integers, and raise `TypeError` for anything else.

    Only those can be the keys of a cache: a tensor, for one, can change and still be the same key. An `ArgumentError`
    from here has no name in it, but is a `TypeError` too, so the caller goes on to `extent` for the message.
    """
    if not all(type(axis) is int or is_instance(axis, "numpy", "integer") for axis in axes):
        raise TypeError
    return extent(axes, "")


# Typed, so that (1.0, 2) is not taken for the (1, 2) of an earlier call.
cached_extent: Callable[..., Extent] = functools.lru_cache(maxsize=4096, typed=True)(_extent_of_integers)


def shared_bytes(shared: int) -> int:
    """Return a launch's `shared=` as a plain integer."""
    with contextlib.suppress(TypeError):
        size = operator.index(shared)
        if 0 <= size <= _LARGEST_SIZE_T:
            return size
    raise ArgumentError(f"shared must be a number of bytes, not {_quoted(shared)}")


def _quoted(size: object) -> str:
    """Return `size` as a message shows it. Python refuses to print an integer of thousands of digits."""
    try:
        return repr(size)
    except ValueError:
        return "a number too long to print"
