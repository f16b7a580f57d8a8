"""Compiled images in the local and the shared store: by image key, and by variant key.

Finding an image key takes a compiler. So that a runtime without one can use the stores, each entry and mode
has catalogues: JSON objects from image key to `[target, toolchain, {variant key prefix: instance}]`. There is one
for PTX and one for each compute capability, so that builders for different GPUs never rewrite the same one.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from . import _record
from ._arch import Arch, parse_arch
from ._entry import Variant
from ._errors import ArgumentError
from ._product import Outside, Product
from ._shape import Malformed, parse
from ._store import Store, warn_caller

if TYPE_CHECKING:
    from ._remote import Remote

TRANSFERS = 16  # at once, with the shared store
PREFIX = 32  # hex digits of a variant key that a catalogue keeps
Catalogue = dict[str, tuple[str, str, dict[str, int]]]

_readers: dict[str, Remote] = {}  # shared by a process's runtimes, so that an outage is met once


class Catalogued(NamedTuple):
    arch: Arch
    toolchain: str
    key: str
    instance: int


class Cache:
    def __init__(self, for_build: bool = False, warn: Callable[[str], None] = warn_caller) -> None:
        """Only builds write to the shared store."""
        self.store = Store(warn)
        self.remote: Remote | None = None
        self._digests: dict[str, str | None] = {}
        self._changes: dict[Outside, str | None] = {}
        if url := os.environ.get("CUBINET_REMOTE"):
            from ._remote import Remote

            if for_build:
                setting = os.environ.get("CUBINET_REMOTE_READONLY", "").lower()
                self.remote = Remote(url, setting in ("", "0", "false", "no", "off"), warn)
            else:
                self.remote = _readers.setdefault(url, Remote(url, False, warn))

    def local(self, key: str) -> Product | None:
        return _decode(self.store.get(key))

    def shared(self, key: str) -> Product | None:
        return _decode(self.remote.get(key)) if self.remote else None

    def find(self, key: str, check_headers: bool = True) -> Product | None:
        """A usable product from either store. One from the shared store is kept in the local one."""
        for source in self.local, self.shared:
            product = source(key)
            if product and not (check_headers and self.changed_header(product)):
                if source == self.shared:
                    self.store.put(key, product.encode())
                self.store.touch(key)
                return product
        return None

    def changed_header(self, product: Product) -> str | None:
        """A system header that is no longer as `product`'s compile read it."""
        if product.outside not in self._changes:
            changed = (path for path, digest in product.outside.system if self._digest(path) != digest)
            self._changes[product.outside] = next(changed, None)
        return self._changes[product.outside]

    def _digest(self, path: str) -> str | None:
        if path not in self._digests:
            try:
                self._digests[path] = _record.file_digest(path) if os.path.isfile(path) else None
            except OSError:
                self._digests[path] = None
        return self._digests[path]

    def catalogued(self, variant: Variant, mode: str, gpu: int) -> Iterator[Catalogued]:
        """The images of `variant` that `gpu` can run: the local store's, best first, then the shared store's."""
        prefix, family = variant.key[:PREFIX], variant.entry.family()
        shelves = [*range(gpu, gpu // 10 * 10 - 1, -1), 0]
        for source, shelf in itertools.product(self._stores(True), shelves):
            found = []
            for image, (arch, toolchain, instances) in _catalogue(
                source.get(catalogue_key(family, mode, shelf))
            ).items():
                if prefix in instances and re.fullmatch("[0-9a-f]{64}", image):
                    with contextlib.suppress(ArgumentError):
                        found.append(Catalogued(parse_arch(arch), toolchain, image, instances[prefix]))
            yield from sorted(
                (item for item in found if not item.arch.obstacle(gpu)), key=lambda item: item.arch.preference()
            )

    def catalogue(self, key: str, additions: Catalogue) -> None:
        """Adds to a catalogue, dropping the images that the additions make redundant."""
        covered: dict[tuple[str, str], set[str]] = {}
        for arch, toolchain, instances in additions.values():
            covered.setdefault((arch, toolchain), set()).update(instances)
        with self.store.lock(key):
            for target in self._stores(self.sharing):
                before = target.get(key)
                merged = dict(additions)
                for image, (arch, toolchain, instances) in _catalogue(before).items():
                    if not covered.get((arch, toolchain), set()).issuperset(instances):
                        added = additions[image][2] if image in additions else {}
                        merged[image] = (arch, toolchain, instances | added)
                if (after := _record.to_json(merged)) != before:
                    target.put(key, after)
        self.store.touch(key)

    def _stores(self, with_shared: bool) -> list[Store | Remote]:
        return [self.store, self.remote] if self.remote and with_shared else [self.store]

    @property
    def sharing(self) -> bool:
        return self.remote is not None and self.remote.writable


def catalogue_key(family: str, mode: str, capability: int) -> str:
    """`capability` is 0 for PTX."""
    return _record.key("catalogue 1", [("family", family), ("mode", mode), ("capability", str(capability))])


def _catalogue(payload: bytes | None) -> Catalogue:
    try:
        catalogue: Catalogue = parse(payload or b"{}", {str: (str, str, {str: int})})
    except Malformed:
        return {}
    return catalogue


def _decode(payload: bytes | None) -> Product | None:
    try:
        return None if payload is None else Product.decode(payload)
    except Malformed:
        return None
