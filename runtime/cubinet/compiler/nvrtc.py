"""NVRTC, the JIT where there is no nvcc or no host compiler. Its images are bare cubins."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import re
import tempfile
from collections.abc import Iterator

from .. import _debug, _record
from .._arch import Arch
from .._errors import CompileError, ToolchainError
from .._product import Outside, Product
from .._store import Store
from .failure import Rejected
from .fingerprint import toolchain_digests
from .nvcc import MODE_OPTIONS, keep_assembly
from .ptx import Ptx
from .shards import Job
from .tables import Probed
from .toolchain import toolkits
from .unit import UNIT, address, unit_text

_COMPILATION_FAILED = 6
_RENAMED = {"-fmad": "--fmad", "-use_fast_math": "--use_fast_math", "-restrict": "--restrict"}
# Options that only mean something to nvcc's driver or its host compiler.
_NVCC_ONLY = re.compile(
    r"--?(O\d?|optimize|g|debug|(expt-)?(extended-lambda|relaxed-constexpr)|X(?!ptxas)\w+|compiler-options|"
    r"W[\w-]+|compress-mode|default-stream|res-usage|resource-usage|allow-unsupported-compiler|lineinfo)"
)

# NVRTC has no system headers. These stand in for the ones that device code includes most.
_INTEGERS = {"int8_t": "char", "int16_t": "short", "int32_t": "int", "int64_t": "long", "intptr_t": "long"}
_STDINT = "".join(
    f"typedef {sign} {base} {prefix}{name}; namespace std {{ using ::{prefix}{name}; }}\n"
    for name, base in _INTEGERS.items()
    for prefix, sign in (("", "signed"), ("u", "unsigned"))
)
_SYSTEM_HEADERS = {
    **dict.fromkeys(("stdint.h", "cstdint"), _STDINT),
    **dict.fromkeys(("stddef.h", "cstddef"), "namespace std { using ::size_t; using ::ptrdiff_t; }\n"),
    **dict.fromkeys(("math.h", "cmath", "stdio.h", "cstdio", "assert.h", "cassert"), ""),
}


class Nvrtc:
    def __init__(self, store: Store, root: str, path: str) -> None:
        self.path = path
        # NVRTC opens its builtins by name, which the loader cannot find in a wheel's folder.
        builtins = sorted(glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "libnvrtc-builtins.so.*")))[:1]
        try:
            self._library = [ctypes.CDLL(library) for library in (*builtins, path)][-1]
        except OSError as error:
            raise ToolchainError(f"cannot load NVRTC: {error}") from None
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
        self.version, self._driver = f"{major.value}.{minor.value}", major.value * 1000
        self._include_dirs = [p for name in ("include", "include/cccl") if os.path.isdir(p := os.path.join(root, name))]
        digests = toolchain_digests(store, [path, *builtins], self._include_dirs, [])
        self.fields = [("nvrtc", f"{self.version} {digests['programs']}"), ("toolkit headers", digests["headers"])]
        self.fingerprint = "nvrtc " + _record.key("toolchain 1", self.fields)

    def __str__(self) -> str:
        return f"NVRTC {self.version}"

    @classmethod
    def find(cls, store: Store) -> Nvrtc | None:
        """Prefers one that has CUB's headers beside it, which PyTorch's wheels leave out."""
        roots = [root for root, _ in toolkits()]
        for root in sorted(
            roots, key=lambda root: not any(os.path.isdir(f"{root}/include/{name}") for name in ("cccl", "cub"))
        ):
            for path in sorted(glob.glob(f"{glob.escape(root)}/lib*/libnvrtc.so.1[2-9]")):
                return cls(store, root, path)
        return None

    def _call(self, name: str, *args: object) -> None:
        if status := getattr(self._library, name)(*args):
            raise CompileError(f"{name} failed with NVRTC status {status}")

    def require(self, arch: Arch) -> None:
        number = ctypes.c_int()
        self._call("nvrtcGetNumSupportedArchs", ctypes.byref(number))
        known = (ctypes.c_int * number.value)()
        self._call("nvrtcGetSupportedArchs", known)
        if arch.capability not in known:
            raise ToolchainError(f"{self} cannot compile for {arch}; it has {', '.join(f'sm_{n}' for n in known)}")

    def compile_unit(self, job: Job, archs: list[Arch]) -> list[Product]:
        [arch] = archs
        unit = unit_text(job.snapshot.main, job.instances, pointers=False)
        expressions = [os.fsencode(address(index, instance)) for index, instance in enumerate(job.instances)]
        with self._staged(job) as folder, self._program(unit) as program:
            for expression in expressions:
                self._call("nvrtcAddNameExpression", program, expression)
            options = [f"--gpu-architecture={arch}", *self._options(job, folder)]
            _debug.log("cc", "nvrtc %s", " ".join(options))
            argv = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
            with _debug.phase(f"NVRTC, {arch}, {len(job.instances)} variants"):
                status = self._library.nvrtcCompileProgram(program, len(options), argv)
            log = self._output(program, "ProgramLog").rstrip(b"\0").decode("utf-8", "replace").replace(folder + "/", "")
            if status == _COMPILATION_FAILED:
                log += f"\nnote: compiled by {self}, which has no system headers, because nvcc cannot be used here"
                raise Rejected.by_front_end(log, unit, job.instances)
            if status:
                raise CompileError(f"{self} failed with status {status}: {log.strip()}")
            symbols = []
            for expression in expressions:
                symbol = ctypes.c_char_p()
                self._call("nvrtcGetLoweredName", program, expression, ctypes.byref(symbol))
                symbols.append((symbol.value or b"").decode())
            ptx, cubin = self._output(program, "PTX").rstrip(b"\0"), self._output(program, "CUBIN")
        keep_assembly(arch, ptx, cubin)
        probed = Probed(job, Ptx(ptx.decode("utf-8", "replace")), symbols)
        return [Product([probed.part(arch, self._driver, cubin, cubin, log)], self._driver, Outside((), ()), "")]

    def _options(self, job: Job, folder: str) -> list[str]:
        joined: list[str] = []
        for word in job.options:  # NVRTC takes no value as a word of its own
            if word.startswith("-") and not (joined and re.fullmatch(r"-X\w+|--\w+-options", joined[-1])):
                joined.append(word)
            elif joined:
                joined[-1] += f"={word}"
        own = []
        for name, equals, value in (option.partition("=") for option in joined):
            if not _NVCC_ONLY.fullmatch(name):
                own.append(_RENAMED.get(name, name) + equals + value)
        staged = [os.path.join(folder, name) for name in job.snapshot.include_dirs]
        return [
            *MODE_OPTIONS[job.mode],
            *own,
            "--device-as-default-execution-space",
            "--ptxas-options=-v",
            *(f"-D{name}={value}" for name, value in job.defines),
            *(f"-I{path}" for path in (*staged, *self._include_dirs, os.path.join(folder, "system"), folder)),
        ]

    @contextlib.contextmanager
    def _staged(self, job: Job) -> Iterator[str]:
        try:
            with tempfile.TemporaryDirectory(prefix="cubinet-") as folder:
                job.snapshot.stage(folder)
                os.mkdir(os.path.join(folder, "system"))
                for name, text in _SYSTEM_HEADERS.items():
                    with open(os.path.join(folder, "system", name), "w") as file:
                        file.write(f"#pragma once\n{text}")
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
