"""What all the tests share: a clean environment, a store for each test, and the compiler's recordings."""

import os
import shutil
import tempfile

import pytest

import replay
import schedule
import standin
from workspace import Workspace

# These run in an environment that has PyTorch, which tools/toolchains.py makes.
collect_ignore = ["pytorch", "extensions"]

# The developer may choose the compilers and the launch path. No other setting of theirs may reach the tests.
KEPT_SETTINGS = {"CUBINET_NVCC", "CUBINET_CXX", "CUBINET_NATIVE"}


def clean_environment():
    """Remove the variables that would change what cubinet does, here and in the processes that the tests start."""
    for name in list(os.environ):
        is_setting = name.startswith(("CUBINET_", "NVCC_", "AWS_")) or name == "CPATH"
        is_proxy = name.lower().endswith("_proxy")
        if (is_setting or is_proxy) and name not in KEPT_SETTINGS:
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # else each new interpreter compiles all that it imports
    os.environ.pop(replay.TEST_VARIABLE, None)  # a test may run pytest


clean_environment()
replay.install()


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests that need a GPU, and no others")


@pytest.hookimpl(tryfirst=True)  # ahead of -m, which reads the marks
def pytest_collection_modifyitems(config, items):
    for item in items:
        if schedule.is_slow(item):
            item.add_marker(pytest.mark.slow)
    choose_driver(config, items)
    if hasattr(config, "workerinput"):  # under pytest-xdist
        items.sort(key=schedule.start_rank)


def choose_driver(config, items):
    """Run either the GPU tests or the others. One process can hold only one driver: the real one or the stand-in."""
    gpu_tests = [item for item in items if item.get_closest_marker("gpu")]
    if config.getoption("--gpu"):
        items[:] = gpu_tests
        return
    for item in gpu_tests:
        item.add_marker(pytest.mark.skip(reason="needs a GPU: run ./dev gpu"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Turn a skip into a failure in CI, unless the test needs a GPU."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"in CI only GPU tests may skip: {report.longrepr}"
    return report


def pytest_sessionfinish(session):
    """Delete the recordings, which are large. pytest would keep them with the last runs' folders."""
    if not hasattr(session.config, "workerinput"):
        shutil.rmtree(session.config._tmp_path_factory.getbasetemp() / replay.RECORDINGS, ignore_errors=True)


@pytest.fixture(scope="session")
def recordings(request, tmp_path_factory):
    """The folder of this run's recordings of the compiler, which all its workers share."""
    run_folder = tmp_path_factory.getbasetemp()
    if hasattr(request.config, "workerinput"):
        run_folder = run_folder.parent
    folder = run_folder / replay.RECORDINGS
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def shared_compiles(recordings, monkeypatch):
    """Let this test play back what the compiler did for others. replay.py has the rules."""
    monkeypatch.setenv(replay.TEST_VARIABLE, tempfile.mkdtemp(prefix="test-", dir=recordings))


@pytest.fixture(scope="session", autouse=True)
def session_store(tmp_path_factory, recordings):
    """A store for the fixtures that outlive a test."""
    os.environ["CUBINET_CACHE"] = str(tmp_path_factory.mktemp("store"))
    os.environ[replay.RUNTIME_VARIABLE] = str(recordings / "runtime")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """The folder of this test's own store, which does not exist yet."""
    monkeypatch.setenv("CUBINET_CACHE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def ws(tmp_path):
    """A new project with one small kernel."""
    return Workspace(tmp_path / "project")


@pytest.fixture
def driver():
    """The stand-in, with one 9.0 GPU and no context."""
    loaded = standin.load()
    loaded.configure()
    return loaded
