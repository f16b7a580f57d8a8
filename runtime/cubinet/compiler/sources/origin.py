"""Checks a compile of a snapshot against the folders that it was scanned from.

The copy holds only what the project's plain includes name. A header that the compiler looked for there in vain,
and that the real folder has, is one that plain nvcc would have read.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator

from ...base import abbreviate, show_path
from ...store import TOOLKIT, SystemHeaders
from .search import TOOLKIT_HEADER


class Origin:
    """Where a snapshot's roots really are. Snapshots with one digest can have different origins."""

    def __init__(self, roots: dict[str, str], locate: Callable[[str], str | None]) -> None:
        self.roots = roots  # by their names in the copy
        self.locate = locate
        self.is_fixed = False  # no root is on a disk, so a compile that fits once always will
        self._fitting: set[tuple[SystemHeaders, str | None]] = set()
        self.toolkits: list[str] = []  # the toolkits' folders on the user's include path
        self.late: dict[str, list[str]] = {}  # each system folder that is searched as a plain one: its headers in use

    @property
    def identity(self) -> tuple[str, ...]:
        """Equal for origins that give the same answers."""
        return *self.roots.values(), "", *self.toolkits, "", *self.late

    def mismatch(self, system_headers: SystemHeaders, toolkit: str | None) -> str | None:
        """How the compile took other headers than nvcc would in place. `toolkit` is the folder of nvcc's own."""
        if (system_headers, toolkit) in self._fitting:
            return None
        if shadows := sorted(set(self._shadows(system_headers, toolkit))):
            return (
                f"unlike plain nvcc, the compiler did not see the project's copy of "
                f"{abbreviate(map(show_path, shadows))}, "
                "since no plain #include in the project names it; list it in 'headers', or #include it"
            )
        for folder, names in self.late.items() if toolkit else ():
            if hidden := [name for name in names if _differs(f"{toolkit}/{name}", f"{folder}/{name}")]:
                return (
                    f"nvcc would take {abbreviate(hidden)} from its toolkit, not from the "
                    f"system folder {show_path(folder)}; "
                    "give that folder with -I to use its copy, or remove it"
                )
        if self.is_fixed:
            self._fitting.add((system_headers, toolkit))
        return None

    def _shadows(self, system_headers: SystemHeaders, toolkit: str | None) -> Iterator[str]:
        bases = {base.partition("/")[0]: base for base in self.roots}
        read = {name for name, _ in system_headers.read}
        for folders, names in system_headers.missed:
            for folder in folders:
                if (base := bases.get(folder.partition("/")[0])) is None:
                    continue
                real = posixpath.normpath(f"{self.roots[base]}/{posixpath.relpath(f'/{folder}', f'/{base}')}")
                is_toolkit = self.roots[base] in self.toolkits
                for name in names:
                    if not (path := self.locate(f"{real}/{name}")) or (is_toolkit and TOOLKIT_HEADER.fullmatch(name)):
                        continue
                    if toolkit and real in self.late and os.path.isfile(f"{toolkit}/{name}"):
                        continue
                    if not _was_read(path, read, toolkit):
                        yield path


def _differs(one: str, other: str) -> bool:
    return os.path.isfile(one) and os.path.realpath(one) != os.path.realpath(other)


def _was_read(path: str, read: set[str], toolkit: str | None) -> bool:
    """An include dir may be one of the toolchain's own, such as the toolkit's CCCL."""
    inner = os.path.relpath(path, os.path.realpath(toolkit)) if toolkit else ""
    return path in read or f"{TOOLKIT}/{inner}" in read
