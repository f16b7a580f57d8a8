"""launch.py BUNDLE CALLS: prints, as JSON, the seconds per call of each way to launch on the stand-in driver."""

from __future__ import annotations

import json
import statistics
import sys
import timeit

import numpy
import pycuda.driver
import pycuda.gpuarray

import cubinet
import standin

_ROUNDS = 25
_CHECKED = "kernel.launch((4, 1, 1), (256, 1, 1), x, y, 2.0, 1024)"
_UNCHECKED = "function(x, y, a, n, grid=(4, 1, 1), block=(256, 1, 1))"
_PREPARED = "function.prepared_call((4, 1, 1), (256, 1, 1), {}, 2.0, 1024)"
_LOOKUP = "bundle.kernel('block_sum', T='float', BLOCK=256, UNROLL=4)"


def measure(path: str, calls: int) -> dict[str, float]:
    control = standin.load()
    bundles = {driver: cubinet.open(path, jit="off", driver=driver) for driver in ("pycuda", "libcuda")}
    kernels = {driver: bundle.kernel("axpy") for driver, bundle in bundles.items()}
    buffers = {
        "GPUArrays": {name: pycuda.gpuarray.empty(1024, numpy.float32) for name in "xy"},
        "DeviceAllocations": {name: pycuda.driver.mem_alloc(4096) for name in "xy"},
    }
    peer = {"function": kernels["pycuda"].function(), "a": numpy.float32(2), "n": numpy.int32(1024)}
    peer["function"].prepare("PPfi")
    timers = {"lookup": timeit.Timer(_LOOKUP, globals={"bundle": bundles["pycuda"]})}
    for kind, pair in buffers.items():
        ways = {driver: timeit.Timer(_CHECKED, globals={**pair, "kernel": kernels[driver]}) for driver in kernels}
        ways["unchecked"] = timeit.Timer(_UNCHECKED, globals=pair | peer)
        pointers = "x.gpudata, y.gpudata" if kind == "GPUArrays" else "x, y"
        ways["prepared"] = timeit.Timer(_PREPARED.format(pointers), globals=pair | peer)
        control.launches.clear()
        for way, timer in ways.items():
            timer.timeit(1)
            timers[f"{kind} {way}"] = timer
        seen = [(launch.symbol, launch.grid, launch.block, launch.args) for launch in control.launches]
        if seen != seen[:1] * len(ways) or not seen:
            sys.exit(f"with {kind}, the driver did not get the same launch from each: {seen}")
    control.record(False)
    rounds = [{name: timer.timeit(calls) / calls for name, timer in timers.items()} for _ in range(_ROUNDS)]
    return {name: statistics.median(one[name] for one in rounds) for name in timers}


if __name__ == "__main__":
    pycuda.driver.init()
    context = pycuda.driver.Device(0).make_context()
    try:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
    finally:
        context.pop()
