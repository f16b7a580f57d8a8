"""PyTorch extensions as they are, built by cubinet and by PyTorch's own builder."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from bench import HERE, ROOT, Bench, Times, import_standin, medians
from extension import PYTORCH, builder_variables, pytorch_python
from results import Measurement

_BUILDER = f"PyTorch {PYTORCH}'s builder"
# The binding must be linked first, and so sort first. Or the peer would call the unoptimised copies of inline functions
# that nvcc leaves in the other object, and take twice as long.
_SMALL = [HERE / "pytorch_small" / "binding.cpp", HERE / "pytorch_small" / "kernel.cu"]
_KERNELS = [HERE / "kernels" / "block_sorts.cu"]
_HEADER = "#include <torch/extension.h>\n"
_USES_A_TENSOR = "int64_t count(torch::Tensor x) { return x.numel(); }\n"
_CHARTED_CALL = "torch::empty_like, CUDA"
_SETUP = """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

module = CUDAExtension("timed", {sources}, extra_compile_args={{"cxx": ["-O2", "-g0"], "nvcc": []}})
setup(name="timed", ext_modules=[module], cmdclass={{"build_ext": BuildExtension}})
"""


class _Build(NamedTuple):
    """What a build cost, and the folder with its output."""

    times: Times
    folder: Path


def pytorch(bench: Bench) -> list[Measurement]:
    """Builds the same extensions with cubinet and with torch.utils.cpp_extension and Ninja, as sm_80 code and PTX,
    and takes processor time. The small one has a .cpp and a .cu file that both include torch/extension.h. It is built
    once with an empty store, and once with a store that has only cubinet's own objects, as any earlier extension
    leaves it. The other builds have such a store too. The empty .cu file is a whole build, with the header and
    without: medians of 3. A source gets only the headers that it can need, so it is also built with one function that
    takes a tensor. The project of kernels is 48 of CUB's block sorts and has no header of PyTorch; it is built once.
    Each call takes two tensors and allocates one, and the one with torch::empty_like also checks them. Both builds of
    the small extension are called in one process, on the stand-in driver: medians of 25 interleaved batches. It needs
    the PyTorch of ./dev test --full."""
    their_small = _with_pytorch(bench, "their-small", _SMALL)
    their_kernels = _with_pytorch(bench, "their-kernels", _KERNELS)

    cold = _with_cubinet(bench, "cold", _SMALL, bench.fresh("empty"))
    seed = bench.fresh("seed")
    _build_text(bench, "int seed;\n", seed)
    second = _with_cubinet(bench, "second", _SMALL, _copy_of(bench, seed))
    with_header, with_tensor, without = medians(
        bench.size(3, 1),
        lambda: _build_text(bench, _HEADER, _copy_of(bench, seed)),
        lambda: _build_text(bench, _HEADER + _USES_A_TENSOR, _copy_of(bench, seed)),
        lambda: _build_text(bench, "\n", _copy_of(bench, seed)),
    )
    kernels = _with_cubinet(bench, "kernels", _KERNELS, _copy_of(bench, seed))
    calls = _time_calls(bench, cold, their_small)

    small_time = their_small.times.cpu
    charted = {"faster": 6, "headline": True}
    return [
        Measurement("small extension, empty store", cold.times.cpu, _BUILDER, small_time, **charted),
        Measurement("small extension, after another", second.times.cpu, _BUILDER, small_time, **charted),
        Measurement("empty .cu with torch/extension.h", with_header.cpu, "one without", without.cpu, times=2.5),
        Measurement("the same, with a tensor in use", with_tensor.cpu, "one without", without.cpu),
        Measurement("extension of kernels alone", kernels.times.cpu, _BUILDER, their_kernels.times.cpu, times=1.15),
        *(_call_row(way, ours, theirs) for way, (ours, theirs) in calls.items()),
    ]


def _call_row(way: str, ours: float, theirs: float) -> Measurement:
    """Return the row for one way to allocate. The chart shows the commonest."""
    return Measurement(f"call with {way}", ours, "pybind11", theirs, times=2, headline=way == _CHARTED_CALL)


def _project(bench: Bench, name: str, sources: list[Path]) -> Path:
    """Return a new folder with a copy of each source."""
    folder = bench.fresh(name)
    for source in sources:
        shutil.copy(source, folder)
    return folder


def _copy_of(bench: Bench, store: Path) -> Path:
    """Return a new store with all that `store` has."""
    return shutil.copytree(store, bench.fresh("copied-store"), dirs_exist_ok=True)


def _with_pytorch(bench: Bench, name: str, sources: list[Path]) -> _Build:
    """Build an extension with PyTorch's builder, in the folder `name`."""
    python = pytorch_python()
    folder = _project(bench, name, sources)
    (folder / "setup.py").write_text(_SETUP.format(sources=[source.name for source in sources]))
    run = bench.run(python, "setup.py", "build_ext", "--inplace", cwd=folder, env=builder_variables(bench))
    return _Build(run.times, folder)


def _with_cubinet(bench: Bench, name: str, sources: list[Path], store: Path) -> _Build:
    """Build an extension with cubinet, in the folder `name`."""
    folder = _project(bench, name, sources)
    extension = {"sources": [source.name for source in sources]}
    manifest = {"archs": ["sm_80", "compute_80"], "extensions": {"timed": extension}}
    (folder / "kernels.yaml").write_text(json.dumps(manifest))
    run, _ = bench.build(folder, store=store)
    return _Build(run.times, folder)


def _build_text(bench: Bench, text: str, store: Path) -> Times:
    """Build an extension whose only source is a .cu file with this text."""
    source = bench.fresh("text") / "only.cu"
    source.write_text(text)
    return _with_cubinet(bench, "only", [source], store).times


def _time_calls(bench: Bench, ours: _Build, theirs: _Build) -> dict[str, list[float]]:
    """Return the processor seconds of a call of each build, by the way that it allocates."""
    env = bench.standin | {
        "LD_PRELOAD": import_standin().build_runtime(bench.fresh("site")),
        "PYTHONPATH": os.pathsep.join([str(theirs.folder), str(ROOT / "runtime")]),
    }
    arguments = (ours.folder / "kernels.cubinet", bench.size(10_000, 1_000))
    return json.loads(bench.run(pytorch_python(), HERE / "probes" / "allocate.py", *arguments, env=env).output)
