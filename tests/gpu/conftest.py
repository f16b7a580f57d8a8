import functools
import os
import shutil
import zipfile
from pathlib import Path

import pytest

import cubinet
from cubinet.compiler import find_compiler
from cubinet.formats import BundleReader
from cubinet.store import LocalStore

from . import builds
from .machine import Machine, NoGpu, find_machine
from .rig import RIGS

MACHINE = pytest.StashKey[Machine]()

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of a GPU that other processes share
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or each process starts one more for each core


def pytest_addoption(parser):
    """pytest knows these only when its command line names this folder."""
    parser.addoption("--rehearse", action="store_true", help="run on the stand-in, and compare results only from PTX")
    parser.addoption("--builds", type=Path, default=builds.FOLDER, help="keep what the tests need built here")
    parser.addoption("--bundle", type=Path, help="test this demonstration bundle, and build none")


def pytest_configure(config):
    config.addinivalue_line("markers", "time_limit(seconds): how long the GPU suite's runner lets a test take")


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
    if MACHINE in config.stash:
        terminalreporter.line(f"Ran on {config.stash[MACHINE].description}.")


@pytest.fixture(scope="session", autouse=True)
def gpu(pytestconfig):
    try:
        pytestconfig.stash[MACHINE] = find_machine(pytestconfig.getoption("--rehearse"))
    except NoGpu as reason:
        pytest.skip(str(reason))
    return pytestconfig.stash[MACHINE]


@pytest.fixture(params=["libcuda", "pycuda"])
def rig(request, gpu):
    rig = RIGS[request.param](gpu)
    rig.create()
    yield rig
    try:
        gpu.call("cuCtxSynchronize")  # so that a fault is laid to the test that caused it
    finally:
        rig.destroy()


@pytest.fixture(scope="session")
def _torch(gpu):
    torch = pytest.importorskip("torch", minversion="2.6", reason="needs PyTorch 2.6 or later")
    if not torch.cuda.is_available():
        pytest.skip(f"PyTorch {torch.__version__} cannot use {gpu}")
    if gpu.standin:
        from . import rehearsal

        rehearsal.install(gpu)
    return torch


@pytest.fixture
def torch(_torch):
    yield _torch
    _torch.cuda.synchronize()


@pytest.fixture
def compile_whole(gpu, torch):
    """`torch.compile` with no breaks. A rehearsal does without Inductor, whose kernels the stand-in cannot run."""
    torch.compiler.reset()

    def compile_whole(function, mode="default", **keywords):
        if not gpu.standin:
            return torch.compile(function, fullgraph=True, mode=mode, **keywords)
        if mode != "default":
            pytest.skip(f"Inductor, and so the mode {mode}, does not run on the stand-in")
        return torch.compile(function, fullgraph=True, backend="aot_eager", **keywords)

    return compile_whole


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
def only_ptx(gpu, tmp_path_factory):
    """Gives the path of a copy of a bundle without its machine code."""

    @functools.cache
    def only_ptx(bundle):
        ptx_targets = set()
        for _, placements in BundleReader(str(bundle), bundle.name).variants():
            ptx_targets |= {(placement.arch, placement.least_driver) for placement in placements if placement.arch.ptx}
        [arch] = {arch for arch, _ in ptx_targets}
        if max(driver for _, driver in ptx_targets) > gpu.version:
            pytest.skip(f"the PTX in {bundle} needs a newer driver than {gpu}")
        folder = tmp_path_factory.mktemp("ptx")
        builds.cli("wheel", bundle, "--name", "ptx", "--version", "1", "--arch", arch, "-o", folder)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            [member] = [name for name in wheel.namelist() if name.endswith(".cubinet")]
            return Path(wheel.extract(member, folder))

    return only_ptx


@pytest.fixture(scope="session")
def runnable(gpu, only_ptx):
    """Gives the path of a bundle whose kernels compute: the bundle itself, or in a rehearsal its PTX."""
    return lambda bundle: only_ptx(bundle) if gpu.standin else bundle


@pytest.fixture
def host_code(hosts, runnable, tmp_path):
    """The bundle of hosts.yaml. It is a copy, and so has variables of its own."""
    return cubinet.open(shutil.copy(runnable(hosts), tmp_path), jit="off")


@pytest.fixture(scope="session")
def obtain(pytestconfig, gpu):
    """Gives the folder of a build. Under the runner that is there already, since each has a fixture of its name."""

    def obtain(name):
        try:
            return builds.obtain(pytestconfig.getoption("--builds").resolve(), name, gpu.arch, gpu.version)
        except builds.CannotBuild as reason:
            pytest.skip(str(reason))

    return obtain


def _build_fixture(name, file=builds.BUNDLE):
    """Return a fixture that gives the path of a file in a build."""
    return pytest.fixture(lambda obtain: obtain(name) / file, scope="session", name=name)


smoke = _build_fixture("smoke")
probes = _build_fixture("probes")
hosts = _build_fixture("hosts")
calls = _build_fixture("calls")
cub_sum = _build_fixture("cub_sum")
ampere_gemm = _build_fixture("ampere_gemm")
hopper_gemm = _build_fixture("hopper_gemm")
swiglu_wheel = _build_fixture("swiglu_wheel", "site")
ops_by_cubinet = _build_fixture("ops_by_cubinet")
ops_by_pytorch = _build_fixture("ops_by_pytorch", "by_pytorch.so")


@pytest.fixture(scope="session")
def demo(pytestconfig, obtain):
    """The demonstration bundle's path."""
    chosen = pytestconfig.getoption("--bundle")
    return chosen.resolve() if chosen else obtain("demo") / builds.BUNDLE
