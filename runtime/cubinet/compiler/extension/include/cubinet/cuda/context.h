// The properties of GPUs, and PyTorch's caching allocator.
#pragma once

#include <cubinet/cuda/streams.h>
#include <cubinet/tensors/storage.h>
#include <cuda_runtime.h>

namespace c10::cuda::CUDACachingAllocator {

// The memory is on the current GPU, and for use on its current stream.
Allocator* get();
void* raw_alloc(size_t size);
void* raw_alloc_with_stream(size_t size, cudaStream_t stream);
void raw_delete(void* data);
// Keeps the memory from being used again until what is on the stream when it is freed has run.
void recordStream(const DataPtr& memory, CUDAStream stream);
void emptyCache();

}  // namespace c10::cuda::CUDACachingAllocator

namespace at::cuda {

inline int64_t getNumGPUs() { return c10::cuda::device_count(); }
inline bool is_available() { return c10::cuda::device_count() > 0; }
cudaDeviceProp* getDeviceProperties(DeviceIndex device);
inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(c10::cuda::current_device()); }
inline int warp_size() { return getCurrentDeviceProperties()->warpSize; }
bool canDeviceAccessPeer(DeviceIndex device, DeviceIndex peer);
Device getDeviceFromPtr(void* data);
inline Allocator* getCUDADeviceAllocator() { return c10::cuda::CUDACachingAllocator::get(); }
Allocator* getPinnedMemoryAllocator();
inline Allocator* getCachingHostAllocator() { return getPinnedMemoryAllocator(); }

// For `thrust::cuda::par(allocator)`.
class ThrustAllocator {
public:
    using value_type = char;

    char* allocate(std::ptrdiff_t size) {
        return static_cast<char*>(c10::cuda::CUDACachingAllocator::raw_alloc(static_cast<size_t>(size)));
    }
    void deallocate(char* data, size_t) { c10::cuda::CUDACachingAllocator::raw_delete(data); }
};

}  // namespace at::cuda
