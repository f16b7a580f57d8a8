"""Labels PTX with the oldest version of the ISA that it needs.

nvcc writes its own version, and a driver refuses any that is newer than itself, whatever the code uses. ptxas checks
each feature against that line. Given a virtual architecture, it stops after parsing, which costs little.

Two things that nvcc writes for ordinary code would need a later version, and so are put in older terms first.
"""

from __future__ import annotations

import os
import re
import shutil

from ...base import regex
from ...model import OLDEST_DRIVER, Arch, driver_for_gpu, ptx_of_driver
from ..toolchain import Workspace

Version = tuple[int, int]

_LABEL = regex.lazy(r"(?m)^\.version (\d+)\.(\d+)")
_WANTED = regex.lazy(r"requires PTX ISA \.version (\d+)\.(\d+)")  # in an error of ptxas's
_LAST_OF_CUDA_12 = (8, 8)
_FAMILIES_SINCE = (8, 8)

# A hint for a load of which only a part is used. It came with 8.3, and like any pragma has no effect on the meaning.
_USED_BYTES_HINT = regex.lazy(r'\.pragma\s+"used_bytes_mask \w+"\s*;')
# A use of a volatile local variable, which came with 9.1: `st.volatile.local.f32 [%rd4+8], %f3;`
_VOLATILE_LOCAL = regex.lazy(
    r"\n[ \t]*(?P<access>(?:ld|st)\.volatile)\.local(?P<before>[^;\[]*)"
    r"\[(?P<base>%rd\d+|%SPL|__local_depot\d+)(?P<after>[^;]*);"
)
# The same through a generic address. Without `volatile`, ptxas could fuse the arithmetic on either side of it.
_VOLATILE_GENERIC = (
    r"\n\t{ .reg .b64 %generic; cvta.local.u64 %generic, \g<base>; \g<access>\g<before>[%generic\g<after>; }"
)


def labelled(ptx: str, version: Version) -> str:
    """Return `ptx` in older terms and with this version in its label, unless it has an older one."""
    own = _LABEL.search(ptx)
    if not own or _version(own) <= version:
        return ptx
    body = _USED_BYTES_HINT.sub("", ptx[own.end() :])
    body = _VOLATILE_LOCAL.sub(_VOLATILE_GENERIC, body)
    return f"{ptx[: own.start()]}.version {version[0]}.{version[1]}{body}"


def write_with_oldest_label(work: Workspace, name: str, ptx: str, arch: Arch) -> str | None:
    """Write `ptx` to the file `name` with the oldest label that ptxas accepts, and return what was written.

    If it accepts none, write `ptx` as it is, and return None.
    """
    toolchain = work.toolchain
    ptxas = shutil.which("ptxas", path=os.pathsep.join([toolchain.programs_folder, toolchain.environment["PATH"]]))
    version = _first_guess(arch)
    while ptxas and version <= ptx_of_driver(toolchain.cuda):
        text = labelled(ptx, version)
        work.write(name, text)
        status, log = work.run(ptxas, "-w", f"-arch={arch}", name, "-o", "parsed.o")
        if not status:
            return text
        version = max([_next(version), *map(_version, _WANTED.finditer(log))])
    work.write(name, ptx)
    return None


def _first_guess(arch: Arch) -> Version:
    """Return the oldest version that is worth trying for `arch`. ptxas does not say which a target needs."""
    version = ptx_of_driver(max(OLDEST_DRIVER, driver_for_gpu(arch.capability)))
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
