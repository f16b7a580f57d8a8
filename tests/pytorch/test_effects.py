"""What works eagerly gives the same under `torch.compile`: state, effects, aliases, wide integers and odd dtypes."""

import ctypes
import functools

import pytest
import torch

import cubinet
from cubinet.pytorch import operators

from .support import ones, ramp

breakable = functools.partial(torch.compile, backend="aot_eager")
whole = functools.partial(torch.compile, backend="aot_eager", fullgraph=True)
either = pytest.mark.parametrize("compiled", [breakable, whole], ids=["default", "fullgraph"])
Unsupported = torch._dynamo.exc.Unsupported


def operators_in(function, *args, fullgraph=False):
    """Return the names of cubinet's operators in the graphs of `function`. They are not run."""
    names = []

    def backend(module, inputs):
        targets = [str(node.target) for node in module.graph.nodes]
        names.extend(target.removeprefix("cubinet.") for target in targets if target.startswith("cubinet."))
        return lambda *inputs: ()

    torch.compile(function, backend=backend, fullgraph=fullgraph)(*args)
    return names


# State and effects


def test_only_calls_with_effects_are_ordered_or_kept_from_cuda_graphs(k):
    def f(x, y):
        k.square.launch(1, 4, y)
        k.pure(x, y, 4)
        k.staged(x, y)
        k.chatty.launch(1, 1, y)
        k.peek.launch(1, 1, y)
        k.biased.launch(1, 1, y)
        k.report(y)

    ordered = "launch_from_host_2"
    assert operators_in(f, ramp(), ones()) == ["launch_1", "launch_1", "launch_from_host_1", *[ordered] * 4]


@either
def test_a_call_with_state_is_kept_though_its_output_is_unused(k, compiled):
    @compiled
    def f(x, y):
        k.rewind_draws()
        k.reset.launch(1, 1)
        k.draw(torch.empty_like(x))
        k.push.launch(1, 1, x[3:], torch.empty_like(x))
        k.set_bias(5, torch.empty_like(x))
        k.biased.launch(1, 4, y)
        k.peek.launch(1, 1, y)
        k.draw(y)

    y = ones()
    f(ramp(), y)
    assert y.tolist() == [2, 3, 5, 5]


def test_cuda_graphs_replay_only_what_is_pure(k, driver):
    def f(x):
        pure, staged, rolled = torch.empty_like(x), torch.empty_like(x), torch.empty_like(x)
        k.pure(x, pure, 4)
        k.staged(x, staged)
        k.roll(rolled)
        return pure, staged, rolled

    def runs(function):
        ctypes.CDLL(None).srand(1)
        for _ in range(5):
            torch.compiler.cudagraph_mark_step_begin()
            pure, staged, rolled = function(x)
            yield pure.tolist(), staged.tolist(), rolled.tolist()[0]

    x = ramp()
    torch._dynamo.mark_static_address(x)  # or PyTorch would copy it, with a kernel of its own
    compiled = torch.compile(f, mode="reduce-overhead", fullgraph=True)
    list(runs(compiled))  # the compiler may draw numbers of its own
    assert list(runs(compiled)) == list(runs(f))


