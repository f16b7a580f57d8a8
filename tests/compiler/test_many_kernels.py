"""A source with many small kernels takes some short cuts, which change nothing that is known of a kernel."""

import pytest

from cubinet.compiler.nvcc import back_end
from cubinet.compiler.sources.special_functions import OMISSION
from cubinet.store import LocalStore

COUNT = 120  # enough for the figures to come from the cubin, and for the names to come from an index
SPILLING = """\
__global__ void __launch_bounds__(1024, 2) spills(volatile float* x) {
  float kept[40];
  _Pragma("unroll") for (int i = 0; i < 40; ++i) kept[i] = x[i];
  _Pragma("unroll") for (int i = 0; i < 40; ++i) x[i] = kept[39 - i];
}
"""


def write_kernels(ws, archs, more_source="", more_entries=()):
    sums = [" + ".join(f"x{n}[{term}]" for term in range(1 + n % 12)) for n in range(COUNT)]
    source = "".join(f"__global__ void k{n}(double* x{n}) {{ *x{n} = {sums[n]}; }}\n" for n in range(COUNT))
    entries = [*(f"k{n}" for n in range(COUNT)), *more_entries]
    manifest = f"archs: {archs}\nkernels:\n" + "".join(f"  {name}: {{source: k.cu}}\n" for name in entries)
    ws.write({"k.cu": source + more_source, "kernels.yaml": manifest})


def figures(ws, name, arch):
    [image] = ws.json("show", "out.cubinet", name, "--arch", arch)["images"]
    return image["registers"], image["stack"], image["spills"], image["shared"]


@pytest.mark.recipe
def test_the_figures_in_the_cubin_are_those_that_ptxas_reports(ws, monkeypatch):
    archs = ["sm_80", "sm_90"]
    write_kernels(ws, [f"compute_80:{arch}" for arch in archs])
    is_light = back_end.has_only_light_kernels
    verdicts = []

    def noted(ptx):
        verdicts.append(is_light(ptx))
        return verdicts[-1]

    found = []
    for store, judge in ("quick", noted), ("reported", lambda _: False):
        monkeypatch.setattr(back_end, "has_only_light_kernels", judge)
        ws.build(env={"CUBINET_CACHE": ws / store})
        found.append([figures(ws, f"k{n}", arch) for n in range(12) for arch in archs])
    assert verdicts == [True, True]
    assert found[0] == found[1]
    assert len(set(found[0])) > 2


@pytest.mark.recipe
def test_one_kernel_among_them_that_spills_is_seen_to(ws):
    write_kernels(ws, "sm_80", SPILLING, ["spills"])
    ws.build()
    _, stack, spills, _ = figures(ws, "spills", "sm_80")
    assert stack > 0 and spills > 0
    assert figures(ws, "k0", "sm_80")[1:] == (0, 0, 0)


def test_each_keeps_its_names_and_the_store_gets_no_file_for_each(ws):
    write_kernels(ws, "compute_80")
    ws.build()
    bundle = ws.open()
    names = [bundle.kernel(f"k{n}").image("compute_80").params[0].name for n in range(COUNT)]
    assert names == [f"x{n}" for n in range(COUNT)]
    assert len(LocalStore().entries()) < 20


def test_a_source_pays_for_the_special_functions_only_if_it_could_name_them(ws):
    ws.edit("kernels.yaml", "    template:", "    constants: {value: HAS_THEM}\n    template:")
    ws.edit("k.cu", "template", "#define HAS_THEM 0\ntemplate")
    defines = ws / "defines"
    ws.wrap_nvcc(f"cp cubinet_defines.h {defines}")
    ws.build()
    assert OMISSION in defines.read_text()
    ws.edit("k.cu", "HAS_THEM 0", "HAS_THEM sizeof(std::riemann_zetaf(2))")
    ws.build()
    assert ws.constant() == 4
