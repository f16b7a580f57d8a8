"""Writes an image's table from what the compiler gave: the probes in the PTX, the layouts, and the assembly."""

from __future__ import annotations

import functools
import math
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...base import debug
from ...cxx import Identifiers, bare_name
from ...model import Arch, EncodedImage, Facts, Param, array_of, dtype_of_type, encode_table
from ..failure import Rejected
from ..instances import Instance
from ..job import Job
from .assembly import Assembled, Assembly
from .descriptions import described_type, needs_layout, spelled_type, with_layout
from .dwarf import BadLayout, DebugEntries, Die
from .effects import DeviceEffects
from .layouts import read_layouts
from .names import SourceNames
from .ptx import Ptx
from .state import with_state
from .unit import LayoutQuestion, named_types
from .uses import Uses

if TYPE_CHECKING:
    from .device_c.answers import DeviceC

_ARRAY_BOUNDS = re.compile(r"\(\*\)((?:\[\d+\])+)")  # `[2][3]` in `float (*)[2][3]`


class _Described(NamedTuple):
    """A type, and the probe that described it, by which its layout is found later."""

    param: Param
    probe: str


class _Variable(NamedTuple):
    """The type of a global."""

    element: _Described
    lengths: list[int]  # empty unless it is an array


class _Answers(NamedTuple):
    """What the probes say of one instance."""

    symbol: str
    params: list[_Described]
    constants: dict[str, int]
    globals: dict[str, str]  # each one's symbol
    variables: dict[str, _Variable]


