"""What the tests need compiled. Each build has a folder, which is kept until its sources or cubinet's compiler change.

Most can be made on one machine and used on another, which may have another Python and toolkit.
`python -m gpu.builds FOLDER NAME ARCH [DRIVER]` brings one up to date.
"""

import contextlib
import fcntl
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cubinet

ROOT = Path(__file__).resolve().parents[2]
SOURCES = Path(__file__).resolve().with_name("sources")
FOLDER = ROOT / "build" / "prebuilt"
BUNDLE = "out.cubinet"  # in a build's folder
CANNOT_BUILD = 3  # an exit status

# An edit of any of these can change what a build writes.
COMPILER = [
    *(f"runtime/cubinet/{layer}/**/*" for layer in ("base", "compiler", "cxx", "formats", "model")),
    *(f"site_scons/cubinet_build/{layer}/**/*" for layer in ("_engine", "_manifest", "_pack", "_setup")),
    "tests/gpu/builds.py",
]

PYTORCHS_BUILDER = """\
import sys
from torch.utils.cpp_extension import load
folder, gencode, *sources = sys.argv[1:]
load("by_pytorch", sources, extra_cuda_cflags=[gencode], extra_ldflags=["-Llib"], build_directory=folder)
"""


class CannotBuild(Exception):
    """This machine lacks what a build needs, so its tests cannot run."""


def run(*command, **keywords):
    """Run a command, which must succeed, and return what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli(*arguments):
    """Run a cubinet command, which must succeed, and return what it printed."""
    return run(sys.executable, "-m", "cubinet_build", *arguments)


def listing(*arguments):
    """Run a cubinet command with --json, and return its parsed output."""
    return json.loads(cli(*arguments, "--json"))


def toolchain():
    """Return the nvcc and the host compiler that cubinet finds."""
    from cubinet.compiler import find_toolchain
    from cubinet.store import LocalStore

    try:
        return find_toolchain(LocalStore())
    except cubinet.ToolchainError as error:
        raise CannotBuild(f"needs nvcc, or a build that was made beforehand: {error}") from None


def require(module, what):
    if not importlib.util.find_spec(module):
        raise CannotBuild(f"needs {what}")


def require_ampere(arch):
    if int(arch.removeprefix("sm_")) < 80:
        raise CannotBuild(f"needs sm_80 or later, and this is {arch}")


def gencode(arch):
    return f"-gencode=arch={arch.replace('sm_', 'compute_')},code={arch}"


def build_bundle(folder, manifests, archs=(), options=()):
    toolchain()
    cli("build", *manifests, *(f"--arch={arch}" for arch in archs), *options, "-o", folder / BUNDLE)


def own_bundle(name):
    """Return a function that builds a manifest of this suite's, with machine code and PTX."""
    return lambda folder, arch: build_bundle(folder, [SOURCES / f"{name}.yaml"], [f"{arch}+PTX"])


def demo(folder, arch):
    """Take what `./dev build` made if it matches the sources, and otherwise build only the targets that are needed."""
    require_ampere(arch)
    manifests = sorted(ROOT.glob("manifests/*.yaml"))
    built = ROOT / "build" / "demo.cubinet"
    if built.exists() and _keys("list", built) == _keys("plan", *manifests):
        shutil.copy(built, folder / BUNDLE)
    else:
        build_bundle(folder, manifests, [arch, "compute_80"])


def _keys(*arguments):
    return {variant["key"] for variant in listing(*arguments)}


def cub_sum(folder, arch):
    require_ampere(arch)
    build_bundle(folder, [ROOT / "examples/cub/sum.yaml"], [arch, "compute_80"])


def cutlass_example(folder, name):
    """Leave the sources out, since CUTLASS's are 20 MiB."""
    require("cutlass_library", "the package nvidia-cutlass")
    build_bundle(folder, [ROOT / f"examples/cutlass/{name}.yaml"], options=["--no-sources"])


def ampere_gemm(folder, arch):
    require_ampere(arch)
    cutlass_example(folder, "ampere")


def hopper_gemm(folder, arch):
    if arch != "sm_90":
        raise CannotBuild(f"needs Hopper, and this is {arch}")
    cutlass_example(folder, "hopper")


def swiglu_wheel(folder, arch):
    """Make the example extension's wheel, and unpack it in `site`."""
    toolchain()
    cli("wheel", ROOT / "examples/extension", "--arch", f"{arch}+PTX", "-o", folder)
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    wheel.unlink()


def calls(folder, arch):
    """Build calls.cu with cubinet's runtime, and as the program `calls` with NVIDIA's. One toolkit must do both."""
    own_bundle("calls")(folder, arch)
    tools = toolchain()
    libraries = Path(tools.nvcc).resolve().parent.parent / "lib"  # where nvcc does not look, if it is from a wheel
    options = ["-ccbin", tools.host, "-std=c++17", "-O2", gencode(arch), "-L", libraries]
    run(tools.nvcc, *options, SOURCES / "calls.cu", "-o", folder / "calls")


