"""The docs' examples run, their links lead somewhere, and they name the whole public surface."""

import importlib
import re

import numpy as np
import pytest

import cubinet
import standin
from launch.support import DeviceArray
from manual import blocks, follow
from test_frozen import surface
from workspace import ROOT, Workspace

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", ["../README.md", "manifests.md", "building.md", "runtime.md", "launchers.md", "arguments.md", "shipping.md"]
)
def test_examples_run(tmp_path, page):
    """Each page starts from the starter project. `console` blocks are the ones that cannot run here."""
    ws = Workspace(tmp_path / "project")
    (ws / "kernels.yaml").unlink()
    ws.env = {"LD_LIBRARY_PATH": str(standin.build().parent)}
    if page != "../README.md":
        ws.cli("init")
    if page == "runtime.md":
        ws.cli("build", "kernels.yaml", "-o", "build/kernels.cubinet")
    scripts, programs = follow(page, ws), blocks(page, "python")
    assert scripts or programs
    for program in programs:
        ws.python(program)


def test_the_tutorials_wheel_gives_numpys_results(ws, driver, monkeypatch):
    """tests/pytorch runs the tutorial's last step as it is written."""
    follow("porting.md", ws)
    monkeypatch.syspath_prepend(ws / "site")
    bundle = importlib.import_module("rms_kernels").open(jit="off")
    driver.execute(True)
    driver.create_context()
    for dtype, cols in ("f4", 100), ("f2", 1000):
        host = np.random.default_rng(0).normal(size=(3, cols)).astype(dtype)
        x, y = DeviceArray(driver, host), DeviceArray(driver, np.zeros_like(host))
        rms_norm = bundle.launcher("rms_norm", T=x.dtype)
        rms_norm(x, y, 3, cols, 1e-6)
        wanted = host / np.sqrt(np.mean(host.astype(float) ** 2, axis=1, keepdims=True) + 1e-6)
        np.testing.assert_allclose(y.get().reshape(host.shape), wanted, rtol=1e-3, atol=1e-6)
    assert [launch.block[0] for launch in driver.launches] == [32, 256]
    with pytest.raises(cubinet.LauncherError, match="at least one column"):
        rms_norm(x, y, 3, 0, 1e-6)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, anchor)


def test_every_public_name_is_in_the_docs():
    code = " ".join(span for page in PAGES for _, span in re.findall(r"(?s)(```|`)(.+?)\1", page.read_text()))
    words = {re.findall(r"[\w-]+", line.partition("(")[0])[-1] for line in surface()}
    long_forms = {"--output", "--jobs", "--keep-going"}
    assert sorted(word for word in words - long_forms if not re.search(rf"(?<![\w-]){word}(?![\w-])", code)) == []
