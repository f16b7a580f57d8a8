"""What the GPU suite's runner makes of faults, hangs and a missing GPU, and when it builds again."""

import json
import os
import signal
import subprocess
import sys

import pytest

import standin
from gpu import builds
from workspace import ROOT

DRILLS = "tests/gpu/drills.py"


@pytest.fixture
def start(tmp_path):
    """Starts the runner."""

    def start(*arguments, **environment):
        folders = [f"--builds={tmp_path / 'builds'}", f"--results={tmp_path / 'results'}"]
        return subprocess.Popen(
            [sys.executable, "-m", "gpu.runner", *folders, *arguments],
            env={**os.environ, "PYTHONPATH": str(ROOT / "tests"), **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


def saved(tmp_path):
    """Return the saved results, by the test's short name."""
    rows = map(json.loads, (tmp_path / "results" / "results.jsonl").read_text().splitlines())
    return {row["test"].rpartition("::")[2].partition("[")[0]: row for row in rows}


@pytest.mark.slow
def test_the_smoke_test_comes_first_and_no_failure_spreads(start, tmp_path):
    runner = start("--rehearse", DRILLS, "tests/gpu/test_smoke.py", "-k", "not stray and not ptx")
    out = runner.communicate()[0]
    results = saved(tmp_path)
    assert {name: row["outcome"] for name, row in results.items()} == {
        "test_a_kernel": "passed",
        "test_a_launcher": "passed",
        "test_a_kernel_faults": "FAILED",
        "test_after_the_fault": "passed",
        "test_a_hang_with_the_gil_held": "FAILED",
        "test_a_crash": "FAILED",
        "test_a_skip": "not run",
        "test_after_all_that": "passed",
    }, out
    assert list(results)[:2] == ["test_a_kernel", "test_a_launcher"]
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in results["test_a_kernel_faults"]["reason"]
    assert "past its limit" in results["test_a_hang_with_the_gil_held"]["reason"]
    assert "died of SIGSEGV" in results["test_a_crash"]["reason"]
    assert "in test_a_crash" in (tmp_path / "results" / "log.txt").read_text()
    assert "4 passed, 3 failed, 1 not run" in out.splitlines()[-1]
    assert runner.returncode == 1


@pytest.mark.slow
def test_a_run_that_is_stopped_keeps_what_it_has(start, tmp_path):
    """The second test's build waits for a lock that is held here, so it never ends."""
    with builds.locked(tmp_path / "builds", "probes"):
        runner = start("--rehearse", f"{DRILLS}::test_after_all_that", "tests/gpu/test_launches.py::test_scalars")
        assert any("passed   drills.py" in line for line in runner.stdout)
        assert saved(tmp_path)["test_after_all_that"]["outcome"] == "passed"
        runner.send_signal(signal.SIGTERM)
        out = runner.communicate()[0]
    assert saved(tmp_path)["test_scalars"]["outcome"] == "not run"
    assert "1 passed, 0 failed, 4 not run" in out
    assert runner.returncode == 1


def test_no_gpu_is_no_success(start):
    runner = start(LD_LIBRARY_PATH=str(standin.build().parent), STANDIN_GPUS="")
    assert "nothing was run: no GPU: cuInit failed" in runner.communicate()[0]
    assert runner.returncode == 1


def test_a_build_is_kept_while_this_machine_can_use_it(tmp_path, monkeypatch):
    made = []
    source = tmp_path / "k.cu"
    source.write_text("first")
    monkeypatch.setattr(builds, "ROOT", tmp_path)
    monkeypatch.setitem(builds.BUILDS, "k", builds.Build(lambda folder, arch: made.append(arch), ["*.cu"]))

    def is_made(arch="sm_90", driver=99000):
        made.clear()
        builds.obtain(tmp_path / "builds", "k", arch, driver)
        return made == [arch]

    assert is_made()
    assert not is_made()
    source.write_text("second")
    assert is_made()
    assert is_made(driver=11000)
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.17"))
    assert is_made()
    assert not is_made()
    assert is_made("sm_80")
