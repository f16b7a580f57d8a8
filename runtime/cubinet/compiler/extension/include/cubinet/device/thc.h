// What dormant projects use of THC, the CUDA library that PyTorch had before 1.11.
#pragma once

#include <cubinet/device/checks.h>

#include <cstdio>

struct THCState;

// These take two types, so that a project's own template of one is preferred, and is no redefinition.
template <class T, class Step>
C10_HOST_DEVICE inline T THCCeilDiv(T count, Step step) { return (count + step - 1) / step; }
template <class T, class Step>
C10_HOST_DEVICE inline T THCRoundUp(T count, Step step) { return THCCeilDiv(count, step) * step; }

namespace cubinet {

inline void* thc_allocate(size_t size) {
    void* memory = nullptr;
    C10_CUDA_CHECK(cudaMalloc(&memory, size));
    return memory;
}

template <class... Values>
[[noreturn]] void thc_error(const char* format, Values... values) {
    char message[2048];
    snprintf(message, sizeof message, format, values..., 0);  // without a value, compilers warn of the format
    AT_ERROR(message);
}

}  // namespace cubinet

#define THCudaCheck(...) C10_CUDA_CHECK(__VA_ARGS__)
#define THCudaCheckWarn(...) C10_CUDA_CHECK_WARN(__VA_ARGS__)
#define THError(...) ::cubinet::thc_error(__VA_ARGS__)
#define THArgCheck(condition, number, ...) \
    if (!(condition)) { THError("invalid argument " #number ": " __VA_ARGS__); }
#define THAssert(condition) AT_ASSERT(condition)
// The state is not evaluated, since sources declare it `extern` and nothing defines it.
#define THCudaMalloc(state, size) (static_cast<void>(sizeof(state)), ::cubinet::thc_allocate(size))
#define THCudaFree(state, memory) C10_CUDA_CHECK(cudaFree(memory))
