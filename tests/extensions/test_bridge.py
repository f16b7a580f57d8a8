"""The ABI, and its other side: values, views, operators, errors, threads, devices and loading."""

import contextlib
import gc
import itertools
import os
import pickle
import shutil
import subprocess
import sys
import threading
import traceback
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import cubinet
from cubinet.pytorch.extensions import loading
from cubinet.pytorch.extensions.helpers import modes

from . import support

EXCHANGE_API = "__dlpack_c_exchange_api__"
DTYPES = sorted({value for value in vars(torch).values() if isinstance(value, torch.dtype)}, key=str)

pytestmark = pytest.mark.filterwarnings("ignore:.*(prototype|experimental|beta|deprecated|invariant).*")


def build(*names, **texts):
    files = {name: Path(__file__).with_name(name).read_text() for name in ("bridge_functions.h", *names)}
    return support.build("probe", files | {f"{name}.cpp": text for name, text in texts.items()})


@pytest.fixture(scope="module")
def built():
    return build("bridge_host.cpp", "bridge_device.cu")


@pytest.fixture(scope="module")
def probe(built):
    return built.load()


@pytest.fixture(params=["exchange", "attributes"])
def viewer(request, probe):
    """The module, on each of the two routes by which tensors are read."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "attributes":
            patch.setattr(torch.Tensor, EXCHANGE_API, None, raising=False)
        loading._set_up.__wrapped__()
    yield probe
    loading._set_up.__wrapped__()


# Values and objects


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, -(2**63), 2**64 - 1, 0.5, 1 - 2j, "", "é\0", b"\xff\0"),
        *(torch.bfloat16, torch.sparse_csr, torch.channels_last_3d, torch.per_channel_affine),
        *map(torch.device, ("cpu", "cuda", "cuda:1", "meta")),
    ],
    ids=repr,
)
def test_a_value_has_a_kind_and_comes_back_the_same(probe, value):
    assert probe.kind(value) != probe.kind(object())
    assert (type(probe.echo(value)), probe.echo(value)) == (type(value), value)


def test_what_fits_no_kind_stays_an_object(probe):
    for value in 2**64, -(2**63) - 1, "\udc80", [1]:
        assert probe.echo(value) is value


def test_containers_attributes_items_and_keywords(probe):
    x = torch.ones(())
    assert probe.containers(x) == {"truths": [True, False], "reals": [0.5], "tensors": [x, None]}
    holder, items = types.SimpleNamespace(), ["a", "b"]
    assert probe.objects(holder, items, key=1) == ("b", True, list, ("key",))
    assert (holder.size, items) == (2, [2, "b"])
    with pytest.raises(TypeError, match="has no len"):
        probe.objects(holder, 1)


def test_a_function_has_its_name_and_pickles_by_it(probe, monkeypatch):
    monkeypatch.setitem(sys.modules, "probe", probe)
    assert (repr(probe.echo), probe.echo.__doc__) == ("<built-in function echo>", "A probe.")
    assert pickle.loads(pickle.dumps(probe.echo)) is probe.echo


def test_capsules_and_functions_run_their_destructors(probe):
    calls = []
    capsule = probe.capsule(calls.clear)
    assert (probe.unwrap(capsule), probe.unwrap(1)) == (calls.clear, None)
    calls.append(1)
    del capsule
    assert not calls
    function = probe.closure(torch.ones(1))
    owned = weakref.ref(function())
    assert owned() is not None
    del function
    assert owned() is None


# Views


def test_a_view_has_what_python_sees(viewer, driver):
    base = torch.arange(24.0).reshape(2, 3, 4)
    tensors = [base, base[1, :, 1:], base.mT, base[:1, :1], base[0, 0, 1], base[:, :0], base[0, 0].expand(5, 4)]
    tensors += [torch.nn.Parameter(base), torch.ones([1] * 39 + [2]), base.to("cuda:1")[1], base.to("meta")]
    for x in tensors:
        assert viewer.properties(x) == (x.dtype, x.device, x.layout, x.dim())
        assert (viewer.sizes(x), viewer.strides(x)) == (list(x.shape), list(x.stride()))
        assert viewer.address(x) == x.data_ptr()


def test_every_dtype_is_told_apart(viewer):
    assert [viewer.properties(torch.empty(2, dtype=dtype))[0] for dtype in DTYPES] == DTYPES


def test_an_ordinary_tensor_is_read_with_no_python(probe):
    if not hasattr(torch.Tensor, EXCHANGE_API):
        return
    tensors, seen = [torch.ones(2), torch.ones(2, dtype=torch.uint8)], []
    for profiler in None, lambda frame, event, _: event == "call" and seen.append(frame):
        sys.setprofile(profiler)
        for x in tensors:
            probe.address(x)
    sys.setprofile(None)
    assert not seen


class Hollow(torch.Tensor):
    """A wrapper, which has no memory."""

    @classmethod
    def __torch_dispatch__(cls, *args, **keywords):
        raise NotImplementedError


def test_a_part_that_a_tensor_lacks_is_an_error(viewer):
    with FakeTensorMode():
        fake = torch.empty(2, 3)
    hollow = torch.Tensor._make_wrapper_subclass(Hollow, (2, 3), (3, 1), storage_offset=1)
    for x in torch.ones(2, 3).to_sparse(), torch.ones(2, 3).to_sparse_csr(), fake, hollow:
        assert viewer.properties(x) == (x.dtype, x.device, x.layout, 2)
        assert viewer.sizes(x) == [2, 3]
        with pytest.raises(RuntimeError):
            viewer.address(x)
    with pytest.raises(RuntimeError, match="strides"):
        viewer.strides(torch.ones(2, 3).to_sparse_csr())
    with pytest.raises(RuntimeError, match="sizes"):
        viewer.sizes(torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]))
    with pytest.raises(RuntimeError, match="storage"):
        torch.vmap(viewer.address)(torch.ones(2, 3))


def test_a_symbolic_size_is_fixed_only_if_it_is_read(viewer):
    x = FakeTensorMode(shape_env=ShapeEnv()).from_tensor(torch.ones(5), static_shapes=False)
    viewer.properties(x)
    assert str(x.shape[0]) != "5"
    assert viewer.sizes(x) == [5]


def test_no_view_goes_stale(viewer):
    x = torch.ones(2)
    assert viewer.resize(x, x, [1] * 9 + [3]) == ([2], [1] * 9 + [3])
    assert viewer.resize(lambda: x.set_(torch.ones(7)), x)[1] == [7]
    assert viewer.keep(x) == [7]
    x.resize_(4, 4)
    assert viewer.keep() == [4, 4]
    viewer.keep(None)


def test_sizes_last_while_their_tensor_does(probe):
    kept = torch.empty(2, 3)
    assert list(probe.sizes_of_replaced(lambda: kept)) == [2, 3]
    # This one lives only as the base of a view.
    assert list(probe.sizes_of_replaced(lambda: torch.empty(1, 3))) == [1, 3]


class Watcher(TorchFunctionMode):
    def __torch_function__(self, *args, **keywords):
        raise AssertionError("a mode saw the call")


class Watched(torch.Tensor):
    shape = (9,)

    @classmethod
    def __torch_function__(cls, *args, **keywords):
        raise AssertionError("a subclass saw the call")


def test_torch_function_sees_nothing(viewer):
    x = torch.ones(2, 3, dtype=torch.int8)
    watched = torch.Tensor._make_subclass(Watched, x)
    assert viewer.sizes(watched) == [2, 3]
    assert type(viewer.allocate(watched)) is type(viewer.select(watched, 0)) is torch.Tensor
    with Watcher():
        assert viewer.sizes(viewer.select(viewer.allocate(x), 0)) == [3]
    with torch.device("meta"):
        assert viewer.operate("empty.memory_format", None, [2]).is_cpu


# Operators


def test_a_dispatch_mode_and_autograd_see_operators(probe):
    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), keywords=None):
            seen.append(operator)
            return operator(*args, **keywords or {})

    x = torch.ones(2, requires_grad=True)
    with Recorder():
        assert not probe.allocate(x).requires_grad
    assert seen == [torch.ops.aten.empty_like.default]
    assert probe.select(x, 0).grad_fn


def test_the_quick_ways_to_allocate_agree_with_the_operators(probe):
    x = torch.ones(2, 3, dtype=torch.int16).t()
    calls = {"empty.memory_format": [[2]], "zeros": [[]], "empty_strided": [[2], [3]], "empty_like": [x]}
    calls |= {"zeros_like": [x], "new_empty": [x, [4]], "new_zeros": [x, [4]]}
    for name, args in calls.items():
        for dtype in None, torch.float64:
            expected = getattr(torch.ops.aten, name.partition(".")[0])(*args, dtype=dtype)
            made = probe.operate(name, None, *args, dtype, None, None, None)
            assert (made.shape, made.stride(), made.dtype) == (expected.shape, expected.stride(), expected.dtype)


@pytest.mark.filterwarnings("ignore:torch.set_default_tensor_type")
def test_no_device_is_the_cpu_whatever_the_default_tensor_type(probe):
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    try:
        for name, args in {"empty.memory_format": [[2]], "zeros": [[2]], "empty_strided": [[2], [1]]}.items():
            assert probe.operate(name, None, *args, None, None, None, None).device.type == "cpu"
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)


@pytest.mark.parametrize("device", ["cpu", "cuda", "cuda:1", "meta"])
def test_empty_is_the_same_on_later_calls(probe, driver, device):
    def facts(x):
        return type(x), x.shape, x.stride(), x.dtype, x.device, x.is_inference(), x.untyped_storage().resizable()

    for shape in (3,), (), (0, 2), (0, 3), (1,) * 7, (0, 3), (2, 3, 4, 5):
        like = torch.empty(shape)
        layouts = [None, torch.contiguous_format] + [torch.channels_last] * (len(shape) == 4)
        for dtype, memory_format in itertools.product([torch.int16, torch.float8_e5m2, None], layouts):
            for context in torch.inference_mode, contextlib.nullcontext, FakeTensorMode:
                with context():
                    made = probe.empty(like, dtype, torch.strided, torch.device(device), False, memory_format)
                    expected = torch.empty(shape, dtype=dtype, device=device, memory_format=memory_format)
                assert facts(made) == facts(expected)


def test_another_pytorchs_schema_is_matched_by_name(probe):
    x = torch.tensor(1.0)
    assert probe.operate("add.Tensor", "self other alpha=1", x, x, 2) == 3
    assert probe.operate("add.Tensor", "self other", x, x) == 2
    assert probe.operate("add.Tensor", "self renamed alpha=1", x, x, 2) == 3
    newer = "self other stride=1 alpha=1 mode='none' out_dtype=None"
    assert probe.operate("add.Tensor", newer, x, x, [1, 1], 2, "none", None) == 3
    with pytest.raises(NotImplementedError, match=r"gives 'mode' to the operator add\.Tensor, which does not take"):
        probe.operate("add.Tensor", newer, x, x, [1, 1], 2, "fast", None)
    for name in "novel", "add.novel":
        with pytest.raises(NotImplementedError, match=f"uses the operator {name}, which PyTorch .* lacks"):
            probe.operate(name, "self", x)
    for name in "novel.helper", "errors.novel":
        with pytest.raises(NotImplementedError, match="upgrade cubinet"):
            probe.help(name)
    with pytest.raises(NotImplementedError, match="upgrade cubinet"):
        modes.enter("novel", None)


# Errors


def test_an_exception_passes_through_unchanged_or_is_caught(probe):
    error = KeyboardInterrupt()

    def interrupt():
        raise error

    with pytest.raises(KeyboardInterrupt) as raised:
        probe.call(interrupt)
    assert raised.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "interrupt"
    with pytest.raises(IndexError) as raised:
        probe.select(torch.ones(2), 5)
    assert probe.caught(torch.ones(2), 5) == str(raised.value)


def test_a_cxx_exception_becomes_what_pytorch_makes_of_it(probe):
    kinds = [RuntimeError, IndexError, torch.OutOfMemoryError, ValueError, IndexError, MemoryError, OverflowError]
    for number, kind in enumerate([*kinds, RuntimeError, RuntimeError]):
        with pytest.raises(kind) as raised:
            probe.fail(number, None)
        assert raised.type is kind


@pytest.mark.parametrize("exclusive", [True, False])
@pytest.mark.parametrize(
    ("way", "message"), list(enumerate([r"end called exit\(3\)", "assert.* failed", r"abort\(\)"]))
)
def test_an_exit_ends_only_the_innermost_call(built, way, message, exclusive):
    probe = built.load("exits")

    def inner():
        with pytest.raises(cubinet.LauncherError, match=message):
            probe.end(way, exclusive)
        return "went on"

    assert probe.call(inner) == inner() == "went on"
    with ThreadPoolExecutor() as pool:
        assert pool.submit(probe.echo, 1).result(30) == 1


def test_nothing_leaks(viewer):
    x = torch.ones(2, 3)
    calls = [(viewer.allocate, x), (viewer.select, x, 0), (viewer.select, x, 9), (viewer.caught, x, 9)]
    calls += [(viewer.fail, 1, x), (viewer.properties, x), (viewer.containers, x), (viewer.resize, x, x, [2, 3])]
    calls += [(viewer.empty, x, x.dtype, None, x.device, None, None)]

    def counts():
        for function, *args in calls * 200:
            with contextlib.suppress(IndexError):
                function(*args)
        gc.collect()
        return sys.getrefcount(x), sys.getallocatedblocks()

    counts()
    before, after = counts(), counts()
    assert after[0] == before[0]
    assert after[1] - before[1] < 100


# Threads


@pytest.fixture(scope="module")
def threaded():
    return build("bridge_host.cpp", "bridge_threads.cpp").load()


def test_functions_exclude_each_other_through_operators(probe, threaded):
    with ThreadPoolExecutor(4) as pool:
        for module in probe, threaded:
            assert set(pool.map(module.meet, [torch.ones(1)] * 100)) == {0}


def test_python_code_that_a_function_calls_can_wait_for_another_call(probe):
    with ThreadPoolExecutor() as pool:
        assert probe.call(lambda: pool.submit(probe.echo, 1).result(30)) == 1


def test_a_functions_own_thread_can_use_pytorch(threaded):
    x = torch.ones(3)
    references = sys.getrefcount(x)
    assert threaded.on_thread(x, lambda: threaded.echo(1)).shape == (3,)
    with pytest.raises(ZeroDivisionError):
        threaded.on_thread(x, lambda: 1 / 0)
    assert sys.getrefcount(x) == references


def test_a_forked_child_can_call_while_its_parent_is_in_a_call(probe, driver):
    inside, done = threading.Event(), threading.Event()

    class Slow:
        def __len__(self):
            inside.set()
            done.wait(30)
            return 0

        __setitem__ = __getitem__ = lambda *_: None

    probe.increment(torch.ones(2).cuda(), 0)
    thread = threading.Thread(target=probe.objects, args=(Slow(), Slow()))
    thread.start()
    inside.wait(30)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a fork with threads
        child = os.fork()
    if not child:
        try:
            os._exit(probe.sizes(probe.allocate(torch.ones(7)))[0])
        finally:
            os._exit(1)
    done.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_the_compiler_leaves_the_bridges_python_alone(built):
    probe = built.load("compiled")
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend)
    def function(x):
        return probe.operate("add.Tensor", "self renamed alpha=1", x, x).cos()

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the graph's break
        assert function(torch.zeros(())) == 1
    assert len(graphs) == 1


# Devices


def test_a_kernel_runs_on_the_stream_that_it_names(probe, driver):
    x, stream = torch.arange(3.0, device="cuda"), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        assert probe.increment(x, stream.cuda_stream).tolist() == [1, 2, 3]
        probe.increment(x, 0)
    assert [launch.stream for launch in driver.launches] == [stream.cuda_stream, 0]


def test_the_current_device_is_pytorchs(probe, driver):
    x = torch.ones(2, device="cuda:1")
    with torch.cuda.device(0):
        probe.increment(x.to("cuda:0"), 0)
        assert probe.increment(x, 0, lambda: torch.cuda.set_device(1)).tolist() == [2, 2]
        assert probe.get_device() == torch.cuda.current_device() == 1
        probe.set_device(0)
        assert probe.get_device() == torch.cuda.current_device() == 0
    assert [launch.device for launch in driver.launches] == [0, 1]


@pytest.mark.parametrize("device", [0, 1])
def test_a_kernel_runs_on_autograds_thread(probe, driver, device):
    x = torch.ones(2, device=device, requires_grad=True)
    threads = []
    x.register_hook(lambda gradient: threads.append(threading.get_ident()) or probe.increment(gradient, 0))
    (x * 3).backward(torch.ones(2, device=device))
    assert x.grad.tolist() == [4, 4]
    assert threads != [threading.get_ident()]
    assert [launch.device for launch in driver.launches] == [device]


def test_a_first_call_can_be_captured(built, driver):
    probe = built.load("captured")
    x, graph = torch.ones(2, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = probe.increment(x, torch.cuda.current_stream().cuda_stream)
    x.fill_(5)
    graph.replay()
    assert y.tolist() == [6, 6]


def test_a_kernel_with_no_image_is_an_error_with_the_reason(built, driver):
    def refuse(unit):
        raise cubinet.Error(f"{unit} has no image for this GPU")

    probe = built.load("no image", refuse)
    x = torch.ones(2, device="cuda")
    assert probe.allocate(x).is_cuda
    with pytest.raises(cubinet.Error, match=r"bridge_device\.cu has no image"):
        probe.increment(x, 0)


# Loading


def test_a_library_is_initialised_once(built, probe):
    assert built.load() is probe
    assert built.load("other") is not probe


def test_a_failed_import_fails_again():
    source = '#include "bridge_functions.h"\nOnImport broken([](const Object&) { throw c10::ValueError("broken"); });'
    built = build(broken=source)
    with pytest.raises(ValueError, match="broken"):
        built.load()
    with pytest.raises(ImportError, match="first imported it: broken"):
        built.load()


def test_pybind11_module_binds_a_function():
    source = """
        #include <torch/extension.h>
        static at::Tensor second(const at::Tensor&, at::Tensor y) { return y; }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("second", &second); }
    """
    module = support.module("package.plain", {"plain.cpp": source})
    x, y = torch.ones(1), torch.ones(1)
    assert module.__name__ == "package.plain"
    assert module.second(x, y) is y
    with pytest.raises(TypeError):
        module.second(x, 1)


def run_python(built, folder, code, *path):
    """Run code that has `load()`, in a process that cannot find the driver."""
    (folder / "probe.so").write_bytes(built.data)
    start = "from cubinet.pytorch.extensions import load_extension\n"
    start += "def load(): return load_extension(open('probe.so', 'rb').read(), 'probe', None)\n"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    environment["PYTHONPATH"] = os.pathsep.join([*map(str, path), environment.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", start + code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_cpu_function_needs_no_driver_and_the_process_ends_cleanly(built, tmp_path):
    code = """if True:
        import torch
        probe = load()
        print(probe.keep(probe.allocate(torch.ones(3))), torch.cuda.is_initialized())
        print("libcuda.so" in open("/proc/self/maps").read())
        capsule = probe.capsule(int)
    """
    result = run_python(built, tmp_path, code)
    assert (result.returncode, result.stdout) == (0, "[3] False\nFalse\n"), result.stderr


FAREWELLS = """
#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/extension.h>
struct Holder {
    ~Holder() {
        if (!kept.defined()) return;
        torch::NoGradGuard guard;
        printf("%d\\n", kept.sum().item<int>());
    }
    at::Tensor kept;
};
struct Workspace {
    ~Workspace() {
        c10::cuda::CUDACachingAllocator::raw_delete(this);
        puts("freed");
    }
};
static Workspace workspace;
static Holder holder;
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    py::class_<Holder>(m, "Holder").def(py::init<>()).def_readwrite("kept", &Holder::kept);
    m.def("keep", [](at::Tensor x) { holder.kept = x; });
}
"""


def test_destructors_at_the_end_use_pytorch_while_they_can_and_never_abort(tmp_path):
    code = """if True:
        import torch
        probe = load()
        early, torch.late = probe.Holder(), probe.Holder()  # the second dies as PyTorch's own module is emptied
        early.kept, torch.late.kept = torch.ones(3), torch.ones(4)
        probe.keep(torch.ones(5))
    """
    result = run_python(support.build("probe", {"farewells.cpp": FAREWELLS}), tmp_path, code)
    assert result.returncode == 0, result.stderr
    lines = result.stdout.split()
    assert (lines[0], lines[-1]) == ("3", "freed")
    assert "an extension used PyTorch after Python had shut down" in result.stderr


def test_a_missing_c_module_is_named(built, tmp_path):
    shutil.copytree(Path(cubinet.__file__).parent, tmp_path / "site/cubinet", ignore=shutil.ignore_patterns("*.so"))
    result = run_python(built, tmp_path, "load()", tmp_path / "site")
    assert "ImportError: cannot import probe: it needs cubinet's C extension, which was not built" in result.stderr
