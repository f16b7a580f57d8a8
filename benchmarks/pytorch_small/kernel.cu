// The kernel of a small extension, with the function that launches it.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

torch::Tensor allocate(const torch::Tensor& a, const torch::Tensor& b);

template <class T>
__global__ void add_kernel(const T* a, const T* b, T* sum, int64_t size) {
    int64_t at = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at < size) sum[at] = a[at] + b[at];
}

torch::Tensor add(const torch::Tensor& a, const torch::Tensor& b) {
    TORCH_CHECK(a.is_cuda() && b.is_cuda(), "the tensors must be on a GPU");
    c10::cuda::CUDAGuard guard(a.device());
    torch::Tensor sum = allocate(a, b);
    int64_t size = a.numel();
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(a.scalar_type(), "add", [&] {
        add_kernel<<<size / 256 + 1, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
            a.data_ptr<scalar_t>(), b.data_ptr<scalar_t>(), sum.data_ptr<scalar_t>(), size);
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return sum;
}
