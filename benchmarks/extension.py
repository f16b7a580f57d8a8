"""A launcher, beside the same host function as a PyTorch extension."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import zipfile
from pathlib import Path

import yaml

from bench import CUBINET, HERE, ROOT, Bench, Run, package_folder, require
from results import Row

_EXAMPLE = ROOT / "examples" / "cutlass"
_PYTORCH = "2.13"
_PEER = f"PyTorch {_PYTORCH} extension"


def extension(bench: Bench) -> list[Row]:
    """Makes a wheel of the Ampere GEMM of examples/cutlass, as sm_80 code and PTX, with an empty store. The peer is
    the same source as a stripped torch.utils.cpp_extension module, built by setuptools and Ninja on the same cores.
    Each is timed once. Both wheels are then called on the same tensors in one process, on the stand-in driver:
    medians of the processor time of 25 interleaved batches. The extension's launch is only counted, and reaches
    neither the CUDA runtime nor the driver, which favours it. It needs ./dev toolchains --only torch-2.13."""
    python, store = pytorch_python(), bench.fresh("empty")
    runs, ours = _with_cubinet(bench, store, "ours")
    _, closed = _with_cubinet(bench, store, "closed", "--no-sources")
    run, theirs = _with_pytorch(bench, python)
    our_call, their_call = _calls(bench, python, [ours, theirs])
    return [
        Row("GEMM, source to wheel", sum(one.seconds for one in runs), _PEER, run.seconds),
        Row("GEMM, source to wheel: processor time", sum(one.cpu for one in runs), _PEER, run.cpu),
        Row("GEMM wheel, with sources for JIT", ours.stat().st_size, _PEER, theirs.stat().st_size, "bytes"),
        Row("GEMM wheel, --no-sources", closed.stat().st_size, _PEER, theirs.stat().st_size, "bytes"),
        Row("GEMM call: processor time", our_call, _PEER, their_call),
    ]


def pytorch_python() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    python = cache / "cubinet-dev" / f"torch-{_PYTORCH}" / "bin" / "python"
    require(python.exists(), f"there is no {python}; ./dev toolchains --only torch-{_PYTORCH} makes it")
    return python


def _with_cubinet(bench: Bench, store: Path, name: str, *options: str) -> tuple[list[Run], Path]:
    folder = bench.fresh(name)
    shutil.copy(_EXAMPLE / "ampere.cu", folder)
    shutil.copy(_EXAMPLE / "ampere.yaml", folder / "kernels.yaml")
    built, _ = bench.build(folder, *options, store=store)
    packed = bench.run(
        *CUBINET, "wheel", "kernels.cubinet", "--name=cubinet-gemm", "--version=1", "-o", ".", cwd=folder
    )
    return [built, packed], next(folder.glob("*.whl"))


def _with_pytorch(bench: Bench, python: Path) -> tuple[Run, Path]:
    folder = shutil.copytree(HERE / "pytorch_gemm", bench.fresh("theirs"), dirs_exist_ok=True)
    shutil.copy(_EXAMPLE / "ampere.cu", folder)
    manifest = yaml.safe_load((_EXAMPLE / "ampere.yaml").read_text())
    includes = [f"-I{package_folder(item['package']) / item['path']}" for item in manifest["include_dirs"]]
    toolkit, libraries = Path(bench.toolchain["nvcc"]["path"]).parent.parent, bench.fresh("libraries")
    for library in sorted(toolkit.glob("lib*/libcudart.so.*"))[:1]:  # the toolkit's wheels lack the linker's name
        (libraries / "libcudart.so").symlink_to(library)
    env = {
        "CUDA_HOME": toolkit,
        "LIBRARY_PATH": libraries,
        "MAX_JOBS": bench.jobs,
        "TORCH_CUDA_ARCH_LIST": "8.0+PTX",
        "TORCH_NO_COMPILER_WRAPPER": 1,  # or it compiles in sccache's server, whose time is not counted
        "GEMM_OPTIONS": shlex.join([*manifest["options"], *includes]),
    }
    return bench.run(python, "setup.py", "bdist_wheel", cwd=folder, env=env), next(folder.glob("dist/*.whl"))


def _calls(bench: Bench, python: Path, wheels: list[Path]) -> list[float]:
    site, env = bench.fresh("site"), bench.standin
    import standin  # which the line above made importable

    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    bench.run("gcc", "-O2", "-shared", "-fPIC", HERE / "probes" / "launches.c", "-o", site / "launches.so")
    env = env | {
        "LD_PRELOAD": f"{site / 'launches.so'}:{standin.build_runtime(site)}",
        "PYTHONPATH": os.pathsep.join(map(str, [site, ROOT / "runtime", ROOT / "tests"])),
    }
    return json.loads(bench.run(python, HERE / "probes" / "gemm.py", bench.size(10_000, 1_000), env=env).output)
