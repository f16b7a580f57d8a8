"""cubinet's own headers, which stand in for those of PyTorch and pybind11.

The code is in `include/cubinet`. PyTorch has it under some thousands of other names, which the files in `header_names`
list. There, a line that ends in a colon has some of cubinet's headers, and each indented line after it has a name that
means them:

    half.h bfloat16.h:
        c10/util/Half.h

One that is in angle brackets is another of those names.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

from .words import Words
from .wrappers import operator_headers

_CODE = Path(__file__).with_name("include")
_NAMES = Path(__file__).with_name("header_names")


def header_texts(sources: Iterable[str] | None = None) -> dict[str, str]:
    """Return the text of each header, by the name that a source includes it by.

    `sources` are the texts of a unit, of the headers of its own that it may include, and of its macros' definitions on
    the command line. Only the operators that those can name are declared. Without `sources`, all are, which is slow to
    compile. So cubinet's own headers call none, and leave that to the files in `library`.
    """
    if sources is None:
        return _fixed_texts() | operator_headers(lambda name: True)
    return _fixed_texts() | operator_headers(functools.cache(Words(sources).can_spell))


@functools.cache
def _fixed_texts() -> dict[str, str]:
    """Return the headers that are the same for every unit."""
    texts = {path.relative_to(_CODE).as_posix(): path.read_text("utf-8") for path in sorted(_CODE.rglob("*.h"))}
    for listing in sorted(_NAMES.glob("*.txt")):
        for name, own_headers in _listed_names(listing.read_text("utf-8")):
            includes = map(_include_of, own_headers)
            texts[name] = texts.get(name, "") + "".join(includes)  # several listings can add to one name
    return texts


def _include_of(header: str) -> str:
    """Return the line that includes a header of a listing's."""
    if header.startswith("<"):
        return f"#include {header}\n"
    return f"#include <cubinet/{header}>\n"


def _listed_names(listing: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each name in a listing, with the headers that it means."""
    own_headers: list[str] = []
    for line in listing.splitlines():
        text = line.partition("#")[0].strip()
        if text.endswith(":"):
            own_headers = text.removesuffix(":").split()
        elif text:
            yield text, own_headers
