"""An image as one variant sees it: the shard's code, and the facts about one function in it."""

from __future__ import annotations

from collections.abc import Mapping

from ..base import NamedTuple
from .arch import Arch
from .params import Param

RESOURCES = ("registers", "shared", "spills", "stack", "code")  # all but the first are in bytes


def fatbin_size(data: bytes, start: int = 0) -> int:
    """Return the size of the fatbin at `start`. Its header has its own size, and the size of what follows."""
    header = data[start : start + 16]
    return int.from_bytes(header[6:8], "little") + int.from_bytes(header[8:], "little")


class LauncherFacts(NamedTuple):
    """What the compiler said about a launcher, beyond what it says about a kernel."""

    entry_point: int  # the N of `cubinet_launcher_N`, which the host code exports
    result: Param | None  # None for `void`
    kernels: Mapping[str, Mapping[str, int]]  # the symbol of each that it can launch: its resources, unless it is PTX
    optional: int = 0  # how many of its last parameters have default arguments
    enumerators: Mapping[str, int] | None = None  # the names of its result's values, if that is an enum
    uses_cuda: bool = True  # False if it can reach no call of CUDA's, and so needs no context
    # Where each unit has a module of its own: for each unit whose kernels it can launch, the symbol of one of them.
    units: Mapping[str, str] | None = None
    # For each parameter "", "&" or "&&", as it is declared. A `Param` has what the caller gives, which may be a value.
    references: tuple[str, ...] = ()


class Effects(NamedTuple):
    """What a kernel or a launcher does that neither its parameters nor its `state` show."""

    calls: tuple[str, ...] = ()  # functions that have effects, such as printf and rand, or that may have
    uncapturable: tuple[str, ...] = ()  # other functions that a CUDA graph cannot stand for, such as cudaMalloc
    reads_indirectly: bool = False  # it reads through an address that it loads from memory
    finds_addresses: bool = False  # it writes through such an address, or uses an integer as one
    writes_const: bool = False  # it writes through a parameter that points to const


class Facts(NamedTuple):
    """What the compiler said about one kernel or launcher."""

    symbol: str
    params: tuple[Param, ...]
    constants: Mapping[str, int]
    globals: Mapping[str, str]  # C++ name: symbol
    variables: Mapping[str, Param] = {}  # C++ name: type, for each global whose type is known
    launcher: LauncherFacts | None = None

    # Formats 1 and 2 have neither of these, so nothing is known of either.
    state: Mapping[str, str] | None = None  # each variable that it uses, and how
    effects: Effects | None = None

    # The most of each resource that any of its `kernels` uses. PTX has no resource use yet.
    registers: int | None = None
    spills: int | None = None
    stack: int | None = None
    shared: int | None = None
    code: int | None = None

    unit_kernels: Mapping[str, Mapping[str, int]] | None = None  # for a part of an extension: all that it has

    @property
    def kernels(self) -> Mapping[str, Mapping[str, int]]:
        """The resources of each kernel that the function can launch, by symbol. A kernel's only kernel is itself."""
        if self.launcher:
            return self.launcher.kernels
        if self.unit_kernels is not None:
            return self.unit_kernels
        figures = {name: getattr(self, name) for name in RESOURCES}
        return {self.symbol: {name: figure for name, figure in figures.items() if figure is not None}}


class Image:
    """What a GPU would run for one kernel. `Kernel.image` returns it.

    Attributes:
        fatbin: The code, as bytes that the CUDA driver can load. It also holds the kernels that were compiled with
            this one. From NVRTC it is a bare cubin or PTX. A launcher whose files are not device-linked has a fatbin
            for each, one after another as in a program's `.nv_fatbin` section. The source's comes first.
        symbol: The kernel's mangled name in that code.
        arch: The target that it was compiled for, such as `"sm_90"` or `"compute_80"`.
        origin: Where it came from: `"bundle"`, `"store"`, or `"jit"` if this process compiled it.
        registers: How many registers each thread uses. It is None for PTX.
        constants: The value of each of the entry's `constants`, by name, for this variant and target.
        params: The kernel's parameters in order, each with `name`, `type`, `size`, `offset` and `fields`.
    """

    __module__ = "cubinet"

    def __init__(self, arch: Arch, facts: Facts, fatbin: bytes, digest: str, origin: str, host: bytes) -> None:
        self.fatbin = fatbin
        self.symbol = facts.symbol
        self.arch = str(arch)
        self.origin = origin
        self.registers = facts.registers
        self.constants = dict(facts.constants)  # a copy, since the caller may change it
        self.params = facts.params

        # The rest is for cubinet's own layers. The underscores keep it out of the public surface.
        self._digest = digest  # of the fatbin
        self._host = host  # a shared object, or empty
        self._launcher = facts.launcher
        self._unit_kernels = facts.unit_kernels
        self._state = facts.state
        self._effects = facts.effects
        self._globals = facts.globals
        self._variables = facts.variables

    def _fatbin_of(self, unit: int) -> bytes:
        """Return the fatbin of the unit with this number, which is empty if the image lacks it."""
        start = 0
        for _ in range(unit):
            start += fatbin_size(self.fatbin, start)
        return self.fatbin[start : start + fatbin_size(self.fatbin, start)]

    def __repr__(self) -> str:
        return f"<cubinet.Image {self.symbol} for {self.arch}, from {self.origin}>"
