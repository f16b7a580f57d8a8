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
    """A source file, and the manifest that lists its variants."""

    source: Path
    manifest: dict[str, Any]
    signature: str  # the kernel's parameters, with {NAME} for a template parameter

    def check_out(self, folder: Path) -> Path:
        """Write the source, the manifest and an SConstruct into `folder`, and return that."""
        shutil.copy(self.source, folder)
        (folder / "kernels.yaml").write_text(json.dumps(self.manifest))
        (folder / "SConstruct").write_text(SCONSTRUCT)
        return folder

    def with_archs(self, archs: list[str]) -> Workload:
        """Return the same kernels, for other targets."""
        return self._replace(manifest=self.manifest | {"archs": archs})

    def instantiations(self) -> list[str]:
        """Return the C++ that instantiates each variant of the first entry. A kernel that is no template needs none."""
        name, entry = next(iter(self.manifest["kernels"].items()))
        if "template" not in entry:
            return []
        function = entry.get("function", name)
        template = entry["template"]
        lines = []
        for values in itertools.product(*template.values()):
            arguments = ", ".join(str(value) for value in values)
            parameters = self.signature.format(**dict(zip(template, values, strict=True)))
            lines.append(f"template __global__ void {function}<{arguments}>({parameters});")
        return lines

    def unit(self, instantiations: list[str]) -> str:
        """Return the text of a translation unit that includes the source, and has these instantiations."""
        return "\n".join([f'#include "{self.source.name}"', *instantiations, ""])

    def nvcc_options(self, archs: Iterable[str]) -> list[str]:
        """Return the options that ask nvcc for what a bundle holds: compressed machine code, and no host code."""
        options = ["-fatbin", "-Xfatbin", "-compress-all", *self.manifest["options"], *include_options(self.manifest)]
        for arch in archs:
            virtual_arch = arch.replace("sm", "compute")
            options.append(f"-gencode=arch={virtual_arch},code={arch}")
        return options


def include_options(manifest: dict[str, Any]) -> list[str]:
    """Return an -I option for each of a manifest's `include_dirs`, which must all lie in Python packages."""
    return [f"-I{package_folder(item['package']) / item['path']}" for item in manifest.get("include_dirs", ())]


def cub(values: int) -> Workload:
    """Return a CUB block reduction in three algorithms, with up to four `values` of each other parameter."""
    template = {
        "T": ["float", "int", "double", "long"][:values],
        "BLOCK": [128, 256, 512, 64][:values],
        "ITEMS": [4, 8, 2, 1][:values],
        "ALGORITHM": [f"cub::BLOCK_REDUCE_{name}" for name in ("RAKING", "RAKING_COMMUTATIVE_ONLY", "WARP_REDUCTIONS")],
    }
    kernels = {"block_reduce": {"source": "block_reduce.cuh", "template": template}}
    manifest = {"version": 1, "archs": ["sm_80", "sm_90"], "options": ["-std=c++17"], "kernels": kernels}
    return Workload(HERE / "kernels" / "block_reduce.cuh", manifest, "const {T}*, {T}*, int")


def cutlass(count: int) -> Workload:
    """Return the CUTLASS example's own manifest, with up to eight GEMMs."""
    example = ROOT / "examples" / "cutlass"
    manifest = yaml.safe_load((example / "gemm.yaml").read_text())
    gemms = []
    for element, stages in ("half_t", 3), ("bfloat16_t", 4):
        for m, n in itertools.product((64, 128), repeat=2):
            gemms.append(f"example::Gemm<cutlass::{element}, {m}, {n}, {stages}>")
    manifest["kernels"]["gemm"]["template"]["GEMM"] = gemms[:count]
    return Workload(example / "gemm.cuh", manifest, "{GEMM}::Params")


def structs(kernel: str) -> Workload:
    """Return one of the small kernels that take structs."""
    manifest = {"version": 1, "archs": ["sm_90"], "options": [], "kernels": {kernel: {"source": "structs.cu"}}}
    return Workload(HERE / "kernels" / "structs.cu", manifest, signature="")


def tiny(count: int, entries: int = 1, archs: Iterable[str] = ("sm_90",), **settings: object) -> Workload:
    """Return `count` variants in each of the entries tiny0, tiny1 and so on, which share their instantiations."""
    entry = {"source": "tiny.cuh", "function": "tiny", "template": {"N": list(range(count))}}
    kernels = {f"tiny{number}": entry for number in range(entries)}
    manifest = {"version": 1, "archs": list(archs), "options": [], "kernels": kernels, **settings}
    return Workload(HERE / "kernels" / "tiny.cuh", manifest, "int*")


def plain(count: int, folder: Path) -> Workload:
    """Return `count` kernels that are no templates, with an entry each. Their source is written in `folder`."""
    source = folder / "plain.cu"
    lines = [f"__global__ void plain{number}(int* out) {{ *out = {number}; }}\n" for number in range(count)]
    source.write_text("".join(lines))
    kernels = {f"plain{number}": {"source": source.name} for number in range(count)}
    return Workload(source, {"version": 1, "archs": ["sm_90"], "options": [], "kernels": kernels}, "int*")
