"""A call follows the C++ signature: names, defaults, references, tuples and results. No bytes pass for their size."""

import array
import ctypes
import struct
from pathlib import Path

import numpy as np
import pytest

import cubinet
from launch.support import Array, DeviceArray, launch_path, one_path, sent  # noqa: F401
from workspace import Workspace

pytestmark = pytest.mark.recipe

MANIFEST = """\
archs: [compute_80]
kernels:
  wrappers: &k {source: k.cu}
  packed: *k
  step: *k
  point: *k
  scene: *k
  flags: *k
  vector: *k
  wide: *k
  function: *k
  points_to: {<<: *k, template: {T: [Point, Step, Node, float2, float, Dims]}}
  stepped: {<<: *k, globals: [steps, first_step]}
launchers:
  by_reference: *k
  misalignment: *k
  digits: *k
  next_ticket: *k
  scaled: {<<: *k, template: {T: float}}
  pick: {<<: *k, signature: "int, float"}
  choose: {<<: *k, signature: "float, int"}
  shorter: {<<: *k, function: shorter<int>}
  stream_last: *k
  stream_first: *k
  other_default: *k
  not_a_stream: *k
  arrays: *k
  tuples: *k
  past_empty: *k
  call_back: *k
  advanced: *k
  cutlass_status: *k
  outcome: *k
  host_layout: *k
  sum_steps: {<<: *k, host: all}
"""
STEP = np.dtype([("count", "i4"), ("scale", "f4")])
SWAPPED = np.dtype([("scale", "f4"), ("count", "i4")])


def record(*fields, base=ctypes.Structure):
    return type("Record", (base,), {"_fields_": fields})


CStep = record(("count", ctypes.c_int), ("scale", ctypes.c_float))
CSwapped = record(("scale", ctypes.c_float), ("count", ctypes.c_int))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    files = {"k.cu": Path(__file__).with_suffix(".cu").read_text(), "kernels.yaml": MANIFEST}
    ws = Workspace(tmp_path_factory.mktemp("signatures"), files)
    ws.cli("build", "kernels.yaml", "-o", "out.cubinet")
    return ws


@pytest.fixture
def bundle(built, driver, launch_path):  # noqa: F811
    driver.create_context()
    return built.open(jit="off")


@pytest.fixture
def out(bundle, driver):
    driver.execute(True)
    return DeviceArray(driver, np.zeros(1, "f4"))


def refused(message):
    return pytest.raises(cubinet.ArgumentError, match=message)


def test_a_reference_takes_fields_as_a_copy_and_a_buffer_as_it_is(bundle, out):
    run = bundle.launcher("by_reference")
    for value in 5, 6:
        assert run({"out": out, "value": value, "calls": 1}) == 2
        assert out.get() == value
    address = out.__cuda_array_interface__["data"][0]
    params = np.array((address, 7, 1), [("out", "u8"), ("value", "f4"), ("calls", "i4")])
    assert run(params.tobytes()) == run(params[()]) == run(params) == 2
    assert params["calls"] == 2
    with refused(r"params\.out: expected float32 elements"):
        run((Array("<i4"), 1, 1))
    with refused("a bytearray would be copied"):
        run(bytearray(16))
    assert bundle.launcher("misalignment")((1,), 2, {"calls": 4, ...: 0}) == 7


def test_arguments_go_by_name_and_the_last_have_defaults(bundle):
    digits = bundle.launcher("digits")
    assert [digits(self=3, a=1, b=2), digits(1), digits(1, 2), digits(1, b=2), digits(1, 2, 3)] == [
        123,
        157,
        127,
        127,
        123,
    ]
    with refused("got 'self', so it needs 'b' too"):
        digits(1, self=2)
    with refused("got 'a' both by position and by name"):
        digits(1, a=2)
    with refused("has no parameter 'c'"):
        digits(1, c=2)
    with refused(r"takes 1 to 3 arguments .* not 0; parameter 1 \(int a\) is missing"):
        digits()
    with refused(r"parameter 2 \(int b\): .* outside the range"):
        digits(1, b=2**40)
    assert bundle.launcher("scaled", T="float")(1.5) == 4.5


