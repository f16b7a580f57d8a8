"""Gets one kernel that was prebuilt and one that was not. Needs no GPU."""

from pathlib import Path

import cubinet

bundle = cubinet.open(Path(__file__).parent / "build" / "kernels.cubinet")
for block in 256, 64:
    kernel = bundle.kernel("scale", T="float", BLOCK=block)
    image = kernel.image("sm_90")
    print(f"BLOCK={block}: {image.arch} from {image.origin}, {image.registers} registers")

# With a GPU, and a float32 array x from PyTorch, CuPy or PyCUDA:
#     kernel.launch((n + block - 1) // block, block, x, 2.0, n)
