"""The recipe for one source of an extension. It runs the steps of `host/steps.py`, and keeps every kernel."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection

from ...base import debug
from ...model import HOST_ARCH, Arch, EncodedImage, Facts, dotted, encode_table
from ...store import CompiledShard, SystemHeaders
from ..failure import Rejected
from ..host.cache import StepCache
from ..host.runtime_object import runtime_object, write_runtime
from ..host.steps import CompiledUnit, UnitCompiler
from ..host.tables import greatest_resources
from ..job import Job
from ..nvcc.audit import audit
from ..nvcc.back_end import BackEnd
from ..nvcc.fatbin import least_driver_for
from ..nvcc.front_end import Translated, write_sources
from ..nvcc.queries import asked_headers
from ..probes.assembly import Assembly, without_statistics
from ..probes.ptx import Ptx
from ..probes.tables import with_resources
from ..probes.unit import DEFINES
from ..toolchain import Workspace
from .job import CUDA_RUNTIME, CudaSourceJob, SourceJob, SupportJob

_ASKS_IF_DEVICE = re.compile(rb"(defined|ifn?def)\W*__CUDA_ARCH__")  # as in `#ifdef __CUDA_ARCH__`
_OWN_HEADER = re.compile(r"\d+/cubinet/")  # as a snapshot names it

_NOT_FOR_C = re.compile(r"(?m)^cc1: warning: command.line option .* but not for C\n")


def run_source_stages(cache: StepCache, work: Workspace, job: Job, archs: list[Arch]) -> list[CompiledShard]:
    """Compile a source for `archs`, which share a virtual architecture. May raise `Rejected`."""
    assert isinstance(job, SourceJob)
    if isinstance(job, SupportJob) and job.name == CUDA_RUNTIME:
        write_sources(work, job, "")
        write_runtime(work)
        runtime = runtime_object(work, cache)
        return [_object_file(job, HOST_ARCH, runtime.data, runtime.system_headers, "")]

    compiler = stage_source(cache, work, job)
    if not isinstance(job, CudaSourceJob):
        with debug.phase(f"host code, {job.name}"):
            unit = compiler.plain_host_code(job.unit_file, HOST_ARCH)
        system_headers = audit(work, job.snapshot, [unit.depfile])
        return [_object_file(job, HOST_ARCH, unit.output.data, system_headers, _NOT_FOR_C.sub("", unit.warnings))]

    assert job.library
    if archs[0].virtual in job.library.targets:
        return _compile_cuda(compiler, work, job, archs)
    [arch] = archs
    return _compile_unlisted(compiler, work, job, arch)


def never_reuse(work: Workspace, job: Job, virtual: Arch, earlier: Collection[str] | None) -> tuple[str, str]:
    """Give no digest of preprocessed text. The steps' own cache spares what an edit has left alone."""
    return "", ""


def stage_source(cache: StepCache, work: Workspace, job: SourceJob) -> UnitCompiler:
    """Write all that the compilers read of a job, and return what runs its steps."""
    write_sources(work, job, "")
    work.write(job.unit_file, job.unit_text())
    return UnitCompiler(work, job, cache)


def _compile_cuda(
    compiler: UnitCompiler, work: Workspace, job: CudaSourceJob, archs: list[Arch]
) -> list[CompiledShard]:
    """Run the front end once, and make an image or the object file for each of `archs`."""
    virtual = archs[0].virtual
    with debug.phase(f"front end, {virtual}, {job.name}"):
        device = compiler.device_code(job.unit_file, virtual)
    system_headers = audit(work, job.snapshot, [device.depfile], asked_headers(work, job, virtual))

    shards = []
    for arch in archs:
        if not arch.is_host:
            shards.append(_image(work, job, arch, device, system_headers))
            continue
        write_runtime(work)
        with debug.phase(f"host code, {job.name}"):
            host = compiler.host_code(job.unit_file, virtual, device.output.stub)
        read = [system_headers, audit(work, job.snapshot, [host.depfile]), host.output.system_headers]
        shards.append(_object_file(job, arch, host.output.data, SystemHeaders.merged(read), host.warnings))
    return shards


