"""What a CUDA 12 driver is given of code from CUDA 13: PTX that is labelled with the oldest version that it needs.

cubinet is told that the driver is old. So this shows that a real driver takes such PTX, but not that an old one does.
"""

import json
import re
import shutil
import struct

import numpy as np
import pytest

import cubinet

from .conftest import require_compiler
from .machine import describe, last_loaded

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("rig", ["primary"], indirect=True)]

N = 64
X = np.arange(N)
VERSION_OFFSET = 40  # of the minor and the major version, in the header of a fatbin's first entry
FIRST_OF_CUDA_13 = (9, 0)


@pytest.fixture(autouse=True)
def old_driver(gpu, monkeypatch):
    version = 12080 if gpu.capability >= 100 else 12040
    monkeypatch.setattr("cubinet.drivers.cuda.driver_version", lambda: version)


@pytest.fixture
def open_copy(tmp_path):
    """Opens a copy of a bundle, of which nothing is loaded yet."""

    def open_copy(path, jit="off"):
        if json.loads(path.with_name("made.json").read_text())["cuda"] < 13:
            pytest.skip("needs a build from CUDA 13 or later")
        return cubinet.open(shutil.copy(path, tmp_path), jit=jit)

    return open_copy


def assert_lowered(function, origin="bundle"):
    image = last_loaded(function).image
    assert (image.arch.startswith("compute_"), image.origin) == (True, origin), describe(function)
    if origin == "bundle":
        minor, major = struct.unpack_from("<HH", image.fatbin, VERSION_OFFSET)
        assert (7, 0) <= (major, minor) < FIRST_OF_CUDA_13


def test_a_kernel(rig, probes, open_copy):
    kernel = open_copy(probes).kernel("reverse")
    x = rig.array(X)
    rig.launch(kernel, 1, 256, x, N, shared=4 * N)
    rig.compare(kernel, x.get(), X[::-1])
    assert_lowered(kernel)


def test_a_launcher(rig, hosts, open_copy):
    launcher = open_copy(hosts).launcher("scratch_memory")
    y = rig.blank(N)
    launcher(rig.array(X), y, N, 0)
    rig.compare(launcher, y.get(), 2 * X + 1)
    assert_lowered(launcher)


def test_cubs_sum(rig, cub_sum, open_copy):
    launcher = open_copy(cub_sum).launcher("sum", T="float")
    total = rig.blank(1)
    launcher(rig.array(np.ones(50_000)), total, 50_000)
    rig.compare(launcher, total.get(), [50_000])
    assert_lowered(launcher)


@pytest.mark.time_limit(150)
def test_an_extension(rig, torch, ops_by_cubinet, open_copy):
    ops = open_copy(ops_by_cubinet).extension("by_cubinet")
    x = torch.arange(N, dtype=torch.bfloat16).cuda()
    assert ops.among_operators(x).tolist() == (2 * X + 1).tolist()


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_a_miss(rig, compiler, monkeypatch):
    if compiler == "nvrtc":
        monkeypatch.setenv("CUBINET_NVCC", "none")
    installed = require_compiler(compiler)
    if int(re.search(r"\d+", str(installed))[0]) < 13:
        pytest.skip(f"needs CUDA 13 or later, and found {installed}")
    name = f"by_{compiler}"
    kernel = cubinet.jit(f"__global__ void {name}(float* x) {{ x[threadIdx.x] = threadIdx.x; }}", name)
    x = rig.blank(N)
    rig.launch(kernel, 1, N, x)
    rig.compare(kernel, x.get(), X)
    assert_lowered(kernel, "jit")
