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
    index: int


@dataclass
class Address:
    base: object
    offset: int


@dataclass
class Negated:
    predicate: Register


_COMMENT = re.compile(r'//[^\n]*|/\*.*?\*/|^\s*\.(?:loc|file)\s[^\n]*|"[^"\n]*"', re.DOTALL | re.MULTILINE)
_HEADER = re.compile(r"\.(?:entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?[^{;]*\{")
_STATEMENT = re.compile(r"\s*([{}]|[\w$]+\s*:(?!:)|[^;]*;)")
_INSTRUCTION = re.compile(r"(?:@(!?[%\w$]+)\s+)?([\w.:]+)\s*(.*)")
_OPERAND = re.compile(r"\[[^]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")


class Scope(ChainMap):
    """The names within a pair of braces. `%r<9>` is kept under "%r<", and its registers are made on demand."""

    def find(self, name):
        family = name.rstrip("0123456789") + "<"
        for names in self.maps:
            if name in names:
                return names[name]
            if family in names and name[-1].isdigit():
                return names.setdefault(name, Register(names[family].bits))
        return name

    def declare(self, text):
        """Takes a declaration such as ".reg .b32 a, b" or ".shared .align 4 .b8 tile[64]", and returns its last."""
        text = re.sub(r"\.ptr\s*(\.(global|shared|const|local))?\s*(\.align\s+\d+)?", "", text)
        align = re.search(r"\.align\s+(\d+)", text)
        space, *words = re.findall(r"\.(\w+)", text)
        bits = next((BITS[word] for word in words if word in BITS), None)
        if bits is None:
            raise unknown(f"the type in `{text.strip()}`")
        for declarator in re.sub(r"\.align\s+\d+|\.\w+", "", text).split(","):
            name = re.search(r"[%\w$]+<?", declarator)[0]
            count = math.prod(int(size or 0) for size in re.findall(r"\[(\d*)\]", declarator))
            variable = Variable(name, space, count * bits // 8, int(align[1]) if align else bits // 8)
            self[name] = Register(bits) if space == "reg" else variable
        return self[name]


def _operand(text, scope):
    """A list stands for {a, b} or (a, b), a tuple for a|b, and a string for a special register or a global."""
    text = text.strip()
    if text[0] == "[":
        base, offset = re.fullmatch(r"\[\s*([^-+\s]+)[\s+]*(.*?)\s*\]", text).groups()
        return Address(_operand(base, scope), int(offset or "0", 0))
    if text[0] in "{(":
        return [_operand(item, scope) for item in text[1:-1].split(",") if item.strip()]
    if "|" in text:
        return tuple(_operand(item, scope) for item in text.split("|"))
    if text[0] == "!":
        return Negated(_operand(text[1:], scope))
    if text[:2].lower() in ("0f", "0d"):
        return np.frombuffer(bytes.fromhex(text[2:])[::-1], f"f{len(text[2:]) // 2}")[0]
    if text[0] in "-0123456789":
        return np.float64(text) if "." in text else int(text.rstrip("U"), 0)
    return 32 if text == "WARP_SZ" else scope.find(text)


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
        return modifier in self.modifiers

    def choice(self, choices, default=None):
        """The first modifier that is one of these."""
        return next((word for word in self.modifiers if word in choices), default)


class Function:
    """A kernel or a device function."""

    def __init__(self, header, module_scope):
        self.name, self._header, self._scope = header[2], header, module_scope.new_child()
        self.results, self.params = (
            [self._scope.declare(item) for item in (header[group] or "").split(",") if item.strip()] for group in (1, 3)
        )

    @functools.cached_property
    def code(self):
        """The instructions, which end with a return. Operands are resolved last, since labels may come later."""
        scope, found = self._scope.new_child(), []
        for match in _STATEMENT.finditer(self._header.string, self._header.end()):
            text = match[1]
            if text == "{":
                scope = scope.new_child()
            elif text == "}":
                scope = scope.parents
                if len(scope.maps) == len(self._scope.maps):
                    break
            elif text[-1] == ":":
                scope[text[:-1].strip()] = Label(len(found))
            elif text.startswith((".reg", ".local", ".shared", ".param")):
                scope.declare(text[:-1])
            elif text != ";" and not text.startswith((".pragma", ".callprototype")):
                found.append((text[:-1], scope))
        return [Instruction(*item) for item in [*found, ("ret", scope)]]


@functools.lru_cache(maxsize=16)
def parse(ptx):
    """A module's functions, by name. Its globals and constants are the driver's business."""
    text, scope = _COMMENT.sub("", ptx), Scope()
    for declaration in re.findall(r"^(?:\.\w+ +)?(\.shared\s[^;]*);", text, re.MULTILINE):
        scope.declare(declaration)
    return {header[2]: Function(header, scope) for header in _HEADER.finditer(text)}
