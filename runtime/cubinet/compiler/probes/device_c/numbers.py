"""Tells which built-in type a declaration has. The C has `long long` for `__int128`, and an integer for some enums."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ....cxx import demangled
from .declarations import Declaration, Declarations
from .source_lines import Doubt, SourceLines, words_of

_BOOLEAN = 2  # these are DWARF's encodings
_FLOAT = 4
_SIGNED = 5
_UNSIGNED = 7
IS_X86 = os.uname().machine == "x86_64"  # elsewhere `char` may have no sign, and bit-fields have other rules


class Number(NamedTuple):
    """A built-in type or an enum, as the debug information would describe it. Its alignment is its size."""

    name: str
    size: int
    encoding: int | None  # None for an enum
    may_be_wider: bool = False  # it could be an `__int128`, or an enum of one


_BOOL = Number("__nv_bool", 1, _BOOLEAN)
_CHAR = Number("char", 1, _SIGNED)
_NUMBERS = [
    _BOOL,
    _CHAR,
    Number("signed char", 1, _SIGNED),
    Number("unsigned char", 1, _UNSIGNED),
    Number("short", 2, _SIGNED),
    Number("unsigned short", 2, _UNSIGNED),
    Number("int", 4, _SIGNED),
    Number("unsigned int", 4, _UNSIGNED),
    Number("long", 8, _SIGNED),
    Number("unsigned long", 8, _UNSIGNED),
    Number("long long", 8, _SIGNED),
    Number("unsigned long long", 8, _UNSIGNED),
    Number("float", 4, _FLOAT),
    Number("double", 8, _FLOAT),
]
_BY_SPELLING = {f"signed {number.name}": number for number in _NUMBERS} | {number.name: number for number in _NUMBERS}
_BY_SPELLING["unsigned"] = _BY_SPELLING["unsigned int"]
# The typedefs that the compiler itself declares.
COMPILERS_TYPEDEFS = {
    "__nv_bool": _BOOL,
    "__int128_t": Number("__int128", 16, _SIGNED),
    "__uint128_t": Number("unsigned __int128", 16, _UNSIGNED),
}

# A whole statement that spells an integer type with keywords, or with the standard name of one.
_INTEGER_WORD = r"(?:bool|char|short|int|long|signed|unsigned|(?:std::)?(?:u?int(?:8|16|32|64)_t|size_t))\b"
_OTHER_WORD = r"(?:const|volatile|mutable|typedef|__extension__|(?:public|protected|private)(?= ?:) ?:?)"
_TYPE = rf"(?:{_OTHER_WORD} ?)*(?P<type>{_INTEGER_WORD}(?: (?:{_INTEGER_WORD}|const\b|volatile\b))*)"
_POINTERS = r"(?: ?[*&](?: ?(?:const|volatile|__restrict__|__restrict)\b)*)*"
_DECLARATOR = rf"{_POINTERS} ?[\w$]+(?: ?\[[\w$ *+-]*\])*(?: ?[:=] ?[\w$-]+)?"
_PLAIN_DECLARATION = re.compile(rf"{_TYPE}{_DECLARATOR}(?: ?,{_DECLARATOR})* ?[;{{]")
_PLAIN_ALIAS = re.compile(rf"(?:{_OTHER_WORD} ?)*using [\w$]+ ?= ?{_TYPE}{_POINTERS} ?;")
# A keyword that no bracket follows is part of the declared type itself, and not of a template's argument or a cast.
_INTEGER = re.compile(r"\b(?:bool|char|char(?:8|16|32)_t|wchar_t|short|int|long|signed|unsigned)\b[^<>)]*$")
_AFTER_NAME = r"\s*(?:$|[\[,:=);{]|__attribute__|alignas)"
_ALIAS = re.compile(r"\busing\s+[\w$]+\s*=(.*)")
_NOT_THE_TYPE = ("const", "volatile", "__restrict__", "__restrict")


class NumberReader:
    """Finds the types behind the C's spellings. Its methods raise `Doubt`."""

    def __init__(self, declarations: Declarations, source: SourceLines) -> None:
        self._declarations = declarations
        self._source = source

    def declared(self, spelling: str, declaration: Declaration, owner: str) -> Number:
        """Return the type that `declaration` spells so. `owner` is the C's name of its struct, or of the typedef."""
        number = _BY_SPELLING.get(spelling)
        if number is None or (number is _CHAR and not IS_X86):
            raise Doubt(f"the type {spelling} is unknown")
        if number.encoding == _FLOAT:
            return number
        if declaration.width is not None:
            return _of_bit_field(number, self._plain_type(declaration))
        if "long long" in number.name:
            number = number._replace(may_be_wider=self._plain_type(declaration).count("long") != 2)
        # The rest may go by the looks of the source: an enum holds the same bits as its integer type.
        types = self._written_types(declaration)
        if types and all(map(_INTEGER.search, types)):
            return number
        enum = self._fixed_enum(types, owner)
        if enum is not None:
            return number._replace(name=enum, encoding=None)
        return number

    def _plain_type(self, declaration: Declaration) -> tuple[str, ...]:
        """Return the words of a declaration's type. There are none unless each statement with its name has the same."""
        types = set()
        for statement in self._source.statements(declaration.place, _source_name(declaration)):
            text = " ".join(statement.split())
            plain = _PLAIN_DECLARATION.fullmatch(text) or _PLAIN_ALIAS.fullmatch(text)
            types.add(tuple(_type_words(plain["type"])) if plain else ())
        return types.pop() if len(types) == 1 else ()

    def _written_types(self, declaration: Declaration) -> list[str]:
        """Return the type that the source gives a name, for each statement on its line that seems to declare it."""
        name = _source_name(declaration)
        types = []
        for statement in self._source.statements(declaration.place, name):
            alias = _ALIAS.search(statement)
            if alias and words_of(alias[0])[1] == name:
                types.append(alias[1])
                continue
            declarator = re.search(rf"(?<![\w$]){re.escape(name)}{_AFTER_NAME}", statement)
            if declarator:
                types.append(statement[: declarator.start()])
        return types

    def _fixed_enum(self, types: list[str], owner: str) -> str | None:
        """Return the name of the enum that a declaration has, if its integer stands for one."""
        enums = self._source.fixed_enums
        named = {word for text in types for word in words_of(text) if word in enums}
        if "<" in demangled(owner) or demangled(owner).startswith("_Z"):  # a template's parameter may be an enum
            if named or any(f"{len(enum)}{enum}" in owner for enum in enums):
                raise Doubt(f"an integer in {owner} could be an enum")
            return None
        if not named and types and not all(map(_is_blank, types)):
            return None
        last_words = {word for text in types for word in _type_words(text)[-1:]}
        if len(named) != 1 or last_words != named:
            raise Doubt(f"an integer in {owner} could be an enum")
        [enum] = named
        return self._declarations.name_of_enum(enum)


def padding_type(spelling: str) -> Number:
    """Return the type of a bit-field that has no name, and so cannot be looked up. Only its size matters."""
    if spelling not in _BY_SPELLING or "long long" in spelling:
        raise Doubt(f"a bit-field without a name has the type {spelling}")
    return _BY_SPELLING[spelling]


def _of_bit_field(number: Number, words: tuple[str, ...]) -> Number:
    """Return the type of a bit-field. The C gives each a sign, and spells `bool` as an integer."""
    if not words or ("long long" in number.name and words.count("long") != 2):
        raise Doubt("a bit-field's type is not plain")
    if words == ("bool",):
        return _BOOL
    if words == ("char",) and number.encoding == _SIGNED:
        return _CHAR
    return number


def _source_name(declaration: Declaration) -> str:
    return demangled(declaration.name).rpartition("::")[2]


def _type_words(text: str) -> list[str]:
    return [word for word in words_of(text) if word not in _NOT_THE_TYPE]


def _is_blank(text: str) -> bool:
    return not _type_words(text)
