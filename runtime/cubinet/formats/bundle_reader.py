"""Reads the bundle, which `docs/reference/formats.md` specifies and `bundle_writer.py` writes.

    cubinet.json            the root: format, mode, toolchain, and the digests of the buckets and the images
    entries/DIGEST.json     a bucket of entries, by name
    variants/DIGEST.json    a bucket of variants, by key
    images/DIGEST.json      one image's table, with the digests of images/DIGEST.fatbin and of any images/DIGEST.so
    snapshots/DIGEST.json   a snapshot's listing, with the digests of sources/DIGEST

The root checks itself, and every other member is named by its digest, so nothing is used unchecked.
A look-up reads one bucket of entries, one of variants and one image, however large the bundle is.

Any change to what a bundle holds raises `FORMAT`, and `old_bundles.py` then converts what earlier releases wrote.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator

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
)
from ..model import (
    HOST_ARCH,
    MODES,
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
from .zip import ZipReader

if TYPE_CHECKING:
    from .listing import Sources

FORMAT = 3
ROOT = "cubinet.json"
ROOT_PREFIX = b'{"digest":"'  # then the digest of everything that follows that digest
_DIGEST_LENGTH = 64

# The shapes of the JSON, as `base/schema.py` checks them.
_ROOT = {
    "mode": str,
    "sources": bool,
    "toolchain": {str: str},
    "entries": [str],
    "variants": [str],
    "images": [list],
    "lacking": Maybe({str: int}),  # by image, where it is not 0
}
_IMAGE = (str, int, str)  # target, least driver, the digest of its table
_VARIANT = (str, [str], [str], [(int, int)])  # entry, values, excluded targets, each (image, slot)
_ENTRY = {  # the fields of `Entry`, but for its name
    "function": str,
    "template": Maybe([str]),
    "defines": [str],
    "options": [str],
    "signature": Maybe(str),
    "globals": [str],
    "constants": [(str, str)],
    "snapshot": str,
    "launcher": bool,
    "host": [str],
    "extension": str,
    "arch_list": [str],
    "defaults": {str: str},
    "spellings": {str: {str: str}},
    "archs": [str],
    "own_archs": bool,
    "specific": bool,
    "shard": int,
    "budget": {str: int},
    "requires": [str],
    "fixed_defines": {str: str},
    "uses_variables": bool,
}


class Placement(NamedTuple):
    """Where a variant's function is, for one target."""

    arch: Arch
    least_driver: int
    image: str  # the digest of its table
    slot: int
    lacking: int = 0  # how many variants share variables with the image's, and are only in other targets' images


class ListedVariant(NamedTuple):
    """A variant that a bundle has, with its place in each image."""

    variant: Variant
    placements: list[Placement]


def select_placements(
    placements: Iterable[Placement], gpu: int, driver_version: int | None
) -> tuple[list[Placement], list[str]]:
    """Return the placements that this GPU and driver can run, best first, and why it cannot run each of the others.

    An image that lacks fewer variants is better, so that all which share a variable choose the same one.
    """
    usable = []
    reasons = []
    for placement in sorted(placements, key=lambda placement: (placement.lacking, placement.arch.preference())):
        reason = obstacle(placement.arch, placement.least_driver, gpu, driver_version)
        if reason:
            reasons.append(f"{placement.arch} {reason}")
        else:
            usable.append(placement)
    return usable, reasons


def bucket_index(key: str, bucket_count: int) -> int:
    """Return which bucket holds the item with this key, which is a digest."""
    return int(key[:8], 16) % bucket_count


def entry_key(name: str) -> str:
    """Return the key that chooses an entry's bucket."""
    return digest(name.encode("utf-8", "surrogatepass"))


