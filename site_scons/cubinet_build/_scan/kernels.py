"""Turns one source's kernels into drafts of entries, and has the compiler confirm that each can be named."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from cubinet.compiler import Surveyor
from cubinet.model import Arch, Values

from .functions import ManifestFunction, declaration_of, template_function, template_values
from .outline import KernelDeclaration, Outline
from .stubs import StubKernel, without_repeated_casts
from .targets import TargetView, TargetViews

_LIBRARIES = ("cub::", "thrust::")  # whose kernels only their own host code can launch, vendored or not
_LAMBDA = re.compile(r"__nv_h?dl_")  # how the type of an extended lambda starts

_FunctionVariant = tuple[ManifestFunction, Values]


class KernelDraft(NamedTuple):
    """What is known of a function that may become an entry."""

    declaration: KernelDeclaration
    position: tuple[int, int]  # sorts by file, in the order that they are included, and then by line
    file_digest: str  # of the file that declares it
    rows: dict[Values, set[Arch]]  # the targets that have each variant
    targets: set[Arch]  # those that declare it
    codes: dict[Values, tuple[str, str]]  # each variant's identity and a digest of its code, for its first target
    symbols: set[str]  # of a kernel's variants
    host: tuple[str, ...] = ()  # a launcher's parameters that point to host memory

    @classmethod
    def empty(cls, declaration: KernelDeclaration, outline: Outline) -> KernelDraft:
        """Return a draft with no variants and no targets."""
        position = outline.project.file_order(declaration.file), declaration.lines.start
        file_digest = outline.project.file_digest(declaration.file)
        return cls(declaration, position, file_digest, rows={}, targets=set(), codes={}, symbols=set())


class KernelDrafts:
    """The kernels of one source. `listed` has all that a manifest can list, and `left_out` the rest, by the reason."""

    def __init__(self, surveyor: Surveyor, views: TargetViews, main: str) -> None:
        self.listed: dict[ManifestFunction, KernelDraft] = {}
        self.left_out: dict[str, set[str]] = {}
        self._surveyor = surveyor
        self._drafts: dict[ManifestFunction, KernelDraft] = {}  # each with the signature that its declaration has
        self._exact_signatures: dict[_FunctionVariant, str] = {}  # each variant's own parameter types
        self._accepted: dict[_FunctionVariant, bool] = {}  # whether the compiler can find a variant by that function
        self._instantiated: set[KernelDeclaration | str] = set()  # templates; a name stands for all its overloads

        # Targets with the same variants would give the same answers, so only one of them is asked.
        questions: dict[frozenset[_FunctionVariant], tuple[list[_FunctionVariant], Arch]] = {}
        for view in views.distinct():
            targets = views.targets_sharing(view)
            variants = self._add_kernels(view, targets)
            self._add_unused_templates(view, targets, main)
            questions[frozenset(variants)] = variants, view.target
        for variants, target in questions.values():
            self._try_signatures(variants, target)
        for function, draft in self._drafts.items():
            self._choose_signatures(function, draft)

    def _leave_out(self, reason: str, name: str) -> None:
        """Note that the kernel `name` cannot be listed."""
        self.left_out.setdefault(reason, set()).add(name)

    def _draft_for(self, function: ManifestFunction, declaration: KernelDeclaration, view: TargetView) -> KernelDraft:
        """Return the draft of `function`, which starts out with no variants and no targets."""
        if function not in self._drafts:
            self._drafts[function] = KernelDraft.empty(declaration, view.outline)
        return self._drafts[function]

    def _add_kernels(self, view: TargetView, targets: set[Arch]) -> list[_FunctionVariant]:
        """Add each kernel of `view` to its draft, or leave it out. Return the variants that were added."""
        by_name: dict[str, list[KernelDeclaration]] = {}
        for declared in view.outline.declarations:
            by_name.setdefault(declared.function, []).append(declared)
        variants = []
        for kernel in view.kernels:
            name = kernel.function
            declaration = declaration_of(kernel, view.lines.get(kernel.symbol, 0), by_name.get(name, []))
            if kernel.arguments is not None:
                self._instantiated.add(declaration if declaration and declaration.is_definition else name)
            if name.startswith(_LIBRARIES) or name not in by_name:
                if not name.endswith("::EmptyKernel"):  # which merely including CUB brings
                    self._leave_out("a library's own, which a launcher can call", name)
            elif declaration is None:
                self._leave_out("with a declaration that cubinet cannot read", name)
            elif any(_LAMBDA.search(argument) for argument in kernel.arguments or ()):
                self._leave_out("instantiated with a lambda, which only a launcher can pass", name)
            else:
                variants.append(self._add_variant(kernel, declaration, view, targets))
        return variants

    def _add_variant(
        self, kernel: StubKernel, declaration: KernelDeclaration, view: TargetView, targets: set[Arch]
    ) -> _FunctionVariant:
        """Record that `targets` have `kernel`, and return how a manifest would name it."""
        exact_signature = without_repeated_casts(",".join(kernel.parameters))
        if declaration.template:
            function = self._function_of(declaration) or template_function(declaration, kernel.parameters)
            values = template_values(declaration, kernel)
        else:
            function = ManifestFunction(kernel.function, None, exact_signature)
            values = ()
        draft = self._draft_for(function, declaration, view)
        draft.targets.update(targets)
        draft.symbols.add(kernel.symbol)
        draft.rows.setdefault(values, set())
        if kernel.symbol not in view.unsupported:
            draft.rows[values].update(targets)
        draft.codes.setdefault(values, (kernel.identity, view.code_digests.get(kernel.symbol, "")))
        self._exact_signatures[function, values] = exact_signature
        return function, values

    def _function_of(self, declaration: KernelDeclaration) -> ManifestFunction | None:
        """Return the function that an earlier instantiation of the same template got, if any."""
        for function, draft in self._drafts.items():
            if draft.declaration == declaration:
                return function
        return None

    def _add_unused_templates(self, view: TargetView, targets: set[Arch], main: str) -> None:
        """Add the source's own templates that nothing instantiates. Those of its headers would be mostly clutter."""
        definitions = [declaration for declaration in view.outline.declarations if declaration.is_definition]
        overloads = [definition.function for definition in definitions if definition.template != ()]
        for definition in definitions:
            is_own_template = definition.template and os.path.normpath(definition.file) == main
            is_used = definition in self._instantiated or definition.function in self._instantiated
            if is_own_template and not is_used:
                function = template_function(definition, ())
                if overloads.count(function.name) == 1:
                    function = function.with_signature(None)
                self._draft_for(function, definition, view).targets.update(targets)

    def _try_signatures(self, variants: list[_FunctionVariant], target: Arch) -> None:
        """Try each variant without a signature. Where that fails, try the declared signature and the exact one."""
        self._ask_compiler([(function.with_signature(None), values) for function, values in variants], target)
        ambiguous = {function for function, values in variants if not self._accepts(function, None, values)}
        retries = []
        for function, values in variants:
            if function in ambiguous:
                retries.append((function, values))
                retries.append((function.with_signature(self._exact_signatures[function, values]), values))
        self._ask_compiler(retries, target)

    def _ask_compiler(self, variants: Iterable[_FunctionVariant], target: Arch) -> None:
        """Record which of `variants` a build could name. One that any target refuses stays refused."""
        distinct = list(dict.fromkeys(variants))
        if not distinct:
            return
        verdicts = self._surveyor.accepts([(function.as_entry(), values) for function, values in distinct], target)
        for variant, verdict in zip(distinct, verdicts, strict=True):
            self._accepted[variant] = verdict and self._accepted.get(variant, True)

    def _accepts(self, function: ManifestFunction, signature: str | None, values: Values) -> bool:
        """Tell whether the compiler found a variant of `function` under `signature`."""
        return self._accepted.get((function.with_signature(signature), values), False)

    def _choose_signatures(self, function: ManifestFunction, draft: KernelDraft) -> None:
        """List `draft` with no signature if that will do, else with one for all its variants, else with one each."""
        if not draft.rows:
            self.listed.setdefault(function, draft)
            return
        working: dict[Values, list[str | None]] = {}  # the signatures that find each variant, the best first
        common = [None, function.signature]  # those that find every variant which can be found at all
        for values in draft.rows:
            tried = [None, function.signature, self._exact_signatures[function, values]]
            working[values] = [signature for signature in tried if self._accepts(function, signature, values)]
            if working[values]:
                common = [signature for signature in common if signature in working[values]]
        for values, targets in draft.rows.items():
            if not targets:
                self._leave_out("with instructions that no target has", _label(function, values))
            elif not working[values]:
                self._leave_out("with no name outside its source", _label(function, values))
            else:
                signatures = common or working[values]
                self._list_variant(function.with_signature(signatures[0]), values, draft)

    def _list_variant(self, function: ManifestFunction, values: Values, draft: KernelDraft) -> None:
        """Copy one variant from `draft` to what is listed for `function`."""
        listed = self.listed.setdefault(function, draft._replace(rows={}, targets=set(), codes={}))
        listed.codes.setdefault(values, draft.codes[values])
        listed.rows.setdefault(values, set()).update(draft.rows[values])
        listed.targets.update(draft.rows[values])


def _label(function: ManifestFunction, values: Values) -> str:
    """Return a variant as C++ names it, for a message."""
    return f"{function.name}<{','.join(values)}>" if values else function.name
