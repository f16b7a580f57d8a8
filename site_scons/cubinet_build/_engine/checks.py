"""What can fail a build although the compiler passed it. These run on stored images as well as on new ones."""

from __future__ import annotations

import functools

from cubinet.base import CompileError, shown, some
from cubinet.compiler import Shard
from cubinet.formats import Contents
from cubinet.model import Table
from cubinet.store import Outside

from .._manifest import Plan

_LINES_SHOWN = 20


def check_shadows(plan: Plan, shard: Shard, outside: Outside) -> None:
    """Refuses a toolkit or system header that, in place, one of the project's would have shadowed."""
    snapshot = shard.job.snapshot
    for folder, staged in zip(snapshot.search_path, snapshot.include_dirs, strict=False):
        names = [name for name in outside.names if f"{staged}/{name}" not in snapshot.files]
        if shadows := [path for name in names if (path := plan.files.locate(f"{folder}/{name}"))]:
            raise CompileError(
                f"{plan.place(shard.variants[0][0])}: the compiler read the toolkit's or the system's "
                f"copy of {some(map(shown, shadows))}, since no plain #include in the project names it; "
                "list it in 'headers' to use the project's copy"
            )


def check_budgets(plan: Plan, contents: Contents) -> None:
    """Refuses kernels that use more than their entries' `budget`."""
    table = functools.cache(lambda image: Table(contents.image(image).table))
    lines = []
    for variant, placements in contents.variants:
        for placement in placements if variant.entry.budget else ():
            facts = table(placement.image).facts(placement.slot)
            for name, most in variant.entry.budget.items():
                if (used := getattr(facts, name, None) or 0) > most:
                    excess = f"over its budget on {placement.arch}: {name} is {used}, above {most}"
                    lines.append(f"{plan.place(variant)}: {variant} is {excess}")
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN:] = [f"and {len(lines) - _LINES_SHOWN:,} more"]
    if lines:
        raise CompileError("\n".join(lines))
