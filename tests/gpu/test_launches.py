"""What a real driver makes of cubinet's symbols, arguments, globals, streams and contexts."""

import enum
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_uint64, c_void_p

import numpy as np
import pytest

import cubinet
from cubinet.launch import why_not_native

from .conftest import require_compiler
from .machine import MAX_SHARED_OPT_IN, MULTIPROCESSORS, describe, last_loaded
from .rig import read

pytestmark = pytest.mark.gpu

LANES = 32
CAPTURE_GLOBAL = 0  # CU_STREAM_CAPTURE_MODE_GLOBAL, the strictest


class Small(enum.Enum):
    LAST = 200


class Plain(enum.IntEnum):
    NEGATIVE = -7


@pytest.fixture
def bundle(probes):
    """No driver is named: `Rig.launch` checks that cubinet chose the one whose context is current."""
    return cubinet.open(probes, jit="off")


@pytest.fixture(params=["machine_code", "ptx"])
def either(request, probes, only_ptx):
    """The probes in one form, and how the loaded architecture's name must start."""
    if request.param == "ptx":
        return only_ptx(probes), "compute_"
    return probes, "sm_"


def assert_form(kernel, prefix):
    assert last_loaded(kernel).image.arch.startswith(prefix), describe(kernel)


def folded(digits, start=range(LANES)):
    values = np.array(start)
    for digit in digits:
        values = (values * 31 + digit) % 10007
    return values


def test_static_anonymous_and_unmangled_kernels(rig, either):
    path, form = either
    bundle = cubinet.open(path, jit="off")
    names = ("file_local", {}), ("anonymous", {"N": 2}), ("anonymous", {"N": 3}), ("unmangled", {})
    for wanted, (name, params) in enumerate(names, 1):
        kernel = bundle.kernel(name, **params)
        out = rig.blank(1)
        rig.launch(kernel, 1, 1, out)
        rig.compare(kernel, out.get(), [wanted])
        assert_form(kernel, form)


def test_launches_take_the_native_path(rig, bundle):
    """The other tests would pass in Python too, and so would not tell if the C extension had failed to build."""
    if os.environ.get("CUBINET_NATIVE"):
        pytest.skip("CUBINET_NATIVE chooses the path")
    kernel = bundle.kernel("fold")
    rig.launch(kernel, 1, LANES, rig.array(range(LANES)), 1)
    assert kernel._loader.targets, why_not_native()


def test_scalars(rig, either):
    path, form = either
    kernel = cubinet.open(path, jit="off").kernel("scalars")
    out = rig.blank(12, "double")
    values = [True, 1.5, -3, -(2.0**100), Small.LAST, 0.1, -30000, Plain.NEGATIVE, False, -(2**40) - 1, 0.75, 2**32 - 1]
    rig.launch(kernel, 1, 1, *values, out)
    rig.compare(kernel, out.get(), [getattr(value, "value", value) for value in values])
    assert_form(kernel, form)


