"""The look-up of a variant's images: first its bundle's, then the stores', and last a compiler's.

This module has the order and the bundle's part, which is all that a hit needs. `stored` and `misses` have the rest.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator

from ..base import TYPE_CHECKING, Error, debug
from ..formats import BundleReader, Placement, select_placements
from ..model import Image, Variant, dotted

if TYPE_CHECKING:
    from ..compiler import Snapshot
    from ..launch import Modules
    from .misses import MissedVariant, MissHandler
    from .stored import StoreSearch

# What each group has loaded, by its `identity`, so that a bundle which is opened again loads nothing again.
_loaded: dict[tuple[str, str], Modules] = {}


class KernelGroup:
    """What the kernels and launchers of one bundle share. A kernel from `cubinet.jit` has a group to itself.

    A bundle's group has a `reader` and an absolute `path`, and the other kind has the `snapshot` of its text.
    """

    def __init__(
        self,
        reader: BundleReader | None,
        snapshot: Snapshot | None,
        jit_policy: str,
        driver: str | None,
        path: str = "",
    ) -> None:
        self.reader = reader
        self.driver = driver
        self._snapshot = snapshot
        self._jit_policy = jit_policy
        self._path = path

    @property
    def identity(self) -> tuple[str, str]:
        """A path and a digest, which are equal for the groups that share what they load. A text has no path."""
        if self.reader:
            return os.path.realpath(self._path), self.reader.digest
        assert self._snapshot
        return "", self._snapshot.digest

    # These two are made on first use, since a hit must not import them. From Python 3.12 threads can race through a
    # cached property, so each uses `setdefault` to give all of them the same object.

    @functools.cached_property
    def modules(self) -> Modules:
        """The CUDA modules that the group has loaded."""
        from ..launch import Modules

        return _loaded.setdefault(self.identity, Modules())

    @functools.cached_property
    def misses(self) -> MissHandler:
        """What serves the variants that the bundle cannot."""
        from .misses import MissHandler

        handler: MissHandler = vars(self).setdefault(
            "misses", MissHandler(self.reader, self._snapshot, self._jit_policy)
        )
        return handler

    def compiled_image(self, variant: Variant, gpu: int) -> Image | None:
        """Return what was compiled for an earlier miss of `variant` on `gpu`, if there was one."""
        if "misses" not in vars(self):
            return None
        return self.misses.compiled_image(variant, gpu)


class Lookup:
    """One search for an image of `variant` that suits `gpu`. Iterating gives the candidates, best first.

    `placements` is None if the bundle does not list the variant, and `driver_version` is None for any driver.
    """

    def __init__(
        self,
        group: KernelGroup,
        variant: Variant,
        placements: list[Placement] | None,
        gpu: int,
        driver_version: int | None,
    ) -> None:
        self.group = group
        self.variant = variant
        self.reasons: list[str] = []  # why each image that was passed over will not do
        self._placements = placements
        self._gpu = gpu
        self._driver_version = driver_version

    def __iter__(self) -> Iterator[Image]:
        """Yield the images that exist, and then compile one. Raise the error that says why, if that cannot be done."""
        yield from self.prebuilt()
        from .misses import compile_misses

        [outcome] = compile_misses([self.as_miss()])
        if isinstance(outcome, Error):
            raise outcome
        yield outcome

    def prebuilt(self, open_stores: Callable[[], StoreSearch] | None = None) -> Iterator[Image]:
        """Yield the candidates that need no compile. Look-ups that ask the stores together share `open_stores`."""
        if self.variant.entry.why_unavailable(self._gpu):
            return
        # Whatever made it necessary to compile this one still holds, so nothing else is offered.
        compiled = self.group.compiled_image(self.variant, self._gpu)
        if compiled:
            yield compiled
            return
        if "force-recomp" in debug.flags and not self.group.misses.why_no_jit():
            return
        if self.group.reader:
            yield from self._bundled(self.group.reader)

        for image in self._from_elsewhere(open_stores):
            self.group.misses.admit(self.as_miss(), image)
            yield image

    def _from_elsewhere(self, open_stores: Callable[[], StoreSearch] | None) -> Iterator[Image]:
        """Yield the image that came with another variant's miss, and then those of the stores."""
        companion = self.group.misses.companion_image(self.variant, self._gpu)
        if companion:
            yield companion
        from .stored import StoreSearch

        stores = open_stores() if open_stores else StoreSearch()
        yield from stores.images(self.as_miss(), self.reject)

    def _bundled(self, reader: BundleReader) -> Iterator[Image]:
        """Yield the bundle's images that suit. A caller that comes back for more has missed, which is logged."""
        usable, reasons = select_placements(self._placements or (), self._gpu, self._driver_version)
        if not self._placements:
            self.reject("the bundle does not have this variant")
        for reason in reasons:
            self.reject(reason)
        for placement in usable:
            yield reader.image(placement)
        self.group.misses.log.record_miss(self.variant, self._gpu, self.as_miss().gap(reader))

    def reject(self, reason: str) -> None:
        """Note why an image will not do."""
        debug.log("ld", "%s on %s: %s", self.variant, dotted(self._gpu), reason)
        self.reasons.append(reason)

    def will_miss(self) -> bool:
        """Return whether the variant exists on this GPU, and the bundle has no image that suits."""
        if self.variant.entry.why_unavailable(self._gpu):
            return False
        usable, _ = select_placements(self._placements or (), self._gpu, self._driver_version)
        return not usable

    def as_miss(self) -> MissedVariant:
        """Return what the stores and the compiler must know of this search, as far as it has come."""
        from .misses import MissedVariant

        reasons = tuple(self.reasons)
        return MissedVariant(
            self.group.misses, self.variant, self._placements, self._gpu, self._driver_version, reasons
        )
