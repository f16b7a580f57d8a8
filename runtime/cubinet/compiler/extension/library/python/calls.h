// Calls of the API that throw `error_already_set`, for the files of this folder.
#pragma once

#include <cubinet/python/casters.h>

namespace pybind11::detail {

[[noreturn]] void throw_api_error();

inline object take(cubinet_object* result) {
    if (!result) throw_api_error();
    return reinterpret_steal<object>(result);
}

inline int64_t check(int64_t status) {
    if (status < 0) throw_api_error();
    return status;
}

inline cubinet::Value value_of(handle given) { return cubinet::value::object(given.ptr()); }
inline cubinet::Value text_or_none(const char* text) { return text ? cubinet::value::text(text) : cubinet::value::none(); }

inline std::string_view text_in(const cubinet::Value& content) {
    return {static_cast<const char*>(content.pointer), static_cast<size_t>(content.count)};
}

// Calls a helper, which keeps the turn.
inline object ask(cubinet::Callee& helper, std::initializer_list<cubinet::Value> values) {
    return take(cubinet::api->call_helper(&helper, values.begin(), static_cast<int64_t>(values.size())));
}

// In a `catch`, gives the Python exception for what was caught.
object translate_exception();

std::string readable_name(const std::type_info& type);
// As a signature shows it: the Python class, if the type has been bound.
std::string shown_name(const std::type_info& type);
void tie(handle nurse, handle patient);
bool has_value(handle instance);

}  // namespace pybind11::detail
