"""`cubinet cache`. A running build compiles again whatever these take from under it."""

from __future__ import annotations

from argparse import Namespace

from cubinet.base import parse_size, settings, show_size
from cubinet.store import LocalStore

from .result import Result


def info(arguments: Namespace) -> Result:
    store, cap = LocalStore(), settings.store_size()
    sizes = [entry.size for entry in store.entries()]
    data = {"path": store.root, "entries": len(sizes), "size": sum(sizes), "max_size": cap}
    return Result(
        data,
        lambda: f"folder   {store.root}\nentries  {len(sizes):,}\nsize     {show_size(sum(sizes))} of {show_size(cap)}",
    )


def trim(arguments: Namespace) -> Result:
    return _trim(settings.store_size() if arguments.max_size is None else parse_size(arguments.max_size, "--max-size"))


def clear(arguments: Namespace) -> Result:
    return _trim(0)


def _trim(limit: int) -> Result:
    store = LocalStore()
    removed = store.trim(limit)
    freed, left = (sum(entry.size for entry in entries) for entries in (removed, store.entries()))
    data = {"path": store.root, "removed": len(removed), "freed": freed, "size": left}
    return Result(
        data,
        lambda: f"freed {show_size(freed)} in {store.root}; {show_size(left)} left",
        left <= limit or bool(removed),
    )
