"""Finds a source's snapshot by following its `#include` lines, whatever conditions surround them.

Finding too much is harmless. Finding too little is caught later, by the compiler or by the audit.
"""

from __future__ import annotations

import codecs
import glob
import os
import posixpath
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...base import ManifestError, digest, record_key, show_path
from ...formats import listing
from ..options.parser import fails_on_warnings
from . import cccl
from .includes import Include, includes
from .origin import Origin
from .search import COMPILER_HEADER, TOOLKIT_HEADER, ForcedInclude, IncludeDir, is_toolkit, search_order
from .snapshot import PAD, Snapshot


class ScanOptions(NamedTuple):
    """What options, and an entry's other sources, add to a scan."""

    forced: tuple[ForcedInclude, ...] = ()  # each by its absolute path, or by a name to search for
    strict: bool = False  # warnings are errors, so it matters which headers are the system's
    more: tuple[str, ...] = ()  # the sources that follow the first
    linked: tuple[str, ...] = ()  # the sources that are compiled apart


def scan_options(forced: Sequence[ForcedInclude], options: Sequence[str]) -> ScanOptions:
    """`options` are an entry's."""
    return ScanOptions(tuple(forced), fails_on_warnings(options))


class ProjectFiles:
    """The project's files. SCons and `cubinet.jit` lay files over those on disk."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}
        self._includes: dict[str, list[Include]] = {}
        self.written: dict[str, str] = {}  # for each file from `write`, what messages call it

    def write(self, folder: str, text: str, place: str) -> str:
        """The path of a source that is on no disk, and whose includes start from `folder`."""
        data = clean(text.encode("utf-8", "replace")) + b"\n"
        self._contents[path := os.path.join(folder, f"code-{digest(data)[:16]}.cu")] = data
        self.written.setdefault(path, place)
        return path

    def locate(self, path: str) -> str | None:
        """Where the file that belongs at `path` is, if there is one."""
        return path if os.path.isfile(path) else None

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def glob(self, folder: str, pattern: str) -> list[str]:
        """Unlike the standard `**`, this enters each real folder once, whatever links lead back to it."""
        head, recursive, tail = f"/{pattern}/".partition("/**/")
        matches = glob.glob(os.path.join(glob.escape(folder), head[1:] if recursive else pattern))
        if not recursive:
            return list(filter(os.path.isfile, matches))
        found, seen = [], set()
        for top in sorted(matches):
            for parent, children, _ in os.walk(top, followlinks=True):
                seen.add(os.path.realpath(parent))
                children[:] = sorted(
                    name for name in children if name[0] != "." and os.path.realpath(f"{parent}/{name}") not in seen
                )
                found += ProjectFiles.glob(self, parent, tail[:-1] or "*")
        return found

    def content(self, path: str) -> bytes:
        """Each file is read once, so that one build sees one version of it."""
        if path not in self._contents:
            try:
                if os.path.getsize(path) > listing.BYTES_LIMIT:
                    raise ManifestError(
                        f"{show_path(path)} is over a snapshot's limit of {listing.BYTES_LIMIT >> 20} MiB"
                    )
                with open(path, "rb") as file:
                    self._contents[path] = clean(file.read())
            except OSError as error:
                raise ManifestError(f"cannot read {show_path(path)}: {error.strerror}") from None
        return self._contents[path]

    def includes(self, path: str) -> list[Include]:
        if path not in self._includes:
            self._includes[path] = list(includes(self.content(path)))
        return self._includes[path]


def clean(data: bytes) -> bytes:
    """Drops what editors and checkouts add, so that it reaches neither the keys nor the compiler."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    if b"\0" in data:
        return data
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def scan(
    files: ProjectFiles,
    source: str,
    include_dirs: Sequence[str | IncludeDir],
    headers: Sequence[str] = (),
    preamble: ScanOptions = ScanOptions(),  # noqa: B008
) -> Snapshot:
    """All paths are absolute. `headers` are files that no plain `#include` names."""
    given = [IncludeDir(one) if isinstance(one, str) else one for one in include_dirs]
    given = [IncludeDir(real, kind) for path, kind in given if (real := os.path.realpath(path)) != "/usr/include"]

    vendored = cccl.vendored(search_order(given))

    def walk(folders: list[IncludeDir]) -> _Walk:
        found = _Walk(files, source, folders, headers, preamble)
        found.complete_cccl(vendored)
        return found

    found = walk(order := search_order(given))
    toolkits = [folder.path for folder in order if is_toolkit(folder.path)]
    # A toolkit's folder stays only for the other libraries that it may hold.
    if unused := set(toolkits) - {found.roots[root] for root, _ in found.found}:
        given = [folder for folder in given if folder.path not in unused]
        found = walk(order := search_order(given))
    late = {folder.path: found.searched_in(folder.path) for folder in order if folder.kind == "system"}
    # System folders are listed as plain ones, in the user's order, wherever that cannot matter. Keys rely on it.
    flat = list(dict.fromkeys(IncludeDir(folder.path) for folder in given))
    if late and {folder.kind for folder in given} <= {"plain", "system"} and found.holds_in(flat, preamble.strict):
        found = walk(flat)
    else:
        late = {}
    snapshot, origin = found.snapshot()
    origin.toolkits, origin.late = toolkits, late
    return snapshot


