"""Writes entries as a manifest that a person would keep: shared keys at the top, and a line for each plain kernel."""

from __future__ import annotations

import collections
import glob
import itertools
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cubinet.compiler import split_options
from cubinet.model import Values

from .entries import Found
from .products import Product, holes, hull, products
from .sources import Settings

_WIDTH = 120
_SHORT = 40  # items of a long list that can share a line
_PLAIN = re.compile(
    r"(?!(?i:null|yes|no|on|off)\Z|T(?:rue|RUE)\Z|F(?:alse|ALSE)\Z)-{0,2}[\w./][\w./:<>*=+ -]*(?<![ :])"
)
_FOLDER_OPTIONS = {
    "system": "-isystem",
    "quote": "-iquote",
    "after": "-idirafter",
    "host": "-I",
    "host system": "-isystem",
}

_Value = str | Sequence["_Value"] | Mapping[str, "_Value"]


class _Keys(NamedTuple):
    """The keys that can be shared, as the manifest spells them."""

    archs: tuple[str, ...]
    include_dirs: tuple[str, ...]
    options: tuple[tuple[str, str], ...]  # each with its name
    defines: tuple[tuple[str, str], ...]
    headers: tuple[str, ...]

    def fields(self) -> dict[str, _Value]:
        fields: dict[str, _Value] = self._asdict()
        fields |= {"options": [text for _, text in self.options], "defines": dict(self.defines)}
        return {key: value for key, value in fields.items() if value}


def manifest_text(entries: Mapping[str, Found], folder: str, notes: Iterable[str]) -> str:
    """For a manifest in `folder`, which is a real path. The `notes` become comments."""
    keys = {one.source.settings: _keys(one.source.settings, folder) for one in entries.values()}
    top = _shared([keys[entry.source.settings] for entry in entries.values()])
    lines = ["# " + "".join(c if c.isprintable() else " " for c in note) for note in notes]
    lines += _block({"version": "1", **top.fields()}, "")
    own = {name: _own(keys[entry.source.settings], top) for name, entry in entries.items()}
    anchors: dict[_Keys, str] = {}
    for one, uses in collections.Counter(own.values()).items():
        if uses > 1 and len(_flow(one.fields())) > _WIDTH // 3:
            anchors[one] = f"flags{len(anchors) + 1}"
            lines += [f"x-{anchors[one]}: &{anchors[one]}", *_block(one.fields(), "  ")]
    lines += ["", "kernels:"]
    for name, entry in entries.items():
        rest = {"<<": _Alias(anchors[own[name]])} if own[name] in anchors else own[name].fields()
        fields = _fields(name, entry, folder) | rest
        line = f"  {_scalar(name)}: {_flow(fields)}"
        is_simple = len(line) <= _WIDTH and entry.function.template is None and not entry.skipped
        lines += [line] if is_simple else [f"  {_scalar(name)}:", *_block(fields, "    ")]
    return "\n".join([*lines, ""])


def _relative(path: str, folder: str) -> str:
    """A path that shares no folder with the manifest, such as /opt/include, would not move with it."""
    return path if os.path.commonpath([path, folder]) == "/" else os.path.relpath(path, folder)


def _path_option(option: str, path: str, for_host: bool) -> str:
    """nvcc splits values at commas, and the host compiler's at spaces too, unless they are in double quotes."""
    is_split = re.search("[ ,]" if for_host else ",", path) and (for_host or option in ("-include", "-isystem"))
    path = f'"{path}"' if is_split else path
    return f"-Xcompiler={shlex.quote(option + path)}" if for_host else f"{option} {shlex.quote(path)}"


def _keys(settings: Settings, folder: str) -> _Keys:
    options = [(name, " ".join(words)) for name, _, words in split_options(settings.words)]
    for path, kind in settings.include_dirs:
        if kind != "plain":
            options.append((kind, _path_option(_FOLDER_OPTIONS[kind], _relative(path, folder), "host" in kind)))
    for name, early in settings.forced:
        path = _relative(name, folder) if os.path.isabs(name) else name
        options.append(("include", _path_option("-include", path, early)))
    return _Keys(
        tuple(map(str, sorted(settings.archs))),
        tuple(_relative(path, folder) for path, kind in settings.include_dirs if kind == "plain"),
        tuple(options),
        settings.defines,
        tuple(glob.escape(_relative(path, folder)) for path in settings.headers),
    )


