"""The recipe: the stages that take one translation unit, through nvcc, to one image per target.

Each stage is a function of the job and of earlier stages' results, and `run_stages` puts them in order.
The machine code equals what one plain nvcc run makes of the same instantiations.
"""

from __future__ import annotations

import re
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..base import CompileError, debug
from ..formats import listing
from ..model import Arch
from ..store import CompiledShard
from .audit import audit
from .failure import Rejected
from .host import HostObject, compile_host
from .layouts import KEEP_ALL_TYPES
from .protocol import Job
from .ptx import Ptx
from .snapshot import FORCED
from .tables import Assembled, Probed, kernel_symbols
from .toolchain import LINK, Workspace, gencode
from .unit import DEFINES, UNIT, Question, defines_text, layouts_text, unit_text


class Translated(NamedTuple):
    """What the front end gives."""

    ptx: Ptx
    warnings: str


class Pruned(NamedTuple):
    """The PTX that is to be assembled, and the options that go with it."""

    text: str
    options: tuple[str, ...]


def run_stages(work: Workspace, job: Job, archs: list[Arch]) -> list[CompiledShard]:
    """`archs` share one virtual architecture, and so one run of the front end. Raises `Rejected`."""
    virtual = archs[0].virtual
    with debug.phase(f"front end, {virtual}, {len(job.instances)} variants"):
        unit = lay_out(work, job)
        ptx, warnings = front_end(work, job, unit, virtual)
    host = host_code(work, job, virtual) if job.instances[0].launcher else None
    outside = audit(work, job)
    count = len(job.instances)
    probed = Probed(job, ptx, [f"cubinet_launcher_{at}" for at in range(count)] if host else kernel_symbols(ptx, count))
    warnings += host.warnings if host else ""
    warnings += probed.learn_layouts(lambda questions: describe_structs(work, job, questions, virtual))
    pruned = prune(work, job, ptx, set().union(*host.kernels.values()) if host else set(probed.symbols))
    results = []
    for arch in archs:
        with debug.phase(f"back end, {arch}"):
            assembled = assemble(work, job, pruned, arch)
        least_driver = work.toolchain.least_driver(arch, job.options)
        part = probed.part(arch, least_driver, assembled, host)
        log = warnings + _without_statistics(assembled.report)
        results.append(CompiledShard([part], [len(job.instances)], least_driver, outside, log, probed.dtypes))
        keep_assembly(arch, pruned.text, assembled.cubin)
    return results


def lay_out(work: Workspace, job: Job) -> str:
    """Writes all that the preprocessor reads of the project's, and returns the unit's text."""
    job.snapshot.stage(str(work.folder))
    work.write(UNIT, unit := unit_text(job.snapshot.mains, job.instances))
    # Defines go in a file because nvcc would split them at commas and hand them to a shell, and through
    # the host compiler because only its -include comes before cuda_runtime.h.
    work.write(DEFINES, defines_text(job.defines) + job.snapshot.forced_text(early=True))
    work.write(FORCED, job.snapshot.forced_text(early=False))
    host = ["-include", DEFINES, "-MD", "-MF", "unit.d", "-MT", "unit"]
    host += [word for kind in ("quote", "after") for word in _include_options(job, kind)]
    if work.toolchain.host_version.startswith("gcc"):
        host.append("-fno-canonical-system-headers")
    host += [f"-fmacro-prefix-map={path}={work.portable(path)}" for path in work.toolchain.spelled_include_dirs]
    work.write("host.rsp", " ".join(re.sub(r"""([\s"'\\])""", r"\\\1", word) for word in host))
    return unit


def front_end(work: Workspace, job: Job, unit: str, virtual: Arch) -> Translated:
    """Preprocesses the unit, and translates it to PTX."""
    status, log = work.nvcc(
        *("-ptx", "-gencode", gencode(virtual), *_source_options(job)),
        *("-Xcicc", f"--orig_src_path_name,{UNIT}"),  # else internal symbols hash the absolute path
        *(UNIT, "-o", "front.ptx"),
    )
    if status:
        log = log.replace(f"{LINK}/bin/../", work.toolchain.resolve(f"{LINK}/bin/..") + "/")
        raise Rejected.by_front_end(log, unit, job.instances)
    return Translated(Ptx(work.read("front.ptx")), log)


