"""The toolkit's and the system's headers that a compile depended on.

They are in no key, since only the compile finds out which they are. Its image is stored with a record of them,
`SystemHeaders`, and a `HeaderChecker` compares that record with this machine's files each time the image is reused.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

from ..base import file_digest, to_json
from .local import LocalStore
from .memo import Memo, WatchedFiles, file_mark

TOOLKIT = "<toolkit>"  # stands for the folder of the toolkit's headers, which differs between machines
PRESENT = "present"  # stands for the digest of a header that was only asked about
SYSTEM_HEADERS_SHAPE = ([(str, str)], [([str], [str])])  # a `SystemHeaders` as JSON


class SystemHeaders(NamedTuple):
    """The record of what one compile read outside its snapshot, and where it looked in vain.

    A path is absolute, or starts with `TOOLKIT`. Any other folder is one of the snapshot's.
    """

    read: tuple[tuple[str, str], ...]  # path and digest
    missed: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...]  # folders, and names that none of them had

    @classmethod
    def from_json(cls, read: Sequence[list[str]], missed: Sequence[list[list[str]]]) -> SystemHeaders:
        """Rebuild a record from the two items of a `SYSTEM_HEADERS_SHAPE`. Lists become tuples, so it can be hashed."""
        return cls(
            tuple([(path, digest) for path, digest in read]),
            tuple([(tuple(folders), tuple(names)) for folders, names in missed]),
        )

    @classmethod
    def merged(cls, records: Sequence[SystemHeaders]) -> SystemHeaders:
        """Return the record of all that some compiles depended on."""
        read = {header for record in records for header in record.read}
        missed = {group for record in records for group in record.missed}
        return cls(tuple(sorted(read)), tuple(sorted(missed)))


# The passes that this process has read from the store, by toolkit and record. Each look-up of a runtime asks again.
_passes: dict[tuple[str | None, SystemHeaders], WatchedFiles] = {}
_REMEMBERED = 64


class HeaderChecker:
    """Compares `SystemHeaders` records with this machine's files. `toolkit` is the folder that `TOOLKIT` stands for.

    It looks at each file only once, so it serves one build, or one round of a runtime's misses.
    """

    def __init__(self, store: LocalStore, toolkit: str | None) -> None:
        self.toolkit = toolkit
        self._store = store
        self._mark = functools.cache(file_mark)
        self._digest = functools.cache(_digest_if_readable)
        self._is_folder = functools.cache(os.path.isdir)
        self._verdicts: dict[SystemHeaders, str | None] = {}

    def changed(self, system_headers: SystemHeaders) -> str | None:
        """Return the path of a header that is no longer as the compile found it, or None if all are."""
        try:
            return self._verdicts[system_headers]  # a record is slow to hash, so it is looked up only once
        except KeyError:
            pass
        self._verdicts[system_headers] = verdict = self._check(system_headers)
        return verdict

    def _check(self, system_headers: SystemHeaders) -> str | None:
        """Do the work of `changed`. A pass is kept in the store, which spares later processes reading the headers."""
        if not system_headers.read:
            return None
        earlier = _passes.get((self.toolkit, system_headers))
        if earlier and WatchedFiles(earlier.paths, self._mark).digest == earlier.digest:
            return None
        question = [("toolkit", self.toolkit or ""), ("headers", to_json(system_headers).decode())]
        passed: Memo[bool] = Memo(self._store, "headers are unchanged", question, shape=bool)
        if passed.recall(self._mark):
            if len(_passes) >= _REMEMBERED:
                _passes.clear()
            _passes[self.toolkit, system_headers] = passed.watched
            return None

        digests = {self._local_path(name): digest for name, digest in system_headers.read}
        absent = self._absent_paths(system_headers)
        witnesses = {self._witness(path) for path in absent}
        watched = WatchedFiles([*digests, *witnesses], self._mark)
        for path, digest in digests.items():
            if not self._matches(path, digest):
                return path
        for path in absent:
            if _has_entry(path) and os.path.isfile(path):
                return path
        passed.keep(True, watched)
        return None

    def _matches(self, path: str, digest: str) -> bool:
        """Return whether the file at `path` has the recorded `digest`."""
        if digest == PRESENT:
            return os.path.isfile(path)
        return self._digest(path) == digest

    def _local_path(self, name: str) -> str:
        """Return the path on this machine of a header or folder that a record names."""
        if self.toolkit and name.startswith(TOOLKIT):
            return self.toolkit + name.removeprefix(TOOLKIT)
        return name

    def _absent_paths(self, system_headers: SystemHeaders) -> list[str]:
        """Return the paths outside the snapshot at which the compile looked for a header, and found none."""
        paths = []
        for folders, names in system_headers.missed:
            for folder in map(self._local_path, folders):
                if os.path.isabs(folder):
                    paths += [f"{folder}/{name}" for name in names]
        return [path for path in paths if "\0" not in path]  # no file can have such a name

    def _witness(self, path: str) -> str:
        """Return what must change for a file to appear at `path`: the nearest folder, or a link that leads nowhere."""
        parent = _parent(path)
        while not self._is_folder(parent):
            path = parent
            parent = _parent(path)
        return path if _has_entry(path) else parent


# A record has thousands of paths that lead nowhere. These take a fraction of the time of `dirname` and `lexists`.


def _parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def _has_entry(path: str) -> bool:
    return os.access(path, os.F_OK, effective_ids=True, follow_symlinks=False)


def _digest_if_readable(path: str) -> str | None:
    """Return the digest of a regular file, or None. Anything else is not opened, since a pipe would hang."""
    if not os.path.isfile(path):
        return None
    try:
        return file_digest(path)
    except OSError:
        return None