class BundleReader:
    """An open bundle file. Whatever it returns has been checked; a fault is a `BundleError` that names the member.

    Its methods name an image by the digest of its table, and a snapshot by the digest of its listing.
    """

    def __init__(self, source: str | bytes, label: str) -> None:
        """Open `source`, a path or the file's content. Messages call it `label`."""
        self.label = label
        self.zip = _open_zip(source, label)
        with self.reading(ROOT):
            self._read_root(self.zip.read(ROOT))
        self._buckets: dict[str, dict[str, object]] = {}  # by member
        self._entries: dict[str, Entry] = {}  # by name
        self._tables: dict[str, Table] = {}  # by digest
        self._code: dict[str, bytes] = {}  # by member

    def _read_root(self, data: bytes) -> None:
        """Check the root, and keep its fields."""
        root = parse_json(data, {"format": int})
        if root["format"] > FORMAT:  # first, since a newer format may have another kind of digest
            raise BundleError(
                f"{self.label}: {ROOT} has format {root['format']}, newer than the format {FORMAT} "
                "that this cubinet reads; upgrade cubinet"
            )
        digest_end = len(ROOT_PREFIX) + _DIGEST_LENGTH
        if data[:digest_end] != ROOT_PREFIX + digest(data[digest_end:]).encode():
            raise Malformed("it does not match its digest")
        expect(root, _ROOT)
        if root["mode"] not in MODES or not root["entries"] or not root["variants"]:
            raise Malformed("its mode or its tables are wrong")
        self.digest = data[len(ROOT_PREFIX) : digest_end].decode()  # it stands for all that the bundle holds
        self.format: int = root["format"]
        self.mode: str = root["mode"]
        self.has_sources: bool = root["sources"]
        self.toolchain: dict[str, str] = root["toolchain"]
        self._bucket_digests: dict[str, list[str]] = {"entries": root["entries"], "variants": root["variants"]}
        self._images: list[object] = root["images"]
        self._lacking: dict[str, int] = root.get("lacking") or {}

    # Members

    @contextlib.contextmanager
    def reading(self, member: str) -> Iterator[None]:
        """Turn whatever goes wrong inside the block into a `BundleError` that blames `member`."""
        try:
            yield
        except (Malformed, ArgumentError) as error:
            raise BundleError(f"{self.label}: member {member} is damaged: {error}") from None
        except OSError as error:
            raise BundleError(f"{self.label}: cannot read member {member}: {error.strerror}") from None

    def member(self, name: str) -> bytes:
        """Return the content of the member `FOLDER/DIGEST[.suffix]`, checked against the digest in its name."""
        expected_digest = name.partition("/")[2].partition(".")[0]
        with self.reading(name):
            data = self.zip.read(name)
            if digest(data) != expected_digest:
                raise Malformed("it does not match its digest")
            return data

    def size(self, name: str) -> int:
        """Return the size of a member without reading it."""
        with self.reading(name):
            _, size = self.zip.locate(name)
            return size

    def _bucket(self, member: str) -> dict[str, object]:
        """Return the items of a bucket, which are not checked yet."""
        if member not in self._buckets:
            with self.reading(member):
                self._buckets[member] = parse_json(self.member(member), dict)
        return self._buckets[member]

    def _bucket_member(self, folder: str, key: str) -> str:
        """Return the name of the one bucket in `folder` that can hold `key`."""
        digests = self._bucket_digests[folder]
        return f"{folder}/{digests[bucket_index(key, len(digests))]}.json"

    def _bucket_members(self, folder: str) -> list[str]:
        """Return the names of all the buckets in `folder`."""
        return [f"{folder}/{bucket}.json" for bucket in self._bucket_digests[folder]]

    # Entries and variants

    def entry(self, name: str) -> Entry | None:
        """Return the entry with this name, or None."""
        if name not in self._entries:
            member = self._bucket_member("entries", entry_key(name))
            bucket = self._bucket(member)
            if name not in bucket:
                return None
            with self.reading(member):
                stored = bucket[name]
                if self.format < FORMAT:
                    from .old_bundles import upgrade_entry

                    stored = upgrade_entry(stored)
                self._entries[name] = _decode_entry(name, stored)
        return self._entries[name]

    def entries(self) -> list[Entry]:
        """Return every entry, sorted by name."""
        names = [name for member in self._bucket_members("entries") for name in self._bucket(member)]
        entries = [self.entry(name) for name in sorted(names)]
        return [entry for entry in entries if entry]  # one in the wrong bucket is found by no look-up

    def variant(self, key: str) -> ListedVariant | None:
        """Return the variant with this key, or None."""
        member = self._bucket_member("variants", key)
        bucket = self._bucket(member)
        if key not in bucket:
            return None
        with self.reading(member):
            return self._decode_variant(key, bucket[key])

    def variants(self) -> list[ListedVariant]:
        """Return every variant, sorted by entry and values."""
        variants = []
        for member in self._bucket_members("variants"):
            with self.reading(member):
                variants += [self._decode_variant(key, row) for key, row in self._bucket(member).items()]
        return sorted(variants, key=lambda listed: natural_order(listed.variant))

    def target_sets(self) -> set[frozenset[tuple[Arch, int]]]:
        """Return each set of targets that some variant has, with their least drivers. No variant is decoded."""
        with self.reading(ROOT):
            images = expect(self._images, [_IMAGE])
            targets = {index: (parse_arch(arch), driver) for index, (arch, driver, _) in enumerate(images)}
        target_sets = set()
        for member in self._bucket_members("variants"):
            with self.reading(member):
                rows = parse_json(self.member(member), dict).values()
                try:
                    shards = {tuple([index for index, _ in row[3]]) for row in rows}
                    target_sets |= {frozenset(targets[index] for index in indices) for indices in shards}
                except (LookupError, TypeError, ValueError):
                    raise Malformed("a variant's images are wrong") from None
        return target_sets

    def _decode_variant(self, key: str, row: object) -> ListedVariant:
        """Decode a variant's row in its bucket."""
        name, values, skipped, places = expect(row, _VARIANT)
        entry = self.entry(name)
        if entry is None or len(values) != len(entry.names):
            raise Malformed("a variant does not fit its entry")
        placements = []
        for index, slot in places:
            if not 0 <= index < len(self._images):
                raise Malformed("a variant names an image that the bundle lacks")
            arch, least_driver, image = expect(self._images[index], _IMAGE)
            placements.append(Placement(parse_arch(arch), least_driver, image, slot, self._lacking.get(image, 0)))
        variant = Variant(entry, tuple(values), key, tuple(map(parse_arch, skipped)))
        return ListedVariant(variant, placements)

    # Images

    def table(self, image: str) -> Table:
        """Return an image's table."""
        if image not in self._tables:
            member = table_member(image)
            with self.reading(member):
                if self.format < FORMAT:
                    from .old_bundles import OldTable

                    self._tables[image] = OldTable(self.member(member))
                else:
                    self._tables[image] = Table(self.member(member))
        return self._tables[image]

    def facts(self, placement: Placement) -> Facts:
        """Return what is known of the function at `placement`, without reading its code."""
        with self.reading(table_member(placement.image)):
            return self.table(placement.image).facts(placement.slot)

    def code_members(self, image: str) -> list[str]:
        """Return the names of the members with an image's code: its fatbin, then any host code."""
        table = self.table(image)
        members = [f"images/{table.fatbin}.fatbin"]
        if table.host:
            members.append(f"images/{table.host}.so")
        return members

    def code_size(self, image: str) -> int:
        """Return the bytes of an image's code, without reading it."""
        return sum(map(self.size, self.code_members(image)))

    def image(self, placement: Placement) -> Image:
        """Return the image at `placement`. Its code is read once, for all the variants that share it."""
        members = self.code_members(placement.image)
        for member in members:
            if member not in self._code:
                self._code[member] = self.member(member)
        fatbin, *host_code = [self._code[member] for member in members]
        with self.reading(table_member(placement.image)):
            return self.table(placement.image).image(placement.slot, fatbin, b"".join(host_code), "bundle")

    def encoded_table(self, image: str) -> bytes:
        """Return an image's table as today's format stores it. An older bundle's then has another digest."""
        member = table_member(image)
        data = self.member(member)
        if self.format == FORMAT:
            return data
        from .old_bundles import upgrade_table

        code = map(self.member, self.code_members(image))
        with self.reading(member):
            return upgrade_table(EncodedImage(data, *code))

    def host_code(self, archs: Collection[Arch] = ()) -> list[bytes]:
        """Return the shared objects of the images for `archs`, or of all images if none is given."""
        if not self.zip.may_have(".so"):  # which spares most bundles the reading of every table
            return []
        members = []
        with self.reading(ROOT):
            for arch, _, image in expect(self._images, [_IMAGE]):
                if not archs or parse_arch(arch) in (*archs, HOST_ARCH):
                    _, *host_members = self.code_members(image)
                    members += host_members
        return [self.member(member) for member in members]

    # Sources

    def sources(self, snapshot: str) -> Sources:
        """Return a snapshot's listing, and a way to read its files."""
        from .listing import BYTES_LIMIT, Sources, decode_listing  # a hit needs no sources

        if not self.has_sources:
            raise KernelNotFound(f"{self.label} was built with --no-sources, so nothing can be compiled from it")
        member = f"snapshots/{snapshot}.json"
        with self.reading(member):
            listing = self.member(member)
            files = decode_listing(listing).files.values()
            if sum(self.size(f"sources/{file.digest}") for file in files) > BYTES_LIMIT:
                raise Malformed(f"its files are over the limit of {BYTES_LIMIT >> 20} MiB")
        return Sources(listing, lambda file_digest: self.member(f"sources/{file_digest}"))


