"""What spoils a process or comes at its end: a kernel's fault, a reset of the GPU, and destructors at exit.

Each test runs a function of this file in a new process.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

import cubinet

from .builds import ROOT
from .machine import CudaError
from .rig import LibCudaRig, PrimaryRig

pytestmark = pytest.mark.gpu

N = 100
X = np.arange(N)

PROGRAM = """\
import sys
from gpu import machine, test_endings
test_endings.{name}(machine.find_machine(rehearse={rehearse}), sys.argv[1])
"""


@pytest.fixture
def in_new_process(gpu, runnable):
    """Calls a function with the GPU and a bundle's path, and gives what it printed. The process must end well."""

    def in_new_process(function, bundle):
        program = PROGRAM.format(name=function.__name__, rehearse=bool(gpu.standin))
        command = [sys.executable, "-c", program, runnable(bundle)]
        done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
        assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
        assert "destroyed context" not in done.stderr  # the stand-in's words for what a driver may crash on
        return done.stdout

    return in_new_process


def fault_and_go_on(gpu, path):
    rig = PrimaryRig(gpu)
    rig.create()
    bundle = cubinet.open(path, jit="off")
    kernel, launcher = bundle.kernel("scale"), bundle.launcher("scale_twice")
    x = rig.array(X)
    launcher(x, x, 1.0, N)
    kernel.launch(1, 1, x, 256, 2.0, 1)
    with pytest.raises(CudaError, match="ILLEGAL_ADDRESS"):
        gpu.call("cuCtxSynchronize")
    for call in (
        lambda: kernel.launch(2, 64, x, x, 2.0, N),
        lambda: launcher(x, x, 2.0, N),
        lambda: bundle.set_global("offset", 3.0),
    ):
        with pytest.raises(cubinet.DriverError, match=r"ILLEGAL_ADDRESS|cudaErrorIllegalAddress"):
            call()


def test_every_call_after_a_fault_names_it(in_new_process, smoke):
    in_new_process(fault_and_go_on, smoke)


def reset_between_calls(gpu, path):
    bundle = cubinet.open(path, jit="off")
    kernel, launcher = bundle.kernel("scale"), bundle.launcher("scale_twice")
    rig = PrimaryRig(gpu)
    for life in 1, 2:
        rig.create()
        x, y = rig.array(X), rig.blank(N)
        kernel.launch(2, 64, x, x, 3.0, N)
        bundle.set_global("offset", float(life))
        launcher(x, y, 1.0, N)
        rig.compare(launcher, y.get(), 3 * X + 2 * life, f"life {life}")
        rig.destroy()
        gpu.call("cuDevicePrimaryCtxReset_v2", 0)


def test_a_reset_of_the_gpu_is_noticed(in_new_process, smoke):
    """The primary context keeps its handle and loses its modules, so only a new id can tell."""
    in_new_process(reset_between_calls, smoke)


def destroy_before_exit(gpu, path):
    rig = LibCudaRig(gpu)
    rig.create()
    os.environ["SECTION"] = "destructors"
    cubinet.open(path, jit="off").launcher("run")()
    rig.destroy()


def test_a_destructor_outlives_its_context(in_new_process, calls):
    """That is how a program with `pycuda.autoinit` ends."""
    assert in_new_process(destroy_before_exit, calls).endswith("the end\ncall cudaFree(x): cudaSuccess\n")
