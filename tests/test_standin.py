"""The stand-in for libcuda refuses what a driver refuses, and reports what it was given."""

import ctypes
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from importlib.metadata import distribution

import numpy as np
import pytest

import standin

INVALID_VALUE, INVALID_IMAGE, INVALID_CONTEXT, NO_BINARY, PTX_TOO_NEW = 1, 200, 201, 209, 222
INVALID_HANDLE, NOT_FOUND, DESTROYED, NOT_SUPPORTED, BAD_CLUSTER = 400, 500, 709, 801, 912

SOURCE = """
struct alignas(64) Wide { char bytes[64]; };
__constant__ int table[5];
extern "C" __global__ void __launch_bounds__(128) pick(char tag, int *out, int n) {
    __shared__ int tile[256];
    tile[threadIdx.x] = table[n] + tag;
    __syncthreads();
    *out = tile[n];
}
extern "C" __global__ void wide(int *out, Wide value) { *out = value.bytes[0]; }
"""
PICK = struct.pack("cPi", b"x", 0x1234, 7)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Makes images of SOURCE, running nvcc's slow front end only once."""
    folder = tmp_path_factory.mktemp("images")
    wheel = distribution("nvidia-cuda-nvcc")
    nvcc = next(file.locate() for file in wheel.files if file.name == "nvcc")
    (folder / "k.cu").write_text(SOURCE)
    subprocess.run([nvcc, "-ptx", "-arch=compute_80", "k.cu"], cwd=folder, check=True)
    ptx = (folder / "k.ptx").read_text()

    def make(arch, *options, kind="-fatbin"):
        number = arch.partition("_")[2]
        (folder / "k.ptx").write_text(ptx.replace(".target sm_80", f".target sm_{number}"))
        target = ["-gencode", f"arch=compute_{number},code={arch}", "-Xfatbin", "-compress-all"]
        subprocess.run([nvcc, kind, *target, *options, "k.ptx", "-o", "out"], cwd=folder, check=True)
        return (folder / "out").read_bytes()

    return make


@pytest.fixture
def gpu():
    gpu = standin.load()
    gpu.configure()
    yield gpu
    gpu.configure()


@pytest.fixture
def cuda(gpu):
    return ctypes.CDLL("libcuda.so.1")


def load(cuda, data, symbol=b"pick"):
    module, function = c_void_p(), c_void_p()
    assert cuda.cuModuleLoadData(byref(module), data) == 0
    assert cuda.cuModuleGetFunction(byref(function), module, symbol) == 0
    return module, function


def try_load(cuda, data):
    return cuda.cuModuleLoadData(byref(c_void_p()), data)


def launch(cuda, function, packed=PICK, grid=4, block=32, shared=0, cluster=None):
    buffer, size = ctypes.create_string_buffer(packed), c_size_t(len(packed))
    extra = (c_void_p * 5)(1, ctypes.addressof(buffer), 2, ctypes.addressof(size), 0)
    if cluster is None:
        return cuda.cuLaunchKernel(function, grid, 1, 1, block, 1, 1, shared, c_void_p(99), None, extra)
    attribute = ctypes.create_string_buffer(struct.pack("i4x3I52x", 4, cluster, 1, 1))
    config = struct.pack("7IPPI", grid, 1, 1, block, 1, 1, shared, 99, ctypes.addressof(attribute), 1)
    return cuda.cuLaunchKernelEx(config, function, None, extra)


@pytest.mark.parametrize(
    ("arch", "kind", "accepted", "refused"),
    [
        ("sm_80", "-fatbin", ["8.0", "8.9"], ["7.5", "8.7", "9.0"]),
        ("sm_87", "-fatbin", ["8.7"], ["8.9"]),
        ("sm_100f", "-fatbin", ["10.0", "10.3"], ["10.1", "12.0"]),
        ("sm_100a", "-fatbin", ["10.0"], ["10.3"]),
        ("sm_100a", "-cubin", ["10.0"], ["10.3"]),
        ("compute_80", "-fatbin", ["8.0", "8.7", "12.0"], ["7.5"]),
        ("compute_90a", "-fatbin", ["9.0"], ["10.0"]),
    ],
)
def test_an_image_runs_only_where_nvidia_says(gpu, cuda, image, arch, kind, accepted, refused):
    data = image(arch, kind=kind)
    for capability in accepted:
        gpu.configure([capability])
        gpu.create_context()
        assert launch(cuda, load(cuda, data)[1]) == 0
        assert [record.arch for record in gpu.launches] == [arch]
    for capability in refused:
        gpu.configure([capability])
        gpu.create_context()
        assert try_load(cuda, data) == NO_BINARY


def test_an_old_driver_refuses_new_code(gpu, cuda, image):
    gpu.configure(driver=11080)
    gpu.create_context()
    assert try_load(cuda, image("compute_80")) == PTX_TOO_NEW
    assert try_load(cuda, image("sm_90")) == INVALID_IMAGE
    assert (gpu.loads, gpu.load_attempts) == (0, 2)


