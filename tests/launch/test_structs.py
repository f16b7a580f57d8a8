"""Structs are passed by field, from the layouts that the compiler reports."""

import collections
import ctypes
import dataclasses
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import cubinet
import standin
from forgery import Forgery
from workspace import Workspace

from .support import Array, DeviceArray

pytestmark = pytest.mark.recipe

MANIFEST = """\
archs: [sm_90, compute_80]
options: -std=c++17
kernels:
  everything: &k {source: k.cu}
  polymorphic: *k
  program: *k
  per_target: *k
  mapped: *k
  transpose: {<<: *k, template: {T: float}}
  with_globals: {<<: *k, template: {N: [1, 2]}, globals: [sources, target, twiddles, factor, table<N>]}
"""
EVERYTHING = {
    "Left::id": 1,
    "only_left": 2,
    "Right::id": 3,
    "last": 4,
    "in_the_tail": 5,
    "low": 6,
    "wide": -7,
    "flag": True,
    "mode": 1,
    "real": 1.5,
    "choice": {"pair": [8, 9]},
    "nothing": (),
    "at": [(1, 2), {"y": 4, "x": 3}],
    "halves": Array("<f2"),
    "quads": None,
    "particles": Array("|V8", 8192),
    "scale": (5.0, 6.0, 7.0),
    "gain": 0.5,
    "big": -(2**100),
}
PACKED = (
    struct.pack("<ih2xibbHBxxxf2h4x4f", 1, 2, 3, 4, 5, 6 | (-7 & 511) << 5 | 1 << 14, 1, 1.5, 8, 9, 1, 2, 3, 4)
    + struct.pack("<3Q3fe10x", 4096, 0, 8192, 5, 6, 7, 0.5)
    + (-(2**100)).to_bytes(16, "little", signed=True)
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    files = {"k.cu": Path(__file__).with_name("structs.cu").read_bytes(), "kernels.yaml": MANIFEST}
    ws = Workspace(tmp_path_factory.mktemp("structs"), files)
    assert "warning" not in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
    return ws


def described(param):
    return param.name, param.type, param.size, param.offset, [described(field) for field in param.fields]


def test_fields_have_names_types_sizes_and_offsets(built):
    out, _ = built.open().kernel("transpose").image(90).params
    assert described(out) == (
        *("out", "Param<float>", 72, 0),
        [("ptr", "float*", 8, 0, []), ("dims", "long long[4]", 32, 8, []), ("strides", "long long[4]", 32, 40, [])],
    )
    [params] = built.open().kernel("everything").image(90).params
    assert [field.name for field in params.fields] == [*list(EVERYTHING)[:10], "whole", *list(EVERYTHING)[10:]]
    assert [(field.name, field.offset) for field in params.fields[9:11]] == [("real", 20), ("whole", 20)]


def test_each_target_has_its_own_layout_and_none_sees_that_debug_information_was_made(built):
    kernel = built.open().kernel("per_target")
    assert [[field.name for field in kernel.image(gpu).params[0].fields] for gpu in (80, 90)] == [["n"], ["extra", "n"]]


def test_every_kind_of_field_lands_where_cxx_has_it(bundle, driver):
    kernel = bundle.kernel("everything")
    in_order = [{"real": value} if name == "real" else value for name, value in EVERYTHING.items()]
    for value in EVERYTHING, dict(reversed(EVERYTHING.items())), tuple(in_order), PACKED:
        kernel.launch(1, 1, value)
    assert [launch.args for launch in driver.launches] == [[PACKED]] * 4


def test_the_rest_can_be_zeroed(bundle, driver):
    bundle.kernel("everything").launch(1, 1, {"last": 7, "whole": -1, "choice": {...: 0}, ...: 0})
    assert driver.launches[0].args == [struct.pack(f"<12xb7xi{len(PACKED) - 24}x", 7, -1)]


def test_dataclasses_and_named_tuples_go_by_name(bundle, driver):
    fields = {"strides": (5, 6, 7, 8), "ptr": Array(), "dims": np.arange(1, 5, dtype="i4")}
    values = dataclasses.make_dataclass("P", fields)(**fields), collections.namedtuple("P", fields)(**fields)
    bundle.kernel("transpose").launch(1, 1, *values)
    assert driver.launches[0].args == [struct.pack("<9q", 4096, *range(1, 9))] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"only_left": 2**15}, r"params\.only_left: 32768 is outside the range -32768 to 32767"),
        ({"low": 8}, r"params\.low: 8 is outside the range 0 to 7"),
        ({"wide": -257}, r"params\.wide: -257 is outside the range -256 to 255"),
        ({"flag": 2}, r"params\.flag: 2 is neither true nor false"),
        ({"mode": 256}, r"params\.mode: 256 is outside the range"),
        ({"big": 2**127}, r"params\.big: \d+ is outside the range"),
        ({"real": "1"}, r"params\.real: expected a number, got str"),
        ({"whole": 1}, r"a union takes one member, of real, whole; got 2"),
        ({"choice": {}}, r"params\.choice: a union takes one member, of pair, bits; got 0"),
        ({"choice": {"pair": [1, 2.5]}}, r"params\.choice\.pair\[1\]: expected an integer, got float"),
        ({"choice": {"pair": [1]}}, r"params\.choice\.pair: expected 2 elements, got 1"),
        ({"at": [(1, 2), (3, 1e39)]}, r"params\.at\[1\]\.y: 1e\+39 is out of range"),
        ({"at": [(1, 2), (3,)]}, r"params\.at\[1\]: expected 2 fields \(x, y\), got 1"),
        ({"at": [(1, 2), {"x": 3}]}, r"params\.at\[1\]: no value for y; add `...: 0`"),
        ({"at": Array()}, r"params\.at: expected a list, or 16 bytes"),
        ({"nothing": 0}, r"params\.nothing: expected its fields"),
        ({"halves": Array()}, r"params\.halves: expected float16 elements, got float32"),
        ({"halves": np.zeros(2, "f2")}, r"params\.halves: this ndarray is in host memory"),
        ({"quads": Array(address=4100)}, r"params\.quads: the array's address is not a multiple of 16"),
        ({"quads": Array(read_only=True)}, r"params\.quads: the array is read-only"),
        ({"quads": Array(strides=(4, 8))}, r"params\.quads: .* not C-contiguous .* pass cubinet.strided"),
        ({"particles": Array("|V12")}, r"params\.particles: expected 8-byte elements, got void96"),
        ({"scale": 1.0}, r"params\.scale: expected 3 numbers, got one float"),
        ({"id": 1}, r"several bases of ns::Everything have a field 'id'; write 'Left::id' or 'Right::id'"),
        ({"gian": 1}, r"ns::Everything has no field 'gian'; did you mean 'gain'"),
        ({...: 1}, r"'...' stands for zeros, so it takes 0, not 1"),
    ],
)
def test_a_wrong_field_is_named_by_its_path_and_nothing_is_launched(built, driver, change, message):
    driver.create_context()
    with pytest.raises(cubinet.ArgumentError, match=r"everything, parameter 1 \(ns::Everything params\): " + message):
        built.open().kernel("everything").launch(1, 1, EVERYTHING | change)
    assert not driver.launches


