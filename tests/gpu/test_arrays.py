"""CuPy's and JAX's arrays and streams, PyTorch's types, and the examples."""

import subprocess
import sys

import numpy as np
import pytest

import cubinet
from workspace import ROOT

pytestmark = [pytest.mark.gpu, pytest.mark.time_limit(120)]  # CuPy and JAX compile their own kernels

N = 100  # up to here, bf16 holds the results below exactly
X = np.arange(N, dtype=np.float32)

in_primary_context = pytest.mark.parametrize("rig", ["primary"], indirect=True)


@pytest.fixture
def pycuda():
    return pytest.importorskip("pycuda.driver", reason="needs PyCUDA")


@pytest.fixture
def pytorch(gpu, request):
    if gpu.standin:
        pytest.skip("a program with PyTorch's own kernels does not run on the stand-in")
    return request.getfixturevalue("torch")


@pytest.fixture
def cupy(gpu):
    if gpu.standin:
        pytest.skip("CuPy does not run on the stand-in")
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    yield cupy
    cupy.cuda.Device().synchronize()


@pytest.fixture
def jax(gpu):
    if gpu.standin:
        pytest.skip("JAX does not run on the stand-in")
    jax = pytest.importorskip("jax", reason="needs JAX")
    if jax.default_backend() == "cpu":
        pytest.skip(f"JAX {jax.__version__} cannot use {gpu}")
    return jax


@pytest.fixture
def library(demo, runnable):
    return cubinet.open(runnable(demo), jit="off")


