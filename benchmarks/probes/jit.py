"""Times `cubinet.jit` in this process, and prints the figures as JSON: `hits COUNT ORIGIN`, or `misses HEADERS`."""

import json
import statistics
import sys
import time
from pathlib import Path

import cubinet


def hits(count, origin):
    text, started, ours, theirs = Path("tiny.cuh").read_text(), [], [], []
    for n in range(int(count)):
        start = time.perf_counter()
        assert cubinet.jit(text, "tiny", [n]).image(90).origin == origin
        middle = time.perf_counter()
        assert cubinet.open("kernels.cubinet").kernel("tiny0", N=n).image(90).origin == "bundle"
        theirs.append(time.perf_counter() - middle)
        ours.append(middle - start)
        if not n:
            sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
    return ours[0], statistics.median(ours[1:]), statistics.median(theirs[1:]), len(started)


def misses(headers):
    from cubinet.compiler.nvrtc import compiler as nvrtc

    if headers == "plain":
        nvrtc.SINCE = (sys.maxsize, 0)
    text, seconds = Path("block_reduce.cuh").read_text(), []
    for block in 128, 256:
        start = time.process_time()
        kernel = cubinet.jit(text, "block_reduce", ["float", block, 4, "cub::BLOCK_REDUCE_RAKING"])
        assert kernel.image(90).origin == "jit"
        seconds.append(time.process_time() - start)
    return seconds


print(json.dumps({"hits": hits, "misses": misses}[sys.argv[1]](*sys.argv[2:])))
