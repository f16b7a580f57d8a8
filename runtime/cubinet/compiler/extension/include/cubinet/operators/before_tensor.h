// What the declarations of Tensor's generated methods need.
#pragma once

#include <initializer_list>
#include <optional>
#include <tuple>
#include <vector>

namespace at::indexing {
struct TensorIndex;
}

namespace at::Reduction {
enum Reduction { None, Mean, Sum, END };
}
