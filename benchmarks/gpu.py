"""Times the first launch in a new process, and the cost of each later one, against PyCUDA and CuPy.

Every contender runs the same kernels from kernels/. Compare the ratios within one run, not times between runs.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
N = 256  # elements in each array
BLOCK = 256
BATCH = 500  # fewer launches than the driver's queue holds, so that the host never waits for the GPU
PER_SECOND = {"ms": 1e3, "us": 1e6}


class Case(NamedTuple):
    """A kernel that takes two float arrays, then `scalars`."""

    params: dict[str, object]
    scalars: tuple[float, ...]
    header: str
    instance: str

    @property
    def source(self) -> str:
        """The translation unit that the peers compile."""
        # An explicit instantiation, because CuPy may skip its cache when given `name_expressions`.
        return f'#include "{self.header}"\ntemplate __global__ void {self.instance};\n'

    def typed_scalars(self) -> list[Any]:
        """Return the scalars as NumPy's types, which the peers need since they do not know the parameters."""
        import numpy as np

        return [np.int32(value) if isinstance(value, int) else np.float32(value) for value in self.scalars]


CASES = {
    "axpy": Case({"T": "float"}, (2.0, N), "elementwise.cuh", "demo::axpy<float>(const float*, float*, float, int)"),
    "block_sum": Case(
        {"T": "float", "BLOCK": BLOCK, "UNROLL": 4},
        (N,),
        "reduce.cuh",
        f"demo::block_sum<float, {BLOCK}>(const float*, float*, int)",
    ),
}


class Device:
    """The first GPU, with its primary context current. Raises OSError without one."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self._call("cuInit", 0)
        context = ctypes.c_void_p()
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self._call("cuCtxSetCurrent", context)

    def _call(self, name: str, *arguments: object) -> None:
        """Call a function of the driver, and raise OSError if it fails."""
        status = getattr(self._library, name)(*arguments)
        if status:
            raise OSError(f"{name} failed with status {status}")

    def allocate(self) -> int:
        """Allocate an array of N floats, and return its address."""
        address = ctypes.c_uint64()
        self._call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(4 * N))
        return address.value

    def synchronize(self) -> None:
        """Wait for every launch so far."""
        self._call("cuCtxSynchronize")


class LaunchJob(NamedTuple):
    """What a contender needs to get one kernel."""

    bundle: str
    name: str
    symbol: str
    nvcc: str

    @property
    def case(self) -> Case:
        """The kernel that it is for."""
        return CASES[self.name]


Launch = Callable[[], None]
Timings = dict[str, list[float] | Exception]  # for each contender, its seconds or why it failed


def arrays(kind: str, device: Device) -> list[Any]:
    """Return two arrays of one kind. This imports and starts their library, which is no part of any timing."""
    if kind == "pycuda":
        import pycuda.autoprimaryctx  # noqa: F401
        from pycuda import gpuarray

        return [gpuarray.empty(N, "float32") for _ in range(2)]
    if kind == "cupy":
        import cupy

        return [cupy.empty(N, "float32") for _ in range(2)]
    return [device.allocate() for _ in range(2)]


def with_cubinet(job: LaunchJob, x: Any, y: Any, driver: str = "libcuda") -> Launch:
    """Get the kernel from the bundle, and return a function that launches it."""
    import cubinet

    kernel = cubinet.open(job.bundle, jit="off", driver=driver).kernel(job.name, **job.case.params)
    args = (x, y, *job.case.scalars)
    return lambda: kernel.launch(1, BLOCK, *args)


def with_cubinet_on_pycuda(job: LaunchJob, x: Any, y: Any) -> Launch:
    """Do as `with_cubinet`, with PyCUDA as the driver."""
    return with_cubinet(job, x, y, "pycuda")


def with_source_module(job: LaunchJob, x: Any, y: Any) -> Launch:
    """Compile the kernel with PyCUDA's SourceModule, and return a function that launches it."""
    from pycuda.compiler import SourceModule

    module = SourceModule(job.case.source, job.nvcc, ["-std=c++17", f"-I{ROOT / 'kernels'}"], no_extern_c=True)
    function = module.get_function(job.symbol)
    args = (x, y, *job.case.typed_scalars())
    return lambda: function(*args, grid=(1, 1), block=(BLOCK, 1, 1))


