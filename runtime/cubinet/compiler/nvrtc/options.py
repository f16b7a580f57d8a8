"""The options that make NVRTC treat a job as nvcc would."""

from __future__ import annotations

import os
from pathlib import Path

from ...base import CompileError, file_digest
from ...model import Arch
from ..job import Job
from ..options.record import CompileOptions
from ..sources.includes import includes
from ..sources.snapshot import Snapshot
from ..toolchain import INSTALL_HINT
from .installs import SYSTEM_HEADERS, Install

STAND_INS = Path(__file__).with_name("include")  # for the standard library's headers, which NVRTC lacks
STAND_INS_LINK = "system"  # what a work folder calls them

# The options that NVRTC shares with nvcc. It knows nothing of the others, which are left out.
_SAME_NAME = {
    "diag-error",
    "diag-suppress",
    "diag-warn",
    "disable-warnings",
    "dopt",
    "extra-device-vectorization",
    "fmad",
    "ftz",
    "maxrregcount",
    "prec-div",
    "prec-sqrt",
    "ptxas-options",
    "restrict",
    "std",
    "undefine-macro",
    "use_fast_math",
}
_LONG_NAME = {
    "G": "device-debug",
    "lineinfo": "generate-line-info",
    "U": "undefine-macro",
    "w": "disable-warnings",
    "Xptxas": "ptxas-options",
}

_CCCL_VERSION = "cuda/std/__cccl/version.h"
# An older libcu++ includes its <cstdint> by a relative path, past the wrapper, unless that has come first.
_PLAIN_INCLUDES_SINCE = (12, 6)
_OLD_CSTDINT = "/cuda/std/detail/libcxx/include/cstdint"


def nvrtc_options(install: Install, job: Job, options: CompileOptions, arch: Arch, folder: str) -> list[str]:
    """Return NVRTC's command line for a job whose snapshot is staged in `folder`. `options` replace the job's own."""
    _check_quote_folders(install, job.snapshot)
    return [
        f"--gpu-architecture={arch}",
        *_translate(options),
        *_fixed_options(install, job.snapshot, arch),
        *(f"-D{name}={value}" for name, value in job.defines),
        *(f"-I{path}" for path in _search_path(install, job.snapshot, folder)),
        *(f"--pre-include={path}" for path in _forced_includes(job.snapshot, folder)),
    ]


def _translate(options: CompileOptions) -> list[str]:
    """Return the user's options as NVRTC spells them. It takes no lists: `-Xptxas -O2,-v` becomes two options."""
    words = []
    for flag in options.flags:
        if flag.name not in _SAME_NAME and flag.name not in _LONG_NAME:
            continue
        name = _LONG_NAME.get(flag.name, flag.name)
        if flag.value:
            words += [f"--{name}={value}" for value in flag.value.split(",")]
        else:
            words.append(f"--{name}")
    return words


def _fixed_options(install: Install, snapshot: Snapshot, arch: Arch) -> list[str]:
    """Return the options that cubinet adds, whatever the user asks for."""
    words = [
        "--device-as-default-execution-space",
        "--device-int128",
        "--diag-suppress=47",  # libcu++ and the stand-ins spell some macros in two ways
    ]
    if install.version >= (12, 8) and arch.capability >= 100:
        words.append("--device-float128")
    if install.version >= (12, 9):
        # With its cache it would call cuInit, which breaks a later fork, and a hit has no report from ptxas.
        words.append("--no-cache")
    if "cccl" in install.lacking:
        words.append("-D_CG_LIMIT_INCLUDED_DEPENDENCIES")  # cooperative groups without libcu++
    if _has_other_cccl(install, snapshot):
        words.append("-Dcubinet_OTHER_CCCL")  # the stand-ins then do without libcu++
    if _may_reach_old_libcudacxx(install, snapshot):
        words.append("--pre-include=cuda/std/cstdint")
    words.append("--ptxas-options=-v")  # for each kernel's registers and memory
    return words


def _may_reach_old_libcudacxx(install: Install, snapshot: Snapshot) -> bool:
    """Return whether the sources have an old libcu++, or include a header that may lead to the toolkit's old one."""
    if any(name.endswith(_OLD_CSTDINT) for name in snapshot.files):
        return True
    if install.version >= _PLAIN_INCLUDES_SINCE or "cccl" in install.lacking:
        return False
    names = (name for text in snapshot.contents().values() for name, quoted, _, _ in includes(text) if not quoted)
    return any(not name.endswith(".h") or name.startswith(("cooperative_groups", "cuda/")) for name in names)


def _has_other_cccl(install: Install, snapshot: Snapshot) -> bool:
    """Return whether a snapshot has part of a libcu++ that the toolkit's cannot complete."""
    toolkit_version = _cccl_version_digest(install)
    for folder in snapshot.include_dirs:
        file = snapshot.files.get(f"{folder}/{_CCCL_VERSION}")
        if file and file.digest != toolkit_version:
            return True
    return False


def _cccl_version_digest(install: Install) -> str | None:
    """Return the digest of the header that holds the version of the toolkit's libcu++, if it has one."""
    for folder in install.include_dirs:
        path = os.path.join(folder, _CCCL_VERSION)
        if os.path.isfile(path):
            return file_digest(path)
    return None


def _search_path(install: Install, snapshot: Snapshot, folder: str) -> list[str]:
    """Return the include folders in the order of nvcc's search. NVRTC has only `-I` for all their kinds."""

    def staged(kind: str) -> list[str]:
        return [os.path.join(folder, name) for name in snapshot.folders_of(kind)]

    # The toolkit's headers come before the user's system folders, apart from those that are system headers to nvcc too.
    toolkit_plain = []
    toolkit_system = []
    for path in install.include_dirs:
        if path == SYSTEM_HEADERS or os.path.basename(path) == "cccl":
            toolkit_system.append(path)
        else:
            toolkit_plain.append(path)
    return [
        f"{folder}/{STAND_INS_LINK}/first",  # wrappers of those headers that declare other integers for NVRTC
        *staged("quote"),
        *staged("plain"),
        *toolkit_plain,
        *staged("system"),
        f"{folder}/{STAND_INS_LINK}",
        *toolkit_system,
        *staged("after"),
        f"{folder}/{STAND_INS_LINK}/lacking",  # reached only for a header that this machine's toolkit lacks
        folder,
    ]


def _forced_includes(snapshot: Snapshot, folder: str) -> list[str]:
    """Return the headers of `-include` options, the early ones first. NVRTC searches for any not in the snapshot."""
    early = [include.name for include in snapshot.forced if include.early]
    late = [include.name for include in snapshot.forced if not include.early]
    return [f"{folder}/{name}" if name in snapshot.files else name for name in early + late]


def _check_quote_folders(install: Install, snapshot: Snapshot) -> None:
    """Raise `CompileError` if an `#include <...>` names a header in an -iquote folder. nvcc would look elsewhere."""
    folders = snapshot.folders_of("quote")
    if not folders:
        return
    for text in snapshot.contents().values():
        for name, quoted, _, _ in includes(text):
            if not quoted and any(f"{folder}/{name}" in snapshot.files for folder in folders):
                raise CompileError(
                    f"{install} searches -iquote folders for <{name}> too. That is NVRTC's limit; {INSTALL_HINT}"
                )
