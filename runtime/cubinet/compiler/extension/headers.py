"""cubinet's own headers, which stand in for those of PyTorch and pybind11.

The code is in `include/cubinet`. PyTorch has it under some thousands of other names, which the files in `header_names`
list. There, a line that ends in a colon has some of cubinet's headers, and each indented line after it has a name that
means them:

    half.h bfloat16.h:
        c10/util/Half.h
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

from .words import Words, words_in
from .wrappers import operator_headers

_CODE = Path(__file__).with_name("include")
_NAMES = Path(__file__).with_name("header_names")
_CALL_NO_OPERATORS = ("abi.h", "bridge/", "nn/", "numbers/", "operators/", "python/", "support/", "umbrellas/")


def header_texts(sources: Iterable[str] | None = None) -> dict[str, str]:
    """Return the text of each header, by the name that a source includes it by.

    `sources` are the texts of a unit, of the headers of its own that it may include, and of its macros' definitions on
    the command line. Only the operators that those can name are declared. Without `sources`, all are, which is slow to
    compile.
    """
    if sources is None:
        return _fixed_texts() | operator_headers(lambda name: True)
    words = Words(sources)
    own_words = _own_words()
    return _fixed_texts() | operator_headers(functools.cache(lambda name: name in own_words or words.can_spell(name)))


@functools.cache
def _own_words() -> frozenset[str]:
    """Return the words of cubinet's headers that may call operators."""
    texts = [text for name, text in _fixed_texts().items() if _may_call_operators(name)]
    return frozenset[str]().union(*map(words_in, texts))


def _may_call_operators(name: str) -> bool:
    """Tell whether a header's words count. Python's objects and the numbers have functions with operators' names."""
    if name == "cubinet/python/torch_casters.h":
        return True
    return name.startswith("cubinet/") and not name.removeprefix("cubinet/").startswith(_CALL_NO_OPERATORS)


@functools.cache
def _fixed_texts() -> dict[str, str]:
    """Return the headers that are the same for every unit."""
    texts = {path.relative_to(_CODE).as_posix(): path.read_text("utf-8") for path in sorted(_CODE.rglob("*.h"))}
    for listing in sorted(_NAMES.glob("*.txt")):
        for name, own_headers in _listed_names(listing.read_text("utf-8")):
            includes = [f"#include <cubinet/{header}>\n" for header in own_headers]
            texts[name] = texts.get(name, "") + "".join(includes)  # several listings can add to one name
    return texts


def _listed_names(listing: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each name in a listing, with the headers that it means."""
    own_headers: list[str] = []
    for line in listing.splitlines():
        text = line.partition("#")[0].strip()
        if text.endswith(":"):
            own_headers = text.removesuffix(":").split()
        elif text:
            yield text, own_headers