def test_a_kernel_with_state_in_both_passes_of_autograd(k):
    class Logged(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            k.push.launch(1, 1, x, y := torch.empty_like(x))
            return y

        @staticmethod
        def backward(context, gradient):
            k.push.launch(1, 1, gradient, y := torch.empty_like(gradient))
            return y

    def totals(function):
        k.reset.launch(1, 1)
        x = ones(1).requires_grad_()
        y = function(x)
        [gradient] = torch.autograd.grad(y, x, ones(1))
        return y.tolist(), gradient.tolist()

    assert totals(whole(lambda x: Logged.apply(x))) == totals(Logged.apply) == ([1], [1.5])


@pytest.mark.parametrize("way", ["address", "integer", "table", "remembered"])
def test_a_tensor_that_is_reached_by_its_address_is_up_to_date(k, way):
    y, out = ones(), ones()
    address = y.data_ptr()
    table = torch.tensor([address]).cuda()

    @breakable
    def f(y, out):
        k.put.launch(1, 4, y, 2)
        if way == "address":
            k.put.launch(1, 4, address, 3)
        elif way == "integer":
            k.fill_at(address, 3)
        elif way == "table":
            k.by_table.launch(1, 4, table)
        else:
            k.remember(y)
            k.fill_remembered(3)
        k.flip.launch(1, 1, y, out, 4)

    f(y, out)
    assert y.tolist() == out.tolist() == [3] * 4


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_whole_graph_refuses_the_address_of_its_own_tensor(k, dynamic):
    @whole(dynamic=dynamic)
    def f(y, address):
        k.put.launch(1, 4, y, 2)
        k.put.launch(1, 1, address, 3)

    y = ones()
    with pytest.raises(Unsupported, match="pass the tensor itself"):
        f(y, y.data_ptr() + 4)


def test_a_read_through_a_table_counts_only_if_there_is_a_table(k):
    x, y = ones(), ones()
    table = torch.tensor([x.data_ptr()]).cuda()

    @breakable
    def f(x, y):
        k.put.launch(1, 4, x, 2)
        k.from_table.launch(1, 4, table, y)

    f(x, y)
    assert y.tolist() == [2] * 4
    assert operators_in(lambda y: k.from_table.launch(1, 4, None, y), y) == ["launch_1"]


def test_a_write_through_a_const_pointer_is_seen(k):
    x = ones()
    whole(lambda x: k.cheat.launch(1, 4, (x, torch.empty_like(x))))(x)
    assert x.tolist() == [7] * 4


@pytest.mark.parametrize("compiled", [lambda f: f, whole], ids=["eager", "compiled"])
def test_autograd_sees_a_write_through_a_const_pointer(k, compiled):
    for write in (
        lambda x: k.cheat.launch(1, 4, (x, torch.empty_like(x))),
        lambda x: k.cheat_in_call.launch(1, 4, x, torch.empty_like(x)),
        lambda x: k.launch_cheat(x, torch.empty_like(x)),
        lambda x: k.cheat_on_host(x),
    ):
        for _ in range(2):  # the second call takes the native path
            compiled(write)(x := ones())
            assert (x.tolist(), x._version > 0) == ([7] * 4, True)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.float64])
def test_a_table_may_have_another_dtype_and_be_writable(k, dtype):
    x, y = ones(), ones()
    table = torch.tensor([x.data_ptr()]).view(dtype).cuda()

    @breakable
    def f(x, y):
        k.put.launch(1, 4, x, 2)
        k.from_raw_table.launch(1, 4, table, y)

    f(x, y)
    assert y.tolist() == [2] * 4


def test_a_new_workspace_is_no_table(k):
    def f(y):
        k.from_raw_table.launch(1, 4, torch.empty(8, dtype=torch.uint8, device="cuda"), y)

    assert operators_in(f, ones()) == ["launch_2"]


def test_a_whole_graph_refuses_a_table_and_the_address_of_a_tensor_that_it_uses_later(k):
    x, y = ones(), ones()
    address = x.data_ptr()
    table = torch.tensor([address]).cuda()

    def later(x):
        k.fill_at(address, 3)
        k.mix.launch(1, 4, y, x, 1)

    with pytest.raises(Unsupported, match="pass the tensor itself"):
        whole(later)(x)
    with pytest.raises(Unsupported, match="a table of their addresses"):
        whole(lambda: k.by_table.launch(1, 4, table))()


def test_nothing_is_assumed_of_an_image_that_has_no_record(bundle):
    add = bundle.kernel("add", N=4)
    add.image("9.0")._effects = None
    assert operators_in(lambda y: add.launch(1, 4, y), ones()) == []
    assert operators_in(lambda y: add.launch(1, 4, y), ones(), fullgraph=True) == ["launch_from_host_2"]


# Aliases


def test_an_input_that_overlaps_an_output_still_does(k):
    def f(x, y):
        k.flip.launch(1, 1, x, x, 4)
        k.flip.launch(1, 1, y[:3], y[1:], 3)

    x, y = ramp(), ramp()
    whole(f)(x, y)
    assert (x.tolist(), y.tolist()) == ([0, 1, 1, 0], [0, 1, 1, 0])


