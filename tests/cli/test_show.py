"""`cubinet show`, with NVIDIA's real disassembler."""

import re
import subprocess
from pathlib import Path

import pytest

from cubinet.base import Malformed
from cubinet_build._cli.show import disassembler
from cubinet_build._cli.show.fatbin import modules_in
from forgery import Forgery
from workspace import ROOT, Workspace, real_nvcc

SAMPLE = ROOT / "tests" / "frozen" / "format2.cubinet"
SOURCE = """\
struct Inner { short low; double high; };
struct Params { char tag; Inner inner[2]; unsigned bits : 3; };
__constant__ float bias;
template <int N> __device__ __noinline__ float shifted(float x) { return x * N + bias; }
template <class T, int N> __global__ void step(T* x, Params params) {
  __shared__ T tile[N];
  tile[threadIdx.x] = shifted<N>(x[params.tag]);
  __syncthreads();
  *x = tile[params.bits];
}
"""
MANIFEST = """\
archs: [sm_80, compute_80]
kernels:
  step:
    source: k.cu
    template: {T: [float, unsigned int], N: [37, 41]}
    globals: [bias]
    constants: {bytes: sizeof(T) * N}
"""
STEP = ("show", "out.cubinet", "step", "T=float", "N=37")
SYMBOL = "_Z4stepIfLi37EEvPT_6Params"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("show"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.build()
    return ws


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def instructions(text):
    """Return the machine instructions in a listing, without the numbers of its labels."""
    return [re.sub(r"\.L_x_\d+", "", line).split() for line in re.findall(r"/\*[0-9a-f]{4}\*/ (.*;)", text)]


def nvcc(ws, *arguments):
    subprocess.run([real_nvcc(), *arguments], cwd=ws.root, check=True)


def test_a_kernel_has_its_signature_layouts_and_resources(built):
    image = built.open().kernel("step", T="float", N=37).image("sm_80")
    shown = rows(built.cli(*STEP).stdout)
    wanted = ["void step<float, 37>(float* x, Params params)", "x float* 0 8", "params Params 8 48", "Params 48 bytes"]
    wanted += ["inner Inner[2] 8 32", "Inner 16 bytes", "high double 8 8", "bytes 148", "bias float 4"]
    assert [row for row in wanted if row not in shown] == []
    assert any(row.startswith("bits unsigned int : 3, from bit 0 40") for row in shown)
    assert any(row.startswith(f"sm_80 {image.registers} 148 0 0 ") for row in shown)

    data = built.json(*STEP, "--arch", "8.6")
    assert (data["kind"], data["signature"], data["archs"]) == ("kernel", wanted[0], ["sm_80"])
    fields = data["images"][0]["params"][1]["fields"]
    assert [(field["name"], field["offset"]) for field in fields] == [("tag", 0), ("inner", 8), ("bits", 40)]


def test_a_variant_is_named_by_its_values_its_label_or_its_key(built):
    key = built.open().kernel("step", T="unsigned int", N=41).key
    for words in ["step", "N=41", "--arch=80", "T=unsigned  int"], ["step(T=unsigned int, N=41)"], [key[:12]]:
        assert built.json("show", "out.cubinet", *words)["key"] == key
    assert built.json("show", SAMPLE, "fill", "W=2", "WIDE=null")["params"]["WIDE"] == "<undefined>"
    assert built.json("show", SAMPLE, "count", "REST=")["params"] == {"N": "3", "REST": ""}


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["stop"], 1, "there is no entry 'stop' in out.cubinet; did you mean 'step'?"),
        (["step", "N=37"], 2, "give the values of one:\n  T=float N=37\n  T='unsigned int' N=37\n"),
        (["step", "N=38"], 1, "step has no prebuilt variant with N=38; it has:\n  T=float N=37\n"),
        (["step", "n=37"], 2, "step has no parameter 'n'; did you mean 'N'?"),
        (["step", "float"], 2, "write NAME=VALUE"),
        (["step", "N=37", "N=41"], 2, "N is given twice"),
        ([*STEP[2:], "--arch", "75"], 1, "has no image for sm_75; it was built for sm_80, compute_80"),
        ([*STEP[2:], "--arch", "90", "--sass"], 1, "no machine code for sm_90; it was built for sm_80, compute_80"),
        ([*STEP[2:], "--arch", "volta"], 2, "is no architecture"),
    ],
)
def test_a_wrong_choice_says_what_there_is(built, words, status, message):
    assert message in built.cli("show", "out.cubinet", *words, status=status).stderr


