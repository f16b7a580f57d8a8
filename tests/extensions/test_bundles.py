"""An extension from its manifest to a launch: in a bundle, in a wheel, and on a GPU that was not listed."""

import importlib
import sys
import zipfile
from pathlib import Path

import pytest
import torch

import cubinet
from workspace import Workspace

from . import support

HERE = Path(__file__).parent
FILES = {name: (HERE / name).read_text() for name in ("bridge_functions.h", "bridge_host.cpp", "bridge_device.cu")}
MANIFEST = "extensions:\n  shipped._C: {sources: [bridge_host.cpp, bridge_device.cu], archs: [%s]}\n"


def build(folder, archs):
    project = Workspace(folder, {**FILES, "kernels.yaml": MANIFEST % archs})
    project.env["CUBINET_CACHE"] = support.CACHE / "store"
    project.build()
    return project


def test_a_wheel_gives_the_module_by_its_import_name(tmp_path, driver, monkeypatch):
    project = build(tmp_path, "compute_80")
    wheel = project.json("wheel", project.bundle, "-o", "dist", "--name=shipped", "--version=1")["wheel"]
    zipfile.ZipFile(project / wheel).extractall(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    module = importlib.import_module("shipped._C")
    assert module is sys.modules["shipped"].open().extension("shipped._C")
    assert module.increment(torch.ones(2, device="cuda"), 0).tolist() == [2, 2]


def test_a_launch_with_no_image_is_an_error_with_the_reason(tmp_path, driver):
    module = build(tmp_path, "sm_80").open(jit="off").extension("shipped._C")
    x = torch.ones(2, device="cuda")
    assert module.allocate(x).is_cuda
    reason = r"bridge_device.cu for a 9.0 GPU:\n  sm_80 runs only on 8.x; JIT is"
    with pytest.raises(cubinet.KernelNotFound, match=reason):
        module.increment(x, 0)


def test_a_gpu_that_was_not_listed_gets_a_jit_and_then_the_store(tmp_path, driver):
    x = torch.ones(2, device="cuda")
    module = build(tmp_path / "first", "sm_80").open(jit="warn").extension("shipped._C")
    driver.execute(False)  # it cannot run machine code
    try:
        with pytest.warns(cubinet.JitWarning, match=r"compiling shipped._C:bridge_device.cu for sm_90"):
            module.increment(x, 0)
        build(tmp_path / "second", "sm_80").open(jit="off").extension("shipped._C").increment(x, 0)
    finally:
        driver.execute(True)
    assert len(driver.launches) == 2
