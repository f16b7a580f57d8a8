"""The stand-in's PTX interpreter computes what C++ says, and fails where a kernel goes wrong."""

import ctypes
import re
import struct
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import yaml

import cubinet
import cubinet_build

SOURCE = Path(__file__).with_suffix(".cu")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interpreter")
    kernels = {name: {"source": str(SOURCE)} for name in re.findall(r"__global__ void (\w+)", SOURCE.read_text())}
    (folder / "k.yaml").write_text(yaml.safe_dump({"version": 1, "archs": ["compute_80"], "kernels": kernels}))
    return cubinet_build.build(folder / "k.yaml", folder / "k.cubinet", jobs=1)


class Device:
    """Launches the kernels of SOURCE. Each array is an allocation of exactly its size."""

    def __init__(self, driver, path):
        self._driver = driver
        self.kernel = cubinet.open(path, jit="off", driver="libcuda").kernel

    def put(self, values, dtype=np.int32):
        """Copy the values to a new allocation, and return its address."""
        host = np.asarray(values, dtype)
        address = self._driver.alloc(host.nbytes)
        copy = ctypes.CDLL("libcuda.so.1").cuMemcpyHtoD_v2
        assert copy(ctypes.c_uint64(address), host.tobytes(), ctypes.c_size_t(host.nbytes)) == 0
        return address

    def run(self, name, block, *args, shape, dtype=np.int32, grid=1):
        """Launch a kernel with an array of zeros as its last argument, and return what became of that."""
        zeros = np.zeros(shape, dtype)
        out = self.put(zeros, dtype)
        self.kernel(name).launch(grid, block, *args, out)
        return np.frombuffer(self._driver.read(out, zeros.nbytes), dtype).reshape(shape).tolist()


@pytest.fixture
def device(driver, path):
    driver.create_context()
    driver.execute(True)
    yield Device(driver, path)
    driver.configure()


MATRIX = np.arange(15).reshape(3, 5)


def view(address, rows, cols, strides):
    return struct.pack("P4i", address, rows, cols, *strides)


def test_structs_in_parameter_space_and_in_local_memory(device):
    transposed = view(device.put(MATRIX), 5, 3, (1, 5))
    assert device.run("gather", (3, 5), transposed, shape=(5, 3)) == MATRIX.T.tolist()
    for axis in 0, 1:
        assert device.run("gather_flipped", (3, 5), transposed, axis, shape=(5, 3)) == np.flip(MATRIX.T, axis).tolist()


def test_swapped_fields_are_caught(device, driver):
    """Swapped strides give a wrong result, and swapped extents a fault."""
    address = device.put(MATRIX)
    assert device.run("gather", (3, 3), view(address, 3, 3, (5, 1)), shape=(3, 3)) == MATRIX[:, :3].tolist()
    assert device.run("gather", (3, 3), view(address, 3, 3, (1, 5)), shape=(3, 3)) == MATRIX[:, :3].T.tolist()
    with pytest.raises(cubinet.DriverError, match="ILLEGAL_ADDRESS"):
        device.run("gather", (3, 5), view(address, 3, 5, (1, 5)), shape=(5, 3))
    assert "st.global" in driver.fault


def test_bit_fields(device):
    small = -7
    wide = 0xABCDE
    large = -(2**37) - 5
    packed = struct.pack("Q", (small % 2**5) | (wide << 5) | ((large % 2**39) << 25))
    assert device.run("unpack", 1, packed, shape=3, dtype=np.int64) == [small, wide, large]


