"""Tensors, streams and graph capture, outside the compiler."""

import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest
import torch
import torch.distributed
from torch._subclasses import FakeTensorMode

import cubinet

from .support import ones, ramp


class Foreign:
    """Shows only a tensor's DLPack."""

    def __init__(self, tensor):
        self._tensor = tensor

    def __dlpack__(self, **options):
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._tensor.__dlpack_device__()


def test_tensors_and_the_current_stream(axpy, driver):
    x, y = ramp(5).requires_grad_(), ones()
    side = torch.cuda.Stream()
    axpy.launch(1, 4, x[1:], y, 2, 4)
    with torch.cuda.stream(side):
        axpy.launch(1, 4, x, y, 1, 4)
    assert y.tolist() == [3, 6, 9, 12]
    assert [launch.stream for launch in driver.launches] == [0, side.cuda_stream]


def order(driver):
    """Return what happened since the last call: a launch as its stream, and a wait as (waiter, waited for)."""
    steps = [step for step in driver.operations if step.kind in ("launch", "wait")]
    driver.operations.clear()
    return [step.stream if step.kind == "launch" else (step.stream, step.recorded_on) for step in steps]


@pytest.fixture(params=["on", "off"])
def either_path(request, built, monkeypatch):
    monkeypatch.setenv("CUBINET_NATIVE", request.param)
    return built.open(jit="off")


class CuPyArray:
    """Stands for a CuPy array, which needs a real GPU."""

    device = SimpleNamespace(id=0)

    def __init__(self, tensor):
        self._tensor = tensor
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__


@pytest.fixture
def cupy_stream(monkeypatch):
    stream = torch.cuda.Stream().cuda_stream
    cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=stream))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CuPyArray, cuda=cuda))
    return stream


def test_a_call_with_no_array_takes_the_current_stream(either_path, driver):
    take, run = either_path.kernel("take", T="float"), either_path.launcher("run", R="void")
    address = ones().data_ptr()
    for stream in torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.default_stream():
        with torch.cuda.stream(stream):
            take.launch(1, 1, None)
            take.launch(1, 1, address)
            run(None, None, 0)
            take.launch(1, 1, None, stream=0)
        assert order(driver) == [stream.cuda_stream] * 3 + [0]


def test_the_streams_of_cupy_and_pytorch_wait_for_each_other(either_path, driver, cupy_stream):
    axpy = either_path.kernel("axpy", T="float")
    array, tensor = CuPyArray(ramp()), ones()
    side = torch.cuda.Stream()
    ours, theirs = side.cuda_stream, cupy_stream
    with torch.cuda.stream(side):
        for _ in range(2):
            axpy.launch(1, 4, array, tensor, 1.0, 4)
            assert order(driver) == [(theirs, ours), theirs, (ours, theirs)]
            for args in (tensor, array), (None, None):
                axpy.launch(1, 4, *args, 1.0, 0)
                assert order(driver) == [(ours, theirs), ours, (theirs, ours)]
            axpy.launch(1, 4, tensor, tensor, 1.0, 4)
            assert order(driver) == [ours]
    axpy.launch(1, 4, array, tensor, 1.0, 4)
    assert order(driver) == [(theirs, 1), theirs, (1, theirs)]


