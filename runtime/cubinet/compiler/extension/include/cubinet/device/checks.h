// Checks of what CUDA's functions return.
#pragma once

#include <cubinet/errors.h>
#include <cuda.h>
#include <cuda_runtime_api.h>

namespace c10::cuda {

// Unless `status` is success, clears the runtime's last error and throws an AcceleratorError.
void c10_cuda_check_implementation(int32_t status, const char* file, const char* function, uint32_t line, bool = true);

}  // namespace c10::cuda

#define C10_CUDA_CHECK(...) \
    do { \
        const cudaError_t cubinet_status = __VA_ARGS__; \
        if (C10_UNLIKELY(cubinet_status != cudaSuccess)) { \
            ::c10::cuda::c10_cuda_check_implementation(cubinet_status, __FILE__, __func__, __LINE__); \
        } \
    } while (false)
#define C10_CUDA_CHECK_WARN(...) \
    do { \
        const cudaError_t cubinet_status = __VA_ARGS__; \
        if (C10_UNLIKELY(cubinet_status != cudaSuccess)) { \
            C10_CUDA_CLEAR_ERROR(); \
            TORCH_WARN("CUDA warning: ", cudaGetErrorString(cubinet_status)); \
        } \
    } while (false)
#define C10_CUDA_CLEAR_ERROR() static_cast<void>(cudaGetLastError())
#define C10_CUDA_IGNORE_ERROR(...) \
    do { \
        if ((__VA_ARGS__) != cudaSuccess) C10_CUDA_CLEAR_ERROR(); \
    } while (false)
#define C10_CUDA_ERROR_HANDLED(...) __VA_ARGS__
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define AT_CUDA_CHECK(...) C10_CUDA_CHECK(__VA_ARGS__)

#define C10_CUDA_DRIVER_CHECK(...) \
    do { \
        const CUresult cubinet_status = __VA_ARGS__; \
        if (C10_UNLIKELY(cubinet_status != CUDA_SUCCESS)) { \
            const char* cubinet_text = nullptr; \
            cuGetErrorString(cubinet_status, &cubinet_text); \
            AT_ERROR("CUDA driver error: ", cubinet_text ? cubinet_text : "unknown error"); \
        } \
    } while (false)
#define AT_CUDA_DRIVER_CHECK(...) C10_CUDA_DRIVER_CHECK(__VA_ARGS__)
