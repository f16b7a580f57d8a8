"""How many compiles this machine, or the container on it, can run at once."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMORY_PER_JOB = 2 << 30
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")  # the last is cgroup v1's


def default_jobs() -> int:
    """Return how many compiles to run at once: one for each usable core, if there are 2 GiB of memory for each."""
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return jobs_within(cores, memory, Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def jobs_within(cores: int, memory: int, membership: Path, mount: Path) -> int:
    """Return how many compiles fit in `cores` and `memory`, and in the limits of a process's cgroups.

    The file `membership` lists those groups, whose folders are under `mount`.
    """
    for group in _groups(membership, mount):
        quota = _core_quota(group)
        if quota is not None:
            cores = min(cores, quota)
        for name in _MEMORY_LIMITS:
            for limit in _numbers_in(group / name):
                memory = min(memory, limit)
    return max(1, min(cores, memory // MEMORY_PER_JOB))


def _groups(membership: Path, mount: Path) -> Iterator[Path]:
    """Yield the folders of a process's groups, and of their ancestors, whose limits hold too."""
    for line in _read(membership).splitlines():  # "4:memory:/job" in cgroup v1, and "0::/job" in v2
        _, _, after_number = line.partition(":")
        controllers, _, path = after_number.partition(":")
        group = Path(path.lstrip("/"))
        for level in group, *group.parents:
            yield mount / controllers / level


def _core_quota(group: Path) -> int | None:
    """Return how many cores a group may keep busy, rounded up, or None if it has no quota."""
    numbers = _numbers_in(group / "cpu.max")
    if not numbers:  # cgroup v1 has a file for each
        numbers = _numbers_in(group / "cpu.cfs_quota_us") + _numbers_in(group / "cpu.cfs_period_us")
    if len(numbers) != 2 or 0 in numbers:
        return None
    quota, period = numbers
    return math.ceil(quota / period)


def _numbers_in(file: Path) -> list[int]:
    """Return the numbers in a cgroup's file, but not "max" or "-1", which stand for no limit."""
    return [int(word) for word in _read(file).split() if word.isdigit()]


def _read(file: Path) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        return file.read_text()
    except (OSError, ValueError):
        return ""
