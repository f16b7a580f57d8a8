#include <torch/extension.h>

torch::Tensor twice(const torch::Tensor& x);

enum class Side { left, right };

struct Tally {
  int64_t total;
  int64_t add(int64_t more) { return total += more; }
};

std::tuple<torch::Tensor, std::vector<int64_t>> column(const torch::Tensor& x, Side side, std::optional<double> scale) {
  TORCH_CHECK_VALUE(x.dim() == 2, "x has the shape ", x.sizes());
  const torch::NoGradGuard no_grad;
  torch::Tensor chosen = x.index({torch::indexing::Slice(), side == Side::left ? 0 : -1});
  return {chosen * scale.value_or(1) + torch::ones({x.size(0)}, x.options()), x.strides().vec()};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  py::enum_<Side>(m, "Side").value("left", Side::left).value("right", Side::right);
  py::class_<Tally>(m, "Tally").def(py::init<int64_t>()).def("add", &Tally::add).def_readwrite("total", &Tally::total);
  m.def("column", &column, py::arg("x"), py::arg("side"), py::arg("scale") = py::none());
  m.def("twice", &twice);
}

#define LIBRARY(space, m) TORCH_LIBRARY(space, m)

LIBRARY(SPACE, m) {
  m.def("twice(Tensor x) -> Tensor");
  m.impl("twice", torch::kCUDA, &twice);
}
