"""Works out what a compile read beside its snapshot, and where it looked for a header in vain.

An image is stale if one of those headers changes, or if one appears where the compiler found none. The preprocessor
lists only the files that it read. So their includes are followed again here, along its search path.
"""

from __future__ import annotations

import os
import posixpath
import stat
import time
from collections.abc import Iterable
from typing import NamedTuple

from ...base import digest, regex
from ...store import PRESENT, SystemHeaders, file_mark
from ..failure import Rejected
from ..probes.unit import UNIT
from ..sources.includes import Include, computes_include, computes_query, includes, macro_names
from ..sources.snapshot import Snapshot
from ..toolchain import Workspace

# In a make rule, a backslash escapes a space or a #, and a dollar sign is doubled.
_RULE_WORD = regex.lazy(r"(?:\\[ #]|\S)+")
_RULE_ESCAPE = regex.lazy(r"\\([ #])|\$(\$)")


class _Header(NamedTuple):
    """What was found in one of the toolchain's headers."""

    digest: str
    includes: list[Include]
    changed: float  # its ctime


_headers_by_mark: dict[str, _Header] = {}  # since every compile reads most of them again


class HeadersChanged(Exception):
    """A header was touched during the compile, so what the compiler saw is unknown. A new hard link is enough."""


def audit(
    work: Workspace, snapshot: Snapshot | None, depfiles: Iterable[str], asked: Iterable[Include] = ()
) -> SystemHeaders:
    """Return the toolchain's headers that a compile depended on, from the make rules that the preprocessor wrote.

    Raise `Rejected` if it read a file that neither the key nor this result would cover, or `HeadersChanged`.
    `snapshot` is None if the compile had none of the project's folders on its include path. `asked` has the
    queries whose names macros gave, as far as the preprocessor has told them.
    """
    started = min((work.folder / UNIT).stat().st_ctime, work.inputs_read_since)
    staged: dict[str, bytes] = {}  # the text of each file that was read in the work folder
    headers: dict[str, _Header] = {}  # each that was read elsewhere
    for path in _dependencies(work, depfiles):
        if posixpath.isabs(path) or path.startswith(".."):
            headers[path] = _system_header(work, path, started)
        else:
            staged[path] = (work.folder / path).read_bytes()

    includes_of = {path: header.includes for path, header in headers.items()}
    includes_of |= {path: list(includes(text, wrapped=True)) for path, text in staged.items()}
    search = _Search(work, snapshot, includes_of, started)
    search.retrace(staged, asked)
    digests = {path: header.digest for path, header in headers.items()}
    digests |= dict.fromkeys(search.present, PRESENT)

    recorded_name = work.toolchain.recorded_name
    read = [(recorded_name(path), content) for path, content in digests.items()]
    # Many headers were missed in the same folders, so each set of folders is stored once.
    missed_in: dict[frozenset[str], list[str]] = {}
    for name, folders in sorted(search.missed.items()):
        missed_in.setdefault(frozenset(folders), []).append(name)
    missed = [(tuple(sorted(map(recorded_name, folders))), tuple(names)) for folders, names in missed_in.items()]
    return SystemHeaders(tuple(sorted(read)), tuple(sorted(missed)))


def _dependencies(work: Workspace, depfiles: Iterable[str]) -> set[str]:
    """Return the files that some make rules depend on."""
    words = set()
    for rule in depfiles:
        text = os.fsdecode(rule.encode("utf-8", "surrogateescape"))
        _, _, prerequisites = text.replace("\\\n", " ").partition(":")
        words.update(_RULE_WORD.findall(prerequisites))
    return {work.toolchain.resolve(_unescaped(word)) for word in words}


def _unescaped(word: str) -> str:
    """Return the path that a word of a make rule stands for. Few have anything to replace, and that is slow."""
    return _RULE_ESCAPE.sub(r"\1\2", word) if _RULE_ESCAPE.search(word) else word


def _system_header(work: Workspace, path: str, started: float) -> _Header:
    """Return one of the toolchain's headers as the compile saw it, which began at `started`."""
    if not any(path.startswith(folder + "/") for folder in work.toolchain.search_path):
        raise Rejected(
            f"the compiler read {path}, which is outside the snapshot, so no key would cover it; add its "
            "folder to 'include_dirs' and include it by a relative name (list it in 'headers' if a macro "
            "computes that name)",
            general=True,
        )
    mark, is_trusted = file_mark(path)
    header = _headers_by_mark.get(mark) or _read_header(path)
    if started < header.changed <= time.time():
        raise HeadersChanged
    if is_trusted:
        _headers_by_mark[mark] = header
    return header


def _read_header(path: str) -> _Header:
    with open(path, "rb") as file:
        text = file.read()
        changed = os.fstat(file.fileno()).st_ctime
    return _Header(digest(text), list(includes(text, wrapped=True)), changed)


