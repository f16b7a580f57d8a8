// Element-wise kernels. They use vector loads and stores when all their arrays are aligned for it.
//
// An output may be the very same array as an input of its type, but may not overlap one otherwise.
#pragma once

#include "numeric.cuh"
#include "ops.cuh"

namespace demo {
namespace detail {

template <class Out, int N, class F, class... In>
__device__ Pack<Out, N> map_pack(F f, Pack<In, N>... in) {
  Pack<Out, N> out;
#pragma unroll
  for (int j = 0; j < N; ++j) out.item[j] = static_cast<Out>(f(widen(in.item[j])...));
  return out;
}

// out[i] = f(in[i]...), shared out over the grid: whole packs of N first, then what they leave.
template <int N, class Out, class F, class... In>
__device__ void map(Out* out, int n, F f, const In*... in) {
  const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  const Index threads = Index(gridDim.x) * blockDim.x;
  const bool aligned = (starts_pack<N>(out) && ... && starts_pack<N>(in));
  const Index packed = aligned ? n - n % N : 0;

#pragma unroll 1
  for (Index i = thread * N; i < packed; i += threads * N) {
    store_pack(out + i, map_pack<Out, N>(f, load_pack<N>(in + i)...));
  }
#pragma unroll 1
  for (Index i = packed + thread; i < n; i += threads) out[i] = static_cast<Out>(f(widen(in[i])...));
}

}  // namespace detail

// y[i] = OP(x[i]) for i < n.
// Launch: any 1-D grid, any 1-D block, no dynamic shared memory.
template <class T, class OP>
__global__ void unary(const T* x, T* y, int n) {
  detail::map<kPackSize<T>>(y, n, OP{}, x);
}

// out[i] = OP(a[i], b[i]) for i < n.
// Launch: any 1-D grid, any 1-D block, no dynamic shared memory.
template <class T, class OP>
__global__ void binary(const T* a, const T* b, T* out, int n) {
  detail::map<kPackSize<T>>(out, n, OP{}, a, b);
}

// y[i] = a * x[i] + y[i] for i < n.
// Launch: any 1-D grid, any 1-D block, no dynamic shared memory.
template <class T>
__global__ void axpy(const T* x, T* y, float a, int n) {
  detail::map<kPackSize<T>>(y, n, [a](Acc<T> xi, Acc<T> yi) { return a * xi + yi; }, x, y);
}

// y[i] = x[i] for i < n, rounded to the nearest TO.
// Launch: any 1-D grid, any 1-D block, no dynamic shared memory.
template <class FROM, class TO>
__global__ void cast(const FROM* x, TO* y, int n) {
  constexpr int N = sizeof(FROM) > sizeof(TO) ? kPackSize<FROM> : kPackSize<TO>;
  detail::map<N>(y, n, [](Acc<FROM> xi) { return xi; }, x);
}

}  // namespace demo
