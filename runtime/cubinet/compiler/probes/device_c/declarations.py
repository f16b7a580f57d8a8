"""Parses the declarations in the C that cicc writes. Each is parsed only when it is asked for.

The text is regular: names are mangled, each declaration declares one thing, and a line marker comes before it.

    # 7 "0/k.cu"
    struct _ZN2ns1PE {
    # 8 "0/k.cu"
    const float *p;char __nv_no_debug_dummy_end_padding_0[8];} __attribute__((__aligned__(16)));

Anything else raises `Doubt`, down to a space too many: that is all that cicc prints for an attribute of a type.
"""

from __future__ import annotations

import functools
import re
from typing import Literal, NamedTuple

from ....cxx import demangled
from .source_lines import Doubt, Place

_END_OF_DECLARATIONS = b'\n#include "common_functions.h"'  # the functions' bodies follow, and are most of the file
# Names run to thousands of letters, so these pass over whole words, with the simplest tests for each letter.
_RECORD = re.compile(r"\n(?:struct|union) ([^ ;]+) \{")
_ENUM = re.compile(r"\nenum ([^ ;]+) \{")
_TYPEDEF = re.compile(r"\ntypedef [^\n]*")
_KERNEL = re.compile(r"__global__ (?:[^ \n]* )*?void ([^(]+)\(")
_VARIABLE = re.compile(r"__var_used__ ([^\n]*)")
# A struct that holds only padding, and any bit-fields without names.
_PADDED_EMPTY = re.compile(r"(?:\n#[^\n]*\n| ?[a-z ]*: ?\d+;| ?char __nv_no_debug_dummy\w*(?:\[\d+\])?;)+\}")
_MARKER = re.compile(r'\n# (?P<line>\d+) "(?P<file>[^\n]*)"[^\n"]*')
_STRAY_SPACE = r"(?<=[\w$])  (?!\{)|(?<=\*) (?!__attribute__)| (?=[;,:)\[])"
_TOKEN = re.compile(rf"{_MARKER.pattern}|(?P<word>[\w$]+|\S|{_STRAY_SPACE})")
_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*")
_DIRECTIVE = re.compile(r"\n#(?! \d+ \"|if !defined\(|endif|include )([^\n]*)")
_PACKING = re.compile(r"pragma pack\((\d*)\)")
# The values of an enum that is as large as an `int`: cicc gives those of a larger one the suffix L.
_PLAIN_ENUMERATORS = re.compile(r"(?:(?:\n#[^\n]*)*\n?[\w$]+(?: = (?:\d+U?|\(-\d+\)))?(?:,|(?=\})))+\};")

_QUALIFIERS = ("const", "volatile", "__restrict__")
_BUILT_IN = ("void", "char", "short", "int", "long", "float", "double", "signed", "unsigned")
_HARMLESS_ATTRIBUTES = ("__unused__", "__deprecated__", "__may_alias__")


class CType(NamedTuple):
    """A type as it is written."""

    kind: Literal["built-in", "typedef", "record", "enum", "pointer", "array", "function"]
    name: str = ""
    const: bool = False
    inner: CType | None = None  # what a pointer points to, or an array holds
    length: int = 0
    record: Record | None = None  # an anonymous struct or union, which is defined where it is used


class Attributes(NamedTuple):
    """What a declaration's attributes say of its layout."""

    align: int = 0
    packed: bool = False


class Declaration(NamedTuple):
    """A member, a typedef, a parameter or a variable."""

    name: str
    type: CType
    width: int | None  # of a bit-field
    attributes: Attributes
    place: Place


class Record(NamedTuple):
    """A struct or a union."""

    name: str
    is_union: bool
    members: tuple[Declaration, ...]
    attributes: Attributes
    packing: int  # from `#pragma pack`, or 0
    place: Place


