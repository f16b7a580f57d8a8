// c10::Half and c10::BFloat16.
#pragma once

#include <cubinet/numbers/narrow.h>

#include <cmath>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace c10 {
namespace detail {

C10_HOST_DEVICE inline float fp16_ieee_to_fp32_value(uint16_t half) {
    uint32_t at_top = uint32_t(half) << 16;
    uint32_t sign = at_top & cubinet::FLOAT_SIGN;
    uint32_t unsigned_part = at_top + at_top;
    // The exponent is first made too large, so that the greatest becomes float's greatest, which scaling leaves alone.
    float normal = fp32_from_bits((unsigned_part >> 4) + (224u << 23)) * 0x1p-112f;
    // The last bit of 0.5 is worth the least half.
    float subnormal = fp32_from_bits((unsigned_part >> 17) | (126u << 23)) - 0.5f;
    bool has_no_exponent = unsigned_part < (1u << 27);
    return fp32_from_bits(sign | (has_no_exponent ? fp32_to_bits(subnormal) : fp32_to_bits(normal)));
}

C10_HOST_DEVICE inline uint16_t fp16_ieee_from_fp32_value(float value) {
    using namespace cubinet;
    uint32_t sign = (fp32_to_bits(value) & FLOAT_SIGN) >> 16;
    uint32_t magnitude = fp32_to_bits(value) & ~FLOAT_SIGN;
    if (magnitude > FLOAT_INFINITY) return sign | 0x7E00;
    if (magnitude >= fp32_to_bits(65536.0f)) return sign | 0x7C00;
    if (magnitude < LEAST_NORMAL<15>) return sign | round_to_subnormal<10, 15>(magnitude);
    return sign | round_to_normal<10, 15>(magnitude);
}

// The same for bfloat16, which is the top half of a float.
C10_HOST_DEVICE inline float f32_from_bits(uint16_t bits) { return bit_cast<float>(uint32_t(bits) << 16); }
C10_HOST_DEVICE inline uint16_t bits_from_f32(float value) { return bit_cast<uint32_t>(value) >> 16; }
C10_HOST_DEVICE inline uint16_t round_to_nearest_even(float value) {
    if (std::isnan(value)) return 0x7FC0;
    return cubinet::round_to_normal<7, 127>(bit_cast<uint32_t>(value));
}

}  // namespace detail

struct alignas(2) Half {
    CUBINET_NARROW_MEMBERS(Half, uint16_t)
#ifdef __CUDA_ARCH__
    C10_HOST_DEVICE Half(float value) : x(__half_as_short(__float2half(value))) {}
    C10_HOST_DEVICE operator float() const { return __half2float(*reinterpret_cast<const __half*>(&x)); }
#else
    C10_HOST_DEVICE Half(float value) : x(detail::fp16_ieee_from_fp32_value(value)) {}
    C10_HOST_DEVICE operator float() const { return detail::fp16_ieee_to_fp32_value(x); }
#endif
#ifdef __CUDACC__
    C10_HOST_DEVICE Half(const __half& value) : x(__half_raw(value).x) {}
    C10_HOST_DEVICE operator __half() const { return __half_raw{x}; }
#endif
};

struct alignas(2) BFloat16 {
    CUBINET_NARROW_MEMBERS(BFloat16, uint16_t)
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    C10_HOST_DEVICE BFloat16(float value) : x(__bfloat16_as_ushort(__float2bfloat16(value))) {}
#else
    C10_HOST_DEVICE BFloat16(float value) : x(detail::round_to_nearest_even(value)) {}
#endif
#ifdef __CUDA_ARCH__
    C10_HOST_DEVICE operator float() const { return __bfloat162float(*reinterpret_cast<const __nv_bfloat16*>(&x)); }
#else
    C10_HOST_DEVICE operator float() const { return detail::f32_from_bits(x); }
#endif
#ifdef __CUDACC__
    C10_HOST_DEVICE BFloat16(const __nv_bfloat16& value) : x(__nv_bfloat16_raw(value).x) {}
    C10_HOST_DEVICE explicit operator __nv_bfloat16() const { return __nv_bfloat16_raw{x}; }
#endif
};

CUBINET_NARROW_ARITHMETIC(Half)
CUBINET_NARROW_ARITHMETIC(BFloat16)

C10_HOST_DEVICE inline Half operator-(const Half& value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 530
    return __hneg(value);
#else
    return -float(value);
#endif
}
C10_HOST_DEVICE inline BFloat16 operator-(const BFloat16& value) { return -float(value); }

// PyTorch has these for BFloat16 alone, and only for operands that are not const. The bitwise ones assign.
C10_HOST_DEVICE inline bool operator<(BFloat16& a, BFloat16& b) { return float(a) < float(b); }
C10_HOST_DEVICE inline bool operator>(BFloat16& a, BFloat16& b) { return float(a) > float(b); }
#define CUBINET_BITWISE(op) \
    C10_HOST_DEVICE inline BFloat16& operator op(BFloat16& a, const BFloat16& b) { \
        a.x = a.x op b.x; \
        return a; \
    }
CUBINET_BITWISE(|)
CUBINET_BITWISE(&)
CUBINET_BITWISE(^)
#undef CUBINET_BITWISE

#ifdef __CUDACC__
__device__ inline Half __ldg(const Half* address) { return ::__ldg(reinterpret_cast<const __half*>(address)); }
__device__ inline BFloat16 __ldg(const BFloat16* address) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    return ::__ldg(reinterpret_cast<const __nv_bfloat16*>(address));
#else
    return *address;
#endif
}
#endif

template <class T>
constexpr bool is_reduced_floating_point_v = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;
template <class T>
struct is_reduced_floating_point : std::bool_constant<is_reduced_floating_point_v<T>> {};

}  // namespace c10

namespace std {

template <>
class numeric_limits<c10::Half> : public cubinet::NarrowLimits<11, 3, 5, -13, -4, 16, 4> {
public:
    static constexpr bool has_infinity = true, has_signaling_NaN = true, is_iec559 = true;
    CUBINET_LIMIT(Half, min, 0x0400)
    CUBINET_LIMIT(Half, lowest, 0xFBFF)
    CUBINET_LIMIT(Half, max, 0x7BFF)
    CUBINET_LIMIT(Half, epsilon, 0x1400)
    CUBINET_LIMIT(Half, round_error, 0x3800)
    CUBINET_LIMIT(Half, infinity, 0x7C00)
    CUBINET_LIMIT(Half, quiet_NaN, 0x7E00)
    CUBINET_LIMIT(Half, signaling_NaN, 0x7D00)
    CUBINET_LIMIT(Half, denorm_min, 0x0001)
};

template <>
class numeric_limits<c10::BFloat16> : public cubinet::NarrowLimits<8, 2, 4, -125, -37, 128, 38> {
public:
    static constexpr bool has_infinity = true, has_signaling_NaN = true;
    CUBINET_LIMIT(BFloat16, min, 0x0080)
    CUBINET_LIMIT(BFloat16, lowest, 0xFF7F)
    CUBINET_LIMIT(BFloat16, max, 0x7F7F)
    CUBINET_LIMIT(BFloat16, epsilon, 0x3C00)
    CUBINET_LIMIT(BFloat16, round_error, 0x3F00)
    CUBINET_LIMIT(BFloat16, infinity, 0x7F80)
    CUBINET_LIMIT(BFloat16, quiet_NaN, 0x7FC0)
    CUBINET_LIMIT(BFloat16, signaling_NaN, 0x7F80)
    CUBINET_LIMIT(BFloat16, denorm_min, 0x0001)
};

}  // namespace std
