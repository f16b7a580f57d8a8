// The driver's own functions that launch code calls by name.
#include "runtime.h"

#define FORWARD(name, parameters, arguments) \
    DEFINE(CUresult, name) parameters { return DRIVER(name) arguments; }
// For one that works with no context.
#define FORWARD_DEVICE(name, parameters, arguments) \
    DEFINE(CUresult, name) parameters { return DEVICE(name) arguments; }
// For one that queues work on its parameter `stream`.
#define FORWARD_WORK(name, parameters, arguments) \
    DEFINE(CUresult, name) parameters { \
        if (cudaError_t status = begin_work(&stream)) return static_cast<CUresult>(status); \
        return DRIVER(name) arguments; \
    }

FORWARD_DEVICE(cuInit, (unsigned flags), (flags))
FORWARD_DEVICE(cuDriverGetVersion, (int* version), (version))
FORWARD_DEVICE(cuGetErrorName, (CUresult status, const char** name), (status, name))
FORWARD_DEVICE(cuGetErrorString, (CUresult status, const char** text), (status, text))
FORWARD_DEVICE(cuDeviceGet, (CUdevice* device, int number), (device, number))
FORWARD_DEVICE(cuDeviceGetCount, (int* count), (count))
FORWARD_DEVICE(cuDeviceGetName, (char* name, int size, CUdevice device), (name, size, device))
FORWARD_DEVICE(cuDeviceGetAttribute, (int* value, CUdevice_attribute which, CUdevice device), (value, which, device))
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
