"""What compiling one shard for one target gives, and its form as a store entry.

The payload is a count, that many 32-bit lengths, and the sections: a JSON summary, the JSON list of
outside headers, then a table and a fatbin for each part. A shard has several parts if it had to be halved.
"""

from __future__ import annotations

import functools
import struct
from typing import NamedTuple

from ._image import Image, Table
from ._record import digest, to_json
from ._shape import Malformed, parse


class Part(NamedTuple):
    """One image: the next `size` instances of the shard."""

    size: int
    table: bytes
    fatbin: bytes


class Outside(NamedTuple):
    """The headers that a compile read outside its snapshot."""

    names: tuple[str, ...]  # as an #include would spell them
    system: tuple[tuple[str, str], ...]  # path and digest, for those that the toolchain's fingerprint omits


class Product(NamedTuple):
    parts: list[Part]
    driver: int  # the least CUDA version that a driver must support
    outside: Outside
    warnings: str

    def encode(self) -> bytes:
        summary = {"sizes": [part.size for part in self.parts], "driver": self.driver, "warnings": self.warnings}
        sections = [to_json(summary), to_json(self.outside)]
        for part in self.parts:
            sections += [part.table, part.fatbin]
        return b"".join([struct.pack(f"<{len(sections) + 1}I", len(sections), *map(len, sections)), *sections])

    @classmethod
    def decode(cls, payload: bytes) -> Product:
        """Raises `Malformed`."""
        count = int.from_bytes(payload[:4], "little")
        at = 4 + 4 * count
        if count < 4 or at > len(payload):
            raise Malformed("its list of sections is wrong")
        sections = []
        for size in struct.unpack_from(f"<{count}I", payload, 4):
            sections.append(payload[at : at + size])
            at += size
        summary = parse(sections[0], {"sizes": [int], "driver": int, "warnings": str})
        if at != len(payload) or count != 2 + 2 * len(summary["sizes"]):
            raise Malformed("its sections do not add up")
        parts = list(map(Part, summary["sizes"], sections[2::2], sections[3::2]))
        for part in parts:
            table = Table(part.table)
            if (table.size, table.fatbin) != (part.size, digest(part.fatbin)):
                raise Malformed("a fatbin does not match its table")
        return cls(parts, summary["driver"], _outside(sections[1]), summary["warnings"])

    def images(self, origin: str) -> list[Image]:
        tables = [(Table(part.table), part.fatbin) for part in self.parts]
        return [
            Image(table, table.facts(slot), fatbin, origin) for table, fatbin in tables for slot in range(table.size)
        ]

    def image(self, index: int, origin: str) -> Image:
        """The image of the shard's instance number `index`."""
        for part in self.parts:
            if index < part.size:
                table = Table(part.table)
                return Image(table, table.facts(index), part.fatbin, origin)
            index -= part.size
        raise Malformed("it lacks an instance")


@functools.lru_cache(maxsize=64)  # the shards of a build mostly read the same headers
def _outside(section: bytes) -> Outside:
    names, system = parse(section, ([str], [(str, str)]))
    return Outside(tuple(names), tuple(map(tuple, system)))
