"""Writes an image's table from what the compiler gave: the probes in the PTX, the cubin, and ptxas's report."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from typing import Any

from .._arch import Arch
from .._dtypes import DTYPE_OF
from .._errors import CompileError
from .._image import SCALAR_CODES, Param, Pointee
from .._product import Part
from .._record import digest, to_json
from . import cubin, names
from .failure import Rejected
from .ptx import Ptx
from .shards import Job
from .unit import SORTS

_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)[1-4](?:_\d+a)?")
_ELEMENTS = {"char": "int8", "short": "int16", "int": "int32", "float": "float32", "double": "float64"}
_PAIRS = {"__half2": "float16", "__nv_bfloat162": "bfloat16"}
_RESOURCES = {
    "registers": r"Used (\d+) registers",
    "spills": r"(\d+) bytes spill stores, (\d+) bytes spill loads",
    "stack": r"(\d+) bytes stack frame",
    "shared": r"(\d+) bytes smem",
}


class Probed:
    """The answers that are in the PTX. `symbols` has each instance's kernel."""

    def __init__(self, job: Job, ptx: Ptx, symbols: Sequence[str]) -> None:
        self._ptx = ptx
        self._kernels: list[dict[str, Any]] = []
        self._params: list[list[Param]] = []
        declarations: dict[str, list[list[str | None]]] = {}
        signatures: dict[tuple[str, ...], list[Param]] = {}
        for index, (instance, symbol) in enumerate(zip(job.instances, symbols, strict=True)):
            if not ptx.is_kernel(symbol):
                raise Rejected(
                    f"{instance.expression} is not a kernel: the source defines no such __global__ function", index
                )
            function = instance.expression.partition("<")[0]
            if function not in declarations:
                declarations[function] = names.declarations(job.snapshot, function)
            signature = (function, *ptx.pointers(f"cubinet_probe_s{index}"))
            if signature not in signatures:
                types = [name for items in signature[1:] for name in ptx.pointers(items)]
                agreed = names.agreed(declarations[function], len(types))
                signatures[signature] = list(map(_param, agreed, map(ptx.data, types)))
            self._params.append(signatures[signature])
            variables = {}
            for at, name in enumerate(instance.globals):
                variables[name] = ptx.stored_variable(f"cubinet_probe_g{index}_{at}")
                if variables[name] is None:
                    raise Rejected(f"{name} is not a __constant__ or __device__ variable", index)
            data = ptx.data(f"cubinet_probe_c{index}") if instance.constants else b""
            values = [bits - (negative << 64) for bits, negative in struct.iter_unpack("<QQ", data)]
            constants = dict(zip((name for name, _ in instance.constants), values, strict=True))
            self._kernels.append({"symbol": symbol, "constants": constants, "globals": variables})

    def part(self, arch: Arch, driver: int, fatbin: bytes, machine_code: bytes | None, report: str) -> Part:
        sections = None if machine_code is None else cubin.sections(machine_code)
        usage = _usage(report)
        signatures: dict[tuple[Param, ...], int] = {}
        kernels = []
        for kernel, params in zip(self._kernels, self._params, strict=True):
            symbol = kernel["symbol"]
            offsets = self._ptx.offsets(symbol) if sections is None else cubin.offsets(sections, symbol)
            if len(offsets) != len(params) or (sections is not None and symbol not in usage):
                raise CompileError(f"the compiler's outputs disagree about {symbol}")
            placed = tuple(param._replace(offset=offset) for param, offset in zip(params, offsets, strict=True))
            resources = usage.get(symbol) or dict.fromkeys(_RESOURCES)
            code = None if sections is None else len(sections.get(f".text.{symbol}", b""))
            signature = signatures.setdefault(placed, len(signatures))
            kernels.append({**kernel, **resources, "code": code, "signature": signature})
        table = {"arch": str(arch), "driver": driver, "fatbin": digest(fatbin), "signatures": list(signatures)}
        return Part(len(kernels), to_json({**table, "kernels": kernels}), fatbin)


def _usage(report: str) -> dict[str, dict[str, int]]:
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
