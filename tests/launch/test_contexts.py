"""Loading: one module for each context, across threads and forks, and globals."""

import copy
import ctypes
import gc
import pickle
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cubinet

from .support import Array


def primary_context(device):
    handle = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxRetain(ctypes.byref(handle), device) == 0
    return handle.value


def test_function_is_the_drivers_own(bundle, contexts, pycuda, driver):
    function = bundle.kernel("axpy").function()
    assert isinstance(function, pycuda.driver.Function if contexts.name == "pycuda" else int)
    assert bundle.kernel("axpy").function() is function
    bundle.kernel("wide").function()
    assert driver.loads == 1


def test_globals_reach_kernels_loaded_before_and_after_in_this_context_alone(bundle, contexts, driver):
    before, after = bundle.kernel("lookup", N=0), bundle.kernel("lookup", N=1)
    before.function()
    table = np.arange(4, dtype="f4")
    bundle.set_global("table", table)
    expected = table.tobytes()
    table[:] = 9
    assert before.global_address("table") == after.global_address("table")
    assert [driver.read(*kernel.global_address("table")) for kernel in (before, after)] == [expected] * 2
    with pytest.raises(cubinet.ArgumentError, match=r"holds 16 bytes, as float\[4\]: expected 4 numbers, got 8"):
        bundle.set_global("table", np.zeros(8))
    with pytest.raises(cubinet.ArgumentError, match="lists no global 'tabel'; did you mean 'table'"):
        bundle.set_global("tabel", b"")
    contexts.make()
    assert driver.read(*before.global_address("table")) == bytes(16)


@pytest.mark.parametrize("refuse", ["refuse_loads", "refuse_functions"])
def test_a_refused_image_falls_through_to_the_next(bundle, driver, refuse):
    getattr(driver, refuse)(1, 200)
    bundle.kernel("axpy").launch(1, 1, None, None, 1, 1)
    assert (driver.launches[0].arch, driver.loads - driver.unloads) == ("compute_80", 1)


def test_a_fault_of_the_machine_is_no_reason_to_try_another_image(bundle, driver):
    driver.refuse_loads(1, 2)
    with pytest.raises(cubinet.DriverError, match="out of memory"):
        bundle.kernel("axpy").function()
    driver.refuse_loads(1, 999)
    with pytest.raises(cubinet.DriverError):
        bundle.kernel("axpy").function()
    assert driver.load_attempts == 2
    driver.refuse_loads(2, 200)
    with pytest.raises(cubinet.KernelNotFound, match=r"(?s)refused sm_90 from bundle.*refused compute_80 from bundle"):
        bundle.kernel("axpy").function()


def test_each_context_loads_once_and_a_remade_one_reloads(bundle, contexts, driver):
    def launch_twice():
        for _ in range(2):
            bundle.kernel("axpy").launch(1, 1, None, None, 1, 1)

    launch_twice()
    for device in 1, 0, 0:
        contexts.make(device)
        launch_twice()
        contexts.destroy()
    launch_twice()
    assert driver.loads == len({launch.context for launch in driver.launches}) == 4
    assert [launch.arch for launch in driver.launches[:4:2]] == ["sm_90", "compute_80"]


@pytest.mark.parametrize("name", ["pycuda", "libcuda"])
@pytest.mark.parametrize(
    ("entry", "params"), [("typed", {"T": "void"}), ("lookup", {"N": 0})], ids=["shared", "own module"]
)
def test_racing_new_threads_keep_one_module_on_the_arrays_device(built, pycuda, driver, name, entry, params):
    driver.configure(gpus=["8.6", "9.0"])
    driver.set_current(primary_context(1))
    address = driver.alloc(1 << 16)
    driver.set_current(None)
    driver.delay_loads(0.05)
    bundle = built.open(driver=name)
    barrier = threading.Barrier(8)

    def work(number):
        barrier.wait()
        for _ in range(50):
            bundle.kernel(entry, **params).launch(number, 1, Array(address=address + 64 * number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 9)))
    assert len(driver.launches) == 400
    assert {(launch.device, launch.module) for launch in driver.launches} == {(1, driver.launches[0].module)}
    assert all(launch.args == [struct.pack("Q", address + 64 * launch.grid[0])] for launch in driver.launches)
    assert driver.loads - driver.unloads == 1


