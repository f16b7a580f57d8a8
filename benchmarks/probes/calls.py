"""What the launch probes share: a bundle on each path, and timing ways to make one launch."""

from __future__ import annotations

import ctypes
import os
import statistics
import sys
import time
import timeit

import cubinet
import standin

_ROUNDS = 25


def loaded(path: str, driver: str, native: bool) -> dict[str, object]:
    """Open the bundle with the native path on or off, and return the entries of kernels/calls.cu, preloaded."""
    os.environ["CUBINET_NATIVE"] = "on" if native else "off"
    bundle = cubinet.open(path, jit="off", driver=driver)
    entries = {
        "axpy": bundle.kernel("axpy"),
        "attend": bundle.kernel("attend"),
        "run_axpy": bundle.launcher("run_axpy"),
    }
    bundle.preload(entries.values())
    return entries


def bare_library(path: str, function: int) -> ctypes.CDLL:
    """Load the library of bare_axpy.c, and set it to launch `function`."""
    library = ctypes.CDLL(path)
    ctypes.c_void_p.in_dll(library, "axpy").value = function
    return library


def timer(statement: str, **names: object) -> timeit.Timer:
    """Return a timer of the processor time of `statement`, in which `names` are the variables."""
    return timeit.Timer(statement, timer=time.process_time, globals=names)


def measure(groups: dict[str, dict[str, timeit.Timer]], calls: int) -> dict[str, dict[str, float]]:
    """Return the median processor seconds per call of each way to launch, by group and by label.

    The ways take turns, with `calls` calls in each batch.
    """
    control = standin.Standin(ctypes.CDLL("libcuda.so.1"))
    for name, ways in groups.items():
        _require_same_launch(control, name, ways)
    control.record(False)

    samples = {way: [] for ways in groups.values() for way in ways.values()}
    for _ in range(_ROUNDS):
        for way, seconds in samples.items():
            seconds.append(way.timeit(calls) / calls)

    medians = {}
    for name, ways in groups.items():
        medians[name] = {label: statistics.median(samples[way]) for label, way in ways.items()}
    return medians


def _require_same_launch(control: standin.Standin, group: str, ways: dict[str, timeit.Timer]) -> None:
    """Exit unless every way in a group gives the driver the same launch, both on its first call and on its second."""
    control.launches.clear()
    for way in ways.values():
        way.timeit(2)
    seen = [(launch.symbol, launch.grid, launch.block, launch.stream, launch.args) for launch in control.launches]
    if group == "lookup" and not seen:
        return  # it only gets a kernel
    if len(seen) != 2 * len(ways) or any(launch != seen[0] for launch in seen):
        sys.exit(f"with {group}, the driver did not get the same launch from each: {seen}")
