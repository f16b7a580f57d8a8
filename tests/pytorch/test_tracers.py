"""PyTorch's tracers other than `torch.compile`. Each refuses a bare call, and records one in a custom operator."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import cubinet

from .support import ones, ramp

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*")


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def with_fake_tensors(model, x):
    with FakeTensorMode() as mode:
        model(mode.from_tensor(x))
    return model


TRACERS = {
    "torch.jit.trace": lambda model, x: torch.jit.trace(model, x, check_trace=False),
    "torch.fx.symbolic_trace": lambda model, x: torch.fx.symbolic_trace(model),
    "make_fx": lambda model, x: make_fx(model)(x),
    "make_fx before dispatch": lambda model, x: make_fx(model, pre_dispatch=True)(x),
    "torch.export": lambda model, x: torch.export.export(model, (x,), strict=False).module(),
    "torch.export strictly": lambda model, x: torch.export.export(model, (x,), strict=True).module(),
    "FakeTensorMode": with_fake_tensors,
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("kind", ["kernel", "launcher", "no tensor"])
def test_a_call_is_refused(k, driver, tracer, kind):
    """The tensor is real, and the call has been made before, so nothing else is wrong with it."""
    y = ones()
    calls = {
        "kernel": lambda: k.put.launch(1, 4, y, 1),
        "launcher": lambda: k.draw(y),
        "no tensor": lambda: k.reset.launch(1, 1),
    }

    def f(x):
        calls[kind]()
        return x

    f(y)
    driver.launches.clear()
    with pytest.raises(
        (cubinet.ArgumentError, torch._dynamo.exc.Unsupported), match=f"{tracer.split()[0]} cannot record"
    ):
        TRACERS[tracer](Model(f), ramp())
    assert not driver.launches
    f(y)


@pytest.fixture(scope="module")
def flipped(k):
    @torch.library.custom_op("cubinet_tests::flipped", mutates_args=())
    def flipped(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)
        k.flip.launch(1, 1, x, y, len(x))
        return y

    flipped.register_fake(torch.empty_like)
    return torch.ops.cubinet_tests.flipped


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_custom_operator_is_recorded(flipped, tracer):
    traced = TRACERS[tracer](Model(lambda x: flipped(x)), ones())
    assert traced(ramp()).tolist() == [3, 2, 1, 0]


def test_jit_trace_records_an_autograd_function_whole(k):
    class Flip(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            k.flip.launch(1, 1, x, y := torch.empty_like(x), 4)
            return y

    assert TRACERS["torch.jit.trace"](Model(Flip.apply), ones())(ramp()).tolist() == [3, 2, 1, 0]


def test_a_mode_that_only_watches_lets_a_call_run(k):
    y = ones()
    with FlopCounterMode(display=False):
        k.put.launch(1, 4, y, 2)
    assert y.tolist() == [2] * 4


TRANSFORMS = {
    "vmap": torch.func.vmap,
    "grad": torch.func.grad,
    "functionalize": torch.func.functionalize,
    "jvp": lambda function: lambda x: torch.func.jvp(function, (x,), (x,)),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_transformed_tensor_is_refused(k, transform, is_compiled):
    def f(x):
        k.put.launch(1, 1, x, 2)
        return x.view(())

    f(ones(1))
    transformed = TRANSFORMS[transform](f)
    if is_compiled:
        transformed = torch.compile(transformed, backend="aot_eager")
    with pytest.raises(cubinet.ArgumentError, match="no storage"):
        transformed(ones(1))
