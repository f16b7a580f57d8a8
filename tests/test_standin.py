"""The stand-in for libcuda refuses what a driver refuses, and reports what it was given."""

import ctypes
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import replace
from functools import partial
from importlib.metadata import distribution

import numpy as np
import pytest

import standin
from standin import Operation

# Values of CUresult.
INVALID_VALUE = 1
INVALID_IMAGE = 200
INVALID_CONTEXT = 201
NO_BINARY = 209
PTX_TOO_NEW = 222
INVALID_HANDLE = 400
NOT_FOUND = 500
DESTROYED = 709
NOT_SUPPORTED = 801
BAD_CLUSTER = 912
UNSUPPORTED_IN_CAPTURE = 900
INVALIDATED = 901
UNJOINED = 904
ISOLATION = 905
IMPLICIT = 906
CAPTURED_EVENT = 907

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
    module = c_void_p()
    function = c_void_p()
    assert cuda.cuModuleLoadData(byref(module), data) == 0
    assert cuda.cuModuleGetFunction(byref(function), module, symbol) == 0
    return module, function


def try_load(cuda, data):
    return cuda.cuModuleLoadData(byref(c_void_p()), data)


def launch(cuda, function, packed=PICK, grid=4, block=32, shared=0, cluster=None):
    buffer = ctypes.create_string_buffer(packed)
    size = c_size_t(len(packed))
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
    gpu.configure(driver=12040)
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

    pointer = c_uint64()
    size = c_size_t()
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


def ask(function, *arguments, kind=c_int):
    """The result that a call writes through its first argument."""
    value = kind()
    assert function(byref(value), *arguments) == 0
    return value.value


def handle(function, *arguments):
    return c_void_p(ask(function, *arguments, kind=c_void_p))


def launch_config(*attributes, grid=16, stream=0):
    """A CUlaunchConfig for blocks of 128, followed by its attributes, each of which is an id and some integers."""
    packed = b"".join(struct.pack(f"i4x{len(values)}I", name, *values).ljust(72, b"\0") for name, *values in attributes)
    config = ctypes.create_string_buffer(bytes(56) + packed)
    struct.pack_into(
        "7IPPI", config, 0, grid, 1, 1, 128, 1, 1, 0, stream, ctypes.addressof(config) + 56, len(attributes)
    )
    return config


def launch_with(cuda, function, *attributes, n=7, stream=0):
    values = ctypes.c_char(b"x"), c_void_p(), c_int(n)
    params = (c_void_p * 3)(*map(ctypes.addressof, values))
    return cuda.cuLaunchKernelEx(launch_config(*attributes, stream=stream), function, params, None)


@pytest.fixture
def pick(gpu, cuda, image):
    """The kernel, loaded from PTX into a new context."""
    gpu.create_context()
    return load(cuda, image("compute_80"))[1]


def test_launch_attributes(gpu, cuda, pick):
    pdl = (6, 1)
    priority = (8, 0)
    policy = (5, 1)
    programmatic_event = (7, 0)
    assert launch_with(cuda, pick, pdl, priority, policy) == launch_with(cuda, pick, (6, 0)) == 0
    assert launch_with(cuda, pick, programmatic_event) == NOT_SUPPORTED
    assert [record.pdl for record in gpu.launches] == [True, False]


@pytest.mark.parametrize(("arch", "ptx_version"), [("sm_90", 90), ("compute_80", 80)])
def test_function_attributes(gpu, cuda, image, arch, ptx_version):
    gpu.create_context()
    _, pick = load(cuda, image(arch))
    values = [ask(cuda.cuFuncGetAttribute, attribute, pick) for attribute in range(16)]
    assert values[:4] + values[5:] == [128, 1024, 20, 0, ptx_version, 90, 0, 47 << 10, -1, 0, 0, 0, 0, 0, 0]
    for attribute, value in (9, 50), (11, 16), (12, 1), (13, 1), (15, 2):
        assert cuda.cuFuncSetAttribute(pick, attribute, value) == 0
        assert ask(cuda.cuFuncGetAttribute, attribute, pick) == value
    assert cuda.cuFuncSetAttribute(pick, 4, 1) == cuda.cuFuncSetAttribute(pick, 9, 101) == INVALID_VALUE
    assert [cuda.cuFuncSetCacheConfig(pick, config) for config in (3, 4)] == [0, INVALID_VALUE]
    assert launch_with(cuda, pick) == BAD_CLUSTER
    assert cuda.cuFuncSetAttribute(pick, 14, 1) == launch_with(cuda, pick) == 0
    assert ask(cuda.cuFuncGetAttribute, 14, pick) == 1


