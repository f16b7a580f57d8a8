"""Finds the files that a source's device code must be linked with, and the settings that serve them all."""

from __future__ import annotations

import re
from typing import NamedTuple

from cubinet.base import abbreviate, show_path
from cubinet.compiler import compile_options
from cubinet.cxx import bare_name

from .inputs.sources import ScanSource
from .inventory import Inventory
from .kernels import KernelDraft

# The options that change what the same source computes.
_CHANGES_RESULTS = re.compile(r"fast.math|ftz|prec-|fmad|default-stream|signed-char")


class Globals(NamedTuple):
    """The variables that a kernel needs the host to set."""

    named: set[str]  # those that its source declares
    hidden: set[str]  # those that only a linked file does


def find_linked(main: Inventory, inventories: list[Inventory], notes: list[str]) -> list[Inventory]:
    """Return the other sources that define the kernels, device functions and variables that `main` uses, and so on."""
    can_link = compile_options(main.source.settings.words).links
    linked = []
    missing = main.needs()
    provided = main.provides()
    while can_link:
        provider = next((other for other in inventories if missing & other.provides()), None)
        if provider is None:
            break
        linked.append(provider)
        provided |= provider.provides()
        missing = (missing | provider.needs()) - provided
    # A symbol that is not mangled, such as `vprintf`, is likely the driver's.
    if any(symbol.startswith("_Z") for symbol in missing):
        advice = "scan both together"
        if not can_link:
            advice += ", with --options=-rdc=true"
        path = show_path(main.source.path)
        notes.append(f"{path}: it uses device code of another file, so it will not build; {advice}")
    return linked


def find_globals(draft: KernelDraft, main: Inventory, linked: list[Inventory], everything: list[Inventory]) -> Globals:
    """Return the variables that a kernel can read, in `main` or in a `linked` file, and that the host must set."""
    files = [(inventory, view) for inventory in (main, *linked) for view in inventory.views.distinct()]
    reached = _reached_on_device([main, *linked], draft.symbols)
    found = Globals(set(), set())
    for inventory, view in files:
        for symbol in reached.intersection(view.uses.variables):
            variable = view.uses.variables[symbol]
            setters = everything if variable.is_shared else [inventory]
            if any(variable.is_set_by_host(setter.host_outline.words) for setter in setters):
                is_declared = variable.is_shared and main.outline.declares_variable(bare_name(variable.name))
                (found.named if inventory is main or is_declared else found.hidden).add(variable.name)
    return found


def with_linked_settings(main: Inventory, linked: list[Inventory]) -> ScanSource:
    """Return the source of `main`, with what the `linked` files need too. A build gives them the entry's settings."""
    include_dirs = main.source.settings.include_dirs
    headers = main.source.settings.headers
    defines = dict(main.source.settings.defines)
    for other in linked:
        include_dirs = tuple(dict.fromkeys(include_dirs + other.source.settings.include_dirs))
        headers = tuple(dict.fromkeys(headers + other.source.settings.headers))
        for name, text in other.source.settings.defines:
            if name not in defines and other.mentions(name) and not main.mentions(name):
                defines[name] = text
    settings = main.source.settings._replace(
        include_dirs=include_dirs, headers=headers, defines=tuple(sorted(defines.items()))
    )
    return ScanSource(main.source.path, settings)


def find_conflict(main: Inventory, linked: list[Inventory], used: list[Inventory]) -> str | None:
    """Return why one of the `used` files would not be compiled as the project does, if `main` had these `linked`."""
    defines = dict(with_linked_settings(main, linked).settings.defines)
    for other in used:
        changed = _changed_defines(other, defines)
        if not other.source.is_spare:
            changed += sorted(_deciding_options(main) ^ _deciding_options(other))
        if changed:
            path = show_path(other.source.path)
            return f"since {path} would be linked with settings that differ from its own in {abbreviate(changed)}"
    return None


def used_on_device(main: Inventory, linked: list[Inventory], kernels: set[str]) -> list[Inventory]:
    """Return those of the `linked` files whose device code some `kernels` can reach."""
    reached = _reached_on_device([main, *linked], kernels)
    return [other for other in linked if not reached.isdisjoint(other.provides() - main.provides())]


def _reached_on_device(inventories: list[Inventory], kernels: set[str]) -> set[str]:
    """Return the symbols that some kernels use, in any of these files."""
    views = [view for inventory in inventories for view in inventory.views.distinct()]
    reached: set[str] = set()
    new = set(kernels)
    while new:
        reached |= new
        new = {symbol for view in views for symbol in view.uses.reached_from(reached)} - reached
    return reached


def _deciding_options(inventory: Inventory) -> set[str]:
    """Return those of a source's options that change what it computes."""
    flags = [" ".join(flag.words) for flag in compile_options(inventory.source.settings.words).flags]
    return set(filter(_CHANGES_RESULTS.search, flags))


def _changed_defines(inventory: Inventory, defines: dict[str, str]) -> list[str]:
    """Return the macros that a source mentions, and that `defines` sets otherwise than its own command does."""
    differing = {name for name, _ in defines.items() ^ set(inventory.source.settings.defines)}
    return sorted(name for name in differing if inventory.mentions(name))
