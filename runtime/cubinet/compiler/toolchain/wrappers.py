"""What a wrapper adds to a compiler's command.

A wrapper can take its flags from any file, so its own content does not tell. The compiler behind it is asked for a dry
run instead, which lists its steps with every flag that has reached it.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence

from ...base import file_digest, record_key, regex

# A wrapper may add other flags when it preprocesses, compiles and links. The steps' files are kept, since they would
# otherwise have random names.
_DRY_RUN = ("-###", "-save-temps", "-x", "c++", os.devnull)
HOST_QUESTIONS = [(*_DRY_RUN, action) for action in ("-E", "-c", "-shared")]
NVCC_QUESTION = ("--dryrun", "--keep", "-c", "probe.cu")

_COMPILER_NAME = regex.lazy(r"(.*-)?(g\+\+|c\+\+|gcc|clang|clang\+\+)(-[\d.]+)?")  # x86_64-linux-gnu-g++-12
_ELF_MAGIC = b"\x7fELF"
# gcc and clang indent each step. nvcc marks its steps and its settings alike.
_STEP = regex.lazy(r'(?m)^(?: (?=["/\w])|#\$ (?!\w+=))(.*)$')
_TEMPORARY_NAME = regex.lazy(r"/cc\w{6}\b|\btmpxft_\w+(-\d+)?")  # of gcc's files, and of nvcc's
_OPTIONS_FILE = regex.lazy(r'[\s"]@(/[^\s"]+)')  # one that nvcc passes on unread


def is_host_wrapper(path: str) -> bool:
    """Tell whether a host compiler is a script, or a link to a program such as ccache."""
    real_path = os.path.realpath(path)
    if not _COMPILER_NAME.fullmatch(os.path.basename(real_path)):
        return True
    try:
        with open(real_path, "rb") as file:
            return file.read(len(_ELF_MAGIC)) != _ELF_MAGIC
    except OSError:
        return True


def digest_of_steps(dry_runs: Sequence[str], places: Sequence[str]) -> str:
    """Return a digest of the steps in `dry_runs`. Where the folders `places` are does not change it."""
    fields = []
    for step in _STEP.findall("\n".join(dry_runs)):
        fields += [("options file", digest) for digest in _options_files(step)]
        portable = _TEMPORARY_NAME.sub("", step)
        for place in places:
            portable = portable.replace(place, "")
        fields.append(("step", portable))
    return record_key("wrapped steps 1", fields)


def _options_files(step: str) -> Iterator[str]:
    """Yield the digest of each `@file` that a step would read."""
    for path in _OPTIONS_FILE.findall(step):
        with contextlib.suppress(OSError):
            yield file_digest(path)
