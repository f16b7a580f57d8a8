"""Finds the files that a source's device code must be linked with, and the settings that serve them all."""

from __future__ import annotations

from typing import NamedTuple

from cubinet.base import abbreviate, show_path
from cubinet.compiler import compile_options
from cubinet.cxx import bare_name

from .inputs.sources import ScanSource
from .inventory import Inventory
from .kernels import KernelDraft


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
    reached: set[str] = set()
    new = set(draft.symbols)
    while new:
        reached |= new
        new = {symbol for _, view in files for symbol in view.uses.reached_from(reached)} - reached
    found = Globals(set(), set())
    for inventory, view in files:
        for symbol in reached.intersection(view.uses.variables):
            variable = view.uses.variables[symbol]
            setters = everything if variable.is_shared else [inventory]
            if any(variable.is_set_by_host(setter.host_outline.words) for setter in setters):
                is_declared = variable.is_shared and main.outline.declares_variable(bare_name(variable.name))
                (found.named if inventory is main or is_declared else found.hidden).add(variable.name)
    return found


def with_linked_settings(main: Inventory, linked: list[Inventory], notes: list[str]) -> ScanSource:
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
    for other in linked:
        changed = _changed_defines(other, defines)
        if changed:
            notes.append(
                f"{show_path(other.source.path)}: it is linked with the defines of {show_path(main.source.path)}, "
                f"which differ from its own in {abbreviate(changed)}"
            )
        if other.source.settings.words != main.source.settings.words and not other.source.is_spare:
            notes.append(
                f"{show_path(other.source.path)}: it is linked with the options of {show_path(main.source.path)}, "
                "which differ from its own"
            )
    settings = main.source.settings._replace(
        include_dirs=include_dirs, headers=headers, defines=tuple(sorted(defines.items()))
    )
    return ScanSource(main.source.path, settings)


def _changed_defines(inventory: Inventory, defines: dict[str, str]) -> list[str]:
    """Return the macros that a source mentions, and that `defines` sets otherwise than its own command does."""
    differing = {name for name, _ in defines.items() ^ set(inventory.source.settings.defines)}
    return sorted(name for name in differing if inventory.mentions(name))
