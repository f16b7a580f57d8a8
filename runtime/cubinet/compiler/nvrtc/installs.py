"""The copies of NVRTC on this machine, and the toolkit's headers that go with each. Nothing is loaded."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...model import Arch, driver_for_ptx
from ..toolchain.toolkits import BY_CUDA_12_WHEELS, BY_DISTRIBUTION, Toolkit, find_toolkits, package_folders

OLDEST = (12, 2)  # older ones reject the probes' initialisers
SYSTEM_HEADERS = "/usr/include"

# The parts of the headers that are packaged apart, and a file that shows each.
_PARTS = {"cudart": "cuda_fp16.h", "crt": "crt/host_defines.h", "cccl": "cuda/std/version"}
_MINOR_VERSION = re.compile(r"\.so\.\d+\.(\d+)$")  # the 9 of libnvrtc-builtins.so.12.9
_RUNTIME_VERSION = re.compile(rb"#define\s+CUDART_VERSION\s+(\d+)")  # 12090 for CUDA 12.9
_RUNTIME_VERSION_WITHIN = 1 << 16  # bytes from the start of its header


class Install(NamedTuple):
    """One copy of the library."""

    path: str
    builtins: str  # the path of libnvrtc-builtins, which it loads
    version: tuple[int, int]
    include_dirs: tuple[str, ...]
    lacking: tuple[str, ...]  # the parts of the toolkit's headers that this machine has none of
    found_by: str
    ptx_label: tuple[int, int] | None = None  # the version to give its PTX in place of its own, for an older driver

    def __str__(self) -> str:
        return f"NVRTC {self.version[0]}.{self.version[1]}"

    def least_driver(self, arch: Arch) -> int:
        """Return the oldest driver that can load its image for `arch`.

        Machine code runs on any driver of its major version. PTX needs one as new as its label.
        """
        major, minor = self.version
        if arch.ptx and self.ptx_label:
            return driver_for_ptx(*self.ptx_label)
        if arch.ptx:
            return major * 1000 + minor * 10
        return major * 1000


def extra_for(major: int | None) -> str:
    """Name the extra that installs NVRTC and all its headers, for a major version of CUDA or else for the newest."""
    if major is not None and major < 13:
        return "cubinet's 'nvrtc-cu12' extra"
    return "cubinet's 'nvrtc' extra"


def installs() -> list[Install]:
    """Return every copy, best first. Those with all their headers lead, since PyTorch's wheels leave some out."""
    by_path: dict[str, Install] = {}
    for toolkit in find_toolkits():
        for path in _libraries(toolkit):
            if path in by_path:
                continue
            install = _describe(path, toolkit)
            if install:
                by_path[path] = install
    return sorted(by_path.values(), key=lambda install: len(install.lacking))


def _libraries(toolkit: Toolkit) -> Iterator[str]:
    """Yield the path of each `libnvrtc.so.MAJOR` in a toolkit, newest first."""
    for name in toolkit.library_dirs:
        folder = f"{toolkit.root}/{name}"
        for path in sorted(glob.glob(f"{glob.escape(folder)}/libnvrtc.so.[1-9][0-9]"), reverse=True):
            # One folder may be reached by several links, as lib64 often is.
            yield os.path.join(os.path.realpath(folder), os.path.basename(path))


def _describe(path: str, toolkit: Toolkit) -> Install | None:
    """Return the version and the headers of the library at `path`, or None if its builtins are missing."""
    major = int(path.rpartition(".")[2])
    builtins = _builtins_by_minor_version(os.path.dirname(path), major)
    if not builtins:
        return None
    minor = max(builtins)

    include_dirs = _include_dirs(toolkit)
    lacking = set(_PARTS)
    for folder in include_dirs:
        lacking -= _parts_in(folder)
    if lacking:
        for folder in _spare_include_dirs(major):
            supplied = lacking & _parts_in(folder)
            if supplied:
                include_dirs.append(os.path.realpath(folder))
                lacking -= supplied
    return Install(path, builtins[minor], (major, minor), tuple(include_dirs), tuple(sorted(lacking)), toolkit.found_by)


def _builtins_by_minor_version(folder: str, major: int) -> dict[int, str]:
    """Return the copies of libnvrtc-builtins in `folder`. Only their names tell NVRTC's minor version."""
    builtins = {}
    for path in glob.glob(f"{glob.escape(folder)}/libnvrtc-builtins.so.{major}.*"):
        match = _MINOR_VERSION.search(path)
        if match:
            builtins[int(match[1])] = path
    return builtins


def _include_dirs(toolkit: Toolkit) -> list[str]:
    """Return the real paths of the folders that hold a toolkit's own headers, each once."""
    if toolkit.found_by == BY_CUDA_12_WHEELS:  # each of these packages has nothing but the toolkit's headers
        folders = [f"{root}/include" for root in toolkit.other_roots]
    else:
        folders = [folder for root in (toolkit.root, *toolkit.other_roots) for folder in _include_dirs_under(root)]
    real_paths = [os.path.realpath(folder) for folder in folders if os.path.isdir(folder)]
    return list(dict.fromkeys(real_paths))


def _include_dirs_under(root: str) -> list[str]:
    """Return the include folders of `root` that have any CUDA headers. Since CUDA 13, CCCL's are in a subfolder."""
    folders = []
    for folder in [*sorted(glob.glob(f"{glob.escape(root)}/targets/*/include")), f"{root}/include"]:
        cccl = f"{folder}/cccl"
        if _parts_in(folder) or _parts_in(cccl):
            folders += [folder, cccl]
    return folders


def _parts_in(folder: str) -> set[str]:
    """Return the parts of the toolkit's headers that `folder` has."""
    return {part for part, header in _PARTS.items() if os.path.isfile(f"{folder}/{header}")}


def _spare_include_dirs(major: int) -> Iterator[str]:
    """Yield the folders from which missing headers may be borrowed: other toolkits' of one version, then Triton's."""
    for toolkit in find_toolkits():
        if toolkit.found_by == BY_DISTRIBUTION:  # that would bring all the system's headers along
            continue
        folders = _include_dirs_under(toolkit.root)
        if folders and _major_version(folders[0]) == major:
            yield from folders
    # PyTorch installs Triton. Its copy may be of another major version, which `crt` hardly differs between.
    for packages in package_folders():
        yield f"{packages}/triton/backends/nvidia/include"


def _major_version(include_dir: str) -> int | None:
    """Return the major version of the CUDA runtime whose headers are in `include_dir`, if any are."""
    try:
        with open(f"{include_dir}/cuda_runtime_api.h", "rb") as file:
            match = _RUNTIME_VERSION.search(file.read(_RUNTIME_VERSION_WITHIN))
    except OSError:
        return None
    return int(match[1]) // 1000 if match else None
