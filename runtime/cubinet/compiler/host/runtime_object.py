"""Compiles cubinet's own small CUDA runtime, in `runtime/`, into the object file that all host code is linked with."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from ...base import ToolchainError
from ...model import OLDEST_DRIVER, elf_sections, elf_symbols
from ..nvcc.audit import audit
from ..nvcc.front_end import QUIET
from ..toolchain import Toolchain, Workspace
from .cache import StepCache, StepOutput
from .flags import RUNTIME_OPTIONS, code_options
from .programs import runtime_sources

RUNTIME_FOLDER = "cubinet_host"  # where the sources are in a work folder
RUNTIME_OBJECT = "cubinet_runtime.o"

_ERROR_NAME = re.compile(r"(?m)^\s*(cudaSuccess|cudaError\w+)\s*=\s*\d")  # in the enum `cudaError`
# In cudaTypedefs.h: typedef CUresult (CUDAAPI *PFN_cuStreamQuery_v2000)(CUstream hStream);
_DRIVER_FUNCTION = re.compile(r"PFN_(cu\w+)_v(\d+)\)\s*\(([^;]*)\);")
_RETIRED_VERSIONS = re.compile(r"(?s)#if defined\(__CUDA_API_VERSION_INTERNAL\).*?#endif")
_STREAM_PARAMETER = re.compile(r"\bCUstream\s+\w|\bconst CUlaunchConfig\s*\*")
_QUEUES_NOTHING = re.compile(r"cuStream(Get|Set|Is|Copy|End|Update)|cuOccupancy")
_CLEANS_UP = re.compile(r"cuCtx|cu\w+(Free|Destroy|Unload|Unregister)")  # what a destructor begins with
_WRAPPER_PREFIX = "__wrap_"  # as the linker's --wrap wants it


def write_runtime(work: Workspace) -> None:
    """Write those of the runtime's files that launch stubs and the linker need."""
    _write_files(work, [name for name in runtime_sources() if name.startswith("stubs/") or name.endswith(".ld")])


def write_whole_runtime(work: Workspace) -> None:
    """Write all that the runtime is compiled from."""
    _write_files(work, runtime_sources())
    error_names = [f"ERROR_NAME({name})\n" for name in _error_names(work.toolchain)]
    work.write(f"{RUNTIME_FOLDER}/error_names.inc", "".join(error_names))
    work.write(f"{RUNTIME_FOLDER}/redirections.inc", "".join(_redirections(work.toolchain)))
    work.write(f"{RUNTIME_FOLDER}/changes.inc", "".join(_changes(work.toolchain)))
    # The files are compiled as one, since most of the time goes to the toolkit's headers.
    includes = [f'#include "{name}"\n' for name in runtime_sources() if name.endswith(".cpp")]
    work.write(f"{RUNTIME_FOLDER}/all.cc", "".join(includes))


def _write_files(work: Workspace, names: Iterable[str]) -> None:
    for name in names:
        (work.folder / RUNTIME_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        work.write(f"{RUNTIME_FOLDER}/{name}", runtime_sources()[name])


def runtime_object(work: Workspace, cache: StepCache) -> StepOutput:
    """Return the compiled runtime, which all of a toolchain's libraries share."""
    return cache.obtain(cache.key("runtime", []), work.runner, lambda: _compile(work))


def wrapped_functions(runtime: bytes) -> list[str]:
    """Return the functions of other libraries that the compiled runtime stands in for."""
    defined = [symbol.name for symbol in elf_symbols(elf_sections(runtime)) if symbol.section]
    return [name.removeprefix(_WRAPPER_PREFIX) for name in defined if re.fullmatch(rf"{_WRAPPER_PREFIX}\w+", name)]


def _compile(work: Workspace) -> StepOutput:
    """Compile the runtime in a work folder."""
    write_whole_runtime(work)
    words = [*code_options(work.toolchain), *RUNTIME_OPTIONS, "-MD", "-MF", "runtime.d", "-MT", "runtime"]
    arguments = ["-c", "-O2", "-std=c++17", QUIET, "-Xcompiler", ",".join(words)]
    status, log = work.nvcc(*arguments, f"{RUNTIME_FOLDER}/all.cc", "-o", RUNTIME_OBJECT)
    if status:
        raise ToolchainError(f"{work.toolchain} cannot compile the runtime for launchers:\n{log}")
    system_headers = audit(work, None, [work.read("runtime.d")])
    return StepOutput((work.folder / RUNTIME_OBJECT).read_bytes(), system_headers=system_headers)


def _error_names(toolchain: Toolchain) -> list[str]:
    """Return the names of the toolkit's error codes, for `cudaGetErrorName`."""
    return _ERROR_NAME.findall(_read_header(toolchain, "driver_types.h"))


def _redirections(toolchain: Toolchain) -> list[str]:
    """Return a row for each version of each function of the driver that has a `Use`, for `entry_points.cpp`."""
    header = _read_header(toolchain, "cudaTypedefs.h")
    declared = set(_DRIVER_FUNCTION.findall(_RETIRED_VERSIONS.sub("", header)))
    versions: dict[str, dict[int, str]] = {}  # by name, then by the CUDA that brought each: its parameters
    for name, since, parameters in _DRIVER_FUNCTION.findall(header):
        versions.setdefault(name, {})[int(since)] = parameters
    rows = []
    for name, by_cuda in sorted(versions.items()):
        for number, (since, parameters) in enumerate(sorted(by_cuda.items()), start=1):
            use = _use_of(name, parameters)
            if use and (name, str(since), parameters) in declared:
                symbol = name if number == 1 else f"{name}_v{number}"
                rows.append(f"REDIRECT({name}, {since}, {symbol}, {use})\n")
    return rows


def _changes(toolchain: Toolchain) -> list[str]:
    """Return a row for each version of a driver's function that some supported driver lacks."""
    functions = _DRIVER_FUNCTION.findall(_read_header(toolchain, "cudaTypedefs.h"))
    versions = sorted({(name, int(since)) for name, since, _ in functions})
    return [f'{{"{name}", {since}}},\n' for name, since in versions if since > OLDEST_DRIVER]


def _use_of(name: str, parameters: str) -> str | None:
    """Return the `Use` that a function of the driver makes of streams or of a destructor's context, if any."""
    if name == "cuStreamDestroy":
        return "destruction"
    if _STREAM_PARAMETER.search(parameters):
        return "question" if _QUEUES_NOTHING.match(name) else "work"
    if name.startswith(("cuMemcpy", "cuMemset")):
        return "legacy_work"
    if _CLEANS_UP.match(name):
        return "cleanup"
    return None


def _read_header(toolchain: Toolchain, name: str) -> str:
    """Return the text of one of the toolkit's headers."""
    for folder in toolchain.include_dirs:
        header = Path(folder, name)
        if header.is_file():
            return header.read_text("utf-8", "replace")
    raise ToolchainError(f"launchers need {name}, which {toolchain} lacks; install the CUDA runtime's headers")
