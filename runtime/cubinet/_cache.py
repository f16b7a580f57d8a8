"""Compiled images in the local and the shared store: by image key, and by variant key.

Finding an image key takes a compiler. So that a runtime without one can use the stores, each entry and mode
has a catalogue: a JSON object from image key to `[target, toolchain, {variant key prefix: instance}]`.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from . import _record
from ._arch import Arch, parse_arch
from ._entry import Entry, Variant
from ._errors import ArgumentError
from ._product import Outside, Product
from ._shape import Malformed, parse
from ._store import Store, warn_caller

if TYPE_CHECKING:
    from ._remote import Remote

PREFIX = 32  # hex digits of a variant key that a catalogue keeps
Catalogue = dict[str, tuple[str, str, dict[str, int]]]

_readers: dict[str, Remote] = {}  # shared by a process's runtimes, so that an outage is met once


class Catalogued(NamedTuple):
    arch: Arch
    toolchain: str
    key: str
    instance: int


class Cache:
    def __init__(self, build_warning: Callable[[str], None] | None = None) -> None:
        """A build passes its way to warn. Only builds write to the shared store."""
        self.store = Store(build_warning or warn_caller)
        self.remote: Remote | None = None
        self._digests: dict[str, str | None] = {}
        self._changes: dict[Outside, str | None] = {}
        if url := os.environ.get("CUBINET_REMOTE"):
            from ._remote import Remote

            if build_warning:
                setting = os.environ.get("CUBINET_REMOTE_READONLY", "").lower()
                self.remote = Remote(url, setting in ("", "0", "false", "no", "off"), build_warning)
            else:
                self.remote = _readers.setdefault(url, Remote(url, False, warn_caller))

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

    def catalogued(self, variant: Variant, mode: str) -> Iterator[Catalogued]:
        """The images that may hold `variant`: the local store's, best first, then the shared store's."""
        key, prefix = _catalogue_key(variant.entry, mode), variant.key[:PREFIX]
        for source in self._stores(True):
            found = []
            for image, (arch, toolchain, instances) in _catalogue(source.get(key)).items():
                if prefix in instances and re.fullmatch("[0-9a-f]{64}", image):
                    with contextlib.suppress(ArgumentError):
                        found.append(Catalogued(parse_arch(arch), toolchain, image, instances[prefix]))
            yield from sorted(found, key=lambda item: item.arch.preference())

    def catalogue(self, entry: Entry, mode: str, additions: Catalogue) -> None:
        """Adds to the entry's catalogues, dropping the images that the additions make redundant."""
        key = _catalogue_key(entry, mode)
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


def _catalogue_key(entry: Entry, mode: str) -> str:
    return _record.key("catalogue 1", [("family", entry.family()), ("mode", mode)])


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
