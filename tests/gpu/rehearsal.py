"""Lets PyTorch's operators take part in a rehearsal, in CUDA graphs too.

`extensions/on_cpu.py` runs each at once, on the CPU. During a capture it must wait for the replay instead. So an empty
kernel is captured in its place, and when the stand-in comes to interpret that, the operator runs.
"""

import functools
from ctypes import byref, c_int, c_void_p, pointer

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import standin
from cubinet.pytorch import shielded
from extensions import on_cpu
from standin import interpreter

PLACEHOLDER = b"""
.version 8.0
.target sm_80
.address_size 64
.visible .entry placeholder(.param .u32 index) { ret; }
"""


class Operators:
    """Runs PyTorch's operators, or keeps them for a graph."""

    def __init__(self, gpu):
        self._gpu = gpu
        self._captured = []  # a function for each
        self._interpret = interpreter.run
        self._placeholder = c_void_p()
        module = c_void_p()
        gpu.call("cuModuleLoadData", byref(module), PLACEHOLDER)
        gpu.call("cuModuleGetFunction", byref(self._placeholder), module, b"placeholder")

    def run(self, operator, *args, **keywords):
        if not torch.cuda.is_current_stream_capturing():
            return on_cpu.run_on_host(operator, *args, **keywords)
        # These aliases keep only addresses, as a graph does. A generator is read at each replay.
        host_args, host_keywords = tree_map_only((torch.Tensor, torch.device), on_cpu.on_host, (args, keywords))
        if operator._schema.is_mutable:
            result = keywords.get("out", args[0])
        else:
            result = on_cpu.run_on_host(operator, *args, **keywords)  # for its shape
        outputs = tree_leaves(tree_map(on_cpu.on_host, result))

        def replay():
            values = operator(*host_args, **tree_map_only(torch.Generator, on_cpu.on_host, host_keywords))
            for output, value in zip(outputs, tree_leaves(values), strict=True):
                output.copy_(value)

        index = c_int(len(self._captured))
        parameters = pointer(pointer(index))
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        self._gpu.call("cuLaunchKernel", self._placeholder, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)
        self._captured.append(replay)
        return result

    def interpret(self, launch, *others):
        if launch.symbol == "placeholder":
            self._captured[int.from_bytes(launch.args[0], "little")]()
        else:
            self._interpret(launch, *others)


@functools.cache
def install(gpu):
    """Put the CPU's kernels in place of PyTorch's own, for the rest of this process."""
    torch.cuda.synchronize()  # which makes its context current
    shielded(standin.Standin._interpret)  # a real driver runs no Python for the compiler to find
    shielded(Operators.run)
    operators = Operators(gpu)
    interpreter.run = operators.interpret
    on_cpu.install(operators.run)
