"""What can fail a build, or earn a warning, though the compiler passed it. Stored images are checked too."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping

from cubinet.base import CompileError, ManifestError, abbreviate, show_path, suggest
from cubinet.compiler import Compiler, Shard, Snapshot, has_compiler_headers
from cubinet.formats import BundleContents, Placement
from cubinet.model import Facts, Table
from cubinet.store import SystemHeaders

from .._manifest import Plan
from .settings import ignored_variables

_LINES_SHOWN = 20
_VARIABLES_SHOWN = 5


def environment_warnings() -> Iterator[str]:
    """Yield a warning if the environment has settings for nvcc, which cubinet's compiles ignore."""
    names = ignored_variables()
    if names:
        yield (
            f"{abbreviate(names, _VARIABLES_SHOWN)} is set, but has no effect: compiles ignore the environment; "
            "use the manifest's options and include_dirs, and CUBINET_CXX"
        )


def toolkit_warnings(plan: Plan, compiler: Compiler) -> Iterator[str]:
    """Yield a warning for each include dir that holds the headers of another toolkit than the compiler's."""
    folders: set[str] = set()
    for snapshot in plan.scans.values():
        if snapshot.origin:
            folders.update(filter(has_compiler_headers, snapshot.origin.toolkits))
    folders.discard(os.path.realpath(compiler.headers or "/usr/include"))
    for folder in sorted(folders):
        yield (
            f"the include dir {show_path(folder)} belongs to another CUDA toolkit, so CUDA's own headers come from "
            f"{compiler} instead; remove it, or set CUBINET_NVCC to that toolkit's nvcc"
        )


def check_shadows(plan: Plan, shard: Shard, system_headers: SystemHeaders, toolkit: str | None) -> None:
    """Refuse an image if plain nvcc, in the folders of any of its entries, would have read other headers."""
    first_entries: dict[Snapshot, str] = {}
    for name in sorted(shard.entries):
        if name in plan.scans:  # an entry that comes from a bundle has no folders
            first_entries.setdefault(plan.scans[name], name)
    for snapshot, name in first_entries.items():
        if (system_headers, toolkit) in snapshot.checked:
            continue
        try:
            snapshot.check(system_headers, toolkit)
        except CompileError as error:
            variants = [variant for group in shard.variants for variant in group if variant.entry.name == name]
            raise CompileError(f"{plan.place(variants[0])}: {error}") from None


def check_budgets(plan: Plan, contents: BundleContents) -> None:
    """Refuse the kernels that use more than their entries' `budget`, all in one error."""
    facts_at = _facts_reader(contents)
    lines = []
    for variant, placements in contents.variants:
        if not variant.entry.budget:
            continue
        for placement in placements:
            for excess in _excesses(facts_at(placement), variant.entry.budget):
                lines.append(f"{plan.place(variant)}: {variant} is over its budget on {placement.arch}: {excess}")
    if len(lines) > _LINES_SHOWN:
        lines = [*lines[:_LINES_SHOWN], f"and {len(lines) - _LINES_SHOWN:,} more"]
    if lines:
        raise CompileError("\n".join(lines))


def _excesses(facts: Facts, budget: Mapping[str, int]) -> Iterator[str]:
    """Yield a phrase for each resource of which a kernel, or any kernel of a launcher, uses more than `budget`."""
    for symbol, used in facts.kernels.items():
        which_kernel = f", in its kernel {symbol}" if symbol != facts.symbol else ""
        for resource, limit in budget.items():
            amount = used.get(resource) or 0
            if amount > limit:
                yield f"{resource} is {amount}, above {limit}{which_kernel}"


def check_host_pointers(plan: Plan, contents: BundleContents) -> None:
    """Refuse a name under a launcher's `host` that is none of its pointer parameters."""
    facts_at = _facts_reader(contents)
    for variant, placements in contents.variants:
        if not variant.entry.host or not placements:
            continue
        params = facts_at(placements[0]).params  # a host function has the same ones for every target
        pointers = [param.name for param in params if param.name and param.kind == "pointer"]
        unknown = set(variant.entry.host).difference(pointers)
        if not unknown:
            continue
        name = min(unknown)
        if any(param.name is None for param in params):
            hint = "its parameters' names cannot all be read, so wrap it in a function of your own"
        else:
            hint = suggest(name, pointers)
        raise ManifestError(f"{plan.place(variant)}: 'host' lists {name}, but {variant} has no such pointer; {hint}")


def _facts_reader(contents: BundleContents) -> Callable[[Placement], Facts]:
    """Return a function that gives the facts of the code at a placement. It reads each table once."""

    @functools.cache
    def read_table(table_digest: str) -> Table:
        return Table(contents.image(table_digest).table)

    return lambda placement: read_table(placement.image).facts(placement.slot)
