"""Host code at run time: the CUDA runtime that it is linked with, and how it is loaded and called."""

import ctypes
import os
import re
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import standin
from cubinet.base import DriverError, LauncherError
from cubinet.drivers import cuda, host
from cubinet.model import host_requirements
from hosts import Built

pytestmark = pytest.mark.recipe

SOURCE = Path(__file__).with_suffix(".cu").read_text()
OVERLOAD = "overloaded(int)"
TEMPLATE = "templated<short, 300>"
NAMES = [*re.findall(r"(?m)^(?:int|void|double|Colour) (\w+)\(", SOURCE), OVERLOAD, TEMPLATE]
STRICT = ["-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra,-Werror", "-diag-suppress", "20091"]
STREAM = 0x7000_0000_0010


@pytest.fixture(scope="module")
def built():
    return Built(SOURCE, NAMES, ["-std=c++14", *STRICT])


@pytest.fixture(scope="module")
def per_thread():
    return Built(SOURCE, NAMES, ["--default-stream", "per-thread", *STRICT])


@pytest.fixture
def call(built, driver):
    driver.create_context()
    return built.open()


def order(driver):
    names = {STREAM: "call", 0: "null", None: None}
    operations = [operation for operation in driver.operations if operation.kind != "record"]
    return [(operation.kind, names.get(operation.stream, "side")) for operation in operations]


def test_values_are_copied_from_any_address(call):
    memory = ctypes.create_string_buffer(b"\0" + struct.pack("<db23x", 0.5, 20))
    wide = (ctypes.c_char * 32).from_buffer(memory, 1)
    assert struct.unpack("d", call.raw("by_value", 1, wide, wide, (ctypes.c_int * 2)(0, 300))) == (321.5,)


def test_a_reference_reaches_the_callers_object(call):
    out, moved = ctypes.c_int(), ctypes.c_long(6)
    assert call.raw("by_reference", ctypes.pointer(out), ctypes.pointer(moved)) == b""
    assert (out.value, moved.value) == (6, 7)


def test_results_have_their_own_size(call):
    assert call.raw("colour") == struct.pack("=hi", -7, 0)  # the last CUDA error follows an enum
    assert call.raw(OVERLOAD, 0) == b"\1"
    assert call.raw(TEMPLATE) == struct.pack("h", 300)


def test_a_kernel_runs(call, driver):
    out = driver.alloc(32)
    driver.execute(True)
    call("chevrons", out, 7)
    assert driver.read(out, 32) == struct.pack("8i", *[7] * 8)


def test_a_launch_among_anothers_arguments_keeps_both_shapes(call, driver):
    call("nested")
    assert [launch.grid[0] for launch in driver.launches] == [5, 3]


@pytest.mark.parametrize("which", ["built", "per_thread"])
def test_every_form_of_launch(request, driver, which):
    driver.create_context()
    assert request.getfixturevalue(which).open()("every_launch", stream=STREAM) == 0
    assert {(launch.symbol, launch.stream, *launch.args) for launch in driver.launches} == {
        ("_Z4idlei", STREAM, b"\x09\0\0\0")
    }
    first = driver.launches[0]
    assert (first.grid, first.block, first.shared) == ((1, 2, 3), (4, 5, 6), 128)
    assert [(launch.grid[0], launch.cooperative, launch.cluster, launch.pdl) for launch in driver.launches[1:]] == [
        (2, False, None, False),
        (3, True, None, False),
        (4, False, (2, 1, 1), True),
        (6, False, (2, 1, 1), True),
        (7, False, None, False),
    ]


@pytest.mark.parametrize("which", ["built", "per_thread"])
@pytest.mark.parametrize("group", ["functions", "devices", "errors", "memory", "symbols", "streams_and_events"])
def test_the_runtime(request, driver, which, group):
    driver.configure(driver=13990)  # which the launchers expect to be told
    driver.create_context()
    driver.execute(True)
    line = request.getfixturevalue(which).open()(group, stream=STREAM)
    assert line == 0, SOURCE.splitlines()[line - 1]


def test_tensor_maps_are_encoded_by_name_and_through_an_entry_point(call, driver):
    data = driver.alloc(512)
    assert call("tensor_maps", data) == 0
    maps = [standin.tensor_map(launch.args[0]) for launch in driver.launches]
    assert [(decoded.address, decoded.dims, decoded.box) for decoded in maps] == [(data, (16, 8), (4, 2))] * 2


