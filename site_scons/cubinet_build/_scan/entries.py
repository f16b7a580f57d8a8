"""Finds the entries of all the sources: scans each, drops what two share, and gives every entry a name."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from cubinet.base import CompileError, abbreviate, show_path
from cubinet.compiler import Nvcc, Runner, default_jobs, find_toolchain
from cubinet.cxx import demangled
from cubinet.model import Arch, Values
from cubinet.store import LocalStore

from .functions import ManifestFunction
from .inputs.sources import ScanSource
from .inventory import Inventory, take_inventory
from .kernels import KernelDraft
from .launchers import LauncherFinder, SourceLaunchers
from .linking import find_conflict, find_globals, find_linked, used_on_device, with_linked_settings
from .naming import Unnamed, unique_names
from .targets import all_targets, oldest

_Step = Callable[[str], AbstractContextManager[None]]


class ScannedEntry(NamedTuple):
    """An entry of the manifest that is to be written."""

    function: ManifestFunction
    source: ScanSource
    rows: list[Values]
    requires: list[Arch]
    skipped: dict[Values, tuple[Arch, ...]]  # the listed targets that lack a variant, though they meet `requires`
    link: list[str]
    globals: tuple[str, ...] = ()
    is_launcher: bool = False
    host: tuple[str, ...] = ()


def find_entries(
    sources: Sequence[ScanSource], notes: list[str], step: _Step, with_launchers: bool = False
) -> dict[str, ScannedEntry]:
    """Return the entries by name, in the order of their sources.

    `notes` gets what is left out, and why. Each compile runs inside a `step`, which is told what it is.
    """
    toolchain = find_toolchain(LocalStore())
    spares = [source for source in sources if source.is_spare]
    sources = [source for source in sources if not source.is_spare]
    for arch in sorted({arch for source in sources for arch in source.settings.archs}):
        toolchain.require(arch)
    known = all_targets(toolchain)
    runner = Runner()

    def take(source: ScanSource) -> Inventory:
        with step(show_path(source.path)):
            return take_inventory(source, toolchain, runner, known, with_host=with_launchers)

    inventories = _take_inventories(sources, take, runner)
    launchers = [SourceLaunchers({}, [], []) for _ in inventories]
    if with_launchers:
        finder = _finder_with_spares(inventories, spares, take, notes)
        finder.keep_variables_together(notes)
        launchers = _try_launchers(finder, inventories, Nvcc(toolchain), runner, step)

    duplicates = _DuplicateFilter()
    for inventory, its_launchers in zip(inventories, launchers, strict=True):
        duplicates.note_variants(inventory, [*inventory.kernels.listed.values(), *its_launchers.listed.values()])
    entries: list[ScannedEntry] = []
    for inventory, its_launchers in zip(inventories, launchers, strict=True):
        notes += [*inventory.notes(), *its_launchers.notes]
        entries += _entries_of(inventory, its_launchers, inventories, duplicates, known[0], notes)
    names = unique_names([Unnamed(entry.function, entry.source.path) for entry in entries])
    return dict(zip(names, entries, strict=True))


def _entries_of(
    inventory: Inventory,
    launchers: SourceLaunchers,
    inventories: list[Inventory],
    duplicates: _DuplicateFilter,
    oldest_known: Arch,
    notes: list[str],
) -> Iterator[ScannedEntry]:
    """Yield the entries of one source: its kernels, and then its launchers."""
    path = show_path(inventory.source.path)
    kernels_linked = find_linked(inventory, inventories, notes) if inventory.kernels.listed else []
    if launchers.linked and launchers.can_kernels_link and inventory.has_variables():
        kernels_linked = launchers.linked  # entries share variables only if they link the same files
    kinds = (False, inventory.kernels.listed, kernels_linked), (True, launchers.listed, launchers.linked)
    for is_launcher, listed, linked in kinds:
        source = with_linked_settings(inventory, linked)
        link = [other.source.path for other in linked]
        for function, draft in duplicates.new_functions(inventory, listed):
            entry = _make_entry(function, draft, source, link, oldest_known)
            variables = find_globals(draft, inventory, linked, inventories)
            conflict = find_conflict(inventory, linked, used_on_device(inventory, linked, draft.symbols))
            unshared = set() if is_launcher or launchers.can_kernels_link else inventory.variables_of(draft.symbols)
            if unshared:
                notes.append(
                    f"{path}: left out, since it would not share {abbreviate(sorted(unshared))} with the launchers, "
                    f"whose files cannot be device-linked; make what two of them define static: {function.name}"
                )
            elif conflict:
                notes.append(f"{path}: left out, {conflict}: {function.name}")
            elif entry is None:
                notes.append(f"{path}: left out, since none of the listed targets has it: {function.name}")
            elif variables.hidden:
                notes.append(
                    f"{path}: left out, since nothing could set {abbreviate(sorted(variables.hidden))} for it; "
                    f"declare that variable `extern` there: {function.name}"
                )
            else:
                yield entry._replace(globals=tuple(sorted(variables.named)), is_launcher=is_launcher, host=draft.host)


def _take_inventories(
    sources: Sequence[ScanSource],
    take: Callable[[ScanSource], Inventory],
    runner: Runner,
) -> list[Inventory]:
    """Compile the sources side by side. If some fail, raise one error that has the message of each."""
    inventories = {}
    errors = {}
    with runner.parallel(take, sources, default_jobs()) as finished:
        for source, future in finished:
            try:
                inventories[source] = future.result()
            except CompileError as error:
                errors[source] = str(error)
    if errors:
        raise CompileError("\n".join(errors[source] for source in sources if source in errors))
    return [inventories[source] for source in sources]


def _finder_with_spares(
    inventories: list[Inventory], spares: list[ScanSource], take: Callable[[ScanSource], Inventory], notes: list[str]
) -> LauncherFinder:
    """Return a finder that also has those of the `spares` which mention a name that some launcher lacks."""
    everything = list(inventories)
    untried = {spare: Path(spare.path).read_bytes() for spare in spares}
    while True:
        finder = LauncherFinder(everything)
        names = {_unqualified_name(symbol).encode() for symbol in finder.missing_symbols()}
        wanted = [spare for spare, text in untried.items() if not names.isdisjoint(re.findall(rb"\w+", text))]
        if not wanted:
            return finder
        for spare in wanted:
            del untried[spare]
            # A build gives a linked file the options of a CUDA source.
            model = inventories[0].source.settings
            settings = spare.settings._replace(archs=model.archs, words=model.words)
            try:
                everything.append(take(spare._replace(settings=settings)))
            except CompileError:
                notes.append(f"{show_path(spare.path)}: no launcher is linked with it, since nvcc cannot compile it")


def _unqualified_name(symbol: str) -> str:
    """Return `f` for the symbol of `void ns::f<1>(int)`."""
    before_brackets = re.split(r"[<(\[]", demangled(symbol))[0]
    return re.split(r"\W", before_brackets)[-1]


def _try_launchers(
    finder: LauncherFinder, inventories: list[Inventory], compiler: Nvcc, runner: Runner, step: _Step
) -> list[SourceLaunchers]:
    """Return the launchers of each source, which are compiled side by side."""

    def launchers_of(index: int) -> SourceLaunchers:
        with step(f"the launchers of {show_path(inventories[index].source.path)}"):
            return finder.launchers_of(inventories[index], compiler, runner)

    with runner.parallel(launchers_of, range(len(inventories)), default_jobs()) as finished:
        results = {index: future.result() for index, future in finished}
    return [results[index] for index in sorted(results)]


class _DuplicateFilter:
    """Lets a function that several sources get from a header be listed only for the first, if they compile it alike."""

    def __init__(self) -> None:
        self._seen_functions: set[Hashable] = set()
        self._seen_variants: set[Hashable] = set()
        self._instantiated: set[Hashable] = set()  # the origins of the templates that have a variant in any source

    def note_variants(self, inventory: Inventory, drafts: list[KernelDraft]) -> None:
        """Learn which templates a source instantiates. This comes first, for every source."""
        self._instantiated.update(inventory.origin(draft) for draft in drafts if draft.rows)

    def new_functions(
        self, inventory: Inventory, listed: dict[ManifestFunction, KernelDraft]
    ) -> Iterator[tuple[ManifestFunction, KernelDraft]]:
        """Yield some functions of a source in its own order, with only the variants that no earlier source had."""
        settings = inventory.source.settings
        for function, draft in sorted(listed.items(), key=lambda item: item[1].position):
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
