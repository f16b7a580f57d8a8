// c10::convert and c10::load, which treat an element as PyTorch's own kernels do.
#pragma once

#include <cubinet/numbers/complex.h>

namespace c10 {

// A complex number loses its imaginary part, and a negative float wraps round into a byte.
template <class To, class From>
C10_HOST_DEVICE inline To convert(From value) {
    if constexpr (std::is_same_v<To, bool>) return static_cast<bool>(value);
    else if constexpr (is_complex<From>::value && !is_complex<To>::value) return convert<To>(value.real());
    else if constexpr (std::is_same_v<To, uint8_t>) return static_cast<To>(static_cast<int64_t>(value));
    else return static_cast<To>(value);
}

// Any byte but zero is a true bool.
template <class T>
C10_HOST_DEVICE inline T load(const void* address) {
    if constexpr (std::is_same_v<T, bool>) return *static_cast<const unsigned char*>(address);
    else return *static_cast<const T*>(address);
}
template <class T>
C10_HOST_DEVICE inline T load(const T* address) { return load<T>(static_cast<const void*>(address)); }

}  // namespace c10
