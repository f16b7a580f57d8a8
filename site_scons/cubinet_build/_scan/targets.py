"""Finds what one source holds for each of the toolkit's targets, with as few compiles as can tell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cubinet.base import ToolchainError, digest
from cubinet.compiler import Ptx, Rejected, Snapshot, Surveyor, Toolchain
from cubinet.model import Arch

from .outline import Outline
from .stubs import StubKernel, read_kernels
from .variables import DeviceUses

_SUFFIXES = ("", "f", "a")  # from the most general to the most specific
_FIRST_WITH_SUFFIXES = 90
# The macros that tell `sm_90a` from `sm_90`.
_SUFFIX_MACRO = re.compile(rb"__CUDA_ARCH_(FEAT|\w*SPECIFIC|HAS_FEATURE)")

# What varies in a kernel's PTX with the rest of its file: comments, line numbers, names and labels.
_NAMES_AND_LINES = re.compile(r"//.*|\.loc\s.*|\b\w*_\w*|\$[\w$]+")


class TargetView(NamedTuple):
    """A source as one target sees it."""

    target: Arch
    outline: Outline
    kernels: list[StubKernel]
    lines: dict[str, int]  # where each kernel is defined, by its symbol
    code_digests: dict[str, str]  # of each kernel's instructions, by its symbol
    unsupported: set[str]  # the symbols of the kernels that use instructions which the target lacks
    needs: set[str]  # the symbols that another file must define
    provides: set[str]  # those that another file can use
    uses: DeviceUses


def by_age(arch: Arch) -> tuple[int, int]:
    """Return a key that sorts the oldest and most general target first."""
    return arch.capability, _SUFFIXES.index(arch.suffix)


def all_targets(toolchain: Toolchain) -> list[Arch]:
    """Return the toolkit's virtual architectures, oldest first."""
    targets = []
    for plain in sorted({arch.virtual for arch in toolchain.targets("all")}):
        targets.append(plain)
        if plain.capability >= _FIRST_WITH_SUFFIXES:
            specific = [plain._replace(suffix=suffix) for suffix in _SUFFIXES if suffix]
            targets += [target for target in specific if _can_compile(toolchain, target)]
    return targets


def _can_compile(toolchain: Toolchain, target: Arch) -> bool:
    """Tell whether the toolkit knows `target`."""
    try:
        toolchain.require(target)
    except ToolchainError:
        return False
    return True


def oldest(targets: Iterable[Arch]) -> list[Arch]:
    """Return the fewest of `targets` such that each of the others provides one of them."""
    kept: list[Arch] = []
    for target in sorted(targets, key=by_age):
        if not any(target.provides(older) for older in kept):
            kept.append(target)
    return kept


class TargetViews:
    """A source as each target sees it.

    `by_target` has None where the source does not compile, and `failures` has the reason. Targets that see the same
    share one view.
    """

    def __init__(self, surveyor: Surveyor, snapshot: Snapshot, listed: Iterable[Arch], known: Sequence[Arch]) -> None:
        """Look at the `listed` targets, and then at all `known` ones. Raise `Rejected` if no listed one compiles."""
        self._surveyor = surveyor
        self.by_target: dict[Arch, TargetView | None] = {}
        self.failures: dict[Arch, Rejected] = {}
        texts = snapshot.contents().values()
        self._tests_capability = any(b"__CUDA_ARCH" in text for text in texts)
        self._tests_suffix = any(_SUFFIX_MACRO.search(text) for text in texts)
        wanted = sorted({arch.virtual for arch in listed}, key=by_age)
        self._view_listed(wanted)
        if not self.distinct():
            raise self.failures[wanted[-1]]
        self._view_others(known, self.by_target[wanted[0]])

    def distinct(self) -> list[TargetView]:
        """Return each view once."""
        return list({view.target: view for view in self.by_target.values() if view}.values())

    def targets_sharing(self, view: TargetView) -> set[Arch]:
        """Return the targets that have `view`."""
        return {target for target, other in self.by_target.items() if other is view}

    def _view_listed(self, targets: list[Arch]) -> None:
        """Compile for each of `targets`, oldest first, until one gives a view that must hold for all newer ones."""
        view = None
        for target in targets:
            if view is None or self._tests_capability or view.outline.has_assembly:
                view = self._compile(target)
            self.by_target[target] = view

    def _view_others(self, known: Sequence[Arch], previous: TargetView | None) -> None:
        """Give each of the `known` targets a view, starting from `previous`. They only serve to find `requires`."""
        for target in known:
            if target not in self.by_target:
                self.by_target[target] = self._view_after(previous, target)
            if not target.suffix:
                previous = self.by_target[target]

    def _view_after(self, previous: TargetView | None, target: Arch) -> TargetView | None:
        """Return the view of `target` in the cheapest way, given that of the plain target before it."""
        if previous is None or previous.unsupported:
            return self._compile(target)
        may_differ = self._tests_suffix if target.suffix else self._tests_capability
        if may_differ:
            return self._reuse_or_compile(target)
        return previous

    def _reuse_or_compile(self, target: Arch) -> TargetView | None:
        """Return the view of the nearest target for which the preprocessor leaves the same declarations, or compile."""
        try:
            shape = Outline(self._surveyor.preprocess(target)).shape
        except Rejected as error:
            self.failures[target] = error
            return None
        alike = [view for view in self.distinct() if view.outline.shape == shape and not view.unsupported]
        if not alike:
            return self._compile(target)
        return min(alike, key=lambda view: abs(view.target.capability - target.capability))

    def _compile(self, target: Arch) -> TargetView | None:
        """Run the front end for `target`, and return what it sees, or None if it rejects the source."""
        try:
            translation = self._surveyor.translate(target)
        except Rejected as error:
            self.failures[target] = error
            return None
        ptx = Ptx(translation.ptx)
        outline = Outline(translation.preprocessed)
        return TargetView(
            target=target,
            outline=outline,
            kernels=list(read_kernels(translation.stubs, outline)),
            lines=translation.lines,
            code_digests={symbol: _code_digest(code) for symbol, code in ptx.kernel_texts().items()},
            unsupported=self._surveyor.unsupported(translation.ptx, target) if outline.has_assembly else set(),
            needs=ptx.external,
            provides=ptx.visible,
            uses=DeviceUses(ptx, outline),
        )


def _code_digest(code: str) -> str:
    """Return a digest of a kernel's PTX that is the same in every file that compiles it alike."""
    instructions = _NAMES_AND_LINES.sub("", code)
    return digest("".join(instructions.split()).encode())