class _Search:
    """The preprocessor's search for headers, done again. The snapshot's folders are relative, and the rest absolute."""

    def __init__(
        self, work: Workspace, snapshot: Snapshot | None, includes_of: dict[str, list[Include]], started: float
    ) -> None:
        """`includes_of` has each file that the compile read, and the headers that it names. It began at `started`."""
        self._started = started
        self.missed: dict[str, set[str]] = {}  # for a header's name, the folders that lacked it
        self.present: set[str] = set()  # the toolchain's files that a `__has_include` found, and that were not read
        self._includes_of = includes_of
        self._explained: set[str] = set()  # the files that some `#include` led to
        self._work_folder = str(work.folder)
        self._existence: dict[str, bool] = {}
        self._angled_path = _angled_search_path(work, snapshot) if snapshot else work.toolchain.search_path
        self._path = [*snapshot.folders_of("quote"), *self._angled_path] if snapshot else self._angled_path

    def retrace(self, staged: dict[str, bytes], asked: Iterable[Include]) -> None:
        """Repeat every search of the compile. `staged` has the text of the files that it read in the work folder."""
        self._search(".", Include("cuda_runtime.h", quoted=True, is_next=False, is_query=False))  # nvcc adds this one
        searched = set()  # for speed: most lines repeat a search that depends at most on their file's folder
        for includer, named in self._includes_of.items():
            folder = includer.rpartition("/")[0]
            for include in named:
                question = (include, folder if include.quoted else "")
                if include.is_next or question not in searched:
                    searched.add(question)
                    self._search(includer, include)
        self._retrace_computed(staged, asked)

    def _retrace_computed(self, staged: dict[str, bytes], asked: Iterable[Include]) -> None:
        """Repeat the searches for headers whose names a macro gave, from each folder where that could have been."""
        has_computed_query = any(map(computes_query, staged.values()))
        computing = [path for path, text in staged.items() if has_computed_query or computes_include(text)]
        includer_by_folder = {posixpath.dirname(path): path for path in computing}
        includers = list(includer_by_folder.values()) or ["."]
        spelled_by_macros = macro_names(staged.values()) if computing else set()

        candidates = [Include(name, quoted, False, has_computed_query) for name, quoted in spelled_by_macros]
        candidates += asked
        # A file that no line names was named by a macro too, or by the compiler itself, and in either style.
        for name in self._unexplained_names():
            quoted = (name, False) not in spelled_by_macros
            candidates.append(Include(name, quoted, False, has_computed_query))
            candidates.append(Include(name, quoted=False, is_next=False, is_query=False))
        for includer in includers:
            for include in candidates:
                self._search(includer, include)

    def _unexplained_names(self) -> set[str]:
        """Return each name by which the search path could give a file that was read, but that no `#include` names."""
        unexplained = self._includes_of.keys() - self._explained
        prefixes = [folder + "/" for folder in self._path]
        return {path.removeprefix(prefix) for path in unexplained for prefix in prefixes if path.startswith(prefix)}

    def _search(self, includer: str, include: Include) -> None:
        """Note the folders that one search passed over."""
        name = include.spelled.lstrip("/")
        routes = [["/"]] if include.spelled.startswith("/") else self._routes(includer, include)
        for folders in routes:
            passed, path = self._first_match(folders, name)
            was_read = path in self._includes_of
            if not was_read and not include.is_query:
                continue  # the line is in a branch that the preprocessor skipped
            self.missed.setdefault(name, set()).update(set(passed) - {"."})
            if not include.is_query:
                self._explained.add(path)
            elif posixpath.isabs(path) and not was_read:
                self.present.add(path)

    def _first_match(self, folders: list[str], name: str) -> tuple[list[str], str]:
        """Return the folders before the first that has `name`, and its path there, which is "" if none has it."""
        for position, folder in enumerate(folders):
            path = f"{folder.removesuffix('/')}/{name}"
            if self._exists(path):
                return folders[:position], posixpath.normpath(path)
        return folders, ""

    def _exists(self, path: str) -> bool:
        """Tell whether there is a file at `path`, which is looked at only once."""
        if path not in self._existence:
            self._existence[path] = self._look_for(path)
        return self._existence[path]

    def _look_for(self, path: str) -> bool:
        """Tell whether there is a file at `path`. Raise `HeadersChanged` if the compiler may have found none yet."""
        is_staged = not path.startswith("/")
        absolute = f"{self._work_folder}/{path}" if is_staged else path
        try:
            # Mostly there is nothing, which `access` says in half the time of `stat`.
            if not os.access(absolute, os.F_OK, effective_ids=True):
                return False
            status = os.stat(absolute)
        except (OSError, ValueError):
            return False
        is_file = stat.S_ISREG(status.st_mode)
        if is_file and not is_staged and self._started < status.st_ctime <= time.time():
            raise HeadersChanged
        return is_file

    def _routes(self, includer: str, include: Include) -> list[list[str]]:
        """Return the lists of folders that the preprocessor may have searched for `include`.

        `#include_next` goes on from the folder where its own file was found, and several may hold that file.
        """
        usual = self._angled_path
        if include.quoted:
            usual = [posixpath.dirname(includer) or ".", *self._path]
        if not include.is_next:
            return [usual]
        holders = [position for position, folder in enumerate(self._path) if includer.startswith(folder + "/")]
        if not holders:
            return [self._path, usual]
        if posixpath.isabs(includer):  # the system's folders lie within each other, and the innermost is the one
            holders = [max(holders, key=lambda position: len(self._path[position]))]
        return [self._path[position + 1 :] for position in holders]


def _angled_search_path(work: Workspace, snapshot: Snapshot) -> list[str]:
    """Return the folders that are searched for `<header>`, in order.

    The user's system folders precede the toolchain's, but not the toolkit's own, which nvcc gives with -I.
    """
    toolchain = work.toolchain
    after_toolkit = 0
    if toolchain.include_dirs:
        after_toolkit = toolchain.search_path.index(toolchain.include_dirs[0]) + 1
    return [
        *snapshot.folders_of("plain"),
        *toolchain.search_path[:after_toolkit],
        *snapshot.folders_of("system"),
        *toolchain.search_path[after_toolkit:],
        *snapshot.folders_of("after"),
    ]
