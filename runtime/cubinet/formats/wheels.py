"""Opens the bundles that a path stands for, so that a wheel will do wherever a bundle is read.

    kernels.cubinet                             a bundle
    dist/k-1.0-py3-none-any.whl                 each bundle in the wheel, whichever tool packed it
    dist/k-1.0-py3-none-any.whl/k/a.cubinet     one of them, as Python's own import paths name a member

A member is a bundle if it begins as one, whatever its name. Nothing is unpacked to the disk.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..base import ArgumentError, BundleError, suggest
from .bundle_reader import ROOT, ROOT_PREFIX, BundleReader

if TYPE_CHECKING:
    import zipfile

_SUFFIX = ".whl"
_ZIP_HEADER_SIZE = 30  # the bytes before a member's name
_BUNDLE_START = ROOT.encode() + ROOT_PREFIX  # what follows them


def open_bundles(path: str, label: str) -> list[BundleReader]:
    """Open the one or more bundles at `path`, which messages call `label`. Those of a wheel are `LABEL/MEMBER`."""
    wheel, member = split_wheel_path(path)
    if wheel is None:
        return [BundleReader(path, label)]
    import zipfile  # slow to import, and seldom needed
    import zlib

    label = label.removesuffix(f"/{member}")
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = _chosen_members(archive, member, label)
            return [BundleReader(archive.read(name), f"{label}/{name}") for name in names]
    except OSError as error:
        raise BundleError(f"{label}: cannot read the wheel: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise BundleError(f"{label}: not a wheel, or damaged: {str(error) or 'it is cut short'}") from None


def open_bundle(path: str, label: str) -> BundleReader:
    """Open the bundle at `path`. Raise `ArgumentError` if that is a wheel with several."""
    first, *others = open_bundles(path, label)
    if others:
        choices = "".join(f"\n  {reader.label}" for reader in (first, *others))
        raise ArgumentError(f"{label} holds {len(others) + 1} bundles; name one of them:{choices}")
    return first


def split_wheel_path(path: str) -> tuple[str | None, str]:
    """Return the wheel that `path` names or leads into, or None, and the member that it names, or an empty string."""
    if path.endswith(_SUFFIX) and (os.path.isfile(path) or not os.path.exists(path)):
        return path, ""
    wheel, separator, member = path.rpartition(f"{_SUFFIX}/")
    if separator and os.path.isfile(wheel + _SUFFIX):
        return wheel + _SUFFIX, member
    return None, ""


def _chosen_members(archive: zipfile.ZipFile, member: str, label: str) -> list[str]:
    """Return the names of the wheel's bundles, or only `member` if that is given. Raise if there is none."""
    names = sorted(name for name in archive.namelist() if _is_bundle(archive, name))
    if not names:
        raise BundleError(f"{label}: the wheel holds no cubinet bundle")
    if not member:
        return names
    if member not in names:
        raise ArgumentError(f"{label} has no bundle '{member}'; {suggest(member, names)}")
    return [member]


def _is_bundle(archive: zipfile.ZipFile, name: str) -> bool:
    """Tell a bundle by its name, so that a damaged one is reported, or else by its first bytes."""
    if name.endswith(".cubinet"):
        return True
    with archive.open(name) as file:
        return file.read(_ZIP_HEADER_SIZE + len(_BUNDLE_START))[_ZIP_HEADER_SIZE:] == _BUNDLE_START