def test_occupancy(cuda, pick):
    def blocks(threads, shared=0):
        return ask(cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor, pick, threads, c_size_t(shared))

    assert [blocks(32), blocks(128), blocks(129), blocks(32, 40 << 10), blocks(32, 48 << 10)] == [32, 16, 0, 5, 0]
    available = ask(cuda.cuOccupancyAvailableDynamicSMemPerBlock, pick, 6, 32, kind=c_size_t)
    assert (blocks(32, available), blocks(32, available + 1)) == (6, 5)
    assert ask(cuda.cuOccupancyMaxActiveClusters, pick, launch_config((4, 4, 1, 1))) == 128 * 16 // 4
    assert cuda.cuOccupancyMaxActiveClusters(byref(c_int()), pick, launch_config()) == BAD_CLUSTER
    assert ask(cuda.cuOccupancyMaxPotentialClusterSize, pick, launch_config()) == 8
    assert cuda.cuFuncSetAttribute(pick, 14, 1) == 0
    assert ask(cuda.cuOccupancyMaxPotentialClusterSize, pick, launch_config()) == 16


def test_device_attributes(gpu, cuda):
    gpu.configure(["9.0", "8.6"])
    gpu.create_context()
    answers = {attribute: ask(cuda.cuDeviceGetAttribute, attribute, 1) for attribute in range(1, 121)}
    assert (answers[39], answers[81], answers[97]) == (1536, 100 << 10, 99 << 10)
    assert {cuda.cuDeviceGetAttribute(byref(c_int()), attribute, 0) for attribute in (-1, 0, 999)} == {INVALID_VALUE}
    first, second = (ctypes.create_string_buffer(16) for _ in range(2))
    assert cuda.cuDeviceGetUuid(first, 0) == cuda.cuDeviceGetUuid_v2(second, 1) == 0
    assert first.raw != second.raw


HALVES = standin.TensorMap(6, 0x7000, (128, 50, 3), (256, 12800), (64, 8, 1), (1, 2, 1), 0, 3, 2, 1)


def encode_map(cuda, wanted, skew=0):
    """The status, and the bytes."""
    buffer = ctypes.create_string_buffer(256)
    start = -ctypes.addressof(buffer) % 64 + skew
    wide = [np.uint64(values).tobytes() for values in (wanted.dims, wanted.strides)]
    narrow = [np.uint32(values).tobytes() for values in (wanted.box, wanted.element_strides)]
    modes = wanted.interleave, wanted.swizzle, wanted.l2_promotion, wanted.oob_fill
    head = byref(buffer, start), wanted.data_type, len(wanted.dims), c_void_p(wanted.address)
    return cuda.cuTensorMapEncodeTiled(*head, *wide, *narrow, *modes), buffer.raw[start : start + 128]


def test_tensor_maps(gpu, cuda):
    gpu.create_context()
    packed = replace(HALVES, data_type=14, box=(128, 8, 1), oob_fill=0)
    for wanted in HALVES, packed, replace(HALVES, dims=(128, 50, 1), strides=(256, 0)):
        status, data = encode_map(cuda, wanted)
        assert (status, standin.tensor_map(data)) == (0, wanted)
    mistakes = {
        "data_type": [16, 1, 13],
        "address": [0, 0x7008],
        "dims": [(), (1,) * 6, (128, 0, 3), (128, 50, 2**32 + 1)],
        "strides": [(264, 25600), (0, 12800), (256, 2**40)],
        "box": [(64, 0, 1), (64, 257, 1), (60, 8, 1), (72, 8, 1)],
        "element_strides": [(1, 0, 1), (1, 9, 1)],
        "interleave": [2, 3],
        "swizzle": [2, 7],
        "l2_promotion": [4],
        "oob_fill": [2],
    }
    wrong = [replace(HALVES, **{name: value}) for name, values in mistakes.items() for value in values]
    wrong += [replace(packed, **change) for change in ({"address": 0x7010}, {"box": (64, 8, 1)}, {"swizzle": 6})]
    assert [case for case in wrong if encode_map(cuda, case)[0] != INVALID_VALUE] == []
    assert encode_map(cuda, HALVES, skew=32)[0] == INVALID_VALUE
    gpu.allow_unaligned_maps(True)
    assert standin.tensor_map(encode_map(cuda, HALVES, skew=32)[1]) == HALVES
    with pytest.raises(ValueError, match="do not come from"):
        standin.tensor_map(bytes(128))
    gpu.configure(["8.0"])
    gpu.create_context()
    assert encode_map(cuda, HALVES)[0] == NOT_SUPPORTED


