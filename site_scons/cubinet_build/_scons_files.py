"""The project's files as SCons sees them: those on disk, and those that it has yet to generate."""

from __future__ import annotations

import fnmatch
import functools
import os
from typing import Any

import SCons.Node
import SCons.Node.FS

from cubinet.compiler.scanner import Files


class SConsFiles(Files):
    """Paths are those of the source tree. A file generated into a variant dir counts as being beside its sources.

    A generated file that is not yet up to date is noted in `generated` and reads as missing, so whatever was
    planned with it is void until `pending` is false.
    """

    def __init__(self, folders: list[Any], own_targets: list[Any]) -> None:
        """`folders` are SCons's nodes for the folders whose variant dirs apply."""
        super().__init__()
        self.generated: dict[Any, None] = {}
        self._real_folder = functools.cache(os.path.realpath)
        self._derived: dict[str, Any] = {}
        self._variant_dirs: dict[str, str] = {}
        for folder in folders:
            while folder is not None:
                if folder.srcdir is not None:
                    self._variant_dirs[self._real_folder(folder.get_abspath())] = self._real_folder(
                        folder.srcdir.get_abspath()
                    )
                folder = folder.up()
        pending = [folders[0].root]
        while pending:
            for name, node in pending.pop().entries.items():
                if isinstance(node, SCons.Node.FS.Dir):
                    pending += [node] if name not in (".", "..") else []
                elif node.has_builder() and node not in own_targets:
                    self._add(self._real(node.get_abspath()), node)

    def _add(self, path: str, node: Any) -> None:
        self._derived.setdefault(path, node)
        for variant, source in self._variant_dirs.items():
            if path.startswith(variant + os.sep):
                self._derived[source + path[len(variant) :]] = node

    def _real(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)

    @property
    def pending(self) -> bool:
        return not all(map(_is_ready, self.generated))

    def locate(self, path: str) -> str | None:
        if self._derived and (node := self._derived.get(self._real(path))) is not None:
            self.generated[node] = None
            return super().locate(node.get_abspath()) if _is_ready(node) else None
        return super().locate(path)

    def is_folder(self, path: str) -> bool:
        prefix = self._real_folder(path) + os.sep
        return super().is_folder(path) or any(derived.startswith(prefix) for derived in self._derived)

    def glob(self, folder: str, pattern: str) -> list[str]:
        whole = os.path.normpath(os.path.join(folder, pattern))

        def matches(path: str) -> bool:
            if "**" in whole:
                return fnmatch.fnmatch(path, whole.replace("**/", "*"))
            return fnmatch.fnmatch(path, whole) and path.count(os.sep) == whole.count(os.sep)

        return [*super().glob(folder, pattern), *filter(matches, self._derived)]


def _is_ready(node: Any) -> bool:
    return node.get_state() in (SCons.Node.up_to_date, SCons.Node.executed)
