"""Pickles of bundles, kernels and launchers: in this process, in another, and after things have moved or changed."""

import concurrent.futures
import copy
import gc
import multiprocessing
import operator
import pickle
import shutil
import types
import warnings
import zipfile

import numpy as np
import pytest

import cubinet
import cubinet_build
from launch.support import DeviceArray
from workspace import ROOT

FROZEN = ROOT / "tests" / "frozen"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_in_its_own_process_each_comes_back_as_itself(built, protocol):
    bundle = built.open()
    text = cubinet.jit("__global__ void same() {}", "same")
    held = [bundle, bundle.kernel("scale", T=np.float64), bundle.launcher("run"), built.open().kernel("rows"), text]
    for copies in pickle.loads(pickle.dumps(held, protocol)), copy.deepcopy(held), map(copy.copy, held):
        assert all(map(operator.is_, copies, held))


def test_a_spawned_worker_gets_what_was_opened_by_a_relative_path(built, monkeypatch, tmp_path):
    monkeypatch.chdir(built.root)
    bundle = cubinet.open("out.cubinet", jit="off")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out.cubinet").write_bytes((FROZEN / "format1.cubinet").read_bytes())  # it has another `scale`
    kernel = bundle.kernel("scale", T="int")
    unlisted = bundle.kernel("scale", T="char")
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(getattr, kernel, "key").result() == kernel.key
        assert pool.submit(bundle.launcher("run"), None, None, n=3).result() == 3
        assert pool.submit(bundle.kernel, "scale", T="int").result() is kernel
        assert pool.submit(id, kernel).result() == pool.submit(id, kernel).result()
        with pytest.raises(cubinet.KernelNotFound, match="JIT is off"):
            pool.submit(unlisted.image, "sm_80").result()


def test_an_unpickled_kernel_runs_with_its_bundles_options(driver):
    data = pickle.dumps(cubinet.open(FROZEN / "format2.cubinet", driver="libcuda").kernel("linked"))
    gc.collect()
    driver.execute(True)
    driver.create_context()
    n = DeviceArray(driver, np.ones(1, "i4"))
    kernel = pickle.loads(data)
    kernel.launch(1, 1, n)
    assert (n.get().tolist(), kernel._group.driver) == ([11], "libcuda")


@pytest.mark.parametrize(("first", "second"), [("folder", "zip"), ("zip", "folder")])
def test_a_wheels_kernel_is_found_wherever_the_package_is(ws, first, second):
    wheel = next(FROZEN.glob("frozen_kernels*.whl"))
    shutil.copy(wheel, ws / "zip")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(ws / "folder")
    save = """
        import frozen_kernels, pathlib, pickle
        bundle = frozen_kernels.open()
        pathlib.Path("saved").write_bytes(pickle.dumps([bundle, bundle.kernel("plain")]))
    """
    load = """
        import pathlib, pickle, cubinet
        try:
            bundle, kernel = pickle.loads(pathlib.Path("saved").read_bytes())
            print(kernel is bundle.kernel("plain"), bundle)
        except cubinet.BundleError as error:
            print(error)
    """
    ws.python(save, env={"PYTHONPATH": ws / first})
    found = ws.python(load, env={"PYTHONPATH": ws / second})
    assert found.stdout.startswith(f"True <cubinet.Bundle {ws / second}/frozen_kernels/kernels.cubinet")
    assert not found.stderr
    (ws / first).rename(ws / "elsewhere")
    assert "no package 'frozen_kernels' with kernels.cubinet is installed" in ws.python(load).stdout


def test_a_change_of_the_bundle_is_never_silent(ws):
    ws.build("--arch=compute_80")
    bundle = ws.open()
    kernel = bundle.kernel("scale", T="int", N=1)
    by_name, whole = pickle.dumps(kernel), pickle.dumps(bundle)
    by_key = pickle.dumps(bundle.by_key(kernel.key))

    ws.edit("kernels.yaml", "[1, 2]", "[1]")
    ws.build("--arch=compute_80")
    assert pickle.loads(by_name).key == pickle.loads(by_key).key == kernel.key
    with pytest.warns(RuntimeWarning, match="out.cubinet has changed since it was pickled"):
        assert pickle.loads(whole).entries["scale"].params["N"] == ["1"]

    ws.edit("k.cu", "*=", "+=")
    ws.build("--arch=compute_80")
    with pytest.warns(RuntimeWarning, match=r"scale\(T=int, N=1\) in .* have changed") as caught:
        assert pickle.loads(by_name).key == ws.open().kernel("scale", T="int", N=1).key != kernel.key
    assert caught[0].filename == __file__
    with pytest.raises(cubinet.KernelNotFound, match=f"by_key pinned to {kernel.key}"):
        pickle.loads(by_key)

    ws.bundle.unlink()
    shutil.copy(FROZEN / "format2.cubinet", ws.bundle)
    with pytest.raises(cubinet.KernelNotFound, match=r"cannot unpickle the kernel 'scale'.* has no entry"):
        pickle.loads(by_name)


