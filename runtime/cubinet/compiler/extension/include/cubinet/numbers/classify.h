// Tests of a number that work for every type of element.
#pragma once

#include <cubinet/numbers/complex.h>

namespace c10 {

template <class T>
constexpr bool is_negative(const T& x) {
    if constexpr (std::is_unsigned_v<T>) return false;
    else return x < T(0);
}

template <class T>
constexpr int signum(const T& x) { return (T(0) < x) - is_negative(x); }

template <class T, class U>
constexpr bool signs_differ(const T& a, const U& b) { return is_negative(a) != is_negative(b); }

}  // namespace c10

namespace torch::headeronly {

template <class T, std::enable_if_t<std::numeric_limits<T>::is_specialized, int> = 0>
C10_HOST_DEVICE inline bool _isnan([[maybe_unused]] T x) {
    if constexpr (std::is_integral_v<T>) return false;
    else if constexpr (std::is_floating_point_v<T> || c10::is_complex<T>::value) return std::isnan(x);
    else if constexpr (sizeof(T) == 1) return x.isnan();
    else return std::isnan(float(x));
}

template <class T, std::enable_if_t<std::numeric_limits<T>::is_specialized, int> = 0>
C10_HOST_DEVICE inline bool _isinf([[maybe_unused]] T x) {
    if constexpr (std::is_integral_v<T>) return false;
    else if constexpr (std::is_floating_point_v<T>) return std::isinf(x);
    else if constexpr (sizeof(T) == 1) return x.isinf();
    else return std::isinf(float(x));
}

}  // namespace torch::headeronly

namespace at {
using torch::headeronly::_isinf;
using torch::headeronly::_isnan;
}  // namespace at
