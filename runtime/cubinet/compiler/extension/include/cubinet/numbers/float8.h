// The floating types of one byte. "fn" has no infinity, "uz" has its one NaN in place of -0, and "u" has no sign.
#pragma once

#include <cubinet/numbers/half.h>

namespace cubinet {

C10_HOST_DEVICE inline uint32_t leading_zeros(uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __clz(bits);
#else
    return bits ? __builtin_clz(bits) : 32;
#endif
}

template <int Fraction, int Bias>
C10_HOST_DEVICE inline uint8_t to_float8_uz(float value) {
    uint32_t magnitude = c10::detail::fp32_to_bits(value);
    uint32_t sign = magnitude & FLOAT_SIGN;
    magnitude ^= sign;
    if (magnitude >= uint32_t(127 + Bias) << 23) return 0x80;
    uint32_t rounded;
    if (magnitude < LEAST_NORMAL<Bias>) {
        rounded = uint8_t(round_to_subnormal<Fraction, Bias>(magnitude));
        if (rounded == 0) return 0;
    } else {
        rounded = uint8_t(round_to_normal<Fraction, Bias>(magnitude));
    }
    return rounded | sign >> 24;
}

template <int Fraction, int Bias>
C10_HOST_DEVICE inline float from_float8_uz(uint8_t bits) {
    constexpr uint32_t fraction_mask = (1 << Fraction) - 1;
    if (bits == 0) return 0;
    if (bits == 0x80) return c10::detail::fp32_from_bits(FLOAT_INFINITY + 1);
    uint32_t fraction = bits & fraction_mask;
    uint32_t exponent = (bits & 0x7F) >> Fraction;
    if (exponent == 0) {  // its first one becomes the implicit bit
        uint32_t shift = leading_zeros(fraction) - (31 - Fraction);
        fraction <<= shift;
        exponent += 1 - shift;
        fraction &= fraction_mask;
    }
    uint32_t sign = bits >> 7;
    return c10::detail::fp32_from_bits(sign << 31 | (exponent + (127 - Bias)) << 23 | fraction << (23 - Fraction));
}

}  // namespace cubinet

