"""Launches inside `torch.compile`."""

import collections
import ctypes
import dataclasses
import functools
import re
import struct

import numpy as np
import pytest
import torch

import cubinet
import standin

from .support import ones, ramp

View = collections.namedtuple("View", "stride data")


@dataclasses.dataclass
class Target:
    data: object
    stride: int


@pytest.fixture(params=["aot_eager", "inductor"])
def compiled(request):
    return functools.partial(torch.compile, backend=request.param, fullgraph=True)


traced = functools.partial(torch.compile, backend="aot_eager", fullgraph=True)


def test_writes_are_kept_in_order_and_inputs_are_left_alone(axpy, compiled, driver):
    @compiled
    def f(x, y):
        axpy.launch(1, 4, x, y, 2.0, 4)
        axpy.launch(1, 4, y, y, 1, 4)

    x, y = ramp(), ones()
    f(x, y)
    assert y.tolist() == [2, 6, 10, 14]
    assert (x._version, y._version > 0, len(driver.launches)) == (0, True, 2)


def test_structs_and_a_result_made_in_the_graph(bundle, compiled):
    kernel = bundle.kernel("sum")

    @compiled
    def f(x, y):
        a, b = torch.empty_like(y), torch.empty_like(y)
        every_other = cubinet.strided(x[::2])
        kernel.launch(1, 4, {"from": [(every_other, 2), View(1, y)], "to": Target(a, 1), "scale": 2.0})
        kernel.launch(1, 4, ([{"data": a, "stride": 1}, {"data": y, ...: 0}], View(1, b), -1))
        return b

    x, y = ramp(8), ones()
    assert f(x, y).tolist() == [-3, -7, -11, -15]
    assert (x._version, y._version) == (0, 0)


def test_a_write_to_a_view(bundle, compiled):
    @compiled
    def f(x, y):
        bundle.kernel("sum").launch(1, 4, ([(x, 1), (x, 1)], (cubinet.strided(y[1::2]), 2), 1))

    y = ones(8)
    f(ramp(), y)
    assert y.tolist() == [1, 0, 1, 2, 1, 4, 1, 6]


