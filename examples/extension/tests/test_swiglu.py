"""The project's own tests, which need only PyTorch and the installed wheel. Those for CUDA skip without a GPU."""

import pytest
import torch
from swiglu import swiglu

TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 1e-2, torch.bfloat16: 5e-2}


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


def inputs(device, dtype=torch.float32):
    """Return a gate and an up that are not contiguous, and do not fill their last block."""
    torch.manual_seed(0)
    return torch.randn(3, 2 * 111).to(dtype).to(device).chunk(2, dim=1)


def check(result, gate, up, beta=1.0):
    assert (result.dtype, result.device) == (gate.dtype, gate.device)
    x, y = gate.cpu().double(), up.cpu().double()
    tolerance = TOLERANCES[gate.dtype]
    torch.testing.assert_close(result.cpu().double(), x * torch.sigmoid(beta * x) * y, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_function_and_the_operator(device, dtype):
    gate, up = inputs(device, dtype)
    check(swiglu(gate, up), gate, up)
    check(swiglu(gate, up=up, beta=0.5), gate, up, 0.5)
    check(torch.ops.swiglu.swiglu(gate, up, beta=2), gate, up, 2)
    assert swiglu(gate[:0], up[:0]).shape == (0, 111)


def test_errors(device):
    gate, up = inputs(device)
    with pytest.raises(RuntimeError, match=r"gate has the shape \[3, 111\], but up has \[111\]"):
        swiglu(gate, up[0])
    with pytest.raises(TypeError):
        swiglu(gate, "up")


def test_the_operator_can_be_compiled(device):
    gate, up = inputs(device)
    torch.library.opcheck(torch.ops.swiglu.swiglu.default, (gate, up))
    compiled = torch.compile(lambda x, y: torch.ops.swiglu.swiglu(x, y), fullgraph=True, backend="aot_eager")
    check(compiled(gate, up), gate, up)
