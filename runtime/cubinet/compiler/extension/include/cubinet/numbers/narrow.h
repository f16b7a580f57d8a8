// What the floating types that are narrower than float have in common.
#pragma once

#include <cubinet/support/macros.h>

#include <cstring>
#include <limits>
#include <ostream>
#include <type_traits>

namespace c10 {

template <class To, class From>
C10_HOST_DEVICE std::enable_if_t<sizeof(To) == sizeof(From), To> bit_cast(const From& from) noexcept {
    To to;
    memcpy(static_cast<void*>(&to), &from, sizeof(To));
    return to;
}

namespace detail {

#ifdef __CUDA_ARCH__
__device__ inline float fp32_from_bits(uint32_t bits) { return __uint_as_float(bits); }
__device__ inline uint32_t fp32_to_bits(float value) { return __float_as_uint(value); }
#else
C10_HOST_DEVICE inline float fp32_from_bits(uint32_t bits) { return bit_cast<float>(bits); }
C10_HOST_DEVICE inline uint32_t fp32_to_bits(float value) { return bit_cast<uint32_t>(value); }
#endif

}  // namespace detail
}  // namespace c10

namespace cubinet {

constexpr uint32_t FLOAT_SIGN = 0x80000000;
constexpr uint32_t FLOAT_INFINITY = 0x7F800000;

// These two round the bits of a positive float to the nearest value, or the even one, of a narrower format.
template <int Fraction, int Bias>
C10_HOST_DEVICE inline uint32_t round_to_subnormal(uint32_t magnitude) {
    // The last bit of this float is worth the format's least value, so adding it does the rounding.
    constexpr uint32_t anchor = uint32_t(127 - Bias + 24 - Fraction) << 23;
    using namespace c10::detail;
    return fp32_to_bits(fp32_from_bits(magnitude) + fp32_from_bits(anchor)) - anchor;
}

template <int Fraction, int Bias>
C10_HOST_DEVICE inline uint32_t round_to_normal(uint32_t magnitude) {
    constexpr int dropped = 23 - Fraction;
    // A format of one byte has no use for the bits above those that become its own, so it may leave the sign in.
    constexpr uint32_t kept = Fraction <= 3 ? (1u << (dropped + 8)) - 1 : ~0u;
    constexpr uint32_t new_bias = (uint32_t(Bias - 127) << 23) & kept;
    constexpr uint32_t under_half = (1u << (dropped - 1)) - 1;
    uint32_t is_odd = (magnitude >> dropped) & 1;
    return (magnitude + (new_bias + under_half) + is_odd) >> dropped;
}

// The bits of the float that equals a format's least normal value.
template <int Bias>
constexpr uint32_t LEAST_NORMAL = uint32_t(128 - Bias) << 23;

// The members of std::numeric_limits that most of the formats agree on.
template <int Digits, int Digits10, int MaxDigits10, int MinExponent, int MinExponent10, int MaxExponent,
          int MaxExponent10>
struct NarrowLimits {
    static constexpr bool is_specialized = true, is_signed = true, is_bounded = true, has_quiet_NaN = true;
    static constexpr bool is_integer = false, is_exact = false, is_modulo = false, is_iec559 = false;
    static constexpr bool has_infinity = false, has_signaling_NaN = false, has_denorm_loss = false;
    static constexpr bool traps = false, tinyness_before = false;
    static constexpr auto has_denorm = std::denorm_present;
    static constexpr auto round_style = std::round_to_nearest;
    static constexpr int radix = 2, digits = Digits, digits10 = Digits10, max_digits10 = MaxDigits10;
    static constexpr int min_exponent = MinExponent, min_exponent10 = MinExponent10;
    static constexpr int max_exponent = MaxExponent, max_exponent10 = MaxExponent10;
};

}  // namespace cubinet

#define CUBINET_LIMIT(Type, name, bits) \
    static constexpr c10::Type name() { return c10::Type(bits, c10::Type::from_bits()); }

#define CUBINET_NARROW_MEMBERS(Type, Bits) \
    Bits x; \
    struct from_bits_t {}; \
    C10_HOST_DEVICE static constexpr from_bits_t from_bits() { return {}; } \
    Type() = default; \
    C10_HOST_DEVICE constexpr Type(Bits bits, from_bits_t) : x(bits) {} \
    friend std::ostream& operator<<(std::ostream& stream, const Type& value) { return stream << float(value); }

// Each operation is done in float. The result is narrow again, unless the other operand was a float or a double.
// These are not templates, so that overloads resolve as they do with PyTorch's headers.
#define CUBINET_NARROW_OPERATOR(Type, op) \
    C10_HOST_DEVICE inline Type operator op(const Type& a, const Type& b) { return float(a) op float(b); } \
    C10_HOST_DEVICE inline float operator op(Type a, float b) { return float(a) op b; } \
    C10_HOST_DEVICE inline float operator op(float a, Type b) { return a op float(b); } \
    C10_HOST_DEVICE inline double operator op(Type a, double b) { return double(a) op b; } \
    C10_HOST_DEVICE inline double operator op(double a, Type b) { return a op double(b); } \
    C10_HOST_DEVICE inline Type operator op(Type a, int b) { return a op Type(b); } \
    C10_HOST_DEVICE inline Type operator op(int a, Type b) { return Type(a) op b; } \
    C10_HOST_DEVICE inline Type operator op(Type a, int64_t b) { return a op Type(b); } \
    C10_HOST_DEVICE inline Type operator op(int64_t a, Type b) { return Type(a) op b; } \
    C10_HOST_DEVICE inline Type& operator op##=(Type& a, const Type& b) { return a = a op b; } \
    C10_HOST_DEVICE inline float& operator op##=(float& a, const Type& b) { return a op##= float(b); }

#define CUBINET_NARROW_ARITHMETIC(Type) \
    CUBINET_NARROW_OPERATOR(Type, +) \
    CUBINET_NARROW_OPERATOR(Type, -) \
    CUBINET_NARROW_OPERATOR(Type, *) \
    CUBINET_NARROW_OPERATOR(Type, /)
