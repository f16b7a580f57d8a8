"""Tensors, streams and graph capture, outside the compiler."""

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
    x, y, side = ramp(5).requires_grad_(), ones(), torch.cuda.Stream()
    axpy.launch(1, 4, x[1:], y, 2, 4)
    with torch.cuda.stream(side):
        axpy.launch(1, 4, x, y, 1, 4)
    assert y.tolist() == [3, 6, 9, 12]
    assert [launch.stream for launch in driver.launches] == [0, side.cuda_stream]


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
    x, y, graph = ramp(), ones(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        axpy.launch(1, 4, x, y, 1, 4)
        axpy.launch(1, 4, Foreign(x), y, 1, 4, stream=torch.cuda.current_stream())
        axpy.launch(1, 4, Foreign(x), y, 1, 4)
    assert y.tolist() == [1, 1, 1, 1]
    graph.replay()
    graph.replay()
    assert y.tolist() == [1, 7, 13, 19]


def test_pytorch_as_a_dlpack_producer_is_waited_for(axpy, driver):
    x, y, producer, consumer = ramp(5), ones(), torch.cuda.Stream(), torch.cuda.Stream()
    driver.operations.clear()
    with torch.cuda.stream(producer):
        axpy.launch(1, 4, Foreign(x[1:]), y, 2, 4, stream=consumer)
    steps = [(one.kind, one.stream) for one in driver.operations]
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
