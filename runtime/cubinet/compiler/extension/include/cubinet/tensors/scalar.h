// c10::Scalar: a number of any type, as operators take it.
#pragma once

#include <c10/core/ScalarType.h>
#include <cubinet/tensors/device.h>
#include <cubinet/tensors/sym_int.h>

#include <type_traits>

namespace c10 {

class Scalar {
    // For one of PyTorch's own classes of number.
    template <class T>
    using IfNumberClass = std::enable_if_t<std::is_class_v<T>, decltype(CppTypeToScalarType<T>::value)>;

    template <class T>
    static constexpr bool is_builtin = std::is_arithmetic_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>);

public:
    Scalar() : Scalar(0) {}
    Scalar(SymInt number) : Scalar(number.expect_int()) {}

    template <class T, std::enable_if_t<is_builtin<T>, int> = 0>
    Scalar(T number) {
        if constexpr (std::is_same_v<T, bool>) {
            value_ = cubinet::value::boolean(number);
        } else if constexpr (std::is_floating_point_v<T>) {
            value_ = cubinet::value::real(static_cast<double>(number));
        } else {
            value_ = cubinet::value::integer(static_cast<int64_t>(number));
            if (std::is_unsigned_v<T> && value_.integer < 0) value_.kind = CUBINET_UNSIGNED;
        }
    }

    template <class T, class = IfNumberClass<T>>
    Scalar(const T& number) : value_(describe(number, 0)) {}

    // Throws unless the value is a number.
    static Scalar from(const cubinet::Value& value);
    cubinet::Value value() const { return value_; }

    bool isFloatingPoint() const { return value_.kind == CUBINET_FLOAT; }
    bool isComplex() const { return value_.kind == CUBINET_COMPLEX; }
    bool isBoolean() const { return value_.kind == CUBINET_BOOL; }
    bool isUnsigned() const { return value_.kind == CUBINET_UNSIGNED || (isIntegral() && value_.integer >= 0); }
    bool isIntegral(bool include_bool = false) const {
        return value_.kind == CUBINET_INT || value_.kind == CUBINET_UNSIGNED || (include_bool && isBoolean());
    }
    bool isSymbolic() const { return false; }
    bool isSymInt() const { return false; }
    bool isSymFloat() const { return false; }
    bool isSymBool() const { return false; }
    ScalarType type() const;
    const void* data_ptr() const { return &value_.integer; }

    // Each throws if the number is beyond the range of the type.
    void check_fits(ScalarType wanted) const;
    template <class T>
    T to() const {
        constexpr ScalarType wanted = CppTypeToScalarType<T>::value;
        check_fits(wanted);
        if constexpr (std::is_same_v<T, bool>) {
            return real() != 0 || imaginary() != 0;
        } else if constexpr (std::is_integral_v<T>) {
            if (isIntegral(true)) return static_cast<T>(value_.integer);
            return real() < 0 ? static_cast<T>(static_cast<int64_t>(real())) : static_cast<T>(real());
        } else if constexpr (std::is_floating_point_v<T>) {
            return value_.kind == CUBINET_INT ? static_cast<T>(value_.integer) : static_cast<T>(real());
        } else {
            return build<T>(0);
        }
    }

    // Each is a template, so that a source pays only for the types that it uses.
#define CUBINET_CONVERSION(Name, Type) \
    template <class T = Type> \
    T to##Name() const { \
        return to<T>(); \
    }
    CUBINET_CONVERSION(Bool, bool)
    CUBINET_CONVERSION(Byte, uint8_t)
    CUBINET_CONVERSION(Char, int8_t)
    CUBINET_CONVERSION(Short, int16_t)
    CUBINET_CONVERSION(Int, int)
    CUBINET_CONVERSION(Long, int64_t)
    CUBINET_CONVERSION(UInt16, uint16_t)
    CUBINET_CONVERSION(UInt32, uint32_t)
    CUBINET_CONVERSION(UInt64, uint64_t)
    CUBINET_CONVERSION(Half, c10::Half)
    CUBINET_CONVERSION(BFloat16, c10::BFloat16)
    CUBINET_CONVERSION(Float, float)
    CUBINET_CONVERSION(Double, double)
    CUBINET_CONVERSION(Float8_e5m2, c10::Float8_e5m2)
    CUBINET_CONVERSION(Float8_e4m3fn, c10::Float8_e4m3fn)
    CUBINET_CONVERSION(Float8_e5m2fnuz, c10::Float8_e5m2fnuz)
    CUBINET_CONVERSION(Float8_e4m3fnuz, c10::Float8_e4m3fnuz)
    CUBINET_CONVERSION(Float8_e8m0fnu, c10::Float8_e8m0fnu)
    CUBINET_CONVERSION(ComplexHalf, c10::complex<c10::Half>)
    CUBINET_CONVERSION(ComplexFloat, c10::complex<float>)
    CUBINET_CONVERSION(ComplexDouble, c10::complex<double>)
#undef CUBINET_CONVERSION
    SymInt toSymInt() const { return toLong(); }
    SymFloat toSymFloat() const { return toDouble(); }
    SymBool toSymBool() const { return toBool(); }

    Scalar operator-() const;
    Scalar conj() const;
    Scalar log() const;
    bool equal(const Scalar& other) const;

private:
    // Of each pair, the first is for complex numbers.
    template <class T>
    static auto describe(const T& number, int) -> decltype(number.imag(), cubinet::Value()) {
        return cubinet::value::complex(static_cast<double>(number.real()), static_cast<double>(number.imag()));
    }
    template <class T>
    static cubinet::Value describe(const T& number, long) {
        return cubinet::value::real(static_cast<float>(number));
    }
    template <class T, class Part = decltype(std::declval<T>().imag())>
    T build(int) const {
        return T(static_cast<Part>(real()), static_cast<Part>(imaginary()));
    }
    template <class T>
    T build(long) const {
        return T(static_cast<float>(real()));
    }

    double real() const;
    double imaginary() const { return isComplex() ? value_.imaginary : 0; }

    cubinet::Value value_;
};

std::ostream& operator<<(std::ostream& out, const Scalar& scalar);
std::string toString(const Scalar& scalar);

}  // namespace c10
