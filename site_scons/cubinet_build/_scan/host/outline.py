"""Reads the host functions that a project declares from its preprocessed text."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from cubinet.cxx import tokens

from ..outline import KernelDeclaration, Outline
from ..preprocessed import Statement

_HOST = re.compile(r"__attribute__\s*\(\(host\)\)")
# As in `template <class T> struct Gemm<T, 1> final : Base`.
_CLASS_HEAD = re.compile(r"\b(?:struct|class)\s+(?P<name>\w+)\s*(?:<.*>\s*)?(?:final\s*)?(?::[^:][^()]*)?\Z", re.DOTALL)
_CALLED_NAME = re.compile(r"(\w+)\s*(?:<[^()]*>\s*)?\(")
_SYMBOL_ACCESS = re.compile(r"\bcuda\w*Symbol|\(\(managed\)\)")
_MANGLED_LENGTH = re.compile(r"\d+")


class _HostStatements(NamedTuple):
    """The statements that may declare host functions, in classes too."""

    by_name: dict[str, list[Statement]]  # under each word that is followed by `(`
    classes: set[str]  # qualified


class HostOutline:
    """The host functions in an `outline`. Nothing is read until it is asked for."""

    def __init__(self, outline: Outline) -> None:
        self.source = outline
        self._project = outline.project
        self._bodies: dict[KernelDeclaration, int] = {}  # where that of each function starts

    @functools.cached_property
    def words(self) -> set[str]:
        """The words in the bodies of host code, or none if the project has no way to reach a device variable."""
        words: set[str] = set()
        if _SYMBOL_ACCESS.search(self._project.text):
            statements = {each.end: each for named in self._index.by_name.values() for each in named}
            for statement in statements.values():
                if statement.has_body:
                    words.update(re.findall(r"\w+", self._project.body(statement.end)))
        return words

    @functools.cached_property
    def _index(self) -> _HostStatements:
        """Sort the statements by the names that they may declare. Few are ever asked for, so none is parsed yet."""
        host = _HostStatements({}, set())
        pending = list(self.source.statements)
        for statement in pending:
            head = statement.plain_head
            opened = _CLASS_HEAD.search(head) if statement.has_body else None
            is_device_only = statement.is_for_device and not _HOST.search(statement.head)
            if opened:
                host.classes.add("::".join([*statement.namespaces, opened["name"]]))
                pending += self._project.members(statement, opened["name"])
            elif not is_device_only and not statement.is_kernel:
                for name in set(_CALLED_NAME.findall(head)):
                    host.by_name.setdefault(name, []).append(statement)
        return host

    def may_define(self, symbol: str) -> bool:
        """Tell quickly whether a symbol holds the name of any of the project's host functions or classes."""
        names = [symbol[length.end() :][: int(length[0])] for length in _MANGLED_LENGTH.finditer(symbol)]
        return any(name in self._index.by_name for name in (symbol, *names))

    def defines_class(self, name: str) -> bool:
        """Tell whether the project defines a class with this qualified name."""
        return name in self._index.classes

    def _declarations(self, name: str) -> Iterator[tuple[KernelDeclaration, Statement]]:
        """Yield each declaration of a host function with this unqualified name."""
        for statement in self._index.by_name.get(name, ()):
            # A constructor's initialisers, or a result's `decltype`, could be taken for the parameters.
            head = re.sub(r"(?s)\)\s*(const\s*)?(noexcept\s*)?(:(?!:)|->).*", ")", statement.head)
            declaration = self.source.declaration(statement._replace(head=head))
            if declaration and declaration.function.rpartition("::")[2] == name:
                self._bodies[declaration] = statement.end
                yield declaration, statement

    def definitions_named(self, name: str) -> list[KernelDeclaration]:
        """Return the definitions of the host functions with this unqualified name."""
        return [declaration for declaration, _ in self._declarations(name) if declaration.is_definition]

    def definitions(self, function: str) -> list[KernelDeclaration]:
        """Return the definitions of a host function. A template that is only specialised has its declaration."""
        declarations = [each for each, _ in self._declarations(function.rpartition("::")[2])]
        return [each for each in declarations if each.function == function and (each.is_definition or each.template)]

    def own_templates(self) -> list[KernelDeclaration]:
        """Return the templates of host functions that the source itself defines outside classes, in order."""
        templates = []
        for name in self._index.by_name:
            for declaration, statement in self._declarations(name):
                is_own = self._project.is_in_main(statement.end) and declaration.is_definition
                if is_own and declaration.template and not self.defines_class(declaration.function.rpartition("::")[0]):
                    templates.append(declaration)
        return sorted(templates, key=lambda template: template.lines.start)

    def declares(self, function: KernelDeclaration) -> bool:
        """Tell whether the source declares a host function that another one defines."""
        name = function.function
        return any(each.function == name for each, _ in self._declarations(name.rpartition("::")[2]))

    def is_overloaded(self, function: str) -> bool:
        """Tell whether the project's declarations of `function` differ in their parameters' types."""
        host = [each for each, _ in self._declarations(function.rpartition("::")[2])]
        namesakes = [
            each for each in (*host, *self.source.declarations) if each.function == function and each.template != ()
        ]
        return len({tuple(parameter.type for parameter in each.parameters) for each in namesakes}) > 1

    def is_static_member(self, function: str) -> bool:
        """Tell whether a class declares `function` as static."""
        declarations = self._declarations(function.rpartition("::")[2])
        return any(each.function == function and "static" in tokens(said.head) for each, said in declarations)

    def body(self, function: KernelDeclaration) -> str:
        """Return the body of a host function that was given here, or "" if it has none."""
        # A member of a class template is known without that template.
        starts = [start for each, start in list(self._bodies.items()) if each[2:] == function[2:]]
        return self._project.body(starts[0]) if function.is_definition and starts else ""
