"""What the ctypes driver and the extension assume, against NVIDIA's own cuda.h."""

import re
import subprocess

from cubinet.arguments import tensor_maps
from cubinet.compiler.toolchain import wheel_toolkits
from cubinet.drivers import cuda, libcuda
from workspace import ROOT

DRIVER_NAME = re.compile(r'["\.](cu[A-Z]\w+)')  # as in call("cuInit") or library().cuInit
TYPE_NAMES = {"cuFloatComplex", "cuDoubleComplex", "cuComplex"}  # which that matches too
# Each function as cubinet calls it.
PROTOTYPES = {
    "cuInit": "unsigned",
    "cuDriverGetVersion": "int*",
    "cuGetErrorName": "CUresult, const char**",
    "cuGetErrorString": "CUresult, const char**",
    "cuDeviceGet": "int*, int",
    "cuDeviceGetCount": "int*",
    "cuDeviceGetName": "char*, int, int",
    "cuDeviceGetAttribute": "int*, CUdevice_attribute, int",
    "cuDevicePrimaryCtxRetain": "CUcontext*, int",
    "cuDevicePrimaryCtxGetState": "int, unsigned*, int*",
    "cuCtxGetId": "CUcontext, unsigned long long*",
    "cuCtxGetCurrent": "CUcontext*",
    "cuCtxSetCurrent": "CUcontext",
    "cuCtxGetDevice": "int*",
    "cuCtxSynchronize": "",
    "cuCtxPushCurrent_v2": "CUcontext",
    "cuCtxPopCurrent_v2": "CUcontext*",
    "cuPointerGetAttribute": "void*, CUpointer_attribute, unsigned long long",
    "cuMemcpyHtoD_v2": "unsigned long long, const void*, size_t",
    "cuStreamIsCapturing": "CUstream, CUstreamCaptureStatus*",
    "cuStreamGetCtx": "CUstream, CUcontext*",
    "cuStreamWaitEvent": "CUstream, CUevent, unsigned",
    "cuEventCreate": "CUevent*, unsigned",
    "cuEventRecord": "CUevent, CUstream",
    "cuEventDestroy_v2": "CUevent",
    "cuDevicePrimaryCtxRelease_v2": "int",
    "cuEventSynchronize": "CUevent",
    "cuThreadExchangeStreamCaptureMode": "CUstreamCaptureMode*",
    "cuStreamGetCaptureInfo": "CUstream, CUstreamCaptureStatus*, uint64_t*",
    "cuModuleLoadData": "CUmodule*, const void*",
    "cuModuleUnload": "CUmodule",
    "cuModuleGetFunction": "CUfunction*, CUmodule, const char*",
    "cuModuleGetGlobal_v2": "unsigned long long*, size_t*, CUmodule, const char*",
    "cuFuncGetAttribute": "int*, CUfunction_attribute, CUfunction",
    "cuFuncSetAttribute": "CUfunction, CUfunction_attribute, int",
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": "int*, CUfunction, int, size_t",
    "cuTensorMapEncodeTiled": (
        "CUtensorMap*, CUtensorMapDataType, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*, "
        "const uint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill"
    ),
    "cuLaunchKernel": f"CUfunction, {'unsigned, ' * 7}CUstream, void**, void**",
    "cuLaunchKernelEx": "const CUlaunchConfig*, CUfunction, void**, void**",
}
NUMBERS = {
    "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": cuda.FUNCTION_MAX_THREADS,
    "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": cuda.FUNCTION_STATIC_SHARED,
    "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": cuda.FUNCTION_MAX_DYNAMIC_SHARED,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": cuda.DEVICE_MAJOR,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": cuda.DEVICE_MINOR,
    "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": cuda.DEVICE_MAX_SHARED_OPT_IN,
    "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL": cuda.POINTER_DEVICE_ORDINAL,
    "CU_POINTER_ATTRIBUTE_CONTEXT": cuda.POINTER_CONTEXT,
    "CUDA_SUCCESS": cuda.SUCCESS,
    **{f"CUDA_ERROR_{name}": status for status, name in cuda.REFUSALS.items()},
    "CUDA_ERROR_NOT_INITIALIZED": cuda.NOT_INITIALIZED,
    "CUDA_ERROR_INVALID_CONTEXT": cuda.INVALID_CONTEXT,
    "CUDA_ERROR_CONTEXT_IS_DESTROYED": cuda.CONTEXT_IS_DESTROYED,
    "CUDA_ERROR_NOT_SUPPORTED": cuda.NOT_SUPPORTED,
    "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT": cuda.CAPTURE_IMPLICIT,
    "CU_STREAM_CAPTURE_STATUS_NONE": 0,
    "CU_EVENT_DISABLE_TIMING": cuda.EVENT_DISABLE_TIMING,
    "CU_LAUNCH_ATTRIBUTE_COOPERATIVE": libcuda.ATTRIBUTE_COOPERATIVE,
    "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION": libcuda.ATTRIBUTE_CLUSTER,
    "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION": libcuda.ATTRIBUTE_PROGRAMMATIC,
    "CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED": cuda.FUNCTION_LARGE_CLUSTERS,
    **{
        f"CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_{axis}": number
        for axis, number in zip(("WIDTH", "HEIGHT", "DEPTH"), cuda.FUNCTION_CLUSTER_SIZE, strict=True)
    },
    **{f"CU_TENSOR_MAP_DATA_TYPE_{name.upper()}": number for name, number in tensor_maps.DATA_TYPES.items()},
    **{f"CU_TENSOR_MAP_SWIZZLE_{size}B": number for size, number in tensor_maps.SWIZZLES.items() if size},
    **{f"CU_TENSOR_MAP_L2_PROMOTION_L2_{size}B": number for size, number in tensor_maps.PROMOTIONS.items() if size},
    "CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA": tensor_maps.FILL_WITH_NAN,
    "CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE": tensor_maps.FILL_WITH_ZERO,
    "CU_TENSOR_MAP_INTERLEAVE_NONE": tensor_maps.INTERLEAVE_NONE,
    "sizeof(CUtensorMap)": tensor_maps.MAP_SIZE,
    "sizeof(CUlaunchAttribute)": libcuda.LAUNCH_ATTRIBUTE.size,
    "offsetof(CUlaunchAttribute, value)": libcuda.LAUNCH_ATTRIBUTE.pack(0, 1, 0, 0).index(1),
    "sizeof(CUlaunchConfig)": libcuda.LAUNCH_CONFIG.size,
    **{
        f"offsetof(CUlaunchConfig, {name})": libcuda.LAUNCH_CONFIG.pack(*range(10)).index(number)
        for number, name in [(3, "blockDimX"), (6, "sharedMemBytes"), (7, "hStream"), (8, "attrs"), (9, "numAttrs")]
    },
}


