"""Asks nvcc what a source holds, before any manifest names it. The source is read exactly as a build reads it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...model import Arch, Entry, Values
from ..failure import Rejected
from ..job import Job
from ..probes.unit import UNIT, Instance, instances, instances_on, unit_text
from ..toolchain import TOOLKIT_LINK, Runner, Toolchain, Workspace, gencode
from .stages import lay_out, source_options

# These make the front end also write the host's launch stubs, and the device code as C. The PTX stays the same.
_LISTINGS = "--gen_device_file_name,unit.gpu,--gen_c_file_name,unit.c,--stub_file_name,unit.stub.c"
_LINE_MARK = re.compile(rb'#(?:line)? (\d+) "(.*)"')
_KERNEL = re.compile(rb"__global__ [^(]*?([\w$]+)\(")
_NOTHING = Instance("", (), (), (), (), (), False)


class Translation(NamedTuple):
    """What the front end makes of a source for one target."""

    preprocessed: str
    stubs: str  # C++ that names each kernel
    lines: dict[str, int]  # where in its file each kernel's symbol is defined
    ptx: str


class Surveyor:
    """Its methods take virtual architectures, and raise `Rejected` if the source is at fault."""

    def __init__(self, work: Workspace, job: Job) -> None:
        self._work, self._job = work, job
        self._unit = "".join(f'#include "{main}"\n' for main in job.snapshot.mains)
        lay_out(work, job._replace(instances=(_NOTHING,)))

    @classmethod
    @contextlib.contextmanager
    def open(cls, toolchain: Toolchain, runner: Runner, job: Job) -> Iterator[Surveyor]:
        """`job` needs no instances."""
        with toolchain.workspace() as folder:
            yield cls(Workspace(toolchain, runner, Path(folder)), job)

    def preprocess(self, virtual: Arch) -> str:
        return self._run(self._unit, virtual, "-E")

    def translate(self, virtual: Arch) -> Translation:
        ptx = self._run(self._unit, virtual, "-ptx", "--keep", "-Xcicc", _LISTINGS)
        lines, line = {}, 0
        with open(self._work.folder / "unit.gpu", "rb") as listing:  # which can be 100 MB
            for text in listing:
                if mark := _LINE_MARK.match(text):
                    line = int(mark[1])
                elif kernel := _KERNEL.match(text):
                    lines[kernel[1].decode()] = line
        preprocessed = self._work.read(UNIT.replace(".cu", ".cpp1.ii"))
        return Translation(preprocessed, self._work.read("unit.stub.c"), lines, ptx)

    def unsupported(self, ptx: str, virtual: Arch) -> set[str]:
        """The kernels of `ptx` that hold an instruction which the target lacks, as inline assembly can."""
        self._work.write("asked.ptx", ptx)
        target = gencode(virtual._replace(ptx=False))
        quick = ("-Xptxas", "-e,cubinet_none")  # so ptxas only parses
        log = self._work.nvcc("-cubin", "-gencode", target, *quick, "asked.ptx", "-o", "asked.cubin")[1]
        faulty = {int(line) for line in re.findall(r"line (\d+); error\s*:.*\.target", log)}
        found, owner = set(), None
        for number, text in enumerate(ptx.split("\n"), 1):
            if start := re.match(r"(?:\.\w+ )*\.(?:func|entry ([\w$]+))", text):
                owner = start[1]
            if owner and (number in faulty or "_is_not_supported_before_" in text):  # the latter is libcu++'s way
                found.add(owner)
        return found

    def accepts(self, variants: Sequence[tuple[Entry, Values]], virtual: Arch) -> list[bool]:
        """Whether a build could name each of these. One run answers for all, and stops before any code is made."""
        members = [instances(entry, [values])[0] for entry, values in variants]
        unit = unit_text(self._job.snapshot.mains, members)
        log = ""
        try:
            self._run(unit + 'static_assert(false, "");\n', virtual, "-ptx", "-w", "-Xcudafe", "--error_limit=1000000")
        except Rejected as error:
            log = error.log
        lines = {int(a or b) for a, b in re.findall(rf"{UNIT}\((\d+)\): error|at line (\d+) of \S*{UNIT}", log)}
        if unit.count("\n") + 1 not in lines:
            raise Rejected(log, general=True)
        refused = set(instances_on(lines, unit, len(members)))
        return [at not in refused for at in range(len(members))]

    def _run(self, unit: str, virtual: Arch, *options: str) -> str:
        self._work.write(UNIT, unit)
        # As in a build's front end, ptxas only checks the PTX here, and would warn falsely about -maxrregcount.
        shared = ("-gencode", gencode(virtual), *source_options(self._job), "-Xptxas", "-w")
        status, log = self._work.nvcc(*shared, *options, UNIT, "-o", "survey.out")
        if status:
            toolkit = self._work.toolchain.resolve(f"{TOOLKIT_LINK}/bin/..")
            raise Rejected(log.replace(f"{TOOLKIT_LINK}/bin/../", f"{toolkit}/"), general=True)
        return self._work.read("survey.out")
