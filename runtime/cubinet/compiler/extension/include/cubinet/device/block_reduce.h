// Reductions over a warp or a block of whole warps. Only the first thread has the result.
#pragma once

#include <cubinet/device/warp.h>
#include <cubinet/numbers/classify.h>

template <class T>
__device__ inline T max_propagate_nan(T a, T b) { return at::_isnan(b) ? b : std::max(a, b); }
template <class T>
__device__ inline T min_propagate_nan(T a, T b) { return at::_isnan(b) ? b : std::min(a, b); }

namespace cubinet {

template <class T>
struct Sum {
    __device__ T warp_shfl_down(T value, int delta) const { return WARP_SHFL_DOWN(value, delta); }
    __device__ T combine(T a, T b) const { return a += b; }
};

template <class T>
struct Maximum {
    __device__ T warp_shfl_down(T value, int delta) const { return WARP_SHFL_DOWN(value, delta); }
    __device__ T combine(T a, T b) const { return max_propagate_nan(a, b); }
};

}  // namespace cubinet

namespace at::native::cuda_utils {

constexpr int kCUDABlockReduceNumThreads = 512;
constexpr int kCUDABlockReduceMaxThreads() { return C10_WARP_SIZE * C10_WARP_SIZE; }

struct Block1D {
    static __device__ __forceinline__ int Tid() { return threadIdx.x; }
    static __device__ __forceinline__ int Warps() { return blockDim.x / C10_WARP_SIZE; }
};

struct Block2D {
    static __device__ __forceinline__ int Tid() { return threadIdx.x + threadIdx.y * blockDim.x; }
    static __device__ __forceinline__ int Warps() { return blockDim.x * blockDim.y / C10_WARP_SIZE; }
};

template <class T, class Reduction>
__device__ inline T WarpReduce(T value, const Reduction& reduction) {
#pragma unroll
    for (int delta = C10_WARP_SIZE / 2; delta > 0; delta >>= 1) {
        value = reduction.combine(value, reduction.warp_shfl_down(value, delta));
    }
    return value;
}

// `shared` has room for a value from each warp.
template <class T, class Reduction, class Block = Block1D, class Identity = T>
__device__ inline T BlockReduce(T value, const Reduction& reduction, const Identity& identity, T* shared) {
    const int thread = Block::Tid();
    const int lane = thread % C10_WARP_SIZE;
    const int warp = thread / C10_WARP_SIZE;
    value = WarpReduce(value, reduction);
    __syncthreads();  // an earlier reduction may still be reading `shared`
    if (lane == 0) shared[warp] = value;
    __syncthreads();
    value = thread < Block::Warps() ? shared[lane] : T(identity);
    if (warp == 0) value = WarpReduce(value, reduction);
    return value;
}

template <class T>
__device__ inline T WarpReduceSum(T value) { return WarpReduce(value, cubinet::Sum<T>()); }
template <class T>
__device__ inline T WarpReduceMax(T value) { return WarpReduce(value, cubinet::Maximum<T>()); }

template <class T, class Block = Block1D>
__device__ inline T BlockReduceSum(T value, T* shared) {
    return BlockReduce<T, cubinet::Sum<T>, Block>(value, {}, 0, shared);
}

template <class T, class Block = Block1D>
__device__ inline T BlockReduceMax(T value, T* shared) {
    return BlockReduce<T, cubinet::Maximum<T>, Block>(value, {}, std::numeric_limits<T>::lowest(), shared);
}

}  // namespace at::native::cuda_utils
