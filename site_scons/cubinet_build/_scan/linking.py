"""Finds the files that a source's device code must be linked with, and the settings that serve them all."""

from __future__ import annotations

from cubinet.base import abbreviate, show_path
from cubinet.compiler import compile_options

from .inventory import Inventory
from .sources import ScanSource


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
    settings = main.source.settings._replace(
        include_dirs=include_dirs, headers=headers, defines=tuple(sorted(defines.items()))
    )
    return ScanSource(main.source.path, settings)


def _changed_defines(inventory: Inventory, defines: dict[str, str]) -> list[str]:
    """Return the macros that a source mentions, and that `defines` sets otherwise than its own command does."""
    differing = {name for name, _ in defines.items() ^ set(inventory.source.settings.defines)}
    return sorted(name for name in differing if inventory.mentions(name))
