"""allocate.py BUNDLE CALLS: prints, as JSON, the processor seconds per call of both builds of the small extension."""

import importlib
import json
import statistics
import sys
import time
import timeit

import torch

import cubinet

_ROUNDS = 25


def measure(modules: list[object], device: str, calls: int) -> list[float]:
    """Return the median seconds per call for each module. They take turns."""
    tensors = {name: torch.empty(256, 256, device=device) for name in "ab"}
    samples = {}
    for module in modules:
        result = module.allocate(*tensors.values())
        if (result.shape, result.device.type) != ((256, 256), device):
            sys.exit(f"{module} gave a tensor of {result.shape} on {result.device}")
        names = {**tensors, "allocate": module.allocate}
        samples[timeit.Timer("allocate(a, b)", timer=time.process_time, globals=names)] = []
    for _ in range(_ROUNDS):
        for timer, seconds in samples.items():
            seconds.append(timer.timeit(calls) / calls)
    return [statistics.median(seconds) for seconds in samples.values()]


if __name__ == "__main__":
    both = [cubinet.open(sys.argv[1]).extension("timed"), importlib.import_module("timed")]
    print(json.dumps({device: measure(both, device, int(sys.argv[2])) for device in ("cuda", "cpu")}))