def _shared(all_keys: list[_Keys]) -> _Keys:
    """The commonest targets, and what all have of the rest. Options of one name keep their order."""
    distinct, first = list(dict.fromkeys(all_keys)), all_keys[0]

    def is_shared(name: str) -> bool:
        return len({tuple(option for option in keys.options if option[0] == name) for keys in distinct}) == 1

    places = zip(*(keys.include_dirs for keys in distinct), strict=False)
    return _Keys(
        collections.Counter(keys.archs for keys in all_keys).most_common(1)[0][0],
        tuple(same[0] for same in itertools.takewhile(lambda paths: len(set(paths)) == 1, places)),
        tuple(option for option in first.options if is_shared(option[0])),
        tuple(define for define in first.defines if all(define in keys.defines for keys in distinct)),
        tuple(header for header in first.headers if all(header in keys.headers for keys in distinct)),
    )


def _own(keys: _Keys, top: _Keys) -> _Keys:
    return _Keys(
        keys.archs if keys.archs != top.archs else (),
        keys.include_dirs[len(top.include_dirs) :],
        tuple(option for option in keys.options if option not in top.options),
        tuple(define for define in keys.defines if define not in top.defines),
        tuple(header for header in keys.headers if header not in top.headers),
    )


def _fields(name: str, entry: Found, folder: str) -> dict[str, _Value]:
    function = entry.function
    fields: dict[str, _Value] = {"source": _relative(entry.source.path, folder)}
    if entry.link:
        fields["link"] = [_relative(path, folder) for path in entry.link]
    if function.name != name:
        fields["function"] = function.name
    if function.signature is not None:
        fields["signature"] = (
            function.signature.replace(",", ", ") if "'" not in function.signature else function.signature
        )
    if entry.requires:
        fields["requires"] = _one_or_all(tuple(map(str, entry.requires)))
    return fields | _variants(entry)


def _variants(entry: Found) -> dict[str, _Value]:
    """One product, with holes if they are shorter to list than its parts. Else only what is common, and rows."""
    names, whole = entry.function.template or (), hull(entry.rows)

    def row(product: Product, known: Product) -> dict[str, _Value]:
        return {name: _one_or_all(own) for name, own, all_ in zip(names, product, known, strict=True) if own != all_}

    fields: dict[str, _Value] = {}
    parts, missing = products(entry.rows), holes(entry.rows)
    excluded = []
    if not names or not entry.rows:
        fields |= {} if entry.function.template is None else {"template": list(names)}
    elif missing is not None and len(missing) < len(parts) - (len(parts) == 2):
        fields["template"] = row(whole, ((),) * len(names))
        excluded = [row(product, whole) for product in missing]
    else:
        common = tuple(all_ if all(part[at] == all_ for part in parts) else () for at, all_ in enumerate(whole))
        fields["template"] = dict(zip(names, map(_one_or_all, common), strict=True)) if any(common) else list(names)
        fields["variants"] = [row(part, common) for part in parts]
    skipping: dict[Values, list[Values]] = {}
    for values, archs in entry.skipped.items():
        skipping.setdefault(tuple(map(str, archs)), []).append(values)
    for targets, rows in sorted(skipping.items()):
        excluded += [row(product, whole) | {"arch": _one_or_all(targets)} for product in products(rows)]
    return fields | ({"exclude": excluded} if excluded else {})


def _one_or_all(values: Values) -> _Value:
    return values[0] if len(values) == 1 else values


class _Alias(str):
    """Refers to an anchor."""


def _scalar(text: str) -> str:
    """Quoted wherever any YAML reader could take it for something else."""
    if isinstance(text, _Alias):
        return f"*{text}"
    is_plain = text == "<<" or (_PLAIN.fullmatch(text) and ": " not in text)
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _flow(value: _Value) -> str:
    if isinstance(value, str):
        return _scalar(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_scalar(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_flow, value))}]"


def _wrapped(opening: str, items: list[str]) -> Iterator[str]:
    line = opening
    for item in items:
        if len(line) + len(item) >= _WIDTH and line != opening:
            yield line.rstrip()
            line = " " * len(opening)
        line += f"{item}, "
    yield line.removesuffix(", ") + "]"


def _block(fields: Mapping[str, _Value], indent: str) -> Iterator[str]:
    """A line for each key, unless that is too long, or holds rows."""
    for key, value in fields.items():
        line = f"{indent}{_scalar(key)}: {_flow(value)}"
        if isinstance(value, str) or (len(line) <= _WIDTH and key not in ("variants", "exclude")):
            yield line
        elif isinstance(value, Mapping):
            yield f"{indent}{_scalar(key)}:"
            yield from _block(value, indent + "  ")
        elif all(isinstance(item, str) and len(item) <= _SHORT for item in value):
            yield from _wrapped(f"{indent}{_scalar(key)}: [", list(map(_flow, value)))
        else:
            yield f"{indent}{_scalar(key)}:"
            for item in value:
                if isinstance(item, Mapping) and len(indent + _flow(item)) + 4 > _WIDTH:
                    first, *rest = _block(item, indent + "    ")
                    yield from (f"{indent}  - {first.lstrip()}", *rest)
                else:
                    yield f"{indent}  - {_flow(item)}"