def test_a_capture_gets_calls_with_no_tensor_and_those_that_start_with_cupys_array(axpy, cupy_stream):
    x, y = ramp(), ones()
    array = CuPyArray(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        axpy.launch(1, 4, array, y, 1, 4)
        axpy.launch(1, 4, x.data_ptr(), y.data_ptr(), 1, 4)
    assert y.tolist() == [1, 1, 1, 1]
    graph.replay()
    assert y.tolist() == [1, 3, 5, 7]


def test_a_generic_stream(axpy, driver):
    stream = torch.Stream(device="cuda")
    axpy.launch(1, 4, ramp(), ones(), 2, 4, stream=stream)
    assert driver.launches[0].stream == stream.native_handle != 0
    with pytest.raises(cubinet.ArgumentError, match="stream must be"):
        axpy.launch(1, 4, ramp(), ones(), 2, 4, stream=torch.Stream(device="cpu"))


def test_a_tensor_on_another_gpu(axpy):
    x, y = ramp(), torch.ones(4).to("cuda:1")
    with pytest.raises(cubinet.ArgumentError, match=r"parameter 2.*torch.cuda.device\(1\)"):
        axpy.launch(1, 4, x, y, 2, 4)


def test_a_captured_launch_runs_at_each_replay(axpy):
    x, y = ramp(), ones()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        axpy.launch(1, 4, x, y, 1, 4)
        axpy.launch(1, 4, Foreign(x), y, 1, 4, stream=torch.cuda.current_stream())
        axpy.launch(1, 4, Foreign(x), y, 1, 4)
    assert y.tolist() == [1, 1, 1, 1]
    graph.replay()
    graph.replay()
    assert y.tolist() == [1, 7, 13, 19]


def test_pytorch_as_a_dlpack_producer_is_waited_for(axpy, driver):
    x, y = ramp(5), ones()
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    driver.operations.clear()
    with torch.cuda.stream(producer):
        axpy.launch(1, 4, Foreign(x[1:]), y, 2, 4, stream=consumer)
    steps = [(step.kind, step.stream) for step in driver.operations]
    assert steps == [("record", producer.cuda_stream), ("wait", consumer.cuda_stream), ("launch", consumer.cuda_stream)]
    assert y.tolist() == [3, 5, 7, 9]
    for dtype in "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "bool", "int16":
        with pytest.raises(cubinet.ArgumentError, match=f"got {dtype}$"):
            axpy.launch(1, 4, Foreign(torch.empty(4, dtype=getattr(torch, dtype), device="cuda")), y, 2, 4)


def freed(start):
    tensor = ramp(8)[start:]
    tensor.untyped_storage().resize_(0)
    return tensor


def fake():
    with FakeTensorMode():
        return torch.empty(4, device="cuda")


def distributed():
    from torch.distributed.tensor import DeviceMesh, DTensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        return DTensor.from_local(ramp(), DeviceMesh("cuda", [0]))
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("make", [lambda: freed(0), lambda: freed(4), fake, distributed])
def test_a_tensor_with_no_storage_is_refused(bundle, axpy, driver, make):
    tensor = make()
    with pytest.raises(cubinet.ArgumentError, match=r"parameter 1.*has no storage"):
        axpy.launch(1, 4, tensor, ones(), 2, 4)
    with pytest.raises(cubinet.ArgumentError, match=r"c\.to\.data: .*has no storage"):
        bundle.kernel("sum").launch(1, 4, {"to": (cubinet.strided(tensor), 1), ...: 0})
    with pytest.raises(cubinet.ArgumentError, match="has no storage"):
        cubinet.tensor_map(tensor, 4)
    assert not driver.launches


def test_vmap_and_meta_are_refused_but_an_empty_tensor_is_not(axpy, driver):
    y = ones()
    with pytest.raises(cubinet.ArgumentError, match="has no storage"):
        torch.vmap(lambda row: axpy.launch(1, 4, row, y, 2, 4))(ramp(8).view(2, 4))
    with pytest.raises(cubinet.ArgumentError, match="on 'meta'"):
        axpy.launch(1, 4, torch.empty(4, device="meta"), y, 2, 4)
    axpy.launch(1, 4, torch.empty(0, device="cuda"), y[4:], 2, 0)
    assert len(driver.launches) == 1


def test_both_paths_take_and_refuse_the_same_tensors(built, driver, monkeypatch):
    source = ramp(24)
    pair = torch.empty(4, dtype=torch.complex64, device="cuda")
    grid = source.view(4, 6)
    tensors = [
        source,
        source[1:],
        source[::2],
        source[:0],
        source[24:],
        source[3],
        grid,
        grid.T,
        grid[:1].T,
        grid[:, :1],
    ]
    tensors += [grid[1:2, 2:], source[:1].expand(4), grid[None, :, None], torch.nn.Parameter(source), source.cpu()]
    tensors += [source._neg_view(), pair.conj().imag, pair, source.view(torch.int32), source.view(torch.uint8)]
    tensors += [freed(0), freed(4), fake(), torch.ones(4).to("cuda:1"), torch.empty(4, device="meta")]
    tensors += [source.as_subclass(type("Mine", (torch.Tensor,), {})), torch._efficientzerotensor(4, device="cuda")]
    tensors += [pair.conj(), source.view(torch.uint8).view(torch.uint4), torch.ones(4).to_sparse()]
    valid = {"float": source, "float2": pair, "unsigned char": source.view(torch.uint8)}

    def outcomes(path):
        monkeypatch.setenv("CUBINET_NATIVE", path)
        bundle = built.open()
        for pointee, known in valid.items():
            kernel = bundle.kernel("take", T=pointee)
            for tensor in tensors:
                for value in known, known, tensor, cubinet.strided(known), cubinet.strided(tensor):
                    try:
                        kernel.launch(1, 1, value)
                        yield driver.launches[-1].args
                    except cubinet.ArgumentError as error:
                        yield str(error)

    driver.execute(False)
    try:
        assert list(outcomes("on")) == list(outcomes("off"))
    finally:
        driver.execute(True)


def test_tensors_are_read_with_no_python(built, driver, monkeypatch):
    monkeypatch.setenv("CUBINET_NATIVE", "on")
    bundle = built.open()
    x, y = torch.nn.Parameter(ramp()), ones()
    side = torch.cuda.Stream()
    frames = []

    def note_call(frame, event, _):
        if event == "call":
            frames.append(frame.f_code.co_name)

    axpy, run = bundle.kernel("axpy", T="float"), bundle.launcher("run", R="void")
    driver.execute(False)
    with torch.cuda.stream(side):
        for profile in None, note_call:  # the first round loads them
            sys.setprofile(profile)
            axpy.launch(1, 4, x, y, 2.0, 4)
            run(x, y, 4)
            axpy.launch(1, 4, None, None, 2.0, 0)
        sys.setprofile(None)
    driver.execute(True)
    assert (frames, [launch.stream for launch in driver.launches]) == ([], [side.cuda_stream] * 6)


def test_the_extension_reads_pytorchs_tracing_state(axpy):
    x, y = ramp(), ones()
    axpy.launch(1, 4, x, y, 1.0, 4)

    def traced(y):
        axpy.launch(1, 4, x, y, 1.0, 4)
        return y

    with pytest.raises(cubinet.Error, match="trace"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that torch.jit is deprecated
        torch.jit.trace(traced, y)


def test_the_extension_has_dlpacks_layouts(tmp_path):
    """Each dict maps a member in foreign.h to the same one in dlpack.h."""
    members = {"data": "data", "device_type": "device.device_type", "device_id": "device.device_id", "ndim": "ndim"}
    members |= {name: f"dtype.{name}" for name in ("code", "bits", "lanes")}
    members |= {name: name for name in ("shape", "strides", "byte_offset")}
    functions = {"major": "header.version.major", "view": "dltensor_from_py_object_no_sync"}
    functions["current_stream"] = "current_work_stream"
    facts = ["DEVICE_CUDA == int(kDLCUDA)", "TYPE_COMPLEX == int(kDLComplex)", "sizeof(Tensor) == sizeof(DLTensor)"]
    facts += [f"offsetof(Tensor, {ours}) == offsetof(DLTensor, {theirs})" for ours, theirs in members.items()]
    facts += [
        f"offsetof(Exchange, {ours}) == offsetof(DLPackExchangeAPI, {theirs})" for ours, theirs in functions.items()
    ]
    lines = ["#include <ATen/dlpack.h>", '#include "foreign.h"', *(f"static_assert({fact});" for fact in facts)]
    (tmp_path / "check.cc").write_text("\n".join(lines))
    includes = f"-I{torch.__path__[0]}/include", f"-I{cubinet.__path__[0]}/launch/c"
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", *includes, tmp_path / "check.cc"], check=True)