@pytest.mark.parametrize("mode", ["default", "speed"], ids=["zstd", "lz4"])
def test_damage_is_refused_or_harmless(gpu, cuda, image, mode):
    data = image("sm_90", f"--compress-mode={mode}")
    gpu.create_context()
    assert try_load(cuda, data) == 0
    assert try_load(cuda, b"not an image") == INVALID_IMAGE
    assert try_load(cuda, data[: len(data) // 2].ljust(len(data), b"\0")) == INVALID_IMAGE
    for at in range(len(data)):  # fatbins have no checksum, so this can only ask for no crash
        try_load(cuda, data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :])


@pytest.mark.parametrize("arch", ["sm_90", "compute_80"])
def test_launches_are_checked_against_the_image(gpu, cuda, image, arch):
    gpu.create_context()
    data = image(arch)
    module, pick = load(cuda, data)
    assert cuda.cuModuleGetFunction(byref(c_void_p()), module, b"absent") == NOT_FOUND
    assert launch(cuda, pick, PICK[:-1]) == launch(cuda, pick, PICK + bytes(4)) == INVALID_VALUE
    assert launch(cuda, pick, grid=0) == launch(cuda, pick, block=129) == INVALID_VALUE
    assert launch(cuda, pick, shared=47 * 1024 + 1) == INVALID_VALUE
    assert launch(cuda, pick, cluster=3) == BAD_CLUSTER
    assert cuda.cuFuncSetAttribute(pick, 8, 226 * 1024 + 1) == INVALID_VALUE
    assert cuda.cuFuncSetAttribute(pick, 8, 226 * 1024) == 0
    assert gpu.launches == []

    assert launch(cuda, pick, shared=226 * 1024, cluster=2) == 0
    (record,) = gpu.launches
    assert (record.symbol, record.grid, record.cluster, record.stream) == ("pick", (4, 1, 1), (2, 1, 1), 99)
    assert record.args == [b"x", struct.pack("P", 0x1234), struct.pack("i", 7)]

    # On 9.0 this struct starts at byte 48, where C would put it at 64.
    assert launch(cuda, load(cuda, data, b"wide")[1], bytes(48) + b"w" * 64) == 0
    assert gpu.launches[-1].args[1] == b"w" * 64

    pointer, size = c_uint64(), c_size_t()
    assert cuda.cuModuleGetGlobal_v2(byref(pointer), byref(size), module, b"table") == 0
    assert gpu.read(pointer.value, size.value) == bytes(20)
    assert cuda.cuMemcpyHtoD_v2(pointer, bytes(21), c_size_t(21)) == INVALID_VALUE


def test_a_function_belongs_to_one_context_and_dies_with_it(gpu, cuda, image):
    def context_id():
        value = c_uint64()
        return cuda.cuCtxGetId(None, byref(value)), value.value

    gpu.configure(["8.0", "8.6"])
    data = image("sm_80")
    first = gpu.create_context()
    first_id = context_id()
    _, function = load(cuda, data)
    assert launch(cuda, function, cluster=2) == NOT_SUPPORTED
    with ThreadPoolExecutor() as pool:
        assert pool.submit(context_id).result() == (INVALID_CONTEXT, 0)

    gpu.create_context(1)
    assert launch(cuda, function) == INVALID_HANDLE
    gpu.destroy_context(first)
    assert gpu.create_context() == first
    assert context_id() > first_id
    assert launch(cuda, function) == INVALID_HANDLE

    module, function = load(cuda, data)
    assert cuda.cuModuleUnload(module) == 0
    assert launch(cuda, function) == INVALID_HANDLE
    assert (gpu.loads, gpu.unloads) == (2, 1)

    primary = c_void_p()
    assert cuda.cuDevicePrimaryCtxRetain(byref(primary), 1) == 0
    gpu.set_current(primary.value)
    device = c_int()
    assert cuda.cuPointerGetAttribute(byref(device), 9, c_uint64(gpu.alloc(8) + 4)) == 0
    assert device.value == 1
    assert cuda.cuDevicePrimaryCtxReset_v2(1) == 0
    assert context_id() == (DESTROYED, 0)


def test_ordered_failures_run_out(gpu, cuda, image):
    gpu.create_context()
    data = image("sm_90")
    gpu.refuse_loads(2, 2)
    assert [try_load(cuda, data) for _ in range(3)] == [2, 2, 0]
    module, function = load(cuda, data)
    gpu.refuse_functions(1, NO_BINARY)
    assert [cuda.cuModuleGetFunction(byref(function), module, b"pick") for _ in range(2)] == [NO_BINARY, 0]


def test_the_driver_needs_init_and_does_not_survive_a_fork():
    script = """
import ctypes, os
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
ask = lambda: cuda.cuDeviceGetCount(ctypes.byref(count))
print(ask(), cuda.cuInit(0), ask(), count.value, cuda.cuGraphCreate(None, 0), flush=True)
if os.fork():
    os.wait()
else:
    print(ask(), cuda.cuInit(0))
"""
    env = {**os.environ, "LD_LIBRARY_PATH": str(standin.build().parent), "STANDIN_GPUS": "9.0,8.6"}
    output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert output.splitlines() == ["3 0 0 2 801", "3 3"]


def test_pycuda_runs_on_it(gpu, image):
    from pycuda import driver, gpuarray

    driver.init()
    context = driver.Device(0).make_context()
    try:
        array = gpuarray.to_gpu(np.arange(4, dtype=np.int32))
        assert array.get().tolist() == [0, 1, 2, 3]
        stream = driver.Stream()
        pick = driver.module_from_buffer(image("sm_90")).get_function("pick")
        assert (pick.shared_size_bytes, pick.max_threads_per_block) == (1024, 128)
        pick(np.int8(1), array, np.int32(7), block=(32, 1, 1), grid=(2, 3), stream=stream)
        (record,) = gpu.launches
        assert (record.grid, record.stream) == ((2, 3, 1), stream.handle)
        assert record.args[1] == struct.pack("P", array.ptr)
        with pytest.raises(driver.Error, match="no binary for gpu"):
            driver.module_from_buffer(image("sm_80"))
    finally:
        context.detach()
