"""`cubinet wheel FOLDER`."""

import os
import re
import subprocess

import pytest

import cubinet
from cubinet_build._setup.folder.scratch_copy import copy_project
from cubinet_build._setup.toolkit import TORCH_VERSION
from workspace import ROOT

from .projects import members, metadata, only_wheel, state_of, write_project

ONE_EXTENSION = """
    from setuptools import setup
    from torch.utils import cpp_extension as builder
    {}
    setup(name="x", ext_modules=[builder.CppExtension("x", ["x.cpp"])], cmdclass=dict(build_ext=builder.BuildExtension))
"""
SWALLOWS_ERRORS = """
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CppExtension
    class Lenient(BuildExtension):
        def build_extensions(self):
            try:
                super().build_extensions()
            except Exception:
                self.extensions = []
    setup(name="x", ext_modules=[CppExtension("x", ["x.cpp"], libraries=["png"])], cmdclass={"build_ext": Lenient})
"""


@pytest.mark.slow
def test_an_unedited_project_becomes_the_same_wheel_wherever_it_is(ws):
    write_project(ws, "a/demo")
    write_project(ws, "b/deeper/my, prójèct")
    ws.write({"site/torch.py": "raise SystemExit('the installed PyTorch was imported')"})
    before = state_of(ws / "a")
    path = os.pathsep.join([str(ws / "site"), os.environ.get("PYTHONPATH", "")])
    (ws / "shared").mkdir()
    ws.cli("wheel", "a/demo", "-o", "dist", "--arch=90", env={"PYTHONPATH": path, "CUBINET_REMOTE": "shared"})
    assert state_of(ws / "a") == before
    assert any((ws / "shared").iterdir())

    wheel = only_wheel(ws / "dist")
    assert re.fullmatch(r"demo-1\.2-py3-none-manylinux_2_\d+_\w+\.whl", wheel.name)
    *always, for_extra = metadata(wheel).get_all("Requires-Dist")
    assert always == ["torch>=2.6", "einops", f"cubinet>={cubinet.__version__}"]
    assert for_extra == 'torch>=2.6; os_name == "posix" and extra == "old"'
    files = members(wheel)
    extensions = {"demo/_C.so", "demo/_C.cubinet", "demo_cpu.so", "demo_cpu.cubinet"}
    assert set(files) == {"demo/__init__.py", "demo/gpu.py", "demo/table.json", *extensions}
    assert files["demo/gpu.py"] == b"CAPABILITY = (9, 0)"
    assert b"sm_90" in files["demo/_C.cubinet"] and b"sm_80" not in files["demo/_C.cubinet"]

    first = wheel.read_bytes()
    ws.cli("wheel", "b/deeper/my, prójèct", "-o", "dist", "--arch=90", env={"CUBINET_CACHE": ws / "empty"})
    assert only_wheel(ws / "dist").read_bytes() == first


@pytest.mark.slow
def test_a_default_target_that_the_code_cannot_have_is_left_out(ws):
    script = """
        import setuptools, torch.utils.cpp_extension as builder
        setuptools.setup(name="x", ext_modules=[builder.CUDAExtension("x", ["x.cu"])])
    """
    kernel = '__global__ void wait() { asm volatile("cp.async.wait_all;"); }\nvoid run() { wait<<<1, 1>>>(); }'
    write_project(ws, "x", {"setup.py": script, "x.cu": kernel})
    assert "x has no code for sm_75" in ws.cli("wheel", "x", "-o", "dist").stderr


