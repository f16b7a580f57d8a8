"""Makes a plan from manifests and bundles: reads them, scans their sources, and expands their variants."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable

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
from cubinet.formats import BundleReader, open_bundles, split_wheel_path
from cubinet.model import Arch, Entry, Values

from .basis import NO_PRESETS, PlanInputs, Presets
from .nodes import Node
from .order import matched_order
from .plan import Plan
from .reader import EntryDraft, Manifest, load_manifest
from .rows import RowReader, VariantRow, check_total, exclude, expand
from .targets import Targets
from .values import likely_mistakes

_ZIP_MAGIC = b"PK\3\4"


def load_plan(
    paths: Iterable[str],
    archs: tuple[Arch, ...] = (),
    files: ProjectFiles | None = None,
    presets: Presets = NO_PRESETS,
    earlier: PlanInputs | None = None,
) -> Plan:
    """Return the plan of the manifests and bundles at `paths`. `archs`, if any, replace their top-level targets.

    `earlier` may have scanned some sources in the same `files` already.
    """
    debug.configure()
    plan = Plan(files or ProjectFiles(), presets)
    if earlier:
        plan.basis.earlier_scans = earlier.scans
    with debug.phase("plan"):
        manifests, bundles = _read_inputs(plan, paths, archs_overridden=bool(archs))
        if isinstance(archs, Targets):
            plan.warnings += archs.notes
        plan.warnings += dict.fromkeys(note for manifest in manifests for note in manifest.notes)
        drafts = [draft for manifest in manifests for draft in manifest.drafts]
        row_readers = _claim_names(plan, drafts, bundles)
        entries = [draft.entry for draft in drafts] + [entry for bundle in bundles for entry in bundle.entries()]
        of_extensions = {entry.name for entry in entries if entry.extension}
        extensions = _extension_rows(plan, manifests, row_readers, of_extensions)
        _check_size(drafts, extensions)
        for bundle in bundles:
            _add_bundle(plan, bundle, extensions, archs)
        for draft in drafts:
            _add_draft(plan, draft, extensions[draft.entry.name], archs)
        _warn_of_unused_targets(plan, archs)
    return plan


def is_bundle(path: str) -> bool:
    """Tell a bundle from a manifest, by its name or else by its first bytes."""
    if path.endswith(".cubinet") or split_wheel_path(path)[0]:
        return True
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # a pipe can be read only once
        return False
    with open(path, "rb") as file:
        return file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC


def _read_inputs(plan: Plan, paths: Iterable[str], archs_overridden: bool) -> tuple[list[Manifest], list[BundleReader]]:
    """Read the manifests, and open the bundles, at `paths`. A file that is named twice counts once."""
    by_real_path = {plan.basis.real(path): os.path.join(os.getcwd(), path) for path in paths}
    if not by_real_path:
        raise ArgumentError("there is no manifest to build")
    manifests = []
    bundles = []
    for path in by_real_path.values():
        located = plan.files.locate(path) or path
        if is_bundle(located):
            bundles += open_bundles(located, show_path(located))
            plan.basis.mark_incomplete()
        elif os.path.basename(path) == "setup.py":
            raise ManifestError(f"{show_path(path)} is no manifest; `cubinet wheel FOLDER -o DIR` builds its project")
        else:
            manifests.append(load_manifest(path, plan.basis, archs_overridden))
    return manifests, bundles


def _claim_names(plan: Plan, drafts: list[EntryDraft], bundles: list[BundleReader]) -> dict[str, RowReader]:
    """Claim the name of every entry. Return, by those names, what reads the rows that extend each."""
    row_readers = {}
    for bundle in bundles:
        for entry in bundle.entries():
            plan.claim(entry.name, bundle.label)
            row_readers[entry.name] = RowReader(entry, {name: [value] for name, value in entry.defaults.items()})
    for draft in drafts:
        plan.claim(draft.entry.name, draft.node.place)
        row_readers[draft.entry.name] = draft.row_reader
    return row_readers


def _extension_rows(
    plan: Plan, manifests: list[Manifest], row_readers: dict[str, RowReader], of_extensions: set[str]
) -> dict[str, list[VariantRow]]:
    """Return, for the name of every entry, the rows that `extend` adds to it."""
    extensions: dict[str, list[VariantRow]] = {name: [] for name in row_readers}
    for manifest in manifests:
        for key, rows in manifest.extended:
            name = key.value
            if name not in row_readers:
                hint = "build it together with the manifest that has the entry"
                if row_readers:
                    hint = suggest(name, row_readers)
                raise key.error(f"there is no entry '{name}' to extend; {hint}")
            if name in of_extensions and rows.items():
                raise key.error(f"{name} belongs to an extension, which has no variants to add")
            for row in rows.items():
                plan.warnings += likely_mistakes(row, row_readers[name].defines)
                extensions[name].append(row_readers[name].row(row))
    return extensions


def _check_size(drafts: list[EntryDraft], extensions: dict[str, list[VariantRow]]) -> None:
    """Refuse manifests that list, or exclude, too many variants, before any row is expanded."""
    rows = [row for draft in drafts for row in draft.rows]
    for extension in extensions.values():
        rows += extension
    check_total(rows)
    check_total(exclusion.row for draft in drafts for exclusion in draft.exclusions)


def _add_bundle(
    plan: Plan, bundle: BundleReader, extensions: dict[str, list[VariantRow]], archs: tuple[Arch, ...]
) -> None:
    """Add a bundle's entries as they are stored, so that their variants keep their keys."""
    plan.modes.add(bundle.mode)
    with_own_archs = [entry.name for entry in bundle.entries() if entry.own_archs]
    if archs and with_own_archs:
        plan.warnings.append(f"{abbreviate(with_own_archs)} set its own archs, which --arch does not replace")
    stored: dict[str, dict[Values, tuple[Arch, ...]]] = {}  # by entry: each variant, and the targets that it skips
    for variant, _ in bundle.variants():
        stored.setdefault(variant.entry.name, {})[variant.values] = variant.skipped
    for entry in bundle.entries():
        if entry.snapshot not in plan.snapshots:
            try:
                plan.snapshots[entry.snapshot] = Snapshot(*bundle.sources(entry.snapshot))
            except KernelNotFound as error:  # the bundle was shipped without its sources
                raise BundleError(str(error)) from None
        variants = stored.get(entry.name, {})
        extended = expand(extensions[entry.name])
        plan.add(_retargeted(entry, archs), rows=extended, listed=list(variants | extended), skipped=variants)


