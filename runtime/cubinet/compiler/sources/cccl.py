"""The headers of a project's own CCCL that no plain `#include` in the project names.

The toolkit's headers include some, and Thrust picks its back ends with macros. The audit catches any that are not here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .search import IncludeDir, is_toolkit

HEADER = re.compile(r"(cub|thrust|cuda|nv)/.*")
_TARGET, _GROUPS = ("nv/target",), ("nv/target", "cuda/atomic", "cuda/std/type_traits")
# The toolkit's headers, and what they include of CCCL, directly or not.
_INCLUDED = [
    (
        re.compile(r"(cuda_(fp\d+|bf16|awbarrier\w*|pipeline)|mma|nccl|curand_\w+|cu(blas|sparse|solver)\w*)\.h"),
        _TARGET,
    ),
    (re.compile(r"cooperative_groups(/\w+)?\.h"), _GROUPS),
    (re.compile(r"cooperative_groups/(reduce|scan)\.h"), ("cuda/std/functional",)),
]
_BACK_END = re.compile(rb"__THRUST_(HOST|DEVICE)_SYSTEM_(?:ROOT/|\w+(\())([\w/]{1,255}\.h)")
_SYSTEMS = {b"HOST": ("cpp", "omp", "tbb"), b"DEVICE": ("cuda", "cpp", "omp", "tbb")}


def vendored(folders: list[IncludeDir]) -> dict[str, str]:
    """The kind of each include dir that nvcc searches before its own CCCL. A toolkit's folders do not count."""
    return {
        path: kind
        for path, kind in folders
        if kind in ("plain", "system") and not is_toolkit(path) and not is_toolkit(os.path.dirname(path))
    }


def included_by_toolkit(name: str) -> Iterator[str]:
    """What the toolkit's header `name` includes of CCCL."""
    return (header for pattern, headers in _INCLUDED if pattern.fullmatch(name) for header in headers)


def back_ends(text: bytes) -> Iterator[list[str]]:
    """For each header that a file of Thrust's picks with a macro: its name in each back end, the default first."""
    for side, is_call, name in _BACK_END.findall(text):
        for folder in ("", "detail/") if is_call else ("",):
            yield [f"thrust/system/{system}/{folder}{name.decode()}" for system in _SYSTEMS[side]]
