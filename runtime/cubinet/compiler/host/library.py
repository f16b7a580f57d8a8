"""Builds a host library: one shared object for all of a job's targets, linked from one or more units.

It holds no device code. It finds its kernels by name, in the module of whichever target suits the GPU. So a variable in
host code has one copy in a process, on however many kinds of GPU the library is used. `drivers/host.py` loads it.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ...base import debug, record_key
from ...model import Arch
from ...store import SystemHeaders
from ..failure import Rejected, for_each_unit
from ..nvcc.audit import audit
from ..nvcc.front_end import write_sources
from ..toolchain import Runner, Toolchain, Workspace
from .cache import StepCache
from .effects import HostCalls, judge_calls
from .job import HostJob, SeparateHostJob
from .link import link_library
from .runtime_object import runtime_object, write_runtime
from .separate.modules import label_of
from .separate.needs import needs_linking
from .signatures import HostSignature, read_signatures
from .steps import CompiledUnit, UnitCompiler
from .variables import HostVariable, host_variables


class HostLibrary(NamedTuple):
    """The shared object, and what its build found. Entry points are numbered as the instances of the whole job."""

    data: bytes
    key: str  # it covers all that decides the rest, but for the warnings
    signatures: dict[int, HostSignature]  # by entry point
    kernels: dict[int, frozenset[str]]  # for each entry point, the PTX's names of the kernels that it can reach
    cuda_users: frozenset[int]  # the entry points that can reach any call of CUDA's
    device_variables: dict[str, list[int]]  # for each that host code refers to, the entry points that do
    host_variables: list[HostVariable]
    calls: dict[int, HostCalls]  # by entry point
    system_headers: SystemHeaders
    warnings: str


class HostLibraries:
    """Builds each library once for one build, however many of its targets ask, and on however many threads."""

    def __init__(self, toolchain: Toolchain, cache: StepCache) -> None:
        self.cache = cache
        self._toolchain = toolchain
        self._locks: dict[tuple[object, ...], threading.Lock] = {}
        self._outcomes: dict[tuple[object, ...], HostLibrary | Rejected] = {}
        self._is_apart: dict[tuple[object, ...], bool] = {}

    def arrange(self, job: HostJob, virtual: Arch, runner: Runner) -> HostJob:
        """Return `job`, or its form with no device linking if its units do without that on every target."""
        if not job.may_be_apart:
            return job
        whole = job.whole(virtual)
        identity = (job.snapshot.digest, *whole[1:])
        # Each target looks at its own code first, so that the front ends still run side by side.
        if identity not in self._is_apart and self._needs_linking(whole, [virtual], runner):
            return job
        with self._locks.setdefault(identity, threading.Lock()):
            if identity not in self._is_apart:
                self._is_apart[identity] = self._does_without_linking(whole, virtual, runner)
        return job.apart() if self._is_apart[identity] else job

    def _does_without_linking(self, whole: HostJob, checked: Arch, runner: Runner) -> bool:
        assert whole.library
        if self._needs_linking(whole, [target for target in whole.library.targets if target != checked], runner):
            return False
        # Without -rdc, CUDA 13 lets no unit launch a kernel template that only another instantiates.
        return self._builds(whole.apart(), runner) or not self._builds(whole, runner)

    def _needs_linking(self, whole: HostJob, targets: list[Arch], runner: Runner) -> bool:
        with self._toolchain.workspace() as folder, debug.phase("what the units need of each other"):
            return needs_linking(Workspace(self._toolchain, runner, Path(folder)), whole, self.cache, targets)

    def _builds(self, whole: HostJob, runner: Runner) -> bool:
        try:
            self.get(whole, runner)
        except Rejected:
            return False
        return True

    def get(self, job: HostJob, runner: Runner, stubs: Mapping[str, str] | None = None) -> HostLibrary:
        """Return the library of a whole job, or raise `Rejected`. `stubs` has each unit's, if the caller has them."""
        identity = (type(job), job.snapshot.digest, *job[1:])
        with self._locks.setdefault(identity, threading.Lock()):
            if identity not in self._outcomes:
                try:
                    with self._toolchain.workspace() as folder, debug.phase("host code"):
                        work = Workspace(self._toolchain, runner, Path(folder))
                        self._outcomes[identity] = _build(work, job, self.cache, stubs)
                except Rejected as error:
                    self._outcomes[identity] = error
        outcome = self._outcomes[identity]
        if isinstance(outcome, Rejected):
            raise outcome
        return outcome


def _build(work: Workspace, job: HostJob, cache: StepCache, stubs: Mapping[str, str] | None) -> HostLibrary:
    """Compile each unit's host code, link it all with cubinet's runtime, and read what the launchers need."""
    assert job.library
    units = _compile_units(work, job, job.library.lead, cache, stubs)
    runtime = runtime_object(work, cache)
    main_object = units[0].output.data
    linked = link_library(work, [unit.output.data for unit in units], runtime.data)

    entry_points = [index for index, instance in enumerate(job.instances) if instance.launcher]
    signatures, layout_warnings = read_signatures(main_object, entry_points)
    preprocessed = audit(work, job.snapshot, [unit.depfile for unit in units])
    later_steps = [runtime.system_headers, *(unit.output.system_headers for unit in units)]
    return HostLibrary(
        data=linked.data,
        key=record_key("host library 1", [("unit", unit.key) for unit in units]),
        signatures=signatures,
        kernels=linked.reach.kernels(),
        cuda_users=linked.reach.cuda_users(),
        device_variables=linked.reach.device_variables(),
        host_variables=host_variables(work, linked, main_object, units[0].preprocessed),
        calls={
            entry_point: judge_calls(symbols, linked.reach.driver_functions_named(entry_point))
            for entry_point, symbols in linked.reach.undefined_symbols().items()
        },
        system_headers=SystemHeaders.merged([preprocessed, *later_steps]),
        warnings="".join(unit.warnings for unit in units) + linked.warnings + layout_warnings,
    )


def _compile_units(
    work: Workspace, job: HostJob, lead: Arch, cache: StepCache, stubs: Mapping[str, str] | None
) -> list[CompiledUnit]:
    """Compile the host code of each unit, the main one first, with the launch stubs of the target `lead`."""
    write_runtime(work)
    compiler = UnitCompiler(work, job, cache)
    cuda_units = write_sources(work, job, job.unit_text())
    plain_units = {f"cubinet_linked_host{index}.cpp": file for index, file in enumerate(job.host_files)}

    def compile_unit(unit: str) -> CompiledUnit:
        if unit in plain_units:
            work.write(unit, f'#include "{plain_units[unit]}"\n')
            return compiler.plain_host_code(unit, lead)
        stub = stubs[unit] if stubs else compiler.device_code(unit, lead).output.stub
        if isinstance(job, SeparateHostJob):
            stub = f'#define cubinet_unit "{label_of(cuda_units.index(unit))}"\n{stub}'
        return compiler.host_code(unit, lead, stub)

    return for_each_unit(compile_unit, [*cuda_units, *plain_units])
