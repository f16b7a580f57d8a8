"""Gets one kernel that the demonstration bundle has, and one that it lacks. Needs no GPU."""

import time
from pathlib import Path

import cubinet

bundle = cubinet.open(Path(__file__).parent.parent / "build" / "demo.cubinet", jit="on")
for block in 256, 96:
    start = time.perf_counter()
    image = bundle.kernel("block_sum", T="float", BLOCK=block, UNROLL=4).image("sm_90")
    elapsed = (time.perf_counter() - start) * 1000
    print(f"block_sum(T=float, BLOCK={block}, UNROLL=4): {image.arch} from {image.origin} in {elapsed:.1f} ms")
