"""The launchers in examples/: CUTLASS's GEMMs for Ampere and Hopper, and CUB's sum."""

import functools
import importlib.util

import numpy as np
import pytest

import cubinet
from workspace import ROOT

from .conftest import cli, require_compiler
from .rig import Array

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def example(gpu, tmp_path_factory):
    """Opens the bundle of a manifest in examples/, which it builds once. A rehearsal gets PTX, which it can run."""
    require_compiler("nvcc")
    if gpu.capability < 80:
        pytest.skip(f"the examples start at sm_80, and this is {gpu}")

    @functools.cache
    def build(name):
        if name.startswith("cutlass/") and not importlib.util.find_spec("cutlass_library"):
            pytest.skip("needs the package nvidia-cutlass")
        path = tmp_path_factory.mktemp("example") / "example.cubinet"
        only_ptx = ["--arch", "compute_80"] if gpu.standin else []
        cli("build", ROOT / "examples" / f"{name}.yaml", *only_ptx, "-o", path)
        return path

    return lambda name: cubinet.open(build(name), jit="off")


def check_gemm(rig, gemm):
    """The second shape has ragged tiles in every direction."""
    random = np.random.default_rng(0)
    for (m, n, k), stream in ((256, 128, 64), None), ((200, 136, 328), rig.stream()):
        a, b = (rig.array(random.uniform(-1, 1, (rows, k)), "__half") for rows in (m, n))
        d = rig.blank((m, n), "__half")
        gemm(a, b, d, m, n, k, stream=stream)
        rig.compare(gemm, d.get(), a.get() @ b.get().T, f"{m} by {n} by {k}", relative=1e-3, absolute=1e-3)
    with pytest.raises(cubinet.LauncherError, match="threw an exception"):
        gemm(a, b, d, m, n, k - 1)


def test_the_ampere_gemm(rig, example):
    check_gemm(rig, example("cutlass/ampere").launcher("gemm", T="cutlass::half_t"))


def test_the_hopper_gemm(gpu, rig, example):
    if gpu.standin:
        pytest.skip("wgmma does not run on the stand-in; tests/project/test_hopper.py checks the launch")
    if gpu.capability != 90:
        pytest.skip(f"needs Hopper, and this is {gpu}")
    check_gemm(rig, example("cutlass/hopper").launcher("gemm", T="cutlass::half_t"))


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_cubs_sum(gpu, rig, example, dtype):
    launcher = example("cub/sum").launcher("sum", T=dtype)
    for n, stream in (1, None), (1000, None), (100_003, rig.stream()):
        values = np.random.default_rng(0).integers(1, 100, n).astype(dtype)  # so that a float's sum is exact
        total = Array(gpu, np.zeros(1, dtype))
        launcher(Array(gpu, values), total, n, stream=stream)
        rig.compare(launcher, total.get(), [values.sum()], f"{n} values")
