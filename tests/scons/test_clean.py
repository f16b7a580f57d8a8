"""`scons -c` removes what a build would replace, and nothing else."""

from workspace import SCONSTRUCT

WHEEL = "dist/my_k-1.0-py3-none-any.whl"


def test_files_that_a_build_would_refuse_to_overwrite_are_not_cleaned(ws):
    more = 'env.KernelBundle("k.cu", "kernels.yaml")\nenv.KernelWheel("dist", bundle, name="my-k", version="1.0")\n'
    ws.write({"SConstruct": SCONSTRUCT + more, WHEEL: "another tool's wheel"})
    ws.bundle.write_bytes(b"PK\3\4")  # what a crash can leave of a bundle
    source = (ws / "k.cu").read_text()
    result = ws.scons("-c")
    assert "not removing `k.cu', which cubinet did not build" in result.stderr
    assert (ws / "k.cu").read_text() == source
    assert (ws / WHEEL).read_text() == "another tool's wheel"
    assert not ws.bundle.exists()
