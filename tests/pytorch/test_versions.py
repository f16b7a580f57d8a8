"""A call raises the version of each tensor that it may write, and of no other, on both paths."""

import dataclasses
import sys

import numpy as np
import pytest
import torch

import cubinet

from .support import ones, ramp
from .test_eager import Foreign


@pytest.fixture(params=["on", "off"])
def bundle(request, built, monkeypatch):
    monkeypatch.setenv("CUBINET_NATIVE", request.param)
    return built.open(jit="off")


@dataclasses.dataclass
class View:
    data: object
    stride: object


class Subclass(torch.Tensor):
    pass


def raised_by(call, *tensors):
    """Return how far two calls, of which the first loads the code, raise the version of each tensor."""
    before = [tensor._version for tensor in tensors]
    call()
    call()
    return [tensor._version - version for tensor, version in zip(tensors, before, strict=True)]


def test_backward_refuses_a_saved_tensor_that_was_overwritten(axpy):
    x, read, written = torch.ones(4, requires_grad=True), ramp(), ramp()

    class Save(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, saved):
            ctx.save_for_backward(saved)
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return ctx.saved_tensors[0].cpu(), None

    uses_read, uses_written = Save.apply(x, read), Save.apply(x, written)
    axpy.launch(1, 4, read, written[2:], 1.0, 2)
    assert torch.autograd.grad(uses_read.sum(), x)[0].tolist() == [0, 1, 2, 3]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(uses_written.sum(), x)


@pytest.mark.parametrize(
    "wrap",
    [lambda t: t, lambda t: t[:4], lambda t: t.detach(), lambda t: t.as_subclass(Subclass), cubinet.strided, Foreign],
    ids=["plain", "view", "detached", "subclass", "strided", "dlpack"],
)
def test_pointers_of_kernels_and_launchers(bundle, axpy, wrap):
    x, y = ramp(), ones()
    run = bundle.launcher("run", R="int")
    side = torch.cuda.Stream()
    assert raised_by(lambda: axpy.launch(1, 4, wrap(x), wrap(y), 1.0, 4), x, y) == [0, 2]
    assert raised_by(lambda: axpy.launch(1, 4, wrap(x), wrap(y), 1.0, 4, pdl=True), x, y) == [0, 2]
    assert raised_by(lambda: axpy.launch(1, 4, wrap(x), wrap(y), 1.0, 4, stream=side), x, y) == [0, 2]
    assert raised_by(lambda: run(wrap(x), wrap(y), 4), x, y) == [0, 2]


def test_fields_of_structs(bundle):
    a, b, out = ramp(), ramp(), ones()
    kernel = bundle.kernel("sum")
    forms = [
        ([(a, 1), (b, 1)], (out, 1), 1.0),
        {"from": [View(a, 1), View(b, 1)], "to": View(out, 1), "scale": 1},
        {"from": [(a, 1), (b, 1)], "to": {"data": out, "stride": np.int8(1)}, ...: 0},
        # The extension reads this tensor, and then hands the struct to Python.
        {"from": [(a, 1), (b, 1)], "to": {"data": out, "stride": 1}, "scale": np.float16(1)},
    ]
    for form in forms:
        assert raised_by(lambda form=form: kernel.launch(1, 4, form), a, b, out) == [0, 0, 2]


@pytest.mark.parametrize("wrap", [lambda t: t, Foreign], ids=["plain", "dlpack"])
def test_a_tensor_map_is_written_unless_it_is_read_only(bundle, wrap):
    a, b = ramp(), ramp()
    maps = cubinet.tensor_map(wrap(a), 4, read_only=True), cubinet.tensor_map(wrap(b), 4)
    assert (a._version, b._version) == (0, 0)
    assert raised_by(lambda: bundle.kernel("tiles").launch(1, 1, *maps), a, b) == [0, 2]


def test_a_parameter_can_be_written_as_by_an_optimiser(axpy):
    weight = torch.nn.Parameter(ones())
    assert raised_by(lambda: axpy.launch(1, 4, ramp(), weight, 1.0, 4), weight) == [2]
    assert (weight.is_leaf, weight.tolist()) == (True, [1, 3, 5, 7])
    assert raised_by(lambda: axpy.launch(1, 4, ramp(), weight.data, 1.0, 4), weight) == [0]


def test_inference_tensors_have_no_version_to_raise(axpy):
    x, ordinary = ramp(), ones()
    with torch.inference_mode():
        y, reassigned = ones(), ones()
        assert raised_by(lambda: axpy.launch(1, 4, y, ordinary, 1.0, 4), ordinary) == [2]
        axpy.launch(1, 4, x, y, 1.0, 4)
    reassigned.data = ones()  # it is no inference tensor now, but still has no version
    axpy.launch(1, 4, x, y, 1.0, 4)
    axpy.launch(1, 4, x, reassigned, 1.0, 4)
    axpy.launch(1, 4, x, Foreign(y), 0.0, 4)
    assert (y.tolist(), reassigned.tolist()) == ([1, 3, 5, 7], [1, 2, 3, 4])


def test_only_a_call_that_ran_counts(bundle, axpy):
    x, y = ramp(), ones()
    run, checked = bundle.launcher("run", R="int"), bundle.launcher("checked")

    def failing(error, function, *args):
        def call():
            with pytest.raises(error):
                function(*args)

        return raised_by(call, y)

    assert failing(cubinet.ArgumentError, axpy.launch, 1, 4, x, y, 1.0, 2**40) == [0]
    assert failing(cubinet.DriverError, axpy.launch, 1, 2048, x, y, 1.0, 4) == [0]
    assert failing(cubinet.ArgumentError, run, x, y, 2**40) == [0]
    assert failing(cubinet.DriverError, checked, y, np.array([2048, 0], "i4")) == [2]  # it may have written first


def test_more_tensors_than_the_extension_has_room_for(driver):
    kernel = cubinet.jit("struct Many { float* p[70]; };\n__global__ void many(Many m) {}", "many")
    tensors = [ones() for _ in range(70)]
    references = [sys.getrefcount(tensor) for tensor in tensors]
    driver.execute(False)
    try:
        assert raised_by(lambda: kernel.launch(1, 1, (tensors,)), *tensors) == [2] * 70
    finally:
        driver.execute(True)
    assert [sys.getrefcount(tensor) for tensor in tensors] == references
