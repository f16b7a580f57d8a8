"""A plan: all the variants that some manifests, or a bundle that stands for its own, ask for. Needs no compiler."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping

from cubinet.base import (
    ArgumentError,
    BundleError,
    KernelNotFound,
    ManifestError,
    abbreviate,
    debug,
    show_path,
    suggest,
)
from cubinet.compiler import ProjectFiles, Snapshot
from cubinet.cxx import template_parameters
from cubinet.formats import BundleReader
from cubinet.model import Arch, Entry, Values, Variant

from .basis import PlanInputs
from .nodes import Node
from .order import matched_order
from .reader import Draft, Manifest
from .rows import Row, Space, check_total, doubts, exclude, expand
from .targets import Targets


class Plan:
    """Entries, their variants and their snapshots, and where each was asked for."""

    def __init__(self, files: ProjectFiles) -> None:
        self.files, self.basis = files, PlanInputs(files)
        self.modes: set[str] = set()  # of the bundles that the plan comes from
        self.warnings: list[str] = []
        self.entries: list[Entry] = []
        self.variants: list[Variant] = []  # entry by entry
        self.snapshots: dict[str, Snapshot] = {}
        self.scans: dict[str, Snapshot] = {}  # by entry, since equal snapshots can come from different folders
        self._entry_places: dict[str, str] = {}
        self._rows: dict[str, Mapping[Values, Node]] = {}

    def place(self, variant: Variant) -> str:
        """The manifest line that asks for `variant`."""
        row = self._rows[variant.entry.name].get(variant.values)
        return row.place if row else self._entry_places[variant.entry.name]

    def claim(self, name: str, place: str) -> None:
        """Takes a name for the entry at `place`."""
        if name in self._entry_places:
            raise ManifestError(
                f"{place}: the entry {name} is already at {self._entry_places[name]}; rename one, or use 'extend'"
            )
        self._entry_places[name] = place

    def add(
        self, entry: Entry, rows: Mapping[Values, Node], listed: list[Values], skipped: Mapping[Values, Iterable[Arch]]
    ) -> None:
        if not listed:
            self.warnings.append(f"{self._entry_places[entry.name]}: {entry.name} lists no variant, so all need JIT")
        if not any(map(entry.exists_for, entry.archs)):
            self.warnings.append(
                f"{self._entry_places[entry.name]}: {entry.name} is not built, since it requires "
                f"{' or '.join(map(str, entry.requires))}, which none of {abbreviate(entry.archs, 16)} meets"
            )
        columns = {name: {row[at] for row in listed} for at, name in enumerate(entry.names) if name in entry.defines}
        entry = entry._replace(
            fixed_defines={name: min(values) for name, values in columns.items() if len(values) == 1}
        )
        self.entries.append(entry)
        self._rows[entry.name] = rows
        for values, node in rows.items():
            try:
                entry.check_packs(values)
            except ArgumentError as error:
                raise node.error(error) from None
        self.variants += [
            Variant(entry, values, key, tuple(sorted(skipped[values])) if values in skipped else ())
            for values, key in zip(listed, entry.keys(listed), strict=True)
        ]


def is_bundle(path: str) -> bool:
    if path.endswith(".cubinet"):
        return True
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"PK\3\4"


def load_plan(paths: Iterable[str], archs: tuple[Arch, ...] = (), files: ProjectFiles | None = None) -> Plan:
    """`archs`, if any, replace the top-level lists."""
    debug.configure()
    plan = Plan(files or ProjectFiles())
    with debug.phase("plan"):
        manifests, readers = [], []
        for path in {plan.basis.real(path): os.path.join(os.getcwd(), path) for path in paths}.values():
            real = plan.files.locate(path) or path
            if is_bundle(real):
                readers.append(BundleReader(real, show_path(real)))
                plan.basis.is_whole = False
            else:
                manifests.append(Manifest(path, plan.basis, overridden=bool(archs)))
        if not manifests and not readers:
            raise ArgumentError("there is no manifest to build")
        plan.warnings += archs.notes if isinstance(archs, Targets) else ()
        plan.warnings += dict.fromkeys(note for one in manifests for note in one.notes)
        _fill(plan, [draft for one in manifests for draft in one.drafts], readers, manifests, archs)
    return plan


def _fill(
    plan: Plan, drafts: list[Draft], readers: list[BundleReader], manifests: list[Manifest], archs: tuple[Arch, ...]
) -> None:
    spaces = {}
    for reader in readers:
        for entry in reader.entries():
            plan.claim(entry.name, reader.label)
            defaults = {name: [value] for name, value in entry.defaults.items()}
            spaces[entry.name] = Space(entry.name, entry.template or (), entry.defines, defaults)
    for draft in drafts:
        plan.claim(draft.entry.name, draft.node.place)
        spaces[draft.entry.name] = draft.space
    extensions: dict[str, list[Row]] = {name: [] for name in spaces}
    for key, rows in (pair for manifest in manifests for pair in manifest.extensions):
        if key.value not in spaces:
            hint = suggest(key.value, spaces) if spaces else "build it together with the manifest that has the entry"
            raise key.error(f"there is no entry '{key.value}' to extend; {hint}")
        plan.warnings += (note for row in rows.items() for note in doubts(row, spaces[key.value].defines))
        extensions[key.value] += map(spaces[key.value].row, rows.items())
    check_total(
        [*(row for draft in drafts for row in draft.rows), *(row for rows in extensions.values() for row in rows)]
    )
    check_total(exclusion.row for draft in drafts for exclusion in draft.exclusions)
    for reader in readers:
        _add_bundle(plan, reader, extensions, archs)
    for draft in drafts:
        try:
            snapshot = plan.scans[draft.entry.name] = plan.basis.scan(draft.inputs)
        except ManifestError as error:
            raise draft.node.error(error) from None
        plan.snapshots.setdefault(snapshot.digest, snapshot)
        _add_draft(
            plan, draft, _retarget(draft.entry, archs)._replace(snapshot=snapshot.digest), extensions[draft.entry.name]
        )


def _retarget(entry: Entry, archs: tuple[Arch, ...]) -> Entry:
    return entry.targeting(archs) if archs and not entry.own_archs else entry


def _add_draft(plan: Plan, draft: Draft, entry: Entry, extension: list[Row]) -> None:
    if not entry.archs:
        raise draft.node.error(f"{entry.name} has no architectures; add a line such as 'archs: [sm_80, compute_80]'")
    known = {*draft.entry.archs, *entry.archs}
    for exclusion in draft.exclusions:
        if unknown := set(exclusion.archs) - known:
            raise exclusion.row.node.error(
                f"this exclude matches nothing: {entry.name} is not built for {abbreviate(unknown)}; "
                + suggest(str(min(unknown)), map(str, known))
            )
    # A row that `extend` adds was missed in use, so it outranks an exclude of the whole variant.
    extended = expand(extension)
    rows = expand(draft.rows) | extended
    dropped, skipped = exclude(draft.space, rows, draft.exclusions)
    listed = [values for values in rows if values not in dropped or values in extended]
    if (ordered := _in_cxx_order(plan, draft, entry)).names != entry.names:
        moved = operator.itemgetter(*map(entry.names.index, ordered.names))
        listed, rows = list(map(moved, listed)), {moved(values): node for values, node in rows.items()}
        skipped = {moved(values): archs for values, archs in skipped.items()}
    plan.add(ordered, rows, listed, skipped)


def _in_cxx_order(plan: Plan, draft: Draft, entry: Entry) -> Entry:
    if not entry.template or "<" in entry.function:
        return entry
    sources = plan.snapshots[entry.snapshot].contents().values()
    declared = template_parameters(sources, entry.function, entry.launcher)
    try:
        order = matched_order(entry.template, declared)
    except ArgumentError as error:
        raise draft.node.error(f"cannot match the template parameters of {entry.function}: {error}") from None
    if order != entry.template:
        plan.warnings.append(
            f"{draft.node.place}: {entry.name} takes its template parameters in the C++'s order: {', '.join(order)}"
        )
    return entry._replace(template=order)


def _add_bundle(plan: Plan, reader: BundleReader, extensions: dict[str, list[Row]], archs: tuple[Arch, ...]) -> None:
    plan.modes.add(reader.mode)
    if archs and (kept := [entry.name for entry in reader.entries() if entry.own_archs]):
        plan.warnings.append(f"{abbreviate(kept)} set its own archs, which --arch does not replace")
    listed: dict[str, dict[Values, tuple[Arch, ...]]] = {}
    for variant, _ in reader.variants():
        listed.setdefault(variant.entry.name, {})[variant.values] = variant.skipped
    for entry in reader.entries():
        if entry.snapshot not in plan.snapshots:
            try:
                plan.snapshots[entry.snapshot] = Snapshot(*reader.sources(entry.snapshot))
            except KernelNotFound as error:
                raise BundleError(str(error)) from None
        own, extended = listed.get(entry.name, {}), expand(extensions[entry.name])
        plan.add(_retarget(entry, archs), extended, list(own | extended), own)
