"""The command line, apart from what other files cover of `build`."""

import json
import os
import shutil
import zipfile

import pytest

import cubinet
import standin
from forgery import Forgery
from workspace import MANIFEST, SCALE, Workspace

FLEET = (
    MANIFEST.replace("[sm_80]", "[sm_80, sm_90, compute_90]")
    + "    exclude: [{T: int, N: 2, arch: [90, compute_90]}]\n"
)
HUNGRY = SCALE.replace("{ if", "{ __shared__ T s[64]; s[n] = a; __syncthreads(); a = s[N]; if")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("fleet"), {"kernels.yaml": FLEET})
    ws.build()
    return ws


def test_plan_needs_no_compiler_and_agrees_with_list(fleet):
    planned = fleet.json("plan", "kernels.yaml", env={"CUBINET_NVCC": "none"})
    assert [(row["params"], row["archs"]) for row in planned][2:] == [
        ({"T": "int", "N": "1"}, ["sm_80", "sm_90", "compute_90"]),
        ({"T": "int", "N": "2"}, ["sm_80"]),
    ]
    listed = fleet.json("list", "out.cubinet")
    assert [{name: row[name] for name in ("name", "params", "key", "archs")} for row in listed] == planned
    image = fleet.open().by_key(planned[0]["key"]).image("sm_80")
    facts = listed[0]["images"][0]
    assert (facts["registers"], facts["size"], facts["spills"]) == (image.registers, len(image.fatbin), 0)
    assert f"scale(T=float, N=1)  {planned[0]['key'][:12]}\n  sm_80" in fleet.cli("list", "out.cubinet").stdout
    assert fleet.cli("plan", "kernels.yaml").stdout.endswith("\n4 variants\n")


def test_usage_errors_exit_with_2(ws):
    assert "is no architecture" in ws.failure("--arch", "volta", status=2)
    assert "must be a positive integer" in ws.failure("-j0", status=2)
    assert "will not overwrite kernels.yaml" in ws.cli("build", "kernels.yaml", "-o", "kernels.yaml", status=2).stderr
    assert "is a folder" in ws.cli("build", "kernels.yaml", "-o", "out/", status=2).stderr
    assert "cannot read the manifest" in ws.json("plan", "missing.yaml", status=2)["error"]
    assert "CUBINET_NVCC is 'nowhere'" in ws.failure(env={"CUBINET_NVCC": "nowhere"})
    assert "example:" in ws.cli("cache", "trim", "--help").stdout


def test_coverage_gives_the_reason_for_each_gap(fleet):
    rows = fleet.json("coverage", "out.cubinet", "--gpu", "a100", "--gpu", "12.0", status=1)
    assert [(row["gpu"], row["native"], row["ptx"], row["jit"]) for row in rows] == [
        ("sm_80", 4, 0, 0),
        ("sm_120", 0, 3, 1),
    ]
    assert "sm_80 runs only on 8.x" in rows[1]["reasons"]
    by_name = fleet.cli("coverage", "out.cubinet", "--gpu", "NVIDIA GeForce RTX 4090,A100-SXM4-80GB", "--native")
    assert "nothing needs JIT or PTX" in by_name.stdout
    old_driver = fleet.cli("coverage", "out.cubinet", "--gpu=80", "--driver=11.8", status=1)
    assert "needs a driver for CUDA" in old_driver.stdout
    assert "H100, H200, GH200" in fleet.cli("coverage", "out.cubinet", status=1).stdout
    assert "such as 12.8" in fleet.cli("coverage", "out.cubinet", "--driver", "newest", status=2).stderr


def test_coverage_with_native_fails_for_ptx(ws):
    ws.build("--arch", "compute_80")
    assert "PTX (compute_80)" in ws.cli("coverage", "out.cubinet", "--gpu", "90").stdout
    ws.cli("coverage", "out.cubinet", "--gpu", "90", "--native", status=1)


def test_verify_rebuild_names_the_first_member_that_differs(fleet, ws):
    assert "a rebuild gave the same bytes" in fleet.cli("verify", "out.cubinet", "--rebuild").stdout
    forgery = Forgery(fleet.bundle)
    name = forgery.find("images", ".fatbin")
    forgery.replace(name, forgery.members[name] + bytes(8))
    forgery.save(ws / "forged.cubinet")
    [planted] = {name for name in forgery.members if name.endswith(".fatbin")} - Forgery(fleet.bundle).members.keys()
    message = ws.cli("verify", "forged.cubinet", "--rebuild", status=1).stderr
    assert f"differs from its rebuild, first in member {planted}, which holds scale(" in message


