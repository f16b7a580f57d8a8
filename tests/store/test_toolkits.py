"""Where nvcc and NVRTC are looked for, and in what order."""

import json
import shutil
import sys

import pytest

from cubinet.compiler.nvrtc.installs import installs
from cubinet.compiler.toolchain import NoCompiler, find_toolkits, toolkits
from cubinet.compiler.toolchain.discovery import find_nvcc

# The root of each toolkit, best first, and how it is found.
PLACES = {
    "site/nvidia/cu14": "this environment's toolkit wheels",
    "site/nvidia/cu13": "this environment's toolkit wheels",
    "site/nvidia/cuda_nvrtc": "this environment's CUDA 12 wheels",
    "home": "CUDA_HOME",
    "path": "CUDA_PATH",
    "programs": "PATH",
    "default": "the default install",
    "prefix": "this environment's prefix",
    "conda": "CONDA_PREFIX",
    "usr": "the system's libraries",
}


@pytest.fixture
def machine(ws, monkeypatch):
    """A machine that has an nvcc in every place."""
    for root in PLACES:
        ws.script(f"{root}/bin/nvcc", "")
    monkeypatch.delenv("CUBINET_NVCC", raising=False)
    for variable, folder in ("CUDA_HOME", "home"), ("CUDA_PATH", "path"), ("CONDA_PREFIX", "conda"):
        monkeypatch.setenv(variable, str(ws / folder))
    monkeypatch.setenv("PATH", str(ws / "programs/bin"))
    monkeypatch.setattr(sys, "prefix", str(ws / "prefix"))
    monkeypatch.setattr(toolkits, "package_folders", lambda: [str(ws / "site")])
    monkeypatch.setattr(toolkits, "DEFAULT_INSTALL", str(ws / "default"))
    monkeypatch.setattr(toolkits, "DISTRIBUTION", str(ws / "usr"))
    return ws


def test_nvcc_is_the_first_of_the_documented_places(machine):
    for root in "site/nvidia/cu14", "site/nvidia/cu13", "home", "path", "programs", "default":
        assert find_nvcc() == (str(machine / root / "bin/nvcc"), PLACES[root])
        shutil.rmtree(machine / root)
    with pytest.raises(NoCompiler, match="found no nvcc in this environment's wheels, CUDA_HOME, CUDA_PATH, PATH or"):
        find_nvcc()


def test_nvrtc_is_looked_for_in_every_place_and_says_how_it_was_found(machine):
    assert [toolkit.root for toolkit in find_toolkits()] == [str(machine / root) for root in PLACES]
    for toolkit in find_toolkits():
        folder = f"{toolkit.root}/{toolkit.library_dirs[-1]}"
        machine.write({f"{folder}/libnvrtc.so.13": "", f"{folder}/libnvrtc-builtins.so.13.0": ""})
    assert [install.found_by for install in installs()] == list(PLACES.values())


def test_a_script_can_find_toolkits_with_the_standard_library_alone(ws):
    code = f"""
import json, runpy
find_toolkits = runpy.run_path({toolkits.__file__!r})["find_toolkits"]
print(json.dumps({{toolkit.found_by: toolkit.root for toolkit in find_toolkits()}}))
"""
    roots = json.loads(ws.run("-I", "-S", "-c", code, env={"CUDA_HOME": "/opt/cuda"}).stdout)
    assert roots["CUDA_HOME"] == "/opt/cuda"
