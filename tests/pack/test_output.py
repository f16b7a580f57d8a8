"""No command replaces a file that holds something other than what it writes."""

import os
import zipfile

import numpy as np
import pytest

import cubinet
import cubinet_build
from cubinet_build._pack import BUNDLE, Wheel
from workspace import Workspace


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("outputs"))
    ws.build()
    return ws


@pytest.mark.parametrize("name", ["data.npz", "data.cubinet"])
@pytest.mark.parametrize("write", [lambda file: np.savez(file, x=[1]), lambda file: file.write(b"my notes")])
def test_a_build_leaves_any_other_file_alone(ws, name, write):
    with open(ws / name, "wb") as file:
        write(file)
    before = (ws / name).read_bytes()
    (ws / "link").symlink_to(name)
    for output in name, "link":
        with pytest.raises(cubinet.ArgumentError, match=f"will not overwrite .*{output}, which is no bundle"):
            cubinet_build.build(ws / "kernels.yaml", ws / output)
    assert (ws / name).read_bytes() == before


def test_a_file_that_appears_during_the_build_is_left_alone(ws):
    ws.count_compiles(f"echo mine > {ws.bundle}")
    assert "will not overwrite out.cubinet" in ws.failure(status=2)
    assert ws.bundle.read_text() == "mine\n"


def test_a_damaged_bundle_may_be_replaced(built, tmp_path):
    data = built.bundle.read_bytes()
    path = tmp_path / "k.cubinet"
    starts = [data[:size] for size in range(200)]
    for damaged in *starts, data[:-1], bytes(99) + data[99:], bytes(len(data)):
        path.write_bytes(damaged)
        assert BUNDLE.check(str(path)) is None


def test_a_wheel_replaces_only_one_of_cubinets(built, tmp_path):
    wheel = Wheel("mine", "1", ())
    path = tmp_path / "mine-1-py3-none-any.whl"
    wheel.write(str(built.bundle), str(path))
    whole = path.read_bytes()
    for content in whole, whole[:100]:
        path.write_bytes(content)
        wheel.write(str(built.bundle), str(path))
        assert path.read_bytes() == whole
    with zipfile.ZipFile(path, "w") as other:
        other.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\nGenerator: hatchling\n")
    with pytest.raises(cubinet.ArgumentError, match="which is no wheel that cubinet wrote"):
        wheel.write(str(built.bundle), str(path))
    assert len(zipfile.ZipFile(path).namelist()) == 1


def test_a_pipe_is_not_waited_for(ws):
    os.mkfifo(ws / "pipe")
    assert "not a regular file" in ws.write({"log": ""}).cli("misses", "log", "-o", "pipe", status=1).stderr


@pytest.mark.parametrize("name", ["json", "Random", "cProfile", "tomllib", "imp", "compression", "test", "yaml"])
def test_a_wheel_may_not_take_a_name_that_python_or_cubinet_needs(name):
    with pytest.raises(cubinet.ArgumentError, match=f"a wheel named '{name}' would .*; try '{name}-kernels'"):
        Wheel(name, "1", ())
    assert Wheel(f"{name}-kernels", "1", ()).module == f"{name}_kernels"
