// Conversions between C++ and Python: how they are made, and those of numbers, enums, texts and objects.
//
// A project may add its own, so a caster has the members that pybind11 documents: `load`, `cast` and `name`.
#pragma once

#include <cubinet/python/instances.h>

namespace pybind11 {
namespace detail {

// Casters in general

template <class T>
class enum_caster;

// Enums have no specialisation, since it would be ambiguous with one that a project has for its own.
template <class T, class = void>
class type_caster : public std::conditional_t<std::is_enum_v<T>, enum_caster<T>, type_caster_base<T>> {};

template <class T>
using intrinsic_t = std::remove_cv_t<std::remove_pointer_t<std::decay_t<T>>>;
template <class T>
using make_caster = type_caster<intrinsic_t<T>>;
using std::enable_if_t;

// Hands a caster's own value to a parameter.
template <class Parameter, class T>
decltype(auto) pass(T& value) {
    if constexpr (std::is_pointer_v<std::remove_reference_t<Parameter>>) return &value;
    else if constexpr (std::is_lvalue_reference_v<Parameter>) return (value);
    else return std::move(value);
}

#define CUBINET_CASTER_OF(held, ...) \
public: \
    static constexpr auto name = __VA_ARGS__; \
    template <class Parameter> \
    decltype(auto) get() { \
        return ::pybind11::detail::pass<Parameter>(held); \
    }

#define PYBIND11_TYPE_CASTER(type, ...) \
protected: \
    type value; \
    CUBINET_CASTER_OF(value, __VA_ARGS__) \
    static_assert(true)

template <class Parameter, class Caster>
decltype(auto) cast_op(Caster&& caster) {
    return caster.template get<Parameter>();
}

template <class Parameter, class Caster>
bool load_as(Caster& caster, handle source, bool convert) {
    if constexpr (std::is_base_of_v<type_caster_base<intrinsic_t<Parameter>>, Caster> &&
                  !std::is_pointer_v<std::remove_reference_t<Parameter>>) {
        if (source.is_none()) return false;  // only a pointer can be null
    }
    return caster.load(source, convert);
}

// Returns a new reference.
template <class T>
handle cast_value(T&& value, return_value_policy policy, handle parent) {
    using Bare = intrinsic_t<T>;
    if constexpr (std::is_pointer_v<std::remove_reference_t<T>> && !std::is_void_v<Bare> &&
                  !std::is_same_v<Bare, char> && !std::is_base_of_v<instance_caster, make_caster<T>>) {
        if (!value) return none().release();
        handle made = make_caster<T>::cast(*value, policy, parent);
        if (policy == return_value_policy::take_ownership) delete value;
        return made;
    } else {
        return make_caster<T>::cast(std::forward<T>(value), policy, parent);
    }
}

// Throws if a project's own caster has failed.
object from_cast(handle made);

// Numbers

bool load_signed(handle source, bool convert, int64_t& number);
bool load_unsigned(handle source, bool convert, uint64_t& number);
bool load_real(handle source, bool convert, double& number);
bool load_complex(handle source, bool convert, double& real, double& imaginary);
bool load_bool(handle source, bool convert, bool& truth);

template <class T>
cubinet::Value describe_integer(T number) {
    return cubinet::value::numbered(std::is_signed_v<T> ? CUBINET_INT : CUBINET_UNSIGNED, static_cast<int64_t>(number));
}

template <class T>
class type_caster<T, enable_if_t<std::is_arithmetic_v<T> && !std::is_same_v<T, char>>> {
    PYBIND11_TYPE_CASTER(T, const_name(std::is_same_v<T, bool> ? "bool" : std::is_integral_v<T> ? "int" : "float"));

    bool load(handle source, bool convert) {
        if constexpr (std::is_same_v<T, bool>) {
            return load_bool(source, convert, value);
        } else if constexpr (std::is_floating_point_v<T>) {
            double number = 0;
            bool is_loaded = load_real(source, convert, number);
            value = static_cast<T>(number);
            return is_loaded;
        } else if constexpr (std::is_signed_v<T>) {
            int64_t number = 0;
            bool is_loaded = load_signed(source, convert, number);
            value = static_cast<T>(number);
            return is_loaded && value == number;
        } else {
            uint64_t number = 0;
            bool is_loaded = load_unsigned(source, convert, number);
            value = static_cast<T>(number);
            return is_loaded && value == number;
        }
    }

    static handle cast(T source, return_value_policy, handle) {
        if constexpr (std::is_same_v<T, bool>) return bool_(source).release();
        else if constexpr (std::is_integral_v<T>) return make(describe_integer(source)).release();
        else return float_(static_cast<double>(source)).release();
    }
};

template <class T>
class enum_caster {
    PYBIND11_TYPE_CASTER(T, const_name<T>());

