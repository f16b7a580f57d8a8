"""What an application pays for a kernel that no bundle has: a hit in the store, and a miss under NVRTC."""

from __future__ import annotations

import json
from collections.abc import Callable

from bench import HERE, PYTHON, Bench, medians
from results import Row
from workloads import tiny

_PROBE = (PYTHON, HERE / "probes" / "jit.py")


def hit(bench: Bench) -> list[Row]:
    """In a new process, gets 20 variants of a header-free kernel through cubinet.jit from a store that nvcc filled,
    each in turn with the same variant from a newly opened bundle. It counts the processes that start after the first.
    A store hit also checks the toolchain and some 200 system headers, and a bundle hit checks neither. Medians of
    nine runs."""
    count, folder = bench.size(20, 4), tiny(100).check_out(bench.fresh("checkout"))
    bench.build(folder)

    def run(origin: str) -> tuple[float, ...]:
        return tuple(json.loads(bench.run(*_PROBE, "hits", count, origin, cwd=folder).output))

    run("jit")
    [(first, later, bundled, started)] = medians(bench.size(9, 3), lambda: run("store"))
    return [
        Row("cubinet.jit store hits after the first: processes started", started, unit="count", limit=0),
        Row("cubinet.jit store hit, after the first", later, "a bundle hit", bundled),
        Row("cubinet.jit store hit, the first in a process", first),
    ]


def nvrtc(bench: Bench) -> list[Row]:
    """In a new process without nvcc and with an empty store, compiles two variants of the CUB kernel, one after the
    other. The peer is the same cubinet with precompiled headers turned off, as under an NVRTC before 12.8. Processor
    time; medians of five interleaved runs."""

    def contender(headers: str) -> Callable[[], tuple[float, ...]]:
        def run() -> tuple[float, ...]:
            env = {"CUBINET_NVCC": "none", "CUBINET_CACHE": bench.fresh("nvrtc-store")}
            return tuple(json.loads(bench.run(*_PROBE, "misses", headers, cwd=HERE / "kernels", env=env).output))

        return run

    ours, theirs = medians(bench.size(5, 1), contender("precompiled"), contender("plain"))
    return [
        Row("a second NVRTC miss on CUB", ours[1], "without precompiled headers", theirs[1], faster=3),
        Row("a first NVRTC miss on CUB", ours[0], "without precompiled headers", theirs[0]),
    ]
