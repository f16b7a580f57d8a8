"""Run the tests on what `./dev test` does not use.

  nvcc-X.Y     the tests marked `recipe`, on that CUDA toolkit; nvcc-13 is the newest 13.x
  old-ptxas    the newest toolkit's PTX of the demonstration kernels and the examples, on CUDA 12's ptxas
  python-X.Y   the quick tests, on the oldest and the newest Python
  torch-X.Y    tests/pytorch and tests/extensions, on that CUDA build of PyTorch, in an environment of about 5 GB
  one-wheel    one wheel of examples/extension, on the oldest PyTorch and Python, and on the newest PyTorch
  no-native    the quick tests, with every launch made in Python, as where there is no C compiler

The CUDA 12 toolkits, the Pythons and the oldest PyTorch, which is a CPU build, come from conda-forge, through
micromamba. All is kept in the XDG cache folder.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cubinet-dev"

PYTORCH_RELEASES = {"torch-2.11": "2.11.0", "torch-2.13": "2.13.0", "torch-2.14": "2.14.1"}
NEWEST_PYTORCH = list(PYTORCH_RELEASES)[-1]
OLDEST_FOR_EXTENSIONS = (
    "python=3.10",
    "pytorch=2.6.0=cpu_generic*",
    "blake3",
    "numpy",
    "pytest",
    "pyyaml",
    "setuptools",
)
TARGETS = (
    *("nvcc-12.4", "nvcc-12.9", "nvcc-13", "old-ptxas", "python-3.10", "python-3.15"),
    *(*PYTORCH_RELEASES, "one-wheel", "no-native"),
)
IN_PARALLEL = ("-n", "auto", "--dist=loadfile", "--no-loadscope-reorder")  # as in ./dev
NO_TESTS_CHOSEN = 5  # an exit status of pytest's
QUICK_TESTS = ("dev", "test", *IN_PARALLEL)


def run(*command: str | Path, **environment: str) -> None:
    """Run a command in the checkout, with more environment variables. Raise `CalledProcessError` if it fails."""
    subprocess.run(command, cwd=ROOT, env={**os.environ, **environment}, check=True)


def pip_install(python: str | Path, *arguments: str | Path) -> None:
    """Install packages with the pip of `python`."""
    run(python, "-m", "pip", "install", "--quiet", *arguments)


def from_conda_forge(folder: Path, program: str, *packages: str) -> Path:
    """Return the path of `program` in `folder`, installing `packages` there if it is missing."""
    path = folder / "bin" / program
    if not path.exists():
        if not shutil.which("micromamba"):
            sys.exit(f"toolchains: {folder.name} needs micromamba on PATH")
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge", *packages)
    return path


def install_nvcc(folder: Path, version: str) -> Path:
    """Install a CUDA toolkit in `folder`, and return its nvcc. NVIDIA's wheels have a whole nvcc only from 13 on."""
    if version != "13":
        return from_conda_forge(folder, "nvcc", "cuda-nvcc-impl", "cuda-cudart-dev", f"cuda-version={version}")
    pip_install(sys.executable, "--upgrade", "--target", folder, "cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]>=13,<14")
    return folder / "nvidia" / "cu13" / "bin" / "nvcc"


def install_ptxas(version: str) -> Path:
    """Return the ptxas of a CUDA 12 release, such as "12.4". It is installed aside, since tests may ask at once."""
    folder = CACHE / f"ptxas-{version}"
    ptxas = folder / "nvidia" / "cuda_nvcc" / "bin" / "ptxas"
    if not ptxas.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch, "ptxas")
            pip_install(sys.executable, "--no-deps", "--target", draft, f"nvidia-cuda-nvcc-cu12=={version}.*")
            with contextlib.suppress(OSError):  # another process was first
                draft.rename(folder)
    return ptxas


def install_pytorch(folder: Path, release: str) -> Path:
    """Make `folder` an environment with a CUDA build of PyTorch and the tests' packages. Return its Python."""
    python = folder / "bin" / "python"
    if not (folder / "bin" / "pip").exists():
        run(sys.executable, "-m", "venv", folder)
    # PyTorch pins its own CUDA packages, which constraints.txt would contradict. With "==", a build such as
    # 2.13.0+cpu would do. Most of its modules are never imported, so compiling them all would waste a minute.
    pip_install(python, "--no-compile", f"torch==={release}", "numpy")
    packages = [
        "blake3",
        "pytest",
        "pyyaml",
        "rich",
        "scons",
        "setuptools",
        "apache-tvm-ffi",
    ]  # the last is for ./dev bench tensors
    pip_install(python, "-c", "constraints.txt", *packages)
    return python


