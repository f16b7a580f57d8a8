"""Finds a source's snapshot by following its `#include` lines, whatever conditions surround them.

Finding too much is harmless. Finding too little is caught later, by the compiler or by the audit.
"""

from __future__ import annotations

import codecs
import glob
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..base import ManifestError, shown
from ..formats import listing
from .snapshot import PAD, Snapshot

# Spaces and comments. Every repeat is bounded, so that no input makes the scan quadratic.
_SPACE = rb"[ \t\f\v]{0,512}"
_GAP = _SPACE + rb"(?:/\*[^*]{0,512}(?:\*{1,99}[^*/][^*]{0,512}){0,4}\*{1,99}/" + _SPACE + rb"){0,4}"
_HEADER = rb"""("[^"\n]{1,4096}"|<[^>\n]{1,4096}>)"""
_DIRECTIVE = re.compile(rb"#" + _GAP + rb"(?:include(_next)?|import)" + _GAP + _HEADER)
_QUERY = re.compile(rb"__has_include(_next)?" + _GAP + rb"\(" + _GAP + _HEADER)
_CONTINUATION = re.compile(rb"\\[ \t]*\n")


class Include(NamedTuple):
    """An `#include` or a `__has_include`."""

    spelled: str
    quoted: bool
    is_next: bool


class Files:
    """The project's files. SCons and `cubinet.jit` lay files over those on disk."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}
        self._includes: dict[str, list[Include]] = {}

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
                found += Files.glob(self, parent, tail[:-1] or "*")
        return found

    def content(self, path: str) -> bytes:
        """Each file is read once, so that one build sees one version of it."""
        if path not in self._contents:
            try:
                if os.path.getsize(path) > listing.BYTES_LIMIT:
                    raise ManifestError(f"{shown(path)} is over a snapshot's limit of {listing.BYTES_LIMIT >> 20} MiB")
                with open(path, "rb") as file:
                    self._contents[path] = clean(file.read())
            except OSError as error:
                raise ManifestError(f"cannot read {shown(path)}: {error.strerror}") from None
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


def includes(text: bytes) -> Iterator[Include]:
    """Each header that `text` names."""
    text = _CONTINUATION.sub(b"", text)
    for pattern in _DIRECTIVE, _QUERY:
        for match in pattern.finditer(text):
            if pattern is _DIRECTIVE:
                before = text[max(0, match.start() - 4096) : match.start()].rpartition(b"\n")[2].strip()
                if before and not before.endswith(b"*/"):
                    continue
            if b"\0" not in match[2]:
                yield Include(os.fsdecode(match[2][1:-1]), match[2].startswith(b'"'), bool(match[1]))


def scan(files: Files, source: str, include_dirs: Sequence[str], headers: Sequence[str] = ()) -> Snapshot:
    """All paths are absolute. `headers` are files that no plain `#include` names."""
    folder, name = os.path.split(source)
    roots = [os.path.realpath(folder), *dict.fromkeys(map(os.path.realpath, include_dirs))]
    walk = _Walk(files, roots)
    if re.search('["\n\r]', name) or not walk.visit(0, name):
        raise ManifestError(f"cannot use {shown(source)} as a source")
    for header in headers:
        walk.add(header)
    walk.follow()
    return walk.snapshot(name)


class _Walk:
    """Names a file by its root's number and its path from there, which may start with `..`."""

    def __init__(self, files: Files, roots: list[str]) -> None:
        self.files, self.roots = files, roots
        self.found: dict[tuple[int, str], str] = {}
        self.folders: set[tuple[int, str]] = set()
        self._tried: dict[tuple[int, str], bool] = {}
        self._queue: list[tuple[int, str]] = []
        self._size = 0

    def visit(self, root: int, spelled: str) -> bool:
        if (root, spelled) not in self._tried:
            self._tried[root, spelled] = self._visit(root, spelled)
        return self._tried[root, spelled]

    def _visit(self, root: int, spelled: str) -> bool:
        path = self.files.locate(os.path.join(self.roots[root], spelled))
        if path is None:
            return False
        name, parts = posixpath.normpath(spelled), spelled.split("/")
        if ".." in parts:
            direct = self.files.locate(os.path.join(self.roots[root], name))
            if direct is None or os.path.realpath(direct) != os.path.realpath(path):
                raise ManifestError(
                    f"the include {os.path.join(shown(self.roots[root]), spelled)} climbs out of a symlinked "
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
                    f"with {shown(path)}, the source's includes are over a snapshot's limit of "
                    f"{listing.FILES_LIMIT:,} files or {listing.BYTES_LIMIT >> 20} MiB"
                )
        return True

    def add(self, header: str) -> None:
        """Stages `header` under each root that holds it, else as seen from the source's folder."""
        folder, name = os.path.split(header)
        spellings = os.path.abspath(header), os.path.join(os.path.realpath(folder), name)
        names = [(root, os.path.relpath(path, base)) for root, base in enumerate(self.roots) for path in spellings]
        if not [name for root, name in names if not name.startswith("../") and self.visit(root, name)]:
            self.visit(*names[1])

    def follow(self) -> None:
        while self._queue:
            root, name = item = self._queue.pop()
            for spelled, quoted, every_match in self.files.includes(self.found[item]):
                if posixpath.isabs(spelled):
                    continue
                beside = [(root, posixpath.join(posixpath.dirname(name), spelled))] if quoted else []
                for candidate in beside + [(index, spelled) for index in range(1, len(self.roots))]:
                    if self.visit(*candidate) and not every_match:
                        break

    def snapshot(self, main: str) -> Snapshot:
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
        include_dirs = [staged(root) for root in range(1, len(self.roots))]
        snapshot = Snapshot.of(staged(0, main), include_dirs, sorted({staged(*item) for item in self.folders}), files)
        snapshot.places = paths
        snapshot.search_path = self.roots[1:]
        return snapshot


def _identity(path: str) -> object:
    """Equal for the names that symlinks give one file. Hard links stay apart, as they would in a copy."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_nlink == 1 else os.path.realpath(path)


class _Texts(Files):
    """Generated files, in a folder that is on no disk."""

    ROOT = "/dev/null/generated"

    def __init__(self, texts: Mapping[str, str]) -> None:
        super().__init__()
        for name, text in texts.items():
            self._contents[posixpath.normpath(f"{self.ROOT}/{name}")] = clean(text.encode("utf-8", "replace"))

    def locate(self, path: str) -> str | None:
        own = posixpath.normpath(path)
        return own if own.startswith(self.ROOT) and own in self._contents else super().locate(path)


def scan_texts(source: str, headers: Mapping[str, str], include_dirs: Sequence[str]) -> Snapshot:
    """The snapshot of generated text, whose `headers` come first on the include path."""
    root, texts = (
        _Texts.ROOT,
        {"source/source.cu": source, **{f"include/{name}": text for name, text in headers.items()}},
    )
    paths = [f"{root}/{name}" for name in texts]
    snapshot = scan(_Texts(texts), paths[0], [f"{root}/include", *include_dirs], paths[1:])
    snapshot.places = {name: path for name, path in snapshot.places.items() if not path.startswith(root)}
    return snapshot
