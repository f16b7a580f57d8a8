"""The C extension does what Python does, and ordinary calls never leave it."""

import collections
import contextlib
import copy
import ctypes
import dataclasses
import gc
import inspect
import itertools
import os
import pickle
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cubinet
import standin
from cubinet.launch import why_not_native
from workspace import Workspace

from .sample_values import Named, View, gpu_array, one_changed, samples, values_for
from .support import Array, sent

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
    reason = why_not_native()
    if reason:
        pytest.skip(reason)


def load(built, native=True):
    """Every entry, by name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUBINET_NATIVE", "on" if native else "off")
        bundle = built.open(jit="off")
        bundle.preload()
    kernels = {name: bundle.kernel(name).launch for name in ("axpy", "numbers", "view", "nest", "huge", "vast")}
    return kernels | {name: bundle.launcher(name) for name in ("run", "halve")}


def python_calls(function, *args, **options):
    """The Python functions that a call runs."""
    names = []

    def note_call(frame, event, _):
        if event == "call":
            names.append(frame.f_code.co_name)

    sys.setprofile(note_call)
    try:
        function(*args, **options)
    finally:
        sys.setprofile(None)
    return names


def test_ordinary_calls_run_no_python(built, contexts, pycuda, driver):
    x = gpu_array(pycuda, 4096)
    entries = load(built)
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


def outcome(driver, function, args, options):
    """All that a caller and the driver see."""
    driver.launches.clear()
    driver.operations.clear()
    try:
        result = repr(function(*args, **options))
    except (cubinet.Error, TypeError) as error:
        result = type(error), str(error)
    order = [(step.kind, step.stream, step.recorded_on) for step in driver.operations]
    return result, [dataclasses.replace(launch, module=0) for launch in driver.launches], order


def test_both_paths_agree_on_each_sample_in_each_place(built, contexts, pycuda, driver):
    native, python = load(built), load(built, native=False)
    good, odd = samples(pycuda)
    view = {"data": 64, "dims": (1, 2), "scale": 0.5}
    valid = {"axpy": (64, 64, 1.0, 1), "numbers": (1,) * 8, "view": (1, view)}
    calls = [(name, (1, 1, *args)) for name in valid for args in one_changed(valid[name], good + odd)]
    calls += [("run", args) for args in one_changed((view, 64, 1), good + odd)]
    numbers = [value for value in odd if isinstance(value, int | float)]
    calls += [("axpy", (*sizes, *valid["axpy"])) for sizes in one_changed((1, (1, 1)), numbers)]
    for name, args in calls:
        assert outcome(driver, native[name], args, {}) == outcome(driver, python[name], args, {})


def test_both_paths_give_the_same_bytes_and_the_same_errors(built, contexts, pycuda, driver):
    native, python = load(built), load(built, native=False)
    bundle = built.open()
    arrays, rare = map(st.sampled_from, samples(pycuda))
    # In each list the usual values are repeated, so that they are drawn more often.
    sizes = [1, 2, 32, (2, 3), (1, 1, 2), (4,)] * 8
    sizes += [[2], np.int32(2), 0, True, 2048, 2**31, (), (1, 1, 1, 1), (1, 2.0)]
    streams = [None, 0, 77, 55] * 3 + [2**63, -1, True, "main", ctypes.c_void_p(88)]
    if contexts.name == "pycuda":
        streams += [pycuda.driver.Stream()] * 3
    shared = [0, 16, 100 << 10] * 4 + [np.int64(8), -1, 1.0, 1 << 20, 2**40]
    stream = {"stream": st.sampled_from(streams)}
    calls = []
    for name in "axpy", "numbers", "view", "nest", "run", "halve":
        if name in ("run", "halve"):
            before = []
            options = stream
            params = bundle.launcher(name)._signature(90).params
        else:
            before = [st.sampled_from(sizes)] * 2
            options = {**stream, "shared": st.sampled_from(shared)}
            params = bundle.kernel(name).image(90).params
        args = st.tuples(*before, *(values_for(param, arrays, rare) for param in params))
        calls.append(st.tuples(st.just(name), args, st.fixed_dictionaries({}, optional=options)))
    endings = collections.Counter()

    @settings(
        max_examples=EXAMPLES, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.one_of(calls))
    def compare(call):
        name, args, options = call
        expected = outcome(driver, python[name], args, options)
        for _ in "before it has learnt of these values", "after":
            assert outcome(driver, native[name], args, options) == expected
        endings["raised" if isinstance(expected[0], tuple) else "returned"] += 1

    compare()
    assert min(endings["raised"], endings["returned"]) > EXAMPLES // 10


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
    entries = load(built)
    x = gpu_array(pycuda, 4096)
    other = Array(stream=55)
    big = 1 << 40
    view = {"data": x, "dims": [1, 2], "scale": 1.5}
    stream = ctypes.c_void_p(77)
    watched = x, x.shape, x.dtype, other, big, view, view["dims"], view["scale"], stream, NotImplemented

    def work():
        for size in range(300, 400):
            options = {"stream": stream} if size % 2 else {}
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
                    entries[name](*args, **options)

    def usage():
        work()
        gc.collect()
        # An immortal object's count drifts, far above this cap.
        counts = [min(sys.getrefcount(value), 1 << 30) for value in watched]
        return tracemalloc.get_traced_memory()[0], counts

    driver.record(False)
    tracemalloc.start()
    try:
        sizes, counts = zip(*(usage() for _ in range(8)), strict=True)
    finally:
        tracemalloc.stop()
    assert counts[-1] == counts[0]
    # A leak grows in every round. Python 3.10's own caches grow in some, as each function becomes hot.
    assert min(after - before for before, after in itertools.pairwise(sizes)) < 1500
    kernel, launcher = weakref.ref(entries["axpy"].__wrapped__.__self__), weakref.ref(entries["run"])
    entries.clear()
    gc.collect()
    assert (kernel(), launcher()) == (None, None)


@pytest.mark.parametrize("name", ["axpy", "run"])
def test_a_thread_that_is_reading_its_arguments_keeps_them(built, driver, name):
    context = driver.create_context()
    inside = threading.Barrier(4, timeout=20)
    function = load(built)[name]

    class Meeting(np.int64):
        def __index__(self):
            inside.wait()
            return 64

    def work(number):
        driver.set_current(context)
        if name == "axpy":
            function(1, 1, number, Meeting(), 1, 1, stream=number)
        else:
            function((number, (0, 0), 1), Meeting(), 1, stream=number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(10, 14)))
    assert sorted((launch.stream, launch.args[0][0]) for launch in driver.launches) == [(n, n) for n in range(10, 14)]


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
        assert pickle.loads(pickle.dumps(launch)).__self__ is launch.__self__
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
            if is_loaded:
                run()
            with spy(cubinet.Kernel, "launch") as launch, spy(cubinet.Launcher, "__call__") as call:
                run()
            print(run()[-1], launch.call_count, call.call_count)
    """
    assert built.python(code).stdout.splitlines() == ["(None, 0.5) 3 3"] * 2
