"""The include path: the order in which nvcc's preprocessor searches a project's folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ..options.include_dirs import IncludeDir

# The kinds of include dirs, in the order of the search. The "host" kinds come from -Xcompiler, which nvcc puts before
# its own options. The toolkit's folder follows "plain", and the system's folders precede "after".
_ORDER = ("quote", "host", "plain", "host system", "system", "standard", "after")
_LISTED_AS = {"host": "plain", "host system": "system", "standard": "system"}
_STANDARD_FOLDER = re.compile(r"/usr/local/include|/usr/include/\w+-linux-gnu")  # which gcc searches unasked

# The headers that come with nvcc itself, such as `cuda_runtime.h`. Planning has no toolkit to ask.
_COMPILER_HEADER = (
    r"(crt|nv|cooperative_groups)/.*|(cuda(_(runtime|fp\d|bf16|awbarrier|pipeline|occupancy|device_runtime|profiler_api)"
    r"\w*|Typedefs)?|cuComplex|cooperative_groups|mma|sm_\d\d_\w+|(builtin|device|driver|library|surface|texture|vector)"
    r"_types|(common|device|device_atomic|device_double|driver|math|vector|\w+_indirect)_functions|host_(config|defines)"
    r"|channel_descriptor|device_launch_parameters|math_constants)\.h(pp)?"
)
# Those of the libraries that NVIDIA installs beside them, such as `cub/cub.cuh` and `cublas_v2.h`.
_LIBRARY_HEADER = (
    r"(cccl|cub|thrust|cuda|nvtx3|CL)/.*"
    r"|(cu(da|blas|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp|nv)\w*\.h(pp)?"
)
TOOLKIT_HEADER = re.compile(f"{_LIBRARY_HEADER}|{_COMPILER_HEADER}")


def is_toolkit(path: str) -> bool:
    """Tell whether `path` has a CUDA toolkit's headers. Flag lists often name it, but the toolchain brings its own."""
    return os.path.isfile(os.path.join(path, "crt", "host_config.h"))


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
