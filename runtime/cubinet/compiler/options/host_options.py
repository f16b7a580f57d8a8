"""What cubinet does with each option of the host compiler, which comes in an `-Xcompiler` or is forwarded.

An option is taken for its meaning, kept, dropped, or else refused.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...base import regex
from ...formats import listing
from .defines import parse_define
from .include_dirs import IncludeDir
from .nvcc_table import PLAIN
from .words import split_commas

_FOLDER_KINDS = {"-iquote": "quote", "-I": "host", "-isystem": "host system", "-idirafter": "after"}
# An option that takes a value, and the value if that is in the same word: `-Iinclude`, `-MF`.
_TAKES_VALUE = regex.lazy(r"(-[DUI]|-i(?:quote|system|dirafter|nclude)|-M[FTQ]|-[LlzuT]$|-Xlinker|--param)(.*)", re.S)
# Options that may change the code or the warnings, and that run no program and write no file: `-Wall`, `-fPIC`, `-O2`.
_KEPT = regex.lazy(
    r"-(W(?![apl]$)[\w=+-]+|f(?!plugin|module|dump|opt-info)[\w=+-]+|O\w*|m[\w=.+-]+|w|g\d?|g(gdb|dwarf)[\d-]*|pthread"
    r"|pedantic(-errors)?|std=\w+\+\+\w+|-param=[\w=-]+|U\w+)"
)
# Options for linking, for other outputs, and for the paths in debug information: `-Wl,-z,now`, `-shared`, `-MD`.
_DROPPED = regex.lazy(
    r"-(W[la](,.*)?|[Ll].+|[zuT].+|Xlinker.+|rdynamic|shared(-lib\w+)?|static(-lib[\w+]+|-pie)?|s|(no-)?pie|pipe|c|v"
    r"|M(M?D|P|[FTQ].+)|f(\w+-prefix-map|random-seed|use-ld)=.*|g[\w=-]+|save-temps|Qunused-arguments"
    r"|no-canonical-prefixes)",
    re.DOTALL,
)
# Options that mean something else on each machine: `-march=native`, `-mtune=native`, `-mcpu=native+nosve`.
FOR_THIS_PROCESSOR = regex.lazy(r"-m[\w-]+=native(\+[\w+.-]+)?")

_SHELL_WORD = regex.lazy(r"""(?:\\.|"[^"]*"|'[^']*'|\S)+""", re.DOTALL)
_QUOTED_OPTIONS = regex.lazy(r"""(["'])-\S+( +-\S+)+\1""")  # `"-Wall -fPIC"`, with its quotes
_ESCAPE_OR_QUOTE = regex.lazy(r"""\\(.)|["']""")
_PREPROCESSOR_MACROS = regex.lazy(r"-Wp(,-[DU][^,]+)+")  # `-Wp,-DA,-UB`
_FEATURE_LIST = regex.lazy(r"(-f[\w-]+=)(\w[\w-]*(?:,\w[\w-]*)+)")  # `-fsanitize=address,undefined`


class SortedHostWords(NamedTuple):
    """The host compiler's options in one option of nvcc's, by where each goes."""

    kept: list[str]
    include_dirs: list[IncludeDir]
    forced: list[listing.ForcedInclude]
    refused: list[str]
    for_this_processor: list[str]  # these are dropped


class HostOptionReader:
    """Reads the host compiler's options of one flag list, where an option and its value may be in two -Xcompiler."""

    def __init__(self) -> None:
        self.defines: dict[str, str | None] = {}  # None for -U
        self.pending = ""  # an option whose value has yet to come

    def read(self, words: Iterable[str]) -> SortedHostWords:
        """Sort `words`, and add their macros to `defines`. Raise `ArgumentError` for a bad define."""
        result = SortedHostWords([], [], [], [], [])
        for word in words:
            for part in _split_at_commas(word):
                whole = self.pending + part
                self.pending = ""
                self._sort(whole, result)
        return result

    def _sort(self, word: str, result: SortedHostWords) -> None:
        """Add one option, which is joined to its value unless that has yet to come, to `result`."""
        takes_value = _TAKES_VALUE.fullmatch(word)
        name, value = takes_value.groups() if takes_value else ("", "")
        if takes_value and not value:
            self.pending = "--param=" if name == "--param" else name
        elif name in _FOLDER_KINDS and value != "-":  # `-I-` names no folder, but splits the include path
            result.include_dirs.append(IncludeDir(value, _FOLDER_KINDS[name]))
        elif name == "-include":
            result.forced.append(listing.ForcedInclude(value, early=True))
        elif name == "-D":
            macro, text = parse_define(value)
            self.defines[macro] = text
        elif FOR_THIS_PROCESSOR.fullmatch(word):
            result.for_this_processor.append(word)
        elif _KEPT.fullmatch(word) and PLAIN.fullmatch(word):
            result.kept.append(word)
            if name == "-U":
                self.defines[value] = None
        elif not _DROPPED.fullmatch(word):
            result.refused.append(word)


def split_host_value(value: str) -> Iterator[str]:
    """Yield the words in the value of an -Xcompiler. nvcc splits it at commas, and then its shell does at spaces."""
    for chunk in _SHELL_WORD.findall(value):
        pieces = split_commas(chunk)
        for index, piece in enumerate(pieces):
            if piece in ("-Wl", "-Wa", "-Wp"):  # the commas that follow are theirs
                yield ",".join(pieces[index:])
                break
            if _QUOTED_OPTIONS.fullmatch(piece):
                yield from piece[1:-1].split()
            else:
                yield _ESCAPE_OR_QUOTE.sub(r"\1", piece)


def _split_at_commas(word: str) -> list[str]:
    """Take apart an option that still holds commas. Passed on as it is, nvcc would split it wrongly."""
    if _PREPROCESSOR_MACROS.fullmatch(word):
        return word.split(",")[1:]
    features = _FEATURE_LIST.fullmatch(word)
    if features:
        name, values = features.groups()
        return [name + value for value in values.split(",")]
    if word.startswith(("-Wl,", "-Wa,", "-Wp,", "-D", "-I", "-i")):  # these are never passed on
        return [word]
    return word.split(",")
