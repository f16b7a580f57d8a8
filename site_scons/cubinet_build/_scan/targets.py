"""What one source holds for each of the toolkit's targets, found with as few compiles as can tell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cubinet.base import ToolchainError, digest
from cubinet.compiler import Rejected, Snapshot, Surveyor, Toolchain
from cubinet.model import Arch

from .outline import Outline
from .stubs import Kernel, read_kernels

_SYMBOL = r"(?m)^\.(?:{}) \.(?:entry\s+|func\s+(?:\([^)]*\)\s*)?|(?:global|const) (?:\.\S+ |\d+ )*)([\w$]+)"
_ENTRY = re.compile(r"(?ms)^(?:\.(?:visible|weak) )?\.entry ([\w$]+)(\([^;{]*\{.*?)^\}$")
_PLACES = re.compile(r"//.*|\.loc\s.*|\b\w*_\w*|\$[\w$]+")  # names and lines, which vary with the rest of the file


class View(NamedTuple):
    """A source as one target sees it."""

    target: Arch
    outline: Outline
    kernels: list[Kernel]
    lines: dict[str, int]  # of the kernels, by symbol
    codes: dict[str, str]  # a digest of each one's instructions
    unsupported: set[str]  # the symbols of those that use instructions which the target lacks
    needs: set[str]  # device functions and variables, for linking
    provides: set[str]


def by_age(arch: Arch) -> tuple[int, int]:
    """Sorts the oldest and most general target first."""
    return arch.capability, ("", "f", "a").index(arch.suffix)


def all_targets(toolchain: Toolchain) -> list[Arch]:
    """The toolkit's virtual architectures, oldest first."""
    found = []
    for plain in sorted({arch.virtual for arch in toolchain.targets("all")}):
        for suffix in ("", "f", "a")[: 3 if plain.capability >= 90 else 1]:
            try:
                if suffix:
                    toolchain.require(plain._replace(suffix=suffix))
            except ToolchainError:
                continue
            found.append(plain._replace(suffix=suffix))
    return found


def oldest(targets: Iterable[Arch]) -> list[Arch]:
    """The fewest of `targets` such that each of the others provides one of them."""
    kept: list[Arch] = []
    for target in sorted(targets, key=by_age):
        if not any(map(target.provides, kept)):
            kept.append(target)
    return kept


class Views:
    """`seen` has each target's view, or None where the source does not compile. Targets that agree share one."""

    def __init__(self, surveyor: Surveyor, snapshot: Snapshot, listed: Iterable[Arch], known: Sequence[Arch]) -> None:
        """Raises `Rejected` if the source compiles for none of the `listed` targets."""
        self._surveyor = surveyor
        self.seen: dict[Arch, View | None] = {}
        self.failures: dict[Arch, Rejected] = {}
        texts = snapshot.contents().values()
        asks = any(b"__CUDA_ARCH" in text for text in texts)
        asks_suffix = any(re.search(rb"__CUDA_ARCH_(FEAT|\w*SPECIFIC|HAS_FEATURE)", text) for text in texts)
        own = sorted({arch.virtual for arch in listed}, key=by_age)
        last = None
        for target in own:
            is_settled = last and not asks and not last.outline.has_assembly
            last = self.seen[target] = last if is_settled else self._compile(target)
        if not any(self.seen.values()):
            raise self.failures[own[-1]]
        last = self.seen[own[0]]
        for target in known:
            if target in self.seen:
                pass
            elif not last or last.unsupported:
                self.seen[target] = self._compile(target)
            else:
                self.seen[target] = self._alike(target) if (asks_suffix if target.suffix else asks) else last
            last = last if target.suffix else self.seen[target]

    def _compile(self, target: Arch) -> View | None:
        try:
            text, stubs, lines, ptx = self._surveyor.translate(target)
        except Rejected as error:
            self.failures[target] = error
            return None
        outline = Outline(text)
        kernels = list(read_kernels(stubs, outline))
        unsupported = self._surveyor.unsupported(ptx, target) if outline.has_assembly else set()
        needs, provides = (set(re.findall(_SYMBOL.format(linkage), ptx)) for linkage in ("extern", "visible|weak"))
        codes = {
            symbol: digest("".join(_PLACES.sub("", body).split()).encode()) for symbol, body in _ENTRY.findall(ptx)
        }
        return View(target, outline, kernels, lines, codes, unsupported, needs, provides)

    def _alike(self, target: Arch) -> View | None:
        """The view of a target for which the preprocessor leaves the same declarations, if there is one."""
        try:
            shape = Outline(self._surveyor.preprocess(target)).shape
        except Rejected as error:
            self.failures[target] = error
            return None
        alike = [view for view in self.seen.values() if view and not view.unsupported and view.outline.shape == shape]
        nearest = min(alike, key=lambda view: abs(view.target.capability - target.capability), default=None)
        return nearest or self._compile(target)
