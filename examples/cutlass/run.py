"""Multiplies matrices with the bundle of ampere.yaml or hopper.yaml. Usage: python run.py BUNDLE"""

import sys

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import gpuarray

import cubinet


def main(bundle: cubinet.Bundle) -> None:
    """Multiply A by the transpose of B on the GPU, and compare with NumPy."""
    m, n, k = 200, 136, 72
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, (rows, k)).astype(np.float16) for rows in (m, n))
    d = gpuarray.empty((m, n), np.float16)

    # CUTLASS's own host code picks the grid and fills in the kernel's parameters.
    gemm = bundle.launcher("gemm", T=d.dtype)
    gemm(gpuarray.to_gpu(a), gpuarray.to_gpu(b), d, m, n, k)

    np.testing.assert_allclose(d.get(), a.astype(float) @ b.astype(float).T, rtol=1e-3, atol=1e-3)
    print("gemm matches NumPy")


if __name__ == "__main__":
    main(cubinet.open(sys.argv[1]))
