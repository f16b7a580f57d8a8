"""What bundles, kernels and launchers have in common."""

from __future__ import annotations

import functools

from ..base import TYPE_CHECKING, ArgumentError
from ..formats import Placement
from ..model import UNDEFINED, Variant
from ..pytorch import enrol
from .lookup import KernelGroup, Lookup

if TYPE_CHECKING:
    from typing import NoReturn


class Handle:
    """Stands for an open file and loaded modules: a copy is the object itself, and it stays in its process."""

    def __init__(self) -> None:
        self._token = enrol(self)

    def __copy__(self) -> Handle:
        return self

    def __deepcopy__(self, memo: object) -> Handle:
        return self

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"{self!r} cannot be pickled; open the bundle in each process, and send a kernel's key")


class VariantHandle(Handle):
    """A kernel or a launcher: one variant of an entry, whose image is chosen and loaded on demand."""

    _kind: str  # "kernel" or "launcher": the word in messages, and the method of `Bundle` that gives it

    def __init__(self, variant: Variant, placements: list[Placement] | None, group: KernelGroup) -> None:
        super().__init__()
        self.key = variant.key
        self.name = variant.entry.name
        params = variant.entry.params(variant.values)
        self.params = {name: None if value == UNDEFINED else value for name, value in params.items()}
        self._variant = variant
        self._group = group
        # This takes a GPU and a driver's version. It is no method, since a loader keeps it, and would then keep the
        # handle, and so the bundle's file, until the next collection of cycles.
        self._look_up = functools.partial(Lookup, group, variant, placements)

    def __repr__(self) -> str:
        return f"<cubinet.{type(self).__name__} {self._variant}>"
