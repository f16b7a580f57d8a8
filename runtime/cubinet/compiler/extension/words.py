"""Finds which names C++ sources can use, without preprocessing them. It errs only towards too many."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator

_TOKEN = re.compile(
    r"//.*|/\*[\s\S]*?\*/"
    r"""|(?:u8|[uUL])?R"(?P<mark>[^\s()\\]{0,16})\([\s\S]*?\)(?P=mark)\""""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'"""
    r"|,\s*##"  # as in `, ##__VA_ARGS__`, which only drops a comma
    r"|(?P<word>\d(?:'?\w)*|\w+|##|%:%:)"  # a number can be pasted too, and an apostrophe in one opens no literal
)
_SPLICE = re.compile(r"\\[ \t]*\r?\n")
# The operator, and the macros for it that come from headers which are not among the sources.
_PASTES = re.compile(r"##|%:%:|CONCAT|PASTE|GLUE|_JOIN|_CAT\d*$")
_STANDARD_NAME = re.compile(r"\bstd\b(?:\s*::\s*(\w+))?")


class Words:
    """The words of some sources, outside their comments and literals."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._words = frozenset[str]().union(*map(_words_that_can_name, texts))
        self.pastes = any(map(_PASTES.search, self._words))

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def can_spell(self, name: str) -> bool:
        """Return whether `name` is one of the words, or a macro might paste it together from them."""
        if not self.pastes:
            return name in self._words
        ends = [0]  # of the beginnings of the name that can be spelled
        for end in range(1, len(name) + 1):
            if any(name[start:end] in self._words for start in ends):
                ends.append(end)
        return ends[-1] == len(name)


def _words_that_can_name(text: str) -> frozenset[str]:
    """Return a source's words, without `std` if that is always the namespace, and so never the operator."""
    if "" in standard_names_in(text):
        return words_in(text)
    return words_in(text) - {"std"}


@functools.lru_cache(maxsize=2048)  # the units of an extension share most of their headers
def words_in(text: str) -> frozenset[str]:
    """Return the names, numbers and pasting operators in a source."""
    return frozenset(word for _, word in _TOKEN.findall(_SPLICE.sub("", text)))


@functools.lru_cache(maxsize=2048)
def standard_names_in(text: str) -> frozenset[str]:
    """Return each name that follows `std::` in a source. Any other use, as in `using namespace std`, gives ""."""
    if "std" not in words_in(text):
        return frozenset()
    return frozenset(_STANDARD_NAME.findall(_SPLICE.sub("", text)))
