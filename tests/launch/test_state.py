"""State has one home: a variable has one copy in each context, or in the process, whatever the manifest says."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

import cubinet
from cubinet.drivers import LibCuda
from launch.conftest import Contexts
from launch.support import DeviceArray, one_path
from workspace import Workspace

SOURCE = """\
__device__ int total;
static __device__ int hidden;
__constant__ int step;
__global__ void add(int n) { total += n; }
__global__ void read(int* x) { *x = total; }
__global__ void advance() { total += step; }
template <int N> __global__ void hide(int n) { hidden = n + N; }
template <int N> __global__ void reveal(int* x) { *x = hidden + N; }
template <int N> __global__ void read_step(int* x) { *x = step + N; }
template <int N> __global__ void alone(int* x) { *x = N; }

static int bias;
__global__ void put(int* x, int n) { *x = n; }
template <int N> void set_bias(int n) { bias = n + N; }
template <int N> int get_bias() { return bias + N; }
void put_bias(int* x) { put<<<1, 1>>>(x, bias); }
void add_twice(int n) { add<<<1, 1>>>(2 * n); }
int twice(int n) { return 2 * n; }
"""
TEMPLATES = {"hide", "reveal", "read_step", "alone", "set_bias", "get_bias"}
KERNELS = ["add", "read", "advance", "hide", "reveal", "read_step", "alone"]
LAUNCHERS = ["set_bias", "get_bias", "put_bias", "add_twice"]


def project(root, archs, kernels=None, launchers=None):
    """Return a workspace for `SOURCE`. Each entry is given by the keys that it has beside the usual ones."""
    manifest = {"archs": archs}
    for section, entries in ("kernels", kernels), ("launchers", launchers):
        for name, keys in (entries or {}).items():
            usual = {"template": {"N": [1, 2]}} if name in TEMPLATES else {}
            manifest.setdefault(section, {})[name] = {"source": "k.cu", **usual, **keys}
    return Workspace(root, {"k.cu": SOURCE, "kernels.yaml": json.dumps(manifest)})


def random_keys(rng, name):
    """Return keys for the entry `name` that must make no difference to its variables."""
    keys = {}
    if rng.random() < 0.4:
        keys["archs"] = ["compute_80", "compute_90"]
    if rng.random() < 0.5:
        keys["shard"] = 1
    if name == "advance":
        keys["globals"] = "step"
    elif name in ("add", "read", "add_twice") and rng.random() < 0.5:
        keys["globals"] = "total"
    elif name in ("reveal", "put_bias") and rng.random() < 0.5:
        keys.update(requires="sm_90", archs=["compute_90"])
    return keys


class Model:
    """Calls a bundle's entries, and checks them against what one program from plain nvcc would do."""

    def __init__(self, ws, driver, rng):
        self.ws = ws
        self.driver = driver
        self.rng = rng
        self.bundle = ws.open(jit="off")
        self.bias = 0

    def launch(self, name, *args, **params):
        how = self.rng.choice([{}, {"stream": 2}, {"pdl": True}, {"cooperative": True}])
        self.bundle.kernel(name, **params).launch(1, 1, *args, **how)

    def act(self, name, device, x):
        """Call the entry `name`. `device` has the variables of the current context, and `x` is an array there."""
        n = self.rng.randrange(100)
        variant = self.rng.choice([1, 2])
        if name == "reopen":
            self.bundle = self.ws.open(jit="off")
        elif name == "set_global":
            self.bundle.set_global("step", n)
            device["step"] = n
        elif name == "add":
            self.launch(name, n)
            device["total"] += n
        elif name == "add_twice":
            self.bundle.launcher(name)(n)
            device["total"] += 2 * n
        elif name == "advance":
            self.launch(name)
            device["total"] += device["step"]
        elif name == "hide":
            self.launch(name, n, N=variant)
            device["hidden"] = n + variant
        elif name == "read":
            self.launch(name, x)
            assert x.get() == device["total"]
        elif name == "set_bias":
            self.bundle.launcher(name, N=variant)(n)
            self.bias = n + variant
        elif name == "get_bias":
            assert self.bundle.launcher(name, N=variant)() == self.bias + variant
        elif name == "put_bias":
            self.bundle.launcher(name)(x)
            assert x.get() == self.bias
        else:
            self.launch(name, x, N=variant)
            values = {"reveal": device["hidden"], "read_step": device["step"], "alone": 0}
            assert x.get() == values[name] + variant


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 7))
def test_random_manifests_gpus_and_launches(tmp_path, pycuda, driver, seed):
    rng = random.Random(seed)
    kernels = {name: random_keys(rng, name) for name in KERNELS}
    launchers = {name: random_keys(rng, name) for name in LAUNCHERS}
    entries = kernels | launchers
    ws = project(tmp_path / "project", ["compute_80"], kernels, launchers)
    assert "warning" not in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr

    gpus = ["8.0", "9.0", rng.choice(["8.6", "10.0"])]
    driver.configure(gpus=gpus)
    driver.execute(True)
    model = Model(ws, driver, rng)
    for gpu in [*rng.sample(range(3), 3), rng.randrange(3)]:
        contexts = Contexts(rng.choice(["pycuda", "libcuda"]), pycuda, driver)
        contexts.make(gpu)
        device = {"total": 0, "hidden": 0, "step": 0}
        x = DeviceArray(driver, np.zeros(1, "i4"))
        names = [*KERNELS, *LAUNCHERS, "set_global", "reopen"]
        if float(gpus[gpu]) < 9:
            names = [name for name in names if "requires" not in entries.get(name, {})]
        try:
            for name in rng.choices(names, k=80):
                model.act(name, device, x)
        finally:
            contexts.close()


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """Kernels that the first plan splits, built for 8.x alone."""
    kernels = {
        "hide": {"shard": 1, "template": {"N": [1]}},
        "reveal": {},
        "advance": {"globals": "step"},
        "read_step": {},
    }
    ws = project(tmp_path_factory.mktemp("homes"), ["sm_80"], kernels)
    ws.build()
    return ws


