#include <ATen/Dispatch.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include <ATen/cuda/Atomic.cuh>

#include "ops.h"

// This needs the one before it.
#include <ATen/cuda/PhiloxUtils.cuh>

// The narrow types round after each operation.
template <class T>
__global__ void blend_kernel(const T* x, const T* y, T* out, T a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = -x[i] * y[i] + a;
}

template <class T>
__global__ void row_sums_kernel(at::PackedTensorAccessor32<T, 2, at::RestrictPtrTraits> x, T* out) {
  gpuAtomicAdd(out + blockIdx.x, x[blockIdx.x][threadIdx.x]);
}

__global__ void store_state_kernel(at::PhiloxCudaState state, int64_t* out) {
  auto seed_and_offset = at::cuda::philox::unpack(state);
  out[0] = std::get<0>(seed_and_offset);
  out[1] = std::get<1>(seed_and_offset);
}

__device__ int64_t digits;

// A digit of 0 starts afresh.
__global__ void append_kernel(int digit, int64_t* out) { *out = digits = digit ? digits * 10 + digit : 0; }

void launch_blend(const at::TensorBase& x, const at::TensorBase& y, const at::TensorBase& out, double a, int threads) {
  const int n = x.numel();
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "blend", [&] {
    blend_kernel<scalar_t><<<(n + threads - 1) / threads, threads, 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), static_cast<scalar_t>(a), n);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

void launch_row_sums(const at::TensorBase& x, const at::TensorBase& out) {
  AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "row_sums", [&] {
    row_sums_kernel<scalar_t><<<x.size(0), x.size(1), 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.packed_accessor32<scalar_t, 2, at::RestrictPtrTraits>(), out.data_ptr<scalar_t>());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

void launch_store_state(at::PhiloxCudaState state, const at::TensorBase& out) {
  store_state_kernel<<<1, 1, 0, c10::cuda::getCurrentCUDAStream()>>>(state, out.data_ptr<int64_t>());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

void launch_append(int digit, const at::TensorBase& out) {
  append_kernel<<<1, 1, 0, c10::cuda::getCurrentCUDAStream()>>>(digit, out.data_ptr<int64_t>());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}
