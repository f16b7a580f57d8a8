"""`cubinet diff`: which inputs changed between two bundles, and what that did to the kernels."""

from __future__ import annotations

from argparse import Namespace

from cubinet.base import abbreviate, count, show_size
from cubinet.compiler import Snapshot
from cubinet.formats import BundleReader, ListedVariant
from cubinet.model import RESOURCES, Entry, Variant

from .._engine import changed_fields, changed_files
from .display import table
from .listing import describe
from .result import Result


def diff(arguments: Namespace) -> Result:
    old, new = BundleReader(arguments.old, arguments.old), BundleReader(arguments.new, arguments.new)
    inputs: dict[str, list[str]] = {cause: [] for cause in changed_fields(_settings(old), _settings(new))}
    for entry in new.entries():
        if earlier := old.entry(entry.name):
            for cause in _causes(old, earlier, new, entry):
                inputs.setdefault(cause, []).append(entry.name)
    lists = old.variants(), new.variants()
    varied = {
        (variant.entry.name, name)
        for variant, _ in lists[0] + lists[1]
        for name, value in variant.entry.params(variant.values).items()
        if variant.entry.defaults.get(name) != value
    }
    before, after = ({_identity(one.variant, varied): one for one in listed} for listed in lists)
    added = [listed for identity, listed in after.items() if identity not in before]
    removed = [listed for identity, listed in before.items() if identity not in after]
    pairs = [(before[identity], listed) for identity, listed in after.items() if identity in before]
    changed = [
        (b, changes) for a, b in pairs if (changes := _resources(old, a, new, b)) or a.variant.key != b.variant.key
    ]
    sizes = _sizes(old, lists[0]), _sizes(new, lists[1])
    data = {
        "inputs": [{"change": cause, "entries": names} for cause, names in inputs.items()],
        "added": list(map(_describe, added)),
        "removed": list(map(_describe, removed)),
        "changed": [{**_describe(listed), "resources": changes} for listed, changes in changed],
        "size": {name: [size.get(name, 0) for size in sizes] for name in sizes[0] | sizes[1]},
    }

    def text() -> str:
        rows = [
            (listed.variant, arch, *("{} -> {}".format(*moved[name]) if name in moved else "" for name in RESOURCES))
            for listed, changes in changed
            for arch, moved in changes.items()
        ]
        quiet = sum(not changes for _, changes in changed)
        size_rows = [
            (name, show_size(a), show_size(b), f"{b - a:+,} B")
            for name in sizes[0] | sizes[1]
            if (a := sizes[0].get(name, 0)) != (b := sizes[1].get(name, 0))
        ]
        sections = [
            _section(
                "inputs", [f"{cause} (in {abbreviate(names)})" if names else cause for cause, names in inputs.items()]
            ),
            _section(f"added {count(len(added), 'variant')}", [f"+ {one.variant}" for one in added]),
            _section(f"removed {count(len(removed), 'variant')}", [f"- {one.variant}" for one in removed]),
            table(("variant", "arch", *RESOURCES), rows, 2) if rows else "",
            f"{count(quiet, 'variant')} with a new key and the same resource use" if quiet else "",
            table(("size", "old", "new", "change"), size_rows, 1) if size_rows else "",
        ]
        if not any(sections) and old.zip.names() != new.zip.names():
            return "the images differ, though their inputs, sizes and resource use are the same"
        return "\n\n".join(filter(None, sections)) or "no differences"

    return Result(data, text)


def _section(title: str, lines: list[str]) -> str:
    return "\n  ".join([f"{title}:", *lines]) if lines else ""


def _describe(listed: ListedVariant) -> dict[str, object]:
    return describe(listed.variant, (one.arch for one in listed.placements))


def _settings(reader: BundleReader) -> dict[str, str]:
    toolchain = {f"toolchain: {name}": value for name, value in reader.toolchain.items()}
    return {"mode": reader.mode, "sources": "shipped" if reader.has_sources else "left out", **toolchain}


def _fields(entry: Entry) -> dict[str, str]:
    """The variant key's record, with repeated labels joined, and the settings that are outside it."""
    fields: dict[str, str] = {}
    outside = [("archs", str(arch)) for arch in entry.archs] + [("shard", str(entry.shard or "not given"))]
    outside += [("requires", str(arch)) for arch in entry.requires]
    outside += [(f"default of {name}", value) for name, value in entry.defaults.items()]
    outside += [(f"budget of {name}", str(value)) for name, value in entry.budget.items()]
    for label, value in entry.fields() + outside:
        label += "s" if label in ("option", "define", "global", "constant") else ""
        fields[label] = f"{fields[label]} {value}" if label in fields else value
    del fields["snapshot"]
    return fields


def _causes(old: BundleReader, earlier: Entry, new: BundleReader, entry: Entry) -> list[str]:
    causes = changed_fields(_fields(earlier), _fields(entry))
    if earlier.snapshot == entry.snapshot:
        return causes
    if not (old.has_sources and new.has_sources):
        return [*causes, "a source file changed (only bundles with sources can tell which)"]
    return causes + changed_files(Snapshot(*old.sources(earlier.snapshot)), Snapshot(*new.sources(entry.snapshot)))


def _identity(variant: Variant, varied: set[tuple[str, str]]) -> tuple[str, frozenset[tuple[str, str]]]:
    """A parameter that is always at its default tells no variants apart, so a new default is only a change."""
    entry = variant.entry
    params = entry.params(variant.values)
    return entry.name, frozenset((name, value) for name, value in params.items() if (entry.name, name) in varied)


def _resources(
    old: BundleReader, earlier: ListedVariant, new: BundleReader, listed: ListedVariant
) -> dict[str, dict[str, list[int | None]]]:
    """For each target that both have, the old and new value of each resource that changed."""
    changes = {}
    before = {placement.arch: placement for placement in earlier.placements}
    for placement in listed.placements:
        if before.get(placement.arch, placement) != placement:
            facts = old.facts(before[placement.arch]), new.facts(placement)
            values = {name: [getattr(one, name) for one in facts] for name in RESOURCES}
            if moved := {name: pair for name, pair in values.items() if pair[0] != pair[1]}:
                changes[str(placement.arch)] = moved
    return changes


def _sizes(reader: BundleReader, listed: list[ListedVariant]) -> dict[str, int]:
    sizes = {"bundle": reader.zip.size}
    for arch, image in sorted({(one.arch, one.image) for _, placements in listed for one in placements}):
        sizes[str(arch)] = sizes.get(str(arch), 0) + reader.code_size(image)
    return sizes
