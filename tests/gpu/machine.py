"""The GPU under test, reached through ctypes alone, and the comparison of results.

This shares no code with cubinet's drivers, so that a mistake there cannot hide itself.
`python -m gpu.machine [--rehearse]` describes the GPU in JSON.
"""

import ctypes
import json
import os
import sys
from ctypes import byref, c_char_p, c_int

import numpy as np

import standin

# Values of CUdevice_attribute.
MULTIPROCESSORS = 16
MAJOR = 75
MINOR = 76
MAX_SHARED_OPT_IN = 97

PAUSE = 100_000_000  # cycles, or about 50 ms: far longer than the host takes to queue the next launch


class CudaError(Exception):
    """One of the suite's own driver calls failed. A kernel's fault shows up this way."""


class NoGpu(Exception):
    """There is no driver, or it has no GPU."""


class Machine:
    """Device 0. `standin` is the stand-in's controls in a rehearsal, and otherwise None."""

    def __init__(self, controls=None):
        self.standin = controls
        self.pause = 0 if controls else PAUSE  # for which to hold up a stream; the stand-in does all work at once
        self.library = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), 0)
        self.name = name.value.decode()
        self.capability = self.attribute(MAJOR) * 10 + self.attribute(MINOR)
        self.arch = f"sm_{self.capability}"
        self.version = self._query("cuDriverGetVersion")

    def __str__(self):
        return f"{self.name} ({self.arch}), driver for CUDA {self.version // 1000}.{self.version % 1000 // 10}"

    @property
    def description(self):
        """What a run's results are to be taken for."""
        if self.standin:
            return f"{self}, in a rehearsal: PTX is interpreted, and for machine code no results are compared"
        return str(self)

    def call(self, function, *arguments):
        """Call a function of the driver, and raise CudaError if it fails."""
        status = getattr(self.library, function)(*arguments)
        if status:
            name = c_char_p()
            self.library.cuGetErrorName(status, byref(name))
            raise CudaError(f"{function} failed: {(name.value or b'error').decode()} ({status})")

    def _query(self, function, *arguments):
        """Return the int that a function of the driver writes to its first parameter."""
        value = c_int()
        self.call(function, byref(value), *arguments)
        return value.value

    def attribute(self, attribute):
        return self._query("cuDeviceGetAttribute", attribute, 0)

    def compare(self, kernel, got, wanted, note="", relative=0.0, absolute=0.0):
        """Fail unless the values are equal, or within a tolerance that is given. NaN equals NaN.

        A rehearsal of machine code computes nothing, so there only the shapes are compared.
        """
        __tracebackhide__ = True
        got = np.asarray(got, np.float64)
        wanted = np.asarray(wanted, np.float64)
        where = describe(kernel)
        if note:
            where += f", {note}"
        assert got.shape == wanted.shape, f"{where}: the shape is {got.shape}, not {wanted.shape}"
        if self.standin and not last_loaded(kernel).image.arch.startswith("compute_"):
            return
        problem = difference(got, wanted, relative, absolute)
        if problem:
            raise AssertionError(f"{where}: {problem}")


def find_machine(rehearse):
    """Return the GPU, or the stand-in with its interpreter on."""
    controls = None
    if rehearse:
        controls = standin.load()
        controls.execute(True, skip_machine_code=True, sticky=True)
        os.environ["LD_LIBRARY_PATH"] = str(standin.build().parent)  # for the programs that tests start
    try:
        machine = Machine(controls)
    except (OSError, CudaError) as error:
        raise NoGpu(f"no GPU: {error}") from None
    if not controls and hasattr(machine.library, "standin_configure"):
        raise NoGpu("no GPU: libcuda.so.1 is the stand-in, which needs --rehearse")
    return machine


def difference(got, wanted, relative=0.0, absolute=0.0):
    """Say how many values differ and where the first is, or return None if none does."""
    wrong = np.argwhere(~np.isclose(got, wanted, relative, absolute, equal_nan=True))
    if not len(wrong):
        return None
    first = tuple(wrong[0].tolist())
    return (
        f"{len(wrong)} of {got.size} values are wrong; the first is at {list(first)}: "
        f"got {float(got[first])}, wanted {float(wanted[first])}"
    )


def last_loaded(kernel):
    """Return what the driver last took. `Kernel.image` cannot say, as it knows nothing of a refusal."""
    return next(reversed(kernel._loader.loaded.values()), None)


def describe(kernel):
    """Name a variant and the image that was loaded for it, for a failure's message."""
    params = ", ".join(f"{name}={value}" for name, value in kernel.params.items())
    variant = f"{kernel.name}({params})"
    loaded = last_loaded(kernel)
    if not loaded:
        return f"{variant} [not loaded]"
    driver = loaded.driver.name if hasattr(loaded, "driver") else "libcuda"  # which a launcher always uses
    return f"{variant} [{loaded.image.arch} from {loaded.image.origin}, through {driver}]"


if __name__ == "__main__":
    try:
        found = find_machine("--rehearse" in sys.argv)
    except NoGpu as reason:
        sys.exit(str(reason))
    print(json.dumps({"arch": found.arch, "version": found.version, "description": found.description}))
