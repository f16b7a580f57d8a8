"""Describes a variant: its declaration, the layouts of its parameters, and what it uses on each target."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cubinet.base import count, show_size
from cubinet.cxx import demangled
from cubinet.formats import BundleReader, ListedVariant, Placement
from cubinet.model import RESOURCES, Entry, Facts, Param, Variant, cuda_version, declaration, declared_types, type_name

from ..display import Cells, Heading, Row, Styled, describe, grouped_table, page_width, paragraph, table
from ..listing import describe_image
from ..result import Result
from .choice import Chosen, for_target, no_image

_FOOTNOTE = "Sizes are in bytes. The driver is the oldest CUDA version that loads the code."


class _Target(NamedTuple):
    """A variant on one target."""

    placement: Placement
    facts: Facts

    def __str__(self) -> str:
        return str(self.placement.arch)


class _Part(NamedTuple):
    """A variant with the targets that are shown. An extension has one for its library, and one for each source."""

    variant: Variant
    targets: list[_Target]

    @property
    def signature(self) -> str | None:
        """The C++ declaration. A part of an extension has none, nor has a variant with no image."""
        if self.variant.entry.extension or not self.targets:
            return None
        facts = self.targets[0].facts
        return declaration(self.variant, facts.params, facts.launcher)


def facts_of(chosen: Chosen, arch: str | None) -> Result:
    """Return what the bundle says of a variant, for the target `arch` or else for all."""
    reader = chosen.reader
    part, *sources = [_part(reader, listed, arch) for listed in (chosen.listed, *chosen.sources)]
    for_gpus = [each for each in (part, *sources) if not each.variant.entry.is_for_host]
    if arch and for_gpus and not any(each.targets for each in for_gpus):
        raise no_image(chosen, "image", arch)
    data = _as_json(reader, part)
    if sources:
        data["sources"] = [_as_json(reader, source) for source in sources]

    def text() -> str:
        sections = _extension_sections(reader, part, sources) if part.variant.entry.extension else _sections(part)
        return "\n\n".join([_title(part), *filter(None, sections)])

    return Result(data, text)


def _part(reader: BundleReader, listed: ListedVariant, arch: str | None) -> _Part:
    """Read the facts of a variant. Host code is the same for every target."""
    placements = for_target(listed.placements, None if listed.variant.entry.is_for_host else arch)
    return _Part(listed.variant, [_Target(placement, reader.facts(placement)) for placement in placements])


def _kind(entry: Entry) -> str:
    """Return what an entry is, in a word."""
    if entry.extension:
        return "source" if entry.unit else "extension"
    return "launcher" if entry.launcher else "kernel"


# For programs


def _as_json(reader: BundleReader, part: _Part) -> dict[str, object]:
    """Return a variant as `list --json` does, with its signature and its layouts."""
    described = describe(part.variant, [target.placement.arch for target in part.targets])
    described["kind"] = _kind(part.variant.entry)
    described["signature"] = part.signature
    images = []
    for placement, facts in part.targets:
        image = describe_image(reader, placement, reader.code_size)
        image["params"] = [_param_as_json(param) for param in facts.params]
        image["globals"] = facts.globals
        images.append(image)
    described["images"] = images
    return described


def _param_as_json(param: Param) -> dict[str, object]:
    """Return a parameter or a field, with the attributes that it has in Python."""
    described: dict[str, object] = {"name": param.name, "type": param.type, "size": param.size, "offset": param.offset}
    described["fields"] = [_param_as_json(field) for field in param.fields]
    if param.bits:
        described["bits"] = param.bits._asdict()
    if param.element:
        described["element"] = _param_as_json(param.element)
    if param.pointee and param.pointee.layout:
        described["pointee"] = _param_as_json(param.pointee.layout)
    return described


# For people


def _title(part: _Part) -> str:
    """Return the lines that name the variant."""
    entry = part.variant.entry
    rows: list[Row] = [Heading(str(part.variant), _kind(entry)), (Styled("key", "faint"), part.variant.key)]
    if entry.options and not entry.is_for_host:
        rows.append((Styled("options", "faint"), " ".join(entry.options)))
    return table((), rows)


def _sections(part: _Part) -> Iterator[str]:
    """Yield the paragraphs about a kernel or a launcher. Some may be empty."""
    if not part.targets:
        yield "It has no image: 'exclude' or 'requires' leaves it no target."
        return
    facts = part.targets[0].facts
    yield paragraph(declaration(part.variant, facts.params, facts.launcher, width=page_width()), "command")
    yield from _layout_tables(part)
    yield _constant_table(part.targets)
    yield _variable_table(facts)
    if not any(target.facts.kernels for target in part.targets):
        yield "It launches no kernel."
        return
    if facts.launcher:
        yield _kernel_table(part.targets)
    else:
        rows: list[Cells] = []
        for target in part.targets:
            [resources] = target.facts.kernels.values()
            rows.append((target, *_figures(resources), _driver(target)))
        yield table(("arch", *RESOURCES, "driver"), rows, numeric_from=1)
    yield paragraph(_FOOTNOTE, "faint")


def _extension_sections(reader: BundleReader, part: _Part, sources: list[_Part]) -> Iterator[str]:
    """Yield the paragraphs about an extension, or about one of its sources."""
    if sources:
        size = sum(reader.code_size(target.placement.image) for target in part.targets)
        yield paragraph(f"Its library has {show_size(size)} of host code, from {count(len(sources), 'source')}.")
    rows: list[Cells] = []
    for source in sources or [part]:
        kernels = {symbol for target in source.targets for symbol in target.facts.kernels}
        rows.append((source.variant.entry.unit, " ".join(map(str, source.targets)) or None, len(kernels)))
    yield table(("source", "archs", "kernels"), rows, numeric_from=2)
    kernel_table = _kernel_table([target for source in sources or [part] for target in source.targets])
    if kernel_table:
        yield kernel_table
        yield paragraph(_FOOTNOTE, "faint")


def _layout_tables(part: _Part) -> Iterator[str]:
    """Yield the parameters, and each struct that they lead to. Targets that differ in these each get their own."""
    archs_by_layout: dict[str, list[str]] = {}
    # Only the driver knows some offsets in PTX, which is no difference worth a second table.
    for target in [target for target in part.targets if not target.placement.arch.ptx] or part.targets:
        archs_by_layout.setdefault(_layouts(target.facts), []).append(str(target))
    for text, archs in archs_by_layout.items():
        if len(archs_by_layout) > 1:
            yield paragraph(f"For {', '.join(archs)}:", "name")
        yield text


def _layouts(facts: Facts) -> str:
    """Return the tables of one target's parameters and structs."""
    tables = []
    rows: list[Row]
    if facts.params and facts.launcher:  # a host function's parameters lie in no one block
        types = declared_types(facts.params, facts.launcher)
        rows = [(param.name, spelling, _given_size(param)) for param, spelling in zip(facts.params, types, strict=True)]
        tables.append(table(("parameter", "type", "size"), rows, numeric_from=2))
    elif facts.params:
        rows = [_field_row(param) for param in facts.params]
        tables.append(table(("parameter", "type", "offset", "size"), rows, numeric_from=2))

    structs: dict[str, Param] = {}
    result = facts.launcher.result if facts.launcher else None
    for param in (*facts.params, *facts.variables.values(), result):
        _find_structs(param, structs)
    rows = []
    for struct in structs.values():
        rows.append(Heading(type_name(struct), count(struct.size, "byte")))
        rows += [_field_row(field) for field in struct.fields]
    if rows:
        tables.append(grouped_table("struct", ("field", "type", "offset", "size"), rows, numeric_from=2))
    return "\n\n".join(tables)


