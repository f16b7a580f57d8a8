"""Replaces a file in one step, so that a reader sees the old content or the new, whole."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from typing import BinaryIO

_ABANDONED_SECONDS = 3600


@contextlib.contextmanager
def replacing(path: str, durable: bool = False) -> Iterator[BinaryIO]:
    """Yields a file that becomes `path` if the block succeeds. A kill leaves `.NAME.RANDOM.tmp` behind."""
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{name[:64]}.{os.urandom(8).hex()}.tmp")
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
    """Deletes the drafts that killed writers left, for the names that match."""
    draft = re.compile(rf"\.{name_pattern}\.[0-9a-f]{{16}}\.tmp")
    with contextlib.suppress(OSError), os.scandir(folder) as items:
        for item in items:
            with contextlib.suppress(OSError):
                if draft.fullmatch(item.name) and time.time() - item.stat().st_mtime > _ABANDONED_SECONDS:
                    os.unlink(item.path)
