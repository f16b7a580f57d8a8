"""The device modules of units that are not linked together. An image has their fatbins one after another.

A unit's label is "" for the main one, and else its number. Two units can have one symbol for different things, so the
build speaks of *qualified* symbols, which hold the label in the way that -rdc marks a static's.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence

from ....base import digest
from ....model import Arch, fatbin_size
from ...nvcc.back_end import BackEnd
from ...nvcc.front_end import Translated
from ...probes.assembly import Assembled
from ...probes.cubin import Cubin
from ...probes.ptx import Ptx
from ...probes.uses import COMPILERS_OWN
from ...toolchain import Workspace
from ..cache import StepCache, StepOutput
from ..job import HostJob

_QUALIFIED = re.compile(r"__nv_static_\d+_unit(?P<number>\d+)_(?P<symbol>.*)")


def label_of(number: int) -> str:
    """Return the name by which host code asks for the module of a unit."""
    return str(number) if number else ""


def qualified(symbol: str, label: str) -> str:
    """Return a symbol of the unit `label` in a form that no other unit has."""
    if not label:
        return symbol
    unit = f"unit{label}"
    return f"__nv_static_{len(unit)}_{unit}_{symbol}"


def place_of(name: str) -> tuple[int, str]:
    """Return the number of the unit that has a qualified symbol, and its symbol there."""
    match = _QUALIFIED.fullmatch(name)
    return (int(match["number"]), match["symbol"]) if match else (0, name)


def qualified_modules(modules: Sequence[Ptx]) -> list[Ptx]:
    """Return the modules with qualified symbols, so that they can be analysed as one program."""
    main, *others = modules
    renamed = [main]
    for number, module in enumerate(others, 1):
        symbols = [name for name in (*module.bodies(), *module.initial_values()) if not name.startswith(COMPILERS_OWN)]
        renamed.append(module.renamed({symbol: qualified(symbol, label_of(number)) for symbol in symbols}))
    return renamed


class SeparateBackEnd(BackEnd):
    """Assembles each unit by itself, unless the cache has its code. `wanted` has qualified symbols."""

    def __init__(
        self, work: Workspace, job: HostJob, translated: Translated, wanted: Collection[str], cache: StepCache
    ) -> None:
        super().__init__(work, job, translated, set(wanted))
        self._cache = cache

    def assemble_for(self, arch: Arch) -> Assembled:
        """Return the code of all the units for `arch`. Raise `Rejected` if ptxas finds fault with one."""
        units = tuple(self._assemble_unit(number, arch) for number in range(len(self._translated.units)))
        fatbins = b"".join(unit.fatbin for unit in units)
        return Assembled(fatbins, units[0].cubin, "".join(unit.report for unit in units), units)

    def _assemble_unit(self, number: int, arch: Arch) -> Assembled:
        unit = self._translated.units[number]
        module = self._translated.modules[number]
        wanted = {symbol for owner, symbol in map(place_of, self._wanted) if owner == number}
        fields = [
            ("target", str(arch)),
            ("options", " ".join(self._options.nvcc_words)),
            ("text", digest(module.text.encode("utf-8", "surrogateescape"))),
            ("kernels", " ".join(sorted(wanted))),
        ]
        alone = self._translated._replace(units=[unit], modules=[module])
        assemble = functools.partial(_assemble, BackEnd(self._work, self._job, alone, wanted), arch)
        output = self._cache.obtain(self._cache.key("back end", fields), self._work.runner, assemble)
        size = fatbin_size(output.data)
        cubin = None if arch.ptx else Cubin(output.data[size:])
        return Assembled(output.data[:size], cubin, output.warnings)


def _assemble(back_end: BackEnd, arch: Arch) -> StepOutput:
    """Return a unit's code as the cache keeps it: the fatbin, and then any cubin."""
    assembled = back_end.assemble_for(arch)
    cubin = assembled.cubin.data if assembled.cubin else b""
    return StepOutput(assembled.fatbin + cubin, warnings=assembled.report)
