"""The contract that both drivers keep: arguments (R8), shared memory (R9), streams, globals and contexts (R10)."""

import copy
import ctypes
import enum
import gc
import pickle
import struct
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cubinet
import standin
from workspace import Workspace

SOURCE = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>
enum class Mode : unsigned char { a, b };
struct alignas(64) Wide { int x; };
__constant__ float table[4];
__global__ void axpy(const float* x, float* y, float a, int n) { y[n] += a * *x; }
__global__ void scalars(bool b, double d, __half h, __nv_bfloat16 f, Mode m, long long l, unsigned short s) {}
__global__ void wide(char c, Wide w, int after) {}
template <class T> __global__ void typed(T* p) {}
template <int N> __global__ void lookup(float* y) { *y = table[N]; }
__global__ void __launch_bounds__(64) tiled(int* x) { __shared__ int s[1024]; s[*x] = 1; *x = s[x[1]]; }
"""
MANIFEST = """\
archs: [sm_90, compute_80]
kernels:
  axpy: &k {source: k.cu}
  scalars: *k
  wide: *k
  tiled: *k
  typed: {<<: *k, template: {T: [__nv_bfloat16, __half, float4, void, Wide, int, "float[4]", int*]}}
  lookup: {<<: *k, template: {N: [0, 1]}, globals: table}