def _compile_unlisted(compiler: UnitCompiler, work: Workspace, job: CudaSourceJob, arch: Arch) -> list[CompiledShard]:
    """Compile for a GPU that was not listed, so that the kernels fit the host code that was built for the list.

    The GPU gets its own virtual architecture if that host code would be the same with it on the list. CUB, for one,
    names its kernels and picks their block sizes by the list. Else the GPU gets a listed one that it can run.
    """
    assert job.library
    listed = job.library.targets
    runnable = [virtual for virtual in listed if not virtual.obstacle(arch.capability)]
    if not runnable and _has_code_for_some_targets(job):
        raise _needs_a_listed_target(job, arch, "its code depends on __CUDA_ARCH__")
    if not _host_code_changes(compiler, work, job, arch.virtual):
        if not runnable:
            return _compile_cuda(compiler, work, job, [arch])
        with contextlib.suppress(Rejected):
            return _compile_cuda(compiler, work, job, [arch])
    if not runnable:
        raise _needs_a_listed_target(job, arch, "its host code depends on the list of targets (__CUDA_ARCH_LIST__)")
    virtual = min(runnable, key=Arch.preference)
    fitting = virtual if arch.ptx else Arch(ptx=False, capability=arch.capability, source=str(virtual))
    return _compile_cuda(compiler, work, job, [fitting])


def _has_code_for_some_targets(job: CudaSourceJob) -> bool:
    """Tell whether the project reads the value of `__CUDA_ARCH__`. On an older GPU, its kernels may well be empty."""
    snapshot = job.snapshot
    for name, file in snapshot.files.items():
        text = _ASKS_IF_DEVICE.sub(b"", snapshot.sources.content(file.digest))
        if b"__CUDA_ARCH__" in text and not _OWN_HEADER.match(name):
            return True
    return False


def _needs_a_listed_target(job: CudaSourceJob, arch: Arch, reason: str) -> Rejected:
    """Return the refusal to compile for a GPU that can run none of the targets that the extension was built for."""
    assert job.library
    listed = ", ".join(map(str, job.library.targets))
    return Rejected(
        f"error: {job.name} cannot be compiled on the spot, since {reason}, and a {dotted(arch.capability)} GPU can "
        f"run none of {listed}; build the extension again with {arch} among its targets",
        general=True,
    )


def _host_code_changes(compiler: UnitCompiler, work: Workspace, job: CudaSourceJob, virtual: Arch) -> bool:
    """Tell whether the host code would differ with `virtual` on the list. If not, the work folder now has it there."""
    assert job.library
    lead = job.library.lead
    before = compiler.preprocessed(job.unit_file, lead)
    defines = work.read(DEFINES)
    longer = job._replace(library=job.library._replace(targets=(*job.library.targets, virtual)))
    work.write(DEFINES, defines.replace(job.prelude(), longer.prelude(), 1))
    if compiler.preprocessed(job.unit_file, lead) == before:
        return False
    work.write(DEFINES, defines)
    return True


def _image(
    work: Workspace, job: CudaSourceJob, arch: Arch, device: CompiledUnit, system_headers: SystemHeaders
) -> CompiledShard:
    """Assemble the unit's PTX for one target."""
    ptx = Ptx(device.output.data.decode("utf-8", "surrogateescape"))
    symbols = ptx.kernel_symbols()
    translated = Translated([job.unit_file], [ptx], "", [], [], "")
    with debug.phase(f"back end, {arch}"):
        assembled = BackEnd(work, job, translated, wanted=set(symbols)).assemble_for(arch)

    assembly = Assembly(ptx, assembled)
    kernels = {symbol: assembly.resources(symbol) for symbol in symbols}
    facts = with_resources(Facts(job.name, (), {}, {}, unit_kernels=kernels), greatest_resources(kernels))
    options = job.compile_options
    least_driver = least_driver_for(assembled.fatbin, work.toolchain)
    image = EncodedImage(encode_table(arch, least_driver, assembled.fatbin, b"", [facts]), assembled.fatbin)
    report = assembled.report if options.wants_statistics else without_statistics(assembled.report)
    return CompiledShard([image], [1], least_driver, system_headers, device.warnings + report, {})


def _object_file(
    job: SourceJob, arch: Arch, data: bytes, system_headers: SystemHeaders, warnings: str
) -> CompiledShard:
    return CompiledShard([host_image(job.name, arch, data)], [1], 0, system_headers, warnings, {})


def host_image(name: str, arch: Arch, data: bytes) -> EncodedImage:
    """Return an image that has only host code: an object file, or an extension's shared object."""
    facts = Facts(name, (), {}, {}, unit_kernels={})
    return EncodedImage(encode_table(arch, 0, b"", data, [facts]), b"", data)
