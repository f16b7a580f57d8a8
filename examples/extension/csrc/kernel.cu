#include <ATen/OpMathType.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

template <typename T>
__global__ void swiglu_kernel(const T* gate, const T* up, T* out, int64_t count, float beta) {
  using Wide = at::opmath_type<T>;
  const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) {
    const Wide x = gate[i];
    out[i] = x / (1 + exp(-beta * x)) * Wide(up[i]);
  }
}

// The tensors are contiguous, and have one shape, dtype and device.
torch::Tensor swiglu_cuda(const torch::Tensor& gate, const torch::Tensor& up, float beta) {
  const c10::cuda::CUDAGuard guard(gate.device());
  torch::Tensor out = torch::empty_like(gate);
  const int64_t count = gate.numel();
  if (count == 0) return out;

  constexpr int threads = 256;
  const int64_t blocks = (count + threads - 1) / threads;
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, gate.scalar_type(), "swiglu", [&] {
    swiglu_kernel<<<blocks, threads, 0, at::cuda::getCurrentCUDAStream()>>>(
        gate.data_ptr<scalar_t>(), up.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), count, beta);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}