def table_member(image: str) -> str:
    """Return the name of the member that holds the table with this digest."""
    return f"images/{image}.json"


def _open_zip(source: str | bytes, label: str) -> ZipReader:
    """Open the ZIP file of a bundle. Raise `BundleError` if it is none, or has no root."""
    try:
        archive = ZipReader(source)
    except OSError as error:
        raise BundleError(f"{label}: cannot open the bundle: {error.strerror}") from None
    except ValueError as error:
        if label.lower().endswith((".yaml", ".yml")):
            raise BundleError(
                f"{label}: this is a manifest, not a bundle; cubinet_build.load({label!r}) builds and opens it, "
                "and `cubinet build` makes a bundle of it"
            ) from None
        raise BundleError(f"{label}: not a cubinet bundle: {error}") from None
    try:
        archive.locate(ROOT)
    except Malformed as error:
        raise BundleError(f"{label}: not a cubinet bundle, or damaged: {ROOT}: {error}") from None
    return archive


def _decode_entry(name: str, stored: object) -> Entry:
    """Decode an entry's fields in its bucket."""
    record = expect(stored, _ENTRY)
    if record["shard"] < 0:
        raise Malformed("a shard size is negative")
    fields = {field: record.get(field) for field in _ENTRY}
    for field, value in fields.items():
        if type(value) is list:
            fields[field] = tuple(value)
    fields["constants"] = tuple(map(tuple, record["constants"]))
    fields["archs"] = tuple(map(parse_arch, record["archs"]))
    fields["arch_list"] = tuple(map(parse_arch, record["arch_list"]))
    fields["requires"] = tuple(map(parse_arch, record["requires"]))
    return Entry(name, **fields)
