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
    """The entries of kernels/calls.cu."""
    os.environ["CUBINET_NATIVE"] = "on" if native else "off"
    bundle = cubinet.open(path, jit="off", driver=driver)
    entries = {name: bundle.kernel(name) for name in ("axpy", "attend")} | {"run_axpy": bundle.launcher("run_axpy")}
    bundle.preload(entries.values())
    return entries


def bare_library(path: str, function: int) -> ctypes.CDLL:
    """bare_axpy.c, set to launch `function`."""
    library = ctypes.CDLL(path)
    ctypes.c_void_p.in_dll(library, "axpy").value = function
    return library


def timer(statement: str, **names: object) -> timeit.Timer:
    return timeit.Timer(statement, timer=time.process_time, globals=names)


def measure(groups: dict[str, dict[str, timeit.Timer]], calls: int) -> dict[str, dict[str, float]]:
    """Processor seconds per call. The ways in one group must give the driver the same launch."""
    control = standin.Standin(ctypes.CDLL("libcuda.so.1"))
    for name, ways in groups.items():
        control.launches.clear()
        for way in ways.values():
            way.timeit(2)
        seen = [(one.symbol, one.grid, one.block, one.stream, one.args) for one in control.launches]
        if seen != seen[:1] * 2 * len(ways) or (name != "lookup" and not seen):
            sys.exit(f"with {name}, the driver did not get the same launch from each: {seen}")
    control.record(False)
    timers = [way for ways in groups.values() for way in ways.values()]
    rounds = [{way: way.timeit(calls) / calls for way in timers} for _ in range(_ROUNDS)]
    return {
        name: {label: statistics.median(one[way] for one in rounds) for label, way in ways.items()}
        for name, ways in groups.items()
    }
