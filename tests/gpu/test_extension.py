"""Extensions among PyTorch's own kernels: the wheel of examples/extension, and sources/ops.cpp."""

import importlib
import shutil

import numpy as np
import pytest

import cubinet

from . import among_pytorch

pytestmark = [pytest.mark.gpu, pytest.mark.time_limit(150)]  # a process's first `torch.compile` is slow

N = 1000
FUNCTIONS = ["among_operators", "on_another_stream"]


@pytest.fixture(scope="module")
def swiglu(_torch, swiglu_wheel, runnable, tmp_path_factory):
    """The example's function."""
    site = shutil.copytree(swiglu_wheel, tmp_path_factory.mktemp("extension") / "site")
    shutil.copy(runnable(swiglu_wheel / "swiglu" / "_C.cubinet"), site / "swiglu" / "_C.cubinet")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("CUBINET_JIT", "off")
        yield importlib.import_module("swiglu").swiglu


@pytest.fixture
def ops(torch, ops_by_cubinet, runnable):
    return cubinet.open(runnable(ops_by_cubinet), jit="off").extension("by_cubinet")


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


@pytest.fixture
def operator(torch, swiglu):
    """A function that returns 2x + 1 through the example's operator. With this beta, the sigmoid is exactly 1."""
    return lambda x: torch.ops.swiglu.swiglu(torch.full_like(x, 2), x, 100.0) + 1


def test_the_operator_on_streams(gpu, torch, operator):
    among_pytorch.check_on_streams(torch, gpu, operator)


def test_the_operator_is_captured(torch, operator):
    among_pytorch.check_captured(torch, operator)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_the_operator_is_compiled(torch, compile_whole, operator, mode):
    among_pytorch.check_compiled(torch, compile_whole, operator, mode)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_on_streams(gpu, torch, ops, name):
    among_pytorch.check_on_streams(torch, gpu, getattr(ops, name))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_captured(torch, ops, name):
    among_pytorch.check_captured(torch, getattr(ops, name))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_in_a_backward_pass(torch, ops, name):
    among_pytorch.check_in_backward(torch, getattr(ops, name))


def test_a_variable_is_shared_by_streams_and_graphs(torch, ops):
    ops.append(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ops.append(1)
    graph.replay()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert ops.append(2).item() == 12
    graph.replay()
    assert ops.append(3).item() == 1213


def test_kernels_draw_from_pytorchs_generator(torch, ops):
    torch.cuda.init()
    torch.cuda.manual_seed(7)
    assert [ops.draw().tolist() for _ in range(2)] == [[7, 0], [7, 8]]
    assert torch.cuda.default_generators[0].get_offset() == 16


def test_each_replay_draws_new_numbers(torch, ops):
    states = {tuple(ops.draw().tolist())}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        state = ops.draw()
    for _ in range(2):
        graph.replay()
        states.add(tuple(state.tolist()))
    assert len(states) == 3