@pytest.mark.slow
def test_a_wheel_that_the_script_got_elsewhere_is_not_taken(ws):
    script = """
        import pathlib, setuptools
        from setuptools.command.bdist_wheel import bdist_wheel
        from torch.utils.cpp_extension import CppExtension
        class Fetching(bdist_wheel):
            def run(self):
                pathlib.Path(self.dist_dir, "x-0-cp311-cp311-linux_x86_64.whl").write_text("fetched")
        setuptools.setup(ext_modules=[CppExtension("x", ["x.cpp"])], cmdclass={"bdist_wheel": Fetching})
    """
    project = f'[project]\nname = "x"\nversion = "1"\ndependencies = ["torch>={TORCH_VERSION}"]'
    write_project(ws, "x", {"setup.py": script, "x.cpp": "", "pyproject.toml": project})
    ws.cli("wheel", "x", "-o", "dist")
    assert set(members(only_wheel(ws / "dist"))) == {"x.so", "x.cubinet"}
    assert metadata(only_wheel(ws / "dist"))["Requires-Dist"] == f"torch>={TORCH_VERSION}"  # which it stated itself


def test_a_failure_that_the_script_hides_is_still_one(ws):
    write_project(ws, "x", {"setup.py": SWALLOWS_ERRORS, "x.cpp": ""})
    assert "cannot build x: it is linked with -lpng" in ws.cli("wheel", "x", "-o", "dist", status=2).stderr
    assert not (ws / "dist").exists()


def test_a_project_with_no_extension_is_told_what_to_do(ws):
    script = "import os, setuptools; os.getenv('X_WITH_CUDA'); setuptools.setup(name='x', packages=[])"
    write_project(ws, "x", {"setup.py": script, "ops/setup.py": ""})
    error = ws.cli("wheel", "x", "-o", "dist", status=2).stderr
    for part in "lists no CppExtension", "It reads X_WITH_CUDA", "own: ops.", "import `load` from cubinet_build":
        assert part in error


def test_a_scripts_own_error_is_shown_with_its_real_path(ws):
    write_project(ws, "x", {"setup.py": "import os, sys; sys.exit(f'no luck in {os.getcwd()}')"})
    error = ws.cli("wheel", "x", "-o", "dist", status=1).stderr
    assert f"no luck in {ws / 'x'}\n" in error and "x/setup.py stopped before it made a wheel" in error


def test_wrong_arguments(ws):
    assert ". has no setup.py" in ws.cli("wheel", ".", "-o", "dist", status=2).stderr
    assert "are for a bundle" in ws.cli("wheel", ".", "-o", "dist", "--name=x", status=2).stderr
    assert "there is no folder or bundle gone" in ws.cli("wheel", "gone", "-o", "dist", status=2).stderr
    assert "folder, x, and not its setup.py" in ws.cli("wheel", "x/setup.py", "-o", "dist", status=2).stderr
    assert "needs --name and --version" in ws.cli("wheel", "k.cu", "-o", "dist", status=2).stderr


def test_a_pyproject_that_is_not_utf8_is_named(ws):
    write_project(ws, "x", {"setup.py": ""})
    (ws / "x/pyproject.toml").write_bytes("# é".encode("latin-1"))
    assert "x/pyproject.toml: 'utf-8' codec can't decode" in ws.cli("wheel", "x", "-o", "dist", status=2).stderr


def test_a_folder_whose_name_is_not_utf8_is_named(ws):
    folder = os.fsdecode("café".encode("latin-1"))
    write_project(ws, folder, {"setup.py": ONE_EXTENSION.format(""), "x.cpp": ""})
    error = ws.cli("wheel", folder, "-o", "dist", status=2).stderr
    assert (
        f"the path or flag {ws.root}/caf\\xe9/x.cpp has bytes that are not UTF-8" in error and "Traceback" not in error
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("builder._write_ninja_file = print", "setup.py replaces _write_ninja_file"),
        ("from torch.utils.cpp_extension import _maybe_write", "cannot import name '_maybe_write'"),
        ("original = builder._run_ninja_build", "has no attribute '_run_ninja_build'"),
    ],
)
def test_a_script_that_reaches_into_pytorchs_builder_is_refused(ws, line, cause):
    write_project(ws, "x", {"setup.py": ONE_EXTENSION.format(line), "x.cpp": ""})
    error = ws.cli("wheel", "x", "-o", "dist", status=2).stderr
    assert cause in error and "writes no Ninja file" in error and "Traceback" not in error


