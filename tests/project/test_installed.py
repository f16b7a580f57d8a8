"""cubinet as users get it: installed outside the checkout, in environments that start empty."""

import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import uv

import standin
from manual import blocks
from workspace import ROOT, real_nvcc

DEPENDENCIES = ("blake3", "packaging", "PyYAML", "SCons", "typing_extensions", "urllib3")
EXTENSION = "cubinet/launch/_native.abi3.so"
C_MODULES = {EXTENSION, "cubinet/pytorch/extensions/_bridge.abi3.so"}


def run(*command, cwd=None, status=0, **env):
    """Run a command that must end with `status`, and return all that it prints."""
    result = subprocess.run(list(map(str, command)), cwd=cwd, env={**os.environ, **env}, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def pip(*arguments):
    """Run pip with no network and no dependencies."""
    return run(sys.executable, "-m", "pip", *arguments, "--no-index", "--no-deps")


def environment(folder, *more):
    """Make an environment with only cubinet's dependencies and `more`, and return its `bin` folder.

    The packages are links into this environment, so that no test needs a network.
    """
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    [site] = folder.glob("lib/*/site-packages")
    for name in (*DEPENDENCIES, *more):
        for file in set(importlib.metadata.files(name)):  # a RECORD can name a file twice
            if ".." not in file.parts:
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                (site / file).symlink_to(file.locate())
    return folder / "bin"


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    """A copy of the checkout with no .gitignore, and with a leftover extension that nothing may ship."""
    repo = tmp_path_factory.mktemp("release") / "repo"
    for name in "runtime", "site_scons", "tools":
        shutil.copytree(ROOT / name, repo / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, repo)
    (repo / "runtime" / EXTENSION).write_text("left over")
    return repo


@pytest.fixture(scope="module")
def wheel(repo):
    """The wheel that pip builds from a git URL."""
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for step in ["init"], ["add", "."], [*identity, "commit", "-m", "Release"]:
        run("git", *step, cwd=repo)
    pip("wheel", f"git+{repo.as_uri()}", "--no-build-isolation", "--no-cache-dir", "-w", repo.parent)
    return next(repo.parent.glob("cubinet-*.whl"))


def contents(wheel):
    """Return the names of a wheel's files, without its metadata."""
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def hatchling(source, target, folder, **env):
    """Build an sdist or a wheel into `folder`. Return its path, and what the build printed."""
    output = run(sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder, cwd=source, **env)
    return next(folder.glob("cubinet-*")), output


def launch_path(*folders, native="on"):
    """Return what `cubinet doctor` says about launches, for the copy of cubinet in these folders."""
    env = {"PYTHONPATH": os.pathsep.join(map(str, folders)), "CUBINET_NVCC": "none", "CUBINET_NATIVE": native}
    return json.loads(run(sys.executable, "-m", "cubinet_build", "doctor", "--json", **env))["launches"]


def test_the_wheel_holds_the_two_packages_and_nothing_else(wheel):
    sources = [path for top in ("runtime", "site_scons") for path in (ROOT / top).rglob("*") if path.is_file()]
    expected = {str(Path(*path.relative_to(ROOT).parts[1:])) for path in sources if "__pycache__" not in path.parts}
    assert contents(wheel) == expected | C_MODULES
    assert {"cubinet/py.typed", "cubinet_build/starter/SConstruct"} < expected
    assert wheel.name.endswith(f"-cp310-abi3-linux_{platform.machine()}.whl")


def test_the_extension_is_used_unless_it_is_off_stale_or_damaged(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    assert launch_path(tmp_path) == {"path": "native"}
    assert launch_path(tmp_path, native="off") == {"path": "python", "reason": "CUBINET_NATIVE is off"}
    with (tmp_path / "cubinet/launch/c/module.c").open("a") as source:
        source.write("\n")
    assert "built from other sources" in launch_path(tmp_path)["reason"]
    (tmp_path / EXTENSION).write_text("damaged")
    assert "cannot be loaded" in launch_path(tmp_path)["reason"]


@pytest.mark.slow
def test_an_sdist_builds_the_extension_or_does_without(repo, wheel, tmp_path):
    sdist, _ = hatchling(repo, "sdist", tmp_path / "sdist")
    run("tar", "-xf", sdist, "-C", tmp_path)
    [source] = tmp_path.glob("cubinet-*")
    assert not list(source.rglob("*.so"))
    assert contents(hatchling(source, "wheel", tmp_path / "full")[0]) == contents(wheel)
    for name, compiler, reason in ("no-cc", "/no/cc", "/no/cc"), ("no-headers", "cc -nostdinc", "error"):
        plain, output = hatchling(repo, "wheel", tmp_path / name, CC=compiler)
        assert "launches will be slower" in output
        assert reason in output
        assert plain.name.endswith("-py3-none-any.whl")
        assert contents(plain) == contents(wheel) - C_MODULES
    shutil.unpack_archive(plain, tmp_path / "site", "zip")
    assert "was not built" in launch_path(tmp_path / "site")["reason"]


def test_a_checkout_builds_its_extension_again_only_when_the_c_changes(repo, tmp_path):
    checkout = shutil.copytree(repo, tmp_path / "checkout", ignore=shutil.ignore_patterns(".git"))
    hooks_only = "-m", "hatchling", "build", "--hooks-only", "-t", "wheel:editable"
    run(sys.executable, *hooks_only, cwd=checkout)
    assert launch_path(checkout / "runtime") == {"path": "native"}
    assert run(sys.executable, checkout / "tools/build_native.py", CC="/no/cc") == ""
    with (checkout / "runtime/cubinet/launch/c/foreign.h").open("a") as source:
        source.write("\n")
    assert run(sys.executable, checkout / "tools/build_native.py", CC="cc -Wall -Wextra -Werror") == ""
    assert launch_path(checkout / "runtime") == {"path": "native"}


APPLICATION = """\
import my_kernels, sys
print(my_kernels.open().kernel("scale", T="float", BLOCK=int(sys.argv[1])).image("sm_90").origin)
"""


def test_the_whole_story(wheel, tmp_path):
    author = environment(tmp_path / "author")
    server = environment(tmp_path / "server")
    project = tmp_path / "project"
    for scripts in author, server:
        pip("--python", scripts / "python", "install", wheel)
    log = tmp_path / "misses.jsonl"

    def cubinet(line):
        return run(author / "cubinet", *line.split(), cwd=project, CUBINET_NVCC=real_nvcc())

    def serve(block, status=0):
        bare = {"PATH": "", "CUBINET_NVCC": "none", "CUBINET_JIT": "off", "CUBINET_CACHE": "/dev/null/store"}
        return run(server / "python", "-c", APPLICATION, block, status=status, CUBINET_MISSES=str(log), **bare)

    project.mkdir()
    cubinet("init")
    cubinet("build kernels.yaml -o build/kernels.cubinet")
    cubinet("wheel build/kernels.cubinet --name my-kernels --version 0.1 -o dist")
    run(author / "python", "-m", "SCons", "-c", cwd=project)
    assert "0 images compiled, 3 cached" in run(author / "python", "-m", "SCons", cwd=project, CUBINET_NVCC=real_nvcc())
    [first_release] = project.glob("dist/*-0.1-*")
    run(sys.executable, "-m", "pip", "--python", server / "python", "install", "--no-index", first_release)
    assert serve(256) == "bundle\n"
    assert "KernelNotFound: no image of scale(T=float, BLOCK=64)" in serve(64, status=1)

    assert "1 row, 1 new" in cubinet(f"misses {log} -o extra.yaml")
    cubinet("build kernels.yaml extra.yaml -o build/kernels.cubinet")
    cubinet("wheel build/kernels.cubinet --name my-kernels --version 0.2 -o dist")
    [second_release] = project.glob("dist/*-0.2-*")
    offline = "--offline", "--no-cache", "--no-index"
    run(uv.find_uv_bin(), "pip", "install", *offline, "-p", server / "python", second_release)
    assert serve(64) == "bundle\n"
    assert "BLOCK=64: sm_90 from bundle" in run(author / "python", "run.py", cwd=project)


CALLERS = """\
import ctypes, importlib.util, runpy, shutil, sys
import ports, standin
assert not (shutil.which("nvcc") or shutil.which("g++") or importlib.util.find_spec("nvidia"))
driver = standin.Standin(ctypes.CDLL("libcuda.so.1"))  # named, or its callback would be collected
driver.execute(True)
for caller in sys.argv[1:]:
    runpy.run_path(caller)["main"](ports.open())
assert "libcudart" not in open("/proc/self/maps").read()
"""


@pytest.mark.slow
def test_cutlass_and_cub_give_numpys_results_where_there_is_no_compiler(wheel, ws, tmp_path):
    """The examples' own manifests and callers. The target is PTX, which the stand-in can run."""
    cutlass = ROOT / "examples/cutlass"
    cub = ROOT / "examples/cub"
    ws.cli("build", cutlass / "ampere.yaml", cub / "sum.yaml", "--arch", "compute_80", "-o", "out.cubinet")
    ws.cli("wheel", "out.cubinet", "--name", "ports", "--version", "1", "-o", "dist")
    [ports] = (ws / "dist").glob("ports-1-py3-none-manylinux_*.whl")
    server = environment(tmp_path / "server", "numpy", "pycuda", "pytools", "platformdirs", "siphash24")
    pip("--python", server / "python", "install", "--ignore-installed", wheel, ports)
    bare = {"PATH": "", "CUBINET_NVCC": "none", "CUBINET_CACHE": "/dev/null/store", "PYTHONPATH": str(ROOT / "tests")}
    bare["LD_LIBRARY_PATH"] = str(standin.build().parent)
    printed = run(server / "python", "-c", CALLERS, cutlass / "run.py", cub / "run.py", cwd=tmp_path, **bare)
    assert printed == "gemm matches NumPy\nsum matches NumPy\n"


def test_a_bundle_as_package_data_in_the_authors_own_wheel(ws, tmp_path):
    """The files are those that the manual shows."""
    ws.write(blocks("how-to/ship.md", named=True))
    ws.cli("build", "kernels.yaml", "-o", "mylib/kernels.cubinet")
    ws.write({".gitignore": "*.cubinet"})
    pip("wheel", ws.root, "--no-build-isolation", "-w", tmp_path)
    code = "import mylib; print(mylib.__file__, mylib.kernels.kernel('scale', T='int', N=1).image(80).origin)"
    [built] = tmp_path.glob("mylib-*.whl")
    assert run(sys.executable, "-c", code, cwd="/", PYTHONPATH=str(built)) == f"{built}/mylib/__init__.py bundle\n"