def test_a_struct_with_virtual_functions_takes_only_bytes(bundle):
    bundle.kernel("polymorphic").launch(1, 1, bytes(16))
    with pytest.raises(cubinet.ArgumentError, match="takes only its 16 bytes"):
        bundle.kernel("polymorphic").launch(1, 1, {"x": 1})


def param(array):
    """ArrayFire puts the contiguous axis first, and counts strides in elements."""
    dims = array.shape[::-1]
    strides = [stride // 4 for stride in array.strides[::-1]]
    return {"ptr": cubinet.strided(array), "dims": [*dims, 1, 1], "strides": [*strides, 0, 0]}


@pytest.fixture
def interpreted(built, driver):
    driver.configure(gpus=["8.0"])
    driver.create_context()
    driver.execute(True)
    yield built.open(driver="libcuda")
    driver.configure()


def test_a_strided_view_is_transposed(interpreted, driver):
    host = np.arange(7 * 10, dtype="f4").reshape(7, 10)
    view = DeviceArray(driver, host)[1:, 8::-3]
    out = DeviceArray(driver, np.zeros((3, 6), "f4"))
    interpreted.kernel("transpose").launch((1, 6), 32, param(out), param(view))
    assert out.get().tolist() == host[1:, 8::-3].T.tolist()


def test_the_interpreter_shows_fields_that_were_swapped(interpreted, driver):
    x = DeviceArray(driver, np.zeros((2, 5), "f4"))
    out = DeviceArray(driver, np.zeros((5, 2), "f4"))
    interpreted.kernel("transpose").launch((1, 5), 32, param(out), param(x))
    swapped = param(x) | {"dims": [1, 5, 1, 1], "strides": [5, 2, 0, 0]}
    with pytest.raises(cubinet.DriverError, match="ILLEGAL_ADDRESS"):
        interpreted.kernel("transpose").launch((1, 5), 32, swapped | {"ptr": out}, param(x))


def test_arrays_inside_choose_the_stream_and_the_context(built, contexts, driver):
    kernel = built.open(driver=contexts.name).kernel("transpose")
    address = driver.alloc(64)
    inside = {"ptr": cubinet.strided(Array(address=address, stream=77)), ...: 0}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kernel.launch, 1, 1, {...: 0}, inside).result()
    kernel.launch(1, 1, inside, {...: 0})
    assert {(launch.stream, launch.context) for launch in driver.launches} == {(77, driver.launches[1].context)}


