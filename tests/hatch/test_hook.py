"""The Hatch hook's files, tags and errors. `project/test_installed.py` has it under pip, build and uv."""

import platform
import tarfile
import zipfile

import pytest
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from hatchling.plugin import hookimpl
from hatchling.plugin.manager import PluginManager

import cubinet
from cubinet_build._hatch import hook, refresh
from cubinet_build._hatch.tags import narrowed
from workspace import MANIFEST, SCALE

PYPROJECT = """\
[project]
name = "mylib"
version = "1.0"

[tool.hatch.build.hooks.cubinet]
manifests = ["kernels.yaml"]
bundle = "mylib/kernels.cubinet"
"""


class CompiledHook(BuildHookInterface):
    """Another project's hook, which has built a C extension."""

    PLUGIN_NAME = "compiled"

    def initialize(self, version, build_data):
        build_data.update(infer_tag=True, pure_python=False)


class CompiledPlugin:
    @hookimpl
    def hatch_register_build_hook(self):
        return CompiledHook


def build(ws, builder=WheelBuilder):
    """Return the path of the project's wheel or sdist. The hook is this checkout's, whatever is installed."""
    plugins = PluginManager()
    plugins.manager.register(hook, "cubinet")
    plugins.manager.register(CompiledPlugin())
    [path] = builder(str(ws.root), plugins).build(directory=str(ws.root.parent / "dist"), versions=["standard"])
    return path


def members(wheel):
    return sorted(name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name)


@pytest.fixture
def project(ws):
    return ws.write({"pyproject.toml": PYPROJECT, "mylib/__init__.py": ""})


@pytest.mark.parametrize(
    ("package", "bundle"), [("mylib", "mylib"), ("src/mylib", "mylib"), ("src/mylib", "src/mylib")]
)
def test_the_wheel_has_a_fresh_bundle_and_requires_its_reader(ws, package, bundle):
    ws.write({"pyproject.toml": PYPROJECT.replace('"mylib/', f'"{bundle}/') + 'archs = "sm_80"\n'})
    ws.write({"kernels.yaml": MANIFEST.replace("sm_80", "sm_90")})
    ws.write({f"{package}/__init__.py": "", f"{package}/kernels.cubinet": "left over"})
    wheel = build(ws)
    assert wheel.endswith("/mylib-1.0-py3-none-any.whl")
    assert members(wheel) == ["mylib/__init__.py", "mylib/kernels.cubinet"]
    assert [row["archs"] for row in ws.json("list", f"{wheel}/mylib/kernels.cubinet")] == [["sm_80"]] * 4
    metadata = zipfile.Path(wheel, "mylib-1.0.dist-info/METADATA").read_text()
    assert f"Requires-Dist: cubinet>={cubinet.__version__}\n" in metadata


def test_without_sources_the_package_does_not_ship_them_either(project):
    project.write({"mylib/k.cu": SCALE, "pyproject.toml": PYPROJECT + "ship_sources = false\n"})
    project.edit("kernels.yaml", "k.cu", "mylib/k.cu")
    wheel = build(project)
    assert members(wheel) == ["mylib/__init__.py", "mylib/kernels.cubinet"]
    assert b"threadIdx" not in zipfile.Path(wheel, "mylib/kernels.cubinet").read_bytes()


def test_an_sdist_has_what_the_bundle_needs_whatever_git_ignores(project, monkeypatch):
    project.write({".gitignore": "*.cu\n*.h\n*.yaml\nlinked\n", "mylib/kernels.cubinet": "left over"})
    project.write(
        {"k.cu": '#include "a.h"\n#include <b.h>\n' + SCALE, "a.h": "", "../shared/b.h": "", "unused/c.h": ""}
    )
    (project / "linked").symlink_to("../shared")
    project.write({"kernels.yaml": MANIFEST + "include_dirs: [linked, unused]\n"})
    monkeypatch.setenv("CUBINET_NVCC", "none")
    with tarfile.open(build(project, SdistBuilder)) as sdist:
        names = {member.name.removeprefix("mylib-1.0/") for member in sdist if member.isfile()}
    always = {".gitignore", "PKG-INFO", "pyproject.toml", "mylib/__init__.py"}
    assert names == always | {"kernels.yaml", "k.cu", "a.h", "linked/b.h", "unused/.keep"}

    project.edit("k.cu", "<b.h>", '"../shared/b.h"')
    with pytest.raises(SystemExit, match=r"an sdist cannot hold \.\./shared/b\.h, outside the project's folder"):
        build(project, SdistBuilder)


def test_an_sdist_has_the_text_of_a_linked_file(project):
    project.write({"k.cu": '#include "a.h"\n#include "b.h"\n' + SCALE, "../shared/a.h": "// shared\n"})
    for name in "a.h", "b.h":
        (project / name).symlink_to("../shared/a.h")
    with tarfile.open(build(project, SdistBuilder)) as sdist:
        headers = [member for member in sdist if member.name.endswith(".h")]
        assert [member.isfile() for member in headers] == [True, True]
        assert [sdist.extractfile(member).read() for member in headers] == [b"// shared\n"] * 2


