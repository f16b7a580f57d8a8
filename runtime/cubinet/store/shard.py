"""What compiling one shard for one target gives, and its form as a store entry.

The payload is a count, that many 32-bit lengths, and the sections: a JSON summary, the system headers as JSON,
then a table, a fatbin and any host code for each part. A shard has several parts if it had to be halved.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..base import Malformed, digest, parse_json, to_json
from ..model import EncodedImage, Image, Table
from .headers import SYSTEM_HEADERS_SHAPE, SystemHeaders

_SUMMARY = {
    "sizes": [int],
    "driver": int,
    "warnings": str,
    "dtypes": {str: str},
    "variables": {str: [int]},
    "preprocessed": str,
}
_NUMBER_BYTES = 4
_LEADING_SECTIONS = 2  # the summary and the system headers
_SECTIONS_PER_PART = len(EncodedImage._fields)


class CompiledShard(NamedTuple):
    """The images that hold a shard's instances, in their order."""

    parts: list[EncodedImage]
    sizes: list[int]  # the number of instances in each part
    least_driver: int  # the oldest that can load them, such as 12040
    system_headers: SystemHeaders
    warnings: str
    dtypes: dict[str, str]  # what the compiler says each template argument that may name a type is, or ""
    variables: Mapping[str, Sequence[int]] = {}  # each device variable, and the instances that could share it
    preprocessed_digest: str = ""  # of its preprocessed text, if that alone decides its code

    def encode(self) -> bytes:
        """Return the payload of its store entry."""
        summary = {
            "sizes": self.sizes,
            "driver": self.least_driver,
            "warnings": self.warnings,
            "dtypes": self.dtypes,
            "variables": self.variables,
            "preprocessed": self.preprocessed_digest,
        }
        sections = [to_json(summary), to_json(self.system_headers)]
        for part in self.parts:
            sections.extend(part)
        return _join_sections(sections)

    @classmethod
    def decode(cls, payload: bytes) -> CompiledShard:
        """Return the shard in a store entry's payload. Raises `Malformed`."""
        sections = _split_sections(payload)
        summary = parse_json(sections[0], _SUMMARY)
        sizes = summary["sizes"]
        if len(sections) != _LEADING_SECTIONS + _SECTIONS_PER_PART * len(sizes):
            raise Malformed("its sections do not add up")
        parts = []
        for index, size in enumerate(sizes):
            first = _LEADING_SECTIONS + _SECTIONS_PER_PART * index
            part = EncodedImage(*sections[first : first + _SECTIONS_PER_PART])
            _check_part(part, size)
            parts.append(part)
        return cls(
            parts=parts,
            sizes=sizes,
            least_driver=summary["driver"],
            system_headers=_decode_system_headers(sections[1]),
            warnings=summary["warnings"],
            dtypes=summary["dtypes"],
            variables=summary["variables"],
            preprocessed_digest=summary["preprocessed"],
        )

    def images(self, origin: str) -> list[Image]:
        """Return the image of each instance. Raises `Malformed`."""
        images = []
        for part in self.parts:
            table = Table(part.table)
            images += [table.image(slot, part.fatbin, part.host, origin) for slot in range(table.size)]
        return images

    def image(self, index: int, origin: str) -> Image:
        """Return the image of the instance at `index`. Raises `Malformed`."""
        for part, size in zip(self.parts, self.sizes, strict=True):
            if index < size:
                return Table(part.table).image(index, part.fatbin, part.host, origin)
            index -= size
        raise Malformed("it lacks an instance")


def _join_sections(sections: list[bytes]) -> bytes:
    """Return the number of sections, their lengths and the sections, as one payload."""
    numbers = [len(sections), *map(len, sections)]
    return b"".join([struct.pack(f"<{len(numbers)}I", *numbers), *sections])


def _split_sections(payload: bytes) -> list[bytes]:
    """Undo `_join_sections`, for a shard that has at least one part. Raises `Malformed`."""
    count = int.from_bytes(payload[:_NUMBER_BYTES], "little")
    offset = _NUMBER_BYTES * (1 + count)
    if count < _LEADING_SECTIONS + _SECTIONS_PER_PART or offset > len(payload):
        raise Malformed("its list of sections is wrong")
    sections = []
    for length in struct.unpack_from(f"<{count}I", payload, _NUMBER_BYTES):
        sections.append(payload[offset : offset + length])
        offset += length
    if offset != len(payload):
        raise Malformed("its sections do not add up")
    return sections


def _check_part(part: EncodedImage, size: int) -> None:
    """Raise `Malformed` unless a part's table has `size` instances, and the digests of the part's code."""
    table = Table(part.table)
    host_digest = digest(part.host) if part.host else None
    if table.size != size or table.fatbin != digest(part.fatbin) or table.host != host_digest:
        raise Malformed("its code does not match its table")


@functools.lru_cache(maxsize=64)  # the shards of a build mostly read the same headers
def _decode_system_headers(section: bytes) -> SystemHeaders:
    """Return the record in a payload's second section. Raises `Malformed`."""
    return SystemHeaders.from_json(*parse_json(section, SYSTEM_HEADERS_SHAPE))