@pytest.mark.parametrize(("a", "b"), [(-(3**70), 7**25), (-(2**127) + 1, 5), (-12345, 2**100 + 64)])
def test_128_bit_integers(device, a, b):
    packed = b"".join(value.to_bytes(16, "little", signed=True) for value in (a, b))
    got = [low | high << 64 for low, high in device.run("wide", 1, packed, shape=(6, 2), dtype=np.uint64)]
    assert got == [value % 2**128 for value in (a + b, a - b, a * b, -(-a // b), -(-a % b), a >> b % 128)]


def test_integer_instructions(device):
    def wanted(a, b):
        quotient = int(Fraction(a, b))  # towards zero
        unsigned_a = a % 2**32
        unsigned_b = b % 2**32
        a_bytes = unsigned_a.to_bytes(4, "little")
        b_bytes = unsigned_b.to_bytes(4, "little")
        results = [
            quotient,
            a - quotient * b,
            (a * b) >> 32,
            unsigned_a.bit_count(),
            32 - unsigned_a.bit_length(),  # leading zeros
            int(f"{unsigned_a:032b}"[::-1], 2),  # reversed
            (a & -a).bit_length(),  # the first bit that is set
            int.from_bytes(a_bytes[:1], "little", signed=True),
            int.from_bytes([a_bytes[0], b_bytes[0], a_bytes[1], b_bytes[1]], "little"),
            (unsigned_b << 7) | (unsigned_a >> 25),  # a funnel shift
            a >> (b % 32),
        ]
        return [value % 2**32 for value in results]

    x = (np.random.default_rng(0).integers(-(2**31), 2**31, 40) >> (np.arange(40) % 20)).tolist()
    got = device.run("integers", 40, device.put(x), shape=(11, 40), dtype=np.uint32)
    assert np.transpose(got).tolist() == [wanted(x[i], x[i ^ 1]) for i in range(40)]


def test_video_instructions_and_selections(device):
    got = device.run("video", 1, 0xFFFE8005, 0x00037F02, 0x11223344, shape=12, dtype=np.uint32)
    wanted = [
        -2 + 0x7F02,
        0x80 - 3,
        0x11FF3344,  # 0xFE + 0x7F, saturated
        0x11223344 + 0x80 + 0x7F,
        0x11223344,
        (-0x80 * 0x7F02 + 0x11223344 + 1) >> 7,
        0x11223344,
        0,
        0xFFFFFFFF,
        0x3F800000,  # 1.0
        0x0000FFFF,  # the upper half is NaN
        0,  # the first sum is negative
    ]
    assert got == wanted


def test_a_cache_policy_is_no_size_and_no_operand(device):
    assert device.run("hinted", 1, device.put([1, 2, 3, 4]), shape=4) == [1, 2, 3, 4]


def test_rounding(device):
    x = np.random.default_rng(0).uniform(-5, 5, 40)
    exp, sin, residue, down, up, whole, doubled = device.run(
        "reals", 40, device.put(x, np.float64), shape=(7, 40), dtype=np.float64
    )
    single = x.astype(np.float32)
    np.testing.assert_allclose([exp, sin], [np.exp(x), np.sin(x)], rtol=1e-15)
    assert residue == [Fraction(a) ** 2 - Fraction(a * a) for a in x]
    assert down == np.where(single > x, np.nextafter(single, -np.inf), single).tolist()
    assert up == np.nextafter(single, np.inf).tolist()
    assert whole == np.trunc(x * 1e9).clip(-(2**31), 2**31 - 1).tolist()
    assert doubled == (single.astype(np.float16) * 2).tolist()


def test_calls_and_initial_values(device):
    results = [0, -1, 1, -3, 3, -5, 8, -7, 21, -9, 55, -11]
    assert device.run("calls", 12, shape=12) == (4 * np.array(results) + [-3, 500, 0, 0] * 3).tolist()


def test_a_barrier_holds_the_threads_that_are_furthest_behind(device):
    assert device.run("swap_between_warps", 64, shape=2) == [11, 10]


def test_atomics(device):
    x = np.random.default_rng(0).integers(8, size=300)
    assert device.run("histogram", 100, device.put(x), shape=8, dtype=np.float32, grid=3) == np.bincount(x).tolist()


def test_warps_exchange_values_after_diverging(device):
    x = np.random.default_rng(0).integers(1, 30, (2, 32))
    lane = np.arange(32)
    a = np.where(x % 3, x, -x)
    wanted = np.broadcast_arrays(
        a[:, lane ^ 5],
        a[:, lane + (lane % 8 < 7)],
        a.min(axis=1, keepdims=True),
        (a < 0).sum(axis=1, keepdims=True),
        (a[:, :, None] == a[:, None]).sum(axis=2),
        (a < 0).sum(),
    )
    assert device.run("warps", 64, device.put(x), shape=(6, 2, 32)) == np.array(wanted).tolist()


def test_an_overrun_of_one_element_is_caught(device, driver):
    out = device.put([0] * 33)
    device.kernel("count_up").launch(1, 33, out)
    assert driver.fault is None
    with pytest.raises(cubinet.DriverError, match="ILLEGAL_ADDRESS"):
        device.kernel("count_up").launch(1, 34, out)
    assert re.fullmatch(
        rf"_Z8count_upPi, block \(0, 0, 0\), thread \(33, 0, 0\): `ld\.global\..*`: the access of 4 bytes at global "
        rf"address {out + 132:#x} is out of bounds \(offset 132 from a range of 132 bytes\)",
        driver.fault,
    )


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("overrun_shared", "ILLEGAL_ADDRESS", "at shared address .* is out of bounds"),
        ("overrun_dynamic", "ILLEGAL_ADDRESS", "at shared address .* is out of bounds"),
        ("overrun_local", "ILLEGAL_ADDRESS", "at local address .* is out of bounds"),
        ("misalign", "MISALIGNED_ADDRESS", "at global address 0x.*1 is not aligned to 4 bytes"),
        ("insist", "ASSERT", "an assertion failed"),
        ("unheard_of", "ILLEGAL_INSTRUCTION", "`pmevent 1`: the interpreter does not know the instruction pmevent"),
    ],
)
def test_faults(device, driver, name, error, message):
    kernel = device.kernel(name)
    out = device.put([0, 0])
    kernel.launch(1, 1, out, 3, shared=16)
    with pytest.raises(cubinet.DriverError, match=error):
        kernel.launch(1, 1, out, 4, shared=16)
    assert re.search(f"{name}.*{message}", driver.fault)


def test_an_overrun_of_a_parameter_is_caught(device, driver):
    four = struct.pack("4i", 5, 6, 7, 8)
    assert device.run("overrun_param", 1, four, 3, shape=1) == [8]
    with pytest.raises(cubinet.DriverError, match="ILLEGAL_ADDRESS"):
        device.run("overrun_param", 1, four, 4, shape=1)
    assert "at param address" in driver.fault


def test_a_graph_runs_its_fills_and_launches_in_order(device, driver):
    cuda = ctypes.CDLL("libcuda.so.1")
    kernel = device.kernel("count_up")
    out = device.put([0] * 3)
    stream = ctypes.c_void_p(99)
    graph = ctypes.c_void_p()
    runnable = ctypes.c_void_p()
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    kernel.launch(1, 3, out, stream=99)
    assert cuda.cuMemsetD32Async(ctypes.c_uint64(out), 10, ctypes.c_size_t(2), stream) == 0
    kernel.launch(1, 3, out, stream=99)
    assert cuda.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
    assert driver.read(out, 12) == bytes(12)
    assert cuda.cuGraphInstantiateWithFlags(ctypes.byref(runnable), graph, ctypes.c_uint64(0)) == 0
    assert cuda.cuGraphLaunch(runnable, stream) == 0
    assert struct.unpack("3i", driver.read(out, 12)) == (10, 11, 4)


def test_nothing_runs_after_configure(device, driver):
    driver.configure()
    driver.create_context()
    assert device.run("count_up", 3, shape=3) == [0, 0, 0]


def test_machine_code_is_refused(device, driver):
    kernel = cubinet.jit("__global__ void nothing() {}", "nothing")
    with pytest.raises(cubinet.DriverError, match="NOT_SUPPORTED"):
        kernel.launch(1, 1)
    assert "is machine code for sm_90, and the interpreter runs only PTX" in driver.fault
