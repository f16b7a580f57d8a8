"""Writes an image's table from what the compiler gave: the probes in the PTX, the cubin, and ptxas's report."""

from __future__ import annotations

import functools
import itertools
import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...base import CompileError, debug
from ...cxx import agreed_names, are_kernels, bare_name, find_declarations
from ...model import (
    RESOURCES,
    SCALAR_CODES,
    Arch,
    EncodedImage,
    Facts,
    LauncherFacts,
    Param,
    Pointee,
    array_of,
    dtype_of_type,
    encode_table,
    library_type,
    plain_spelling,
    pointee_spelling,
    recognised,
)
from ..failure import Rejected
from ..host.compiler import HostObject
from ..job import Job
from . import cubin
from .dwarf import BadLayout
from .layouts import read_layouts
from .ptx import Ptx
from .unit import SORTS, Instance, Question, named_types

_RESOURCES = {
    "registers": r"Used (\d+) registers",
    "spills": r"(\d+) bytes spill stores, (\d+) bytes spill loads",
    "stack": r"(\d+) bytes stack frame",
    "shared": r"(\d+) bytes smem",
}
_LINKED_RESOURCES = {"registers": r"(\d+) registers", "stack": r"(\d+) stack", "shared": r"(\d+) bytes smem"}


class Assembled(NamedTuple):
    """What the back end gives."""

    fatbin: bytes
    cubin: bytes | None  # None for a PTX target
    report: str  # from `ptxas -v`, and then from `nvlink -v`


def kernel_symbols(ptx: Ptx) -> list[str]:
    """What each instance's probe points to. A launcher has none."""
    return ptx.pointers("cubinet_probe_all")[::2]


class _Typed(NamedTuple):
    """A type, and the probe that described it."""

    param: Param
    probe: str


class _Kernel(NamedTuple):
    """What the probes say of one instance."""

    facts: Facts
    params: list[_Typed]
    variables: dict[str, tuple[_Typed, list[int]]]  # each global's element, and its array bounds


