"""Compiles one unit of a host library by nvcc's own steps, each of which is run only where it is needed.

    for each target      preprocess, cicc                the unit's PTX, and for one target its launch stubs
    once for them all    preprocess, cudafe++, g++ -c    its object file, with the stubs of one target

That is all the work of `nvcc -c` too, but for the fatbin, which the object does without.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...base import digest
from ...model import Arch
from ..failure import Rejected
from ..nvcc.audit import audit
from ..nvcc.front_end import DEPFILE, rejection, source_options
from ..nvcc.preprocessed import digest_preprocessed
from ..probes.unit import DEFINES, UNIT
from ..toolchain import RefusedCommand, Steps, Workspace, gencode
from .cache import Preprocessed, StepCache, StepOutput
from .flags import code_options, keeping_variables
from .job import HostJob
from .runtime_object import RUNTIME_FOLDER

# Line markers with no flags. The flag 3 makes what follows a system header, which warning options spare.
_ANY_MARKER = re.compile(r'(?m)^(# \d+ ".*")$')
_GENERATED_MARKER = re.compile(r'(?m)^(# \d+ "cubinet_(?:unit|linked\d+)\.cu")$')
_MARKED_PLACE = re.compile(rb'(?m)^# (?P<line>\d+) "(?P<file>.*)".*\n')
# In the string of an `asm`, these have the assembler read a file.
_ASSEMBLER_INCLUDE = re.compile(rb'\.inc(?:bin\b(?=[^\n;]*")|lude(?=\s+\\"))')
# As in `#pragma pack(push, WIDTH)`. clang expands such a macro when it compiles, but not when it only preprocesses.
_PACK_BY_MACRO = re.compile(rb"#pragma pack.*?\b(?!push\b|pop\b)[A-Za-z_]")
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

    def device_text(self, unit: str, virtual: Arch) -> Preprocessed:
        """Return a unit's device side as the preprocessor leaves it. This thread may have it already."""
        steps = self._device_steps(unit, virtual)
        command = steps.with_option("-E")
        texts = self._cache.recent.under((self._job.snapshot.digest, self._work.read(DEFINES), str(virtual)))
        question = (self._work.read(unit), *command)
        if question not in texts:
            texts[question] = self._preprocess(steps, command, unit)
        self._work.inputs_read_since = min(self._work.inputs_read_since, texts[question].started)
        return texts[question]

    def device_code(self, unit: str, virtual: Arch) -> CompiledUnit:
        """Translate a unit to PTX. Its output also has the launch stubs, if anything will read them."""
        stem = _stem(unit)
        steps = self._device_steps(unit, virtual)
        preprocessed = self.device_text(unit, virtual)
        key = self._key(unit, preprocessed, [("device", str(virtual))])
        has_stubs = self._needs_stubs(virtual) or self._cache.may_have(key)
        if not has_stubs:
            key = self._cache.key("without stubs", [("step", key)])

        def translate() -> StepOutput:
            self._output_of(steps.with_option("-E")).write_bytes(preprocessed.text)
            cicc, *arguments = steps.of_program("cicc")
            if has_stubs:
                # cicc writes stubs only along with the device code as C, which is of no use here and can be very large.
                arguments += ["--stub_file_name", f"{stem}.cudafe1.stub.c"]
                arguments += ["--gen_c_file_name", f"{stem}.c", "--gen_device_file_name", f"{stem}.gpu"]
            warnings = self._run(steps, [cicc, *arguments], unit)
            stub = self._work.read(f"{stem}.cudafe1.stub.c") if has_stubs else ""
            return StepOutput((self._work.folder / "front.ptx").read_bytes(), stub, warnings)

        return self._compile(key, preprocessed, translate)

    def _needs_stubs(self, virtual: Arch) -> bool:
        """Return whether a target's stubs are read. The library has the lead's, and several units are judged by all."""
        library = self._job.library
        return library is None or virtual == library.lead or bool(self._job.device_files)

    def _device_steps(self, unit: str, virtual: Arch) -> Steps:
        return self._steps("-ptx", unit, virtual, "-Xcicc", _same_names(unit), "-o", "front.ptx")

    def host_code(self, unit: str, virtual: Arch, stub: str) -> CompiledUnit:
        """Compile the host side of a CUDA unit, with the launch stubs that `device_code` gave for `virtual`."""
        stem = _stem(unit)
        words = code_options(self._work.toolchain, describes_types=unit == UNIT)
        words.append(f"-I{RUNTIME_FOLDER}/stubs")  # our headers for the stubs come before the toolkit's
        if self._options.per_thread_stream or "CUDA_API_PER_THREAD_DEFAULT_STREAM" in dict(self._job.defines):
            words.append("-Dcubinet_per_thread")  # the stubs are told of neither
        steps = self._steps("-c", unit, virtual, "-Xcompiler", ",".join(words), "-Xcudafe", _same_names(unit))

        def compile_object() -> StepOutput:
            warnings = self._run(steps, steps.of_program("cudafe++"), unit)
            self._work.write(f"{stem}.cudafe1.stub.c", "#pragma GCC system_header\n" + _ANY_MARKER.sub(r"\1 3", stub))
            self._work.write(f"{stem}.fatbin.c", _FATBIN_HEADER + _NO_FATBIN)
            lowered = f"{stem}.cudafe1.cpp"
            self._work.write(lowered, self._ready_to_compile(self._work.read(lowered)))
            warnings += self._run(steps, steps.with_option("-c"), unit)
            # The stubs include headers that the preprocessor's step has not seen. The large file includes only them.
            stub_headers = self._work.read(DEPFILE).replace(lowered, "")
            system_headers = audit(self._work, self._job.snapshot, [stub_headers])
            return StepOutput(self._object(stem), warnings=warnings, system_headers=system_headers)

        preprocessed = self._preprocess(steps, steps.with_option("-E"), unit)
        _refuse_assembler_includes(preprocessed.text)
        return self._compile(self._key(unit, preprocessed, [("stub", stub)]), preprocessed, compile_object)

    def _ready_to_compile(self, lowered: str) -> str:
        """Return what cudafe++ made of a unit, as the host compiler is to get it.

        The project's defines have done their work, and must not do it again where a source has undefined one.
        """
        names = [name.partition("(")[0] for name, _ in self._job.defines]
        undefines = "".join(f"#undef {name}\n" for name in names)
        return undefines + keeping_variables(self._work.toolchain, _GENERATED_MARKER.sub(r"\1 3", lowered))

    def plain_host_code(self, unit: str, virtual: Arch) -> CompiledUnit:
        """Compile a `.cpp` unit, which only the host compiler sees."""
        steps = self._steps("-c", unit, virtual, "-Xcompiler", ",".join(code_options(self._work.toolchain)))
        compile_command = steps.with_option("-c")

        def compile_object() -> StepOutput:
            warnings = self._run(steps, compile_command, unit)
            return StepOutput(self._object(_stem(unit)), warnings=warnings)

        preprocessed = self._preprocess(steps, _only_preprocessing(compile_command, unit), unit)
        _refuse_assembler_includes(preprocessed.text)
        fields = []
        if _PACK_BY_MACRO.search(preprocessed.text):
            fields = [("snapshot", self._job.snapshot.digest), ("defines", repr(self._job.defines))]
        return self._compile(self._key(unit, preprocessed, fields), preprocessed, compile_object)

    def preprocessed(self, unit: str, virtual: Arch) -> bytes:
        """Return a unit's host side as the preprocessor leaves it."""
        steps = self._steps("-c", unit, virtual)
        is_cuda = unit.endswith(".cu")
        command = steps.with_option("-E") if is_cuda else _only_preprocessing(steps.with_option("-c"), unit)
        self._run(steps, command, unit)
        return self._output_of(command).read_bytes()

    def _steps(self, action: str, unit: str, virtual: Arch, *arguments: str) -> Steps:
        """Ask nvcc for its steps. Without --keep, the names of their files would hold a process id."""
        # Host code is optimised, unless the user gives a level, which comes later and wins.
        level = ["-Xcompiler", "-O2"] if action == "-c" else []
        target = [] if virtual.is_host else ["-gencode", gencode(virtual)]
        common = ["--keep", *target, *level, *source_options(self._job, self._options)]
        try:
            return self._cache.steps(self._work, action, *common, *arguments, unit)
        except RefusedCommand as error:
            raise Rejected(str(error), general=True) from None

    def _preprocess(self, steps: Steps, command: list[str], unit: str) -> Preprocessed:
        """Run the preprocessor's step."""
        started = (self._work.folder / UNIT).stat().st_ctime
        warnings = steps.warnings + self._run(steps, command, unit)
        return Preprocessed(self._output_of(command).read_bytes(), self._work.read(DEPFILE), warnings, started)

    def _key(self, unit: str, preprocessed: Preprocessed, fields: list[tuple[str, str]]) -> str:
        """Return the key of the step that compiles a text, and takes these `fields` beside it."""
        text = preprocessed.text
        significant = digest(text) if self._options.has_line_table else digest_preprocessed([text])
        options = " ".join(self._options.nvcc_words)
        return self._cache.key(unit, [("options", options), ("text", significant), *fields])

    def _compile(self, key: str, preprocessed: Preprocessed, run_step: Callable[[], StepOutput]) -> CompiledUnit:
        """Call `run_step`, unless the cache has its output under `key`."""
        exact = digest(preprocessed.text)
        output = self._cache.obtain(key, self._work.runner, lambda: run_step()._replace(source=exact))
        warnings = preprocessed.warnings
        if output.source == exact:  # else lines have moved since, and the warnings would point to the wrong ones
            warnings += output.warnings
        return CompiledUnit(key, output, preprocessed.text, preprocessed.depfile, warnings)

    def _run(self, steps: Steps, command: list[str], unit: str) -> str:
        """Run one step, and return its warnings."""
        status, log = steps.run(command)
        if status:
            raise rejection(self._work, self._job, unit, log)
        return log

    def _output_of(self, command: list[str]) -> Path:
        return self._work.folder / command[command.index("-o") + 1]

    def _object(self, stem: str) -> bytes:
        return (self._work.folder / f"{stem}.o").read_bytes()


def _refuse_assembler_includes(text: bytes) -> None:
    """Raise `Rejected` if preprocessed host code has the assembler read a file, since no key would cover that."""
    directive = _ASSEMBLER_INCLUDE.search(text)
    if not directive:
        return
    *_, marker = _MARKED_PLACE.finditer(text, 0, directive.start())
    line = int(marker["line"]) + text.count(b"\n", marker.end(), directive.start())
    raise Rejected(
        f"{os.fsdecode(marker['file'])}:{line}: error: {directive[0].decode()} has the assembler read a file, and "
        "cubinet would not notice an edit to it; put the file's content in a header, or pass it from Python",
        general=True,
    )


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