def test_a_default_is_evaluated_each_time_that_it_is_needed(bundle):
    next_ticket = bundle.launcher("next_ticket")
    first = next_ticket(0)
    assert [next_ticket(0, 50), next_ticket(0, 50, (0, 1)), next_ticket(0)] == [50, 51, first + 1]


def test_a_short_call_never_reaches_another_function(bundle):
    assert bundle.launcher("choose")(1.0) == 4
    for name in "pick", "shorter":
        with refused("takes 2 arguments"):
            bundle.launcher(name)(1)


def test_the_calls_stream_is_used_whatever_is_left_out(bundle, driver, out):
    bundle.launcher("stream_last")(out, stream=2)
    assert out.get() == 2
    bundle.launcher("stream_last")(out, value=5, stream=2)
    bundle.launcher("stream_first")(out, stream=2)
    assert out.get() == 3
    assert [launch.stream for launch in driver.launches] == [2, 2, 2]
    with refused("takes 2 arguments"):
        bundle.launcher("other_default")(out)
    assert bundle.launcher("not_a_stream")() == 3
    with refused("has a parameter 'stream' that stream= does not fill"):
        bundle.launcher("not_a_stream")(stream=2)


def test_wrappers_and_tuples_take_their_elements(bundle, driver):
    arrays = bundle.launcher("arrays")
    assert arrays((0, 0, 1), [0, 2], (0, 3, 0), ((0, 4),)) == 4321
    assert arrays(np.arange(3), array.array("q", [0, 2]), {"dims": (0, 3, 0)}, np.array([[0, 4]])) == 4322
    assert arrays(((0, 0, 1),), ([0, 2],), (((0, 3, 0),),), (((0, 4),),)) == 4321
    with refused("expected 3 elements, got 2"):
        arrays((1, 2), (1, 2), (1, 2, 3), [(1, 2)])
    assert bundle.launcher("tuples")((1, 0.5, 2), (0, 3), (0, 4)) == 4321.5
    bundle.kernel("wrappers").launch(1, 1, (1, 2, 3), (4, 5), (6, 7), (Array(), None), (8,))
    assert sent(driver, "3ifi2h2Qi") == (1, 2, 3, 5, 4, 6, 7, 4096, 0, 8)
    bundle.kernel("packed").launch(1, 1, (0.5, 2), (3, 4), (5,))
    assert sent(driver, "2eih2xi") == (0.5, 2, 3, 4, 5)
    assert bundle.launcher("past_empty")((5,)) == 5


def test_a_function_pointer_takes_a_function_and_never_an_array(bundle):
    call_back = bundle.launcher("call_back")
    successor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda n: n + 1)
    assert call_back(successor, (None,)) == 21
    assert call_back(ctypes.cast(successor, ctypes.c_void_p).value, {"ask": successor}) == 122
    for args in (Array(), (None,)), (None, (Array(),)):
        with refused("it points to a function"):
            call_back(*args)
    with refused("wrap it with ctypes.CFUNCTYPE"):
        call_back(abs, (None,))
    for value in Array(), successor:
        with refused("it points to a function, so it takes an address or None"):
            bundle.kernel("function").launch(1, 1, value)


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ((ctypes.c_int, ctypes.c_float), "its argument 1 is int, but its ctypes signature has c_float"),
        ((ctypes.c_int, ctypes.c_void_p), "its argument 1 is int, but its ctypes signature has c_void_p"),
        ((ctypes.c_double, ctypes.c_int), "it returns int, but its ctypes signature has c_double"),
        ((None, ctypes.c_int), "it returns int, but its ctypes signature has None"),
        ((ctypes.c_int, ctypes.c_int, ctypes.c_int), "its ctypes signature has 2"),
    ],
)
def test_a_callback_must_have_the_signature_of_its_parameter(bundle, signature, message):
    callback = ctypes.CFUNCTYPE(*signature)(lambda *args: 0)
    for args in (callback, (None,)), (None, (callback,)):
        with refused(message):
            bundle.launcher("call_back")(*args)