@pytest.mark.slow
def test_a_bundle_that_has_moved_is_found_once_it_is_open(ws):
    ws.edit("k.cu", "scale(", "/* no other test has this bundle open */ scale(")
    ws.build("--arch=compute_80")
    data = pickle.dumps(ws.open().kernel("scale", T="int", N=1))
    gc.collect()
    moved = ws.bundle.rename(ws / "moved.cubinet")
    with pytest.raises(cubinet.BundleError, match=r"no copy of it is open .*: there is no file .*out\.cubinet"):
        pickle.loads(data)
    bundle = cubinet.open(moved, jit="on")
    assert pickle.loads(data) is bundle.kernel("scale", T="int", N=1)


def test_a_path_through_a_link_and_back_keeps_its_meaning(tmp_path):
    (tmp_path / "real/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real/inner")
    shutil.copy(FROZEN / "format1.cubinet", tmp_path / "real/k.cubinet")
    shutil.copy(FROZEN / "format2.cubinet", tmp_path / "k.cubinet")
    bundle = cubinet.open(tmp_path / "link/../k.cubinet")
    assert pickle.loads(pickle.dumps(bundle)) is bundle


def test_a_bundle_with_no_path_is_refused_at_once():
    bundle = cubinet.open(types.SimpleNamespace(read_bytes=(FROZEN / "format1.cubinet").read_bytes))
    for handle in bundle, bundle.kernel("plain"):
        with pytest.raises(cubinet.ArgumentError, match="with no path cannot be pickled"):
            pickle.dumps(handle)


def test_a_text_travels_with_its_call(ws, monkeypatch):
    ws.write({"include/step.h": "#define STEP 1\n", "forced.h": ""})
    monkeypatch.chdir(ws.root)
    source = '#include "step.h"\n#include "own.h"\ntemplate <class T, int N> __global__ void step(T* x) {}'
    options = iter(["-Iinclude", "-include", "forced.h", "-DB=2"])
    template = {"N": 4, "T": np.float32}
    kernel = cubinet.jit(source, "step", template, {"A": True, "C": None}, options, {"own.h": ""}, specific=True)
    data = pickle.dumps(kernel)
    monkeypatch.chdir(ws / "include")
    assert pickle.loads(data) is kernel
    code = f"import pickle; print(pickle.loads({data!r}).key)"
    assert ws.python(code, cwd=ws / "include").stdout.strip() == kernel.key
    ws.edit("include/step.h", "1", "22")
    with pytest.warns(RuntimeWarning, match="the headers of step have changed"):
        assert pickle.loads(data).key != kernel.key


def test_stored_pickles_still_load(monkeypatch):
    """The sample names a released wheel, at a path that is not there."""
    monkeypatch.syspath_prepend(next(FROZEN.glob("frozen_launchers*.whl")))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        bundle, kernel, launcher, text = pickle.loads((FROZEN / "handles1.pickle").read_bytes())
    assert kernel is bundle.kernel("fill", W=2, WIDE=None)
    assert launcher is bundle.launcher("shift")
    assert text is cubinet.jit("template <int N> __global__ void kept() {}", "kept", [1], {"A": 2})


@pytest.mark.slow
def test_what_load_gave_is_built_again_if_the_store_has_lost_it(ws, store, monkeypatch):
    monkeypatch.chdir(ws.root)
    kernel = cubinet_build.load("kernels.yaml", archs="compute_80", jit="off").kernel("scale", T="int", N=1)
    data = pickle.dumps(kernel)
    monkeypatch.chdir(ws.root.parent)
    assert pickle.loads(data) is kernel
    shutil.rmtree(store)
    code = f"import pickle; kernel = pickle.loads({data!r}); print(kernel.key, kernel.image(90).arch)"
    assert ws.python(code, cwd=ws.root.parent).stdout.split() == [kernel.key, "compute_80"]
