"""Finds the oldest driver on which a bundle runs without a compile, and says so."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..base import abbreviate
from ..model import cuda_version, dotted, driver_name
from .bundle_reader import BundleReader


class DriverNeeds(NamedTuple):
    """What a bundle asks of the driver. `str` gives it as a phrase, such as `needs driver 580 (CUDA 13.0) or newer`."""

    by_gpu: dict[int, int]  # the least driver for each GPU that has an image
    for_machine_code: int  # the least that takes all the machine code, or 0 if there is none

    @property
    def least(self) -> int:
        """The oldest driver that will do on all those GPUs, or 0 if the bundle has no code for any."""
        return max(self.by_gpu.values(), default=0)

    def as_json(self) -> str | None:
        """Return the CUDA version of `least`, such as "12.0"."""
        return cuda_version(self.least) if self.least else None

    def __str__(self) -> str:
        if not self.least:
            return "needs no driver for what is prebuilt"
        text = f"needs {driver_name(self.least)} or newer"
        lower = {gpu: driver for gpu, driver in self.by_gpu.items() if driver < self.least}
        if lower:
            gpus = abbreviate(map(dotted, lower), len(lower))
            text += f"; on GPUs of {gpus}, {driver_name(max(lower.values()))} will do"
        if self.for_machine_code > self.least:
            text += f"; before {driver_name(self.for_machine_code)} it runs from PTX"
        return text


def driver_needs(reader: BundleReader, gpus: Collection[int] = ()) -> DriverNeeds:
    """Return what a bundle needs.

    It is judged on `gpus`, or else on each GPU that a target names. A variant that has no image for a GPU needs a
    compile under any driver, and so does not count there.
    """
    target_sets = []
    for with_host in reader.target_sets():
        target_sets.append([(arch, driver) for arch, driver in with_host if not arch.is_host])
    gpus = gpus or {arch.capability for targets in target_sets for arch, _ in targets}

    by_gpu: dict[int, int] = {}
    for_machine_code = 0
    for gpu in sorted(gpus):
        for targets in target_sets:
            runnable = [(arch, driver) for arch, driver in targets if not arch.obstacle(gpu)]
            if runnable:
                by_gpu[gpu] = max(by_gpu.get(gpu, 0), min(driver for _, driver in runnable))
            for_machine_code = max([for_machine_code, *(driver for arch, driver in runnable if not arch.ptx)])
    return DriverNeeds(by_gpu, for_machine_code)