def test_streams_and_events_leave_a_journal(gpu, cuda, pick):
    stream = handle(cuda.cuStreamCreateWithPriority, 1, -99)
    memory = c_uint64(gpu.alloc(8))
    flags = c_int()
    priority = c_int()
    context = c_void_p()
    elapsed = c_float()
    assert cuda.cuStreamGetFlags(stream, byref(flags)) == cuda.cuStreamGetPriority(stream, byref(priority)) == 0
    assert cuda.cuStreamGetCtx(stream, byref(context)) == 0
    assert (flags.value, priority.value, context.value) == (1, -5, handle(cuda.cuCtxGetCurrent).value)

    event = handle(cuda.cuEventCreate, 0)
    unused = handle(cuda.cuEventCreate, 0)
    assert cuda.cuMemsetD8Async(memory, 1, c_size_t(8), stream) == cuda.cuEventRecord(event, stream) == 0
    assert cuda.cuStreamWaitEvent(c_void_p(99), event, 0) == launch(cuda, pick) == cuda.cuEventQuery(event) == 0
    assert cuda.cuMemcpyHtoD_v2(memory, b"ab", c_size_t(2)) == cuda.cuEventSynchronize(unused) == 0
    assert cuda.cuStreamSynchronize(stream) == cuda.cuCtxSynchronize() == 0
    assert gpu.operations == [
        Operation("memset", stream.value, address=memory.value, size=8),
        Operation("record", stream.value, event=event.value),
        Operation("wait", 99, event=event.value, recorded_on=stream.value),
        Operation("launch", 99, symbol="pick"),
        Operation("copy", 0, address=memory.value, size=2),
        Operation("event_synchronize", None, event=unused.value),
        Operation("stream_synchronize", stream.value),
        Operation("context_synchronize", None),
    ]
    assert cuda.cuEventElapsedTime(byref(elapsed), event, unused) == INVALID_HANDLE
    assert cuda.cuEventRecord(unused, None) == 0
    assert ask(cuda.cuEventElapsedTime_v2, event, unused, kind=c_float) > 0
    assert [cuda.cuEventDestroy_v2(event) for _ in range(2)] == [0, INVALID_HANDLE]


def capture_status(cuda, stream):
    status = c_int()
    assert cuda.cuStreamIsCapturing(stream, byref(status)) == 0
    return ["none", "active", "invalidated"][status.value]


def test_captured_work_waits_for_its_graph(gpu, cuda, pick):
    main, side = (handle(cuda.cuStreamCreate, 1) for _ in range(2))
    event = handle(cuda.cuEventCreate, 2)
    graph = c_void_p()
    count = c_size_t()
    memory = gpu.alloc(2)
    for joined in False, True:
        assert cuda.cuStreamBeginCapture_v2(main, 0) == launch_with(cuda, pick, n=5, stream=main.value) == 0
        assert cuda.cuEventRecord(event, main) == cuda.cuStreamWaitEvent(side, event, 0) == 0
        assert capture_status(cuda, side) == "active"
        assert cuda.cuMemsetD8Async(c_uint64(memory), 7, c_size_t(2), side) == 0
        if joined:
            assert cuda.cuEventRecord(event, side) == cuda.cuStreamWaitEvent(main, event, 0) == 0
        assert cuda.cuStreamEndCapture(main, byref(graph)) == (0 if joined else UNJOINED)
    assert (gpu.launches, gpu.operations, gpu.read(memory, 2)) == ([], [], b"\0\0")
    assert (cuda.cuGraphGetNodes(graph, None, byref(count)), count.value) == (0, 2)

    runnable = handle(cuda.cuGraphInstantiateWithFlags, graph, c_uint64(0))
    assert cuda.cuGraphDestroy(graph) == cuda.cuGraphLaunch(runnable, c_void_p(99)) == 0
    assert [(operation.kind, operation.stream) for operation in gpu.operations] == [("launch", 99), ("memset", 99)]
    assert (gpu.launches[0].args[2], gpu.read(memory, 2)) == (struct.pack("i", 5), b"\7\7")
    assert (cuda.cuGraphExecDestroy(runnable), cuda.cuGraphLaunch(runnable, None)) == (0, INVALID_VALUE)


