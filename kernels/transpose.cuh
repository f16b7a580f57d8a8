// Matrix transpose through shared memory, so that both reads and writes run along rows.
#pragma once

#include "numeric.cuh"

namespace demo {

// y[c][r] = x[r][c], for x[rows][cols] and y[cols][rows], which may not overlap.
// Launch: grid (ceil(cols / TILE), ceil(rows / TILE)), block (TILE, BLOCK_Y), no dynamic shared memory.
template <class T, int TILE, int BLOCK_Y>
__global__ void __launch_bounds__(TILE * BLOCK_Y) transpose(const T* x, T* y, int rows, int cols) {
  static_assert(TILE % BLOCK_Y == 0, "TILE must be a multiple of BLOCK_Y");
  // One 4-byte bank of padding per row spreads a column over the banks.
  constexpr int kPadding = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
  __shared__ T tile[TILE][TILE + kPadding];

  const Index top = Index(blockIdx.y) * TILE;
  const Index left = Index(blockIdx.x) * TILE;

#pragma unroll
  for (int step = 0; step < TILE; step += BLOCK_Y) {
    const int r = step + threadIdx.y, c = threadIdx.x;
    if (top + r < rows && left + c < cols) tile[r][c] = x[(top + r) * cols + left + c];
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < TILE; step += BLOCK_Y) {
    const int r = threadIdx.x, c = step + threadIdx.y;
    if (top + r < rows && left + c < cols) y[(left + c) * rows + top + r] = tile[r][c];
  }
}

}  // namespace demo
