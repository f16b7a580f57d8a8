"""`cubinet cache`: inspects or shrinks the store. A running build compiles again whatever is taken from under it."""

from __future__ import annotations

from argparse import Namespace

from cubinet.base import parse_size, settings, show_size
from cubinet.store import LocalStore

from .display import Styled, paragraph, table
from .result import Result


def info(arguments: Namespace) -> Result:
    """Report where the store is, and how full."""
    store = LocalStore()
    limit = settings.store_size()
    sizes = [entry.size for entry in store.entries()]
    rows = [
        (Styled("folder", "faint"), store.root),
        (Styled("entries", "faint"), f"{len(sizes):,}"),
        (Styled("size", "faint"), f"{show_size(sum(sizes))} of {show_size(limit)}"),
    ]
    data = {"path": store.root, "entries": len(sizes), "size": sum(sizes), "max_size": limit}
    return Result(data, lambda: table((), rows))


def trim(arguments: Namespace) -> Result:
    """Shrink the store to --max-size, or else to its own limit."""
    if arguments.max_size is None:
        return _shrink_to(settings.store_size())
    return _shrink_to(parse_size(arguments.max_size, "--max-size"))


def clear(arguments: Namespace) -> Result:
    """Empty the store."""
    return _shrink_to(0)


def _shrink_to(limit: int) -> Result:
    """Delete the least recently used entries until at most `limit` bytes are left."""
    store = LocalStore()
    removed = store.trim(limit)
    freed = sum(entry.size for entry in removed)
    left = sum(entry.size for entry in store.entries())
    data = {"path": store.root, "removed": len(removed), "freed": freed, "size": left}
    message = f"freed {show_size(freed)} in {store.root}; {show_size(left)} left"
    # A running build may have filled it again, so it only counts as a failure if nothing could be deleted.
    return Result(data, lambda: paragraph(message), passed=left <= limit or bool(removed))