def test_threads_that_race_to_load_a_kernel_all_see_its_global(built, pycuda, driver):
    context = driver.create_context()
    bundle = built.open(driver="libcuda")
    bundle.set_global("table", b"0123456789abcdef")
    kernel = bundle.kernel("lookup", N=0)
    driver.delay_loads(0.05)
    barrier = threading.Barrier(4)

    def find_table(_):
        driver.set_current(context)
        barrier.wait()
        return kernel.global_address("table")

    with ThreadPoolExecutor(4) as pool:
        [table] = set(pool.map(find_table, range(4)))
    assert driver.read(*table) == b"0123456789abcdef"
    bundle.set_global("table", bytes(16))
    assert (driver.read(*table), driver.loads - driver.unloads) == (bytes(16), 1)


def test_a_new_thread_launches_in_its_arrays_context(built, contexts, driver):
    axpy = built.open(driver=contexts.name).kernel("axpy")
    array = Array(address=driver.alloc(64))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(axpy.launch, 1, 1, array, array, 1, 1).result()
    axpy.launch(1, 1, array, array, 1, 1)
    assert (driver.loads, driver.launches[0].context) == (1, driver.launches[1].context)


def test_with_no_context_and_no_arrays_the_gpu_in_use_is_meant(built, pycuda, driver):
    driver.configure(gpus=["9.0", "9.0"])
    bundle = built.open()
    primary_context(1)
    bundle.kernel("axpy").launch(1, 1, None, None, 1, 1)
    assert driver.launches[0].device == 1
    primary_context(0)
    with pytest.raises(cubinet.DriverError, match=r"GPUs \[0, 1\] are in use"):
        bundle.set_global("table", bytes(16))


def test_modules_outlive_their_bundle_and_copies_are_the_original(built, contexts, driver):
    kernel = built.open().kernel("lookup", N=0)
    assert copy.deepcopy({"kernel": kernel})["kernel"] is kernel
    assert pickle.loads(pickle.dumps(kernel)) is kernel
    address = kernel.global_address("table")
    del kernel
    gc.collect()
    assert (driver.read(*address), driver.unloads) == (bytes(16), 0)


def test_a_file_that_is_opened_twice_has_one_set_of_variables_from_any_working_folder(built):
    code = """
        import os, tempfile, cubinet
        first, second, third = (cubinet.open("out.cubinet").kernel("lookup", N=0) for _ in range(3))
        addresses = {first.global_address("table")}
        with tempfile.TemporaryDirectory() as elsewhere:
            os.chdir(elsewhere)
            addresses.add(second.global_address("table"))
        addresses.add(third.global_address("table"))
        print(len(addresses))
    """
    assert built.python(code).stdout == "1\n"


def test_forks(built):
    code = """
        import os, cubinet
        axpy = cubinet.open("out.cubinet").kernel("axpy")
        def in_child():
            if not os.fork():
                try:
                    axpy.launch(1, 1, None, None, 1, 1)
                    print("launched", flush=True)
                except cubinet.DriverError as error:
                    print(error, axpy.image(90).origin, flush=True)
                os._exit(0)
            os.wait()
        in_child()
        axpy.function()
        in_child()
    """
    first, second = built.python(code).stdout.splitlines()
    assert first == "launched"
    assert "use the 'spawn' start method" in second
    assert second.endswith("bundle")


def test_pycuda_adopts_a_primary_context_and_exits_cleanly(built):
    code = """
        import ctypes, cubinet
        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
        axpy, before = cubinet.open("out.cubinet", driver="pycuda").kernel("axpy"), context.value
        axpy.launch(1, 1, None, None, 1, 1)
        cuda.cuCtxGetCurrent(ctypes.byref(context))
        print(type(axpy.function()).__name__, context.value == before)
    """
    result = built.python(code)
    assert (result.stdout, result.stderr) == ("Function True\n", "")


def test_without_a_driver_the_error_says_so(built):
    (built / "no driver").mkdir()
    (built / "no driver/libcuda.so.1").touch()
    code = """
        import cubinet
        try: cubinet.open('out.cubinet').kernel('axpy').function()
        except cubinet.DriverError as error: print(error)
    """
    assert "cannot load the NVIDIA driver" in built.python(code, env={"LD_LIBRARY_PATH": built / "no driver"}).stdout
