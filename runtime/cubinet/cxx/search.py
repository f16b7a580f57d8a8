"""Finds a function's declarations in sources as they are written, to learn the names of its parameters.

The sources can be as large as CUTLASS, and be asked about a thousand functions. So they are searched as bytes for the
name, and only the text around each place is decoded and parsed.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..base import regex
from .declarations import DeclaredParameter, FunctionDeclaration, parse_declaration
from .expressions import bare_name
from .tokens import tokens

_BYTES_BEFORE = 4000  # how far from its name a declaration may start
_BYTES_AFTER = 8192  # and end
_USUAL_BYTES_BEFORE = 256
_USUAL_BYTES_AFTER = 512
_RESULT_LENGTH = 400  # the characters before a name that are searched for a result type
_SEARCHES_BEFORE_INDEX = 100  # which take about as long as making it
_UNKNOWN_PARAMETERS = "(...)"
_ANY_NAME = "cubinet_function"

# A comment, a preprocessor directive, or a literal that could be mistaken for one. ^ would be far slower than \n.
_COMMENT_OR_LITERAL = regex.lazy(
    r"//[^\n]*|/\*.*?\*/|\n[ \t]*#[^\n]*"
    r'|R"([^\s()\\]{0,16})\(.*?\)\1"'  # a raw string
    r'|"(?:\\.|[^"\\\n])*"'  # a string
    r"|'(?:\\.\w*|[^'\\\n])'",  # a character; one by itself, since `1'000` has a quote too
    re.DOTALL,
)

# What comes before the name in a declaration, and not in a call. For a kernel it is like `void BOUNDS(8) `.
_VOID_RESULT = r"\bvoid\b.*[\s):]\Z"
# For a host function it can also be like `int `, `decltype(x) ` or `Box<T> ns::`.
_WORD = r"\b(?!(return|else|case|throw|new|do|if|for|while|switch|constexpr)\b)\w+"
_WORD_WITH_ARGUMENTS = rf"{_WORD}\s*\((?:[^()]|\([^()]*\))*\)"  # a macro, a decltype or an attribute
_END_OF_TEMPLATE_ARGUMENTS = r"[\w)]\s?>[\s>]*"
_SCOPES = r"(\w+(<[^<>]*>)?::)*"
_POINTER_RESULT = rf"[\w>]\s*\*[\s*]*{_SCOPES}\Z"  # `a * f(x)` fits too, but gives its parameters no names
_ANY_RESULT = (
    rf"{_VOID_RESULT}|{_POINTER_RESULT}|({_WORD}|{_WORD_WITH_ARGUMENTS}|{_END_OF_TEMPLATE_ARGUMENTS})\s+{_SCOPES}\Z"
)

_OPENING_BRACKET = regex.lazy(rb"\s*\(")
_NAME_BEFORE_BRACKET = rb"\b(\w+)\s*\("
_WORD_START = regex.lazy(rb"(?<!\w)")
_BRACKET_OR_SEMICOLON = regex.lazy(r"[();]")
_END_OF_STATEMENT = regex.lazy(r";[\s}]*\n")  # at the end of a line, so that it is not in a string
_REACHES_BODY = regex.lazy(r"[^;{}]*\{")  # as `int n) {` does, and `int n);` does not
# A brace, with what it opens if that is like `inline namespace v1 {` or `struct Box {`.
_BRACE = r"(?P<inline>\binline\s+)?\b(?:namespace|struct|class)\s+(?P<name>[\w:]+)\s*\{|\{|\}"


class SourceDeclaration(NamedTuple):
    """What looks like a declaration of the function, and where it is."""

    parsed: FunctionDeclaration  # but for its name
    is_kernel: bool
    is_preferred: bool  # it is a launcher's definition, whose names may differ from those in its header
    content: bytes  # of its file
    offset: int  # of its name


class SourceSearch:
    """Finds declarations in some sources. Once it has been asked about many functions, it makes an index of them."""

    def __init__(self, sources: Iterable[bytes]) -> None:
        self._sources = list(sources)
        self._searches = 0

    def declarations(self, function: str, launcher: bool) -> list[SourceDeclaration]:
        """Return the declarations of `function`: any `__global__` ones for a kernel, and any others for a launcher."""
        name = bare_name(function)
        if not (name.isascii() and name.isidentifier()):
            return []
        declarations = []
        for content, offset in self._places_of(name.encode()):
            declaration = _read_declaration(content, offset, launcher)
            if declaration:
                declarations.append(declaration)
        of_wanted_kind = [declaration for declaration in declarations if declaration.is_kernel != launcher]
        return of_wanted_kind or declarations

    def _places_of(self, name: bytes) -> list[tuple[bytes, int]]:
        """Return each source and offset at which `name` is a whole word, and is followed by `(`."""
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_INDEX:
            return self._index.get(name, [])
        return [(content, offset) for content in self._sources for offset in _find_before_bracket(content, name)]

    @functools.cached_property
    def _index(self) -> dict[bytes, list[tuple[bytes, int]]]:
        index: dict[bytes, list[tuple[bytes, int]]] = {}
        for content in self._sources:
            for match in re.finditer(_NAME_BEFORE_BRACKET, content):
                index.setdefault(match[1], []).append((content, match.start()))
        return index


def find_declarations(sources: Iterable[bytes], function: str, launcher: bool) -> list[SourceDeclaration]:
    """Return the declarations of `function`, preferring `__global__` ones for a kernel and others for a launcher."""
    return SourceSearch(sources).declarations(function, launcher)


def are_kernels(declarations: list[SourceDeclaration]) -> bool:
    """Tell whether there are declarations, and all are `__global__`."""
    return bool(declarations) and all(declaration.is_kernel for declaration in declarations)


def agreed_names(declarations: list[SourceDeclaration], count: int) -> list[str | None]:
    """Return the parameter names on which all declarations with `count` parameters agree.

    Where they differ the name is None, since no name is better than a wrong one.
    """
    fitting = [declaration for declaration in declarations if _takes_exactly(declaration.parsed, count)]
    if len(fitting) == 1:  # the usual case
        return _names(fitting[0].parsed.parameters)
    preferred = [declaration for declaration in fitting if declaration.is_preferred]
    agreed = []
    for position in range(count):
        names = _names_at(preferred, position) or _names_at(fitting, position)
        agreed.append(names.pop() if len(names) == 1 else None)
    return agreed


def _takes_exactly(function: FunctionDeclaration, count: int) -> bool:
    """Tell whether `function` has `count` parameters, and no pack that hides how many there are."""
    return len(function.parameters) == count and not any(parameter.is_pack for parameter in function.parameters)


def _names_at(declarations: list[SourceDeclaration], position: int) -> set[str]:
    """Return the names that `declarations` give the parameter at `position`."""
    return {declaration.parsed.parameters[position].name for declaration in declarations} - {""}


def template_parameters(sources: Iterable[bytes], function: str, launcher: bool) -> list[list[str | None]]:
    """Return the names of the template parameters in each declaration of `function`.

    If the declarations differ, and some are in the namespace that `function` names, only those count.
    """
    declarations = find_declarations(sources, function, launcher)
    templates = [declaration for declaration in declarations if declaration.parsed.template]
    names = [_names(declaration.parsed.template or ()) for declaration in templates]
    if all(other == names[0] for other in names):
        return names
    namespace = function.removeprefix("::").split("::")[:-1]
    in_namespace = [
        its_names for declaration, its_names in zip(templates, names, strict=True) if _scopes(declaration) == namespace
    ]
    return in_namespace or names


def _names(parameters: Sequence[DeclaredParameter]) -> list[str | None]:
    """Return the name of each parameter, or None where it has none."""
    return [parameter.name or None for parameter in parameters]


def _scopes(declaration: SourceDeclaration) -> list[str]:
    """Return the names of the namespaces and classes around `declaration`, as far as its own file shows them."""
    open_braces: list[list[str]] = []  # the names that each adds
    for brace in re.finditer(_BRACE, _without_comments(declaration.content[: declaration.offset])):
        if brace[0] == "}":
            del open_braces[-1:]
        elif brace["name"] and not brace["inline"]:
            open_braces.append(brace["name"].split("::"))
        else:
            open_braces.append([])
    return [name for names in open_braces for name in names]


def _find_before_bracket(content: bytes, name: bytes) -> Iterator[int]:
    """Yield each offset at which `name` is a whole word, and is followed by `(`."""
    offset = content.find(name)
    while offset >= 0:
        if _OPENING_BRACKET.match(content, offset + len(name)) and _WORD_START.match(content, offset):
            yield offset
        offset = content.find(name, offset + 1)


def _read_declaration(content: bytes, offset: int, launcher: bool) -> SourceDeclaration | None:
    """Parse the declaration whose name is at `offset`. Return None if what is there looks like a call."""
    head = _statement_before(content, offset)
    if not _ends_with_result(head[-_RESULT_LENGTH:], launcher):
        return None
    tail = _text_after(content, content.index(b"(", offset))
    parsed = _parse_around_name(head, _parameter_list(tail))
    if parsed is None:
        return None
    is_kernel = "global" in head.lower()  # which also finds a project's own macro, such as MY_GLOBAL
    is_preferred = launcher and _REACHES_BODY.match(tail) is not None
    return SourceDeclaration(parsed, is_kernel, is_preferred, content, offset)


@functools.lru_cache(maxsize=256)
def _ends_with_result(head: str, launcher: bool) -> bool:
    """Tell whether the text before a name ends with the type of a function's result."""
    return re.search(_ANY_RESULT if launcher else _VOID_RESULT, head, re.DOTALL) is not None


