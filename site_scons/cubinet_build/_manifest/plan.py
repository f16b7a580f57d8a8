"""A plan: all the variants that some manifests, or a bundle that stands for its own, ask for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from cubinet.base import ArgumentError, ManifestError, abbreviate
from cubinet.compiler import ProjectFiles, Snapshot
from cubinet.model import Arch, Entry, Values, Variant

from .basis import PlanInputs, Presets
from .nodes import Node


class Plan:
    """Entries, their variants and their snapshots, and where each was asked for. `planner` fills it."""

    def __init__(self, files: ProjectFiles, presets: Presets) -> None:
        self.files = files
        self.basis = PlanInputs(files, presets)
        self.modes: set[str] = set()  # of the bundles that the plan comes from
        self.warnings: list[str] = []
        self.entries: list[Entry] = []
        self.variants: list[Variant] = []  # entry by entry
        self.snapshots: dict[str, Snapshot] = {}  # by digest
        self.scans: dict[str, Snapshot] = {}  # by entry, since equal snapshots can come from different folders
        self._entry_places: dict[str, str] = {}
        self._rows: dict[str, Mapping[Values, Node]] = {}

    def place(self, variant: Variant) -> str:
        """Return the manifest line that asks for `variant`, or else the bundle that has it."""
        row = self._rows[variant.entry.name].get(variant.values)
        return row.place if row else self._entry_places[variant.entry.name]

    def claim(self, name: str, place: str) -> None:
        """Take a name for the entry at `place`. Raise `ManifestError` if another entry has it."""
        if name in self._entry_places:
            raise ManifestError(
                f"{place}: the entry {name} is already at {self._entry_places[name]}; rename one, or use 'extend'"
            )
        self._entry_places[name] = place

    def add(
        self, entry: Entry, rows: Mapping[Values, Node], listed: list[Values], skipped: Mapping[Values, Iterable[Arch]]
    ) -> None:
        """Add an entry whose name has been claimed, with its `listed` variants. Raise `ManifestError`.

        `rows` has the manifest's row for each variant that one asks for, and `skipped` the targets that some leave out.
        """
        self._warn_if_not_built(entry, listed)
        for values, node in rows.items():
            try:
                entry.check_packs(values)
            except ArgumentError as error:
                raise node.error(error) from None
        if entry.defines:
            entry = entry._replace(fixed_defines=_fixed_defines(entry, listed))
        self.entries.append(entry)
        self._rows[entry.name] = rows
        for values, key in zip(listed, entry.keys(listed), strict=True):
            skipped_archs = tuple(sorted(skipped[values])) if values in skipped else ()
            self.variants.append(Variant(entry, values, key, skipped_archs))

    def _warn_if_not_built(self, entry: Entry, listed: list[Values]) -> None:
        """Warn of an entry for which a build would compile nothing."""
        place = self._entry_places[entry.name]
        if not listed:
            self.warnings.append(f"{place}: {entry.name} lists no variant, so all need JIT")
        if not entry.is_for_host and not any(entry.exists_for(arch) for arch in entry.archs):
            self.warnings.append(
                f"{place}: {entry.name} is not built, since it requires "
                f"{' or '.join(map(str, entry.requires))}, which none of {abbreviate(entry.archs, 16)} meets"
            )


def _fixed_defines(entry: Entry, listed: list[Values]) -> dict[str, str]:
    """Return the defines that have one value in all the `listed` variants, each with that value."""
    fixed = {}
    for position, name in enumerate(entry.names):
        if name in entry.defines:
            distinct = {values[position] for values in listed}
            if len(distinct) == 1:
                fixed[name] = distinct.pop()
    return fixed
