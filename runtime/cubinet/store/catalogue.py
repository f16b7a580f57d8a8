"""Catalogues, through which a runtime finds stored images by variant key. Finding an image key takes a compiler.

A catalogue is a JSON object from image key to `[target, toolchain, {variant key prefix: instance}]`. Each entry and
mode has one, so a miss asks the shared store one question. There, `journal` keeps racing builders from losing rows.
A source's functions that are no templates share one, as they share an image, since it may have thousands.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..base import ArgumentError, Malformed, parse_json, record_key, to_json
from ..model import Arch, Entry, Variant, parse_arch
from . import journal
from .seal import KEY_PATTERN
from .stores import Stores, transfer_pool

if TYPE_CHECKING:
    from .shared import SharedStore

_PREFIX_DIGITS = 32  # of a variant key, that a catalogue keeps
_LOCK_SECONDS = 5  # a holder needs milliseconds, unless it is suspended


class CatalogueItem(NamedTuple):
    """A stored image, and the variants that it serves."""

    key: str
    arch: Arch
    toolchain: str  # its compiler's fingerprint
    variants: Sequence[Sequence[Variant]]  # those of each instance


class Catalogued(NamedTuple):
    """Where the stores may have one variant."""

    arch: Arch
    toolchain: str
    key: str  # of the image
    instance: int  # the variant's position in it


class _CatalogueRow(NamedTuple):
    """What a catalogue says of one image."""

    arch: str
    toolchain: str
    instances: dict[str, int]  # by the prefix of a variant key


_Rows = dict[str, _CatalogueRow]  # by image key
_Index = dict[str, list[Catalogued]]  # by the prefix of a variant key


class Catalogues:
    """The catalogues as one round of misses sees them. Each is read once."""

    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self._expected: list[tuple[Entry, str]] = []
        self._local: dict[str, _Index] = {}
        self._shared: dict[str, _Index] = {}

    def expect(self, entries: Iterable[tuple[Entry, str]]) -> None:
        """Have the catalogues of these entries and modes fetched together, if the shared store is needed at all."""
        self._expected += entries

    def find(self, variant: Variant, mode: str, gpu: int) -> Iterator[Catalogued]:
        """Yield the images of `variant` that `gpu` can run: the local store's, best first, then the shared store's."""
        key = _catalogue_key(variant.entry, mode)
        for read_index in self._read_local, self._read_shared:
            images = read_index(key).get(variant.key[:_PREFIX_DIGITS], ())
            usable = [image for image in images if not image.arch.obstacle(gpu)]
            yield from sorted(usable, key=lambda image: image.arch.preference())

    def _read_local(self, key: str) -> _Index:
        """Return the index of a catalogue in the local store."""
        if key not in self._local:
            self._local[key] = _index(_local_text(self.stores, key))
            self.stores.local.touch(key)
        return self._local[key]

    def _read_shared(self, key: str) -> _Index:
        """Return the index of a catalogue in the shared store, and fetch the expected ones along with it."""
        shared = self.stores.shared
        if not shared:
            return {}
        if key not in self._shared:
            wanted = {key, *(_catalogue_key(entry, mode) for entry, mode in self._expected)}
            self._expected = []
            keys = list(wanted.difference(self._shared))
            for fetched, text in zip(keys, _fetch(shared, keys), strict=True):
                self._shared[fetched] = _index(text)
        return self._shared[key]


def add_to_catalogues(stores: Stores, holdings: Iterable[CatalogueItem], mode: str) -> None:
    """List stored images in the catalogues of their entries, in the local store and in a writable shared one."""
    additions = _rows_by_catalogue(holdings, mode)
    if not stores.sharing:
        for key, rows in additions.items():
            _add_rows(stores, key, rows)
        return
    # An interrupt must end the transfers before the pool waits for its threads, so `transferring` is the inner one.
    with transfer_pool("catalogue") as pool, stores.transferring():
        list(pool.map(lambda key: _add_rows(stores, key, additions[key]), additions))


def _rows_by_catalogue(holdings: Iterable[CatalogueItem], mode: str) -> dict[str, _Rows]:
    """Return the rows for these images, by catalogue key. An image has a row in each catalogue of its entries."""
    catalogues: dict[str, _Rows] = {}
    for image in holdings:
        rows_by_entry: dict[str, _CatalogueRow] = {}
        for instance, variants in enumerate(image.variants):
            for entry, _, variant_key, _ in variants:  # unpacked for speed, since there may be 100,000
                if entry.name not in rows_by_entry:
                    rows = catalogues.setdefault(_catalogue_key(entry, mode), {})
                    empty_row = _CatalogueRow(str(image.arch), image.toolchain, {})
                    rows_by_entry[entry.name] = rows.setdefault(image.key, empty_row)
                rows_by_entry[entry.name].instances[variant_key[:_PREFIX_DIGITS]] = instance
    return catalogues


def _add_rows(stores: Stores, key: str, rows: _Rows) -> None:
    """Add rows to one catalogue, in both stores."""
    change = to_json(rows).decode()
    with stores.local.lock(key, patience=_LOCK_SECONDS):
        before = _local_text(stores, key)
        after = _merge(before, change)
        if after == before:
            stores.local.touch(key)
        else:
            stores.local.put(key, after.encode())
    shared = stores.sharing
    if shared:
        journal.update(shared, key, change, _merge)


def _fetch(shared: SharedStore, keys: list[str]) -> list[str]:
    """Return the JSON of these catalogues in the shared store. Several are asked for at once."""
    if len(keys) == 1:
        return [journal.read(shared, keys[0])]
    with transfer_pool("catalogue") as pool:
        return list(pool.map(lambda key: journal.read(shared, key), keys))


def _merge(catalogue: str, change: str) -> str:
    """Return a catalogue with the rows of `change`, and without the images that they make redundant."""
    additions = _parse_rows(change)
    covered: dict[tuple[str, str], set[str]] = {}  # the variants that they serve, by target and toolchain
    for row in additions.values():
        covered.setdefault((row.arch, row.toolchain), set()).update(row.instances)

    merged = dict(additions)
    for image, row in _parse_rows(catalogue).items():
        is_redundant = covered.get((row.arch, row.toolchain), set()).issuperset(row.instances)
        if is_redundant:
            continue
        if image in additions:
            merged[image] = row._replace(instances=row.instances | additions[image].instances)
        else:
            merged[image] = row
    return to_json(merged).decode()


def _catalogue_key(entry: Entry, mode: str) -> str:
    """Return the store's key for the catalogue of an entry, in one mode."""
    if entry.module:
        return _module_key(entry.module, mode)
    return record_key("catalogue 2", [("family", entry.family()), ("mode", mode)])


