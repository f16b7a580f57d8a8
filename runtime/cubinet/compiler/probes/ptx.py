"""Reads the probes' answers from PTX, and edits it into what the user asked for."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Container
from typing import NamedTuple

from ...base import CompileError

_NAME = r"[\w$]+"
_LINKAGE = r"(?:\.(?:visible|weak|extern) )*"
# These two start with a newline, not with ^, because the regex engine skips ahead to a literal far faster.
_VARIABLE = re.compile(
    rf"\n{_LINKAGE}\.(?:global|const) (?:\.attribute\(\.managed\) )?\.align \d+ \.\w+ (?P<name>{_NAME})"
    r"(?:\[(?P<size>\d{1,12})\])?(?: = (?P<value>[^\n]*))?;(?=\n)"
)
_ENTRY = re.compile(
    rf"\n{_LINKAGE}\.entry (?P<name>{_NAME})\s*\((?P<params>[^()]*)\)[^;{{]*(?:\.pragma[^;]*;[^;{{]*)*(?P<end>[;{{])"
)
_LINKED = re.compile(
    r"\n\.(?:extern|visible|weak|common) (?:\.func\s+(?:\([^()]*\)\s*)?|\.entry |"
    rf"\.(?:global|const) [^\n]{{0,40}}?\.align \d+ \.\w+ )({_NAME})"
)
_FUNCTION = re.compile(rf"\n{_LINKAGE}\.func\s+(?:\([^()]*\)\s*)?(?P<name>{_NAME})[^;{{]{{0,65536}}(?P<end>[;{{])")
_BODY_TOKEN = re.compile(r'[{}]|//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_PARAM = re.compile(r"\.param (?:\.align (\d{1,6}) )?\.[a-z]+(\d{1,3})\b[^,\[]*(?:\[(\d{1,6})\])?")
# Anchored, since nvcc builds other symbols from the name of a unit's first global.
_PROBE = re.compile(r"cubinet_probe_\w+|_Z(?:N\d+_INTERNAL_\w+?)?\d+cubinet_probe_(?:type|list)I[\w$]*")


class _Span(NamedTuple):
    start: int
    end: int


class Ptx:
    """A module's text, with its variables and kernels found."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._variables = {match["name"]: match for match in _VARIABLE.finditer(text)}
        self._headers: dict[str, list[re.Match[str]]] = {}
        for match in _ENTRY.finditer(text):
            self._headers.setdefault(match["name"], []).append(match)

    def is_kernel(self, symbol: str) -> bool:
        return any(header["end"] == "{" for header in self._headers.get(symbol, ()))

    def has_kernel_named(self, name: str) -> bool:
        return any(symbol == name or f"{len(name)}{name}" in symbol for symbol in self._headers)

    @functools.cached_property
    def external(self) -> set[str]:
        """The functions, kernels and variables that it uses, and leaves to a linker."""
        declared = {match[1] for match in _LINKED.finditer(self.text) if match[0].startswith("\n.extern")}
        bodies = _LINKED.sub("", self.text) if declared else ""
        return declared.intersection(re.findall(_NAME, bodies))

    @functools.cached_property
    def visible(self) -> set[str]:
        """What it offers to a linker."""
        return {match[1] for match in _LINKED.finditer(self.text) if not match[0].startswith("\n.extern")}

    def initial_values(self) -> dict[str, str]:
        """That of each variable, apart from the probes."""
        return {name: match["value"] or "" for name, match in self._variables.items() if not _PROBE.fullmatch(name)}

    def is_constant(self, variable: str) -> bool:
        """Whether it has `variable` in constant memory, which only the host can write."""
        return variable in self._variables and ".const " in self._variables[variable][0][:40]

    def bodies(self) -> dict[str, str]:
        """The text of each function and kernel."""
        headers = [*_FUNCTION.finditer(self.text), *(one for all_ in self._headers.values() for one in all_)]
        return {one["name"]: self.text[one.end() : self._span(one).end] for one in headers if one["end"] == "{"}

    def addresses_taken(self) -> set[str]:
        """The names whose address is taken, by a `mov` or in a variable's value. A probe does not count."""
        values = [match["value"] or "" for name, match in self._variables.items() if not _PROBE.fullmatch(name)]
        taken = set(re.findall(rf"\tmov\.[ub]64\s+%\w+, ({_NAME});", self.text))
        return taken.union(*(re.findall(_NAME, value) for value in values if "_" in value))

    def pointers(self, variable: str) -> list[str]:
        """The symbols that `variable` points to."""
        return re.findall(r"(?<![\w$])(?!generic\()[A-Za-z_$][\w$]*", self._variable(variable)["value"] or "")

    def data(self, variable: str) -> bytes:
        """The bytes of a struct or an array. PTX leaves out trailing zeros."""
        _, size, values = self._variable(variable).groups()
        try:
            data = bytes(int(value) for value in re.findall(r"\d+", values or ""))
        except ValueError:
            data = None
        if data is None or not len(data) <= int(size or 0) <= 1 << 24:
            raise CompileError(f"cannot read the value of {variable} in the compiler's PTX")
        return data.ljust(int(size or 0), b"\0")

    def _variable(self, name: str) -> re.Match[str]:
        if name not in self._variables:
            raise CompileError(f"the compiler's PTX lacks {name}")
        return self._variables[name]

    def stored_variable(self, kernel: str) -> str | None:
        """The global whose address the probe `kernel` stores."""
        for header in self._headers.get(kernel, ()):
            for word in re.findall(_NAME, self.text[header.end() : self._span(header).end]):
                if word in self._variables:
                    return str(word)
        return None

    def offsets(self, kernel: str) -> list[int | None]:
        """Where the parameters will lie. Architectures agree on that only up to an alignment of 16."""
        offsets: list[int | None] = []
        end, certain = 0, True
        for align, bits, length in _PARAM.findall(self._headers[kernel][-1]["params"]):
            unit = max(1, int(bits) // 8)
            align = max(1, int(align or unit))
            certain = certain and align <= 16
            end += -end % align
            offsets.append(end if certain else None)
            end += unit * int(length or 1)
        return offsets

    def _span(self, header: re.Match[str]) -> _Span:
        if header["end"] == ";":
            return _Span(*header.span())
        depth = 1
        for token in _BODY_TOKEN.finditer(self.text, header.end()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if not depth:
                return _Span(header.start(), token.end())
        raise CompileError(f"the compiler's PTX ends inside {header['name']}")

    def _unused(self, wanted: Container[str]) -> set[str]:
        """The other kernels, but for those whose address is taken."""
        unused = {name for name in self._headers if name not in wanted}
        return unused and unused - self.addresses_taken()

    def cleaned(self, wanted: Container[str] | None, rename: Callable[[str], str]) -> str:
        """The text without the probes' data, with file names mapped, and with only the `wanted` kernels.

        A probe pointer left in changes its kernel's machine code. Debug information refers to every kernel,
        so it takes None for `wanted`, and ptxas does the pruning.
        """
        probes = {name for name in self._variables if _PROBE.fullmatch(name)}
        cuts = [_Span(*self._variables[name].span()) for name in probes]
        if wanted is not None:
            cuts += [self._span(header) for name in self._unused(wanted) for header in self._headers[name]]
        pieces, at = [], 0
        for cut in sorted(cuts):
            pieces.append(self.text[at : cut.start])
            at = max(at, cut.end)
        text = "".join([*pieces, self.text[at:]])
        text = re.sub(r"\n\t// \.(?:globl|weak)\t[^\n]*", "", text)
        if wanted is None:
            text = re.sub(rf"\n\.b64 ({_NAME})", lambda use: "\n.b64 0" if use[1] in probes else use[0], text)
        return re.sub(r'\n(\s?\.file\s+\d+ )"([^\n]*)"[^\n"]*', lambda line: f'\n{line[1]}"{rename(line[2])}"', text)