@pytest.mark.parametrize("framework", ["pycuda", "cupy", "pytorch"])
def test_example(gpu, demo, framework, request):
    request.getfixturevalue(framework)
    command = [sys.executable, ROOT / "examples" / f"with_{framework}.py", demo]
    done = subprocess.run(command, capture_output=True, text=True)
    if gpu.standin:  # where no kernel runs, so the example's own check must object
        assert "Mismatched elements" in done.stderr, done.stderr
    else:
        assert (done.returncode, "matches" in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.parametrize("driver", ["libcuda", "pycuda"])
def test_tensors_of_each_type_that_require_grad(gpu, demo, runnable, torch, driver, request):
    if driver == "pycuda":
        request.getfixturevalue("pycuda")
    bundle = cubinet.open(runnable(demo), jit="off", driver=driver)
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        x = torch.arange(N, dtype=dtype).cuda()
        y = torch.zeros_like(x)
        kernel = bundle.kernel("axpy", T=dtype)
        kernel.launch(1, 64, x.requires_grad_(), y, 2.0, N)
        gpu.compare(kernel, y.cpu().float(), 2 * X)


def test_cupy_arrays_and_views(gpu, library, cupy):
    for dtype in np.float32, np.float16:
        x = cupy.asarray(np.arange(N + 1, dtype=dtype))
        y = cupy.zeros(N, dtype)
        kernel = library.kernel("axpy", T=x.dtype)
        kernel.launch(1, 64, x[1:], y, 2.0, N)
        gpu.compare(kernel, y.get(), 2 * (X + 1))
        with pytest.raises(cubinet.ArgumentError, match="not C-contiguous"):
            kernel.launch(1, 64, x[::2], y, 2.0, N // 2)


@pytest.mark.parametrize("route", ["named_stream", "default_streams", "blocking_stream"])
def test_a_launcher_among_cupys_kernels(gpu, host_code, cupy, route):
    """The first round compiles and loads, which waits for the GPU, and so would hide a fault."""
    launcher = host_code.launcher(route)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for round in range(3):
            x = cupy.asarray(X + round)
            y = cupy.zeros(N, np.float32)
            host_code.launcher("hold_up")(gpu.pause, stream=stream)
            x *= 3
            launcher(x, y, N, gpu.pause)
            y *= 5
            gpu.compare(launcher, y.get(), 5 * (6 * (X + round) + 1), f"round {round}")


def test_cupy_captures_a_kernel_and_a_launcher(gpu, host_code, cupy):
    kernel, launcher = host_code.kernel("affine"), host_code.launcher("default_streams")
    x = cupy.asarray(X)
    y = cupy.zeros(N, np.float32)
    host_code.preload([kernel, launcher])
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            launcher(x, y, N, 0)
            kernel.launch(2, 64, y, y, 5.0, 0.0, N)
        finally:
            graph = stream.end_capture()
        gpu.compare(kernel, y.get(), np.zeros(N), "captured, but not yet replayed")
        graph.launch(stream)
        kernel.launch(2, 64, y, y, 1.0, 2.0, N, stream=stream)
        gpu.compare(kernel, y.get(), 5 * (2 * X + 1) + 2, "replayed, and launched again")


def test_cupy_and_pytorch_each_see_a_call_on_their_own_stream(gpu, host_code, cupy, torch):
    """The call goes on CuPy's stream, since x is first. PyTorch clears y before it, and reads y after it."""
    launcher, hold_up = host_code.launcher("named_stream"), host_code.launcher("hold_up")
    y = torch.zeros(N).cuda()
    torch.cuda.synchronize()
    pytorchs = torch.cuda.Stream()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(pytorchs):
        for round in range(3):
            x = cupy.asarray(X + round)
            hold_up(3 * gpu.pause, stream=pytorchs)
            y.zero_()
            launcher(x, y, N, gpu.pause)
            gpu.compare(launcher, (y * 5).cpu(), 5 * (2 * (X + round) + 1), f"round {round}")


@in_primary_context
def test_jax_arrays_of_each_type(rig, library, jax):
    for dtype, element in ("float32", "float"), ("float16", "__half"), ("bfloat16", "__nv_bfloat16"):
        x = jax.numpy.asarray(X).astype(dtype)
        y = rig.array(np.zeros(N), element)
        kernel = library.kernel("axpy", T=element)
        kernel.launch(1, 64, x, y.address, 2.0, N)
        rig.compare(kernel, y.get(), 2 * X)
        with pytest.raises(cubinet.ArgumentError, match="read-only"):
            kernel.launch(1, 64, x, x, 2.0, N)


@in_primary_context
@pytest.mark.parametrize("side", [False, True], ids=["default_stream", "side_stream"])
def test_a_call_waits_until_jax_has_computed_its_array(rig, host_code, jax, side):
    @jax.jit
    def slowly(x, identity):
        """Return x, after products that take tens of milliseconds."""
        product = identity
        for _ in range(10):
            product = jax.numpy.matmul(product, identity, precision="highest")
        return x * product[0, 0]

    launcher = host_code.launcher("named_stream")
    identity = jax.numpy.asarray(np.eye(4096, dtype=np.float32))
    stream = rig.stream() if side else None
    for round in range(3):  # on the first, the host waits
        y = rig.blank(N)
        launcher(slowly(X + round, identity), y, N, 0, stream=stream)
        rig.compare(launcher, y.get(), 2 * (X + round) + 1, f"round {round}")


@in_primary_context
def test_a_jax_array_outlives_the_call_that_reads_it(rig, host_code, jax):
    """If it did not, JAX would give its memory to a new array while the stream is still held up."""
    launcher = host_code.launcher("named_stream")
    stream = rig.stream()
    for round in range(3):
        y = rig.blank(N)
        launcher(jax.numpy.asarray(X + round), y, N, 4 * rig.gpu.pause, stream=stream)
        others = [jax.numpy.asarray(-X) for _ in range(20)]
        jax.block_until_ready(others)
        rig.compare(launcher, y.get(), 2 * (X + round) + 1, f"round {round}")


def test_jax_takes_a_result_from_pytorch(gpu, host_code, jax, torch):
    y = torch.zeros(N).cuda()
    kernel = host_code.kernel("affine")
    kernel.launch(2, 64, jax.numpy.asarray(X), y, 2.0, 1.0, N)
    torch.cuda.synchronize()
    gpu.compare(kernel, jax.dlpack.from_dlpack(y) * 5, 5 * (2 * X + 1))
