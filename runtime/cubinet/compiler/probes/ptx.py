"""Reads PTX, and cuts from it what the user did not ask for. No other module knows how PTX is spelled.

A module can be tens of megabytes, so it is searched with regular expressions, and only for what is asked. Those that
look for the start of a line begin with a newline, not with ^, since the regex engine skips to a literal far faster.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from ...base import CompileError, regex

_NAME = r"[\w$]+"
_LINKAGE = r"(?:\.(?:visible|weak|extern) )*"
# .global .align 1 .b8 table[3] = {1, 2, 3};
_VARIABLE = regex.lazy(
    rf"\n{_LINKAGE}\.(?P<space>global|const) (?:\.attribute\(\.managed\) )?\.align \d+ \.\w+ (?P<name>{_NAME})"
    r"(?:\[(?P<size>\d{1,12})\])?(?: = (?P<value>[^\n]*))?;(?=\n)"
)
# .visible .entry scale(.param .u64 x) {     A declaration ends with a semicolon instead.
_KERNEL = regex.lazy(
    rf"\n{_LINKAGE}\.entry (?P<name>{_NAME})\s*\((?P<params>[^()]*)\)[^;{{]*(?:\.pragma[^;]*;[^;{{]*)*(?P<end>[;{{])"
)
# .func (.param .b32 result) twice(.param .b32 x) {
_FUNCTION = regex.lazy(rf"\n{_LINKAGE}\.func\s+(?:\([^()]*\)\s*)?(?P<name>{_NAME})[^;{{]{{0,65536}}(?P<end>[;{{])")
# The start of any function, kernel or variable that a linker sees.
_LINKED_SYMBOL = regex.lazy(
    r"\n\.(?P<linkage>extern|visible|weak|common) (?:\.func\s+(?:\([^()]*\)\s*)?|\.entry |"
    rf"\.(?:global|const) [^\n]{{0,40}}?\.align \d+ \.\w+ )(?P<name>{_NAME})"
)
# .param .align 8 .b8 scale_param_0[24]
_PARAMETER = regex.lazy(
    r"\.param (?:\.align (?P<align>\d{1,6}) )?\.[a-z]+(?P<bits>\d{1,3})\b[^,\[]*(?:\[(?P<length>\d{1,6})\])?"
)
# A brace, or a comment or string in which a brace does not count.
_BRACE = regex.lazy(r'[{}]|//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
# A probe's name. It must match whole, since nvcc builds other symbols from the name of a unit's first variable.
_PROBE = regex.lazy(r"cubinet_probe_\w+|_Z(?:N\d+_INTERNAL_\w+?)?\d+cubinet_probe_(?:type|list)I[\w$]*")
_SYMBOL_IN_VALUE = regex.lazy(r"(?<![\w$])(?!generic\()[A-Za-z_$][\w$]*")  # `x` in `{generic(x), 0}`
_SYMBOL_IN_CODE = regex.lazy(r"(?<![\w$.%])[A-Za-z_$][\w$]*")  # no register (%r1), and no qualifier (.u32)
_WHOLE_SYMBOL = regex.lazy(_SYMBOL_IN_CODE.pattern + r"(?![\w$.])")  # nor an operation (st.u32)
_ADDRESS_MOVE = regex.lazy(rf"\tmov\.[ub]64\s+%\w+, ({_NAME});")
_FILE = regex.lazy(r'\n(?P<start>\s?\.file\s+(?P<number>\d{1,9}) )"(?P<path>[^\n]*)"[^\n"]*')  # .file 1 "k.cu", 0, 0
_EXPORT_COMMENT = regex.lazy(r"\n\t// \.(?:globl|weak)\t[^\n]*")
_DEBUG_ADDRESS = regex.lazy(rf"\n\.b64 ({_NAME})")
_DEBUG_SECTION = regex.lazy(r"\n\s*\.section\s+\.debug_\w+\s*\{[^}]*\}")
_DATA_ROW = regex.lazy(r"\.b(8|16|32|64) ([^\n]*)")  # .b8 1,2,3
_NOT_CODE = regex.lazy(r"//.*|^\s*\.(?:loc|file)\b.*", re.MULTILINE)
_INSTRUCTION = regex.lazy(
    r"[\s{}]*(?:[\w$]+:[\s{}]+)*(?:@!?[%\w$]+\s+)?"  # a label and a predicate, as in `$L1: @!%p1`
    r"(?P<operation>[a-z]+)(?P<qualifiers>\S*)\s+(?P<first>\{[^}]*\}|[^,]*)(?P<others>.*)",
    re.DOTALL,
)
_OPERAND = regex.lazy(r"[%\w$]+")
_DEFINITION_LINE = regex.lazy(rf"(?:\.\w+ )*\.(?:func|entry (?P<kernel>{_NAME}))")

_LARGEST_VALUE = 1 << 24  # bytes
_AGREED_ALIGNMENT = 16  # architectures place a parameter with a larger alignment differently


class Instruction(NamedTuple):
    """One instruction, such as `st.global.u32 [%rd1], %r2`."""

    operation: str
    qualifiers: list[str]
    first: list[str]  # the names in its first operand, which is mostly its result
    others: list[str]  # the names in the rest
    first_is_memory: bool  # the first operand is in square brackets


class Ptx:
    """The text of one module."""

    def __init__(self, text: str) -> None:
        self.text = text

    @functools.cached_property
    def _variables(self) -> dict[str, re.Match[str]]:
        return {match["name"]: match for match in _VARIABLE.finditer(self.text)}

    @functools.cached_property
    def _kernels(self) -> dict[str, list[re.Match[str]]]:
        """The headers of each kernel: any declarations, and its definition."""
        headers: dict[str, list[re.Match[str]]] = {}
        for match in _KERNEL.finditer(self.text):
            headers.setdefault(match["name"], []).append(match)
        return headers

    # Kernels and functions

    def is_kernel(self, symbol: str) -> bool:
        """Return whether the module defines this kernel."""
        return any(map(_has_body, self._kernels.get(symbol, ())))

    def kernel_symbols(self) -> list[str]:
        """Return the kernels that the module defines, sorted."""
        return sorted(filter(self.is_kernel, self._kernels))

    def has_kernel_named(self, name: str) -> bool:
        """Return whether any kernel has this unqualified C++ name. A mangled symbol holds it after its length."""
        return any(symbol == name or f"{len(name)}{name}" in symbol for symbol in self._kernels)

    def kernel_texts(self) -> dict[str, str]:
        """Return the text of each kernel that the module defines, from its parameters to its closing brace."""
        return {header["name"]: self.text[header.end("name") : self._end_of(header)] for header in self._definitions()}

    def bodies(self) -> dict[str, str]:
        """Return the body of each function and kernel. The caller must not change the result."""
        return self._bodies

    @functools.cached_property
    def _bodies(self) -> dict[str, str]:
        functions = filter(_has_body, _FUNCTION.finditer(self.text))
        return {header["name"]: self._body(header) for header in (*functions, *self._definitions())}

    def lines_by_kernel(self) -> Iterator[tuple[str | None, str]]:
        """Yield each line, with the kernel that it belongs to, if any."""
        kernel = None
        for line in self.text.split("\n"):
            start = _DEFINITION_LINE.match(line)
            if start:
                kernel = start["kernel"]
            yield kernel, line

    def offsets(self, kernel: str) -> list[int | None]:
        """Return where a kernel's parameters will lie, with None from the first that depends on the architecture."""
        offsets: list[int | None] = []
        end = 0
        is_certain = True
        for parameter in _PARAMETER.finditer(self._kernels[kernel][-1]["params"]):
            element_size = max(1, int(parameter["bits"]) // 8)
            alignment = max(1, int(parameter["align"] or element_size))
            if alignment > _AGREED_ALIGNMENT:
                is_certain = False
            start = end + -end % alignment
            offsets.append(start if is_certain else None)
            end = start + element_size * int(parameter["length"] or 1)
        return offsets

    def _definitions(self) -> list[re.Match[str]]:
        return [header for headers in self._kernels.values() for header in headers if _has_body(header)]

    def _body(self, header: re.Match[str]) -> str:
        return self.text[header.end() : self._end_of(header)]

    def _end_of(self, header: re.Match[str]) -> int:
        """Return where the declaration or the definition that starts with `header` ends."""
        if not _has_body(header):
            return header.end()
        depth = 1
        for token in _BRACE.finditer(self.text, header.end()):
            if token[0] == "{":
                depth += 1
            elif token[0] == "}":
                depth -= 1
                if depth == 0:
                    return token.end()
        raise CompileError(f"the compiler's PTX ends inside {header['name']}; check the braces of any asm in it")

    # Symbols that a linker sees

    @functools.cached_property
    def external(self) -> set[str]:
        """The functions, kernels and variables that the module uses, and leaves to a linker."""
        declared = {match["name"] for match in _LINKED_SYMBOL.finditer(self.text) if match["linkage"] == "extern"}
        if not declared:
            return declared
        without_declarations = _LINKED_SYMBOL.sub("", self.text)
        return declared.intersection(re.findall(_NAME, without_declarations))

    @functools.cached_property
    def visible(self) -> set[str]:
        """The functions, kernels and variables that the module offers to a linker."""
        return {match["name"] for match in _LINKED_SYMBOL.finditer(self.text) if match["linkage"] != "extern"}

    # Variables

    def initial_values(self) -> dict[str, str]:
        """Return the text of each variable's initial value, leaving out the probes."""
        return {name: match["value"] or "" for name, match in self._variables.items() if not _PROBE.fullmatch(name)}

    def weak_variables(self) -> set[str]:
        """Return the variables of which a linker keeps one copy, however many modules define them."""
        symbols = _LINKED_SYMBOL.finditer(self.text)
        return {match["name"] for match in symbols if match["linkage"] == "weak"} & self._variables.keys()

    def is_constant(self, variable: str) -> bool:
        """Return whether the module has `variable` in constant memory, which only the host can write."""
        return variable in self._variables and self._variables[variable]["space"] == "const"

    def addresses_taken(self) -> set[str]:
        """Return the names whose address is taken, by a `mov` or in a variable's value. A probe does not count."""
        taken = set(_ADDRESS_MOVE.findall(self.text))
        for value in self.initial_values().values():
            if "_" in value:  # a quick way to pass over large tables of numbers
                taken.update(re.findall(_NAME, value))
        return taken

    def pointers(self, variable: str) -> list[str]:
        """Return the symbols that `variable` points to."""
        return _SYMBOL_IN_VALUE.findall(self._variable(variable)["value"] or "")

    def data(self, variable: str) -> bytes:
        """Return the bytes of a struct or an array. PTX leaves out trailing zeros, so they are put back."""
        match = self._variable(variable)
        size = int(match["size"] or 0)
        unreadable = CompileError(f"cannot read the value of {variable} in the compiler's PTX")
        try:
            data = bytes(map(int, re.findall(r"\d+", match["value"] or "")))
        except ValueError:
            raise unreadable from None
        if not len(data) <= size <= _LARGEST_VALUE:
            raise unreadable
        return data.ljust(size, b"\0")

    def stored_variable(self, kernel: str) -> str | None:
        """Return the variable whose address the probe `kernel` stores."""
        for header in self._kernels.get(kernel, ()):
            for word in re.findall(_NAME, self._body(header)):
                if word in self._variables:
                    return str(word)
        return None

    def _variable(self, name: str) -> re.Match[str]:
        if name not in self._variables:
            raise CompileError(f"the compiler's PTX lacks {name}")
        return self._variables[name]

    # Debug information

    def files(self) -> dict[int, str]:
        """Return the source files that the debug information refers to, by number."""
        return {int(match["number"]): match["path"] for match in _FILE.finditer(self.text)}

    def debug_section(self, name: str) -> bytes:
        """Return the bytes of the section `.debug_NAME`, or raise `ValueError`.

        PTX spells a section as rows of numbers. An address among them reads as zero.
        """
        start = self.text.index("{", self.text.index(f".section\t.debug_{name}"))
        end = self.text.index("}", start)
        data = bytearray()
        for bits, row in _DATA_ROW.findall(self.text, start, end):
            width = int(bits)
            for item in row.split(","):
                is_number = item.strip().lstrip("-").isdigit()
                number = int(item) if is_number else 0
                data += (number % 2**width).to_bytes(width // 8, "little")
        return bytes(data)

    # Editing

    def cleaned(self, wanted: Container[str] | None, rename: Callable[[str], str]) -> str:
        """Return the text without the probes' data, with only the `wanted` kernels, and with its files renamed.

        A probe's pointer that was left in would change its kernel's machine code. Debug information refers to every
        kernel, so a debug build passes None for `wanted`, which keeps them all.
        """
        probes = {name for name in self._variables if _PROBE.fullmatch(name)}
        cuts = [self._variables[name].span() for name in probes]
        if wanted is not None:
            for name in self._unused_kernels(wanted):
                cuts += [(header.start(), self._end_of(header)) for header in self._kernels[name]]
        text = _EXPORT_COMMENT.sub("", _without(self.text, cuts))
        if wanted is None:  # the debug information still has the addresses of the probes that were cut
            text = _DEBUG_ADDRESS.sub(lambda line: "\n.b64 0" if line[1] in probes else line[0], text)
        return _FILE.sub(lambda line: f'\n{line["start"]}"{rename(line["path"])}"', text)

    def renamed(self, names: Mapping[str, str]) -> Ptx:
        """Return the module with other `names` for some symbols. It is for reading, and not for ptxas."""
        return Ptx(_WHOLE_SYMBOL.sub(lambda word: names.get(word[0], word[0]), self.text))

    def excerpt(self, kernels: Iterable[str]) -> str:
        """Return the module with only `kernels` and the functions and variables that they reach, to be read."""
        uses = self.bodies() | self.initial_values()
        reached = set(kernels)
        waiting = list(reached)
        while waiting:
            found = symbols_in(uses.get(waiting.pop(), "")) - reached
            reached |= found
            waiting += found
        headers = [*_KERNEL.finditer(self.text), *_FUNCTION.finditer(self.text)]
        cuts = [(header.start(), self._end_of(header)) for header in headers if header["name"] not in reached]
        cuts += [variable.span() for name, variable in self._variables.items() if name not in reached]
        return _DEBUG_SECTION.sub("", _without(self.text, cuts))

    def _unused_kernels(self, wanted: Container[str]) -> set[str]:
        """Return the kernels that are not `wanted`, unless their address is taken."""
        unused = {name for name in self._kernels if name not in wanted}
        if unused:
            unused -= self.addresses_taken()
        return unused


def symbols_in(code: str) -> set[str]:
    """Return the words in a body or an initial value that could be symbols."""
    return set(_SYMBOL_IN_CODE.findall(code))


def calls_by_pointer(code: str) -> bool:
    """Return whether a body, or a whole module, has an indirect call."""
    return ".callprototype" in code


def instructions(body: str) -> Iterator[Instruction]:
    """Yield the instructions in a function's body."""
    for statement in _NOT_CODE.sub("", body).split(";"):
        match = _INSTRUCTION.match(statement)
        if match:
            yield Instruction(
                match["operation"],
                match["qualifiers"].split("."),
                _OPERAND.findall(match["first"]),
                _OPERAND.findall(match["others"]),
                "[" in match["first"],
            )


def _has_body(header: re.Match[str]) -> bool:
    return header["end"] == "{"


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    """Return `text` with these spans cut out. They may overlap."""
    pieces = []
    position = 0
    for start, end in sorted(spans):
        pieces.append(text[position:start])
        position = max(position, end)
    pieces.append(text[position:])
    return "".join(pieces)
