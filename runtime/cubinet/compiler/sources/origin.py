"""Checks a compile of a snapshot against the folders that it was scanned from.

The copy holds only what the project's plain includes name. A header that the compiler looked for there in vain,
and that the real folder has, is one that plain nvcc would have read.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence

from ...base import CompileError, abbreviate, show_path
from ...store import TOOLKIT, SystemHeaders
from .search import TOOLKIT_HEADER


class Origin:
    """Where a snapshot's roots really are. Snapshots with one digest can have different origins."""

    def __init__(
        self, roots: Mapping[str, str], toolkits: Sequence[str], locate: Callable[[str], str | None], is_fixed: bool
    ) -> None:
        """`roots` has each real folder by its name in the copy. `is_fixed` says that none of them is on a disk."""
        self.toolkits = tuple(toolkits)  # the toolkits' folders on the user's include path
        self.identity = (*roots.values(), "", *toolkits)  # equal for origins that give the same answers
        self._roots = roots
        self._locate = locate
        self.is_fixed = is_fixed
        self._checked: set[tuple[SystemHeaders, str | None]] = set()

    @property
    def checked(self) -> frozenset[tuple[SystemHeaders, str | None]]:
        """The arguments of each `check` that has passed."""
        return frozenset(self._checked)

    def check(self, system_headers: SystemHeaders, toolkit: str | None) -> None:
        """Raise `CompileError` if plain nvcc, in the real folders, would read other headers than a compile did.

        `system_headers` is that compile's record, and `toolkit` the folder of its compiler's own headers.
        """
        if self.is_fixed and (system_headers, toolkit) in self._checked:
            return  # no header can have appeared since
        unseen = sorted(set(self._unseen_headers(system_headers, toolkit)))
        if unseen:
            raise CompileError(
                "unlike plain nvcc, the compiler did not see the project's copy of "
                f"{abbreviate(map(show_path, unseen))}, "
                "since no plain #include in the project names it; list it in 'headers', or #include it"
            )
        self._checked.add((system_headers, toolkit))

    def _unseen_headers(self, system_headers: SystemHeaders, toolkit: str | None) -> Iterator[str]:
        """Yield the real files that the compiler looked for in the copy, and did not read elsewhere either."""
        read = {name for name, _ in system_headers.read}
        for folders, names in system_headers.missed:
            for folder in folders:
                for path in self._real_files(folder, names):
                    if not _was_read(path, read, toolkit):
                        yield path

    def _real_files(self, folder: str, names: Sequence[str]) -> Iterator[str]:
        """Yield the files with these `names` in the real folder that a `folder` of the copy stands for."""
        number = folder.partition("/")[0]
        staged_root = next((root for root in self._roots if root.partition("/")[0] == number), None)
        if staged_root is None:
            return  # it is one of the toolchain's folders
        real_root = self._roots[staged_root]
        from_root = posixpath.relpath(f"/{folder}", f"/{staged_root}")
        real_folder = posixpath.normpath(f"{real_root}/{from_root}")
        for name in names:
            path = self._locate(f"{real_folder}/{name}")
            # A scan leaves a toolkit's own headers out on purpose.
            if path and not (real_root in self.toolkits and TOOLKIT_HEADER.fullmatch(name)):
                yield path


def _was_read(path: str, read: set[str], toolkit: str | None) -> bool:
    """Tell whether the compiler read `path` itself. An include dir may be the toolchain's own, such as its CCCL."""
    if path in read:
        return True
    return bool(toolkit and f"{TOOLKIT}/{os.path.relpath(path, os.path.realpath(toolkit))}" in read)
