// CUB's device-wide sum, behind a launcher.
#include <cub/device/device_reduce.cuh>

namespace example {

// *total = the sum of n values. CUB is asked twice: for the size of its scratch memory, and then for the work.
template <class T>
cudaError_t sum(const T* values, T* total, int n, cudaStream_t stream) {
    void* scratch = nullptr;
    size_t bytes = 0;
    if (cudaError_t error = cub::DeviceReduce::Sum(scratch, bytes, values, total, n, stream)) return error;
    if (cudaError_t error = cudaMallocAsync(&scratch, bytes, stream)) return error;
    cudaError_t summed = cub::DeviceReduce::Sum(scratch, bytes, values, total, n, stream);
    cudaError_t freed = cudaFreeAsync(scratch, stream);
    return summed ? summed : freed;
}

}  // namespace example
