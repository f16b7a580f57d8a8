"""Finds the entries of all the sources: scans each, drops what two share, and gives every entry a name."""

from __future__ import annotations

import collections
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cubinet.base import CompileError, abbreviate, show_path
from cubinet.compiler import (
    Job,
    ProjectFiles,
    Rejected,
    Runner,
    Snapshot,
    Surveyor,
    Toolchain,
    default_jobs,
    find_toolchain,
    links_device_code,
    scan,
    scan_options,
    with_user_paths,
)
from cubinet.model import Arch, Values
from cubinet.store import LocalStore

from .kernels import Draft, Drafts, Function
from .sources import Source
from .targets import Views, all_targets, by_age, oldest

_LOG_LIMIT = 4000
_MISSING = re.compile(r"(?m)^(.+?):\d+:\d+: fatal error: '?(.+?)(?:: No such file or directory|' file not found)$")


class Found(NamedTuple):
    """An entry of the manifest."""

    function: Function
    source: Source
    rows: list[Values]
    requires: list[Arch]
    skipped: dict[Values, tuple[Arch, ...]]  # the listed targets that lack a variant, though they meet `requires`
    link: list[str]


class _Scanned(NamedTuple):
    source: Source  # with the headers that it turned out to need
    snapshot: Snapshot
    views: Views
    drafts: Drafts

    def symbols(self, kind: str) -> set[str]:
        """What it `needs` or `provides`, for any target."""
        return {symbol for view in self.views.seen.values() if view for symbol in getattr(view, kind)}

    def origin(self, draft: Draft) -> object:
        """What a template has in common in all the sources that include it."""
        declaration = draft.declaration
        path = self.snapshot.places.get(os.path.normpath(declaration.file), self.source.path)
        return os.path.realpath(path), declaration.function, declaration.parameters

    def mentions(self, define: str) -> bool:
        name = define.partition("(")[0]
        texts = (*self.snapshot.contents().values(), *(text.encode() for _, text in self.source.settings.defines))
        return any(re.search(rb"\b%s\b" % re.escape(name.encode()), text) for text in texts)


def find_entries(sources: Sequence[Source], notes: list[str], on_done: Callable[[Source], object]) -> dict[str, Found]:
    """The entries by name, in the order of their sources. `notes` gets what is left out, and why."""
    toolchain, runner = find_toolchain(LocalStore()), Runner()
    for arch in sorted({arch for source in sources for arch in source.settings.archs}):
        toolchain.require(arch)
    known = all_targets(toolchain)
    results, errors = {}, {}
    with runner.parallel(lambda source: _scan(source, toolchain, runner, known), sources, default_jobs()) as finished:
        for source, future in finished:
            try:
                results[source] = future.result()
            except CompileError as error:
                errors[source] = str(error)
            on_done(source)
    if errors:
        raise CompileError("\n".join(errors[source] for source in sources if source in errors))
    scanned = [results[source] for source in sources]
    entries: list[Found] = []
    listed: set[object] = set()
    instantiated = {one.origin(draft) for one in scanned for draft in one.drafts.found.values() if draft.rows}
    for one in scanned:
        notes += _remarks(one)
        linked = _linked(one, scanned, notes) if one.drafts.found else []
        source, link = _serving(one, linked, notes), [other.source.path for other in linked]
        for function, draft in sorted(one.drafts.found.items(), key=lambda item: item[1].position):
            settings = one.source.settings
            same = (function, draft.content, settings.words, settings.defines, settings.archs)  # as in a shared header
            keys = {values: (same, values, code) for values, code in draft.codes.items()}
            rows = {values: targets for values, targets in draft.rows.items() if keys[values] not in listed}
            if rows or not (draft.rows or same in listed or one.origin(draft) in instantiated):
                listed |= {same, *keys.values()}
                entries += _entry(function, draft._replace(rows=rows), source, link, known[0], notes)
    return dict(zip(_names(entries), entries, strict=True))


def _scan(source: Source, toolchain: Toolchain, runner: Runner, known: list[Arch]) -> _Scanned:
    while True:
        path, settings = source
        preamble = scan_options(settings.forced, settings.words)
        snapshot = scan(ProjectFiles(), path, settings.include_dirs, settings.headers, preamble)
        try:
            job = Job(snapshot, settings.defines, settings.words, "release", ())
            with Surveyor.open(toolchain, runner, job) as surveyor:
                views = Views(surveyor, snapshot, settings.archs, known)
                return _Scanned(source, snapshot, views, Drafts(surveyor, views, snapshot.mains[0]))
        except Rejected as error:
            header = _computed_header(error.log, source, snapshot)
            if not header or header in settings.headers:
                raise CompileError(
                    f"cannot compile {show_path(path)} for {abbreviate(settings.archs, 16)}:\n"
                    f"{with_user_paths(error.log, snapshot, show_path(path)).strip()[:_LOG_LIMIT]}\n"
                    "hint: give the include dirs, defines and targets that it needs with --options and --arch"
                ) from None
            source = Source(path, settings._replace(headers=(*settings.headers, header)))


def _computed_header(log: str, source: Source, snapshot: Snapshot) -> str | None:
    """The file that the compiler missed in the snapshot because a macro names it."""
    if not (missed := _MISSING.search(log)):
        return None
    beside = os.path.dirname(snapshot.places.get(os.path.normpath(missed[1]), source.path))
    paths = (
        os.path.join(folder, missed[2]) for folder in (beside, *(one.path for one in source.settings.include_dirs))
    )
    return next(filter(os.path.isfile, paths), None)


