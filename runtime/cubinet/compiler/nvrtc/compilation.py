"""One compile by NVRTC: a job's translation unit in, and its image for one target out."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from ...base import CompileError, debug, digest, to_json
from ...model import Arch
from ...store import CompiledShard
from ..failure import Rejected
from ..job import Job
from ..nvcc.back_end import keep_assembly
from ..nvcc.ptx_version import labelled
from ..options.record import CompileOptions
from ..probes.assembly import Assembled
from ..probes.cubin import Cubin
from ..probes.layouts import KEEP_ALL_TYPES
from ..probes.ptx import Ptx
from ..probes.tables import ProbedKernels
from ..probes.unit import UNIT, LayoutQuestion, address, layouts_text, unit_text
from ..sources.unreported import assumed_misses
from ..toolchain import EPOCH, INSTALL_HINT
from . import precompiled
from .installs import Install, extra_for
from .library import COMPILATION_FAILED, NvrtcLibrary
from .options import nvrtc_options

_IMPLICIT_HEADERS = "--pre-include=cubinet_implicit.h"  # what nvcc includes by itself
_HEAD = "cubinet_head.h"  # the part of a unit that is precompiled
# The errors that `_IMPLICIT_HEADERS` may cure, such as: identifier "uint" is undefined.
_UNDECLARED = re.compile(r"is undefined|has no member|must be a class or namespace name|is not a template")
_OWN_INTEGERS = "-Dcubinet_OWN_INTEGERS"  # the stand-ins then declare int64_t as the source does
_REDECLARED_INTEGER = re.compile(r'invalid redeclaration of type name "u?int(64|ptr)_t"')
_LONG_LONG_INTEGER = re.compile(rb"long\s+long\s+(int\s+)?u?int(64|ptr)_t\b|\bu?int(64|ptr)_t\s*=[\w\s]*long\s+long")


class _Invocation(NamedTuple):
    """What one run of NVRTC is given."""

    unit: str
    options: list[str]
    expressions: list[str]  # the addresses of the kernels to instantiate


class _NvrtcOutput(NamedTuple):
    """What one run of NVRTC gives."""

    ptx: str
    cubin: bytes
    symbols: list[str]  # for each expression
    log: str


class Compilation:
    """Compiles a job whose snapshot is staged in `folder`, for `arch`.

    `fingerprint` is None unless the folder is a `precompiled.fixed_path`. Then it stands for this NVRTC and its headers
    in the keys of precompiled headers.
    """

    def __init__(
        self, install: Install, library: NvrtcLibrary, job: Job, arch: Arch, folder: str, fingerprint: str | None
    ) -> None:
        self._install = install
        self._library = library
        self._job = job
        self._arch = arch
        self._folder = folder
        self._fingerprint = fingerprint
        self._options = job.compile_options
        self._unit = unit_text(job.snapshot.mains, job.instances, pointers=False)
        self._needs_implicit_headers = False
        self._has_own_integers = False

    def run(self) -> CompiledShard:
        """Compile the kernels, learn the layouts of their parameters, and return the image. Raises `Rejected`."""
        with debug.phase(f"NVRTC, {self._arch}, {len(self._job.instances)} variants"):
            output = self._compile_kernels()
        parsed = Ptx(output.ptx)
        probed = ProbedKernels(self._job, parsed, output.symbols)
        warnings = probed.learn_layouts(self._describe_structs)

        if self._arch.ptx:
            wanted = None if self._options.debug else set(output.symbols)
            ptx = parsed.cleaned(wanted, lambda path: path.removeprefix(f"{self._folder}/"))
            if self._install.ptx_label:
                ptx = labelled(ptx, self._install.ptx_label)
            assembled = Assembled(ptx.encode() + b"\0", None, "")
        else:
            ptx = output.ptx
            assembled = Assembled(output.cubin, Cubin(output.cubin), output.log)
        keep_assembly(self._arch, ptx, assembled.cubin)

        least_driver = self._install.least_driver(self._arch)
        part = probed.image(self._arch, least_driver, assembled)
        # NVRTC cannot say which headers it read, so its fingerprint covers them all.
        misses = assumed_misses(self._job.snapshot, self._job.prelude(), self._install.include_dirs)
        return CompiledShard([part], [len(output.symbols)], least_driver, misses, warnings, probed.dtypes)

    def _compile_kernels(self) -> _NvrtcOutput:
        """Compile the unit, and if it uses names that it does not declare, again with nvcc's implicit headers.

        Those are not given at once, because they are slow, and clash with sources that declare the same names for
        NVRTC's sake. A source that declares its own `int64_t` for that reason also gets a second try.
        """
        expressions = [address(index, instance) for index, instance in enumerate(self._job.instances)]
        while True:
            options = self._command_line(self._options, self._arch)
            try:
                return self._compile(_Invocation(self._unit, options, expressions))
            except Rejected as error:
                if self._implicit_headers_may_cure(error):
                    self._needs_implicit_headers = True
                elif not self._has_own_integers and self._clashes_with_own_integers(error):
                    self._has_own_integers = True
                else:
                    raise

    def _clashes_with_own_integers(self, error: Rejected) -> bool:
        """Return whether a compile failed because the source declares a 64-bit integer as `long long`."""
        if not _REDECLARED_INTEGER.search(error.log):
            return False
        return any(map(_LONG_LONG_INTEGER.search, self._job.snapshot.contents().values()))

    def _implicit_headers_may_cure(self, error: Rejected) -> bool:
        """Return whether a compile without the implicit headers failed for want of a name."""
        return not self._needs_implicit_headers and bool(_UNDECLARED.search(error.log))

    def _describe_structs(self, questions: list[LayoutQuestion]) -> str:
        """Compile the unit again with debug information and no kernel, and return PTX that has the structs' layouts."""
        unit = layouts_text(self._unit, questions)
        if not self._options.debug:
            unit = "#undef __CUDACC_DEBUG__\n" + unit  # a struct may have other members under that macro
        options = self._command_line(self._options._replace(debug=True), self._arch.virtual)
        options.append(f"-Xcudafe={KEEP_ALL_TYPES}")
        return self._compile(_Invocation(unit, options, [])).ptx

    def _command_line(self, options: CompileOptions, arch: Arch) -> list[str]:
        """Return NVRTC's options for one run."""
        words = nvrtc_options(self._install, self._job, options, arch, self._folder)
        if self._needs_implicit_headers:
            words.insert(0, _IMPLICIT_HEADERS)  # before the user's own forced includes
        if self._has_own_integers:
            words.append(_OWN_INTEGERS)
        return words

    def _compile(self, invocation: _Invocation) -> _NvrtcOutput:
        """Run NVRTC with a precompiled header if that works, and else without."""
        output = None
        if self._fingerprint is not None:
            try:
                output = self._compile_with_precompiled_header(invocation)
            except Rejected as error:
                if self._implicit_headers_may_cure(error):  # the caller tries again in any case
                    raise
            except (CompileError, OSError):
                pass  # the header may be at fault, so only a plain compile has the last word
        return output or self._invoke(invocation, invocation.unit, invocation.options)

    def _compile_with_precompiled_header(self, invocation: _Invocation) -> _NvrtcOutput | None:
        """Run NVRTC so that it makes or uses a precompiled header. Return None if one is not worth making."""
        snapshot = self._job.snapshot
        head, rest = _split_off_head(invocation.unit, snapshot.mains[-1])
        key = digest(to_json([self._fingerprint, snapshot.digest, invocation.options, head]))
        header_options = precompiled.cache.options(key, self._folder)
        if not header_options:
            return None
        self._library.set_precompiled_heap(precompiled.HEAP_BYTES)
        head_path = Path(self._folder, _HEAD)
        head_path.write_bytes(os.fsencode(head))
        os.utime(head_path, (EPOCH, EPOCH))  # NVRTC refuses a precompiled header if a file's mtime has changed
        return self._invoke(invocation, rest, invocation.options + header_options, key)

    def _invoke(
        self, invocation: _Invocation, text: str, options: list[str], header_key: str | None = None
    ) -> _NvrtcOutput:
        """Run NVRTC once on `text`, which is the invocation's unit, or what follows its precompiled header."""
        with self._library.program(UNIT, text, invocation.expressions) as program:
            debug.log("cc", "nvrtc %s", " ".join(options))
            status = program.compile(options)
            log = program.log().replace(self._folder + "/", "")
            if header_key:
                precompiled.cache.record_compile(header_key, self._folder, log, program.made_precompiled_header())
            if status == COMPILATION_FAILED:
                raise Rejected.by_front_end(f"{log}\n{_limits(self._install)}", invocation.unit, self._job.instances)
            if status:
                raise CompileError(f"{self._install} failed with status {status}: {log.strip()}")
            symbols = [program.symbol(expression) for expression in invocation.expressions]
            return _NvrtcOutput(program.ptx(), program.cubin(), symbols, log)


def _split_off_head(unit: str, last_source: str) -> tuple[str, str]:
    """Return a header with all that precedes the variants, and a unit that includes it. Each line keeps its number."""
    before, include, variants = unit.partition(f'#include "{last_source}"\n')
    head = before + include
    next_line = head.count("\n") + 1
    return f'#line 1 "{UNIT}"\n{head}', f'#include "{_HEAD}"\n#pragma nv_hdrstop\n#line {next_line}\n{variants}'


def _limits(install: Install) -> str:
    """Return the notes that follow a compile's errors, which may be NVRTC's fault and not the code's."""
    notes = (
        f"note: compiled by {install}, which takes no host code and has only part of the standard library. "
        f"If nvcc takes this code, that is NVRTC's limit: {INSTALL_HINT}"
    )
    if install.lacking:
        notes += f"\nnote: this NVRTC lacks the toolkit's {' and '.join(install.lacking)} headers"
        if "cccl" in install.lacking:
            notes += " (cccl is CUB, Thrust and libcu++)"
        notes += f"; {extra_for(install.version[0])} has them"
    return notes
