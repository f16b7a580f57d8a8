// Named arguments, and calls of Python from C++.
#pragma once

#include <cubinet/python/casters.h>

namespace pybind11 {

// A parameter's name.
struct arg {
    constexpr explicit arg(const char* text = nullptr) : name(text) {}
    template <class T>
    arg_v operator=(T&& value) const;
    arg& noconvert(bool flag = true) {
        converts = !flag;
        return *this;
    }
    arg& none(bool flag = true) {
        takes_none = flag;
        return *this;
    }

    const char* name;
    bool converts = true;
    bool takes_none = true;
};

// A name with a value: a parameter's default, or a keyword in a call.
struct arg_v : arg {
    template <class T>
    arg_v(const arg& base, T&& given, const char* shown = nullptr)
        : arg(base), value(detail::to_object(std::forward<T>(given))), descr(shown) {}
    template <class T>
    arg_v(const char* text, T&& given, const char* shown = nullptr) : arg_v(arg(text), std::forward<T>(given), shown) {}
    arg_v& noconvert(bool flag = true) {
        arg::noconvert(flag);
        return *this;
    }
    arg_v& none(bool flag = true) {
        arg::none(flag);
        return *this;
    }

    object value;
    const char* descr;
};

template <class T>
arg_v arg::operator=(T&& value) const {
    return {*this, std::forward<T>(value)};
}

namespace literals {
constexpr arg operator""_a(const char* name, size_t) { return arg(name); }
}  // namespace literals

namespace detail {

class collected_arguments {
public:
    collected_arguments();
    collected_arguments(const collected_arguments&) = delete;
    ~collected_arguments();

    template <class T>
    void add(T&& value, [[maybe_unused]] return_value_policy policy) {
        using Bare = std::decay_t<T>;
        if constexpr (std::is_same_v<Bare, arg_v>) add_keyword(str(value.name), value.value);
        else if constexpr (std::is_same_v<Bare, unpacked_sequence>) add_sequence(value.items);
        else if constexpr (std::is_same_v<Bare, unpacked_mapping>) add_mapping(value.items);
        else add_positional(from_cast(cast_value(std::forward<T>(value), policy, handle())));
    }
    void add_positional(object value);
    object call(handle function) const;
    tuple to_tuple() const;
    list to_list() const;

private:
    void add_keyword(handle name, handle value);
    void add_sequence(handle items);
    void add_mapping(handle items);

    struct Parts;
    Parts* parts_;
};

template <class Derived>
template <return_value_policy Policy, class... Arguments>
object object_api<Derived>::operator()(Arguments&&... arguments) const {
    collected_arguments collected;
    (collected.add(std::forward<Arguments>(arguments), Policy), ...);
    return collected.call(self());
}

}  // namespace detail

template <return_value_policy Policy = return_value_policy::automatic_reference, class... Items>
tuple make_tuple(Items&&... items) {
    detail::collected_arguments collected;
    (collected.add(std::forward<Items>(items), Policy), ...);
    return collected.to_tuple();
}

template <class... Arguments>
void print(Arguments&&... arguments) {
    handle(detail::builtin("print"))(std::forward<Arguments>(arguments)...);
}

}  // namespace pybind11