@pytest.mark.parametrize("which", ["built", "per_thread"])
def test_default_streams_are_the_calls_and_a_synchronous_copy_waits(request, driver, which):
    driver.create_context()
    request.getfixturevalue(which).open()("default_streams", driver.alloc(4), stream=STREAM)
    assert order(driver) == [(kind, "call") for kind in ["launch"] * 3 + ["memset", "copy", "stream_synchronize"]]


@pytest.mark.parametrize("destroy", [False, True])
def test_a_blocking_stream_stays_ordered_with_the_calls(call, driver, destroy):
    call("side_stream", 0, destroy, stream=STREAM)
    on_side, on_call = [("wait", "side"), ("launch", "side")], [("wait", "call"), ("launch", "call")]
    assert order(driver) == [*on_side, ("launch", "side"), *on_call, *on_side, ("wait", "call")]
    waits = [operation for operation in driver.operations if operation.kind == "wait"]
    assert all({wait.stream, wait.recorded_on} == {STREAM, driver.launches[0].stream} for wait in waits)


@pytest.mark.parametrize(("flags", "stream"), [(1, STREAM), (0, 0)])
def test_no_order_is_added_where_none_is_due_or_the_driver_keeps_it(call, driver, flags, stream):
    call("side_stream", flags, True, stream=stream)
    assert [operation.kind for operation in driver.operations] == ["launch"] * 4


def test_a_capture_takes_in_the_launchers_blocking_streams(call, driver):
    stream = ctypes.c_void_p(STREAM)
    graph = ctypes.c_void_p()
    runnable = ctypes.c_void_p()
    assert call("capturing", stream=STREAM) == 0
    cuda.call("cuStreamBeginCapture_v2", stream, 0)
    assert call("capturing", stream=STREAM) == 1
    call("side_stream", 0, False, stream=STREAM)
    cuda.call("cuStreamEndCapture", stream, ctypes.byref(graph))
    assert driver.launches == []
    cuda.call("cuGraphInstantiateWithFlags", ctypes.byref(runnable), graph, ctypes.c_uint64(0))
    cuda.call("cuGraphLaunch", runnable, stream)
    assert len(driver.launches) == 4