def test_git_works_in_the_copy_and_changes_only_that(ws):
    def git(folder, *arguments):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=folder, text=True)

    write_project(ws, "x", {"setup.py": "", "env/pyvenv.cfg": ""})
    (ws / "x/link").symlink_to(ws / "x/setup.py")
    git(ws / "x", "init", "-q")
    git(ws / "x", "add", "setup.py")
    git(ws / "x", "commit", "-qm", "Start")
    before = state_of(ws / "x")
    copy = ws / copy_project(str(ws / "x"), str(ws / "work/copy"))
    assert git(copy, "rev-parse", "HEAD") == git(ws / "x", "rev-parse", "HEAD")
    (copy / "link").write_text("changed")
    git(copy, "commit", "-qam", "Change")
    assert state_of(ws / "x") == before and not (copy / "env").exists()


def test_scripts_and_sources_are_told_of_one_version():
    headers = "".join(path.read_text() for path in (ROOT / "runtime/cubinet/compiler/extension/include").rglob("*.h"))
    assert ".".join(re.findall(r"#define TORCH_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", headers)) == TORCH_VERSION


CHATTY = """
    import os, warnings, setuptools
    from torch.utils.cpp_extension import BuildExtension, CppExtension
    class Last(BuildExtension):
        def run(self):
            warnings.warn("the script's own warning")
            if os.environ.get("FAIL"):
                raise SystemExit("the script's own failure")
            super().run()
    extensions = [CppExtension("x", ["x.cpp"], extra_compile_args=["-fopenmp"])]
    setuptools.setup(name="x", py_modules=["y"], ext_modules=extensions, cmdclass={"build_ext": Last})
"""


@pytest.mark.slow
def test_the_log_of_setuptools_is_shown_only_if_the_script_fails(ws):
    write_project(ws, "x", {"setup.py": CHATTY, "x.cpp": "", "y.py": ""})
    failed = ws.cli("wheel", "x", "-o", "dist", env={"FAIL": "1"}, status=1).stderr
    assert failed.index("copying y.py") < failed.index("the script's own failure")
    built = ws.cli("wheel", "x", "-o", "dist").stderr
    assert "the script's own warning" in built
    assert "warning: x is built without OpenMP" in built
    assert not re.search(r"(?m)^(running|copying|creating|adding|writing) ", built)


@pytest.mark.slow
def test_a_scripts_own_function_names_the_targets(ws):
    script = """
        import setuptools, torch.utils.cpp_extension as builder
        builder._get_cuda_arch_flags = lambda cflags=None: ["-gencode=arch=compute_90a,code=sm_90a"]
        setuptools.setup(name="x", ext_modules=[builder.CUDAExtension("x", ["x.cu"])])
    """
    write_project(ws, "x", {"setup.py": script, "x.cu": "__global__ void k() {}"})
    ws.cli("wheel", "x", "-o", "dist")
    (ws / "x.cubinet").write_bytes(members(only_wheel(ws / "dist"))["x.cubinet"])
    assert set(re.findall(r"\b(?:sm|compute)_\w+", ws.cli("list", "x.cubinet").stdout)) == {"sm_90a"}


@pytest.mark.slow
def test_relocatable_device_code_is_refused_with_the_way_out(ws):
    script = """
        import setuptools, torch.utils.cpp_extension as builder
        extension = builder.CUDAExtension("x", ["x.cu"], dlink=True, extra_compile_args={"nvcc": ["-rdc=true"]})
        setuptools.setup(name="x", ext_modules=[extension])
    """
    write_project(ws, "x", {"setup.py": script, "x.cu": ""})
    assert ws.cli("wheel", "x", "-o", "dist", "--arch=80", status=2).stderr.endswith(
        "cannot build x: x asks for -rdc or -dlto, but each source of an extension has device code of its own; "
        "remove that option, and move the device functions and variables that files share into headers\n"
    )
