// A square 2-D stencil, with its weights in constant memory.
#pragma once

#include "numeric.cuh"

namespace demo {

constexpr int kMaxRadius = 4;
constexpr int kStencilTile = 16;

// 9 x 9 weights around table[4][4], all zero until the host sets them.
// A smaller stencil reads only the middle, so one layout serves every radius.
__constant__ float table[2 * kMaxRadius + 1][2 * kMaxRadius + 1];

// What lies beyond the ends of a row or column 1 2 3.
enum class Edge {
  zero,    // 0 0 | 1 2 3 | 0 0
  clamp,   // 1 1 | 1 2 3 | 3 3
  wrap,    // 2 3 | 1 2 3 | 1 2
  mirror,  // 2 1 | 1 2 3 | 3 2
};

namespace detail {

// The index in [0, n) that stands for i, or -1 for a zero. The loops allow for n less than the overhang.
template <Edge EDGE>
__device__ Index fold(Index i, Index n) {
  if constexpr (EDGE == Edge::clamp) {
    i = i < 0 ? 0 : i < n ? i : n - 1;
  } else if constexpr (EDGE == Edge::wrap) {
    while (i < 0 || i >= n) i += i < 0 ? n : -n;
  } else if constexpr (EDGE == Edge::mirror) {
    while (i < 0 || i >= n) i = (i < 0 ? 0 : 2 * n) - 1 - i;
  } else if (i < 0 || i >= n) {
    i = -1;
  }
  return i;
}

}  // namespace detail

// y[r][c] = the sum of table[4 + i][4 + j] * x[r + i][c + j] for i and j from -RADIUS to RADIUS.
// x and y are [rows][cols] and may not overlap.
// Launch: grid (ceil(cols / 16), ceil(rows / 16)), block (16, 16), no dynamic shared memory.
template <class T, int RADIUS, Edge EDGE>
__global__ void __launch_bounds__(kStencilTile * kStencilTile) stencil(const T* x, T* y, int rows, int cols) {
  static_assert(0 <= RADIUS && RADIUS <= kMaxRadius, "RADIUS must be from 0 to 4");
  constexpr int kSide = kStencilTile + 2 * RADIUS;
  __shared__ Acc<T> tile[kSide][kSide];

  const Index top = Index(blockIdx.y) * kStencilTile;
  const Index left = Index(blockIdx.x) * kStencilTile;
  if (top >= rows || left >= cols) return;  // The whole block leaves, and fold never sees n = 0.

  const int ty = threadIdx.y, tx = threadIdx.x;
#pragma unroll 1
  for (int i = ty * kStencilTile + tx; i < kSide * kSide; i += kStencilTile * kStencilTile) {
    const int r = i / kSide, c = i % kSide;
    const Index row = detail::fold<EDGE>(top + r - RADIUS, rows);
    const Index col = detail::fold<EDGE>(left + c - RADIUS, cols);
    tile[r][c] = row < 0 || col < 0 ? Acc<T>(0) : widen(x[row * cols + col]);
  }
  __syncthreads();

  Acc<T> sum = 0;
#pragma unroll
  for (int i = -RADIUS; i <= RADIUS; ++i) {
#pragma unroll
    for (int j = -RADIUS; j <= RADIUS; ++j) {
      sum += table[kMaxRadius + i][kMaxRadius + j] * tile[RADIUS + ty + i][RADIUS + tx + j];
    }
  }
  if (top + ty < rows && left + tx < cols) y[(top + ty) * cols + left + tx] = static_cast<T>(sum);
}

}  // namespace demo
