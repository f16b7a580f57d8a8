// PYBIND11_MODULE.
#pragma once

#include <cubinet/python/function.h>

namespace pybind11 {

class module_ : public object {
    CUBINET_PYTHON_TYPE(module_, object, module_, "module")
    module_() = default;

    static module_ import(const char* name);
    module_ def_submodule(const char* name, const char* docstring = nullptr);
    void add_object(const char* name, handle value, bool overwrite = false);
    void reload();

    template <class Function, class... Extras>
    module_& def(const char* function_name, Function&& function, const Extras&... extras) {
        object made = detail::bind(std::forward<Function>(function), name(function_name), scope(*this),
                                   sibling(detail::own_attribute(*this, function_name)), extras...);
        detail::define(*this, function_name, made);
        return *this;
    }
};

using module = module_;

// This may follow the variable in PYBIND11_MODULE. Functions take turns with or without it.
struct mod_gil_not_used {
    explicit mod_gil_not_used(bool = true) {}
};

namespace detail {
void fill_module(const cubinet::Object& module, void (*fill)(module_&));
}

}  // namespace pybind11

#define CUBINET_FIRST_OF(first, ...) first

#define PYBIND11_MODULE(name, ...) \
    static void cubinet_fill_module(::pybind11::module_&); \
    static ::cubinet::OnImport cubinet_on_import( \
        [](const ::cubinet::Object& module) { ::pybind11::detail::fill_module(module, cubinet_fill_module); }); \
    void cubinet_fill_module([[maybe_unused]] ::pybind11::module_& CUBINET_FIRST_OF(__VA_ARGS__, ))
