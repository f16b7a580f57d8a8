"""The ptxas of each image's least driver assembles its PTX. That is the nearest thing to the driver's own compiler.

`./dev toolchains --only old-ptxas` sets OLD_PTXAS_ON_EVERYTHING, and uses the newest toolkit.
"""

import os
import runpy
import struct
import subprocess

import pytest

from cubinet.formats import open_bundles
from cubinet.model import cuda_version, fatbin_size
from workspace import ROOT

pytestmark = pytest.mark.slow

install_ptxas = runpy.run_path(str(ROOT / "tools" / "toolchains.py"))["install_ptxas"]

# Each project, the target to build, and the driver that must do.
PROJECTS = [("manifests/reduce.yaml", "compute_80", 12000), ("examples/cub/sum.yaml", "compute_80", 12000)]
if os.environ.get("OLD_PTXAS_ON_EVERYTHING"):
    PROJECTS += [
        *(
            (f"manifests/{name}.yaml", "compute_80", 12000)
            for name in ["elementwise", "gemm", "scan", "stencil", "transpose"]
        ),
        ("site_scons/cubinet_build/starter/kernels.yaml", "compute_75", 12000),
        ("manifests/reduce.yaml", "compute_90", 12000),
        ("manifests/reduce.yaml", "compute_100", 12070),
        ("manifests/reduce.yaml", "compute_120", 12080),
        ("examples/cub/sum.yaml", "compute_120", 12080),
        ("examples/cutlass/gemm.yaml", "compute_80", 12000),
        ("examples/cutlass/ampere.yaml", "compute_80", 12000),
        ("examples/cutlass/hopper.yaml", "compute_90a", 12000),
        ("examples/extension", "compute_80", 12000),
    ]

ENTRY = struct.Struct("<20xI8xI20xQ")  # after the fatbin's header: its own size, its payload's, and its flags
LZ4 = 0x2000
HAS_NO_TOOLKIT = {12070: 12080}


def ptx_in(fatbin):
    """Return the text in a fatbin, which must be compressed as every CUDA 12 driver can read."""
    header_size, size, flags = ENTRY.unpack_from(fatbin)
    assert flags & LZ4
    data = iter(fatbin[16 + header_size :][:size])

    def length(start):
        more = 255 if start == 15 else 0
        while more == 255:
            more = next(data)
            start += more
        return start

    text = bytearray()
    for token in data:
        text += bytes([next(data) for _ in range(length(token >> 4))])
        distance = next(data, 0) | next(data, 0) << 8
        if distance:
            for _ in range(length(token & 15) + 4):
                text.append(text[-distance])
    return bytes(text).rstrip(b"\0")


def modules_in(path):
    """Return the least driver of each fatbin in a bundle or a wheel."""
    modules = {}
    for reader in open_bundles(str(path), path.name):
        for placement in {place._replace(slot=0) for _, places in reader.variants() for place in places}:
            fatbins = reader.image(placement).fatbin
            while fatbins:
                size = fatbin_size(fatbins)
                modules[fatbins[:size]] = placement.least_driver
                fatbins = fatbins[size:]
    return modules


@pytest.mark.parametrize(("project", "target", "least_driver"), PROJECTS)
def test_the_least_drivers_ptxas_takes_it(ws, project, target, least_driver):
    if project.endswith(".yaml"):
        ws.cli("build", ROOT / project, "-o", "out.cubinet", "--arch", target)
        modules = modules_in(ws.bundle)
    else:
        modules = modules_in(ws / ws.json("wheel", ROOT / project, "-o", "dist", "--arch", target)["wheel"])
    assert 12000 <= max(modules.values()) <= least_driver

    for fatbin, driver in modules.items():
        ptxas = install_ptxas(cuda_version(HAS_NO_TOOLKIT.get(driver, driver)))
        ws.write({"module.ptx": ptx_in(fatbin)})
        command = [ptxas, f"-arch={target.replace('compute', 'sm')}", "module.ptx", "-o", "module.cubin"]
        result = subprocess.run(command, cwd=ws.root, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
