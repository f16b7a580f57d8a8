"""`Rejected`: a compiler's complaint about the code, and which instance it points to."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from .instances import Instance
from .probes.unit import UNIT, instances_on

_UNIT_LINE = re.compile(rf"{UNIT}[(:](\d+)[):]|at line (\d+) of \S*{UNIT}")  # in the words of nvcc or g++
_TEMPLATE_ARGUMENTS = re.compile(r'\[with ([^\n]*)\]"')  # as in `instantiation of "void k() [with T=int, N=4]"`
_NAMES_AND_SPACES = re.compile(r"\w+=| ")


class Rejected(Exception):
    """The compiler refused the code. Unlike after a signal or an I/O error, a smaller unit may pass."""

    def __init__(
        self, log: str, instance: int | None = None, general: bool = False, faults: Mapping[int, str] | None = None
    ) -> None:
        super().__init__(log, instance, general, faults)
        self.log = log
        self.instance = instance  # the index of the one that the log points to
        self.general = general  # the source itself is wrong, whatever is instantiated
        self.faults = dict(faults or {})  # the instances that are known to fail by themselves, each with its own log

    @classmethod
    def by_front_end(cls, log: str, unit: str, instances: Sequence[Instance]) -> Rejected:
        """Return the rejection for a log of the front end's, which was compiling the text `unit`."""
        errors = _from_first_error(log)
        line_numbers = [int(direct or instantiated) for direct, instantiated in _UNIT_LINE.findall(errors)]
        suspects = instances_on(line_numbers, unit, len(instances)) + _instances_by_arguments(errors, instances)
        if suspects:
            return cls(log, suspects[0])
        return cls(log, general="detected during" not in errors and "required from" not in errors)


def _from_first_error(log: str) -> str:
    """Return a log without the warnings before its first error, since they may be about any instance."""
    first_error = max(0, log.find(" error"))
    line_start = log.rfind("\n", 0, first_error) + 1
    return log[line_start:]


def _instances_by_arguments(errors: str, instances: Sequence[Instance]) -> list[int]:
    """Return the instances whose template arguments a log gives. For an error in a template's body, it has no more."""
    by_arguments = {}
    for index, instance in enumerate(instances):
        _, _, arguments = instance.expression.partition("<")
        by_arguments[arguments.replace(" ", "")] = index
    mentioned = [_NAMES_AND_SPACES.sub("", arguments) + ">" for arguments in _TEMPLATE_ARGUMENTS.findall(errors)]
    return [by_arguments[arguments] for arguments in mentioned if arguments in by_arguments]
