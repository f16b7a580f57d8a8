"""An image as one variant sees it: the shard's code, and the facts about one kernel in it."""

from __future__ import annotations

from collections.abc import Mapping

from ..base import NamedTuple
from .arch import Arch
from .params import Param

RESOURCES = ("registers", "shared", "spills", "stack", "code")


class LauncherFacts(NamedTuple):
    """What only a launcher has."""

    entry_point: int
    result: Param | None
    kernels: Mapping[str, Mapping[str, int]]  # the symbol of each that it can launch: its resources, unless it is PTX


class Facts(NamedTuple):
    """What the compiler said about one kernel or launcher.

    PTX has no resource use yet. A launcher's is the most of each that any of its kernels has.
    """

    symbol: str
    params: tuple[Param, ...]
    constants: Mapping[str, int]
    globals: Mapping[str, str]  # C++ name: symbol
    variables: Mapping[str, Param] = {}  # each global's type, unless the bundle is too old to have it
    launcher: LauncherFacts | None = None
    registers: int | None = None
    spills: int | None = None
    stack: int | None = None
    shared: int | None = None
    code: int | None = None

    @property
    def kernels(self) -> Mapping[str, Mapping[str, int]]:
        """The resources of each kernel that the function can launch, by symbol. A kernel's only kernel is itself."""
        if self.launcher:
            return self.launcher.kernels
        figures = {name: getattr(self, name) for name in RESOURCES}
        return {self.symbol: {name: figure for name, figure in figures.items() if figure is not None}}


class Image:
    """What a GPU would run for one kernel."""

    __module__ = "cubinet"

    def __init__(self, arch: Arch, facts: Facts, fatbin: bytes, digest: str, origin: str, host: bytes) -> None:
        self.fatbin = fatbin
        self.symbol = facts.symbol
        self.arch = str(arch)
        self.origin = origin
        self.params = facts.params
        self.registers = facts.registers
        self.constants = dict(facts.constants)
        self._digest = digest
        self._host, self._launcher = host, facts.launcher
        self._globals = facts.globals
        self._variables = facts.variables

    def __repr__(self) -> str:
        return f"<cubinet.Image {self.symbol} for {self.arch}, from {self.origin}>"
