"""Reads and writes the bundle, which `docs/formats.md` specifies.

    cubinet.json            the root: format, mode, toolchain, and the digests of the three tables below
    entries/DIGEST.json     entries by name, in buckets
    variants/DIGEST.json    variants by key, in buckets
    images/DIGEST.json      one image's kernels, and the digests of images/DIGEST.fatbin and, for launchers, .so
    snapshots/DIGEST.json   a snapshot's listing, with the digests of sources/DIGEST

The root checks itself, and every other member is named by its digest, so nothing is used unchecked.
A look-up reads one bucket of each table and one image, however large the bundle is.

The format grows by new fields in objects, new items at the end of rows, and new members. A reader passes over
those that it does not know, and keeps them when it writes the bundle again.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from ..base import (
    TYPE_CHECKING,
    ArgumentError,
    BundleError,
    KernelNotFound,
    Malformed,
    Maybe,
    NamedTuple,
    digest,
    expect,
    parse_json,
    to_json,
)
from ..model import (
    MODES,
    UNDEFINED,
    Arch,
    EncodedImage,
    Entry,
    Facts,
    Image,
    Table,
    Variant,
    natural_order,
    obstacle,
    parse_arch,
)
from .zip import MEMBER_LIMIT, ZipReader, write_zip

if TYPE_CHECKING:
    from typing import TypeVar

    from .listing import Sources

    _Item = TypeVar("_Item")

FORMAT = 2  # the newest; a bundle that needs nothing of it is written as 1
ROOT = "cubinet.json"
_ROOT_PREFIX = b'{"digest":"'  # then the digest of everything that follows it
_ENTRIES_PER_BUCKET = 32
_VARIANTS_PER_BUCKET = 128

_ROOT = {"mode": str, "sources": bool, "toolchain": {str: str}, "entries": [str], "variants": [str], "images": [list]}
_IMAGE = (str, int, str, ...)
_VARIANT = (str, [str], [str], [(int, int)], ...)
_ENTRY = {  # the fields of `Entry`, but for its name
    "function": str,
    "template": Maybe([str]),
    "defines": [str],
    "options": [str],
    "signature": Maybe(str),
    "globals": [str],
    "constants": [(str, str)],
    "snapshot": str,
    "defaults": {str: str},
    "spellings": {str: {str: str}},
    "archs": [str],
    "own_archs": bool,
    "specific": bool,
    "shard": int,
    "budget": {str: int},
}
# Those that are written only where they have a value.
_OPTIONAL = {"launcher": Maybe(bool), "host": Maybe([str]), "requires": Maybe([str]), "steady": Maybe({str: str})}
_ATTRIBUTES = {"steady": "fixed_defines"}  # of `Entry`, where the stored name differs
_TARGETS = ("archs", "requires")


class Placement(NamedTuple):
    """Where a variant's kernel is, for one target."""

    arch: Arch
    least_driver: int
    image: str  # the digest of its table
    slot: int


class ListedVariant(NamedTuple):
    """A variant that a bundle has."""

    variant: Variant
    placements: list[Placement]


def select_placements(
    placements: Iterable[Placement], gpu: int, driver_version: int | None
) -> tuple[list[Placement], list[str]]:
    """The images that this GPU and driver can run, best first, and why it cannot run each of the others."""
    usable, reasons = [], []
    for placement in sorted(placements, key=lambda item: item.arch.preference()):
        if reason := obstacle(placement.arch, placement.least_driver, gpu, driver_version):
            reasons.append(f"{placement.arch} {reason}")
        else:
            usable.append(placement)
    return usable, reasons


class Unknown(NamedTuple):
    """What a later cubinet added to a bundle. Image tables and listings are copied whole, with theirs."""

    root: Mapping[str, object] = {}
    entries: Mapping[str, Mapping[str, object]] = {}  # by name
    variants: Mapping[str, Sequence[object]] = {}  # by key
    images: Mapping[str, Sequence[object]] = {}  # by digest
    members: Sequence[tuple[str, bytes]] = ()


class BundleContents(NamedTuple):
    """All that a bundle holds. Code and sources are fetched one at a time, as they are written."""

    mode: str
    toolchain: Mapping[str, str]
    entries: list[Entry]
    variants: list[ListedVariant]
    image: Callable[[str], EncodedImage]  # by the digest of its table
    sources: Callable[[str], Sources] | None  # by the digest of a snapshot's listing
    unknown: Unknown = Unknown()
    format: int = 1  # at least


