"""How many compiles run at once."""

import pytest

from cubinet.compiler.toolchain.capacity import jobs_within

GIB = 1 << 30


@pytest.mark.parametrize(
    ("membership", "files", "jobs"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/b/cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/memory.max": 7 * GIB, "a/b/memory.max": "max"}, 3),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"memory.max": GIB}, 1),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 8 * GIB}, 4),
        ("1:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": 500000, "cpu,cpuacct/cpu.cfs_period_us": 100000}, 5),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_the_default_jobs_respect_the_cgroup(ws, membership, files, jobs):
    ws.write({"membership": membership, **{f"cgroup/{name}": f"{text}\n" for name, text in files.items()}})
    assert jobs_within(64, 512 * GIB, ws / "membership", ws / "cgroup") == jobs
