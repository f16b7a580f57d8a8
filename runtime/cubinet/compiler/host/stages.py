"""The recipe for host code: that of `nvcc/stages.py`, with the host compiler and the linker after the front end."""

from __future__ import annotations

from ...base import debug
from ...model import Arch
from ...store import CompiledShard
from ..job import Job
from ..nvcc.audit import audit
from ..nvcc.front_end import source_options, translate
from ..nvcc.preprocessed import Preprocessed
from ..nvcc.stages import make_images, run_preprocessor
from ..toolchain import Workspace
from .compiler import compile_host, preprocess_host
from .tables import ProbedLaunchers


def run_host_stages(work: Workspace, job: Job, archs: list[Arch]) -> list[CompiledShard]:
    """Compile a job of launchers for `archs`, which share a virtual architecture. May raise `Rejected`."""
    virtual = archs[0].virtual
    options = job.compile_options
    device = translate(work, job, virtual)
    with debug.phase(f"host code, {virtual}"):
        host = compile_host(work, source_options(job, options), virtual, device.units, options.per_thread_stream)
    translated = device._replace(
        preprocessed=device.preprocessed + work.preprocessed(),
        depfiles=[*device.depfiles, host.depfile],
        warnings=device.warnings + host.warnings,
    )
    system_headers = audit(work, job, translated.depfiles)
    launchers = ProbedLaunchers(job, translated.modules[0], host)
    return make_images(work, job, archs, translated, system_headers, launchers, other_users=host.variables)


def run_host_preprocessor(work: Workspace, job: Job, virtual: Arch) -> Preprocessed | None:
    """Run only the preprocessor's steps of `run_host_stages`. Return None if one fails."""
    device = run_preprocessor(work, job, virtual)
    if device is None:
        return None
    options = job.compile_options
    warnings = preprocess_host(work, source_options(job, options), virtual, device.units, options.per_thread_stream)
    if warnings is None:
        return None
    return Preprocessed(device.units, device.texts + work.preprocessed(), device.warnings + warnings)