class _Walk:
    """Names a file by its root's number and its path from there, which may start with `..`.

    The roots are the source's folder, the include dirs, and the folders of other sources and of forced includes.
    """

    def __init__(
        self, files: ProjectFiles, source: str, folders: list[IncludeDir], headers: Sequence[str], preamble: ScanOptions
    ) -> None:
        folder, self.main = os.path.split(source)
        self.files, self.path = files, folders
        self.roots = [os.path.realpath(folder), *(one.path for one in folders)]
        self.found: dict[tuple[int, str], str] = {}
        self.folders: set[tuple[int, str]] = set()
        self._toolkits = {root for root, one in enumerate(folders, 1) if is_toolkit(one.path)}
        self._searched: set[str] = set()  # the names that were, or could be, looked for along the include path
        self._tried: dict[tuple[int, str], bool] = {}
        self._queue: list[tuple[int, str]] = []
        self._size = 0
        self._lists_cccl = False
        if re.search('["\n\r]', self.main) or not self.visit(0, self.main):
            raise ManifestError(f"cannot use {show_path(source)} as a source")
        self._forced = [(self._force(name), name, early) for name, early in preamble.forced]
        self._more, self._linked = ([self._place(path) for path in paths] for paths in (preamble.more, preamble.linked))
        for header in headers:
            self.add(header)
        self.follow()

    def visit(self, root: int, spelled: str) -> bool:
        if (root, spelled) not in self._tried:
            self._tried[root, spelled] = self._visit(root, spelled)
        return self._tried[root, spelled]

    def _visit(self, root: int, spelled: str) -> bool:
        wanted = os.path.join(self.roots[root], spelled)
        if (path := wanted if wanted in self.files.written else self.files.locate(wanted)) is None:
            return False
        name, parts = posixpath.normpath(spelled), spelled.split("/")
        if ".." in parts:
            direct = self.files.locate(os.path.join(self.roots[root], name))
            if direct is None or os.path.realpath(direct) != os.path.realpath(path):
                raise ManifestError(
                    f"the include {os.path.join(show_path(self.roots[root]), spelled)} climbs out of a symlinked "
                    "folder with '..'; list the real folder in include_dirs"
                )
            passed = ("/".join(parts[:at]) for at, part in enumerate(parts) if part == ".." and at)
            self.folders.update((root, posixpath.normpath(folder)) for folder in passed)
        if (root, name) not in self.found:
            self.found[root, name] = path
            self._queue.append((root, name))
            self._size += len(self.files.content(path))
            if self._size > listing.BYTES_LIMIT or len(self.found) > listing.FILES_LIMIT:
                raise ManifestError(
                    f"with {show_path(path)}, the source's includes are over a snapshot's limit of "
                    f"{listing.FILES_LIMIT:,} files or {listing.BYTES_LIMIT >> 20} MiB"
                )
        return True

    def add(self, header: str) -> None:
        """Stages `header` under each root that holds it, else as seen from the source's folder."""
        folder, name = os.path.split(header)
        spellings = os.path.abspath(header), os.path.join(os.path.realpath(folder), name)
        names = [(root, os.path.relpath(path, base)) for root, base in enumerate(self.roots) for path in spellings]
        held = [name for root, name in names if not name.startswith("../") and self.visit(root, name)]
        self._searched.update(held)
        self._lists_cccl |= any(map(cccl.HEADER.fullmatch, held))
        if not held:
            self.visit(*names[1])

    def _force(self, name: str) -> tuple[int, str] | None:
        """The file of an `-include`, unless the compiler is to search for it."""
        if os.path.isabs(name):
            return self._place(name)
        if re.search('["\n\r\0]', name):
            raise ManifestError(f"cannot use {name!r} in an -include")
        self._search(Include(name, True, False, False))
        return None

    def _place(self, path: str) -> tuple[int, str]:
        """Stages a file that the unit is to include, with its folder as a root."""
        folder, name = os.path.split(path)
        if re.search('["\n\r\0]', name):
            raise ManifestError(f"cannot use {name!r} in an #include")
        if (real := os.path.realpath(folder)) not in self.roots:
            self.roots.append(real)
        if not self.visit(root := self.roots.index(real), name):
            raise ManifestError(f"there is no file {show_path(path)} to -include")
        return root, name

    def follow(self) -> None:
        while self._queue:
            root, name = item = self._queue.pop()
            for include in self.files.includes(self.found[item]):
                if not posixpath.isabs(include.spelled):
                    beside = posixpath.join(posixpath.dirname(name), include.spelled)
                    if not (include.quoted and self.visit(root, beside)) or include.is_next:
                        self._search(include)

    def _search(self, include: Include) -> None:
        name, toolkit = include.spelled, None
        self._searched.add(name)
        for root, folder in enumerate(self.path, 1):
            if folder.kind == "quote" and not (include.quoted or include.is_next):
                continue
            if root in self._toolkits and TOOLKIT_HEADER.fullmatch(name):
                toolkit = toolkit or (folder if os.path.isfile(f"{folder.path}/{name}") else None)
            elif self.visit(root, name):
                if toolkit and folder.kind == "plain" and not include.is_next:
                    raise ManifestError(
                        f"nvcc would take {name} from {show_path(toolkit.path)}, which is searched before "
                        f"{show_path(folder.path)}; remove one of the two from the include dirs"
                    )
                if not include.is_next:
                    return

    def complete_cccl(self, vendored: Mapping[str, str]) -> None:
        """Adds what a compile needs of a CCCL in the `vendored` folders, unless `headers` does that.

        It adds nothing to a snapshot that would do without, as far as a scan can tell. Keys rely on it.
        """

        def is_missing(name: str) -> bool:
            for root, (path, _) in enumerate(self.path, 1):
                if path in vendored and self.files.locate(f"{path}/{name}"):
                    # The toolkit's own `nv` precedes the system folders.
                    return (root, name) not in self.found and not (vendored[path] == "system" and name[:3] == "nv/")
            return False

        searched: set[str] = set()
        read: set[tuple[int, str]] = set()
        while vendored and not self._lists_cccl and (self._searched - searched or self.found.keys() - read):
            names, items = sorted(self._searched - searched), sorted(self.found.keys() - read)
            searched.update(names)
            read.update(items)
            choices = [[header] for name in names for header in cccl.included_by_toolkit(name)]
            for item in items:
                if item[1].startswith("thrust/"):
                    choices += cccl.back_ends(self.files.content(self.found[item]))
            for name in [name for choice in choices if is_missing(choice[0]) for name in choice]:
                self._search(Include(name, False, False, False))
            self.follow()

    def searched_in(self, folder: str) -> list[str]:
        """The headers that a search finds in one of the include dirs."""
        return sorted(
            name for root, name in self.found if root and self.roots[root] == folder and name in self._searched
        )

    def holds_in(self, flat: list[IncludeDir], strict: bool) -> bool:
        """Whether the same headers would be found, to the same effect, if the include dirs were `flat`."""
        system = [name for folder in self.path if folder.kind == "system" for name in self.searched_in(folder.path)]
        if (strict and system) or any(map(COMPILER_HEADER.fullmatch, system)):
            return False
        orders = [[folder.path for folder in folders] for folders in (self.path, flat)]
        for name in self._searched if orders[0] != orders[1] else ():
            holders = {path for path in orders[0] if self.files.locate(f"{path}/{name}")}
            if len({tuple(path for path in order if path in holders) for order in orders}) > 1:
                return False
        return True

    def snapshot(self) -> tuple[Snapshot, Origin]:
        depths = [0] * len(self.roots)
        for root, name in *self.found, *self.folders:
            depths[root] = max(depths[root], name.split("/").count(".."))

        def staged(root: int, name: str = ".") -> str:
            return posixpath.normpath(f"{root}/{f'{PAD}/' * depths[root]}{name}")

        paths = dict(sorted((staged(*item), path) for item, path in self.found.items()))
        twins: dict[bytes, dict[object, int]] = {}
        files = {}
        for name, path in paths.items():
            content = self.files.content(path)
            alike = twins.setdefault(content, {})
            files[name] = content, alike.setdefault(_identity(path), len(alike))
        snapshot = Snapshot.of(
            staged(0, self.main),
            [staged(root) for root in range(1, len(self.path) + 1)],
            sorted({staged(*item) for item in self.folders}),
            files,
            [folder.kind for folder in self.path],
            [ForcedInclude(staged(*item) if item else name, early) for item, name, early in self._forced],
            [staged(*item) for item in self._more],
            [staged(*item) for item in self._linked],
        )
        snapshot.places = {name: self.files.written.get(path, path) for name, path in paths.items()}
        snapshot.origin = Origin({staged(root): path for root, path in enumerate(self.roots)}, self.files.locate)
        return snapshot, snapshot.origin


