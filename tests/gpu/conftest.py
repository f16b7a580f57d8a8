import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import cubinet
import standin
from cubinet.compiler import find_compiler
from cubinet.formats import BundleReader
from cubinet.store import LocalStore
from workspace import ROOT

from .machine import CudaError, Machine
from .rig import RIGS

MACHINE = pytest.StashKey[Machine]()


def pytest_addoption(parser):
    """pytest knows these only when its command line names this folder."""
    parser.addoption("--rehearse", action="store_true", help="run on the stand-in, and compare results only from PTX")
    parser.addoption("--bundle", type=Path, help="test this demonstration bundle, not build/demo.cubinet")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and MACHINE in item.config.stash:
        gpu = item.config.stash[MACHINE]
        report.sections.append(("GPU", str(gpu)))
        if gpu.standin and gpu.standin.fault:
            report.sections.append(("The interpreter's last fault", gpu.standin.fault))
    return report


def pytest_terminal_summary(terminalreporter, config):
    gpu = config.stash.get(MACHINE, None)
    if gpu is None:
        return
    if gpu.standin:
        terminalreporter.line(
            f"Rehearsed on {gpu}: PTX was interpreted, and for machine code no results were compared."
        )
    else:
        terminalreporter.line(f"Ran on {gpu}.")


@pytest.fixture(scope="session", autouse=True)
def gpu(pytestconfig):
    controls = None
    if pytestconfig.getoption("--rehearse"):
        controls = standin.load()
        controls.execute(True, skip_machine_code=True)
        os.environ["LD_LIBRARY_PATH"] = str(standin.build().parent)  # for the examples
    try:
        machine = Machine(controls)
    except (OSError, CudaError) as error:
        pytest.skip(f"no GPU: {error}")
    if not controls and hasattr(machine.library, "standin_configure"):
        pytest.skip("no GPU: libcuda.so.1 is the stand-in, which needs --rehearse")
    pytestconfig.stash[MACHINE] = machine
    return machine


@pytest.fixture(params=RIGS)
def rig(request, gpu):
    rig = RIGS[request.param](gpu)
    rig.create()
    yield rig
    rig.destroy()


def cli(*arguments):
    """Run a cubinet command, which must succeed, and return what it printed."""
    done = subprocess.run([sys.executable, "-m", "cubinet_build", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def listing(*arguments):
    """Run a cubinet command with --json, and return its parsed output."""
    return json.loads(cli(*arguments, "--json"))


def listed_keys(*arguments):
    """Return the keys of the variants that a command lists."""
    return {variant["key"] for variant in listing(*arguments)}


def only_ptx(gpu, bundle, folder):
    """Return the path of a copy of the bundle without its machine code, which is written in `folder`."""
    ptx_targets = set()
    for _, placements in BundleReader(str(bundle), bundle.name).variants():
        ptx_targets |= {(placement.arch, placement.least_driver) for placement in placements if placement.arch.ptx}
    [(arch, driver)] = ptx_targets
    if driver > gpu.version:
        pytest.skip(f"the PTX in {bundle.name} is from a toolkit newer than {gpu}")
    cli("wheel", bundle, "--name", "ptx", "--version", "1", "--arch", arch, "-o", folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        [member] = [name for name in wheel.namelist() if name.endswith(".cubinet")]
        return Path(wheel.extract(member, folder))


def require_compiler(name):
    """Return the compiler that a miss would use. Skip the test unless it is `name`, "nvcc" or "nvrtc"."""
    try:
        compiler = find_compiler(LocalStore())
    except cubinet.ToolchainError as error:
        pytest.skip(f"needs {name}: {error}")
    if compiler.kind != name:
        pytest.skip(f"needs {name}, and found only {compiler}")
    return compiler


@pytest.fixture(scope="session")
def demo(pytestconfig, gpu):
    """The demonstration bundle's path. It is built only if it is missing or older sources made it."""
    chosen = pytestconfig.getoption("--bundle")
    if chosen:
        return chosen.resolve()
    path = ROOT / "build" / "demo.cubinet"
    manifests = sorted(ROOT.glob("manifests/*.yaml"))
    if not path.exists() or listed_keys("list", path) != listed_keys("plan", *manifests):
        cli("build", *manifests, "-o", path)
    return path


@pytest.fixture(scope="session")
def demo_variants(demo):
    return listing("list", demo)


@pytest.fixture(scope="session")
def demo_ptx(gpu, demo, tmp_path_factory):
    return only_ptx(gpu, demo, tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="session")
def probes(gpu, tmp_path_factory):
    """The path of a bundle of probes.cu, built for this GPU."""
    require_compiler("nvcc")
    path = tmp_path_factory.mktemp("probes") / "probes.cubinet"
    cli("build", Path(__file__).with_name("probes.yaml"), "--arch", f"{gpu.arch}+PTX", "-o", path)
    return path


@pytest.fixture(scope="session")
def probes_ptx(gpu, probes, tmp_path_factory):
    return only_ptx(gpu, probes, tmp_path_factory.mktemp("probes"))