def test_over_aligned_structs(rig, either):
    path, form = either
    bundle = cubinet.open(path, jit="on")
    kernels = {align: bundle.kernel("over_aligned", ALIGN=align) for align in (16, 32, 64, 128)}
    bundle.preload(kernels.values())
    for align, kernel in kernels.items():
        items = np.arange(align // 4, dtype=np.float32) + 0.5
        out = rig.blank(align // 4 + 2)
        rig.launch(kernel, 1, 1, -5, items, 1234, out)
        rig.compare(kernel, out.get(), [-5, *items, 1234])
        # PyCUDA needs the offsets, which PTX leaves to the driver, so there cubinet compiles machine code.
        assert_form(kernel, "sm_" if rig.driver == "pycuda" and align > 16 else form)


def test_globals_set_before_and_after_loading(rig, either):
    path, form = either
    bundle = cubinet.open(path, jit="off")
    kernels = {scale: bundle.kernel("weigh", SCALE=scale) for scale in (1, 2)}
    for note, weights in ("set before loading", [1, 2, 3, 4]), ("set after loading", [-5, 6, -7, 8]):
        bundle.set_global("weights", np.float32(weights))
        for scale, kernel in kernels.items():
            out = rig.blank(4)
            rig.launch(kernel, 1, 4, out)
            rig.compare(kernel, out.get(), scale * np.array(weights), note)
            assert read(rig.gpu, *kernel.global_address("weights")) == np.float32(weights).tobytes()
            assert_form(kernel, form)
    for kernel in kernels.values():
        launches = np.frombuffer(read(rig.gpu, *kernel.global_address("launches")), np.float32)
        rig.compare(kernel, launches, [4], "launches, which both kernels count in one variable")


def test_shared_memory_up_to_the_limit(rig, bundle):
    kernel = bundle.kernel("reverse")
    most = rig.gpu.attribute(MAX_SHARED_OPT_IN) - 1024  # less the kernel's static share
    for shared in 4096, 47 << 10, 48 << 10, 60 << 10, most, 4096:
        values = np.arange(shared // 4)
        x = rig.array(values)
        rig.launch(kernel, 1, 256, x, values.size, shared=shared)
        rig.compare(kernel, x.get(), values[::-1], f"{shared} bytes")
    with pytest.raises(cubinet.ArgumentError, match="bytes of shared memory"):
        kernel.launch(1, 256, x, 1, shared=most + 4)


def test_a_refused_launch_leaves_the_context_usable(rig, bundle):
    kernel = bundle.kernel("fold")
    x = rig.array(range(LANES))
    with pytest.raises(cubinet.DriverError, match="at most 1024 threads per block"):
        kernel.launch(1, 1025, x, 1)
    rig.launch(kernel, 1, LANES, x, 2)
    rig.compare(kernel, x.get(), folded([2]))


def test_side_streams_keep_their_order(rig, bundle):
    kernel = bundle.kernel("fold")
    work = {"the driver's own stream": rig.stream(), "an integer stream": rig.raw_stream()}
    arrays = {note: rig.array(range(LANES)) for note in work}
    for digit in range(200):
        for note, stream in work.items():
            rig.launch(kernel, 1, LANES, arrays[note], digit, stream=stream)
    for note, x in arrays.items():
        rig.compare(kernel, x.get(), folded(range(200)), note)


def test_graph_capture(rig, bundle):
    """This also proves that launches go to the stream they were given: on another, they would run or fail."""
    gpu = rig.gpu
    kernel = bundle.kernel("fold")
    x = rig.array(range(LANES))
    stream = rig.stream()
    graph = c_void_p()
    runnable = c_void_p()
    handle = c_void_p(getattr(stream, "handle", stream))
    bundle.preload([kernel])
    gpu.call("cuStreamBeginCapture_v2", handle, CAPTURE_GLOBAL)
    try:
        for digit in 1, 2, 3:
            rig.launch(kernel, 1, LANES, x, digit, stream=stream)
    finally:
        gpu.call("cuStreamEndCapture", handle, byref(graph))
    rig.compare(kernel, x.get(), folded([]), "captured, but not yet replayed")
    gpu.call("cuGraphInstantiateWithFlags", byref(runnable), graph, c_uint64(0))
    for _ in range(2):
        gpu.call("cuGraphLaunch", runnable, handle)
    rig.compare(kernel, x.get(), folded([1, 2, 3] * 2), "replayed twice")
    gpu.call("cuGraphExecDestroy", runnable)
    gpu.call("cuGraphDestroy", graph)


def test_threads_race_to_load_and_launch(rig, bundle):
    arrays = [rig.array(range(LANES)) for _ in range(8)]
    streams = [rig.stream() for _ in range(8)]
    start = threading.Barrier(len(arrays), timeout=60)

    def work(index):
        with rig.current():
            start.wait()
            for digit in range(index, index + 100):
                rig.launch(bundle.kernel("fold"), 1, LANES, arrays[index], digit, stream=streams[index])

    with ThreadPoolExecutor(len(arrays)) as pool:
        list(pool.map(work, range(len(arrays))))
    for index, x in enumerate(arrays):
        rig.compare(bundle.kernel("fold"), x.get(), folded(range(index, index + 100)), f"thread {index}")


def test_cluster_launch(rig, bundle):
    if rig.gpu.capability < 90:
        pytest.skip(f"clusters need sm_90, and this is {rig.gpu}")
    kernel = bundle.kernel("clustered")
    for size in 2, 4:
        out = rig.blank((8, 2))
        rig.launch(kernel, 8, 1, out, cluster=size, stream=rig.raw_stream())
        rig.compare(kernel, out.get(), [(block % size, size) for block in range(8)], f"clusters of {size}")


def test_a_cluster_above_the_portable_size(rig, bundle):
    if rig.gpu.capability not in (90, 100):
        pytest.skip(f"clusters of 16 need a data-centre GPU from sm_90 on, and this is {rig.gpu}")
    kernel = bundle.kernel("clustered")
    out = rig.blank((16, 2))
    rig.launch(kernel, 16, 1, out, cluster=16)
    rig.compare(kernel, out.get(), [(block, 16) for block in range(16)])


def test_programmatic_dependent_launches_keep_their_order(rig, bundle):
    kernel = bundle.kernel("fold_early")
    x = rig.array(range(LANES))
    stream = rig.raw_stream()
    for digit in range(200):
        rig.launch(kernel, 1, LANES, x, digit, stream=stream, pdl=True)
    rig.compare(kernel, x.get(), folded(range(200)))


def test_occupancy_is_what_a_cooperative_launch_can_hold(rig, bundle):
    kernel = bundle.kernel("rotate")
    blocks = kernel.occupancy(512) * rig.gpu.attribute(MULTIPROCESSORS)
    scratch = rig.blank(blocks + 1)
    out = rig.blank(blocks + 1)
    rig.launch(kernel, blocks, 512, scratch, out, cooperative=True)
    with pytest.raises(cubinet.DriverError, match="COOPERATIVE_LAUNCH_TOO_LARGE"):
        kernel.launch(blocks + 1, 512, scratch, out, cooperative=True)


def test_structs_by_field(rig, either):
    path, form = either
    kernel = cubinet.open(path, jit="off").kernel("transpose_view")
    host = np.arange(6 * 10).reshape(6, 10)
    x = rig.array(host)
    out = rig.blank((5, 6))
    kernel.launch(6, LANES, (out, (5, 6), (6, 1)), {"ptr": x, "dims": (6, 5), "strides": (10, 2)})
    rig.compare(kernel, out.get(), host[:, ::2].T)
    assert_form(kernel, form)


def test_a_tensor_map_loads_its_box_and_fills_what_lies_outside(rig, bundle):
    if rig.gpu.capability < 90:
        pytest.skip(f"tensor maps need sm_90, and this is {rig.gpu}")
    kernel = bundle.kernel("load_box")
    host = np.arange(20 * 64).reshape(20, 64)
    out = rig.blank((8, 32))
    kernel.launch(1, 8 * 32, cubinet.tensor_map(rig.array(host), box=(8, 32)), 16, 32, out)
    rig.compare(kernel, out.get(), np.vstack([host[16:, 32:], np.zeros((4, 32))]))


def test_cooperative_launch(rig, bundle):
    kernel = bundle.kernel("rotate")
    blocks = rig.gpu.attribute(MULTIPROCESSORS)
    scratch = rig.blank(blocks)
    out = rig.blank(blocks)
    rig.launch(kernel, blocks, 64, scratch, out, cooperative=True)
    rig.compare(kernel, out.get(), np.roll(np.arange(blocks), -1))
    with pytest.raises(cubinet.DriverError, match="COOPERATIVE_LAUNCH_TOO_LARGE"):
        kernel.launch(blocks * 1000, 64, scratch, out, cooperative=True)


def test_a_context_destroyed_and_made_again(rig, bundle):
    """The new context often has the old one's handle, but none of its modules or globals."""
    kernel = bundle.kernel("weigh", SCALE=1)
    for life in range(1, 4):
        fresh = rig.blank(4)
        out = rig.blank(4)
        rig.launch(kernel, 1, 4, fresh)
        bundle.set_global("weights", np.full(4, life, np.float32))
        rig.launch(kernel, 1, 4, out)
        rig.compare(kernel, [fresh.get(), out.get()], [[0] * 4, [life] * 4], f"context {life}")
        rig.destroy()
        rig.create()
    assert len(kernel._loader.loaded) == 3


def test_a_kernel_from_text(rig):
    require_compiler("nvcc")
    text = "template <int N> __global__ void fill(float* x) { x[threadIdx.x] = N * threadIdx.x; }"
    kernel = cubinet.jit(text, "fill", template=[3])
    x = rig.blank(LANES)
    rig.launch(kernel, 1, LANES, x)
    rig.compare(kernel, x.get(), 3 * np.arange(LANES))


@pytest.mark.parametrize("rig", ["pycuda"], indirect=True)
def test_pycuda_arrays_and_functions(rig, bundle):
    from pycuda import gpuarray

    kernel = bundle.kernel("fold")
    x = gpuarray.to_gpu(np.arange(LANES, dtype=np.float32))
    kernel.launch(1, LANES, x, 1)
    kernel.launch(1, LANES, x.gpudata, 2)
    kernel.function()(x, np.int32(3), grid=(1, 1), block=(LANES, 1, 1))
    rig.compare(kernel, x.get(), folded([1, 2, 3]))
