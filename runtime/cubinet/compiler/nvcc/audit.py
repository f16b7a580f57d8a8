"""Works out what a compile read beside its snapshot, and where it looked for a header in vain.

The preprocessor lists only the files that it read. So their includes are followed again here, along its search path.
"""

from __future__ import annotations

import functools
import os
import posixpath
import re
import time
from collections.abc import Iterator

from ...base import digest
from ...store import PRESENT, SystemHeaders
from ..failure import Rejected
from ..job import Job
from ..probes.unit import UNIT
from ..sources.includes import Include, computes_include, computes_query, includes, macro_names
from ..toolchain import Workspace

_includes: dict[str, list[Include]] = {}  # of the toolchain's headers, by digest


class Unsettled(Exception):
    """A header was touched during the compile, so what the compiler saw is unknown. A new hard link is enough."""


def audit(work: Workspace, job: Job, depfile: str = "unit.d") -> SystemHeaders:
    """Raises `Rejected` if the compiler read anything that neither the key nor the result covers, or `Unsettled`."""
    search = _Search(work, job)
    started = (work.folder / UNIT).stat().st_ctime
    own: dict[str, bytes] = {}
    digests: dict[str, str] = {}
    for path in _dependencies(work, depfile):
        if not posixpath.isabs(path) and not path.startswith(".."):
            own[path] = (work.folder / path).read_bytes()
        elif any(path.startswith(folder + "/") for folder in work.toolchain.search_path):
            with open(path, "rb") as file:
                text = file.read()
                if started < os.fstat(file.fileno()).st_ctime <= time.time():
                    raise Unsettled
            if (content := digest(text)) not in _includes:
                _includes[content] = list(includes(text, wrapped=True))
            search.includes[path] = _includes[content]
            digests[path] = content
        else:
            raise Rejected(
                f"the compiler read {path}, which is outside the snapshot, so no key would cover it; add its "
                "folder to 'include_dirs' and include it by a relative name (list it in 'headers' if a macro "
                "computes that name)",
                general=True,
            )
    search.includes |= {path: list(includes(text, wrapped=True)) for path, text in own.items()}
    search.retrace(own)
    digests |= dict.fromkeys(search.present, PRESENT)
    name = work.toolchain.recorded_name
    missed: dict[tuple[str, ...], list[str]] = {}
    for header, folders in sorted(search.missed.items()):
        missed.setdefault(tuple(sorted(map(name, folders))), []).append(header)
    return SystemHeaders(
        tuple(sorted((name(path), content) for path, content in digests.items())),
        tuple(sorted((folders, tuple(headers)) for folders, headers in missed.items())),
    )


def _dependencies(work: Workspace, depfile: str) -> set[str]:
    text = os.fsdecode((work.folder / depfile).read_bytes()).replace("\\\n", " ")
    words = re.findall(r"(?:\\[ #]|\S)+", text)[1:]
    return {work.toolchain.resolve(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)) for word in words}


class _Search:
    """The preprocessor's search. Folders of the snapshot are relative, and the toolchain's absolute."""

    def __init__(self, work: Workspace, job: Job) -> None:
        self.includes: dict[str, list[Include]] = {}  # of each file that was read
        self.missed: dict[str, set[str]] = {}  # a header's name: the folders that lacked it
        self.present: set[str] = set()  # the toolchain's files that a query found, and that were not read
        self._found: set[str] = set()
        self._exists = functools.cache(lambda path: os.path.isfile(os.path.join(work.folder, path)))
        folders, toolchain = job.snapshot.folders_of, work.toolchain
        # The user's system folders precede the toolchain's, but not the toolkit's own, which nvcc gives with -I.
        first = toolchain.search_path.index(toolchain.include_dirs[0]) + 1 if toolchain.include_dirs else 0
        self._angled = len(folders("quote"))
        self._path = [
            *folders("quote"),
            *folders("plain"),
            *toolchain.search_path[:first],
            *folders("system"),
            *toolchain.search_path[first:],
            *folders("after"),
        ]

    def retrace(self, own: dict[str, bytes]) -> None:
        """`own` has the text of the files that were read in the work folder."""
        self._look(".", Include("cuda_runtime.h", True, False, False))
        for path, named in self.includes.items():
            for include in named:
                self._look(path, include)
        querying = any(map(computes_query, own.values()))
        computing = [path for path, text in own.items() if querying or computes_include(text)]
        includers = list({posixpath.dirname(path): path for path in computing}.values())
        named_by_macros = macro_names(own.values()) if includers else set()
        # What no line names, a macro did, or the compiler itself.
        unnamed = {name for path in self.includes.keys() - self._found for name in self._names(path)}
        unexplained = {(name, (name, False) not in named_by_macros) for name in unnamed}
        for name, quoted in unexplained | named_by_macros:
            for includer in includers or ["."]:
                self._look(includer, Include(name, quoted, False, querying))
                if (name, quoted) in unexplained:
                    self._look(includer, Include(name, False, False, False))

    def _names(self, path: str) -> Iterator[str]:
        return (path[len(folder) + 1 :] for folder in self._path if path.startswith(folder + "/"))

    def _look(self, includer: str, include: Include) -> None:
        """Notes the misses of one search, unless it ends at a file that was not read, and so was never made."""
        name = include.spelled.lstrip("/")
        for folders in [["/"]] if name != include.spelled else self._routes(includer, include):
            paths = (posixpath.join(folder, name) for folder in folders)
            stop, path = next(((at, path) for at, path in enumerate(paths) if self._exists(path)), (len(folders), ""))
            if (path := posixpath.normpath(path)) in self.includes or include.is_query:
                self.missed.setdefault(name, set()).update(set(folders[:stop]) - {"."})
                if not include.is_query:
                    self._found.add(path)
                elif posixpath.isabs(path) and path not in self.includes:
                    self.present.add(path)

    def _routes(self, includer: str, include: Include) -> list[list[str]]:
        """The folders to search. `#include_next` goes on from where its file was found, which may be several."""
        whole = [posixpath.dirname(includer) or ".", *self._path] if include.quoted else self._path[self._angled :]
        if not include.is_next:
            return [whole]
        holders = [at for at, folder in enumerate(self._path) if includer.startswith(folder + "/")]
        if posixpath.isabs(includer) and holders:
            return [self._path[max(holders, key=lambda at: len(self._path[at])) + 1 :]]
        return [self._path[at + 1 :] for at in holders] or [self._path, whole]