namespace c10 {
namespace detail {

// What is too large, even infinity, becomes the greatest value.
C10_HOST_DEVICE inline uint8_t fp8e4m3fn_from_fp32_value(float value) {
    using namespace cubinet;
    constexpr uint32_t bits_of_480 = 0x43F00000;
    uint32_t magnitude = fp32_to_bits(value);
    uint32_t sign = magnitude & FLOAT_SIGN;
    magnitude ^= sign;
    uint8_t rounded;
    if (magnitude >= bits_of_480) {
        rounded = magnitude > FLOAT_INFINITY ? 0x7F : 0x7E;
    } else if (magnitude < LEAST_NORMAL<7>) {
        rounded = round_to_subnormal<3, 7>(magnitude);
    } else {
        rounded = round_to_normal<3, 7>(fp32_to_bits(value));
        if (rounded == 0x7F) rounded = 0x7E;
    }
    return rounded | uint8_t(sign >> 24);
}

// It has no branches: masks of all ones stand for the two special cases.
C10_HOST_DEVICE inline float fp8e4m3fn_to_fp32_value(uint8_t bits) {
    using namespace cubinet;
    uint32_t at_top = uint32_t(bits) << 24;
    uint32_t sign = at_top & FLOAT_SIGN;
    uint32_t magnitude = at_top & ~FLOAT_SIGN;
    uint32_t zeros = leading_zeros(magnitude);
    uint32_t shift = zeros > 4 ? zeros - 4 : 0;  // makes a subnormal normal
    int32_t if_nan = (int32_t(magnitude + (1 << 24)) >> 8) & int32_t(FLOAT_INFINITY);
    int32_t if_zero = int32_t(magnitude - 1) >> 31;
    uint32_t widened = (magnitude << shift >> 4) + ((127 - 7 - shift) << 23);
    return fp32_from_bits(sign | ((widened | if_nan) & ~if_zero));
}

C10_HOST_DEVICE inline uint8_t fp8e5m2_from_fp32_value(float value) {
    using namespace cubinet;
    constexpr uint32_t bits_of_65536 = 0x47800000;
    uint32_t magnitude = fp32_to_bits(value);
    uint32_t sign = magnitude & FLOAT_SIGN;
    magnitude ^= sign;
    uint8_t rounded;
    if (magnitude >= bits_of_65536) rounded = magnitude > FLOAT_INFINITY ? 0x7F : 0x7C;
    else if (magnitude < LEAST_NORMAL<15>) rounded = round_to_subnormal<2, 15>(magnitude);
    else rounded = round_to_normal<2, 15>(fp32_to_bits(value));
    return rounded | uint8_t(sign >> 24);
}

C10_HOST_DEVICE inline float fp8e5m2_to_fp32_value(uint8_t bits) { return fp16_ieee_to_fp32_value(bits << 8); }

// This format is a float's exponent. A tie rounds up, unless the float is subnormal.
C10_HOST_DEVICE inline uint8_t fp8e8m0fnu_from_fp32_value(float value) {
    constexpr uint32_t half_way = 1 << 22;
    uint32_t bits = fp32_to_bits(value);
    uint32_t exponent = (bits >> 23) & 0xFF;
    if (exponent == 0xFF) return exponent;
    bool reaches_half_way = (bits >> 22) & 1;
    bool breaks_tie = ((bits & (half_way - 1)) | exponent) != 0;
    return exponent + (reaches_half_way && breaks_tie);
}

C10_HOST_DEVICE inline bool fp8e8m0fnu_is_nan(const uint8_t& bits) { return bits == 0xFF; }

C10_HOST_DEVICE inline float fp8e8m0fnu_to_fp32_value(const uint8_t& bits) {
    if (bits == 0) return fp32_from_bits(1 << 22);
    if (fp8e8m0fnu_is_nan(bits)) return fp32_from_bits(cubinet::FLOAT_INFINITY + 1);
    return fp32_from_bits(bits << 23);
}

}  // namespace detail

#define CUBINET_FLOAT8(Type, encode, decode, is_nan, is_infinite) \
    struct Type { \
        CUBINET_NARROW_MEMBERS(Type, uint8_t) \
        C10_HOST_DEVICE Type(float value) : x(encode(value)) {} \
        C10_HOST_DEVICE operator float() const { return decode(x); } \
        C10_HOST_DEVICE bool isnan() const { return is_nan; } \
        C10_HOST_DEVICE bool isinf() const { return is_infinite; } \
    };
CUBINET_FLOAT8(Float8_e4m3fn, detail::fp8e4m3fn_from_fp32_value, detail::fp8e4m3fn_to_fp32_value,
               (x & 0x7F) == 0x7F, false)
CUBINET_FLOAT8(Float8_e5m2, detail::fp8e5m2_from_fp32_value, detail::fp8e5m2_to_fp32_value,
               (x & 0x7F) > 0x7C, (x & 0x7F) == 0x7C)
CUBINET_FLOAT8(Float8_e4m3fnuz, (cubinet::to_float8_uz<3, 8>), (cubinet::from_float8_uz<3, 8>), x == 0x80, false)
CUBINET_FLOAT8(Float8_e5m2fnuz, (cubinet::to_float8_uz<2, 16>), (cubinet::from_float8_uz<2, 16>), x == 0x80, false)
CUBINET_FLOAT8(Float8_e8m0fnu, detail::fp8e8m0fnu_from_fp32_value, detail::fp8e8m0fnu_to_fp32_value,
               detail::fp8e8m0fnu_is_nan(x), false)
#undef CUBINET_FLOAT8

#define CUBINET_FLOAT8_ARITHMETIC(Type) \
    CUBINET_NARROW_ARITHMETIC(Type) \
    C10_HOST_DEVICE inline Type operator-(const Type& value) { return -float(value); }
CUBINET_FLOAT8_ARITHMETIC(Float8_e4m3fn)
CUBINET_FLOAT8_ARITHMETIC(Float8_e5m2)
CUBINET_FLOAT8_ARITHMETIC(Float8_e4m3fnuz)
CUBINET_FLOAT8_ARITHMETIC(Float8_e5m2fnuz)
#undef CUBINET_FLOAT8_ARITHMETIC

}  // namespace c10

