"""Finds the variant and the images that a command line names."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from cubinet.base import ArgumentError, KernelNotFound, abbreviate, suggest
from cubinet.cxx import canonical
from cubinet.formats import BundleReader, ListedVariant, Placement, select_placements
from cubinet.model import UNDEFINED, Entry, parse_arch

_LEAST_KEY_DIGITS = 8
_VARIANTS_SHOWN = 12
_NO_VALUE = "null"  # as in a manifest, for a define that is not defined


class Chosen(NamedTuple):
    """What is to be shown."""

    reader: BundleReader
    listed: ListedVariant
    sources: list[ListedVariant]  # if it is an extension

    @property
    def with_device_code(self) -> list[ListedVariant]:
        """The variants that hold its kernels."""
        return [listed for listed in (self.listed, *self.sources) if not listed.variant.entry.is_for_host]


def choose(readers: Sequence[BundleReader], name: str, assignments: Sequence[str]) -> Chosen:
    """Return the variant of the entry `name` with these values. `name` may also be a variant as `list` prints it."""
    found = []
    for reader in readers:
        entry = reader.entry(name)
        if entry:
            found.append((reader, _variant_of(reader, entry, _parse_assignments(entry, assignments))))
    if not found and not assignments:
        found = [(reader, listed) for reader in readers for listed in reader.variants() if _is_called(listed, name)]
    if not found:
        names = [entry.name for reader in readers for entry in reader.entries()]
        where = abbreviate(reader.label for reader in readers)
        raise KernelNotFound(f"there is no entry '{name}' in {where}; {suggest(name, names)}")
    if len(found) > 1:
        choices = [f"{reader.label} {listed.variant}" for reader, listed in found]
        raise ArgumentError(f"'{name}' is in several places; name one of them:{_as_lines(choices)}")

    [(reader, listed)] = found
    entry = listed.variant.entry
    sources = []
    if entry.extension and not entry.unit:
        parts = [other for other in reader.variants() if other.variant.entry.extension == entry.extension]
        sources = [part for part in parts if part.variant.entry.unit]
    return Chosen(reader, listed, sources)


def for_target(placements: Sequence[Placement], arch: str | None) -> list[Placement]:
    """Return the image for the target `arch`, or else the one that such a GPU would run. None stands for all."""
    if arch is None:
        return list(placements)
    wanted = parse_arch(arch)
    exact = [placement for placement in placements if placement.arch.code == wanted.code]
    if exact:
        return exact
    candidates = [placement for placement in placements if placement.arch.ptx or not wanted.ptx]
    usable, _ = select_placements(candidates, wanted.capability, None)
    return usable[:1]


def no_image(chosen: Chosen, what: str, arch: str | None, advice: str = "") -> KernelNotFound:
    """Return the error for a variant that has no `what` for `arch`."""
    built = {str(placement.arch): None for listed in chosen.with_device_code for placement in listed.placements}
    message = f"{chosen.listed.variant} has no {what}"
    if arch:
        message += f" for {parse_arch(arch)}"
    if built:
        message += f"; it was built for {', '.join(built)}"
    return KernelNotFound(message + advice)


def _is_called(listed: ListedVariant, name: str) -> bool:
    """Tell whether `name` is the variant's label, or the start of its key."""
    is_key = len(name) >= _LEAST_KEY_DIGITS and listed.variant.key.startswith(name)
    return is_key or str(listed.variant) == name


def _parse_assignments(entry: Entry, assignments: Sequence[str]) -> dict[str, str]:
    """Return the values that words such as `T=float` give, as canonical C++ text."""
    given = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise ArgumentError(f"'{assignment}' gives no value; write NAME=VALUE, as in T=float")
        if name not in entry.names:
            raise ArgumentError(f"{entry.name} has no parameter '{name}'; {suggest(name, entry.names)}")
        if name in given:
            raise ArgumentError(f"{name} is given twice")
        is_undefined = name in entry.defines and value in (_NO_VALUE, UNDEFINED)
        given[name] = UNDEFINED if is_undefined else canonical(value)
    return given


def _variant_of(reader: BundleReader, entry: Entry, given: dict[str, str]) -> ListedVariant:
    """Return the variant that a program would get for `given`, or else the only one that has those values."""
    values = {**entry.defaults, **given}
    if values.keys() >= set(entry.names):
        [key] = entry.keys([tuple(values[name] for name in entry.names)])
        listed = reader.variant(key)
        if listed:
            return listed

    variants = [listed for listed in reader.variants() if listed.variant.entry.name == entry.name]
    matching = [listed for listed in variants if given.items() <= entry.params(listed.variant.values).items()]
    if len(matching) == 1:
        return matching[0]
    if matching:
        raise ArgumentError(f"{entry.name} has several such variants; give the values of one:{_as_choices(matching)}")
    if not variants:
        raise KernelNotFound(f"{entry.name} lists no variant, so {reader.label} has nothing prebuilt of it")
    asked = ", ".join(f"{name}={value}" for name, value in given.items())
    raise KernelNotFound(f"{entry.name} has no prebuilt variant with {asked}; it has:{_as_choices(variants)}")


def _as_choices(variants: Sequence[ListedVariant]) -> str:
    """Return a line for each variant, with the words that choose it on a command line."""
    choices = []
    for variant, _ in variants:
        words = []
        for name, value in variant.entry.params(variant.values).items():
            if variant.entry.fixed_defines.get(name) != value:
                words.append(f"{name}={shlex.quote(_NO_VALUE if value == UNDEFINED else value)}")
        choices.append(" ".join(words))
    return _as_lines(choices)


def _as_lines(choices: Sequence[str]) -> str:
    """Return the first few of `choices`, each indented on a new line."""
    lines = list(choices[:_VARIANTS_SHOWN])
    if len(choices) > _VARIANTS_SHOWN:
        lines.append(f"and {len(choices) - _VARIANTS_SHOWN:,} more, which `cubinet list` shows")
    return "".join(f"\n  {line}" for line in lines)
