"""A bundle of release 0.2 can hold options without effect, and an `-isystem` folder that is listed as a plain one.

`stored_options.cubinet` is what that release built from `PROJECT`. Never build it again.
"""

import shutil
from pathlib import Path

import pytest

SAMPLE = Path(__file__).with_name("stored_options.cubinet")
PROJECT = {
    "kernels.yaml": """\
        archs: [sm_80]
        options: -t4 -lcublas -Lbuild -Xlinker -lm -cudart static -rdc=true -isystem system -Iplain -O3
        kernels:
          scale:
            source: k.cu
            options: --relocatable-device-code=false
            template: {T: int, N: [1]}
            constants: {value: SYSTEM + PLAIN + N}
        """,
    "k.cu": """\
        #include <a.h>
        #include <b.h>
        #ifdef __CUDACC_RDC__
        #error the last -rdc counts
        #endif
        template <class T, int N> __global__ void scale(T* x) { *x *= N; }
        """,
    "system/a.h": "#define SYSTEM 100",
    "plain/b.h": "#define PLAIN 10",
}


@pytest.fixture
def stored(ws):
    shutil.copy(SAMPLE, ws.bundle)
    return ws


def image(ws, n):
    return ws.open().kernel("scale", N=n).image("sm_80")


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_it_opens_and_compiles_its_misses(stored, monkeypatch, compiler):
    if compiler == "nvrtc":
        monkeypatch.setenv("CUBINET_NVCC", "none")
    assert (image(stored, 1).origin, stored.constant(N=1)) == ("bundle", 111)
    assert (image(stored, 2).origin, stored.constant(N=2)) == ("jit", 112)


def test_it_is_extended_and_rebuilt_with_its_own_keys(stored):
    [before] = stored.json("list", SAMPLE)
    stored.write({"more.yaml": "extend: {scale: [{N: 3}]}"})
    assert stored.json("build", SAMPLE, "more.yaml", "-o", "out.cubinet")["compiled"]
    assert before["key"] in [row["key"] for row in stored.json("list", "out.cubinet")]
    assert [image(stored, n).origin for n in (1, 3)] == ["bundle", "bundle"]
    assert stored.constant(N=3) == 113


def test_its_manifest_still_means_the_same(ws):
    ws.write(PROJECT).build()
    assert ws.constant(N=1) == 111
