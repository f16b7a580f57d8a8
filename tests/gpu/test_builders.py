"""One extension, built by cubinet and by PyTorch's own builder, must give the same bits and the same errors.

The stand-in cannot run kernels from PyTorch's builder. So in a rehearsal that side takes its path for the CPU.
"""

import hashlib
import importlib.util

import numpy as np
import pytest

import cubinet

from . import among_pytorch

pytestmark = [pytest.mark.gpu, pytest.mark.time_limit(150)]

FLOATS = ["float64", "float32", "float16", "bfloat16"]


class Builds:
    """The two modules."""

    def __init__(self, torch, gpu, ours, theirs):
        self.ours = ours
        self.theirs = theirs
        self._torch = torch
        self._their_device = "cpu" if gpu.standin else "cuda"

    def outcomes(self, call, *tensors):
        """Return what `call(module, *tensors)` comes to with each."""
        ours = self._outcome(call, self.ours, [tensor.cuda() for tensor in tensors])
        theirs = self._outcome(call, self.theirs, [tensor.to(self._their_device) for tensor in tensors])
        return ours, theirs

    def _outcome(self, call, module, tensors):
        try:
            result = call(module, *tensors)
        except (RuntimeError, TypeError) as error:
            kind = TypeError if isinstance(error, TypeError) else RuntimeError
            return kind, str(error).splitlines()[0]
        bits = result.cpu().contiguous().view(self._torch.uint8).numpy().tobytes()
        some_values = result.cpu().flatten()[:4].tolist()  # for whoever reads a failure
        return result.dtype, result.shape, result.stride(), hashlib.sha256(bits).hexdigest(), some_values

    def assert_same_result(self, call, *tensors):
        __tracebackhide__ = True
        ours, theirs = self.outcomes(call, *tensors)
        assert ours == theirs
        assert isinstance(ours[0], self._torch.dtype), f"both raised: {ours}"


@pytest.fixture(scope="module")
def builds(gpu, _torch, ops_by_cubinet, ops_by_pytorch, runnable):
    spec = importlib.util.spec_from_file_location("by_pytorch", ops_by_pytorch)
    theirs = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(theirs)
    return Builds(_torch, gpu, cubinet.open(runnable(ops_by_cubinet), jit="off").extension("by_cubinet"), theirs)


@pytest.fixture
def on_a_gpu(gpu):
    if gpu.standin:
        pytest.skip("a kernel from PyTorch's builder does not run on the stand-in")


def numbers(torch, dtype, *shape):
    """Return multiples of 1/64. Their products are exact in float, and are rounded in the narrow types."""
    return torch.from_numpy(np.random.default_rng(0).integers(-255, 256, shape) / 64).to(getattr(torch, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_rounds_alike(torch, builds, dtype):
    x, y = numbers(torch, dtype, 2, 30, 33)
    builds.assert_same_result(lambda ops, x, y: ops.blend(x, y), x, y)
    builds.assert_same_result(lambda ops, x, y: ops.blend(y=y.t(), x=x.t(), a=-3), x, y)


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "int16", "int32", "int64"])
def test_accessors_and_atomics(torch, builds, dtype):
    """The sums are small integers, and so exact in any order."""
    x = numbers(torch, "float32", 20, 7).round().to(getattr(torch, dtype))
    builds.assert_same_result(lambda ops, x: ops.row_sums(x.t()), x)


@pytest.mark.parametrize("name", ["among_operators", "on_another_stream"])
def test_kernels_among_operators(torch, builds, name):
    builds.assert_same_result(lambda ops, x: getattr(ops, name)(x), numbers(torch, "float16", 1000))


def test_a_failed_check_and_a_wrong_argument(torch, builds):
    x = numbers(torch, "float32", 4)
    ours, theirs = builds.outcomes(lambda ops, x: ops.blend(x, x[1:]), x)
    assert ours == theirs == (RuntimeError, "x has the shape [4], but y has [3]")
    ours, theirs = builds.outcomes(lambda ops, x: ops.blend(x, "y"), x)
    assert ours[0] is theirs[0] is TypeError


def test_a_difference_of_one_bit_is_noticed(torch, builds):
    x = torch.zeros(4)
    with pytest.raises(AssertionError):
        builds.assert_same_result(lambda ops, x: ops.blend(x, x, 1 + 2**-23 * (ops is builds.theirs)), x)


def test_a_type_that_is_not_dispatched_and_a_refused_launch(torch, on_a_gpu, builds):
    """The refusal's text is the runtime's, which test_runtime.py compares."""
    x = numbers(torch, "float32", 4)
    ours, theirs = builds.outcomes(lambda ops, x: ops.blend(x.int(), x.int()), x)
    assert ours == theirs
    ours, theirs = builds.outcomes(lambda ops, x: ops.blend(x, x, threads=2048), x)
    assert ours[0] is theirs[0] is RuntimeError
    builds.assert_same_result(lambda ops, x: ops.blend(x, x), x)


def test_random_numbers(torch, on_a_gpu, builds):
    def draw(ops):
        torch.manual_seed(7)
        return torch.cat([torch.rand(4, device="cuda"), ops.draw(), torch.rand(4, device="cuda"), ops.draw()])

    builds.assert_same_result(draw)


def test_pytorchs_build_passes_the_checks_that_cubinets_must(gpu, torch, on_a_gpu, builds):
    """If this fails, the checks are at fault."""
    among_pytorch.check_on_streams(torch, gpu, builds.theirs.on_another_stream)
    among_pytorch.check_captured(torch, builds.theirs.on_another_stream)
