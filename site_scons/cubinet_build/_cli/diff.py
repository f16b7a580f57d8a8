"""`cubinet diff`: shows which inputs changed between two bundles, and what that did to the kernels."""

from __future__ import annotations

from argparse import Namespace
from typing import NamedTuple

from cubinet.base import abbreviate, count, show_size
from cubinet.compiler import Snapshot
from cubinet.formats import BundleReader, ListedVariant, open_bundle, open_bundles
from cubinet.model import RESOURCES, Entry

from .._engine import changed_fields, changed_files
from .display import Heading, Row, Styled, describe, grouped_table, paint, paragraph, table
from .result import Result, joined

_REPEATED_LABELS = ("option", "define", "global", "constant")  # in the record of a variant's key

_Identity = tuple[str, frozenset[tuple[str, str]]]  # an entry's name, and the parameters that tell its variants apart
_ResourceChanges = dict[str, dict[str, tuple[int | None, int | None]]]  # old and new, by target and then by resource


class _ChangedVariant(NamedTuple):
    """A variant that both bundles have, with another key or another use of resources."""

    listed: ListedVariant  # in the new bundle
    resources: _ResourceChanges


class _Differences(NamedTuple):
    """All that differs between two bundles."""

    inputs: dict[str, list[str]]  # each change, with the entries that it touches, if it is not the whole bundle's
    added: list[ListedVariant]
    removed: list[ListedVariant]
    changed: list[_ChangedVariant]
    sizes: dict[str, tuple[int, int]]  # old and new, of the bundle and of each target's code


def diff(arguments: Namespace) -> Result:
    """Compare two bundles, or those that have the same place in two wheels. A difference is no failure."""
    olds = open_bundles(arguments.old, arguments.old)
    news = open_bundles(arguments.new, arguments.new)
    if len(olds) == len(news) == 1:
        return _diff_pair(olds[0], news[0])

    old_by_member = _by_member(olds, arguments.old)
    new_by_member = _by_member(news, arguments.new)
    if "" in old_by_member or "" in new_by_member:  # one side is a single bundle, so the other must be one too
        return _diff_pair(open_bundle(arguments.old, arguments.old), open_bundle(arguments.new, arguments.new))
    results = {}
    for member in sorted(old_by_member | new_by_member):
        if member not in new_by_member:
            results[member] = _only_in(arguments.old)
        elif member not in old_by_member:
            results[member] = _only_in(arguments.new)
        else:
            results[member] = _diff_pair(old_by_member[member], new_by_member[member])
    return joined(results)


def _by_member(readers: list[BundleReader], path: str) -> dict[str, BundleReader]:
    """Index the bundles at `path` by their names in that wheel. One that `path` itself names has an empty name."""
    return {reader.label.removeprefix(path).removeprefix("/"): reader for reader in readers}


def _only_in(wheel: str) -> Result:
    """Return the result for a bundle that the other wheel lacks."""
    return Result({"only_in": wheel}, lambda: paragraph(f"only in {wheel}"))


def _diff_pair(old: BundleReader, new: BundleReader) -> Result:
    """Compare two bundles."""
    differences = _compare(old, new)
    return Result(_as_json(differences), lambda: _report(differences, old, new))


def _compare(old: BundleReader, new: BundleReader) -> _Differences:
    """Match the variants of two bundles by their entry and parameters, and find what differs."""
    inputs = _changed_inputs(old, new)
    old_variants = old.variants()
    new_variants = new.variants()
    varied = _varied_parameters(old_variants + new_variants)
    before = _by_identity(old_variants, varied)
    after = _by_identity(new_variants, varied)
    changed = []
    for identity, listed in after.items():
        if identity in before:
            resources = _changed_resources(old, before[identity], new, listed)
            if resources or listed.variant.key != before[identity].variant.key:
                changed.append(_ChangedVariant(listed, resources))
    old_sizes = _sizes(old, old_variants)
    new_sizes = _sizes(new, new_variants)
    return _Differences(
        inputs=inputs,
        added=[listed for identity, listed in after.items() if identity not in before],
        removed=[listed for identity, listed in before.items() if identity not in after],
        changed=changed,
        sizes={name: (old_sizes.get(name, 0), new_sizes.get(name, 0)) for name in old_sizes | new_sizes},
    )


