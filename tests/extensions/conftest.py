"""The real CUDA build of PyTorch, on the stand-ins for the driver and the runtime. `./dev toolchains` runs these.

An extension's kernels are interpreted, and PyTorch's own are replaced by the CPU's.
"""

import os

import pytest

import standin


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """Two GPUs, which are configured once, since PyTorch keeps its contexts and its memory."""
    from cubinet.pytorch import shielded

    from . import on_cpu

    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    shielded(standin.Standin._interpret)  # a real driver runs no Python for the compiler to find
    shielded(on_cpu.run_on_host)
    loaded = standin.load()
    loaded.configure(gpus=["9.0", "9.0"])
    loaded.execute(True)
    on_cpu.install()
    return loaded


@pytest.fixture
def driver(machine):
    """The stand-in, with nothing recorded. A test that uses CUDA asks for this."""
    machine.launches.clear()
    machine.operations.clear()
    return machine