class Probed:
    """The answers that are in the PTX, which all its targets share.

    `symbols` has each instance's kernel, or each launcher's entry point.
    """

    def __init__(self, job: Job, ptx: Ptx, symbols: Sequence[str], linked: Sequence[Ptx] = ()) -> None:
        self.symbols, self._ptx = symbols, ptx
        self._declarations = functools.cache(functools.partial(find_declarations, job.snapshot.contents().values()))
        pointers = ptx.pointers("cubinet_probe_all")
        self._lists = pointers[1::2] if len(pointers) > len(job.instances) else pointers  # of each one's parameters
        if not len(self._lists) == len(symbols) == len(job.instances):
            raise Rejected(f"{job.instances[0].expression} is not the address of a function")
        self._type = functools.cache(lambda probe: _param(ptx.data(probe)))
        self._signatures: dict[tuple[str, ...], list[_Typed]] = {}
        self._questions: dict[str, Question] = {}  # by the probe that describes a type
        self._layouts: dict[str, Param] = {}
        self._kernels: list[_Kernel] = []
        for index, (instance, symbol) in enumerate(zip(job.instances, symbols, strict=True)):
            if instance.launcher:
                name = bare_name(instance.expression)
                if are_kernels(self._declarations(name, True)) and ptx.has_kernel_named(name):
                    raise Rejected(f"{instance.expression} is a kernel; list it under 'kernels'", index)
            elif not any(module.is_kernel(symbol) for module in (ptx, *linked)):
                raise Rejected(
                    f"{instance.expression} is not a kernel: the source defines no such __global__ function", index
                )
            facts = Facts(symbol, (), self._constants(index, instance), self._globals(index, instance))
            self._kernels.append(_Kernel(facts, self._params(index, instance), self._variables(index, instance)))
        spellings = (_spelling(ptx.data(f"cubinet_probe_t{number}")) for number in itertools.count())
        self.dtypes = {
            value: dtype_of_type(text) or "" for value, text in zip(named_types(job.instances), spellings, strict=False)
        }

    def learn_layouts(self, compile_for_debug: Callable[[list[Question]], str]) -> str:
        """Has the PTX of a second unit made, if any type is a struct. Returns a warning if that fails.

        Plain nvcc has no need of that unit, so nothing about it may fail the build.
        """
        if not self._questions:
            return ""
        try:
            with debug.phase(f"layouts, {len(self._questions)} structs"):
                found = read_layouts(compile_for_debug(list(self._questions.values())), len(self._questions))
        except (Rejected, BadLayout) as error:
            reason = error.log if isinstance(error, Rejected) else error
            cause = next((line for line in str(reason).splitlines() if "error" in line), str(reason).strip())
            return (
                f"cubinet: warning: these kernels' structs take only bytes, since their layouts are unknown: {cause}\n"
            )
        self._layouts = dict(zip(self._questions, found, strict=True))
        return ""

    def _described(self, probe: str) -> list[str]:
        return [name for items in self._ptx.pointers(probe) for name in self._ptx.pointers(items)]

    def _typed(self, name: str | None, probe: str, question: Question) -> _Typed:
        if _needs_layout(param := self._type(probe)._replace(name=name)):
            self._questions.setdefault(probe, question)
        return _Typed(param, probe)

    def _laid_out(self, typed: _Typed) -> Param:
        param, layout = typed.param, self._layouts.get(typed.probe)
        return layout._replace(name=param.name, type=param.type) if layout and layout.size == param.size else param

    def _params(self, index: int, instance: Instance) -> list[_Typed]:
        function = bare_name(instance.expression)
        if (signature := (function, self._lists[index])) not in self._signatures:
            types = self._ptx.pointers(self._lists[index])
            names = agreed_names(self._declarations(function, instance.launcher), len(types) - instance.launcher)
            questions = (Question(index, position, False) for position in range(len(types)))
            self._signatures[signature] = list(map(self._typed, names, types, questions))
            if instance.launcher:  # the last type is its result, which has no layout to ask for
                self._signatures[signature].append(_Typed(self._type(types[-1]), types[-1]))
        return self._signatures[signature]

    def _variables(self, index: int, instance: Instance) -> dict[str, tuple[_Typed, list[int]]]:
        found = {}
        for at, name in enumerate(instance.globals):
            address, element = self._described(f"cubinet_probe_v{index}_{at}")
            typed, pointer = self._typed(None, element, Question(index, at, True)), self._type(address)
            bounds = re.search(r"\(\*\)((?:\[\d+\])+)", pointer.type)
            lengths = [int(length) for length in re.findall(r"\d+", bounds[1] if bounds else "")]
            if pointer.pointee and pointer.pointee.size == math.prod(lengths) * typed.param.size > 0:
                found[name] = typed, lengths
        return found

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

    def part(self, arch: Arch, least_driver: int, assembled: Assembled, host: HostObject | None = None) -> EncodedImage:
        """The image for one target, with that target's offsets and resource use. Launchers need their `host` code."""
        sections = None if assembled.cubin is None else cubin.sections(assembled.cubin)
        usage = _usage(assembled.report)

        def resources(symbol: str) -> dict[str, int]:
            if sections is not None and symbol not in usage:
                raise CompileError(f"the compiler's outputs disagree about {symbol}")
            return {} if sections is None else usage[symbol] | {"code": len(sections.get(f".text.{symbol}", b""))}

        slots = []
        for index, (facts, typed, variables) in enumerate(self._kernels):
            params, symbol = list(map(self._laid_out, typed)), facts.symbol
            if host:
                result, kernels = params.pop(), {one: resources(one) for one in sorted(host.kernels[index])}
                facts = facts._replace(
                    launcher=LauncherFacts(index, None if result.type == "void" else result, kernels)
                )
                used = list(kernels.values())
            else:
                offsets = self._ptx.offsets(symbol) if sections is None else cubin.offsets(sections, symbol)
                if len(offsets) != len(params):
                    raise CompileError(f"the compiler's outputs disagree about {symbol}")
                params = [param._replace(offset=offset) for param, offset in zip(params, offsets, strict=True)]
                used = [resources(symbol)]
            types = {name: array_of(self._laid_out(one), lengths) for name, (one, lengths) in variables.items()}
            most = {name: max((one[name] for one in used if one), default=None) for name in RESOURCES}
            slots.append(facts._replace(params=tuple(params), variables=types, **most))  # type: ignore[arg-type]
        code = assembled.fatbin, host.data if host else b""
        return EncodedImage(encode_table(arch, least_driver, *code, slots), *code)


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
    for symbol, figures in re.findall(r"nvlink info\s*: Function properties for '(.*)':\n(.*)", report):
        linked = {name: re.search(pattern, figures) for name, pattern in _LINKED_RESOURCES.items()}
        usage.get(symbol, {}).update({name: int(match[1]) for name, match in linked.items() if match})
    return usage


def _param(description: bytes) -> Param:
    """A type as `probes.h` describes it. Of the library types, only those that are one number get their kind here."""
    sort, size, _, target_sort, target_size, target_align, const = struct.unpack_from("<7I", description)
    text = _spelling(description[32:])
    if SORTS[sort] in ("pointer", "reference"):
        kind = _kind(target_sort, target_size, pointee_spelling(text), True)
        return Param(None, text, size, None, SORTS[sort], Pointee(kind, target_size, target_align, bool(const)))
    kind = _kind(sort, size, text, False)
    return Param(None, text, size, None, kind if kind in SCALAR_CODES else "struct")


def _spelling(pretty_function: bytes) -> str:
    return plain_spelling(
        pretty_function.rstrip(b"\0").decode("utf-8", "replace").partition(" = ")[2].removesuffix("]")
    )


def _kind(sort: int, size: int, text: str, in_array: bool) -> str:
    kind = SORTS[sort]
    if kind in ("int", "uint", "float"):
        return f"{kind}{size * 8}"
    known = library_type(text) if kind == "struct" else None
    return known.dtype if known and not known.raw and (in_array or known.kind == known.dtype) else kind


def _needs_layout(param: Param) -> bool:
    return param.kind == "struct" and param.type != "void" and recognised(param).kind == "struct"
