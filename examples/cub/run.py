"""Sums arrays with the bundle of sum.yaml. Usage: python run.py BUNDLE"""

import sys

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import gpuarray

import cubinet


def main(bundle: cubinet.Bundle) -> None:
    """Sum an array of each type on the GPU, and compare with NumPy."""
    for dtype, n in (np.int32, 1000), (np.float32, 20_000):  # CUB launches one kernel for the first, and two for this
        values = np.random.default_rng(0).uniform(0, 100, n).astype(dtype)
        total = gpuarray.empty(1, dtype)

        bundle.launcher("sum", T=values.dtype)(gpuarray.to_gpu(values), total, n)

        np.testing.assert_allclose(total.get(), values.sum(dtype=float), rtol=1e-5)
    print("sum matches NumPy")


if __name__ == "__main__":
    main(cubinet.open(sys.argv[1]))
