"""Reads the bundle format, which `docs/formats.md` specifies.

    cubinet.json            the root: format, mode, toolchain, and the digests of the three tables below
    entries/DIGEST.json     entries by name, in buckets
    variants/DIGEST.json    variants by key, in buckets
    images/DIGEST.json      one image's kernels, and the digest of images/DIGEST.fatbin
    snapshots/DIGEST.json   a snapshot's listing, with the digests of sources/DIGEST

The root checks itself, and every other member is named by its digest, so nothing is used unchecked.
A look-up reads one bucket of each table and one image, however large the bundle is.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._arch import Arch, parse_arch
from ._entry import Entry, Variant
from ._errors import ArgumentError, BundleError
from ._image import Facts, Image, Table
from ._record import digest
from ._shape import Malformed, expect, parse
from ._zip import ZipReader

FORMAT = 1
MODES = ("release", "lineinfo", "debug")
ROOT = "cubinet.json"
ROOT_PREFIX = b'{"digest":"'  # then the digest of everything that follows it

_ROOT = {"mode": str, "sources": bool, "toolchain": {str: str}, "entries": [str], "variants": [str], "images": [list]}
_VARIANT = (str, [str], [str], [(int, int)])


class Placement(NamedTuple):
    """Where a variant's kernel is, for one target."""

    arch: Arch
    driver: int
    image: str
    slot: int


class Listed(NamedTuple):
    variant: Variant
    placements: list[Placement]


def name_key(name: str) -> str:
    return digest(name.encode("utf-8", "surrogatepass"))


def bucket_of(key: str, buckets: int) -> int:
    return int(key[:8], 16) % buckets


class Archive:
    def __init__(self, source: str | bytes, label: str) -> None:
        self.label = label
        try:
            self.zip = ZipReader(source)
        except OSError as error:
            raise BundleError(f"{label}: cannot open the bundle: {error.strerror}") from None
        except ValueError as error:
            raise BundleError(f"{label}: not a cubinet bundle: {error}") from None
        self._root = self._read_root()
        self.mode: str = self._root["mode"]
        self.has_sources: bool = self._root["sources"]
        self.toolchain: dict[str, str] = self._root["toolchain"]
        self._buckets: dict[str, dict[str, Any]] = {}
        self._entries: dict[str, Entry] = {}
        self._tables: dict[str, Table] = {}
        self._fatbins: dict[str, bytes] = {}

    def _read_root(self) -> Any:
        try:
            self.zip.locate(ROOT)
        except Malformed as error:
            raise BundleError(f"{self.label}: not a cubinet bundle, or damaged: {ROOT}: {error}") from None
        with self.reading(ROOT):
            data = self.zip.read(ROOT)
            root = parse(data, {"format": int})
            if root["format"] > FORMAT:
                raise BundleError(
                    f"{self.label}: {ROOT} has format {root['format']}, newer than the format {FORMAT} "
                    "that this cubinet reads; upgrade cubinet"
                )
            head = len(ROOT_PREFIX) + 64
            if data[:head] != ROOT_PREFIX + digest(data[head:]).encode():
                raise Malformed("it does not match its digest")
            expect(root, _ROOT)
            if root["mode"] not in MODES or not root["entries"] or not root["variants"]:
                raise Malformed("its mode or its tables are wrong")
            return root

    @contextlib.contextmanager
    def reading(self, member: str) -> Iterator[None]:
        """Blames `member` for whatever goes wrong inside."""
        try:
            yield
        except (Malformed, ArgumentError) as error:
            raise BundleError(f"{self.label}: member {member} is damaged: {error}") from None
        except OSError as error:
            raise BundleError(f"{self.label}: cannot read member {member}: {error.strerror}") from None

    def member(self, name: str) -> bytes:
        """The content of `FOLDER/DIGEST[.suffix]`, checked."""
        with self.reading(name):
            data = self.zip.read(name)
            if digest(data) != name.partition("/")[2].partition(".")[0]:
                raise Malformed("it does not match its digest")
            return data

    def size(self, name: str) -> int:
        with self.reading(name):
            return self.zip.locate(name)[1]

    def _bucket(self, table: str, index: int) -> tuple[str, dict[str, Any]]:
        name = f"{table}/{self._root[table][index]}.json"
        if name not in self._buckets:
            with self.reading(name):
                self._buckets[name] = parse(self.member(name), dict)
        return name, self._buckets[name]

    def entry(self, name: str) -> Entry | None:
        if name not in self._entries:
            member, bucket = self._bucket("entries", bucket_of(name_key(name), len(self._root["entries"])))
            if name not in bucket:
                return None
            with self.reading(member):
                self._entries[name] = Entry.from_json(name, bucket[name])
        return self._entries[name]

    def entries(self) -> list[Entry]:
        names = [name for i in range(len(self._root["entries"])) for name in self._bucket("entries", i)[1]]
        return [entry for name in sorted(names) if (entry := self.entry(name))]

    def variant(self, key: str) -> Listed | None:
        member, bucket = self._bucket("variants", bucket_of(key, len(self._root["variants"])))
        if key not in bucket:
            return None
        with self.reading(member):
            return self._listed(key, bucket[key])

    def variants(self) -> list[Listed]:
        """Every variant, by entry and values."""
        found = []
        for index in range(len(self._root["variants"])):
            member, bucket = self._bucket("variants", index)
            with self.reading(member):
                found += [self._listed(key, row) for key, row in bucket.items()]
        return sorted(found, key=lambda listed: natural_order(listed.variant))

    def _listed(self, key: str, row: Any) -> Listed:
        name, values, skipped, places = expect(row, _VARIANT)
        entry, images = self.entry(name), self._root["images"]
        if entry is None or len(values) != len(entry.names):
            raise Malformed("a variant does not fit its entry")
        placements = []
        for index, slot in places:
            if not 0 <= index < len(images):
                raise Malformed("a variant names an image that the bundle lacks")
            arch, driver, image = expect(images[index], (str, int, str))
            placements.append(Placement(parse_arch(arch), driver, image, slot))
        return Listed(Variant(entry, tuple(values), key, tuple(map(parse_arch, skipped))), placements)

    def table(self, image: str) -> Table:
        if image not in self._tables:
            with self.reading(name := f"images/{image}.json"):
                self._tables[image] = Table(self.member(name))
        return self._tables[image]

    def facts(self, placement: Placement) -> Facts:
        with self.reading(f"images/{placement.image}.json"):
            return self.table(placement.image).facts(placement.slot)

    def fatbin_member(self, image: str) -> str:
        return f"images/{self.table(image).fatbin}.fatbin"

    def image(self, placement: Placement) -> Image:
        name = self.fatbin_member(placement.image)
        if name not in self._fatbins:
            self._fatbins[name] = self.member(name)
        return Image(self.table(placement.image), self.facts(placement), self._fatbins[name], "bundle")


def natural_order(variant: Variant) -> tuple[str, list[str]]:
    """Sorts 64 before 128."""
    return variant.entry.name, [value.zfill(24) if value.isdigit() else value for value in variant.values]
