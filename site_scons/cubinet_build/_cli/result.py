"""What a command's handler returns, and how the results for the bundles of one wheel become one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cubinet.formats import BundleReader


class Result(NamedTuple):
    """The outcome of a command, for programs and for people."""

    data: object  # what --json prints
    text: Callable[[], str]  # a function, since a large table is slow to make and --json has no need of it
    passed: bool = True  # otherwise the exit status is 1


def for_each_bundle(path: str, handle: Callable[[BundleReader], Result]) -> Result:
    """Return what `handle` makes of the bundle at `path`, which may be a wheel with any number of them."""
    from cubinet.formats import open_bundles  # which a build need not import

    readers = open_bundles(path, path)
    return joined({reader.label: handle(reader) for reader in readers})


def joined(results: dict[str, Result]) -> Result:
    """Return one result for several, which are given by their bundles' names.

    People get each under its name. Programs get one list, in which each item has its `bundle`.
    """
    if len(results) == 1:
        return next(iter(results.values()))
    data = []
    for name, result in results.items():
        if isinstance(result.data, list):
            data += [{"bundle": name, **item} for item in result.data]
        elif isinstance(result.data, dict):
            data.append({"bundle": name, **result.data})

    def text() -> str:
        from .display import paint

        return "\n\n".join(f"{paint(f'{name}:', 'name')}\n{result.text()}" for name, result in results.items())

    return Result(data, text, passed=all(result.passed for result in results.values()))
