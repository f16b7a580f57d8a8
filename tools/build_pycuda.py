"""Build PyCUDA on a machine with no driver, and install it into the environment that runs this script.

PyCUDA is published only as source, and its build wants a CUDA toolkit and a libcuda to link against.
The toolkit wheels supply the headers, and an empty library with the driver's soname stands for libcuda.
The wheel is cached, so that other environments with the same Python and toolkit skip the build.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

VERSION = "2026.1"
ROOT = Path(__file__).resolve().parent.parent
CONSTRAINTS = ROOT / "constraints.txt"
TOOLKITS = ROOT / "runtime/cubinet/compiler/toolchain/toolkits.py"  # run by its path: cubinet may not be installed
CUDA_VERSION = re.compile(r"#define CUDA_VERSION (\d+)")  # in cuda.h: 13000 for CUDA 13.0

# Paths are relative to the source tree, because PyCUDA expands "$" in them and may split them at spaces.
# PyCUDA chooses -O3 itself. The linker would drop an empty libcuda as unused, hence --no-as-needed.
SITECONF = """\
CUDA_ROOT = "toolkit"
CUDA_ENABLE_CURAND = False
CUDADRV_LIB_DIR = ["driver"]
CXXFLAGS = ["-g0", "-w"]
LDFLAGS = ["-Ldriver", "-Wl,--no-as-needed", "-lcuda"]
"""


def run(*command: str | Path) -> None:
    """Run a command, and raise `CalledProcessError` if it fails."""
    subprocess.run(command, check=True)


def pip(*arguments: str | Path) -> None:
    """Run this environment's pip, quietly."""
    run(sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def find_toolkit() -> Path:
    """Return the newest toolkit among this environment's wheels that has the headers that PyCUDA includes."""
    wheel_toolkits = runpy.run_path(str(TOOLKITS))["wheel_toolkits"]
    for root in wheel_toolkits():
        if Path(root, "include/cuda.h").exists() and Path(root, "include/cudaProfiler.h").exists():
            return Path(root)
    sys.exit(
        f"{sys.prefix} has no toolkit wheels with both cuda.h and cudaProfiler.h; "
        "install nvidia-cuda-runtime and nvidia-cuda-profiler-api, version 13 or later"
    )


def cache_folder(toolkit: Path) -> Path:
    """Return the folder that keeps the wheel for this Python and `toolkit`."""
    cuda = CUDA_VERSION.findall((toolkit / "include/cuda.h").read_text("utf-8"))[0]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "cubinet-dev" / f"pycuda-{VERSION}-{sysconfig.get_config_var('SOABI')}-cuda{cuda}"


def fetch_source(scratch: Path) -> Path:
    """Download PyCUDA's source, unpack it in `scratch`, and return its folder."""
    pip("download", "--no-deps", "--no-binary", "pycuda", "--dest", scratch, f"pycuda=={VERSION}")
    with tarfile.open(scratch / f"pycuda-{VERSION}.tar.gz") as archive:
        if hasattr(tarfile, "data_filter"):  # Python 3.10.12 and 3.11.4 onwards
            archive.extraction_filter = tarfile.data_filter
        archive.extractall(scratch)
    return scratch / f"pycuda-{VERSION}"


def merge_boost(source: Path) -> None:
    """Make one translation unit of the bundled Boost.Python, whose files all parse the same headers."""
    folder = source / "bpl-subset/bpl_subset/libs/python/src"
    parts = [path.rename(path.with_suffix(".inc")) for path in sorted(folder.rglob("*.cpp"))]
    (folder / "all.cpp").write_text("".join(f'#include "{part.relative_to(folder)}"\n' for part in parts))


def configure(source: Path, toolkit: Path) -> None:
    """Give PyCUDA's build the toolkit, an empty libcuda to link against, and the settings that name them."""
    (source / "toolkit").symlink_to(toolkit)
    (source / "driver").mkdir()
    run("gcc", "-shared", "-Wl,-soname,libcuda.so.1", "-xc", os.devnull, "-o", source / "driver/libcuda.so")
    (source / "siteconf.py").write_text(SITECONF)


def cached_wheel() -> Path:
    """Return the wheel for this Python and toolkit, building it unless the cache has it."""
    toolkit = find_toolkit()
    folder = cache_folder(toolkit)
    cached = list(folder.glob("*.whl"))
    if cached:
        return cached[0]

    print(f"Building PyCUDA {VERSION}; this takes a minute or two.", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    # Building beside the result makes the final rename atomic, so racing builds are harmless.
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        source = fetch_source(scratch)
        merge_boost(source)
        configure(source, toolkit)
        pip("wheel", "--no-deps", "--wheel-dir", scratch, source)
        (wheel,) = scratch.glob("*.whl")
        return wheel.replace(folder / wheel.name)


def install() -> None:
    """Install PyCUDA into this environment, unless it is there."""
    try:
        importlib.metadata.version("pycuda")
    except importlib.metadata.PackageNotFoundError:
        # PyCUDA imports NumPy without declaring it.
        pip("install", "-c", CONSTRAINTS, cached_wheel(), "numpy")


def main() -> None:
    """Install PyCUDA, or copy its wheel to the folder that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheel-dir", type=Path, metavar="DIR", help="copy the wheel here; install nothing")
    wheel_dir: Path | None = parser.parse_args().wheel_dir
    try:
        if wheel_dir is None:
            install()
        else:
            wheel_dir.mkdir(parents=True, exist_ok=True)
            shutil.copy(cached_wheel(), wheel_dir)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"could not provide PyCUDA: {error}")


if __name__ == "__main__":
    main()
