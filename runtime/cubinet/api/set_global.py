"""`Bundle.set_global`: checks a global's name and value against the bundle, and hands them to its modules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..base import ArgumentError
from ..drivers import cuda
from ..formats import BundleReader
from ..launch import GlobalValue, Modules, match_global
from ..model import Param, Variant


def set_global(reader: BundleReader, modules: Modules, in_use: Iterable[Variant], name: str, data: object) -> None:
    """Set a global of a bundle in the current context. `in_use` has the variants that the application has asked for."""
    listed = {listed_name for entry in reader.entries() for listed_name in entry.globals}
    name = match_global(name, listed, reader.label)
    with cuda.ensure_context() as context:
        value = GlobalValue(name, data, cuda.current_device())
        modules.set_global(context, name, value, lambda: _check_unloaded(reader, in_use, name, value))


def _check_unloaded(reader: BundleReader, in_use: Iterable[Variant], name: str, value: GlobalValue) -> None:
    """Raise `ArgumentError` if no variant could take `value`, going by the types that the bundle records."""
    for variant in in_use:
        if name in variant.entry.globals and not reader.variant(variant.key):
            return  # only a compile can tell the type in a variant that is not listed
    first_refusal = None
    tried: set[int] = set()  # by identity, which is enough since a table decodes each of its types once
    for variant, variable in _recorded_types(reader, name):
        if variable is None:
            return  # the bundle is too old to tell
        if id(variable) in tried:
            continue
        tried.add(id(variable))
        try:
            value.encode(variable, variable.size, str(variant))
        except ArgumentError as refusal:
            first_refusal = first_refusal or refusal
        else:
            return
    if first_refusal:
        raise first_refusal


def _recorded_types(reader: BundleReader, name: str) -> Iterator[tuple[Variant, Param | None]]:
    """Yield each listed variant that has the global `name`, with that global's type, once for each of its images."""
    for variant, placements in reader.variants():
        if name in variant.entry.globals:
            for placement in placements:
                yield variant, reader.facts(placement).variables.get(name)
