// The driver's own functions that launch code calls, by name or through an entry point.
#include "runtime.h"

SAME(cudaEnableLegacyStream, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
SAME(cudaEnablePerThreadDefaultStream, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
SAME(cudaDriverEntryPointSymbolNotFound, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
SAME(cudaDriverEntryPointVersionNotSufficent, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);

#define FORWARD(name, parameters, arguments) \
    DEFINE(CUresult, name) parameters { return DRIVER(name) arguments; }
// For one that queues work on its parameter `stream`.
#define FORWARD_WORK(name, parameters, arguments) \
    DEFINE(CUresult, name) parameters { \
        if (cudaError_t status = begin_work(&stream)) return static_cast<CUresult>(status); \
        return DRIVER(name) arguments; \
    }

FORWARD(cuInit, (unsigned flags), (flags))
FORWARD(cuDriverGetVersion, (int* version), (version))
FORWARD(cuGetErrorName, (CUresult status, const char** name), (status, name))
FORWARD(cuGetErrorString, (CUresult status, const char** text), (status, text))
FORWARD(cuDeviceGet, (CUdevice* device, int number), (device, number))
FORWARD(cuDeviceGetCount, (int* count), (count))
FORWARD(cuDeviceGetName, (char* name, int size, CUdevice device), (name, size, device))
FORWARD(cuDeviceGetAttribute, (int* value, CUdevice_attribute which, CUdevice device), (value, which, device))
FORWARD(cuCtxGetCurrent, (CUcontext* context), (context))
FORWARD(cuCtxGetDevice, (CUdevice* device), (device))
FORWARD(cuCtxGetId, (CUcontext context, unsigned long long* id), (context, id))
FORWARD(cuFuncGetAttribute, (int* value, CUfunction_attribute which, CUfunction function), (value, which, function))
FORWARD(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute which, int value), (function, which, value))
FORWARD(cuPointerGetAttribute, (void* value, CUpointer_attribute which, CUdeviceptr pointer), (value, which, pointer))

FORWARD(cuTensorMapReplaceAddress, (CUtensorMap* map, void* address), (map, address))
FORWARD(cuTensorMapEncodeTiled,
        (CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address, const cuuint64_t* dims,
         const cuuint64_t* strides, const cuuint32_t* box, const cuuint32_t* steps, CUtensorMapInterleave interleave,
         CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill),
        (map, type, rank, address, dims, strides, box, steps, interleave, swizzle, promotion, fill))
FORWARD(cuTensorMapEncodeIm2col,
        (CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address, const cuuint64_t* dims,
         const cuuint64_t* strides, const int* lower, const int* upper, cuuint32_t channels, cuuint32_t pixels,
         const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
         CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill),
        (map, type, rank, address, dims, strides, lower, upper, channels, pixels, steps, interleave, swizzle, promotion,
         fill))

FORWARD_WORK(cuStreamSynchronize, (CUstream stream), (stream))
FORWARD_WORK(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream), (to, from, size, stream))
FORWARD_WORK(cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t count, CUstream stream),
             (to, value, count, stream))
FORWARD_WORK(cuMemsetD16Async, (CUdeviceptr to, unsigned short value, size_t count, CUstream stream),
             (to, value, count, stream))
FORWARD_WORK(cuMemsetD32Async, (CUdeviceptr to, unsigned value, size_t count, CUstream stream),
             (to, value, count, stream))
FORWARD_WORK(cuLaunchKernel,
             (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
              unsigned shared, CUstream stream, void** arguments, void** extra),
             (function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra))

DEFINE(CUresult, cuLaunchKernelEx)(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
    if (!config) return CUDA_ERROR_INVALID_VALUE;
    CUlaunchConfig moved = *config;
    if (cudaError_t status = begin_work(&moved.hStream)) return static_cast<CUresult>(status);
    return DRIVER(cuLaunchKernelEx)(&moved, function, arguments, extra);
}

// Those above that queue work are given in place of the driver's, so that they too use the call's stream.
DEFINE(CUresult, cuGetProcAddress)(const char* name, void** function, int version, cuuint64_t flags,
                                   CUdriverProcAddressQueryResult* result) {
    CUresult status = DRIVER(cuGetProcAddress)(name, function, version, flags, result);
    if (status || !*function) return status;
#define PREFER(ours) if (!strcmp(name, #ours)) *function = reinterpret_cast<void*>(ours)
    PREFER(cuStreamSynchronize);
    PREFER(cuMemcpyAsync);
    PREFER(cuMemsetD8Async);
    PREFER(cuMemsetD16Async);
    PREFER(cuMemsetD32Async);
    PREFER(cuLaunchKernel);
    PREFER(cuLaunchKernelEx);
    return status;
}

// 12.4 lacks the first of these, and 13 deprecates the second.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
extern "C" {
cudaError_t cudaGetDriverEntryPointByVersion(const char*, void**, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult*);
cudaError_t cudaGetDriverEntryPoint(const char*, void**, unsigned long long, cudaDriverEntryPointQueryResult*);
}

API(cudaGetDriverEntryPointByVersion)(const char* name, void** function, unsigned version, unsigned long long flags,
                                      cudaDriverEntryPointQueryResult* result) {
    auto converted = reinterpret_cast<CUdriverProcAddressQueryResult*>(result);
    return report(cuGetProcAddress(name, function, version, flags, converted));
}

API(cudaGetDriverEntryPoint)(const char* name, void** function, unsigned long long flags,
                             cudaDriverEntryPointQueryResult* result) {
    int newest;  // a driver refuses a version above its own
    TRY(cudaDriverGetVersion(&newest));
    int version = newest < CUDART_VERSION ? newest : CUDART_VERSION;
    return cudaGetDriverEntryPointByVersion(name, function, version, flags, result);
}
