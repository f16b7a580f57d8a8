"""The Hopper example's launch, as the stand-in gets it."""

import re
import struct

import numpy as np
import pytest

import cubinet
import standin
from launch.support import DeviceArray
from workspace import ROOT

UINT16, FLOAT16, SWIZZLE_128B = 1, 6, 3  # cuda.h's CUtensorMapDataType and CUtensorMapSwizzle


@pytest.mark.slow
def test_cutlass_makes_the_cluster_the_tensor_maps_and_the_params(ws, driver):
    ws.cli("build", ROOT / "examples/cutlass/hopper.yaml", "-o", "out.cubinet")
    driver.create_context()
    m, n, k = 512, 384, 200
    a, b, d = (DeviceArray(driver, np.zeros(shape, "f2")) for shape in ((m, k), (n, k), (m, n)))
    gemm = ws.open(jit="off").launcher("gemm", T=d.dtype)
    gemm(a, b, d, m, n, k, stream=2)

    [launch] = driver.launches
    assert (launch.arch, launch.stream, launch.cluster) == ("sm_90a", 2, (2, 1, 1))
    assert launch.block == (3 * 128, 1, 1)  # one warp group loads, and two multiply
    assert np.prod(launch.grid) == (m // 128) * (n // 128)
    assert 48 << 10 < launch.shared <= 227 << 10

    [params] = launch.args
    assert struct.unpack_from("<4i", params) == (0, m, n, k)  # the mode, and the problem's shape
    maps = [standin.tensor_map(params[match.start() :][:128]) for match in re.finditer(b"TILEDMAP", params)]
    assert [(tiles.address, tiles.dims[:2], tiles.strides[0]) for tiles in maps] == [
        (array.__cuda_array_interface__["data"][0], (columns, rows), 2 * columns)
        for array, rows, columns in ((a, m, k), (b, n, k), (d, m, n))
    ]
    assert [tiles.data_type for tiles in maps] == [UINT16, UINT16, FLOAT16]  # CUTLASS loads bare bits
    # Both blocks of a cluster need the same tile of b, so each fetches half.
    assert [tiles.box[:2] for tiles in maps[:2]] == [(64, 128), (64, 64)]
    assert [tiles.swizzle for tiles in maps[:2]] == [SWIZZLE_128B, SWIZZLE_128B]

    with pytest.raises(cubinet.LauncherError, match="threw an exception"):
        gemm(a, b, d, m, n, k - 1)
    assert len(driver.launches) == 1
