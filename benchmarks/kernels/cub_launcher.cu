// A launcher over CUB's device-wide sum. It takes a struct, whose layout the build must find.
#include <cub/device/device_reduce.cuh>

struct SumParams {
  const float* x;
  float* out;
  int n;
  void* scratch;
  size_t scratch_bytes;
};

cudaError_t sum(SumParams params, cudaStream_t stream) {
  return cub::DeviceReduce::Sum(params.scratch, params.scratch_bytes, params.x, params.out, params.n, stream);
}
