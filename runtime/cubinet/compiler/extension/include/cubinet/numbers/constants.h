// The constants of mathematics, in any floating type.
#pragma once

#include <cubinet/numbers/half.h>

namespace c10 {

#define CUBINET_CONSTANT(name, digits) \
    template <class T> constexpr T name = static_cast<T>(digits);
CUBINET_CONSTANT(e, 2.71828182845904523536)
CUBINET_CONSTANT(euler, 0.57721566490153286061)
CUBINET_CONSTANT(frac_1_pi, 0.31830988618379067154)
CUBINET_CONSTANT(frac_1_sqrt_pi, 0.56418958354775628695)
CUBINET_CONSTANT(frac_sqrt_2, 0.70710678118654752440)
CUBINET_CONSTANT(frac_sqrt_3, 0.57735026918962576451)
CUBINET_CONSTANT(golden_ratio, 1.61803398874989484820)
CUBINET_CONSTANT(ln_10, 2.30258509299404568402)
CUBINET_CONSTANT(ln_2, 0.69314718055994530942)
CUBINET_CONSTANT(log_10_e, 0.43429448190325182765)
CUBINET_CONSTANT(log_2_e, 1.44269504088896340736)
CUBINET_CONSTANT(pi, 3.14159265358979323846)
CUBINET_CONSTANT(sqrt_2, 1.41421356237309504880)
CUBINET_CONSTANT(sqrt_3, 1.73205080756887729353)
#undef CUBINET_CONSTANT

// These types can be made from a float only as the program runs.
template <> inline constexpr Half pi<Half> = Half(0x4248, Half::from_bits());
template <> inline constexpr BFloat16 pi<BFloat16> = BFloat16(0x4049, BFloat16::from_bits());

}  // namespace c10
