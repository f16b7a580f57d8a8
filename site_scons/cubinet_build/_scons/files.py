"""The project's files as SCons sees them: on disk, in its repositories, or yet to be generated."""

from __future__ import annotations

import fnmatch
import functools
import os
from collections.abc import Iterable, Iterator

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
    """The files that a plan can read under SCons, by their paths in the source tree.

    A file generated into a variant dir counts as being beside its sources, and one in a repository as being in the
    project, unless the project has its own.

    A generated file that is not yet up to date is noted in `generated` and reads as missing, so whatever was
    planned with it is void until `pending` is false.
    """

    def __init__(self, output: SConsNode, folders: list[SConsNode]) -> None:
        """The variant dirs that hold `folders` apply, and any other that is the only one for its sources."""
        super().__init__()
        self.generated: dict[SConsNode, None] = {}  # an ordered set
        self._top, self._repositories = repositories(output)
        self._real_folder = functools.cache(os.path.realpath)

        self._targets: dict[str, SConsNode] = {}  # every node that SCons can generate, by its path
        variant_dirs: dict[str, list[SConsNode]] = {}  # by the path of their sources
        for node in declared_nodes(output):
            if has_builder(node) and node is not output:
                self._targets[self._in_real_folder(node.abspath)] = node
            sources = source_folder(node)
            if sources is not None:
                variant_dirs.setdefault(self._real_folder(sources.abspath), []).append(node)

        for source_path, candidates in variant_dirs.items():
            for variant_dir in candidates:
                if len(candidates) == 1 or any(is_under(folder, variant_dir) for folder in folders):
                    self._show_beside_sources(variant_dir, source_path)

    def _show_beside_sources(self, variant_dir: SConsNode, source_path: str) -> None:
        """List each target in `variant_dir` under the same name in the folder `source_path` too."""
        variant_path = self._real_folder(variant_dir.abspath)
        for path, node in list(self._targets.items()):
            if path.startswith(variant_path + os.sep):
                self._targets[source_path + path.removeprefix(variant_path)] = node

    @property
    def pending(self) -> bool:
        """Whether a file that was asked for has yet to be generated."""
        return not all(is_ready(node) for node in self.generated)

    def wait_for(self, nodes: Iterable[SConsNode]) -> None:
        """Count `nodes` as asked for, so that a plan is void until they are up to date."""
        self.generated.update(dict.fromkeys(nodes))

    def locate(self, path: str) -> str | None:
        """Return where to read the file `path`, or None if it is missing or yet to be generated."""
        for candidate in self._candidates(path):
            if os.path.isfile(candidate):
                return candidate
        return None

    def is_folder(self, path: str) -> bool:
        """Return whether `path` is a folder, or will be one once a target in it is generated."""
        folder = self._real_folder(path)
        if any(os.path.isdir(candidate) for candidate in self._candidates(folder)):
            return True
        return any(target.startswith(folder + os.sep) for target in self._targets)

    def glob(self, folder: str, pattern: str) -> list[str]:
        """Return the paths under `folder` that match `pattern`: on disk, in a repository, or among the targets."""
        paths = super().glob(folder, pattern)
        for layer in self._layers(folder):
            if layer != folder:
                for path in super().glob(layer, pattern):
                    paths.append(os.path.join(folder, os.path.relpath(path, layer)))
        whole_pattern = os.path.normpath(os.path.join(folder, pattern))
        paths += [path for path in self._targets if _matches(path, whole_pattern)]
        return list(dict.fromkeys(paths))

    def _candidates(self, path: str) -> Iterable[str]:
        """Return the places on disk where `path` may be, best first."""
        place = self._follow_target(path)
        if place is None:
            return []
        return self._layers(place)

    def _layers(self, path: str) -> Iterator[str]:
        """Yield `path`, and then the same place in each repository."""
        yield path
        if not self._repositories:
            return
        path = self._in_real_folder(path)  # which passes over a `..` from a folder that only a repository has
        yield path
        relative = os.path.relpath(path, self._real_folder(self._top))
        is_in_project = relative.partition(os.sep)[0] != os.pardir
        if is_in_project:
            for repository in self._repositories:
                yield os.path.normpath(os.path.join(repository, relative))

    def _follow_target(self, path: str) -> str | None:
        """Return where `path` is generated, if it or a folder above it is a target, or None until that is up to date.

        Any other path is returned as it is.
        """
        if not self._targets:
            return path
        real_path = self._in_real_folder(path)
        target_path = real_path
        while target_path not in self._targets:
            parent = os.path.dirname(target_path)
            if parent == target_path:
                return path
            target_path = parent

        target = self._targets[target_path]
        self.generated[target] = None
        if not is_ready(target):
            return None
        return path_to_read(target) + real_path.removeprefix(target_path)

    def _in_real_folder(self, path: str) -> str:
        """Return `path` with the links in its folder resolved. The file itself need not exist yet."""
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)


def _matches(path: str, pattern: str) -> bool:
    """Return whether `glob` would find `path`. In `fnmatch`, unlike there, a `*` also matches a slash."""
    if "**" in pattern:
        return fnmatch.fnmatch(path, pattern.replace("**/", "*"))
    return fnmatch.fnmatch(path, pattern) and path.count(os.sep) == pattern.count(os.sep)
