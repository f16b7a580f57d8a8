"""Reads one manifest into entries, checking every key. `docs/manifests.md` is the format's reference."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from cubinet.base import ArgumentError, shown, suggest
from cubinet.compiler import Files, Options, define_name, parse_define, parse_options
from cubinet.model import DEFAULT_SHARD, Arch, Entry, tokens

from .nodes import Node, Pair, load_yaml
from .rows import Exclusion, Row, Space, choices, cxx, targets

VERSION = 1
LIST_LIMIT = 512
SHARED_KEYS = ("archs", "include_dirs", "options", "defines", "headers", "shard")
TOP_KEYS = ("version", "kernels", "launchers", "extend", *SHARED_KEYS)
ENTRY_KEYS = (
    *("source", "function", "template", "variants", "exclude", "signature", "globals", "constants", "budget"),
    *SHARED_KEYS,
)
LAUNCHER_KEYS = (*ENTRY_KEYS, "host")
BUDGET_KEYS = ("registers", "spills", "shared")
PACKAGE_KEYS = ("package", "path")


class Parameter(NamedTuple):
    """The values listed for a template parameter or a define."""

    values: list[str]
    is_default: bool


class Shared(NamedTuple):
    """What can stand at the top of a manifest or in an entry."""

    archs: tuple[Arch, ...] = ()
    include_dirs: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    defines: tuple[tuple[str, Parameter | None], ...] = ()
    headers: tuple[str, ...] = ()
    shard: int = DEFAULT_SHARD


class Inputs(NamedTuple):
    """What a snapshot is scanned from, by absolute path."""

    source: str
    include_dirs: tuple[str, ...]
    headers: tuple[str, ...]


class Draft(NamedTuple):
    """An entry before its source is scanned and its variants are expanded."""

    node: Node
    entry: Entry
    inputs: Inputs
    space: Space
    rows: list[Row]
    exclusions: list[Exclusion]


class Manifest:
    """One file's `drafts`, and the `extensions` that it makes to entries anywhere."""

    def __init__(self, path: str, files: Files) -> None:
        self._files = files
        self._folder = os.path.realpath(os.path.dirname(path))
        real = files.locate(path) or path
        root = load_yaml(real, shown(real))
        if isinstance(root.value, dict) and "version" in root.value:  # first: newer ones may have new keys
            _check_version(root.value["version"].value)
        fields = root.fields("the manifest", TOP_KEYS)
        top = self._settings(fields, Shared())
        kernels, launchers, extend = (_named(fields.get(key), key) for key in ("kernels", "launchers", "extend"))
        if not kernels and not launchers and "extend" not in root.value:
            raise root.error("the manifest has no entries under 'kernels' or 'launchers'")
        self.drafts = [self._draft(key, node, top, False) for key, node in kernels]
        self.drafts += [self._draft(key, node, top, True) for key, node in launchers]
        self.extensions = extend

    def _settings(self, fields: dict[str, Node], base: Shared) -> Shared:
        include_dirs = [self._include_dir(item) for item in _items(fields, "include_dirs")]
        defines = _defines(fields["defines"]) if "defines" in fields else []
        words: tuple[str, ...] = ()
        if node := fields.get("options"):
            words, macros, folders = _options(node)
            include_dirs += [self._folder_at(node, folder) for folder in folders]
            defines += [(name, None if text is None else Parameter([text], True)) for name, text in macros.items()]
        headers = [path for item in _items(fields, "headers") for path in self._headers(item)]
        if "archs" in fields and not fields["archs"].items():
            raise fields["archs"].error("archs is empty; list targets such as sm_80 and compute_80")
        for key, own in ("include_dirs", include_dirs), ("options", words), ("defines", defines):
            if len(getattr(base, key)) + len(own) > LIST_LIMIT:
                raise (fields.get(key) or fields["options"]).error(f"{key} is over the limit of {LIST_LIMIT} items")
        return Shared(
            tuple(sorted(set(targets(fields["archs"])))) if "archs" in fields else base.archs,
            (*base.include_dirs, *(folder for folder in include_dirs if not _is_built_in(folder))),
            (*base.options, *words),
            (*base.defines, *defines),
            base.headers + tuple(headers),
            _number(fields["shard"], "shard", 1) if "shard" in fields else base.shard,
        )

    def _path(self, node: Node, text: str) -> str:
        if not text or "\0" in text:
            raise node.error(f"{text!r} is no path")
        return os.path.join(self._folder, text.replace("\\", "/"))

    def _folder_at(self, node: Node, text: str) -> str:
        if not self._files.is_folder(path := self._path(node, text)):
            raise node.error(f"there is no folder {_missing(path)}")
        return path

    def _include_dir(self, node: Node) -> str:
        if not isinstance(node.value, dict):
            return self._folder_at(node, node.text("an include dir"))
        fields = node.fields("an include dir", PACKAGE_KEYS)
        if "package" not in fields:
            raise node.error("an include dir is a path, or {package: NAME, path: FOLDER}")
        name = fields["package"].text("package")
        first, *inner = name.split(".")
        try:
            spec = importlib.util.find_spec(first) if first.isidentifier() else None  # which imports nothing
        except ValueError:
            spec = None
        if not spec or not spec.submodule_search_locations:
            raise node.error(f"the package '{name}' is not installed; give the name that Python imports it by")
        inner += [fields["path"].text("path").replace("\\", "/")] if "path" in fields else []
        paths = [os.path.join(os.path.abspath(base), *inner) for base in spec.submodule_search_locations]
        return self._folder_at(node, next(filter(os.path.isdir, paths), paths[0]))

    def _headers(self, node: Node) -> list[str]:
        pattern = node.text("a header pattern")
        self._path(node, pattern)
        if not (found := self._files.glob(self._folder, pattern.replace("\\", "/"))):
            raise node.error(f"the pattern '{pattern}' matches no file; patterns are relative to the manifest")
        return sorted(found)

    def _draft(self, key: Node, node: Node, top: Shared, launcher: bool) -> Draft:
        name = key.value
        if not name or not name.isprintable():
            raise key.error(f"{name!r} cannot name an entry")
        fields = node.fields(f"the entry {name}", LAUNCHER_KEYS if launcher else ENTRY_KEYS)
        if "source" not in fields:
            raise key.error(f"the entry {name} needs a 'source'")
        source = self._path(fields["source"], fields["source"].text("source"))
        if not self._files.locate(source):
            raise fields["source"].error(f"there is no source file {_missing(source)}")
        settings = self._settings(fields, top)
        template = _template(fields["template"]) if "template" in fields else None
        defines = {name: value for name, value in sorted(dict(settings.defines).items()) if value}
        if clash := defines.keys() & (template or {}).keys():
            raise key.error(f"{min(clash)} is both a template parameter and a define of {name}; rename one")
        parameters = (template or {}) | defines
        if "arch" in parameters:
            raise key.error("the name 'arch' is reserved for exclude; call the parameter something else")
        entry = Entry(
            name=name,
            function=_qualified(fields.get("function", key), "function"),
            template=None if template is None else tuple(template),
            defines=tuple(defines),
            options=settings.options,
            signature=_signature(fields["signature"]) if "signature" in fields else None,
            globals=tuple(sorted({_qualified(item, "a global") for item in _items(fields, "globals")})),
            constants=_constants(fields.get("constants")),
            snapshot="",
            launcher=launcher,
            host=tuple(sorted({_identifier(item, "a name under host") for item in _items(fields, "host")})),
            defaults={name: value.values[0] for name, value in parameters.items() if value.is_default},
            own_archs="archs" in fields,
            shard=settings.shard,
            budget=_budget(fields.get("budget")),
        ).targeting(settings.archs)
        space = Space(name, entry.template or (), entry.defines, {n: p.values for n, p in parameters.items()})
        rows = [Row(key, [parameters[name].values for name in entry.names])]
        rows += map(space.row, _items(fields, "variants"))
        exclusions = list(map(space.exclusion, _items(fields, "exclude")))
        return Draft(key, entry, Inputs(source, settings.include_dirs, settings.headers), space, rows, exclusions)


