"""Finds the files that a source can include, by following its `#include` lines whatever conditions surround them.

Finding too much is harmless. Finding too little is caught later, by the compiler or by the audit.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...base import ManifestError, show_path
from ...formats import listing
from ..options.include_dirs import IncludeDir
from . import cccl
from .files import ProjectFiles
from .includes import Include
from .search import is_toolkit, left_to_compiler

# A file or a folder: the number of a root, and a path from there, which may start with `..`.
# It is a bare tuple because a walk makes one for every include in every folder.
RootedName = tuple[int, str]

_UNQUOTABLE = re.compile('["\n\r\0]')  # what cannot stand in the name of a generated `#include "..."`


class ScanOptions(NamedTuple):
    """The files that an entry's options and its other sources add to a scan."""

    forced: tuple[listing.ForcedInclude, ...] = ()  # each by its absolute path, or by a name to search for
    more: tuple[str, ...] = ()  # the sources that follow the first
    linked: tuple[str, ...] = ()  # the sources that are compiled apart


class IncludeWalk:
    """All the files that a source can reach. They are found on construction, which raises `ManifestError`.

    Root 0 is the source's folder. The include dirs come next, and then the folders of other sources and of forced
    includes.
    """

    def __init__(
        self,
        files: ProjectFiles,
        source: str,
        include_dirs: list[IncludeDir],
        headers: Sequence[str],
        options: ScanOptions,
    ) -> None:
        """`include_dirs` are in the order of the search. `headers` are files that no plain `#include` names."""
        source_folder, source_name = os.path.split(source)
        self.files = files
        self.include_dirs = include_dirs
        self.roots = [os.path.realpath(source_folder), *(folder.path for folder in include_dirs)]
        self.paths: dict[RootedName, str] = {}  # where each file that was found really is
        self.passed_folders: set[RootedName] = set()  # which an include only passes through: `a/../b.h`
        self._compilers_headers = {  # for each root that is a toolkit's
            root: left_to_compiler(folder.path)
            for root, folder in enumerate(include_dirs, 1)
            if is_toolkit(folder.path)
        }
        self._cccl_folders = cccl.vendoring_folders(include_dirs)
        self._searched: set[Include] = set()
        self._tried: dict[RootedName, bool] = {}
        self._unread: list[RootedName] = []
        self._total_bytes = 0

        if _UNQUOTABLE.search(source_name) or not self._try_file(0, source_name):
            raise ManifestError(f"cannot use {show_path(source)} as a source")
        self.main = (0, source_name)
        self.forced = {header.name: self._add_forced(header.name) for header in options.forced}
        self.more = [self._add_with_own_root(path) for path in options.more]
        self.linked = [self._add_with_own_root(path) for path in options.linked]
        for header in headers:
            self._add_listed_header(header)
        while self._unread:
            self._follow_includes(self._unread.pop())

    def _add_forced(self, name: str) -> RootedName | None:
        """Add the header of an `-include`. Return it, or None if the compiler is to search for it by its name."""
        if os.path.isabs(name):
            return self._add_with_own_root(name)
        if _UNQUOTABLE.search(name):
            raise ManifestError(f"cannot use {name!r} in an -include")
        self._search(Include(name, quoted=True))
        return None

    def _add_with_own_root(self, path: str) -> RootedName:
        """Add a file that a generated unit is to include. Its folder becomes a root, if it is none yet."""
        folder, name = os.path.split(path)
        if _UNQUOTABLE.search(name):
            raise ManifestError(f"cannot use {name!r} in an #include")
        real_folder = os.path.realpath(folder)
        if real_folder not in self.roots:
            self.roots.append(real_folder)
        root = self.roots.index(real_folder)
        if not self._try_file(root, name):
            raise ManifestError(f"there is no file {show_path(path)} to -include")
        return root, name

    def _add_listed_header(self, header: str) -> None:
        """Add one of `headers` under each root that holds it. If none does, add it as seen from the source's folder."""
        folder, file_name = os.path.split(header)
        real_path = os.path.join(os.path.realpath(folder), file_name)
        is_held = False
        for root, root_path in enumerate(self.roots):
            for path in os.path.abspath(header), real_path:  # a root may hold it through a symlink, or really
                name = os.path.relpath(path, root_path)
                if not name.startswith("../") and self._try_file(root, name):
                    is_held = True
        if not is_held:
            self._try_file(0, os.path.relpath(real_path, self.roots[0]))

    def _follow_includes(self, file: RootedName) -> None:
        """Add the headers that `file` names."""
        root, name = file
        folder = posixpath.dirname(name)
        for include in self.files.includes(self.paths[file]):
            if posixpath.isabs(include.spelled):
                continue  # no snapshot can hold it, so it is left to the audit
            beside = posixpath.join(folder, include.spelled)
            is_beside = include.quoted and not self._compiler_brings(root, beside) and self._try_file(root, beside)
            if include.is_next or not is_beside:
                self._search(include)
        if name.startswith("thrust/"):
            self._search_vendored_cccl(cccl.back_end_headers(self.files.content(self.paths[file])))

    def _search(self, include: Include) -> None:
        """Add the header that the include dirs give for `include`, and the part of CCCL that it may need."""
        if include not in self._searched:
            self._searched.add(include)
            self._search_include_dirs(include)
            self._search_vendored_cccl(cccl.included_by_toolkit(include.spelled))

    def _search_include_dirs(self, include: Include) -> None:
        """Add the first header of this name. For an `#include_next` add all, since it may start anywhere."""
        name = include.spelled
        toolkit = None  # the first toolkit's folder that has the header
        for root, folder in enumerate(self.include_dirs, 1):
            if folder.kind == "quote" and not (include.quoted or include.is_next):
                continue
            if self._compiler_brings(root, name):
                if toolkit is None and os.path.isfile(f"{folder.path}/{name}"):
                    toolkit = folder
            elif self._try_file(root, name) and not include.is_next:
                if toolkit and folder.kind == "plain":
                    raise ManifestError(
                        f"nvcc would take {name} from {show_path(toolkit.path)}, which is searched before "
                        f"{show_path(folder.path)}; remove one of the two from the include dirs"
                    )
                return

    def _compiler_brings(self, root: int, name: str) -> bool:
        """Tell whether `root` is a toolkit's folder, and the compiler has its own copy of the header `name` there."""
        pattern = self._compilers_headers.get(root)
        return bool(pattern and pattern.fullmatch(name))

    def _search_vendored_cccl(self, names: Iterable[str]) -> None:
        """Add those of these headers of CCCL that the project has its own copy of."""
        for name in names:
            if any(self.files.locate(f"{folder}/{name}") for folder in self._cccl_folders):
                self._search(Include(name, quoted=False))

    def _try_file(self, root: int, spelled: str) -> bool:
        """Add the file that an include spells this way from a root. Tell whether there is such a file."""
        if (root, spelled) not in self._tried:
            wanted = os.path.join(self.roots[root], spelled)
            path = wanted if wanted in self.files.written else self.files.locate(wanted)
            self._tried[root, spelled] = path is not None
            if path is not None:
                self._add_file(root, spelled, path)
        return self._tried[root, spelled]

    def _add_file(self, root: int, spelled: str, path: str) -> None:
        """Record that the file `spelled` from a root is at `path`, and queue it to be read."""
        if ".." in spelled.split("/"):
            self._add_passed_folders(root, spelled, path)
        file = (root, posixpath.normpath(spelled))
        if file in self.paths:
            return
        self.paths[file] = path
        self._unread.append(file)
        self._total_bytes += len(self.files.content(path))
        if self._total_bytes > listing.BYTES_LIMIT or len(self.paths) > listing.FILES_LIMIT:
            raise ManifestError(
                f"with {show_path(path)}, the source's includes are over a snapshot's limit of "
                f"{listing.FILES_LIMIT:,} files or {listing.BYTES_LIMIT >> 20} MiB"
            )

    def _add_passed_folders(self, root: int, spelled: str, path: str) -> None:
        """Record the folders that a name such as `a/../b.h` climbs out of, since the copy must have them too."""
        # The copy has no symlinks, so there `a/..` always leads back to where it started.
        in_copy = self.files.locate(os.path.join(self.roots[root], posixpath.normpath(spelled)))
        if in_copy is None or os.path.realpath(in_copy) != os.path.realpath(path):
            raise ManifestError(
                f"the include {os.path.join(show_path(self.roots[root]), spelled)} climbs out of a symlinked "
                "folder with '..'; list the real folder in include_dirs"
            )
        parts = spelled.split("/")
        for index in range(1, len(parts)):
            if parts[index] == "..":
                self.passed_folders.add((root, posixpath.normpath("/".join(parts[:index]))))
