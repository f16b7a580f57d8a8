// Element types and the way they are read and written.
//
// Kernels store float, __half or __nv_bfloat16, compute in Acc<T>, and round once on the way out.
// Arrays are dense and row-major, and need only their element type's alignment.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace demo {

// Sizes are passed as int, but their products and the loops that step past them need more bits.
using Index = long long;

constexpr int kWarpSize = 32;

template <class T> struct Accumulator { using type = float; };
template <> struct Accumulator<double> { using type = double; };

template <class T> using Acc = typename Accumulator<T>::type;

template <class T>
__device__ Acc<T> widen(T x) {
  return static_cast<Acc<T>>(x);
}

// N elements that move in one load or store.
template <class T, int N>
struct alignas(N * sizeof(T)) Pack {
  T item[N];
};

// The widest access that every target has is 16 bytes.
template <class T> constexpr int kPackSize = 16 / sizeof(T);

template <int N, class T>
__device__ bool starts_pack(const T* p) {
  return reinterpret_cast<unsigned long long>(p) % sizeof(Pack<T, N>) == 0;
}

template <int N, class T>
__device__ Pack<T, N> load_pack(const T* p) {
  return *reinterpret_cast<const Pack<T, N>*>(p);
}

template <int N, class T>
__device__ void store_pack(T* p, Pack<T, N> pack) {
  *reinterpret_cast<Pack<T, N>*>(p) = pack;
}

}  // namespace demo
