"""Host code beyond one call on one thread: its workers, locks and destructors, and a process with no GPU."""

import ctypes
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import standin
from cubinet.base import DriverError, LauncherError
from cubinet.drivers import cuda, load_host_code
from cubinet.model import host_requirements
from hosts import Built, Launchers

pytestmark = pytest.mark.recipe

SOURCE = Path(__file__).with_suffix(".cu").read_text()
NAMES = re.findall(r"(?m)^(?:int|void|long) (\w+)\(", SOURCE)
STREAM = 0x7000_0000_0010
LAUNCH_FAILURE = 719  # cudaErrorLaunchFailure

# How a worker can fail, by the number that `misbehave` takes.
FAILURES = {
    1: (LauncherError, r"called exit\(3\)"),
    2: (LauncherError, r"assert\(how != 2\) failed"),
    3: (LauncherError, "threw an exception: no such tile"),
    4: (DriverError, "ignored a failed launch of _Z4idlei"),
}

# What a script for a new process starts with.
PRELUDE = """
import ctypes, os
from cubinet.base import DriverError
from cubinet.drivers import cuda, load_host_code

def find_module(unit):
    module = ctypes.c_void_p()
    cuda.call("cuModuleLoadData", ctypes.byref(module), open("image", "rb").read())
    return module.value

code = load_host_code(open("host", "rb").read(), find_module)

def call(name):
    return int.from_bytes(code.call(ENTRY_POINTS[name], 0, (ctypes.c_void_p * 1)(), name), "little")
"""


@pytest.fixture(scope="module")
def built():
    return Built(SOURCE, NAMES, ["-std=c++20"])


@pytest.fixture
def call(built, driver):
    driver.create_context()
    return built.open()


@pytest.fixture
def run(built, tmp_path):
    """Run a script in a new process, which must end well."""
    (tmp_path / "host").write_bytes(built.host)
    (tmp_path / "image").write_bytes(built.image)
    entry_points = {name: facts.launcher.entry_point for name, facts in built.facts.items()}

    def run_script(script, gpus="9.0"):
        environment = {**os.environ, "LD_LIBRARY_PATH": str(standin.build().parent), "STANDIN_GPUS": gpus}
        command = [sys.executable, "-c", f"ENTRY_POINTS = {entry_points}{PRELUDE}{script}"]
        ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
        assert ended.returncode == 0, ended.stderr
        return ended

    return run_script


def on_new_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def order(driver):
    return [(operation.kind, operation.stream) for operation in driver.operations if operation.kind != "record"]


def test_a_call_needs_the_driver_only_for_cuda(run):
    script = """
print(call("count_up"), "libcuda" in open("/proc/self/maps").read(), call("count_gpus"))
try:
    call("launch")
except DriverError as error:
    print(error)
"""
    first, second = run(script, gpus="").stdout.splitlines()
    assert first == "1 False 0"
    assert second.startswith("cuInit failed: CUDA_ERROR_NO_DEVICE")


def test_a_forked_child_can_call_what_needs_no_cuda(run):
    script = """
call("count_up"), call("per_process")
if not os.fork():
    try:
        print(call("count_up"))
        call("launch")
    except DriverError as error:
        print(error)
    raise SystemExit
assert os.wait()[1] == 0
"""
    count, error, *_ = run(script).stdout.splitlines()
    assert count == "2"
    assert "before this process was forked" in error


@pytest.mark.parametrize("ending", ["", "cuda.call('cuDevicePrimaryCtxReset_v2', 0)"])
def test_destructors_and_handlers_run_at_exit_even_if_the_context_is_gone(run, tmp_path, ending):
    ended = run(f"call('per_process')\n{ending}")
    assert ended.stdout.split() == ["freed", "handler"]
    assert ended.stderr == "cubinet: a destructor or a callback in host code called exit(9)\n"
    assert (tmp_path / "out.txt").read_text() == "written0"


