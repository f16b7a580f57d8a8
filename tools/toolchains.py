"""Runs the recipe's tests on other CUDA toolkits, the suite on the oldest and newest Python, and tests/pytorch.

`no-native` runs the suite with every launch made in Python, as where there is no C compiler. `slow` runs the tests
that the suite leaves out.
The CUDA 12 toolkits and the Pythons come from conda-forge, through micromamba. Each CUDA build of PyTorch gets an
environment of about 5 GB. All is kept in the XDG cache folder.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cubinet-dev"
TARGETS = (
    *("nvcc-12.4", "nvcc-12.9", "nvcc-13", "python-3.10", "python-3.15"),
    *("torch-2.11", "torch-2.13", "no-native", "slow"),
)
SUITE = ("dev", "test", "-n", "auto", "--dist=loadfile")


def run(*command: str | Path, **environment: str) -> None:
    subprocess.run(command, cwd=ROOT, env={**os.environ, **environment}, check=True)


def from_conda_forge(folder: Path, program: str, *packages: str) -> Path:
    if not (folder / "bin" / program).exists():
        if not shutil.which("micromamba"):
            sys.exit(f"toolchains: {folder.name} needs micromamba on PATH")
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge", *packages)
    return folder / "bin" / program


def check_pytorch(folder: Path, version: str, pytest_arguments: list[str]) -> None:
    """The compiler, and the headers for the stand-ins, are this environment's."""
    sys.path.insert(0, str(ROOT / "tests"))
    import standin
    from workspace import real_nvcc

    python = folder / "bin" / "python"
    if not (folder / "bin" / "pip").exists():
        run(sys.executable, "-m", "venv", folder)
    # It pins its own CUDA packages. With "==", a build such as 2.13.0+cpu would do.
    run(python, "-m", "pip", "install", "--quiet", f"torch==={version}.0", "numpy")
    run(python, "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "blake3", "pytest", "pyyaml", "scons")
    run(python, "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "apache-tvm-ffi")  # for ./dev bench tensors
    run(
        *(python, "-m", "pytest", "-q", "tests/pytorch", *pytest_arguments),
        PYTHONPATH=os.pathsep.join(str(ROOT / top) for top in ("runtime", "site_scons")),
        LD_PRELOAD=str(standin.build_runtime(folder)),
        LD_LIBRARY_PATH=str(standin.build().parent),  # where Triton looks for the driver
        CUBINET_NVCC=real_nvcc(),
    )


def check(target: str, pytest_arguments: list[str]) -> None:
    kind, _, version = target.partition("-")
    folder = CACHE / target
    if target == "no-native":
        run(sys.executable, *SUITE, *pytest_arguments, CUBINET_NATIVE="off")
        return
    if target == "slow":
        run(sys.executable, *SUITE, "-m", "slow", *pytest_arguments)
        return
    if kind == "torch":
        check_pytorch(folder, version, pytest_arguments)
        return
    if kind == "python":
        python = from_conda_forge(folder, "python", f"python={version}")
        run(python, *SUITE, *pytest_arguments, DEV_VENV=f"{folder}-venv")
        return
    if version == "13":
        newest = "cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]>=13,<14"
        run(sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", folder, newest)
        nvcc = folder / "nvidia" / "cu13" / "bin" / "nvcc"
    else:
        nvcc = from_conda_forge(folder, "nvcc", "cuda-nvcc-impl", "cuda-cudart-dev", f"cuda-version={version}")
    run(nvcc, "--version")
    environment = {"CUBINET_NVCC": str(nvcc), "STANDIN_DRIVER": "13990"}  # a driver that takes any of their PTX
    run(sys.executable, "-m", "pytest", "-q", "-n", "auto", "-m", "recipe", *pytest_arguments, **environment)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev toolchains", description=__doc__, epilog="Other arguments go to pytest."
    )
    parser.add_argument("--only", action="append", choices=TARGETS, help="run just this one; repeatable")
    arguments, pytest_arguments = parser.parse_known_args()
    failed = []
    for target in arguments.only or TARGETS:
        print(f"== {target}", flush=True)
        try:
            check(target, pytest_arguments)
        except subprocess.CalledProcessError:
            failed.append(target)
    print(f"failed: {', '.join(failed)}" if failed else "all passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
