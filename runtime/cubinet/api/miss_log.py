"""Finds what a bundle lacks for a miss, and tells the miss log, if `CUBINET_MISSES` names one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..base import settings, warn_caller
from ..formats import BundleReader, Placement
from ..model import OLDEST_DRIVER, Arch, Variant


class Gap(NamedTuple):
    """Why a bundle could not serve a variant on one machine."""

    is_listed: bool
    target: Arch | None = None  # of the entry's targets that suit the GPU, the one that asks least of the driver
    driver: int | None = None  # the machine's, if it is too old for `target`, or else for the bundle's machine code
    needs: int | None = None  # the driver that is not

    @property
    def missing(self) -> list[str]:
        """What the log calls missing. An unlisted variant lacks an architecture too if listing it would not do."""
        if self.is_listed:
            return ["arch"]
        if self.driver or not self.target:
            return ["variant", "arch"]
        return ["variant"]


def find_gap(
    reader: BundleReader, variant: Variant, placements: Sequence[Placement] | None, gpu: int, driver_version: int | None
) -> Gap:
    """Return why `placements` did not serve. They are None if the bundle does not list the variant."""
    major, _, _ = reader.toolchain.get("nvcc", "").partition(".")
    for_machine_code = int(major) * 1000 if major.isdecimal() and len(major) == 2 else OLDEST_DRIVER

    suiting = [(placement.least_driver, placement.arch) for placement in placements or ()]
    suiting = [(driver, arch) for driver, arch in suiting if not arch.is_host and not arch.obstacle(gpu)]
    if not suiting:  # then go by what an image for one of the entry's targets would need
        entry = variant.entry
        archs = [arch for arch in entry.archs if not arch.is_host and not arch.obstacle(gpu) and entry.exists_for(arch)]
        suiting = [(OLDEST_DRIVER if arch.ptx else for_machine_code, arch) for arch in archs]
    needs, target = min(suiting) if suiting else (for_machine_code, None)
    if driver_version and driver_version < needs:
        return Gap(placements is not None, target, driver_version, needs)
    return Gap(placements is not None, target)


class MissRecorder:
    """Records each miss of one bundle once, however often the application asks again."""

    def __init__(self) -> None:
        self._missed: set[tuple[str, int]] = set()  # of variant keys and GPUs
        self._failed: set[tuple[str, int]] = set()

    def record_miss(self, variant: Variant, gpu: int, gap: Gap) -> None:
        """Record that the bundle has no usable image of `variant` for `gpu`."""
        request = (variant.key, gpu)
        if request not in self._missed:
            self._missed.add(request)
            _append(variant, gpu, gap)

    def record_failure(self, variant: Variant, gpu: int) -> None:
        """Record that the compiler rejected a variant that was missed.

        That is done once too, so that a variant's misses outnumber its failures if it ever compiled.
        """
        request = (variant.key, gpu)
        if request in self._missed and request not in self._failed:
            self._failed.add(request)
            _append(variant, gpu, None)


def _append(variant: Variant, gpu: int, gap: Gap | None) -> None:
    """Add a record to the log, if there is one. With no `gap`, it says that the compile failed."""
    path = settings.miss_log_path()
    if not path:
        return
    from ..formats import misses

    missing = gap.missing if gap else []
    miss = misses.Miss(variant.entry.name, variant.entry.params(variant.values), f"sm_{gpu}", missing, failed=not gap)
    if gap and "arch" in missing:
        miss = miss._replace(target=gap.target and str(gap.target), driver=gap.driver, needs=gap.needs)
    try:
        misses.append(path, miss)
    except OSError as error:
        warn_caller(f"cannot append to CUBINET_MISSES ({path}): {error.strerror}")
