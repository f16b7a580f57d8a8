"""The three ways to name a driver's age: its own release, its CUDA version, and the newest PTX that it takes.

A CUDA version is a number as the driver gives it: 12040 stands for 12.4.
"""

from __future__ import annotations

from .arch import cuda_version

OLDEST_DRIVER = 12000  # host code needs `cuCtxGetId`, and no supported toolkit makes machine code for an older one

# The release of NVIDIA's Linux driver that brought each CUDA version.
_RELEASES = {
    11000: 450,
    11010: 455,
    11020: 460,
    11030: 465,
    11040: 470,
    11050: 495,
    11060: 510,
    11070: 515,
    11080: 520,
    12000: 525,
    12010: 530,
    12020: 535,
    12030: 545,
    12040: 550,
    12050: 555,
    12060: 560,
    12070: 565,
    12080: 570,
    12090: 575,
    13000: 580,
    13010: 590,
    13020: 595,
    13030: 610,
}
_CUDA_WITHOUT_NEW_PTX = 12060  # so PTX 8.6 to 8.8 came with CUDA 12.7 to 12.9
# The CUDA version that brought each compute capability, for those after `OLDEST_DRIVER`.
_GPUS_SINCE = {100: 12070, 101: 12070, 120: 12080, 103: 12090, 121: 12090, 88: 13000, 110: 13000}


def driver_name(version: int) -> str:
    """Name a driver for people: `driver 550 (CUDA 12.4)` for 12040."""
    if version in _RELEASES:
        return f"driver {_RELEASES[version]} (CUDA {cuda_version(version)})"
    return f"a driver for CUDA {cuda_version(version)}"


def cuda_of_release(release: int) -> int | None:
    """Return the newest CUDA version that a release such as 580 is known to support, or None if it is before 11."""
    return max((version for version, first in _RELEASES.items() if first <= release), default=None)


def driver_for_gpu(gpu: int) -> int:
    """Return the oldest driver that knows a compute capability, or 0 if it is not known to be a recent one."""
    return _GPUS_SINCE.get(gpu, 0)


def driver_for_ptx(major: int, minor: int) -> int:
    """Return the oldest driver that takes PTX of this ISA version, which is 8.0 or newer."""
    version = (major + 4) * 1000 + minor * 10
    if _CUDA_WITHOUT_NEW_PTX <= version < 13000:
        return version + 10
    return version


def ptx_of_driver(version: int) -> tuple[int, int]:
    """Return the newest version of the PTX ISA that a driver takes."""
    if _CUDA_WITHOUT_NEW_PTX <= version < 13000:
        version -= 10
    return version // 1000 - 4, version % 1000 // 10