@pytest.mark.parametrize(("name", "printed"), [("per_process", "freed handler"), ("says_goodbye", "goodbye")])
def test_the_driver_is_not_passed_a_context_that_was_destroyed_before_the_exit(run, name, printed):
    """That is how a program with `pycuda.autoinit` ends."""
    script = f"""
context = ctypes.c_void_p()
cuda.call("cuCtxCreate_v2", ctypes.byref(context), 0, 0)
call({name!r})
cuda.call("cuCtxDestroy_v2", context)
"""
    ended = run(script)
    assert ended.stdout.split() == printed.split()
    assert "destroyed context" not in ended.stderr


def test_a_handler_has_its_context_in_a_function_that_was_looked_up(run):
    assert run("call('cleans_up_in_the_driver')").stdout == "waited 0\nfreed 0\n"


def test_a_kernels_fault_is_what_later_calls_report(built, driver):
    plain = Launchers(built, load_host_code(built.host, built.load_module, "faulted", plain=True))
    driver.execute(True, sticky=True)
    plain("faults")
    assert [plain("waits"), plain("waits")] == [LAUNCH_FAILURE] * 2
    with pytest.raises(DriverError, match="CUDA_ERROR_LAUNCH_FAILED"):
        built.open()("waits")


def test_a_threads_destructors_run_in_its_context_and_end_nothing(built, driver):
    call = built.open()
    before = call("used_memory")
    on_new_thread(call, "per_thread")
    deadline = time.monotonic() + 30  # Python's join returns before the thread's destructors run
    while call("used_memory") != before:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_the_last_error_stays_with_its_thread(call):
    call("bad_copy")
    assert on_new_thread(call, "last_error") == 0
    assert [call("last_error"), call("last_error")] == [21, 0]


@pytest.mark.parametrize("name", ["in_thread", "in_pthread"])
def test_workers_launch_in_the_calls_context_and_stream(call, driver, name):
    call(name, -1, stream=STREAM)
    assert [(launch.context + 1, launch.stream) for launch in driver.launches] == [(cuda.context_id(), STREAM)] * 2


@pytest.mark.parametrize(("device", "stream"), [(0, 0), (1, STREAM)])
def test_a_worker_can_choose_its_gpu(built, driver, device, stream):
    driver.configure(["9.0", "8.6"])
    driver.create_context(1)
    built.open()("in_thread", device, stream=STREAM)
    assert [(launch.device, launch.stream) for launch in driver.launches] == [(1, STREAM), (device, stream)]


def test_a_pool_follows_each_call(call, driver):
    expected = []
    for stream in STREAM, STREAM + 16:
        driver.create_context()
        call("in_pool", 0, stream=stream)
        expected.append((cuda.context_id(), stream))
    assert [(launch.context + 1, launch.stream) for launch in driver.launches] == expected


def test_a_pool_that_serves_two_calls_at_once_is_ordered_with_both(call, driver):
    context = cuda.context_handle()
    arrived = ctypes.c_int()
    streams = {STREAM, STREAM + 16}

    def meet(stream):
        driver.set_current(context)
        call("meets_in_pool", ctypes.pointer(arrived), stream=stream)

    threads = [threading.Thread(target=meet, args=(stream,)) for stream in streams]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [launch.stream for launch in driver.launches] == [cuda.LEGACY_STREAM] * 2
    waits = [(wait.stream, wait.recorded_on) for wait in driver.operations if wait.kind == "wait"]
    assert set(waits[:2]) == {(cuda.LEGACY_STREAM, stream) for stream in streams}
    assert set(waits[-2:]) == {(stream, cuda.LEGACY_STREAM) for stream in streams}


@pytest.mark.parametrize("how", FAILURES)
@pytest.mark.parametrize("name", ["joined", "promised", "polled", "latched", "posted"])
def test_a_workers_failure_is_the_calls(call, name, how):
    kind, message = FAILURES[how]
    with pytest.raises(kind, match=message):
        call(name, how)
    call(name, 0)


