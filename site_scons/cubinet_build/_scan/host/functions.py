"""Matches a symbol of host code with the project's definition of it, and names it as a manifest does."""

from __future__ import annotations

import re
from typing import NamedTuple

from cubinet.cxx import demangled, flatten, split_groups, tokens
from cubinet.model import Values

from ..functions import ManifestFunction, declaration_of, template_function, template_values
from ..outline import KernelDeclaration
from ..stubs import StubKernel, spell, spell_items, with_enumerators
from .outline import HostOutline

# Libraries that a project may keep a copy of. Their own functions are reached through the project's.
_LIBRARIES = ("cub::", "thrust::", "cuda::", "cutlass::", "cute::", "std::")
_ABI_TAG = re.compile(r"\[abi:\w+\]")
_LAMBDA = re.compile(r"__nv_h?dl_|\{lambda|\{unnamed|\)::")  # or any other type that is local to a function
_SUFFIXED_NUMBER = re.compile(r"(-?\d{1,18})u?l{0,2}")
# The commonest types that a launcher cannot take. To know them saves a compile.
_CONTAINER = re.compile(
    r"(at::Tensor|thrust::\w*vector|std::(vector|basic_string|function|\w*map|\w*set|shared_ptr|unique_ptr))\b"
)


class HostFunction(NamedTuple):
    """A host function of the project's, or one instantiation of a template."""

    compiled: StubKernel
    declaration: KernelDeclaration
    is_member: bool

    @property
    def label(self) -> str:
        """Its name for a message."""
        arguments = self.compiled.arguments
        if arguments is None or _LAMBDA.search(",".join(arguments)):
            return self.compiled.function
        return f"{self.compiled.function}<{','.join(arguments)}>"

    def values(self) -> Values:
        """Return the value of each of its template parameters."""
        parameters = self.declaration.template or ()
        values = template_values(self.declaration, self.compiled)
        plain = []
        for value, parameter in zip(values, parameters, strict=False):
            plain.append(value if "auto" in parameter.type else _plain_literal(value))
        return tuple(plain)

    def namings(self, outline: HostOutline) -> list[ManifestFunction]:
        """Return the ways in which a manifest might name it, the plainest first."""
        declared = template_function(self.declaration, self.compiled.parameters)
        template = None if self.compiled.arguments is None else declared.template
        exact = ",".join(self.compiled.parameters)
        signatures = [None, declared.signature, exact or declared.signature]
        if outline.is_overloaded(self.declaration.function):
            del signatures[0]
        return [ManifestFunction(self.compiled.function, template, each) for each in dict.fromkeys(signatures)]

    def obstacle(self, outline: HostOutline) -> str | None:
        """Return why it cannot be a launcher, where that needs no compiler to tell."""
        if self.compiled.function == "main":
            return "a program's own start; move its work into a function"
        if self.is_member and not outline.is_static_member(self.declaration.function):
            return "a member function that needs an object; wrap it in a plain function"
        if _LAMBDA.search(demangled(self.compiled.symbol)):
            return "instantiated with a lambda or a local type, which a manifest cannot name"
        for parameter in self.compiled.parameters:
            container = _CONTAINER.match(parameter)
            if container:
                return f"taking a {container[1]}, which Python cannot pass; wrap it in a function that takes pointers"
        return None


def find_host_function(symbol: str, outline: HostOutline) -> HostFunction | None:
    """Return the function that `symbol` stands for, or None if it is a library's, a kernel's or the compiler's."""
    compiled = _read_symbol(symbol, outline)
    if compiled is None or compiled.function.startswith(_LIBRARIES):
        return None
    plain_name = "".join(group[0] for group in split_groups(tokens(compiled.function)) if group[0] != "<")
    definitions = outline.definitions(plain_name)
    if not symbol.startswith("_Z"):  # it is `extern "C"`, so the symbol has neither its namespace nor its types
        found = next(iter(outline.definitions_named(symbol)), None)
        return found and HostFunction(compiled._replace(function=found.function), found, is_member=False)
    is_member = outline.defines_class(plain_name.rpartition("::")[0])
    if is_member and compiled.arguments is None:
        definitions = [definition._replace(template=None) for definition in definitions]  # that is the class's
    declaration = declaration_of(compiled, 0, definitions)
    return declaration and HostFunction(compiled, declaration, is_member)


def _read_symbol(symbol: str, outline: HostOutline) -> StubKernel | None:
    """Take apart a name such as `void ns::run<float, 4>(float*)`. Return None for a lambda's, or an operator's."""
    if not symbol.startswith("_Z"):
        return StubKernel(symbol, symbol, None, ())
    if symbol.startswith("_ZZ"):
        return None
    groups = split_groups(tokens(_ABI_TAG.sub("", demangled(symbol))))
    while groups and groups[-1][0] != "(":  # such as `const`
        groups.pop()
    if len(groups) < 2:
        return None
    hidden = outline.source.hidden_namespaces
    parameters = spell_items(groups.pop(), hidden)
    arguments = None
    if groups[-1][0] == "<":
        arguments = tuple(with_enumerators(argument, outline.source) for argument in spell_items(groups.pop(), hidden))
    # The name is what `::` joins. Anything before it is the result's type.
    start = len(groups) - 1
    while start >= 2 and groups[start - 1] == ["::"]:
        start -= 3 if groups[start - 2][0] == "<" else 2
    if start < 0 or not groups[-1][0].isidentifier():
        return None
    return StubKernel(symbol, spell(flatten(groups[start:]), hidden), arguments, parameters)


def _plain_literal(value: str) -> str:
    """Return `4` for `4ul`."""
    number = _SUFFIXED_NUMBER.fullmatch(value)
    return number[1] if number else value
