"""PTX text as functions, instructions and operands. A function's body is parsed when it is first needed."""

from __future__ import annotations

import functools
import math
import re
from collections import ChainMap
from dataclasses import dataclass

import numpy as np

from .fault import unknown
from .formats import BITS


@dataclass(eq=False)
class Register:
    """A register. Each object is a register of its own, whose values a frame keeps."""

    bits: int


@dataclass(eq=False)
class Variable:
    """Something declared in the shared, local or parameter space. Dynamic shared memory has size 0."""

    name: str
    space: str
    size: int
    align: int


@dataclass
class Label:
    """The target of a branch: the index of the instruction that follows it."""

    index: int


@dataclass
class Address:
    """The operand [base+offset]."""

    base: object
    offset: int


@dataclass
class Negated:
    """The operand !predicate."""

    predicate: Register


@dataclass
class Part:
    """The operand register.b0 or register.h1: a byte or a half, whose lowest bit is `start`."""

    whole: object
    start: int
    bits: int


# What means nothing here: both kinds of comment, debugging lines such as `.loc 1 5 3`, and strings.
_COMMENT = re.compile(r'//[^\n]*|/\*.*?\*/|^\s*\.(?:loc|file)\s[^\n]*|"[^"\n]*"', re.DOTALL | re.MULTILINE)
# A definition up to its brace: `.func (.param .b32 result) name(.param .b32 x) {`
_HEADER = re.compile(
    r"\.(?:entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*(?:\((?P<params>[^)]*)\))?[^{;]*\{"
)
# A brace, a label such as `$L__BB0_2:`, or anything else up to its semicolon.
_STATEMENT = re.compile(r"\s*([{}]|[\w$]+\s*:(?!:)|[^;]*;)")
# The guard, the opcode and the operands of `@!%p1 add.s32 %r1, %r2, 4`.
_INSTRUCTION = re.compile(r"(?:@(!?[%\w$]+)\s+)?([\w.:]+)\s*(.*)")
# `[%rd1+4]`, `{%f1, %f2}`, `(param0, param1)`, or anything else up to a comma.
_OPERAND = re.compile(r"\[[^]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
# The base and the offset of `[%rd1+-4]`. The offset may be empty.
_ADDRESS = re.compile(r"\[\s*([^-+\s]+)[\s+]*(.*?)\s*\]")
# The register, the unit and the index of `%r1.b3` or `%r1.h0`.
_PART = re.compile(r"(.+)\.([bh])([0-3])")
# At the start of a line, and so outside any function: `.extern .shared .align 16 .b8 tile[];`
_MODULE_SHARED = re.compile(r"^(?:\.\w+ +)?(\.shared\s[^;]*);", re.MULTILINE)

# The parts of a declaration.
_POINTEE = re.compile(r"\.ptr\s*(\.(global|shared|const|local))?\s*(\.align\s+\d+)?")  # `.ptr .global .align 4`
_ALIGNMENT = re.compile(r"\.align\s+(\d+)")  # `.align 16`
_DIRECTIVE = re.compile(r"\.(\w+)")  # `.shared` or `.b8`
_DECLARED_NAME = re.compile(r"[%\w$]+<?")  # `tile`, or the `%r<` of `%r<9>`
_EXTENT = re.compile(r"\[(\d*)\]")  # `[64]`, or `[]` for dynamic shared memory


class Scope(ChainMap):
    """The names within a pair of braces. `%r<9>` is kept under "%r<", and its registers are made on demand."""

    def find(self, name):
        """Return what a name stands for, innermost first. One that is not declared here is returned as it is."""
        family = name.rstrip("0123456789") + "<"
        for names in self.maps:
            if name in names:
                return names[name]
            if family in names and name[-1].isdigit():
                return names.setdefault(name, Register(names[family].bits))
        return name

    def declare(self, text):
        """Add what a declaration such as ".reg .b32 a, b" or ".shared .align 4 .b8 tile[64]" names. Return the last."""
        text = _POINTEE.sub("", text)  # whose space and alignment are not the variable's own
        space, *directives = _DIRECTIVE.findall(text)
        types = [word for word in directives if word in BITS]
        if not types:
            raise unknown(f"the type in `{text.strip()}`")
        bits = BITS[types[0]]
        alignment = _ALIGNMENT.search(text)
        align = int(alignment[1]) if alignment else bits // 8
        declarators = _DIRECTIVE.sub("", _ALIGNMENT.sub("", text))
        for declarator in declarators.split(","):
            name = _DECLARED_NAME.search(declarator)[0]
            if space == "reg":
                self[name] = Register(bits)
            else:
                count = math.prod(int(extent or 0) for extent in _EXTENT.findall(declarator))
                self[name] = Variable(name, space, count * bits // 8, align)
        return self[name]


def _operand(text, scope):
    """Parse an operand.

    A list stands for {a, b} or (a, b), a tuple for a|b, and a string for a special register or a global.
    """
    text = text.strip()
    if text[0] == "[":
        base, offset = _ADDRESS.fullmatch(text).groups()
        return Address(_operand(base, scope), int(offset or "0", base=0))
    if text[0] in "{(":
        return [_operand(item, scope) for item in text[1:-1].split(",") if item.strip()]
    if "|" in text:
        return tuple(_operand(item, scope) for item in text.split("|"))
    if text[0] == "!":
        return Negated(_operand(text[1:], scope))
    part = _PART.fullmatch(text)
    if part:
        bits = 8 if part[2] == "b" else 16
        return Part(_operand(part[1], scope), start=bits * int(part[3]), bits=bits)
    if text[0] in "-0123456789":
        return _number(text)
    if text == "WARP_SZ":
        return 32
    return scope.find(text)


def _number(text):
    """Parse a literal: an integer such as -4 or 0xFFU, a decimal, or a float's bits as in 0f3F800000 or 0d3FF0..."""
    if text[:2].lower() in ("0f", "0d"):
        little_endian = bytes.fromhex(text[2:])[::-1]
        return np.frombuffer(little_endian, f"f{len(little_endian)}")[0]
    if "." in text:
        return np.float64(text)
    return int(text.rstrip("U"), base=0)


class Instruction:
    """`ld.global.v2.f32` has the name "ld", the types ["f32"], and the modifiers "global" and "v2"."""

    def __init__(self, text, scope):
        self.text = " ".join(text.split())
        guard, self.opcode, operands = _INSTRUCTION.fullmatch(self.text).groups()
        self.name, *words = self.opcode.split(".")
        self.types = [word for word in words if word in BITS]
        self.type = self.types[-1] if self.types else None
        self.modifiers = [word for word in words if word not in BITS]
        self.guard = guard and _operand(guard, scope)
        self.operands = [_operand(item, scope) for item in _OPERAND.findall(operands)]
        self.definition = None  # its entry in the instruction table, once it has run

    def has(self, modifier):
        """Return whether the opcode has this modifier."""
        return modifier in self.modifiers

    def choice(self, choices, default=None):
        """Return the first modifier that is one of `choices`, or else `default`."""
        for modifier in self.modifiers:
            if modifier in choices:
                return modifier
        return default


class Function:
    """A kernel or a device function."""

    def __init__(self, header, module_scope):
        self.name = header["name"]
        self._header = header
        self._scope = module_scope.new_child()
        self.results = self._declare_all(header["results"] or "")
        self.params = self._declare_all(header["params"] or "")

    def _declare_all(self, declarations):
        """Declare each item of a list with commas, and return the variables."""
        return [self._scope.declare(item) for item in declarations.split(",") if item.strip()]

    @functools.cached_property
    def code(self):
        """The instructions, which end with a return. Operands are resolved last, since labels may come later."""
        scope = self._scope.new_child()
        statements = []  # each instruction's text, and the scope that it lies in
        for match in _STATEMENT.finditer(self._header.string, self._header.end()):
            text = match[1]
            if text == "{":
                scope = scope.new_child()
            elif text == "}":
                scope = scope.parents
                if len(scope.maps) == len(self._scope.maps):
                    break  # it was the function's own brace
            elif text[-1] == ":":
                scope[text[:-1].strip()] = Label(len(statements))
            elif text.startswith((".reg", ".local", ".shared", ".param")):
                scope.declare(text[:-1])
            elif text != ";" and not text.startswith((".pragma", ".callprototype")):
                statements.append((text[:-1], scope))
        statements.append(("ret", scope))
        return [Instruction(text, scope) for text, scope in statements]


@functools.lru_cache(maxsize=16)
def parse(ptx):
    """Return a module's functions, by name. Its globals and constants are the driver's business."""
    text = _COMMENT.sub("", ptx)
    scope = Scope()
    for declaration in _MODULE_SHARED.findall(text):
        scope.declare(declaration)
    return {header["name"]: Function(header, scope) for header in _HEADER.finditer(text)}
