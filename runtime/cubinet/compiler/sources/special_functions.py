"""Finds the sources that can do without the special functions of `<cmath>`, such as `std::riemann_zeta`.

nvcc gives every unit `<cmath>`. From C++17 on, libstdc++'s brings those functions, and with them `<limits>` and the
basic algorithms. Parsing them takes two fifths of the time of a small unit, in each of nvcc's passes. All that they
declare is in `std` or has a reserved name, so a unit that cannot spell either compiles to the same code without them.
A unit that spells `std`, but none of their names, does without the functions and keeps the rest. Where in doubt, all
of it stays.
"""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from ...base import regex
from .includes import Include, computes_include, includes
from .snapshot import Snapshot

OMISSION = "#define _GLIBCXX_BITS_SPECFUN_H 1\n"  # the include guard of their header
THEIR_INCLUDES = """\
#if defined(__GLIBCXX__) && __cplusplus > 201402L
#include <bits/stl_algobase.h>
#include <limits>
#include <type_traits>
#endif
"""

# The headers outside a project that are known to need nothing of theirs. Any other may count on them unawares.
_C_NAMES = "assert ctype errno float inttypes limits math stdarg stddef stdint stdio stdlib string time"
_CXX_NAMES = """algorithm array atomic chrono functional iostream limits map memory mutex numeric optional sstream
    stdexcept string tuple type_traits unordered_map utility vector"""
INDEPENDENT_HEADERS = frozenset(
    [
        *_CXX_NAMES.split(),
        *(f"{name}.h" for name in _C_NAMES.split()),
        *(f"c{name}" for name in _C_NAMES.split()),
        *("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "cuda_fp16.h", "cuda_bf16.h"),
        *("device_launch_parameters.h", "math_constants.h", "vector_types.h"),
    ]
)

# From C++20 on, their includes also give host code its placement `new`.
_STD = regex.lazy(rb"\b(?:std|new|__try|__catch)\b|__gnu_|__cpp_lib|_GLIBCXX|__glibcxx|__throw_|_STL_")
_THEIR_NAMES = regex.lazy(
    rb"\bbeta[fl]?\b|laguerre|legendre|ellint_|bessel|neumann|expint|hermite|riemann_zeta|airy_|hyperg|__detail"
    rb"|__cpp_lib_math|_GLIBCXX_(?:TR1|MATH|BITS_SPECFUN)"
)
# Their own switches, and the ways to make any word of parts: pasting, and a continued line.
_ANYTHING = regex.lazy(rb"__STDCPP|##|%:|\?\?|\w\\[ \t]*\n\w")
_LITERAL_OR_COMMENT = regex.lazy(rb"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+')|//.*|/\*[\s\S]*?(?:\*/|\Z)""")


class Mentions(NamedTuple):
    """What some C++ could spell."""

    std: bool  # or another way into the standard library
    their_names: bool  # which alone are the source's own, as `beta` often is

    @property
    def reach_them(self) -> bool:
        """Whether it could use a special function."""
        return self.std and self.their_names


_EVERYTHING = Mentions(std=True, their_names=True)


def mentions_of(snapshot: Snapshot, generated: Iterable[str]) -> Mentions:
    """Return what a unit could spell. `generated` has its C++ that is in no file: defines and arguments."""
    in_files = _mentions_in_files(snapshot)
    if in_files.reach_them:
        return in_files
    return _together([in_files, *(_mentions_in(text.encode("utf-8", "surrogateescape")) for text in generated)])


@functools.lru_cache(maxsize=64)
def _mentions_in_files(snapshot: Snapshot) -> Mentions:
    if any(header.name not in snapshot.files for header in snapshot.forced):
        return _EVERYTHING
    found = Mentions(std=False, their_names=False)
    for name, file in snapshot.files.items():
        text = snapshot.sources.content(file.digest)
        if computes_include(text) or not all(_is_known(snapshot, name, include) for include in includes(text)):
            return _EVERYTHING
        found = _together([found, _mentions_in(text)])
        if found.reach_them:
            break
    return found


def _mentions_in(text: bytes) -> Mentions:
    """Return what one text could spell. Comments do not count, unless a raw string may hide where they start."""
    if b'R"' not in text:
        text = _LITERAL_OR_COMMENT.sub(lambda match: match[1] or b" ", text)
    if _ANYTHING.search(text):
        return _EVERYTHING
    return Mentions(bool(_STD.search(text)), bool(_THEIR_NAMES.search(text)))


def _together(parts: list[Mentions]) -> Mentions:
    return Mentions(any(part.std for part in parts), any(part.their_names for part in parts))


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
