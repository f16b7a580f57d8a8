"""The hook's table in `pyproject.toml`, checked."""

from __future__ import annotations

import os
import posixpath
import sys
from collections.abc import Mapping
from typing import NamedTuple

from cubinet.base import ArgumentError, suggest

from .._manifest import split_targets

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TABLE = "[tool.hatch.build.hooks.cubinet]"
_KEYS = ("manifests", "bundle", "archs", "ship_sources")
_HATCHS_KEYS = ("dependencies", "enable-by-default", "require-runtime-dependencies", "require-runtime-features")


class HookSettings(NamedTuple):
    """What a project asks of the hook."""

    manifests: list[str]  # absolute
    bundle: str  # relative, with forward slashes
    archs: list[str]
    ship_sources: bool


def mistake(text: str) -> ArgumentError:
    """Return the error for something that the hook's table says."""
    return ArgumentError(f"{TABLE}: {text}")


def parse_settings(root: str, table: Mapping[str, object]) -> HookSettings:
    """Return the settings in `table`, of the project in the folder `root`. Raise `ArgumentError`."""
    for key in table:
        if key not in _KEYS and key not in _HATCHS_KEYS:
            raise mistake(f"unknown key '{key}'; {suggest(key, _KEYS)}")
    ship_sources = table.get("ship_sources", True)
    if not isinstance(ship_sources, bool):
        raise mistake(f"ship_sources must be true or false, not {ship_sources!r}")
    return HookSettings(_manifests(root, table), _bundle(table), _archs(table), ship_sources)


def read_settings(root: str) -> HookSettings:
    """Return the settings that a wheel of the project in `root` would get, without Hatchling's help."""
    hatch = {**_inner(_read_toml(root, "pyproject.toml"), "tool", "hatch"), **_read_toml(root, "hatch.toml")}
    for_wheels = _inner(hatch, "build", "targets", "wheel", "hooks", "cubinet")
    table = for_wheels or _inner(hatch, "build", "hooks", "cubinet")
    if not table:
        raise ArgumentError(f"{os.path.join(root, 'pyproject.toml')} no longer has {TABLE}; install the project again")
    return parse_settings(root, table)


def _read_toml(root: str, name: str) -> Mapping[str, object]:
    """Return the tables of a file, or none if it is missing."""
    path = os.path.join(root, name)
    try:
        with open(path, "rb") as file:
            return tomllib.load(file)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise ArgumentError(f"cannot read {path}: {error}") from None


def _inner(table: Mapping[str, object], *keys: str) -> Mapping[str, object]:
    """Return the table that `keys` lead to, or an empty one."""
    for key in keys:
        value = table.get(key)
        if not isinstance(value, dict):
            return {}
        table = value
    return table


def _texts(table: Mapping[str, object], key: str, example: str) -> list[str]:
    """Return a value that is one string or a list of them."""
    value = table.get(key)
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not items or not all(isinstance(item, str) and item for item in items):
        found = "is missing" if value is None else f"is {value!r}"
        raise mistake(f"{key} {found}; give a list of strings, as in {key} = {example}")
    return items


def _manifests(root: str, table: Mapping[str, object]) -> list[str]:
    paths = []
    for name in _texts(table, "manifests", '["kernels.yaml"]'):
        path = os.path.join(root, name)
        if not os.path.isfile(path):
            raise mistake(f"there is no manifest {name}; list each file, by its path from pyproject.toml")
        paths.append(path)
    return paths


def _bundle(table: Mapping[str, object]) -> str:
    value = table.get("bundle")
    advice = 'give its path in the package, as in bundle = "mylib/kernels.cubinet"'
    if value is None:
        raise mistake(f"bundle is missing; {advice}")
    if not isinstance(value, str) or "\0" in value:
        raise mistake(f"bundle is {value!r}; {advice}")
    path = posixpath.normpath(value.replace("\\", "/"))
    if path.partition("/")[0] in ("", ".", "..") or value.endswith("/"):
        raise mistake(f"bundle is {value!r}; {advice}")
    return path


def _archs(table: Mapping[str, object]) -> list[str]:
    if "archs" not in table:
        return []
    texts = _texts(table, "archs", '["sm_80", "compute_80"]')
    for text in texts:
        try:
            split_targets(text, resolve=False)
        except ArgumentError as error:
            raise mistake(f"archs: {error}") from None
    return texts
