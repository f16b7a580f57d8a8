// Binds C++ enums.
#pragma once

#include <cubinet/python/classes.h>

namespace pybind11 {

// Gives an enum an order. One that converts to an integer also gets the bitwise operators.
struct arithmetic {};

namespace detail {

object new_enum(handle scope, const char* name, const std::type_info& type, const char* docstring, bool is_scoped,
                bool is_arithmetic);
void add_member(handle type, const char* name, const cubinet::Value& number, const char* docstring);
void export_members(handle type, handle scope);

}  // namespace detail

template <class T>
class enum_ : public class_<T> {
public:
    template <class... Extras>
    enum_(handle owner, const char* enum_name, const Extras&... extras)
        : class_<T>(detail::new_enum(owner, enum_name, typeid(T), detail::docstring_in(extras...),
                                     !std::is_convertible_v<T, std::underlying_type_t<T>>,
                                     (std::is_same_v<Extras, arithmetic> || ...)),
                    object::borrowed_t()),
          scope_(owner) {}

    enum_& value(const char* member_name, T member, const char* docstring = nullptr) {
        auto number = static_cast<std::underlying_type_t<T>>(member);
        detail::add_member(*this, member_name, detail::describe_integer(number), docstring);
        return *this;
    }
    enum_& export_values() {
        detail::export_members(*this, scope_);
        return *this;
    }

private:
    handle scope_;
};

}  // namespace pybind11
