"""What one launch costs the host, on the stand-in driver."""

from __future__ import annotations

import json
import os
from pathlib import Path

from bench import CUBINET, HERE, PYTHON, ROOT, Bench, import_standin, require
from extension import pytorch_python
from results import Measurement

_PYTHON_PATH = "cubinet, CUBINET_NATIVE=off"
_TVM_FFI = "apache-tvm-ffi"
_PREPARED = "PyCUDA, prepared_call"
_UNCHECKED = "PyCUDA, Function.__call__"
_BY_HAND = "ctypes, by hand"


def launch(bench: Bench) -> list[Measurement]:
    """Launches axpy, with two device buffers, a float and an int, on the stand-in driver with recording off. PyCUDA's
    unchecked Function.__call__ gets NumPy scalars made in advance, and its prepared_call gets bare pointers. The
    struct's peer is a new ctypes struct, whose fields are assigned from 20 variables and which goes to cuLaunchKernel
    through ctypes. The launcher's peer is a C function that only calls cuLaunchKernel, called through ctypes with
    argtypes. Peers must pass the same bytes. A repeated bundle.kernel has three parameters. Medians of the processor
    time of 25 interleaved batches."""
    seconds = _probe(bench, PYTHON, "launch.py", [], bench.standin)
    addresses = seconds["addresses"]
    arrays = seconds["GPUArrays"]
    allocations = seconds["DeviceAllocations"]
    struct = seconds["struct"]
    launcher = seconds["launcher"]

    def checked(buffers: str, driver: str, *figures: object, **bar: object) -> Measurement:
        return Measurement(f"checked launch, {buffers}, {driver} driver", *figures, **bar)

    return [
        checked(
            "addresses", "libcuda", addresses["libcuda native"], _PYTHON_PATH, addresses["libcuda python"], faster=4
        ),
        checked("addresses", "pycuda", addresses["pycuda native"], _PYTHON_PATH, addresses["pycuda python"]),
        checked("GPUArrays", "pycuda", arrays["pycuda"], _PREPARED, arrays["prepared"], times=0.5, headline=True),
        checked("GPUArrays", "libcuda", arrays["libcuda"], _PREPARED, arrays["prepared"], times=0.5),
        checked("GPUArrays", "pycuda", arrays["pycuda"], _UNCHECKED, arrays["unchecked"], times=1),
        checked("DeviceAllocations", "pycuda", allocations["pycuda"], _PREPARED, allocations["prepared"], times=0.5),
        checked("DeviceAllocations", "libcuda", allocations["libcuda"], _PREPARED, allocations["prepared"], times=0.5),
        checked("20 fields in a new dict", "libcuda", struct["dict"], _BY_HAND, struct["ctypes"], times=0.5),
        checked("20 fields in a new tuple", "libcuda", struct["tuple"], _BY_HAND, struct["ctypes"], times=0.5),
        checked("20 fields in a kept dict", "libcuda", struct["kept dict"], _BY_HAND, struct["ctypes"]),
        Measurement("launcher call, addresses", launcher["ours"], "a bare ctypes call", launcher["ctypes"], times=0.5),
        Measurement("repeated bundle.kernel", seconds["lookup"]["ours"], _PREPARED, arrays["prepared"], times=1),
    ]


def tensors(bench: Bench) -> list[Measurement]:
    """Launches axpy with two PyTorch tensors, on the stand-ins for the driver and the runtime. cubinet must raise
    the version of the one that is written. The peer of apache-tvm-ffi is a C function that takes the tensors' addresses
    and the current stream, checks nothing else, raises no version, and calls cuLaunchKernel. Medians of the processor
    time of 25 interleaved batches. It needs the PyTorch of ./dev test --full."""
    python = pytorch_python()
    flags = _tvm_ffi_flags(bench, python)
    env = bench.standin | {"LD_PRELOAD": import_standin().build_runtime(bench.fresh("site"))}
    seconds = _probe(bench, python, "tensors.py", flags, env)["tensors"]
    work = "checked launch, PyTorch tensors"
    return [
        Measurement(work, seconds["native"], _PYTHON_PATH, seconds["python"], faster=6),
        Measurement(work, seconds["native"], _TVM_FFI, seconds["tvm-ffi"], times=1.5, headline=True),
        Measurement("launcher call, PyTorch tensors", seconds["launcher"], _TVM_FFI, seconds["tvm-ffi"]),
    ]


def _tvm_ffi_flags(bench: Bench, python: Path) -> list[str]:
    """Return gcc's flags for the apache-tvm-ffi that is installed for `python`."""
    script = "import importlib.util as u; print(getattr(u.find_spec('tvm_ffi'), 'origin', ''))"
    origin = bench.run(python, "-c", script).output.strip()
    require(origin, f"{python} lacks {_TVM_FFI}; ./dev toolchains installs it")
    package = Path(origin).parent
    return ["-DTVM_FFI", f"-I{package}/include", f"-L{package}/lib", "-ltvm_ffi", f"-Wl,-rpath,{package}/lib"]


def _probe(bench: Bench, python: object, name: str, flags: list[str], env: dict) -> dict[str, dict[str, float]]:
    """Build the bundle and the peers' C function, and run the probe `name` on them.

    `flags` are for gcc. Return the seconds per call, by group and by the way to launch.
    """
    launches = json.loads(bench.run(*CUBINET, "doctor", "--json").output)["launches"]
    require(launches["path"] == "native", launches.get("reason"))

    folder = bench.fresh("checkout")
    (folder / "kernels.yaml").write_text(json.dumps(_manifest()))
    bench.build(folder)

    library = folder / "bare.so"
    driver = import_standin().build()
    bench.run("gcc", "-O2", "-shared", "-fPIC", HERE / "probes" / "bare_axpy.c", driver, *flags, "-o", library)

    env = env | {"PYTHONPATH": f"{ROOT / 'runtime'}{os.pathsep}{ROOT / 'tests'}"}
    calls = bench.size(10_000, 1_000)
    run = bench.run(python, HERE / "probes" / name, folder / "kernels.cubinet", library, calls, env=env)
    return json.loads(run.output)


def _manifest() -> dict[str, object]:
    """Return the manifest of the bundle that the probes launch from."""
    calls = {"source": str(HERE / "kernels" / "calls.cu")}
    block_sum = {
        "source": str(ROOT / "kernels/reduce.cuh"),
        "function": "demo::block_sum",
        "template": {"T": ["float"], "BLOCK": [256]},
        "defines": {"UNROLL": [4]},
    }
    return {
        "version": 1,
        "archs": ["sm_90"],
        "kernels": {"axpy": calls, "attend": calls, "block_sum": block_sum},
        "launchers": {"run_axpy": calls},
    }
