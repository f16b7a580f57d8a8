"""Compiles one source to find what it holds: its kernels, and the symbols that it needs and provides."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from cubinet.base import CompileError, abbreviate, show_path
from cubinet.compiler import (
    Job,
    ProjectFiles,
    Rejected,
    Runner,
    ScanOptions,
    Snapshot,
    Surveyor,
    Toolchain,
    scan,
    with_user_paths,
)
from cubinet.model import Arch

from .host.graph import HostObject
from .host.outline import HostOutline
from .inputs.sources import ScanSource
from .kernels import KernelDraft, KernelDrafts
from .outline import Outline
from .targets import TargetViews, by_age

# How many characters of each a message may have.
_LOG_LIMIT = 4000
_ERROR_LINE_LIMIT = 300
_KERNEL_NAME_LIMIT = 200
_TARGETS_SHOWN = 16

# As in `k.cu:2:10: fatal error: x.h: No such file or directory`, or clang's form of it.
_MISSING_HEADER = re.compile(
    r"(?m)^(?P<includer>.+?):\d+:\d+: fatal error: '?(?P<header>.+?)(?:: No such file or directory|' file not found)$"
)


class Inventory(NamedTuple):
    """What one source holds."""

    source: ScanSource  # with the headers that it turned out to need
    snapshot: Snapshot
    views: TargetViews
    kernels: KernelDrafts
    host_outline: HostOutline
    host: HostObject | None  # only if launchers are asked for

    @property
    def outline(self) -> Outline:
        """What the source declares for the first target that compiles it."""
        return self.views.distinct()[0].outline

    def needs(self) -> set[str]:
        """Return the symbols that another file must define, for any target."""
        return {symbol for view in self.views.distinct() for symbol in view.needs}

    def provides(self) -> set[str]:
        """Return the symbols that another file can use, for any target."""
        return {symbol for view in self.views.distinct() for symbol in view.provides}

    def has_variables(self) -> bool:
        """Tell whether the source has any device variable of the project's."""
        return any(view.uses.variables for view in self.views.distinct())

    def variables_of(self, kernels: set[str]) -> set[str]:
        """Return the names of the source's variables that these kernels can reach."""
        uses = [view.uses for view in self.views.distinct()]
        return {use.variables[symbol].name for use in uses for symbol in use.reached_from(kernels) & set(use.variables)}

    def origin(self, draft: KernelDraft) -> Hashable:
        """Return what a template has in common in all the sources that include it."""
        declaration = draft.declaration
        path = _user_path(declaration.file, self.source, self.snapshot)
        return os.path.realpath(path), declaration.function, declaration.parameters

    def mentions(self, define: str) -> bool:
        """Tell whether the macro that `define` names occurs in the source, its headers or its other defines."""
        name = define.partition("(")[0]
        word = re.compile(rb"\b%s\b" % re.escape(name.encode()))
        define_texts = [text.encode() for _, text in self.source.settings.defines]
        return any(word.search(text) for text in (*self.snapshot.contents().values(), *define_texts))

    def notes(self) -> Iterator[str]:
        """Yield a note on the kernels that are left out, and on the targets for which the source does not compile."""
        path = show_path(self.source.path)
        for reason, kernels in self.kernels.left_out.items():
            names = abbreviate(kernel[:_KERNEL_NAME_LIMIT] for kernel in sorted(kernels))
            yield f"{path}: left out, {reason}: {names}"
        failed = sorted(self.views.failures, key=by_age)
        if failed:
            log = with_user_paths(self.views.failures[failed[0]].log, self.snapshot, path)
            cause = next((line for line in log.splitlines() if "error" in line), "")
            targets = abbreviate(arch._replace(ptx=False) for arch in failed)
            yield f"{path}: not listed for {targets}, where it does not compile: {cause[:_ERROR_LINE_LIMIT]}"


def take_inventory(
    source: ScanSource, toolchain: Toolchain, runner: Runner, known: list[Arch], with_host: bool
) -> Inventory:
    """Find what `source` holds for each of the `known` targets.

    A header that a macro names is not in the snapshot at first. So each one that the compiler misses is added to the
    source's `headers`, and the compile is tried again.
    """
    while True:
        settings = source.settings
        scan_options = ScanOptions(forced=settings.forced)
        snapshot = scan(ProjectFiles(), source.path, settings.include_dirs, settings.headers, scan_options)
        try:
            job = Job(snapshot, settings.defines, settings.words, "release", ())
            with Surveyor.open(toolchain, runner, job) as surveyor:
                views = TargetViews(surveyor, snapshot, settings.archs, known)
                kernels = KernelDrafts(surveyor, views, snapshot.mains[0])
                host = _host_object(source, surveyor, views) if with_host else None
                return Inventory(source, snapshot, views, kernels, HostOutline(views.distinct()[0].outline), host)
        except Rejected as error:
            header = _missing_header(error.log, source, snapshot)
            if header is None or header in settings.headers:
                raise _cannot_compile(error.log, source, snapshot) from None
            source = source._replace(settings=settings._replace(headers=(*settings.headers, header)))


def _host_object(source: ScanSource, surveyor: Surveyor, views: TargetViews) -> HostObject:
    """Compile the host side of a source, which is the same for every target."""
    kernels = {kernel.symbol for view in views.distinct() for kernel in view.kernels}
    return HostObject(source.path, surveyor.host_object(views.distinct()[0].target), kernels)


def _missing_header(log: str, source: ScanSource, snapshot: Snapshot) -> str | None:
    """Return the path of the header that the compiler missed in the snapshot, if the project has it."""
    missed = _MISSING_HEADER.search(log)
    if not missed:
        return None
    beside_includer = os.path.dirname(_user_path(missed["includer"], source, snapshot))
    include_dirs = [folder.path for folder in source.settings.include_dirs]
    for folder in beside_includer, *include_dirs:
        path = os.path.join(folder, missed["header"])
        if os.path.isfile(path):
            return path
    return None


def _user_path(file: str, source: ScanSource, snapshot: Snapshot) -> str:
    """Return where the snapshot's `file` was copied from, or else the source's own path."""
    return snapshot.places.get(os.path.normpath(file), source.path)


def _cannot_compile(log: str, source: ScanSource, snapshot: Snapshot) -> CompileError:
    """Return the error for a source that compiles for none of its targets."""
    path = show_path(source.path)
    return CompileError(
        f"cannot compile {path} for {abbreviate(source.settings.archs, _TARGETS_SHOWN)}:\n"
        f"{with_user_paths(log, snapshot, path).strip()[:_LOG_LIMIT]}\n"
        "hint: give the include dirs, defines and targets that it needs with --options and --arch"
    )
