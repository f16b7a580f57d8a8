"""Warns where kernels that use one device variable can land in different modules, each with a copy of its own."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cubinet.base import abbreviate
from cubinet.compiler import READ_ONLY, Snapshot
from cubinet.cxx import demangled
from cubinet.model import Arch, Variant

from .._manifest import Plan
from .tasks import ShardImage

# nvcc puts a unit's own identifier in the symbols of its static variables, in one of two ways.
_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")  # `__nv_static_4_abcd_gain`, where 4 is the length of `abcd`
_INTERNAL_NAMESPACE = re.compile(r"\b_INTERNAL_\w+::")  # `_INTERNAL_5ef3_4_k_cu_91ab::gain`, once demangled
_INNERMOST_ARGUMENTS = re.compile(r"<[^<>]*>|\[abi:\w+\]")  # the `<int>` of `table<Pair<int>>`, or `[abi:cxx11]`
_VARIANTS_SHOWN = 3


class _VariableName(NamedTuple):
    """What a variable is called, alike in every unit that has it."""

    qualified: str  # `Filter<int>::gain`
    short: str  # `gain`


class _VariableUse(NamedTuple):
    """A variant whose code uses some variable."""

    variant: Variant
    module: str  # equal for variants that are always loaded together
    is_written: bool  # by any code in that module


def split_variable_warnings(plan: Plan, images: Iterable[ShardImage]) -> list[str]:
    """Return a warning for each variable that is written, and whose users can land in different modules."""
    uses: dict[tuple[_VariableName, Arch], list[_VariableUse]] = {}
    for image in images:
        for name, use in _uses_in(image):
            uses.setdefault((name, image.arch), []).append(use)
    warnings: list[str] = []
    for (name, _), uses_of_name in uses.items():
        if _is_split(uses_of_name):
            warnings += _warnings_about(plan, name.short, uses_of_name)
    return list(dict.fromkeys(warnings))  # targets mostly give the same ones


def _uses_in(image: ShardImage) -> Iterator[tuple[_VariableName, _VariableUse]]:
    """Yield the uses of variables in `image`, but for those under `globals`, which are meant to be a variant's own."""
    if not image.variables:
        return
    table_of_instance: list[str] = []
    for part in image.parts:
        table_of_instance += [part.table_digest] * part.size
    for symbol, instances in image.variables.items():
        name = _variable_name(symbol.removeprefix(READ_ONLY))
        is_written = not symbol.startswith(READ_ONLY)
        for index in instances:
            variant = image.shard.variants[index][0]
            if not any(re.search(_whole_word(name.short), listed) for listed in variant.entry.globals):
                yield name, _VariableUse(variant, _module_of(variant, table_of_instance[index]), is_written)


def _module_of(variant: Variant, table_digest: str) -> str:
    """Return a name for the module that `variant` is sure to be in."""
    entry = variant.entry
    if entry.module and not entry.globals:
        return f"{entry.snapshot} {table_digest}"
    # Kernels with globals are loaded apart, and a template's unlisted variants are compiled apart.
    return variant.key


def _is_split(uses: list[_VariableUse]) -> bool:
    """Return whether a variable with these uses is written, and can have more than one copy."""
    return any(use.is_written for use in uses) and len({use.module for use in uses}) > 1


def _warnings_about(plan: Plan, name: str, uses: list[_VariableUse]) -> Iterator[str]:
    """Yield a warning for each split variable called `name`, unless earlier ones have named all its users."""
    reported: set[str] = set()
    for group in _group_by_variable(plan, name, uses):
        keys = {use.variant.key for use in group}
        if not _is_split(group) or keys <= reported:
            continue
        reported |= keys
        users = abbreviate(sorted({str(use.variant) for use in group}), _VARIANTS_SHOWN)
        yield (
            f"{plan.place(group[0].variant)}: {users} use the variable {name}, "
            "but can land in different modules, each with its own copy; "
            "pass a pointer to share it, or list it under 'globals' to keep it apart"
        )


def _group_by_variable(plan: Plan, name: str, uses: list[_VariableUse]) -> list[list[_VariableUse]]:
    """Group the uses of variables called `name` by the variable that they mean, the largest group first.

    Entries mean the same one if they have a file in common that any of them lists as a source or links, and the name
    is in what they have in common. A header alone gives each source its own variable, as it does under plain nvcc.
    """
    uses_by_snapshot: dict[Snapshot, list[_VariableUse]] = {}
    for use in uses:
        uses_by_snapshot.setdefault(plan.snapshots[use.variant.entry.snapshot], []).append(use)
    files = {snapshot: _files_by_identity(snapshot) for snapshot in uses_by_snapshot}

    groups = list(uses_by_snapshot.values())
    for first, *others in _sharing_a_source(files):
        common = set(files[first]).intersection(*(files[other] for other in others))
        if any(_mentions(first, files[first][identity], name) for identity in common):
            groups.append([use for snapshot in (first, *others) for use in uses_by_snapshot[snapshot]])
    return sorted(groups, key=len, reverse=True)


def _sharing_a_source(files: dict[Snapshot, dict[str, str]]) -> list[tuple[Snapshot, ...]]:
    """Return each set of two or more snapshots that all hold a file which one of them compiles or links."""
    holders: dict[str, list[Snapshot]] = {}
    for snapshot, identities in files.items():
        for identity in identities:
            holders.setdefault(identity, []).append(snapshot)
    sets = []
    for snapshot in files:
        for source in (*snapshot.mains, *snapshot.linked):
            sets.append(tuple(holders[_file_identity(snapshot, source)]))
    return [snapshots for snapshots in dict.fromkeys(sets) if len(snapshots) > 1]


def _files_by_identity(snapshot: Snapshot) -> dict[str, str]:
    return {_file_identity(snapshot, file): file for file in snapshot.files}


def _file_identity(snapshot: Snapshot, file: str) -> str:
    """Return where the user has `file`, or else its digest: a bundle's snapshot knows its files by content alone."""
    return snapshot.places.get(file) or snapshot.files[file].digest


def _mentions(snapshot: Snapshot, file: str, name: str) -> bool:
    """Return whether `name` is a word of that file."""
    content = snapshot.sources.content(snapshot.files[file].digest)
    return re.search(_whole_word(name).encode(), content) is not None


def _whole_word(name: str) -> str:
    return rf"\b{re.escape(name)}\b"


@functools.lru_cache(maxsize=4096)
def _variable_name(symbol: str) -> _VariableName:
    """Return the names of the variable `symbol`, without the parts that differ from unit to unit."""
    prefix = _STATIC_PREFIX.match(symbol)
    if prefix:
        unit_length = int(prefix[1]) + len("_")
        symbol = symbol[prefix.end() + unit_length :]
    qualified = _INTERNAL_NAMESPACE.sub("", demangled(symbol))

    without_arguments = qualified
    while _INNERMOST_ARGUMENTS.search(without_arguments):
        without_arguments = _INNERMOST_ARGUMENTS.sub("", without_arguments)
    return _VariableName(qualified, without_arguments.rpartition("::")[2])