def _changed_inputs(old: BundleReader, new: BundleReader) -> dict[str, list[str]]:
    """Return each change to the settings and the sources, with the names of the entries that it touches."""
    inputs: dict[str, list[str]] = {change: [] for change in changed_fields(_bundle_fields(old), _bundle_fields(new))}
    for entry in new.entries():
        earlier = old.entry(entry.name)
        if earlier:
            changes = changed_fields(_entry_fields(earlier), _entry_fields(entry))
            changes += _changed_sources(old, earlier, new, entry)
            for change in changes:
                inputs.setdefault(change, []).append(entry.name)
    return inputs


def _bundle_fields(reader: BundleReader) -> dict[str, str]:
    """Return the settings of a whole bundle, by their labels."""
    toolchain = {f"toolchain: {name}": value for name, value in reader.toolchain.items()}
    return {"mode": reader.mode, "sources": "shipped" if reader.has_sources else "left out", **toolchain}


def _entry_fields(entry: Entry) -> dict[str, str]:
    """Return the settings of an entry, by their labels: those in its variants' keys, and those outside them."""
    pairs = [(label, value) for label, value in entry.fields() if label != "snapshot"]
    pairs = [pair for pair in pairs if pair[0] != "virtual target"]  # which follow from the next
    pairs += [("archs", str(arch)) for arch in entry.archs]
    pairs.append(("shard", str(entry.shard or "not given")))
    pairs += [("requires", str(arch)) for arch in entry.requires]
    pairs += [(f"default of {name}", value) for name, value in entry.defaults.items()]
    pairs += [(f"budget of {name}", str(value)) for name, value in entry.budget.items()]
    values_by_label: dict[str, list[str]] = {}
    for label, value in pairs:
        if label in _REPEATED_LABELS:
            label += "s"  # as the manifest's key has
        values_by_label.setdefault(label, []).append(value)
    return {label: " ".join(values) for label, values in values_by_label.items()}


def _changed_sources(old: BundleReader, earlier: Entry, new: BundleReader, entry: Entry) -> list[str]:
    """Return a line for each file that differs between two versions of an entry."""
    if earlier.snapshot == entry.snapshot:
        return []
    if not (old.has_sources and new.has_sources):
        return ["a source file changed (only bundles with sources can tell which)"]
    return changed_files(Snapshot(*old.sources(earlier.snapshot)), Snapshot(*new.sources(entry.snapshot)))


def _varied_parameters(variants: list[ListedVariant]) -> set[tuple[str, str]]:
    """Return the entry and the name of each parameter that is not always at its default."""
    varied = set()
    for variant, _ in variants:
        entry = variant.entry
        for name, value in entry.params(variant.values).items():
            if value != entry.defaults.get(name):
                varied.add((entry.name, name))
    return varied


def _by_identity(variants: list[ListedVariant], varied: set[tuple[str, str]]) -> dict[_Identity, ListedVariant]:
    """Index `variants` by their `varied` parameters alone, so that a new default changes them, and replaces none."""
    indexed = {}
    for listed in variants:
        entry = listed.variant.entry
        params = entry.params(listed.variant.values)
        distinguishing = frozenset((name, value) for name, value in params.items() if (entry.name, name) in varied)
        indexed[entry.name, distinguishing] = listed
    return indexed


def _changed_resources(
    old: BundleReader, earlier: ListedVariant, new: BundleReader, listed: ListedVariant
) -> _ResourceChanges:
    """Compare what two versions of a variant use, on each target that both have."""
    changes: _ResourceChanges = {}
    old_placements = {placement.arch: placement for placement in earlier.placements}
    for placement in listed.placements:
        old_placement = old_placements.get(placement.arch)
        if old_placement is None or old_placement == placement:
            continue
        old_facts = old.facts(old_placement)
        new_facts = new.facts(placement)
        for name in RESOURCES:
            before = getattr(old_facts, name)
            after = getattr(new_facts, name)
            if before != after:
                changes.setdefault(str(placement.arch), {})[name] = before, after
    return changes


