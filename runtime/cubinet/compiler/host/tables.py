"""Writes the table of an image that has launchers. Each has a result and a set of kernels, and no offsets."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping, Sequence

from ...cxx import bare_name
from ...model import HOST, SCALAR_CODES, Effects, Facts, LauncherFacts, Param
from ..failure import Rejected
from ..instances import Instance
from ..probes.assembly import Assembly
from ..probes.ptx import Ptx
from ..probes.tables import ProbedKernels, with_resources
from ..probes.uses import READ_ONLY, Uses
from .job import HostJob, SeparateHostJob
from .library import HostLibrary
from .separate.modules import label_of, place_of, qualified_modules


class ProbedLaunchers(ProbedKernels):
    """The launchers of a unit, and any kernels beside them. `entry_points` has each instance's number in `library`."""

    def __init__(self, job: HostJob, modules: Sequence[Ptx], library: HostLibrary, entry_points: list[int]) -> None:
        self._instances = job.instances
        self._library = library
        self._entry_points = entry_points
        main, *linked = qualified_modules(modules) if isinstance(job, SeparateHostJob) else modules
        # For each kernel, the table of probes has its symbol and the list of its parameters.
        table = iter(main.pointers("cubinet_probe_all"))
        symbols = []
        type_lists = []
        for instance, entry_point in zip(job.instances, entry_points, strict=True):
            symbols.append(f"cubinet_launcher_{entry_point}" if instance.launcher else next(table, ""))
            type_lists.append(None if instance.launcher else next(table, None))
        super().__init__(job, main, symbols, linked, type_lists)
        self.host_code = library.data
        for index, instance in enumerate(job.instances):
            if instance.launcher:
                # As under nvcc, host code may name a kernel that only other targets have.
                self.kernel_groups[index] = frozenset(filter(self._is_kernel, library.kernels[entry_points[index]]))

    @functools.cached_property
    def variable_users(self) -> dict[str, list[int]]:
        """What `Uses.variables` gives, with the uses that host code makes, and the host's own variables."""
        on_device = Uses(self.modules).variables(self.kernel_groups, self.device_variable_users())
        return on_device | self.host_variable_users()

    def device_variable_users(self) -> dict[str, list[int]]:
        """Return, for each device variable that host code refers to, the instances whose host code does."""
        return {name: self._indices(users) for name, users in self._library.device_variables.items()}

    def host_variable_users(self) -> dict[str, list[int]]:
        """Return the instances that use each variable of the host's, under names like those of `Uses.variables`."""
        users: dict[str, list[int]] = {}
        for variable in self._library.host_variables:
            prefix = HOST if variable.is_written else READ_ONLY + HOST
            users.setdefault(prefix + variable.symbol, []).extend(self._indices(variable.users))
        return {name: sorted(set(indices)) for name, indices in users.items() if indices}

    def _indices(self, entry_points: list[int]) -> list[int]:
        wanted = set(entry_points)
        return [index for index, entry_point in enumerate(self._entry_points) if entry_point in wanted]

    def _check_kind(self, index: int, instance: Instance, symbol: str) -> None:
        if not instance.launcher:
            super()._check_kind(index, instance, symbol)
        elif self._names.seems_misfiled(instance) and self._ptx.has_kernel_named(bare_name(instance.expression)):
            raise Rejected(f"{instance.expression} is a kernel; list it under 'kernels'", index)

    def _slot(self, index: int, assembly: Assembly) -> Facts:
        """Return all that is known of an instance. A launcher's signature is the host compiler's."""
        instance = self._instances[index]
        if not instance.launcher:
            return super()._slot(index, assembly)
        entry_point = self._entry_points[index]
        signature = self._library.signatures[entry_point]
        count = len(signature.params)
        names = self._names.parameters(instance, count)
        places = {name: place_of(name) for name in sorted(self.kernel_groups[index])}
        kernels = _resources(places, assembly)
        launcher = LauncherFacts(
            entry_point=entry_point,
            result=signature.result,
            kernels=kernels,
            optional=self._names.optional_count(instance, signature.params, signature.required),
            enumerators=signature.enumerators,
            uses_cuda=entry_point in self._library.cuda_users,
            units={label_of(unit): symbol for unit, symbol in places.values()} if assembly.units else None,
            references=signature.references,
        )
        params = tuple(param._replace(name=name) for param, name in zip(signature.params, names, strict=True))
        effects = self._launcher_effects(index, params)
        facts = self._facts(index)._replace(params=params, launcher=launcher, effects=effects)
        return with_resources(facts, greatest_resources(kernels))

    def _launcher_effects(self, index: int, params: tuple[Param, ...]) -> Effects:
        """Return the effects of a launcher's host code, with those of each kernel that it can launch."""
        on_device = self._device_effects.of_launches(self.kernel_groups[index])
        on_host = self._library.calls[self._entry_points[index]]
        calls = tuple(sorted({*on_device.calls, *on_host.with_effects}))
        effects = on_device._replace(calls=calls, uncapturable=on_host.uncapturable)
        # Host code that can get no writable memory, and yet gives a kernel some, has cast const away.
        can_get_memory = on_host.with_effects or on_host.uncapturable or any(map(_may_lead_to_writable, params))
        if not can_get_memory and self._device_effects.write_through_parameters(self.kernel_groups[index]):
            return effects._replace(writes_const=any(param.pointee and param.pointee.const for param in params))
        return effects


def _may_lead_to_writable(param: Param) -> bool:
    """Return whether a launcher's parameter is, or could hold, a pointer to memory that is not const."""
    if param.pointee:
        is_stream = param.type == "CUstream_st*"
        return not is_stream and (not param.pointee.const or param.pointee.kind in ("struct", "pointer"))
    return param.kind not in SCALAR_CODES


def _resources(places: Mapping[str, tuple[int, str]], assembly: Assembly) -> dict[str, dict[str, int]]:
    """Return the figures of the kernels at these `places`. A symbol stays qualified only where two units have it."""
    units = assembly.units or [assembly]
    counts = collections.Counter(symbol for _, symbol in places.values())
    return {
        name if counts[symbol] > 1 else symbol: units[unit].resources(symbol) for name, (unit, symbol) in places.items()
    }


def greatest_resources(kernels: Mapping[str, Mapping[str, int]]) -> dict[str, int]:
    """Return the most of each resource that any of these kernels uses."""
    greatest: dict[str, int] = {}
    for figures in kernels.values():
        for name, figure in figures.items():
            greatest[name] = max(figure, greatest.get(name, 0))
    return greatest
