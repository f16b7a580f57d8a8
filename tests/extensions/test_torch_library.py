"""TORCH_LIBRARY and the dispatcher. Each case is run on cubinet's headers and on PyTorch's."""

import pytest
import torch

from . import support
from .binding_support import outcome, own, real

# The compiler and `opcheck` start CUDA, so the stand-in must be configured first.
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("machine")]

CASES = """
ops.scale(x), ops.scale(x, 3), ops.scale(factor=1, x=x[::2]), ops.twice(x), ops.scale.default.tags
out = torch.zeros(3); ops.scale_out(x, 2, out=out), out, out._version
ops.scale_(x, 2) is x, x, x._version, m.scale_by_dispatch(x), x
ops.scale("a")
ops.scale(x.to_sparse())
ops.scale(x.requires_grad_()).requires_grad
ops.describe(), ops.describe(4, 5), ops.describe(text="é", dims=[1], mask=[True, False], reals=[1, 2.5])
ops.describe([1, 2], None, False, dtype=torch.half, device="cuda:1", alpha=2.5)
ops.gather([x], [None, x], None), ops.gather([], [], x)[2] is x
y, z = x + 1, x + 2; ops.double_each(x, y, [z]), x, y, z
ops.with_hole(x), ops.gather_hole(x)
[str(getattr(ops, name).default._schema) for name in ("gather", "inferred", "is_defined", "fail", "old", "older")]
ops.where(x), ops.where(x, 2), ops.old(x, 1), ops.older(4), ops.is_defined(x), ops.is_defined(None)
ops.symbolic(x, 2), ops.concrete(x, 2), ops.shaped(x.to("meta"), 2)
[error(ops.fail, kind, x) for kind in ("check", "index", "invalid", "range")]
ops.guarded(x), torch.autocast("cpu")(lambda: ops.guarded(x))(), ops.guarded(x)
m.has_operator("aten::relu"), m.has_operator("aten::nothing"), error(m.find_operator, "aten::nothing")
m.try_schema("fits(Tensor a, SymInt b) -> int", True), m.has_operator(m.__name__ + "::fits")
error(m.try_schema, "few(Tensor a) -> int", False)
error(m.try_schema, "other(Tensor a, float b) -> int", True)
error(m.try_schema, "result(Tensor a, int b) -> ()", False)
error(m.try_schema, "optional(Tensor? a, int b) -> int", False)
m.try_schema("elsewhere::f(Tensor a, int b) -> int", False)
m.try_schema("bad(Tensor", False)
m.k = torch.library.Library(m.__name__, "FRAGMENT"); m.k.define("later(Tensor x, int n=4) -> int"); ops.later(x)
""".strip().splitlines()


@pytest.mark.parametrize("code", CASES)
def test_behaves_as_pytorch(code):
    assert outcome(own(), code) == outcome(real(), code)


@pytest.fixture(scope="module")
def ops():
    """The operators, with what a project would register for them in Python."""
    space = own().__name__
    operators = getattr(torch.ops, space)

    def keep_factor(ctx, inputs, output):
        ctx.factor = inputs[1]

    def backward(ctx, gradient):
        return operators.scale(gradient, ctx.factor), None

    torch.library.register_fake(f"{space}::scale", lambda x, factor=2.0: torch.empty_like(x))
    torch.library.register_fake(f"{space}::scale_out", lambda x, factor, *, out: None)
    torch.library.register_autograd(f"{space}::scale", backward, setup_context=keep_factor)
    return operators


def test_operators_pass_opcheck(ops):
    torch.library.opcheck(ops.scale.default, (torch.ones(3, requires_grad=True), 3.0))
    torch.library.opcheck(ops.scale_out.default, (torch.ones(3), 3.0), {"out": torch.ones(3)})
    torch.library.opcheck(ops.shaped.default, (torch.ones(3), 3.0))
    torch.library.opcheck(ops.twice.default, (torch.ones(3, requires_grad=True),))


def test_operators_compile_into_one_graph(ops):
    def work(x):
        out = torch.empty_like(x)
        ops.scale_out(ops.twice(x), 3, out=out)
        return ops.shaped(out, 2) + 2 * x.shape[0]

    compiled = torch.compile(work, backend="aot_eager", fullgraph=True, dynamic=True)
    for size in (2, 5):
        assert compiled(torch.ones(size)).tolist() == [24 + 2 * size] * size


def test_a_symbolic_result_is_right_at_each_size(ops):
    """It is a plain number by the time that it is returned, so the graph breaks there."""
    compiled = torch.compile(lambda x: x + ops.symbolic(x, x.shape[0]), backend="aot_eager", dynamic=True)
    for size in (2, 5):
        assert compiled(torch.zeros(size)).tolist() == [2 * size] * size


def test_a_device_has_its_own_kernel(ops, driver):
    assert ops.where(torch.empty(1, device="cuda")) == "cuda"


def test_a_signature_that_disagrees_fails_the_import():
    source = """
        #include <torch/library.h>
        TORCH_LIBRARY_IMPL(disagreeing, CPU, m) { m.impl("f", [](double x) { return x; }); }
        TORCH_LIBRARY(disagreeing, m) { m.def("f(int x) -> float"); }
    """
    with pytest.raises(RuntimeError, match=r"expected schema: disagreeing::f\(int x\)"):
        support.module("disagreeing", {"source.cpp": source})
