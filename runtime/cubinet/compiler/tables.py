"""Writes an image's table from what the compiler gave: the probes in the PTX, the cubin, and ptxas's report."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from ..base import CompileError
from ..model import DTYPE_OF, SCALAR_CODES, Arch, Facts, Param, Part, Pointee, encode_table
from . import cubin, names
from .failure import Rejected
from .protocol import Job
from .ptx import Ptx
from .unit import SORTS, Instance

_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)[1-4](?:_\d+a)?")
_ELEMENTS = {"char": "int8", "short": "int16", "int": "int32", "float": "float32", "double": "float64"}
_PAIRS = {"__half2": "float16", "__nv_bfloat162": "bfloat16"}
_RESOURCES = {
    "registers": r"Used (\d+) registers",
    "spills": r"(\d+) bytes spill stores, (\d+) bytes spill loads",
    "stack": r"(\d+) bytes stack frame",
    "shared": r"(\d+) bytes smem",
}


class Assembled(NamedTuple):
    """What the back end gives."""

    fatbin: bytes
    cubin: bytes | None  # None for a PTX target
    report: str  # from `ptxas -v`


def kernel_symbols(ptx: Ptx, count: int) -> list[str]:
    """What each instance's probe points to."""
    return [next(iter(ptx.pointers(f"cubinet_probe_k{index}")), "") for index in range(count)]


class Probed:
    """The answers that are in the PTX, which all its targets share. `symbols` has each instance's kernel."""

    def __init__(self, job: Job, ptx: Ptx, symbols: Sequence[str]) -> None:
        self.symbols, self._ptx = symbols, ptx
        self._declarations = functools.cache(functools.partial(names.declarations, job.snapshot))
        self._signatures: dict[tuple[str, ...], tuple[Param, ...]] = {}
        self._facts: list[Facts] = []
        for index, (instance, symbol) in enumerate(zip(job.instances, symbols, strict=True)):
            if not ptx.is_kernel(symbol):
                raise Rejected(
                    f"{instance.expression} is not a kernel: the source defines no such __global__ function", index
                )
            answers = self._params(index, instance), self._constants(index, instance), self._globals(index, instance)
            self._facts.append(Facts(symbol, *answers))

    def _params(self, index: int, instance: Instance) -> tuple[Param, ...]:
        function, lists = instance.expression.partition("<")[0], self._ptx.pointers(f"cubinet_probe_s{index}")
        if (signature := (function, *lists)) not in self._signatures:
            types = [name for items in lists for name in self._ptx.pointers(items)]
            agreed = names.agreed(self._declarations(function), len(types))
            self._signatures[signature] = tuple(map(_param, agreed, map(self._ptx.data, types)))
        return self._signatures[signature]

    def _constants(self, index: int, instance: Instance) -> dict[str, int]:
        data = self._ptx.data(f"cubinet_probe_c{index}") if instance.constants else b""
        values = [bits - (negative << 64) for bits, negative in struct.iter_unpack("<QQ", data)]
        return dict(zip((name for name, _ in instance.constants), values, strict=True))

    def _globals(self, index: int, instance: Instance) -> dict[str, str]:
        symbols = {}
        for at, name in enumerate(instance.globals):
            if not (symbol := self._ptx.stored_variable(f"cubinet_probe_g{index}_{at}")):
                raise Rejected(f"{name} is not a __constant__ or __device__ variable", index)
            symbols[name] = symbol
        return symbols

    def part(self, arch: Arch, least_driver: int, assembled: Assembled) -> Part:
        """The image for one target, with that target's offsets and resource use."""
        sections = None if assembled.cubin is None else cubin.sections(assembled.cubin)
        usage = _usage(assembled.report)
        slots = []
        for facts in self._facts:
            symbol = facts.symbol
            offsets = self._ptx.offsets(symbol) if sections is None else cubin.offsets(sections, symbol)
            if len(offsets) != len(facts.params) or (sections is not None and symbol not in usage):
                raise CompileError(f"the compiler's outputs disagree about {symbol}")
            placed = tuple(param._replace(offset=offset) for param, offset in zip(facts.params, offsets, strict=True))
            code = None if sections is None else len(sections.get(f".text.{symbol}", b""))
            registers, spills, stack, shared = map(usage.get(symbol, {}).get, _RESOURCES)
            slots.append(
                facts._replace(params=placed, registers=registers, spills=spills, stack=stack, shared=shared, code=code)
            )
        return Part(encode_table(arch, least_driver, assembled.fatbin, slots), assembled.fatbin)


def _usage(report: str) -> dict[str, dict[str, int]]:
    """The resources of each kernel that `ptxas -v` reports on."""
    usage = {}
    for block in report.split("Compiling entry function '")[1:]:
        found = {name: list(re.finditer(pattern, block)) for name, pattern in _RESOURCES.items()}
        # After the kernel's own figures come those of each function that it calls, whose spills count too.
        usage[block.partition("'")[0]] = {
            name: sum(int(number) for match in matches[: None if name == "spills" else 1] for number in match.groups())
            for name, matches in found.items()
        }
    return usage


def _param(name: str | None, description: bytes) -> Param:
    sort, size, _, target_sort, target_size, target_align, const = struct.unpack_from("<7I", description)
    text = description[32:].rstrip(b"\0").decode("utf-8", "replace").partition(" = ")[2].removesuffix("]")
    for spelled, plain in (r"\b__nv_bool\b", "bool"), (r" (?=\*)", ""), (r"::__\d+::", "::"):
        text = re.sub(spelled, plain, text)
    if SORTS[sort] == "pointer":
        target = re.sub(r"\b(const|volatile) |\*$| ?\(\*\)(\[\d+\])+$", "", text)
        pointee = Pointee(_kind(target_sort, target_size, target, True), target_size, target_align, bool(const))
        return Param(name, text, size, None, "pointer", pointee)
    kind = _kind(sort, size, text, False)
    return Param(name, text, size, None, kind if kind in SCALAR_CODES else "struct", None)


def _kind(sort: int, size: int, text: str, in_array: bool) -> str:
    """The dtype of a C++ type. To the compiler, half, bf16 and fp8 are structs like any other."""
    kind = SORTS[sort]
    if kind in ("int", "uint", "float"):
        return f"{kind}{size * 8}"
    if kind != "struct":
        return kind
    if in_array and (vector := _VECTOR.fullmatch(text)):
        return vector[1] + _ELEMENTS.get(vector[2], "int64")
    return DTYPE_OF.get(text) or (in_array and _PAIRS.get(text)) or "struct"
