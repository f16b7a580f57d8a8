"""Takes a project's own text out of the preprocessor's output, and cuts it into statements."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cubinet.base import digest

# The preprocessor's note of where the next line comes from, as in `# 12 "0/k.cu" 2`.
_LINE_MARK = re.compile(r'\n# (\d+) "([^\n]*)"([ \d]*)(?=\n)')
_ENTERS_FILE = "1"  # a flag at the end of such a mark
_RETURNS_TO_FILE = "2"
_SNAPSHOT_FILE = re.compile(r"\d+/")  # how the names of a snapshot's files start, as in `0/k.cu`
_DIRECTIVE = re.compile(r"\n[ \t]*#[^\n]*")  # such as `#pragma unroll`, which the preprocessor leaves

_GLOBAL = re.compile(r"__attribute__\s*\(\(global\)\)")  # what `__global__` becomes
_DEVICE = re.compile(r"__attribute__\s*\(\((?:device|constant|managed)\)\)")
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")

# What gives statements their structure. All but the last alternative only serve to pass over something.
_STRUCTURE = re.compile(
    r'R"([^\s()\\]{0,16})\(.*?\)\1"'  # a raw string
    r'|"(?:\\.|[^"\\\n])*"'  # a string
    r"|(?<![\da-fA-F])'(?:\\.|[^'\\\n])+'"  # a character, which the `'` in `1'000` does not start
    r"|\{[\w\s]*\}(?=\s*[>,&|.?=])"  # no body, but a value, as in `enable_if_t<is_integral<T>{}>`
    r"|[{}();]",
    re.DOTALL,
)
# What comes before the `{` of a block that holds statements, as in `namespace a::b` or `extern "C"`.
_NAMESPACE_HEAD = re.compile(
    r"\bnamespace\b(?P<name>(?:\s+|\w+|::)*?)\s*(?:__attribute__\s*\(\(.*\)\)\s*)?\Z"
    r'|\bextern\s*"C\+*"\s*\Z'
)
_NOT_OF_THE_NAME = re.compile(r"\binline\b|\s")  # in `a::inline b`


class _Piece(NamedTuple):
    """The text between two line marks."""

    file: str
    first_line: int  # the number of the line before its first newline
    is_main: bool  # its file is the source itself, and no header
    text: str


class Statement(NamedTuple):
    """A statement outside all bodies, up to its `;` or the `{` of its own body."""

    namespaces: list[str]  # those around it that have a name
    head: str
    end: int  # the offset of the `;` or the `{`
    has_body: bool

    @property
    def is_kernel(self) -> bool:
        """Whether it is marked `__global__`."""
        return _GLOBAL.search(self.head) is not None

    @property
    def is_for_device(self) -> bool:
        """Whether it is marked `__device__`, `__constant__` or `__managed__`."""
        return _DEVICE.search(self.head) is not None

    @property
    def plain_head(self) -> str:
        """Its head without attributes."""
        return _ATTRIBUTE.sub("", self.head)


class ProjectText:
    """What is left of a snapshot's files after preprocessing, without the toolkit's and the system's headers."""

    def __init__(self, preprocessed: str) -> None:
        self._pieces = list(_project_pieces(preprocessed))
        self._offsets: list[int] = []  # where each piece starts in `text`
        self._texts_by_file: dict[str, list[str]] = {}
        offset = 0
        for piece in self._pieces:
            self._offsets.append(offset)
            self._texts_by_file.setdefault(piece.file, []).append(piece.text)
            offset += len(piece.text)
        self._main_files = {piece.file for piece in self._pieces if piece.is_main}
        self.text = "".join(piece.text for piece in self._pieces)

    def file_order(self, file: str) -> int:
        """Return a number that sorts files in the order that they are included."""
        return list(self._texts_by_file).index(file)

    def file_digest(self, file: str) -> str:
        """Return a digest of what is left of `file`."""
        return digest_without_spacing(self._texts_by_file[file])

    def place(self, offset: int) -> tuple[str, int]:
        """Return the file and the line that an offset into `text` comes from."""
        index = self._piece_index(offset)
        piece = self._pieces[index]
        return piece.file, piece.first_line + self.text.count("\n", self._offsets[index], offset)

    def is_in_main(self, offset: int) -> bool:
        """Tell whether an offset into `text` is in the source itself, and not in a header."""
        return self._pieces[self._piece_index(offset)].file in self._main_files

    def _piece_index(self, offset: int) -> int:
        """Return the index of the piece that holds an offset into `text`."""
        return bisect.bisect_right(self._offsets, offset) - 1

    def body(self, opening: int) -> str:
        """Return the text from the `{` at an offset to its `}`."""
        depth = 0
        for match in _STRUCTURE.finditer(self.text, opening):
            if match[0] == "{":
                depth += 1
            elif match[0] == "}":
                depth -= 1
            if depth == 0:
                return self.text[opening : match.end()]
        return self.text[opening:]

    def members(self, statement: Statement, name: str) -> Iterator[Statement]:
        """Yield each statement that is directly in the class `name`, which `statement` defines."""
        end = statement.end + len(self.body(statement.end))
        return self._statements_between(statement.end + 1, end - 1, [*statement.namespaces, name])

    def statements(self) -> Iterator[Statement]:
        """Yield each statement that is directly in a namespace."""
        return self._statements_between(0, len(self.text), [])

    def _statements_between(self, start: int, end: int, scopes: list[str]) -> Iterator[Statement]:
        """Yield the outermost statements in a part of the text, which lies in `scopes`."""
        namespaces = list(scopes)  # an anonymous one, or an `extern "C"`, has an empty name
        depth = 0  # of the brackets and bodies that are open in the statement that began at `start`
        for match in _STRUCTURE.finditer(self.text, start, end):
            mark = match[0]
            if mark == "(" or (depth and mark == "{"):
                depth += 1
            elif depth and mark in (")", "}"):
                depth -= 1
                if depth == 0 and mark == "}":  # a body has ended
                    start = match.end()
            elif depth == 0 and mark in ("{", "}", ";"):
                head = self.text[start : match.start()]
                start = match.end()
                opened = _NAMESPACE_HEAD.search(head) if mark == "{" else None
                if opened:
                    namespaces.append(_NOT_OF_THE_NAME.sub("", opened["name"] or ""))
                elif mark == "}":
                    del namespaces[-1:]
                else:
                    yield Statement([name for name in namespaces if name], head, match.start(), has_body=mark == "{")
                    if mark == "{":
                        depth = 1


def digest_without_spacing(texts: Iterable[str]) -> str:
    """Return a digest of `texts` that their line breaks and indentation do not change."""
    words = " ".join(texts).split()
    return digest(" ".join(words).encode("utf-8", "replace"))


def _project_pieces(preprocessed: str) -> Iterator[_Piece]:
    """Yield the pieces that come from the snapshot's files."""
    parts = _LINE_MARK.split("\n" + preprocessed)
    # The stack of included files follows the marks' flags, and not their names, since #line can give a file any name.
    including = [""]  # at its bottom is the unit, which includes the source
    for index in range(1, len(parts), 4):
        line, name, flags, text = parts[index : index + 4]
        if _ENTERS_FILE in flags:
            including.append(name.removeprefix("./"))  # which clang adds
        elif _RETURNS_TO_FILE in flags and len(including) > 1:
            including.pop()
        file = including[-1]
        if _SNAPSHOT_FILE.match(file):
            yield _Piece(file, int(line) - 1, is_main=len(including) == 2, text=_DIRECTIVE.sub("\n", text))
