// Division that rounds up. Many projects have their own, so the umbrella headers leave this out, as PyTorch's do.
#pragma once

#include <cubinet/support/macros.h>

#include <type_traits>

namespace at {

template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
C10_HOST_DEVICE inline T ceil_div(T count, T step) { return (count + step - 1) / step; }

template <class T>
C10_HOST_DEVICE inline T round_up(T count, T step) { return ceil_div(count, step) * step; }

}  // namespace at
