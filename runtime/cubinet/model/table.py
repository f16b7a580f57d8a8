"""An image's table: the JSON beside a fatbin, in a bundle and in the stores. `docs/formats.md` specifies it.

It has one slot for each kernel. A look-up checks and decodes only the slot that it needs.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..base import ArgumentError, Malformed, Maybe, digest, expect, parse_json, to_json
from .arch import Arch, parse_arch
from .dtypes import SCALAR_CODES
from .image import Facts, Image, Param, Pointee

_PARAMETER_BYTES_LIMIT = 32768  # CUDA's own limit is 32,764

_TABLE = {"arch": str, "driver": int, "fatbin": str, "signatures": [list], "kernels": [dict]}
_PARAM = (Maybe(str), str, int, Maybe(int), str, Maybe((str, int, int, bool, ...)), ...)
_KERNEL = {
    "symbol": str,
    "signature": int,
    "registers": Maybe(int),
    "spills": Maybe(int),
    "stack": Maybe(int),
    "shared": Maybe(int),
    "code": Maybe(int),
    "constants": {str: int},
    "globals": {str: str},
}


class Part(NamedTuple):
    """One image as it is stored."""

    table: bytes
    fatbin: bytes


def encode_table(arch: Arch, least_driver: int, fatbin: bytes, slots: Iterable[Facts]) -> bytes:
    """Kernels with the same parameters share one signature."""
    signatures: dict[tuple[Param, ...], int] = {}
    kernels = []
    for facts in slots:
        kernel = facts._asdict()
        kernel["signature"] = signatures.setdefault(kernel.pop("params"), len(signatures))
        kernels.append(kernel)
    table = {"arch": str(arch), "driver": least_driver, "fatbin": digest(fatbin)}
    return to_json({**table, "signatures": list(signatures), "kernels": kernels})


class Table:
    """Reads what `encode_table` wrote. Raises `Malformed`."""

    def __init__(self, data: bytes) -> None:
        table = parse_json(data, _TABLE)
        try:
            self.arch = parse_arch(table["arch"])
        except ArgumentError as error:
            raise Malformed(str(error)) from None
        self.fatbin: str = table["fatbin"]  # a digest
        self._signatures: list[list[object]] = table["signatures"]
        self._kernels: list[object] = table["kernels"]
        self.size = len(self._kernels)

    def facts(self, slot: int) -> Facts:
        if not 0 <= slot < len(self._kernels):
            raise Malformed("a variant names a slot that its image lacks")
        kernel = expect(self._kernels[slot], _KERNEL)
        if not 0 <= kernel["signature"] < len(self._signatures):
            raise Malformed("a kernel names a signature that its image lacks")
        params = tuple(map(_param, self._signatures[kernel["signature"]]))
        return Facts(params=params, **{name: kernel.get(name) for name in _KERNEL if name != "signature"})

    def image(self, slot: int, fatbin: bytes, origin: str) -> Image:
        return Image(self.arch, self.facts(slot), fatbin, self.fatbin, origin)


def _param(row: object) -> Param:
    name, text, size, offset, kind, pointee, *_ = expect(row, _PARAM)
    known = kind in SCALAR_CODES or kind == "struct" or (kind == "pointer" and pointee)
    if not known or not 0 < size <= _PARAMETER_BYTES_LIMIT or not 0 <= (offset or 0) <= _PARAMETER_BYTES_LIMIT:
        raise Malformed("a parameter has an unknown kind or an impossible size")
    return Param(name, text, size, offset, kind, Pointee(*pointee[:4]) if pointee else None)