    bool load(handle source, bool convert) {
        int64_t number = 0;
        bool is_loaded = load_enum(source, convert, typeid(T), number);
        value = static_cast<T>(number);
        return is_loaded;
    }
    static handle cast(T source, return_value_policy, handle) {
        return cast_enum(describe_integer(static_cast<std::underlying_type_t<T>>(source)), typeid(T));
    }
};

// Texts

// The text lasts as long as `source` and `kept` do.
bool load_text(handle source, std::string_view& text, object& kept);

template <class T>
class text_caster {
    PYBIND11_TYPE_CASTER(T, const_name("str"));

    bool load(handle source, bool) {
        std::string_view text;
        bool is_loaded = load_text(source, text, kept_);
        value = text;
        return is_loaded;
    }
    static handle cast(std::string_view source, return_value_policy, handle) { return str(source).release(); }

private:
    object kept_;
};

template <>
class type_caster<std::string> : public text_caster<std::string> {};
template <>
class type_caster<std::string_view> : public text_caster<std::string_view> {};

// Both a C string and one character.
template <>
class type_caster<char> {
public:
    static constexpr auto name = const_name("str");

    bool load(handle source, bool convert);
    template <class Parameter>
    decltype(auto) get() {
        if constexpr (std::is_pointer_v<std::remove_reference_t<Parameter>>) return is_none_ ? nullptr : text_.data();
        else return character();
    }
    static handle cast(const char* source, return_value_policy, handle);
    static handle cast(char source, return_value_policy, handle);

private:
    char& character();

    std::string text_;
    char character_ = 0;
    bool is_none_ = false;
};

// Nothing, addresses and objects

template <class T>
class none_caster {
    PYBIND11_TYPE_CASTER(T, const_name("None"));
    bool load(handle source, bool) { return source.is_none(); }
    static handle cast(T, return_value_policy, handle) { return none().release(); }
};

template <>
class type_caster<std::nullptr_t> : public none_caster<std::nullptr_t> {};

template <>
class type_caster<void> {
public:
    static constexpr auto name = const_name("capsule");

    bool load(handle source, bool convert);
    template <class Parameter>
    void*& get() {
        return pointer_;
    }
    static handle cast(const void* source, return_value_policy, handle);

private:
    void* pointer_ = nullptr;
};

template <class T>
class type_caster<T, enable_if_t<std::is_base_of_v<handle, T>>> {
    CUBINET_CASTER_OF(value_, const_name(T::python_name))

    bool load(handle source, bool) {
        if (!T::check_(source)) return false;
        value_ = refer_to(source);
        return true;
    }
    static handle cast(const handle& source, return_value_policy, handle) { return source.inc_ref(); }

private:
    static T refer_to(handle source) {
        if constexpr (std::is_same_v<T, handle>) return source;
        else return reinterpret_borrow<T>(source);
    }

    T value_ = refer_to(handle());
};

template <>
class type_caster<accessor> {
public:
    static constexpr auto name = const_name("object");
    static handle cast(const accessor& source, return_value_policy, handle) { return object(source).release(); }
};

[[noreturn]] void throw_cast_error(handle source, const std::type_info& type);

}  // namespace detail

// From Python.
template <class T>
T cast(const handle& source) {
    if constexpr (std::is_void_v<T>) {
        static_cast<void>(source);
    } else if constexpr (detail::is_object<T>) {
        return T(reinterpret_borrow<object>(source));
    } else {
        using Caster = detail::make_caster<T>;
        static_assert(!std::is_reference_v<T> || std::is_base_of_v<detail::instance_caster, Caster>,
                      "only an instance of a bound class can be cast to a reference");
        Caster caster;
        if (!source || !detail::load_as<T>(caster, source, true)) detail::throw_cast_error(source, typeid(T));
        return caster.template get<T>();
    }
}

// To Python.
template <class T, std::enable_if_t<!detail::is_object<T>, int> = 0>
object cast(T&& value, return_value_policy policy = return_value_policy::automatic_reference, handle parent = {}) {
    return detail::from_cast(detail::cast_value(std::forward<T>(value), policy, parent));
}

template <class T>
object detail::to_object(T&& value) {
    if constexpr (std::is_same_v<std::decay_t<T>, cubinet_object*>) return reinterpret_borrow<object>(value);
    else return from_cast(cast_value(std::forward<T>(value), return_value_policy::automatic_reference, handle()));
}

template <class Derived>
template <class T>
T detail::object_api<Derived>::cast() const {
    return pybind11::cast<T>(handle(self()));
}

template <class T>
handle type::handle_of() {
    handle found = detail::bound_type(typeid(T));
    if (!found) detail::throw_unbound(typeid(T));
    return found;
}

template <class T>
bool isinstance(handle value) {
    if constexpr (detail::is_object<T>) {
        return T::check_(value);
    } else {
        handle type = detail::bound_type(typeid(T));
        return type && isinstance(value, type);
    }
}

}  // namespace pybind11

#define PYBIND11_MAKE_OPAQUE(...) \
    template <> \
    class pybind11::detail::type_caster<__VA_ARGS__> : public pybind11::detail::type_caster_base<__VA_ARGS__> {};
