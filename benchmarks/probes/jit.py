"""Times `cubinet.jit` in this process, and prints the figures as JSON: `hits COUNT ORIGIN`, or `misses HEADERS`."""

import json
import statistics
import sys
import time
from pathlib import Path

import cubinet


def hits(count, origin):
    """Get `count` variants through `cubinet.jit`, from `origin`, each in turn with the same one from the bundle."""
    text = Path("tiny.cuh").read_text()
    through_jit = []
    from_bundle = []
    processes = []

    def count_processes(event, _arguments):
        if event == "subprocess.Popen":
            processes.append(event)

    for n in range(int(count)):
        start = time.perf_counter()
        assert cubinet.jit(text, "tiny", [n]).image(90).origin == origin
        middle = time.perf_counter()
        assert cubinet.open("kernels.cubinet").kernel("tiny0", N=n).image(90).origin == "bundle"
        from_bundle.append(time.perf_counter() - middle)
        through_jit.append(middle - start)
        if n == 0:  # the first may start processes, to learn about the toolchain
            sys.addaudithook(count_processes)
    return {
        "first": through_jit[0],
        "later": statistics.median(through_jit[1:]),
        "from_bundle": statistics.median(from_bundle[1:]),
        "processes": len(processes),
    }


def misses(headers):
    """Return the processor seconds of two compiles. With `headers` as "plain", none is precompiled."""
    from cubinet.compiler.nvrtc import compiler as nvrtc

    if headers == "plain":
        assert hasattr(nvrtc, "SINCE"), "the first NVRTC with precompiled headers is no longer named here"
        nvrtc.SINCE = (sys.maxsize, 0)
    text = Path("block_reduce.cuh").read_text()
    seconds = []
    for block in 128, 256:
        start = time.process_time()
        kernel = cubinet.jit(text, "block_reduce", ["float", block, 4, "cub::BLOCK_REDUCE_RAKING"])
        assert kernel.image(90).origin == "jit"
        seconds.append(time.process_time() - start)
    return seconds


if __name__ == "__main__":
    measure = {"hits": hits, "misses": misses}[sys.argv[1]]
    print(json.dumps(measure(*sys.argv[2:])))
