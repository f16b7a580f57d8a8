// gpuAtomicAdd, Mul, Max and Min for every type of element, and the overloads of atomicAdd that CUDA lacks.
#pragma once

#include <cubinet/numbers/classify.h>
#include <cuda.h>

// A NaN in either gives a NaN.
template <class T>
__host__ __device__ T safe_max(T a, T b) { return at::_isnan(b) ? b : std::max<T>(a, b); }
template <class T>
__host__ __device__ T safe_min(T a, T b) { return at::_isnan(b) ? b : std::min<T>(a, b); }

namespace cubinet {

// Each `update` stores `combine` of the element and `value`, and tries again if another thread came between.
// An element of under four bytes is swapped as part of its word.

template <class T, class Combine>
__device__ inline T update_half(T* address, T value, const Combine& combine) {
    size_t offset = reinterpret_cast<size_t>(address) & 2;
    unsigned* word = reinterpret_cast<unsigned*>(reinterpret_cast<char*>(address) - offset);
    unsigned found = *word, expected;
    T element;
    do {
        expected = found;
        element.x = offset ? found >> 16 : found & 0xFFFF;
        element = combine(element, value);
        found = atomicCAS(word, expected, offset ? (found & 0xFFFF) | element.x << 16 : (found & ~0xFFFFu) | element.x);
    } while (expected != found);
    element.x = offset ? found >> 16 : found & 0xFFFF;
    return element;
}

template <class T, class Combine>
__device__ inline void update_integer(T* address, T value, const Combine& combine) {
    using Word = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;
    size_t offset = reinterpret_cast<size_t>(address) & (sizeof(Word) - sizeof(T));
    Word* word = reinterpret_cast<Word*>(reinterpret_cast<char*>(address) - offset);
    [[maybe_unused]] bool is_high = offset;
    Word found = *word, expected, wanted;
    do {
        expected = found;
        if constexpr (sizeof(T) == 1) {
            unsigned shift = offset * 8;
            wanted = static_cast<uint8_t>(combine(value, static_cast<T>((found >> shift) & 0xFF)));
            wanted = (found & ~(0xFF << shift)) | wanted << shift;
        } else if constexpr (sizeof(T) == 2) {
            wanted = static_cast<uint16_t>(combine(value, static_cast<T>(is_high ? found >> 16 : found & 0xFFFF)));
            wanted = is_high ? (found & 0xFFFF) | wanted << 16 : (found & ~0xFFFFu) | wanted;
        } else {
            wanted = static_cast<Word>(combine(value, static_cast<T>(found)));
        }
        found = atomicCAS(word, expected, wanted);
    } while (expected != found);
}

// It compares bits, since a NaN never equals itself.
template <class Combine>
__device__ inline float update_real(float* address, float value, const Combine& combine) {
    unsigned* word = reinterpret_cast<unsigned*>(address);
    unsigned found = *word, expected;
    do {
        expected = found;
        found = atomicCAS(word, expected, __float_as_int(combine(value, __int_as_float(expected))));
    } while (expected != found);
    return __int_as_float(found);
}

template <class Combine>
__device__ inline double update_real(double* address, double value, const Combine& combine) {
    unsigned long long* word = reinterpret_cast<unsigned long long*>(address);
    unsigned long long found = *word, expected;
    do {
        expected = found;
        found = atomicCAS(word, expected, __double_as_longlong(combine(value, __longlong_as_double(expected))));
    } while (expected != found);
    return __longlong_as_double(found);
}

}  // namespace cubinet

#define CUBINET_ATOMIC(Name, Result, T, update, combined) \
    __device__ inline Result gpuAtomic##Name(T* address, T value) { \
        return cubinet::update(address, value, [](T a, T b) { return combined; }); \
    }
#define CUBINET_ATOMIC_FOR_ALL(Name, combined) \
    CUBINET_ATOMIC(Name, void, uint8_t, update_integer, combined) \
    CUBINET_ATOMIC(Name, void, int8_t, update_integer, combined) \
    CUBINET_ATOMIC(Name, void, int16_t, update_integer, combined) \
    CUBINET_ATOMIC(Name, void, int32_t, update_integer, combined) \
    CUBINET_ATOMIC(Name, void, int64_t, update_integer, combined) \
    CUBINET_ATOMIC(Name, at::Half, at::Half, update_half, combined) \
    CUBINET_ATOMIC(Name, at::BFloat16, at::BFloat16, update_half, combined) \
    CUBINET_ATOMIC(Name, float, float, update_real, combined) \
    CUBINET_ATOMIC(Name, double, double, update_real, combined)
CUBINET_ATOMIC_FOR_ALL(Mul, a * b)
CUBINET_ATOMIC_FOR_ALL(Max, safe_max(a, b))
CUBINET_ATOMIC_FOR_ALL(Min, safe_min(a, b))

CUBINET_ATOMIC(Add, void, bool, update_integer, a || b)
CUBINET_ATOMIC(Add, void, uint8_t, update_integer, a + b)
CUBINET_ATOMIC(Add, void, int8_t, update_integer, a + b)
CUBINET_ATOMIC(Add, void, int16_t, update_integer, a + b)

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
__device__ inline double atomicAdd(double* address, double value) {
    return cubinet::update_real(address, value, [](double a, double b) { return a + b; });
}
#endif

__device__ inline int32_t gpuAtomicAdd(int32_t* address, int32_t value) { return atomicAdd(address, value); }
__device__ inline float gpuAtomicAdd(float* address, float value) { return atomicAdd(address, value); }
__device__ inline double gpuAtomicAdd(double* address, double value) { return atomicAdd(address, value); }
__device__ inline void gpuAtomicAdd(int64_t* address, int64_t value) {
    atomicAdd(reinterpret_cast<unsigned long long*>(address), static_cast<unsigned long long>(value));
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
CUBINET_ATOMIC(Add, at::Half, at::Half, update_half, a + b)
#else
__device__ inline at::Half gpuAtomicAdd(at::Half* address, at::Half value) {
    return atomicAdd(reinterpret_cast<__half*>(address), value);
}
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
CUBINET_ATOMIC(Add, at::BFloat16, at::BFloat16, update_half, a + b)
#else
__device__ inline at::BFloat16 gpuAtomicAdd(at::BFloat16* address, at::BFloat16 value) {
    return atomicAdd(reinterpret_cast<__nv_bfloat16*>(address), static_cast<__nv_bfloat16>(value));
}
#endif

// Each part is added atomically, but not the two together.
template <class T>
__device__ inline void gpuAtomicAdd(c10::complex<T>* address, c10::complex<T> value) {
    gpuAtomicAdd(&address->real_, value.real_);
    gpuAtomicAdd(&address->imag_, value.imag_);
}

template <class T>
__device__ inline void gpuAtomicAddNoReturn(T* address, std::common_type_t<T> value) { gpuAtomicAdd(address, value); }

#define CUBINET_ATOMIC_ADD(Result, T) \
    __device__ inline Result atomicAdd(T* address, T value) { return gpuAtomicAdd(address, value); }
CUBINET_ATOMIC_ADD(at::Half, at::Half)
CUBINET_ATOMIC_ADD(at::BFloat16, at::BFloat16)
CUBINET_ATOMIC_ADD(void, bool)
CUBINET_ATOMIC_ADD(void, uint8_t)
CUBINET_ATOMIC_ADD(void, int8_t)
CUBINET_ATOMIC_ADD(void, int16_t)
CUBINET_ATOMIC_ADD(void, int64_t)

#undef CUBINET_ATOMIC_ADD
#undef CUBINET_ATOMIC_FOR_ALL
#undef CUBINET_ATOMIC
