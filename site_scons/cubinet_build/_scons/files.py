"""The project's files as SCons sees them: on disk, in its repositories, or yet to be generated."""

from __future__ import annotations

import fnmatch
import functools
import os
from collections.abc import Iterator

from cubinet.compiler import ProjectFiles

from .internals import (
    SConsNode,
    declared_nodes,
    has_builder,
    is_ready,
    is_under,
    path_to_read,
    repositories,
    source_folder,
)


class SConsFiles(ProjectFiles):
    """Paths are those of the source tree. A file generated into a variant dir counts as being beside its sources,
    and one in a repository as being in the project, unless the project has its own.

    A generated file that is not yet up to date is noted in `generated` and reads as missing, so whatever was
    planned with it is void until `pending` is false.
    """

    def __init__(self, output: SConsNode, folders: list[SConsNode]) -> None:
        """The variant dirs of `folders` apply, and any other that is the only one for its sources."""
        super().__init__()
        self.generated: dict[SConsNode, None] = {}
        self._top, self._repositories = repositories(output)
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
        return next(filter(os.path.isfile, self._layers(real)), None) if real else None

    def _layers(self, path: str) -> Iterator[str]:
        """`path`, and then the same place in each repository."""
        yield path
        if self._repositories:
            path = self._real(path)  # which passes over a `..` from a folder that only a repository has
            yield path
            if (inner := os.path.relpath(path, self._real_folder(self._top))).partition(os.sep)[0] != os.pardir:
                yield from (os.path.normpath(os.path.join(folder, inner)) for folder in self._repositories)

    def _generated(self, path: str) -> str | None:
        """Where `path` really is, if it or a folder above it is generated. None until that is up to date."""
        owner = real = self._real(path)
        while (node := self._derived.get(owner)) is None:
            if owner == (owner := os.path.dirname(owner)):
                return path
        self.generated[node] = None
        return path_to_read(node) + real.removeprefix(owner) if is_ready(node) else None

    def is_folder(self, path: str) -> bool:
        prefix = self._real_folder(path) + os.sep
        real = self._generated(prefix[:-1] or os.sep)
        on_disk = bool(real and any(map(os.path.isdir, self._layers(real))))
        return on_disk or any(derived.startswith(prefix) for derived in self._derived)

    def glob(self, folder: str, pattern: str) -> list[str]:
        whole = os.path.normpath(os.path.join(folder, pattern))

        def matches(path: str) -> bool:
            if "**" in whole:
                return fnmatch.fnmatch(path, whole.replace("**/", "*"))
            return fnmatch.fnmatch(path, whole) and path.count(os.sep) == whole.count(os.sep)

        found = super().glob(folder, pattern)
        for layer in self._layers(folder):
            for path in super().glob(layer, pattern) if layer != folder else ():
                found.append(os.path.join(folder, os.path.relpath(path, layer)))
        return list(dict.fromkeys([*found, *filter(matches, self._derived)]))
