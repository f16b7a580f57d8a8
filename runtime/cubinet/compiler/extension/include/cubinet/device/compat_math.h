// c10::cuda::compat, which has CUDA's functions for float and for double under one name.
#pragma once

#include <cubinet/support/macros.h>

#ifdef __CUDACC__
namespace c10::cuda::compat {

#define CUBINET_UNARY(name, base) \
    C10_HOST_DEVICE inline float name(float x) { return ::base##f(x); } \
    C10_HOST_DEVICE inline double name(double x) { return ::base(x); }
#define CUBINET_BINARY(name, base) \
    C10_HOST_DEVICE inline float name(float x, float y) { return ::base##f(x, y); } \
    C10_HOST_DEVICE inline double name(double x, double y) { return ::base(x, y); }
CUBINET_UNARY(abs, fabs)
CUBINET_UNARY(ceil, ceil)
CUBINET_UNARY(exp, exp)
CUBINET_UNARY(floor, floor)
CUBINET_UNARY(log, log)
CUBINET_UNARY(log1p, log1p)
CUBINET_UNARY(normcdf, normcdf)
CUBINET_UNARY(rsqrt, rsqrt)
CUBINET_UNARY(sqrt, sqrt)
CUBINET_UNARY(tan, tan)
CUBINET_UNARY(tanh, tanh)
CUBINET_BINARY(copysign, copysign)
CUBINET_BINARY(max, fmax)
CUBINET_BINARY(min, fmin)
CUBINET_BINARY(pow, pow)
#undef CUBINET_UNARY
#undef CUBINET_BINARY

C10_HOST_DEVICE inline void sincos(float x, float* sine, float* cosine) { ::sincosf(x, sine, cosine); }
C10_HOST_DEVICE inline void sincos(double x, double* sine, double* cosine) { ::sincos(x, sine, cosine); }

}  // namespace c10::cuda::compat
#endif
