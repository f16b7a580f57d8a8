"""Where NVRTC is installed, and which headers go with each copy. Nothing is loaded."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from ..toolchain import toolkits, wheel_toolkits

OLDEST = (12, 2)  # older ones reject the probes' initialisers
_DISTRIBUTION = "/usr"
SYSTEM_HEADERS = f"{_DISTRIBUTION}/include"
_CUDA_12_PACKAGES = ("cuda_runtime", "cuda_cccl", "cuda_nvcc", "curand")
# The parts of the headers that are packaged apart, and a file that shows each.
_PARTS = {"cudart": "cuda_fp16.h", "crt": "crt/host_defines.h", "cccl": "cuda/std/version"}


class Install(NamedTuple):
    """One copy of the library. `lacking` names the parts of the toolkit's headers that this machine has none of."""

    path: str
    builtins: str
    version: tuple[int, int]
    include_dirs: tuple[str, ...]
    lacking: tuple[str, ...]

    def __str__(self) -> str:
        return f"NVRTC {self.version[0]}.{self.version[1]}"


def installs() -> list[Install]:
    """In order of preference. Those with all their headers come first, and PyTorch's wheels leave some out."""
    found: dict[str, Install] = {}
    for folder, headers in _places():
        for path in sorted(glob.glob(f"{glob.escape(folder)}/libnvrtc.so.[1-9][0-9]"), reverse=True):
            name = os.path.join(os.path.realpath(folder), os.path.basename(path))
            if name not in found and (install := _install(name, int(path[-2:]), headers)):
                found[name] = install
    return sorted(found.values(), key=lambda install: len(install.lacking))


def _roots() -> list[str]:
    """Toolkits, then the prefixes that conda installs one in."""
    prefixes = [sys.prefix, *filter(None, [os.environ.get("CONDA_PREFIX")])]
    return list(dict.fromkeys([*(root for root, _ in toolkits()), *prefixes]))


def _places() -> Iterator[tuple[str, list[str]]]:
    """Each folder that may hold the library, and those that may hold its headers."""
    sites, wheels = list(filter(None, sys.path)), list(wheel_toolkits())
    for root in wheels:  # the packages of one toolkit may be spread over an environment and its base
        alike = [one for one in (root, *wheels) if os.path.basename(one) == os.path.basename(root)]
        yield f"{root}/lib", [folder for one in alike for folder in _headers(one)]
    cuda_12 = [f"{site}/nvidia/{package}/include" for package in _CUDA_12_PACKAGES for site in sites]
    yield from ((f"{site}/nvidia/cuda_nvrtc/lib", cuda_12) for site in sites)
    for root in _roots():
        yield from ((f"{root}/{name}", _headers(root)) for name in ("lib64", "lib"))
    yield f"{_DISTRIBUTION}/lib/{os.uname().machine}-linux-gnu", _headers(_DISTRIBUTION)


def _headers(root: str) -> list[str]:
    folders = [*sorted(glob.glob(f"{glob.escape(root)}/targets/*/include")), f"{root}/include"]
    return [
        one for folder in folders if _parts(folder) or _parts(f"{folder}/cccl") for one in (folder, f"{folder}/cccl")
    ]


def _parts(folder: str) -> set[str]:
    return {part for part, name in _PARTS.items() if os.path.isfile(f"{folder}/{name}")}


def _install(path: str, major: int, headers: list[str]) -> Install | None:
    """Only the name of the builtins has the minor version."""
    names = glob.glob(f"{glob.escape(os.path.dirname(path))}/libnvrtc-builtins.so.{major}.*")
    minors = {int(match[1]): name for name in names if (match := re.search(r"\.so\.\d+\.(\d+)$", name))}
    if not minors:
        return None
    folders = list(dict.fromkeys(os.path.realpath(folder) for folder in headers if os.path.isdir(folder)))
    lacking = set(_PARTS).difference(*map(_parts, folders))
    for folder in _spare_headers(major) if lacking else ():
        if lacking & _parts(folder):
            folders.append(os.path.realpath(folder))
            lacking -= _parts(folder)
    return Install(path, minors[max(minors)], (major, max(minors)), tuple(folders), tuple(sorted(lacking)))


def _spare_headers(major: int) -> Iterator[str]:
    """Those of other toolkits of one major version, then the copy in Triton, which PyTorch installs."""
    for root in _roots():
        if (folders := _headers(root)) and _major(folders[0]) == major:
            yield from folders
    # Triton's copy may be of another major version, which `crt` hardly differs between.
    yield from (f"{site}/triton/backends/nvidia/include" for site in filter(None, sys.path))


def _major(folder: str) -> int | None:
    try:
        with open(f"{folder}/cuda_runtime_api.h", "rb") as file:
            match = re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", file.read(1 << 16))
    except OSError:
        return None
    return int(match[1]) // 1000 if match else None
