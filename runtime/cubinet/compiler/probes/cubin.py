"""Reads a kernel's code and its parameters' offsets from a cubin. Offsets differ between GPUs, and break C's rules.

The section `.nv.info.KERNEL` is a run of records. Each starts with its format, its attribute and a 16-bit number. In
the sized format, that number is the length of a body that follows.
"""

from __future__ import annotations

import struct

from ...base import CompileError, Malformed
from ...model import elf_sections

_RECORD_HEAD = struct.Struct("<BBH")
_SIZED_FORMAT = 4
_PARAMETER_ATTRIBUTES = (0x17, 0x45)  # the second is for parameter lists over 4 KiB
_PARAMETER_BODY = struct.Struct("<4xHH")  # the parameter's position and its offset


class Cubin:
    """Machine code for one target, as ptxas or nvlink wrote it."""

    def __init__(self, data: bytes) -> None:
        try:
            self.sections = {section.name: section.data for section in elf_sections(data)}
        except Malformed as error:
            raise CompileError(f"cannot read the compiler's cubin: {error}") from None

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
    offsets = {}
    start = 0
    while start < len(records):
        record_format, attribute, length = _RECORD_HEAD.unpack_from(records, start)
        start += _RECORD_HEAD.size
        if record_format == _SIZED_FORMAT:
            if attribute in _PARAMETER_ATTRIBUTES:
                position, offset = _PARAMETER_BODY.unpack_from(records, start)
                offsets[position] = offset
            start += length
    return offsets
