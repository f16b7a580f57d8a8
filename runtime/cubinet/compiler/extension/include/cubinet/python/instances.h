// The names of types in signatures, and the conversion of instances of bound classes, which is any type's default.
#pragma once

#include <cubinet/python/exceptions.h>

#include <typeinfo>

namespace pybind11::detail {

// Names

// Part of a type's name in a signature. The name of a class is not known until it has been bound.
struct name_part {
    const char* text;
    const std::type_info* type;
};

template <size_t Count>
struct descr {
    name_part parts[Count];
};

constexpr descr<1> const_name(const char* text) { return {{{text, nullptr}}}; }
template <class T>
constexpr descr<1> const_name() {
    return {{{nullptr, &typeid(T)}}};
}
template <bool Condition>
constexpr descr<1> const_name(const char* if_true, const char* if_false) {
    return const_name(Condition ? if_true : if_false);
}
constexpr descr<1> io_name(const char* argument, const char*) { return const_name(argument); }
#ifndef _
constexpr descr<1> _(const char* text) { return const_name(text); }
#endif

template <size_t Left, size_t Right>
constexpr descr<Left + Right> operator+(const descr<Left>& left, const descr<Right>& right) {
    descr<Left + Right> both = {};
    for (size_t at = 0; at < Left; at++) both.parts[at] = left.parts[at];
    for (size_t at = 0; at < Right; at++) both.parts[Left + at] = right.parts[at];
    return both;
}

constexpr descr<1> joined(const char*) { return const_name(""); }
template <class First, class... Rest>
constexpr auto joined([[maybe_unused]] const char* separator, const First& first, const Rest&... rest) {
    return (first + ... + (const_name(separator) + rest));
}
template <class... Names>
constexpr auto concat(const Names&... names) {
    return joined(", ", names...);
}

// Instances

// What a cast may need to do with a value. Either may be null.
struct copiers {
    void* (*copy)(const void*);
    void* (*move)(void*);
};

// A value, as its own class and as the most derived class that it belongs to.
struct typed_pointer {
    const void* pointer;
    const std::type_info* type;
    const void* whole;
    const std::type_info* whole_type;
};

template <class T>
typed_pointer with_types(const T* pointer) {
    if constexpr (std::is_polymorphic_v<T>) {
        if (pointer) return {pointer, &typeid(T), dynamic_cast<const void*>(pointer), &typeid(*pointer)};
    }
    return {pointer, &typeid(T), pointer, &typeid(T)};
}

// The Python class that a type is bound as, or null.
handle bound_type(const std::type_info& type);
[[noreturn]] void throw_unbound(const std::type_info& type);
handle cast_instance(const typed_pointer& value, return_value_policy policy, handle parent, copiers how);
bool load_enum(handle source, bool convert, const std::type_info& type, int64_t& number);
handle cast_enum(const cubinet::Value& number, const std::type_info& type);

class instance_caster {
protected:
    bool load_instance(handle source, bool convert, const std::type_info& type);

    void* value = nullptr;
    object converted_;  // what an implicit conversion made
};

// A container claims that it can be copied, whatever its items are.
template <class T, class = void>
inline constexpr bool is_copyable = std::is_copy_constructible_v<T>;
template <class T>
inline constexpr bool is_copyable<T, std::void_t<typename T::allocator_type, typename T::value_type>> =
    std::is_copy_constructible_v<T> && std::is_copy_constructible_v<typename T::value_type>;

template <class T>
class type_caster_base : public instance_caster {
public:
    static constexpr auto name = const_name<T>();

    bool load(handle source, bool convert) { return load_instance(source, convert, typeid(T)); }

    template <class Parameter>
    decltype(auto) get() {
        T* pointer = static_cast<T*>(value);
        if constexpr (std::is_pointer_v<std::remove_reference_t<Parameter>>) return +pointer;
        else if constexpr (std::is_rvalue_reference_v<Parameter>) return std::move(*pointer);
        else return *pointer;
    }

    static handle cast(const T* source, return_value_policy policy, handle parent) {
        copiers how = {};
        if constexpr (is_copyable<T>) {
            how.copy = [](const void* from) -> void* { return new T(*static_cast<const T*>(from)); };
        }
        if constexpr (std::is_move_constructible_v<T>) {
            how.move = [](void* from) -> void* { return new T(std::move(*static_cast<T*>(from))); };
        }
        return cast_instance(with_types(source), policy, parent, how);
    }
    static handle cast(const T& source, return_value_policy policy, handle parent) {
        bool is_automatic = policy <= return_value_policy::automatic_reference;
        return cast(__builtin_addressof(source), is_automatic ? return_value_policy::copy : policy, parent);
    }
    static handle cast(T&& source, return_value_policy, handle parent) {
        return cast(__builtin_addressof(source), return_value_policy::move, parent);
    }
    static handle cast(const T&& source, return_value_policy, handle parent) {
        return cast(__builtin_addressof(source), return_value_policy::copy, parent);
    }
};

}  // namespace pybind11::detail
