// An extension that cubinet and PyTorch's builder both build. On the CPU, PyTorch's operators stand for its kernels.
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

#include "ops.h"

namespace {

// Returns a - x * y.
at::Tensor blend(const at::Tensor& x, const at::Tensor& y, double a, int64_t threads) {
  TORCH_CHECK(x.sizes() == y.sizes(), "x has the shape ", x.sizes(), ", but y has ", y.sizes());
  if (!x.is_cuda()) return (-x * y + a).contiguous();
  const c10::cuda::CUDAGuard guard(x.device());
  at::Tensor out = at::empty(x.sizes(), x.options());
  launch_blend(x.contiguous(), y.contiguous(), out, a, threads);
  return out;
}

at::Tensor row_sums(const at::Tensor& x) {
  if (!x.is_cuda()) return x.sum(1, false, x.scalar_type());
  at::Tensor out = at::zeros({x.size(0)}, x.options());
  launch_row_sums(x, out);
  return out;
}

// Returns 2x + 1, from kernels that lie between PyTorch's own.
at::Tensor among_operators(const at::Tensor& x) {
  at::Tensor twice = blend(x + 1, at::full_like(x, -2), 0, 64);
  return row_sums(at::stack({twice, at::ones_like(x).neg()}, 1));
}

void follow(c10::cuda::CUDAStream waiter, c10::cuda::CUDAStream leader) {
  cudaEvent_t event;
  C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  C10_CUDA_CHECK(cudaEventRecord(event, leader));
  C10_CUDA_CHECK(cudaStreamWaitEvent(waiter, event, 0));
  C10_CUDA_CHECK(cudaEventDestroy(event));
}

// The same, on another of PyTorch's streams.
at::Tensor on_another_stream(const at::Tensor& x) {
  if (!x.is_cuda()) return among_operators(x);
  const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream();
  const c10::cuda::CUDAStream side = c10::cuda::getStreamFromPool();
  at::Tensor out = at::empty_like(x);
  follow(side, current);
  {
    const c10::cuda::CUDAStreamGuard guard(side);
    out.copy_(among_operators(x));
  }
  follow(current, side);
  return out;
}

// Returns the seed and the offset that a kernel gets from PyTorch's generator, and moves that on by 8.
at::Tensor draw() {
  at::Tensor out = at::empty({2}, at::dtype(at::kLong).device(at::kCUDA));
  auto* generator = at::check_generator<at::CUDAGeneratorImpl>(at::cuda::detail::getDefaultCUDAGenerator());
  const std::lock_guard<std::mutex> lock(generator->mutex_);
  launch_store_state(generator->philox_cuda_state(8), out);
  return out;
}

// Returns the digits that a device variable has gathered.
at::Tensor append(int64_t digit) {
  at::Tensor out = at::empty({}, at::dtype(at::kLong).device(at::kCUDA));
  launch_append(digit, out);
  return out;
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("blend", &blend, py::arg("x"), py::arg("y"), py::arg("a") = 0.5, py::arg("threads") = 64);
  m.def("row_sums", &row_sums);
  m.def("among_operators", &among_operators);
  m.def("on_another_stream", &on_another_stream);
  m.def("draw", &draw);
  m.def("append", &append);
}
