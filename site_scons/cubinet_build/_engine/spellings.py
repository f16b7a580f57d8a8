"""Finds which of an entry's listed values each dtype stands for, so that `T=x.dtype` finds a prebuilt variant."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from cubinet.model import DTYPE_OF, SPELLINGS, Entry, Values

from .._manifest import Plan
from .tasks import ShardImage

_NO_SINGLE_DTYPE = ""
# These are laid out as complex numbers are, but mean one only under another name, such as cuComplex.
_PLAIN_VECTORS = ("float2", "double2")


def entries_with_spellings(plan: Plan, images: Iterable[ShardImage]) -> list[Entry]:
    """Return the plan's entries, each with its `spellings`, from what the compiler said of its template arguments."""
    dtypes = _dtypes_by_entry(plan, images)
    rows: dict[str, list[Values]] = {entry.name: [] for entry in plan.entries}
    for variant in plan.variants:
        rows[variant.entry.name].append(variant.values)
    return [entry._replace(spellings=_spellings(entry, rows[entry.name], dtypes[entry.name])) for entry in plan.entries]


def _dtypes_by_entry(plan: Plan, images: Iterable[ShardImage]) -> dict[str, dict[str, str]]:
    """Return, for each entry, the dtype that the compiler gave each template argument in its shards."""
    dtypes_by_entry: dict[str, dict[str, str]] = {entry.name: {} for entry in plan.entries}
    for image in images:
        if not image.dtypes:
            continue
        for name in image.shard.entries:
            dtypes = dtypes_by_entry[name]
            for value, dtype in image.dtypes.items():
                if value not in dtypes:
                    dtypes[value] = dtype
                elif dtypes[value] != dtype:  # it depends on the target, or on a define
                    dtypes[value] = _NO_SINGLE_DTYPE
    return dtypes_by_entry


def _spellings(entry: Entry, rows: list[Values], compiled_dtypes: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return, for each parameter of `entry` that takes types, the listed value that each dtype selects."""
    spellings: dict[str, dict[str, str]] = {}
    for column, name in enumerate(entry.names):
        values = {row[column] for row in rows}
        if name in entry.defaults:
            values.add(entry.defaults[name])
        # A define's value is never shown to the compiler as a type, so it goes by its spelling alone.
        dtype_of = DTYPE_OF if name in entry.defines else {**DTYPE_OF, **compiled_dtypes}
        typed_values = [value for value in values if dtype_of.get(value) and value not in _PLAIN_VECTORS]
        for value in sorted(typed_values, key=_preference):
            spellings.setdefault(name, {}).setdefault(dtype_of[value], value)
    return spellings


def _preference(value: str) -> tuple[int, str]:
    """Rank the values of one dtype: its usual spellings in their order, and then the others by name."""
    usual_spellings = SPELLINGS.get(DTYPE_OF.get(value, ""), ())
    if usual_spellings:
        return usual_spellings.index(value), value
    return len(DTYPE_OF), value
