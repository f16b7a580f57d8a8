// Copies and fills. Addresses are unified, so the driver works out a copy's direction.
// Each synchronous form is its asynchronous one on the call's stream, and then a wait.
#include "runtime.h"

namespace {

bool is_direction(cudaMemcpyKind kind) { return static_cast<unsigned>(kind) <= cudaMemcpyDefault; }

cudaError_t then_wait(cudaError_t status) { return status ? status : cudaStreamSynchronize(nullptr); }

// A fill makes the host wait only if the host can read the memory.
cudaError_t after_fill(cudaError_t status, void* to, size_t size) {
    cudaPointerAttributes memory;
    if (status || !size) return status;
    TRY(cudaPointerGetAttributes(&memory, to));
    return memory.type == cudaMemoryTypeDevice ? status : then_wait(status);
}

cudaError_t wait_for_device(int device) {
    CUcontext context;
    TRY(context_for_device(device, &context));
    TRY(DEVICE(cuCtxPushCurrent)(context));
    CUresult status = DEVICE(cuCtxSynchronize)();
    TRY(DEVICE(cuCtxPopCurrent)(&context));
    return report(status);
}

cudaError_t locate(void** address, const void* symbol, size_t size, size_t offset) {
    CUdeviceptr start;
    size_t whole;
    TRY(find_variable(symbol, &start, &whole));
    REQUIRE(offset <= whole && size <= whole - offset, InvalidValue);
    *address = reinterpret_cast<void*>(start + offset);
    return cudaSuccess;
}

CUmemorytype memory_type(cudaMemcpyKind kind, cudaMemcpyKind with_host_here) {
    if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
    return kind == cudaMemcpyHostToHost || kind == with_host_here ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

}  // namespace

API(cudaMemcpyAsync)(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
    REQUIRE(is_direction(kind), InvalidMemcpyDirection);
    if (!size) return cudaSuccess;
    TRY(begin_work(&stream));
    return report(DRIVER(cuMemcpyAsync)(on_device(to), on_device(from), size, stream));
}

API(cudaMemcpy)(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
    return then_wait(cudaMemcpyAsync(to, from, size, kind, nullptr));
}

API(cudaMemcpyPeerAsync)(void* to, int to_device, const void* from, int from_device, size_t size, cudaStream_t stream) {
    TRY(check_device(to_device));
    TRY(check_device(from_device));
    return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream);
}

// It follows all the work of the current GPU and of the two that it names, and all their later work follows it.
API(cudaMemcpyPeer)(void* to, int to_device, const void* from, int from_device, size_t size) {
    TRY(cudaDeviceSynchronize());
    TRY(wait_for_device(from_device));
    TRY(wait_for_device(to_device));
    return cudaMemcpy(to, from, size, cudaMemcpyDefault);
}

API(cudaMemcpy2DAsync)(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                       cudaMemcpyKind kind, cudaStream_t stream) {
    REQUIRE(is_direction(kind), InvalidMemcpyDirection);
    if (!width || !height) return cudaSuccess;
    REQUIRE(width <= to_pitch && width <= from_pitch, InvalidPitchValue);
    CUDA_MEMCPY2D copy = {};
    copy.srcMemoryType = memory_type(kind, cudaMemcpyHostToDevice);
    copy.dstMemoryType = memory_type(kind, cudaMemcpyDeviceToHost);
    copy.srcHost = from, copy.srcDevice = on_device(from), copy.srcPitch = from_pitch;
    copy.dstHost = to, copy.dstDevice = on_device(to), copy.dstPitch = to_pitch;
    copy.WidthInBytes = width, copy.Height = height;
    TRY(begin_work(&stream));
    return report(DRIVER(cuMemcpy2DAsync)(&copy, stream));
}

API(cudaMemcpy2D)(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                  cudaMemcpyKind kind) {
    return then_wait(cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, nullptr));
}

API(cudaMemcpyToSymbolAsync)(const void* symbol, const void* from, size_t size, size_t offset, cudaMemcpyKind kind,
                             cudaStream_t stream) {
    REQUIRE(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost, InvalidMemcpyDirection);
    void* to;
    TRY(locate(&to, symbol, size, offset));
    return cudaMemcpyAsync(to, from, size, kind, stream);
}

API(cudaMemcpyToSymbol)(const void* symbol, const void* from, size_t size, size_t offset, cudaMemcpyKind kind) {
    return then_wait(cudaMemcpyToSymbolAsync(symbol, from, size, offset, kind, nullptr));
}

API(cudaMemcpyFromSymbolAsync)(void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind,
                               cudaStream_t stream) {
    REQUIRE(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice, InvalidMemcpyDirection);
    void* from;
    TRY(locate(&from, symbol, size, offset));
    return cudaMemcpyAsync(to, from, size, kind, stream);
}

API(cudaMemcpyFromSymbol)(void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind) {
    return then_wait(cudaMemcpyFromSymbolAsync(to, symbol, size, offset, kind, nullptr));
}

API(cudaMemsetAsync)(void* to, int value, size_t size, cudaStream_t stream) {
    if (!size) return cudaSuccess;
    TRY(begin_work(&stream));
    return report(DRIVER(cuMemsetD8Async)(on_device(to), value, size, stream));
}

API(cudaMemset)(void* to, int value, size_t size) {
    return after_fill(cudaMemsetAsync(to, value, size, nullptr), to, size);
}

API(cudaMemset2DAsync)(void* to, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
    if (!width || !height) return cudaSuccess;
    TRY(begin_work(&stream));
    return report(DRIVER(cuMemsetD2D8Async)(on_device(to), pitch, value, width, height, stream));
}

API(cudaMemset2D)(void* to, size_t pitch, int value, size_t width, size_t height) {
    return after_fill(cudaMemset2DAsync(to, pitch, value, width, height, nullptr), to, width * height);
}
