"""A digest of preprocessed text that leaves out what cannot change the code: line numbers, and most spaces.

Two units with the same digest compile to the same code, unless the compiler writes a line table. It may only err by
telling apart two units that are the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...base import digest, regex

# A line marker, as in `# 12 "0/k.cu" 1 3`, has a file and its flags. Most are in the toolchain's headers, where no
# edit moves them. For speed, those headers count as they are.
_WORK_FOLDER_MARKER = regex.lazy(rb'\n# \d+ ("(?!/|toolkit/).*")([ \d]*)(?=\n)')
_ANY_MARKER = regex.lazy(rb'\n# \d+ "')
_SYSTEM_HEADER_FLAG = b"3"
_PROJECT_FILE = regex.lazy(rb'"(\./)?\d+/')  # as a snapshot names them
_ASKS_FOR_PLACE = regex.lazy(rb"__builtin_(?:LINE|COLUMN|source_location)")  # which the preprocessor leaves alone
_RAW_STRING = regex.lazy(rb'R"(?=(([^\s()\\]{0,16})\((?s:.*?)\)\2".*))')  # with the rest of its last line
# Where spaces matter: a string, a pragma, or the rest of a line from a ', which may also be a digit separator.
_VERBATIM = regex.lazy(rb"""("(?:[^"\\\n]|\\.)*"\w*|'.*|\n#.*)""")
_PUNCTUATION = [b"(", b")", b"{", b"}", b"[", b"]", b";", b",", b"\0"]  # none can join the token beside it

_REMEMBERED = 8192
# By the digest of the exact text. A job's steps and its image both ask about a unit, and a library's shards have most
# runs of code in common.
_unit_digests: dict[str, str] = {}
_run_digests: dict[str, str] = {}


class _Marker(NamedTuple):
    """What counts of a line marker. The file shows in `__builtin_FILE`, and a system header's warnings are silenced."""

    file: bytes
    is_system: bool


def digest_preprocessed(texts: Iterable[bytes]) -> str:
    """Return one digest for all the texts that the preprocessor made of a job."""
    digests = [_digest_of_parts(text, _significant_parts, _unit_digests) for text in texts]
    return digest("".join(digests).encode())


def _digest_of_parts(text: bytes, split: Callable[[bytes], Iterable[bytes]], known: dict[str, str]) -> str:
    """Return a digest of the parts that `split` makes of `text`, and remember it in `known`."""
    exact = digest(text)
    significant = known.get(exact) or digest(b"\0".join(split(text)))
    if len(known) >= _REMEMBERED:
        known.clear()
    known[exact] = significant
    return significant


def project_text(text: bytes) -> bytes:
    """Return the lines of a preprocessed text that come from the project's own files."""
    _, *marked = _WORK_FOLDER_MARKER.split(text)
    runs = zip(marked[::3], marked[2::3], strict=True)
    return b"".join(_split_at_marker(following)[0] for file, following in runs if _PROJECT_FILE.match(file))


def _significant_parts(text: bytes) -> Iterator[bytes]:
    """Yield the parts of a text that decide its code. Only the project's own files are worth ridding of spaces."""
    if _ASKS_FOR_PLACE.search(text):
        yield text
        return
    # A raw string may hold anything, even what looks like a line marker.
    for raw_string in _RAW_STRING.finditer(text):
        yield raw_string[1]

    opening, *marked = _WORK_FOLDER_MARKER.split(text)  # each marker adds its file, its flags and the text after it
    yield opening
    project_runs: list[list[bytes]] = []  # the project's code, from each change of file to the next
    place = None
    for file, flags, following in zip(marked[::3], marked[1::3], marked[2::3], strict=True):
        code, outside = _split_at_marker(following)
        marker = _Marker(file, _SYSTEM_HEADER_FLAG in flags)
        if marker != place:  # or else it only stands for some blank lines
            place = marker
            code = b"\n#%s%s%s" % (file, b" 3" if marker.is_system else b"", code)
            yield file
            project_runs.append([])
        if _PROJECT_FILE.match(file):
            project_runs[-1].append(code)
        else:
            yield code
        if outside:
            place = None
            yield outside
    for run in filter(None, project_runs):
        yield _digest_of_parts(b"".join(run), _without_spaces, _run_digests).encode()


def _split_at_marker(text: bytes) -> tuple[bytes, bytes]:
    """Return the text before the first line marker, and the rest."""
    marker = _ANY_MARKER.search(text)
    if not marker:
        return text, b""
    return text[: marker.start()], text[marker.start() :]


def _without_spaces(text: bytes) -> Iterator[bytes]:
    """Yield a text without the spaces and line ends that a comment leaves, wherever they plainly join no two tokens."""
    # A zero byte stays in the code at each directive, and wherever a verbatim part is taken out.
    parts = _VERBATIM.split(text.replace(b"\n#", b"\n\0\n#"))
    for verbatim in parts[1::2]:
        yield verbatim.rstrip()
    words = b'"\0'.join(parts[::2]).split()
    code = b" ".join(words)
    for mark in _PUNCTUATION:
        code = code.replace(b" " + mark, mark).replace(mark + b" ", mark)
    yield code
