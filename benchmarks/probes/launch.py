"""launch.py BUNDLE LIBRARY CALLS: prints, as JSON, the seconds per call of each way to launch on the stand-in."""

from __future__ import annotations

import ctypes
import json
import sys
from ctypes import c_bool, c_float, c_int, c_longlong, c_void_p

import numpy
import pycuda.driver
import pycuda.gpuarray
from calls import bare_library, loaded, measure, timer

import cubinet

_CHECKED = "axpy.launch((4, 1, 1), (256, 1, 1), x, y, 2.0, 1024)"
_UNCHECKED = "function(x, y, a, n, grid=(4, 1, 1), block=(256, 1, 1))"
_PREPARED = "function.prepared_call((4, 1, 1), (256, 1, 1), {}, 2.0, 1024)"
_FIELDS = {
    **dict.fromkeys(["q", "k", "v", "out"], c_void_p),
    **dict.fromkeys(["q_stride", "k_stride", "v_stride", "out_stride"], c_longlong),
    **dict.fromkeys(["batch", "heads", "rows", "columns", "depth", "window", "splits", "seed"], c_int),
    **dict.fromkeys(["scale", "dropout", "cap"], c_float),
    "causal": c_bool,
}


class Params(ctypes.Structure):
    _fields_ = tuple(_FIELDS.items())


def struct_ways(attend: cubinet.Kernel, address: int) -> dict:
    """All but the kept dict make their struct anew from twenty variables."""
    examples = {c_void_p: address, c_longlong: 1 << 33, c_int: 1024, c_float: 0.5, c_bool: True}
    values = {name: examples[kind] for name, kind in _FIELDS.items()}
    by_field = ", ".join(f"{name!r}: {name}" for name in _FIELDS)
    by_hand = "; ".join(f"p.{name} = {name}" for name in _FIELDS)
    launch = "launch(function, 4, 1, 1, 256, 1, 1, 0, None, byref(pointer(p)), None)"
    peer = {"launch": ctypes.CDLL("libcuda.so.1").cuLaunchKernel, "function": c_void_p(attend.function())}
    peer |= {"Params": Params, "byref": ctypes.byref, "pointer": ctypes.pointer}
    return {
        "dict": timer(f"attend.launch(4, 256, {{{by_field}}})", attend=attend, **values),
        "tuple": timer(f"attend.launch(4, 256, ({', '.join(_FIELDS)}))", attend=attend, **values),
        "kept dict": timer("attend.launch(4, 256, values)", attend=attend, values=values),
        "ctypes": timer(f"p = Params(); {by_hand}; {launch}", **peer, **values),
    }


def groups(path: str, library: str) -> dict[str, dict]:
    native = {driver: loaded(path, driver, True) for driver in ("pycuda", "libcuda")}
    peer = {"function": native["pycuda"]["axpy"].function(), "a": numpy.float32(2), "n": numpy.int32(1024)}
    peer["function"].prepare("PPfi")
    arrays = {name: pycuda.gpuarray.empty(1024, numpy.float32) for name in "xy"}
    found = {}
    for kind, pair, pointers in (
        ("GPUArrays", arrays, "x.gpudata, y.gpudata"),
        ("DeviceAllocations", {name: array.gpudata for name, array in arrays.items()}, "x, y"),
    ):
        found[kind] = {driver: timer(_CHECKED, **entries, **pair) for driver, entries in native.items()}
        found[kind]["unchecked"] = timer(_UNCHECKED, **pair, **peer)
        found[kind]["prepared"] = timer(_PREPARED.format(pointers), **pair, **peer)
    addresses = {name: int(array.gpudata) for name, array in arrays.items()}
    found["addresses"] = {
        f"{driver} {label}": timer("axpy.launch(4, 256, x, y, 2.0, 1024)", **entries, **addresses)
        for driver in native
        for label, entries in (("native", native[driver]), ("python", loaded(path, driver, False)))
    }
    found["struct"] = struct_ways(native["libcuda"]["attend"], addresses["x"])
    bare = bare_library(library, native["libcuda"]["axpy"].function()).run_axpy
    bare.argtypes = c_void_p, c_void_p, c_float, c_int, c_void_p
    found["launcher"] = {
        "ours": timer("run_axpy(x, y, 2.0, 1024)", **native["libcuda"], **addresses),
        "ctypes": timer("run_axpy(x, y, 2.0, 1024, None)", run_axpy=bare, **addresses),
    }
    lookup = "bundle.kernel('block_sum', T='float', BLOCK=256, UNROLL=4)"
    return found | {"lookup": {"ours": timer(lookup, bundle=cubinet.open(path, jit="off"))}}


if __name__ == "__main__":
    pycuda.driver.init()
    context = pycuda.driver.Device(0).make_context()
    try:
        print(json.dumps(measure(groups(*sys.argv[1:3]), int(sys.argv[3]))))
    finally:
        context.pop()
