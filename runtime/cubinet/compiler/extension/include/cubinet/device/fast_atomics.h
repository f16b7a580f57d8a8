// fastAtomicAdd, which adds to a half as one of an aligned pair, since the GPU does that faster.
#pragma once

#include <cubinet/device/atomics.h>

namespace cubinet {

// The neighbour gains zero. An element whose neighbour is outside the array is added to alone.
template <class Pair, class T, class One, class Index>
__device__ __forceinline__ void add_in_pair(T* array, Index index, Index count, One value, One (*zero_from)(int)) {
    One* element = reinterpret_cast<One*>(array + index);
    bool is_first = reinterpret_cast<uintptr_t>(element) % sizeof(Pair) == 0;
    Pair pair;
    if (is_first && index < count - 1) {
        pair.x = value;
        pair.y = zero_from(0);
        atomicAdd(reinterpret_cast<Pair*>(element), pair);
    } else if (!is_first && index > 0) {
        pair.x = zero_from(0);
        pair.y = value;
        atomicAdd(reinterpret_cast<Pair*>(element - 1), pair);
    } else {
        atomicAdd(reinterpret_cast<One*>(array) + index, value);
    }
}

#ifdef __CUDA_ARCH__
constexpr int COMPILED_ARCH = __CUDA_ARCH__;
#else
constexpr int COMPILED_ARCH = 0;
#endif

}  // namespace cubinet

namespace torch::headeronly {

template <class T, class Index>
__device__ __forceinline__ void fastSpecializedAtomicAdd(T* array, Index index, [[maybe_unused]] Index count, T value) {
    using namespace cubinet;
    if constexpr (std::is_same_v<T, Half> && COMPILED_ARCH >= 700) {
        add_in_pair<__half2>(array, index, count, value.operator __half(), __int2half_rz);
    } else if constexpr (std::is_same_v<T, BFloat16> && COMPILED_ARCH >= 800) {
        add_in_pair<__nv_bfloat162>(array, index, count, value.operator __nv_bfloat16(), __int2bfloat16_rz);
    } else {
        gpuAtomicAddNoReturn(array + index, value);
    }
}

template <class T, class Index>
__device__ __forceinline__ void fastAtomicAdd(T* array, Index index, Index count, T value, bool in_pairs) {
    if (in_pairs) fastSpecializedAtomicAdd(array, index, count, value);
    else gpuAtomicAddNoReturn(array + index, value);
}

}  // namespace torch::headeronly

namespace at::native {

using torch::headeronly::fastAtomicAdd;
using torch::headeronly::fastSpecializedAtomicAdd;

// The offsets of a pixel in a batch of images, whose channels come first or last.
__device__ __forceinline__ size_t idx(size_t plane, size_t height, size_t width, size_t row, size_t column) {
    return (plane * height + row) * width + column;
}

template <class Index = size_t>
__device__ __forceinline__ Index idx_cl(Index image, Index row, Index column, Index channel,
                                        Index height, Index width, Index channels) {
    return ((image * height + row) * width + column) * channels + channel;
}

}  // namespace at::native
