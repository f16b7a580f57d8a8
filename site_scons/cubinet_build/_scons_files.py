"""The project's files as SCons sees them: those on disk, and those that it has yet to generate."""

from __future__ import annotations

import fnmatch
import functools
import os
from collections.abc import Iterator
from typing import Any

import SCons.Node
import SCons.Node.FS

from cubinet.compiler.scanner import Files


class SConsFiles(Files):
    """Paths are those of the source tree. A file generated into a variant dir counts as being beside its sources.

    A generated file that is not yet up to date is noted in `generated` and reads as missing, so whatever was
    planned with it is void until `pending` is false.
    """

    def __init__(self, output: Any, folders: list[Any]) -> None:
        """The variant dirs of `folders` apply, and any other that is the only one for its sources."""
        super().__init__()
        self.generated: dict[Any, None] = {}
        self._real_folder = functools.cache(os.path.realpath)
        nodes = list(_below(output.dir.root))
        self._derived = {
            self._real(node.get_abspath()): node for node in nodes if node.has_explicit_builder() and node is not output
        }
        variants: dict[str, list[Any]] = {}
        for node in nodes:
            if isinstance(node, SCons.Node.FS.Dir) and node.srcdir is not None:
                variants.setdefault(self._real_folder(node.srcdir.get_abspath()), []).append(node)
        for source, candidates in variants.items():
            own = [one for one in candidates if len(candidates) == 1 or any(folder.is_under(one) for folder in folders)]
            for prefix in (self._real_folder(one.get_abspath()) for one in own):
                inside = {path: node for path, node in self._derived.items() if path.startswith(prefix + os.sep)}
                self._derived |= {source + path.removeprefix(prefix): node for path, node in inside.items()}

    def _real(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)

    @property
    def pending(self) -> bool:
        return not all(map(_is_ready, self.generated))

    def locate(self, path: str) -> str | None:
        real = self._generated(path) if self._derived else path
        return super().locate(real) if real else None

    def _generated(self, path: str) -> str | None:
        """Where `path` really is, if it or a folder above it is generated. None until that is up to date."""
        owner = real = self._real(path)
        while (node := self._derived.get(owner)) is None:
            if owner == (owner := os.path.dirname(owner)):
                return path
        self.generated[node] = None
        return str(node.get_abspath()) + real.removeprefix(owner) if _is_ready(node) else None

    def is_folder(self, path: str) -> bool:
        prefix = self._real_folder(path) + os.sep
        real = self._generated(prefix[:-1] or os.sep)
        return bool(real and super().is_folder(real)) or any(derived.startswith(prefix) for derived in self._derived)

    def glob(self, folder: str, pattern: str) -> list[str]:
        whole = os.path.normpath(os.path.join(folder, pattern))

        def matches(path: str) -> bool:
            if "**" in whole:
                return fnmatch.fnmatch(path, whole.replace("**/", "*"))
            return fnmatch.fnmatch(path, whole) and path.count(os.sep) == whole.count(os.sep)

        return [*super().glob(folder, pattern), *filter(matches, self._derived)]


def _below(folder: Any) -> Iterator[Any]:
    for name, node in folder.entries.items():
        if name not in (".", "..") and node is not folder:
            yield node
            if isinstance(node, SCons.Node.FS.Dir):
                yield from _below(node)


def _is_ready(node: Any) -> bool:
    return node.get_state() in (SCons.Node.up_to_date, SCons.Node.executed)
