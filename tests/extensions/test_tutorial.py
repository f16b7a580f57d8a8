"""The tutorial "From setup.py to one wheel", as it is written."""

import importlib
import shutil

import pytest

from manual import blocks, follow
from workspace import ROOT

from .support import CACHE

pytest.importorskip("torch")

PAGE = "tutorials/extension.md"


def test_the_tutorial(ws, driver, monkeypatch):
    shutil.copytree(ROOT / "examples" / "extension", ws / "examples/extension")
    ws.env["CUBINET_CACHE"] = str(CACHE / "store")
    follow(PAGE, ws)
    [wheel] = (ws / "dist").iterdir()
    assert wheel.name.startswith("swiglu-0.1-py3-none-manylinux_2_24_")

    # Of the wheel's targets, this GPU takes only the PTX, which is what the stand-in can run.
    monkeypatch.syspath_prepend(ws / "site")
    importlib.invalidate_caches()
    names = {}
    for program in blocks(PAGE, "py"):
        exec(program, names)  # it compares its results with PyTorch's
    assert {launch.arch for launch in driver.launches} == {"compute_80"}
