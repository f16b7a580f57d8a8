"""Set up and run the tests that need a GPU. Other arguments go to pytest, as in `-k cluster`.

A smoke test comes first. Each result is printed as it comes, and saved. What cannot run is reported as not run.
Packages are installed under build/gpu/, and this Python's own NumPy, PyTorch, CuPy and JAX stay in view.

For a machine with no network:

    ./dev gpu --prepare --python-version 3.12 --arch sm_90    on a connected one, of the same processor type
    ./dev gpu                                                 there, with the checkout, build/wheels and build/prebuilt

Whatever build/prebuilt lacks, or has from other sources, is built there first and kept.
"""

from __future__ import annotations

import argparse
import ast
import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONSTRAINTS = ROOT / "constraints.txt"
TOOLKITS = ROOT / "runtime/cubinet/compiler/toolchain/toolkits.py"  # run by its path: cubinet may not be installed
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
WORK_FOLDER = ROOT / "build" / "gpu" / f"python{THIS_PYTHON}"
WHEELS = ROOT / "build" / "wheels"
PREBUILT = ROOT / "build" / "prebuilt"
STAMP = "downloaded"  # in a folder of wheels; its first line is the Python that they are for

# Python 3.10 has no tomllib, and this list reads as Python too.
_DEPENDENCIES = re.search(r"^dependencies = (\[.*?\])$", (ROOT / "pyproject.toml").read_text(), re.M | re.S)
REQUIRED = (*ast.literal_eval(_DEPENDENCIES[1]), "ninja", "pytest", "setuptools")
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
        say("PyCUDA did not build (it needs g++ and Python's headers), so its tests will not run")
        return []
    return [Path(shutil.copy(wheel, folder)) for wheel in wheel_dir.glob("*.whl")]


def pins(version: str, toolkit: bool) -> str:
    """Return the text of the stamp in a folder of wheels."""
    return f"{version}\n{REQUIRED} {CUTLASS} {toolkit}\n{CONSTRAINTS.read_text()}"


def download(folder: Path, version: str, toolkit: bool) -> None:
    """Fill `folder` with the wheels that the tests need on Python `version`, and the `toolkit`'s if asked."""
    stamp = folder / STAMP
    if stamp.exists():  # so the wheels are this script's own
        if stamp.read_text() == pins(version, toolkit):
            return
        for path in *folder.glob("*.whl"), stamp:
            path.unlink()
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
            say(f"PATH has no python{version} to build PyCUDA with, so its tests will not run")
            if version == "3.10":  # pip judges pytest's conditions by the Python that runs it
                wanted += ["exceptiongroup", "tomli"]
        for_target = ["--python-version", version, "--only-binary", ":all:"]
        pip(python, "download", "-c", CONSTRAINTS, *for_target, "--dest", folder, *wanted)
        pip(python, "download", "-c", CONSTRAINTS, *for_target, "--dest", folder, "--no-deps", CUTLASS)
    stamp.write_text(pins(version, toolkit))


def has_nvcc() -> bool:
    """Return whether cubinet will find an nvcc on this machine."""
    find_toolkits = runpy.run_path(str(TOOLKITS))["find_toolkits"]
    programs = [toolkit.nvcc for toolkit in find_toolkits()]
    programs.append(os.environ.get("CUBINET_NVCC"))
    return any(shutil.which(program) for program in programs if program)


def wheels_for_here(toolkit: bool) -> Path:
    """Return a folder of wheels for this machine: those that were brought along, or else a download."""
    stamp = WHEELS / STAMP
    if stamp.exists():
        version = stamp.read_text().partition("\n")[0]
        if version != THIS_PYTHON:
            say(f"{WHEELS.relative_to(ROOT)} is for Python {version}, so Python {THIS_PYTHON} needs wheels of its own")
        elif has_wheel(WHEELS, "nvidia_cuda_nvcc") or not toolkit:
            return WHEELS
    download(WORK_FOLDER / "wheels", THIS_PYTHON, toolkit or not has_nvcc())
    return WORK_FOLDER / "wheels"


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
        say(f"installing from {wheels} into {site.relative_to(ROOT)}")
        shutil.rmtree(site, ignore_errors=True)
        source: list[str | Path] = ["--no-index", "--no-compile", "--find-links", wheels]
        try:
            pip(sys.executable, "install", *source, "--no-warn-conflicts", "--target", site, *wanted)
            if has_wheel(wheels, "nvidia_cutlass"):
                pip(sys.executable, "install", *source, "--no-deps", "--target", site, CUTLASS)
        except subprocess.CalledProcessError:
            sys.exit(f"gpu: cannot install from {wheels}; this needs pip, and --python-version {THIS_PYTHON} wheels")
        stamp.write_text(record)
    return site


