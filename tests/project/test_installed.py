"""cubinet as users get it: installed outside the checkout, in environments that start empty."""

import importlib.metadata
import json
import os
import platform
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import uv

import cubinet
import standin
from manual import blocks
from workspace import MANIFEST, ROOT, SCALE, Workspace, real_nvcc

DEPENDENCIES = (
    *(["tomli"] if sys.version_info < (3, 11) else []),
    *("blake3", "packaging", "PyYAML", "SCons", "typing_extensions", "urllib3"),
    *("rich", "markdown-it-py", "mdurl", "pygments"),
)
BUILD_TOOLS = (
    "build",
    "editables",
    "hatchling",
    "pathspec",
    "pluggy",
    "pyproject_hooks",
    "tomlkit",
    "trove_classifiers",
)
UV_OFFLINE = ("--offline", "--no-cache", "--no-index")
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


def test_the_wheel_holds_the_two_packages_and_the_scons_tool(wheel):
    sources = [path for top in ("runtime", "site_scons") for path in (ROOT / top).rglob("*") if path.is_file()]
    expected = {str(Path(*path.relative_to(ROOT).parts[1:])) for path in sources if "__pycache__" not in path.parts}
    assert contents(wheel) == expected | C_MODULES | {"SCons/Tool/cubinet.py"}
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

    def command(line):
        return run(author / "cubinet", *line.split(), cwd=project, CUBINET_NVCC=real_nvcc())

    def serve(block, status=0):
        bare = {"PATH": "", "CUBINET_NVCC": "none", "CUBINET_JIT": "off", "CUBINET_CACHE": "/dev/null/store"}
        return run(server / "python", "-c", APPLICATION, block, status=status, CUBINET_MISSES=str(log), **bare)

    project.mkdir()
    command("init")
    command("build kernels.yaml -o build/kernels.cubinet")
    command("wheel build/kernels.cubinet --name my-kernels --version 0.1 -o dist")
    run(author / "python", "-m", "SCons", "-c", cwd=project)
    assert "0 images compiled, 3 cached" in run(author / "python", "-m", "SCons", cwd=project, CUBINET_NVCC=real_nvcc())
    [first_release] = project.glob("dist/*-0.1-*")
    run(sys.executable, "-m", "pip", "--python", server / "python", "install", "--no-index", first_release)
    assert serve(256) == "bundle\n"
    assert "KernelNotFound: no image of scale(T=float, BLOCK=64)" in serve(64, status=1)

    assert "1 row, 1 new" in command(f"misses {log} -o extra.yaml")
    command("build kernels.yaml extra.yaml -o build/kernels.cubinet")
    command("wheel build/kernels.cubinet --name my-kernels --version 0.2 -o dist")
    [second_release] = project.glob("dist/*-0.2-*")
    run(uv.find_uv_bin(), "pip", "install", *UV_OFFLINE, "-p", server / "python", second_release)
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


@pytest.mark.slow
def test_scons_finds_the_tool_by_its_name_alone(wheel, ws, tmp_path):
    author = environment(tmp_path / "author")
    run(uv.find_uv_bin(), "pip", "install", *UV_OFFLINE, "-p", author / "python", wheel)
    ws.write({"SConstruct": 'Environment(tools=["cubinet"]).KernelBundle("out.cubinet", "kernels.yaml")'})
    assert "4 variants" in run(author / "python", "-m", "SCons", cwd=ws.root, CUBINET_NVCC=real_nvcc())


@pytest.mark.slow
def test_cubinets_own_wheel_gets_the_tag_that_auditwheel_finds(wheel, tmp_path):
    tool = runpy.run_path(str(ROOT / "tools/own_wheel.py"))
    tagged = tool["with_manylinux_tag"](Path(shutil.copy(wheel, tmp_path)))
    tag = tagged.stem.partition("-cp310-abi3-")[2]
    assert tag.startswith("manylinux_2_17_")
    assert contents(tagged) == contents(wheel)
    assert f'tag: "{tag}"' in " ".join(run(sys.executable, "-m", "auditwheel", "show", tagged).split())


@pytest.fixture(scope="module")
def developer(wheel, tmp_path_factory):
    """The Python of an environment with cubinet and the build tools, and an nvcc that tests name."""
    scripts = environment(tmp_path_factory.mktemp("developer") / "env", *BUILD_TOOLS)
    run(uv.find_uv_bin(), "pip", "install", *UV_OFFLINE, "-p", scripts / "python", wheel)
    return scripts / "python"


def own_package(ws, layout):
    """Write the manual's project, in which git ignores the bundle and the kernels too."""
    files = blocks("how-to/ship.md", named=True)
    assert f'"cubinet>={cubinet.__version__.rpartition(".")[0]}"' in files["pyproject.toml"]
    ws.write({"pyproject.toml": files["pyproject.toml"], f"{layout}/mylib/__init__.py": files["mylib/__init__.py"]})
    ws.write({"kernels.yaml": MANIFEST + "    constants: {value: VALUE}\n", "k.cu": '#include "a.h"\n' + SCALE})
    ws.write({"a.h": "#define VALUE 1\n", ".gitignore": "*.cubinet\n*.h\n"})


USE_MYLIB = """\
import mylib
image = mylib.kernels.kernel("scale", T="int", N=1).image(80)
print("value", image.constants["value"], "from", image.origin)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("front_end", "layout"), [("pip", "."), ("build", "src"), ("uv", ".")])
def test_the_hook_puts_the_bundle_in_the_authors_own_wheel(developer, ws, front_end, layout):
    """`build` and `uv` make an sdist, and the wheel from that."""
    own_package(ws, layout)
    pip_options = "--no-index", "--no-deps", "--no-build-isolation"
    command = {
        "pip": [sys.executable, "-m", "pip", "--python", developer, "wheel", *pip_options, "-w", "dist", "."],
        "build": [developer, "-m", "build", "--no-isolation", "--skip-dependency-check"],
        "uv": [uv.find_uv_bin(), "build", *UV_OFFLINE, "--no-build-isolation", "-p", developer],
    }
    run(*command[front_end], cwd=ws.root, CUBINET_NVCC=real_nvcc())
    built = ws / "dist/mylib-1.0-py3-none-any.whl"
    assert (
        run(developer, "-c", USE_MYLIB, cwd="/", PYTHONPATH=str(built), CUBINET_NVCC="none") == "value 1 from bundle\n"
    )
    assert not list(ws.root.rglob("*.cubinet"))


@pytest.mark.slow
@pytest.mark.parametrize("layout", [".", "src"])
def test_an_editable_install_never_runs_a_stale_kernel(developer, tmp_path, layout):
    ws = Workspace(tmp_path / "my prójèct's")
    own_package(ws, layout)
    options = *UV_OFFLINE, "--no-deps", "--no-build-isolation", "--reinstall", "-p", developer
    run(uv.find_uv_bin(), "pip", "install", *options, "-e", ws.root, CUBINET_NVCC=real_nvcc())

    def use(nvcc, status=0):
        return run(developer, "-c", USE_MYLIB, cwd="/", CUBINET_NVCC=nvcc, status=status)

    assert run(developer, "-c", "import sys; print('cubinet' in sys.modules)") == "False\n"
    assert use("none") == "value 1 from bundle\n"
    ws.edit("a.h", "1", "2")
    assert "kernels.cubinet is out of date, and cannot be built again" in use("none", status=1)
    assert use(real_nvcc()).startswith("value 2 from bundle\n")