def host_code(work: Workspace, job: Job, virtual: Arch) -> HostObject:
    """Compiles and links the launchers. The audit is to cover what that reads too."""
    device_rule = work.read("unit.d")
    with debug.phase(f"host code, {virtual}"):
        host = compile_host(work, _source_options(job), virtual)
    work.write("unit.d", f"{device_rule.rstrip()} {host.depfile.removeprefix('unit:')}")
    return host


def describe_structs(work: Workspace, job: Job, questions: list[Question], virtual: Arch) -> str:
    """Runs the front end again, with -G, on a unit that only names the types. Returns its PTX."""
    work.write(UNIT, unit := layouts_text(job.snapshot.mains, job.instances, questions, "-G" in job.compiler_options))
    options = (*job.options, "-w", "-Xcicc", KEEP_ALL_TYPES)
    return front_end(work, job._replace(mode="debug", options=options), unit, virtual).ptx.text


def prune(work: Workspace, job: Job, ptx: Ptx, wanted: set[str]) -> Pruned:
    """Removes the probes, this machine's paths, and the kernels that nobody asked for."""
    # Only a debug build leaves pruning to ptxas, whose -e makes it warn falsely about -maxrregcount.
    if "-G" in job.compiler_options:
        work.write("entries.opt", "-e " + ",".join(sorted(wanted)))  # too long for a command line
        return Pruned(ptx.cleaned(None, work.portable), ("-Xptxas", "--options-file,entries.opt") * bool(wanted))
    return Pruned(ptx.cleaned(wanted, work.portable), ())


def assemble(work: Workspace, job: Job, pruned: Pruned, arch: Arch) -> Assembled:
    """Makes a compressed fatbin that holds `arch` alone."""
    work.write("unit.ptx", pruned.text)
    status, report = work.nvcc(
        *("-fatbin", "--keep", "-gencode", gencode(arch), *_options(job)),  # without --keep, -G is random
        *pruned.options,
        *("-Xptxas", "-v"),
        *("-Xfatbin", "-compress-all", "unit.ptx"),
    )
    if status:
        raise Rejected(_without_statistics(report))
    fatbin = (work.folder / "unit.fatbin").read_bytes()
    if len(fatbin) < 16 or sum(struct.unpack_from("<6xHQ", fatbin)) != len(fatbin):
        raise CompileError("nvcc wrote an incomplete fatbin")
    return Assembled(fatbin, None if arch.ptx else next(work.folder.glob("unit*.cubin")).read_bytes(), report)


def _source_options(job: Job) -> list[str]:
    """For each run of nvcc that reads the unit."""
    folders = [*_include_options(job, "plain"), *_include_options(job, "system")]
    return [*_options(job), *folders, *(("-include", FORCED) if job.snapshot.forced else ()), "-Xcompiler", "@host.rsp"]


def _options(job: Job) -> list[str]:
    return [*job.compiler_options, "-Wno-deprecated-gpu-targets"]


def _include_options(job: Job, kind: str) -> list[str]:
    return [word for folder in job.snapshot.folders_of(kind) for word in (listing.KINDS[kind], folder)]


def _without_statistics(report: str) -> str:
    return re.sub(r"(?m)^(ptxas info\s*:.*|\s+\d+ bytes stack frame.*|.*Too big maxrregcount.*)\n", "", report)


def keep_assembly(arch: Arch, ptx: str, cubin: bytes | None) -> None:
    """Serves `CUBINET_DEBUG=asm`."""
    if "asm" in debug.flags:
        folder = Path(tempfile.mkdtemp(prefix=f"cubinet-asm-{arch}-"))
        (folder / "unit.ptx").write_bytes(ptx.encode("utf-8", "surrogateescape"))
        if cubin:
            (folder / "unit.cubin").write_bytes(cubin)
        debug.log("asm", "kept in %s", folder)
