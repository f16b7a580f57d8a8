"""Reads one manifest into entries, checking every key. The manual's page on manifests is the format's reference."""

from __future__ import annotations

from typing import NamedTuple

from cubinet.base import abbreviate, show_path
from cubinet.compiler import ScanOptions
from cubinet.cxx import tokens
from cubinet.model import Entry

from .basis import PlanInputs, ScanInputs
from .extensions import EXTENSION_KEYS, ExtensionPart, ExtensionReader
from .nodes import Node, Pair, items_of, pairs_of
from .paths import ManifestPaths
from .rows import Exclusion, RowReader, VariantRow
from .shared_keys import SHARED_KEYS, SharedKeyReader, SharedSettings
from .values import (
    ListedValues,
    cxx_text,
    identifier,
    likely_mistakes,
    qualified_name,
    signature,
    template_values,
    whole_number,
)
from .yaml_loader import parse_yaml

VERSION = 2  # which added `extensions`
TOP_KEYS = ("version", "kernels", "launchers", "extensions", "extend", *SHARED_KEYS)
ENTRY_KEYS = (
    *("source", "code", "link", "function", "template", "variants", "exclude", "signature", "requires"),
    *("globals", "constants", "budget"),
    *SHARED_KEYS,
)
LAUNCHER_KEYS = (*ENTRY_KEYS, "host")
BUDGET_KEYS = ("registers", "spills", "shared")


class EntryDraft(NamedTuple):
    """An entry before its source is scanned and its variants are expanded."""

    node: Node  # its name in the manifest
    entry: Entry  # which has no snapshot yet
    scan_inputs: ScanInputs
    row_reader: RowReader
    rows: list[VariantRow]
    exclusions: list[Exclusion]


class Manifest(NamedTuple):
    """What one manifest says."""

    drafts: list[EntryDraft]
    extended: list[Pair]  # under `extend`: the name of an entry, which may be in another file, and more rows for it
    notes: list[str]


def load_manifest(path: str, basis: PlanInputs, archs_overridden: bool) -> Manifest:
    """Read the manifest at `path`. `archs_overridden` is true if `--arch` is given. Raise `ManifestError`."""
    paths = ManifestPaths(basis, path)
    located = basis.locate(path) or path
    root = parse_yaml(basis.manifest(located), show_path(located))
    _check_version(root)  # first, since a newer version may have keys that are unknown here
    fields = root.fields("the manifest", TOP_KEYS)
    kernels = pairs_of(fields, "kernels")
    launchers = pairs_of(fields, "launchers")
    extensions = pairs_of(fields, "extensions")
    if not kernels and not launchers and not extensions and "extend" not in root.value:
        raise root.error("the manifest has no entries under 'kernels', 'launchers' or 'extensions'")

    notes: list[str] = []
    shared = SharedKeyReader(basis, paths, notes, archs_overridden)
    shared.parse_all_options([root, *(pair.value for pair in kernels + launchers + extensions)])
    top = shared.with_presets(shared.read(fields))
    reader = _EntryReader(basis, paths, notes, shared, top)
    drafts = [reader.read(key, node, launcher=False) for key, node in kernels]
    drafts += [reader.read(key, node, launcher=True) for key, node in launchers]
    extension_reader = ExtensionReader(basis, paths, notes, shared, top)
    for key, node in extensions:
        own_fields = node.fields(f"the extension {key.value}", EXTENSION_KEYS)
        drafts += [_draft_of(key, part) for part in extension_reader.read(key, own_fields, _budget(own_fields))]
    return Manifest(drafts, pairs_of(fields, "extend"), notes)


def _draft_of(key: Node, part: ExtensionPart) -> EntryDraft:
    """Return the draft for a part of the extension at `key`. It has one variant, in which each define has its value."""
    values = {name: [value] for name, value in part.entry.defaults.items()}
    row = VariantRow(key, list(values.values()))
    return EntryDraft(key, part.entry, part.scan_inputs, RowReader(part.entry, values), [row], [])


def _check_version(root: Node) -> None:
    """Refuse a manifest that was written for a newer cubinet."""
    if not isinstance(root.value, dict) or "version" not in root.value:
        return
    node = root.value["version"].value
    version = whole_number(node, "version", least=1)
    if version > VERSION:
        raise node.error(f"this manifest has version {version}, newer than this cubinet's {VERSION}; upgrade cubinet")