def ops_by_pytorch(folder, arch):
    """Build the extension with PyTorch's own builder, as `by_pytorch.so`."""
    require("torch", "PyTorch")
    if not shutil.which("ninja"):
        raise CannotBuild("PyTorch's builder needs ninja")
    tools = toolchain()
    toolkit = Path(tools.programs_folder).resolve().parent
    version = run(sys.executable, "-c", "import torch; print(torch.version.cuda)").strip()
    if version.partition(".")[0] != tools.version.partition(".")[0]:
        raise CannotBuild(f"PyTorch's builder needs an nvcc for its own CUDA, which is {version}, not {tools.version}")
    # NVIDIA's wheels have the runtime only under its versioned name.
    (folder / "lib").mkdir()
    for runtime in sorted(toolkit.glob("lib/libcudart.so.*"))[:1]:
        (folder / "lib" / "libcudart.so").symlink_to(runtime)
    command = [sys.executable, "-c", PYTORCHS_BUILDER, folder, gencode(arch), SOURCES / "ops.cpp", SOURCES / "ops.cu"]
    run(*command, env={**os.environ, "CUDA_HOME": str(toolkit)})
    shutil.rmtree(folder / "lib")
    for path in folder.glob("*.o"):
        path.unlink()


class Build(NamedTuple):
    make: Callable[[Path, str], None]  # fills an empty folder, for a GPU such as "sm_90"
    inputs: list[str]  # globs in the checkout
    travels: bool = True  # False if it depends on this machine's Python and PyTorch


def _sources(*names):
    return [f"tests/gpu/sources/{name}.*" for name in names]


# A test gets a build through the fixture of the same name. They start in this order, the longest first.
BUILDS = {
    "hopper_gemm": Build(hopper_gemm, ["examples/cutlass/hopper.*", *COMPILER]),
    "ops_by_pytorch": Build(ops_by_pytorch, [*_sources("ops"), "tests/gpu/builds.py"], travels=False),
    "demo": Build(demo, ["kernels/*", "manifests/*", *COMPILER]),
    "ampere_gemm": Build(ampere_gemm, ["examples/cutlass/ampere.*", "examples/cutlass/gemm.cuh", *COMPILER]),
    "swiglu_wheel": Build(swiglu_wheel, ["examples/extension/setup.py", "examples/extension/[cs]*/*", *COMPILER]),
    "ops_by_cubinet": Build(own_bundle("ops"), [*_sources("ops"), *COMPILER]),
    "cub_sum": Build(cub_sum, ["examples/cub/sum.*", *COMPILER]),
    "hosts": Build(own_bundle("hosts"), [*_sources("hosts", "routes", "state"), *COMPILER]),
    "calls": Build(calls, [*_sources("calls"), *COMPILER]),
    "probes": Build(own_bundle("probes"), [*_sources("probes"), *COMPILER]),
    "smoke": Build(own_bundle("smoke"), [*_sources("smoke"), *COMPILER]),
}


def digest_of(build, arch):
    """Return a digest of all that decides whether a build is up to date, which leaves out the toolkit."""
    facts = [arch, platform.machine()]
    if not build.travels:
        require("torch", "PyTorch")
        facts += [sys.version, importlib.metadata.version("torch")]
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted(path for pattern in build.inputs for path in ROOT.glob(pattern)):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(os.fsencode(path.relative_to(ROOT)) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _glibc():
    return [int(part) for part in platform.libc_ver()[1].split(".")[:2] if part]


def _toolkit_major():
    """Return the major version of the CUDA that builds here."""
    try:
        return toolchain().cuda // 1000
    except CannotBuild:  # what was made is then only a copy
        return 0


def _can_be_used(stamp, digest, driver):
    """Return whether a build is of these sources, and not from a newer system or CUDA than this machine has."""
    try:
        made = json.loads(stamp.read_text())
    except (OSError, ValueError):
        return False
    if made["digest"] != digest or made["glibc"] > _glibc():
        return False
    return not driver or made["cuda"] <= driver // 1000


@contextlib.contextmanager
def locked(root, name):
    """Keep other processes from making a build."""
    root.mkdir(parents=True, exist_ok=True)
    with open(root / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def obtain(root, name, arch, driver=0):
    """Return the folder of a build under `root`, which is made first if need be. `driver` is such as 13000."""
    build = BUILDS[name]
    folder = root / name
    stamp = folder / "made.json"
    digest = digest_of(build, arch)
    with locked(root, name):
        if not _can_be_used(stamp, digest, driver):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build.make(folder, arch)
            stamp.write_text(json.dumps({"digest": digest, "glibc": _glibc(), "cuda": _toolkit_major()}))
    return folder


def main(root, name, arch, driver="0"):
    try:
        obtain(Path(root), name, arch, int(driver))
    except CannotBuild as error:
        print(error)
        return CANNOT_BUILD
    except AssertionError as error:
        print(error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
