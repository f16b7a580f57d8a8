"""Finds the entries of all the sources: scans each, drops what two share, and gives every entry a name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from cubinet.base import CompileError, show_path
from cubinet.compiler import Runner, Toolchain, default_jobs, find_toolchain
from cubinet.model import Arch, Values
from cubinet.store import LocalStore

from .functions import ManifestFunction
from .inventory import Inventory, take_inventory
from .kernels import KernelDraft
from .linking import find_linked, with_linked_settings
from .naming import Unnamed, unique_names
from .sources import ScanSource
from .targets import all_targets, oldest


class ScannedEntry(NamedTuple):
    """An entry of the manifest that is to be written."""

    function: ManifestFunction
    source: ScanSource
    rows: list[Values]
    requires: list[Arch]
    skipped: dict[Values, tuple[Arch, ...]]  # the listed targets that lack a variant, though they meet `requires`
    link: list[str]


def find_entries(
    sources: Sequence[ScanSource], notes: list[str], on_done: Callable[[ScanSource], None]
) -> dict[str, ScannedEntry]:
    """Return the entries by name, in the order of their sources.

    `notes` gets what is left out, and why. `on_done` is called as each source has been compiled.
    """
    toolchain = find_toolchain(LocalStore())
    for arch in sorted({arch for source in sources for arch in source.settings.archs}):
        toolchain.require(arch)
    known = all_targets(toolchain)
    inventories = _take_inventories(sources, toolchain, known, on_done)
    duplicates = _DuplicateFilter(inventories)
    entries = []
    for inventory in inventories:
        notes += inventory.notes()
        if not inventory.kernels.listed:
            continue
        linked = find_linked(inventory, inventories, notes)
        source = with_linked_settings(inventory, linked, notes)
        link = [other.source.path for other in linked]
        for function, draft in duplicates.new_kernels(inventory):
            entry = _make_entry(function, draft, source, link, known[0])
            if entry:
                entries.append(entry)
            else:
                path = show_path(source.path)
                notes.append(f"{path}: left out, since none of the listed targets has it: {function.name}")
    names = unique_names([Unnamed(entry.function, entry.source.path) for entry in entries])
    return dict(zip(names, entries, strict=True))


def _take_inventories(
    sources: Sequence[ScanSource], toolchain: Toolchain, known: list[Arch], on_done: Callable[[ScanSource], None]
) -> list[Inventory]:
    """Compile the sources side by side. If some fail, raise one error that has the message of each."""
    runner = Runner()
    inventories = {}
    errors = {}

    def take(source: ScanSource) -> Inventory:
        return take_inventory(source, toolchain, runner, known)

    with runner.parallel(take, sources, default_jobs()) as finished:
        for source, future in finished:
            try:
                inventories[source] = future.result()
            except CompileError as error:
                errors[source] = str(error)
            on_done(source)
    if errors:
        raise CompileError("\n".join(errors[source] for source in sources if source in errors))
    return [inventories[source] for source in sources]


class _DuplicateFilter:
    """Lets a kernel that several sources get from one header be listed only for the first, if they compile it alike."""

    def __init__(self, inventories: list[Inventory]) -> None:
        self._seen_functions: set[Hashable] = set()
        self._seen_variants: set[Hashable] = set()
        self._instantiated: set[Hashable] = set()  # the origins of the templates that have a variant in any source
        for inventory in inventories:
            for draft in inventory.kernels.listed.values():
                if draft.rows:
                    self._instantiated.add(inventory.origin(draft))

    def new_kernels(self, inventory: Inventory) -> Iterator[tuple[ManifestFunction, KernelDraft]]:
        """Yield the kernels of a source in its own order, with only the variants that no earlier source had."""
        settings = inventory.source.settings
        for function, draft in sorted(inventory.kernels.listed.items(), key=lambda item: item[1].position):
            identity = (function, draft.file_digest, settings.words, settings.defines, settings.archs)
            new_rows = {}
            for values, targets in draft.rows.items():
                variant = (identity, values, draft.codes[values])
                if variant not in self._seen_variants:
                    self._seen_variants.add(variant)
                    new_rows[values] = targets
            is_unused_template = not draft.rows and inventory.origin(draft) not in self._instantiated
            if new_rows or (is_unused_template and identity not in self._seen_functions):
                self._seen_functions.add(identity)
                yield function, draft._replace(rows=new_rows)


def _make_entry(
    function: ManifestFunction, draft: KernelDraft, source: ScanSource, link: list[str], oldest_known: Arch
) -> ScannedEntry | None:
    """Turn the targets that have each variant into `requires` and exclusions.

    Return None if some of the source's targets meet `requires`, and yet none has the kernel.
    """
    having = set().union(*draft.rows.values()) or draft.targets
    requires = [] if oldest_known in having else oldest(having)
    built_for = [arch for arch in source.settings.archs if not requires or any(map(arch.provides, requires))]
    if built_for and not any(arch.virtual in having for arch in built_for):
        return None
    rows = []
    skipped = {}
    for values, targets in draft.rows.items():
        lacking = tuple(arch for arch in built_for if arch.virtual not in targets)
        if not lacking:
            rows.append(values)
        elif len(lacking) < len(built_for):
            rows.append(values)
            skipped[values] = lacking
    return ScannedEntry(function, source, rows, [arch._replace(ptx=False) for arch in requires], skipped, link)
