"""What an application pays for a kernel that no bundle has: a hit in the store, and a miss under NVRTC."""

from __future__ import annotations

import json
from typing import NamedTuple

from bench import HERE, PYTHON, Bench, medians
from results import Measurement
from workloads import tiny

_PROBE = (PYTHON, HERE / "probes" / "jit.py")


class _Hits(NamedTuple):
    """What probes/jit.py reports of its hits. The first three are seconds."""

    first: float
    later: float
    from_bundle: float
    processes: int  # that started after the first hit


class _Misses(NamedTuple):
    """The processor seconds of two misses in one process."""

    first: float
    second: float


def hit(bench: Bench) -> list[Measurement]:
    """In a new process, gets 20 variants of a header-free kernel through cubinet.jit from a store that nvcc filled,
    each in turn with the same variant from a newly opened bundle. It counts the processes that start after the first.
    A store hit also checks the toolchain and some 200 system headers, and a bundle hit checks neither. Medians of
    nine runs."""
    count = bench.size(20, 4)
    folder = tiny(100).check_out(bench.fresh("checkout"))
    bench.build(folder)

    def run(origin: str) -> _Hits:
        return _Hits(**json.loads(bench.run(*_PROBE, "hits", count, origin, cwd=folder).output))

    run("jit")  # to fill the store
    [hits] = medians(bench.size(9, 3), lambda: run("store"))
    return [
        Measurement("cubinet.jit store hits after the first: processes started", hits.processes, unit="count", limit=0),
        Measurement("cubinet.jit store hit, after the first", hits.later, "a bundle hit", hits.from_bundle),
        Measurement("cubinet.jit store hit, the first in a process", hits.first),
    ]


def nvrtc(bench: Bench) -> list[Measurement]:
    """In a new process without nvcc and with an empty store, compiles two variants of the CUB kernel, one after the
    other. The peer is the same cubinet with precompiled headers turned off, as under an NVRTC before 12.8. Processor
    time; medians of five interleaved runs."""

    def run(headers: str) -> _Misses:
        env = {"CUBINET_NVCC": "none", "CUBINET_CACHE": bench.fresh("nvrtc-store")}
        return _Misses(*json.loads(bench.run(*_PROBE, "misses", headers, cwd=HERE / "kernels", env=env).output))

    ours, theirs = medians(bench.size(5, 1), lambda: run("precompiled"), lambda: run("plain"))
    return [
        Measurement("a second NVRTC miss on CUB", ours.second, "without precompiled headers", theirs.second, faster=3),
        Measurement("a first NVRTC miss on CUB", ours.first, "without precompiled headers", theirs.first),
    ]