def test_threads_share_one_module_and_keep_their_own_streams_and_errors(built, driver):
    context = driver.create_context()
    call = built.open()
    driver.delay_loads(0.05)
    start = threading.Barrier(4)

    def work(number):
        driver.set_current(context)
        start.wait()
        for _ in range(100):
            if number % 2:
                assert call("bad_launch", 5) == call("bad_shape")
            else:
                assert call("last_error") == 0
            call("chevrons", 0, number, stream=STREAM + number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert driver.loads == 1
    assert [launch.stream - STREAM for launch in driver.launches] == [launch.args[1][0] for launch in driver.launches]
    assert len(driver.launches) == 400


def test_each_context_gets_a_module_even_when_its_handle_is_reused(built, driver):
    call = built.open()
    handles = set()
    for _ in range(3):
        handle = driver.create_context()
        handles.add(handle)
        call("opts_in_once")
        call("opts_in_once")
        driver.destroy_context(handle)
    assert len(handles) == 1
    assert driver.loads == len({launch.module for launch in driver.launches}) == 3
    assert [launch.shared for launch in driver.launches] == [100000] * 6


def test_an_object_is_loaded_once_for_each_scope(built, driver):
    driver.create_context()
    users = [built.open(scope=scope) for scope in ("one", "other", "one")]
    for call in users:
        call("chevrons", 0, 0)
    first, second, third = (launch.module for launch in driver.launches)
    assert first == third != second
    first, second, third = (call.code.addresses(0) for call in users)
    assert first == third != second


@pytest.mark.parametrize("come_back", [False, True])
def test_a_launcher_can_visit_another_gpu(built, driver, come_back):
    driver.configure(["9.0", "8.6"])
    context = driver.create_context(1)
    assert built.open()("visit", 0, come_back, stream=STREAM) == 0
    expected = [(0, 0), (1, STREAM)] if come_back else [(0, 0)]
    assert [(launch.device, launch.stream) for launch in driver.launches] == expected
    assert cuda.context_handle() == context


def test_choosing_the_calls_own_gpu_keeps_its_context(call, driver):
    assert call("visit", 0, False, stream=STREAM) == 0
    assert [(launch.context + 1, launch.stream) for launch in driver.launches] == [(cuda.context_id(), STREAM)]


@pytest.mark.parametrize("failing_gpu", [0, 1])
def test_a_failure_to_get_a_module_reaches_the_caller_and_is_not_remembered(built, driver, failing_gpu):
    driver.configure(["9.0", "8.6"])
    context = driver.create_context()
    failures = [KeyboardInterrupt("stop")]

    def module(unit):
        if cuda.current_device() == failing_gpu and failures:
            raise failures.pop()
        return built.load_module()

    call = built.open(module)
    with pytest.raises(KeyboardInterrupt, match="stop"):
        call("visit", failing_gpu, False)
    assert (driver.launches, cuda.context_handle()) == ([], context)
    assert call("visit", failing_gpu, False) == 0


def test_a_thread_with_no_context_is_lent_one(built, driver):
    driver.set_current(None)
    built.open()("nested")
    assert (len(driver.launches), cuda.context_handle()) == (2, 0)


@pytest.mark.parametrize(("what", "text"), list(enumerate(["no such tile", "plain text", "a string", "Odd"])))
def test_an_exception_is_reported(call, what, text):
    with pytest.raises(LauncherError, match=f"^throws threw an exception: {text}$"):
        call("throws", what)
    assert call("last_error") == 0


def test_exit_ends_only_the_call_and_gives_up_its_locks(call):
    for status in 3, 4:
        with pytest.raises(LauncherError, match=rf"^exits called exit\({status}\)$"):
            call("exits", status)
    assert call("exits", 0) == 5


@pytest.mark.parametrize("which", ["built", "per_thread"])
def test_a_failed_launch_is_reported_unless_the_launcher_looks(request, driver, which):
    driver.create_context()
    call = request.getfixturevalue(which).open()
    code = call("bad_shape")
    name = {1: "cudaErrorInvalidValue", 9: "cudaErrorInvalidConfiguration"}[code]
    for how in range(4):
        with pytest.raises(DriverError, match=rf"failed launch of _Z4idlei: {name} \({code}\): inv"):
            call("bad_launch", how)
        assert call("last_error") == 0
    assert [call("bad_launch", how) for how in range(4, 8)] == [code] * 4


def test_an_assert_and_abort_end_only_the_call(call):
    with pytest.raises(LauncherError, match=r"^aborts was aborted: 0/source\.cu:\d+: assert\(size > 0\) failed$"):
        call("aborts", 0)
    with pytest.raises(LauncherError, match=r"it called abort\(\)"):
        call("aborts", 1)


def test_static_initialisers_can_use_cuda(call):
    assert call("initialised") == 32


def test_statuses_are_worded(call):
    assert call.code.describe(2) == "cudaErrorMemoryAllocation (2): out of memory"
    assert call.code.describe(13) == "cudaErrorInvalidSymbol (13): invalid device symbol"


def test_only_the_entry_points_are_exported_and_no_cuda_is_imported(built, tmp_path):
    (tmp_path / "host.so").write_bytes(built.host)
    rows = [line.split()[-2:] for line in subprocess.check_output(["nm", "-D", tmp_path / "host.so"]).splitlines()]
    entries = {f"cubinet_launcher_{number}" for number in range(len(NAMES))}
    exported = {name.decode() for kind, name in rows if kind not in b"Uw"}
    assert exported == {*entries, "cubinet_describe", "cubinet_asks_for_context"}
    assert [name for kind, name in rows if kind in b"Uw" and name.lstrip(b"_").startswith(b"cu")] == []
    assert not any("cuda" in name for name in host_requirements(built.host).libraries)


def test_many_objects_load_apart_with_or_without_memfd(built, driver, monkeypatch):
    driver.create_context()
    for mark in b"ABCD":
        if mark == ord("C"):
            monkeypatch.delattr(os, "memfd_create", raising=False)
        code = host.load_host_code(built.host.replace(b"no error", b"no %crror" % mark), built.load_module)
        assert code.describe(0) == f"cudaSuccess (0): no {mark:c}rror"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b"\x7fELF", b"\x7fFLE", "it is no 64-bit ELF file"),
        (b"\3\0" + struct.pack("<H", {"x86_64": 62, "aarch64": 183}[os.uname().machine]), b"\3\0\x15\0", "for ppc64le"),
        (b"GLIBC_2.", b"GLIBC_9.", r"it needs glibc 9\.[\d.]+, and this machine has 2\."),
        (b"CXXABI_1.3\0", b"CXXABI_9.3\0", r"which needs .*CXXABI 9\.3.*version `CXXABI_9\.3' not found$"),
    ],
)
def test_an_object_that_this_machine_cannot_load_says_why(built, driver, old, new, reason):
    with pytest.raises(host.Unloadable, match=reason):
        host.load_host_code(built.host.replace(old, new, 1), built.load_module)
