"""`Rejected`: a compiler's complaint about the code, and which instances it points to.

A compile can take minutes, so all that can be learnt is read from its one log. Each error there is one of these:

    an instance's     it is on that instance's generated line, or in a template or a kernel that the instance names
    the source's      it is in no template, so no instance can compile
    some instance's   it is in a template or in generated code, but the log does not tell whose
    perhaps a clash   two instances may declare one thing in two ways, or be too large together
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from ..base import regex
from ..cxx import bare_name, demangled
from .diagnostics import Message, errors_in
from .instances import Instance
from .probes.unit import UNIT, instances_on

_Output = TypeVar("_Output")

_UNIT_LINE = regex.lazy(rf"{UNIT}[(:](\d+)[):]|at line (\d+) of \S*{UNIT}")  # in the words of nvcc or g++
_LINE_IN_SAME_FILE = regex.lazy(r"(?m) at line (\d+)$")
_IN_A_TEMPLATE = regex.lazy(r'detected during|required from|requested here|in device code|function\("[^"]*<|\b_Z\w+')
# The front end's code generator gives no place, or only a line, and never the instance that it was working on.
_FROM_CODE_GENERATOR = regex.lazy(r"(?i)(<\w+>: |llvm |nvvm )?error *:|.*: error: asm operand modifier")
# The front end's names for what it could not make sense of, or a generated declaration that it skipped after an error.
_FOLLOWS_ANOTHER = regex.lazy(r'<error[->]|identifier "cubinet_f\d+" is undefined')

# Instances affect each other only through what they declare, and through the limits of a whole module.
_DECLARED_TWICE = regex.lazy(
    r"declaration is incompatible|already (been (defined|declared)|has a body)|redefinition|redeclar"
    r"|conflicting declaration|conflicts with|[Ii]nternal (compiler )?error"
)
_BACK_END = regex.lazy(r"(ptxas|nvlink|fatbinary)\b")
_NO_LIMIT_OF_A_MODULE = regex.lazy(
    r"Entry function '\S+' uses|, in ('\S+'|a device function)$|Unresolved extern|Undefined reference"
)

# The ways in which a message names a function: `instantiation of "void k<T>(T *) [with T=int]"`, `function("k<int> ")`,
# and by its symbol.
_FUNCTION = regex.lazy(r'instantiation of "(.*)"(?P<caller> at line)?|function\("([^"]*)"\)|\b(_Z\w+)')
_SYMBOL = regex.lazy(r"'([\w$]+)'")
_PARAMETER_NAME = regex.lazy(r"^\s*\w+=")
_CAST_OR_SUFFIX = regex.lazy(r"^\s*\([\w ]+\)(?=-?\d)|(?<=\d)[uUlL]+\s*$")  # `(int)3`, `3UL`
_NUMBER = regex.lazy(r"0|-?[1-9]\d*")
_BUILT_IN_TYPES = ("float", "double", "int", "unsignedint", "bool", "char", "short", "long")
# What compilers call some values and types, with no spaces and no leading underscores.
_USUAL_SPELLINGS = {
    "true": "1",
    "false": "0",
    "unsigned": "unsignedint",
    "int8_t": "signedchar",
    "uint8_t": "unsignedchar",
    "int16_t": "short",
    "uint16_t": "unsignedshort",
    "int32_t": "int",
    "uint32_t": "unsignedint",
    "int64_t": "long",
    "uint64_t": "unsignedlong",
    "size_t": "unsignedlong",
}


class Rejected(Exception):
    """The compiler refused the code. Unlike after a signal or an I/O error, a smaller unit may pass."""

    def __init__(
        self,
        log: str,
        instance: int | None = None,
        general: bool = False,
        faults: Mapping[int, str] | None = None,
        is_late: bool = False,
    ) -> None:
        super().__init__(log, instance, general, faults, is_late)
        self.log = log
        self.instance = instance  # the index of the first that the log points to
        self.general = general  # the source itself is wrong, whatever is instantiated
        self.faults = dict(faults or {})  # the instances that are known to fail by themselves, each with its own log
        self.is_late = is_late  # it is ptxas's or a linker's, so the other instances' C++ has no errors

    @classmethod
    def by_front_end(cls, log: str, unit: str, instances: Sequence[Instance]) -> Rejected:
        """Return the rejection for a log of the front end's or the host compiler's, about the text `unit`."""
        errors = errors_in(log)
        errors = [error for error in errors if not _FOLLOWS_ANOTHER.search(error.text)] or errors
        if len(instances) > 1 and _has_sure_error(errors):
            errors = [error for error in errors if not _may_be_a_clash(error)]  # halving may yet cure those

        owners = _Owners(unit, instances)
        suspects = []
        faults: dict[int, str] = {}
        general = False
        for error in errors:
            if error.severity != "error":
                continue
            owned_by = owners.of(error)
            suspects += owned_by
            general = general or not (owned_by or _may_be_one_instances(error))
            if not _may_be_a_clash(error):
                for index in owned_by:
                    faults[index] = faults.get(index, "") + error.text
        remarks = "".join(error.text for error in errors if not error.severity)
        faults = {index: own_errors + remarks for index, own_errors in faults.items()}
        return cls("".join(error.text for error in errors), min(suspects, default=None), general, faults)

    @classmethod
    def of_instances(cls, faults: Mapping[int, str]) -> Rejected:
        """Return the rejection of some instances, each for its own reason."""
        return cls("\n".join(faults.values()), min(faults), faults=faults)

    def traced_to(self, kernel_groups: Sequence[Collection[str]]) -> Rejected:
        """Return a rejection of the back end's with its faults. `kernel_groups` has each instance's kernels."""
        users: dict[str, list[int]] = {}
        for index, symbols in enumerate(kernel_groups):
            for symbol in symbols:
                users.setdefault(symbol, []).append(index)
        suspects = []
        faults: dict[int, str] = {}
        for error in errors_in(self.log):
            owned_by = sorted({index for symbol in _SYMBOL.findall(error.line) for index in users.get(symbol, ())})
            suspects += owned_by
            if not _may_be_a_clash(error):
                for index in owned_by:
                    faults[index] = faults.get(index, "") + error.text
        return Rejected(self.log, min(suspects, default=None), self.general, faults, is_late=True)

    def renumbered(self, numbers: Mapping[int, int]) -> Rejected:
        """Return this rejection in terms of another job. `numbers` has its index for each instance that it shares."""
        faults = {numbers[index]: log for index, log in self.faults.items() if index in numbers}
        instance = None if self.instance is None else numbers.get(self.instance)
        return Rejected(self.log, min(faults, default=instance), self.general, faults, self.is_late)

    @property
    def is_sure(self) -> bool:
        """Whether some instance would fail by itself too, so that halving the unit is of no use."""
        return self.general or bool(self.faults) or _has_sure_error(errors_in(self.log))

    def by_instance(self, count: int) -> dict[int, Rejected]:
        """Return a rejection for each of a job's `count` instances that is known to fail. There may be none."""
        if self.general or count == 1:
            return dict.fromkeys(range(count), self)
        return {index: Rejected.of_instances({index: log}) for index, log in self.faults.items()}

    def unowned_errors(self) -> list[Message]:
        """Return the errors that are none of the `faults`."""
        owned = {error.text.rstrip() for log in self.faults.values() for error in errors_in(log)}
        return [error for error in errors_in(self.log) if error.text.rstrip() not in owned]


