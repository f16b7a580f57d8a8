"""Asks nvcc what a source holds, before any manifest names it. The source is read exactly as a build reads it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...base import regex
from ...model import Arch, Entry, Values
from ..failure import Rejected
from ..instances import instances_of
from ..job import Job
from ..probes.ptx import Ptx
from ..probes.unit import PREPROCESSED, UNIT, instances_on, unit_text
from ..toolchain import RefusedCommand, Runner, Steps, Toolchain, Workspace, gencode
from .front_end import source_options, with_real_toolkit, write_sources

# These make the front end also write the host's launch stubs, and the device code as C. The PTX stays the same.
_LISTINGS = "--gen_device_file_name,unit.gpu,--gen_c_file_name,unit.c,--stub_file_name,unit.stub.c"
# With these, every function has a section of its own, even an unused one, and keeps all its calls.
_PLAIN_HOST_CODE = "-O0 -g0 -w -fpermissive -fno-inline -fno-lto -ffunction-sections -fdata-sections"
_KEEP_ALL = {"gcc": "-fkeep-inline-functions", "clang": "-femit-all-decls"}
_LINE_MARKER = regex.lazy(rb'#(?:line)? (\d+) ".*"')
_KERNEL_DEFINITION = regex.lazy(rb"__global__ [^(]*?([\w$]+)\(")
_TARGET_ERROR = regex.lazy(r"line (\d+); error\s*:.*\.target")  # ptxas's, for an instruction that needs a newer one
_UNSUPPORTED_CALL = "_is_not_supported_before_"  # libcu++ calls a function with such a name instead
_ERROR_LINE = regex.lazy(rf"{UNIT}\((\d+)\): error|at line (\d+) of \S*{UNIT}")


class Translation(NamedTuple):
    """What the front end makes of a source for one target."""

    preprocessed: str
    stubs: str  # C++ that names each kernel
    lines: dict[str, int]  # where in its file each kernel's symbol is defined
    ptx: str


class Surveyor:
    """Runs nvcc on one source. Its methods take virtual architectures, and raise `Rejected` if the source is wrong."""

    def __init__(self, work: Workspace, job: Job) -> None:
        self._work = work
        self._job = job
        self._plain_unit = "".join(f'#include "{source}"\n' for source in job.snapshot.mains)
        write_sources(work, job, self._plain_unit)

    @classmethod
    @contextlib.contextmanager
    def open(cls, toolchain: Toolchain, runner: Runner, job: Job) -> Iterator[Surveyor]:
        """Yield a surveyor in a new work folder. `job` needs no instances."""
        with toolchain.workspace() as folder:
            yield cls(Workspace(toolchain, runner, Path(folder)), job)

    def preprocess(self, virtual: Arch) -> str:
        """Return the source as the preprocessor leaves it."""
        return self._run(self._plain_unit, virtual, "-E")

    def translate(self, virtual: Arch) -> Translation:
        """Run the front end on the source as it is."""
        ptx = self._run(self._plain_unit, virtual, "-ptx", "--keep", "-Xcicc", _LISTINGS)
        return Translation(self._work.read(PREPROCESSED), self._work.read("unit.stub.c"), self._kernel_lines(), ptx)

    def host_object(self, virtual: Arch) -> bytes:
        """Compile the source's host code, only to see what calls what. Its kernels are left undefined."""
        self._work.write(UNIT, self._plain_unit)
        options = source_options(self._job, self._job.compile_options)
        try:
            steps = Steps(self._work, "-c", "--keep", "-gencode", gencode(virtual), *options, UNIT, "-o", "survey.o")
        except RefusedCommand as error:
            raise Rejected(str(error), general=True) from None
        self._work.write(f"{Path(UNIT).stem}.cudafe1.stub.c", "")
        keep_all = _KEEP_ALL[self._work.toolchain.host_version.split()[0]]
        compile_command = [*steps.with_option("-c"), *_PLAIN_HOST_CODE.split(), keep_all]
        for command in steps.with_option("-E"), steps.of_program("cudafe++"), compile_command:
            status, log = steps.run(command)
            if status:
                raise Rejected(with_real_toolkit(self._work, log), general=True)
        return (self._work.folder / "survey.o").read_bytes()

    def unsupported(self, ptx: str, virtual: Arch) -> set[str]:
        """Return the kernels of `ptx` that hold an instruction which the target lacks, as inline assembly can."""
        self._work.write("asked.ptx", ptx)
        target = gencode(virtual._replace(ptx=False))
        only_parse = ("-Xptxas", "-e,cubinet_none")  # no kernel has that name
        _, log = self._work.nvcc("-cubin", "-gencode", target, *only_parse, "asked.ptx", "-o", "asked.cubin")
        refused_lines = set(map(int, _TARGET_ERROR.findall(log)))
        kernels = set()
        for number, (kernel, line) in enumerate(Ptx(ptx).lines_by_kernel(), 1):
            if kernel and (number in refused_lines or _UNSUPPORTED_CALL in line):
                kernels.add(kernel)
        return kernels

    def accepts(self, variants: Sequence[tuple[Entry, Values]], virtual: Arch) -> list[bool]:
        """Return whether a build could name each of these variants. One run of nvcc answers for all."""
        instances = [instance for entry, values in variants for instance in instances_of(entry, [values])]
        unit = unit_text(self._job.snapshot.mains, instances)
        # A last line that always fails stops the run before any code is made, and shows that it got to the end.
        last_line = unit.count("\n") + 1
        log = ""
        try:
            self._run(unit + 'static_assert(false, "");\n', virtual, "-ptx", "-w", "-Xcudafe", "--error_limit=1000000")
        except Rejected as error:
            log = error.log
        error_lines = {int(direct or instantiated) for direct, instantiated in _ERROR_LINE.findall(log)}
        if last_line not in error_lines:
            raise Rejected(log, general=True)
        refused = set(instances_on(error_lines, unit, len(instances)))
        return [index not in refused for index in range(len(instances))]

    def _kernel_lines(self) -> dict[str, int]:
        """Return the line of each kernel, from the markers in the device code's listing, which can be 100 MB."""
        lines = {}
        line = 0
        with open(self._work.folder / "unit.gpu", "rb") as listing:
            for text in listing:
                if marker := _LINE_MARKER.match(text):
                    line = int(marker[1])
                elif kernel := _KERNEL_DEFINITION.match(text):
                    lines[kernel[1].decode()] = line
        return lines

    def _run(self, unit: str, virtual: Arch, *arguments: str) -> str:
        """Run nvcc on a unit with this text, and return its output."""
        self._work.write(UNIT, unit)
        status, log = self._work.nvcc(
            *("-gencode", gencode(virtual)),
            *source_options(self._job, self._job.compile_options),
            *("-Xptxas", "-w"),  # ptxas only checks the PTX here, and would warn falsely about -maxrregcount
            *arguments,
            *(UNIT, "-o", "survey.out"),
        )
        if status:
            raise Rejected(with_real_toolkit(self._work, log), general=True)
        return self._work.read("survey.out")