def with_raw_module(job: LaunchJob, x: Any, y: Any) -> Launch:
    """Compile the kernel with CuPy's RawModule, and return a function that launches it."""
    import cupy

    module = cupy.RawModule(code=job.case.source, options=("-std=c++17", f"-I{ROOT / 'kernels'}"))
    function = module.get_function(job.symbol)
    args = (x, y, *job.case.typed_scalars())
    return lambda: function((1,), (BLOCK,), args)


# Each contender's kind of arrays, and how it gets from nothing to a launch.
CONTENDERS: dict[str, tuple[str, Callable[[LaunchJob, Any, Any], Launch]]] = {
    "cubinet on libcuda, addresses": ("addresses", with_cubinet),
    "cubinet on libcuda, PyCUDA arrays": ("pycuda", with_cubinet),
    "cubinet on PyCUDA, PyCUDA arrays": ("pycuda", with_cubinet_on_pycuda),
    "PyCUDA SourceModule": ("pycuda", with_source_module),
    "cubinet on libcuda, CuPy arrays": ("cupy", with_cubinet),
    "CuPy RawModule": ("cupy", with_raw_module),
}
COMPILING = ("PyCUDA SourceModule", "CuPy RawModule")  # those for which a cold cache differs from a warm one
BASELINE = next(iter(CONTENDERS))


def first_launch(contender: str, job: LaunchJob) -> float:
    """Time a contender from nothing to the end of its first launch.

    This runs in a new process. The time covers importing cubinet, but not creating the context.
    """
    kind, prepare = CONTENDERS[contender]
    device = Device()
    x, y = arrays(kind, device)
    device.synchronize()
    start = time.perf_counter()
    launch = prepare(job, x, y)
    launch()
    device.synchronize()
    return time.perf_counter() - start


