// Reductions on CUB. They use no atomics, so the same launch always gives the same bits.
#pragma once

#include <cub/block/block_reduce.cuh>

#include "numeric.cuh"
#include "ops.cuh"

// How many loads each thread has in flight.
#ifndef UNROLL
#define UNROLL 4
#endif

namespace demo {
namespace detail {

// Reduces the runs of BLOCK * UNROLL elements that start at x[start], x[start + step] and so on, up to x[n].
// The whole block calls this, once. Only thread 0 gets the result.
template <int BLOCK, class OP, class T>
__device__ Acc<T> reduce_runs(const T* x, Index start, Index step, int n) {
  static_assert(UNROLL >= 1, "UNROLL must be at least 1");
  using BlockReduce = cub::BlockReduce<Acc<T>, BLOCK>;
  __shared__ typename BlockReduce::TempStorage storage;

  const Acc<T> identity = OP::identity();
  Acc<T> total = identity;
#pragma unroll 1
  for (Index first = start + threadIdx.x; first < n; first += step) {
    Acc<T> items[UNROLL];
#pragma unroll
    for (int j = 0; j < UNROLL; ++j) {
      const Index i = first + j * BLOCK;
      items[j] = i < n ? widen(x[i]) : identity;
    }
#pragma unroll
    for (int j = 0; j < UNROLL; ++j) total = OP{}(total, items[j]);
  }
  return BlockReduce(storage).Reduce(total, OP{});
}

}  // namespace detail

// out[b] = the sum of block b's share of x[0..n), as float (as double if T is double).
// One block gives the total. With more, sum `out` in a second launch of one block.
// Launch: any 1-D grid, with one element of `out` per block; block BLOCK; no dynamic shared memory.
template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) block_sum(const T* x, Acc<T>* out, int n) {
  constexpr Index kRun = BLOCK * (UNROLL);
  const Acc<T> sum = detail::reduce_runs<BLOCK, Add>(x, blockIdx.x * kRun, gridDim.x * kRun, n);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// out[r] = OP over row r of x[rows][cols], as float (as double if T is double).
// An empty row gives OP's identity.
// Launch: grid `rows`, block BLOCK, no dynamic shared memory.
template <class T, class OP, int BLOCK>
__global__ void __launch_bounds__(BLOCK) row_reduce(const T* x, Acc<T>* out, int cols) {
  const T* row = x + Index(blockIdx.x) * cols;
  const Acc<T> total = detail::reduce_runs<BLOCK, OP>(row, 0, BLOCK * (UNROLL), cols);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

}  // namespace demo