def test_dynamic_shapes_need_one_graph(bundle, compiled, driver):
    @compiled(dynamic=True)
    def f(x, y):
        n = x.numel()
        bundle.kernel("axpy", T=x.dtype).launch(((n + 3) // 4, 1), 4, x, y, n, n, shared=4 * n)

    f(ramp(5), ones(5))
    with torch.compiler.set_stance("fail_on_recompile"):
        y = ones(9)
        f(ramp(9), y)
    assert y.tolist() == [1 + 9 * i for i in range(9)]
    assert [(launch.grid[0], launch.shared) for launch in driver.launches] == [(2, 20), (3, 36)]


@pytest.mark.parametrize("dynamic", [None, True])
def test_numbers_that_change(axpy, compiled, dynamic):
    f = compiled(lambda x, y, a, n: axpy.launch(1, 4, x, y, a, n), dynamic=dynamic)
    x, y = ramp(), ones()
    for a, n in (0.5, 4), (1.5, 3), (2.5, 2), (np.float32(1), np.int32(4)):
        f(x, y, a, n)
    assert y.tolist() == [1, 6.5, 7, 5.5]


def test_a_float_that_keeps_changing_is_not_compiled_for_again(axpy, compiled):
    f = compiled(lambda x, y, a: axpy.launch(1, 4, x, y, a, 4))
    x, y = ramp(), ones()
    for step in range(12):
        with torch.compiler.set_stance("fail_on_recompile" if step > 1 else "default"):
            f(x, y, step + 0.5)
    assert y.tolist() == [1, 73, 145, 217]


def test_a_look_up_may_fail_or_outlive_its_graph(bundle):
    def f(name, y):
        kernel = bundle.kernel(name, N=4)
        y = y.clone()
        torch._dynamo.graph_break()
        kernel.launch(1, 4, y)
        return kernel, y

    kernel, y = torch.compile(f, backend="aot_eager")("add", ones())
    assert (kernel, y.tolist()) == (bundle.kernel("add", N=4), [5] * 4)
    with pytest.raises(cubinet.KernelNotFound, match="did you mean 'add'"):
        torch.compile(f, backend="aot_eager")("ad", y)
    with pytest.raises(torch._dynamo.exc.Unsupported, match="did you mean 'add'"):
        traced(lambda y: bundle.kernel("ad").launch(1, 4, y))(y)


def test_the_compilers_own_cuda_graphs(bundle):
    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def f(x, scale):
        y, z = torch.empty_like(x), torch.empty_like(x)
        bundle.kernel("sum").launch(1, 4, ([(x, 1), (x, 1)], (y, 1), 1))
        bundle.kernel("sum").launch(1, 4, ([(x, 1), (y, 1)], (z, 1), scale))
        return z

    x = ramp()
    torch._dynamo.mark_static_address(x)  # or PyTorch would copy it, with a kernel of its own
    for scale in 1.0, 1.0, 1.0, 1.0, 2.0, 3.0, 4.0, 5.0:
        assert f(x, scale).tolist() == [0, 3 * scale, 6 * scale, 9 * scale]


def test_each_kernel_and_variant_gets_its_own_graph(built, bundle):
    @traced(dynamic=True)
    def by_value(bundle, y):
        bundle.kernel("add", N=len(y)).launch(1, 4, y)
        bundle.kernel("add", N=4).launch(1, 1, y)

    by_object = traced(lambda kernel, y: kernel.launch(1, 4, y))
    short, long = ones(4), ones(8)
    by_value(bundle, short)
    by_value(built.open(), long)
    assert (short.tolist(), long.tolist()[:4]) == ([9, 5, 5, 5], [13, 9, 9, 9])
    for n in 4, 8:
        by_object(bundle.kernel("add", N=n), short)
    assert short.tolist() == [21, 17, 17, 17]


def test_effects_that_no_tensor_shows_are_kept_in_order(bundle, axpy, compiled, driver):
    tally = bundle.kernel("tally")
    [before] = struct.unpack("f", driver.read(*tally.global_address("total")))  # it outlives an opened bundle
    y = ones()  # which also makes a context current
    address = driver.alloc(16)  # a tensor's would be refused
    bundle.kernel("sum").launch(1, 4, ([(y, 1)] * 2, (address, 1), 0))  # which clears it

    @compiled
    def f(x):
        tally.launch(1, 1, x[1:], torch.empty_like(x))
        tally.launch(1, 1, x[2:], None)
        tally.launch(1, 1, x[3:], torch.empty_like(x))
        axpy.launch(1, 4, x, address, 1, 4)

    f(ramp())
    assert struct.unpack("f", driver.read(*tally.global_address("total"))) == (1000 * before + 123,)
    assert struct.unpack("4f", driver.read(address, 16)) == (0, 1, 2, 3)


def test_options(axpy, compiled, driver):
    side = torch.cuda.Stream()
    handle = 1 << 40

    @compiled
    def f(x, y):
        axpy.launch(1, 4, x, y, 1, 4, pdl=True, cluster=1)
        axpy.launch(1, 4, x, y, 1, 4, stream=torch.cuda.current_stream())
        axpy.launch(1, 4, x, y, 1, 4, stream=side)
        axpy.launch(1, 4, x, y, 1, 4, stream=handle)

    f(ramp(), ones())
    assert (driver.launches[0].pdl, driver.launches[0].cluster) == (True, (1, 1, 1))
    assert [launch.stream for launch in driver.launches] == [0, 0, side.cuda_stream, handle]


def test_another_stream_branches_from_the_current_one_and_rejoins_it(axpy, compiled, driver):
    f = compiled(lambda x, y, stream: axpy.launch(1, 4, x, y, 1, 4, stream=stream))
    for side in torch.cuda.Stream(), torch.cuda.Stream(), torch.Stream(device="cuda"):
        x, y = ramp(), ones()
        handle = side.native_handle
        driver.operations.clear()
        f(x, y, side)
        steps = [(step.stream, step.recorded_on) for step in driver.operations if step.kind in ("wait", "launch")]
        assert (steps, y.tolist()) == ([(handle, 0), (handle, None), (0, handle)], [1, 2, 3, 4])


def test_tensor_maps_are_encoded_for_each_run(bundle, compiled, driver):
    @compiled
    def f(a, outside):
        inside = cubinet.tensor_map(a, (2, 8), swizzle=32, read_only=True)
        bundle.kernel("tiles").launch(1, 1, inside, outside)
        return inside

    for _ in range(2):
        a, b = ramp(64).view(4, 16), ramp(64)
        returned = f(a, cubinet.tensor_map(b, 16))
        first, second = map(standin.tensor_map, driver.launches[-1].args)
        assert (first.address, first.box, first.swizzle, second.box) == (a.data_ptr(), (8, 2), 1, (16,))
        assert (a._version, b._version > 0, bytes(returned)) == (0, True, driver.launches[-1].args[0])


def test_a_compiled_function_can_be_captured(axpy, compiled):
    f = compiled(lambda x, y: axpy.launch(1, 4, x, y, 1, 4))
    x, y = ramp(), ones()
    graph = torch.cuda.CUDAGraph()
    f(x, y)
    with torch.cuda.graph(graph):
        f(x, y)
    assert y.tolist() == [1, 2, 3, 4]
    graph.replay()
    assert y.tolist() == [1, 3, 5, 7]


def test_an_autograd_function_and_a_module(bundle, compiled):
    def scaled(x, factor):
        y = torch.empty_like(x)
        bundle.kernel("sum").launch(1, 4, ([(x, 1), (x, 1)], (y, 1), factor / 2))
        return y

    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return scaled(x, 3)

        @staticmethod
        def backward(context, gradient):
            return scaled(gradient, 3)

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.kernel = bundle.kernel("sum")
            self.weight = torch.nn.Parameter(ones())

        def forward(self, x):
            y = torch.empty_like(x)
            self.kernel.launch(1, 4, ([(x, 1), (self.weight, 1)], (y, 1), 1))
            return Triple.apply(x), y

    x = ramp().requires_grad_()
    tripled, y = compiled(Layer())(x)
    [gradient] = torch.autograd.grad(tripled, x, ones())
    assert (tripled.tolist(), y.tolist(), gradient.tolist()) == ([0, 3, 6, 9], [1, 2, 3, 4], [3] * 4)


def test_arguments_are_checked_when_the_graph_runs(axpy, compiled, driver):
    with pytest.raises(cubinet.ArgumentError, match=r"parameter 1.*got int32"):
        compiled(lambda x, y: axpy.launch(1, 4, x, y, 1, 4))(ramp(dtype=torch.int32), ones())
    with pytest.raises(cubinet.ArgumentError, match="takes 4 arguments"):
        compiled(lambda x: axpy.launch(1, 4, x))(ramp())
    assert not driver.launches


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_a_value_that_no_graph_can_hold_is_launched_outside_it(axpy):
    def f(x, y, a):
        axpy.launch(1, 4, x, y, a, 4)
        for _ in range(1):  # in a loop, the compiler gives up on the whole function
            axpy.launch(1, 4, x, y, a, 4)

    x, y = ramp(), ones()
    with pytest.raises(torch._dynamo.exc.Unsupported, match="cubinet cannot put a c_float in a graph"):
        traced(f)(x, y, ctypes.c_float(2))
    torch.compile(f, backend="aot_eager")(x, y, ctypes.c_float(2))
    assert y.tolist() == [1, 5, 9, 13]


def test_the_checks_of_a_direct_call_are_not_compiled(bundle):
    add, run = bundle.kernel("add", N=4), bundle.launcher("run", R="int")
    bundle.preload([add, run])

    def f(x, y):
        for _ in range(1):
            torch._dynamo.graph_break()
            add.launch([1], 4, y, stream=torch.cuda.current_stream())
            run(x, y, 4)

    y = ones()
    torch.compile(f, backend="aot_eager")(ramp(), y)
    files = {code().co_filename for code in torch._dynamo.convert_frame.input_codes.seen}
    assert y.tolist() == [5, 6, 7, 8]
    assert [name for name in files if re.search("/cubinet/(launch|arguments)/", name)] == []


def test_a_wrapper_on_a_kernel_is_traced_and_not_run_again(bundle):
    add = bundle.kernel("add", N=4)
    launch = add.launch

    def with_fewer_threads(grid, block, y):
        launch(grid, block // 2, y)

    add.launch = with_fewer_threads
    y = ones()
    traced(lambda y: add.launch(1, 4, y))(y)
    assert y.tolist() == [5, 5, 1, 1]


def test_launchers_and_their_results(bundle, compiled):
    counting = bundle.launcher("run", R="int")

    @compiled
    def f(x, y):
        count = counting(x, y, 1)
        return count, [bundle.launcher("run", R=result)(x, y, count + 1) for result in ("float", "bool", "void")]

    x, y = ramp(), ones()
    assert (f(x, y), y.tolist(), x._version) == ((2, [4.0, True, None]), [1, 4, 7, 1], 0)


def test_a_launcher_with_a_status_and_host_memory(bundle):
    y, sizes = ones(), np.array([2, 0], np.int32)
    assert traced(lambda y, sizes: bundle.launcher("checked")(y, sizes))(y, sizes) == 0
    assert (y.tolist(), sizes.tolist()) == ([5, 5, 1, 1], [2, 7])


def test_cubinet_may_come_first_and_imports_no_pytorch(built):
    code = """
        import sys, cubinet, standin
        standin.load().execute(True)
        add = cubinet.open("out.cubinet").kernel("add", N=4)
        add.function()
        assert "torch" not in sys.modules
        import torch
        y = torch.ones(2).cuda()
        add.launch(1, 2, y)
        assert "cubinet.pytorch.operators" not in sys.modules and "torch._dynamo" not in sys.modules
        with torch.inference_mode():
            torch.compile(lambda y: add.launch(1, 2, y), backend="aot_eager", fullgraph=True)(y)
        print(y.tolist())
    """
    path = standin.__path__[0].removesuffix("standin")
    assert built.python(f"\n        import sys; sys.path.append({path!r}){code}").stdout == "[9.0, 9.0]\n"


def test_a_subclass_of_int_breaks_the_graph_and_launches(bundle):
    class Count(int):
        pass

    n = Count(4)
    y = ones()
    torch.compile(lambda y: bundle.kernel("add", N=n).launch(1, n, y), backend="aot_eager")(y)
    assert y.tolist() == [5, 5, 5, 5]


@pytest.mark.parametrize("first", ["eager", "compiled"])
def test_eager_calls_and_compiled_ones_mix_with_one_graph(bundle, first):
    """An eager call is what gives a kernel or a launcher its direct way to the extension."""
    add, run = bundle.kernel("add", N=4), bundle.launcher("run", R="void")

    def f(x, y):
        add.launch(1, 4, y)
        bundle.kernel("add", N=4).launch(1, 4, y, shared=8)
        run(x, y, 4)

    x, y = ramp(), ones()
    g = traced(f)
    if first == "eager":
        f(x, ones())
    g(x, y)
    with torch.compiler.set_stance("fail_on_recompile"):
        f(x, y)
        g(x, y)
    assert y.tolist() == [25, 28, 31, 34]
    for launch in add.launch, bundle.kernel("add", N=8).launch:
        launch(1, 1, ones())
    by_method = traced(lambda launch, y: launch(1, 4, y))
    by_method(add.launch, y)
    by_method(bundle.kernel("add", N=8).launch, y)
    assert y.tolist() == [37, 40, 43, 46]