class BundleReader:
    """An open bundle file. Whatever it returns has been checked; a fault is a `BundleError` that names the member."""

    def __init__(self, source: str | bytes, label: str) -> None:
        """`source` is a path or the file's content, and `label` is what messages call it."""
        self.label = label
        try:
            self.zip = ZipReader(source)
        except OSError as error:
            raise BundleError(f"{label}: cannot open the bundle: {error.strerror}") from None
        except ValueError as error:
            raise BundleError(f"{label}: not a cubinet bundle: {error}") from None
        try:
            self.zip.locate(ROOT)
        except Malformed as error:
            raise BundleError(f"{label}: not a cubinet bundle, or damaged: {ROOT}: {error}") from None
        with self.reading(ROOT):
            self._read_root(self.zip.read(ROOT))
        self._buckets: dict[str, dict[str, object]] = {}
        self._entries: dict[str, Entry] = {}
        self._tables: dict[str, Table] = {}
        self._code: dict[str, bytes] = {}

    def _read_root(self, data: bytes) -> None:
        root = parse_json(data, {"format": int})
        if root["format"] > FORMAT:
            raise BundleError(
                f"{self.label}: {ROOT} has format {root['format']}, newer than the format {FORMAT} "
                "that this cubinet reads; upgrade cubinet"
            )
        head = len(_ROOT_PREFIX) + 64
        if data[:head] != _ROOT_PREFIX + digest(data[head:]).encode():
            raise Malformed("it does not match its digest")
        expect(root, _ROOT)
        if root["mode"] not in MODES or not root["entries"] or not root["variants"]:
            raise Malformed("its mode or its tables are wrong")
        self._format: int = root["format"]
        self.mode: str = root["mode"]
        self.has_sources: bool = root["sources"]
        self.toolchain: dict[str, str] = root["toolchain"]
        self._bucket_digests: dict[str, list[str]] = {table: root[table] for table in ("entries", "variants")}
        self._images: list[list[object]] = root["images"]
        self._unknown_root = _without(root, {*_ROOT, "digest", "format"})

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
        """The size of a member, which is left unread."""
        with self.reading(name):
            return self.zip.locate(name)[1]

    def _bucket(self, member: str) -> dict[str, object]:
        if member not in self._buckets:
            with self.reading(member):
                self._buckets[member] = parse_json(self.member(member), dict)
        return self._buckets[member]

    def _member_with(self, table: str, key: str) -> str:
        digests = self._bucket_digests[table]
        return f"{table}/{digests[_bucket_of(key, len(digests))]}.json"

    def _members_of(self, table: str) -> list[str]:
        return [f"{table}/{bucket}.json" for bucket in self._bucket_digests[table]]

    def entry(self, name: str) -> Entry | None:
        if name not in self._entries:
            bucket = self._bucket(member := self._member_with("entries", _name_key(name)))
            if name not in bucket:
                return None
            with self.reading(member):
                self._entries[name] = _decode_entry(name, bucket[name])
        return self._entries[name]

    def entries(self) -> list[Entry]:
        names = [name for member in self._members_of("entries") for name in self._bucket(member)]
        return [entry for name in sorted(names) if (entry := self.entry(name))]

    def variant(self, key: str) -> ListedVariant | None:
        bucket = self._bucket(member := self._member_with("variants", key))
        if key not in bucket:
            return None
        with self.reading(member):
            return self._listed(key, bucket[key])

    def variants(self) -> list[ListedVariant]:
        """Every variant, by entry and values."""
        found = []
        for member in self._members_of("variants"):
            with self.reading(member):
                found += [self._listed(key, row) for key, row in self._bucket(member).items()]
        return sorted(found, key=lambda listed: natural_order(listed.variant))

    def _listed(self, key: str, row: object) -> ListedVariant:
        name, values, skipped, places, *_ = expect(row, _VARIANT)
        entry = self.entry(name)
        if entry is None or len(values) != len(entry.names):
            raise Malformed("a variant does not fit its entry")
        placements = []
        for index, slot in places:
            if not 0 <= index < len(self._images):
                raise Malformed("a variant names an image that the bundle lacks")
            arch, least_driver, image, *_ = expect(self._images[index], _IMAGE)
            placements.append(Placement(parse_arch(arch), least_driver, image, slot))
        return ListedVariant(Variant(entry, tuple(values), key, tuple(map(parse_arch, skipped))), placements)

    def table(self, image: str) -> Table:
        if image not in self._tables:
            with self.reading(name := f"images/{image}.json"):
                self._tables[image] = Table(self.member(name))
        return self._tables[image]

    def facts(self, placement: Placement) -> Facts:
        with self.reading(f"images/{placement.image}.json"):
            return self.table(placement.image).facts(placement.slot)

    def code_members(self, image: str) -> list[str]:
        """The names of the members with an image's code: its fatbin, and any host code."""
        table = self.table(image)
        return [f"images/{table.fatbin}.fatbin", *([f"images/{table.host}.so"] if table.host else [])]

    def code_size(self, image: str) -> int:
        return sum(map(self.size, self.code_members(image)))

    def image(self, placement: Placement) -> Image:
        names = self.code_members(placement.image)
        self._code |= {name: self.member(name) for name in names if name not in self._code}
        fatbin, *host = (self._code[name] for name in names)
        with self.reading(f"images/{placement.image}.json"):
            return self.table(placement.image).image(placement.slot, fatbin, b"".join(host), "bundle")

    def sources(self, snapshot: str) -> Sources:
        """The listing with this digest, and a way to read its files."""
        from .listing import BYTES_LIMIT, Sources, decode_listing

        if not self.has_sources:
            raise KernelNotFound(f"{self.label} was built with --no-sources, so nothing can be compiled from it")
        with self.reading(name := f"snapshots/{snapshot}.json"):
            files = decode_listing(listing := self.member(name)).files.values()
            if sum(self.size(f"sources/{file.digest}") for file in files) > BYTES_LIMIT:
                raise Malformed(f"its files are over the limit of {BYTES_LIMIT >> 20} MiB")
        return Sources(listing, lambda file: self.member(f"sources/{file}"))

    def contents(self) -> BundleContents:
        """What `write_bundle` would make this bundle from."""

        def image(table: str) -> EncodedImage:
            return EncodedImage(*map(self.member, [f"images/{table}.json", *self.code_members(table)]))

        entries, variants = self.entries(), self.variants()
        known = BundleContents(
            self.mode, self.toolchain, entries, variants, image, self.sources if self.has_sources else None
        )
        return known._replace(unknown=self._unknown(known), format=self._format)

    def _unknown(self, known: BundleContents) -> Unknown:
        names = {ROOT, *self._members_of("entries"), *self._members_of("variants")}
        for image in {placement.image for listed in known.variants for placement in listed.placements}:
            names |= {f"images/{image}.json", *self.code_members(image)}
        for snapshot in {entry.snapshot for entry in known.entries if self.has_sources}:
            names |= {f"snapshots/{snapshot}.json", *(f"sources/{file}" for file in self.sources(snapshot).digests())}

        def rows(table: str) -> Iterator[tuple[str, object]]:
            return (row for member in self._members_of(table) for row in self._bucket(member).items())

        with self.reading(ROOT):
            images = [expect(row, _IMAGE) for row in self._images]
            return Unknown(
                self._unknown_root,
                {name: _without(expect(fields, dict), _ENTRY | _OPTIONAL) for name, fields in rows("entries")},
                {key: rest for key, row in rows("variants") if (rest := expect(row, list)[len(_VARIANT) - 1 :])},
                {image: rest for _, _, image, *rest in images},
                [(name, self.member(name)) for name in self.zip.names() if name not in names],
            )


