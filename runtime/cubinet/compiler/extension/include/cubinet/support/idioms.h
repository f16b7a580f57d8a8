// Small helpers of c10 that need no tensor: scope guards, overload sets, unrolling and signed sizes.
#pragma once

#include <cubinet/support/macros.h>

#include <type_traits>
#include <utility>

namespace c10 {

// Calls a function when it dies, unless it was released.
template <class Function>
class scope_exit {
public:
    explicit scope_exit(Function function) : function_(std::move(function)) {}
    scope_exit(scope_exit&& other) noexcept
        : function_(std::move(other.function_)), is_due_(std::exchange(other.is_due_, false)) {}
    ~scope_exit() {
        if (is_due_) function_();
    }

    void release() { is_due_ = false; }

private:
    Function function_;
    bool is_due_ = true;
};

template <class Function>
scope_exit<Function> make_scope_exit(Function function) { return scope_exit<Function>(std::move(function)); }

namespace detail {
template <class... Functions>
struct Overloads : Functions... {
    using Functions::operator()...;
};
}  // namespace detail

template <class... Functions>
detail::Overloads<Functions...> overloaded(Functions... functions) { return {std::move(functions)...}; }

// Calls a function with each number below `Count`, as a constant.
template <int Count>
struct ForcedUnroll {
    template <class Function, class... Arguments>
    C10_ALWAYS_INLINE void operator()(const Function& function, Arguments... arguments) const {
        if constexpr (Count > 1) ForcedUnroll<Count - 1>()(function, arguments...);
        function(std::integral_constant<int, Count - 1>(), arguments...);
    }
};

template <class Container>
constexpr auto ssize(const Container& items) -> decltype(static_cast<std::ptrdiff_t>(items.size())) {
    return static_cast<std::ptrdiff_t>(items.size());
}
template <class T, std::ptrdiff_t Count>
constexpr std::ptrdiff_t ssize(const T (&)[Count]) noexcept { return Count; }

}  // namespace c10