def test_what_capture_forbids_invalidates_it(cuda, pick):
    stream = handle(cuda.cuStreamCreate, 0)
    graph = c_void_p()
    inside, outside = (handle(cuda.cuEventCreate, 0) for _ in range(2))
    assert cuda.cuEventRecord(outside, None) == 0
    allocate = partial(cuda.cuMemAlloc_v2, byref(c_uint64()), c_size_t(8))
    for call, error in [
        (partial(cuda.cuStreamSynchronize, stream), UNSUPPORTED_IN_CAPTURE),
        (cuda.cuCtxSynchronize, UNSUPPORTED_IN_CAPTURE),
        (allocate, UNSUPPORTED_IN_CAPTURE),
        (partial(cuda.cuStreamWaitEvent, stream, outside, 0), ISOLATION),
        (partial(cuda.cuEventQuery, inside), CAPTURED_EVENT),
        (partial(launch_with, cuda, pick, stream=0), IMPLICIT),
    ]:
        assert cuda.cuStreamBeginCapture_v2(stream, 0) == cuda.cuEventRecord(inside, stream) == 0
        assert (call(), capture_status(cuda, stream)) == (error, "invalidated")
        assert launch_with(cuda, pick, stream=stream.value) == INVALIDATED
        assert (cuda.cuStreamEndCapture(stream, byref(graph)), graph.value) == (INVALIDATED, None)

    mode = c_int(2)  # relaxed
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == cuda.cuThreadExchangeStreamCaptureMode(byref(mode)) == 0
    assert allocate() == cuda.cuThreadExchangeStreamCaptureMode(byref(mode)) == 0
    assert (mode.value, cuda.cuStreamEndCapture(stream, byref(graph)), capture_status(cuda, stream)) == (2, 0, "none")


def test_kinds_of_memory(gpu, cuda):
    def describe(pointer):
        """The memory type, and whether it is managed."""
        values = c_int(), c_int()
        addresses = (c_void_p * 2)(*map(ctypes.addressof, values))
        assert cuda.cuPointerGetAttributes(2, (c_int * 2)(2, 8), addresses, pointer) == 0
        return tuple(value.value for value in values)

    gpu.create_context()
    size = c_size_t(4)
    total = c_size_t()
    host = handle(cuda.cuMemAllocHost_v2, size)
    managed = handle(cuda.cuMemAllocManaged, size, 1)
    pooled = handle(cuda.cuMemAllocAsync, size, c_void_p(99))
    assert [describe(pointer) for pointer in (host, managed, pooled, c_void_p(8))] == [(1, 0), (2, 1), (2, 0), (0, 0)]
    assert ask(cuda.cuMemGetInfo_v2, byref(total), kind=c_size_t) == total.value - 8
    assert handle(cuda.cuMemHostGetDevicePointer_v2, host, 0).value == host.value
    assert cuda.cuMemcpy(pooled, b"abcd", size) == cuda.cuMemcpyAsync(host, pooled, size, c_void_p(99)) == 0
    assert ctypes.string_at(host, 4) == b"abcd"
    assert cuda.cuMemcpy(pooled, b"abcde", c_size_t(5)) == INVALID_VALUE
    assert cuda.cuMemFree_v2(host) == cuda.cuMemFreeHost(managed) == INVALID_VALUE
    assert cuda.cuMemFreeHost(host) == cuda.cuMemFree_v2(managed) == cuda.cuMemFreeAsync(pooled, None) == 0
    assert describe(pooled) == (0, 0)


def test_pitched_memory(gpu, cuda):
    def copy(height):
        """From rows of 2 on the host, to column 1 of row 1."""
        sides = 0, 0, 1, ctypes.addressof(source), 0, 0, 2, 1, 1, 2, 0, memory.value, 0, pitch.value
        return cuda.cuMemcpy2D_v2(struct.pack("16Q", *sides, 2, height))

    gpu.create_context()
    source = ctypes.create_string_buffer(b"abcdef")
    pitch = c_size_t()
    memory = handle(cuda.cuMemAllocPitch_v2, byref(pitch), c_size_t(4), c_size_t(3), 4)
    assert cuda.cuMemsetD2D8_v2(memory, pitch, ord("."), c_size_t(4), c_size_t(3)) == 0
    assert (copy(2), copy(3)) == (0, INVALID_VALUE)
    assert [gpu.read(memory.value + row * pitch.value, 5) for row in range(3)] == [b"....\0", b".ab.\0", b".cd.\0"]


def test_entry_points_follow_the_version(cuda):
    def find(name, version):
        function = c_void_p()
        result = c_int()
        status = cuda.cuGetProcAddress_v2(name, byref(function), version, c_uint64(0), byref(result))
        return status, result.value, function.value

    for name, version, symbol in [
        (b"cuMemAlloc", 13000, cuda.cuMemAlloc_v2),
        (b"cuCtxCreate", 11000, cuda.cuCtxCreate_v2),
        (b"cuCtxCreate", 13000, cuda.cuCtxCreate_v4),
        (b"cuCtxSynchronize", 12000, cuda.cuCtxSynchronize),
        (b"cuTensorMapEncodeTiled", 12000, cuda.cuTensorMapEncodeTiled),
    ]:
        assert find(name, version) == (0, 0, ctypes.cast(symbol, c_void_p).value)
    assert (find(b"cuAbsent", 13000), find(b"cuTensorMapEncodeTiled", 11080)) == ((0, 1, None), (0, 2, None))
    assert find(b"cuInit", 13010)[0] == INVALID_VALUE