@functools.lru_cache(maxsize=256)
def _parse_around_name(head: str, parameter_list: str) -> FunctionDeclaration | None:
    """Parse the text before a function's name and after it. In a source of many, most differ only in that name."""
    return parse_declaration([*tokens(head), _ANY_NAME, *tokens(parameter_list)])


def _statement_before(content: bytes, offset: int) -> str:
    """Return the text between the last `;` or brace and `offset`."""
    text = _text_before(content, offset, _USUAL_BYTES_BEFORE)
    if not _END_OF_STATEMENT.search(text):
        text = _text_before(content, offset, _BYTES_BEFORE)
    last_mark = max(map(text.rfind, ";{}"))
    return text[last_mark + 1 :]


def _text_before(content: bytes, offset: int, size: int) -> str:
    """Return the text of up to `size` bytes that end at `offset`, without comments."""
    before = content[max(0, offset - size) : offset]
    if offset > size:
        # The cut may have fallen inside a comment, so drop the rest of its line, and of a block comment.
        before = before.split(b"\n", 1)[-1]
        first_part, comment_end, rest = before.partition(b"*/")
        if comment_end and b"/*" not in first_part:
            before = rest
    return _without_comments(before)


def _text_after(content: bytes, offset: int) -> str:
    """Return the text from `offset` on, at least up to the next `;` if that is within reach."""
    # A short piece nearly always does, and takes far less time to clear of comments.
    text = _without_comments(content[offset : offset + _USUAL_BYTES_AFTER])
    if _END_OF_STATEMENT.search(text) and "/*" not in text:
        return text
    return _without_comments(content[offset : offset + _BYTES_AFTER])


def _parameter_list(text: str) -> str:
    """Return `text` from the `(` that it starts with to its `)`, or `(...)` if that cannot be found."""
    depth = 0
    for mark in _BRACKET_OR_SEMICOLON.finditer(text):
        if mark[0] == ";":
            break
        depth += 1 if mark[0] == "(" else -1
        if depth == 0:
            return text[: mark.end()]
    return _UNKNOWN_PARAMETERS


def _without_comments(data: bytes) -> str:
    """Decode a part of a source, with a space in place of each comment and directive, and `0` for each literal.

    A literal may hold `//`, a brace or a semicolon, and no name depends on its value.
    """
    return _COMMENT_OR_LITERAL.sub(_stand_in, "\n" + data.decode("utf-8", "replace"))


def _stand_in(match: re.Match[str]) -> str:
    """Return what takes the place of a comment or of a literal."""
    return " " if match[0][0] in "/\n" else " 0 "
