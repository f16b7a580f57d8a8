"""The recipe's version stands for its output, in image keys and in `verify --rebuild`."""

import json
import zipfile
from pathlib import Path

import pytest
from blake3 import blake3

from cubinet.compiler import find_toolchain
from cubinet.compiler.job import RECIPE
from cubinet.store import LocalStore
from workspace import ROOT

# By version. Add a line when the output changes, and never edit one that has been released.
OUTPUTS = json.loads(Path(__file__).with_name("recipe_outputs.json").read_text())
PINNED_NVCC = "13.0.88"


@pytest.mark.parametrize("mode", ["release", "lineinfo", "debug"])
def test_the_output_changes_only_with_the_version(ws, mode):
    if find_toolchain(LocalStore()).version != PINNED_NVCC:
        pytest.skip(f"needs nvcc {PINNED_NVCC}")
    ws.cli("build", ROOT / "tests/frozen/project/kernels.yaml", "-o", "out.cubinet", "--mode", mode)
    with zipfile.ZipFile(ws.bundle) as bundle:
        images = sorted(name for name in bundle.namelist() if name.startswith("images/"))
    found = blake3(" ".join(images).encode()).hexdigest()[:16]
    assert found == OUTPUTS.get(RECIPE, {}).get(mode), "raise RECIPE, and record its outputs"
