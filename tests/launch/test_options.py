"""A launch's options: streams, clusters and shared memory."""

import ctypes
import types

import pytest

import cubinet

from .support import Array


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


def test_shared_memory_is_opted_into(bundle, driver):
    tiled = bundle.kernel("tiled")
    for shared in 44 << 10, 45 << 10, 223 << 10, 1:
        tiled.launch(1, 1, None, shared=shared)
        assert driver.launches[-1].shared == shared
    with pytest.raises(
        cubinet.ArgumentError, match=r"233472 bytes .*\(4096 static and 229376 dynamic\).* allows 232448"
    ):
        tiled.launch(1, 1, None, shared=224 << 10)