def for_each_unit(compile_unit: Callable[[str], _Output], units: Iterable[str]) -> list[_Output]:
    """Return what `compile_unit` makes of each of a job's units. If any is rejected, raise the errors of them all."""
    outputs = []
    rejections = []
    for unit in units:
        try:
            outputs.append(compile_unit(unit))
        except Rejected as error:
            rejections.append(error)
    if not rejections:
        return outputs
    first = rejections[0]  # only the main unit has instances, and it comes first
    log = "".join(error.log.rstrip("\n") + "\n" for error in rejections)
    general = any(error.general for error in rejections)
    raise Rejected(log, first.instance, general, first.faults, all(error.is_late for error in rejections))


def _has_sure_error(errors: Sequence[Message]) -> bool:
    return any(error.severity == "error" and not _may_be_a_clash(error) for error in errors)


def _may_be_one_instances(error: Message) -> bool:
    """Tell whether an error that names no instance might still go away without one of them."""
    is_late = _BACK_END.match(error.line) or _FROM_CODE_GENERATOR.match(error.line)
    return bool(is_late or _IN_A_TEMPLATE.search(error.text))


def _may_be_a_clash(error: Message) -> bool:
    """Tell whether an error might go away if the same instances were in several units."""
    if _BACK_END.match(error.line):
        return not _NO_LIMIT_OF_A_MODULE.search(error.line)
    return bool(_DECLARED_TWICE.search(error.line) and _IN_A_TEMPLATE.search(error.text))


