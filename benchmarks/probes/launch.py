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
_LOOKUP = "bundle.kernel('block_sum', T='float', BLOCK=256, UNROLL=4)"
# Those of the struct that `attend` takes, in kernels/calls.cu.
_FIELDS = {
    **dict.fromkeys(["q", "k", "v", "out"], c_void_p),
    **dict.fromkeys(["q_stride", "k_stride", "v_stride", "out_stride"], c_longlong),
    **dict.fromkeys(["batch", "heads", "rows", "columns", "depth", "window", "splits", "seed"], c_int),
    **dict.fromkeys(["scale", "dropout", "cap"], c_float),
    "causal": c_bool,
}


class Params(ctypes.Structure):
    """The struct as a user of ctypes would declare it."""

    _fields_ = tuple(_FIELDS.items())


def struct_ways(attend: cubinet.Kernel, address: int) -> dict:
    """Return the ways to pass a struct. All but the kept dict make it anew from twenty variables."""
    examples = {c_void_p: address, c_longlong: 1 << 33, c_int: 1024, c_float: 0.5, c_bool: True}
    values = {name: examples[kind] for name, kind in _FIELDS.items()}
    by_field = ", ".join(f"{name!r}: {name}" for name in _FIELDS)
    by_hand = "; ".join(f"p.{name} = {name}" for name in _FIELDS)
    launch = "launch(function, 4, 1, 1, 256, 1, 1, 0, None, byref(pointer(p)), None)"
    peer = {
        "launch": ctypes.CDLL("libcuda.so.1").cuLaunchKernel,
        "function": c_void_p(attend.function()),
        "Params": Params,
        "byref": ctypes.byref,
        "pointer": ctypes.pointer,
    }
    return {
        "dict": timer(f"attend.launch(4, 256, {{{by_field}}})", attend=attend, **values),
        "tuple": timer(f"attend.launch(4, 256, ({', '.join(_FIELDS)}))", attend=attend, **values),
        "kept dict": timer("attend.launch(4, 256, values)", attend=attend, values=values),
        "ctypes": timer(f"p = Params(); {by_hand}; {launch}", **peer, **values),
    }


def buffer_ways(native: dict[str, dict], buffers: dict[str, object], pointers: str) -> dict:
    """Return the ways to launch with PyCUDA's buffers `x` and `y`. `pointers` is how prepared_call is given them."""
    function = native["pycuda"]["axpy"].function()
    function.prepare("PPfi")
    peer = {"function": function, "a": numpy.float32(2), "n": numpy.int32(1024)}
    ways = {driver: timer(_CHECKED, **entries, **buffers) for driver, entries in native.items()}
    ways["unchecked"] = timer(_UNCHECKED, **buffers, **peer)
    ways["prepared"] = timer(_PREPARED.format(pointers), **buffers, **peer)
    return ways


def address_ways(path: str, native: dict[str, dict], addresses: dict[str, int]) -> dict:
    """Return the ways to launch with bare addresses: through each driver, with and without the native path."""
    statement = "axpy.launch(4, 256, x, y, 2.0, 1024)"
    ways = {}
    for driver, entries in native.items():
        ways[f"{driver} native"] = timer(statement, **entries, **addresses)
        ways[f"{driver} python"] = timer(statement, **loaded(path, driver, native=False), **addresses)
    return ways


def launcher_ways(entries: dict, library: str, addresses: dict[str, int]) -> dict:
    """Return the ways to call a host function: as a launcher, and from the peer's library through ctypes."""
    bare = bare_library(library, entries["axpy"].function()).run_axpy
    bare.argtypes = c_void_p, c_void_p, c_float, c_int, c_void_p
    return {
        "ours": timer("run_axpy(x, y, 2.0, 1024)", **entries, **addresses),
        "ctypes": timer("run_axpy(x, y, 2.0, 1024, None)", run_axpy=bare, **addresses),
    }


def groups(path: str, library: str) -> dict[str, dict]:
    """Return a timer for each way to launch, in groups that make the same launch."""
    native = {driver: loaded(path, driver, native=True) for driver in ("pycuda", "libcuda")}
    arrays = {name: pycuda.gpuarray.empty(1024, numpy.float32) for name in ("x", "y")}
    allocations = {name: array.gpudata for name, array in arrays.items()}
    addresses = {name: int(array.gpudata) for name, array in arrays.items()}
    return {
        "GPUArrays": buffer_ways(native, arrays, "x.gpudata, y.gpudata"),
        "DeviceAllocations": buffer_ways(native, allocations, "x, y"),
        "addresses": address_ways(path, native, addresses),
        "struct": struct_ways(native["libcuda"]["attend"], addresses["x"]),
        "launcher": launcher_ways(native["libcuda"], library, addresses),
        "lookup": {"ours": timer(_LOOKUP, bundle=cubinet.open(path, jit="off"))},
    }


def main(path: str, library: str, calls: str) -> None:
    """Measure every group in a context of PyCUDA's, and print the figures."""
    pycuda.driver.init()
    context = pycuda.driver.Device(0).make_context()
    try:
        print(json.dumps(measure(groups(path, library), int(calls))))
    finally:
        context.pop()


if __name__ == "__main__":
    main(*sys.argv[1:])
