"""Warns where kernels that use one device variable can land in different modules, each with a copy of its own."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cubinet.base import abbreviate
from cubinet.compiler import READ_ONLY, Snapshot
from cubinet.model import Arch, Variant

from .._manifest import Plan
from .tasks import ShardImage

_TOKEN = re.compile(r"(\d+)|L[a-z]+n?\d+E|[ST][\dA-Z]*_|_\d*|.", re.DOTALL)  # of a mangled name


class _Use(NamedTuple):
    variant: Variant
    module: str
    is_written: bool  # by any code in that module


def split_variables(plan: Plan, images: Iterable[ShardImage]) -> Iterator[str]:
    """A variable that an entry lists under `globals` is meant to be the variant's own."""
    uses: dict[tuple[str, str, Arch], list[_Use]] = {}
    for image in images:
        tables = [table for size, table in image.parts for _ in range(size)] if image.variables else []
        for symbol, instances in image.variables.items():
            identity, name = _identify(symbol.removeprefix(READ_ONLY))
            for at in instances:
                entry = (variant := image.shard.variants[at][0]).entry
                if not any(re.search(rf"\b{re.escape(name)}\b", listed) for listed in entry.globals):
                    # Kernels with globals are loaded apart, and a template's unlisted variants are compiled apart.
                    module = f"{entry.snapshot} {tables[at]}" if entry.module and not entry.globals else variant.key
                    use = _Use(variant, module, not symbol.startswith(READ_ONLY))
                    uses.setdefault((identity, name, image.arch), []).append(use)
    for (_, name, _), namesakes in uses.items():
        told: set[str] = set()
        for group in _of_one_variable(plan, name, namesakes) if _is_split(namesakes) else ():
            if _is_split(group) and not told.issuperset(keys := [use.variant.key for use in group]):
                told.update(keys)
                yield (
                    f"{plan.place(group[0].variant)}: "
                    f"{abbreviate(sorted({str(use.variant) for use in group}), 3)} use the "
                    f"variable {name}, but can land in different modules, each with its own copy; "
                    "pass a pointer to share it, or list it under 'globals' to keep it apart"
                )


def _is_split(uses: list[_Use]) -> bool:
    return any(use.is_written for use in uses) and len({use.module for use in uses}) > 1


def _of_one_variable(plan: Plan, name: str, uses: list[_Use]) -> list[list[_Use]]:
    """Groups the uses of variables that are called alike, the largest first.

    Entries mean the same one if they have a file in common that any of them lists as a source or links, and the name
    is in what they have in common. A header alone gives each source its own variable, as it does under plain nvcc.
    """
    by_snapshot: dict[str, list[_Use]] = {}
    for use in uses:
        by_snapshot.setdefault(use.variant.entry.snapshot, []).append(use)
    holders: dict[str, list[Snapshot]] = {}  # by a file's place
    snapshots = [plan.snapshots[digest] for digest in by_snapshot]
    files = {one: {_place(one, file): file for file in one.files} for one in snapshots}
    for one in snapshots:
        for place in files[one]:
            holders.setdefault(place, []).append(one)
    word, groups = re.compile(rb"\b%s\b" % re.escape(name.encode())), list(by_snapshot.values())
    listed = (_place(one, file) for one in snapshots for file in (*one.mains, *one.linked))
    for first, *others in dict.fromkeys(tuple(holders[place]) for place in listed):
        common = (file for place, file in files[first].items() if all(place in files[one] for one in others))
        if others and any(word.search(first.sources.content(first.files[file].digest)) for file in common):
            groups.append([use for one in (first, *others) for use in by_snapshot[one.digest]])
    return sorted(groups, key=len, reverse=True)


def _place(snapshot: Snapshot, file: str) -> str:
    """A bundle's snapshot knows its files by content alone."""
    return snapshot.places.get(file) or snapshot.files[file].digest


@functools.lru_cache(maxsize=4096)
def _identify(symbol: str) -> tuple[str, str]:
    """The symbol without the parts that differ from unit to unit, and the variable's own name."""
    if static := re.match(r"__nv_static_(\d+)_", symbol):
        symbol = symbol[static.end() + int(static[1]) + 1 :]
    if not symbol.startswith("_Z"):
        return symbol, symbol
    kept, name, opened, at = [], symbol, [], 2
    while token := _TOKEN.match(symbol, at):
        at = token.end() + int(token[1] or 0)
        if (word := symbol[token.end() : at]).startswith(("_INTERNAL_", "_GLOBAL__N_")):
            continue
        kept.append(token[0] + word)
        if word and "I" not in opened:  # which starts a template's arguments
            name = word
        elif token[0] in ("I", "N", "Z", "L", "X", "J", "F"):
            opened.append(token[0])
        elif token[0] == "E":
            del opened[-1:]
    return "".join(kept), name
