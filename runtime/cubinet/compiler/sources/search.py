"""The include path: the order in which nvcc's preprocessor searches a project's folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from ...formats import listing

ForcedInclude = listing.ForcedInclude

# In the order of the search. The "host" kinds come from -Xcompiler, which nvcc puts before its own options.
# The toolkit's folder follows "plain", and the system's folders precede "after".
_ORDER = ("quote", "host", "plain", "host system", "system", "standard", "after")
_SEARCHED_AS = {"host": "plain", "host system": "system", "standard": "system"}
_STANDARD = re.compile(r"/usr/local/include|/usr/include/\w+-linux-gnu")

# The headers that come with nvcc itself. Planning has no toolkit to ask.
COMPILER_HEADER = re.compile(
    r"(crt|nv|cooperative_groups)/.*|(cuda(_(runtime|fp\d|bf16|awbarrier|pipeline|occupancy|device_runtime|profiler_api)"
    r"\w*|Typedefs)?|cuComplex|cooperative_groups|mma|sm_\d\d_\w+|(builtin|device|driver|library|surface|texture|vector)"
    r"_types|(common|device|device_atomic|device_double|driver|math|vector|\w+_indirect)_functions|host_(config|defines)"
    r"|channel_descriptor|device_launch_parameters|math_constants)\.h(pp)?"
)
# And those of the libraries that NVIDIA installs beside them.
TOOLKIT_HEADER = re.compile(
    r"(cccl|cub|thrust|cuda|nvtx3|CL)/.*|(cu(da|blas|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp|nv)\w*\.h(pp)?|"
    + COMPILER_HEADER.pattern
)


class IncludeDir(NamedTuple):
    """An include dir, and the kind of option that names it."""

    path: str
    kind: str = "plain"


def is_toolkit(path: str) -> bool:
    """Whether `path` has a CUDA toolkit's headers. Flag lists often name it, but the toolchain brings its own."""
    return os.path.isfile(os.path.join(path, "crt", "host_config.h"))


def search_order(folders: Iterable[IncludeDir]) -> list[IncludeDir]:
    """Real paths, each of a listing's kinds. As in gcc, a system folder is searched only in its place as one."""
    real = [IncludeDir(os.path.realpath(path), kind) for path, kind in folders]
    real = [IncludeDir(path, "standard" if _STANDARD.fullmatch(path) else kind) for path, kind in real]
    real.sort(key=lambda folder: _ORDER.index(folder.kind))
    ordered = dict.fromkeys(IncludeDir(path, _SEARCHED_AS.get(kind, kind)) for path, kind in real)
    system: dict[str, IncludeDir] = {}
    for folder in ordered:
        if folder.kind in ("system", "after"):
            system.setdefault(folder.path, folder)
    found = [folder for folder in ordered if system.get(folder.path, folder) == folder]
    quoted = sum(folder.kind == "quote" for folder in found)
    if 0 < quoted < len(found) and found[quoted - 1].path == found[quoted].path:
        del found[quoted - 1]
    return found
