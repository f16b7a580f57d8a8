"""The project's files as SCons sees them: those on disk, and those that it has yet to generate."""

from __future__ import annotations

import fnmatch
import functools
import os

from cubinet.compiler import Files

from .internals import SConsNode, declared_nodes, has_builder, is_ready, is_under, source_folder


class SConsFiles(Files):
    """Paths are those of the source tree. A file generated into a variant dir counts as being beside its sources.

    A generated file that is not yet up to date is noted in `generated` and reads as missing, so whatever was
    planned with it is void until `pending` is false.
    """

    def __init__(self, output: SConsNode, folders: list[SConsNode]) -> None:
        """The variant dirs of `folders` apply, and any other that is the only one for its sources."""
        super().__init__()
        self.generated: dict[SConsNode, None] = {}
        self._real_folder = functools.cache(os.path.realpath)
        nodes = list(declared_nodes(output))
        self._derived = {self._real(node.abspath): node for node in nodes if has_builder(node) and node is not output}
        variants: dict[str, list[SConsNode]] = {}
        for node in nodes:
            if (origin := source_folder(node)) is not None:
                variants.setdefault(self._real_folder(origin.abspath), []).append(node)
        for source, candidates in variants.items():
            own = [
                one for one in candidates if len(candidates) == 1 or any(is_under(folder, one) for folder in folders)
            ]
            for prefix in (self._real_folder(one.abspath) for one in own):
                inside = {path: node for path, node in self._derived.items() if path.startswith(prefix + os.sep)}
                self._derived |= {source + path.removeprefix(prefix): node for path, node in inside.items()}

    def _real(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)

    @property
    def pending(self) -> bool:
        """Whether a file that was asked for has yet to be generated."""
        return not all(map(is_ready, self.generated))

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
        return str(node.abspath) + real.removeprefix(owner) if is_ready(node) else None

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
