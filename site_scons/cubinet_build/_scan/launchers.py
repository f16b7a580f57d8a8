"""Finds the launchers of all the sources: the host functions that reach a launch, or a device variable.

Calls are followed from file to file, which also tells what each source must be linked with.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cubinet.base import show_path
from cubinet.compiler import Nvcc, Runner
from cubinet.model import Arch

from .functions import ManifestFunction, template_function
from .host.functions import HostFunction, find_host_function
from .host.graph import HostGraph, HostObject, Reached
from .host.outline import HostOutline
from .host.pointers import host_pointers
from .host.trial import Trial
from .inputs.sources import ScanSource
from .inventory import Inventory
from .kernels import KernelDraft
from .linking import find_conflict, find_linked, used_on_device, with_linked_settings
from .outline import KernelDeclaration
from .targets import by_age

_NAME_LIMIT = 200
_LAUNCH_IN_TEXT = re.compile(r"<<\s*<|\bcudaLaunch\w*Kernel")


class Candidate(NamedTuple):
    """A host function that may become a launcher."""

    function: HostFunction
    owner: Inventory  # the source that defines it
    reached: Reached


class SourceLaunchers(NamedTuple):
    """The launchers that one source's entries have."""

    listed: dict[ManifestFunction, KernelDraft]
    linked: list[Inventory]
    notes: list[str]
    can_kernels_link: bool = True  # which takes device linking, unlike the launchers' own `link`


