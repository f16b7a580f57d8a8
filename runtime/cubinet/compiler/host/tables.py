"""Writes the table of an image of launchers. Each has a result and a set of kernels, and no offsets."""

from __future__ import annotations

from ...cxx import bare_name
from ...model import Arch, EncodedImage, LauncherFacts, Param, encode_table
from ..failure import Rejected
from ..instances import Instance
from ..job import Job
from ..probes.assembly import Assembled, Assembly
from ..probes.ptx import Ptx
from ..probes.tables import ProbedFunctions, listed_types, with_resources
from .compiler import HostObject


class ProbedLaunchers(ProbedFunctions):
    """The launchers of a unit, whose code is `host`."""

    def __init__(self, job: Job, ptx: Ptx, host: HostObject) -> None:
        entry_points = range(len(job.instances))
        symbols = [f"cubinet_launcher_{number}" for number in entry_points]
        signatures = listed_types(job, ptx, symbols)  # each ends with the result
        self._host = host
        self._result_probes = [signature[-1] for signature in signatures]
        super().__init__(job, ptx, symbols, [signature[:-1] for signature in signatures])
        self.kernel_groups = [host.kernels[number] for number in entry_points]

    def _check_kind(self, index: int, instance: Instance, symbol: str) -> None:
        function = instance.expression
        if self._names.seems_misfiled(function) and self._ptx.has_kernel_named(bare_name(function)):
            raise Rejected(f"{function} is a kernel; list it under 'kernels'", index)

    def image(self, arch: Arch, least_driver: int, assembled: Assembled) -> EncodedImage:
        """Return the image for one target, with the host code, and with each kernel's resource use in its table."""
        assembly = Assembly(self._ptx, assembled)
        slots = []
        for index, symbols in enumerate(self.kernel_groups):
            kernels = {symbol: assembly.resources(symbol) for symbol in sorted(symbols)}
            facts = self._facts(index)._replace(launcher=LauncherFacts(index, self._result(index), kernels))
            slots.append(with_resources(facts, _greatest(kernels)))
        table = encode_table(arch, least_driver, assembled.fatbin, self._host.data, slots)
        return EncodedImage(table, assembled.fatbin, self._host.data)

    def _result(self, index: int) -> Param | None:
        result = self._type(self._result_probes[index])
        return None if result.type == "void" else result


def _greatest(kernels: dict[str, dict[str, int]]) -> dict[str, int]:
    """Return the most of each resource that any of these kernels uses."""
    greatest: dict[str, int] = {}
    for figures in kernels.values():
        for name, figure in figures.items():
            greatest[name] = max(figure, greatest.get(name, 0))
    return greatest
