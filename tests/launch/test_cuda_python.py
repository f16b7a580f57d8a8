"""The objects of the real `cuda.bindings` and `cuda.core`. Those keep contexts, so each test has its own process."""

import textwrap

import pytest

import standin
from workspace import ROOT, Workspace

SOURCE = """\
#include <cuda.h>
struct Images { cudaTextureObject_t from; cudaSurfaceObject_t to; };
__global__ void fill(float* y, CUdeviceptr address) { y[threadIdx.x] = 7; }
__global__ void sample(cudaTextureObject_t texture, Images images, int n) {}
__global__ void load(const __grid_constant__ CUtensorMap map) {}
"""
MANIFEST = "archs: [compute_90]\nkernels: {fill: &k {source: k.cu}, sample: *k, load: *k}\n"
START = f"""\
import struct, sys
sys.path.append({str(ROOT / "tests")!r})
import numpy, pytest, cubinet, standin
driver = standin.load()
driver.configure(gpus=["9.0", "9.0"], driver=13050)
driver.allow_unaligned_maps(True)
fill, sample, load = map(cubinet.open("out.cubinet").kernel, ["fill", "sample", "load"])
def words():
    return [word for arg in driver.launches[-1].args for [word] in struct.iter_unpack("Q", arg[: len(arg) // 8 * 8])]
def refused(reason):
    return pytest.raises(cubinet.ArgumentError, match=reason)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("cuda-python"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.env["LD_LIBRARY_PATH"] = standin.build().parent
    ws.build()
    return lambda code: ws.python(f"{START}{textwrap.dedent(code)}\nprint(len(driver.launches))").stdout


def test_cuda_bindings(run):
    code = """
        from cuda.bindings import driver as cu, runtime
        driver.create_context()
        _, pointer = cu.cuMemAlloc(256)
        _, stream = cu.cuStreamCreate(0)
        for named in stream, runtime.cudaStream_t(int(stream)):
            fill.launch(1, 4, pointer, pointer, stream=named)
            assert (words(), driver.launches[-1].stream) == ([int(pointer)] * 2, int(stream))

        sample.launch(1, 1, cu.CUtexObject(5), (runtime.cudaTextureObject_t(6), cu.CUsurfObject(1 << 63)), 0)
        assert words() == [5, 6, 1 << 63]
        with refused("parameter 3.*CUtexObject is passed only as a handle"):
            sample.launch(1, 1, 0, (0, runtime.cudaSurfaceObject_t(1)), cu.CUtexObject(5))
        with refused("got CUtexObject"):
            fill.launch(1, 1, cu.CUtexObject(5), 0)

        modes = (
            cu.CUtensorMapInterleave(0), cu.CUtensorMapSwizzle(0), cu.CUtensorMapL2promotion(0),
            cu.CUtensorMapFloatOOBfill(0),
        )
        status, tiled = cu.cuTensorMapEncodeTiled(
            cu.CUtensorMapDataType(7), 2, int(pointer), [cu.cuuint64_t(8)] * 2, [cu.cuuint64_t(32)],
            [cu.cuuint32_t(4)] * 2, [cu.cuuint32_t(1)] * 2, *modes,
        )
        load.launch(1, 1, tiled)
        decoded = standin.tensor_map(driver.launches[-1].args[0])
        assert (decoded.address, decoded.box) == (int(pointer), (4, 4))
        with refused("passed only as a CUtensorMap"):
            sample.launch(1, 1, 0, tiled, 0)
    """
    assert run(code) == "4\n"


def test_cuda_core(run):
    code = """
        from cuda import core
        from cuda.core import texture
        from cuda.core.utils import StridedMemoryView
        device = core.Device()
        device.set_current()
        stream = device.create_stream()

        class Plain(core.MemoryResource):  # the stand-in has no memory pools
            is_device_accessible, is_host_accessible, device_id = True, False, 0
            def deallocate(self, *_, **__): pass

        buffer = core.Buffer.from_handle(driver.alloc(256), 256, Plain())
        pinned = core.LegacyPinnedMemoryResource().allocate(256, stream=stream)
        view = StridedMemoryView.from_buffer(buffer, (8, 8), dtype=numpy.dtype("f4"))
        driver.execute(True)
        for memory, owner in (buffer, buffer), (pinned, pinned), (view, buffer):
            fill.launch(1, 4, memory, 0, stream=stream)
            assert driver.read(int(owner.handle), 16) == struct.pack("4f", 7, 7, 7, 7)
            assert driver.launches[-1].stream == int(stream.handle)

        load.launch(1, 1, view.as_tensor_map((2, 4)))
        theirs = standin.tensor_map(driver.launches[-1].args[0])
        assert theirs == standin.tensor_map(bytes(cubinet.tensor_map(view, (2, 4))))

        resource = texture.ResourceDescriptor.from_linear(
            buffer, format=core.typing.ArrayFormatType.FLOAT32, num_channels=1
        )
        sampler = device.create_texture_object(resource=resource)
        sample.launch(1, 1, sampler, {"from": sampler, "to": 0}, 0)
        assert words() == [int(sampler.handle), int(sampler.handle), 0] and int(sampler.handle)

        core.Device(1).set_current()
        with refused("it is on GPU 0"):
            fill.launch(1, 4, buffer, 0)
        device.set_current()
        sampler.close()
        pinned.close()
        with refused("TextureObject has been closed"):
            sample.launch(1, 1, sampler, (0, 0), 0)
        with refused("Buffer has been closed"):
            fill.launch(1, 4, pinned, 0)
    """
    assert run(code) == "5\n"
