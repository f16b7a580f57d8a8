"""Real input: an unmodified CUTLASS GEMM."""

import pytest

from workspace import ROOT


@pytest.mark.slow
def test_a_gemm_builds_and_an_unlisted_one_is_compiled_from_the_bundle_alone(ws):
    assert ws.json("build", ROOT / "examples/cutlass/gemm.yaml", "-o", "out.cubinet")["variants"] == 2
    code = """
        import sys, cubinet
        sys.addaudithook(lambda event, args: event == "open" and "cutlass_library" in str(args[0]) and sys.exit(9))
        for shape in "128, 128", "64, 64":
            bundle = cubinet.open("out.cubinet", jit="on")
            image = bundle.kernel("gemm", GEMM=f"example::Gemm<cutlass::half_t, {shape}, 3>").image("sm_80")
            print(image.origin, image.constants["smem"], image.params[0].name)
    """
    assert ws.python(code).stdout == f"bundle {3 * 256 * 32 * 2} params\njit {3 * 128 * 32 * 2} params\n"
