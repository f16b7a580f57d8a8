// What ops.cu offers to ops.cpp. It does without torch/extension.h, which would take nvcc minutes.
#pragma once
#include <ATen/core/TensorBase.h>
#include <ATen/cuda/PhiloxCudaState.h>

// Each is one launch on the current stream.
void launch_blend(const at::TensorBase& x, const at::TensorBase& y, const at::TensorBase& out, double a, int threads);
void launch_row_sums(const at::TensorBase& x, const at::TensorBase& out);
void launch_store_state(at::PhiloxCudaState state, const at::TensorBase& out);
void launch_append(int digit, const at::TensorBase& out);
