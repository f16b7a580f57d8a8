// A typical CUB kernel: most of a compile goes into reading its headers.
#pragma once

#include <cub/block/block_reduce.cuh>

// out[b] = the sum of the BLOCK * ITEMS elements of x[0..n) that block b covers.
template <class T, int BLOCK, int ITEMS, cub::BlockReduceAlgorithm ALGORITHM>
__global__ void __launch_bounds__(BLOCK) block_reduce(const T* x, T* out, int n) {
  using Reduce = cub::BlockReduce<T, BLOCK, ALGORITHM>;
  __shared__ typename Reduce::TempStorage storage;

  T items[ITEMS];
#pragma unroll
  for (int j = 0; j < ITEMS; ++j) {
    const int i = (blockIdx.x * ITEMS + j) * BLOCK + threadIdx.x;
    items[j] = i < n ? x[i] : T(0);
  }
  const T sum = Reduce(storage).Sum(items);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
