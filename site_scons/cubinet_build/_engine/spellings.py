"""Which of an entry's listed values each dtype stands for, so that `T=x.dtype` finds a prebuilt variant."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from cubinet.model import DTYPE_OF, SPELLINGS, Entry, Values

from .._manifest import Plan
from .tasks import ShardImage


def with_spellings(plan: Plan, images: Iterable[ShardImage]) -> list[Entry]:
    """The plan's entries, once the compiler has said what their template arguments are."""
    said: dict[str, dict[str, str]] = {entry.name: {} for entry in plan.entries}
    for image in images:
        for name in image.shard.entries if image.dtypes else ():
            for value, dtype in image.dtypes.items():
                if said[name].setdefault(value, dtype) != dtype:  # it depends on the target, or on a define
                    said[name][value] = ""
    rows: dict[str, list[Values]] = {entry.name: [] for entry in plan.entries}
    for variant in plan.variants:
        rows[variant.entry.name].append(variant.values)
    return [entry._replace(spellings=_spellings(entry, rows[entry.name], said[entry.name])) for entry in plan.entries]


def _spellings(entry: Entry, rows: list[Values], said: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """A define's value is never shown to the compiler as a type, so it goes by its spelling."""
    found: dict[str, dict[str, str]] = {}
    for index, name in enumerate(entry.names):
        for value in sorted({entry.defaults.get(name, ""), *(row[index] for row in rows)}, key=_preference):
            dtype = (said if name not in entry.defines else {}).get(value, DTYPE_OF.get(value))
            if dtype and value not in ("float2", "double2"):  # which mean a complex number only under another name
                found.setdefault(name, {}).setdefault(dtype, value)
    return found


def _preference(value: str) -> tuple[int, str]:
    """Among values of one dtype, the usual spellings come first."""
    usual = SPELLINGS.get(DTYPE_OF.get(value, ""), ())
    return usual.index(value) if usual else len(DTYPE_OF), value
