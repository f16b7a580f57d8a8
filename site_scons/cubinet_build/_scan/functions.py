"""Matches a compiled kernel with its declaration, and names it as a manifest does: by a function and values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from cubinet.cxx import DeclaredParameter, canonical, tokens
from cubinet.model import Entry, Values

from .outline import KernelDeclaration
from .stubs import StubKernel, as_argument_for

_QUALIFIED_NAME = re.compile(r"(?:\w+::)+\w+")  # as in `ns::Box`
_RESERVED_NAME = "arch"  # which means a target in a manifest's rows


class ManifestFunction(NamedTuple):
    """A kernel or a kernel template, as far as a manifest tells it from others."""

    name: str  # qualified
    template: tuple[str, ...] | None  # the names of its template parameters
    signature: str | None  # its parameter types, which choose among overloads

    def with_signature(self, signature: str | None) -> ManifestFunction:
        """Return the same function with another signature, or with none."""
        return self._replace(signature=signature)

    def as_entry(self, is_launcher: bool = False) -> Entry:
        """Return an entry that has only what it takes to name the function."""
        return Entry("", self.name, self.template, (), (), self.signature, (), (), "", launcher=is_launcher)


def declaration_of(kernel: StubKernel, line: int, namesakes: list[KernelDeclaration]) -> KernelDeclaration | None:
    """Return the one of `namesakes` that `kernel` most likely comes from.

    Its `line` alone does not tell, since that may be the line of a specialisation, or of a macro that makes several.
    """
    if kernel.arguments is None:
        candidates = [declaration for declaration in namesakes if declaration.template is None]
    else:
        count = len(kernel.arguments)
        candidates = [other for other in namesakes if other.template and _can_take(other.template, count)]

    def likelihood(declaration: KernelDeclaration) -> tuple[bool, bool, int, bool]:
        """Return the evidence for `declaration`, the strongest first."""
        return (
            line in declaration.lines,
            _can_take(declaration.parameters, len(kernel.parameters)),
            _count_shared_words(declaration.parameters, kernel.parameters),
            declaration.is_definition or all(parameter.name for parameter in declaration.template or ()),
        )

    return max(candidates, key=likelihood, default=None)


def _can_take(parameters: Sequence[DeclaredParameter], count: int) -> bool:
    """Tell whether `parameters` can stand for `count` arguments."""
    if any(parameter.is_pack for parameter in parameters):
        return count >= len(parameters) - 1
    return count == len(parameters)


def _count_shared_words(parameters: Sequence[DeclaredParameter], types: Sequence[str]) -> int:
    """Count the tokens of the declared types that occur in the compiled type at the same position."""
    count = 0
    for parameter, compiled in zip(parameters, types, strict=False):
        count += len([word for word in parameter.type if word in compiled])
    return count


def template_function(declaration: KernelDeclaration, types: Sequence[str]) -> ManifestFunction:
    """Return the function for a kernel template, with the signature that its declaration has.

    `types` are the parameter types of one instantiation, if there is any.
    """
    parameters = _listed_parameters(declaration)
    names = [parameter.name or f"arg{number}" for number, parameter in enumerate(parameters, 1)]
    signature = _declared_signature(declaration, names, types)
    if _RESERVED_NAME in names:
        renamed = {_RESERVED_NAME: f"{_RESERVED_NAME}_"}
        names = [renamed.get(name, name) for name in names]
        signature = canonical(" ".join(renamed.get(word, word) for word in tokens(signature)))
    return ManifestFunction(declaration.function, tuple(names), signature)


def _declared_signature(declaration: KernelDeclaration, template_names: list[str], types: Sequence[str]) -> str:
    """Return the declared parameter types, so spelled that they mean the same outside the kernel's namespace.

    The compiled `types` tell which namespace each name is in.
    """
    qualified = {}
    for name in _QUALIFIED_NAME.findall(" ".join(types)):
        qualified[name.rpartition("::")[2]] = name
    spelled_types = []
    for parameter in declaration.parameters:
        words: list[str] = []
        for word in parameter.type:
            stays = word in template_names or words[-1:] == ["::"]
            words.append(word if stays else qualified.get(word, word))
        spelled_types.append(" ".join(words))
    return canonical(" , ".join(spelled_types))


def template_values(declaration: KernelDeclaration, kernel: StubKernel) -> Values:
    """Return the value that `kernel` gives each template parameter. A pack's is all the remaining arguments."""
    arguments = kernel.arguments or ()
    values = []
    for position, parameter in enumerate(_listed_parameters(declaration)):
        end = len(arguments) if parameter.is_pack else position + 1
        values.append(",".join(as_argument_for(argument, parameter) for argument in arguments[position:end]))
    return tuple(values)


def _listed_parameters(declaration: KernelDeclaration) -> list[DeclaredParameter]:
    """Return the template parameters, without the nameless ones at the end that only choose an overload."""
    parameters = list(declaration.template or ())
    while parameters and not parameters[-1].name and parameters[-1].default:
        parameters.pop()
    return parameters