namespace std {

template <>
class numeric_limits<c10::Float8_e4m3fn> : public cubinet::NarrowLimits<4, 0, 3, -5, -1, 8, 2> {
public:
    static constexpr bool has_denorm_loss = true;
    CUBINET_LIMIT(Float8_e4m3fn, min, 0x08)
    CUBINET_LIMIT(Float8_e4m3fn, lowest, 0xFE)
    CUBINET_LIMIT(Float8_e4m3fn, max, 0x7E)
    CUBINET_LIMIT(Float8_e4m3fn, epsilon, 0x20)
    CUBINET_LIMIT(Float8_e4m3fn, round_error, 0x30)
    CUBINET_LIMIT(Float8_e4m3fn, quiet_NaN, 0x7F)
    CUBINET_LIMIT(Float8_e4m3fn, denorm_min, 0x01)
};

template <>
class numeric_limits<c10::Float8_e5m2> : public cubinet::NarrowLimits<3, 0, 2, -13, -4, 16, 4> {
public:
    static constexpr bool has_denorm_loss = true, has_infinity = true;
    CUBINET_LIMIT(Float8_e5m2, min, 0x04)
    CUBINET_LIMIT(Float8_e5m2, lowest, 0xFB)
    CUBINET_LIMIT(Float8_e5m2, max, 0x7B)
    CUBINET_LIMIT(Float8_e5m2, epsilon, 0x34)
    CUBINET_LIMIT(Float8_e5m2, round_error, 0x38)
    CUBINET_LIMIT(Float8_e5m2, infinity, 0x7C)
    CUBINET_LIMIT(Float8_e5m2, quiet_NaN, 0x7F)
    CUBINET_LIMIT(Float8_e5m2, denorm_min, 0x01)
};

template <>
class numeric_limits<c10::Float8_e4m3fnuz> : public cubinet::NarrowLimits<4, 0, 3, -6, -1, 8, 2> {
public:
    static constexpr bool has_denorm_loss = true;
    CUBINET_LIMIT(Float8_e4m3fnuz, min, 0x08)
    CUBINET_LIMIT(Float8_e4m3fnuz, lowest, 0xFF)
    CUBINET_LIMIT(Float8_e4m3fnuz, max, 0x7F)
    CUBINET_LIMIT(Float8_e4m3fnuz, epsilon, 0x28)
    CUBINET_LIMIT(Float8_e4m3fnuz, round_error, 0x38)
    CUBINET_LIMIT(Float8_e4m3fnuz, infinity, 0x80)
    CUBINET_LIMIT(Float8_e4m3fnuz, quiet_NaN, 0x80)
    CUBINET_LIMIT(Float8_e4m3fnuz, denorm_min, 0x01)
};

template <>
class numeric_limits<c10::Float8_e5m2fnuz> : public cubinet::NarrowLimits<3, 0, 2, -14, -4, 16, 4> {
public:
    static constexpr bool has_denorm_loss = true;
    CUBINET_LIMIT(Float8_e5m2fnuz, min, 0x04)
    CUBINET_LIMIT(Float8_e5m2fnuz, lowest, 0xFF)
    CUBINET_LIMIT(Float8_e5m2fnuz, max, 0x7F)
    CUBINET_LIMIT(Float8_e5m2fnuz, epsilon, 0x34)
    CUBINET_LIMIT(Float8_e5m2fnuz, round_error, 0x38)
    CUBINET_LIMIT(Float8_e5m2fnuz, infinity, 0x80)
    CUBINET_LIMIT(Float8_e5m2fnuz, quiet_NaN, 0x80)
    CUBINET_LIMIT(Float8_e5m2fnuz, denorm_min, 0x01)
};

template <>
class numeric_limits<c10::Float8_e8m0fnu> : public cubinet::NarrowLimits<1, 0, 1, -126, -38, 128, 38> {
public:
    static constexpr bool is_signed = false, has_denorm = false;
    CUBINET_LIMIT(Float8_e8m0fnu, min, 0x00)
    CUBINET_LIMIT(Float8_e8m0fnu, lowest, 0x00)
    CUBINET_LIMIT(Float8_e8m0fnu, max, 0xFE)
    CUBINET_LIMIT(Float8_e8m0fnu, epsilon, 0x7F)
    CUBINET_LIMIT(Float8_e8m0fnu, round_error, 0x7E)
    CUBINET_LIMIT(Float8_e8m0fnu, quiet_NaN, 0xFF)
};

}  // namespace std
