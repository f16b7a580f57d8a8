"""A build that must plan again gives the same bundle on a farm, and that bundle can be packed and retargeted."""

import pytest

import cubinet
from engine.test_farm import cluster  # noqa: F401

SOURCE = """\
    __device__ int total;
    static int bias;
    __global__ void add(int n) { total += n; }
    void set_bias(int n) { bias = n; }
    void add_bias() { add<<<1, 1>>>(bias); }
    """
MANIFEST = """\
    archs: [sm_80, sm_90]
    kernels:
      add: {source: k.cu}
    launchers:
      set_bias: {source: k.cu}
      add_bias: {source: k.cu, requires: sm_90}
    """


@pytest.mark.slow
def test_homes_on_a_farm_in_a_wheel_and_for_other_targets(ws, cluster, driver):  # noqa: F811
    ws.write({"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    cluster.worker("one")
    ws.build("--dask", cluster.address)
    assert set(cluster.ran()) <= {"one"}
    ws.cli("verify", "--rebuild", "out.cubinet")
    ws.cli("wheel", "out.cubinet", "--name", "homes", "--version", "1", "-o", "dist")
    ws.cli("build", "out.cubinet", "-o", "other.cubinet", "--arch=sm_86", "--arch=compute_90")

    driver.configure(gpus=["8.6", "9.0"])
    bundle = cubinet.open(ws / "other.cubinet", jit="off")
    driver.create_context(0)
    bundle.launcher("set_bias")(3)
    driver.create_context(1)
    bundle.kernel("add").launch(1, 1, 1)
    bundle.launcher("add_bias")()
    by_python, by_launcher = driver.launches
    assert (by_launcher.module, by_launcher.args) == (by_python.module, [(3).to_bytes(4, "little")])
