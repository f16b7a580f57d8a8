"""Compiles on a real Dask scheduler and workers, on loopback."""

import contextlib
import os
import re
import signal
import sys

import pytest
from distributed import Client

from servers import free_ports, running
from workspace import MANIFEST, SCALE, SCONSTRUCT, Workspace, copy_toolkit, real_nvcc, wait_until

DASK = sys.executable, "-m", "dask"
BUILD = "-m", "cubinet_build", "build", "kernels.yaml", "-o", "out.cubinet", "--dask"


class Cluster:
    """Every nvcc is the same wrapper, which notes the worker that runs it, and waits while `hold` exists."""

    def __init__(self, folder, stack):
        self.home = Workspace(folder)
        self._stack = stack
        port, dashboard_port = free_ports(2)
        self.address = f"tcp://127.0.0.1:{port}"
        self.home.wrap_nvcc(f"echo ${{HOME##*/}} >> {folder}/ran; while [ -e {folder}/hold ]; do sleep 0.05; done")
        command = [*DASK, "scheduler", "--host", "127.0.0.1", "--port", port, "--no-dashboard"]
        command += ["--dashboard-address", f"127.0.0.1:{dashboard_port}"]
        self.scheduler = stack.enter_context(running(command, folder, port))

    def worker(self, name, **env):
        """Start a worker with a home, a store and a temporary folder of its own, and return its process."""
        folder = self.home / name
        folder.mkdir()
        command = [*DASK, "worker", self.address, "--name", name, "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        env = {**self.home.env, "HOME": str(folder), "TMPDIR": str(folder), "CUBINET_CACHE": str(folder), **env}
        process = self._stack.enter_context(running(command, folder, **env))
        wait_until(lambda: "Registered to" in (folder / "server.log").read_text())
        return process

    def ran(self):
        """Return the name of the worker, or `client`, for each compile that has started."""
        log = self.home / "ran"
        return log.read_text().split() if log.exists() else []

    def task_keys(self):
        """Return the key of every task that the scheduler has had."""

        def read_log(dask_scheduler):
            return {str(transition[0]) for transition in dask_scheduler.transition_log}

        with Client(self.address, set_as_default=False) as client:
            return client.run_on_scheduler(read_log)


@pytest.fixture
def cluster(tmp_path, ws):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path / "cluster", stack)
        ws.env |= {**cluster.home.env, "HOME": "/client"}
        yield cluster


def test_the_bundle_equals_the_local_one_even_if_a_worker_is_killed(ws, cluster, tmp_path):
    ws.write(
        {
            "k.cu": '#include "inc/k.h"',
            "inc/k.h": SCALE,
            "kernels.yaml": MANIFEST.replace("sm_80", "8.0+PTX") + "    shard: 1",
        }
    )
    workers = {name: cluster.worker(name) for name in ("one", "two")}
    cluster.home.write({"hold": ""})
    build = ws.start("-m", "cubinet_build", "build", "kernels.yaml", "-o", "farm.cubinet", "--dask", cluster.address)
    wait_until(lambda: cluster.ran() or build.poll() is not None)
    os.killpg(workers[cluster.ran()[0]].pid, signal.SIGKILL)
    (cluster.home / "hold").unlink()
    out, err = build.communicate(timeout=300)
    assert "8 images compiled" in out, err
    assert len(cluster.ran()) == 5
    assert "client" not in cluster.ran()
    assert sorted(key.split("-")[1] for key in cluster.task_keys()) == ["compile"] * 4 + ["snapshot"]
    ws.build(env={"CUBINET_CACHE": tmp_path / "local"})
    assert (ws / "farm.cubinet").read_bytes() == ws.bundle.read_bytes()

    ws.write({"inc/k.h": "\noops", "SConstruct": SCONSTRUCT.replace('.yaml"', f'.yaml", dask="{cluster.address}"')})
    assert "inc/k.h(2): error" in ws.scons(status=2).stderr
    assert cluster.ran()[-1] != "client"


