"""An extension's kernels are what plain nvcc makes of the same source, with the options of PyTorch's builder."""

import os
import subprocess
import tempfile

import pytest

from cubinet.base import debug
from cubinet.compiler import Nvcc, Runner, find_toolchain, plan_shards
from cubinet.compiler.extension.headers import header_texts
from cubinet.compiler.probes.cubin import Cubin
from cubinet.model import parse_arch
from cubinet.store import LocalStore
from cubinet_build._manifest import load_plan
from workspace import real_nvcc

MANIFEST = "extensions: {m: {sources: [k.cu], archs: [sm_80], options: --use_fast_math}}"
DISPATCHED = """\
#include <ATen/cuda/Atomic.cuh>
#include <torch/extension.h>
template <class T>
__global__ void add_squares(torch::PackedTensorAccessor32<T, 2> x, T* sums) {
    T sum = 0;
    for (int column = 0; column < x.size(1); column++) sum += x[threadIdx.x][column] * x[threadIdx.x][column];
    gpuAtomicAdd(sums + blockIdx.x, T(sqrtf(sum) / 3));
}
void run(torch::Tensor x) {
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "run", [&] {
        add_squares<<<1, 32>>>(x.packed_accessor32<scalar_t, 2>(), x.data_ptr<scalar_t>());
    });
}
"""
TURNED_OFF = ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")
BUILDERS_OPTIONS = ("-std=c++17", "--expt-relaxed-constexpr", *(f"-D__CUDA_NO_{name}__" for name in TURNED_OFF))


def machine_code(path):
    return {name: code for name, code in Cubin(path.read_bytes()).sections.items() if name.startswith(".text.")}


@pytest.mark.slow
def test_machine_code_equals_plain_nvccs(ws, monkeypatch):
    ws.write({"kernels.yaml": MANIFEST, "k.cu": DISPATCHED})
    plan = load_plan([str(ws / "kernels.yaml")])
    shards = plan_shards(plan.variants, plan.snapshots.__getitem__, "release")
    [job] = {shard.job for shard in shards if shard.job.library}
    monkeypatch.setattr(debug, "flags", frozenset(["asm"]))
    monkeypatch.setattr(tempfile, "tempdir", str(ws.root))
    Nvcc(find_toolchain(LocalStore())).compile(job, [parse_arch("sm_80")], Runner())
    [ours] = ws.root.glob("cubinet-asm-*/unit.cubin")

    ws.write({f"unpruned/{name}": text for name, text in header_texts([DISPATCHED]).items()})
    command = [real_nvcc(), "-cubin", "-arch=sm_80", "-Iunpruned", *BUILDERS_OPTIONS, "--use_fast_math", "k.cu"]
    subprocess.run([*command, "-ccbin", os.environ.get("CUBINET_CXX", "g++")], cwd=ws.root, check=True)
    assert len(machine_code(ours)) == 3
    assert machine_code(ours) == machine_code(ws / "k.cubin")