@one_path
def test_a_jit_of_a_new_row_names_the_variable_and_the_row(homes, driver):
    driver.configure(gpus=["8.0"])
    driver.create_context()
    for _ in "compiled", "stored":
        with pytest.raises(cubinet.KernelNotFound, match=r"variable hidden with hide.*add the row \{N: 3\} to reveal"):
            homes.open().kernel("reveal", N=3).launch(1, 1, None)


@one_path
def test_on_a_new_gpu_the_jit_brings_the_whole_home(homes, driver):
    driver.create_context()
    for origin in "jit", "store":
        bundle = homes.open()
        bundle.kernel("reveal", N=2).launch(1, 1, None)
        bundle.kernel("hide", N=1).launch(1, 1, 0)
        assert driver.launches[-1].module == driver.launches[-2].module
        assert bundle.kernel("hide", N=1).image("sm_90").origin == origin
    with pytest.raises(cubinet.KernelNotFound, match=r"share the variable hidden.*add the row \{N: 3\} to reveal"):
        bundle.kernel("reveal", N=3).launch(1, 1, None)


@one_path
def test_a_jit_may_copy_what_only_set_global_writes_until_an_address_is_asked_for(homes, driver):
    driver.configure(gpus=["8.0"])
    driver.create_context()
    bundle = homes.open()
    bundle.kernel("advance").global_address("step")
    with pytest.raises(cubinet.KernelNotFound, match="share the variable step"):
        bundle.kernel("read_step", N=3).launch(1, 1, None)
    driver.create_context()
    bundle.kernel("advance").launch(1, 1)
    bundle.set_global("step", 5)
    bundle.kernel("read_step", N=3).launch(1, 1, None)
    assert driver.launches[-1].module != driver.launches[-2].module
    [module] = [loaded.module for loaded in bundle.kernel("read_step", N=3)._loader.loaded.values()]
    assert driver.read(*LibCuda().global_address(module, "step")) == (5).to_bytes(4, "little")
    with pytest.raises(cubinet.KernelNotFound, match="step has no single address"):
        bundle.kernel("advance").global_address("step")


def test_every_way_to_build_gives_the_same_homes(homes, ws):
    ws.write({name: (homes / name).read_bytes() for name in ("k.cu", "kernels.yaml")})
    ws.scons()
    assert ws.bundle.read_bytes() == homes.bundle.read_bytes()
    ws.bundle.unlink()
    assert ws.build()["compiled"] == 0
    assert ws.bundle.read_bytes() == homes.bundle.read_bytes()
    ws.cli("verify", "--rebuild", "out.cubinet")


@one_path
def test_all_take_the_image_that_has_them_all(tmp_path, driver):
    """By itself, `add` would prefer its machine code to the PTX that `read` needs."""
    ws = project(tmp_path, ["sm_80"], {"add": {}, "read": {"requires": "sm_86", "archs": ["compute_86"]}})
    ws.build()
    add = ws.open(jit="off").kernel("add")
    assert [add.image(gpu).arch for gpu in ("8.0", "8.6")] == ["sm_80", "compute_86"]


