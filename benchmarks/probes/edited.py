"""edited.py: calls the launcher of ./kernels.yaml, as its source is now."""

from __future__ import annotations

import cubinet_build

if __name__ == "__main__":
    bundle = cubinet_build.load("kernels.yaml", jit="off", driver="libcuda")
    bundle.launcher("scale")(None, 2.0, 1)
