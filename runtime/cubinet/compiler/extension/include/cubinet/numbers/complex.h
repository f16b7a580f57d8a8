// c10::complex and its arithmetic. Its other functions, which need costly headers, are in complex_math.h.
#pragma once

#include <cubinet/numbers/half.h>

namespace c10 {

template <class T> struct complex;

template <class T> struct is_complex : std::false_type {};
template <class T> struct is_complex<complex<T>> : std::true_type {};
template <class T> struct scalar_value_type { using type = T; };
template <class T> struct scalar_value_type<complex<T>> { using type = T; };

namespace detail {

// Admits std::complex and thrust::complex by their members, so that neither's header is needed.
template <class Other>
using IfOtherComplex = std::enable_if_t<
    !std::is_base_of_v<complex<typename Other::value_type>, Other>, decltype(std::declval<const Other&>().imag())>;

// A complex number converts by itself to a wider one, and to or from one with narrow parts.
template <class From, class To>
constexpr bool converts_implicitly = !(std::is_same_v<From, double> && std::is_same_v<To, float>);

template <class T>
using AtLeastFloat = std::conditional_t<is_reduced_floating_point_v<T>, float, T>;

}  // namespace detail

template <class T>
struct alignas(2 * sizeof(T)) complex {
    using value_type = T;

    T real_ = T();
    T imag_ = T();

    constexpr complex() = default;
    C10_HOST_DEVICE constexpr complex(const T& real, const T& imaginary = T()) : real_(real), imag_(imaginary) {}
    template <class U, std::enable_if_t<detail::converts_implicitly<U, T>, int> = 0>
    C10_HOST_DEVICE constexpr complex(const complex<U>& other) : real_(other.real()), imag_(other.imag()) {}
    template <class U, std::enable_if_t<!detail::converts_implicitly<U, T>, int> = 0>
    C10_HOST_DEVICE constexpr explicit complex(const complex<U>& other) : real_(other.real()), imag_(other.imag()) {}
    template <class Other, class = detail::IfOtherComplex<Other>>
    constexpr explicit complex(const Other& other) : real_(other.real()), imag_(other.imag()) {}
    template <class Other, class = detail::IfOtherComplex<Other>>
    constexpr explicit operator Other() const { return Other(real_, imag_); }
    C10_HOST_DEVICE constexpr explicit operator bool() const { return real_ || imag_; }

    C10_HOST_DEVICE constexpr T real() const { return real_; }
    C10_HOST_DEVICE constexpr T imag() const { return imag_; }
    C10_HOST_DEVICE constexpr void real(T value) { real_ = value; }
    C10_HOST_DEVICE constexpr void imag(T value) { imag_ = value; }

    C10_HOST_DEVICE constexpr complex& operator=(T real) { return set(real, T()); }
    C10_HOST_DEVICE constexpr complex& operator+=(T real) {
        real_ += real;
        return *this;
    }
    C10_HOST_DEVICE constexpr complex& operator-=(T real) {
        real_ -= real;
        return *this;
    }
    C10_HOST_DEVICE constexpr complex& operator*=(T real) { return set(real_ * real, imag_ * real); }
    C10_HOST_DEVICE constexpr complex& operator/=(T real) { return set(real_ / real, imag_ / real); }

