// PYBIND11_MODULE.
#pragma once

#include <cubinet/tensor.h>

#include <type_traits>
#include <utility>

namespace pybind11 {
namespace detail {

template <class T>
T from_python(cubinet_object* object) {
    if constexpr (std::is_same_v<T, at::Tensor>) {
        at::Tensor tensor(cubinet::TensorHandle::from(object));
        if (tensor.defined()) return tensor;
    } else {
        cubinet::Value value;
        cubinet::checked(cubinet::api->read(object, &value));
        if (value.kind == CUBINET_INT || value.kind == CUBINET_BOOL) return static_cast<T>(value.integer);
        if (value.kind == CUBINET_FLOAT && std::is_floating_point_v<T>) return static_cast<T>(value.real);
    }
    throw c10::TypeError("incompatible function arguments");
}

template <class T>
cubinet::Value describe(const T& result) {
    if constexpr (std::is_same_v<T, at::Tensor>) return result.handle().value();
    else if constexpr (std::is_same_v<T, bool>) return cubinet::value::boolean(result);
    else if constexpr (std::is_integral_v<T>) return cubinet::value::integer(result);
    else return cubinet::value::real(result);
}

template <class Result, class... Parameters, size_t... At>
cubinet_object* invoke(Result (*function)(Parameters...), [[maybe_unused]] cubinet_object* const* objects,
                       std::index_sequence<At...>) {
    if constexpr (std::is_void_v<Result>) {
        function(from_python<std::decay_t<Parameters>>(objects[At])...);
        return nullptr;
    } else {
        return cubinet::Object(describe(function(from_python<std::decay_t<Parameters>>(objects[At])...))).release();
    }
}

}  // namespace detail

class module_ {
public:
    explicit module_(const cubinet::Object& module) : module_object_(module) {}

    template <class Result, class... Parameters>
    module_& def(const char* name, Result (*function)(Parameters...), const char* doc = nullptr) {
        cubinet_callback call = [](void* data, const cubinet_arguments* given) {
            if (given->count != sizeof...(Parameters) || given->keywords)
                throw c10::TypeError("incompatible function arguments");
            auto target = reinterpret_cast<Result (*)(Parameters...)>(data);
            return detail::invoke(target, given->objects, std::index_sequence_for<Parameters...>());
        };
        cubinet_function wanted = {name, nullptr, doc, call, nullptr, reinterpret_cast<void*>(function),
                                   CUBINET_EXCLUSIVE};
        auto made = cubinet::Object::from_result(cubinet::api->new_function(cubinet::this_library, &wanted));
        module_object_.set_attribute(name, made.value());
        return *this;
    }

private:
    cubinet::Object module_object_;
};

}  // namespace pybind11

#define PYBIND11_MODULE(name, variable) \
    static void cubinet_fill_module(::pybind11::module_&); \
    static ::cubinet::OnImport cubinet_on_import([](const ::cubinet::Object& object) { \
        ::pybind11::module_ module(object); \
        cubinet_fill_module(module); \
    }); \
    void cubinet_fill_module(::pybind11::module_& variable)
