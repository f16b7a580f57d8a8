"""The kernels under test. One description gives both cubinet's manifest and the peers' translation units."""

from __future__ import annotations

import itertools
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from bench import HERE, ROOT, package_folder

SCONSTRUCT = """\
from cubinet_build import default_jobs, generate

SetOption("num_jobs", default_jobs())
Environment(tools=[generate]).KernelBundle("kernels.cubinet", "kernels.yaml")
"""


class Workload(NamedTuple):
    source: Path
    manifest: dict[str, Any]
    signature: str  # the kernel's parameters, with {NAME} for a template parameter

    def check_out(self, folder: Path) -> Path:
        shutil.copy(self.source, folder)
        (folder / "kernels.yaml").write_text(json.dumps(self.manifest))
        (folder / "SConstruct").write_text(SCONSTRUCT)
        return folder

    def instantiations(self) -> list[str]:
        """Of the first entry. A kernel that is no template needs none."""
        name, entry = next(iter(self.manifest["kernels"].items()))
        if "template" not in entry:
            return []
        function, template = entry.get("function", name), entry["template"]
        rows = (dict(zip(template, map(str, row), strict=True)) for row in itertools.product(*template.values()))
        return [
            f"template __global__ void {function}<{', '.join(row.values())}>({self.signature.format(**row)});"
            for row in rows
        ]

    def unit(self, instantiations: list[str]) -> str:
        return "\n".join([f'#include "{self.source.name}"', *instantiations, ""])

    def nvcc_options(self, archs: Iterable[str]) -> list[str]:
        """Asks for what a bundle holds: compressed machine code, and no host code."""
        includes = self.manifest.get("include_dirs", ())
        return [
            *("-fatbin", "-Xfatbin", "-compress-all", *self.manifest["options"]),
            *(f"-I{package_folder(item['package']) / item['path']}" for item in includes),
            *(f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}" for arch in archs),
        ]


def cub(types: int, blocks: int, items: int) -> Workload:
    """Three algorithms, by up to four values of each of the other parameters."""
    template = {
        "T": ["float", "int", "double", "long"][:types],
        "BLOCK": [128, 256, 512, 64][:blocks],
        "ITEMS": [4, 8, 2, 1][:items],
        "ALGORITHM": [f"cub::BLOCK_REDUCE_{name}" for name in ("RAKING", "RAKING_COMMUTATIVE_ONLY", "WARP_REDUCTIONS")],
    }
    kernels = {"block_reduce": {"source": "block_reduce.cuh", "template": template}}
    manifest = {"version": 1, "archs": ["sm_80", "sm_90"], "options": ["-std=c++17"], "kernels": kernels}
    return Workload(HERE / "kernels" / "block_reduce.cuh", manifest, "const {T}*, {T}*, int")


def cutlass(count: int) -> Workload:
    """The CUTLASS example's own manifest, with up to eight GEMMs."""
    example = ROOT / "examples" / "cutlass"
    manifest = yaml.safe_load((example / "gemm.yaml").read_text())
    manifest["kernels"]["gemm"]["template"]["GEMM"] = [
        f"example::Gemm<cutlass::{element}, {m}, {n}, {stages}>"
        for element, stages in (("half_t", 3), ("bfloat16_t", 4))
        for m in (64, 128)
        for n in (64, 128)
    ][:count]
    return Workload(example / "gemm.cuh", manifest, "{GEMM}::Params")


def tiny(count: int, entries: int = 1, archs: Iterable[str] = ("sm_90",), **settings: object) -> Workload:
    """`count` variants in each of the entries tiny0, tiny1 and so on, which share their instantiations."""
    entry = {"source": "tiny.cuh", "function": "tiny", "template": {"N": list(range(count))}}
    kernels = {f"tiny{number}": entry for number in range(entries)}
    manifest = {"version": 1, "archs": list(archs), "options": [], "kernels": kernels, **settings}
    return Workload(HERE / "kernels" / "tiny.cuh", manifest, "int*")


def plain(count: int, folder: Path) -> Workload:
    """Kernels that are no templates, in a source that is written in `folder`."""
    names, source = [f"plain{number}" for number in range(count)], folder / "plain.cu"
    source.write_text(
        "".join(f"__global__ void {name}(int* out) {{ *out = {at}; }}\n" for at, name in enumerate(names))
    )
    kernels = {name: {"source": source.name} for name in names}
    return Workload(source, {"version": 1, "archs": ["sm_90"], "options": [], "kernels": kernels}, "int*")