def _add_draft(plan: Plan, draft: EntryDraft, extension: list[VariantRow], archs: tuple[Arch, ...]) -> None:
    """Add a manifest's entry: scan its source, and list its variants with their values in the C++'s order."""
    snapshot = _scan(plan, draft)
    entry = _retargeted(draft.entry, archs)._replace(snapshot=snapshot.digest)
    _check_archs(draft, entry)
    extended = expand(extension)
    rows = expand(draft.rows) | extended
    dropped, skipped = exclude(entry, rows, draft.exclusions)
    # A row that `extend` adds was missed in use, so it outranks an exclude of the whole variant.
    listed = [values for values in rows if values not in dropped or values in extended]
    ordered = _in_cxx_order(plan, draft.node, entry)
    if ordered.names != entry.names:
        reorder = operator.itemgetter(*(entry.names.index(name) for name in ordered.names))
        listed = [reorder(values) for values in listed]
        rows = {reorder(values): node for values, node in rows.items()}
        skipped = {reorder(values): skipped_archs for values, skipped_archs in skipped.items()}
    plan.add(ordered, rows, listed, skipped)


def _scan(plan: Plan, draft: EntryDraft) -> Snapshot:
    """Return the snapshot of an entry's sources, and add it to the plan."""
    try:
        snapshot = plan.basis.scan(draft.scan_inputs)
    except ManifestError as error:
        raise draft.node.error(error) from None
    plan.scans[draft.entry.name] = snapshot
    plan.snapshots.setdefault(snapshot.digest, snapshot)
    return snapshot


def _retargeted(entry: Entry, archs: tuple[Arch, ...]) -> Entry:
    """Return `entry` with the targets of `--arch`, if that is given and the entry has none of its own."""
    if archs and not entry.own_archs:
        return entry.targeting(archs)
    return entry


def _warn_of_unused_targets(plan: Plan, archs: tuple[Arch, ...]) -> None:
    """Warn of each target of `--arch` for which nothing will be built, and say why."""
    for_gpus = [entry for entry in plan.entries if not entry.is_for_host]
    if plan.entries and not for_gpus:
        return
    unused = set(archs)
    for variant in plan.variants:
        if not unused:
            return
        entry = variant.entry
        unused -= {arch for arch in unused if arch in entry.archs and entry.exists_for(arch)} - set(variant.skipped)
    if not unused:
        return
    if for_gpus and all(entry.own_archs for entry in for_gpus):
        reason = "every entry sets its own 'archs', which --arch does not replace; move them to the top of the manifest"
    else:
        reason = "no entry has a variant for it; see their 'archs', 'requires' and 'exclude'"
    plan.warnings.append(f"nothing is built for {abbreviate(sorted(unused), 16)}, which --arch names: {reason}")


def _check_archs(draft: EntryDraft, entry: Entry) -> None:
    """Refuse a retargeted `entry` that has no targets, or that excludes one which it never has."""
    if not entry.archs and not entry.is_for_host:
        raise draft.node.error(
            f"{entry.extension or entry.name} has no architectures; add a line such as 'archs: [sm_80, compute_80]'"
        )
    known = {*draft.entry.archs, *entry.archs}  # an exclude may be meant for a target that --arch has replaced
    for exclusion in draft.exclusions:
        unknown = set(exclusion.archs) - known
        if unknown:
            hint = suggest(str(min(unknown)), map(str, known))
            raise exclusion.row.node.error(
                f"this exclude matches nothing: {entry.name} is not built for {abbreviate(unknown)}; {hint}"
            )


def _in_cxx_order(plan: Plan, node: Node, entry: Entry) -> Entry:
    """Return the `entry` at `node` with its template parameters in the order that its sources declare them."""
    if not entry.template or "<" in entry.function:  # there each parameter has its place already
        return entry
    sources = plan.snapshots[entry.snapshot].contents().values()
    declared = template_parameters(sources, entry.function, entry.launcher)
    try:
        order = matched_order(entry.template, declared)
    except ArgumentError as error:
        raise node.error(f"cannot match the template parameters of {entry.function}: {error}") from None
    if order != entry.template:
        plan.warnings.append(
            f"{node.place}: {entry.name} takes its template parameters in the C++'s order: {', '.join(order)}"
        )
    return entry._replace(template=order)
