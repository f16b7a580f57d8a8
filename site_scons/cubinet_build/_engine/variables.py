"""Finds the variants that share a variable, and which of them a plan has split, so that each set can have one home."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cubinet.base import CompileError, abbreviate
from cubinet.compiler import Shard, states_of
from cubinet.model import FIXED, HOST, Arch, Scope, Variant, connected

from .._manifest import Plan


class UnitOfImage(NamedTuple):
    """A shard as it was compiled for one target."""

    shard: Shard
    arch: Arch
    sizes: list[int]  # the number of instances in each of its parts
    variables: Mapping[str, Sequence[int]]  # as in `CompiledShard`


class _Place(NamedTuple):
    """A module that has a variant's code."""

    shard: Shard
    arch: Arch
    instances: range  # those of the shard that are in it


class _Variable(NamedTuple):
    """A variable, by the name that it has in every unit."""

    scope: Scope
    name: str


class Homes:
    """What a build has learnt of who shares variables. That only grows, so planning again comes to an end.

    `keys` has, for each home, the keys of its variants. It follows from the images alone, wherever they came from.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._variants: dict[str, Variant] = {}  # those that use any variable, by key
        self._users: dict[_Variable, set[str]] = {}
        self._changing: set[_Variable] = set()  # those that code writes, or that are listed under `globals`
        self.keys: list[frozenset[str]] = []

    def learn(self, units: Iterable[UnitOfImage]) -> bool:
        """Note the uses of variables in all the images of a plan. Return whether the plan must be made again.

        Raise `CompileError` if the compiler could not take a home as one unit.
        """
        places: dict[str, set[_Place]] = {}  # by variant key
        for unit in units:
            for variant, place, state in _uses_in(unit):
                places.setdefault(variant.key, set()).add(place)
                self._note(variant, state)
        self._check_whole(places)

        on_host = set().union(*(self._users[each] for each in self._changing if each.name.startswith(HOST)))
        sharing = connected(self._users[variable] for variable in self._changing)
        sharing = [keys for keys in sharing if len(keys) > 1 or keys & on_host]
        homes = set(self.keys)
        split = [keys for keys in sharing if keys not in homes and self._is_split(keys, places, bool(keys & on_host))]
        if not split:
            return False
        # A new home moves the other variants of its scope too, so all that share anything there get one.
        scopes = {self._scope(keys) for keys in (*split, *homes)}
        self.keys = [keys for keys in sharing if self._scope(keys) in scopes]
        return True

    def entries_with_variables(self) -> set[str]:
        """Return the names of the entries that use any variable."""
        return {variant.entry.name for variant in self._variants.values()}

    def _note(self, variant: Variant, state: Mapping[str, str]) -> None:
        if not state:
            return
        self._variants[variant.key] = variant
        scope = variant.scope
        for name, use in state.items():
            variable = _Variable(scope, name)
            self._users.setdefault(variable, set()).add(variant.key)
            if use != FIXED:
                self._changing.add(variable)

    def _scope(self, keys: frozenset[str]) -> Scope:
        return self._variants[next(iter(keys))].scope

    def _is_split(self, keys: frozenset[str], places: Mapping[str, set[_Place]], has_host_state: bool) -> bool:
        """Return whether these variants could run from different modules, or from different host libraries."""
        if len({frozenset(self._variants[key].archs) for key in keys}) > 1:
            return True
        first, *others = [places.get(key, set()) for key in keys]
        if any(other != first for other in others):
            return True
        return has_host_state and len({(place.shard, place.instances) for place in first}) > 1

    def _check_whole(self, places: Mapping[str, set[_Place]]) -> None:
        """Raise `CompileError` if a variable that has a home is in two parts of an image."""
        home_of = {key: home for home in self.keys for key in home}
        for variable in sorted(self._changing):
            users = self._users[variable]
            if not users <= home_of.get(min(users), frozenset()):
                continue
            modules = {place for key in users for place in places.get(key, ())}
            if len(modules) > len({place.arch for place in modules}):
                variants = sorted((self._variants[key] for key in users), key=str)
                raise CompileError(
                    f"{self._plan.place(variants[0])}: {abbreviate(variants)} share the variable "
                    f"{variable.name.removeprefix(HOST)}, so they must be compiled together, but the compiler takes "
                    "them only apart; remove what clashes, or pass a pointer in place of the variable"
                )


def _uses_in(unit: UnitOfImage) -> Iterator[tuple[Variant, _Place, dict[str, str]]]:
    """Yield each variant of an image, with its module and its state."""
    shard = unit.shard
    states = states_of(unit.variables, len(shard.variants), shard.job.snapshot)
    start = 0
    for size in unit.sizes:
        place = _Place(shard, unit.arch, range(start, start + size))
        for index in place.instances:
            for variant in shard.variants[index]:
                yield variant, place, states[index]
        start += size