@functools.lru_cache(maxsize=16)  # thousands of entries may ask in turn
def _module_key(module: tuple[object, ...], mode: str) -> str:
    return record_key("catalogue 2", [("module", to_json(module).decode()), ("mode", mode)])


def _local_text(stores: Stores, key: str) -> str:
    """Return the JSON of a catalogue in the local store, or "" if it has none."""
    return (stores.local.get(key) or b"").decode("utf-8", "replace")


def _parse_rows(catalogue: str) -> _Rows:
    """Return the rows in a catalogue's JSON. A missing or malformed one has none."""
    try:
        rows = parse_json(catalogue.encode("utf-8", "replace"), {str: (str, str, {str: int})})
    except Malformed:
        return {}
    return {image: _CatalogueRow(*row) for image, row in rows.items()}


@functools.lru_cache(maxsize=4)  # an application asks for an entry's variants one after another
def _index(catalogue: str) -> _Index:
    """Return a catalogue's images by variant. A row whose key or target makes no sense is left out."""
    index: _Index = {}
    for image, row in _parse_rows(catalogue).items():
        if not re.fullmatch(KEY_PATTERN, image):
            continue
        try:
            arch = parse_arch(row.arch)
        except ArgumentError:
            continue
        for prefix, instance in row.instances.items():
            index.setdefault(prefix, []).append(Catalogued(arch, row.toolchain, image, instance))
    return index
