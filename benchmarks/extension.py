"""A launcher, beside the same host function as a PyTorch extension."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import zipfile
from pathlib import Path

import yaml

from bench import CUBINET, HERE, ROOT, Bench, Times, import_standin, require
from results import Measurement, timed_rows
from workloads import include_options

_EXAMPLE = ROOT / "examples" / "cutlass"
PYTORCH = "2.14"
_PEER = f"PyTorch {PYTORCH} extension"


def extension(bench: Bench) -> list[Measurement]:
    """Makes a wheel of the Ampere GEMM of examples/cutlass, as sm_80 code and PTX, with an empty store. The peer is
    the same source as a stripped torch.utils.cpp_extension module, built by setuptools and Ninja on the same cores.
    Each is timed once. Both wheels are then called on the same tensors in one process, on the stand-in driver:
    medians of the processor time of 25 interleaved batches. The extension's launch is only counted, and reaches
    neither the CUDA runtime nor the driver, which favours it. It needs the PyTorch of ./dev test --full."""
    python = pytorch_python()
    store = bench.fresh("empty")
    our_times, our_wheel = _with_cubinet(bench, store, "ours")
    _, closed_wheel = _with_cubinet(bench, store, "closed", "--no-sources")
    their_times, their_wheel = _with_pytorch(bench, python)
    our_call, their_call = _time_calls(bench, python, [our_wheel, their_wheel])
    their_size = their_wheel.stat().st_size
    return [
        *timed_rows("GEMM, source to wheel", our_times, _PEER, their_times),
        Measurement("GEMM wheel, with sources for JIT", our_wheel.stat().st_size, _PEER, their_size, "bytes"),
        Measurement("GEMM wheel, --no-sources", closed_wheel.stat().st_size, _PEER, their_size, "bytes"),
        Measurement("GEMM call: processor time", our_call, _PEER, their_call),
    ]


def pytorch_python() -> Path:
    """Return the Python of the environment with PyTorch that `./dev test --full` makes."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    python = cache / "cubinet-dev" / f"torch-{PYTORCH}" / "bin" / "python"
    require(python.exists(), f"there is no {python}; ./dev toolchains --only torch-{PYTORCH} makes it")
    return python


def builder_variables(bench: Bench) -> dict[str, object]:
    """Return the variables with which PyTorch's builder uses the bench's toolkit and cores, for sm_80 code and PTX."""
    toolkit = Path(bench.toolchain["nvcc"]["path"]).parent.parent
    libraries = bench.fresh("libraries")
    runtimes = sorted(toolkit.glob("lib*/libcudart.so.*"))
    if runtimes:
        (libraries / "libcudart.so").symlink_to(runtimes[0])  # the toolkit's wheels lack the linker's name
    return {
        "CUDA_HOME": toolkit,
        "LIBRARY_PATH": libraries,
        "MAX_JOBS": bench.jobs,
        "TORCH_CUDA_ARCH_LIST": "8.0+PTX",
        "TORCH_NO_COMPILER_WRAPPER": 1,  # or it compiles in sccache's server, whose time is not counted
    }


def _with_cubinet(bench: Bench, store: Path, name: str, *options: str) -> tuple[Times, Path]:
    """Build the example in the folder `name`, and pack it. Return the time of both commands, and the wheel."""
    folder = bench.fresh(name)
    shutil.copy(_EXAMPLE / "ampere.cu", folder)
    shutil.copy(_EXAMPLE / "ampere.yaml", folder / "kernels.yaml")
    build, _ = bench.build(folder, *options, store=store)
    pack = bench.run(*CUBINET, "wheel", "kernels.cubinet", "--name=cubinet-gemm", "--version=1", "-o", ".", cwd=folder)
    total = Times(wall=build.times.wall + pack.times.wall, cpu=build.times.cpu + pack.times.cpu)
    return total, next(folder.glob("*.whl"))


def _with_pytorch(bench: Bench, python: Path) -> tuple[Times, Path]:
    """Build the example as a PyTorch extension. Return the time that it took, and the wheel."""
    folder = shutil.copytree(HERE / "pytorch_gemm", bench.fresh("theirs"), dirs_exist_ok=True)
    shutil.copy(_EXAMPLE / "ampere.cu", folder)
    manifest = yaml.safe_load((_EXAMPLE / "ampere.yaml").read_text())
    env = builder_variables(bench) | {"GEMM_OPTIONS": shlex.join([*manifest["options"], *include_options(manifest)])}
    run = bench.run(python, "setup.py", "bdist_wheel", cwd=folder, env=env)
    return run.times, next(folder.glob("dist/*.whl"))


def _time_calls(bench: Bench, python: Path, wheels: list[Path]) -> list[float]:
    """Unpack both wheels, and return the processor seconds of a call of the launcher and of the extension."""
    site = bench.fresh("site")
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    launch_counter = site / "launches.so"
    bench.run("gcc", "-O2", "-shared", "-fPIC", HERE / "probes" / "launches.c", "-o", launch_counter)
    env = bench.standin | {
        "LD_PRELOAD": f"{launch_counter}:{import_standin().build_runtime(site)}",
        "PYTHONPATH": os.pathsep.join([str(site), str(ROOT / "runtime"), str(ROOT / "tests")]),
    }
    calls = bench.size(10_000, 1_000)
    return json.loads(bench.run(python, HERE / "probes" / "gemm.py", calls, env=env).output)
