"""The include path: the order in which nvcc's preprocessor searches a project's folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ...base import regex
from ..options.include_dirs import IncludeDir

# The kinds of include dirs, in the order of the search. The "host" kinds come from -Xcompiler, which nvcc puts before
# its own options. The toolkit's folder follows "plain", and the system's folders precede "after".
_ORDER = ("quote", "host", "plain", "host system", "system", "standard", "after")
_LISTED_AS = {"host": "plain", "host system": "system", "standard": "system"}
_STANDARD_FOLDER = regex.lazy(r"/usr/local/include|/usr/include/\w+-linux-gnu")  # which gcc searches unasked

# The headers that come with nvcc itself, such as `cuda_runtime.h` and CUB. Planning has no toolkit to ask.
_COMPILER_HEADER = (
    r"(crt|nv|cooperative_groups|cccl|cub|thrust|cuda)/.*"
    r"|(cuda(_(runtime|fp\d|bf16|awbarrier|pipeline|occupancy|device_runtime|profiler_api)"
    r"\w*|Typedefs)?|cuComplex|cooperative_groups|mma|sm_\d\d_\w+|(builtin|device|driver|library|surface|texture|vector)"
    r"_types|(common|device|device_atomic|device_double|driver|math|vector|\w+_indirect)_functions|host_(config|defines)"
    r"|channel_descriptor|device_launch_parameters|math_constants|fatbinary_section)\.h(pp)?"
)
# Those of the libraries that a whole toolkit has beside them, such as `cublas_v2.h`.
_LIBRARY_HEADER = (
    r"(nvtx3|CL)/.*"
    r"|(cu(da|blas|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp|nv)\w*\.h(pp)?"
)
TOOLKIT_HEADER = regex.lazy(f"{_LIBRARY_HEADER}|{_COMPILER_HEADER}")

# A project may have a `cuda_runtime.h` of its own, to port to other GPUs, but only NVIDIA's runtime has all of these.
_RUNTIME_FILES = ("cuda_runtime.h", "cuda_runtime_api.h", "cuda_device_runtime_api.h", "sm_20_intrinsics.h")
_PIP_FOLDER = regex.lazy(r".*/nvidia/cu\w+/include")


def is_toolkit(path: str) -> bool:
    """Tell whether `path` has a CUDA toolkit's headers. Flag lists often name it, but the toolchain brings its own."""
    return has_compiler_headers(path) or all(os.path.isfile(os.path.join(path, name)) for name in _RUNTIME_FILES)


def has_compiler_headers(path: str) -> bool:
    """Tell whether an nvcc goes with the folder `path`. PyTorch installs NVIDIA's runtime and libraries without one."""
    return os.path.isfile(os.path.join(path, "crt", "host_config.h"))


def left_to_compiler(toolkit: str) -> re.Pattern[str]:
    """Return a pattern for those headers in a toolkit's folder that a compile takes from its own toolchain instead.

    pip installs each of NVIDIA's libraries apart, so the toolchain may well lack those that such a folder has.
    """
    if _PIP_FOLDER.fullmatch(toolkit) or not has_compiler_headers(toolkit):
        return re.compile(_COMPILER_HEADER)
    return TOOLKIT_HEADER


def search_order(include_dirs: Iterable[IncludeDir]) -> list[IncludeDir]:
    """Return the include dirs, whose paths are real, as gcc searches them. Each has one of a listing's kinds."""
    folders = []
    for path, kind in include_dirs:
        folders.append(IncludeDir(path, "standard" if _STANDARD_FOLDER.fullmatch(path) else kind))
    folders.sort(key=lambda folder: _ORDER.index(folder.kind))
    folders = _without_repeats([IncludeDir(path, _LISTED_AS.get(kind, kind)) for path, kind in folders])
    quote_dirs = [folder for folder in folders if folder.kind == "quote"]
    other_dirs = [folder for folder in folders if folder.kind != "quote"]
    # gcc drops the last -iquote folder if the search would go straight on to the same one.
    if quote_dirs and other_dirs and quote_dirs[-1].path == other_dirs[0].path:
        quote_dirs.pop()
    return quote_dirs + other_dirs


def _without_repeats(folders: list[IncludeDir]) -> list[IncludeDir]:
    """Drop repeated folders. As in gcc, a system folder is searched only in its first place as one."""
    system_kinds: dict[str, str] = {}
    for path, kind in folders:
        if kind in ("system", "after"):
            system_kinds.setdefault(path, kind)
    return [folder for folder in dict.fromkeys(folders) if folder.kind == system_kinds.get(folder.path, folder.kind)]
