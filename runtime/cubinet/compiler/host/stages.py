"""The recipe for launchers: that of `nvcc/stages.py` for each target, and one host library for them all."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...base import debug
from ...model import Arch
from ...store import CompiledShard, SystemHeaders
from ..failure import Rejected, for_each_unit
from ..job import Job
from ..nvcc.audit import audit
from ..nvcc.front_end import Translated, write_sources
from ..nvcc.queries import asked_headers
from ..nvcc.stages import make_images, reusable_digest
from ..toolchain import Workspace
from .job import HostJob, SeparateHostJob
from .library import HostLibraries, HostLibrary
from .separate.modules import SeparateBackEnd
from .separate.needs import module_of
from .steps import UnitCompiler
from .tables import ProbedLaunchers


def run_host_stages(libraries: HostLibraries, work: Workspace, job: Job, archs: list[Arch]) -> list[CompiledShard]:
    """Compile a job of launchers for `archs`, which share a virtual architecture. May raise `Rejected`."""
    assert isinstance(job, HostJob)
    virtual = archs[0].virtual
    job = libraries.arrange(job, virtual, work.runner)
    whole = job.whole(virtual)
    translated, stubs = _translate(libraries, work, job, virtual)
    device_headers = audit(work, job.snapshot, translated.depfiles, asked_headers(work, job, virtual))

    assert whole.library
    is_lead = virtual == whole.library.lead and job.instances == whole.instances
    library = _library(libraries, work, job, whole, stubs if is_lead else None)
    if virtual == whole.library.lead:  # so that they are shown once
        translated = translated._replace(warnings=translated.warnings + library.warnings)

    numbers = {instance: number for number, instance in enumerate(whole.instances)}
    launchers = ProbedLaunchers(job, translated.modules, library, [numbers[instance] for instance in job.instances])
    system_headers = SystemHeaders.merged([device_headers, library.system_headers])
    back_end = None
    if isinstance(job, SeparateHostJob):
        back_end = SeparateBackEnd(work, job, translated, set().union(*launchers.kernel_groups), libraries.cache)
    shards = make_images(work, job, archs, translated, system_headers, launchers, back_end)
    return [shard._replace(preprocessed_digest=_with_library(shard.preprocessed_digest, library)) for shard in shards]


def run_host_preprocessor(
    libraries: HostLibraries, work: Workspace, job: Job, virtual: Arch, earlier: Collection[str] | None
) -> tuple[str, str]:
    """Do as `run_preprocessor`. The digest also stands for the library, which is built from what the cache has.

    That is spared if the device code alone shows that the digest is none of the `earlier` ones.
    """
    assert isinstance(job, HostJob)
    job = libraries.arrange(job, virtual, work.runner)
    compiler = UnitCompiler(work, job, libraries.cache)
    try:
        units = [compiler.device_text(name, virtual) for name in write_sources(work, job, job.unit_text())]
    except Rejected:
        return "", ""
    device_digest = reusable_digest(job, [unit.text for unit in units])
    if not device_digest or (earlier is not None and not any(known.startswith(device_digest) for known in earlier)):
        return "", ""
    try:
        library = libraries.get(job.whole(virtual), work.runner)
    except Rejected:
        return "", ""
    return _with_library(device_digest, library), "".join(unit.warnings for unit in units)


def _with_library(device_digest: str, library: HostLibrary) -> str:
    return device_digest and f"{device_digest} {library.key}"


def _translate(
    libraries: HostLibraries, work: Workspace, job: HostJob, virtual: Arch
) -> tuple[Translated, dict[str, str]]:
    """Run the front end on each unit. Return what `nvcc/front_end.py` would, and each unit's launch stubs."""
    names = write_sources(work, job, job.unit_text())
    compiler = UnitCompiler(work, job, libraries.cache)
    with debug.phase(f"front end, {virtual}, {len(job.instances)} variants"):
        units = for_each_unit(lambda name: compiler.device_code(name, virtual), names)
    translated = Translated(
        units=names,
        modules=[module_of(unit.output) for unit in units],
        main_text=units[0].preprocessed.decode("utf-8", "surrogateescape"),
        preprocessed=[unit.preprocessed for unit in units],
        depfiles=[unit.depfile for unit in units],
        warnings="".join(unit.warnings for unit in units),
    )
    return translated, {name: unit.output.stub for name, unit in zip(names, units, strict=True)}


def _library(
    libraries: HostLibraries, work: Workspace, job: HostJob, whole: HostJob, stubs: Mapping[str, str] | None
) -> HostLibrary:
    """Return the library of the `whole` job. A rejection is put in terms of `job`, which may have fewer instances."""
    try:
        return libraries.get(whole, work.runner, stubs)
    except Rejected as error:
        indices = {instance: index for index, instance in enumerate(job.instances)}
        ours = {number: indices[each] for number, each in enumerate(whole.instances) if each in indices}
        raise error.renumbered(ours) from None
