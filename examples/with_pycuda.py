"""Sums each row of a PyCUDA array. Usage: python with_pycuda.py [BUNDLE]"""

import sys
from pathlib import Path

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import gpuarray

import cubinet

DEMO = Path(__file__).parent.parent / "build" / "demo.cubinet"
bundle = cubinet.open(sys.argv[1] if len(sys.argv) > 1 else DEMO)

rows, cols = 300, 1000
block = 256
host = np.random.default_rng(0).random((rows, cols), np.float32)
x = gpuarray.to_gpu(host)
sums = gpuarray.empty(rows, np.float32)

# A dtype stands for its C++ type. The arguments are checked against the kernel's own parameters.
row_sum = bundle.kernel("row_reduce", T=x.dtype, OP="demo::Add", BLOCK=block)
row_sum.launch(rows, block, x, sums, cols)

np.testing.assert_allclose(sums.get(), host.sum(axis=1), rtol=1e-5)
print("row_reduce matches NumPy")
