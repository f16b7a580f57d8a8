"""Labels PTX with the oldest version of the ISA that it needs.

nvcc writes its own version, and a driver refuses any that is newer than itself, whatever the code uses. ptxas checks
each feature against that line. Given a virtual architecture, it stops after parsing, which costs little.
"""

from __future__ import annotations

import os
import re
import shutil

from ...model import OLDEST_DRIVER, Arch, ptx_of_driver
from ..toolchain import Workspace

Version = tuple[int, int]

_LABEL = re.compile(r"(?m)^\.version (\d+)\.(\d+)")
_WANTED = re.compile(r"requires PTX ISA \.version (\d+)\.(\d+)")  # in an error of ptxas's
_LAST_OF_CUDA_12 = (8, 8)
# The version that brought each target. This only spares runs of ptxas, which does not say what a target needs.
_TARGETS_SINCE = {100: (8, 6), 101: (8, 6), 120: (8, 7), 103: (8, 8), 121: (8, 8), 88: (9, 0), 110: (9, 0)}
_FAMILIES_SINCE = (8, 8)


def labelled(ptx: str, version: Version) -> str:
    """Return `ptx` with this version in its label, unless it has an older one."""
    own = _LABEL.search(ptx)
    if not own or _version(own) <= version:
        return ptx
    return f"{ptx[: own.start()]}.version {version[0]}.{version[1]}{ptx[own.end() :]}"


def write_with_oldest_label(work: Workspace, name: str, ptx: str, arch: Arch) -> str:
    """Write `ptx` to the file `name` with the oldest label that ptxas accepts, and return what was written."""
    toolchain = work.toolchain
    ptxas = shutil.which("ptxas", path=os.pathsep.join([toolchain.programs_folder, toolchain.environment["PATH"]]))
    version = _first_guess(arch)
    while ptxas and version < ptx_of_driver(toolchain.cuda):
        text = labelled(ptx, version)
        work.write(name, text)
        status, log = work.run(ptxas, "-w", f"-arch={arch}", name, "-o", "parsed.o")
        if not status:
            return text
        version = max([_next(version), *map(_version, _WANTED.finditer(log))])
    work.write(name, ptx)
    return ptx


def _first_guess(arch: Arch) -> Version:
    """Return the oldest version that is worth trying for `arch`."""
    version = _TARGETS_SINCE.get(arch.capability, ptx_of_driver(OLDEST_DRIVER))
    if arch.suffix == "f":
        return max(version, _FAMILIES_SINCE)
    return version


def _next(version: Version) -> Version:
    major, minor = version
    if version == _LAST_OF_CUDA_12 or minor == 9:
        return major + 1, 0
    return major, minor + 1


def _version(match: re.Match[str]) -> Version:
    return int(match[1]), int(match[2])
