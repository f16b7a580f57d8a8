"""How many compiles this machine, or the container on it, can run at once."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMORY_PER_JOB = 2 << 30


def default_jobs() -> int:
    """The usable cores, within the cgroup's CPU quota, and with 2 GiB of its memory for each."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return jobs_within(cores, memory, Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def jobs_within(cores: int, memory: int, membership: Path, mount: Path) -> int:
    """`membership` lists a process's cgroups, which are under `mount`."""
    for group in _groups(membership, mount):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2 and min(quota) > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            memory = min([memory, *_numbers(group / name)])
    return max(1, min(cores, memory // MEMORY_PER_JOB))


def _groups(membership: Path, mount: Path) -> Iterator[Path]:
    """This process's groups and their ancestors, in cgroup v1 and v2."""
    for line in _read(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        group = Path(path.lstrip("/"))
        for level in group, *group.parents:
            yield mount / controllers / level


def _numbers(*files: Path) -> list[int]:
    return [int(word) for file in files for word in _read(file).split() if word.isdigit()]


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except (OSError, ValueError):
        return ""
