"""A launch's options: streams, clusters and shared memory."""

import ctypes
import types

import pytest

import cubinet

from .support import Array, sent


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
    facts = [
        (launch.grid, launch.cluster, launch.cooperative, launch.shared, launch.stream) for launch in driver.launches
    ]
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


def test_programmatic_dependent_launch_is_asked_for_where_it_exists(bundle, contexts, driver):
    bundle.kernel("axpy").launch(1, 1, None, None, 1, 1, pdl=True)
    bundle.kernel("axpy").launch(1, 1, None, None, 1, 1)
    contexts.make(device=1)
    bundle.kernel("axpy").launch(1, 1, None, None, 1, 1, pdl=True)
    assert [launch.pdl for launch in driver.launches] == [True, False, False]


def test_large_clusters_are_opted_into(bundle, driver):
    bundle.kernel("axpy").launch(16, 1, None, None, 1, 1, cluster=16)
    bundle.kernel("clustered").launch(16, 1)
    assert [launch.cluster for launch in driver.launches] == [(16, 1, 1), None]
    with pytest.raises(cubinet.DriverError, match="INVALID_CLUSTER_SIZE"):
        bundle.kernel("axpy").launch(32, 1, None, None, 1, 1, cluster=32)


def test_occupancy_follows_threads_and_shared_memory(bundle):
    axpy = bundle.kernel("axpy")
    assert [axpy.occupancy(block) for block in (1024, (16, 16), 2048)] == [2, 8, 0]
    assert [axpy.occupancy(32, shared=size << 10) for size in (100, 200, 300)] == [2, 1, 0]
    assert bundle.kernel("lookup", N=0).occupancy(1024) == 2
    with pytest.raises(cubinet.ArgumentError, match="block must be"):
        axpy.occupancy(0)


def test_strided_lifts_only_the_check_of_contiguity(bundle, driver):
    view = {"strides": (4, -8), "stream": 55}
    bundle.kernel("axpy").launch(1, 1, cubinet.strided(Array(**view)), cubinet.strided(None), 1, 1)
    assert (sent(driver, "QQfi"), driver.launches[0].stream) == ((4096, 0, 1, 1), 55)
    for wrong, message in (Array("<f8", **view), "got float64"), (Array(read_only=True, **view), "read-only"):
        with pytest.raises(cubinet.ArgumentError, match=message):
            bundle.kernel("axpy").launch(1, 1, None, cubinet.strided(wrong), 1, 1)
    with pytest.raises(cubinet.ArgumentError, match="not C-contiguous"):
        bundle.kernel("axpy").launch(1, 1, Array(**view), None, 1, 1)


def test_a_size_means_the_same_whatever_came_before(bundle):
    bundle.kernel("axpy").launch((1, 2), 1, None, None, 1, 1)
    with pytest.raises(cubinet.ArgumentError, match="grid must be"):
        bundle.kernel("axpy").launch((1.0, 2), 1, None, None, 1, 1)


def test_a_size_that_changes_in_place_is_read_each_time(bundle, driver):
    class Counter:
        """As a tensor with one element is."""

        def __index__(self):
            return self.value

    size = Counter()
    for value in 2, 5:
        size.value = value
        bundle.kernel("axpy").launch(size, (size, 1), None, None, 1, 1, shared=size)
    assert [(launch.grid[0], launch.block[0], launch.shared) for launch in driver.launches] == [(2, 2, 2), (5, 5, 5)]


def test_a_subclass_of_a_number_is_that_number(bundle, driver):
    lies = {"__int__": lambda _: 0, "__index__": lambda _: 0, "__float__": lambda _: 0.0}
    whole = type("Whole", (int,), lies)
    real = type("Real", (float,), lies)
    scalars = bundle.kernel("scalars")
    scalars.launch(2, 3, 1, 2.5, 3, 4.0, 1, 6, 7, shared=8, stream=1 << 40)
    values = whole(1), real(2.5), whole(3), real(4), *map(whole, (1, 6, 7))
    scalars.launch(whole(2), whole(3), *values, shared=whole(8), stream=whole(1 << 40))
    plain, derived = (
        (launch.grid, launch.block, launch.args, launch.shared, launch.stream) for launch in driver.launches
    )
    assert derived == plain


def test_sizes_that_no_gpu_has(bundle):
    axpy = bundle.kernel("axpy")
    with pytest.raises(cubinet.ArgumentError, match="grid must be"):
        axpy.launch((1, 10**5000), 1, None, None, 1, 1)
    with pytest.raises(cubinet.ArgumentError, match="shared must be"):
        axpy.launch(1, 1, None, None, 1, 1, shared=10**5000)
    with pytest.raises(cubinet.DriverError, match="a block's z is at most 64"):
        axpy.launch(1, (1, 1, 128), None, None, 1, 1)
    assert axpy.occupancy((1, 1, 128)) == 0
