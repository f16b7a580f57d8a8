"""Finds whether a job's units need device linking. Without it each has a device module of its own, as under plain nvcc.

The answer must be yes wherever linking could change a result, and the same for all the targets of a library.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ....model import Arch
from ...failure import Rejected
from ...nvcc.front_end import write_sources
from ...nvcc.link import undefined
from ...probes.ptx import Ptx, calls_by_pointer
from ...probes.state import is_the_projects, variable_name
from ...toolchain import Workspace
from ..cache import StepCache, StepOutput
from ..job import HostJob
from ..steps import UnitCompiler

_REGISTERED_VARIABLE = re.compile(r"__shadow_var\(([\w$]+),")  # in launch stubs


def needs_linking(work: Workspace, job: HostJob, cache: StepCache, targets: Iterable[Arch]) -> bool:
    """Return whether the units of `job` depend on each other's device code or variables, on any of `targets`."""
    units = write_sources(work, job, job.unit_text())
    plain = UnitCompiler(work, job.apart(), cache)
    relocatable = UnitCompiler(work, job, cache)
    try:
        for virtual in targets:
            outputs = [plain.device_code(unit, virtual).output for unit in units]
            modules = [module_of(output) for output in outputs]
            if any(undefined([module]) for module in modules) or _may_pass_functions(modules):
                return True
            # Without -rdc, nvcc gives a unit its own copy of an extern or weak variable. Only -rdc tells them.
            weak: set[str] = set()
            for unit, output in zip(units, outputs, strict=True):
                variables = _variables(output)
                if variables:
                    linkable = relocatable.device_code(unit, virtual).output
                    own_weak = _names(module_of(linkable).weak_variables())
                    if variables - _variables(linkable) or own_weak & weak:
                        return True
                    weak |= own_weak
    except Rejected:  # as for a launch from device code. Any other fault will be found again
        return True
    return False


def module_of(output: StepOutput) -> Ptx:
    """Return the PTX that the front end gave."""
    return Ptx(output.data.decode("utf-8", "surrogateescape"))


def _may_pass_functions(modules: Sequence[Ptx]) -> bool:
    """Return whether one module could call another's function by pointer, as through an object's virtual table."""
    callers = [module for module in modules if calls_by_pointer(module.text)]
    return any(
        module is not caller and not module.addresses_taken().isdisjoint(module.bodies())
        for caller in callers
        for module in modules
    )


def _variables(output: StepOutput) -> set[str]:
    """Return the project's variables that a unit defines. The stubs also have those that only host code can use."""
    return _names([*module_of(output).initial_values(), *_REGISTERED_VARIABLE.findall(output.stub)])


def _names(symbols: Iterable[str]) -> set[str]:
    """Return the names of the project's variables among `symbols`, which -rdc does not change."""
    return {variable_name(symbol) for symbol in symbols if is_the_projects(symbol)}
