// It checks what a launcher's call checks, and takes the same arguments.
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

void half_gemm(const void* a, const void* b, void* d, int m, int n, int k, cudaStream_t stream);

void gemm(const at::Tensor& a, const at::Tensor& b, const at::Tensor& d, int m, int n, int k) {
    for (const at::Tensor* tensor : {&a, &b, &d}) {
        TORCH_CHECK(tensor->is_cuda() && tensor->scalar_type() == at::kHalf && tensor->is_contiguous());
    }
    half_gemm(a.data_ptr(), b.data_ptr(), d.data_ptr(), m, n, k, c10::cuda::getCurrentCUDAStream());
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("gemm", gemm); }
