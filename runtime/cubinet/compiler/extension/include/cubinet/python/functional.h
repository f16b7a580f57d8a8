// Conversions of `std::function` and `std::reference_wrapper`.
#pragma once

#include <cubinet/python/function.h>

#include <functional>

namespace pybind11::detail {

template <class Result, class... Parameters>
class type_caster<std::function<Result(Parameters...)>> {
    using Function = std::function<Result(Parameters...)>;
    PYBIND11_TYPE_CASTER(Function, const_name("Callable[[") + concat(make_caster<Parameters>::name...) +
                                       const_name("], ") + type_caster<result_t<Result>>::name + const_name("]"));

    bool load(handle source, bool convert) {
        if (source.is_none()) return convert;
        if (!function::check_(source)) return false;
        value = [target = reinterpret_borrow<object>(source)](Parameters... arguments) -> Result {
            gil_scoped_acquire acquired;
            return pybind11::cast<Result>(target(std::forward<Parameters>(arguments)...));
        };
        return true;
    }
    static handle cast(const Function& source, return_value_policy policy, handle) {
        return source ? detail::bind(source, policy).release() : none().release();
    }
};

template <class T>
class type_caster<std::reference_wrapper<T>> {
public:
    static constexpr auto name = make_caster<T>::name;

    bool load(handle source, bool convert) { return load_as<T&>(caster_, source, convert); }
    template <class Parameter>
    std::reference_wrapper<T> get() {
        return caster_.template get<T&>();
    }
    static handle cast(std::reference_wrapper<T> source, return_value_policy policy, handle parent) {
        if (policy == return_value_policy::automatic || policy == return_value_policy::take_ownership)
            policy = return_value_policy::automatic_reference;
        return cast_value(&source.get(), policy, parent);
    }

private:
    make_caster<T> caster_;
};

}  // namespace pybind11::detail
