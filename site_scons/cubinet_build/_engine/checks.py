"""What can fail a build although the compiler passed it. These run on stored images as well as on new ones."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping

from cubinet.base import CompileError, ManifestError, show_path, suggest
from cubinet.compiler import Compiler, Shard
from cubinet.formats import BundleContents
from cubinet.model import RESOURCES, Facts, Table
from cubinet.store import SystemHeaders

from .._manifest import Plan

_LINES_SHOWN = 20


def check_shadows(plan: Plan, shard: Shard, system_headers: SystemHeaders, toolkit: str | None) -> None:
    """Refuses an image if plain nvcc, in the folders of any of its entries, would have read other headers."""
    for name in sorted(shard.entries):
        if (scanned := plan.scans.get(name)) and (system_headers, toolkit) not in scanned.checked:
            try:
                scanned.check(system_headers, toolkit)
            except CompileError as error:
                variant = next(one for group in shard.variants for one in group if one.entry.name == name)
                raise CompileError(f"{plan.place(variant)}: {error}") from None


def foreign_toolkits(plan: Plan, compiler: Compiler) -> Iterator[str]:
    """A warning for each include dir that holds the headers of another toolkit than the compiler's."""
    folders = {folder for scanned in plan.scans.values() if scanned.origin for folder in scanned.origin.toolkits}
    for folder in sorted(folders - {os.path.realpath(compiler.headers or "/usr/include")}):
        yield (
            f"the include dir {show_path(folder)} belongs to another CUDA toolkit, so CUDA's own headers come from "
            f"{compiler} instead; remove it, or set CUBINET_NVCC to that toolkit's nvcc"
        )


def check_budgets(plan: Plan, contents: BundleContents) -> None:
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


def check_host_pointers(plan: Plan, contents: BundleContents) -> None:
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
