"""A project whose `setup.py` imports `cubinet_build.cpp_extension`, built by pip and by setuptools."""

import re
import sys
import sysconfig

import pytest

import cubinet

from .projects import members, metadata, only_wheel, write_project

pytestmark = pytest.mark.slow

FILES = {
    "setup.py": """
        import os
        from setuptools import Extension, setup
        from cubinet_build.cpp_extension import BuildExtension, CppExtension
        extensions = [CppExtension("demo._C", ["plain.cpp"]), CppExtension("demo_top", ["plain.cpp"])]
        if os.environ.get("MIXED"):
            extensions.append(Extension("demo.inner._C", ["ordinary.c"]))
        setup(ext_modules=extensions, cmdclass={"build_ext": BuildExtension})
    """,
    "pyproject.toml": """
        [project]
        name = "demo"
        version = "3"
        dependencies = ["einops"]
        [tool.setuptools]
        package-dir = {"" = "src"}
        packages = ["demo", "demo.inner"]
    """,
    "plain.cpp": "int plain() { return 1; }",
    "ordinary.c": "int ordinary(void) { return 1; }",
    "src/demo/__init__.py": "",
    "src/demo/inner/__init__.py": "",
}
OWN_FILES = {"demo/_C.so", "demo/_C.cubinet", "demo_top.so", "demo_top.cubinet"}
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


def pip(ws, command, *arguments, **options):
    return ws.run("-m", "pip", command, "--no-build-isolation", "--no-deps", "--no-index", *arguments, **options)


def test_the_wheel_suits_every_python_unless_another_extension_does_not(ws):
    write_project(ws, "demo", FILES)
    pip(ws, "wheel", "./demo", "-w", "dist")
    wheel = only_wheel(ws / "dist")
    assert re.fullmatch(r"demo-3-py3-none-manylinux_2_\d+_\w+\.whl", wheel.name)
    assert metadata(wheel).get_all("Requires-Dist") == ["einops", f"cubinet>={cubinet.__version__}"]
    assert set(members(wheel)) == {*OWN_FILES, "demo/__init__.py", "demo/inner/__init__.py"}

    pip(ws, "wheel", "./demo", "-w", "mixed", env={"MIXED": 1})
    wheel = only_wheel(ws / "mixed")
    assert wheel.name.startswith(f"demo-3-cp3{sys.version_info.minor}-")
    assert set(members(wheel)) >= {*OWN_FILES, f"demo/inner/_C{SUFFIX}"}


@pytest.mark.parametrize("way", ["in place", "editable", "strict"])
def test_a_build_among_the_sources_leaves_no_older_module(ws, way):
    write_project(ws, "demo", {**FILES, f"src/demo/_C{SUFFIX}": "old", "src/demo_top.abi3.so": "old"})
    if way == "in place":
        ws.run("setup.py", "build_ext", "--inplace", cwd=ws / "demo")
        site = ws / "demo/src"
    else:
        mode = ["--config-settings=editable_mode=strict"] if way == "strict" else []
        pip(ws, "install", "--ignore-installed", "--prefix=env", *mode, "-e", "./demo")
        [site] = (ws / "env").rglob("site-packages")
    code = f"""
        import importlib.util, os, site
        site.addsitedir({str(site)!r})
        for name in "demo._C", "demo_top":
            path = importlib.util.find_spec(name).origin
            print(os.path.basename(path), os.path.exists(path.removesuffix(".so") + ".cubinet"))
    """
    assert ws.python(code).stdout == "_C.so True\ndemo_top.so True\n"