def _remarks(one: _Scanned) -> Iterator[str]:
    name = show_path(one.source.path)
    for reason, kernels in one.drafts.left_out.items():
        yield f"{name}: left out, {reason}: {abbreviate(kernel[:200] for kernel in sorted(kernels))}"
    if failed := sorted(one.views.failures, key=by_age):
        log = with_user_paths(one.views.failures[failed[0]].log, one.snapshot, name)
        cause = next((line for line in log.splitlines() if "error" in line), "")
        targets = abbreviate(arch._replace(ptx=False) for arch in failed)
        yield f"{name}: not listed for {targets}, where it does not compile: {cause[:300]}"


def _linked(one: _Scanned, scanned: list[_Scanned], notes: list[str]) -> list[_Scanned]:
    """The other sources that define the kernels, device functions and variables that `one` uses, and so on."""
    chosen, needs = [one], one.symbols("needs")
    can_link = links_device_code(one.source.settings.words)
    while can_link and (other := next((other for other in scanned if needs & other.symbols("provides")), None)):
        chosen.append(other)
        needs = (needs | other.symbols("needs")).difference(*(each.symbols("provides") for each in chosen))
    if any(symbol.startswith("_Z") for symbol in needs):
        notes.append(
            f"{show_path(one.source.path)}: it uses device code of another file, so it will not build; "
            f"scan both together{'' if can_link else ', with --options=-rdc=true'}"
        )
    return chosen[1:]


def _serving(one: _Scanned, linked: list[_Scanned], notes: list[str]) -> Source:
    """Its source, with what the `linked` files need too, since a build gives them the entry's settings."""
    settings = one.source.settings
    defines = dict(settings.defines)
    for other in linked:
        for name, text in other.source.settings.defines:
            if name not in defines and other.mentions(name) and not one.mentions(name):
                defines[name] = text
        settings = settings._replace(
            include_dirs=tuple(dict.fromkeys(settings.include_dirs + other.source.settings.include_dirs)),
            headers=tuple(dict.fromkeys(settings.headers + other.source.settings.headers)),
        )
    for other in linked:
        differing = {name for name, _ in defines.items() ^ set(other.source.settings.defines)}
        if names := sorted(filter(other.mentions, differing)):
            notes.append(
                f"{show_path(other.source.path)}: it is linked with the defines of {show_path(one.source.path)}, "
                f"which differ from its own in {abbreviate(names)}"
            )
    return Source(one.source.path, settings._replace(defines=tuple(sorted(defines.items()))))


def _entry(
    function: Function, draft: Draft, source: Source, link: list[str], first: Arch, notes: list[str]
) -> Iterator[Found]:
    """`first` is the toolkit's oldest target."""
    having = set().union(*draft.rows.values()) or draft.targets
    requires = [] if first in having else oldest(having)
    meeting = [arch for arch in source.settings.archs if not requires or any(map(arch.provides, requires))]
    skipped = {values: tuple(one for one in meeting if one.virtual not in own) for values, own in draft.rows.items()}
    rows = [values for values in draft.rows if not meeting or len(skipped[values]) < len(meeting)]
    if meeting and not any(arch.virtual in having for arch in meeting):
        notes.append(f"{show_path(source.path)}: left out, since none of the listed targets has it: {function.name}")
    else:
        skipped = {values: skipped[values] for values in rows if skipped[values]}
        yield Found(function, source, rows, [arch._replace(ptx=False) for arch in requires], skipped, link)


def _names(entries: list[Found]) -> list[str]:
    """Its function's name. Entries that share one add their namespace, file or parameter types, and last a number."""
    names = [entry.function.name.rpartition("::")[2] for entry in entries]
    reserved = set(names)

    def clashes() -> list[list[int]]:
        groups = collections.defaultdict(list)
        for at, name in enumerate(names):
            groups[name].append(at)
        return [group for group in groups.values() if len(group) > 1]

    for marks in _namespaces, _files, _types:
        for group in clashes():
            words = marks([entries[at] for at in group])
            for at, word in zip(group, words, strict=True) if len(set(words)) > 1 else ():
                name = "_".join(filter(None, (word, names[at]) if marks is _namespaces else (names[at], word)))
                names[at] = names[at] if name in reserved else name
    for group in clashes():
        free = (name for number in itertools.count(2) if (name := f"{names[group[0]]}_{number}") not in names)
        for at in group[1:]:
            names[at] = next(free)
    return names


def _namespaces(entries: list[Found]) -> list[str]:
    return ["_".join(entry.function.name.split("::")[:-1]) for entry in entries]


def _files(entries: list[Found]) -> list[str]:
    return [re.sub(r"\W+", "_", os.path.splitext(os.path.basename(entry.source.path))[0]) for entry in entries]


def _types(entries: list[Found]) -> list[str]:
    """The first word of each signature that not all of them have."""
    words = [re.findall(r"\b[^\W\d]\w*\b(?!::)", entry.function.signature or "") for entry in entries]
    shared = {"const", "typename"}.union(set(words[0]).intersection(*words))
    return [next((word.strip("_") for word in own if word not in shared), "") for own in words]
