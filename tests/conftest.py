import os

import pytest

import standin
from workspace import Workspace

# The tests start hundreds of interpreters, and no setting of the developer's may reach them,
# apart from the choice of compiler and of launch path.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in list(os.environ):
    ours = name.startswith("CUBINET_") and name not in ("CUBINET_NVCC", "CUBINET_CXX", "CUBINET_NATIVE")
    if ours or name.startswith(("NVCC_", "AWS_")) or name.lower().endswith("_proxy") or name == "CPATH":
        del os.environ[name]

collect_ignore = ["pytorch"]  # ./dev toolchains runs these, in environments that have PyTorch


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests that need a GPU, and no others")


def pytest_collection_modifyitems(config, items):
    """One process can hold only one driver: the real one or the stand-in."""
    if config.getoption("--gpu"):
        items[:] = [item for item in items if item.get_closest_marker("gpu")]
    else:
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU: run ./dev gpu"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"in CI only GPU tests may skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def session_store(tmp_path_factory):
    """For fixtures that outlive a test."""
    os.environ["CUBINET_CACHE"] = str(tmp_path_factory.mktemp("store"))


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBINET_CACHE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def ws(tmp_path):
    return Workspace(tmp_path / "project")


@pytest.fixture
def driver():
    """The stand-in, with one 9.0 GPU and no context."""
    loaded = standin.load()
    loaded.configure()
    return loaded
