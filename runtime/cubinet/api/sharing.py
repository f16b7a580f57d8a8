"""What a bundle's tables say of who shares variables: which variants a miss must bring along, and which it cannot.

A JIT's image has its own copy of each variable. That is harmless if all the variable's users come from that image.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..base import KernelNotFound, abbreviate
from ..cxx import demangled
from ..formats import BundleReader, ListedVariant, select_placements
from ..model import (
    FIXED,
    HOST,
    SET,
    UNDEFINED,
    Entry,
    Facts,
    Image,
    Param,
    Scope,
    Variant,
    connected,
    copies_can_differ,
    jit_may_copy,
    row_to_add,
)

_UNIT_MARKS = ("_INTERNAL_", "__nv_static_", "_GLOBAL__N_")  # in a symbol that each unit may spell in its own way


class _Global(NamedTuple):
    """How `set_global` finds a variable in any image."""

    symbol: str
    type: Param | None


class _Variable:
    """A variable, as the listed variants of one scope use it."""

    def __init__(self) -> None:
        self.users: dict[str, ListedVariant] = {}  # by key
        self.uses: set[str] = set()
        self.globals: dict[str, _Global] = {}  # by the names under which it is listed

    @property
    def entries(self) -> set[str]:
        """The names of its users' entries."""
        return {listed.variant.entry.name for listed in self.users.values()}


class Sharing:
    """The variables of the entries that have the same sources and options as `entry`.

    It reads the tables of those that use any variable, unless `entry` is the only one.
    """

    def __init__(self, reader: BundleReader, entry: Entry) -> None:
        self._entries = {
            other.name: other
            for other in reader.entries()
            if other.uses_variables and (other.snapshot, other.options) == (entry.snapshot, entry.options)
        }
        self._variables: dict[Scope, dict[str, _Variable]] = {}
        self._listed: dict[tuple[str, Scope], list[Variant]] = {}  # by the name of their entry
        if self._entries.keys() - {entry.name}:
            for listed in reader.variants():
                if listed.variant.entry.name in self._entries:
                    self._add(reader, listed)
        # Each has the names of entries that share variables, under some of their defines.
        self._circles = connected(
            variable.entries
            for variables in self._variables.values()
            for name, variable in variables.items()
            if _must_be_one(name, variable)
        )

    def _add(self, reader: BundleReader, listed: ListedVariant) -> None:
        variant = listed.variant
        scope = variant.scope
        self._listed.setdefault((variant.entry.name, scope), []).append(variant)
        for placement in listed.placements:
            facts = reader.facts(placement)
            for name, use in (facts.state or {}).items():
                variable = self._variables.setdefault(scope, {}).setdefault(name, _Variable())
                variable.users[variant.key] = listed
                variable.uses.add(use)
                if use == SET:
                    _note_globals(variable, name, facts, variant.entry)

    def home_of(self, variant: Variant, gpu: int) -> list[Variant]:
        """Return the variants that exist on `gpu` and must be compiled with `variant`, itself included, if any must."""
        scope = variant.scope
        home = {}
        for circle in self._circles:
            if variant.entry.name in circle:
                home[variant.key] = variant
                for name in sorted(circle):
                    entry = self._entries[name]
                    if not entry.why_unavailable(gpu):
                        members = self._listed.get((name, scope)) or _plain_variant(entry, scope)
                        home.update((member.key, member) for member in members)
        return list(home.values())

    def adopt_globals(self, variant: Variant, image: Image) -> None:
        """Give `image`, which is not the bundle's, the globals that it reads and that only other entries list."""
        variables = self._variables.get(variant.scope, {})
        for name, use in (image._state or {}).items():
            if use == FIXED and name in variables and variables[name].globals:
                for listed_name, (symbol, of_type) in variables[name].globals.items():
                    image._globals = {listed_name: symbol, **image._globals}
                    if of_type:
                        image._variables = {listed_name: of_type, **image._variables}
                image._state = {**(image._state or {}), name: SET}

    def check(self, variant: Variant, image: Image, gpu: int, driver_version: int | None) -> None:
        """Raise `KernelNotFound` if `image`, which is not the bundle's, would split a variable with one that is."""
        variables = self._variables.get(variant.scope, {})
        for name, use in (image._state or {}).items():
            variable = variables.get(name)
            if not variable or not copies_can_differ({use, *variable.uses}):
                continue
            if jit_may_copy(name, {variant.entry.name, *variable.entries}):
                continue
            prebuilt = {
                key: listed.variant
                for key, listed in variable.users.items()
                if select_placements(listed.placements, gpu, driver_version)[0]
            }
            # A variant that is prebuilt itself is here because the driver refused its image, and so theirs.
            if prebuilt and variant.key not in prebuilt:
                others = abbreviate(sorted(map(str, prebuilt.values())))
                raise KernelNotFound(
                    f"{variant} is not prebuilt for this GPU, and shares the variable {name.removeprefix(HOST)} with "
                    f"{others}, so a JIT would give it a second copy; {row_to_add(variant, image.arch)}"
                )


def _note_globals(variable: _Variable, name: str, facts: Facts, entry: Entry) -> None:
    """Note under which names a function of `entry` has the variable `name` among its globals."""
    for listed_name, symbol in facts.globals.items():
        if any(mark in symbol for mark in _UNIT_MARKS):
            if listed_name not in entry.globals:  # compiled apart, it would not be given the value
                variable.uses.add(FIXED)
        elif demangled(symbol) == name:
            variable.globals[listed_name] = _Global(symbol, facts.variables.get(listed_name))


def _must_be_one(name: str, variable: _Variable) -> bool:
    """Return whether a JIT must keep the users of a variable together."""
    if variable.uses == {FIXED} or jit_may_copy(name, variable.entries):
        return False
    # Copies that only `set_global` writes stay equal, which spares a miss the compile of every variant of a template.
    return copies_can_differ(variable.uses) or all(listed.variant.entry.module for listed in variable.users.values())


def _plain_variant(entry: Entry, scope: Scope) -> list[Variant]:
    """Return the variant in `scope` of an entry that is no template, if it can have one."""
    defines: Mapping[str, str] = dict(scope.defines)
    if entry.template is not None or not defines.keys() <= set(entry.defines):
        return []
    values = tuple(defines.get(name, UNDEFINED) for name in entry.defines)
    [key] = entry.keys([values])
    return [Variant(entry, values, key)]
