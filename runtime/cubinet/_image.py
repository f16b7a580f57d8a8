"""An image as one variant sees it: the shard's code, and the facts about one kernel in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ._arch import parse_arch
from ._errors import ArgumentError
from ._shape import Malformed, Maybe, expect, parse

SCALAR_CODES = {
    "bool": "B",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "bfloat16": "H",
    "float32": "f",
    "float64": "d",
}
_PARAMETER_BYTES_LIMIT = 32768  # CUDA's own limit is 32,764

_TABLE = {"arch": str, "driver": int, "fatbin": str, "signatures": [list], "kernels": [dict]}
_PARAM = (Maybe(str), str, int, Maybe(int), str, Maybe((str, int, int, bool)))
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


class Pointee(NamedTuple):
    kind: str  # a dtype's name, "struct", "pointer" or "void"; a vector type has its element's
    size: int
    align: int
    const: bool


class Param(NamedTuple):
    """One parameter of a kernel."""

    name: str | None  # None if the source does not plainly name it
    type: str
    size: int
    offset: int | None  # None in PTX, if the driver is free to choose
    kind: str  # a key of SCALAR_CODES, "pointer" or "struct"
    pointee: Pointee | None


class Facts(NamedTuple):
    """What the compiler said about one kernel. PTX has no resource use yet."""

    symbol: str
    params: tuple[Param, ...]
    registers: int | None
    spills: int | None
    stack: int | None
    shared: int | None
    code: int | None
    constants: Mapping[str, int]
    globals: Mapping[str, str]  # C++ name: symbol


class Table:
    """The JSON beside a fatbin, which has one slot for each kernel. Raises `Malformed`."""

    def __init__(self, data: bytes) -> None:
        table = parse(data, _TABLE)
        try:
            self.arch = parse_arch(table["arch"])
        except ArgumentError as error:
            raise Malformed(str(error)) from None
        self.driver: int = table["driver"]
        self.fatbin: str = table["fatbin"]
        self._signatures: list[Any] = table["signatures"]
        self._kernels: list[Any] = table["kernels"]
        self.size = len(self._kernels)

    def facts(self, slot: int) -> Facts:
        if not 0 <= slot < len(self._kernels):
            raise Malformed("a variant names a slot that its image lacks")
        kernel = expect(self._kernels[slot], _KERNEL)
        if not 0 <= kernel["signature"] < len(self._signatures):
            raise Malformed("a kernel names a signature that its image lacks")
        params = tuple(map(_param, self._signatures[kernel["signature"]]))
        return Facts(params=params, **{name: kernel[name] for name in _KERNEL if name != "signature"})


def _param(row: Any) -> Param:
    name, text, size, offset, kind, pointee = expect(row, _PARAM)
    known = kind in SCALAR_CODES or kind == "struct" or (kind == "pointer" and pointee)
    if not known or not 0 < size <= _PARAMETER_BYTES_LIMIT or not 0 <= (offset or 0) <= _PARAMETER_BYTES_LIMIT:
        raise Malformed("a parameter has an unknown kind or an impossible size")
    return Param(name, text, size, offset, kind, Pointee(*pointee) if pointee else None)


class Image:
    """What a GPU would run for one kernel."""

    __module__ = "cubinet"

    def __init__(self, table: Table, facts: Facts, fatbin: bytes, origin: str) -> None:
        self.fatbin = fatbin
        self.symbol = facts.symbol
        self.arch = str(table.arch)
        self.origin = origin
        self.params = facts.params
        self.registers = facts.registers
        self.constants = dict(facts.constants)
        self._digest = table.fatbin
        self._globals = facts.globals

    def __repr__(self) -> str:
        return f"<cubinet.Image {self.symbol} for {self.arch}, from {self.origin}>"