def _sizes(reader: BundleReader, variants: list[ListedVariant]) -> dict[str, int]:
    """Return the size of a bundle, and of its code for each target."""
    sizes = {"bundle": reader.zip.size}
    images = {(placement.arch, placement.image) for _, placements in variants for placement in placements}
    for arch, image in sorted(images):
        sizes[str(arch)] = sizes.get(str(arch), 0) + reader.code_size(image)
    return sizes


def _as_json(differences: _Differences) -> dict[str, object]:
    """Return the differences as --json shows them."""
    return {
        "inputs": [{"change": change, "entries": names} for change, names in differences.inputs.items()],
        "added": [_describe_listed(listed) for listed in differences.added],
        "removed": [_describe_listed(listed) for listed in differences.removed],
        "changed": [_describe_listed(listed) | {"resources": resources} for listed, resources in differences.changed],
        "size": differences.sizes,
    }


def _describe_listed(listed: ListedVariant) -> dict[str, object]:
    """Return a bundle's variant as --json shows it."""
    return describe(listed.variant, [placement.arch for placement in listed.placements])


def _report(differences: _Differences, old: BundleReader, new: BundleReader) -> str:
    """Return the differences for people."""
    sections = _sections(differences)
    if sections:
        return "\n\n".join(sections)
    if old.zip.names() != new.zip.names():  # members are named by their digests
        return "the images differ, though their inputs, sizes and resource use are the same"
    return "no differences"


def _sections(differences: _Differences) -> list[str]:
    """Return the paragraphs of the report, leaving out those that would be empty."""
    inputs = [f"{change} (in {abbreviate(names)})" if names else change for change, names in differences.inputs.items()]
    added = [Styled(f"+ {listed.variant}", "good") for listed in differences.added]
    removed = [Styled(f"- {listed.variant}", "bad") for listed in differences.removed]
    sections = [
        _titled("inputs", [Styled(change, None) for change in inputs]),
        _titled(f"added {count(len(added), 'variant')}", added),
        _titled(f"removed {count(len(removed), 'variant')}", removed),
        _resource_table(differences.changed),
    ]
    only_rekeyed = [changed for changed in differences.changed if not changed.resources]
    if only_rekeyed:
        sections.append(f"{count(len(only_rekeyed), 'variant')} with a new key and the same resource use")
    sections.append(_size_table(differences.sizes))
    return [section for section in sections if section]


def _titled(title: str, lines: list[Styled]) -> str:
    """Return `lines` indented under `title`, or nothing if there are none."""
    if not lines:
        return ""
    return "\n".join([paint(f"{title}:", "name"), *(paragraph(f"  {text}", style) for text, style in lines)])


def _resource_table(changed: list[_ChangedVariant]) -> str:
    """Return a table with each variant whose resources changed, and under it a row for each such target, or nothing."""
    used = {name for _, resources in changed for changes in resources.values() for name in changes}
    names = [name for name in RESOURCES if name in used]
    rows: list[Row] = []
    for listed, resources in changed:
        if resources:
            rows.append(Heading(str(listed.variant)))
        for arch, changes in resources.items():
            rows.append((arch, *(_change(*changes[name]) if name in changes else "" for name in names)))
    if not rows:
        return ""
    return grouped_table("variant", ("arch", *names), rows, numeric_from=1)


def _change(before: int | None, after: int | None) -> Styled:
    """Return the cell for one resource, of which less is better."""
    return Styled(f"{before} -> {after}", "good" if (after or 0) < (before or 0) else "doubtful")


def _size_table(sizes: dict[str, tuple[int, int]]) -> str:
    """Return a table of the sizes that changed, or nothing."""
    rows = []
    for name, (before, after) in sizes.items():
        if before != after:
            rows.append((name, show_size(before), show_size(after), f"{after - before:+,} B"))
    if not rows:
        return ""
    return table(("size", "old", "new", "change"), rows, numeric_from=1)
