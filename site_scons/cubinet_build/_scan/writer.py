"""Writes entries as a manifest that a person would keep: shared keys at the top, and a line for each plain kernel."""

from __future__ import annotations

import collections
import glob
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cubinet.compiler import compile_options
from cubinet.model import Values

from .entries import ScannedEntry
from .inputs.sources import SourceSettings
from .products import Product, holes, hull, products
from .yaml_text import LINE_WIDTH, Verbatim, YamlValue, block_lines, flow_text

_WORTH_AN_ANCHOR = LINE_WIDTH // 3  # the length from which keys that entries repeat are written only once
_FOLDER_OPTIONS = {  # for each kind of include dir that `include_dirs` cannot list
    "system": "-isystem",
    "quote": "-iquote",
    "after": "-idirafter",
    "host": "-I",
    "host system": "-isystem",
}

_Fields = dict[str, YamlValue]


class _SharableKeys(NamedTuple):
    """The keys that can be at the top of a manifest or in an entry, as the manifest spells them."""

    archs: tuple[str, ...]
    include_dirs: tuple[str, ...]
    options: tuple[tuple[str, str], ...]  # each one's name, and its text
    defines: tuple[tuple[str, str], ...]
    headers: tuple[str, ...]

    def fields(self) -> _Fields:
        """Return the keys that are not empty."""
        fields: _Fields = {
            "archs": self.archs,
            "include_dirs": self.include_dirs,
            "options": [text for _, text in self.options],
            "defines": dict(self.defines),
            "headers": self.headers,
        }
        return {key: value for key, value in fields.items() if value}

    def options_named(self, name: str) -> list[str]:
        """Return the texts of the options called `name`, in order."""
        return [text for other, text in self.options if other == name]

    def without(self, top: _SharableKeys) -> _SharableKeys:
        """Return what an entry must still say in a manifest that has `top` at its top."""
        return _SharableKeys(
            archs=() if self.archs == top.archs else self.archs,
            include_dirs=self.include_dirs[len(top.include_dirs) :],
            options=tuple(option for option in self.options if option not in top.options),
            defines=tuple(define for define in self.defines if define not in top.defines),
            headers=tuple(header for header in self.headers if header not in top.headers),
        )


def manifest_text(entries: Mapping[str, ScannedEntry], folder: str, notes: Iterable[str]) -> str:
    """Return the text of a manifest in `folder`, which is a real path. The `notes` become comments."""
    distinct_settings = {entry.source.settings for entry in entries.values()}
    spelled = {settings: _spell_settings(settings, folder) for settings in distinct_settings}
    all_keys = [spelled[entry.source.settings] for entry in entries.values()]
    top = _common_keys(all_keys)
    remaining = [keys.without(top) for keys in all_keys]
    anchors = _choose_anchors(remaining)

    lines = [_comment(note) for note in notes]
    lines += block_lines({"version": "1", **top.fields()}, "")
    for keys, anchor in anchors.items():
        lines.append(f"x-{anchor}: &{anchor}")
        lines += block_lines(keys.fields(), "  ")
    sections: dict[str, list[str]] = {"kernels": [], "launchers": []}
    for (name, entry), keys in zip(entries.items(), remaining, strict=True):
        fields = _entry_fields(name, entry, folder)
        if keys in anchors:
            fields[Verbatim("<<")] = Verbatim(f"*{anchors[keys]}")
        else:
            fields.update(keys.fields())
        sections["launchers" if entry.is_launcher else "kernels"] += _entry_lines(name, entry, fields)
    for key, entry_lines in sections.items():
        if entry_lines:
            lines += ["", f"{key}:", *entry_lines]
    return "\n".join(lines) + "\n"


def _comment(note: str) -> str:
    """Return `note` as a comment of one line."""
    return "# " + "".join(character if character.isprintable() else " " for character in note)


def _entry_lines(name: str, entry: ScannedEntry, fields: _Fields) -> list[str]:
    """Return one line for a plain kernel, if it fits, and otherwise a line for each key."""
    label = f"  {flow_text(name)}:"
    line = f"{label} {flow_text(fields)}"
    if len(line) <= LINE_WIDTH and entry.function.template is None and not entry.skipped:
        return [line]
    return [label, *block_lines(fields, "    ")]


def _relative(path: str, folder: str) -> str:
    """Return `path` relative to `folder`, unless they share no folder: /opt/include does not move with a project."""
    if os.path.commonpath([path, folder]) == "/":
        return path
    return os.path.relpath(path, folder)


def _spell_settings(settings: SourceSettings, folder: str) -> _SharableKeys:
    """Return the keys that give a source its `settings`, in a manifest in `folder`."""
    options = [(flag.name, " ".join(flag.words)) for flag in compile_options(settings.words).flags]
    include_dirs = []
    for path, kind in settings.include_dirs:
        if kind == "plain":
            include_dirs.append(_relative(path, folder))
        else:
            options.append((kind, _path_option(_FOLDER_OPTIONS[kind], _relative(path, folder), "host" in kind)))
    for name, for_host in settings.forced:
        path = _relative(name, folder) if os.path.isabs(name) else name
        options.append(("include", _path_option("-include", path, for_host)))
    return _SharableKeys(
        archs=tuple(map(str, sorted(settings.archs))),
        include_dirs=tuple(include_dirs),
        options=tuple(options),
        defines=settings.defines,
        headers=tuple(glob.escape(_relative(path, folder)) for path in settings.headers),
    )