class ProbedKernels:
    """What a unit's PTX says about its kernels, which holds for all the targets that are made from that PTX."""

    host_code = b""  # that goes in the image beside the kernels

    def __init__(
        self,
        job: Job,
        ptx: Ptx,
        symbols: Sequence[str],
        linked: Sequence[Ptx] = (),
        type_lists: Sequence[str | None] | None = None,
    ) -> None:
        """`symbols` has each instance's kernel, which may be defined in a module that is `linked`.

        `type_lists` has the probe that lists each one's parameters, where the table of probes is not all kernels.
        """
        self.kernel_groups = [frozenset([symbol]) for symbol in symbols]  # what the image needs for each instance
        self._ptx = ptx
        self._snapshot = job.snapshot
        self.modules = [ptx, *linked]
        self._identifiers = Identifiers(lambda: job.snapshot.contents().values())
        self._names = SourceNames(job.snapshot)
        self._type = functools.cache(lambda probe: described_type(ptx.data(probe)))
        self._signatures: dict[tuple[str, str], list[_Described]] = {}
        self._questions: dict[str, LayoutQuestion] = {}  # by the probe that describes the type
        self._layouts: dict[str, Param] = {}  # likewise
        self._answers = []
        type_lists = type_lists or _type_lists(job, ptx, symbols)
        faults = {}
        for index, instance in enumerate(job.instances):
            try:
                self._check_kind(index, instance, symbols[index])
                self._answers.append(self._read_answers(index, instance, symbols[index], type_lists[index]))
            except Rejected as error:
                faults[index] = error.log
        if faults:
            raise Rejected.of_instances(faults)
        # For each template argument that may name a type: its dtype, or "".
        self.dtypes = {
            value: dtype_of_type(spelled_type(ptx.data(f"cubinet_probe_t{number}"))) or ""
            for number, value in enumerate(named_types(job.instances))
        }

    @functools.cached_property
    def variable_users(self) -> dict[str, list[int]]:
        """The instances that use each variable, as `Uses.variables` gives them."""
        return Uses(self.modules).variables(self.kernel_groups, {})

    def image(self, arch: Arch, least_driver: int, assembled: Assembled) -> EncodedImage:
        """Return the image for one target, with that target's offsets and resource use in its table."""
        assembly = Assembly(self._ptx, assembled)
        slots = [self._slot(index, assembly) for index in range(len(self._answers))]
        slots = with_state(slots, self.variable_users, self._snapshot)
        table = encode_table(arch, least_driver, assembled.fatbin, self.host_code, slots)
        return EncodedImage(table, assembled.fatbin, self.host_code)

    def _slot(self, index: int, assembly: Assembly) -> Facts:
        """Return all that is known of an instance, for one target."""
        facts = self._facts(index)
        offsets = assembly.offsets(facts.symbol, len(facts.params))
        params = [param._replace(offset=offset) for param, offset in zip(facts.params, offsets, strict=True)]
        effects = self._device_effects.of_kernel(facts.symbol, facts.params)
        return with_resources(facts._replace(params=tuple(params), effects=effects), assembly.resources(facts.symbol))

    @functools.cached_property
    def _device_effects(self) -> DeviceEffects:
        return DeviceEffects(self.modules)

    def _is_kernel(self, symbol: str) -> bool:
        return any(module.is_kernel(symbol) for module in self.modules)

    def _check_kind(self, index: int, instance: Instance, symbol: str) -> None:
        """Raise `Rejected` if an instance is not the kind of function that the manifest lists it as."""
        if not self._is_kernel(symbol):
            message = f"{instance.expression} is not a kernel: the source defines no such __global__ function"
            raise Rejected(message, index)

    def learn_layouts(
        self,
        compile_for_debug: Callable[[list[LayoutQuestion]], str],
        read_device_c: Callable[[], DeviceC | None] = lambda: None,
    ) -> str:
        """Find the members of any structs. Return a warning if that fails, else "".

        Most are in the C that the front end wrote. The rest take the PTX of a second unit. Plain nvcc has no need of
        that unit, so nothing about it may fail the build.
        """
        if not self._questions:
            return ""
        with debug.phase(f"layouts, {len(self._questions)} structs"):
            device_c = read_device_c()
            if device_c:
                self._learn_from_c(device_c)
            try:
                self._learn_from_debug_information(compile_for_debug, device_c)
            except Rejected as error:
                return _layouts_warning(error.log)
            except BadLayout as error:
                return _layouts_warning(str(error))
        return ""

    def _learn_from_c(self, device_c: DeviceC) -> None:
        """Answer the questions that the C settles."""
        for probe, question in self._questions.items():
            layout = device_c.layout(question, self._ptx.data(probe))
            if layout:
                self._layouts[probe] = layout

    def _learn_from_debug_information(
        self, compile_for_debug: Callable[[list[LayoutQuestion]], str], device_c: DeviceC | None
    ) -> None:
        """Answer the questions that are still open."""
        probes = [probe for probe in self._questions if probe not in self._layouts]
        if not probes:
            return
        questions = [self._questions[probe] for probe in probes]

        def rename(number: int, dwarf: DebugEntries, holder: Die) -> None:
            if device_c:
                device_c.lend_names(questions[number], dwarf, holder)

        layouts = read_layouts(Ptx(compile_for_debug(questions)), len(questions), self._identifiers, rename)
        self._layouts.update(zip(probes, layouts, strict=True))

    def _facts(self, index: int) -> Facts:
        """Return all that is known of an instance before it is assembled."""
        answers = self._answers[index]
        params = tuple(map(self._with_layout, answers.params))
        variables = {
            name: array_of(self._with_layout(variable.element), variable.lengths)
            for name, variable in answers.variables.items()
        }
        return Facts(answers.symbol, params, answers.constants, answers.globals, variables)

    def _with_layout(self, described: _Described) -> Param:
        """Return a type with its members, if they are known and its two sizes agree."""
        return with_layout(described.param, self._layouts.get(described.probe))

    def _read_answers(self, index: int, instance: Instance, symbol: str, type_list: str | None) -> _Answers:
        """Read the probes of one instance."""
        constants = self._read_constants(index, instance)
        symbols = self._read_global_symbols(index, instance)
        params = self._read_params(index, instance, symbol, type_list) if type_list else []
        return _Answers(symbol, params, constants, symbols, self._read_variables(index, instance, symbols))

    def _read_type(self, name: str | None, probe: str, question: LayoutQuestion) -> _Described:
        """Read the type that `probe` describes. If it is a struct, keep the `question` that asks for its layout."""
        param = self._type(probe)._replace(name=name)
        if needs_layout(param):
            self._questions.setdefault(probe, question)
        return _Described(param, probe)

    def _read_params(self, index: int, instance: Instance, symbol: str, type_list: str) -> list[_Described]:
        """Read an instance's parameters. Most variants of a template have the same ones as some other variant."""
        signature = (bare_name(instance.expression), type_list)
        if signature not in self._signatures:
            probes = self._ptx.pointers(type_list)
            names = self._names.parameters(instance, len(probes))
            params = []
            for position, probe in enumerate(probes):
                question = LayoutQuestion(index, position, is_global=False, symbol=symbol)
                params.append(self._read_type(names[position], probe, question))
            self._signatures[signature] = params
        return self._signatures[signature]

    def _read_variables(self, index: int, instance: Instance, symbols: dict[str, str]) -> dict[str, _Variable]:
        """Read the types of an instance's globals. One whose size does not add up is left without a type."""
        variables = {}
        for position, name in enumerate(instance.globals):
            [type_list] = self._ptx.pointers(f"cubinet_probe_v{index}_{position}")
            address_probe, element_probe = self._ptx.pointers(type_list)
            address = self._type(address_probe)
            question = LayoutQuestion(index, position, is_global=True, symbol=symbols[name])
            element = self._read_type(None, element_probe, question)
            lengths = _array_lengths(address.type)
            size = math.prod(lengths) * element.param.size
            if size > 0 and address.pointee and address.pointee.size == size:
                variables[name] = _Variable(element, lengths)
        return variables

    def _read_constants(self, index: int, instance: Instance) -> dict[str, int]:
        """Read an instance's constants. Each is stored as its 64 bits, and whether it is negative."""
        if not instance.constants:
            return {}
        stored = struct.iter_unpack("<QQ", self._ptx.data(f"cubinet_probe_c{index}"))
        constants = {}
        for (name, _), (bits, is_negative) in zip(instance.constants, stored, strict=True):
            constants[name] = bits - 2**64 if is_negative else bits
        return constants

    def _read_global_symbols(self, index: int, instance: Instance) -> dict[str, str]:
        """Read the symbol of each of an instance's globals."""
        symbols = {}
        for position, name in enumerate(instance.globals):
            symbol = self._ptx.stored_variable(f"cubinet_probe_g{index}_{position}")
            if not symbol:
                raise Rejected(f"{name} is not a __constant__ or __device__ variable", index)
            symbols[name] = symbol
        return symbols


