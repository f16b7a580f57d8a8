// at::exp and its kin for numbers. On a GPU they are the fast approximations, except for a double.
#pragma once

#include <cubinet/numbers/classify.h>

#ifdef __CUDA_ARCH__
#define CUBINET_FAST(name, approximation) \
    template <class T, std::enable_if_t<std::numeric_limits<T>::is_specialized, int> = 0> \
    C10_HOST_DEVICE inline T name(T x) { \
        if constexpr (std::is_same_v<T, double>) return ::name(x); \
        else return approximation; \
    }
#else
#define CUBINET_FAST(name, approximation) \
    template <class T, std::enable_if_t<std::numeric_limits<T>::is_specialized, int> = 0> \
    C10_HOST_DEVICE inline T name(T x) { return ::name(x); }
#endif

namespace at {

CUBINET_FAST(exp, __expf(x))
CUBINET_FAST(log, __logf(x))
CUBINET_FAST(log1p, __logf(1.0f + x))
CUBINET_FAST(tan, __tanf(x))

}  // namespace at

#undef CUBINET_FAST
