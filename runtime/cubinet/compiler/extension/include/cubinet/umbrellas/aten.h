// What ATen/ATen.h has of tensors and of PyTorch's state.
#pragma once

#include <cubinet/state/context.h>
#include <cubinet/state/generators.h>
#include <cubinet/state/guards.h>
#include <cubinet/state/modes.h>
#include <cubinet/support/macros.h>
#include <cubinet/support/once.h>
#include <cubinet/support/small_vector.h>
#include <cubinet/tensor.h>
#include <cubinet/tensors/checks.h>
#include <cubinet/tensors/from_data.h>
#include <cubinet/tensors/shapes.h>
#include <cubinet/umbrellas/standard.h>

// A source may name these namespaces, and yet use nothing in them.
namespace at::autocast {}
namespace at::cuda::detail {}
namespace at::detail {}
namespace at::internal {}
namespace at::native {}
namespace torch::cuda {}
namespace torch::detail {}