def test_a_librarys_own_function_is_a_callback(bundle):
    assert bundle.launcher("call_back")(ctypes.CDLL(None).abs, (None,)) == 20


def test_a_pointer_comes_back_as_its_address(bundle):
    assert bundle.launcher("advanced")(Array(), count=2) == 4104
    assert bundle.launcher("advanced")(None, 0) == 0


def test_a_librarys_failing_status_raises(bundle, out):
    assert bundle.launcher("cutlass_status")(0) == 0
    with pytest.raises(cubinet.LauncherError, match=r"returned cutlass::Status::kErrorInternal \(7\)$"):
        bundle.launcher("cutlass_status")(7)
    outcome = bundle.launcher("outcome")
    with pytest.raises(cubinet.DriverError, match=r"returned Outcome::broken \(-1\) after a launch failed with cuda"):
        outcome(out, 2000, -1)
    assert [outcome(out, 1, -1), outcome(out, 2000, 0)] == [-1, 0]


def test_a_launchers_struct_is_laid_out_as_the_host_sees_it(bundle):
    assert bundle.launcher("host_layout")({"n": 5, "m": 9, ...: 0}) == 5


def test_a_record_is_taken_or_converted_by_name(bundle, driver):
    big_endian = record(("count", ctypes.c_int), ("scale", ctypes.c_float), base=ctypes.BigEndianStructure)
    values = [
        np.array((3, 2), STEP),
        np.array((3, 2), "i4,f4"),
        np.array([(2, 3)], SWAPPED),
        np.array((2, 3), SWAPPED)[()],
        np.array((3, 2), [("count", "i8"), ("scale", "i4")]),
        np.array((3, 2), [("count", ">i4"), ("scale", ">f4")]),
        CStep(3, 2),
        CSwapped(2, 3),
        big_endian(3, 2),
        np.frombuffer(struct.pack("if", 3, 2), "u1"),
    ]
    for value in values * 2:
        bundle.kernel("step").launch(1, 1, value)
        assert sent(driver, "if") == (3, 2)
    bundle.kernel("point").launch(1, 1, np.array((1, 2, 3, 4), [(name, "f4") for name in "yxzw"]))
    assert sent(driver, "4f") == (2, 1, 3, 4)
    bundle.kernel("scene").launch(1, 1, (None, np.array([(1, 2), (3, 4)], SWAPPED)))
    assert sent(driver, "Qifif") == (0, 2, 1, 4, 3)
    bundle.kernel("flags").launch(1, 1, record(("high", ctypes.c_uint, 5), ("low", ctypes.c_uint, 3))(9, 1))
    assert sent(driver, "I") == (9 << 3 | 1,)
    bundle.kernel("vector").launch(1, 1, record(("y", ctypes.c_int), ("x", ctypes.c_int))(1, 2))
    assert sent(driver, "2f") == (2, 1)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("step", np.zeros((), "f4,i4"), r"s\.count: expected int at byte 0, got float32"),
        ("step", np.zeros(2, "f4"), r"s\.count: expected int"),
        ("step", np.float64(1), "got float64; to pass its memory as it is, pass its bytes"),
        ("step", ctypes.c_longlong(1), "expected int"),
        ("step", np.zeros((), [("count", "f4"), ("scale", "f4")]), r"s\.count: expected an integer"),
        ("point", np.zeros(2), r"p\.x: expected float"),
        ("point", array.array("i", range(4)), r"p\.x: expected float"),
        ("scene", (None, np.zeros(4, "i4")), r"s\.steps\[0\]\.scale: expected float"),
        ("vector", np.zeros(1, "i4,i4"), r"v\.x: expected float"),
        ("wide", np.zeros(2), "got float64"),
    ],
)
def test_other_typed_values_are_refused_though_their_size_fits(bundle, name, value, message):
    with refused(message):
        bundle.kernel(name).launch(1, 1, value)


