"""The recipe: the stages that take one translation unit of kernels, through nvcc, to one image for each target.

    front_end    sources to PTX, once for all the targets that share a virtual architecture
    audit        which of the toolchain's headers that depended on
    probes       each kernel's symbol, parameters and constants, and the layouts of structs
    back_end     PTX to a fatbin, for each target, through `link` if the job asks for that

The machine code equals what one plain nvcc run makes of the same instantiations.
"""

from __future__ import annotations

import functools
from collections.abc import Collection

from ...base import abbreviate, debug
from ...model import Arch
from ...store import CompiledShard, SystemHeaders
from ..failure import Rejected
from ..job import Job
from ..probes.assembly import without_statistics
from ..probes.tables import ProbedKernels, kernel_symbols
from ..probes.uses import Uses
from ..toolchain import Workspace, gencode, preprocess
from .audit import audit
from .back_end import BackEnd
from .fatbin import least_driver_for
from .front_end import Translated, describe_structs, read_device_c, source_options, translate, write_kernel_sources
from .preprocessed import digest_preprocessed
from .queries import asked_headers, queries_of


def run_stages(work: Workspace, job: Job, archs: list[Arch]) -> list[CompiledShard]:
    """Compile a job of kernels for `archs`, which share a virtual architecture. Raise `Rejected` if it is at fault."""
    translated = translate(work, job, archs[0].virtual)
    system_headers = audit(work, job.snapshot, translated.depfiles, asked_headers(work, job, archs[0].virtual))
    main, *linked = translated.modules
    kernels = ProbedKernels(job, main, kernel_symbols(main), linked)
    return make_images(work, job, archs, translated, system_headers, kernels)


def make_images(
    work: Workspace,
    job: Job,
    archs: list[Arch],
    translated: Translated,
    system_headers: SystemHeaders,
    functions: ProbedKernels,
    back_end: BackEnd | None = None,
) -> list[CompiledShard]:
    """Run the stages that follow the probes, and return the result for each of `archs`."""
    virtual = archs[0].virtual
    options = job.compile_options

    uses = Uses(functions.modules)
    warnings = translated.warnings + _neighbours_warning(job, uses.depend_on_neighbours(functions.kernel_groups))
    warnings += functions.learn_layouts(
        functools.partial(describe_structs, work, job, translated.main_text, virtual),
        functools.partial(read_device_c, work, job, translated.main_text),
    )
    preprocessed_digest = reusable_digest(job, translated.preprocessed)

    back_end = back_end or BackEnd(work, job, translated, wanted=set().union(*functions.kernel_groups))
    shards = []
    for arch in archs:
        try:
            with debug.phase(f"back end, {arch}"):
                assembled = back_end.assemble_for(arch)
        except Rejected as error:
            raise error.traced_to(functions.kernel_groups) from None
        report = assembled.report if options.wants_statistics else without_statistics(assembled.report)
        least_driver = least_driver_for(assembled.fatbin, work.toolchain)
        shard = CompiledShard(
            parts=[functions.image(arch, least_driver, assembled)],
            sizes=[len(job.instances)],
            least_driver=least_driver,
            system_headers=system_headers,
            warnings=warnings + report,
            dtypes=functions.dtypes,
            variables=functions.variable_users,
            preprocessed_digest=preprocessed_digest,
        )
        shards.append(shard)
    return shards


def run_preprocessor(work: Workspace, job: Job, virtual: Arch, earlier: Collection[str] | None) -> tuple[str, str]:
    """Return the `preprocessed_digest` that `run_stages` would give, or "", and the preprocessor's warnings.

    `earlier` has the digests that the caller hopes for, if it is after no other.
    """
    arguments = ["-ptx", "--keep", "-gencode", gencode(virtual), *source_options(job, job.compile_options)]
    units = write_kernel_sources(work, job)
    texts = []
    warnings = ""
    for unit in units:
        log = preprocess(work, *arguments, unit)
        if log is None:
            return "", ""
        warnings += log
        texts += work.preprocessed()
    return reusable_digest(job, texts), warnings


def reusable_digest(job: Job, preprocessed: list[bytes]) -> str:
    """Return a digest of the job's `preprocessed` texts, or "" if they alone do not decide its image."""
    if job.compile_options.has_line_table:  # which holds the sources' line numbers and sizes
        return ""
    if queries_of(job).conditions:  # an edit may make one ask about another header, which only a compile checks
        return ""
    return digest_preprocessed(preprocessed)


def _neighbours_warning(job: Job, affected: list[int]) -> str:
    """Return a warning about the instances whose registers depend on the rest of the shard, if there are any."""
    if not affected:
        return ""
    names = abbreviate(job.instances[index].expression for index in affected)
    return (
        f"cubinet: warning: calls by pointer give {names} the registers of functions that only other variants "
        "of the shard use; with 'shard: 1' each has only its own\n"
    )