def check_nvcc(nvcc: Path, pytest_arguments: list[str]) -> None:
    """Run the recipe's tests with another nvcc."""
    run(nvcc, "--version")
    command = [sys.executable, "-m", "pytest", "-q", *IN_PARALLEL, "-m", "recipe", *pytest_arguments]
    run(*command, CUBINET_NVCC=str(nvcc))


def check_old_ptxas(nvcc: Path, pytest_arguments: list[str]) -> None:
    """Check that CUDA 12's assemblers and drivers take what `nvcc` builds."""
    tests = ["tests/compiler/test_old_ptxas.py", "tests/test_old_drivers.py"]
    command = [sys.executable, "-m", "pytest", "-q", "-m", "", *tests, *pytest_arguments]
    run(*command, CUBINET_NVCC=str(nvcc), OLD_PTXAS_ON_EVERYTHING="1")


def check_pytorch(folder: Path, release: str, pytest_arguments: list[str]) -> None:
    """Run the tests that need PyTorch in its environment, with this environment's nvcc and stand-ins."""
    sys.path.insert(0, str(ROOT / "tests"))
    import standin
    from workspace import real_nvcc

    python = install_pytorch(folder, release)
    environment = {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "runtime"), str(ROOT / "site_scons")]),
        "LD_PRELOAD": str(standin.build_runtime(folder)),
        "LD_LIBRARY_PATH": str(standin.build().parent),  # where Triton looks for the driver
        "CUBINET_NVCC": real_nvcc(),
    }

    def run_tests(tests: list[str]) -> subprocess.CompletedProcess[str]:
        """Run pytest, and print its report in one piece."""
        command = [python, "-m", "pytest", "-q", *tests, *pytest_arguments]
        result = subprocess.run(command, cwd=ROOT, env={**os.environ, **environment}, capture_output=True, text=True)
        print(f"-- {tests[0]}\n{result.stdout}{result.stderr}", flush=True)
        return result

    # Each of these sets PyTorch up in its own way, for the life of a process.
    rehearsal = ["tests/gpu/test_extension.py", "tests/gpu/test_pytorch.py", "--gpu", "--rehearse"]
    selections = [["tests/pytorch"], ["tests/extensions"], rehearsal]
    with ThreadPoolExecutor() as pool:
        for result in pool.map(run_tests, selections):
            if not (pytest_arguments and result.returncode == NO_TESTS_CHOSEN):
                result.check_returncode()


def check_one_wheel(pythons: list[Path], pytest_arguments: list[str]) -> None:
    """Build the example extension once, and run its tests for the CPU with each Python and its PyTorch."""
    example = ROOT / "examples" / "extension"
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch, "site")
        run(sys.executable, "-m", "cubinet_build", "wheel", example, "--arch", "compute_80", "-o", scratch)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(site)
        path = os.pathsep.join([str(site), str(ROOT / "runtime")])
        for python in pythons:
            run(python, "-c", "import sys, torch; print('Python', sys.version.split()[0], 'with', torch.__version__)")
            run(python, "-m", "pytest", "-q", example / "tests", "-k", "not cuda", *pytest_arguments, PYTHONPATH=path)


def check(target: str, pytest_arguments: list[str]) -> None:
    """Install what one of `TARGETS` needs, and run its tests. Raise `CalledProcessError` if they fail."""
    kind, _, version = target.partition("-")
    folder = CACHE / target
    if kind == "nvcc":
        check_nvcc(install_nvcc(folder, version), pytest_arguments)
    elif target == "old-ptxas":
        check_old_ptxas(install_nvcc(CACHE / "nvcc-13", "13"), pytest_arguments)
    elif kind == "python":
        python = from_conda_forge(folder, "python", f"python={version}")
        run(python, *QUICK_TESTS, *pytest_arguments, DEV_VENV=f"{folder}-venv")
    elif kind == "torch":
        check_pytorch(folder, PYTORCH_RELEASES[target], pytest_arguments)
    elif target == "one-wheel":
        oldest = from_conda_forge(folder, "python", *OLDEST_FOR_EXTENSIONS)
        newest = install_pytorch(CACHE / NEWEST_PYTORCH, PYTORCH_RELEASES[NEWEST_PYTORCH])
        check_one_wheel([oldest, newest], pytest_arguments)
    else:
        run(sys.executable, *QUICK_TESTS, *pytest_arguments, CUBINET_NATIVE="off")


def main() -> int:
    """Check each target, even after one has failed, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="./dev toolchains",
        description=__doc__,
        epilog="Other arguments go to pytest.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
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
    if failed:
        print(f"failed: {', '.join(failed)}")
        return 1
    print("all passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
