"""The examples and the GPU suite, as far as they go without a GPU."""

import re
import struct

import numpy as np
import pytest
import yaml

import standin
from gpu.formats import decode, encode
from gpu.machine import difference
from gpu.references import CHECKS
from workspace import ROOT, Workspace

# One variant of each demonstration entry. The PyCUDA example needs this row_reduce.
SAMPLE = {
    "axpy": {"T": "float"},
    "unary": {"T": "__half", "OP": "demo::Gelu"},
    "binary": {"T": "__nv_bfloat16", "OP": "demo::Gated<demo::Silu>"},
    "cast": {"FROM": "float", "TO": "__nv_bfloat16"},
    "block_sum": {"T": "float", "BLOCK": 256},
    "row_reduce": {"T": "float", "OP": "demo::Add", "BLOCK": 256},
    "row_scan": {"T": "__half", "OP": "demo::Max", "BLOCK": 64, "EXCLUSIVE": True},
    "transpose": {"T": "__nv_bfloat16", "TILE": 32, "BLOCK_Y": 8},
    "stencil": {"T": "float", "RADIUS": 3, "EDGE": "demo::Edge::mirror"},
    "wmma_gemm": {"T": "__half", "BM": 128, "BN": 128, "BK": 32, "TRANS_B": True},
}
SUITE = ("-m", "pytest", ROOT / "tests" / "gpu", "--gpu", "-q", "-p", "no:cacheprovider")


def demo_entries():
    """Return the entries of all the demonstration library's manifests, by name."""
    entries = {}
    for path in ROOT.glob("manifests/*.yaml"):
        entries |= yaml.safe_load(path.read_text())["kernels"]
    return entries


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A workspace on the stand-in, whose bundle has SAMPLE. One source includes all, so it takes one compile."""
    entries = demo_entries()
    kernels = {}
    for name, template in SAMPLE.items():
        kept = {key: entries[name][key] for key in ("function", "globals", "constants") if key in entries[name]}
        kernels[name] = {"source": "k.cu", "template": template, **kept}
    manifest = {
        "version": 1,
        "archs": ["sm_90", "compute_90"],
        "include_dirs": [str(ROOT / "kernels")],
        "options": ["-std=c++17"],
        "defines": {"UNROLL": 4},
        "kernels": kernels,
    }
    source = "".join(f'#include "{path.name}"\n' for path in sorted(ROOT.glob("kernels/*.cuh")))
    files = {"k.cu": source, "kernels.yaml": yaml.safe_dump(manifest, sort_keys=False)}
    ws = Workspace(tmp_path_factory.mktemp("sample"), files)
    ws.build()
    ws.env["LD_LIBRARY_PATH"] = standin.build().parent
    return ws


def test_the_pycuda_example_launches_its_kernel(sample):
    """No kernel runs, so the example's check of the result has to fail."""
    code = f"""
        import runpy, sys
        sys.path.append({str(ROOT / "tests")!r})
        import standin
        driver = standin.load()
        sys.argv[1:] = ["out.cubinet"]
        try:
            runpy.run_path({str(ROOT / "examples" / "with_pycuda.py")!r})
        except AssertionError:
            [launch] = driver.launches
            x, sums, cols = (int.from_bytes(arg, "little") for arg in launch.args)
            print(launch.symbol, launch.arch, launch.grid, launch.block, cols)
            print(driver.read(x, 300 * 1000 * 4)[:4].hex(), len(driver.read(sums, 300 * 4)))
    """
    symbol = sample.open().kernel("row_reduce").image("sm_90").symbol
    first = struct.pack("<f", np.random.default_rng(0).random(dtype=np.float32)).hex()
    assert sample.python(code).stdout.splitlines() == [f"{symbol} sm_90 (300, 1, 1) (256, 1, 1) 1000", f"{first} 1200"]


@pytest.mark.slow
def test_the_gpu_suite_rehearses_on_the_stand_in(sample, tmp_path):
    """It leaves out PyTorch, and the tests that cost most. `./dev gpu --rehearse` runs them all."""
    left_out = [
        "test_pytorch or extension or test_builders or (test_arrays and not (example and pycuda))",
        "ampere or hopper or cubs_sum or from_text or a_miss or (over_aligned and pycuda and ptx)",
        "(compiled_and_then_stored and not (libcuda and nvrtc and transpose))",
        "(program_expects and not (copies or events or launches or destructors))",
    ]
    options = [f"--bundle={sample.bundle}", f"--builds={tmp_path / 'builds'}", "-k", f"not ({' or '.join(left_out)})"]
    out = sample.run(*SUITE, "--rehearse", *options).stdout
    assert "no results are compared" in out
    assert int(re.search(r"(\d+) passed", out)[1]) > 110
    assert all("does not run on the stand-in" in line for line in out.splitlines() if line.startswith("SKIPPED"))


def test_the_gpu_suite_does_not_take_the_stand_in_for_a_gpu(ws):
    out = ws.run(*SUITE, env={"LD_LIBRARY_PATH": standin.build().parent}).stdout
    assert "no GPU: libcuda.so.1 is the stand-in" in out
    assert re.match(r"\d+ skipped in ", out.splitlines()[-1])


def test_the_gpu_benchmark_says_that_there_is_no_gpu(ws):
    env = {"LD_LIBRARY_PATH": standin.build().parent, "STANDIN_GPUS": ""}
    assert "There is no GPU to measure: cuInit failed" in ws.run(ROOT / "benchmarks" / "gpu.py", env=env).stdout


def test_every_demonstration_entry_has_a_reference():
    assert set(demo_entries()) == set(CHECKS) == set(SAMPLE)


def test_a_wrong_result_is_pinpointed():
    wanted = np.array([[1, np.nan, np.inf], [4, 5, 6]])
    assert difference(wanted.copy(), wanted) is None
    assert difference(wanted * 1.001, wanted, relative=0.002) is None
    got = np.array([[1, np.nan, np.inf], [4, np.nan, 6.5]])
    assert difference(got, wanted) == "2 of 6 values are wrong; the first is at [1, 1]: got nan, wanted 5.0"


def test_the_references_round_bf16_to_nearest_even():
    stored = encode([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -np.inf, np.nan], "__nv_bfloat16")
    assert stored.tolist() == [0x3F80, 0x3F82, 0x3F81, 0xFF80, 0x7FC0]
    assert decode(stored)[:4].tolist() == [1, 1 + 2**-6, 1 + 2**-7, -np.inf]