def test_a_tensor_map_goes_by_value_and_inside_a_struct(bundle, driver):
    array = Array(address=driver.alloc(64), stream=55)
    tensor_map = cubinet.tensor_map(array, (2, 4))
    kernel = bundle.kernel("mapped")
    kernel.launch(1, 1, bytes(tensor_map), {"a": tensor_map, "n": 3})
    [launch] = driver.launches
    assert (launch.stream, launch.args[1][:132]) == (55, launch.args[0] + struct.pack("<i", 3))
    assert standin.tensor_map(launch.args[0]).dims == (4, 2)
    with pytest.raises(cubinet.ArgumentError, match=r"maps\.a: expected a tensor map; make one with"):
        kernel.launch(1, 1, tensor_map, {"a": array, "n": 3})
    with pytest.raises(cubinet.ArgumentError, match="no CUtensorMap is expected"):
        kernel.launch(1, 1, tensor_map, tensor_map)


def test_globals_take_what_parameters_do(bundle, driver):
    values = {
        "sources": ([(1, 2), {"x": 3, "y": 4}], struct.pack("<4f", 1, 2, 3, 4)),
        "target": ({"ptr": Array(), "dims": [1, 2, 3, 4], ...: 0}, struct.pack("<5q32x", 4096, 1, 2, 3, 4)),
        "twiddles": (np.array([1 + 2j, 3, 4j, 5]), struct.pack("<8f", 1, 2, 3, 0, 0, 4, 5, 0)),
        "factor": (np.float32(2), struct.pack("<d", 2)),
    }
    for name, (value, _) in values.items():
        bundle.set_global(name, value)
    values["sources"][0][1]["x"] = 9
    kernel = bundle.kernel("with_globals", N=1)
    for name, (_, expected) in values.items():
        assert driver.read(*kernel.global_address(name)) == expected
    for value in ctypes.c_double(3), 3, struct.pack("<d", 3), np.array([3]):
        bundle.set_global("factor", value)
        assert driver.read(*kernel.global_address("factor")) == struct.pack("<d", 3)
        bundle.set_global("factor", 0)


def test_a_global_that_no_variant_could_take_is_refused_at_once(bundle, driver):
    for name, value, message in [
        ("sources", [(1, 2), (3, "4")], r"sources\[1\]\.y: expected a number"),
        ("factor", bytes(4), "holds 8 bytes, as double: expected 8 bytes, got 4"),
        ("table<N>", [1, 2, 3], "expected 1 element, got 3"),
    ]:
        with pytest.raises(cubinet.ArgumentError, match=message):
            bundle.set_global(name, value)
    bundle.set_global("table<N>", [1, 2])
    assert driver.loads == 0
    assert driver.read(*bundle.kernel("with_globals", N=2).global_address("table<N>")) == struct.pack("<2h", 1, 2)


@pytest.mark.parametrize("nvcc", ["", "none"], ids=["nvcc", "NVRTC"])
def test_a_jit_has_the_same_layouts(built, driver, monkeypatch, nvcc):
    if nvcc:
        monkeypatch.setenv("CUBINET_NVCC", nvcc)
    monkeypatch.setenv("CUBINET_DEBUG", "force-recomp")
    kernel = built.open(driver="libcuda").kernel("everything")
    kernel.launch(1, 1, EVERYTHING)
    assert (kernel.image(90).origin, driver.launches[0].args) == ("jit", [PACKED])
    monkeypatch.delenv("CUBINET_DEBUG")
    assert kernel.image(90).params == built.open().kernel("everything").image(90).params