"""


class Array:
    """The least that has the CUDA array interface."""

    def __init__(self, typestr="<f4", address=4096, read_only=False, **more):
        self.__cuda_array_interface__ = {
            "shape": (2, 4),
            "typestr": typestr,
            "data": (address, read_only),
            "version": 3,
            **more,
        }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("launch"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.env["LD_LIBRARY_PATH"] = standin.build().parent
    ws.build()
    return ws


@pytest.fixture
def pycuda(driver):
    import pycuda.driver
    import pycuda.gpuarray

    pycuda.driver.init()
    return pycuda


class Contexts:
    def __init__(self, name, pycuda, driver):
        self.name, self._pycuda, self._driver, self._made = name, pycuda.driver, driver, []

    def make(self, device=0):
        ours = self.name == "pycuda"
        self._made.append(self._pycuda.Device(device).make_context() if ours else self._driver.create_context(device))

    def destroy(self):
        context = self._made.pop()
        context.detach() if self.name == "pycuda" else self._driver.destroy_context(context)

    def close(self):
        while self._made:
            self.destroy()


@pytest.fixture(params=["pycuda", "libcuda"])
def contexts(request, pycuda, driver):
    driver.configure(gpus=["9.0", "8.6"])
    made = Contexts(request.param, pycuda, driver)
    made.make()
    yield made
    made.close()


@pytest.fixture
def bundle(built, contexts):
    """The driver is not named: it follows from whose context is current."""
    return built.open(jit="off")


def primary_context(device):
    handle = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxRetain(ctypes.byref(handle), device) == 0
    return handle.value


def sent(driver, format):
    return struct.unpack("<" + format, b"".join(driver.launches[-1].args))


def test_function_is_the_drivers_own(bundle, contexts, pycuda, driver):
    function = bundle.kernel("axpy").function()
    assert isinstance(function, pycuda.driver.Function if contexts.name == "pycuda" else int)
    assert bundle.kernel("axpy").function() is function
    bundle.kernel("wide").function()
    assert driver.loads == 1


def test_r8_a_launch_sends_what_the_kernel_expects(bundle, driver):
    bundle.kernel("axpy").launch([3, 2], (np.int32(4),), Array(read_only=True), 1 << 40, 0.1, np.int64(-5))
    [launch] = driver.launches
    assert (launch.symbol, launch.grid, launch.block, launch.stream) == ("_Z4axpyPKfPffi", (3, 2, 1), (4, 1, 1), 0)
    assert launch.args == [
        struct.pack(f"<{code}", value) for code, value in zip("QQfi", (4096, 1 << 40, 0.1, -5), strict=True)
    ]


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (3, 2**31, r"parameter 4 \(int n\): 2147483648 is outside the range -2147483648 to 2147483647"),
        (3, 1.0, r"\(int n\): expected an integer, got float"),
        (3, np.ones(1, "i4"), r"\(int n\): expected an integer, got ndarray"),
        (2, 1e39, r"\(float a\): 1e\+39 is out of range"),
        (2, "1", r"\(float a\): expected a number, got str"),
        (0, Array("<f8"), r"parameter 1 \(const float\* x\): expected float32 elements, got float64"),
        (0, np.ones(4, "f4"), r"\(const float\* x\): this ndarray is in host memory"),
        (0, Array(strides=(4, 8)), "not C-contiguous"),
        (0, Array(">f4"), "big-endian"),
        (0, Array(address=4097), "not a multiple of 4"),
        (0, Array(data=None), "malformed __cuda_array_interface__"),
        (0, -1, "outside the range 0 to"),
        (0, True, "expected a device array"),
        (1, Array(read_only=True), r"\(float\* y\): the array is read-only, but the pointer is not const"),
    ],
)
def test_r8_a_wrong_argument_is_named_and_never_sent(bundle, driver, index, value, message):
    arguments = [Array(), Array(strides=(16, 4)), 1.0, 1]
    bundle.kernel("axpy").launch(1, 1, *arguments)
    arguments[index] = value
    with pytest.raises(cubinet.ArgumentError, match=message):
        bundle.kernel("axpy").launch(1, 1, *arguments)
    assert len(driver.launches) == 1


def test_r8_counts_and_geometry(bundle, driver):
    axpy = bundle.kernel("axpy")
    with pytest.raises(TypeError, match=r"takes 4 arguments .*, not 3; parameter 4 \(int n\) is missing"):
        axpy.launch(1, 1, None, None, 1.0)
    for grid in 0, 1.5, (1, 1, 1, 1), 2**32 + 1, None, ():
        with pytest.raises(cubinet.ArgumentError, match="grid must be a positive integer"):
            axpy.launch(grid, 1, None, None, 1.0, 1)
    for options in {"shared": -1}, {"shared": 1.0}, {"stream": "main"}:
        with pytest.raises(cubinet.ArgumentError, match=f"{min(options)} must be"):
            axpy.launch(1, 1, None, None, 1.0, 1, **options)
    with pytest.raises(cubinet.DriverError, match="at most 64 threads per block"):
        bundle.kernel("tiled").launch(1, 128, None)
    assert not driver.launches


def test_scalars_are_converted_and_range_checked(bundle, driver):
    mode = enum.Enum("mode", {"a": 0, "b": 1})
    good = [np.True_, 3, 1.5, 1 + 2**-8 + 2**-40, mode.b, ctypes.c_longlong(-(2**63)), 65535]
    bundle.kernel("scalars").launch(1, 1, *good)
    assert sent(driver, "?deHBqH") == (True, 3.0, 1.5, 0x3F81, 1, -(2**63), 65535)  # rounding twice gives 0x3F80
    for index, value in (0, 2), (2, 7e4), (3, 3.4e38), (4, 256), (5, 2**63), (6, -1):
        with pytest.raises(cubinet.ArgumentError, match=f"parameter {index + 1} "):
            bundle.kernel("scalars").launch(1, 1, *good[:index], value, *good[index + 1 :])


def test_an_over_aligned_struct_lands_where_the_kernel_reads_it(bundle, driver):
    data = bytes(range(64))
    for value in data, np.frombuffer(data, [("x", "i4"), ("rest", "V60")])[0], (ctypes.c_char * 64)(*data):
        bundle.kernel("wide").launch(1, 1, 7, value, 9)
        assert sent(driver, "b64si") == (7, data, 9)
    with pytest.raises(cubinet.ArgumentError, match=r"\(Wide w\): expected 64 bytes, got 4"):
        bundle.kernel("wide").launch(1, 1, 7, np.int32(1), 9)


def test_an_over_aligned_struct_from_ptx(built, contexts, driver):
    contexts.make(device=1)
    built.open().kernel("wide").launch(1, 1, 7, b"w" * 64, 9)
    assert sent(driver, "b64si") == (7, b"w" * 64, 9)
    assert driver.launches[0].arch == {"libcuda": "compute_80", "pycuda": "sm_86"}[contexts.name]


@pytest.mark.parametrize(
    ("pointee", "fits", "misfits"),
    [
        ("__nv_bfloat16", ["<V2", "<u2"], ["<f2", "<f4"]),
        ("float4", ["<f4", "|V16"], ["<f8", "<i4"]),
        ("__half", ["<f2"], ["<V2", "<u2"]),
        ("float[4]", ["<f4"], ["<f8"]),
        ("int*", ["<i8", "<u8"], ["<i4"]),
        ("void", ["<f8", "|b1"], []),
        ("Wide", ["|V64", "|u1"], ["|V32"]),
        ("int", ["<i4"], ["<u4", "<i8", "<f4"]),
    ],
)
def test_element_types(bundle, driver, pointee, fits, misfits):
    for typestr in fits:
        bundle.kernel("typed", T=pointee).launch(1, 1, Array(typestr))
    for typestr in misfits:
        with pytest.raises(cubinet.ArgumentError, match="elements, got"):
            bundle.kernel("typed", T=pointee).launch(1, 1, Array(typestr))
    assert len(driver.launches) == len(fits)


@pytest.mark.parametrize("name", ["pycuda", "libcuda"])
def test_pycudas_arrays_allocations_and_streams(built, pycuda, driver, name):
    context = pycuda.driver.Device(0).make_context()
    try:
        axpy = built.open(driver=name).kernel("axpy")
        x, y, stream = pycuda.gpuarray.empty((4, 4), "f4"), pycuda.driver.mem_alloc(64), pycuda.driver.Stream()
        axpy.launch(1, 1, x[1:], y, 2, 3, stream=stream)
        assert (sent(driver, "QQfi"), driver.launches[0].stream) == ((x.ptr + 16, int(y), 2, 3), stream.handle)
        for wrong, message in (x.T, "not C-contiguous"), (x.view("i4"), "got int32"):
            with pytest.raises(cubinet.ArgumentError, match=message):
                axpy.launch(1, 1, wrong, y, 2, 3)
    finally:
        context.detach()


def test_streams_of_other_libraries(bundle, driver):
    class Stream:
        def __cuda_stream__(self):
            return 0, 77

    axpy = bundle.kernel("axpy")
    axpy.launch(1, 1, None, None, 1, 1, stream=1 << 40)
    axpy.launch(1, 1, None, None, 1, 1, stream=Stream())
    axpy.launch(1, 1, None, Array(stream=55), 1, 1)
    axpy.launch(1, 1, None, Array(stream=55), 1, 1, stream=0)
    axpy.launch(1, 1, Array(), Array(stream=66), 1, 1)
    axpy.launch(1, 1, None, None, 1, 1, stream=ctypes.c_void_p(88))
    with pytest.raises(cubinet.ArgumentError, match="different streams"):
        axpy.launch(1, 1, Array(stream=55), Array(stream=66), 1, 1)
    with pytest.raises(cubinet.ArgumentError, match="stream must be"):
        axpy.launch(1, 1, None, None, 1, 1, stream=types.SimpleNamespace(ptr=4096))
    assert [launch.stream for launch in driver.launches] == [1 << 40, 77, 55, 0, 66, 88]


def test_cluster_and_cooperative(bundle, built, driver):
    bundle.kernel("axpy").launch((4, 2), 1, None, None, 1, 9, cluster=(2, 2), shared=16, stream=1 << 40)
    bundle.kernel("axpy").launch(4, 1, None, None, 1, 9, cooperative=True)
    facts = [(one.grid, one.cluster, one.cooperative, one.shared, one.stream) for one in driver.launches]
    assert facts == [((4, 2, 1), (2, 2, 1), False, 16, 1 << 40), ((4, 1, 1), None, True, 0, 0)]
    with pytest.raises(cubinet.ArgumentError, match="pass driver='libcuda'"):
        built.open(driver="pycuda").kernel("axpy").launch(1, 1, None, None, 1, 1, cooperative=True)


def test_r9_shared_memory_is_opted_into(bundle, driver):
    tiled = bundle.kernel("tiled")
    for shared in 44 << 10, 45 << 10, 223 << 10, 1:
        tiled.launch(1, 1, None, shared=shared)
        assert driver.launches[-1].shared == shared
    with pytest.raises(
        cubinet.ArgumentError, match=r"233472 bytes .*\(4096 static and 229376 dynamic\).* allows 232448"
    ):
        tiled.launch(1, 1, None, shared=224 << 10)


def test_globals_reach_kernels_loaded_before_and_after_in_this_context_alone(bundle, contexts, driver):
    before, after = bundle.kernel("lookup", N=0), bundle.kernel("lookup", N=1)
    before.function()
    table = np.arange(4, dtype="f4")
    bundle.set_global("table", table)
    expected = table.tobytes()
    table[:] = 9
    assert before.global_address("table") != after.global_address("table")
    assert [driver.read(*kernel.global_address("table")) for kernel in (before, after)] == [expected] * 2
    with pytest.raises(cubinet.ArgumentError, match="holds 16 bytes, but set_global got 32"):
        bundle.set_global("table", np.zeros(4))
    with pytest.raises(cubinet.ArgumentError, match="lists no global 'tabel'; did you mean 'table'"):
        bundle.set_global("tabel", b"")
    contexts.make()
    assert driver.read(*before.global_address("table")) == bytes(16)


@pytest.mark.parametrize("refuse", ["refuse_loads", "refuse_functions"])
def test_a_refused_image_falls_through_to_the_next(bundle, driver, refuse):
    getattr(driver, refuse)(1, 200)
    bundle.kernel("axpy").launch(1, 1, None, None, 1, 1)
    assert (driver.launches[0].arch, driver.loads - driver.unloads) == ("compute_80", 1)


def test_a_fault_of_the_machine_is_no_reason_to_try_another_image(bundle, driver):
    driver.refuse_loads(1, 2)
    with pytest.raises(cubinet.DriverError, match="out of memory"):
        bundle.kernel("axpy").function()
    driver.refuse_loads(1, 999)
    with pytest.raises(cubinet.DriverError):
        bundle.kernel("axpy").function()
    assert driver.load_attempts == 2
    driver.refuse_loads(2, 200)
    with pytest.raises(cubinet.KernelNotFound, match=r"refused sm_90 from bundle.*refused compute_80 from bundle"):
        bundle.kernel("axpy").function()


def test_r10_each_context_loads_once_and_a_remade_one_reloads(bundle, contexts, driver):
    def launch_twice():
        for _ in range(2):
            bundle.kernel("axpy").launch(1, 1, None, None, 1, 1)

    launch_twice()
    for device in 1, 0, 0:
        contexts.make(device)
        launch_twice()
        contexts.destroy()
    launch_twice()
    assert driver.loads == len({launch.context for launch in driver.launches}) == 4
    assert [launch.arch for launch in driver.launches[:4:2]] == ["sm_90", "compute_80"]


@pytest.mark.parametrize("name", ["pycuda", "libcuda"])
@pytest.mark.parametrize("kernel", [("typed", {"T": "void"}), ("lookup", {"N": 0})], ids=["shared", "own module"])
def test_r10_racing_new_threads_keep_one_module_on_the_arrays_device(built, pycuda, driver, name, kernel):
    driver.configure(gpus=["8.6", "9.0"])
    driver.set_current(primary_context(1))
    address = driver.alloc(1 << 16)
    driver.set_current(None)
    driver.delay_loads(0.05)
    bundle, barrier = built.open(driver=name), threading.Barrier(8)

    def work(number):
        barrier.wait()
        for _ in range(50):
            bundle.kernel(kernel[0], **kernel[1]).launch(number, 1, Array(address=address + 64 * number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 9)))
    assert len(driver.launches) == 400
    assert {(launch.device, launch.module) for launch in driver.launches} == {(1, driver.launches[0].module)}
    assert all(launch.args == [struct.pack("Q", address + 64 * launch.grid[0])] for launch in driver.launches)
    assert driver.loads - driver.unloads == 1


def test_r10_a_new_thread_launches_in_its_arrays_context(built, contexts, driver):
    axpy, array = built.open(driver=contexts.name).kernel("axpy"), Array(address=driver.alloc(64))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(axpy.launch, 1, 1, array, array, 1, 1).result()
    axpy.launch(1, 1, array, array, 1, 1)
    assert (driver.loads, driver.launches[0].context) == (1, driver.launches[1].context)


def test_r10_with_no_context_and_no_arrays_the_gpu_in_use_is_meant(built, pycuda, driver):
    driver.configure(gpus=["9.0", "9.0"])
    bundle = built.open()
    primary_context(1)
    bundle.kernel("axpy").launch(1, 1, None, None, 1, 1)
    assert driver.launches[0].device == 1
    primary_context(0)
    with pytest.raises(cubinet.DriverError, match=r"GPUs \[0, 1\] are in use"):
        bundle.set_global("table", bytes(16))


def test_modules_outlive_their_bundle_and_copies_are_the_original(built, contexts, driver):
    kernel = built.open().kernel("lookup", N=0)
    assert copy.deepcopy({"kernel": kernel})["kernel"] is kernel
    with pytest.raises(cubinet.ArgumentError, match="cannot be pickled"):
        pickle.dumps(kernel)
    address = kernel.global_address("table")
    del kernel
    gc.collect()
    assert (driver.read(*address), driver.unloads) == (bytes(16), 0)


def test_r10_forks(built):
    code = """
        import os, cubinet
        axpy = cubinet.open("out.cubinet").kernel("axpy")
        def in_child():
            if not os.fork():
                try:
                    axpy.launch(1, 1, None, None, 1, 1)
                    print("launched", flush=True)
                except cubinet.DriverError as error:
                    print(error, axpy.image(90).origin, flush=True)
                os._exit(0)
            os.wait()
        in_child()
        axpy.function()
        in_child()
    """
    first, second = built.python(code).stdout.splitlines()
    assert first == "launched"
    assert "use the 'spawn' start method" in second
    assert second.endswith("bundle")


def test_pycuda_adopts_a_primary_context_and_exits_cleanly(built):
    code = """
        import ctypes, cubinet
        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
        axpy, before = cubinet.open("out.cubinet", driver="pycuda").kernel("axpy"), context.value
        axpy.launch(1, 1, None, None, 1, 1)
        cuda.cuCtxGetCurrent(ctypes.byref(context))
        print(type(axpy.function()).__name__, context.value == before)
    """
    result = built.python(code)
    assert (result.stdout, result.stderr) == ("Function True\n", "")


def test_without_a_driver_the_error_says_so(built):
    (built / "no driver").mkdir()
    (built / "no driver/libcuda.so.1").touch()
    code = """
        import cubinet
        try: cubinet.open('out.cubinet').kernel('axpy').function()
        except cubinet.DriverError as error: print(error)
    """
    assert "cannot load the NVIDIA driver" in built.python(code, env={"LD_LIBRARY_PATH": built / "no driver"}).stdout