def test_a_pool_that_has_lost_its_thread_is_an_error_and_no_hang(call):
    call("in_pool", 0)
    for how in 4, 1:
        kind, message = FAILURES[how]
        with pytest.raises(kind, match=message):
            call("in_pool", how)
    with pytest.raises(LauncherError, match="it waits for a thread that has called exit"):
        call("in_pool", 0)


def test_exit_lets_workers_finish_with_the_calls_variables(call):
    finished = ctypes.c_int()
    with pytest.raises(LauncherError, match=r"exit\(1\)"):
        call("exits_early", ctypes.pointer(finished))
    assert finished.value == 7


def test_exit_gives_up_every_kind_of_lock(call):
    with pytest.raises(LauncherError, match=r"exit\(2\)"):
        call("holds_locks", 2)
    assert on_new_thread(call, "holds_locks", 0) == 0


def test_streams_that_are_named_do_not_wait_for_each_other(call, driver):
    call("two_streams", STREAM, stream=STREAM)
    assert [operation.kind for operation in driver.operations] == ["launch"] * 4


@pytest.mark.parametrize("flags", [0, 1], ids=["blocking", "non_blocking"])
def test_a_side_stream_can_join_a_capture_and_be_used_again_in_it(call, flags):
    cuda.call("cuStreamBeginCapture_v2", ctypes.c_void_p(STREAM), 0)
    assert [call("forks_and_joins", flags, stream=STREAM) for _ in range(2)] == [0, 0]
    graph = ctypes.c_void_p()
    nodes = ctypes.c_size_t()
    cuda.call("cuStreamEndCapture", ctypes.c_void_p(STREAM), ctypes.byref(graph))
    cuda.call("cuGraphGetNodes", graph, None, ctypes.byref(nodes))
    assert nodes.value == 2


def test_functions_that_are_looked_up_in_the_driver_use_the_calls_stream(call, driver):
    assert call("looked_up", driver.alloc(4), stream=STREAM) == 0
    with_no_stream = [("wait", cuda.LEGACY_STREAM), ("memset", 0), ("wait", STREAM)]
    assert order(driver) == [("memset", STREAM), *with_no_stream, ("stream_synchronize", STREAM)]


def test_a_peer_copy_waits_for_both_gpus(built, driver):
    driver.configure(["9.0", "8.6"])
    driver.create_context()
    assert built.open()("peer_copy") == 0
    *before, copy, after = driver.operations
    assert {operation.device for operation in before} == {0, 1}
    assert (copy.kind, after.kind) == ("copy", "stream_synchronize")


def test_a_reset_frees_what_the_host_code_made_and_nothing_else(call, driver):
    driver.alloc(100)
    assert call("resets") == 0
    assert call("used_memory") == 100


def test_the_small_calls(call, driver, capfd):
    line = call("small_calls", stream=STREAM)
    assert line == 0, SOURCE.splitlines()[line - 1]
    assert order(driver) == [("prefetch", STREAM), ("callback", STREAM), ("callback", STREAM)]
    assert "it called abort()" in capfd.readouterr().err


def test_a_plain_call_keeps_the_context_that_it_makes_current_and_its_streams(built, driver):
    call = Launchers(built, load_host_code(built.host, built.load_module, "plain", plain=True))
    driver.configure(["9.0", "8.6"])
    cuda.call("cuDevicePrimaryCtxRetain", ctypes.byref(ctypes.c_void_p()), 1)
    assert (call("current_gpu"), cuda.context_handle()) == (0, 0)
    call("launch", stream=STREAM)
    assert cuda.current_device() == 0
    driver.create_context(1)
    call("joined", 0)
    assert [(launch.device, launch.stream) for launch in driver.launches] == [(0, 0), (1, 0)]


def test_threads_and_locks_need_no_newer_glibc_than_they_must(built):
    # The source takes a lock with a time limit on the steady clock, which came with this version.
    assert host_requirements(built.host).versions["GLIBC"] <= (2, 30)