def test_diff_names_causes_and_effects(ws):
    ws.write({"k.cu": '#include "impl.h"', "impl.h": SCALE}).build()
    shutil.copy(ws.bundle, ws / "old.cubinet")
    assert ws.cli("diff", "old.cubinet", "out.cubinet").stdout == "no differences\n"
    ws.write(
        {"impl.h": HUNGRY, "kernels.yaml": MANIFEST.replace("[1, 2]", "[2, 3]") + "    options: -O2 -DFAST"}
    ).build()
    report = ws.json("diff", "old.cubinet", "out.cubinet")
    assert {"impl.h changed", "options changed from unset to '-O2'"} < {row["change"] for row in report["inputs"]}
    for kind, value in ("added", "3"), ("removed", "1"), ("changed", "2"):
        assert [row["params"]["N"] for row in report[kind]] == [value, value]
    assert report["changed"][0]["resources"]["sm_80"]["shared"] == [0, 256]
    assert report["size"]["bundle"] == [(ws / "old.cubinet").stat().st_size, ws.bundle.stat().st_size]
    assert "0 -> 256" in ws.cli("diff", "old.cubinet", "out.cubinet").stdout


def test_a_budget_fails_the_build_even_from_the_store(ws):
    ws.write({"k.cu": HUNGRY, "kernels.yaml": MANIFEST + "    budget: {shared: 256, spills: 0, registers: 64}"}).build()
    before = ws.bundle.read_bytes()
    ws.edit("kernels.yaml", "256", "255")
    assert "kernels.yaml:4: scale(T=int, N=2) is over its budget on sm_80: shared is 256, above 255" in ws.failure()
    assert ws.bundle.read_bytes() == before


@pytest.mark.parametrize("inlining", ["__forceinline__", "__noinline__"])
def test_spills_are_counted_in_callees_too(ws, inlining):
    source = f"""
        __device__ {inlining} void hungry(float* x) {{
          float v[64];
          for (int i = 0; i < 64; ++i) v[i] = x[i * 7];
          __syncthreads();
          for (int i = 0; i < 64; ++i) x[i] = v[i] * v[63 - i];
        }}
        __global__ void k(float* x) {{ hungry(x); }}
    """
    entry = "{source: k.cu, options: -maxrregcount=24 -Xptxas -Werror, budget: {spills: 0}}"
    ws.write({"k.cu": source, "kernels.yaml": f"archs: 80\nkernels:\n  k: {entry}"})
    assert "over its budget on sm_80: spills is " in ws.failure()


def test_a_bundle_is_retargeted_with_no_checkout(fleet, ws):
    shutil.copy(fleet.bundle, ws / "old.cubinet")
    ws.write({"kernels.yaml": FLEET}).build("--arch", "90", "--arch", "89")
    (ws / "k.cu").unlink()
    ws.cli("build", "old.cubinet", "-o", "old.cubinet", "--arch", "90", "--arch", "89")
    assert (ws / "old.cubinet").read_bytes() == ws.bundle.read_bytes()


def test_no_sources_ships_none(ws):
    ws.build("--no-sources")
    assert b"threadIdx" not in ws.bundle.read_bytes()
    assert b"k.cu" not in ws.bundle.read_bytes()
    assert ws.open().kernel("scale", T="int", N=1).image("sm_80").origin == "bundle"
    assert "built with --no-sources" in ws.cli("verify", "out.cubinet", "--rebuild", status=1).stderr


def test_wheels_are_reproducible_and_sliced_without_a_compiler(fleet, ws):
    def wheel(folder, *more, **options):
        return ws.json(
            "wheel", fleet.bundle, "--name", "My.Kernels-x", "--version", "1.0-rc1", "-o", folder, *more, **options
        )

    ws.env["CUBINET_NVCC"] = "none"
    path = wheel("a")["wheel"]
    assert path == "a/my_kernels_x-1.0rc1-py3-none-any.whl"
    assert (ws / path).read_bytes() == (ws / wheel("b", env={"TZ": "Asia/Tokyo"})["wheel"]).read_bytes()
    assert zipfile.Path(ws / path, "My_Kernels_x/kernels.cubinet").read_bytes() == fleet.bundle.read_bytes()
    assert (
        f"Requires-Dist: cubinet>={cubinet.__version__}\n"
        in zipfile.Path(ws / path, "my_kernels_x-1.0rc1.dist-info/METADATA").read_text()
    )
    sliced = zipfile.Path(ws / wheel("c", "--arch", "80")["wheel"], "My_Kernels_x/kernels.cubinet")
    ws.write({"sliced.cubinet": sliced.read_bytes()})
    assert [row["archs"] for row in ws.json("list", "sliced.cubinet")] == [["sm_80"]] * 4
    ws.cli("verify", "sliced.cubinet", "--rebuild", env={"CUBINET_NVCC": os.environ.get("CUBINET_NVCC")})
    assert "1 variant would lose every image: scale(T=int, N=2)" in wheel("d", "--arch", "90", status=1)["error"]
    assert "has no sm_75" in wheel("d", "--arch", "75", status=1)["error"]
    assert "cannot name a wheel" in wheel("d", "--name", "../x", status=2)["error"]
    assert "is no version" in wheel("d", "--version", '1"', status=2)["error"]
    assert not (ws / "d").exists()


