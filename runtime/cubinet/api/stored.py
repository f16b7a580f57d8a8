"""The stores' part of a look-up: finds the stored images that may stand in for what a miss would compile."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator

from ..base import Error, Malformed
from ..model import Arch, Entry, Image, Variant, obstacle
from ..store import Catalogues, CompiledShard, Stores
from .misses import MissedVariant


class StoreSearch:
    """Searches the stores for one miss, or for several that are looked up together. It reads each catalogue once.

    `expected` has the entry and the mode of each miss, so that their catalogues are fetched at the same time.
    """

    def __init__(self, expected: Iterable[tuple[Entry, str]] = ()) -> None:
        self._stores = Stores()
        self._catalogues = Catalogues(self._stores)
        self._catalogues.expect(expected)
        self._partial_images: set[object] = set()  # those that were found to hold only part of a module

    def images(self, miss: MissedVariant, reject: Callable[[str], None]) -> Iterator[Image]:
        """Yield the stored images that suit `miss`, best first. `reject` is told why others do not."""
        for item in self._catalogues.find(miss.variant, miss.handler.mode, miss.gpu):
            if not _may_serve(item.arch, miss):
                reject(f"{item.arch} in the store is not what this entry is compiled for")
                continue
            toolchain, toolkit = _local_toolchain(miss)
            self._stores.use_toolkit(toolkit)
            if _is_stale(item.toolchain, toolchain):
                continue
            stored = self._stores.find(item.key, check_headers=item.toolchain == toolchain)
            if not stored:
                continue
            if stored.origin == "remote":  # it has just been copied to the local store
                self._stores.keep_within_cap()

            shard = stored.compiled
            reason = obstacle(item.arch, shard.least_driver, miss.gpu, miss.driver_version)
            if reason:
                reject(f"{item.arch} in the store {reason}")
                continue
            if not miss.handler.reader:  # text for `cubinet.jit` can include the user's folders, which may have changed
                miss.handler.snapshot(miss.variant.entry.snapshot).check(shard.system_headers, toolkit)
            try:
                image = shard.image(item.instance, "store")
                is_whole = self._take_companions(miss, item.key, shard)
            except Malformed:
                continue
            if toolchain and not is_whole:  # with no compiler, part of a module is better than nothing
                reject(f"{item.arch} in the store lacks other kernels of its module")
                continue
            yield image

    def _take_companions(self, miss: MissedVariant, image_key: str, shard: CompiledShard) -> bool:
        """Return whether `shard` has all the kernels that share variables with the missed one.

        If it has, they will come from it too. `image_key` is its key in the stores.
        """
        handler = miss.handler
        if not handler.reader:
            return True
        question = (image_key, miss.variant.entry.module or miss.variant.key, miss.variant.values)
        if question in self._partial_images:
            return False

        members = handler.with_companions([miss.variant], miss.gpu)
        if len(members) == 1 and not miss.variant.entry.module:
            return True
        self._catalogues.expect((member.entry, handler.mode) for member in members)
        instances = {}  # by variant key
        for member in members:
            instance = self._instance_in(image_key, member, miss)
            if instance is None:
                self._partial_images.add(question)
                return False
            instances[member.key] = instance
        images = shard.images("store")
        # A damaged catalogue can name an instance that the shard lacks.
        companions = {key: images[instance] for key, instance in instances.items() if 0 <= instance < len(images)}
        handler.keep_companions(companions, miss.gpu)
        return True

    def _instance_in(self, image_key: str, variant: Variant, miss: MissedVariant) -> int | None:
        """Return the number of `variant`, a companion of `miss`, in a stored image. Return None if that lacks it."""
        for item in self._catalogues.find(variant, miss.handler.mode, miss.gpu):
            if item.key == image_key:
                return item.instance
        return None


def _may_serve(arch: Arch, miss: MissedVariant) -> bool:
    """Return whether a stored image for `arch` may serve `miss`. A source can mean something else for each target.

    Where nvcc could compile the miss, only the target that it would compile for will do. Elsewhere, so will the entry's
    listed targets, and others that are as specific: never `sm_90` in place of `sm_90a`, or the reverse.
    """
    jit_target = miss.variant.entry.jit_target(miss.gpu)
    if arch == jit_target:
        return True
    if not miss.handler.reader:
        return False
    compiler = miss.handler.compiler(miss.gpu, miss.driver_version)
    if compiler and compiler.kind == "nvcc":
        from ..compiler import target_for

        with contextlib.suppress(Error):
            return arch == target_for(compiler, jit_target, miss.driver_version)
    if arch in miss.variant.archs:
        return True
    return not arch.source and bool(arch.suffix) == bool(jit_target.suffix)


def _local_toolchain(miss: MissedVariant) -> tuple[str | None, str | None]:
    """Return the fingerprint of the compiler that `miss` would use, and the folder of its headers, or two Nones."""
    compiler = miss.handler.compiler(miss.gpu, miss.driver_version)
    if not compiler:
        return None, None
    from ..compiler import fingerprint_of, stages_for

    entry = miss.variant.entry
    stages = stages_for(entry, miss.handler.snapshot(entry.snapshot))
    try:
        return fingerprint_of(compiler, stages), compiler.headers
    except Error:  # it lacks a program for one of the stages
        return None, None


def _is_stale(built_by: str, local: str | None) -> bool:
    """Return whether an image that the toolchain `built_by` made is stale where the `local` one would compile.

    With a compiler at hand, what another one built is stale. But NVRTC, the last resort, takes what nvcc built.
    """
    if local is None or local == built_by:
        return False
    return local.startswith("nvcc") or built_by.startswith("nvrtc")