def write_bundle(write: Callable[[bytes], object], contents: BundleContents) -> None:
    """The order of the entries and the variants in `contents` never shows."""

    def distinct() -> Iterator[tuple[str, bytes]]:
        seen = set()
        for name, data in _members(contents):
            if len(data) > MEMBER_LIMIT:
                raise BundleError(f"the member {name} is over the limit of {MEMBER_LIMIT >> 30} GiB; lower 'shard'")
            if name not in seen:
                seen.add(name)
                yield name, data

    write_zip(write, distinct())


def _members(contents: BundleContents) -> Iterator[tuple[str, bytes]]:
    unknown = contents.unknown
    images = sorted({(one.arch, one.least_driver, one.image) for _, all_ in contents.variants for one in all_})
    numbers = {image: number for number, (_, _, image) in enumerate(images)}

    def entry_fields(entry: Entry) -> tuple[str, object]:
        return entry.name, {**unknown.entries.get(entry.name, {}), **encode_entry(entry)}

    def variant_row(listed: ListedVariant) -> tuple[str, object]:
        entry, values, key, skipped = listed.variant
        places = sorted([(numbers[placement.image], placement.slot) for placement in listed.placements])
        return key, (entry.name, values, [str(arch) for arch in skipped], places, *unknown.variants.get(key, ()))

    entries = _buckets(contents.entries, _ENTRIES_PER_BUCKET, lambda entry: _name_key(entry.name), entry_fields)
    variants = _buckets(contents.variants, _VARIANTS_PER_BUCKET, lambda listed: listed.variant.key, variant_row)
    root = {
        **unknown.root,
        "format": max(contents.format, 1 + _misleads_format_1(contents)),
        "mode": contents.mode,
        "sources": contents.sources is not None,
        "toolchain": contents.toolchain,
        "entries": list(map(digest, entries)),
        "variants": list(map(digest, variants)),
        "images": [(str(arch), driver, image, *unknown.images.get(image, ())) for arch, driver, image in images],
    }
    rest = b'",' + to_json(root)[1:]
    yield ROOT, _ROOT_PREFIX + digest(rest).encode() + rest
    yield from ((f"entries/{digest(bucket)}.json", bucket) for bucket in entries)
    yield from ((f"variants/{digest(bucket)}.json", bucket) for bucket in variants)
    for image in numbers:
        part = contents.image(image)
        yield f"images/{image}.json", part.table
        yield f"images/{digest(part.fatbin)}.fatbin", part.fatbin
        if part.host:
            yield f"images/{digest(part.host)}.so", part.host
    if contents.sources:
        for snapshot in sorted({entry.snapshot for entry in contents.entries}):
            sources = contents.sources(snapshot)
            yield f"snapshots/{snapshot}.json", sources.listing
            yield from ((f"sources/{file}", sources.content(file)) for file in sources.digests())
    yield from unknown.members


