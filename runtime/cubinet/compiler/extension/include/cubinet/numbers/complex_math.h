// The functions of c10::complex. They are thrust's in a .cu file and the standard library's elsewhere, as PyTorch's
// are, which makes this header costly.
#pragma once

#include <cubinet/numbers/complex.h>

#include <complex>

#ifdef __CUDACC__
#include <thrust/complex.h>
#endif

namespace c10 {
template <class T> struct is_complex<std::complex<T>> : std::true_type {};
template <class T> struct scalar_value_type<std::complex<T>> { using type = T; };
}  // namespace c10

namespace c10_complex_math {

#ifdef __CUDACC__
namespace provider = ::thrust;
#else
namespace provider = ::std;
#endif

template <class T>
C10_HOST_DEVICE provider::complex<T> to_provider(const c10::complex<T>& z) { return {z.real(), z.imag()}; }
template <class T>
C10_HOST_DEVICE c10::complex<T> from_provider(const provider::complex<T>& z) { return {z.real(), z.imag()}; }

#define CUBINET_PROVIDED_FUNCTIONS(_) \
    _(exp) _(log) _(log10) _(sqrt) _(sin) _(cos) _(tan) _(asin) _(acos) _(atan) \
    _(sinh) _(cosh) _(tanh) _(asinh) _(acosh) _(atanh)
#define CUBINET_PROVIDED(name) \
    template <class T> \
    C10_HOST_DEVICE inline c10::complex<T> name(const c10::complex<T>& z) { \
        return from_provider(provider::name(to_provider(z))); \
    }
CUBINET_PROVIDED_FUNCTIONS(CUBINET_PROVIDED)
#undef CUBINET_PROVIDED

template <class T, class U>
C10_HOST_DEVICE inline c10::complex<T> pow(const c10::complex<T>& base, const c10::complex<U>& power) {
    return c10::complex<T>(from_provider(provider::pow(to_provider(base), to_provider(power))));
}
template <class T, class U>
C10_HOST_DEVICE inline c10::complex<T> pow(const c10::complex<T>& base, const U& power) {
    return c10::complex<T>(from_provider(provider::pow(to_provider(base), power)));
}
template <class T, class U>
C10_HOST_DEVICE inline c10::complex<T> pow(const T& base, const c10::complex<U>& power) {
    return c10::complex<T>(from_provider(provider::pow(base, to_provider(power))));
}

template <class T>
C10_HOST_DEVICE inline c10::complex<T> log2(const c10::complex<T>& z) {
    return c10_complex_math::log(z) / c10::complex<T>(::log(2.0));
}

// These two keep their precision near zero.
template <class T>
C10_HOST_DEVICE inline c10::complex<T> expm1(const c10::complex<T>& z) {
    T half_sine = std::sin(z.imag() / 2);
    T real = std::expm1(z.real()) * std::cos(z.imag()) - T(2) * half_sine * half_sine;
    return {real, std::exp(z.real()) * std::sin(z.imag())};
}

template <class T>
C10_HOST_DEVICE inline c10::complex<T> log1p(const c10::complex<T>& z) {
#ifdef __CUDACC__
    T x = z.real(), y = z.imag();
    T length = provider::abs(to_provider(z));
    T angle = std::atan2(y, x + T(1));
    if (length < 0.5) {
        T norm_less_one = x * (T(2) + x) + y * y;
        if (norm_less_one == 0) return {x, angle};
        return {T(0.5) * std::log1p(norm_less_one), angle};
    }
    return {std::log(std::hypot(x + 1, y)), angle};
#else
    c10::complex<T> sum = z + T(1);
    c10::complex<T> kept = sum - T(1);  // what rounding left of z
    if (sum == T(1)) return z;
    return kept == z ? c10_complex_math::log(sum) : c10_complex_math::log(sum) * (z / kept);
#endif
}

}  // namespace c10_complex_math

#define CUBINET_PUBLISH(name) \
    using c10_complex_math::name; \
    namespace std { using c10_complex_math::name; }
CUBINET_PROVIDED_FUNCTIONS(CUBINET_PUBLISH)
CUBINET_PUBLISH(pow)
CUBINET_PUBLISH(log2)
CUBINET_PUBLISH(log1p)
CUBINET_PUBLISH(expm1)
#undef CUBINET_PUBLISH
#undef CUBINET_PROVIDED_FUNCTIONS

namespace std {

template <class T>
C10_HOST_DEVICE T abs(const c10::complex<T>& z) {
    return c10_complex_math::provider::abs(c10_complex_math::to_provider(z));
}

}  // namespace std

namespace c10 {

template <class T>
C10_HOST_DEVICE complex<T> polar(const T& length, const T& angle = T()) {
    return c10_complex_math::from_provider(c10_complex_math::provider::polar(length, angle));
}

template <class T>
std::istream& operator>>(std::istream& stream, complex<T>& z) {
    std::complex<T> read;
    stream >> read;
    z = read;
    return stream;
}

}  // namespace c10