class _EntryReader:
    """Reads the entries of one manifest. Its methods raise `ManifestError`, and add their warnings to `notes`."""

    def __init__(
        self, basis: PlanInputs, paths: ManifestPaths, notes: list[str], shared: SharedKeyReader, top: SharedSettings
    ) -> None:
        self._basis = basis
        self._paths = paths
        self._notes = notes
        self._shared = shared
        self._top = top

    def read(self, key: Node, node: Node, launcher: bool) -> EntryDraft:
        """Read the entry that has the name at `key` and the mapping at `node`."""
        name = key.value
        if not name or not name.isprintable():
            raise key.error(f"{name!r} cannot name an entry")
        fields = node.fields(f"the entry {name}", LAUNCHER_KEYS if launcher else ENTRY_KEYS)
        sources, linked = self._sources(key, fields)
        settings = self._shared.read(fields, self._top)
        template = template_values(fields["template"]) if "template" in fields else None
        defines = {macro: listed for macro, listed in sorted(dict(settings.defines).items()) if listed is not None}
        parameters = _merge_parameters(key, template or {}, defines)

        entry = self._entry(key, fields, settings)._replace(
            launcher=launcher,
            template=None if template is None else tuple(template),
            defines=tuple(defines),
            defaults={parameter: listed.values[0] for parameter, listed in parameters.items() if listed.is_default},
        )
        self._note_unused_parameters(key, entry)

        row_reader = RowReader(entry, {parameter: listed.values for parameter, listed in parameters.items()})
        rows = [VariantRow(key, [listed.values for listed in parameters.values()])]
        rows += [row_reader.row(item) for item in items_of(fields, "variants")]
        exclusions = [row_reader.exclusion(item, self._shared.condition_archs) for item in items_of(fields, "exclude")]
        for item in items_of(fields, "template") + items_of(fields, "variants"):
            self._notes += likely_mistakes(item, defines)

        scan_options = ScanOptions(settings.forced, more=tuple(sources[1:]), linked=tuple(linked))
        scan_inputs = ScanInputs(sources[0], settings.include_dirs, settings.headers, scan_options)
        return EntryDraft(key, entry, scan_inputs, row_reader, rows, exclusions)

    def _sources(self, key: Node, fields: dict[str, Node]) -> tuple[list[str], list[str]]:
        """Return the paths of the sources that are compiled together, `code` last, and of those under `link`."""
        sources = [self._paths.source(item) for item in items_of(fields, "source")]
        linked = self._linked(key, fields["link"], sources) if "link" in fields else []
        if "code" in fields:
            sources.append(self._paths.code(fields["code"]))
        if not sources:
            raise key.error(f"the entry {key.value} needs a 'source', or 'code'")
        return sources, linked

    def _linked(self, key: Node, node: Node, sources: list[str]) -> list[str]:
        """Return the paths of the files under `link`, each once. None may be among the entry's `sources`."""
        by_real_path = {self._basis.real(path): path for path in map(self._paths.source, node.items())}
        in_both = by_real_path.keys() & map(self._basis.real, sources)
        if in_both:
            raise node.error(f"{show_path(min(in_both))} is a source of {key.value} already; remove it from 'link'")
        return list(by_real_path.values())

    def _entry(self, key: Node, fields: dict[str, Node], settings: SharedSettings) -> Entry:
        """Return the entry that `fields` describe, as yet without parameters or a snapshot."""
        options_name_targets = settings.option_targets_node is not self._top.option_targets_node
        own_archs = "archs" in fields or (settings.archs is None and options_name_targets)
        entry = Entry(
            name=key.value,
            function=qualified_name(fields.get("function", key), "function"),
            template=None,
            defines=(),
            options=settings.options,
            signature=signature(fields["signature"]) if "signature" in fields else None,
            globals=tuple(sorted({qualified_name(item, "a global") for item in items_of(fields, "globals")})),
            constants=_constants(fields),
            snapshot="",
            host=tuple(sorted({identifier(item, "a name under host") for item in items_of(fields, "host")})),
            own_archs=own_archs,
            shard=settings.shard,
            budget=_budget(fields),
            requires=self._shared.condition_archs(fields["requires"]) if "requires" in fields else (),
        )
        return entry.targeting(self._shared.targets(settings, own_archs))

    def _note_unused_parameters(self, key: Node, entry: Entry) -> None:
        """Warn of template parameters that change nothing, since `function` has its arguments written out."""
        if not entry.function.endswith(">"):
            return
        expressions = [entry.function, entry.signature or "", *(text for _, text in entry.constants)]
        used = tokens(" ".join(expressions))
        unused = [name for name in entry.template or () if name not in used]
        if unused:
            self._notes.append(
                f"{key.place}: 'function' has its own template arguments, and never uses {abbreviate(unused)}"
            )


def _merge_parameters(
    key: Node, template: dict[str, ListedValues], defines: dict[str, ListedValues]
) -> dict[str, ListedValues]:
    """Return all the parameters of the entry at `key`, in the order of a variant's values."""
    in_both = template.keys() & defines.keys()
    if in_both:
        raise key.error(f"{min(in_both)} is both a template parameter and a define of {key.value}; rename one")
    parameters = template | defines
    if "arch" in parameters:
        raise key.error("the name 'arch' is reserved for exclude; call the parameter something else")
    return parameters


def _constants(fields: dict[str, Node]) -> tuple[tuple[str, str], ...]:
    """Return the name and the C++ expression of each of an entry's `constants`, sorted."""
    constants = []
    for key, value in pairs_of(fields, "constants"):
        name = identifier(key, "a constant's name")
        constants.append((name, cxx_text(value, name)))
    return tuple(sorted(constants))


def _budget(fields: dict[str, Node]) -> dict[str, int]:
    """Return the most of each resource that an entry's `budget` allows."""
    if "budget" not in fields:
        return {}
    limits = fields["budget"].fields("budget", BUDGET_KEYS)
    return {name: whole_number(node, name, least=0) for name, node in limits.items()}
