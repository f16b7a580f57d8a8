"""The names that `launch` has yet to give up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from ..model import Param
from .accepted_types import choose_reader
from .calls import CallConverter
from .converter import ParamConverter, Reader
from .libraries.pycuda import read_gpu_array
from .libraries.pytorch import read_tensor
from .pointers import read_null, read_strided
from .scalars import read_bool, read_integer, read_wide_integer
from .structs import read_dataclass, read_mapping, read_sequence


class Source:
    NULL = cast("Source", read_null)
    INTEGER = cast("Source", read_integer)
    GPU_ARRAY = cast("Source", read_gpu_array)
    STRIDED = cast("Source", read_strided)
    TENSOR = cast("Source", read_tensor)
    SEQUENCE = cast("Source", read_sequence)
    MAPPING = cast("Source", read_mapping)
    DATACLASS = cast("Source", read_dataclass)
    TRUTH = cast("Source", read_bool)
    WIDE_INTEGER = cast("Source", read_wide_integer)


class Slot(ParamConverter):
    parts: list[Slot]  # type: ignore
    strided: Slot

    def __init__(self, param: Param, device: int | None) -> None:
        super().__init__(param, device, choose_reader)

    def source_of(self, example: object) -> Source | None:
        return self.reader_for(example)  # type: ignore


ParamConverter.source_of = Slot.source_of  # type: ignore


class Arguments(CallConverter):
    def __init__(self, label: str, params: Sequence[Param], device: int) -> None:
        super().__init__(label, params, device)
        self.slots: list[Slot] = self.converters  # type: ignore
        self.plans: dict[tuple[type, ...], list[tuple[int, ParamConverter, None, Reader]]] = {}

    def plan(self, args: tuple[object, ...]) -> list[tuple[int, ParamConverter, None, Reader]]:
        steps = [(at, slot, None, read) for at, slot, read in self.choose_readers(args)]
        return self.plans.setdefault(tuple(map(type, args)), steps)

    wrong = CallConverter.argument_error
    unpackable = CallConverter.range_error
