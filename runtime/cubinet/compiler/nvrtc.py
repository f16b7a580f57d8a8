"""NVRTC, the JIT where there is no nvcc or no host compiler. Its images are bare cubins."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from ..base import CompileError, ToolchainError, debug
from ..model import Arch
from ..store import CompiledShard, LocalStore, Outside
from .assemble import keep_assembly
from .failure import Rejected
from .halving import compile_halving
from .layouts import KEEP_ALL_TYPES
from .options import split_options
from .protocol import Job, Stage
from .ptx import Ptx
from .tables import Assembled, Probed
from .toolchain import INSTALL_HINT, Fingerprint, Runner, toolkits
from .unit import INCLUDE, UNIT, Question, address, layouts_text, unit_text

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

_SYSTEM_HEADERS = INCLUDE / "nvrtc"

_found: dict[tuple[str, str], Nvrtc] = {}


class _Output(NamedTuple):
    ptx: str
    symbols: list[str]
    assembled: Assembled


class Nvrtc:
    """A `Compiler` in this process. `path` is the library, in the toolkit at `root`."""

    kind = "nvrtc"
    headers: str | None = None

    def __init__(self, store: LocalStore, root: str, path: str) -> None:
        self.path = path
        # NVRTC opens its builtins by name, which the loader cannot find in a wheel's folder.
        builtins = sorted(glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "libnvrtc-builtins.so.*")))[:1]
        try:
            self._library = [ctypes.CDLL(library) for library in (*builtins, path)][-1]
        except OSError as error:
            raise ToolchainError(f"cannot load NVRTC: {error}") from None
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
        self.version, self._least_driver = f"{major.value}.{minor.value}", major.value * 1000
        self._include_dirs = [p for name in ("include", "include/cccl") if os.path.isdir(p := os.path.join(root, name))]
        self._files = Fingerprint(
            store, [path, *builtins], self._include_dirs, sorted(map(str, _SYSTEM_HEADERS.iterdir()))
        )
        digests = self._files.digests
        self.fields = [
            ("nvrtc", f"{self.version} {digests['programs']}"),
            ("toolkit headers", digests["headers"]),
            ("system headers", digests["others"]),
        ]

    def __str__(self) -> str:
        return f"NVRTC {self.version}"

    @classmethod
    def find(cls, store: LocalStore) -> Nvrtc | None:
        """Prefers one that has CUB's headers beside it, which PyTorch's wheels leave out."""
        roots = [root for root, _ in toolkits()]
        for root in sorted(
            roots, key=lambda root: not any(os.path.isdir(f"{root}/include/{name}") for name in ("cccl", "cub"))
        ):
            for path in sorted(glob.glob(f"{glob.escape(root)}/lib*/libnvrtc.so.1[2-9]")):
                if not ((root, path) in _found and _found[root, path]._files.unchanged()):
                    _found[root, path] = cls(store, root, path)
                return _found[root, path]
        return None

    def _call(self, name: str, *args: object) -> None:
        if status := getattr(self._library, name)(*args):
            raise CompileError(f"{name} failed with NVRTC status {status}")

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        return []

    def require(self, arch: Arch) -> None:
        number = ctypes.c_int()
        self._call("nvrtcGetNumSupportedArchs", ctypes.byref(number))
        known = (ctypes.c_int * number.value)()
        self._call("nvrtcGetSupportedArchs", known)
        if arch.capability not in known:
            raise ToolchainError(f"{self} cannot compile for {arch}; it has {', '.join(f'sm_{n}' for n in known)}")

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        if job.instances[0].launcher:
            raise ToolchainError(f"a launcher has host code, which {self} cannot compile; {INSTALL_HINT}")
        if job.snapshot.linked:
            raise ToolchainError(f"the entry has files to link, which {self} cannot do; {INSTALL_HINT}")
        return compile_halving(self._compile_unit, job, archs)

    def _compile_unit(self, job: Job, archs: list[Arch]) -> list[CompiledShard]:
        [arch] = archs
        unit = unit_text(job.snapshot.mains, job.instances, pointers=False)
        expressions = [address(index, instance) for index, instance in enumerate(job.instances)]
        with self._staged(job) as folder:

            def describe_structs(questions: list[Question]) -> str:
                text = layouts_text(job.snapshot.mains, job.instances, questions, "-G" in job.compiler_options)
                return self._run(job._replace(mode="debug"), folder, text, arch.virtual, [], KEEP_ALL_TYPES).ptx

            with debug.phase(f"NVRTC, {arch}, {len(job.instances)} variants"):
                ptx, symbols, assembled = self._run(job, folder, unit, arch, expressions)
            probed = Probed(job, Ptx(ptx), symbols)
            warnings = probed.learn_layouts(describe_structs)
        keep_assembly(arch, ptx, assembled.cubin)
        part = probed.part(arch, self._least_driver, assembled)
        return [CompiledShard([part], [len(symbols)], self._least_driver, Outside((), ()), warnings, probed.dtypes)]

    def _run(self, job: Job, folder: str, unit: str, arch: Arch, expressions: list[str], *front_end: str) -> _Output:
        """Compiles `unit`, which instantiates the kernels whose addresses are the `expressions`."""
        with self._program(unit) as program:
            for expression in expressions:
                self._call("nvrtcAddNameExpression", program, os.fsencode(expression))
            options = [f"--gpu-architecture={arch}", *self._options(job, folder)]
            options += [f"-Xcudafe={option}" for option in front_end]
            debug.log("cc", "nvrtc %s", " ".join(options))
            argv = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
            status = self._library.nvrtcCompileProgram(program, len(options), argv)
            log = self._output(program, "ProgramLog").rstrip(b"\0").decode("utf-8", "replace").replace(folder + "/", "")
            if status == _COMPILATION_FAILED:
                log += f"\nnote: compiled by {self}, which takes no host code and has few system headers"
                raise Rejected.by_front_end(log, unit, job.instances)
            if status:
                raise CompileError(f"{self} failed with status {status}: {log.strip()}")
            symbols = []
            for expression in expressions:
                symbol = ctypes.c_char_p()
                self._call("nvrtcGetLoweredName", program, os.fsencode(expression), ctypes.byref(symbol))
                symbols.append((symbol.value or b"").decode())
            ptx = self._output(program, "PTX").rstrip(b"\0").decode("utf-8", "replace")
            cubin = self._output(program, "CUBIN")
        return _Output(ptx, symbols, Assembled(cubin, cubin, log))

    def _options(self, job: Job, folder: str) -> list[str]:
        own = [
            f"--{_SHARED_OPTIONS[name]}{'=' if value else ''}{part}"
            for name, value, _ in split_options(job.compiler_options)
            if name in _SHARED_OPTIONS
            for part in value.split(",")
        ]
        if job.snapshot.folders_of("quote"):
            raise CompileError(f"{self} has no -iquote; install nvcc, or give the folder with -I")
        plain, system, after = (
            [os.path.join(folder, name) for name in job.snapshot.folders_of(kind)]
            for kind in ("plain", "system", "after")
        )
        forced = [one.name for one in sorted(job.snapshot.forced, key=lambda one: not one.early)]
        path = [*plain, *self._include_dirs[:1], *system, *self._include_dirs[1:], f"{folder}/system", *after, folder]
        return [
            *own,
            "--device-as-default-execution-space",
            "--device-int128",
            "--ptxas-options=-v",
            *(f"-D{name}={value}" for name, value in job.defines),
            *(f"-I{one}" for one in path),
            *(f"--pre-include={f'{folder}/{name}' if name in job.snapshot.files else name}" for name in forced),
        ]

    @contextlib.contextmanager
    def _staged(self, job: Job) -> Iterator[str]:
        try:
            with tempfile.TemporaryDirectory(prefix="cubinet-") as folder:
                job.snapshot.stage(folder)
                os.symlink(_SYSTEM_HEADERS, os.path.join(folder, "system"))
                yield folder
        except OSError as error:
            raise CompileError(f"cannot use the temporary folder (set TMPDIR to move it): {error}") from None

    @contextlib.contextmanager
    def _program(self, unit: str) -> Iterator[ctypes.c_void_p]:
        program = ctypes.c_void_p()
        self._call("nvrtcCreateProgram", ctypes.byref(program), os.fsencode(unit), UNIT.encode(), 0, None, None)
        try:
            yield program
        finally:
            self._call("nvrtcDestroyProgram", ctypes.byref(program))

    def _output(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self._call(f"nvrtcGet{what}", program, buffer)
        return buffer.raw
