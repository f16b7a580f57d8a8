"""The front end: from a job's sources, through the preprocessor and cicc, to PTX."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from ...base import debug, regex
from ...formats import listing
from ...model import Arch
from ..failure import Rejected, for_each_unit
from ..job import Job
from ..options.record import CompileOptions
from ..probes.layouts import KEEP_ALL_TYPES
from ..probes.ptx import Ptx
from ..probes.unit import DEFINES, UNIT, LayoutQuestion, layouts_text, linked_units
from ..sources import special_functions
from ..sources.snapshot import FORCED
from ..toolchain import TOOLKIT_LINK, Workspace, gencode

if TYPE_CHECKING:
    from ..probes.device_c.answers import DeviceC

QUIET = "-Wno-deprecated-gpu-targets"  # the manifest chose the target, so nvcc's opinion of it is noise

_PTX_FILE = "front.ptx"
DEPFILE = "unit.d"
_HOST_OPTIONS_FILE = "host.rsp"
_LAYOUTS_UNIT = "cubinet_layouts.cup"  # nvcc takes a .cup file to be preprocessed already
_DEVICE_C = "front.gpu"
# cicc writes the device code as C only if it is asked for the host's two files too.
_WRITE_C = ("-Xcicc", f"--gen_device_file_name,{_DEVICE_C},--gen_c_file_name,front.c,--stub_file_name,front.stub.c")
# Options that change the sizes or the signs of types, or how structs are laid out, in ways that the C does not show.
_CHANGES_LAYOUTS = regex.lazy(r"short[-_](enums|wchar)|pack[-_](struct|align)|signed[-_]|bitfields|^-Xcicc|^-Xcudafe")
_UNTESTED_CUDA = 14000  # from this version on, nobody has checked what the C leaves out
_PTXAS_BANNER = "ptxas: NVIDIA (R)"


class Translated(NamedTuple):
    """What the front end makes of a job's units for one virtual architecture."""

    units: list[str]  # the names of their files, the main one first
    modules: list[Ptx]  # one for each unit
    main_text: str  # the main unit, preprocessed
    preprocessed: list[bytes]  # every text that the preprocessor made
    depfiles: list[str]  # make rules, with every file that it read
    warnings: str


def translate(work: Workspace, job: Job, virtual: Arch) -> Translated:
    """Write the job's units into the work folder, and translate each to PTX. Raise `Rejected` if one is at fault."""
    units = write_kernel_sources(work, job)
    modules = []
    depfiles = []
    preprocessed: list[bytes] = []

    def translate_unit(unit: str) -> str:
        """Keep what the front end makes of one unit, and return its warnings."""
        arguments = _to_ptx(virtual)
        if unit == UNIT:
            arguments += _WRITE_C
        warnings = _run(work, job, unit, job.compile_options, arguments)
        modules.append(Ptx(work.read(_PTX_FILE)))
        depfiles.append(work.read(DEPFILE))
        preprocessed.extend(work.preprocessed())
        return warnings

    with debug.phase(f"front end, {virtual}, {len(job.instances)} variants"):
        warnings = "".join(for_each_unit(translate_unit, units))
    main_text = preprocessed[0].decode("utf-8", "surrogateescape")
    return Translated(units, modules, main_text, preprocessed, depfiles, warnings)


def write_kernel_sources(work: Workspace, job: Job) -> list[str]:
    """Do `write_sources` for a job of kernels. One that cannot name `std` is spared the costliest part of `<cmath>`."""
    needs_all = job.compile_options.has_line_table or job.mentions().std
    return write_sources(work, job, job.unit_text(), "" if needs_all else special_functions.OMISSION)


def write_sources(work: Workspace, job: Job, main_unit: str, macros: str = "") -> list[str]:
    """Write all of the project's that the preprocessor reads. Return the names of the units, the main one first."""
    job.snapshot.stage(str(work.folder))
    units = {UNIT: main_unit, **linked_units(job.device_files)}
    for name, text in units.items():
        work.write(name, text)
    # Defines go in a file, because nvcc would split them at commas and hand them to a shell.
    work.write(DEFINES, macros + job.prelude() + job.snapshot.forced_text(early=True))
    work.write(FORCED, job.snapshot.forced_text(early=False))
    work.write(_HOST_OPTIONS_FILE, " ".join(map(_escaped, _host_compiler_options(work, job))))
    return list(units)


def source_options(job: Job, options: CompileOptions) -> list[str]:
    """Return the arguments for any run of nvcc that reads a unit. `options` are the job's, or a variation of them."""
    words = [*options.nvcc_words, QUIET, *_include_options(job, "plain"), *_include_options(job, "system")]
    if job.snapshot.forced:
        words += ["-include", FORCED]
    return [*words, "-Xcompiler", f"@{_HOST_OPTIONS_FILE}"]


