"""Arrays that offer only DLPack. The capsules are NumPy's own, changed where a test needs what NumPy lacks."""

import ctypes
import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cubinet
import standin
from cubinet.arguments import dlpack

from .support import Array, DeviceArray, capture, sent

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Producer:
    """Says that a NumPy array is on a device. `changes` are made to the DLTensor, and `streams` are those asked for."""

    def __init__(self, array=None, device=(2, 0), flags=0, major=1, **changes):
        self.array = np.zeros(8, "f4") if array is None else array
        self.address = self.array.ctypes.data
        self.streams = []
        self._device = device
        self._flags = flags
        self._major = major
        self._changes = changes

    def __dlpack_device__(self):
        return self._device

    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        if max_version:
            managed = dlpack.DLManagedTensorVersioned.from_address(capsule_pointer(capsule, b"dltensor_versioned"))
            managed.flags |= self._flags
            managed.major = self._major
        else:
            managed = dlpack.DLManagedTensor.from_address(capsule_pointer(capsule, b"dltensor"))
        for field, value in self._changes.items():
            setattr(managed.dl_tensor, field, value)
        return capsule


class Legacy(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class Streamless(Producer):
    def __dlpack__(self, *, stream=None, **options):
        return self.array.__dlpack__(stream=stream, **options)


class Broken(Producer):
    def __dlpack__(self, **options):
        return None


def frozen():
    array = np.zeros(8, "f4")
    array.flags.writeable = False
    return array


@pytest.fixture
def axpy(bundle):
    return bundle.kernel("axpy")


@pytest.mark.parametrize("kind", [Producer, Legacy])
def test_the_address_is_passed_and_the_capsule_is_released_once(axpy, driver, kind):
    x = kind(byte_offset=8)
    y = kind(np.zeros((4, 4), "f4")[:, ::2])
    references = sys.getrefcount(x.array), sys.getrefcount(y.array)
    axpy.launch(1, 1, x, cubinet.strided(y), 1, 1)
    assert sent(driver, "QQfi")[:2] == (x.address + 8, y.address)
    with pytest.raises(cubinet.ArgumentError, match="not C-contiguous"):
        axpy.launch(1, 1, x, y, 1, 1)
    after = sys.getrefcount(x.array), sys.getrefcount(y.array)
    assert after == references


def test_the_producer_is_told_the_launchs_stream(axpy, driver):
    def asked(other=None, **options):
        x = Producer()
        axpy.launch(1, 1, x, other, 1, 1, **options)
        return set(x.streams) - {dlpack.UNORDERED}

    assert [asked(), asked(stream=0), asked(stream=77), asked(Array(stream=55))] == [{1}, {1}, {77}, {55}]
    with capture(77):
        assert [asked(stream=77), asked(Array(stream=77))] == [set(), set()]


@pytest.mark.parametrize("device", [(3, 0), (13, 0), (13, 1)])
def test_pinned_and_managed_memory(axpy, driver, device):
    x = Streamless(device=device)
    axpy.launch(1, 1, x, None, 1, 1, stream=77)
    assert sent(driver, "QQfi")[0] == x.address


def test_element_types(bundle, driver):
    bundle.kernel("typed", T="__nv_bfloat16").launch(1, 1, Producer(np.zeros(8, "f2"), code=4))
    bundle.kernel("typed", T="float4").launch(1, 1, Producer(lanes=4, data=4096))
    bundle.kernel("typed", T="void").launch(1, 1, Producer(np.zeros(8, "u1"), code=17, bits=4, lanes=2))
    bundle.kernel("axpy").launch(1, 1, Producer(frozen()), Producer(np.zeros(0, "f4"), data=None), 1, 0)
    assert len(driver.launches) == 4


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (Producer(frozen()), "read-only"),
        (Producer(device=(2, 1)), "it is on GPU 1"),
        (Producer(device=(10, 0)), "device type 10"),
        (Producer(device=None), "cannot tell its DLPack device"),
        (np.zeros(4, "f4"), "in host memory"),
        (Producer(np.zeros(4)), "expected float32 elements, got float64"),
        (Producer(np.zeros(4, "u1"), code=10), "got float8_e4m3fn"),
        (Producer(code=17, bits=4), "have 4 bits"),
        (Producer(byte_offset=2), "not a multiple of 4"),
        (Producer(data=None), "has no memory"),
        (Producer(flags=2), "gives a copy"),
        (Producer(major=2), "DLPack 2"),
        (Streamless(), "cannot be exported"),
        (Broken(), "no unused DLPack capsule"),
    ],
)
def test_what_does_not_fit_is_refused(axpy, driver, array, reason):
    with pytest.raises(cubinet.ArgumentError, match=reason):
        axpy.launch(1, 1, None, array, 1, 1)
    assert not driver.launches


def test_dlpack_serves_where_the_array_interface_fails(axpy, driver):
    class Both(Producer):
        @property
        def __cuda_array_interface__(self):
            raise AttributeError("not for this dtype")

    x = Both()
    axpy.launch(1, 1, x, None, 1, 1)
    assert sent(driver, "QQfi")[0] == x.address


def test_in_a_struct_and_in_a_tensor_map(contexts, driver):
    source = "#include <cuda.h>\nstruct P { const float* x; CUtensorMap map; };\n__global__ void k(P p) {}"
    x = Producer()
    tiled = Producer(DeviceArray(driver, np.zeros((8, 16), "f4"))._memory[::2])
    tensor_map = cubinet.tensor_map(tiled, (2, 8))
    cubinet.jit(source, "k").launch(1, 1, (x, tensor_map), stream=77)
    decoded = standin.tensor_map(bytes(tensor_map))
    assert (decoded.address, decoded.dims, decoded.strides) == (tiled.address, (16, 4), (128,))
    [params] = driver.launches[-1].args
    assert params[:8] == x.address.to_bytes(8, "little")
    assert x.streams[-1] == tiled.streams[-1] == 77


def test_the_structs_and_numbers_match_dlpacks_header(tmp_path):
    header = next(Path(importlib.util.find_spec("cuda.core").origin).parent.rglob("dlpack.h"))
    facts = {"kDLCUDA": dlpack.CUDA, "kDLCUDAHost": dlpack.PINNED, "kDLCUDAManaged": dlpack.MANAGED}
    facts |= {"DLPACK_FLAG_BITMASK_READ_ONLY": dlpack.READ_ONLY, "DLPACK_FLAG_BITMASK_IS_COPIED": dlpack.IS_COPIED}
    for code, name in (dlpack.SIZED_TYPES | dlpack.NAMED_TYPES).items():
        facts[f"kDL{name.capitalize().replace('Uint', 'UInt')}"] = code
    paths = {"device_type": "device.device_type", "device_id": "device.device_id"}
    paths |= {name: f"dtype.{name}" for name in ("code", "bits", "lanes")}
    paths |= {name: f"version.{name}" for name in ("major", "minor")}
    for struct in dlpack.DLTensor, dlpack.DLManagedTensor, dlpack.DLManagedTensorVersioned:
        facts[f"sizeof({struct.__name__})"] = ctypes.sizeof(struct)
        for name, _ in struct._fields_:
            facts[f"offsetof({struct.__name__}, {paths.get(name, name)})"] = getattr(struct, name).offset
    lines = [f'#include "{header}"', *(f"static_assert({name} == {value});" for name, value in facts.items())]
    (tmp_path / "check.cc").write_text("\n".join(lines))
    result = subprocess.run(["g++", "-std=c++17", "-fsyntax-only", tmp_path / "check.cc"], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
