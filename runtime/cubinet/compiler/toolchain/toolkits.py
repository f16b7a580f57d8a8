"""The places where a CUDA toolkit may be installed, in order of preference. nvcc and NVRTC are both looked for here.

It imports only the standard library, so that the scripts in `tools/` can run it before cubinet is installed.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

DEFAULT_INSTALL = "/usr/local/cuda"
DISTRIBUTION = "/usr"

# The values of `Toolkit.found_by` whose headers need a rule of their own.
BY_CUDA_12_WHEELS = "this environment's CUDA 12 wheels"
BY_DISTRIBUTION = "the system's libraries"

_WHEEL_FOLDER = re.compile(r"cu\d+")  # since CUDA 13, all the wheels of a toolkit share one, such as nvidia/cu13
_CUDA_12_HEADER_PACKAGES = ("cuda_runtime", "cuda_cccl", "cuda_nvcc", "curand")


class Toolkit(NamedTuple):
    """A place that may hold a toolkit, or a part of one. None of its paths need exist."""

    root: str
    found_by: str  # for people, such as "CUDA_HOME"
    nvcc: str | None  # where its nvcc would be; None if nvcc is never taken from such a place
    library_dirs: tuple[str, ...] = ("lib64", "lib")  # relative to `root`
    other_roots: tuple[str, ...] = ()  # where the rest of its packages may be


def find_toolkits() -> Iterator[Toolkit]:
    """Yield each place that may hold a toolkit, best first."""
    yield from _wheels()
    yield from _cuda_12_wheels()
    for variable in "CUDA_HOME", "CUDA_PATH":
        root = os.environ.get(variable)
        if root:
            yield Toolkit(root, variable, _nvcc_in(root))
    nvcc = shutil.which("nvcc")
    if nvcc:
        yield Toolkit(os.path.dirname(os.path.dirname(nvcc)), "PATH", nvcc)
    yield Toolkit(DEFAULT_INSTALL, "the default install", _nvcc_in(DEFAULT_INSTALL))

    # conda installs a toolkit in its environment's prefix, and a distribution among the system's own files.
    # Their nvcc is used only if it is on PATH.
    yield Toolkit(sys.prefix, "this environment's prefix", nvcc=None)
    conda_prefix = os.environ.get("CONDA_PREFIX")
    if conda_prefix:
        yield Toolkit(conda_prefix, "CONDA_PREFIX", nvcc=None)
    yield Toolkit(DISTRIBUTION, BY_DISTRIBUTION, nvcc=None, library_dirs=(f"lib/{os.uname().machine}-linux-gnu",))


def package_folders() -> list[str]:
    """Return the folders in which this environment's wheels may be installed."""
    return [folder for folder in sys.path if folder]


def wheel_toolkits() -> Iterator[str]:
    """Yield the root of each toolkit that NVIDIA's wheels for CUDA 13 or later have installed, newest first."""
    for packages in package_folders():
        nvidia = os.path.join(packages, "nvidia")
        try:
            names = os.listdir(nvidia)
        except OSError:
            continue
        for name in sorted(names, reverse=True):
            if _WHEEL_FOLDER.fullmatch(name):
                yield os.path.join(nvidia, name)


def _wheels() -> Iterator[Toolkit]:
    """Yield the toolkits of `wheel_toolkits`. The packages of one may be spread over an environment and its base."""
    roots = list(wheel_toolkits())
    for root in roots:
        version = os.path.basename(root)
        others = tuple(other for other in roots if other != root and os.path.basename(other) == version)
        yield Toolkit(root, "this environment's toolkit wheels", _nvcc_in(root), other_roots=others)


def _cuda_12_wheels() -> Iterator[Toolkit]:
    """Yield the places of CUDA 12's wheels, which each have a folder of their own. They have NVRTC, but no nvcc."""
    folders = package_folders()
    others = tuple(f"{packages}/nvidia/{name}" for name in _CUDA_12_HEADER_PACKAGES for packages in folders)
    for packages in folders:
        root = f"{packages}/nvidia/cuda_nvrtc"
        yield Toolkit(root, BY_CUDA_12_WHEELS, nvcc=None, library_dirs=("lib",), other_roots=others)


def _nvcc_in(root: str) -> str:
    return os.path.join(root, "bin", "nvcc")
