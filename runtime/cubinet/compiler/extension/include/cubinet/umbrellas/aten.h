// What ATen/ATen.h has of tensors and of PyTorch's state.
#pragma once

#include <cubinet/state/context.h>
#include <cubinet/state/generators.h>
#include <cubinet/state/guards.h>
#include <cubinet/state/modes.h>
#include <cubinet/tensor.h>
#include <cubinet/tensors/checks.h>
#include <cubinet/tensors/from_data.h>
#include <cubinet/tensors/shapes.h>
#include <cubinet/umbrellas/standard.h>
