"""The recipe: the stages that take one translation unit, through nvcc, to one image per target.

Each stage is a function of the job and of earlier stages' results, and `run_stages` puts them in order.
The machine code equals what one plain nvcc run makes of the same instantiations.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ...base import abbreviate, debug
from ...formats import listing
from ...model import Arch
from ...store import CompiledShard
from ..failure import Rejected
from ..host.compiler import HostObject, compile_host, preprocess_host
from ..job import Job
from ..options.parser import asks_for_statistics
from ..probes.layouts import KEEP_ALL_TYPES
from ..probes.ptx import Ptx
from ..probes.tables import Probed, kernel_symbols
from ..probes.unit import DEFINES, PREPROCESSED, UNIT, Question, defines_text, layouts_text, linked_units, unit_text
from ..probes.uses import Uses
from ..sources.snapshot import FORCED
from ..toolchain import TOOLKIT_LINK, Workspace, gencode
from .assemble import QUIET, back_end, keep_assembly, prune, without_statistics
from .audit import audit
from .link import optimise, runtime_calls
from .preprocessed import digest_preprocessed


class Translated(NamedTuple):
    """What the front end gives."""

    ptx: Ptx
    warnings: str
    depfile: str  # one make rule, with all that it read


def run_stages(work: Workspace, job: Job, archs: list[Arch]) -> list[CompiledShard]:
    """`archs` share one virtual architecture, and so one run of the front end. Raises `Rejected`."""
    virtual, count, units = archs[0].virtual, len(job.instances), lay_out(work, job)
    with debug.phase(f"front end, {virtual}, {count} variants"):
        translated = [front_end(work, job, unit, virtual) for unit in units]
    main, texts = work.read(PREPROCESSED), work.preprocessed()
    ptx, *linked = modules = [one.ptx for one in translated]
    host = host_code(work, job, units, virtual) if job.instances[0].launcher else None
    unit_gist = _gist(job, texts + work.preprocessed())
    built = [*translated, *([host] if host else ())]
    work.write("unit.d", "unit: " + " ".join(one.depfile.strip().removeprefix("unit:") for one in built))
    system_headers = audit(work, job)
    symbols = [f"cubinet_launcher_{at}" for at in range(count)] if host else kernel_symbols(ptx)
    probed = Probed(job, ptx, symbols, linked)
    kernels = [host.kernels[at] if host else frozenset([symbol]) for at, symbol in enumerate(symbols)]
    wanted, uses = set().union(*kernels), Uses(modules)
    variables = uses.variables(kernels, host.variables if host else {})
    # The driver links no PTX, so a PTX target takes its files merged, as -dlto has them.
    optimised = "-dlto" in job.options and "-G" not in job.compiler_options
    merged = [arch for arch in archs if optimised or (arch.ptx and linked)]
    fatbins = [for_optimiser(work, job, unit, virtual) for unit in units if merged]
    warnings = "".join(one.warnings for one in built) + _about_neighbours(job, uses.depend_on_neighbours(kernels))
    warnings += probed.learn_layouts(lambda questions: describe_structs(work, job, main, questions, virtual))
    pruned = prune(work, job, modules, wanted)
    results = []
    for arch in archs:
        with debug.phase(f"back end, {arch}"):
            own, log, links = pruned, warnings, job.links
            if arch in merged:
                whole, said = optimise(work, job.compiler_options, fatbins, arch)
                own, log, links = prune(work, job, [whole], wanted), log + said, bool(runtime_calls([whole]))
            assembled = back_end(work, job, own, arch, links)
        least_driver = work.toolchain.least_driver(arch, job.options)
        part = probed.part(arch, least_driver, assembled, host)
        log += assembled.report if asks_for_statistics(job.options) else without_statistics(assembled.report)
        results.append(
            CompiledShard([part], [count], least_driver, system_headers, log, probed.dtypes, variables, unit_gist)
        )
        keep_assembly(arch, own.texts[0], assembled.cubin)
    return results


def preprocess(work: Workspace, job: Job, virtual: Arch) -> tuple[str, str]:
    """The gist that `run_stages` would give, or "" if it would fail or give none; and the preprocessor's warnings."""
    units, options = lay_out(work, job), source_options(job)
    logs = [work.preprocess("-ptx", "--keep", "-gencode", gencode(virtual), *options, unit) for unit in units]
    texts = work.preprocessed()
    if job.instances[0].launcher:
        logs.append(preprocess_host(work, options, virtual, units))
    return ("", "") if None in logs else (_gist(job, texts + work.preprocessed()), "".join(map(str, logs)))


