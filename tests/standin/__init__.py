"""A strict stand-in for libcuda.so.1, on which PyCUDA and ctypes run without a GPU.

It parses real images, refuses what a driver refuses, and records launches. It runs no kernel until
`execute(True)`, and then only PTX, on an interpreter.
An older driver lacks the functions that came later, and refuses newer PTX, machine code and compression.
Call `load()` before importing PyCUDA. For a subprocess, put `build().parent` on LD_LIBRARY_PATH,
and describe the machine with STANDIN_GPUS ("9.0,8.6") and STANDIN_DRIVER ("13000").
"""

from __future__ import annotations

import ctypes
import fcntl
import functools
import hashlib
import importlib.util
import json
import os
import platform
import re
import subprocess
import tempfile
import threading
import traceback
from collections.abc import Sequence
from ctypes import byref, c_long, c_size_t, c_uint64, c_void_p
from pathlib import Path

from .records import Launch, Operation, TensorMap, parse_launch, tensor_map

__all__ = ["Launch", "Operation", "Standin", "TensorMap", "build", "build_runtime", "load", "tensor_map"]

_SONAME = "libcuda.so.1"
_SOURCES = Path(__file__).resolve().parent
_FLAGS = ["-O2", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE", "-Wl,-Bsymbolic,--hash-style=both"]
# The driver's signatures are given, and an initializer that leaves fields out means them to be zero.
_WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-Wno-missing-field-initializers"]
_INTERPRETER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)
_DEFAULT_DRIVER = 13000  # CUDA 13.0, as cuDriverGetVersion reports it

# In cuda.h: "    CUDA_ERROR_INVALID_VALUE = 1,"
_ERROR_CODE = re.compile(r"^\s*(CUDA_SUCCESS|CUDA_ERROR_\w+)\s*=", re.MULTILINE)
# "CUresult CUDAAPI cuInit(unsigned int Flags);"
_DECLARED_FUNCTION = re.compile(r"CUresult\s+CUDAAPI\s+(cu\w+)")
# The new name in "#define cuMemAlloc cuMemAlloc_v2" or "#define cuMemcpyHtoD __CUDA_API_PTDS(cuMemcpyHtoD_v2)"
_RENAMED_FUNCTION = re.compile(r"^\s*#\s*define\s+cu\w+\s+(?:\w+\()?(cu\w+)", re.MULTILINE)
# In cudaTypedefs.h, the name and the CUDA version in "typedef CUresult (CUDAAPI *PFN_cuMemAlloc_v3020)(...);"
_VERSIONED_TYPEDEF = re.compile(r"\*\s*PFN_(cu\w+)_v(\d+)\)")


def _find_header() -> Path:
    """Return the path of cuda.h in NVIDIA's wheels, those of CUDA 12 or later.

    It does not ask cubinet, so that loading the stand-in imports nothing of the code under test.
    """
    nvidia = importlib.util.find_spec("nvidia")
    if nvidia:
        for folder in nvidia.submodule_search_locations or ():
            headers = sorted(Path(folder).glob("*/include/cuda.h"))
            if headers:
                return headers[0]
    raise RuntimeError("the stand-in needs cuda.h: install the toolkit wheel nvidia-cuda-runtime")


def _error_table(header: str) -> str:
    """Return a C initializer for each error code in cuda.h: its value, its name, and a text made from the name."""
    lines = []
    for name in _ERROR_CODE.findall(header):
        text = name.removeprefix("CUDA_").removeprefix("ERROR_").replace("_", " ").lower()
        lines.append(f'{{{name}, "{name}", "{text}"}},\n')
    return "".join(lines)


def _unsupported(header: str) -> str:
    """Return C that defines every function weakly, under its plain and its versioned names, as not supported.

    The stand-in's own definitions take their place, and the rest let a program link.
    """
    names = {"cuProfilerInitialize", "cuProfilerStart", "cuProfilerStop"}  # which another header declares
    names.update(_DECLARED_FUNCTION.findall(header))
    names.update(_RENAMED_FUNCTION.findall(header))
    lines = ["int standin_unsupported(void);\n", "static int stub(void) { return standin_unsupported(); }\n"]
    lines += [f'int {name}(void) __attribute__((weak, alias("stub")));\n' for name in sorted(names)]
    return "".join(lines)


