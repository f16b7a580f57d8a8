"""Warns where kernels that use one device variable can land in different modules, each with a copy of its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from cubinet.base import some
from cubinet.model import Arch, Variant

from .._manifest import Plan
from .tasks import ShardImage


def split_variables(plan: Plan, images: Iterable[ShardImage]) -> Iterator[str]:
    """A variable that an entry lists under `globals` is meant to be the variant's own."""
    users: dict[tuple[str, str, Arch], list[tuple[Variant, object]]] = {}  # each with its module
    for image in images:
        tables = [table for size, table in image.parts for _ in range(size)] if image.variables else []
        for symbol, instances in image.variables.items():
            name = _name(symbol)
            for at in instances:
                entry = (variant := image.shard.variants[at][0]).entry
                if not any(re.search(rf"\b{re.escape(name)}\b", listed) for listed in entry.globals):
                    # Kernels with globals are loaded apart, and a template's unlisted variants are compiled apart.
                    module = tables[at] if entry.module and not entry.globals else variant.key
                    users.setdefault((entry.snapshot, name, image.arch), []).append((variant, module))
    for (_, name, _), pairs in users.items():
        if len({module for _, module in pairs}) > 1:
            yield (
                f"{plan.place(pairs[0][0])}: {some(sorted({str(variant) for variant, _ in pairs}), 3)} use the "
                f"variable {name}, but can land in different modules, each with its own copy; "
                "pass a pointer to share it, or list it under 'globals' to keep it apart"
            )


def _name(symbol: str) -> str:
    """The last identifier of a mangled name."""
    name, at = symbol, symbol.find("_Z")
    while at >= 0 and (match := re.compile(r"[A-Z_a-z]{0,4}?(\d+)").match(symbol, at)):
        at = match.end() + int(match[1])
        name = symbol[match.end() : at]
    return name
