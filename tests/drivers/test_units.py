"""A host library of two translation units, each with a device module of its own."""

import ctypes
from pathlib import Path

import pytest

from cubinet.compiler import Runner, find_toolchain
from cubinet.compiler.host.cache import StepCache
from cubinet.compiler.host.flags import code_options
from cubinet.compiler.host.link import link_library
from cubinet.compiler.host.runtime_object import RUNTIME_FOLDER, runtime_object, write_runtime
from cubinet.compiler.nvcc.ptx_version import labelled
from cubinet.compiler.probes.unit import UNIT
from cubinet.compiler.toolchain import Workspace
from cubinet.drivers import cuda, load_host_code
from cubinet.store import LocalStore

pytestmark = [pytest.mark.recipe, pytest.mark.slow]

UNITS = {"first": 1, "second": 10}
# Both units have these names.
SOURCE = """
static __device__ int total;
static __global__ void add() { total += STEP; }

static int step(void**, void* result) {
    add<<<1, 1>>>();
    cudaMemcpyFromSymbol(result, total, sizeof(int));
    return sizeof(int);
}

extern "C" int cubinet_run(void*, int (*)(void**, void*));
extern "C" __attribute__((visibility("default"))) int ENTRY_POINT(void* call) { return cubinet_run(call, step); }
"""


@pytest.fixture
def work():
    toolchain = find_toolchain(LocalStore())
    with toolchain.workspace() as folder:
        yield Workspace(toolchain, Runner(), Path(folder))


def compile_unit(work, unit, entry_point):
    work.write(f"{unit}.cu", SOURCE)
    work.write(f"{unit}.h", f'#define cubinet_unit "{unit}"\n')
    words = [*code_options(work.toolchain), f"-I{RUNTIME_FOLDER}/stubs", "-include", f"{unit}.h"]
    defines = [f"-DSTEP={UNITS[unit]}", f"-DENTRY_POINT=cubinet_launcher_{entry_point}"]
    status, log = work.nvcc("-c", "--keep", "-arch=compute_80", *defines, "-Xcompiler", ",".join(words), f"{unit}.cu")
    assert status == 0, log
    return (work.folder / f"{unit}.o").read_bytes()


def test_each_unit_gets_its_own_module_when_it_first_needs_one(driver, work):
    work.write(UNIT, "")  # the audit of headers goes by its time
    write_runtime(work)
    objects = [compile_unit(work, unit, entry_point) for entry_point, unit in enumerate(UNITS)]
    library = link_library(work, objects, runtime_object(work, StepCache(None, [], None)).data)
    asked = []

    def find_module(unit):
        asked.append(unit)
        module = ctypes.c_void_p()
        ptx = labelled(work.read(f"{unit}.ptx"), (8, 0))  # nvcc may be newer than the stand-in driver
        cuda.call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        return module.value

    code = load_host_code(library.data, find_module)
    no_arguments = (ctypes.c_void_p * 1)()
    driver.execute(True)
    for _ in range(2):
        driver.create_context()
        totals = [code.call(entry_point, 0, no_arguments)[0] for entry_point in (1, 1, 0, 1, 0)]
        assert totals == [10, 20, 1, 30, 2]
    assert asked == ["second", "first"] * 2