class LauncherFinder:
    """Holds the host code of all the `inventories`, each of which must have some."""

    def __init__(self, inventories: list[Inventory]) -> None:
        self._inventories = inventories
        self._by_object = {_host(inventory): inventory for inventory in inventories}
        self._graph = HostGraph(self._by_object)
        self._candidates = {
            _host(inventory): [] if inventory.source.is_spare else list(self._candidates_in(inventory))
            for inventory in inventories
        }

    def missing_symbols(self) -> set[str]:
        """Return what the launchers need, and no source defines."""
        reached = [candidate.reached for candidates in self._candidates.values() for candidate in candidates]
        reached += self._graph.with_initialisers({file for each in reached for file in each.files})
        return {symbol for each in reached for symbol in each.missing()}

    def _candidates_in(self, inventory: Inventory) -> Iterator[Candidate]:
        """Yield the project's functions in one source that launch, or that set what a launch reads."""
        file = _host(inventory)
        for symbol in file.functions:
            if symbol in file.kernels or not inventory.host_outline.may_define(symbol):
                continue
            reached = self._graph.reached_from(file, [file.defined[symbol]])
            if reached.launches or reached.accesses_device_variable:
                function = find_host_function(symbol, inventory.host_outline)
                if function:
                    yield Candidate(function, inventory, reached)

    def keep_variables_together(self, notes: list[str]) -> None:
        """Move launchers to the source that links theirs, where they would otherwise have their own variables."""
        for file, inventory in self._by_object.items():
            users = [other for other in self._by_object if any(self._uses_state(other, file))]
            if len(users) < 2:
                continue
            home = self._home_for(file, users)
            movable = self._movable(file, users, home)
            apart = []
            for user in users:
                for candidate in [] if user is home else list(self._uses_state(user, file)):
                    self._candidates[user].remove(candidate)
                    if candidate in movable:
                        self._candidates[home].append(candidate)
                    else:
                        apart.append(candidate.function.label)
            if apart:
                notes.append(
                    f"{show_path(inventory.source.path)}: left out, since they would have other copies of its "
                    f"variables than the launchers of {show_path(home.path)}; "
                    f"write one source that includes both files, and scan that: {', '.join(apart)}"
                )

    def _home_for(self, file: HostObject, users: list[HostObject]) -> HostObject:
        """Return which of the `users` is to have all the launchers that use the variables of `file`.

        That is the one that links the most files, unless it could neither name nor call one of the file's own.
        """
        home = max(users, key=lambda user: (len(self._files_for(self._candidates[user])), user is not file))
        kept = [*self._candidates[home], *self._movable(file, users, home)]
        called = {symbol for candidate in kept for _, symbol in candidate.reached.symbols}
        for candidate in self._uses_state(file, file):
            if candidate not in kept and candidate.function.compiled.symbol not in called:
                return file
        return home

    def _movable(self, file: HostObject, users: list[HostObject], home: HostObject) -> list[Candidate]:
        """Return the launchers that use the variables of `file`, and that `home` both links and declares."""
        linked = self._files_for(self._candidates[home])
        outline = self._by_object[home].host_outline
        others = [user for user in users if user in linked and user is not home]
        candidates = [candidate for user in others for candidate in self._uses_state(user, file)]
        return [candidate for candidate in candidates if outline.declares(candidate.function.declaration)]

    def _uses_state(self, user: HostObject, file: HostObject) -> Iterator[Candidate]:
        """Yield the launchers of `user` that can use a variable of `file`, on the host or in a kernel."""
        views = self._by_object[file].views.distinct()
        for candidate in self._candidates[user]:
            kernels = {symbol for owner, symbol in candidate.reached.symbols if owner is file}
            on_device = any(view.uses.reached_from(kernels).intersection(view.uses.variables) for view in views)
            is_usable = not candidate.function.obstacle(candidate.owner.host_outline)
            if is_usable and (on_device or file in candidate.reached.with_variables):
                yield candidate

    def _files_for(self, candidates: list[Candidate]) -> set[HostObject]:
        """Return the files that a library of these launchers is made of."""
        usable = [each for each in candidates if not each.function.obstacle(each.owner.host_outline)]
        files = {file for candidate in usable for file in candidate.reached.files}
        return {file for reached in self._graph.with_initialisers(files) for file in reached.files}

    def launchers_of(self, inventory: Inventory, compiler: Nvcc, runner: Runner) -> SourceLaunchers:
        """Return the launchers of one source that build, with notes on the rest. Threads may call this at once."""
        left_out: dict[str, set[str]] = {}
        candidates = []
        most_linked = self._linked(inventory, self._candidates[_host(inventory)], [])
        for candidate in self._candidates[_host(inventory)]:
            obstacle = self._obstacle(candidate, inventory, most_linked)
            if obstacle:
                left_out.setdefault(obstacle, set()).add(candidate.function.label)
            else:
                candidates.append(candidate)

        notes: list[str] = []
        linked = self._linked(inventory, candidates, notes)
        listed, reasons = self._try(inventory, candidates, linked, compiler, runner)
        alone = [candidate for candidate in candidates if len(candidate.reached.files) == 1]
        if not listed and 0 < len(alone) < len(candidates):  # the fault may be in a file that these can do without
            for candidate in alone:
                del reasons[candidate.function.compiled.symbol]
            linked = self._linked(inventory, alone, notes)
            listed, own_reasons = self._try(inventory, alone, linked, compiler, runner)
            reasons |= own_reasons
        for candidate in candidates:
            reason = reasons.get(candidate.function.compiled.symbol)
            if reason is not None:
                left_out.setdefault(f"since it does not build ({reason})", set()).add(candidate.function.label)
        can_kernels_link = True
        if linked and listed and inventory.kernels.listed and inventory.has_variables():
            sample = next(each for each in candidates if each.function.compiled.symbol not in reasons)
            can_kernels_link = bool(self._try(inventory, [sample], linked, compiler, runner, ("-rdc=true",))[0])
        if not inventory.source.is_spare:
            self._add_unused_templates(inventory, listed)

        for reason, labels in left_out.items():
            names = ", ".join(label[:_NAME_LIMIT] for label in sorted(labels))
            notes.append(f"{show_path(inventory.source.path)}: left out, {reason}: {names}")
        return SourceLaunchers(listed, linked, notes, can_kernels_link)

    def _obstacle(self, candidate: Candidate, inventory: Inventory, linked: list[Inventory]) -> str | None:
        """Return why a function cannot be a launcher of `inventory`, where that needs no compile to tell."""
        obstacle = candidate.function.obstacle(candidate.owner.host_outline)
        if obstacle:
            return obstacle
        if not self._targets_of(candidate):
            return "with instructions that no target has"
        kernels = {symbol for file, symbol in candidate.reached.symbols if symbol in file.kernels}
        on_host = [other for other in linked if _host(other) in candidate.reached.files]
        return find_conflict(inventory, linked, on_host + used_on_device(inventory, linked, kernels))

    def _linked(self, inventory: Inventory, candidates: list[Candidate], notes: list[str]) -> list[Inventory]:
        """Return the other sources that the launchers' host code needs, and those that all this device code needs."""
        if not candidates:
            return []
        files = self._files_for(candidates) | {_host(inventory)}
        for file in list(files):
            files.update(map(_host, find_linked(self._by_object[file], self._inventories, notes)))
        return [other for file, other in self._by_object.items() if file in files and other is not inventory]

    def _targets_of(self, candidate: Candidate) -> set[Arch]:
        """Return the targets for which all the files and the kernels that a launcher needs compile."""
        by_file = []
        for file in candidate.reached.files:
            views = self._by_object[file].views
            symbols = {symbol for owner, symbol in candidate.reached.symbols if owner is file}
            usable = [view for view in views.distinct() if symbols.isdisjoint(view.unsupported)]
            by_file.append({target for view in usable for target in views.targets_sharing(view)})
        return set.intersection(*by_file)

    def _try(
        self,
        inventory: Inventory,
        candidates: list[Candidate],
        linked: list[Inventory],
        compiler: Nvcc,
        runner: Runner,
        more_options: tuple[str, ...] = (),
    ) -> tuple[dict[ManifestFunction, KernelDraft], dict[str, str]]:
        """Compile each launcher for one target. Return drafts of those that build, and why others do not, by symbol."""
        listed: dict[ManifestFunction, KernelDraft] = {}
        reasons: dict[str, str] = {}
        if not candidates:
            return listed, reasons
        source = with_linked_settings(inventory, linked)
        source = ScanSource(source.path, source.settings._replace(words=(*source.settings.words, *more_options)))
        trial = Trial(compiler, runner, source, [other.source.path for other in linked])
        by_arch: dict[Arch, list[Candidate]] = {}
        for candidate in candidates:
            targets = self._targets_of(candidate)
            archs = [arch for arch in source.settings.archs if arch.virtual in targets]
            arch = min(archs, key=by_age) if archs else min(targets, key=by_age)._replace(ptx=False)
            by_arch.setdefault(arch, []).append(candidate)
        for arch, group in by_arch.items():
            choices = {}
            for function, owner, _ in group:
                choices[function.compiled.symbol] = [
                    (each, function.values()) for each in function.namings(owner.host_outline)
                ]
            namings, new_reasons = trial.run(choices, arch)
            reasons |= new_reasons
            for candidate in group:
                compiled = candidate.function.compiled
                if compiled.symbol in namings:
                    named, values = namings[compiled.symbol]
                    draft = listed.setdefault(named, _new_draft(candidate.function.declaration, candidate.owner))
                    draft.rows[values] = self._targets_of(candidate)
                    draft.targets.update(draft.rows[values])
                    draft.codes[values] = (compiled.identity, "")
        return listed, reasons

    def _add_unused_templates(self, inventory: Inventory, listed: dict[ManifestFunction, KernelDraft]) -> None:
        """Add the source's own templates that nothing instantiates, if their text launches, or calls what does."""
        outline = inventory.host_outline
        used = [candidate.function.declaration for candidate in self._candidates[_host(inventory)]]
        launching = {declaration.function.rpartition("::")[2] for declaration in used}
        for definition in outline.own_templates():
            is_used = any(other.function == definition.function for other in used)
            if not is_used and _launches_in_text(definition, outline, launching):
                launching.add(definition.function.rpartition("::")[2])
                function = template_function(definition, ())
                if not outline.is_overloaded(definition.function):
                    function = function.with_signature(None)
                draft = listed.setdefault(function, _new_draft(definition, inventory))
                draft.targets.update(target for target, view in inventory.views.by_target.items() if view)


def _host(inventory: Inventory) -> HostObject:
    """Return the host code of a source that was scanned for launchers."""
    assert inventory.host
    return inventory.host


def _new_draft(declaration: KernelDeclaration, owner: Inventory) -> KernelDraft:
    """Return a draft with no variants, for a launcher that `owner` defines."""
    draft = KernelDraft.empty(declaration, owner.outline)
    return draft._replace(host=tuple(host_pointers(declaration, owner.host_outline)))


def _launches_in_text(definition: KernelDeclaration, outline: HostOutline, launching: set[str]) -> bool:
    """Tell whether the body of a function has a launch, or names one of the functions `launching`."""
    body = outline.body(definition)
    return bool(_LAUNCH_IN_TEXT.search(body)) or not launching.isdisjoint(re.findall(r"\w+", body))
