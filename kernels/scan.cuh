// Running sums, maxima and minima along rows.
#pragma once

#include "numeric.cuh"
#include "ops.cuh"

namespace demo {

// y[r][c] = OP over x[r][0..c], for x and y of [rows][cols]. EXCLUSIVE leaves out x[r][c] itself, so that
// a row starts with OP's identity. y may be x. One block walks each row, so it takes many rows to fill a GPU.
// Launch: grid `rows`, block BLOCK, no dynamic shared memory.
template <class T, class OP, int BLOCK, bool EXCLUSIVE>
__global__ void __launch_bounds__(BLOCK) row_scan(const T* x, T* y, int cols) {
  static_assert(BLOCK % kWarpSize == 0, "BLOCK must be a multiple of 32");
  constexpr int kWarps = BLOCK / kWarpSize;
  constexpr unsigned kAllLanes = 0xffffffff;
  __shared__ Acc<T> warp_totals[kWarps];

  const OP op{};
  const Acc<T> identity = OP::identity();
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  const Index row = Index(blockIdx.x) * cols;

  // Threads past the end of the row stay in the loop, for its shuffles and barriers.
  Acc<T> carry = identity;
#pragma unroll 1
  for (Index start = 0; start < cols; start += BLOCK) {
    const Index col = start + threadIdx.x;
    Acc<T> value = col < cols ? widen(x[row + col]) : identity;

#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const Acc<T> earlier = __shfl_up_sync(kAllLanes, value, distance);
      if (lane >= distance) value = op(earlier, value);
    }
    if (lane == kWarpSize - 1) warp_totals[warp] = value;
    if constexpr (EXCLUSIVE) {
      const Acc<T> earlier = __shfl_up_sync(kAllLanes, value, 1);
      value = lane == 0 ? identity : earlier;
    }
    __syncthreads();

    Acc<T> before_warp = identity;
#pragma unroll
    for (int w = 0; w < kWarps; ++w) {
      if (w == warp) before_warp = carry;
      carry = op(carry, warp_totals[w]);
    }
    if (col < cols) y[row + col] = static_cast<T>(op(before_warp, value));
    __syncthreads();  // The next round overwrites warp_totals.
  }
}

}  // namespace demo
