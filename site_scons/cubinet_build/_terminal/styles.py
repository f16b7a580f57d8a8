"""Whether a stream is a terminal that may be drawn on and coloured, and what each colour stands for.

A build with nothing to do prints through this module, so it does without Rich, which takes longer to import than that
build takes to run.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Literal, TextIO

Style = Literal["good", "doubtful", "bad", "name", "faint", "command"]

_CODES: dict[Style, str] = {"good": "32", "doubtful": "33", "bad": "1;31", "name": "1", "faint": "2", "command": "36"}
_SEVERITY_STYLES: dict[str, Style] = {"error": "bad", "warning": "doubtful", "note": "command"}
# As in `cubinet: error:`, `k.cu(3): warning #177-D:` and `k.cpp:3:1: fatal error:`.
_SEVERITY = r"(?m)^(\S.*?: |)((?:fatal |catastrophic )?(error|warning|note)(?: #\d+(?:-D)?)?:)"
_INSTRUCTION = r"( +(?:/\*\w+\*/ +)?)((?:@\S+ )?)([A-Za-z][\w.:]*)(.*)"  # address, predicate, operation, operands
_USUAL_WIDTH = 80

_is_for_programs = False


@contextlib.contextmanager
def for_programs(is_so: bool) -> Iterator[None]:
    """If `is_so`, treat no stream as a terminal inside the block, as --json asks."""
    global _is_for_programs
    before = _is_for_programs
    _is_for_programs = is_so
    try:
        yield
    finally:
        _is_for_programs = before


def is_terminal(stream: TextIO) -> bool:
    """Tell whether people watch `stream` on a screen that understands escape sequences."""
    return not _is_for_programs and stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def has_colour(stream: TextIO) -> bool:
    """Tell whether text for `stream` may be coloured."""
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


def width_of(stream: TextIO) -> int:
    """Return the columns that text for `stream` should fit: `COLUMNS`, else the terminal's own, else 80."""
    asked = os.environ.get("COLUMNS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    try:
        return os.get_terminal_size(stream.fileno()).columns or _USUAL_WIDTH
    except (OSError, ValueError):
        return _USUAL_WIDTH


def coloured(text: str, style: Style | None) -> str:
    """Return `text` between the escape sequences for `style`."""
    if not style or not text:
        return text
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def with_severities(text: str, stream: TextIO) -> str:
    """Return messages, cubinet's or a compiler's, with each `error:`, `warning:` and `note:` coloured for `stream`."""
    if not has_colour(stream):
        return text
    return re.sub(_SEVERITY, lambda match: match[1] + coloured(match[2], _SEVERITY_STYLES[match[3]]), text)


def highlighted(assembly: str, stream: TextIO) -> str:
    """Return PTX or disassembled code, with its headings, labels and operations coloured for `stream`."""
    if not has_colour(stream):
        return assembly
    lines = []
    for line in assembly.split("\n"):
        instruction = re.match(_INSTRUCTION, line)
        if instruction:
            address, predicate, operation, operands = instruction.groups()
            lines.append(coloured(address, "faint") + predicate + coloured(operation, "command") + operands)
        elif line.endswith(":") or line.startswith("// "):
            lines.append(coloured(line, "name"))
        else:
            lines.append(line)
    return "\n".join(lines)
