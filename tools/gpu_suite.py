"""Set up and run the tests that need a GPU. Other arguments go to pytest, as in `-k cluster`.

What they need is installed under build/gpu/, and this Python's own NumPy, PyTorch and CuPy stay in view.
For a machine with no network:

    ./dev gpu --download build/wheels --python-version 3.12    on a connected one, of the same processor type
    ./dev gpu --wheels build/wheels                            there, after copying the checkout and that folder

build/demo.cubinet is tested as it is if it matches the sources, and is otherwise built first.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONSTRAINTS = ROOT / "constraints.txt"
TOOLKITS = ROOT / "runtime/cubinet/compiler/toolchain/toolkits.py"  # run by its path: cubinet may not be installed
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
WORK_FOLDER = ROOT / "build" / "gpu" / f"python{THIS_PYTHON}"

REQUIRED = ("blake3", "packaging", "pyyaml", "scons", "setuptools", "urllib3", "pytest")
TOOLKIT = "cuda-toolkit[nvcc,nvrtc,cccl,cudart,crt,nvvm]"
CUTLASS = "nvidia-cutlass"  # only its headers are used
PYCUDA_HEADERS = "cuda-toolkit[cudart,crt,profiler]"


def say(message: str) -> None:
    """Print a line of progress."""
    print(f"gpu: {message}", file=sys.stderr, flush=True)


def pip(python: str | Path, *arguments: str | Path) -> None:
    """Run the pip of `python` quietly, and raise `CalledProcessError` if it fails."""
    subprocess.run([python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


def find_python(version: str) -> str | None:
    """Return the path of a working Python of this version, such as "3.12", or None if PATH has none."""
    if version == THIS_PYTHON:
        return sys.executable
    program = shutil.which(f"python{version}")
    if not program:
        return None
    # A pyenv shim is on PATH for every installed version, but runs only the selected one.
    environment = {**os.environ, "PYENV_VERSION": version}
    command = [program, "-c", "import sys; print(sys.executable)"]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip() or None


def add_pycuda(python: Path, folder: Path) -> list[Path]:
    """Build PyCUDA's wheel with `python`, and copy it to `folder`. Return it in a list, empty if the build fails."""
    pip(python, "install", "-c", CONSTRAINTS, PYCUDA_HEADERS)
    wheel_dir = python.parent.parent / "wheel"
    if subprocess.call([python, ROOT / "tools" / "build_pycuda.py", "--wheel-dir", wheel_dir]):
        say("PyCUDA did not build (it needs g++ and Python's headers), so its tests will skip")
        return []
    return [Path(shutil.copy(wheel, folder)) for wheel in wheel_dir.glob("*.whl")]


def download(folder: Path, version: str, toolkit: bool) -> None:
    """Fill `folder` with the wheels that the tests need on Python `version`, and the `toolkit`'s if asked."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted: list[str | Path] = [*REQUIRED, "numpy"]
    if toolkit:
        wanted.append(TOOLKIT)
    with tempfile.TemporaryDirectory() as scratch:
        python = Path(sys.executable)
        target_python = find_python(version)
        if target_python:
            subprocess.run([target_python, "-m", "venv", scratch], check=True)
            python = Path(scratch, "bin", "python")
            wanted += add_pycuda(python, folder)
        else:
            say(f"PATH has no python{version} to build PyCUDA with, so its tests will skip")
            if version == "3.10":  # pip judges pytest's conditions by the Python that runs it
                wanted += ["exceptiongroup", "tomli"]
        for_target = ["--python-version", version, "--only-binary", ":all:"]
        pip(python, "download", "-c", CONSTRAINTS, *for_target, "--dest", folder, *wanted)
        pip(python, "download", "-c", CONSTRAINTS, *for_target, "--dest", folder, "--no-deps", CUTLASS)
    sizes = [wheel.stat().st_size for wheel in folder.glob("*.whl")]
    say(f"{folder} has {len(sizes)} wheels for Python {version}, {sum(sizes) / 2**20:.0f} MiB in all")


def has_nvcc() -> bool:
    """Return whether cubinet will find an nvcc on this machine."""
    find_toolkits = runpy.run_path(str(TOOLKITS))["find_toolkits"]
    programs = [toolkit.nvcc for toolkit in find_toolkits()]
    programs.append(os.environ.get("CUBINET_NVCC"))
    return any(shutil.which(program) for program in programs if program)


def fetch(toolkit: bool) -> Path:
    """Return a folder of wheels for this machine, which is downloaded once for each set of pins."""
    folder = WORK_FOLDER / "wheels"
    pins = f"{REQUIRED} {CUTLASS} {toolkit}\n{CONSTRAINTS.read_text()}"
    stamp = folder / "downloaded"
    if not stamp.exists() or stamp.read_text() != pins:
        shutil.rmtree(folder, ignore_errors=True)
        download(folder, THIS_PYTHON, toolkit)
        stamp.write_text(pins)
    return folder


def has_wheel(wheels: Path, project: str) -> bool:
    """Return whether the folder `wheels` has one of `project`, which is spelled as in a wheel's name."""
    return any(wheels.glob(f"{project}-*.whl"))