    template <class Other, class = detail::IfOtherComplex<Other>>
    constexpr complex& operator=(const Other& other) { return set(other.real(), other.imag()); }
    template <class U>
    C10_HOST_DEVICE constexpr complex& operator=(const complex<U>& z) { return set(z.real(), z.imag()); }
    template <class U>
    C10_HOST_DEVICE constexpr complex& operator+=(const complex<U>& z) {
        real_ += z.real();
        imag_ += z.imag();
        return *this;
    }
    template <class U>
    C10_HOST_DEVICE constexpr complex& operator-=(const complex<U>& z) {
        real_ -= z.real();
        imag_ -= z.imag();
        return *this;
    }
    template <class U>
    C10_HOST_DEVICE constexpr complex& operator*=(const complex<U>& z) {
        detail::AtLeastFloat<T> a = real_, b = imag_;
        detail::AtLeastFloat<U> c = z.real(), d = z.imag();
        real_ = a * c - b * d;
        imag_ = a * d + b * c;
        return *this;
    }
    // Smith's method, which divides through by the divisor's larger part, so that no square overflows.
    template <class U>
    C10_HOST_DEVICE constexpr complex& operator/=(const complex<U>& z) {
        T a = real_, b = imag_;
        U c = z.real(), d = z.imag();
        auto size_of_c = std::abs(c), size_of_d = std::abs(d);
        if (size_of_c >= size_of_d) {
            if (size_of_c == U(0) && size_of_d == U(0)) return set(a / size_of_c, b / size_of_d);
            auto ratio = d / c;
            auto scale = U(1) / (c + d * ratio);
            return set((a + b * ratio) * scale, (b - a * ratio) * scale);
        }
        auto ratio = c / d;
        auto scale = U(1) / (d + c * ratio);
        return set((a * ratio + b) * scale, (b * ratio - a) * scale);
    }

private:
    C10_HOST_DEVICE constexpr complex& set(T real, T imaginary) {
        real_ = real;
        imag_ = imaginary;
        return *this;
    }
};

#define CUBINET_FOR_COMPLEX template <class T> C10_HOST_DEVICE constexpr
#define CUBINET_WITH_INTEGER \
    template <class T, class I, std::enable_if_t<std::is_floating_point_v<T> && std::is_integral_v<I>, int> = 0> \
    C10_HOST_DEVICE constexpr
#define CUBINET_COMPLEX_OPERATOR(op) \
    CUBINET_FOR_COMPLEX complex<T> operator op(const complex<T>& a, const complex<T>& b) { \
        return complex<T>(a) op##= b; \
    } \
    CUBINET_FOR_COMPLEX complex<T> operator op(const complex<T>& a, const T& b) { return complex<T>(a) op##= b; } \
    CUBINET_WITH_INTEGER complex<T> operator op(const complex<T>& a, const I& b) { return a op T(b); } \
    CUBINET_WITH_INTEGER complex<T> operator op(const I& a, const complex<T>& b) { return T(a) op b; }

CUBINET_FOR_COMPLEX complex<T> operator+(const complex<T>& z) { return z; }
CUBINET_FOR_COMPLEX complex<T> operator-(const complex<T>& z) { return {-z.real(), -z.imag()}; }
CUBINET_FOR_COMPLEX complex<T> operator+(const T& a, const complex<T>& b) { return {a + b.real(), b.imag()}; }
CUBINET_FOR_COMPLEX complex<T> operator-(const T& a, const complex<T>& b) { return -b += a; }
CUBINET_FOR_COMPLEX complex<T> operator*(const T& a, const complex<T>& b) { return complex<T>(b) *= a; }
CUBINET_FOR_COMPLEX complex<T> operator/(const T& a, const complex<T>& b) { return complex<T>(a) /= b; }
CUBINET_COMPLEX_OPERATOR(+)
CUBINET_COMPLEX_OPERATOR(-)
CUBINET_COMPLEX_OPERATOR(*)
CUBINET_COMPLEX_OPERATOR(/)

CUBINET_FOR_COMPLEX bool operator==(const complex<T>& a, const complex<T>& b) {
    return a.real() == b.real() && a.imag() == b.imag();
}
CUBINET_FOR_COMPLEX bool operator==(const complex<T>& a, const T& b) { return a == complex<T>(b); }
CUBINET_FOR_COMPLEX bool operator==(const T& a, const complex<T>& b) { return complex<T>(a) == b; }
CUBINET_FOR_COMPLEX bool operator!=(const complex<T>& a, const complex<T>& b) { return !(a == b); }
CUBINET_FOR_COMPLEX bool operator!=(const complex<T>& a, const T& b) { return !(a == b); }
CUBINET_FOR_COMPLEX bool operator!=(const T& a, const complex<T>& b) { return !(a == b); }

template <class T>
std::ostream& operator<<(std::ostream& stream, const complex<T>& z) {
    return stream << '(' << z.real() << ',' << z.imag() << ')';
}

namespace complex_literals {

constexpr complex<float> operator""_if(long double imaginary) { return {0, float(imaginary)}; }
constexpr complex<float> operator""_if(unsigned long long imaginary) { return {0, float(imaginary)}; }
constexpr complex<double> operator""_id(long double imaginary) { return {0, double(imaginary)}; }
constexpr complex<double> operator""_id(unsigned long long imaginary) { return {0, double(imaginary)}; }

}  // namespace complex_literals
}  // namespace c10

namespace std {

template <class T> class numeric_limits<c10::complex<T>> : public numeric_limits<T> {};

CUBINET_FOR_COMPLEX T real(const c10::complex<T>& z) { return z.real(); }
CUBINET_FOR_COMPLEX T imag(const c10::complex<T>& z) { return z.imag(); }
CUBINET_FOR_COMPLEX T norm(const c10::complex<T>& z) { return z.real() * z.real() + z.imag() * z.imag(); }
CUBINET_FOR_COMPLEX c10::complex<T> conj(const c10::complex<T>& z) { return {z.real(), -z.imag()}; }
template <class T> C10_HOST_DEVICE T arg(const c10::complex<T>& z) { return atan2(z.imag(), z.real()); }
template <class T> C10_HOST_DEVICE bool isnan(const c10::complex<T>& z) { return isnan(z.real()) || isnan(z.imag()); }

}  // namespace std

#undef CUBINET_FOR_COMPLEX
#undef CUBINET_WITH_INTEGER
#undef CUBINET_COMPLEX_OPERATOR
