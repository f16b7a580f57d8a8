"""PyTorch's and CuPy's arrays, contexts and streams, and the examples."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cubinet
from workspace import ROOT

pytestmark = pytest.mark.gpu

N = 100  # up to here, bf16 holds the results below exactly


@pytest.fixture
def pycuda():
    return pytest.importorskip("pycuda.driver")


@pytest.fixture
def pytorch(gpu):
    if gpu.standin:
        pytest.skip("a kernel of PyTorch's own does not run on the stand-in")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip(f"PyTorch {torch.__version__} cannot use {gpu}")
    return torch


@pytest.fixture
def cupy(gpu):
    if gpu.standin:
        pytest.skip("CuPy does not run on the stand-in")
    return pytest.importorskip("cupy")


@pytest.fixture
def bundle(demo):
    return cubinet.open(demo, jit="off")


def ramp_and_zeros(torch, dtype):
    return torch.arange(N, device="cuda").to(dtype), torch.zeros(N, dtype=dtype, device="cuda")


def host(tensor):
    return tensor.detach().float().cpu().numpy()


@pytest.mark.parametrize("framework", ["pycuda", "cupy", "pytorch"])
def test_example(gpu, demo, framework, request):
    request.getfixturevalue(framework)
    command = [sys.executable, ROOT / "examples" / f"with_{framework}.py", demo]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if gpu.standin:  # where no kernel runs, so the example's own check must object
        assert "Mismatched elements" in done.stderr, done.stderr
    else:
        assert (done.returncode, "matches" in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.parametrize("driver", ["libcuda", "pycuda"])
def test_tensors_of_each_type_that_require_grad(gpu, demo, pytorch, driver):
    if driver == "pycuda":
        pytest.importorskip("pycuda.driver")
    bundle = cubinet.open(demo, jit="off", driver=driver)
    for dtype in pytorch.float32, pytorch.float16, pytorch.bfloat16:
        x, y = ramp_and_zeros(pytorch, dtype)
        kernel = bundle.kernel("axpy", T=dtype)
        kernel.launch(1, 64, x.requires_grad_(), y, 2.0, N)
        gpu.compare(kernel, host(y), 2 * np.arange(N))


def test_tensors_that_do_not_fit_are_refused(bundle, pytorch):
    kernel = bundle.kernel("axpy", T="float")
    (x, y) = ramp_and_zeros(pytorch, pytorch.float32)
    for wrong, reason in (x.cpu(), "not on a GPU"), (x[::2], "not dense and contiguous"), (x.half(), "got float16"):
        with pytest.raises(cubinet.ArgumentError, match=reason):
            kernel.launch(1, 64, wrong, y, 2.0, N // 2)


def test_pytorchs_current_stream(gpu, bundle, pytorch):
    """A graph records a launch only if it goes to the stream that PyTorch made current."""
    kernel = bundle.kernel("axpy", T="float")
    (x, y) = ramp_and_zeros(pytorch, pytorch.float32)
    bundle.preload([kernel])
    graph = pytorch.cuda.CUDAGraph()
    with pytorch.cuda.graph(graph):
        kernel.launch(1, 64, x, y, 1.0, N)
    gpu.compare(kernel, host(y), np.zeros(N), "captured, but not yet replayed")
    graph.replay()
    graph.replay()
    gpu.compare(kernel, host(y), 2 * np.arange(N), "replayed twice")


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_torch_compile_orders_a_launch_among_its_own_kernels(gpu, bundle, pytorch, mode):
    @pytorch.compile(fullgraph=True, dynamic=True, mode=mode)
    def f(x):
        y = x + 1
        n = x.numel()
        before = y * 2
        bundle.kernel("axpy", T=x.dtype).launch((n + 63) // 64, 64, x, y, 2.0, n)
        return before + y

    for n in N, N, N, N // 2:  # the third call replays a graph
        result = host(f(pytorch.arange(n, device="cuda").float()))
        gpu.compare(bundle.kernel("axpy", T="float"), result, 5 * np.arange(n) + 3)


def test_a_compiled_function_is_captured(gpu, bundle, pytorch):
    kernel = bundle.kernel("axpy", T="float")
    (x, y) = ramp_and_zeros(pytorch, pytorch.float32)
    f = pytorch.compile(lambda x, y: kernel.launch(1, 64, x, y, 1.0, N), fullgraph=True)
    f(x, y)
    graph = pytorch.cuda.CUDAGraph()
    with pytorch.cuda.graph(graph):
        f(x, y)
    graph.replay()
    gpu.compare(kernel, host(y), 2 * np.arange(N), "called once, and replayed once")


@pytest.mark.parametrize("protocol", ["interface", "dlpack"])
def test_a_launch_waits_for_its_arrays_producer(gpu, bundle, pytorch, protocol):
    kernel = bundle.kernel("axpy", T="float")
    (x, y) = ramp_and_zeros(pytorch, pytorch.float32)
    producer = pytorch.cuda.Stream()
    consumer = pytorch.cuda.Stream()

    class Named:
        __cuda_array_interface__ = x.__cuda_array_interface__ | {"stream": producer.cuda_stream, "version": 3}

    class Exported:
        __dlpack__ = x.__dlpack__
        __dlpack_device__ = x.__dlpack_device__

    bundle.preload([kernel])
    pytorch.cuda.synchronize()
    with pytorch.cuda.stream(producer):
        pytorch.cuda._sleep(100_000_000)
        x += 1
        kernel.launch(1, 64, Named() if protocol == "interface" else Exported(), y, 1.0, N, stream=consumer)
    pytorch.cuda.synchronize()
    gpu.compare(kernel, host(y), np.arange(N) + 1)


def test_a_pytorch_stream_from_a_thread_with_no_context(gpu, bundle, pytorch):
    kernel = bundle.kernel("axpy", T="float")
    (x, y) = ramp_and_zeros(pytorch, pytorch.float32)
    stream = pytorch.cuda.Stream()
    pytorch.cuda.synchronize()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kernel.launch, 1, 64, x, y, 2.0, N, stream=stream).result()
    stream.synchronize()
    gpu.compare(kernel, host(y), 2 * np.arange(N))


def test_cupy_arrays_and_views(gpu, bundle, cupy):
    for dtype in np.float32, np.float16:
        x = cupy.asarray(np.arange(N + 1, dtype=dtype))
        y = cupy.zeros(N, dtype)
        kernel = bundle.kernel("axpy", T=x.dtype)
        kernel.launch(1, 64, x[1:], y, 2.0, N)
        gpu.compare(kernel, y.get(), 2 * np.arange(1, N + 1))
        with pytest.raises(cubinet.ArgumentError, match="not C-contiguous"):
            kernel.launch(1, 64, x[::2], y, 2.0, N // 2)


def test_cupys_current_stream(gpu, bundle, cupy):
    kernel = bundle.kernel("axpy", T="float")
    x = cupy.asarray(np.arange(N, dtype=np.float32))
    y = cupy.zeros(N, np.float32)
    bundle.preload([kernel])
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            kernel.launch(1, 64, x, y, 1.0, N)
        finally:
            graph = stream.end_capture()
        gpu.compare(kernel, y.get(), np.zeros(N), "captured, but not yet replayed")
        graph.launch(stream)
        kernel.launch(1, 64, x, y, 2.0, N, stream=stream)
        gpu.compare(kernel, y.get(), 3 * np.arange(N), "replayed, and launched again")
