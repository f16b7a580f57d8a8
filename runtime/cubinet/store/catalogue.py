"""Catalogues, through which a runtime finds stored images by variant key. Finding an image key takes a compiler.

A catalogue is a JSON object from image key to `[target, toolchain, {variant key prefix: instance}]`. Each entry and
mode has one for PTX and one for each compute capability, so that builders for different GPUs never rewrite the
same one.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from ..base import ArgumentError, Malformed, parse_json, record_key, to_json
from ..model import Arch, Variant, parse_arch
from .local import LocalStore
from .seal import KEY_PATTERN
from .stores import TRANSFERS, Stores

if TYPE_CHECKING:
    from .shared import SharedStore

_PREFIX = 32  # hex digits of a variant key that a catalogue keeps


class Holding(NamedTuple):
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


def catalogued(stores: Stores, variant: Variant, mode: str, gpu: int) -> Iterator[Catalogued]:
    """The images of `variant` that `gpu` can run: the local store's, best first, then the shared store's."""
    prefix, family = variant.key[:_PREFIX], variant.entry.family()
    capabilities = [*range(gpu, gpu // 10 * 10 - 1, -1), 0]
    for store in _both(stores.local, stores.shared):
        for capability in capabilities:
            found = []
            for image, row in _rows(store.get(_key(family, mode, capability))).items():
                if prefix in row.instances and re.fullmatch(KEY_PATTERN, image):
                    with contextlib.suppress(ArgumentError):
                        found.append(Catalogued(parse_arch(row.arch), row.toolchain, image, row.instances[prefix]))
            yield from sorted(
                (one for one in found if not one.arch.obstacle(gpu)), key=lambda one: one.arch.preference()
            )


def add_to_catalogues(stores: Stores, holdings: Iterable[Holding], mode: str) -> None:
    additions: dict[str, dict[str, _Row]] = {}
    for image, arch, toolchain, variants in holdings:
        rows: dict[str, _Row] = {}  # by entry
        for index, group in enumerate(variants):
            for entry, _, key, _ in group:
                if entry.name not in rows:
                    catalogue = additions.setdefault(_key(entry.family(), mode, 0 if arch.ptx else arch.capability), {})
                    rows[entry.name] = catalogue[image] = _Row(str(arch), toolchain, {})
                rows[entry.name].instances[key[:_PREFIX]] = index
    with ThreadPoolExecutor(TRANSFERS, "cubinet-catalogue") as pool:
        list((pool.map if stores.sharing else map)(functools.partial(_merge, stores), additions, additions.values()))


def _merge(stores: Stores, key: str, additions: dict[str, _Row]) -> None:
    """Adds to one catalogue, dropping the images that the additions make redundant."""
    covered: dict[tuple[str, str], set[str]] = {}
    for row in additions.values():
        covered.setdefault((row.arch, row.toolchain), set()).update(row.instances)
    with stores.local.lock(key):
        for store in _both(stores.local, stores.sharing):
            before = store.get(key)
            merged = dict(additions)
            for image, row in _rows(before).items():
                if not covered.get((row.arch, row.toolchain), set()).issuperset(row.instances):
                    added = additions[image].instances if image in additions else {}
                    merged[image] = row._replace(instances=row.instances | added)
            if (after := to_json(merged)) != before:
                store.put(key, after)
    stores.local.touch(key)


def _both(local: LocalStore, shared: SharedStore | None) -> list[LocalStore | SharedStore]:
    return [local, shared] if shared else [local]


def _key(family: str, mode: str, capability: int) -> str:
    """`capability` is 0 for PTX."""
    return record_key("catalogue 1", [("family", family), ("mode", mode), ("capability", str(capability))])


def _rows(payload: bytes | None) -> dict[str, _Row]:
    try:
        return {image: _Row(*row) for image, row in parse_json(payload or b"{}", {str: (str, str, {str: int})}).items()}
    except Malformed:
        return {}
