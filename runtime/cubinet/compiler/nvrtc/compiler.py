"""NVRTC, the JIT where there is no nvcc or no host compiler. Its images are bare cubins, or bare PTX."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...base import CompileError, ToolchainError, debug, digest, file_digest, to_json
from ...model import Arch, cuda_version
from ...store import CompiledShard, LocalStore, SystemHeaders
from ..failure import Rejected
from ..halving import compile_halving
from ..job import Job, Stage
from ..nvcc.back_end import keep_assembly
from ..probes.assembly import Assembled
from ..probes.layouts import KEEP_ALL_TYPES
from ..probes.ptx import Ptx
from ..probes.tables import Probed
from ..probes.unit import UNIT, LayoutQuestion, address, layouts_text, unit_text
from ..sources.includes import includes
from ..sources.snapshot import Snapshot
from ..toolchain import EPOCH, INSTALL_HINT, Fingerprint, Runner, work_folder
from .installs import OLDEST, SYSTEM_HEADERS, Install, installs
from .precompiled import HEAP_BYTES, SINCE, Precompiled, fixed_path

_COMPILATION_FAILED = 6
# The options that NVRTC shares with nvcc, by NVRTC's name. It knows nothing of the others.
_SHARED_OPTIONS = {
    **{name: name for name in ("std", "maxrregcount", "use_fast_math", "ftz", "prec-div", "prec-sqrt", "fmad")},
    **{name: name for name in ("restrict", "extra-device-vectorization", "dopt", "diag-suppress", "diag-error")},
    **{name: name for name in ("diag-warn", "disable-warnings", "undefine-macro", "ptxas-options")},
    "G": "device-debug",
    "lineinfo": "generate-line-info",
    "w": "disable-warnings",
    "U": "undefine-macro",
    "Xptxas": "ptxas-options",
}

_STAND_INS = Path(__file__).with_name("include")
_IMPLICIT = "--pre-include=cubinet_implicit.h"
_HEAD = "cubinet_head.h"
_CCCL_VERSION = "cuda/std/__cccl/version.h"
_UNDECLARED = re.compile(r"is undefined|has no member|must be a class or namespace name|is not a template")

_found: dict[Install, Nvrtc] = {}


class _Output(NamedTuple):
    ptx: str
    symbols: list[str]
    assembled: Assembled


class _Folder(NamedTuple):
    """A staged snapshot."""

    path: str
    precompiles: bool


class Nvrtc:
    """A `Compiler` in this process."""

    kind = "nvrtc"
    headers: str | None = None

    def __init__(self, store: LocalStore, install: Install) -> None:
        self.path, self.lacking, self._install = install.path, install.lacking, install
        # NVRTC opens its builtins by name, which the loader cannot find in a wheel's folder.
        libraries = [install.builtins, install.path]
        try:
            self._library = list(map(ctypes.CDLL, libraries))[-1]
        except OSError as error:
            raise ToolchainError(f"cannot load {install}: {error}") from None
        self.version = "{}.{}".format(*install.version)
        stand_ins = sorted(str(path) for path in _STAND_INS.rglob("*") if path.is_file())
        self._files = Fingerprint(store, libraries, list(install.include_dirs), stand_ins)
        digests = self._files.digests
        self.fields = [
            ("nvrtc", f"{self.version} {digests['programs']}"),
            ("toolkit headers", digests["headers"]),
            ("system headers", digests["others"]),
        ]

    def __str__(self) -> str:
        return f"NVRTC {self.version}"

    @classmethod
    def find(cls, store: LocalStore, gpu: int | None = None, driver_version: int | None = None) -> Nvrtc:
        """The first whose code the driver can run, by preference one that knows the GPU. Raises `ToolchainError`."""
        reasons, usable = [], []
        for install in installs():
            if install.version < OLDEST:
                reasons.append(f"{install} is older than {OLDEST[0]}.{OLDEST[1]}, the oldest that cubinet supports")
            elif driver_version and driver_version < install.version[0] * 1000:
                reasons.append(
                    f"{install} is too new for this driver, which is for CUDA {cuda_version(driver_version)}"
                )
            else:
                try:
                    if not (install in _found and _found[install]._files.unchanged()):
                        _found[install] = cls(store, install)
                except ToolchainError as error:
                    reasons.append(str(error))
                    continue
                if gpu is None or gpu in _found[install].capabilities():
                    return _found[install]
                usable.append(_found[install])
        if usable:
            return max(usable, key=lambda one: max((n for n in one.capabilities() if n < (gpu or 0)), default=0))
        old_driver = bool(driver_version and driver_version < 13000)
        found = "; ".join(dict.fromkeys(reasons)) or "found no NVRTC"
        raise ToolchainError(f"{found}; for JIT alone, {_packages(old_driver)} is enough")

    def _call(self, name: str, *args: object) -> None:
        if status := getattr(self._library, name)(*args):
            raise CompileError(f"{name} failed with NVRTC status {status}")

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        return []

    def capabilities(self) -> list[int]:
        """The GPUs that it knows."""
        number = ctypes.c_int()
        self._call("nvrtcGetNumSupportedArchs", ctypes.byref(number))
        known = (ctypes.c_int * number.value)()
        self._call("nvrtcGetSupportedArchs", known)
        return list(known)

    def least_driver(self, arch: Arch) -> int:
        """Machine code runs on any driver of its major version; PTX needs one as new as its toolkit."""
        major, minor = self._install.version
        return major * 1000 + minor * 10 * arch.ptx

    def require(self, arch: Arch) -> None:
        if arch.suffix == "f" and self._install.version < (12, 9):
            raise ToolchainError(f"{self} cannot compile for {arch}; families' targets came with 12.9")
        if arch.capability not in (known := self.capabilities()):
            raise ToolchainError(f"{self} cannot compile for {arch}; it has {', '.join(f'sm_{n}' for n in known)}")

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        if "host" in job.stages:
            raise ToolchainError(
                f"a launcher has host code, which {self} cannot compile. That is NVRTC's limit; {INSTALL_HINT}"
            )
        if job.snapshot.linked:
            raise ToolchainError(f"the entry has files to link, which {self} cannot do; {INSTALL_HINT}")
        return compile_halving(self._compile_unit, job, archs)

    def _compile_unit(self, job: Job, archs: list[Arch]) -> list[CompiledShard]:
        [arch] = archs
        unit = unit_text(job.snapshot.mains, job.instances, pointers=False)
        expressions = [address(index, instance) for index, instance in enumerate(job.instances)]
        extra: list[str] = []
        with self._staged(job) as folder:

            def describe_structs(questions: list[LayoutQuestion]) -> str:
                text = "#undef __CUDACC_DEBUG__\n" * (not job.compile_options.debug) + layouts_text(unit, questions)
                options = [*extra, f"-Xcudafe={KEEP_ALL_TYPES}"]
                return self._run(job._replace(mode="debug"), folder, text, arch.virtual, [], options).ptx

            with debug.phase(f"NVRTC, {arch}, {len(job.instances)} variants"):
                try:
                    ptx, symbols, assembled = self._run(job, folder, unit, arch, expressions, extra)
                except Rejected as error:
                    # What nvcc includes by itself is given only to a source that lacks something, because it is
                    # slow, and clashes with sources that declare the same names for NVRTC's sake.
                    if not _UNDECLARED.search(error.log):
                        raise
                    extra.append(_IMPLICIT)
                    ptx, symbols, assembled = self._run(job, folder, unit, arch, expressions, extra)
            probed = Probed(job, parsed := Ptx(ptx), symbols)
            warnings = probed.learn_layouts(describe_structs)
            if arch.ptx:
                wanted = None if job.compile_options.debug else set(symbols)
                ptx = parsed.cleaned(wanted, lambda path: path.removeprefix(f"{folder.path}/"))
                assembled = Assembled(ptx.encode() + b"\0", None, "")
        keep_assembly(arch, ptx, assembled.cubin)
        part = probed.part(arch, least_driver := self.least_driver(arch), assembled)
        return [CompiledShard([part], [len(symbols)], least_driver, SystemHeaders((), ()), warnings, probed.dtypes)]

    def _run(
        self, job: Job, folder: _Folder, unit: str, arch: Arch, expressions: list[str], extra: list[str]
    ) -> _Output:
        """Compiles `unit`, which instantiates the kernels whose addresses are the `expressions`."""
        options = [f"--gpu-architecture={arch}", *self._options(job, folder.path, arch, extra)]

        def translate(text: str, header: Precompiled | None) -> _Output:
            with self._program(text, expressions) as program:
                words = [*options, *(header.options if header else ())]
                debug.log("cc", "nvrtc %s", " ".join(words))
                argv = (ctypes.c_char_p * len(words))(*map(os.fsencode, words))
                status = self._library.nvrtcCompileProgram(program, len(words), argv)
                log = self._text(program, "ProgramLog").replace(folder.path + "/", "")
                if header:
                    header.settle(log, created=not self._library.nvrtcGetPCHCreateStatus(program))
                if status == _COMPILATION_FAILED:
                    raise Rejected.by_front_end(f"{log}\n{self._note()}", unit, job.instances)
                if status:
                    raise CompileError(f"{self} failed with status {status}: {log.strip()}")
                cubin, symbols = self._output(program, "CUBIN"), [self._symbol(program, one) for one in expressions]
                return _Output(self._text(program, "PTX"), symbols, Assembled(cubin, cubin, log))

        if folder.precompiles:
            head, rest = _split(unit, job.snapshot.mains[-1])
            header = Precompiled(digest(to_json([self.fields, job.snapshot.digest, options, head])), folder.path)
            try:
                if header.options:
                    _widen_heap(self.path)
                    Path(folder.path, _HEAD).write_bytes(os.fsencode(head))
                    os.utime(f"{folder.path}/{_HEAD}", (EPOCH, EPOCH))
                    return translate(rest, header)
            except (Rejected, CompileError, OSError) as error:  # only a plain compile has the last word
                if isinstance(error, Rejected) and _IMPLICIT not in extra and _UNDECLARED.search(error.log):
                    raise
        return translate(unit, None)

    def _note(self) -> str:
        note = (
            f"note: compiled by {self}, which takes no host code and has only part of the standard library. "
            f"If nvcc takes this code, that is NVRTC's limit: {INSTALL_HINT}"
        )
        if self.lacking:
            note += (
                f"\nnote: this NVRTC lacks the toolkit's {' and '.join(self.lacking)} headers"
                f"{' (cccl is CUB, Thrust and libcu++)' * ('cccl' in self.lacking)}; "
                f"{_packages(self._install.version < (13, 0))} has them"
            )
        return note

    def _options(self, job: Job, folder: str, arch: Arch, extra: list[str]) -> list[str]:
        own = [
            f"--{_SHARED_OPTIONS[name]}{'=' if value else ''}{part}"
            for name, value, _ in job.compile_options.flags
            if name in _SHARED_OPTIONS
            for part in value.split(",")
        ]
        if name := _quoted_only(job.snapshot):
            raise CompileError(
                f"{self} searches -iquote folders for <{name}> too. That is NVRTC's limit; {INSTALL_HINT}"
            )
        quote, plain, system, after = (
            [os.path.join(folder, name) for name in job.snapshot.folders_of(kind)]
            for kind in ("quote", "plain", "system", "after")
        )
        forced = [one.name for one in sorted(job.snapshot.forced, key=lambda one: not one.early)]
        # As under nvcc, the user's system folders follow the toolkit's headers, unless those are the system's too.
        toolkit = self._install.include_dirs
        early = [one for one in toolkit if one != SYSTEM_HEADERS and os.path.basename(one) != "cccl"]
        late = [one for one in toolkit if one not in early]
        path = [*quote, *plain, *early, *system, f"{folder}/system", *late, *after, f"{folder}/system/lacking", folder]
        version = self._install.version
        return [
            *own,
            "--device-as-default-execution-space",
            "--device-int128",
            "--diag-suppress=47",  # libcu++ and the stand-ins spell some macros in two ways
            *["--device-float128"] * (version >= (12, 8) and arch.capability >= 100),
            # With its cache it would call cuInit, which breaks a later fork, and a hit has no report from ptxas.
            *["--no-cache"] * (version >= (12, 9)),
            *["-D_CG_LIMIT_INCLUDED_DEPENDENCIES"] * ("cccl" in self.lacking),  # cooperative groups without libcu++
            *["-Dcubinet_OTHER_CCCL"] * self._has_other_cccl(job.snapshot),
            "--ptxas-options=-v",
            *extra,
            *(f"-D{name}={value}" for name, value in job.defines),
            *(f"-I{one}" for one in path),
            *(f"--pre-include={f'{folder}/{name}' if name in job.snapshot.files else name}" for name in forced),
        ]

    def _has_other_cccl(self, snapshot: Snapshot) -> bool:
        """Whether a snapshot has part of a libcu++ that the toolkit's cannot complete."""
        toolkit = [os.path.join(folder, _CCCL_VERSION) for folder in self._install.include_dirs]
        same = list(map(file_digest, filter(os.path.isfile, toolkit)))[:1]
        own = (snapshot.files.get(f"{folder}/{_CCCL_VERSION}") for folder in snapshot.include_dirs)
        return any(file and file.digest not in same for file in own)

    @contextlib.contextmanager
    def _staged(self, job: Job) -> Iterator[_Folder]:
        try:
            with work_folder() as folder:
                job.snapshot.stage(folder)
                os.symlink(_STAND_INS, os.path.join(folder, "system"))
                if self._install.version >= SINCE and _may_recur(job):
                    with fixed_path(folder) as path:
                        yield _Folder(path or folder, bool(path))
                else:
                    yield _Folder(folder, False)
        except OSError as error:
            raise CompileError(f"cannot use the temporary folder (set TMPDIR to move it): {error}") from None

    @contextlib.contextmanager
    def _program(self, unit: str, expressions: list[str]) -> Iterator[ctypes.c_void_p]:
        program = ctypes.c_void_p()
        self._call("nvrtcCreateProgram", ctypes.byref(program), os.fsencode(unit), UNIT.encode(), 0, None, None)
        try:
            for expression in expressions:
                self._call("nvrtcAddNameExpression", program, os.fsencode(expression))
            yield program
        finally:
            self._call("nvrtcDestroyProgram", ctypes.byref(program))

    def _output(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self._call(f"nvrtcGet{what}", program, buffer)
        return buffer.raw

    def _text(self, program: ctypes.c_void_p, what: str) -> str:
        return self._output(program, what).rstrip(b"\0").decode("utf-8", "replace")

    def _symbol(self, program: ctypes.c_void_p, expression: str) -> str:
        symbol = ctypes.c_char_p()
        self._call("nvrtcGetLoweredName", program, os.fsencode(expression), ctypes.byref(symbol))
        return (symbol.value or b"").decode()


def _may_recur(job: Job) -> bool:
    """Whether a precompiled header could pay: there may be other variants, and there are headers to parse."""
    has_headers = bool(job.snapshot.forced) or any(any(includes(text)) for text in job.snapshot.contents().values())
    return has_headers and any("<" in instance.expression for instance in job.instances)


def _split(unit: str, last_source: str) -> tuple[str, str]:
    """A header with all that precedes the variants, and a unit that includes it. Each line keeps its number."""
    before, include, rest = unit.partition(f'#include "{last_source}"\n')
    lines = (before + include).count("\n")
    return f'#line 1 "{UNIT}"\n{before}{include}', f'#include "{_HEAD}"\n#pragma nv_hdrstop\n#line {lines + 1}\n{rest}'


@functools.cache
def _widen_heap(library: str) -> None:
    """Once, since that voids the headers made so far."""
    ctypes.CDLL(library).nvrtcSetPCHHeapSize(ctypes.c_size_t(HEAP_BYTES))


def _packages(cuda_12: bool) -> str:
    """What gives NVRTC and all its headers."""
    return f"cubinet's '{'nvrtc-cu12' if cuda_12 else 'nvrtc'}' extra"


def _quoted_only(snapshot: Snapshot) -> str | None:
    """A header in an -iquote folder that some `#include <...>` names, and that nvcc would look for elsewhere."""
    folders = snapshot.folders_of("quote")
    for text in snapshot.contents().values() if folders else ():
        for name, quoted, _, _ in includes(text):
            if not quoted and any(f"{folder}/{name}" in snapshot.files for folder in folders):
                return name
    return None
