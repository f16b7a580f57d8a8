"""Reads one manifest into entries, checking every key. `docs/manifests.md` is the format's reference."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from cubinet.base import ArgumentError, ManifestError, abbreviate, show_path
from cubinet.compiler import (
    ForcedInclude,
    IncludeDir,
    Options,
    RefusedOptions,
    TargetOptions,
    cut_at_commas,
    define_name,
    parse_define,
    parse_options,
    scan_options,
)
from cubinet.cxx import tokens
from cubinet.model import Arch, Entry

from .basis import Inputs, PlanInputs
from .nodes import Node, Pair, parse_yaml
from .rows import Exclusion, Row, Space, choices, cxx_text, doubts
from .targets import targets

VERSION = 1
LIST_LIMIT = 512
SHARED_KEYS = ("archs", "include_dirs", "options", "defines", "headers", "shard")
TOP_KEYS = ("version", "kernels", "launchers", "extend", *SHARED_KEYS)
ENTRY_KEYS = (
    *("source", "code", "link", "function", "template", "variants", "exclude", "signature", "requires"),
    *("globals", "constants", "budget"),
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
    has_archs: bool = False
    asked: TargetOptions = TargetOptions()  # the targets that options name
    asked_at: Node | None = None  # the last options that name any
    include_dirs: tuple[IncludeDir, ...] = ()
    forced: tuple[ForcedInclude, ...] = ()
    options: tuple[str, ...] = ()
    defines: tuple[tuple[str, Parameter | None], ...] = ()
    headers: tuple[str, ...] = ()
    shard: int = 0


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

    def __init__(self, path: str, basis: PlanInputs, overridden: bool = False) -> None:
        """If the top-level targets are `overridden`, names such as `native` among them are not resolved."""
        self._basis, self._overridden = basis, overridden
        self.notes: list[str] = []
        self._options: dict[Node, Options] = {}
        self._folder = self._basis.real(os.path.dirname(path))
        real = basis.locate(path) or path
        root = parse_yaml(basis.manifest(real), show_path(real))
        if isinstance(root.value, dict) and "version" in root.value:  # first: newer ones may have new keys
            _check_version(root.value["version"].value)
        fields = root.fields("the manifest", TOP_KEYS)
        kernels, launchers, extend = (_named(fields.get(key), key) for key in ("kernels", "launchers", "extend"))
        if not kernels and not launchers and "extend" not in root.value:
            raise root.error("the manifest has no entries under 'kernels' or 'launchers'")
        self._check_options([root, *(node for _, node in (*kernels, *launchers))])
        top = self._settings(fields, Shared(), is_top=True)
        self.drafts = [self._draft(key, node, top, False) for key, node in kernels]
        self.drafts += [self._draft(key, node, top, True) for key, node in launchers]
        self.extensions = extend

    def _check_options(self, owners: list[Node]) -> None:
        """Parses each list of options, so that one error names all that are refused."""
        refusals = []
        for owner in owners:
            pair = owner.value.get("options") if isinstance(owner.value, dict) else None
            if not pair or (node := pair.value).is_null or node in self._options:
                continue
            items = _option_items(node)
            try:
                texts = node.value if isinstance(node.value, str) else [item.value for item in items]
                found = self._options[node] = parse_options(texts, self._is_folder)
            except RefusedOptions as error:
                refusals += [f"{items[at].place}: {text}" for at, text in error.refusals]
            except ArgumentError as error:
                raise node.error(error) from None
            else:
                self.notes += [f"{items[at].place}: {text}" for at, text in found.notes]
        if refusals:
            raise ManifestError("\n".join(dict.fromkeys(refusals)))

    def _settings(self, fields: dict[str, Node], base: Shared, is_top: bool = False) -> Shared:
        include_dirs = [IncludeDir(self._include_dir(item)) for item in _items(fields, "include_dirs")]
        defines = _defines(fields["defines"]) if "defines" in fields else []
        self.notes += doubts(fields["defines"], dict(defines)) if "defines" in fields else ()
        words: tuple[str, ...] = ()
        if node := fields.get("options"):
            words, macros, folders, forced, asked, _ = self._options[node]
            include_dirs += self._option_folders(node, folders)
            defines += [(name, None if text is None else Parameter([text], True)) for name, text in macros.items()]
            base = base._replace(
                forced=(*base.forced, *(one.within(self._folder, self._basis.locate) for one in forced))
            )
            if any(asked):
                base = base._replace(asked=base.asked.then(asked), asked_at=node)
        headers = [path for item in _items(fields, "headers") for path in self._headers(item)]
        if "archs" in fields:
            if not fields["archs"].items():
                raise fields["archs"].error("archs is empty; list targets such as sm_80 and compute_80")
            archs = self._listed(fields["archs"], self.notes, resolve=not (is_top and self._overridden))
            base = base._replace(archs=archs, has_archs=True)
        for key, own in ("include_dirs", include_dirs), ("options", words), ("defines", defines):
            if len(getattr(base, key)) + len(own) > LIST_LIMIT:
                raise (fields.get(key) or fields["options"]).error(f"{key} is over the limit of {LIST_LIMIT} items")
        return base._replace(
            include_dirs=(*base.include_dirs, *include_dirs),
            options=(*base.options, *words),
            defines=(*base.defines, *defines),
            headers=base.headers + tuple(headers),
            shard=_number(fields["shard"], "shard", 1) if "shard" in fields else base.shard,
        )

    def _is_folder(self, text: str) -> bool:
        return "\0" not in text and self._basis.is_folder(os.path.join(self._folder, text.replace("\\", "/")))

    def _option_folders(self, node: Node, folders: list[IncludeDir]) -> Iterator[IncludeDir]:
        """nvcc passes over a folder that is missing, and pasted lists name those of other machines."""
        for text, kind in folders:
            if self._basis.is_folder(path := self._path(node, text)):
                yield IncludeDir(path, kind)
            else:
                missing = self._basis.missing(path)
                self.notes.append(f"{node.place}: an include option has no effect: there is no folder {missing}")

    def _targets(self, settings: Shared, is_own: bool) -> tuple[Arch, ...]:
        """Those of `archs`, else those that the options ask for. `is_own` if the entry's own options do."""
        node = settings.asked_at
        is_replaced = self._overridden and not is_own
        if node is None:
            return settings.archs
        try:
            names, named = settings.asked.names(), settings.asked.names(implied=False)
        except ArgumentError as error:
            raise node.error(error) from None
        if not settings.has_archs:
            return self._listed(Node(node.file, node.line, " ".join(names)), self.notes, not is_replaced)
        if not is_replaced and not set(named) <= set(map(str, settings.archs)) <= set(names):
            self.notes.append(
                f"{node.place}: the options ask for {abbreviate(names, 16)}, but archs has "
                f"{abbreviate(settings.archs, 16)}; "
                "archs is used, so remove one of the two"
            )
        return settings.archs

    def _listed(self, node: Node, notes: list[str] | None = None, resolve: bool = True) -> tuple[Arch, ...]:
        """A list of targets. `notes` is told what names such as `native` stand for here."""
        resolved: list[str] = []
        found = targets(node, resolved, resolve)
        if notes is not None:
            notes += resolved
        self._basis.is_whole &= not resolved
        return tuple(sorted(set(found)))

    def _path(self, node: Node, text: str) -> str:
        if not text or "\0" in text:
            raise node.error(f"{text!r} is no path")
        return os.path.join(self._folder, text.replace("\\", "/"))

    def _folder_at(self, node: Node, text: str) -> str:
        if not self._basis.is_folder(path := self._path(node, text)):
            raise node.error(f"there is no folder {self._basis.missing(path)}")
        return path

    def _include_dir(self, node: Node) -> str:
        if not isinstance(node.value, dict):
            return self._folder_at(node, node.text("an include dir"))
        fields = node.fields("an include dir", PACKAGE_KEYS)
        if "package" not in fields:
            raise node.error("an include dir is a path, or {package: NAME, path: FOLDER}")
        name = fields["package"].text("package")
        first, *inner = name.split(".")
        inner += [fields["path"].text("path").replace("\\", "/")] if "path" in fields else []
        if not (path := self._basis.package(first, *inner)):
            raise node.error(f"the package '{name}' is not installed; give the name that Python imports it by")
        return self._folder_at(node, path)

    def _headers(self, node: Node) -> list[str]:
        pattern = node.text("a header pattern")
        self._path(node, pattern)
        if not (found := self._basis.glob(self._folder, pattern.replace("\\", "/"))):
            raise node.error(f"the pattern '{pattern}' matches no file; patterns are relative to the manifest")
        return found

    def _source(self, node: Node) -> str:
        if not (real := self._basis.locate(path := self._path(node, node.text("a source")))):
            raise node.error(f"there is no source file {self._basis.missing(path)}")
        if self._basis.files.content(real).startswith((b"\x7fELF", b"!<arch>", b"\x50\xed\x55\xba")):
            raise node.error(f"{show_path(path)} is compiled code, which cubinet cannot take; list its sources instead")
        return path

    def _draft(self, key: Node, node: Node, top: Shared, launcher: bool) -> Draft:
        name = key.value
        if not name or not name.isprintable():
            raise key.error(f"{name!r} cannot name an entry")
        fields = node.fields(f"the entry {name}", LAUNCHER_KEYS if launcher else ENTRY_KEYS)
        sources, linked = ([self._source(item) for item in _items(fields, kind)] for kind in ("source", "link"))
        distinct = {self._basis.real(path): path for path in linked}
        if twice := distinct.keys() & set(map(self._basis.real, sources)):
            raise fields["link"].error(f"{show_path(min(twice))} is a source of {name} already; remove it from 'link'")
        if code := fields.get("code"):
            place = os.path.join(os.getcwd(), f"{code.place}: code")
            sources.append(self._basis.write(self._folder, code.text("code"), place))
        if not sources:
            raise key.error(f"the entry {name} needs a 'source', or 'code'")
        settings = self._settings(fields, top)
        template = _template(fields["template"]) if "template" in fields else None
        defines = {name: value for name, value in sorted(dict(settings.defines).items()) if value}
        if clash := defines.keys() & (template or {}).keys():
            raise key.error(f"{min(clash)} is both a template parameter and a define of {name}; rename one")
        parameters = (template or {}) | defines
        if "arch" in parameters:
            raise key.error("the name 'arch' is reserved for exclude; call the parameter something else")
        asks = not settings.has_archs and settings.asked_at is not top.asked_at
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
            own_archs="archs" in fields or asks,
            shard=settings.shard,
            budget=_budget(fields.get("budget")),
            requires=self._listed(fields["requires"]) if "requires" in fields else (),
        ).targeting(self._targets(settings, asks or "archs" in fields))
        used = tokens(" ".join([entry.function, entry.signature or "", *(text for _, text in entry.constants)]))
        if entry.function.endswith(">") and (unused := [one for one in template or () if one not in used]):
            self.notes.append(
                f"{key.place}: 'function' has its own template arguments, and never uses {abbreviate(unused)}"
            )
        space = Space(name, entry.template or (), entry.defines, {n: p.values for n, p in parameters.items()})
        rows = [Row(key, [parameters[name].values for name in entry.names])]
        rows += map(space.row, _items(fields, "variants"))
        exclusions = [space.exclusion(item, self._listed) for item in _items(fields, "exclude")]
        self.notes += (
            note for row in (*_items(fields, "template"), *_items(fields, "variants")) for note in doubts(row, defines)
        )
        preamble = scan_options(settings.forced, settings.options)._replace(
            more=tuple(sources[1:]), linked=tuple(distinct.values())
        )
        inputs = Inputs(sources[0], settings.include_dirs, settings.headers, preamble)
        return Draft(key, entry, inputs, space, rows, exclusions)


