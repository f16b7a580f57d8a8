// Binds a class's operators by example, as in `.def(py::self + py::self)`.
#pragma once

#include <cubinet/python/classes.h>

#include <functional>

namespace pybind11 {
namespace detail {

struct self_t {};

template <class Operand, class T>
using operand_t = std::conditional_t<std::is_same_v<Operand, self_t>, T, Operand>;

// `Other` is the operand that is not `self`, or `void` if there is none. `Apply` takes `self` first.
template <class Other, bool ChangesSelf, class Apply>
struct bound_operator : definition {
    template <class Class, class... Extras>
    void execute(Class& bound, const Extras&... extras) const {
        using T = typename Class::type;
        using Self = std::conditional_t<ChangesSelf, T, const T>;
        if constexpr (std::is_void_v<Other>) {
            bound.def(method, [run = apply](Self& self) { return run(self); }, is_operator(), extras...);
        } else {
            auto call = [run = apply](Self& self, const operand_t<Other, T>& other) -> decltype(auto) {
                return run(self, other);
            };
            bound.def(method, call, is_operator(), extras...);
        }
    }
    const char* method;
    Apply apply;
};

template <class Other, bool ChangesSelf = false, class Apply>
bound_operator<Other, ChangesSelf, Apply> operator_named(const char* method, Apply apply) {
    return {{}, method, apply};
}

#define CUBINET_UNARY(function, method, expression) \
    inline auto function(self_t) { \
        return operator_named<void>(method, [](const auto& self) { return expression; }); \
    }
#define CUBINET_BINARY(symbol, method, reflected) \
    template <class Other> \
    auto operator symbol(self_t, const Other&) { \
        return operator_named<Other>(method, [](const auto& self, const auto& other) { return self symbol other; }); \
    } \
    template <class Other, std::enable_if_t<!std::is_same_v<Other, self_t>, int> = 0> \
    auto operator symbol(const Other&, self_t) { \
        return operator_named<Other>(reflected, [](const auto& self, const auto& other) { return other symbol self; }); \
    }
#define CUBINET_ARITHMETIC(symbol, in_place, word) \
    CUBINET_BINARY(symbol, "__" word "__", "__r" word "__") \
    template <class Other> \
    auto operator in_place(self_t, const Other&) { \
        auto apply = [](auto& self, const auto& other) -> decltype(auto) { return self in_place other; }; \
        return operator_named<Other, true>("__i" word "__", apply); \
    }

CUBINET_UNARY(operator-, "__neg__", -self)
CUBINET_UNARY(operator+, "__pos__", +self)
CUBINET_UNARY(operator~, "__invert__", ~self)
CUBINET_UNARY(operator!, "__bool__", !!self)
CUBINET_UNARY(abs, "__abs__", abs(self))
CUBINET_UNARY(hash, "__hash__", std::hash<std::decay_t<decltype(self)>>()(self))
CUBINET_BINARY(==, "__eq__", "__eq__")
CUBINET_BINARY(!=, "__ne__", "__ne__")
CUBINET_BINARY(<, "__lt__", "__gt__")
CUBINET_BINARY(<=, "__le__", "__ge__")
CUBINET_BINARY(>, "__gt__", "__lt__")
CUBINET_BINARY(>=, "__ge__", "__le__")
CUBINET_ARITHMETIC(+, +=, "add")
CUBINET_ARITHMETIC(-, -=, "sub")
CUBINET_ARITHMETIC(*, *=, "mul")
CUBINET_ARITHMETIC(/, /=, "truediv")
CUBINET_ARITHMETIC(%, %=, "mod")
CUBINET_ARITHMETIC(<<, <<=, "lshift")
CUBINET_ARITHMETIC(>>, >>=, "rshift")
CUBINET_ARITHMETIC(&, &=, "and")
CUBINET_ARITHMETIC(|, |=, "or")
CUBINET_ARITHMETIC(^, ^=, "xor")

#undef CUBINET_UNARY
#undef CUBINET_BINARY
#undef CUBINET_ARITHMETIC

}  // namespace detail

inline constexpr detail::self_t self = {};
using detail::hash;

}  // namespace pybind11