def kernel_symbols(ptx: Ptx) -> list[str]:
    """Return the symbol of each instance's kernel, from a unit whose table points to them."""
    return ptx.pointers("cubinet_probe_all")[::2]


def _type_lists(job: Job, ptx: Ptx, symbols: Sequence[str]) -> list[str]:
    """Return, for each instance, the probe that lists the types of its parameters."""
    lists = ptx.pointers("cubinet_probe_all")
    if len(lists) > len(job.instances):  # each follows a pointer to its kernel
        lists = lists[1::2]
    if not len(lists) == len(symbols) == len(job.instances):
        raise Rejected(f"{job.instances[0].expression} is not the address of a function")
    return lists


def with_resources(facts: Facts, figures: Mapping[str, int]) -> Facts:
    """Return `facts` with these figures of resource use."""
    return facts._replace(
        registers=figures.get("registers"),
        spills=figures.get("spills"),
        stack=figures.get("stack"),
        shared=figures.get("shared"),
        code=figures.get("code"),
    )


def _array_lengths(pointer_type: str) -> list[int]:
    """Return `[2, 3]` for `float (*)[2][3]`, and nothing for a pointer to what is no array."""
    bounds = _ARRAY_BOUNDS.search(pointer_type)
    if not bounds:
        return []
    return [int(length) for length in re.findall(r"\d+", bounds[1])]


def _layouts_warning(log: str) -> str:
    errors = [line for line in log.splitlines() if "error" in line]
    cause = errors[0] if errors else log.strip()
    return f"cubinet: warning: these kernels' structs take only bytes, since their layouts are unknown: {cause}\n"
