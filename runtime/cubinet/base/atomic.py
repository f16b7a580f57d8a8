"""Replaces a file in one step, so that a reader sees the old content or the new, whole."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from typing import BinaryIO

_ABANDONED_SECONDS = 3600
_NAME_LIMIT = 64  # of the characters that a draft takes from its file's name, so that its own is not too long


@contextlib.contextmanager
def replacing(path: str, durable: bool = False) -> Iterator[BinaryIO]:
    """Yield a draft that becomes `path` if the block succeeds. If `durable`, its content reaches the disk first.

    A kill leaves the draft behind, as `.NAME.RANDOM.tmp`, for `sweep` to delete.
    """
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{name[:_NAME_LIMIT]}.{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def sweep(folder: str, name_pattern: str) -> None:
    """Delete the drafts that killed writers left in `folder`, for the files whose names match `name_pattern`."""
    draft_name = re.compile(rf"\.{name_pattern}\.[0-9a-f]{{16}}\.tmp")  # such as .usage.0123456789abcdef.tmp
    with contextlib.suppress(OSError), os.scandir(folder) as items:
        for item in items:
            with contextlib.suppress(OSError):
                if draft_name.fullmatch(item.name) and time.time() - item.stat().st_mtime > _ABANDONED_SECONDS:
                    os.unlink(item.path)
