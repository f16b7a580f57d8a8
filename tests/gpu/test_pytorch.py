"""Kernels and launchers among PyTorch's own kernels: on its streams, in its graphs, and in compiled functions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cubinet

from . import among_pytorch
from .among_pytorch import N
from .references import CAPTURABLE_ROUTES, ROUTES

pytestmark = [pytest.mark.gpu, pytest.mark.time_limit(150)]  # a process's first `torch.compile` is slow

MODES = ["default", "reduce-overhead"]


@pytest.fixture
def affine(host_code):
    return host_code.kernel("affine")


@pytest.fixture
def call(request, gpu, torch, host_code, affine):
    """A function that returns 2x + 1, from the kernel or from the launcher that the parameter names."""

    def by_kernel(x):
        y = torch.empty_like(x)
        affine.launch(2, 64, x, y, 2.0, 1.0, N)
        return y

    if request.param == "kernel":
        return by_kernel
    launcher = host_code.launcher(request.param)
    pause = gpu.pause

    def by_launcher(x):
        y = torch.empty_like(x)
        launcher(x, y, N, pause)
        return y

    return by_launcher


def ramp_and_zeros(torch):
    return torch.arange(N, dtype=torch.float32).cuda(), torch.zeros(N).cuda()


@pytest.mark.parametrize("call", ["kernel", *ROUTES], indirect=True)
def test_on_streams(gpu, torch, call):
    among_pytorch.check_on_streams(torch, gpu, call)


@pytest.mark.parametrize("call", ["kernel", *CAPTURABLE_ROUTES], indirect=True)
def test_captured(torch, call):
    among_pytorch.check_captured(torch, call)


@pytest.mark.parametrize("call", ["kernel", "named_stream"], indirect=True)
def test_the_first_call_is_captured(gpu, torch, call):
    if gpu.version < 12030:
        pytest.skip(f"to load code in a capture needs a driver for CUDA 12.3, and this is {gpu}")
    among_pytorch.check_captured(torch, call, warm_up=False)


@pytest.mark.parametrize("call", ["kernel", "default_streams", "other_thread"], indirect=True)
def test_in_a_backward_pass(torch, call):
    among_pytorch.check_in_backward(torch, call)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("call", ["kernel", "default_streams", "scratch_memory", "host_memory"], indirect=True)
def test_compiled(torch, compile_whole, call, mode):
    among_pytorch.check_compiled(torch, compile_whole, call, mode)


@pytest.mark.parametrize("call", ["kernel", "named_stream"], indirect=True)
def test_compiled_and_then_captured(torch, compile_whole, call):
    among_pytorch.check_captured(torch, compile_whole(call))


@pytest.mark.parametrize("mode", MODES)
def test_a_write_keeps_its_place_in_a_compiled_function_of_any_size(torch, compile_whole, affine, mode):
    def f(x):
        y = x + 1
        n = x.numel()
        before = y * 2
        affine.launch((n + 63) // 64, 64, y, y, 3.0, 0.0, n)
        return before + y

    f = compile_whole(f, mode, dynamic=True)
    for start, n in enumerate([N, N, N, N // 2]):
        x = torch.arange(start, start + n, dtype=torch.float32)
        assert f(x.cuda()).tolist() == (5 * x + 5).tolist()


@pytest.mark.parametrize("mode", MODES)
def test_calls_with_effects_are_neither_dropped_nor_moved_nor_frozen(torch, compile_whole, host_code, mode):
    one, two = (host_code.kernel("append", DIGIT=digit) for digit in (1, 2))
    report = host_code.kernel("report")
    nine = host_code.launcher("append_nine")

    def f(x):
        out = torch.empty_like(x)
        one.launch(1, 1)
        nine()
        report.launch(1, 1, out)
        two.launch(1, 1)
        return out + x

    x = torch.ones(1).cuda()
    host_code.set_global("base", 2)
    f = compile_whole(f, mode)
    total = 0
    for _ in range(4):
        total = (total * 2 + 1) * 2 + 9
        assert f(x).item() == total + 1
        total = total * 2 + 2
    assert host_code.launcher("count_calls")() == 4


def test_a_graph_and_eager_calls_share_a_variable(torch, host_code):
    one, two = (host_code.kernel("append", DIGIT=digit) for digit in (1, 2))
    torch.zeros(1).cuda()
    host_code.preload([one, two])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        one.launch(1, 1)  # with no tensor to tell of the stream
    two.launch(1, 1)
    graph.replay()
    host_code.launcher("append_nine")()
    graph.replay()
    assert host_code.launcher("read_total")() == 2191


@pytest.mark.parametrize("name", ["affine", "named_stream"])
def test_autograd_notices_a_write(torch, host_code, name):
    x, y = ramp_and_zeros(torch)
    for _ in range(2):  # the second call takes the native path
        product = (x.requires_grad_() * y).sum()
        if name == "affine":
            host_code.kernel(name).launch(2, 64, x, y, 2.0, 1.0, N)
        else:
            host_code.launcher(name)(x, y, N, 0)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()


def test_tensors_that_do_not_fit_are_refused(torch, affine):
    x, y = ramp_and_zeros(torch)
    for wrong, reason in (x.cpu(), "not on a GPU"), (x[::2], "not dense and contiguous"), (x.half(), "got float16"):
        with pytest.raises(cubinet.ArgumentError, match=reason):
            affine.launch(1, 64, wrong, y, 2.0, 0.0, N // 2)


@pytest.mark.parametrize("protocol", ["interface", "dlpack"])
def test_a_launch_waits_for_its_arrays_producer(gpu, torch, affine, protocol):
    x, y = ramp_and_zeros(torch)
    producer = torch.cuda.Stream()
    consumer = torch.cuda.Stream()

    class Named:
        __cuda_array_interface__ = x.__cuda_array_interface__ | {"stream": producer.cuda_stream, "version": 3}

    class Exported:
        __dlpack__ = x.__dlpack__
        __dlpack_device__ = x.__dlpack_device__

    for round in 1, 2:  # the first loads the kernels, which waits for the GPU
        torch.cuda.synchronize()
        with torch.cuda.stream(producer):
            if gpu.pause:
                torch.cuda._sleep(gpu.pause)
            x += 1
            affine.launch(2, 64, Named() if protocol == "interface" else Exported(), y, 1.0, 0.0, N, stream=consumer)
        torch.cuda.synchronize()
        gpu.compare(affine, y.cpu(), np.arange(N) + round)


def test_a_pytorch_stream_from_a_thread_with_no_context(gpu, torch, affine):
    x, y = ramp_and_zeros(torch)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(affine.launch, 2, 64, x, y, 2.0, 0.0, N, stream=stream).result()
    stream.synchronize()
    gpu.compare(affine, y.cpu(), 2 * np.arange(N))
