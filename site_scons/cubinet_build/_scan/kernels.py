"""Turns one source's kernels into drafts of entries, and has the compiler confirm that each can be named."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cubinet.compiler import Surveyor
from cubinet.cxx import canonical, tokens
from cubinet.model import Arch, Entry, Values

from .outline import Declaration, Parameter
from .stubs import Kernel, plain, typed
from .targets import View, Views

_LIBRARIES = ("cub::", "thrust::")  # whose kernels only their own host code can launch, vendored or not
_LAMBDA = re.compile(r"__nv_h?dl_")


class Function(NamedTuple):
    """A kernel or a kernel template, as far as a manifest tells it from others."""

    name: str  # qualified
    template: tuple[str, ...] | None
    signature: str | None


class Draft(NamedTuple):
    """A function, and the targets that have each of its variants."""

    declaration: Declaration
    position: tuple[int, int]
    content: str  # of the file that declares it
    rows: dict[Values, set[Arch]]
    targets: set[Arch]  # that declare it
    codes: dict[Values, tuple[str, str]]  # each variant's identity and instructions, for its first target


class Drafts:
    """`found` has all that a manifest can list, and `left_out` the rest, by the reason."""

    def __init__(self, surveyor: Surveyor, views: Views, main: str) -> None:
        self._surveyor = surveyor
        self.found: dict[Function, Draft] = {}
        self.left_out: dict[str, set[str]] = {}
        self._drafts: dict[Function, Draft] = {}  # each with the signature that its declaration has
        self._exact: dict[tuple[Function, Values], str] = {}  # each variant's own parameter types
        self._verdicts: dict[tuple[Function, Values], bool] = {}
        self._used: set[Declaration | str] = set()  # the instantiated templates; a name stands for all its overloads
        distinct = {view.target: view for view in views.seen.values() if view}
        present = {}
        for view in distinct.values():
            targets = {target for target, seen in views.seen.items() if seen is view}
            present[view.target] = list(self._add(view, targets))
            self._add_unused(view, targets, main)
        for target, variants in {frozenset(one): (target, one) for target, one in present.items() if one}.values():
            self._confirm(variants, target)
        for function, draft in self._drafts.items():
            self._settle(function, draft)

    def _leave_out(self, reason: str, name: str) -> None:
        self.left_out.setdefault(reason, set()).add(name)

    def _draft(self, function: Function, declaration: Declaration, view: View) -> Draft:
        if function not in self._drafts:
            position, content = view.outline.position(declaration), view.outline.content(declaration.file)
            self._drafts[function] = Draft(declaration, position, content, {}, set(), {})
        return self._drafts[function]

    def _add(self, view: View, targets: set[Arch]) -> Iterator[tuple[Function, Values]]:
        named: dict[str, list[Declaration]] = {}
        for one in view.outline.declarations:
            named.setdefault(one.function, []).append(one)
        for kernel in view.kernels:
            declaration = _declaration(kernel, view.lines.get(kernel.symbol, 0), named.get(kernel.function, []))
            if kernel.arguments is not None:
                self._used.add(declaration if declaration and declaration.is_definition else kernel.function)
            if kernel.function.startswith(_LIBRARIES) or kernel.function not in named:
                if not kernel.function.endswith("::EmptyKernel"):  # which merely including CUB brings
                    self._leave_out("a library's own, which a launcher can call", kernel.function)
            elif not declaration:
                self._leave_out("with a declaration that cubinet cannot read", kernel.function)
            elif any(map(_LAMBDA.search, kernel.arguments or ())):
                self._leave_out("instantiated with a lambda, which only a launcher can pass", kernel.function)
            else:
                exact = plain(",".join(kernel.parameters))
                function, values = Function(kernel.function, None, exact), tuple[str, ...]()
                if declaration.template:
                    function, values = _template(declaration, kernel.parameters), _values(declaration, kernel)
                    function = next((one for one in self._drafts if self._is(one, declaration)), function)
                draft = self._draft(function, declaration, view)
                draft.targets.update(targets)
                draft.rows.setdefault(values, set()).update(() if kernel.symbol in view.unsupported else targets)
                draft.codes.setdefault(values, (kernel.identity, view.codes.get(kernel.symbol, "")))
                self._exact[function, values] = exact
                yield function, values

    def _is(self, function: Function, declaration: Declaration) -> bool:
        return self._drafts[function].declaration == declaration

    def _add_unused(self, view: View, targets: set[Arch], main: str) -> None:
        """The source's own templates that nothing instantiates. Those of its headers would be mostly clutter."""
        defined = [one for one in view.outline.declarations if one.is_definition]
        for declaration in (one for one in defined if one.template and os.path.normpath(one.file) == main):
            if self._used.isdisjoint((declaration, declaration.function)):
                function = _template(declaration, ())
                is_alone = sum(one.function == function.name and one.template != () for one in defined) == 1
                function = function._replace(signature=None) if is_alone else function
                self._draft(function, declaration, view).targets.update(targets)

    def _confirm(self, variants: list[tuple[Function, Values]], target: Arch) -> None:
        """Tries each without a signature, and where that fails, with its declaration's and with its own."""
        self._try([(function._replace(signature=None), values) for function, values in variants], target)
        unclear = {one for one, values in variants if not self._verdicts[one._replace(signature=None), values]}
        self._try(
            [
                (function._replace(signature=signature), values)
                for function, values in variants
                if function in unclear
                for signature in (function.signature, self._exact[function, values])
            ],
            target,
        )

    def _try(self, variants: Sequence[tuple[Function, Values]], target: Arch) -> None:
        if variants := list(dict.fromkeys(variants)):
            asked = [
                (Entry("", one.name, one.template, (), (), one.signature, (), (), ""), values)
                for one, values in variants
            ]
            for variant, verdict in zip(variants, self._surveyor.accepts(asked, target), strict=True):
                self._verdicts[variant] = verdict and self._verdicts.get(variant, True)

    def _settle(self, function: Function, draft: Draft) -> None:
        """Gives it no signature if that will do, else one for all its variants, else each its own."""

        def works(signature: str | None, values: Values) -> bool:
            return self._verdicts.get((function._replace(signature=signature), values), False)

        if not draft.rows:
            self.found.setdefault(function, draft)
        options = {values: [None, function.signature, self._exact[function, values]] for values in draft.rows}
        options = {values: [one for one in all_ if works(one, values)] for values, all_ in options.items()}
        shared = [one for one in (None, function.signature) if all(one in own for own in options.values() if own)]
        for values, targets in draft.rows.items():
            if not options[values] or not targets:
                reason = "with no name outside its source" if targets else "with instructions that no target has"
                self._leave_out(reason, function.name + f"<{','.join(values)}>" * bool(values))
                continue
            settled = function._replace(signature=(shared or options[values])[0])
            merged = self.found.setdefault(settled, draft._replace(rows={}, targets=set(), codes={}))
            merged.codes.setdefault(values, draft.codes[values])
            merged.rows.setdefault(values, set()).update(targets)
            merged.targets.update(targets)


