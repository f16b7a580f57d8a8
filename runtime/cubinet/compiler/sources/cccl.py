"""The headers of a project's own copy of CCCL (CUB, Thrust and libcu++) that no plain `#include` in the project names.

The toolkit's headers include some, and Thrust picks its back ends with macros. The audit catches any that are not here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..options.include_dirs import IncludeDir
from .search import is_toolkit

# The toolkit's headers, and what they include of CCCL, directly or not.
_INCLUDED_BY_TOOLKIT = [
    (
        re.compile(r"(cuda_(fp\d+|bf16|awbarrier\w*|pipeline)|mma|nccl|curand_\w+|cu(blas|sparse|solver)\w*)\.h"),
        ("nv/target",),
    ),
    (re.compile(r"cooperative_groups(/\w+)?\.h"), ("nv/target", "cuda/atomic", "cuda/std/type_traits")),
    (re.compile(r"cooperative_groups/(reduce|scan)\.h"), ("cuda/std/functional",)),
]
# A header that Thrust picks with a macro: `__THRUST_HOST_SYSTEM_ROOT/detail/copy.h` or `__THRUST_HOST_SYSTEM_X(copy.h`.
_PICKED_HEADER = re.compile(rb"__THRUST_(HOST|DEVICE)_SYSTEM_(?:ROOT/|\w+(\())([\w/]{1,255}\.h)")
_BACK_ENDS = {b"HOST": ("cpp", "omp", "tbb"), b"DEVICE": ("cuda", "cpp", "omp", "tbb")}


def vendoring_folders(include_dirs: list[IncludeDir]) -> list[str]:
    """Return the include dirs that nvcc searches before its own CCCL. A toolkit's folder and its `cccl` are not."""
    earlier = [folder.path for folder in include_dirs if folder.kind in ("plain", "system")]
    return [path for path in earlier if not is_toolkit(path) and not is_toolkit(os.path.dirname(path))]


def included_by_toolkit(name: str) -> Iterator[str]:
    """Yield what the toolkit's header `name` includes of CCCL."""
    for pattern, headers in _INCLUDED_BY_TOOLKIT:
        if pattern.fullmatch(name):
            yield from headers


def back_end_headers(text: bytes) -> Iterator[str]:
    """Yield each header that a file of Thrust's may pick with a macro, in every back end."""
    for side, is_macro_call, name in _PICKED_HEADER.findall(text):
        for back_end in _BACK_ENDS[side]:
            yield f"thrust/system/{back_end}/{name.decode()}"
            if is_macro_call:  # the macro may add a folder
                yield f"thrust/system/{back_end}/detail/{name.decode()}"