def _gist(job: Job, texts: list[bytes]) -> str:
    """A line table would hold the sources' lines and sizes."""
    return (
        "" if re.search(r"(?m)^-G$|line-?info|^-Xcicc", "\n".join(job.compiler_options)) else digest_preprocessed(texts)
    )


def _about_neighbours(job: Job, instances: list[int]) -> str:
    names = abbreviate(job.instances[at].expression for at in instances)
    return (
        f"cubinet: warning: calls by pointer give {names} the registers of functions that only other variants "
        "of the shard use; with 'shard: 1' each has only its own\n"
    ) * bool(instances)


def lay_out(work: Workspace, job: Job) -> list[str]:
    """Writes all that the preprocessor reads of the project's, and returns the units' names, the main one first."""
    job.snapshot.stage(str(work.folder))
    units = {UNIT: unit_text(job.snapshot.mains, job.instances), **linked_units(job.snapshot.linked)}
    for name, text in units.items():
        work.write(name, text)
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
    return list(units)


def front_end(work: Workspace, job: Job, unit: str, virtual: Arch) -> Translated:
    """Preprocesses a unit, and translates it to PTX."""
    log = _translate(work, job, unit, "-ptx", "--keep", "-gencode", gencode(virtual), "-o", "front.ptx")
    return Translated(Ptx(work.read("front.ptx")), log, work.read("unit.d"))


def for_optimiser(work: Workspace, job: Job, unit: str, virtual: Arch) -> str:
    """Translates a unit to the form that -dlto links, and returns that file's name. That form has no -G."""
    job = job._replace(
        mode=job.mode.replace("debug", "lineinfo"), options=tuple(one for one in job.options if one != "-G")
    )
    targets = f"arch={virtual},code={str(virtual).replace('compute', 'lto')}"
    _translate(work, job, unit, "-fatbin", "--keep", "-gencode", targets, "-o", output := f"{unit}.lto.fatbin")
    return output


def _translate(work: Workspace, job: Job, unit: str, *arguments: str) -> str:
    same_names = "-Xcicc", f"--orig_src_path_name,{unit}"  # else internal symbols hash the absolute path
    # nvcc has ptxas check the PTX here, which warns falsely about -maxrregcount. The back end gives its real warnings.
    status, log = work.nvcc(*arguments, *source_options(job), *same_names, "-Xptxas", "-w", unit)
    if status:
        log = log.replace(f"{TOOLKIT_LINK}/bin/../", work.toolchain.resolve(f"{TOOLKIT_LINK}/bin/..") + "/")
        raise Rejected.by_front_end(log, work.read(unit), job.instances) if unit == UNIT else Rejected(log, None, True)
    return log


def host_code(work: Workspace, job: Job, units: list[str], virtual: Arch) -> HostObject:
    """Compiles and links the launchers."""
    with debug.phase(f"host code, {virtual}"):
        return compile_host(work, source_options(job), virtual, units)


def describe_structs(work: Workspace, job: Job, preprocessed: str, questions: list[Question], virtual: Arch) -> str:
    """Runs the front end again, with -G, on a unit that only names the types. Returns its PTX."""
    work.write(unit := "cubinet_layouts.cup", layouts_text(preprocessed, questions))  # .cup: preprocessed
    options = (*job.options, "-w", "-Xcicc", KEEP_ALL_TYPES)
    return front_end(work, job._replace(mode="debug", options=options), unit, virtual).ptx.text


def source_options(job: Job) -> list[str]:
    """For each run of nvcc that reads the unit."""
    folders = [*_include_options(job, "plain"), *_include_options(job, "system")]
    forced = ("-include", FORCED) if job.snapshot.forced else ()
    return [*job.compiler_options, QUIET, *folders, *forced, "-Xcompiler", "@host.rsp"]


def _include_options(job: Job, kind: str) -> list[str]:
    return [word for folder in job.snapshot.folders_of(kind) for word in (listing.KINDS[kind], folder)]
