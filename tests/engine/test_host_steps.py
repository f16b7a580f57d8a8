"""A host library's build runs no step twice, and what it takes over from an earlier step is never stale."""

import re

import pytest

pytestmark = pytest.mark.slow

SOURCE = """
#include <local.h>
__global__ void kernel(int* x) { *x = VALUE + 10; }
void run(int* x) { kernel<<<1, 1>>>(x); }
"""
MANIFEST = "archs: [80]\nlaunchers: {run: {source: k.cu, constants: {value: VALUE}}}"


def steps_of_build(ws, *arguments):
    """Build, and return the targets that were preprocessed for the device, translated, and given launch stubs."""
    command = ["build", "kernels.yaml", "-o", "out.cubinet", "-j1", *arguments]
    log = ws.cli(*command, env={"CUBINET_DEBUG": "cc"}).stderr
    patterns = [r"-D__CUDA_ARCH__=(\d+)0 .* -E ", r"/cicc .*-arch compute_(\d+)", r"/cicc .*compute_(\d+).*--stub_file"]
    return [re.findall(pattern, log) for pattern in patterns]


def test_an_edit_is_preprocessed_once_and_only_the_lead_gets_stubs(ws, driver):
    ws.write({"k.cu": SOURCE.replace("#include <local.h>", "#define VALUE 1"), "kernels.yaml": MANIFEST})
    both = ["--arch=80", "--arch=90"]
    assert steps_of_build(ws, *both) == [["90", "80"], ["90", "80"], ["90"]]
    ws.edit("k.cu", "+ 10", "+ 20")
    assert steps_of_build(ws, *both) == [["90", "80"], ["90", "80"], ["90"]]
    assert steps_of_build(ws) == [["80"], ["80"], ["80"]]  # now it leads
    driver.configure(gpus=["8.0"])
    ws.open(jit="off", driver="libcuda").launcher("run")(None)
    assert [launch.symbol for launch in driver.launches] == ["_Z6kernelPi"]


def test_a_header_that_changes_right_after_the_preprocessor_is_not_missed(ws):
    """After an edit, the text that the compile starts from was made in another work folder, before that change."""
    ws.write({"k.cu": SOURCE, "kernels.yaml": MANIFEST, "first/keep": "", "second/local.h": "#define VALUE 1"})
    script = f"""
        g++ -isystem "{ws / "first"}" -isystem "{ws / "second"}" "$@" || exit
        case "$*" in *host.rsp*cubinet_unit.cu*)
            for place in first second; do mv "{ws.root}/$place.h" "{ws.root}/$place/local.h" 2>/dev/null; done
        esac
        exit 0
    """
    ws.env["CUBINET_CXX"] = ws.script("bin/cxx", script)
    ws.build()
    for place, value in ("second", 2), ("first", 3):  # the header is replaced, and then another comes before it
        ws.edit("k.cu", "+ 1", "+ 11")
        ws.write({f"{place}.h": f"#define VALUE {value}"}).build()
        [variant] = ws.json("list", "out.cubinet")
        assert variant["images"][0]["constants"] == {"value": value}
