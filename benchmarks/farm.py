"""What a job costs on a Dask cluster, beyond its compile."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator

from bench import PYTHON, Bench, medians, require
from results import Row
from workloads import tiny

# Dask serves health routes over HTTP even with no dashboard, so those are bound to loopback too.
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def farm(bench: Bench) -> list[Row]:
    """Builds shards of one tiny variant, locally and with --dask on a scheduler and one worker process per core,
    all on loopback. Figures per job are the slope between a small build and a large one, so they leave out
    the start. They include no network, and the CPU times include idling. The client and the scheduler are each
    one Python process, so the larger CPU time bounds the jobs per second of any number of workers. Medians of
    three interleaved runs."""
    import psutil  # comes with distributed

    few, many = bench.jobs, bench.jobs * bench.size(21, 4)
    with _cluster(bench) as (address, pid):
        scheduler = psutil.Process(pid)

        def build(jobs: int, *options: str) -> tuple[float, float, float]:
            folder = tiny(jobs, shard=1).check_out(bench.fresh("checkout"))
            before = sum(scheduler.cpu_times()[:2])
            run, counts = bench.build(folder, *options, store=bench.fresh("empty"))
            require(counts["compiled"] == jobs, f"expected {jobs} jobs: {counts}")
            return run.seconds, run.cpu, sum(scheduler.cpu_times()[:2]) - before

        def slopes(*options: str) -> tuple[float, ...]:
            """The wall, client and scheduler seconds per job, then the small build's seconds."""
            small, large = build(few, *options), build(many, *options)
            return *((high - low) / (many - few) for low, high in zip(small, large, strict=True)), small[0]

        build(few, "--dask", address)  # each worker imports cubinet and hashes its toolchain once
        remote, local = medians(bench.size(3, 1), lambda: slopes("--dask", address), slopes)
    on_worker, on_core = remote[0] * bench.jobs, local[0] * bench.jobs
    return [
        Row("farm: a worker's time per tiny job", on_worker, "a local compile", on_core),
        Row("farm: overhead per job", on_worker - on_core),
        Row("farm: the client's CPU per job", remote[1]),
        Row("farm: the scheduler's CPU per job", remote[2]),
        Row("farm: a whole build of one job per worker", remote[3], "a local build", local[3]),
    ]


@contextlib.contextmanager
def _cluster(bench: Bench) -> Iterator[tuple[str, int]]:
    """Yields the scheduler's address and process id."""
    folder = bench.fresh("cluster")
    contact = folder / "scheduler.json"
    scheduler = (PYTHON, "-m", "dask", "scheduler", *_LOOPBACK, "--port", 0, "--scheduler-file", contact)
    with contextlib.ExitStack() as stack:
        pid = stack.enter_context(
            bench.server(*scheduler, ready=lambda _: contact.exists() and contact.read_text().endswith("}"))
        )
        address = json.loads(contact.read_text())["address"]
        worker = (PYTHON, "-m", "dask", "worker", address, *_LOOPBACK, "--nthreads", 1, "--no-nanny")
        for number in range(bench.jobs):
            env = {"CUBINET_CACHE": folder / f"store-{number}"}
            stack.enter_context(bench.server(*worker, ready=lambda log: "Registered to" in log, env=env))
        yield address, pid
