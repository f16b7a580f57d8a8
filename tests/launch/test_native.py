"""The C extension does what Python does, and ordinary calls never leave it."""

import collections
import contextlib
import copy
import ctypes
import dataclasses
import enum
import gc
import inspect
import math
import os
import pickle
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cubinet
import standin
from cubinet.arguments import integer_range
from cubinet.launch import why_not_native
from workspace import Workspace

from .support import Array, sent
from .test_dlpack import Producer

EXAMPLES = int(os.environ.get("NATIVE_EXAMPLES", 250))  # raise it for a longer search
SOURCE = """\
enum class Mode : unsigned char { a, b };
struct View { const float* data; int dims[2]; float scale; };
struct Odd { unsigned low : 3; union { float real; int whole; }; };
struct Nest { View views[2]; char tag; Mode mode; bool on; double wide; dim3 size; Odd odd; };
enum Vast : __int128 {};
struct Huge { int x[2000]; };
__global__ void axpy(const float* x, float* y, float a, int n) {}
__global__ void numbers(bool b, signed char c, unsigned short s, unsigned u, long long l, size_t z, double d, Mode m) {}
__global__ void view(char before, View v) {}
__global__ void nest(Nest n) {}
__global__ void huge(Huge h) {}
__global__ void vast(Vast v, __int128 i) {}
cudaError_t run(View v, cudaStream_t stream, float* y, short threads) {
    axpy<<<1, threads, 0, stream>>>(v.data, y, v.scale, v.dims[1]);
    return v.dims[0] == 1 ? cudaSuccess : cudaGetLastError();
}
float halve(float x, int how) { if (how == 1) throw "no"; return x / 2; }
"""
MANIFEST = """\
archs: [sm_90]
kernels: {axpy: &k {source: k.cu}, numbers: *k, view: *k, nest: *k, huge: *k, vast: *k}
launchers: {run: *k, halve: *k}
"""
View = dataclasses.make_dataclass("View", ["scale", "data", "dims"])
Named = collections.namedtuple("Named", "data dims scale")
Level = enum.IntEnum("Level", "low high")
# What can be wrong with a struct's dict.
FAULTS = [
    lambda given: dict(list(given.items())[1:]),
    lambda given: dict(list(given.items())[1:]) | {"other": 0},
    lambda given: given | {"other": 1, ...: 0},
    lambda given: given | {"other": 1},
    lambda given: given | {...: False},
    lambda given: given | {...: 1},
    lambda given: [*given.values(), 0],
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("native"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.env["LD_LIBRARY_PATH"] = standin.build().parent
    ws.build()
    return ws


@pytest.fixture
def launch_path(monkeypatch):
    """Replaces the one that gives each path in turn. In CI this skip is a failure."""
    monkeypatch.setenv("CUBINET_NATIVE", "on")
    if reason := why_not_native():
        pytest.skip(reason)


def load(built, native=True):
    """Every entry, by name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUBINET_NATIVE", "on" if native else "off")
        bundle = built.open(jit="off")
        bundle.preload()
    kernels = {name: bundle.kernel(name).launch for name in ("axpy", "numbers", "view", "nest", "huge", "vast")}
    return kernels | {name: bundle.launcher(name) for name in ("run", "halve")}


def gpu_array(pycuda, address, shape=(4, 4), dtype="f4", **more):
    return pycuda.gpuarray.GPUArray(shape, dtype, gpudata=address, **more)


def python_calls(function, *args, **options):
    """The Python functions that a call runs."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        function(*args, **options)
    finally:
        sys.setprofile(None)
    return names


def test_ordinary_calls_run_no_python(built, contexts, pycuda, driver):
    x, entries = gpu_array(pycuda, 4096), load(built)
    stream = {"stream": 77} if contexts.name == "libcuda" else {"stream": 0}
    views = [
        {"data": x, "dims": [1, 2], "scale": 1},
        {"scale": 2.0, ...: 0},
        View(1.0, None, (1, 2)),
        Named(8, (1, 2), 3),
    ]
    calls = [
        ("axpy", ((2, 3), (4, 1, 1), x, cubinet.strided(x.T), np.float32(2), np.int64(3)), {"shared": 64, **stream}),
        ("axpy", (1, 1, 1 << 47, None, 2, 3), {}),
        ("numbers", (1, 1, 1, -128, 65535, 2**32 - 1, -(2**63), 2**63 - 1, -1.0, 255), {}),
        *(("view", (1, 1, 0, view), {}) for view in views),
        ("nest", (1, 1, {"views": views[:2], "mode": 1, "on": True, "size": (1, 2, 3), ...: 0}), {}),
        ("run", (views[0], x, 32), {"stream": 77}),
    ]
    for name, args, options in calls:
        entries[name](*args, **options)
        assert python_calls(entries[name], *args, **options) == [], (name, args)
    assert len(driver.launches) == 2 * len(calls)
    assert "read" in python_calls(load(built, native=False)["run"], views[0], x, 32)


def test_a_launch_that_was_bound_before_the_kernel_loaded_is_native_too(bundle):
    launch = bundle.kernel("axpy").launch
    launch(1, 1, None, None, 1, 1)
    assert python_calls(launch, 1, 1, None, None, 1, 1) == ["launch", "compiling"]


def values_for(param, arrays, rare):
    """Mostly values that suit `param`, at and around its limits; and `rare` ones, which may not."""

    def mostly(usual):
        return st.integers(0, 15).flatmap(lambda roll: rare if roll == 7 else usual)

    if param.pointee:
        return mostly(arrays)
    if "float" in param.kind:
        edges = st.sampled_from([-1, -1.0, 2**53, 2**60 + 2**36 + 1, 3.4028235e38, 3.4028236e38, np.float16(0.1)])
        return mostly(st.floats(width=32) | st.floats(-1e9, 1e9) | st.integers(-99, 99) | edges)
    if param.element:
        length = param.size // param.element.size
        items = st.lists(values_for(param.element, arrays, rare), min_size=length, max_size=length)
        return mostly(items | items.map(tuple))
    if param.members is None:
        low, high = (
            (0, 1)
            if param.kind == "bool"
            else integer_range(param.kind, param.bits.width if param.bits else 8 * param.size)
        )
        edges = [low, high, low, high, 1, 1, True, np.int8(1), Level.low, low - 1, high + 1]
        return mostly(
            st.integers(0, 3).flatmap(lambda roll: st.sampled_from(edges) if roll == 2 else st.integers(low, high))
        )
    fields = param.fields[:2] if param.type == "Odd" else param.fields
    whole = st.fixed_dictionaries({field.name: values_for(field, arrays, rare) for field in fields})
    forms = [
        dict,
        dict,
        lambda given: dict(reversed(given.items())),
        lambda given: tuple(given.values()),
        lambda given: dict(list(given.items())[1:]) | {...: 0},
        lambda given: given | {...: 0},
        collections.OrderedDict,
        *([lambda given: View(**given), lambda given: Named(**given)] if param.type == "View" else []),
    ]
    return mostly(st.builds(lambda form, given: form(given), st.sampled_from(forms * 3 + FAULTS), whole))


def outcome(driver, function, args, options):
    """All that a caller and the driver see."""
    driver.launches.clear()
    driver.operations.clear()
    try:
        result = repr(function(*args, **options))
    except (cubinet.Error, TypeError) as error:
        result = type(error), str(error)
    order = [(one.kind, one.stream, one.recorded_on) for one in driver.operations]
    return result, [dataclasses.replace(one, module=0) for one in driver.launches], order


def samples(pycuda):
    """Values that suit a pointer to const float, and odd ones of every kind."""
    x = gpu_array(pycuda, 4096)
    good = [None, 0, 1 << 47, 2**64 - 1, np.uint64(64), x, gpu_array(pycuda, 8192, 3), cubinet.strided(x.T)]
    good += [Array(), Array(stream=55), Producer(), ctypes.c_void_p(32), gpu_array(pycuda, None, 0)]
    odd = [x.T, gpu_array(pycuda, 4098), gpu_array(pycuda, 64, dtype="i4"), Array(stream=66), Array(read_only=True)]
    odd += [cubinet.strided(1.5), -1, 2**64, 10**400, 0.5, 1e300, True, np.True_, "1", b"1234", None, (), [1, 2, 3], {}]
    odd += [np.float64(2), np.uint64(2**64 - 1), np.ones(2, "i4"), ctypes.c_int(1), Level.high, Fraction(1, 3)]
    odd += [sign * 2**bits + by for bits in (7, 8, 15, 16, 31, 32, 63) for sign in (1, -1) for by in (-1, 0)]
    return good, [*odd, 2, 2**60 + 2**36 + 1, 3.4028235e38, 3.4028236e38, math.inf, math.nan]


def one_changed(value, others):
    """`value`, with each part of it in turn replaced by each of the `others`."""
    if isinstance(value, dict):
        yield from (fault(value) for fault in FAULTS)
        yield from (value | {key: new} for key, old in value.items() for new in [*others, *one_changed(old, others)])
    elif isinstance(value, tuple):
        for at, old in enumerate(value):
            yield from ((*value[:at], new, *value[at + 1 :]) for new in [*others, *one_changed(old, others)])


def test_both_paths_agree_on_each_sample_in_each_place(built, contexts, pycuda, driver):
    native, python, (good, odd) = load(built), load(built, native=False), samples(pycuda)
    view = {"data": 64, "dims": (1, 2), "scale": 0.5}
    valid = {"axpy": (64, 64, 1.0, 1), "numbers": (1,) * 8, "view": (1, view)}
    calls = [(name, (1, 1, *args)) for name in valid for args in one_changed(valid[name], good + odd)]
    calls += [("run", args) for args in one_changed((view, 64, 1), good + odd)]
    numbers = [one for one in odd if isinstance(one, int | float)]
    calls += [("axpy", (*sizes, *valid["axpy"])) for sizes in one_changed((1, (1, 1)), numbers)]
    for name, args in calls:
        assert outcome(driver, native[name], args, {}) == outcome(driver, python[name], args, {})


def test_both_paths_give_the_same_bytes_and_the_same_errors(built, contexts, pycuda, driver):
    native, python, bundle = load(built), load(built, native=False), built.open()
    arrays, rare = map(st.sampled_from, samples(pycuda))
    sizes = [1, 2, 32, (2, 3), (1, 1, 2), (4,)] * 8 + [
        [2],
        np.int32(2),
        0,
        True,
        2048,
        2**31,
        (),
        (1, 1, 1, 1),
        (1, 2.0),
    ]
    streams = [None, 0, 77, 55] * 3 + [2**63, -1, True, "main", ctypes.c_void_p(88)]
    streams += [pycuda.driver.Stream()] * 3 if contexts.name == "pycuda" else []
    shared = [0, 16, 100 << 10] * 4 + [np.int64(8), -1, 1.0, 1 << 20, 2**40]
    stream = {"stream": st.sampled_from(streams)}
    calls = []
    for name in "axpy", "numbers", "view", "nest", "run", "halve":
        if name in ("run", "halve"):
            before, options = [], stream
            params = bundle.launcher(name)._signature(90).params
        else:
            before, options = [st.sampled_from(sizes)] * 2, {**stream, "shared": st.sampled_from(shared)}
            params = bundle.kernel(name).image(90).params
        args = st.tuples(*before, *(values_for(param, arrays, rare) for param in params))
        calls.append(st.tuples(st.just(name), args, st.fixed_dictionaries({}, optional=options)))
    failed = collections.Counter()

    @settings(
        max_examples=EXAMPLES, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.one_of(calls))
    def compare(call):
        name, args, options = call
        expected = outcome(driver, python[name], args, options)
        for _ in "before it has learnt of these values", "after":
            assert outcome(driver, native[name], args, options) == expected
        failed[isinstance(expected[0], tuple)] += 1

    compare()
    assert min(failed[True], failed[False]) > EXAMPLES // 10


def test_wrong_calls_and_large_parameters_are_left_to_python(built, contexts, driver):
    native, python = load(built), load(built, native=False)
    for name, args, options in [
        ("axpy", (1,), {}),
        ("axpy", (1, 1, None, None, 1), {}),
        ("axpy", (1, 1, None, None, 1, 1, 1), {}),
        ("axpy", (1, 1, None, None, 1, 1), {"steam": 0}),
        ("axpy", (2, 1, None, None, 1, 1), {"cluster": 2, "pdl": True}),
        ("halve", (1, 0), {"shared": 0}),
        ("halve", (1, 1), {}),
        ("halve", (-0.0, 0), {}),
        ("huge", (1, 1, [list(range(2000))]), {}),
    ]:
        assert outcome(driver, native[name], args, options) == outcome(driver, python[name], args, options)
    assert sent(driver, "2000i") == tuple(range(2000))


@pytest.mark.parametrize("number", [0, 1, -1, 2**63, -(2**100)])
def test_integers_and_enums_wider_than_a_word_are_whole(built, contexts, driver, number):
    load(built)["vast"](1, 1, number, number)
    assert driver.launches[-1].args == [number.to_bytes(16, "little", signed=True)] * 2


def test_a_wrapper_of_itself_is_an_error_and_no_crash(built, contexts):
    endless = cubinet.strided(None)
    endless.array = endless
    with pytest.raises(RecursionError):
        load(built)["axpy"](1, 1, endless, None, 1, 1)


def test_an_array_that_changes_is_checked_again(built, contexts, pycuda):
    axpy = load(built)["axpy"]
    for name, value, message in (
        ("strides", (4, 16), "C-contiguous"),
        ("dtype", np.dtype("i4"), "int32"),
        ("gpudata", 2, "multiple"),
    ):
        x = gpu_array(pycuda, 4096)
        for _ in range(3):
            axpy(1, 1, x, x, 1, 1)
        setattr(x, name, value)
        with pytest.raises(cubinet.ArgumentError, match=message):
            axpy(1, 1, x, x, 1, 1)


def test_an_interrupt_while_a_value_is_read_gets_through(built, contexts, driver):
    class Interrupted(np.int32):
        raised = False

        def __index__(self):
            if not Interrupted.raised:
                Interrupted.raised = True
                raise KeyboardInterrupt
            return 1

    with pytest.raises(KeyboardInterrupt):
        load(built)["axpy"](1, 1, Interrupted(8), None, 1, 1)
    assert not driver.launches


def test_nothing_leaks_and_nothing_is_kept(built, contexts, pycuda, driver):
    entries, x, other, big = load(built), gpu_array(pycuda, 4096), Array(stream=55), 1 << 40
    view, stream = {"data": x, "dims": [1, 2], "scale": 1.5}, ctypes.c_void_p(77)
    watched = x, x.shape, x.dtype, other, big, view, view["dims"], view["scale"], stream, NotImplemented

    def work():
        for size in range(300, 400):
            for name, *args in (
                ("axpy", size, [1], cubinet.strided(x), big, 1, 1),
                ("axpy", 1, 1, gpu_array(pycuda, big), other, 1, 1),
                ("axpy", 1, 4096, x, x, 1, 1),
                ("view", 1, 1, 0, view),
                ("view", 1, 1, big, view),
                ("view", 1, 1, 0, (x, (1, big), 1)),
                ("run", view, x, 1),
                ("run", view, x, 4096),
                ("halve", 1.5, 0),
            ):
                with contextlib.suppress(cubinet.Error):
                    entries[name](*args, **({"stream": stream} if size % 2 else {}))

    def usage():
        work()
        gc.collect()
        counts = [min(sys.getrefcount(one), 1 << 30) for one in watched]  # an immortal object's drifts, above that
        return tracemalloc.get_traced_memory()[0], counts

    driver.record(False)
    tracemalloc.start()
    try:
        (before, counts), (after, later_counts) = usage(), usage()
    finally:
        tracemalloc.stop()
    assert (later_counts, after - before < 1500) == (counts, True)
    kernel, launcher = weakref.ref(entries["axpy"].__wrapped__.__self__), weakref.ref(entries["run"])
    entries.clear()
    gc.collect()
    assert (kernel(), launcher()) == (None, None)


@pytest.mark.parametrize("name", ["axpy", "run"])
def test_a_thread_that_is_reading_its_arguments_keeps_them(built, driver, name):
    context, inside = driver.create_context(), threading.Barrier(4, timeout=20)
    function = load(built)[name]

    class Meeting(np.int64):
        def __index__(self):
            inside.wait()
            return 64

    def work(number):
        driver.set_current(context)
        function(
            *([1, 1, number, Meeting(), 1, 1] if name == "axpy" else [(number, (0, 0), 1), Meeting(), 1]), stream=number
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(10, 14)))
    assert sorted((one.stream, one.args[0][0]) for one in driver.launches) == [(n, n) for n in range(10, 14)]


def test_other_threads_run_while_the_driver_blocks_and_a_forked_child_is_refused(built):
    """The stand-in's hook for its interpreter is set to a C function that waits for another thread's signal."""
    built.write({"wait.c": "volatile int state; int wait_here(void) { for (state = 1; state == 1;); return 0; }"})
    code = """
        import ctypes, faulthandler, os, subprocess, threading, cubinet
        subprocess.run(["cc", "-shared", "-fPIC", "wait.c", "-o", "wait.so"], check=True)
        faulthandler.dump_traceback_later(30, exit=True)
        cuda, hook, context = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("./wait.so"), ctypes.c_void_p()
        cuda.cuInit(0), cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0), cuda.standin_interpret(hook.wait_here)
        bundle, state = cubinet.open("out.cubinet"), ctypes.c_int.in_dll(hook, "state")
        bundle.preload()
        calls = (
            lambda: bundle.kernel("axpy").launch(1, 1, None, None, 1, 1),
            lambda: bundle.launcher("run")({...: 0}, None, 1),
        )
        def release():
            while state.value != 1: pass
            state.value = 2
        for call in calls:
            thread = threading.Thread(target=release)
            thread.start(), call(), thread.join()
        cuda.standin_interpret(None), faulthandler.cancel_dump_traceback_later()
        if not os.fork():
            for call in calls:
                try: call()
                except cubinet.DriverError as error: print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert built.python(code).stdout.count("use the 'spawn' start method") == 2


def test_a_loaded_kernel_and_launcher_still_describe_themselves(built, contexts):
    native, python = load(built), load(built, native=False)
    for name in "axpy", "run":
        assert inspect.signature(native[name]) == inspect.signature(python[name])
        assert inspect.getdoc(native[name]) == inspect.getdoc(python[name])
    assert isinstance(native["run"], cubinet.Launcher)
    assert repr(native["run"]) == repr(python["run"])


def test_a_kept_launch_is_copied_and_pickled_as_a_bound_method_is(built, contexts, driver):
    """As when a model that holds one is copied."""
    native, python = load(built)["axpy"], load(built, native=False)["axpy"]
    for launch in native, python:
        for copied in copy.copy(launch), copy.deepcopy(launch):
            assert (copied.__self__, repr(copied)) == (launch.__self__, repr(python))
            copied(1, 1, None, None, 1, 1)
        with pytest.raises(cubinet.ArgumentError, match="cannot be pickled"):
            pickle.dumps(launch)
    assert len(driver.launches) == 4


def test_a_patch_of_the_class_sees_each_call_for_as_long_as_it_lasts(built):
    """It has a process of its own, since launchers take a Python frame for good once their class has been patched."""
    code = """
        import ctypes, cubinet
        from unittest import mock
        def calls():
            bundle = cubinet.open("out.cubinet")
            kernel, launcher = bundle.kernel("axpy"), bundle.launcher("halve")
            return lambda: [(kernel.launch(1, 1, None, None, 1, 1), launcher(1, 0)) for _ in range(3)]
        def spy(kind, name):
            return mock.patch.object(kind, name, autospec=True, side_effect=getattr(kind, name))
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.cuInit(0), cuda.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0)
        for is_loaded in False, True:
            run = calls()
            is_loaded and run()
            with spy(cubinet.Kernel, "launch") as launch, spy(cubinet.Launcher, "__call__") as call:
                run()
            print(run()[-1], launch.call_count, call.call_count)
    """
    assert built.python(code).stdout.splitlines() == ["(None, 0.5) 3 3"] * 2
