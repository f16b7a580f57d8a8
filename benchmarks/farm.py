"""What a job costs on a Dask cluster, beyond its compile."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import NamedTuple

from bench import PYTHON, Bench, Times, medians, require
from results import Measurement
from workloads import tiny

# Dask serves health routes over HTTP even with no dashboard, so those are bound to loopback too.
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class _FarmCosts(NamedTuple):
    """In seconds, what each further job adds to a build, and how long the small build takes."""

    wall_per_job: float
    client_cpu_per_job: float
    scheduler_cpu_per_job: float
    small_build: float


def farm(bench: Bench) -> list[Measurement]:
    """Builds shards of one tiny variant, locally and with --dask on a scheduler and one worker process per core,
    all on loopback. Figures per job are the slope between a small build and a large one, so they leave out
    the start. They include no network, and the CPU times include idling. The client and the scheduler are each
    one Python process, so the larger CPU time bounds the jobs per second of any number of workers. Medians of
    three interleaved runs."""
    import psutil  # comes with distributed

    few = bench.jobs
    many = bench.jobs * bench.size(21, 4)
    with _cluster(bench) as (address, pid):
        scheduler = psutil.Process(pid)

        def scheduler_cpu() -> float:
            times = scheduler.cpu_times()
            return times.user + times.system

        def build(jobs: int, *options: str) -> tuple[Times, float]:
            """Build with an empty store. Return the client's times, and the scheduler's processor time."""
            folder = tiny(jobs, shard=1).check_out(bench.fresh("checkout"))
            before = scheduler_cpu()
            run, counts = bench.build(folder, *options, store=bench.fresh("empty"))
            require(counts["compiled"] == jobs, f"expected {jobs} jobs: {counts}")
            return run.times, scheduler_cpu() - before

        def costs(*options: str) -> _FarmCosts:
            """Run a small build and a large one, and divide their difference among the jobs that it stands for."""
            small, small_scheduler = build(few, *options)
            large, large_scheduler = build(many, *options)
            extra_jobs = many - few
            return _FarmCosts(
                wall_per_job=(large.wall - small.wall) / extra_jobs,
                client_cpu_per_job=(large.cpu - small.cpu) / extra_jobs,
                scheduler_cpu_per_job=(large_scheduler - small_scheduler) / extra_jobs,
                small_build=small.wall,
            )

        build(few, "--dask", address)  # each worker imports cubinet and hashes its toolchain once
        remote, local = medians(bench.size(3, 1), lambda: costs("--dask", address), costs)
    # The jobs run side by side, so each takes that many times what it adds to the build.
    on_worker = remote.wall_per_job * bench.jobs
    on_core = local.wall_per_job * bench.jobs
    return [
        Measurement("farm: a worker's time per tiny job", on_worker, "a local compile", on_core),
        Measurement("farm: overhead per job", on_worker - on_core),
        Measurement("farm: the client's CPU per job", remote.client_cpu_per_job),
        Measurement("farm: the scheduler's CPU per job", remote.scheduler_cpu_per_job),
        Measurement(
            "farm: a whole build of one job per worker", remote.small_build, "a local build", local.small_build
        ),
    ]


@contextlib.contextmanager
def _cluster(bench: Bench) -> Iterator[tuple[str, int]]:
    """Run a scheduler and one worker for each core. Yield the scheduler's address and process id."""
    folder = bench.fresh("cluster")
    contact = folder / "scheduler.json"
    scheduler = (PYTHON, "-m", "dask", "scheduler", *_LOOPBACK, "--port", 0, "--scheduler-file", contact)

    def contact_is_written(_log: str) -> bool:
        return contact.exists() and contact.read_text().endswith("}")

    with contextlib.ExitStack() as stack:
        pid = stack.enter_context(bench.server(*scheduler, ready=contact_is_written))
        address = json.loads(contact.read_text())["address"]
        worker = (PYTHON, "-m", "dask", "worker", address, *_LOOPBACK, "--nthreads", 1, "--no-nanny")
        for number in range(bench.jobs):
            env = {"CUBINET_CACHE": folder / f"store-{number}"}
            stack.enter_context(bench.server(*worker, ready=lambda log: "Registered to" in log, env=env))
        yield address, pid