class _Owners:
    """Tells whose an error is, among the instances of one unit."""

    def __init__(self, unit: str, instances: Sequence[Instance]) -> None:
        self._unit = unit
        self._count = len(instances)
        self._arguments: dict[str, dict[int, list[str]]] = {}  # of the templates' instances, by name and index
        for index, instance in enumerate(instances):
            name = bare_name(instance.expression)
            arguments = _arguments_after(f"{name}<", instance.expression)
            if arguments is not None:
                self._arguments.setdefault(name, {})[index] = arguments

    def of(self, error: Message) -> list[int]:
        """Return the instances that an error is known to be about."""
        lines = [direct or instantiated for direct, instantiated in _UNIT_LINE.findall(error.text)]
        if error.line.startswith(UNIT):
            lines += _LINE_IN_SAME_FILE.findall(error.text)
        return instances_on(map(int, lines), self._unit, self._count)[:1] or self._by_name(error)

    def _by_name(self, error: Message) -> list[int]:
        """Return the instances of the outermost function that an error names. For a kernel, a log has no more."""
        functions = list(_FUNCTION.finditer(error.text))
        if not functions:
            return []
        instantiated, caller, called, symbol = functions[-1].groups()
        spelling = instantiated or called or demangled(symbol or "")
        for name, candidates in self._arguments.items():
            arguments = _reported_arguments(name, spelling)
            if arguments is None:
                continue
            same = [index for index, own in candidates.items() if own == arguments[: len(own)]]
            possible = [index for index, own in candidates.items() if not any(map(_differ, own, arguments))]
            if same:
                longest = max(len(candidates[index]) for index in same)  # the others have defaults, which may differ
                return [index for index in same if len(candidates[index]) == longest]
            if len(possible) == 1 and not caller:  # the source's own code may use other arguments
                return possible
        return []


def _reported_arguments(name: str, spelling: str) -> list[str] | None:
    """Return the template arguments in a compiler's spelling of a function, or None if that is not `name`."""
    declaration, has_values, values = spelling.partition("[with ")
    if not has_values:
        return _arguments_after(f"{name}<", spelling)
    if not re.search(rf"\b{re.escape(name)}[<(]", declaration):
        return None
    return [_plain(_PARAMETER_NAME.sub("", value)) for value in _list_items(values)]


def _arguments_after(opening: str, text: str) -> list[str] | None:
    """Return the template arguments that follow a name and its `<` in `text`, or None if it has no such name."""
    match = re.search(rf"\b{re.escape(opening)}", text)
    if not match:
        return None
    return [_plain(item) for item in _list_items(text[match.end() :])]


def _list_items(text: str) -> Iterator[str]:
    """Yield the items of a list, up to its closing bracket. `text` starts after the opening one."""
    depth = 0
    start = 0
    for mark in re.finditer(r"[][<>(),]", text):
        if mark[0] in "[<(":
            depth += 1
        elif depth == 0:
            yield text[start : mark.start()]
            start = mark.end()
            if mark[0] != ",":
                return
        elif mark[0] != ",":
            depth -= 1


def _plain(argument: str) -> str:
    """Return a template argument in a form that is mostly the same in a manifest and in a compiler's message."""
    text = _CAST_OR_SUFFIX.sub("", argument).replace(" ", "").removeprefix("std::").lstrip("_")
    return _USUAL_SPELLINGS.get(text, text)


def _differ(own: str, reported: str) -> bool:
    """Tell whether an instance's argument is surely not the one reported. Any name may be an alias of another."""
    are_numbers = _NUMBER.fullmatch(own) and _NUMBER.fullmatch(reported)
    return own != reported and bool(are_numbers or own in _BUILT_IN_TYPES)
