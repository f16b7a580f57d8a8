"""Compiles one unit of a host library by nvcc's own steps, each of which is run only where it is needed.

    for each target      preprocess, cicc                the unit's PTX, and its launch stubs
    once for them all    preprocess, cudafe++, g++ -c    its object file, with the stubs of one target

That is all the work of `nvcc -c` too, but for the fatbin, which the object does without.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from ...base import digest
from ...model import Arch
from ..failure import Rejected
from ..nvcc.audit import audit
from ..nvcc.front_end import DEPFILE, rejection, source_options
from ..nvcc.preprocessed import digest_preprocessed
from ..probes.unit import UNIT
from ..toolchain import RefusedCommand, Steps, Workspace, gencode
from .cache import StepCache, StepOutput
from .flags import code_options
from .job import HostJob
from .runtime_object import RUNTIME_FOLDER

# Line markers with no flags. The flag 3 makes what follows a system header, which warning options spare.
_ANY_MARKER = re.compile(r'(?m)^(# \d+ ".*")$')
_GENERATED_MARKER = re.compile(r'(?m)^(# \d+ "cubinet_(?:unit|linked\d+)\.cu")$')
# Stubs include a file that would embed the fatbin, and they register it by this name. The linker drops all of that.
_NO_FATBIN = "static const __fatBinC_Wrapper_t __fatDeviceText = {};\n"
_FATBIN_HEADER = '#include "fatbinary_section.h"\n'


class CompiledUnit(NamedTuple):
    """What one pass made of one unit."""

    key: str  # it covers all that decides `output`
    output: StepOutput
    preprocessed: bytes
    depfile: str  # a make rule, with all that the preprocessor read
    warnings: str


class UnitCompiler:
    """Runs the steps for the units of `job`, whose sources are in the work folder. Its methods raise `Rejected`."""

    def __init__(self, work: Workspace, job: HostJob, cache: StepCache) -> None:
        self._work = work
        self._job = job
        self._cache = cache
        self._options = job.compile_options

    def device_code(self, unit: str, virtual: Arch) -> CompiledUnit:
        """Translate a unit to PTX. Its output also has the launch stubs."""
        stem = _stem(unit)
        # cicc writes stubs only along with the device code as C, which is of no use here and can be very large.
        outputs = f"--stub_file_name,{stem}.cudafe1.stub.c,--gen_c_file_name,{stem}.c,--gen_device_file_name,{stem}.gpu"
        steps = self._steps("-ptx", unit, virtual, "-Xcicc", f"{_same_names(unit)},{outputs}", "-o", "front.ptx")

        def translate() -> StepOutput:
            warnings = self._run(steps, steps.of_program("cicc"), unit)
            ptx = (self._work.folder / "front.ptx").read_bytes()
            return StepOutput(ptx, self._work.read(f"{stem}.cudafe1.stub.c"), warnings)

        return self._compile(steps, steps.with_option("-E"), unit, [("device", str(virtual))], translate)

    def host_code(self, unit: str, virtual: Arch, stub: str) -> CompiledUnit:
        """Compile the host side of a CUDA unit, with the launch stubs that `device_code` gave for `virtual`."""
        stem = _stem(unit)
        words = code_options(self._work.toolchain, describes_types=unit == UNIT)
        words.append(f"-I{RUNTIME_FOLDER}/stubs")  # our headers for the stubs come before the toolkit's
        if self._options.per_thread_stream:  # nvcc does not tell the stubs about --default-stream
            words.append("-Dcubinet_per_thread")
        steps = self._steps("-c", unit, virtual, "-Xcompiler", ",".join(words), "-Xcudafe", _same_names(unit))

        def compile_object() -> StepOutput:
            warnings = self._run(steps, steps.of_program("cudafe++"), unit)
            self._work.write(f"{stem}.cudafe1.stub.c", "#pragma GCC system_header\n" + _ANY_MARKER.sub(r"\1 3", stub))
            self._work.write(f"{stem}.fatbin.c", _FATBIN_HEADER + _NO_FATBIN)
            lowered = f"{stem}.cudafe1.cpp"
            self._work.write(lowered, _GENERATED_MARKER.sub(r"\1 3", self._work.read(lowered)))
            warnings += self._run(steps, steps.with_option("-c"), unit)
            # The stubs include headers that the preprocessor's step has not seen. The large file includes only them.
            stub_headers = self._work.read(DEPFILE).replace(lowered, "")
            system_headers = audit(self._work, self._job.snapshot, [stub_headers])
            return StepOutput(self._object(stem), warnings=warnings, system_headers=system_headers)

        return self._compile(steps, steps.with_option("-E"), unit, [("stub", stub)], compile_object)

    def plain_host_code(self, unit: str, virtual: Arch) -> CompiledUnit:
        """Compile a `.cpp` unit, which only the host compiler sees."""
        steps = self._steps("-c", unit, virtual, "-Xcompiler", ",".join(code_options(self._work.toolchain)))
        compile_command = steps.with_option("-c")

        def compile_object() -> StepOutput:
            warnings = self._run(steps, compile_command, unit)
            return StepOutput(self._object(_stem(unit)), warnings=warnings)

        return self._compile(steps, _only_preprocessing(compile_command, unit), unit, [], compile_object)

    def preprocessed(self, unit: str, virtual: Arch) -> bytes:
        """Return a unit's host side as the preprocessor leaves it."""
        steps = self._steps("-c", unit, virtual)
        is_cuda = unit.endswith(".cu")
        command = steps.with_option("-E") if is_cuda else _only_preprocessing(steps.with_option("-c"), unit)
        self._run(steps, command, unit)
        return (self._work.folder / command[command.index("-o") + 1]).read_bytes()

    def _steps(self, action: str, unit: str, virtual: Arch, *arguments: str) -> Steps:
        """Ask nvcc for its steps. Without --keep, the names of their files would hold a process id."""
        # Host code is optimised, unless the user gives a level, which comes later and wins.
        level = ["-Xcompiler", "-O2"] if action == "-c" else []
        target = [] if virtual.is_host else ["-gencode", gencode(virtual)]
        common = ["--keep", *target, *level, *source_options(self._job, self._options)]
        try:
            return Steps(self._work, action, *common, *arguments, unit)
        except RefusedCommand as error:
            raise Rejected(str(error), general=True) from None

    def _compile(
        self,
        steps: Steps,
        preprocess: list[str],
        unit: str,
        fields: list[tuple[str, str]],
        run_step: Callable[[], StepOutput],
    ) -> CompiledUnit:
        """Preprocess a unit, and call `run_step` unless the cache has its output for that text and these `fields`."""
        warnings = steps.warnings + self._run(steps, preprocess, unit)
        depfile = self._work.read(DEPFILE)
        text = (self._work.folder / preprocess[preprocess.index("-o") + 1]).read_bytes()
        exact = digest(text)
        significant = exact if self._options.has_line_table else digest_preprocessed([text])
        options = " ".join(self._options.nvcc_words)
        key = self._cache.key(unit, [("options", options), ("text", significant), *fields])
        output = self._cache.obtain(key, self._work.runner, lambda: run_step()._replace(source=exact))
        if output.source == exact:  # else lines have moved since, and the warnings would point to the wrong ones
            warnings += output.warnings
        return CompiledUnit(key, output, text, depfile, warnings)

    def _run(self, steps: Steps, command: list[str], unit: str) -> str:
        """Run one step, and return its warnings."""
        status, log = steps.run(command)
        if status:
            raise rejection(self._work, self._job, unit, log)
        return log

    def _object(self, stem: str) -> bytes:
        return (self._work.folder / f"{stem}.o").read_bytes()


def _only_preprocessing(compile_command: list[str], unit: str) -> list[str]:
    """Return the host compiler's command for a unit, changed so that it stops after the preprocessor."""
    command = ["-E" if word == "-c" else word for word in compile_command]
    command[command.index("-o") + 1] = f"{_stem(unit)}.ii"
    return command


def _stem(unit: str) -> str:
    """Return the start of the names that nvcc gives to a unit's files."""
    return os.path.splitext(unit)[0]


def _same_names(unit: str) -> str:
    """Return the option without which internal symbols would hold a hash of the unit's absolute path."""
    return f"--orig_src_path_name,{unit}"
