"""Copies a project's folder, so that its `setup.py` can write what it likes."""

from __future__ import annotations

import contextlib
import os
import re
import shutil

_CACHES = ("__pycache__", ".eggs", ".tox", ".nox", ".mypy_cache", ".ruff_cache", ".pytest_cache")
_OLD_BUILD = re.compile(r"lib|(lib|temp|bdist)\..+")  # in `build`; setuptools would put their files in the wheel


def copy_project(project: str, work: str) -> str:
    """Copy the folder `project` to the same path under `work`, and return the copy's path.

    Each folder above the copy gets links to what the real one holds, since a script may name `../csrc`.
    """
    copy = work + project
    _copy_folder(project, copy, project, work)
    folder = project
    while folder != os.path.dirname(folder):
        folder, own_name = os.path.split(folder)
        with contextlib.suppress(PermissionError):
            for name in os.listdir(folder):
                if name != own_name:
                    os.symlink(os.path.join(folder, name), os.path.join(work + folder, name))
    return copy


def _copy_folder(source: str, destination: str, project: str, work: str) -> None:
    """Copy one folder of the project, and all below it."""
    os.makedirs(destination)
    with os.scandir(source) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        path = os.path.join(destination, entry.name)
        if entry.is_symlink():
            target = os.readlink(entry.path)
            leads_inside = os.path.isabs(target) and f"{os.path.realpath(target)}/".startswith(f"{project}/")
            os.symlink(work + os.path.realpath(target) if leads_inside else target, path)
        elif entry.is_file():
            shutil.copyfile(entry.path, path)
            os.chmod(path, 0o755 if entry.stat().st_mode & 0o100 else 0o644)  # a wheel records the mode
        elif not entry.is_dir() or _is_left_out(entry, project, work):
            continue
        elif entry.name == "objects" and os.path.isfile(os.path.join(source, "HEAD")):
            _borrow_git_objects(entry.path, path)
        else:
            _copy_folder(entry.path, path, project, work)


def _is_left_out(folder: os.DirEntry[str], project: str, work: str) -> bool:
    """Tell whether a folder is a cache, an environment, an earlier build's, or the one that the copy is made in."""
    if folder.name in _CACHES or folder.path == os.path.dirname(work):
        return True
    if os.path.dirname(folder.path) == os.path.join(project, "build") and _OLD_BUILD.fullmatch(folder.name):
        return True
    return any(os.path.exists(os.path.join(folder.path, name)) for name in ("pyvenv.cfg", "conda-meta"))


def _borrow_git_objects(source: str, destination: str) -> None:
    """Have git read a repository's history where it is, and write anything new in the copy."""
    os.makedirs(os.path.join(destination, "info"))
    with open(os.path.join(destination, "info", "alternates"), "wb") as file:
        file.write(os.fsencode(source) + b"\n")
