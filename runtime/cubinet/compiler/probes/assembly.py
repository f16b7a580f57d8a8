"""Reads what only the assembler knows of a kernel: where its parameters lie, and the resources that it uses."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...base import CompileError, regex
from .cubin import Cubin
from .ptx import Ptx

# The figures in the reports of `ptxas -v` and `nvlink -v`.
_PTXAS_FIGURES = {
    "registers": regex.lazy(r"Used (\d+) registers"),
    "stack": regex.lazy(r"(\d+) bytes stack frame"),
    "shared": regex.lazy(r"(\d+) bytes smem"),
}
_PTXAS_SPILLS = regex.lazy(r"(\d+) bytes spill stores, (\d+) bytes spill loads")
_NVLINK_FIGURES = {
    "registers": regex.lazy(r"(\d+) registers"),
    "stack": regex.lazy(r"(\d+) stack"),
    "shared": regex.lazy(r"(\d+) bytes smem"),
}
_NVLINK_KERNEL = regex.lazy(r"nvlink info\s*: Function properties for '(.*)':\n(.*)")
_MANY_KERNELS = 64
_SMALL_KERNEL_BYTES = 2048  # of PTX, on average
_STATISTICS_LINE = regex.lazy(r"(?m)^((ptxas|nvlink) info\s*:.*|\s+\d+ bytes stack frame.*)\n")


class Assembled(NamedTuple):
    """What the back end gives for one target."""

    fatbin: bytes
    cubin: Cubin | None  # None for a PTX target
    report: str  # from `ptxas -v`, and then from `nvlink -v`; the code of `has_only_light_kernels` may lack the figures
    units: tuple[Assembled, ...] = ()  # if each has a module of its own; `fatbin` is then all of theirs


class Assembly:
    """The kernels of a unit, as they are for one target."""

    def __init__(self, ptx: Ptx, assembled: Assembled) -> None:
        self._ptx = ptx
        self._cubin = assembled.cubin
        self._resources = _reported_resources(assembled.report)
        if self._cubin and not self._resources and not self._cubin.uses_stack():
            for kernel, registers in self._cubin.registers().items():
                self._resources[kernel] = {"registers": registers, "stack": 0, "shared": 0, "spills": 0}
        self.units = [Assembly(ptx, unit) for unit in assembled.units]  # only for their resources

    def offsets(self, kernel: str, count: int) -> list[int | None]:
        """Return the offset of each of a kernel's `count` parameters."""
        offsets = (self._cubin or self._ptx).offsets(kernel)
        if len(offsets) != count:
            raise _disagreement(kernel)
        return offsets

    def resources(self, kernel: str) -> dict[str, int]:
        """Return a kernel's figures, by the names in `RESOURCES`. PTX has none yet."""
        if self._cubin is None:
            return {}
        if kernel not in self._resources:
            raise _disagreement(kernel)
        return self._resources[kernel] | {"code": len(self._cubin.code(kernel))}


def has_only_light_kernels(ptx: str) -> bool:
    """Return whether a module is many small kernels whose cubin will tell all their figures, unless one spills.

    `ptxas -v` takes a quarter of a millisecond for each kernel, which is a fifth of all that ptxas spends on these.
    """
    count = ptx.count(".entry ")
    is_light = count >= _MANY_KERNELS and len(ptx) <= count * _SMALL_KERNEL_BYTES
    return is_light and not any(word in ptx for word in (".shared", ".local", ".func"))


def without_statistics(report: str) -> str:
    """Return a report without the lines that -v adds, which leaves its warnings and errors."""
    return _STATISTICS_LINE.sub("", report)


def _disagreement(kernel: str) -> CompileError:
    return CompileError(f"the compiler's outputs disagree about {kernel}")


def _reported_resources(report: str) -> dict[str, dict[str, int]]:
    """Return the figures of each kernel in a report."""
    resources = {}
    for block in report.split("Compiling entry function '")[1:]:
        kernel, _, _ = block.partition("'")
        figures = dict.fromkeys(_PTXAS_FIGURES, 0) | _first_figures(_PTXAS_FIGURES, block)
        # After the kernel's own figures come those of each function that it calls, whose spills count too.
        figures["spills"] = sum(int(stores) + int(loads) for stores, loads in _PTXAS_SPILLS.findall(block))
        resources[kernel] = figures
    # Linking adds the functions of other files, so the linker's figures are the final ones.
    for kernel, line in _NVLINK_KERNEL.findall(report):
        if kernel in resources:
            resources[kernel] |= _first_figures(_NVLINK_FIGURES, line)
    return resources


def _first_figures(patterns: dict[str, re.Pattern[str]], text: str) -> dict[str, int]:
    """Return the number in the first match of each pattern that `text` has."""
    matches = {name: pattern.search(text) for name, pattern in patterns.items()}
    return {name: int(match[1]) for name, match in matches.items() if match}
