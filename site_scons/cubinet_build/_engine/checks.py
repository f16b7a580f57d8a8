"""What can fail a build although the compiler passed it. These run on stored images as well as on new ones."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from cubinet.base import CompileError, ManifestError, shown, some, suggest
from cubinet.compiler import Shard
from cubinet.formats import Contents
from cubinet.model import RESOURCES, Facts, Table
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
            for kernel, used in _usage(facts):
                for name, most in variant.entry.budget.items():
                    if (used.get(name) or 0) > most:
                        excess = f"over its budget on {placement.arch}: {name} is {used[name]}, above {most}{kernel}"
                        lines.append(f"{plan.place(variant)}: {variant} is {excess}")
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN:] = [f"and {len(lines) - _LINES_SHOWN:,} more"]
    if lines:
        raise CompileError("\n".join(lines))


def _usage(facts: Facts) -> list[tuple[str, Mapping[str, int | None]]]:
    """The resources of a kernel, or of each of a launcher's, after a phrase that says which."""
    if facts.launcher:
        return [(f", in its kernel {symbol}", used) for symbol, used in facts.launcher.kernels.items()]
    return [("", {name: getattr(facts, name) for name in RESOURCES})]


def check_host_pointers(plan: Plan, contents: Contents) -> None:
    """Refuses a name under `host` that is no pointer of the launcher's."""
    table = functools.cache(lambda image: Table(contents.image(image).table))
    for variant, placements in contents.variants:
        for placement in placements[:1] if variant.entry.host else ():
            params = table(placement.image).facts(placement.slot).params
            pointers = [param.name for param in params if param.name and param.kind == "pointer"]
            for name in sorted(set(variant.entry.host).difference(pointers)):
                unnamed = any(param.name is None for param in params)
                hint = "its parameters' names cannot all be read, so wrap it in a function of your own" * unnamed
                raise ManifestError(
                    f"{plan.place(variant)}: 'host' lists {name}, but {variant} has no such pointer; "
                    + (hint or suggest(name, pointers))
                )