def in_new_process(contender: str, job: LaunchJob, cache: str) -> float:
    """Run `first_launch` in a new process, with every library's cache in the folder `cache`."""
    caches = dict.fromkeys(("PYCUDA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "CUBINET_CACHE"), cache)
    environment = {**os.environ, **caches, "PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    command = [sys.executable, __file__, "--child", json.dumps([contender, job])]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip()[-1000:] or f"exit status {done.returncode}")
    return float(done.stdout.split()[-1])


def time_first_launches(contenders: list[str], job: LaunchJob, rounds: int) -> Timings:
    """Time each contender's first launch with an empty cache, and then with the cache that this left."""
    results: Timings = {}
    for contender in contenders:
        cold = []
        warm = []
        try:
            for _ in range(rounds):
                with tempfile.TemporaryDirectory() as cache:
                    cold.append(in_new_process(contender, job, cache))
                    warm.append(in_new_process(contender, job, cache))
        except RuntimeError as error:
            results[contender] = error
            continue
        if contender in COMPILING:
            results[f"{contender}, cold cache"] = cold
            results[f"{contender}, warm cache"] = warm
        else:
            results[contender] = cold + warm
    return results


def time_launches(contenders: list[str], job: LaunchJob, rounds: int, device: Device) -> Timings:
    """Time the host's share of a launch. The contenders take turns, so that a busy moment costs them all alike."""
    results: dict[str, Any] = {contender: [] for contender in contenders}
    launches = {}
    for contender in contenders:
        kind, prepare = CONTENDERS[contender]
        try:
            launch = prepare(job, *arrays(kind, device))
            launch()
            launches[contender] = launch
        except Exception as error:  # each library has errors of its own
            results[contender] = error
    for _ in range(rounds):
        for contender, launch in launches.items():
            device.synchronize()
            start = time.perf_counter()
            for _ in range(BATCH):
                launch()
            results[contender].append((time.perf_counter() - start) / BATCH)
    device.synchronize()
    return results


def report(title: str, results: Timings, unit: str) -> bool:
    """Print the medians, and their ratios to the baseline's. Return whether every contender ran."""
    medians = {name: statistics.median(times) for name, times in results.items() if isinstance(times, list)}
    print(f"\n{title}")
    for name, result in results.items():
        if name not in medians:
            print(f"  {name:36}failed: {result}", flush=True)
            continue
        line = f"  {name:36}{medians[name] * PER_SECOND[unit]:10.2f} {unit}"
        if BASELINE in medians:
            line += f"{medians[name] / medians[BASELINE]:8.2f} x"
        print(line, flush=True)
    return len(medians) == len(results)


def find_nvcc() -> str:
    """Return the path of the nvcc that cubinet would use, or "" if there is none."""
    import cubinet
    from cubinet.compiler.toolchain import Toolchain
    from cubinet.store import LocalStore

    try:
        return Toolchain(LocalStore()).nvcc
    except cubinet.ToolchainError:
        return ""


def installed_contenders(nvcc: str) -> list[str]:
    """Return the contenders that can run here, and print what the others lack."""
    absent = [name for name in ("pycuda", "cupy") if not importlib.util.find_spec(name)]
    contenders = [name for name, (kind, _) in CONTENDERS.items() if kind not in absent]
    if not nvcc:
        absent.append("nvcc")
        contenders = [name for name in contenders if name != "PyCUDA SourceModule"]
    if absent:
        print(f"Left out, as not installed: {', '.join(absent)}")
    return contenders


def make_jobs(bundle: Path, arch: str, nvcc: str) -> list[LaunchJob]:
    """Return a job for each case, with the symbol that the bundle has for it. Exit if the bundle lacks one."""
    import cubinet

    jobs = []
    try:
        for name, case in CASES.items():
            kernel = cubinet.open(bundle, jit="off").kernel(name, **case.params)
            jobs.append(LaunchJob(str(bundle), name, kernel.image(arch).symbol, nvcc))
    except cubinet.Error as error:
        sys.exit(f"{error}\nBuild the demonstration library first, with ./dev build.")
    return jobs


def compare(bundle: Path, rounds: int, device: Device) -> bool:
    """Time the contenders, and print the tables. Return whether every one that is installed ran."""
    from cubinet.drivers import cuda  # not at the top, since a child must time the import of cubinet

    arch = f"sm_{cuda.capability(0)}"
    print(f"{cuda.device_name(0)} ({arch}), driver {cuda.driver_version()}, Python {sys.version.split()[0]}")
    nvcc = find_nvcc()
    contenders = installed_contenders(nvcc)
    jobs = make_jobs(bundle, arch, nvcc)

    complete = True
    starters = [name for name in contenders if name in (BASELINE, *COMPILING)]
    for job in jobs:
        title = f"Time to the first launch of {job.name}, in a new process that has a context"
        complete &= report(title, time_first_launches(starters, job, rounds), "ms")
    title = f"Host time for each launch of {jobs[0].name} (PyCUDA's Function.__call__, CuPy's RawKernel.__call__)"
    complete &= report(title, time_launches(contenders, jobs[0], 20 * rounds, device), "us")
    return complete


def main() -> int:
    """Compare the contenders, or as a child time one first launch. Return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", nargs="?", type=Path, default=ROOT / "build" / "demo.cubinet")
    parser.add_argument("--rounds", type=int, default=3, help="how often to repeat each timing (default: 3)")
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.child:
        contender, job = options.child
        print(first_launch(contender, LaunchJob(*job)))
        return 0
    try:
        device = Device()
    except OSError as error:
        print(f"There is no GPU to measure: {error}")
        return 0
    return 0 if compare(options.bundle, options.rounds, device) else 1


if __name__ == "__main__":
    sys.exit(main())