def _is_built_in(folder: str) -> bool:
    """Makefiles often name CUDA's or the system's own headers, which the toolchain brings and fingerprints."""
    return os.path.isfile(os.path.join(folder, "crt", "host_config.h")) or os.path.realpath(folder) == "/usr/include"


def _items(fields: dict[str, Node], key: str) -> list[Node]:
    return fields[key].items() if key in fields else []


def _named(node: Node | None, what: str) -> list[Pair]:
    return [pair for pair in node.pairs(what) if not pair.key.value.startswith("x-")] if node else []


def _options(node: Node) -> Options:
    """An option's value may be the next item, so the items are parsed together."""
    seen = [node]

    def texts() -> Iterator[str]:
        for item in node.items():
            seen.append(item)
            yield item.text("an option")

    try:
        return parse_options(texts())
    except ArgumentError as error:
        raise seen[-1].error(error) from None


def _check_version(node: Node) -> None:
    version = _number(node, "version", 1)
    if version > VERSION:
        raise node.error(f"this manifest has version {version}, newer than this cubinet's {VERSION}; upgrade cubinet")


def _number(node: Node, what: str, least: int) -> int:
    text = node.text(what)
    if not re.fullmatch(r"[0-9]{1,12}(\.0)?", text) or int(float(text)) < least:
        raise node.error(f"{what} must be a whole number, at least {least}, not '{text}'")
    return int(float(text))