def test_the_code_is_the_variants_own_and_its_ptx_assembles_to_its_sass(built, ws):
    ptx = built.cli(*STEP, "--arch", "sm_80", "--ptx", env={"CUBINET_NVCC": "none"}).stdout
    assert ptx.startswith("// step(T=float, N=37): PTX for compute_80\n.version")
    assert re.findall(r"\.entry (\w+)", ptx) == [SYMBOL]
    assert set(re.findall(r"shiftedILi(\d+)", ptx)) == {"37"}

    nvcc(ws.write({"shown.ptx": ptx}), "-cubin", "-arch=sm_80", "shown.ptx")
    plain = subprocess.check_output([disassembler.find_disassembler(), "-c", ws / "shown.cubin"], text=True)
    sass = built.cli(*STEP, "--sass").stdout
    assert instructions(sass) == instructions(plain)
    assert ["EXIT", ";"] in instructions(sass)


def test_a_launcher_shows_its_kernels_and_linked_code_its_callees(ws):
    shown = rows(ws.cli("show", SAMPLE, "shift").stdout)
    assert "int shift<float>(float* x, int n, float by, float* total, cudaStream_t stream)" in shown
    assert shown[shown.index("void add<float>(float*, float)") + 1].startswith("sm_80 8 0 0 0 384")
    ptx, sass = ws.json("show", SAMPLE, "shift", "--ptx", "--sass")["code"]
    assert (ptx["arch"], sass["arch"]) == ("compute_80", "sm_80")
    assert "add.f32" in ptx["text"]
    assert "FADD" in sass["text"]
    assert len(re.findall(r"(?m)^\.text\.", ws.cli("show", SAMPLE, "linked", "--sass").stdout)) == 2
    assert "has no PTX; it was built for" in ws.cli("show", SAMPLE, "count", "REST=", "--ptx", status=1).stderr


def test_sass_says_how_to_get_the_disassembler_and_finds_a_toolkits(built, ws, monkeypatch):
    real = Path(disassembler.find_disassembler())
    monkeypatch.setattr(disassembler, "find_toolkits", list)
    monkeypatch.setenv("PATH", str(ws / "nowhere"))
    monkeypatch.setenv("CUBINET_NVCC", ws.script("toolkit/bin/nvcc", ""))
    assert built.cli(*STEP, "--sass", status=1).stderr.endswith("\n  pip install nvidia-cuda-nvdisasm\n")
    (ws / "toolkit/bin/nvdisasm").symlink_to(real)
    assert "EXIT" in built.cli(*STEP, "--sass").stdout


@pytest.mark.parametrize("packing", ["-compress-all,-compress-mode=speed", "-compress-all", "-compress=false"])
def test_each_kind_of_compression_is_read_and_damage_is_seen(built, ws, packing):
    ws.write({"k.ptx": built.cli(*STEP, "--ptx").stdout})
    nvcc(ws, "-fatbin", "-gencode=arch=compute_80,code=compute_80", "-Xfatbin", packing, "k.ptx")
    fatbin = (ws / "k.fatbin").read_bytes()
    assert [SYMBOL.encode() in text for text in modules_in(fatbin * 2, is_ptx=True)] == [True, True]
    for size in range(1, len(fatbin)):
        with pytest.raises(Malformed):
            list(modules_in(fatbin[:size], is_ptx=True))


def test_code_that_is_no_fatbin_is_reported_as_damage(built, ws):
    forgery = Forgery(built.bundle)
    for name in [name for name in forgery.members if name.endswith(".fatbin")]:
        forgery.replace(name, b"junk" + forgery.members[name])
    forgery.save(ws.bundle)
    assert ".fatbin is damaged: its code is no fatbin" in ws.cli(*STEP, "--ptx", status=1).stderr
