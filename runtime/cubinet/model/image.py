"""An image as one variant sees it: the shard's code, and the facts about one kernel in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .arch import Arch
from .params import Param


class Facts(NamedTuple):
    """What the compiler said about one kernel. PTX has no resource use yet."""

    symbol: str
    params: tuple[Param, ...]
    constants: Mapping[str, int]
    globals: Mapping[str, str]  # C++ name: symbol
    variables: Mapping[str, Param] = {}  # each global's type, unless the bundle is too old to have it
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
        self._variables = facts.variables

    def __repr__(self) -> str:
        return f"<cubinet.Image {self.symbol} for {self.arch}, from {self.origin}>"
