"""The demonstration kernels give NumPy's results, when their PTX runs on the stand-in's interpreter."""

import numpy as np
import pytest
import yaml

import cubinet
import cubinet_build
from gpu.machine import Machine
from gpu.references import BINARY, CHECKS, WEIGHTS
from gpu.rig import LibCudaRig
from workspace import ROOT, Workspace

MANIFESTS = sorted(ROOT.glob("manifests/*.yaml"))


def covering(variants):
    """Return a few of one entry's variants, among which each value of each parameter appears."""
    chosen = []
    missing = {pair for params in variants for pair in params.items()}
    while missing:
        chosen.append(max(variants, key=lambda params: len(missing & params.items())))
        missing -= chosen[-1].items()
    return chosen


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The path of a bundle with only PTX, and the parameters of its variants by entry."""
    ws = Workspace(tmp_path_factory.mktemp("results"))
    listed = ws.json("plan", *MANIFESTS)
    kernels = {}
    variants = {}
    for manifest in MANIFESTS:
        for name, entry in yaml.safe_load(manifest.read_text())["kernels"].items():
            variants[name] = covering([item["params"] for item in listed if item["name"] == name])
            kernels[name] = {key: entry[key] for key in ("function", "globals", "constants") if key in entry}
            kernels[name]["source"] = str((manifest.parent / entry["source"]).resolve())
            kernels[name] |= {key: list(entry[key]) for key in ("template", "defines") if key in entry}
            kernels[name]["variants"] = variants[name]
    manifest = {"version": 1, "archs": ["compute_80"], "options": ["-std=c++17"], "kernels": kernels}
    ws.write({"kernels.yaml": yaml.safe_dump(manifest)})
    return cubinet_build.build(ws / "kernels.yaml", ws.bundle, jobs=1), variants


@pytest.fixture
def rig(driver):
    driver.execute(True)
    rig = LibCudaRig(Machine(driver))
    rig.create()
    yield rig
    driver.configure()


@pytest.fixture
def bundle(demo):
    bundle = cubinet.open(demo[0], jit="off", driver="libcuda")
    bundle.set_global("table", WEIGHTS)
    return bundle


@pytest.mark.parametrize("entry", CHECKS)
def test_results_equal_numpys(rig, demo, bundle, entry):
    assert demo[1][entry]
    for params in demo[1][entry]:
        CHECKS[entry](rig, bundle.kernel(entry, **params), np.random.default_rng(0))


def test_a_wrong_result_would_fail(rig, demo, bundle, monkeypatch):
    params = next(params for params in demo[1]["binary"] if params["OP"] == "demo::Sub")
    monkeypatch.setitem(BINARY, "Sub", np.add)
    with pytest.raises(AssertionError, match="values are wrong"):
        CHECKS["binary"](rig, bundle.kernel("binary", **params), np.random.default_rng(0))
