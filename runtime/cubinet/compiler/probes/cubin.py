"""Reads a kernel's code, registers and parameters' offsets from a cubin. Offsets differ by GPU, and break C's rules.

The section `.nv.info.KERNEL` is a run of records. Each starts with its format, its attribute and a 16-bit number. In
the sized format, that number is the length of a body that follows.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from ...base import CompileError, Malformed
from ...model import elf_sections, elf_symbols

_RECORD_HEAD = struct.Struct("<BBH")
_SIZED_FORMAT = 4
_PARAMETER_ATTRIBUTES = (0x17, 0x45)  # the second is for parameter lists over 4 KiB
_PARAMETER_BODY = struct.Struct("<4xHH")  # the parameter's position and its offset
# The section `.nv.info` has such records too. These give a figure for each function.
_FRAME_ATTRIBUTE = 0x11
_REGISTERS_ATTRIBUTE = 0x2F
_FIGURE_BODY = struct.Struct("<II")  # the number of the function's symbol, and the figure


class Cubin:
    """Machine code for one target, as ptxas or nvlink wrote it."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        try:
            self._all_sections = elf_sections(data)
        except Malformed as error:
            raise CompileError(f"cannot read the compiler's cubin: {error}") from None
        self.sections = {section.name: section.data for section in self._all_sections}

    def uses_stack(self) -> bool:
        """Return whether any function has a stack frame, as each does that spills."""
        return any(self._figures(_FRAME_ATTRIBUTE).values())

    def registers(self) -> dict[str, int]:
        """Return the number of registers that each kernel uses."""
        figures = self._figures(_REGISTERS_ATTRIBUTE)
        try:
            symbols = elf_symbols(self._all_sections)
            return {symbols[number].name: figure for number, figure in figures.items()}
        except (Malformed, IndexError):
            raise CompileError("cannot read the symbols in the compiler's cubin") from None

    def _figures(self, wanted: int) -> dict[int, int]:
        """Return the figure that the attribute `wanted` gives each function, by the number of its symbol."""
        records = self.sections.get(".nv.info", b"")
        try:
            starts = [start for attribute, start in _sized_records(records) if attribute == wanted]
            return dict(_FIGURE_BODY.unpack_from(records, start) for start in starts)
        except struct.error:
            raise CompileError("cannot read the resources in the compiler's cubin") from None

    def code(self, kernel: str) -> bytes:
        """Return a kernel's instructions."""
        return self.sections.get(f".text.{kernel}", b"")

    def offsets(self, kernel: str) -> list[int | None]:
        """Return the offset of each of a kernel's parameters."""
        records = self.sections.get(f".nv.info.{kernel}")
        if records is None:
            raise CompileError(f"the compiler's cubin lacks {kernel}")
        try:
            offsets = _parameter_offsets(records)
            return [offsets[position] for position in range(len(offsets))]
        except (struct.error, KeyError):
            raise CompileError(f"cannot read the parameters of {kernel} in the compiler's cubin") from None


def _parameter_offsets(records: bytes) -> dict[int, int]:
    """Return the offset that each parameter's record gives, by the parameter's position."""
    starts = [start for attribute, start in _sized_records(records) if attribute in _PARAMETER_ATTRIBUTES]
    return dict(_PARAMETER_BODY.unpack_from(records, start) for start in starts)


def _sized_records(records: bytes) -> Iterator[tuple[int, int]]:
    """Yield the attribute of each record that has a body, and where that body starts."""
    start = 0
    while start < len(records):
        record_format, attribute, length = _RECORD_HEAD.unpack_from(records, start)
        start += _RECORD_HEAD.size
        if record_format == _SIZED_FORMAT:
            yield attribute, start
            start += length