@one_path
def test_under_pycuda_a_neighbour_with_no_state_does_not_choose_the_module(tmp_path, pycuda, driver):
    ws = project(tmp_path, ["compute_90"], {"add": {}, "read": {}, "alone": {}})
    ws.build()
    driver.execute(True)
    contexts = Contexts("pycuda", pycuda, driver)
    try:
        contexts.make()
        bundle, x = ws.open(), DeviceArray(driver, np.zeros(1, "i4"))
        bundle.kernel("add").launch(1, 1, 3)
        assert isinstance(bundle.kernel("alone", N=1).function(), pycuda.driver.Function)
        bundle.kernel("read").launch(1, 1, x, stream=2)
        assert x.get() == 3

        contexts.make()
        assert isinstance(bundle.kernel("add").function(), pycuda.driver.Function)
        assert bundle.kernel("read").occupancy(32)
        with pytest.raises(cubinet.ArgumentError, match="open the bundle with driver='libcuda'"):
            bundle.kernel("read").launch(1, 1, None, stream=2)
    finally:
        contexts.close()


@one_path
def test_two_functions_from_one_text_cannot_each_have_the_variable(driver):
    driver.create_context()
    cubinet.jit(SOURCE, "add").launch(1, 1, 1)
    with pytest.raises(cubinet.KernelNotFound, match=r"add, read share the variable total.*build a bundle"):
        cubinet.jit(SOURCE, "read").launch(1, 1, None)


@one_path
def test_a_static_is_never_split_between_a_prebuilt_gpu_and_another(tmp_path, driver):
    ws = project(tmp_path, ["sm_80"], launchers={"set_bias": {}, "get_bias": {}, "twice": {}})
    ws.build()
    driver.configure(gpus=["8.0", "9.0"])
    bundle = ws.open()
    driver.create_context(0)
    bundle.launcher("set_bias", N=1)(1)
    driver.create_context(1)
    with pytest.raises(cubinet.KernelNotFound, match=r"share the variable bias.*a target such as sm_90"):
        bundle.launcher("get_bias", N=1)()


@one_path
def test_a_refusal_moves_every_user_to_the_next_image_or_none(tmp_path, driver):
    ws = project(tmp_path, ["sm_90", "compute_90"], {"add": {}, "read": {}})
    ws.build()
    bundle = ws.open(jit="off")
    driver.create_context()
    driver.refuse_loads(1, 200)
    bundle.kernel("add").launch(1, 1, 1)
    bundle.kernel("read").launch(1, 1, None)
    assert len({launch.module for launch in driver.launches}) == 1


def test_variants_that_clash_are_not_halved_apart(ws):
    source = """\
        __device__ int total;
        template <int N> struct Once { friend void clash() {} };
        template <int N> __global__ void k() { total += sizeof(Once<N>); }
        """
    ws.write({"k.cu": source, "kernels.yaml": "archs: 80\nkernels: {k: {source: k.cu, template: {N: [1, 2]}}}"})
    assert re.search(r"kernels.yaml:2: k\(N=1\), k\(N=2\) share the variable total", ws.failure())


@one_path
def test_a_const_table_is_no_state_though_its_address_is_passed(ws, driver):
    source = """\
        __device__ const int table[2] = {1, 2};
        __device__ __noinline__ int first(const int* x, int n) { return x[n]; }
        __global__ void plain(int* x) { *x = first(table, *x) + first(x, 1); }
        template <int N> __global__ void k(int* x) { *x = first(table, *x) + N; }
        """
    manifest = "archs: 90\nkernels: {plain: {source: k.cu}, k: {source: k.cu, template: {N: [1]}}}"
    ws.write({"k.cu": source, "kernels.yaml": manifest}).build()
    assert ws.open().kernel("k", N=2).image("sm_90").origin == "jit"


@one_path
def test_opening_again_loads_nothing_again(homes, driver):
    driver.configure(gpus=["8.0"])
    driver.create_context()
    for _ in range(3):
        homes.open().kernel("advance").launch(1, 1)
    assert driver.loads == 1


def test_host_code_needs_no_gpu_and_no_context_until_it_calls_cuda(tmp_path):
    ws = project(tmp_path, ["sm_90"], launchers={"twice": {}, "set_bias": {}, "get_bias": {}, "add_twice": {}})
    ws.build()
    calls = """
        import cubinet
        bundle = cubinet.open("out.cubinet", jit="off")
        assert bundle.launcher("twice")(2) == 4
        bundle.launcher("set_bias", N=1)(5)
        assert bundle.launcher("get_bias", N=2)() == 8
        """
    ws.python(calls, env={"LD_LIBRARY_PATH": None, "CUDA_VISIBLE_DEVICES": ""})
    with_driver = """
        import standin
        driver = standin.load()
        """
    then = """
        assert driver.loads == 0
        bundle.launcher("add_twice")(1)
        assert (driver.loads, len(driver.launches)) == (1, 1)
        """
    ws.python(with_driver + calls + then, env={"PYTHONPATH": str(Path(__file__).parent.parent)})