def _items(fields: dict[str, Node], key: str) -> list[Node]:
    return fields[key].items() if key in fields else []


def _named(node: Node | None, what: str) -> list[Pair]:
    return [pair for pair in node.pairs(what) if not pair.key.value.startswith("x-")] if node else []


def _option_items(node: Node) -> list[Node]:
    """Mends `[-Xptxas=-v,-O0]`, which YAML splits at the comma."""
    items = node.items()
    rests = cut_at_commas([item.text("an option") for item in items], [item.tight for item in items])
    groups: list[list[Node]] = []
    for item, is_rest in zip(items, rests, strict=True):
        if not is_rest:
            groups.append([])
        groups[-1].append(item)
    return [Node(node.file, group[0].line, ",".join(item.value for item in group)) for group in groups]


def _check_version(node: Node) -> None:
    version = _number(node, "version", 1)
    if version > VERSION:
        raise node.error(f"this manifest has version {version}, newer than this cubinet's {VERSION}; upgrade cubinet")


def _number(node: Node, what: str, least: int) -> int:
    text = node.text(what)
    if not re.fullmatch(r"[0-9]{1,12}(\.0)?", text) or int(float(text)) < least:
        raise node.error(f"{what} must be a whole number, at least {least}, not '{text}'")
    return int(float(text))


def _qualified(node: Node, what: str) -> str:
    text = cxx_text(node, what)
    if not re.fullmatch(r"(::)?[^\W\d]\w*(::[^\W\d]\w*)*(<.*>(::[^\W\d]\w*)*)?", text):
        raise node.error(f"{what} must be one C++ name, such as ns::name, not '{node.value}'")
    return text


def _signature(node: Node) -> str:
    text = ",".join(cxx_text(item, "signature", may_be_empty=True) for item in node.items())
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
            (_identifier(key, "a constant's name"), cxx_text(value, key.value))
            for key, value in _named(node, "constants")
        )
    )


def _budget(node: Node | None) -> dict[str, int]:
    return {name: _number(value, name, 0) for name, value in node.fields("budget", BUDGET_KEYS).items()} if node else {}