def _identity(path: str) -> object:
    """Equal for the names that symlinks give one file. Hard links stay apart, as they would in a copy."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_nlink == 1 else os.path.realpath(path)


class _Texts(ProjectFiles):
    """Generated files, in a folder that is on no disk."""

    ROOT = "/dev/null/generated"

    def __init__(self, texts: Mapping[str, str]) -> None:
        super().__init__()
        for name, text in texts.items():
            self._contents[posixpath.normpath(f"{self.ROOT}/{name}")] = clean(text.encode("utf-8", "replace"))

    def locate(self, path: str) -> str | None:
        own = posixpath.normpath(path)
        return own if own.startswith(self.ROOT) and own in self._contents else super().locate(path)

    def forget(self) -> None:
        """Keeps only what `locate` needs, which a snapshot's origin goes on using."""
        self._contents = {path: b"" for path in self._contents if path.startswith(self.ROOT)}
        self._includes = {}


_of_texts: weakref.WeakValueDictionary[tuple[str, ScanOptions], Snapshot] = weakref.WeakValueDictionary()


def scan_texts(
    source: str, headers: Mapping[str, str], include_dirs: Sequence[IncludeDir], preamble: ScanOptions
) -> Snapshot:
    """The snapshot of generated text, whose `headers` come first on the include path."""
    if include_dirs or preamble.forced:
        return _scan_texts(source, headers, include_dirs, preamble)
    # Nothing on a disk can reach this snapshot, so a text's other variants need no scan.
    key = record_key("texts", [("source", source), *(("header", one) for pair in headers.items() for one in pair)])
    if not (snapshot := _of_texts.get((key, preamble))):
        snapshot = _of_texts[key, preamble] = _scan_texts(source, headers, (), preamble)
        assert snapshot.origin
        snapshot.origin.is_fixed = True
    return snapshot


def _scan_texts(
    source: str, headers: Mapping[str, str], include_dirs: Sequence[IncludeDir], preamble: ScanOptions
) -> Snapshot:
    root, texts = (
        _Texts.ROOT,
        {"source/source.cu": source, **{f"include/{name}": text for name, text in headers.items()}},
    )
    paths = [f"{root}/{name}" for name in texts]
    first = "host" if any(folder.kind == "host" for folder in include_dirs) else "plain"
    snapshot = scan(
        files := _Texts(texts), paths[0], [IncludeDir(f"{root}/include", first), *include_dirs], paths[1:], preamble
    )
    files.forget()
    snapshot.places = {name: path for name, path in snapshot.places.items() if not path.startswith(root)}
    return snapshot
