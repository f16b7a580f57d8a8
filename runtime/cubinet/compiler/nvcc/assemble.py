"""The back end: from a unit's PTX to a fatbin for one target."""

from __future__ import annotations

import re
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...base import CompileError, debug
from ...model import Arch
from ..failure import Rejected
from ..job import Job
from ..probes.ptx import Ptx
from ..probes.tables import Assembled
from ..toolchain import Workspace, gencode
from .link import link, runtime_calls, undefined

QUIET = "-Wno-deprecated-gpu-targets"


class Pruned(NamedTuple):
    """The PTX modules that are to be assembled, and the options that go with them."""

    texts: list[str]
    options: tuple[str, ...] = ()


def prune(work: Workspace, job: Job, modules: Sequence[Ptx], wanted: set[str]) -> Pruned:
    """Removes the probes, this machine's paths, and the kernels that nobody asked for."""
    if "-G" not in job.compiler_options:
        wanted = wanted.union(*(module.external for module in modules if job.links))
        return Pruned([module.cleaned(wanted, work.portable) for module in modules])
    # Debug information refers to every kernel, so a debug build leaves pruning to ptxas.
    texts = [module.cleaned(None, work.portable) for module in modules]
    if job.links or not wanted:
        return Pruned(texts)
    work.write("entries.opt", "-e " + ",".join(sorted(wanted)))  # too long for a command line
    return Pruned(texts, ("-Xptxas", "--options-file,entries.opt"))


def back_end(work: Workspace, job: Job, pruned: Pruned, arch: Arch, links: bool) -> Assembled:
    """Makes a compressed fatbin that holds `arch` alone."""

    def nvcc(*arguments: str) -> str:
        # Without --keep, -G is random.
        status, report = work.nvcc(arguments[0], "--keep", "-gencode", gencode(arch), *arguments[1:])
        if status:
            raise Rejected(without_statistics(report))
        return report

    options = [*job.compiler_options, QUIET, *pruned.options, "-Xptxas", "-v"]
    source, report = "unit.ptx", ""
    if links and not arch.ptx:
        cubins = [f"part{at}.cubin" for at in range(len(pruned.texts))]
        for cubin, text in zip(cubins, pruned.texts, strict=True):
            work.write(name := cubin.replace("cubin", "ptx"), text)
            report += nvcc("-cubin", *options, name, "-o", cubin)
        report += link(work, job.compiler_options, cubins, list(map(Ptx, pruned.texts)), arch)
        source = "unit.cubin"
    else:
        work.write(source, pruned.texts[0])
        if arch.ptx and "\n.extern " in pruned.texts[0]:
            _require_whole(work, Ptx(pruned.texts[0]), arch)
    whole = [word for word in options if word != "-rdc=true"]
    report += nvcc("-fatbin", *whole, "-Xfatbin", "-compress-all", source)
    fatbin = (work.folder / "unit.fatbin").read_bytes()
    if len(fatbin) < 16 or sum(struct.unpack_from("<6xHQ", fatbin)) != len(fatbin):
        raise CompileError("nvcc wrote an incomplete fatbin")
    return Assembled(fatbin, None if arch.ptx else next(work.folder.glob("unit*.cubin")).read_bytes(), report)


def _require_whole(work: Workspace, ptx: Ptx, arch: Arch) -> None:
    """The driver compiles PTX, but links nothing with it. Only ptxas knows all that the driver supplies."""
    if not undefined([ptx]):
        return
    status, log = work.nvcc(
        "-cubin", "-gencode", gencode(arch._replace(ptx=False)), QUIET, "unit.ptx", "-o", "check.cubin"
    )
    if status and "Unresolved extern" in log:
        if calls := runtime_calls([ptx]):
            log = (
                f"error: {calls[0]} is in the device runtime, which cannot be linked with PTX; "
                f"build this entry for machine code alone, with its own 'archs' or 'exclude: {{arch: {arch}}}'"
            )
        raise Rejected(log)


def without_statistics(report: str) -> str:
    """What is left of a report without the lines that -v adds."""
    return re.sub(r"(?m)^((ptxas|nvlink) info\s*:.*|\s+\d+ bytes stack frame.*)\n", "", report)


def keep_assembly(arch: Arch, ptx: str, cubin: bytes | None) -> None:
    """Serves `CUBINET_DEBUG=asm`."""
    if "asm" in debug.flags:
        folder = Path(tempfile.mkdtemp(prefix=f"cubinet-asm-{arch}-"))
        (folder / "unit.ptx").write_bytes(ptx.encode("utf-8", "surrogateescape"))
        if cubin:
            (folder / "unit.cubin").write_bytes(cubin)
        debug.log("asm", "kept in %s", folder)
