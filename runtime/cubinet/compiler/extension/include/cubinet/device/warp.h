// PyTorch's spellings of the instructions that work across a warp.
#pragma once

#include <cubinet/numbers/complex.h>
#include <cuda.h>

__device__ __forceinline__ unsigned ACTIVE_MASK() { return __activemask(); }
__device__ __forceinline__ void WARP_SYNC(unsigned mask = ~0u) { __syncwarp(mask); }
__device__ __forceinline__ unsigned WARP_BALLOT(int vote, unsigned mask = ~0u) { return __ballot_sync(mask, vote); }

#define CUBINET_SHUFFLE(NAME, Lane, instruction) \
    template <class T> \
    __device__ __forceinline__ T NAME(T value, Lane lane, int width = warpSize, unsigned mask = ~0u) { \
        return instruction(mask, value, lane, width); \
    }
CUBINET_SHUFFLE(WARP_SHFL, int, __shfl_sync)
CUBINET_SHUFFLE(WARP_SHFL_XOR, int, __shfl_xor_sync)
CUBINET_SHUFFLE(WARP_SHFL_UP, unsigned, __shfl_up_sync)
CUBINET_SHUFFLE(WARP_SHFL_DOWN, unsigned, __shfl_down_sync)
#undef CUBINET_SHUFFLE

template <>
__device__ __forceinline__ c10::Half WARP_SHFL_DOWN(c10::Half value, unsigned delta, int width, unsigned mask) {
    return c10::Half(WARP_SHFL_DOWN(value.x, delta, width, mask), c10::Half::from_bits());
}

template <class T>
__device__ __forceinline__ c10::complex<T> WARP_SHFL_DOWN(c10::complex<T> value, unsigned delta, int width = warpSize,
                                                          unsigned mask = ~0u) {
    return {__shfl_down_sync(mask, value.real_, delta, width), __shfl_down_sync(mask, value.imag_, delta, width)};
}

template <class T>
__device__ __forceinline__ T doLdg(const T* address) { return __ldg(address); }
