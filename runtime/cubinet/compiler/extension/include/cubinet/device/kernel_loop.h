// A loop that shares a range among a grid's threads, and the size of a grid for it.
#pragma once

#include <cubinet/errors.h>

#include <limits>

// It counts in 64 bits, since the step past the end could overflow a narrower index.
#define CUDA_KERNEL_LOOP_TYPE(index, count, Index) \
    int64_t _i_n_d_e_x = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; \
    for (Index index = _i_n_d_e_x; _i_n_d_e_x < (count); _i_n_d_e_x += blockDim.x * gridDim.x, index = _i_n_d_e_x)
#define CUDA_KERNEL_LOOP(index, count) CUDA_KERNEL_LOOP_TYPE(index, count, int)

namespace at::cuda::detail {

constexpr int CUDA_NUM_THREADS = 1024;

inline int GET_BLOCKS(int64_t N, int64_t threads = CUDA_NUM_THREADS) {
    TORCH_INTERNAL_ASSERT(N > 0, "CUDA kernel launch blocks must be positive, but got N=", N);
    int64_t blocks = (N - 1) / threads + 1;
    TORCH_INTERNAL_ASSERT(blocks <= INT32_MAX, "Can't schedule too many blocks on CUDA device");
    return static_cast<int>(blocks);
}

}  // namespace at::cuda::detail