def translate_for_optimiser(work: Workspace, job: Job, unit: str, virtual: Arch) -> str:
    """Translate a unit to the form that -dlto links, and return the name of that file."""
    # That form has no -G, so a build in debug mode gets line numbers instead.
    options = job.compile_options._replace(debug=False)
    if job.mode == "debug":
        options = options._replace(lineinfo=True)
    output = f"{unit}.lto.fatbin"
    target = f"arch={virtual},code={str(virtual).replace('compute', 'lto')}"
    _run(work, job, unit, options, ["-fatbin", "--keep", "-gencode", target, "-o", output])
    return output


def read_device_c(work: Workspace, job: Job, main_text: str) -> DeviceC | None:
    """Return the C that `translate` left of the main unit, or None if there is none that tells of its structs."""
    from ..probes.device_c.answers import DeviceC  # which a unit with no struct need not import

    if work.toolchain.cuda >= _UNTESTED_CUDA:
        return None
    path = work.folder / _DEVICE_C
    if not path.exists() or any(map(_CHANGES_LAYOUTS.search, job.compile_options.nvcc_words)):
        return None
    return DeviceC(path.read_bytes(), main_text)


def describe_structs(work: Workspace, job: Job, main_text: str, virtual: Arch, questions: list[LayoutQuestion]) -> str:
    """Run the front end again, with -G, on a unit that only names some types. Return its PTX."""
    work.write(_LAYOUTS_UNIT, layouts_text(main_text, questions))
    options = job.compile_options._replace(debug=True)
    _run(work, job, _LAYOUTS_UNIT, options, [*_to_ptx(virtual), "-w", "-Xcicc", KEEP_ALL_TYPES])
    return work.read(_PTX_FILE)


def with_real_toolkit(work: Workspace, log: str) -> str:
    """Return a log with the toolkit's real folder, in place of the link to it that the work folder has."""
    through_link = f"{TOOLKIT_LINK}/bin/.."
    return log.replace(f"{through_link}/", f"{work.toolchain.resolve(through_link)}/")


def _to_ptx(virtual: Arch) -> list[str]:
    return ["-ptx", "--keep", "-gencode", gencode(virtual), "-o", _PTX_FILE]


def _run(work: Workspace, job: Job, unit: str, options: CompileOptions, arguments: list[str]) -> str:
    """Run nvcc on a unit, and return its warnings."""
    status, log = work.nvcc(
        *arguments,
        *source_options(job, options),
        # Without this, internal symbols hold a hash of the unit's absolute path.
        *("-Xcicc", f"--orig_src_path_name,{unit}"),
        # From compute_90 on, nvcc has ptxas parse the PTX here, as the back end will. This makes it stop at once.
        *("-Xptxas", "--version"),
        unit,
    )
    if status:
        raise rejection(work, job, unit, log)
    return log.partition(_PTXAS_BANNER)[0]


def rejection(work: Workspace, job: Job, unit: str, log: str) -> Rejected:
    """Return the rejection for the log of a failed compile of `unit`. Only the main unit has instances to blame."""
    log = with_real_toolkit(work, log)
    if unit != UNIT:
        return Rejected(log, general=True)
    return Rejected.by_front_end(log, work.read(UNIT), job.instances)


def _host_compiler_options(work: Workspace, job: Job) -> list[str]:
    """Return the options for the preprocessor that nvcc itself has no way to give."""
    toolchain = work.toolchain
    words = ["-include", DEFINES]  # only the host compiler's -include comes before cuda_runtime.h
    words += ["-MD", "-MF", DEPFILE, "-MT", "unit"]
    words += [*_include_options(job, "quote"), *_include_options(job, "after")]
    words.append("-Wno-unused-macros")  # which is only ever about the main file, and that is generated
    if toolchain.host_version.startswith("gcc"):
        words.append("-Wno-subobject-linkage")  # which is about any other file, and so would be about the source
        words.append("-fno-canonical-system-headers")  # so that the depfile names headers as they were searched for
    # __FILE__ in the toolkit's headers must not depend on where the toolkit is.
    words += [f"-fmacro-prefix-map={path}={work.portable(path)}" for path in toolchain.spelled_include_dirs]
    return words


def _include_options(job: Job, kind: str) -> list[str]:
    """Return the options that name the job's include dirs of one kind."""
    return [word for folder in job.snapshot.folders_of(kind) for word in (listing.KINDS[kind], folder)]


def _escaped(word: str) -> str:
    """Quote a word for gcc's file of options."""
    return re.sub(r"""([\s"'\\])""", r"\\\1", word)