@pytest.mark.slow
def test_a_worker_builds_launchers_and_links(ws, cluster, tmp_path):
    source = "__device__ int one();\n__global__ void k(int* x) { *x = one(); }\nvoid run(int* x) { k<<<1, 1>>>(x); }"
    manifest = "archs: 80\nlaunchers: {run: {source: k.cu, link: one.cu}}"
    ws.write({"k.cu": source, "one.cu": "__device__ int one() { return 1; }", "kernels.yaml": manifest})
    cluster.worker("one")
    ws.cli("build", "kernels.yaml", "-o", "farm.cubinet", "--dask", cluster.address)
    assert set(cluster.ran()) == {"one"}
    ws.build(env={"CUBINET_CACHE": tmp_path / "local"})
    assert (ws / "farm.cubinet").read_bytes() == ws.bundle.read_bytes()


@pytest.mark.slow
def test_a_worker_with_another_cubinet_or_toolchain_is_refused_by_name(ws, cluster):
    ws.write({"kernels.yaml": MANIFEST + "    shard: 1"})
    cluster.worker("odd-one", CUBINET_CXX=ws.script("other/g++", 'exec g++-does-not-exist "$@" 2>/dev/null'))
    message = ws.failure("--dask", cluster.address)
    assert "no Dask worker has this build's nvcc" in message
    assert "refused the worker odd-one (tcp://127.0.0.1:" in message
    cluster.worker("other-nvcc", CUBINET_NVCC="")
    ws.write({"broken/cubinet.py": "raise ImportError('not here')"})
    cluster.worker("bare", PYTHONPATH=str(ws / "broken"))
    assert "refused the worker bare" in ws.failure("--dask", cluster.address)
    ws.write({"older/sitecustomize.py": "from cubinet.compiler import worker; worker.RECIPE = '0'"})
    cluster.worker("older", PYTHONPATH=str(ws / "older"))
    cluster.worker("good")
    ws.edit("kernels.yaml", "[1, 2]", "[1, 2, 3]")
    result = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", "--dask", cluster.address)
    assert "differs in: host compiler or nvcc wrapper" in result.stderr
    assert re.search("refused the worker older .*differs in: cubinet recipe", result.stderr)
    assert cluster.ran() == ["good"] * 6


def test_a_worker_is_refused_only_for_a_header_that_the_compile_read(ws, cluster, tmp_path):
    toolkit = copy_toolkit(tmp_path / "toolkit")
    (toolkit / "include/cuda_fp16.h").write_text("// another version")
    cluster.worker("other", CUBINET_NVCC=str(toolkit / "bin/nvcc"))
    ws.env["CUBINET_NVCC"] = real_nvcc()
    assert ws.build("--dask", cluster.address)["compiled"] == 1
    ws.write({"k.cu": "#include <cuda_fp16.h>\n" + SCALE})
    assert "include/cuda_fp16.h differs" in ws.failure("--dask", cluster.address)


def test_a_workers_own_fault_is_tried_elsewhere_and_a_lost_scheduler_is_named(ws, cluster):
    cluster.home.edit("bin/nvcc", "; while", f"; mkdir {cluster.home / 'once'} 2>/dev/null && kill -9 $$; while")
    workers = [cluster.worker(name) for name in ("one", "two")]
    assert ws.build("--dask", cluster.address)["compiled"] == 1
    assert sorted(cluster.ran()) == ["one", "two"]
    for worker in workers:
        os.killpg(worker.pid, signal.SIGKILL)
    build = ws.start(
        "-m", "cubinet_build", "build", "kernels.yaml", "-o", "x.cubinet", "--arch=90", "--dask", cluster.address
    )
    assert any("has no workers; waiting for some" in line for line in build.stderr)
    os.killpg(cluster.scheduler.pid, signal.SIGKILL)
    assert "lost the Dask scheduler" in build.communicate(timeout=120)[1]
    assert build.returncode == 1


