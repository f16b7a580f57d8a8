"""An image as one variant sees it: the shard's code, and the facts about one kernel in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .arch import Arch


class Pointee(NamedTuple):
    """What a pointer points to."""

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
    constants: Mapping[str, int]
    globals: Mapping[str, str]  # C++ name: symbol
    registers: int | None = None
    spills: int | None = None
    stack: int | None = None
    shared: int | None = None
    code: int | None = None


class Image:
    """What a GPU would run for one kernel."""

    __module__ = "cubinet"

    def __init__(self, arch: Arch, facts: Facts, fatbin: bytes, digest: str, origin: str) -> None:
        self.fatbin = fatbin
        self.symbol = facts.symbol
        self.arch = str(arch)
        self.origin = origin
        self.params = facts.params
        self.registers = facts.registers
        self.constants = dict(facts.constants)
        self._digest = digest
        self._globals = facts.globals

    def __repr__(self) -> str:
        return f"<cubinet.Image {self.symbol} for {self.arch}, from {self.origin}>"