def _given_size(param: Param) -> int:
    """Return the size of what a launcher is given, which for a reference is what that refers to."""
    if param.kind == "reference" and param.pointee:
        return param.pointee.size
    return param.size


def _find_structs(param: Param | None, structs: dict[str, Param]) -> None:
    """Add each struct that `param` is, holds or points to, once. Everyone knows the fields of a `float4`."""
    if param is None:
        return
    if param.fields and param.kind in ("struct", "union"):
        identity = repr((param.type, param.fields))  # unnamed types can share a spelling
        if identity in structs:
            return
        structs[identity] = param
        for field in param.fields:
            _find_structs(field, structs)
    _find_structs(param.element, structs)
    if param.pointee:
        _find_structs(param.pointee.layout, structs)


def _field_row(field: Param) -> Cells:
    """Return the row of a parameter or a field."""
    spelling = type_name(field)
    if field.bits:
        spelling += f" : {field.bits.width}, from bit {field.bits.shift}"
    return (field.name, spelling, field.offset, field.size)


def _constant_table(targets: Sequence[_Target]) -> str:
    """Return the entry's `constants`, with their targets where those differ, or nothing."""
    rows: list[Cells] = []
    for name in targets[0].facts.constants:
        archs_by_value: dict[int | None, list[str]] = {}
        for target in targets:
            archs_by_value.setdefault(target.facts.constants.get(name), []).append(str(target))
        for value, archs in archs_by_value.items():
            rows.append((name, f"{value} on {', '.join(archs)}" if len(archs_by_value) > 1 else value))
    return table(("constant", "value"), rows) if rows else ""


def _variable_table(facts: Facts) -> str:
    """Return the entry's `globals`, or nothing."""
    rows: list[Cells] = []
    for name in facts.globals:
        variable = facts.variables.get(name)
        rows.append((name, type_name(variable), variable.size) if variable else (name, None, None))
    return table(("global", "type", "size"), rows, numeric_from=2) if rows else ""


def _kernel_table(targets: Sequence[_Target]) -> str:
    """Return what each kernel of a launcher or an extension uses on each target, or nothing."""
    rows_by_symbol: dict[str, list[Row]] = {}
    for target in targets:
        for symbol, resources in target.facts.kernels.items():
            rows_by_symbol.setdefault(symbol, []).append((target, *_figures(resources), _driver(target)))
    rows: list[Row] = []
    for symbol in sorted(rows_by_symbol, key=demangled):
        rows += [Heading(demangled(symbol)), *rows_by_symbol[symbol]]
    return grouped_table("kernel", ("arch", *RESOURCES, "driver"), rows, numeric_from=1) if rows else ""


def _figures(resources: Mapping[str, int]) -> list[int | None]:
    """Return a kernel's use of each resource. That of PTX is not known yet."""
    return [resources.get(name) for name in RESOURCES]


def _driver(target: _Target) -> str:
    """Return the oldest CUDA version whose driver loads the target's code."""
    return cuda_version(target.placement.least_driver)