def _version_table(typedefs: str) -> str:
    """Return a C initializer for each version of each function: its name, the CUDA that brought it, and its symbol.

    A function's first version has the plain name, and the next ones end in _v2, _v3 and so on.
    """
    changed_in: dict[str, set[int]] = {}
    for name, cuda_version in _VERSIONED_TYPEDEF.findall(typedefs):
        changed_in.setdefault(name, set()).add(int(cuda_version))
    lines = []
    for name, cuda_versions in changed_in.items():
        for number, cuda_version in enumerate(sorted(cuda_versions), start=1):
            symbol = name if number == 1 else f"{name}_v{number}"
            lines.append(f'{{"{name}", {cuda_version}, "{symbol}"}},\n')
    return "".join(lines)


def _compile(header: Path, library: Path) -> None:
    """Compile the library with the tables that `header` gives. It appears at `library` only when it is whole."""
    text = header.read_text("utf-8")
    with tempfile.TemporaryDirectory(dir=library.parent) as name:
        scratch = Path(name)
        (scratch / "errors.inc").write_text(_error_table(text))
        (scratch / "versions.inc").write_text(_version_table(header.with_name("cudaTypedefs.h").read_text("utf-8")))
        (scratch / "unsupported.c").write_text(_unsupported(text))
        sources = [*sorted(_SOURCES.glob("*.c")), scratch / "unsupported.c"]
        includes = ["-I", scratch, "-isystem", header.parent]
        output = [f"-Wl,-soname,{_SONAME}", "-o", scratch / _SONAME]
        subprocess.run(["gcc", *_FLAGS, *_WARNINGS, *includes, *output, *sources, "-ldl"], check=True)
        (scratch / _SONAME).replace(library)