@pytest.mark.parametrize(
    ("pointee", "fitting", "others"),
    [
        ("Point", ["f4", "c8", "u1", "V16", "f4,f4,f4,f4"], ["f8", "i4", "f2", "?", "f8,f8"]),
        ("Step", ["u1", STEP], ["i4", "f4", "i8", SWAPPED, "i4,i4"]),
        ("Node", ["i8"], ["f8", "i4"]),
        ("Dims", ["i4"], ["f4"]),
        ("float2", ["f4,f4"], ["i4,i4", [("y", "f4"), ("x", "f4")]]),
        ("float", ["V4"], [[("n", "i4")]]),
    ],
)
def test_an_array_must_have_what_its_struct_is_made_of(bundle, driver, pointee, fitting, others):
    kernel = bundle.kernel("points_to", T=pointee)
    for dtype in fitting * 2:
        kernel.launch(1, 1, DeviceArray(driver, np.zeros(48, dtype)))
    for dtype in others:
        with refused("view the array as uint8"):
            kernel.launch(1, 1, DeviceArray(driver, np.zeros(48, dtype)))


def test_the_same_holds_in_a_field_and_in_host_memory(bundle):
    with refused(r"s\.points: Point is not made of float64 elements"):
        bundle.kernel("scene").launch(1, 1, {"points": Array("<f8"), ...: 0})
    sum_steps = bundle.launcher("sum_steps")
    assert sum_steps(np.array([(1, 0), (2, 0)], STEP), CStep(3, 0)) == 5
    for args in (np.zeros(2, SWAPPED), CStep()), (np.zeros(2), CStep()), ((CStep * 2)(), CSwapped()):
        with refused("view the array as uint8"):
            sum_steps(*args)


def test_a_global_takes_records_as_a_parameter_does(bundle, driver, out):
    bundle.set_global("steps", np.array([(0, 1), (0, 2)], SWAPPED))
    bundle.set_global("first_step", CSwapped(0, 10))
    index = DeviceArray(driver, np.ones(1, "i4"))
    bundle.kernel("stepped").launch(1, 1, index)
    assert index.get() == 12
    with refused("expected int at byte 0"):
        bundle.set_global("first_step", np.zeros(1))


TEXT = """\
#define KERNEL __global__
#define TUNED_KERNEL KERNEL __launch_bounds__(32)
template <class T, int N, int M = 1> TUNED_KERNEL void fill(T* x) { *x = N; }
struct GlobalState;
template <int N> GlobalState* run(float* x, int count = 2) {
    while (count--) fill<float, N><<<1, 1>>>(x);
    return nullptr;
}
"""


def test_jit_reads_template_arguments_by_name():
    kernel = cubinet.jit(TEXT, "fill", template={"N": 2, "T": "float"})
    assert isinstance(kernel, cubinet.Kernel)
    assert kernel is cubinet.jit(TEXT, "fill", template=["float", 2])
    with refused("fill has no template parameter 'n'"):
        cubinet.jit(TEXT, "fill", template={"T": "float", "n": 2})
    with refused("template= lacks 'N'"):
        cubinet.jit(TEXT, "fill", template={"T": "float", "M": 2})
    with refused("template must be a list"):
        cubinet.jit(TEXT, "fill", template={"float", 2})


@one_path
def test_jit_of_a_host_function_is_a_launcher(bundle, driver):
    run = cubinet.jit(TEXT, "run", template={"N": 4})
    assert isinstance(run, cubinet.Launcher)
    assert run(x=Array()) == 0
    assert len(driver.launches) == 2
