"""What one launch costs the host, on the stand-in driver."""

from __future__ import annotations

import json
import os
from pathlib import Path

from bench import CUBINET, HERE, PYTHON, ROOT, Bench, require
from extension import pytorch_python
from results import Row

_PYTHON_PATH = "cubinet, CUBINET_NATIVE=off"
_TVM_FFI = "apache-tvm-ffi"


def launch(bench: Bench) -> list[Row]:
    """Launches axpy, with two device buffers, a float and an int, on the stand-in driver with recording off. PyCUDA's
    unchecked Function.__call__ gets NumPy scalars made in advance, and its prepared_call gets bare pointers. The
    struct's peer is a new ctypes struct, whose fields are assigned from 20 variables and which goes to cuLaunchKernel
    through ctypes. The launcher's peer is a C function that only calls cuLaunchKernel, called through ctypes with
    argtypes. Peers must pass the same bytes. A repeated bundle.kernel has three parameters. Medians of the processor
    time of 25 interleaved batches."""
    found = _probe(bench, PYTHON, "launch.py", [], bench.standin)
    addresses, arrays, allocations = found["addresses"], found["GPUArrays"], found["DeviceAllocations"]
    struct, by_hand = found["struct"], "ctypes, by hand"
    prepared, unchecked = "PyCUDA, prepared_call", "PyCUDA, Function.__call__"

    def checked(buffers: str, driver: str, *figures: object, **bar: object) -> Row:
        return Row(f"checked launch, {buffers}, {driver} driver", *figures, **bar)

    return [
        checked(
            "addresses", "libcuda", addresses["libcuda native"], _PYTHON_PATH, addresses["libcuda python"], faster=4
        ),
        checked("addresses", "pycuda", addresses["pycuda native"], _PYTHON_PATH, addresses["pycuda python"]),
        checked("GPUArrays", "pycuda", arrays["pycuda"], prepared, arrays["prepared"], times=0.5, headline=True),
        checked("GPUArrays", "libcuda", arrays["libcuda"], prepared, arrays["prepared"], times=0.5),
        checked("GPUArrays", "pycuda", arrays["pycuda"], unchecked, arrays["unchecked"], times=1),
        checked("DeviceAllocations", "pycuda", allocations["pycuda"], prepared, allocations["prepared"], times=0.5),
        checked("DeviceAllocations", "libcuda", allocations["libcuda"], prepared, allocations["prepared"], times=0.5),
        checked("20 fields in a new dict", "libcuda", struct["dict"], by_hand, struct["ctypes"], times=0.5),
        checked("20 fields in a new tuple", "libcuda", struct["tuple"], by_hand, struct["ctypes"], times=0.5),
        checked("20 fields in a kept dict", "libcuda", struct["kept dict"], by_hand, struct["ctypes"]),
        Row(
            "launcher call, addresses",
            found["launcher"]["ours"],
            "a bare ctypes call",
            found["launcher"]["ctypes"],
            times=0.5,
        ),
        Row("repeated bundle.kernel", found["lookup"]["ours"], prepared, arrays["prepared"], times=1),
    ]


def tensors(bench: Bench) -> list[Row]:
    """Launches axpy with two PyTorch tensors, on the stand-ins for the driver and the runtime. The peer of
    apache-tvm-ffi is a C function that takes the tensors' addresses and the current stream, checks nothing else, and
    calls cuLaunchKernel. Medians of the processor time of 25 interleaved batches. It needs
    ./dev toolchains --only torch-2.13."""
    python, site, env = pytorch_python(), bench.fresh("site"), bench.standin
    import standin  # which the line above made importable

    found = bench.run(python, "-c", "import importlib.util as u; print(getattr(u.find_spec('tvm_ffi'), 'origin', ''))")
    require(found.output.strip(), f"{python} lacks {_TVM_FFI}; ./dev toolchains installs it")
    package = Path(found.output.strip()).parent
    flags = ["-DTVM_FFI", f"-I{package}/include", f"-L{package}/lib", "-ltvm_ffi", f"-Wl,-rpath,{package}/lib"]
    env = env | {"LD_PRELOAD": standin.build_runtime(site)}
    figures = _probe(bench, python, "tensors.py", flags, env)["tensors"]
    work = "checked launch, PyTorch tensors"
    return [
        Row(work, figures["native"], _PYTHON_PATH, figures["python"], faster=6),
        Row(work, figures["native"], _TVM_FFI, figures["tvm-ffi"]),
        Row("launcher call, PyTorch tensors", figures["launcher"], _TVM_FFI, figures["tvm-ffi"]),
    ]


def _probe(bench: Bench, python: object, name: str, flags: list[str], env: dict) -> dict[str, dict[str, float]]:
    """Builds the bundle and the peers' C function, and runs a probe on them."""
    path = json.loads(bench.run(*CUBINET, "doctor", "--json").output)["launches"]
    require(path["path"] == "native", path.get("reason"))
    folder, calls = bench.fresh("checkout"), {"source": str(HERE / "kernels" / "calls.cu")}
    block_sum = {"source": str(ROOT / "kernels/reduce.cuh"), "function": "demo::block_sum"}
    block_sum |= {"template": {"T": ["float"], "BLOCK": [256]}, "defines": {"UNROLL": [4]}}
    entries = {"kernels": {"axpy": calls, "attend": calls, "block_sum": block_sum}, "launchers": {"run_axpy": calls}}
    (folder / "kernels.yaml").write_text(json.dumps({"version": 1, "archs": ["sm_90"], **entries}))
    bench.build(folder)
    driver, library = Path(bench.standin["LD_LIBRARY_PATH"].split(os.pathsep)[0], "libcuda.so.1"), folder / "bare.so"
    bench.run("gcc", "-O2", "-shared", "-fPIC", HERE / "probes" / "bare_axpy.c", driver, *flags, "-o", library)
    env = env | {"PYTHONPATH": f"{ROOT / 'runtime'}{os.pathsep}{ROOT / 'tests'}"}
    probe = python, HERE / "probes" / name, folder / "kernels.cubinet", library, bench.size(10_000, 1_000)
    return json.loads(bench.run(*probe, env=env).output)
