"""What compiling one shard for one target gives, and its form as a store entry.

The payload is a count, that many 32-bit lengths, and the sections: a JSON summary, the JSON list of
outside headers, then a table, a fatbin and any host code for each part. A shard has several parts if it had to
be halved.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..base import Malformed, digest, parse_json, to_json
from ..model import EncodedImage, Image, Table
from .headers import SystemHeaders

_SUMMARY = {
    "sizes": [int],
    "driver": int,
    "warnings": str,
    "dtypes": {str: str},
    "variables": {str: [int]},
    "preprocessed": str,
}


class CompiledShard(NamedTuple):
    """The images that hold a shard's instances, in their order."""

    parts: list[EncodedImage]
    sizes: list[int]  # the number of instances in each part
    least_driver: int
    system_headers: SystemHeaders
    warnings: str
    dtypes: dict[str, str]  # what the compiler says each template argument that may name a type is, or ""
    variables: Mapping[str, Sequence[int]] = {}  # each device variable, and the instances that could share it
    preprocessed_digest: str = ""  # of its preprocessed text, if that alone decides its code

    def encode(self) -> bytes:
        summary = {"sizes": self.sizes, "driver": self.least_driver, "warnings": self.warnings, "dtypes": self.dtypes}
        summary |= {"variables": self.variables, "preprocessed": self.preprocessed_digest}
        sections = [
            to_json(summary),
            to_json(self.system_headers),
            *(section for part in self.parts for section in part),
        ]
        return b"".join([struct.pack(f"<{len(sections) + 1}I", len(sections), *map(len, sections)), *sections])

    @classmethod
    def decode(cls, payload: bytes) -> CompiledShard:
        """Raises `Malformed`."""
        count = int.from_bytes(payload[:4], "little")
        at = 4 + 4 * count
        if count < 4 or at > len(payload):
            raise Malformed("its list of sections is wrong")
        sections = []
        for size in struct.unpack_from(f"<{count}I", payload, 4):
            sections.append(payload[at : at + size])
            at += size
        summary = parse_json(sections[0], _SUMMARY)
        if at != len(payload) or count != 2 + 3 * len(summary["sizes"]):
            raise Malformed("its sections do not add up")
        parts = list(map(EncodedImage, sections[2::3], sections[3::3], sections[4::3]))
        for part, size in zip(parts, summary["sizes"], strict=True):
            table = Table(part.table)
            if (table.size, table.fatbin, table.host) != (
                size,
                digest(part.fatbin),
                digest(part.host) if part.host else None,
            ):
                raise Malformed("its code does not match its table")
        sizes, driver, warnings, dtypes, variables, preprocessed_digest = map(summary.get, _SUMMARY)
        return cls(parts, sizes, driver, _outside(sections[1]), warnings, dtypes, variables, preprocessed_digest)

    def images(self, origin: str) -> list[Image]:
        """The image of each instance. Raises `Malformed`."""
        tables = [(Table(part.table), part) for part in self.parts]
        return [
            table.image(slot, part.fatbin, part.host, origin) for table, part in tables for slot in range(table.size)
        ]

    def image(self, index: int, origin: str) -> Image:
        """The image of one instance. Raises `Malformed`."""
        for part, size in zip(self.parts, self.sizes, strict=True):
            if index < size:
                return Table(part.table).image(index, part.fatbin, part.host, origin)
            index -= size
        raise Malformed("it lacks an instance")


@functools.lru_cache(maxsize=64)  # the shards of a build mostly read the same headers
def _outside(section: bytes) -> SystemHeaders:
    read, missed = parse_json(section, ([(str, str)], [([str], [str])]))
    return SystemHeaders(tuple(map(tuple, read)), tuple((tuple(folders), tuple(names)) for folders, names in missed))