def build() -> Path:
    """Return the path of the library, which is compiled now unless the cache has it."""
    header = _find_header()
    key = hashlib.sha256(platform.machine().encode())
    for path in [header, Path(__file__), *sorted(_SOURCES.glob("*.[ch]"))]:
        key.update(hashlib.sha256(path.read_bytes()).digest())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    library = cache / "cubinet-dev" / f"standin-{key.hexdigest()[:16]}" / _SONAME
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with library.with_name("lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():  # another process may have held the lock to compile it
                _compile(header, library)
    return library


def build_runtime(folder: Path) -> Path:
    """Compile the stand-in for libcudart, which PyTorch needs in LD_PRELOAD. It brings the driver's with it."""
    driver = build()
    library = folder / "libcudart-standin.so"
    inputs = ["-isystem", _find_header().parent, _SOURCES / "runtime" / "cudart.c", driver]
    subprocess.run(["gcc", *_FLAGS, *_WARNINGS, *inputs, f"-Wl,-rpath,{driver.parent}", "-o", library], check=True)
    return library


class Standin:
    """The controls of the loaded library."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._library.standin_take_launches.restype = ctypes.c_char_p
        self._library.standin_take_operations.restype = ctypes.c_char_p
        self._launches: list[Launch] = []
        self._operations: list[Operation] = []
        self._lock = threading.Lock()
        self._callback = _INTERPRETER(self._interpret)
        self._one_kernel = threading.Lock()  # kernels run one at a time, which keeps their atomics atomic
        self._skip_machine_code = False
        self.fault: str | None = None  # why the last launch that failed in the interpreter did so

    def configure(self, gpus: Sequence[str] = ("9.0",), driver: int = 0) -> None:
        """Start afresh, with no contexts, records, counts, refusals, delay or fault, recording but not executing.

        cuInit stays in effect, and context ids keep rising.
        """
        driver = driver or int(os.environ.get("STANDIN_DRIVER", _DEFAULT_DRIVER))
        with self._lock:
            self._call("standin_configure", ",".join(gpus).encode(), driver)
            self._launches = []
            self._operations = []
            self.fault = None
            self.allow_unaligned_maps(False)

    @property
    def launches(self) -> list[Launch]:
        """The accepted launches, oldest first. Clearing the list forgets them."""
        with self._lock:
            lines = self._library.standin_take_launches() or b""
            self._launches.extend(parse_launch(json.loads(line)) for line in lines.splitlines())
            return self._launches

    @property
    def operations(self) -> list[Operation]:
        """What was queued on streams or waited for, oldest first. Clearing the list forgets it."""
        with self._lock:
            lines = self._library.standin_take_operations() or b""
            self._operations.extend(Operation(**json.loads(line)) for line in lines.splitlines())
            return self._operations

    def execute(self, on: bool, *, skip_machine_code: bool = False, sticky: bool = False) -> None:
        """Run each launch before it returns. Machine code cannot be run, and fails unless it is to be skipped.

        A kernel's fault sets `fault`, fails that launch, and leaves the context usable. With `sticky` it acts as a
        GPU's does: the launch succeeds, and all later work in the context fails.
        """
        if on:
            importlib.import_module(".interpreter", __name__)  # only now, for NumPy is slow to import
        self._skip_machine_code = skip_machine_code
        self._library.standin_interpret(self._callback if on else None, sticky)

    def _interpret(self, request: bytes, ptx: bytes | None) -> int:
        """Run one launch for the library, and return its CUresult. `ptx` is None for machine code.

        It must not raise, since ctypes would then report success.
        """
        from .interpreter import Code, Fault, run

        try:
            fields = json.loads(request)
            launch = parse_launch(fields["launch"])
            if ptx is not None:
                with self._one_kernel:
                    run(launch, ptx.decode(errors="replace"), fields["symbols"], fields["allocations"])
            elif not self._skip_machine_code:
                problem = f"{launch.symbol} is machine code for {launch.arch}, and the interpreter runs only PTX"
                raise Fault(Code.NOT_SUPPORTED, f"{problem}: build it for a compute_ target")
        except Fault as fault:
            self.fault = str(fault)
            return fault.code
        except BaseException:
            self.fault = f"the interpreter itself failed:\n{traceback.format_exc()}"
            return Code.UNKNOWN
        return 0

    def allow_unaligned_maps(self, on: bool) -> None:
        """Waive cuda.h's rule that a CUtensorMap is aligned to 64 bytes, which cuda-bindings' own objects break."""
        ctypes.c_bool.in_dll(self._library, "standin_unaligned_maps").value = on

    def record(self, on: bool) -> None:
        """Turn the recording of launches and operations on or off."""
        self._library.standin_record(on)

    @property
    def loads(self) -> int:
        """The number of modules that were loaded."""
        return c_long.in_dll(self._library, "standin_loads").value

    @property
    def load_attempts(self) -> int:
        """The number of attempts to load a module, with those that failed."""
        return c_long.in_dll(self._library, "standin_load_attempts").value

    @property
    def unloads(self) -> int:
        """Successful calls of cuModuleUnload; modules that die with their context do not count."""
        return c_long.in_dll(self._library, "standin_unloads").value

    def refuse_loads(self, n: int, code: int) -> None:
        """Make the next `n` module loads fail with `code`."""
        self._library.standin_refuse_loads(n, code)

    def refuse_functions(self, n: int, code: int) -> None:
        """Make the next `n` calls of cuModuleGetFunction fail with `code`, as lazy loading can."""
        self._library.standin_refuse_functions(n, code)

    def delay_loads(self, seconds: float) -> None:
        """Make every module load take this long, without holding up other threads."""
        self._library.standin_delay_loads(c_long(round(seconds * 1e9)))

    def read(self, pointer: int, size: int) -> bytes:
        """Return `size` bytes of device memory."""
        buffer = ctypes.create_string_buffer(size)
        self._call("standin_read", buffer, c_uint64(pointer), c_size_t(size))
        return buffer.raw

    def create_context(self, device: int = 0) -> int:
        """Initialise the driver, and push a new context on this thread's stack."""
        handle = c_void_p()
        self._call("cuInit", 0)
        self._call("cuCtxCreate_v2", byref(handle), 0, device)
        return handle.value or 0

    def destroy_context(self, handle: int) -> None:
        """Destroy a context, with its modules and its memory."""
        self._call("cuCtxDestroy_v2", c_void_p(handle))

    def set_current(self, handle: int | None) -> None:
        """Make a context current in this thread. `None` empties the thread's whole stack."""
        if handle is None:
            while self._library.cuCtxPopCurrent_v2(None) == 0:
                pass
        else:
            self._call("cuCtxSetCurrent", c_void_p(handle))

    def alloc(self, nbytes: int) -> int:
        """Allocate device memory in the current context, and return its address."""
        pointer = c_uint64()
        self._call("cuMemAlloc_v2", byref(pointer), c_size_t(nbytes))
        return pointer.value

    def _call(self, function: str, *arguments: object) -> None:
        """Call a function of the library, and raise RuntimeError with the error's name if it fails."""
        code = getattr(self._library, function)(*arguments)
        if code:
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(code, byref(name))
            raise RuntimeError(f"{function} failed: {(name.value or b'unknown error').decode()}")


@functools.cache
def load() -> Standin:
    """Load the library, so that whatever asks for libcuda.so.1 from now on gets it."""
    library = ctypes.CDLL(str(build()))
    if ctypes.CDLL(_SONAME)._handle != library._handle:
        raise RuntimeError(f"another {_SONAME} is already loaded in this process")
    return Standin(library)