def test_misses_from_many_writers_become_rows_or_missing_architectures(fleet, ws):
    code = f"""
import cubinet, sys
bundle = cubinet.open({str(fleet.bundle)!r}, jit="off")
requests = [("A<int, 'x'>", n, 80) for n in range(100)] + [("int", 2, 90), ("int", 1, 90), ("True", 1, 75)]
for t, n, gpu in requests * 2:
    try: bundle.kernel("scale", T=t, N=n).image(gpu)
    except cubinet.KernelNotFound: pass
"""
    ws.write({"log": '{"format":1,"na'})
    writers = [ws.start("-c", code, env={"CUBINET_MISSES": "log"}) for _ in range(6)]
    assert [writer.communicate() for writer in writers] == [("", "")] * 6
    result = ws.cli("misses", "log", "-o", "more.yaml", "--json")
    report = json.loads(result.stdout)
    assert "skipped 1 damaged line: 1" in result.stderr
    assert [row["count"] for row in report["variants"]] == [6] * 101
    assert [(row["arch"], row["count"]) for row in report["archs"]] == [("sm_75", 6), ("sm_90", 6)]
    assert "missing architecture: no image of scale runs on sm_75" in ws.cli("misses", "log", "-o", "more.yaml").stdout
    ws.write({"log": ""}).cli("misses", "log", "-o", "more.yaml")
    planned = [row["params"] for row in ws.json("plan", "kernels.yaml", "more.yaml")]
    assert len(planned) == 105
    assert all(row["params"] in planned for row in report["variants"])
    ws.write({"mine.yaml": "extend: {}  # by hand"})
    assert "will not overwrite mine.yaml" in ws.cli("misses", "log", "-o", "mine.yaml", status=2).stderr
    assert "not a miss log" in ws.cli("misses", "k.cu", "-o", "x.yaml", status=2).stderr


def test_a_miss_that_does_not_compile_becomes_no_row(fleet, ws, monkeypatch):
    monkeypatch.setenv("CUBINET_MISSES", str(ws / "log"))
    fleet.open().kernel("scale", T="long", N=1).image(80)
    with pytest.raises(cubinet.CompileError):
        fleet.open().kernel("scale", T="flaot", N=1).image(80)
    assert "left out, as it did not compile: scale(N=1, T=flaot)" in ws.cli("misses", "log", "-o", "more.yaml").stdout
    assert len(ws.json("plan", "kernels.yaml", "more.yaml")) == 5


def test_an_entry_without_variants_is_a_warning_and_a_gap(ws):
    ws.edit("kernels.yaml", "[1, 2]", "[]")
    assert "scale lists no variant" in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
    assert "the entry lists no variant" in ws.cli("coverage", "out.cubinet", "--gpu", "80", status=1).stdout
    assert ws.open().kernel("scale", T="int", N=1).image(80).origin == "jit"


def test_cache_commands_touch_only_the_stores_own_files(ws, store):
    ws.build()
    outside = ws.write({f"elsewhere/{'0' * 64}": "mine"}) / "elsewhere"
    folder = next(store.glob("v1/*"))
    strangers = [store / "notes.txt", folder / "notes.txt", store / "v1" / ("a" * 64), outside / ("0" * 64)]
    for path in strangers:
        path.write_text("mine")
    if not (store / "v1/00").exists():
        (store / "v1/00").symlink_to(outside)
    info = ws.json("cache", "info")
    assert (info["path"], info["max_size"]) == (str(store), 10 << 30)
    image = next(path for path in store.glob("v1/*/*") if b'"fatbin"' in path.read_bytes())
    os.utime(image, (1e9, 1e9))
    assert ws.json("cache", "trim", "--max-size", info["size"] - 1)["removed"] == 1
    assert not image.exists()
    ws.cli("cache", "clear")
    assert ws.json("cache", "info")["entries"] == 0
    assert [path.read_text() for path in strangers] == ["mine"] * 4
    assert "must be a size" in ws.cli("cache", "trim", "--max-size", "lots", status=2).stderr


def test_builds_enforce_the_cap(ws):
    ws.build(env={"CUBINET_CACHE_SIZE": "2K"})
    assert 0 < ws.json("cache", "info")["size"] <= 2048


def test_doctor_says_what_it_found_and_how(ws):
    ws.wrap_nvcc(":")
    env = {
        "LD_LIBRARY_PATH": standin.build().parent,
        "STANDIN_GPUS": "9.0,8.6",
        "CUBINET_REMOTE": "http://me:secret@127.0.0.1/x",
    }
    report = ws.json("doctor", env=env)
    assert report["toolchain"]["nvcc"]["found_by"] == "CUBINET_NVCC"
    assert report["nvrtc"]["found_by"]
    assert [gpu["capability"] for gpu in report["driver"]["gpus"]] == ["9.0", "8.6"]
    assert report["remote"] == "http://127.0.0.1/x"
    assert "none: there is no nvcc" in ws.cli("doctor", env={"CUBINET_NVCC": "none"}).stdout


def test_init_overwrites_nothing(ws):
    assert "will not overwrite kernels.yaml" in ws.cli("init", status=2).stderr
    assert not (ws / "run.py").exists()
