// at::numeric_limits, whose bounds are infinite where the type allows. Reductions start from them.
#pragma once

#include <cubinet/support/macros.h>

#include <cmath>
#include <limits>

namespace at {

template <class T>
struct numeric_limits {
    C10_HOST_DEVICE static T lowest() { return Standard::lowest(); }
    C10_HOST_DEVICE static T max() { return Standard::max(); }
    C10_HOST_DEVICE static T lower_bound() {
        if constexpr (Standard::has_infinity) return -Standard::infinity();
        else return lowest();
    }
    C10_HOST_DEVICE static T upper_bound() { return Standard::has_infinity ? Standard::infinity() : max(); }

private:
    using Standard = std::numeric_limits<T>;
};

}  // namespace at
