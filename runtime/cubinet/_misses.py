"""Appends to the miss log (`CUBINET_MISSES`), whose format `docs/formats.md` specifies.

Each record is one line, written by one call to a file opened for appending, so writers do not interleave.
"""

from __future__ import annotations

import contextlib
import os
import warnings

from ._entry import Variant
from ._record import to_json

FORMAT = 1


def record(variant: Variant, gpu: int, missing: list[str]) -> None:
    """With nothing `missing`, the record says that the JIT rejected the variant."""
    if not (path := os.environ.get("CUBINET_MISSES")):
        return
    import fcntl

    miss = {
        "format": FORMAT,
        "name": variant.entry.name,
        "params": variant.entry.params(variant.values),
        "gpu": f"sm_{gpu}",
        "missing": missing,
        **({} if missing else {"failed": True}),
    }
    try:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        with open(path, "a+b", buffering=0) as file:
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)  # NFS cannot append atomically
            size = os.fstat(file.fileno()).st_size
            torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"  # by a writer that was killed
            file.write((b"\n" if torn else b"") + to_json(miss) + b"\n")
    except OSError as error:
        warnings.warn(f"cannot append to CUBINET_MISSES ({path}): {error.strerror}", RuntimeWarning, stacklevel=1)