def run_with(site: Path, *arguments: str | Path) -> int:
    """Run this Python in the checkout, with the packages in `site`. Return the exit status."""
    path = [ROOT / "runtime", ROOT / "site_scons", ROOT / "tests", site, os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), str(site / "bin")]),
        "PYTHONPATH": os.pathsep.join(str(folder) for folder in path if folder),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the machine's plugins were installed for another pytest
    }
    return subprocess.call([sys.executable, *arguments], cwd=ROOT, env=environment)


def report_size(*folders: Path) -> None:
    """Say what must travel beside the checkout, and how large it is."""
    for folder in folders:
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        say(f"take {os.path.relpath(folder)} along: {size / 2**20:.1f} MiB")


def prepare(options: argparse.Namespace, runner_arguments: list[str]) -> int:
    """Collect the wheels, and make the builds that can travel. Return the exit status."""
    download(WHEELS, options.python_version or THIS_PYTHON, options.toolkit)
    site = install(wheels_for_here(toolkit=not has_nvcc()))
    status = run_with(site, "-m", "gpu.runner", "--prepare", options.arch or "sm_90", *runner_arguments)
    report_size(WHEELS, PREBUILT)
    return status


def run_suite(options: argparse.Namespace, runner_arguments: list[str]) -> int:
    """Install, run the GPU tests, and then the benchmark if asked. Return the exit status."""
    with ThreadPoolExecutor() as pool:
        pool.submit(subprocess.call, [sys.executable, ROOT / "tools" / "build_native.py"])
        site = install(options.wheels or wheels_for_here(options.toolkit))
    minutes = options.minutes
    if minutes is None:
        minutes = 0 if options.rehearse else 9
    if options.rehearse:
        runner_arguments = ["--rehearse", *runner_arguments]
    status = run_with(site, "-m", "gpu.runner", f"--minutes={minutes}", *runner_arguments)
    if options.bench:
        demo = PREBUILT / "demo" / "out.cubinet"
        status = run_with(site, "benchmarks/gpu.py", *([demo] if demo.exists() else [])) or status
    return status


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of this script's own options."""
    parser = argparse.ArgumentParser(
        "./dev gpu", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("--results", type=Path, metavar="DIR", help="save log.txt and results.jsonl here (default: build/gpu/results)")
    add("--minutes", type=float, metavar="N", help="then stop, and sum up (default: 9; 0 means never)")
    add("--jobs", type=int, metavar="N", help="run so many builds, and processes of tests, at once")
    add("--rehearse", action="store_true", help="run on the stand-in, with no GPU, and by default with no time limit")
    add("--bench", action="store_true", help="run benchmarks/gpu.py after the tests")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--prepare", action="store_true", help="fill build/wheels and build/prebuilt, and run nothing")
    where.add_argument("--download", type=Path, metavar="DIR", help="only collect the wheels, in this folder")
    where.add_argument("--wheels", type=Path, metavar="DIR", help="install only from this folder")
    add("--python-version", metavar="X.Y", help="with --prepare or --download: the GPU machine's Python")
    add("--arch", metavar="sm_XY", help="with --prepare: its GPU (default: sm_90)")
    add("--toolkit", action="store_true", help="also download nvcc and NVRTC, which are large")
    return parser


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    """Return this script's own options, and the arguments for tests/gpu/runner.py, which include pytest's."""
    parser = make_parser()
    options, others = parser.parse_known_args()
    if options.python_version and not (options.prepare or options.download):
        parser.error("--python-version goes with --prepare or --download")
    if options.arch and not (options.prepare and re.fullmatch(r"sm_\d+", options.arch)):
        parser.error("--arch goes with --prepare, and takes a GPU such as sm_90")
    if (options.prepare or options.download) and (options.bench or options.rehearse):
        parser.error("--prepare and --download run nothing, so they take neither --bench nor --rehearse")
    if options.download and others:
        parser.error("--download runs nothing, so it takes no arguments for pytest")
    if options.wheels and options.toolkit:
        parser.error("--toolkit does not go with --wheels, which installs the toolkit if the folder has it")
    if options.jobs is not None:
        if options.jobs < 1:
            parser.error("--jobs must be at least 1")
        others.append(f"--jobs={options.jobs}")
    if options.results:
        others.append(f"--results={options.results.resolve()}")
    return options, others


def main() -> int:
    """Prepare for another machine, or run the tests on this one. Return the exit status."""
    options, runner_arguments = parse_arguments()
    try:
        if options.download:
            download(options.download, options.python_version or THIS_PYTHON, options.toolkit)
            report_size(options.download)
            return 0
        if options.prepare:
            return prepare(options, runner_arguments)
        return run_suite(options, runner_arguments)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"gpu: cannot set up: {error}")


if __name__ == "__main__":
    sys.exit(main())
