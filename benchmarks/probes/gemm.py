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
    import pytorch_gemm  # after torch, whose libraries it needs

    control = standin.Standin(ctypes.CDLL("libcuda.so.1"))
    tensors = {name: torch.empty(256, 256, dtype=torch.float16, device="cuda") for name in "abd"}
    timers = [
        timeit.Timer("gemm(a, b, d, 256, 256, 256)", timer=time.process_time, globals={**tensors, "gemm": gemm})
        for gemm in (cubinet_gemm.open(jit="off").launcher("gemm", T=torch.float16), pytorch_gemm.gemm)
    ]
    counted = ctypes.c_long.in_dll(ctypes.CDLL(None), "counted_launches")
    counted.value = 0
    for timer in timers:
        timer.timeit(1)
    if (len(control.launches), counted.value) != (1, 1):
        sys.exit(f"each should launch once, but they made {len(control.launches)} and {counted.value} launches")
    control.record(False)
    rounds = [[timer.timeit(calls) / calls for timer in timers] for _ in range(_ROUNDS)]
    return [statistics.median(own) for own in zip(*rounds, strict=True)]


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
