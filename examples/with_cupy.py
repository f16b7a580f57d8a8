"""Blurs a CuPy image, with weights in constant memory. Usage: python with_cupy.py [BUNDLE]"""

import math
import sys
from pathlib import Path

import cupy
import numpy as np

import cubinet

DEMO = Path(__file__).parent.parent / "build" / "demo.cubinet"
bundle = cubinet.open(sys.argv[1] if len(sys.argv) > 1 else DEMO)

rows, cols = 480, 640
host = np.random.default_rng(0).random((rows, cols), np.float32)
image = cupy.asarray(host)
blurred = cupy.empty((rows, cols), np.float32)

# The table has room for a radius of 4. A radius of 1 uses the 3 x 3 weights in its middle.
weights = np.zeros((9, 9), np.float32)
weights[3:6, 3:6] = 1 / 9
bundle.set_global("table", weights)

blur = bundle.kernel("stencil", T=image.dtype, RADIUS=1, EDGE="demo::Edge::wrap")
tile = blur.image(image.device.compute_capability).constants["tile"]  # exported by the manifest
grid = (math.ceil(cols / tile), math.ceil(rows / tile))
blur.launch(grid, (tile, tile), image, blurred, rows, cols)

wanted = sum(np.roll(host, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) / 9
np.testing.assert_allclose(blurred.get(), wanted, rtol=1e-5)
print("stencil matches NumPy")