def _missing(path: str) -> str:
    folder, name = os.path.split(os.path.normpath(path))
    try:
        hint = suggest(name, os.listdir(folder))
    except OSError:
        hint = ""
    return f"{shown(path)}; {hint if hint.startswith('did') else 'paths are relative to the manifest'}"


def _qualified(node: Node, what: str) -> str:
    text = cxx(node, what)
    if not re.fullmatch(r"(::)?[^\W\d]\w*(::[^\W\d]\w*)*(<.*>)?", text):
        raise node.error(f"{what} must be one C++ name, such as ns::name, not '{node.value}'")
    return text


def _signature(node: Node) -> str:
    text = ",".join(cxx(item, "signature", may_be_empty=True) for item in node.items())
    return text[1:-1] if text.startswith("(") and text.endswith(")") else text


def _identifier(node: Node, what: str) -> str:
    name = node.text(what)
    if not name.isidentifier() or tokens(name) != [name]:
        raise node.error(f"{what} must be an identifier, not '{name}'")
    return name


def _parameter(node: Node, name: str, is_define: bool) -> Parameter:
    if node.plain and not node.value and not is_define:
        return Parameter([], False)
    return Parameter(choices(node, name, is_define), isinstance(node.value, str))


def _template(node: Node) -> dict[str, Parameter]:
    if isinstance(node.value, dict):
        pairs = _named(node, "template")
        return {_identifier(key, "a parameter's name"): _parameter(value, key.value, False) for key, value in pairs}
    names = [_identifier(item, "a parameter's name") for item in node.items()]
    if len(set(names)) < len(names):
        raise node.error("template names a parameter twice")
    return dict.fromkeys(names, Parameter([], False))


def _defines(node: Node) -> list[tuple[str, Parameter | None]]:
    """A mapping, or a list of `NAME` and `NAME=VALUE`."""
    found: list[tuple[str, Parameter | None]] = []
    pairs = _named(node, "defines") if isinstance(node.value, dict) else [(item, item) for item in node.items()]
    for key, value in pairs:
        try:
            if key is value:
                name, text = parse_define(key.text("a define"))
                found.append((name, Parameter([text], True)))
            else:
                found.append((define_name(key.value), _parameter(value, key.value, True)))
        except ArgumentError as error:
            raise key.error(error) from None
    return found


def _constants(node: Node | None) -> tuple[tuple[str, str], ...]:
    return tuple(
        sorted(
            (_identifier(key, "a constant's name"), cxx(value, key.value)) for key, value in _named(node, "constants")
        )
    )


def _budget(node: Node | None) -> dict[str, int]:
    return {name: _number(value, name, 0) for name, value in node.fields("budget", BUDGET_KEYS).items()} if node else {}
