"""Launchers: each route through cubinet's CUDA runtime, their failures, and the examples from CUTLASS and CUB."""

import numpy as np
import pytest

import cubinet

from .references import ROUTES
from .rig import Array

pytestmark = pytest.mark.gpu

N = 100
X = np.arange(N)


@pytest.mark.parametrize("route", ROUTES)
def test_a_launcher_keeps_its_place_on_a_stream(rig, host_code, route):
    """The stream is held up before x is ready, so work that goes to another stream finds the wrong values."""
    launcher, hold_up = host_code.launcher(route), host_code.launcher("hold_up")
    affine = host_code.kernel("affine")
    # The first round loads the code, which waits for the GPU, and so would hide a fault.
    for note, stream in ("loading", None), ("a side stream", rig.stream()), ("the default stream", None):
        x, y = rig.array(X), rig.blank(N)
        hold_up(rig.gpu.pause, stream=stream)
        affine.launch(2, 64, x, x, 3.0, 0.0, N, stream=stream)
        launcher(x, y, N, rig.gpu.pause, stream=stream)
        affine.launch(2, 64, y, y, 5.0, 0.0, N, stream=stream)
        rig.compare(launcher, y.get(), 5 * (6 * X + 1), note)


@pytest.mark.parametrize(
    ("name", "error", "text"),
    [
        ("ignores_a_launch", cubinet.DriverError, "affine"),
        ("returns_an_error", cubinet.DriverError, "cudaErrorInvalidDevice"),
        ("throws", cubinet.LauncherError, "cudaErrorInvalidValue"),
        ("exits", cubinet.LauncherError, "exit"),
    ],
    ids=["ignored_launch", "status", "exception", "exit"],
)
@pytest.mark.parametrize("rig", ["primary"], indirect=True)
def test_a_failure_is_raised_and_leaves_the_context_usable(rig, host_code, name, error, text):
    with pytest.raises(error, match=text):
        host_code.launcher(name)()
    launcher = host_code.launcher("host_memory")
    y = rig.blank(N)
    launcher(rig.array(X), y, N, 0)
    rig.compare(launcher, y.get(), 2 * X + 1)


def check_gemm(rig, bundle):
    """The second shape has ragged tiles in every direction."""
    gemm = cubinet.open(bundle, jit="off").launcher("gemm", T="cutlass::half_t")
    random = np.random.default_rng(0)
    for (m, n, k), stream in ((256, 128, 64), None), ((200, 136, 328), rig.stream()):
        a, b = (rig.array(random.uniform(-1, 1, (rows, k)), "__half") for rows in (m, n))
        d = rig.blank((m, n), "__half")
        gemm(a, b, d, m, n, k, stream=stream)
        rig.compare(gemm, d.get(), a.get() @ b.get().T, f"{m} by {n} by {k}", relative=1e-3, absolute=1e-3)
    with pytest.raises(cubinet.LauncherError, match="threw an exception"):
        gemm(a, b, d, m, n, k - 1)


def test_the_ampere_gemm(rig, ampere_gemm, runnable):
    check_gemm(rig, runnable(ampere_gemm))


def test_the_hopper_gemm(rig, hopper_gemm):
    """It has only machine code, so a rehearsal checks no more than its launch."""
    check_gemm(rig, hopper_gemm)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_cubs_sum(gpu, rig, cub_sum, runnable, dtype):
    launcher = cubinet.open(runnable(cub_sum), jit="off").launcher("sum", T=dtype)
    for n, stream in (1, None), (1000, None), (100_003, rig.stream()):
        values = np.random.default_rng(0).integers(1, 100, n).astype(dtype)  # so that a float's sum is exact
        total = Array(gpu, np.zeros(1, dtype))
        launcher(Array(gpu, values), total, n, stream=stream)
        rig.compare(launcher, total.get(), [values.sum()], f"{n} values")
