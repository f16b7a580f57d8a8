"""tensors.py BUNDLE LIBRARY CALLS: prints, as JSON, the seconds per launch with PyTorch's tensors on the stand-in."""

from __future__ import annotations

import json
import sys
import timeit

import torch
import tvm_ffi
from calls import bare_library, loaded, measure, timer


def _require_versions(ways: dict[str, timeit.Timer], x: torch.Tensor, y: torch.Tensor) -> None:
    """Exit unless each of cubinet's ways raises the version of the tensor that is written, and of no other."""
    for label, way in ways.items():
        before = (x._version, y._version)
        way.timeit(3)
        raised = (x._version - before[0], y._version - before[1])
        if label != "tvm-ffi" and raised != (0, 3):
            sys.exit(f"three calls by the way '{label}' raised the versions of x and y by {raised}")


if __name__ == "__main__":
    path, library, calls = sys.argv[1:]
    tensors = {name: torch.empty(1024, device="cuda") for name in "xy"}
    native = loaded(path, "libcuda", native=True)
    python = loaded(path, "libcuda", native=False)
    bare_library(library, native["axpy"].function())
    launch = "axpy.launch(4, 256, x, y, 2.0, 1024)"
    call = "run_axpy(x, y, 2.0, 1024)"
    ways = {
        "native": timer(launch, **native, **tensors),
        "python": timer(launch, **python, **tensors),
        "launcher": timer(call, **native, **tensors),
        "tvm-ffi": timer(call, run_axpy=tvm_ffi.load_module(library).run_axpy, **tensors),
    }
    _require_versions(ways, **tensors)
    print(json.dumps(measure({"tensors": ways}, int(calls))))