def test_inputs_that_come_to_overlap_are_noticed(k):
    def f(x, y):
        k.flip.launch(1, 1, x, y, 4)

    def after(function, offset):
        x = ramp(8)
        function(x[:4], x[offset : offset + 4])
        return x.tolist()

    whole(f)(ramp(), ones())
    with pytest.raises(Unsupported, match="two inputs of the compiled function share"):
        after(whole(f), 1)
    torch.compiler.reset()
    breakable(f)(ramp(), ones())
    for offset in 4, 1, 2:
        assert after(breakable(f), offset) == after(f, offset)


def test_inputs_may_be_columns_of_one_matrix(k):
    def f(x, y):
        k.flip.launch(1, 1, cubinet.strided(x), cubinet.strided(y), 2)

    matrix = ramp(8).view(2, 4)
    assert operators_in(f, *matrix.chunk(2, dim=1), fullgraph=True) == ["launch_2"]


def test_views_of_a_tensor_that_needs_a_gradient_still_overlap(k):
    y = ramp().requires_grad_()
    whole(lambda y: k.flip.launch(1, 1, y[:3], y[1:], 3))(y)
    assert y.tolist() == [0, 1, 1, 0]


def test_a_clone_that_inductor_drops_is_made_after_all(k):
    x = ramp(8)
    torch.compile(lambda x: k.flip.launch(1, 1, x.clone(), x, 8), fullgraph=True)(x)
    assert x.tolist() == [7, 6, 5, 4, 3, 2, 1, 0]


def test_aliases_that_pytorch_would_part_stay_outside_the_graph(k):
    def f(x):
        k.copy_bytes.launch(1, 4, x.view(torch.uint8)[4:], x)

    with pytest.raises(Unsupported, match="memory that two of its tensors share"):
        whole(f)(ramp())
    breakable(f)(x := ramp())
    assert x.tolist() == [1, 1, 2, 3]


# Values


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_integers_of_64_bits(k, backend):
    @torch.compile(backend=backend, fullgraph=True)
    def f(y, value, other):
        result = k.complement(value)
        k.keep.launch(1, 1, y, result, other)
        return result

    y = torch.zeros(2, dtype=torch.uint64).cuda()
    for value, other in (1, 1), (2, -2), (2**63 + 5, -(2**63)), (2**64 - 1, 2**63 - 1):
        assert f(y, value, other) == 2**64 - 1 - value
        assert y.tolist() == [2**64 - 1 - value, other % 2**64]


def test_keywords_and_defaults(k):
    @whole
    def f(x):
        k.pure(y=(y := torch.empty_like(x)), x=x)
        return y

    x = ramp()
    assert (f(x).tolist(), x._version) == ([3, 2, 1, 0], 0)


def test_a_pointer_as_the_result_is_into_the_programs_own_tensor(k):
    y = ones()
    assert breakable(lambda y: k.second(y))(y) == y.data_ptr() + 4


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float8_e8m0fnu])
def test_dtypes_that_inductor_lacks(k, dtype):
    def f(x, between, y):
        k.copy_bytes.launch(1, 8, x, between)
        k.copy_bytes.launch(1, 8, between, y)

    for compiled in torch.compile, whole:
        x = ramp(8, torch.uint8).view(dtype)
        y = ones(8, torch.uint8).view(dtype)
        compiled(f)(x, ones(8, torch.uint8), y)
        assert y.view(torch.uint8).tolist() == list(range(8))


def test_a_nested_region(k):
    @torch.compiler.nested_compile_region
    def layer(x):
        k.flip.launch(1, 1, x, y := torch.empty_like(x), 4)
        return y

    with torch.no_grad():
        assert whole(lambda x: layer(layer(layer(x))))(ramp()).tolist() == [3, 2, 1, 0]


def test_a_graph_from_another_process_runs_no_other_call(k, monkeypatch):
    f = whole(lambda y: k.put.launch(1, 4, y, 2))
    f(ones())
    monkeypatch.setattr(operators, "_recorded_calls", {})
    whole(lambda y: k.put.launch(1, 4, y, 3))(ones())
    with pytest.raises(cubinet.ArgumentError, match="traced in another process"):
        f(ones())
