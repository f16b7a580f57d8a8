"""Looks in a preprocessed unit for what cicc's C does not say. That C gives the file and line of each declaration."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

_MARKER = re.compile(r'\n# (\d+) "([^\n]*)"[^\n"]*')
# `enum class Mode : char`. With no word boundary at its start, the search is many times faster.
_FIXED_ENUM = re.compile(r"enum\s([^;:{}]*(?:::\w+\s*)*):(?!:)")
_WORD = re.compile(r"[\w$]+")
_STATEMENT = re.compile(r"[^;{}]+[;{}]?")


class Doubt(Exception):
    """The C does not settle a layout, so the compiler must be asked. The argument says why."""


class Place(NamedTuple):
    """Where something is declared."""

    file: str
    line: int


class SourceLines:
    """A preprocessed unit."""

    def __init__(self, text: str) -> None:
        self._text = text
        # Each marker gives the file and the line of the stretch that follows it, which starts with a newline.
        parts = _MARKER.split(text)
        self._first_lines = parts[1::3]
        self._files = parts[2::3]
        self._stretches = parts[3::3]
        self._lines_of = functools.cache(self._read_lines)

    def line(self, place: Place) -> str:
        """Return the text of a line. It can come in pieces, or several times if its file does."""
        return " ".join(self._lines_of(place.file).get(place.line, ()))

    def statements(self, place: Place, name: str) -> list[str]:
        """Return what one line has of each statement that holds the word `name`, with the mark that ends it."""
        statements = _STATEMENT.findall(self.line(place))
        return [statement for statement in statements if name in statement and name in words_of(statement)]

    @functools.cached_property
    def fixed_enums(self) -> set[str]:
        """The names of the enums that are given an integer type."""
        return {word for head in _FIXED_ENUM.findall(self._text) for word in words_of(head)[-1:]}

    @functools.cached_property
    def files_that_overlap_members(self) -> set[str]:
        """The files that use `[[no_unique_address]]`."""
        pairs = zip(self._files, self._stretches, strict=True)
        return {file for file, stretch in pairs if "no_unique_address" in stretch}

    def _read_lines(self, file: str) -> dict[int, list[str]]:
        lines: dict[int, list[str]] = {}
        for index in [index for index, name in enumerate(self._files) if name == file]:
            for number, line in enumerate(self._stretches[index].split("\n")[1:], int(self._first_lines[index])):
                lines.setdefault(number, []).append(line)
        return lines


def words_of(text: str) -> list[str]:
    """Return the identifiers, keywords and numbers in `text`."""
    return _WORD.findall(text)
