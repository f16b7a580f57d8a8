"""Reads the kernels, the device variables and the enums that a project declares from its preprocessed text."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from cubinet.cxx import DeclaredParameter, flatten, parse_declaration, split_list, tokens

from .preprocessed import ProjectText, Statement, digest_without_spacing

# An explicit instantiation such as `template void launch<1>()`, which may instantiate kernels.
_INSTANTIATION = re.compile(r"^\s*template\b\s*[^<\s]")
_ASSEMBLY = re.compile(r"\b(?:asm|__asm|__asm__|ptx)\b")  # the last is for libcu++'s `cuda::ptx`
# As in `enum class Op : int`.
_ENUM_HEAD = re.compile(r"\s*(?:typedef\s+)?enum\s+(?P<scoped>class\s+|struct\s+)?(?P<name>\w+)\s*(?::[\w\s:]+)?")
_INTEGER_INITIALISER = re.compile(r"=(?P<number>-?(?:0x[\da-f]+|[1-9]\d*|0))[ul]*")  # as in `=-0x1fu`
# As in `void f(int)`, `constexpr int x` or `const int x[2]`, but not `const int* p` or `void (*f)(int)`.
_FUNCTION_OR_CONST = re.compile(r"^[^(\[<]*\((?!\s*\*)|\bconstexpr\b|\bconst\b[^*>]*\Z")
_INLINE_NAMESPACE = re.compile(r"\binline namespace (\w+)")
_ANONYMOUS_NAMESPACE = "_NV_ANON_NAMESPACE"  # as nvcc's stubs call it


class KernelDeclaration(NamedTuple):
    """The declaration of a `__global__` function, or of a host function."""

    function: str  # qualified, without anonymous namespaces
    template: tuple[DeclaredParameter, ...] | None  # empty for an explicit specialisation
    parameters: tuple[DeclaredParameter, ...]
    file: str  # its name in the snapshot
    lines: range
    is_definition: bool


class Outline:
    """What a snapshot's own files declare, for one target.

    `shape` is a digest of what can add or remove a kernel: outside all bodies, the source's statements, and its
    headers' kernels and explicit instantiations.
    """

    def __init__(self, preprocessed: str) -> None:
        self.project = ProjectText(preprocessed)
        self.has_assembly = _ASSEMBLY.search(self.project.text) is not None
        self.hidden_namespaces = _hidden_namespaces(preprocessed, self.project.text)
        self.declarations: list[KernelDeclaration] = []
        self.enumerators: dict[str, str] = {}  # each one's name, by the cast that gives its value, as in `(ns::Op)4`
        self.statements = list(self.project.statements())
        shaping = []
        for statement in self.statements:
            if statement.is_kernel or _INSTANTIATION.search(statement.head) or self.project.is_in_main(statement.end):
                shaping.append(statement.head)
            if statement.is_kernel:
                self._add_kernel(statement)
            elif statement.has_body:
                self._add_enumerators(statement)
        self.shape = digest_without_spacing(shaping)

    def _add_kernel(self, statement: Statement) -> None:
        """Record the kernel that `statement` declares, unless it only instantiates one."""
        declaration = self.declaration(statement)
        if declaration:
            self.declarations.append(declaration)

    def declaration(self, statement: Statement) -> KernelDeclaration | None:
        """Return the function that `statement` declares, unless it only instantiates one."""
        parsed = parse_declaration(tokens(statement.head))
        if parsed is None or parsed.is_instantiation:
            return None
        _, first_line = self.project.place(statement.end - len(statement.head.lstrip()))
        file, last_line = self.project.place(statement.end)
        return KernelDeclaration(
            function="::".join([*statement.namespaces, parsed.name]),
            template=parsed.template,
            parameters=parsed.parameters,
            file=file,
            lines=range(first_line, last_line + 1),
            is_definition=statement.has_body,
        )

    def _add_enumerators(self, statement: Statement) -> None:
        """Record the enumerators of `statement`, if it defines an enum. Of two with one value, the first counts."""
        enum = _ENUM_HEAD.fullmatch(statement.head)
        if not enum:
            return
        enum_name = "::".join([*statement.namespaces, enum["name"]])
        scopes = [enum_name] if enum["scoped"] else statement.namespaces
        body_end = self.project.text.find("}", statement.end) + 1
        for name, value in _enumerators(self.project.text[statement.end : body_end]):
            self.enumerators.setdefault(f"({enum_name}){value}", "::".join([*scopes, name]))

    @functools.cached_property
    def _variable_words(self) -> set[str]:
        """The words in the declarations of device variables that are not const."""
        words: set[str] = set()
        is_open = False  # a declaration goes on after its braces, as `__constant__ struct {...} x` does
        for statement in self.statements:
            if not is_open and not statement.is_for_device:
                continue
            head = statement.plain_head
            is_variable = not _FUNCTION_OR_CONST.search(head.partition("=")[0])
            if is_variable:
                words.update(re.findall(r"\w+", head))
            is_open = is_variable and statement.has_body
        return words

    def declares_variable(self, name: str) -> bool:
        """Tell whether the device variable with this unqualified name is the project's, and can be set."""
        return name in self._variable_words


def _enumerators(body: str) -> Iterator[tuple[str, int]]:
    """Yield the name and the value of each enumerator in `{a, b = 4}` whose value needs no compiler to tell."""
    value: int | None = -1
    for name, *rest in split_list(tokens(body)):
        if ["="] in rest:
            literal = _INTEGER_INITIALISER.fullmatch("".join(flatten(rest)).lower())
            value = int(literal["number"], 0) if literal else None
        elif value is not None:
            value += 1
        if value is not None:
            yield name[0], value


def _hidden_namespaces(preprocessed: str, project_text: str) -> frozenset[str]:
    """Return the namespaces that a manifest must not spell out.

    Libraries put their version and the target in the names of inline namespaces. The project's own inline namespaces
    are kept, but for those with a target in their name, which come from its copy of such a library.
    """
    inline = set(_INLINE_NAMESPACE.findall(preprocessed))
    kept = {name for name in _INLINE_NAMESPACE.findall(project_text) if "_SM_" not in name}
    return frozenset(inline - kept) | {_ANONYMOUS_NAMESPACE}