def requirements(wheels: Path) -> list[str]:
    """Return what to install from the folder `wheels`, in which PyCUDA and the toolkit are optional."""
    wanted = list(REQUIRED)
    if not importlib.util.find_spec("numpy"):  # PyTorch and CuPy must keep the NumPy that they were installed with
        wanted.append("numpy")
    if has_wheel(wheels, "pycuda"):
        wanted.append("pycuda")
    if has_wheel(wheels, "nvidia_cuda_nvcc"):
        wanted.append(TOOLKIT)
    return wanted


def install(wheels: Path) -> Path:
    """Install from `wheels` and nowhere else, unless that is done already. Return the packages' folder."""
    names = sorted(wheel.name for wheel in wheels.glob("*.whl"))
    if not names:
        sys.exit(f"gpu: {wheels} has no wheels; fill it with ./dev gpu --download {wheels}")
    wanted = requirements(wheels)
    site = WORK_FOLDER / "site"
    record = f"{wanted}\n{names}"
    stamp = site / "installed"
    if not stamp.exists() or stamp.read_text() != record:
        say(f"installing {', '.join(wanted)} into {site.relative_to(ROOT)}")
        shutil.rmtree(site, ignore_errors=True)
        source: list[str | Path] = ["--no-index", "--find-links", wheels]
        try:
            pip(sys.executable, "install", *source, "--no-warn-conflicts", "--target", site, *wanted)
            if has_wheel(wheels, "nvidia_cutlass"):
                pip(sys.executable, "install", *source, "--no-deps", "--target", site, CUTLASS)
        except subprocess.CalledProcessError:
            sys.exit(f"gpu: cannot install from {wheels}; this needs pip, and --python-version {THIS_PYTHON} wheels")
        stamp.write_text(record)
    return site


def run_suite(site: Path, pytest_arguments: list[str], bench: bool) -> int:
    """Run the GPU tests with the packages in `site`, then the benchmark if asked. Return the exit status."""
    path = [ROOT / "runtime", ROOT / "site_scons", site, os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(str(folder) for folder in path if folder),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the machine's plugins were installed for another pytest
    }

    def run(*arguments: str) -> int:
        return subprocess.call([sys.executable, *arguments], cwd=ROOT, env=environment)

    run("tools/build_native.py")
    run("-m", "cubinet_build", "doctor")  # for whoever reads the log; the tests decide what is a failure
    status = run("-m", "pytest", "tests/gpu", "--gpu", "-q", "--tb=short", *pytest_arguments)
    bench_status = run("benchmarks/gpu.py") if bench else 0
    return status or bench_status


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    """Return this script's own options, and the arguments that are left for pytest."""
    parser = argparse.ArgumentParser(
        "./dev gpu", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--download", type=Path, metavar="DIR", help="collect the wheels here, and run nothing")
    where.add_argument("--wheels", type=Path, metavar="DIR", help="install only from here, with no network")
    parser.add_argument("--python-version", metavar="X.Y", help="with --download: the GPU machine's Python")
    parser.add_argument("--toolkit", action="store_true", help="also download nvcc and NVRTC, which are large")
    parser.add_argument("--bench", action="store_true", help="run benchmarks/gpu.py after the tests")
    options, pytest_arguments = parser.parse_known_args()
    if options.python_version and not options.download:
        parser.error("--python-version goes with --download")
    if options.download and (options.bench or pytest_arguments):
        parser.error("--download runs nothing, so it takes neither --bench nor arguments for pytest")
    if options.wheels and options.toolkit:
        parser.error("--toolkit goes with --download; --wheels installs the toolkit if the folder has it")
    return options, pytest_arguments


def main() -> int:
    """Download the wheels, or install them and run the tests. Return the exit status."""
    options, pytest_arguments = parse_arguments()
    try:
        if options.download:
            download(options.download, options.python_version or THIS_PYTHON, options.toolkit)
            return 0
        wheels = options.wheels or fetch(toolkit=options.toolkit or not has_nvcc())
        site = install(wheels)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"gpu: cannot set up: {error}")
    return run_suite(site, pytest_arguments, options.bench)


if __name__ == "__main__":
    sys.exit(main())