def _path_option(option: str, path: str, for_host: bool) -> str:
    """Return an option that gives `path` to nvcc, or through nvcc to the host compiler.

    nvcc splits values at commas, and the host compiler's at spaces too, unless they are in double quotes.
    """
    if for_host:
        if re.search("[ ,]", path):
            path = f'"{path}"'
        return f"-Xcompiler={shlex.quote(option + path)}"
    if "," in path and option in ("-include", "-isystem"):
        path = f'"{path}"'
    return f"{option} {shlex.quote(path)}"


def _common_keys(all_keys: list[_SharableKeys]) -> _SharableKeys:
    """Return the keys for the top of the manifest: the commonest targets, and what all entries have of the rest."""
    first, *others = dict.fromkeys(all_keys)
    [(archs, _)] = collections.Counter(keys.archs for keys in all_keys).most_common(1)
    common = first._replace(archs=archs)
    for other in others:
        # The order of include dirs matters, and so does that of options with one name. The top's come first.
        same_options = [name for name, _ in common.options if other.options_named(name) == first.options_named(name)]
        common = common._replace(
            include_dirs=_common_start(common.include_dirs, other.include_dirs),
            options=tuple((name, text) for name, text in common.options if name in same_options),
            defines=tuple(define for define in common.defines if define in other.defines),
            headers=tuple(header for header in common.headers if header in other.headers),
        )
    return common


def _common_start(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    """Return the items that both sequences start with."""
    while second[: len(first)] != first:
        first = first[:-1]
    return first


def _choose_anchors(all_keys: list[_SharableKeys]) -> dict[_SharableKeys, str]:
    """Return a YAML anchor's name for each long set of keys that several entries have."""
    anchors: dict[_SharableKeys, str] = {}
    for keys, uses in collections.Counter(all_keys).items():
        if uses > 1 and len(flow_text(keys.fields())) > _WORTH_AN_ANCHOR:
            anchors[keys] = f"flags{len(anchors) + 1}"
    return anchors


def _entry_fields(name: str, entry: ScannedEntry, folder: str) -> _Fields:
    """Return the keys that only an entry can have."""
    function = entry.function
    fields: _Fields = {"source": _relative(entry.source.path, folder)}
    if entry.link:
        fields["link"] = [_relative(path, folder) for path in entry.link]
    if function.name != name:
        fields["function"] = function.name
    if function.signature is not None:
        has_character = "'" in function.signature  # which may be a comma
        fields["signature"] = function.signature if has_character else function.signature.replace(",", ", ")
    if entry.globals:
        fields["globals"] = entry.globals
    if entry.host:
        fields["host"] = entry.host
    if entry.requires:
        fields["requires"] = _value_or_list(tuple(map(str, entry.requires)))
    return fields | _variant_fields(entry)


def _variant_fields(entry: ScannedEntry) -> _Fields:
    """Return the keys `template`, `variants` and `exclude`, as far as they are needed to list the entry's rows."""
    names = entry.function.template
    fields: _Fields = {}
    excluded: list[_Fields] = []
    if names and entry.rows:
        fields, excluded = _list_rows(names, entry.rows)
    elif names is not None:
        fields["template"] = names
    excluded += _excluded_targets(entry)
    if excluded:
        fields["exclude"] = excluded
    return fields


def _list_rows(names: tuple[str, ...], rows: list[Values]) -> tuple[_Fields, list[_Fields]]:
    """Return the keys that list `rows`, and the rows for `exclude`.

    That is one product with holes, if those are shorter to list than its parts. Otherwise `template` has only what all
    parts have in common, and `variants` has the parts.
    """
    whole = hull(rows)
    parts = products(rows)
    missing = holes(rows)
    # Two parts read better than a product with one hole.
    if missing is not None and len(missing) < len(parts) and (len(missing), len(parts)) != (1, 2):
        return {"template": _all_columns(names, whole)}, [_narrower_columns(names, hole, whole) for hole in missing]
    common: list[Values] = []
    for position, values in enumerate(whole):
        is_common = all(part[position] == values for part in parts)
        common.append(values if is_common else ())
    fields: _Fields = {
        "template": _all_columns(names, tuple(common)) if any(common) else names,
        "variants": [_narrower_columns(names, part, tuple(common)) for part in parts],
    }
    return fields, []


def _excluded_targets(entry: ScannedEntry) -> list[_Fields]:
    """Return the rows for `exclude` that keep variants from the targets which lack them."""
    rows_by_targets: dict[tuple[str, ...], list[Values]] = {}
    for values, archs in entry.skipped.items():
        rows_by_targets.setdefault(tuple(map(str, archs)), []).append(values)
    whole = hull(entry.rows)
    excluded = []
    for targets, rows in sorted(rows_by_targets.items()):
        for product in products(rows):
            columns = _narrower_columns(entry.function.template or (), product, whole)
            excluded.append(columns | {"arch": _value_or_list(targets)})
    return excluded


def _all_columns(names: tuple[str, ...], product: Product) -> _Fields:
    """Return the values of each parameter, by its name."""
    return {name: _value_or_list(values) for name, values in zip(names, product, strict=True)}


def _narrower_columns(names: tuple[str, ...], product: Product, template: Product) -> _Fields:
    """Return the values of each parameter, where they are not those that `template` gives it anyway."""
    columns = zip(names, product, template, strict=True)
    return {name: _value_or_list(values) for name, values, given in columns if values != given}


def _value_or_list(values: Values) -> YamlValue:
    """Return a single value without a list around it."""
    return values[0] if len(values) == 1 else values
