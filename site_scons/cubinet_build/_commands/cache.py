"""`cubinet cache`. A running build compiles again whatever these take from under it."""

from __future__ import annotations

from argparse import Namespace

from cubinet._store import Store

from .._build import cache_size
from .._display import parse_size, show_size
from . import Result


def info(arguments: Namespace) -> Result:
    store, cap = Store(), cache_size()
    sizes = [entry.size for entry in store.entries()]
    data = {"path": store.root, "entries": len(sizes), "size": sum(sizes), "max_size": cap}
    return Result(
        data,
        lambda: f"folder   {store.root}\nentries  {len(sizes):,}\nsize     {show_size(sum(sizes))} of {show_size(cap)}",
    )


def trim(arguments: Namespace) -> Result:
    return _trim(cache_size() if arguments.max_size is None else parse_size(arguments.max_size, "--max-size"))


def clear(arguments: Namespace) -> Result:
    return _trim(0)


def _trim(limit: int) -> Result:
    store = Store()
    removed = store.trim(limit)
    freed, left = (sum(entry.size for entry in entries) for entries in (removed, store.entries()))
    data = {"path": store.root, "removed": len(removed), "freed": freed, "size": left}
    return Result(
        data,
        lambda: f"freed {show_size(freed)} in {store.root}; {show_size(left)} left",
        left <= limit or bool(removed),
    )
