// Overloads of the standard functions that keep a Half or a BFloat16 narrow. Without them, the results are floats.
// That changes what an expression means, so only the header that has them in PyTorch includes this.
#pragma once

#include <cubinet/numbers/half.h>

#define CUBINET_FOR_HALVES template <class T, enable_if_t<c10::is_reduced_floating_point_v<T>, int> = 0> inline
#define CUBINET_THROUGH_FLOAT(name) CUBINET_FOR_HALVES T name(T x) { return name(float(x)); }

namespace std {

using c10::is_reduced_floating_point;
using c10::is_reduced_floating_point_v;

CUBINET_THROUGH_FLOAT(abs)
CUBINET_THROUGH_FLOAT(acos)
CUBINET_THROUGH_FLOAT(asin)
CUBINET_THROUGH_FLOAT(atan)
CUBINET_THROUGH_FLOAT(atanh)
CUBINET_THROUGH_FLOAT(ceil)
CUBINET_THROUGH_FLOAT(cos)
CUBINET_THROUGH_FLOAT(cosh)
CUBINET_THROUGH_FLOAT(erf)
CUBINET_THROUGH_FLOAT(erfc)
CUBINET_THROUGH_FLOAT(exp)
CUBINET_THROUGH_FLOAT(expm1)
CUBINET_THROUGH_FLOAT(floor)
CUBINET_THROUGH_FLOAT(lgamma)
CUBINET_THROUGH_FLOAT(log)
CUBINET_THROUGH_FLOAT(log10)
CUBINET_THROUGH_FLOAT(log1p)
CUBINET_THROUGH_FLOAT(log2)
CUBINET_THROUGH_FLOAT(nearbyint)
CUBINET_THROUGH_FLOAT(sin)
CUBINET_THROUGH_FLOAT(sinh)
CUBINET_THROUGH_FLOAT(sqrt)
CUBINET_THROUGH_FLOAT(tan)
CUBINET_THROUGH_FLOAT(tanh)
CUBINET_THROUGH_FLOAT(trunc)
CUBINET_FOR_HALVES bool isfinite(T x) { return isfinite(float(x)); }
CUBINET_FOR_HALVES T rsqrt(T x) { return 1.0f / sqrt(float(x)); }
CUBINET_FOR_HALVES T pow(T base, double power) { return pow(float(base), power); }
CUBINET_FOR_HALVES T pow(T base, T power) { return pow(float(base), float(power)); }
CUBINET_FOR_HALVES T fmod(T a, T b) { return fmod(float(a), float(b)); }

CUBINET_FOR_HALVES C10_HOST_DEVICE T nextafter(T from, T to) {
    float start = from, target = to;
    if (start != start || target != target) return from + to;
    if (start == target) return to;
    if (start == 0) return T((to.x & 0x8000) | 1, T::from_bits());
    bool away_from_zero = (start < target) == (start > 0);
    return T(away_from_zero ? from.x + 1 : from.x - 1, T::from_bits());
}

}  // namespace std

#undef CUBINET_THROUGH_FLOAT
#undef CUBINET_FOR_HALVES
