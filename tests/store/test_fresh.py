"""A store serves only what a fresh compile would give."""

import shutil

import pytest

import cubinet
from cubinet.compiler import Nvcc
from workspace import MANIFEST, Workspace


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Bundles that list N=1, and a store that also has N=2 for sm_90, N=3 for sm_90a and N=4 for Ampere."""
    ws = Workspace(tmp_path_factory.mktemp("fresh"))
    ws.env["CUBINET_CACHE"] = ws / "store"
    for name, n, arch in [("plain", 1, "90"), ("specific", 1, "90a"), (2, 2, "90"), (3, 3, "90a"), (4, 4, "8.0+PTX")]:
        ws.write({"kernels.yaml": MANIFEST.replace("[1, 2]", str(n))})
        ws.cli("build", "kernels.yaml", "-o", f"{name}.cubinet", "--arch", arch)
    return ws


@pytest.fixture
def ask(built, store):
    shutil.copytree(built / "store", store)

    def ask(name, n, gpu, jit):
        image = cubinet.open(built / f"{name}.cubinet", jit=jit).kernel("scale", T="int", N=n).image(gpu)
        return image.arch, image.origin

    return ask


def test_with_a_compiler_only_its_target_is_served(ask):
    assert ask("plain", 2, 90, "on") == ("sm_90", "store")
    assert ask("specific", 2, 90, "on") == ("sm_90a", "jit")
    assert ask("plain", 2, 90, "on") == ("sm_90", "store")
    assert ask("plain", 3, 90, "on") == ("sm_90", "jit")
    assert ask("plain", 4, 86, "on") == ("sm_86", "jit")
    assert ask("plain", 4, 90, "on") == ("sm_90", "jit")
    arch, origin = ask("plain", 4, 190, "on")  # a GPU that this nvcc does not know
    assert (arch != "compute_80", origin, ask("plain", 4, 190, "on")) == (True, "jit", (arch, "store"))


def test_without_one_any_target_of_the_same_kind_is(ask):
    assert ask("plain", 4, 86, "off") == ("sm_80", "store")
    assert ask("plain", 4, 90, "off") == ("compute_80", "store")
    for name, n, arch in ("specific", 2, "sm_90"), ("specific", 4, "compute_80"), ("plain", 3, "sm_90a"):
        with pytest.raises(cubinet.KernelNotFound, match=f"{arch} in the store is not what this entry is compiled for"):
            ask(name, n, 90, "off")


@pytest.mark.parametrize(
    ("stage", "section", "more"),
    [pytest.param("host", "launchers", "", marks=pytest.mark.slow), ("link", "kernels", ", options: -dc")],
)
def test_an_image_is_stale_once_the_programs_of_its_stages_change(ws, monkeypatch, stage, section, more):
    source = "template <int N> int f() { return N; }" if stage == "host" else "template <int N> __global__ void f() {}"
    manifest = f"archs: sm_80\n{section}:\n  f: {{source: k.cu, template: {{N: 1}}{more}}}"
    ws.write({"k.cu": source, "kernels.yaml": manifest}).build()
    ws.write({"more.yaml": manifest.replace("N: 1", "N: 2")}).cli("build", "more.yaml", "-o", "more.cubinet")

    def candidates():
        handle = getattr(ws.open(), section[:-1])("f", N=2)
        return [image.origin for image in handle._look_up(80, None).prebuilt()]

    assert candidates() == ["store"]
    monkeypatch.setattr(Nvcc, "stage_fields", lambda _, stage: [(stage, "a later one")])
    assert candidates() == []


def test_a_stored_module_that_lacks_a_kernel_does_not_part_it_from_the_others(ws):
    entries = "archs: sm_80\nkernels:\n  put: {source: k.cu}\n"
    source = "__device__ int v;\n__global__ void put() { v = 1; }\n__global__ void get(int* x) { *x = v; }"
    ws.write({"k.cu": source, "one.yaml": entries, "kernels.yaml": entries + "  get: {source: k.cu}"}).build()
    ws.cli("build", "one.yaml", "-o", "one.cubinet", "--arch=90")
    for origin in "jit", "store":
        bundle = ws.open()
        put, get = (bundle.kernel(name).image(90) for name in ("put", "get"))
        assert (put.origin, get.origin, put.fatbin) == (origin, origin, get.fatbin)
