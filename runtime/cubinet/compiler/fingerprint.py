"""Digests of a toolchain's programs and headers, by content."""

from __future__ import annotations

import contextlib
import os
import re
import time

from .. import _record
from .._errors import ToolchainError
from .._shape import Malformed, parse
from .._store import Store

# Other libraries' wheels add headers to the toolkit's folder. Those are in the fingerprint, but a bundle names
# only the compiler's own, so that its bytes do not follow what else is installed.
_OWN_HEADER = re.compile(r"(crt|cccl|cub|thrust|cuda|nv)/|cuda_(runtime|fp|bf)")


def _headers_under(folders: list[str]) -> dict[str, str]:
    """Every file below the outermost `folders`, by relative name."""
    found: dict[str, str] = {}
    outermost = [folder for folder in folders if not any(folder.startswith(other + "/") for other in folders)]
    pending, seen = [(folder, "") for folder in reversed(outermost)], set()
    while pending:
        folder, prefix = pending.pop()
        with contextlib.suppress(OSError), os.scandir(folder) as items:
            for item in items:
                if item.is_file():
                    found.setdefault(prefix + item.name, item.path)
                elif not item.is_symlink() or (target := os.path.realpath(item.path)) not in seen:
                    seen.add(target if item.is_symlink() else item.path)
                    pending.append((item.path, f"{prefix}{item.name}/"))
    return dict(sorted(found.items()))


def toolchain_digests(store: Store, programs: list[str], include_dirs: list[str], others: list[str]) -> dict[str, str]:
    headers = _headers_under(include_dirs)
    groups = {
        "programs": {str(index): path for index, path in enumerate(programs)},
        "others": {str(index): path for index, path in enumerate(others)},
        "headers": headers,
        "own headers": {name: path for name, path in headers.items() if _OWN_HEADER.match(name)},
    }
    return _digest_groups(store, groups)


def _digest_groups(store: Store, groups: dict[str, dict[str, str]]) -> dict[str, str]:
    """One digest for each group of named files, remembered for as long as no file's inode changes.

    An edit can keep a file's size and mtime, but not its ctime. Files changed in the last two seconds could
    change again within the clock's tick, so their digests are not remembered.
    """
    paths = list(dict.fromkeys(path for files in groups.values() for path in files.values()))
    try:
        stats = list(map(os.stat, paths))
        marks = [(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in stats]
        key = _record.key("file digests 1", [("files", repr((list(groups), paths, marks)))])
        with contextlib.suppress(Malformed):
            remembered: dict[str, str] = parse(store.get(key) or b"", dict.fromkeys(groups, str))
            return remembered
        settled = all(time.time() - status.st_ctime > 2 for status in stats)
        content = {path: _record.file_digest(path) for path in paths}
    except OSError as error:
        raise ToolchainError(f"cannot read the toolchain: {error}") from None
    digests = {
        group: _record.key("files 1", [("file", f"{name} {content[path]}") for name, path in files.items()])
        for group, files in groups.items()
    }
    if settled:
        store.put(key, _record.to_json(digests), quiet=True)
    return digests
