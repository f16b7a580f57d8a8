"""The demonstration library's results: prebuilt, from PTX, and compiled on the spot."""

import numpy as np
import pytest

import cubinet

from .builds import listing
from .conftest import require_compiler
from .machine import CudaError, describe, last_loaded
from .references import CHECKS, WEIGHTS

pytestmark = [pytest.mark.gpu, pytest.mark.time_limit(120)]

UNLISTED = {
    "block_sum": {"T": "__nv_bfloat16", "BLOCK": 96, "UNROLL": 3},
    "stencil": {"T": "double", "RADIUS": 2, "EDGE": "demo::Edge::mirror"},
    "transpose": {"T": "__half", "TILE": 8, "BLOCK_Y": 2},
    "wmma_gemm": {"T": "float", "BM": 32, "BN": 96, "BK": 16, "TRANS_B": True},
}
NEEDED_HEADERS = {"block_sum": "cccl", "wmma_gemm": "crt"}  # which PyTorch's wheels leave out


@pytest.fixture(scope="module")
def demo_variants(demo):
    return listing("list", demo)


def open_demo(path, rig, jit):
    bundle = cubinet.open(path, jit=jit, driver=rig.driver)
    bundle.set_global("table", WEIGHTS)
    return bundle


def check(rig, kernel, origin):
    CHECKS[kernel.name](rig, kernel, np.random.default_rng(0))
    # A right result must not hide that the driver refused the best image, and took the next.
    best = kernel.image(rig.gpu.arch)
    image = last_loaded(kernel).image
    assert (image.arch, image.origin) == (best.arch, origin), f"{describe(kernel)}: wanted {best.arch} from {origin}"


def check_all(rig, path, variants, entry):
    """Check every variant of an entry, and report all that fail together. Return the architectures that ran."""
    __tracebackhide__ = True
    bundle = open_demo(path, rig, "off")
    kernels = [bundle.by_key(item["key"]) for item in variants if item["name"] == entry]
    assert kernels, f"{path} has no {entry}"
    problems = []
    for kernel in kernels:
        try:
            check(rig, kernel, "bundle")
        except (AssertionError, cubinet.Error, CudaError) as error:
            text = str(error).partition("\nassert")[0]  # without pytest's own account of the assertion
            label = describe(kernel)
            problems.append(text if text.startswith(label) else f"{label}: {text}")
            if isinstance(error, CudaError):
                problems[-1] += "; that spoils the context, so the rest did not run"
                break
    if problems:
        heading = f"{len(problems)} of {len(kernels)} variants failed on {rig.gpu}:"
        pytest.fail("\n  ".join([heading, *problems]), pytrace=False)
    return {last_loaded(kernel).image.arch for kernel in kernels}


@pytest.mark.parametrize("entry", CHECKS)
def test_prebuilt(rig, demo, demo_variants, entry):
    assert len(check_all(rig, demo, demo_variants, entry)) == 1


@pytest.mark.parametrize("entry", CHECKS)
def test_from_ptx(rig, demo, only_ptx, demo_variants, entry):
    variants = [item for item in demo_variants if item["name"] == entry]
    if rig.gpu.standin:  # whose interpreter would take many minutes for them all
        variants = variants[:1]
    [arch] = check_all(rig, only_ptx(demo), variants, entry)
    assert arch.startswith("compute_")


@pytest.mark.parametrize("entry", UNLISTED)
@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_compiled_and_then_stored(rig, demo, compiler, entry, monkeypatch):
    if compiler == "nvrtc":
        monkeypatch.setenv("CUBINET_NVCC", "none")
    installed = require_compiler(compiler)
    needed = NEEDED_HEADERS.get(entry)
    if compiler == "nvrtc" and needed in installed.lacking:
        pytest.skip(f"needs the toolkit's {needed} headers")
    for jit, origin in ("on", "jit"), ("off", "store"):
        kernel = open_demo(demo, rig, jit).kernel(entry, **UNLISTED[entry])
        check(rig, kernel, origin)
        assert last_loaded(kernel).image.arch.removesuffix("a") == rig.gpu.arch


def test_the_whole_bundle_preloads(rig, demo, demo_variants):
    bundle = open_demo(demo, rig, "off")
    bundle.preload()
    assert {last_loaded(bundle.by_key(item["key"])).image.origin for item in demo_variants} == {"bundle"}
