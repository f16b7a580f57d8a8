"""The wheel of examples/extension. A rehearsal needs a CUDA build of PyTorch, so `./dev test --full` makes one."""

import importlib
import zipfile

import numpy as np
import pytest

import standin
from workspace import ROOT

from .conftest import cli, require_compiler

pytestmark = pytest.mark.gpu

N = 1000


@pytest.fixture(scope="module")
def torch(gpu):
    reason = "an extension does not run on the stand-in without PyTorch" if gpu.standin else "needs PyTorch"
    torch = pytest.importorskip("torch", minversion="2.6", reason=reason)
    if not torch.cuda.is_available():
        pytest.skip(f"PyTorch {torch.__version__} cannot use {gpu}")
    if gpu.standin:
        from cubinet.pytorch import shielded
        from extensions import on_cpu

        shielded(standin.Standin._interpret)
        shielded(on_cpu.run_on_host)
        on_cpu.install()
    return torch


@pytest.fixture(scope="module")
def swiglu(gpu, torch, tmp_path_factory):
    """The example's function. A rehearsal gets PTX, which it can run."""
    require_compiler("nvcc")
    folder = tmp_path_factory.mktemp("extension")
    cli("wheel", ROOT / "examples" / "extension", "--arch", "compute_80" if gpu.standin else gpu.arch, "-o", folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        patch.setenv("CUBINET_JIT", "off")
        yield importlib.import_module("swiglu").swiglu


def inputs(torch, dtype):
    values = torch.from_numpy(np.random.default_rng(0).normal(size=(2, N)))
    return values.to(dtype).cuda().unbind()


def check(result, gate, up, tolerance=1e-5):
    got, x, y = (tensor.cpu().double().numpy() for tensor in (result, gate, up))
    np.testing.assert_allclose(got, x / (1 + np.exp(-x)) * y, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5), ("float16", 1e-3), ("bfloat16", 1e-2)]
)
def test_the_function_and_the_operator(torch, swiglu, dtype, tolerance):
    gate, up = inputs(torch, getattr(torch, dtype))
    check(swiglu(gate, up), gate, up, tolerance)
    check(torch.ops.swiglu.swiglu(gate[::3], up[::3]), gate[::3], up[::3], tolerance)


def test_a_call_is_captured(torch, swiglu):
    """A graph records a launch only if it goes to the stream that PyTorch made current."""
    gate, up = inputs(torch, torch.float32)
    swiglu(gate, up)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = swiglu(gate, up)
    gate.neg_()
    graph.replay()
    check(result, gate, up)


def test_the_operator_is_compiled(gpu, torch, swiglu):
    backend = "aot_eager" if gpu.standin else "inductor"  # whose own kernels the stand-in cannot run

    @torch.compile(fullgraph=True, backend=backend)
    def f(gate, up):
        return torch.ops.swiglu.swiglu(gate + 1, up)

    gate, up = inputs(torch, torch.float32)
    check(f(gate, up), gate + 1, up)