def _declaration(kernel: Kernel, line: int, named: list[Declaration]) -> Declaration | None:
    """The one that `kernel` comes from. Its line may be that of a specialisation, or of a macro that makes several."""

    def fits(parameters: Sequence[Parameter], count: int) -> bool:
        has_pack = any(one.is_pack for one in parameters)
        return count >= len(parameters) - 1 if has_pack else count == len(parameters)

    def merit(one: Declaration) -> tuple[bool, bool, int, bool]:
        alike = sum(word in kernel.parameters[at] for at, word in _words(one.parameters[: len(kernel.parameters)]))
        has_names = one.is_definition or all(parameter.name for parameter in one.template or ())
        return line in one.lines, fits(one.parameters, len(kernel.parameters)), alike, has_names

    if kernel.arguments is not None:
        named = [one for one in named if one.template and fits(one.template, len(kernel.arguments))]
    return max((one for one in named if (one.template is None) == (kernel.arguments is None)), key=merit, default=None)


def _words(parameters: Iterable[Parameter]) -> Iterator[tuple[int, str]]:
    return ((at, word) for at, parameter in enumerate(parameters) for word in parameter.type)


def _listed(declaration: Declaration) -> list[Parameter]:
    """Its template parameters, without the nameless ones at the end that only choose an overload."""
    parameters = list(declaration.template or ())
    while parameters and not parameters[-1].name and parameters[-1].has_default:
        parameters.pop()
    return parameters


def _template(declaration: Declaration, types: Sequence[str]) -> Function:
    """`types` are an instantiation's parameter types, which tell the namespaces of the declaration's."""
    names = [parameter.name or f"arg{at}" for at, parameter in enumerate(_listed(declaration), 1)]
    qualified = {name.rpartition("::")[2]: name for text in types for name in re.findall(r"(?:\w+::)+\w+", text)}
    words = [","]
    for parameter in declaration.parameters:
        for word in (*parameter.type, ","):
            words.append(word if word in names or words[-1] == "::" else qualified.get(word, word))
    signature = canonical(" ".join(words[1:-1]))
    if "arch" in names:  # which a manifest reserves
        names[names.index("arch")] = "arch_"
        signature = canonical(" ".join("arch_" if word == "arch" else word for word in tokens(signature)))
    return Function(declaration.function, tuple(names), signature)


def _values(declaration: Declaration, kernel: Kernel) -> Values:
    arguments = kernel.arguments or ()
    return tuple(
        ",".join(typed(argument, parameter) for argument in arguments[at : None if parameter.is_pack else at + 1])
        for at, parameter in enumerate(_listed(declaration))
    )
