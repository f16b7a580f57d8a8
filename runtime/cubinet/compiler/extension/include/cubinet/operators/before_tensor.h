// What the declarations of Tensor's generated methods need.
#pragma once

#include <cubinet/support/array_ref.h>

#include <initializer_list>
#include <optional>
#include <tuple>
#include <vector>

namespace at {
using OptionalSymIntArrayRef = c10::OptionalArrayRef<int64_t>;
}

namespace at::indexing {
struct TensorIndex;
}

namespace at::Reduction {
enum Reduction { None, Mean, Sum, END };
}
