"""allocate.py BUNDLE CALLS: prints, as JSON, the processor seconds per call in both builds of the small extension."""

import importlib
import json
import statistics
import sys
import time
import timeit
from collections.abc import Callable

import torch

import cubinet

_ROUNDS = 25
_FUNCTIONS = {"torch::empty_like": "allocate", "at::empty": "allocate_in_aten"}


def measure(functions: list[Callable], device: str, calls: int) -> list[float]:
    """Return the median seconds per call for each function. They take turns."""
    tensors = {name: torch.empty(256, 256, device=device) for name in "ab"}
    samples = {}
    for function in functions:
        result = function(*tensors.values())
        if (result.shape, result.device.type) != ((256, 256), device):
            sys.exit(f"{function} gave a tensor of {result.shape} on {result.device}")
        names = {**tensors, "allocate": function}
        samples[timeit.Timer("allocate(a, b)", timer=time.process_time, globals=names)] = []
    for _ in range(_ROUNDS):
        for timer, seconds in samples.items():
            seconds.append(timer.timeit(calls) / calls)
    return [statistics.median(seconds) for seconds in samples.values()]


if __name__ == "__main__":
    both = [cubinet.open(sys.argv[1]).extension("timed"), importlib.import_module("timed")]
    seconds = {}
    for factory, name in _FUNCTIONS.items():
        for device in "cuda", "cpu":
            functions = [getattr(module, name) for module in both]
            seconds[f"{factory}, {device.upper()}"] = measure(functions, device, int(sys.argv[2]))
    print(json.dumps(seconds))