class Declarations:
    """The types, kernels and variables of one file. The methods raise `Doubt` for what they cannot find or parse."""

    def __init__(self, content: bytes) -> None:
        self._text = content[: content.find(_END_OF_DECLARATIONS) + 1].decode("utf-8", "surrogateescape")
        self._definitions = {match[1]: match.start() for match in _RECORD.finditer(self._text)}
        self._enums = {match[1]: match.end() for match in _ENUM.finditer(self._text)}
        self._typedefs = {_declared_name(match[0]): match.start() for match in _TYPEDEF.finditer(self._text)}
        self._kernels = {match[1]: match.end() for match in _KERNEL.finditer(self._text)}
        self._variables = {_declared_name(match[1]): match.start(1) for match in _VARIABLE.finditer(self._text)}
        self._records: dict[str, Record] = {}

    def defines(self, name: str) -> bool:
        """Return whether a struct or a union is defined. It is not if the device code has no need of that."""
        return name in self._definitions

    def record(self, name: str) -> Record:
        """Return a struct or a union."""
        if name not in self._records:
            self._records[name] = self._parser(self._definitions, name).record()
        return self._records[name]

    def padded_empty_structs(self) -> list[Record]:
        """Return the structs that hold nothing, and yet take more than a byte, as those do that are aligned."""
        bodies = {name: self._text.index("{", start) + 1 for name, start in self._definitions.items()}
        return [self.record(name) for name, body in bodies.items() if _PADDED_EMPTY.match(self._text, body)]

    def is_plain_enum(self, name: str) -> bool:
        """Return whether an enum has no attribute and only values of 32 bits, which makes it as large as an `int`."""
        return name in self._enums and bool(_PLAIN_ENUMERATORS.match(self._text, self._enums[name]))

    def name_of_enum(self, identifier: str) -> str:
        """Return the C's name for the one enum that the source calls `identifier`."""
        names = self._enums_by_identifier.get(identifier, [])
        if len(names) != 1:
            raise Doubt(f"{len(names)} enums are called {identifier}")
        return names[0]

    @functools.cached_property
    def _enums_by_identifier(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._enums:
            names.setdefault(demangled(name).rpartition("::")[2], []).append(name)
        return names

    def typedef(self, name: str) -> Declaration:
        """Return the declaration of a typedef."""
        parser = self._parser(self._typedefs, name)
        parser.expect("typedef")
        return parser.statement()

    def parameters(self, kernel: str) -> list[CType]:
        """Return the types of a kernel's parameters."""
        return self._parser(self._kernels, kernel).parameters()

    def variable(self, symbol: str) -> CType:
        """Return the type of a variable."""
        return self._parser(self._variables, symbol).statement().type

    def _parser(self, starts: dict[str, int], name: str) -> _Parser:
        if name not in starts:
            raise Doubt(f"{name} is not defined")
        return _Parser(self._text, starts[name])


def _declared_name(line: str) -> str:
    """Return `x` for a line such as `typedef int x[2];` or `typedef void (*x)(int);`."""
    for mark in " __attribute__", ";", ")", "[":
        line = line.partition(mark)[0]
    return line.rpartition(" ")[2].lstrip("(*")


class _Parser:
    """Reads one definition or declaration, from `start`."""

    def __init__(self, text: str, start: int) -> None:
        # Only a marker and a pragma can stand between a definition and the end of the last one.
        lead_in = max(0, text.rfind(";\n", 0, start + 1))
        self._packing = 0
        for directive in _DIRECTIVE.findall(text, lead_in, start):
            packing = _PACKING.fullmatch(directive)
            if not packing:
                raise Doubt(f"#{directive} is unknown")
            self._packing = int(packing[1] or 0)
        self._place = Place("", 0)
        for marker in _MARKER.finditer(text, lead_in, start):
            self._place = Place(marker["file"], int(marker["line"]))
        self._tokens = _TOKEN.finditer(text, start)
        self._word = ""
        self._take()

    def expect(self, word: str) -> None:
        """Read `word`."""
        if not self._accept(word):
            raise Doubt(f"found '{self._word}' in place of '{word}'")

    def record(self) -> Record:
        """Read the definition of a struct or a union."""
        place = self._place
        keyword = self._take()
        record = self._body(self._identifier(), keyword, place)
        self.expect(";")
        return record

    def parameters(self) -> list[CType]:
        """Read the rest of a list of parameters."""
        types = [self._declaration().type]
        while self._accept(","):
            types.append(self._declaration().type)
        self.expect(")")
        return types

    def statement(self) -> Declaration:
        """Read a declaration and its semicolon."""
        declaration = self._declaration()
        self.expect(";")
        return declaration

    def _body(self, name: str, keyword: str, place: Place) -> Record:
        self.expect("{")
        members = []
        while not self._accept("}"):
            members.append(self.statement())
        return Record(name, keyword == "union", tuple(members), self._attributes(), self._packing, place)

    def _declaration(self) -> Declaration:
        place = self._place
        specified = self._specifiers()
        name, derivations = self._declarator()
        for derivation in derivations:
            specified = derivation._replace(inner=specified)
        width = self._number() if self._accept(":") else None
        return Declaration(name, specified, width, self._attributes(), place)

    def _specifiers(self) -> CType:
        """Read a type up to its declarator, as in `const unsigned long` or `struct P`."""
        is_const = self._qualifiers()
        place = self._place
        word = self._identifier()
        if word in _BUILT_IN:
            words = [word]
            while self._word in _BUILT_IN:
                words.append(self._take())
            specified = CType("built-in", " ".join(words))
        elif word == "enum":
            specified = CType("enum", self._identifier())
        elif word not in ("struct", "union"):
            specified = CType("typedef", word)
        elif self._word == "{":
            anonymous = self._body("", word, place)
            if anonymous.attributes.align:  # which may be the member's, and then leaves its size as it is
                raise Doubt(f"an anonymous {word} is aligned")
            specified = CType("record", record=anonymous)
        else:
            specified = CType("record", self._identifier())
        return specified._replace(const=self._qualifiers() or is_const)

    def _declarator(self) -> tuple[str, list[CType]]:
        """Read a declarator. Return its name, and its pointers, arrays and functions, from the innermost type out."""
        pointers = []
        while self._accept("*"):
            pointers.append(CType("pointer", const=self._qualifiers()))
        name = ""
        enclosed: list[CType] = []
        if self._accept("("):
            name, enclosed = self._declarator()
            self.expect(")")
            if not enclosed:
                raise Doubt(f"{name} has needless parentheses")
        elif self._word not in ("__attribute__", *":;,)["):
            name = self._identifier()
        suffixes = []
        while self._word in ("[", "("):
            if self._accept("["):
                suffixes.append(CType("array", length=0 if self._word == "]" else self._number()))
                self.expect("]")
            else:
                self._skip_parentheses()
                suffixes.append(CType("function"))
        return name, [*pointers, *reversed(suffixes), *enclosed]

    def _qualifiers(self) -> bool:
        """Read any qualifiers, and return whether `const` is among them."""
        words = []
        while self._word in _QUALIFIERS:
            words.append(self._take())
        return "const" in words

    def _attributes(self) -> Attributes:
        align = 0
        packed = False
        while self._accept("__attribute__"):
            self.expect("(")
            self.expect("(")
            name = self._take()
            if name == "__aligned__":
                self.expect("(")
                align = max(align, self._number())
                self.expect(")")
            elif name == "__packed__":
                packed = True
            elif name not in _HARMLESS_ATTRIBUTES:
                raise Doubt(f"the attribute {name} is unknown")
            self.expect(")")
            self.expect(")")
        return Attributes(align, packed)

    def _skip_parentheses(self) -> None:
        self.expect("(")
        while not self._accept(")"):
            if self._word == "(":
                self._skip_parentheses()
            else:
                self._take()

    def _identifier(self) -> str:
        word = self._take()
        if not _IDENTIFIER.fullmatch(word):
            raise Doubt(f"found '{word}' in place of a name")
        return word

    def _number(self) -> int:
        word = self._take()
        if not word.isascii() or not word.isdecimal():
            raise Doubt(f"found '{word}' in place of a number")
        return int(word)

    def _accept(self, word: str) -> bool:
        """Read `word` if it comes next, and return whether it did."""
        if self._word != word:
            return False
        self._take()
        return True

    def _take(self) -> str:
        """Return the next word, and note where the one after it is from."""
        taken = self._word
        for token in self._tokens:
            if token["word"]:
                self._word = token["word"]
                return taken
            self._place = Place(token["file"], int(token["line"]))
        if not taken:
            raise Doubt("the text ends inside a declaration")
        self._word = ""
        return taken
