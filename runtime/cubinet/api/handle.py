"""What bundles, kernels and launchers have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ..base import TYPE_CHECKING, ArgumentError
from ..formats import Placement
from ..model import UNDEFINED, Variant
from ..pytorch import enrol
from .lookup import Library, Lookup

if TYPE_CHECKING:
    from typing import NoReturn


class Handle:
    """Stands for an open file and loaded modules: a copy is the object itself, and it stays in its process."""

    def __copy__(self) -> Handle:
        return self

    def __deepcopy__(self, memo: object) -> Handle:
        return self

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"{self!r} cannot be pickled; open the bundle in each process, and send a kernel's key")


class VariantHandle(Handle):
    """One variant of an entry, whose image is chosen and loaded on demand."""

    # Until the first use of a GPU, no driver is imported, and no context is known.
    _context_id: Callable[[], int] = int
    # `torch.compile` would compile again if what it has traced were to become direct.
    _was_traced = False

    def __init__(self, variant: Variant, placements: list[Placement] | None, library: Library) -> None:
        self.key = variant.key
        self.name = variant.entry.name
        params = variant.entry.params(variant.values)
        self.params = {name: None if value == UNDEFINED else value for name, value in params.items()}
        self._variant, self._library = variant, library
        self._look_up = functools.partial(Lookup, library, variant, placements)
        self._targets: dict[int, object] = {}  # by context, for the C extension
        self._token = enrol(self)

    def __repr__(self) -> str:
        return f"<cubinet.{type(self).__name__} {self._variant}>"
