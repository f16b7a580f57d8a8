"""Catalogues, through which a runtime finds stored images by variant key. Finding an image key takes a compiler.

A catalogue is a JSON object from image key to `[target, toolchain, {variant key prefix: instance}]`. Each entry and
mode has one, so a miss asks the shared store one question. There, `journal` keeps racing builders from losing rows.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..base import ArgumentError, Malformed, parse_json, record_key, to_json
from ..model import Arch, Entry, Variant, parse_arch
from . import journal
from .seal import KEY_PATTERN
from .stores import TRANSFERS, Stores

_PREFIX = 32  # hex digits of a variant key that a catalogue keeps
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
    key: str
    instance: int


class _Row(NamedTuple):
    arch: str
    toolchain: str
    instances: dict[str, int]


_Index = dict[str, list[Catalogued]]  # by the prefix of a variant key


class Catalogues:
    """The catalogues as one round of misses sees them. Each is read once."""

    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self._expected: list[tuple[Entry, str]] = []
        self._local: dict[str, _Index] = {}
        self._shared: dict[str, _Index] = {}

    def expect(self, entries: Iterable[tuple[Entry, str]]) -> None:
        """Has the catalogues of these entries and modes fetched together, if the shared store is needed at all."""
        self._expected += entries

    def find(self, variant: Variant, mode: str, gpu: int) -> Iterator[Catalogued]:
        """The images of `variant` that `gpu` can run: the local store's, best first, then the shared store's."""
        key = _key(variant.entry, mode)
        for read in self._read_local, self._read_shared:
            found = read(key).get(variant.key[:_PREFIX], ())
            usable = (one for one in found if not one.arch.obstacle(gpu))
            yield from sorted(usable, key=lambda one: one.arch.preference())

    def _read_local(self, key: str) -> _Index:
        if key not in self._local:
            self._local[key] = _index(_local_text(self.stores, key))
            self.stores.local.touch(key)
        return self._local[key]

    def _read_shared(self, key: str) -> _Index:
        if (shared := self.stores.shared) and key not in self._shared:
            keys, self._expected = {key, *(_key(*one) for one in self._expected)}.difference(self._shared), []
            with ThreadPoolExecutor(TRANSFERS, "cubinet-catalogue") as pool:
                texts = (pool.map if len(keys) > 1 else map)(lambda one: journal.read(shared, one), keys)
                self._shared.update(zip(keys, map(_index, texts), strict=True))
        return self._shared.get(key, {})


def add_to_catalogues(stores: Stores, holdings: Iterable[CatalogueItem], mode: str) -> None:
    additions: dict[str, dict[str, _Row]] = {}
    for image, arch, toolchain, variants in holdings:
        rows: dict[str, _Row] = {}  # by entry
        for index, group in enumerate(variants):
            for entry, _, key, _ in group:
                if entry.name not in rows:
                    catalogue = additions.setdefault(_key(entry, mode), {})
                    rows[entry.name] = catalogue[image] = _Row(str(arch), toolchain, {})
                rows[entry.name].instances[key[:_PREFIX]] = index

    def add(key: str) -> None:
        change = to_json(additions[key]).decode()
        with stores.local.lock(key, patience=_LOCK_SECONDS):
            if (after := _merge(before := _local_text(stores, key), change)) != before:
                stores.local.put(key, after.encode())
            else:
                stores.local.touch(key)
        if shared := stores.sharing:
            journal.update(shared, key, change, _merge)

    with ThreadPoolExecutor(TRANSFERS, "cubinet-catalogue") as pool, stores.transferring():
        list((pool.map if stores.sharing else map)(add, additions))


def _merge(catalogue: str, change: str) -> str:
    """Adds rows to a catalogue, dropping the images that they make redundant."""
    additions = _rows(change)
    covered: dict[tuple[str, str], set[str]] = {}
    for row in additions.values():
        covered.setdefault((row.arch, row.toolchain), set()).update(row.instances)
    merged = dict(additions)
    for image, row in _rows(catalogue).items():
        if not covered.get((row.arch, row.toolchain), set()).issuperset(row.instances):
            added = additions[image].instances if image in additions else {}
            merged[image] = row._replace(instances=row.instances | added)
    return to_json(merged).decode()


def _key(entry: Entry, mode: str) -> str:
    return record_key("catalogue 2", [("family", entry.family()), ("mode", mode)])


def _local_text(stores: Stores, key: str) -> str:
    return (stores.local.get(key) or b"").decode("utf-8", "replace")


def _rows(catalogue: str) -> dict[str, _Row]:
    try:
        rows = parse_json(catalogue.encode("utf-8", "replace"), {str: (str, str, {str: int})})
    except Malformed:
        return {}
    return {image: _Row(*row) for image, row in rows.items()}


@functools.lru_cache(maxsize=4)  # an application asks for an entry's variants one after another
def _index(catalogue: str) -> _Index:
    index: _Index = {}
    for image, row in _rows(catalogue).items():
        with contextlib.suppress(ArgumentError):
            arch = parse_arch(row.arch)
            for prefix, instance in row.instances.items() if re.fullmatch(KEY_PATTERN, image) else ():
                index.setdefault(prefix, []).append(Catalogued(arch, row.toolchain, image, instance))
    return index
