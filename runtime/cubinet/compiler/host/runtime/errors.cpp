// The last error, and the names and texts of errors. Where both APIs have a code, they give it the same number.
#include "runtime.h"

SAME(cudaErrorInvalidValue, CUDA_ERROR_INVALID_VALUE);
SAME(cudaErrorMemoryAllocation, CUDA_ERROR_OUT_OF_MEMORY);
SAME(cudaErrorInitializationError, CUDA_ERROR_NOT_INITIALIZED);
SAME(cudaErrorInvalidDevice, CUDA_ERROR_INVALID_DEVICE);
SAME(cudaErrorDeviceUninitialized, CUDA_ERROR_INVALID_CONTEXT);
SAME(cudaErrorNoKernelImageForDevice, CUDA_ERROR_NO_BINARY_FOR_GPU);
SAME(cudaErrorInvalidResourceHandle, CUDA_ERROR_INVALID_HANDLE);
SAME(cudaErrorNotReady, CUDA_ERROR_NOT_READY);
SAME(cudaErrorIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS);
SAME(cudaErrorLaunchOutOfResources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
SAME(cudaErrorLaunchFailure, CUDA_ERROR_LAUNCH_FAILED);
SAME(cudaErrorCooperativeLaunchTooLarge, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
SAME(cudaErrorNotSupported, CUDA_ERROR_NOT_SUPPORTED);
SAME(cudaErrorStreamCaptureUnsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
SAME(cudaErrorInvalidClusterSize, CUDA_ERROR_INVALID_CLUSTER_SIZE);
SAME(cudaErrorUnknown, CUDA_ERROR_UNKNOWN);

namespace {

const char unrecognized[] = "unrecognized error code";

// The build lists the members of the toolkit's own enum in error_names.inc.
const short error_codes[] = {
#define ERROR_NAME(name) name,
#include "error_names.inc"
#undef ERROR_NAME
};
const char error_names[] =
#define ERROR_NAME(name) #name "\0"
#include "error_names.inc"
#undef ERROR_NAME
    ;

}  // namespace

cudaError_t cubinet::report(cudaError_t status) {
    if (status != cudaSuccess && status != cudaErrorNotReady) current_thread().last_error = status;
    return status;
}

API(cudaPeekAtLastError)() {
    State& now = state();
    if (now.unseen) {
        Lock lock;
        now.unseen = 0;
        now.can_be_seen = false;
    }
    return current_thread().last_error;
}

API(cudaGetLastError)() {
    cudaError_t last = cudaPeekAtLastError();
    current_thread().last_error = cudaSuccess;
    return last;
}

extern "C" const char* cudaGetErrorName(cudaError_t status) {
    const char* name = error_names;
    for (int code : error_codes) {
        if (code == status) return name;
        name += strlen(name) + 1;
    }
    return unrecognized;
}

extern "C" const char* cudaGetErrorString(cudaError_t status) {
    switch (status) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorCudartUnloading: return "driver shutting down";
    case cudaErrorNoDevice: return "no CUDA-capable device is detected";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidPitchValue: return "invalid pitch argument";
    case cudaErrorInvalidSymbol: return "invalid device symbol";
    case cudaErrorInvalidMemcpyDirection: return "invalid copy direction for memcpy";
    case cudaErrorCallRequiresNewerDriver: return "the call needs a newer driver";
    case cudaErrorMissingConfiguration: return "a __global__ function was called without <<<...>>>";
    case cudaErrorInvalidDeviceFunction: return "invalid device function";
    default:
        const char* text = nullptr;
        DEVICE(cuGetErrorString)(static_cast<CUresult>(status), &text);
        return text ? text : cudaGetErrorName(status);
    }
}

// For the caller's messages.
extern "C" __attribute__((visibility("default"))) void cubinet_describe(const cubinet_host* given, int status,
                                                                        const char** name, const char** text) {
    __atomic_store_n(&host, given, __ATOMIC_RELEASE);
    *name = cudaGetErrorName(static_cast<cudaError_t>(status));
    *text = cudaGetErrorString(static_cast<cudaError_t>(status));
}
