"""`cubinet_build.load`: a bundle that is never stale, and that leaves nothing in the project."""

import os

import pytest

import cubinet
from cubinet_build import load
from workspace import MANIFEST, SCALE

SCRIPT = """
    import cubinet_build
    print(cubinet_build.load("kernels.yaml").kernel("scale", T="int", N=1).image(80).constants["value"])
"""


@pytest.fixture
def project(ws):
    files = {"k.cu": '#include "a.h"\n' + SCALE, "a.h": "#define VALUE 1\n"}
    return ws.write({**files, "kernels.yaml": MANIFEST + "    constants: {value: VALUE}\n"})


def value(bundle):
    image = bundle.kernel("scale", T="int", N=1).image(80)
    assert image.origin == "bundle"
    return image.constants["value"]


def test_each_call_follows_the_sources_and_earlier_bundles_keep_their_code(project, capsys):
    manifest = project / "kernels.yaml"
    before = sorted(project.root.iterdir())
    first = load(manifest)
    assert "kernels.yaml: 4 variants" in capsys.readouterr().err
    assert value(load([str(manifest)])) == 1
    assert capsys.readouterr().err == ""

    times = (project / "a.h").stat()
    project.edit("a.h", "1", "2")
    os.utime(project / "a.h", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert value(load(manifest)) == 2
    assert value(first) == 1
    assert sorted(project.root.iterdir()) == before

    project.edit("a.h", "2", "oops")
    with pytest.raises(cubinet.CompileError):
        load(manifest)


def test_one_name_in_two_folders_and_the_keywords(project, monkeypatch):
    copies = {f"other/{name}": (project / name).read_text() for name in ("k.cu", "kernels.yaml")}
    project.write({**copies, "other/a.h": "#define VALUE 2\n"})
    monkeypatch.chdir(project.root)
    assert value(load("kernels.yaml")) == 1
    monkeypatch.chdir("other")
    assert value(load("kernels.yaml")) == 2
    kernel = load("kernels.yaml", archs="sm_90", jit="off").kernel("scale", T="int", N=1)
    assert kernel.image(90).origin == "bundle"
    with pytest.raises(cubinet.KernelNotFound):
        kernel.image(75)
    with pytest.raises(cubinet.ArgumentError, match="expected the path of a manifest, got NoneType"):
        load(None)


def test_opening_a_manifest_points_to_load(project):
    with pytest.raises(cubinet.BundleError, match=r"a manifest, not a bundle.*cubinet_build\.load\("):
        cubinet.open(project / "kernels.yaml")


def test_the_bundle_is_the_stores_to_lose(project, store, monkeypatch):
    manifest = project / "kernels.yaml"
    load(manifest)
    [kept] = [path for path in store.glob("v1/*/*") if path.read_bytes().startswith(b"PK")]
    kept.write_text("damaged")
    assert value(load(manifest)) == 1
    project.cli("cache", "clear")
    assert not kept.exists()
    monkeypatch.setenv("CUBINET_CACHE_SIZE", "1K")
    assert value(load(manifest)) == 1
    monkeypatch.setenv("CUBINET_CACHE", "/dev/null/store")
    assert value(load(manifest)) == 1


@pytest.mark.slow
def test_processes_that_load_at_once_compile_once(project):
    compiles = project.count_compiles()
    project.write({"script.py": SCRIPT})
    processes = [project.start("script.py") for _ in range(3)]
    assert [process.communicate()[0] for process in processes] == ["1\n"] * 3
    assert compiles() == 1
