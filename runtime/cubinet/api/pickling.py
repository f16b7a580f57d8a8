"""Pickles bundles, kernels and launchers by reference, and finds them again in another process or on another machine.

A bundle's pickle says how to open it, and a variant's adds its name and its parameters. Each also has the digest of
what it stood for, so that a change never goes unnoticed.

Users keep pickles in their checkpoints. So the functions that those name keep their names and their parameters.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from types import ModuleType
from typing import NamedTuple, Protocol, cast

from ..base import ArgumentError, BundleError, Error, KernelNotFound, warn_caller
from ..model import Variant, as_keywords
from ..pytorch import enrolled_handles

Reduction = tuple[Callable[..., object], tuple[object, ...]]  # what `__reduce__` returns
_Options = Mapping[str, str | None]


class _Origin(Protocol):
    """How a bundle was opened. Its pickle is loaded as the bundle."""

    path: str
    is_resource: bool
    options: _Options
    digest: str
    opener: Callable[[], object] | None


class _Bundle(Protocol):
    """What is needed of a `Bundle`."""

    @property
    def _origin(self) -> _Origin: ...


class _VariantHandle(Protocol):
    """What is needed of a `Kernel` or a `Launcher`."""

    _kind: str
    _variant: Variant
    _is_pinned: bool


class _Opening(NamedTuple):
    """A file with the options that it is opened with."""

    path: str
    options: tuple[tuple[str, str | None], ...]


# What this process has pickled, by opening and digest, and for a variant by its key too. Those come back as themselves.
_pickled_bundles: weakref.WeakValueDictionary[tuple[_Opening, str], _Bundle] = weakref.WeakValueDictionary()
_pickled_variants: weakref.WeakValueDictionary[tuple[_Opening, str, str], object] = weakref.WeakValueDictionary()
# What pickles have opened, so that a worker which gets a kernel with each task loads it once.
_reopened: dict[_Opening, _Bundle] = {}


def _opening(origin: _Origin) -> _Opening:
    return _Opening(os.path.realpath(origin.path), tuple(origin.options.items()))


# Pickling


def reduce_bundle(bundle: _Bundle) -> Reduction:
    """Return the pickle of a bundle."""
    origin = bundle._origin
    _pickled_bundles[_opening(origin), origin.digest] = bundle
    return restore_bundle, (origin, origin.digest)


def reduce_variant(origin: _Origin, handle: _VariantHandle) -> Reduction:
    """Return the pickle of a kernel or a launcher of a bundle."""
    entry, values, key, _ = handle._variant
    _pickled_variants[_opening(origin), origin.digest, key] = handle
    params = as_keywords(entry.params(values))
    return restore_variant, (origin, handle._kind, entry.name, params, key, handle._is_pinned)


def reduce_origin(origin: _Origin, open_bundle: Callable[..., object]) -> Reduction:
    """Return the pickle of how a bundle was opened. `open_bundle` is `cubinet.open`."""
    opener = origin.opener
    if opener is None:
        if origin.is_resource and _file_at(origin.path) is None:
            raise ArgumentError(
                "a bundle that was opened from an object with no path cannot be pickled, nor can its kernels; "
                "open it from a file or a package"
            )
        package, inner_path = _place_in_package(origin.path)
        opener = functools.partial(open_place, open_bundle, origin.path, package, inner_path, dict(origin.options))
    return reopen, (opener, origin.digest, dict(origin.options))


def _place_in_package(path: str) -> tuple[str, str]:
    """Return the imported package that holds the file at `path`, and its path in there. Both are "" if none does."""
    file = PurePath(path)
    for folder in reversed(file.parents):
        package = sys.modules.get(folder.name)
        if not isinstance(package, ModuleType):
            continue
        if os.path.realpath(folder) in map(os.path.realpath, vars(package).get("__path__", ())):
            return folder.name, str(file.relative_to(folder))
    return "", ""


# Unpickling


def open_place(
    open_bundle: Callable[..., object], path: str, package: str, inner_path: str, options: _Options
) -> object:
    """Open the bundle in `package`, wherever that is installed, or else the one at `path`."""
    for candidate in [*_paths_in_package(package, inner_path), path]:
        file = _file_at(candidate)
        if file is not None:
            return open_bundle(file, **options)
    if package:
        raise BundleError(f"no package '{package}' with {inner_path} is installed; install it")
    raise BundleError(f"there is no file {path}; put the bundle there")


def _paths_in_package(package: str, inner_path: str) -> Iterator[str]:
    """Yield the paths that a file of a top-level package may have. The package is not imported."""
    if not package:
        return
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a module of this name was made by hand
        return
    if spec:
        for folder in spec.submodule_search_locations or ():
            yield os.path.join(folder, inner_path)


def _file_at(path: str) -> str | zipfile.Path | None:
    """Return what `cubinet.open` takes for the file at `path`, which may lead into a ZIP file, or else None."""
    if os.path.isfile(path):
        return path
    for archive in PurePath(path).parents:
        if os.path.isfile(archive) and zipfile.is_zipfile(archive):
            member = zipfile.Path(str(archive), str(PurePath(path).relative_to(archive)))
            return member if member.exists() else None
    return None


def reopen(opener: Callable[[], _Bundle], digest: str, options: _Options) -> _Bundle:
    """Return the bundle that `opener` gives. If that fails, an open one with this digest and these options will do."""
    try:
        bundle = opener()
    except Error as error:
        for handle in enrolled_handles():
            origin = vars(handle).get("_origin")
            if origin and (origin.digest, origin.options) == (digest, options):
                return cast("_Bundle", handle)
        problem = "cannot unpickle a cubinet bundle, and no copy of it is open with the same options"
        raise type(error)(f"{problem}: {error}") from None
    opening = _opening(bundle._origin)
    known = _pickled_bundles.get((opening, bundle._origin.digest)) or _reopened.get(opening)
    if known and known._origin.digest == bundle._origin.digest:
        return known
    _reopened[opening] = bundle
    return bundle


def restore_bundle(bundle: _Bundle, digest: str) -> _Bundle:
    """Return `bundle`, with a warning unless it is the one that was pickled."""
    if bundle._origin.digest != digest:
        warn_caller(f"{bundle._origin.path} has changed since it was pickled; its present kernels will run")
    return bundle


def restore_variant(
    bundle: _Bundle, kind: str, name: str, params: Mapping[str, str | None], key: str, is_pinned: bool
) -> object:
    """Return a variant of `bundle`. If its key has changed, that is an error where it `is_pinned`, else a warning."""
    origin = bundle._origin
    pickled = _pickled_variants.get((_opening(origin), origin.digest, key))
    if pickled:
        return pickled
    try:
        handle: _VariantHandle = getattr(bundle, kind)(name, **params)
    except (KernelNotFound, ArgumentError) as error:
        raise KernelNotFound(f"cannot unpickle the {kind} '{name}', since its bundle has changed: {error}") from None
    if handle._variant.key != key:
        change = f"the sources or options of {handle._variant} in {origin.path} have changed since it was pickled"
        if is_pinned:
            raise KernelNotFound(f"cannot unpickle a {kind} that by_key pinned to {key}: {change}")
        warn_caller(f"{change}; the present {kind} will run")
    if is_pinned:
        handle._is_pinned = True
    return handle