def test_the_extension_calls_the_driver_as_the_header_says(tmp_path):
    """It passes handles as `void*`, and takes a `CUresult` as an int."""
    (tmp_path / "check.cc").write_text("""
        #include <cuda.h>
        #include <type_traits>
        #include "foreign.h"
        template <class T> struct Plain { using type = T; };
        template <> struct Plain<CUcontext> { using type = void*; };
        template <> struct Plain<CUfunction> { using type = void*; };
        template <> struct Plain<CUstream> { using type = void*; };
        template <class... T> auto plain(CUresult (*)(T...)) -> int (*)(typename Plain<T>::type...);
        static_assert(sizeof(CUresult) == sizeof(int));
        static_assert(std::is_same_v<decltype(plain(cuCtxGetId)), ContextId>);
        static_assert(std::is_same_v<decltype(plain(cuLaunchKernel)), LaunchKernel>);
    """)
    includes = f"-I{next(wheel_toolkits())}/include", f"-I{ROOT}/runtime/cubinet/launch/c"
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", *includes, tmp_path / "check.cc"], check=True)


def test_every_call_and_number_matches_the_header(tmp_path):
    paths = [*ROOT.glob("runtime/**/*.py"), *ROOT.glob("site_scons/**/*.py")]
    # These call nothing. One sorts the header's functions by their names, and the other names libraries such as cuBLAS.
    source = "".join(path.read_text() for path in paths if path.name not in ("runtime_object.py", "left_out.py"))
    assert set(DRIVER_NAME.findall(source)) - TYPE_NAMES == set(PROTOTYPES)
    lines = ["#include <cstddef>", "#include <cudaTypedefs.h>"]
    # The symbol with the plain name is the first version, but the header gives that name to a later one.
    lines += ["#undef cuStreamGetCaptureInfo", "#define cuStreamGetCaptureInfo PFN_cuStreamGetCaptureInfo_v10010()"]
    lines += [f"CUresult (*to_{name})({params}) = {name};" for name, params in PROTOTYPES.items()]
    lines += [f"static_assert({name} == {value});" for name, value in NUMBERS.items()]
    (tmp_path / "check.cc").write_text("\n".join(lines))
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{next(wheel_toolkits())}/include", tmp_path / "check.cc"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
