#include <torch/extension.h>

torch::Tensor swiglu_cuda(const torch::Tensor& gate, const torch::Tensor& up, float beta);

// Returns gate * sigmoid(beta * gate) * up: by one kernel on a GPU, and by PyTorch's operators elsewhere.
torch::Tensor swiglu(const torch::Tensor& gate, const torch::Tensor& up, double beta) {
  TORCH_CHECK(gate.sizes() == up.sizes(), "gate has the shape ", gate.sizes(), ", but up has ", up.sizes());
  TORCH_CHECK(gate.dtype() == up.dtype(), "gate and up must have one dtype");
  TORCH_CHECK(gate.device() == up.device(), "gate and up must be on one device");
  if (gate.is_cuda()) return swiglu_cuda(gate.contiguous(), up.contiguous(), beta);
  return (gate * torch::sigmoid(beta * gate) * up).contiguous();
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("swiglu", &swiglu, py::arg("gate"), py::arg("up"), py::arg("beta") = 1.0);
}

TORCH_LIBRARY(swiglu, m) {
  m.def("swiglu(Tensor gate, Tensor up, float beta=1.0) -> Tensor");
  m.impl("swiglu", torch::kCPU, &swiglu);
  m.impl("swiglu", torch::kCUDA, &swiglu);
}
