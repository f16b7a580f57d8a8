"""Finds the sources that can do without the special functions of `<cmath>`, such as `std::riemann_zeta`.

nvcc gives every unit `<cmath>`. From C++17 on, libstdc++'s brings those functions, and with them `<limits>` and the
basic algorithms. Parsing them takes two fifths of the time of a small unit, in each of nvcc's passes. All that they
declare is in `std` or has a reserved name, so a unit that cannot spell either compiles to the same code without them.
Where in doubt, they stay.
"""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterable

from .includes import Include, computes_include, includes
from .snapshot import Snapshot

OMISSION = "#define _GLIBCXX_BITS_SPECFUN_H 1\n"  # the include guard of their header

# The headers outside a project that are known to need nothing of theirs. Any other may count on them unawares.
_C_NAMES = "assert ctype errno float inttypes limits math stdarg stddef stdint stdio stdlib string time"
INDEPENDENT_HEADERS = frozenset(
    [
        *(f"{name}.h" for name in _C_NAMES.split()),
        *(f"c{name}" for name in _C_NAMES.split()),
        *("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "cuda_fp16.h", "cuda_bf16.h"),
        *("device_launch_parameters.h", "math_constants.h", "vector_types.h"),
    ]
)

# Their namespaces and macros, and the ways to make a word of parts: pasting, and a continued line.
_REACHES_THEM = re.compile(
    rb"\b(?:std|__try|__catch)\b|__gnu_|__cpp_lib|__STDCPP|_GLIBCXX|__glibcxx|__throw_|_STL_"
    rb"|##|%:|\?\?|\w\\[ \t]*\n\w"
)
_LITERAL_OR_COMMENT = re.compile(rb"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+')|//.*|/\*[\s\S]*?(?:\*/|\Z)""")


def can_omit(snapshot: Snapshot, generated: Iterable[str]) -> bool:
    """Tell whether a unit can do without them. `generated` has its C++ that is in no file: defines and arguments."""
    if not _files_can_omit(snapshot):
        return False
    return not any(_reaches_them(text.encode("utf-8", "surrogateescape")) for text in generated)


@functools.lru_cache(maxsize=64)
def _files_can_omit(snapshot: Snapshot) -> bool:
    if any(header.name not in snapshot.files for header in snapshot.forced):
        return False
    for name, file in snapshot.files.items():
        text = snapshot.sources.content(file.digest)
        if _reaches_them(text) or computes_include(text):
            return False
        if not all(_is_known(snapshot, name, include) for include in includes(text)):
            return False
    return True


def _reaches_them(text: bytes) -> bool:
    """Tell whether some C++ can name any of them. Comments do not count, unless a raw string may hide their start."""
    if b'R"' not in text:
        text = _LITERAL_OR_COMMENT.sub(lambda match: match[1] or b" ", text)
    return bool(_REACHES_THEM.search(text))


def _is_known(snapshot: Snapshot, includer: str, include: Include) -> bool:
    """Tell whether an include is sure to lead to one of the project's files, or to an independent header."""
    if include.is_query or include.spelled in INDEPENDENT_HEADERS:
        return True
    if include.is_next:
        return False
    folders = snapshot.folders_of("plain")  # the toolchain's folders may come before those of the other kinds
    if include.quoted:
        folders = [posixpath.dirname(includer), *snapshot.folders_of("quote"), *folders]
    return any(posixpath.normpath(f"{folder}/{include.spelled}") in snapshot.files for folder in folders)