def test_a_bundle_without_layouts_takes_bytes_and_says_to_rebuild(built, driver, tmp_path):
    """Such are those of the first release. `tests/frozen` has one, but with no struct."""
    forgery = Forgery(built.bundle)
    forgery.edit("images", lambda table: [record.pop("members", 0) for record in table["types"]])
    kernel = cubinet.open(forgery.save(tmp_path / "old.cubinet"), driver="libcuda").kernel("everything")
    kernel.launch(1, 1, PACKED)
    assert kernel.image(90).params[0].fields == ()
    with pytest.raises(cubinet.ArgumentError, match="the bundle must be rebuilt with this cubinet to take fields"):
        kernel.launch(1, 1, EVERYTHING)


def test_only_a_shard_with_an_unusual_struct_pays_for_layouts(ws):
    compiles = ws.count_compiles()
    structs = "struct Usual { int x; };\nstruct Wide { __int128 x; };\n"
    ws.write({"k.cu": structs + "template <class T, int N> __global__ void scale(T a, float4* s) {}"})
    ws.edit("kernels.yaml", "[float, int]", "[float3, Usual]")
    ws.build()
    assert compiles() == 1
    ws.edit("kernels.yaml", "Usual", "Wide")
    ws.build()
    assert compiles() == 3


def named(**items):
    return collections.namedtuple("Named", items)(**items)


def test_a_named_tuple_never_gives_one_fields_value_to_another(bundle, driver):
    program = bundle.kernel("program")
    program.launch(1, 1, named(whole=7, rows=[0, 16], modes=[1, 0]), named(y=5, x=4))
    assert driver.launches[-1].args == [struct.pack("<2B6x2Qi4x", 1, 0, 0, 16, 7), struct.pack("<3I", 4, 5, 1)]
    program.launch(1, 1, {...: 0}, named(width=2, y=3))
    assert driver.launches[-1].args[1] == struct.pack("<3I", 2, 3, 1)
    with pytest.raises(cubinet.ArgumentError, match="has 'strides' in another place than Param<float>"):
        bundle.kernel("transpose").launch(1, 1, named(ptr=None, strides=[1] * 4, dim=[2] * 4), {...: 0})


def test_host_arrays_of_enums_and_addresses_convert_by_value(bundle, driver):
    program = bundle.kernel("program")
    program.launch(1, 1, {"modes": np.array([1, 2]), "rows": np.array([16, 32], np.uint32), ...: 0}, 1)
    assert driver.launches[-1].args[0] == struct.pack("<2B6x2Q8x", 1, 2, 16, 32)
    with pytest.raises(cubinet.ArgumentError, match=r"p.rows\[0\]: expected a device array.* got float"):
        program.launch(1, 1, {"rows": np.ones(2), ...: 0}, 1)


def test_a_device_array_that_is_a_dataclass_is_no_struct(bundle, driver):
    @dataclasses.dataclass
    class Wrapped:
        size: int
        __cuda_array_interface__ = Array().__cuda_array_interface__

    bundle.set_global("target", {"ptr": Wrapped(8), ...: 0})
    assert driver.read(bundle.kernel("with_globals", N=1).global_address("target")[0], 8) == struct.pack("<Q", 4096)


def test_a_tensor_map_is_not_its_array_and_does_not_follow_it(bundle, driver):
    mapped = bundle.kernel("mapped")
    array = Array()
    with pytest.raises(cubinet.ArgumentError, match=r"make one with cubinet\.tensor_map"):
        mapped.launch(1, 1, DeviceArray(driver, np.ones(4)), {...: 0})
    tiles = cubinet.tensor_map(array, (2, 4))
    array.__cuda_array_interface__["data"] = 8192, False
    with pytest.raises(cubinet.ArgumentError, match="memory has moved"):
        mapped.launch(1, 1, tiles, {...: 0})
    with pytest.raises(cubinet.ArgumentError, match="in the order of the axes, not a set"):
        cubinet.tensor_map(array, {2, 4})
    assert not driver.launches