def _misleads_format_1(contents: BundleContents) -> bool:
    """Whether a reader that knows only format 1 would misread the bundle, or compile other code from it."""
    from .listing import decode_listing

    for entry in contents.entries:
        written = entry.template is not None and "<" in entry.function
        if entry.launcher or entry.requires or written or any(arch.source for arch in entry.archs):
            return True
    defaults = (entry.defaults.values() for entry in contents.entries)
    if any(UNDEFINED in values for values in (*defaults, *(one.variant.values for one in contents.variants))):
        return True
    if not (sources := contents.sources):
        return False
    return any(decode_listing(sources(one).listing).extras() for one in {entry.snapshot for entry in contents.entries})


def _buckets(
    items: list[_Item], size: int, key: Callable[[_Item], str], encode: Callable[[_Item], tuple[str, object]]
) -> list[bytes]:
    """JSON objects of about `size` items each. `encode` gives an item's name and value there."""
    buckets: list[list[_Item]] = [[] for _ in range(1 + len(items) // size)]
    for item in items:
        buckets[_bucket_of(key(item), len(buckets))].append(item)
    return [to_json(dict(map(encode, bucket))) for bucket in buckets]


def _bucket_of(key: str, buckets: int) -> int:
    return int(key[:8], 16) % buckets


def _name_key(name: str) -> str:
    return digest(name.encode("utf-8", "surrogatepass"))


def _without(fields: Mapping[str, object], known: Container[str]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if name not in known}


def encode_entry(entry: Entry) -> dict[str, object]:
    """An entry as its bucket holds it."""
    fields = {field: getattr(entry, field) for field in _ENTRY}
    fields |= {field: value for field in _OPTIONAL if (value := getattr(entry, _ATTRIBUTES.get(field, field)))}
    fields |= {} if entry.shard else {"shard": 128, "any_shard": True}  # release 0.1 needs a number
    return fields | {field: list(map(str, fields[field])) for field in _TARGETS if field in fields}


def _decode_entry(name: str, stored: object) -> Entry:
    data = expect(stored, _ENTRY | _OPTIONAL)
    fields = {field: data.get(field) for field in _ENTRY} | {
        _ATTRIBUTES.get(field, field): data[field] for field in _OPTIONAL if data.get(field)
    }
    fields |= {field: tuple(value) for field, value in fields.items() if type(value) is list}
    fields["constants"] = tuple(map(tuple, data["constants"]))
    fields |= {field: tuple(map(parse_arch, data[field])) for field in _TARGETS if field in fields}
    if data["shard"] < 1:
        raise Malformed("a shard size is not positive")
    if data.get("any_shard"):
        del fields["shard"]
    return Entry(name, **fields)
