// The binding of a small extension, written as most are.
#include <torch/extension.h>

torch::Tensor add(const torch::Tensor& a, const torch::Tensor& b);

// What every such function does before it launches. It launches nothing, so that only the binding is timed.
torch::Tensor allocate(const torch::Tensor& a, const torch::Tensor& b) {
    TORCH_CHECK(a.sizes() == b.sizes(), "the shapes differ: ", a.sizes(), " and ", b.sizes());
    TORCH_CHECK(a.is_contiguous() && b.is_contiguous(), "the tensors must be contiguous");
    return torch::empty_like(a);
}

// The quickest way for PyTorch's own build: ATen's factories do less than those in `torch::`.
at::Tensor allocate_in_aten(const at::Tensor& a, const at::Tensor& b) { return at::empty(a.sizes(), b.options()); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("add", &add, "Adds two tensors.");
    m.def("allocate", &allocate, "Returns room for the sum of two tensors.");
    m.def("allocate_in_aten", &allocate_in_aten);
}
