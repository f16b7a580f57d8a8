"""gemm.py CALLS: prints, as JSON, the processor seconds per call of the launcher and of the PyTorch extension."""

import ctypes
import json
import statistics
import sys
import time
import timeit

import cubinet_gemm
import torch

import standin

_ROUNDS = 25


def measure(calls: int) -> list[float]:
    """Return the median seconds per call of the launcher and of the extension, which take turns."""
    import pytorch_gemm  # after torch, whose libraries it needs

    control = standin.Standin(ctypes.CDLL("libcuda.so.1"))
    tensors = {name: torch.empty(256, 256, dtype=torch.float16, device="cuda") for name in "abd"}
    launcher = cubinet_gemm.open(jit="off").launcher("gemm", T=torch.float16)
    timers = [
        timeit.Timer("gemm(a, b, d, 256, 256, 256)", timer=time.process_time, globals={**tensors, "gemm": gemm})
        for gemm in (launcher, pytorch_gemm.gemm)
    ]
    counted = ctypes.c_long.in_dll(ctypes.CDLL(None), "counted_launches")  # the extension's; see launches.c
    counted.value = 0
    for timer in timers:
        timer.timeit(1)
    if (len(control.launches), counted.value) != (1, 1):
        sys.exit(f"each should launch once, but they made {len(control.launches)} and {counted.value} launches")
    control.record(False)
    samples = {timer: [] for timer in timers}
    for _ in range(_ROUNDS):
        for timer, seconds in samples.items():
            seconds.append(timer.timeit(calls) / calls)
    return [statistics.median(seconds) for seconds in samples.values()]


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