def test_an_sdist_takes_no_namesake_for_a_header_above_a_linked_folder(project):
    project.write({"../shared/src/k.cu": '#include "../a.h"\n' + SCALE, "../shared/a.h": "", "a.h": "// another\n"})
    (project / "linked").symlink_to("../shared/src")
    project.edit("kernels.yaml", "k.cu", "linked/k.cu")
    with pytest.raises(SystemExit, match=r"an sdist cannot hold \.\./shared/a\.h, outside the project's folder"):
        build(project, SdistBuilder)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("manifests", "manifest", "unknown key 'manifest'; did you mean 'manifests'?"),
        ("manifests", "#", "manifests is missing; give a list of strings"),
        ('["kernels.yaml"]', "[]", "manifests is []; give a list of strings"),
        ("kernels.yaml", "none.yaml", "there is no manifest none.yaml"),
        ("bundle", "#", "bundle is missing; give its path in the package"),
        ('"mylib/', '"../', "bundle is '../kernels.cubinet'; give its path in the package"),
        ('"mylib/', '"/', "bundle is '/kernels.cubinet'; give its path in the package"),
        ('"mylib/', '"my_lib/', "the bundle my_lib/kernels.cubinet is in none of the wheel's packages; did you mean"),
        ("kernels.cubinet", "__init__.py", "the bundle must be a file whose name ends in .cubinet"),
        ("/kernels.cubinet", "", "the bundle mylib is in none of the wheel's packages"),
        ("bundle", "archs = [80]\nbundle", "archs is [80]; give a list of strings"),
        ("bundle", "archs = ['hopp']\nbundle", "archs: "),
        ("bundle", "ship_sources = 'no'\nbundle", "ship_sources must be true or false, not 'no'"),
    ],
)
def test_each_mistake_is_one_clear_line(project, old, new, message):
    project.edit("pyproject.toml", old, new)
    with pytest.raises(SystemExit) as stop:
        build(project)
    assert str(stop.value).startswith(f"cubinet: error: [tool.hatch.build.hooks.cubinet]: {message}")


@pytest.mark.parametrize(
    ("tag", "needed", "result"),
    [
        ("py3-none-any", "manylinux_2_17_x86_64", "py3-none-manylinux_2_17_x86_64"),
        ("cp310-abi3-manylinux2014_x86_64", "any", "cp310-abi3-manylinux2014_x86_64"),
        ("cp310-abi3-manylinux2014_x86_64", "manylinux_2_24_x86_64", "cp310-abi3-manylinux_2_24_x86_64"),
        ("cp310-abi3-manylinux_2_28_x86_64", "manylinux_2_24_x86_64", "cp310-abi3-manylinux_2_28_x86_64"),
        ("cp310-abi3-manylinux_2_28_x86_64", "linux_x86_64", "cp310-abi3-linux_x86_64"),
        ("cp311-cp311-linux_x86_64", "manylinux_2_17_x86_64", "cp311-cp311-linux_x86_64"),
    ],
)
def test_another_hooks_tag_is_only_narrowed(tag, needed, result):
    assert narrowed(tag, needed) == result


@pytest.mark.slow
def test_host_code_gives_a_manylinux_tag_and_never_hides_another_hooks(project):
    other = "[tool.hatch.build.hooks.compiled]\n"
    project.write({"pyproject.toml": PYPROJECT + other})
    assert "/mylib-1.0-cp3" in build(project)

    project.write({"k.cu": SCALE + "void go() {}", "kernels.yaml": MANIFEST + "launchers: {go: {source: k.cu}}"})
    with pytest.raises(SystemExit, match="move this table below the other hooks' tables"):
        build(project)
    project.write({"pyproject.toml": other + PYPROJECT})
    assert "/mylib-1.0-cp3" in build(project)

    project.write({"pyproject.toml": PYPROJECT})
    wheel = build(project)
    assert wheel.endswith(f"-py3-none-manylinux_2_17_{platform.machine()}.whl")
    assert "Root-Is-Purelib: false" in zipfile.Path(wheel, "mylib-1.0.dist-info/WHEEL").read_text()


def test_an_editable_bundle_needs_a_compiler_only_after_an_edit(project, monkeypatch):
    arguments = str(project.root), str(project / "mylib/kernels.cubinet")
    refresh(*arguments)
    monkeypatch.setenv("CUBINET_NVCC", "none")
    refresh(*arguments)
    for name, old, new in ("k.cu", "*=", "+="), ("pyproject.toml", "bundle", "archs = ['sm_90']\nbundle"):
        project.edit(name, old, new)
        with pytest.raises(cubinet.ToolchainError, match="is out of date, and cannot be built again: there is no nvcc"):
            refresh(*arguments)
        project.edit(name, new, old)


def test_an_editable_bundle_says_why_it_needs_a_package_of_headers(project):
    project.write({"kernels.yaml": MANIFEST + "include_dirs: [{package: only_for_builds}]\n"})
    message = "editable install, so its manifests must work in this environment too: .* 'only_for_builds' is not"
    with pytest.raises(cubinet.ManifestError, match=message):
        refresh(str(project.root), str(project / "mylib/kernels.cubinet"))