def test_a_build_that_ends_takes_its_running_compiles_with_it(ws, cluster):
    ws.write({"kernels.yaml": MANIFEST + "    shard: 1"})
    cluster.worker("one")
    cluster.home.write({"hold": ""})
    for times, number in enumerate([signal.SIGINT, signal.SIGKILL], 1):
        build = ws.start(*BUILD, cluster.address, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        wait_until(lambda: len(cluster.ran()) == times)  # noqa: B023
        build.send_signal(number)
        assert "Traceback" not in build.communicate(timeout=60)[1]
        wait_until(lambda: not list((cluster.home / "one").glob("cubinet-work-*")), 20)
    assert cluster.ran() == ["one"] * 2


@pytest.mark.slow
def test_a_refused_worker_draws_no_jobs_and_a_late_one_still_does(ws, cluster):
    ws.write({"kernels.yaml": MANIFEST.replace("[1, 2]", "[1, 2, 3, 4]") + "    shard: 1"})
    cluster.worker("odd", CUBINET_NVCC="")
    cluster.worker("good")
    cluster.home.write({"hold": ""})
    build = ws.start(*BUILD, cluster.address)
    wait_until(cluster.ran)
    cluster.worker("late")
    wait_until(lambda: "late" in cluster.ran())
    (cluster.home / "hold").unlink()
    out, err = build.communicate(timeout=300)
    assert "8 images compiled" in out, err
    assert err.count("refused the worker odd") == 1, err
    assert len([key for key in cluster.task_keys() if "compile" in key]) == len(cluster.ran()) == 8


@pytest.mark.slow
def test_a_worker_that_is_refused_for_a_header_draws_no_more_jobs(ws, cluster, tmp_path):
    toolkit = copy_toolkit(tmp_path / "toolkit")
    with open(toolkit / "include/cuda_runtime.h", "a") as header:
        header.write("// another version\n")
    ws.write({"kernels.yaml": MANIFEST.replace("[1, 2]", str(list(range(1, 16)))) + "    shard: 1"})
    ws.env["CUBINET_NVCC"] = real_nvcc()
    cluster.worker("other", CUBINET_NVCC=str(toolkit / "bin/nvcc"))
    cluster.worker("good", CUBINET_NVCC=real_nvcc())
    assert "cuda_runtime.h differs" in ws.run(*BUILD, cluster.address).stderr
    with Client(cluster.address, set_as_default=False) as client:
        ran = client.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count))
    # It goes on until the build reads its first reply, which is after a job or a few. Its share of all 30 would be 15.
    assert dict(ran.values())["other"] <= 9


def test_a_scheduler_that_is_not_there(ws):
    code = "from cubinet_build import _cli; from cubinet_build._engine import farm\n"
    code += "farm.CONNECT_SECONDS = 0.2; raise SystemExit(_cli.main())"
    arguments = "build", "kernels.yaml", "-o", "out.cubinet", "--dask", f"tcp://127.0.0.1:{free_ports(1)[0]}"
    assert "cannot reach the Dask scheduler" in ws.run("-c", code, *arguments, status=1).stderr
    assert "name no certificates" in ws.failure("--dask", arguments[-1].replace("tcp", "tls"))


@pytest.mark.slow
def test_a_failure_ends_the_wait_for_other_jobs_unless_the_build_keeps_going(ws, cluster):
    source = 'template <int N> __global__ void k() { static_assert(N != 2 && N != 3, "no"); }'
    manifest = "archs: [75, 80, 86, 87, 89, 90]\nkernels: {k: {source: k.cu, template: {N: [1, 2, 3]}}}"
    ws.write({"k.cu": source, "kernels.yaml": manifest})
    cluster.worker("one")
    for options in [], ["-k"]:
        message = ws.failure("--dask", cluster.address, *options)
        assert re.findall(r"cannot compile (\S+) for", message) == ["k(N=2)", "k(N=3)"]
        assert message.count("static assertion failed") == 1
        assert "interrupted" not in message
        assert options or len(cluster.ran()) < 6
    assert message.count(": failed in") == 6


def test_an_extensions_sources_are_compiled_on_the_farm_and_linked_here(cluster, ws):
    cluster.worker("first")
    ws.write({"kernels.yaml": "archs: [sm_80]\nextensions: {m: {sources: [k.cu, h.cpp]}}", "h.cpp": "int h;\n"})
    assert ws.build("--dask", cluster.address)["compiled"] == 2
    assert set(cluster.ran()) == {"first"}
    assert ws.json("verify", ws.bundle, "--rebuild")["rebuilt"]
