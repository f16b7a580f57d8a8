// Division by a number that the host knows before a launch.
#pragma once

#include <cubinet/support/macros.h>

namespace at::cuda::detail {

template <class T>
struct DivMod {
    T div, mod;
    C10_HOST_DEVICE DivMod(T quotient, T remainder) : div(quotient), mod(remainder) {}
};

template <class T>
struct IntDivider {
    T divisor;

    IntDivider() = default;
    IntDivider(T by) : divisor(by) {}
    C10_HOST_DEVICE T div(T n) const { return n / divisor; }
    C10_HOST_DEVICE T mod(T n) const { return n % divisor; }
    C10_HOST_DEVICE DivMod<T> divmod(T n) const { return {div(n), mod(n)}; }
};

// Multiplies by a reciprocal of 33 bits, whose top bit is implied. Both numbers must be under 2^31.
template <>
struct IntDivider<unsigned> {
    unsigned divisor, m1, shift;

    IntDivider() = default;
    IntDivider(unsigned by) : divisor(by), shift(0) {
        assert(by >= 1 && by <= INT32_MAX);
        while ((uint64_t(1) << shift) < by) shift++;
        m1 = static_cast<unsigned>((((uint64_t(1) << shift) - by) << 32) / by + 1);
    }
    C10_HOST_DEVICE unsigned div(unsigned n) const {
#ifdef __CUDA_ARCH__
        return (__umulhi(n, m1) + n) >> shift;
#else
        return ((uint64_t(n) * m1 >> 32) + n) >> shift;
#endif
    }
    C10_HOST_DEVICE unsigned mod(unsigned n) const { return n - div(n) * divisor; }
    C10_HOST_DEVICE DivMod<unsigned> divmod(unsigned n) const { return {div(n), mod(n)}; }
};

}  // namespace at::cuda::detail
