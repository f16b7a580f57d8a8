// pybind11's references to Python objects, and what can be done with any of them.
#pragma once

#include <cubinet/bridge/object.h>
#include <sys/types.h>

#include <string>
#include <type_traits>
#include <utility>

#define PYBIND11_VERSION_MAJOR 3
#define PYBIND11_VERSION_MINOR 1
#define PYBIND11_VERSION_PATCH 0
#define PYBIND11_VERSION_HEX 0x030100F0
#define PYBIND11_NAMESPACE pybind11
#define PYBIND11_NAMESPACE_BEGIN(name) namespace name {
#define PYBIND11_NAMESPACE_END(name) }
#define PYBIND11_EXPORT
#define PYBIND11_TYPE(...) __VA_ARGS__
#define PYBIND11_STRINGIFY(...) #__VA_ARGS__
#define PYBIND11_TOSTRING(...) PYBIND11_STRINGIFY(__VA_ARGS__)

namespace pybind11 {

using size_t = ::size_t;
using ssize_t = ::ssize_t;

class handle;
class object;
class iterator;
class str;

enum class return_value_policy : uint8_t {
    automatic,
    automatic_reference,
    take_ownership,
    copy,
    move,
    reference,
    reference_internal,
};

namespace detail {

class accessor;
class unpacked_sequence;

struct object_tag {};
template <class T>
inline constexpr bool is_object = std::is_base_of_v<object_tag, std::remove_reference_t<T>>;

// Converts any value, which may already be an object.
template <class T>
object to_object(T&& value);

// Calls a function of Python's module `operator`.
object operate(const char* name, handle operand);
object operate(const char* name, handle left, handle right);
bool is_true(handle value);
handle none_handle();

// The methods that objects share with the attributes and items that have not been read yet.
template <class Derived>
class object_api : public object_tag {
public:
    accessor attr(const char* name) const;
    accessor attr(handle name) const;
    accessor doc() const;
    accessor operator[](const char* key) const;
    accessor operator[](handle key) const;
    iterator begin() const;
    iterator end() const;
    unpacked_sequence operator*() const;

    template <return_value_policy Policy = return_value_policy::automatic_reference, class... Arguments>
    object operator()(Arguments&&... arguments) const;
    template <class T>
    T cast() const;
    template <class T>
    bool contains(T&& item) const;

    bool is(handle other) const;
    bool is_none() const;
    handle get_type() const;
    bool equal(handle other) const;
    bool not_equal(handle other) const;
    bool operator<(handle other) const;
    bool operator<=(handle other) const;
    bool operator>(handle other) const;
    bool operator>=(handle other) const;
    object operator-() const;
    object operator~() const;
    object operator+(handle other) const;
    object operator-(handle other) const;
    object operator*(handle other) const;
    object operator/(handle other) const;
    object operator|(handle other) const;
    object operator&(handle other) const;
    object operator^(handle other) const;
    object operator<<(handle other) const;
    object operator>>(handle other) const;

private:
    cubinet_object* self() const { return static_cast<const Derived*>(this)->ptr(); }
};

}  // namespace detail

// A reference that is not counted.
class handle : public detail::object_api<handle> {
public:
    handle() = default;
    // A template, so that a literal 0 is not taken for an object.
    template <class T, std::enable_if_t<std::is_same_v<T, cubinet_object*> || std::is_null_pointer_v<T>, int> = 0>
    handle(T pointer) : m_ptr(pointer) {}

    cubinet_object* ptr() const { return m_ptr; }
    explicit operator bool() const { return m_ptr != nullptr; }
    bool operator==(const handle& other) const { return m_ptr == other.m_ptr; }
    bool operator!=(const handle& other) const { return m_ptr != other.m_ptr; }
    const handle& inc_ref() const {
        if (m_ptr) cubinet::api->retain(m_ptr);
        return *this;
    }
    const handle& dec_ref() const {
        if (m_ptr) cubinet::api->release(m_ptr);
        return *this;
    }

    static bool check_(handle value) { return static_cast<bool>(value); }
    static constexpr const char* python_name = "object";

protected:
    cubinet_object* m_ptr = nullptr;
};

// A reference that is counted.
class object : public handle {
public:
    struct borrowed_t {};
    struct stolen_t {};

    object() = default;
    object(handle value, borrowed_t) : handle(value) { inc_ref(); }
    object(handle value, stolen_t) : handle(value) {}
    object(const object& other) : handle(other) { inc_ref(); }
    object(object&& other) noexcept : handle(other.release()) {}
    object& operator=(const object& other) { return *this = object(other); }
    object& operator=(object&& other) noexcept {
        cubinet_object* taken = other.release().ptr();
        object old(release(), stolen_t());
        m_ptr = taken;
        return *this;
    }
    ~object() { dec_ref(); }

    handle release() {
        handle value = *this;
        m_ptr = nullptr;
        return value;
    }

    object& operator+=(handle other) { return *this = detail::operate("iadd", *this, other); }
    object& operator-=(handle other) { return *this = detail::operate("isub", *this, other); }
    object& operator*=(handle other) { return *this = detail::operate("imul", *this, other); }
    object& operator/=(handle other) { return *this = detail::operate("itruediv", *this, other); }
    object& operator|=(handle other) { return *this = detail::operate("ior", *this, other); }
    object& operator&=(handle other) { return *this = detail::operate("iand", *this, other); }
    object& operator^=(handle other) { return *this = detail::operate("ixor", *this, other); }
};

template <class T>
T reinterpret_borrow(handle value) {
    return T(value, object::borrowed_t());
}
template <class T>
T reinterpret_steal(handle value) {
    return T(value, object::stolen_t());
}

namespace detail {

// These throw `error_already_set`.
object make(const cubinet::Value& value);
cubinet::Value read(handle value);

// An attribute or an item, which is read when it is first needed.
class accessor : public object_api<accessor> {
public:
    enum Kind { attribute, item };

    // A tuple cannot change, so to set its item puts another tuple in the variable `tuple`.
    accessor(Kind kind, handle owner, object key, object* tuple = nullptr);
    accessor(const accessor&) = default;

    void operator=(const accessor& other) { set(other.get()); }
    template <class T>
    void operator=(T&& value) {
        set(to_object(std::forward<T>(value)));
    }
    operator object() const { return get(); }
    cubinet_object* ptr() const { return get().ptr(); }

private:
    const object& get() const;
    void set(const object& value);

    Kind kind_;
    object owner_;
    object key_;
    object* tuple_;
    mutable object value_;
};

// What `**mapping` and `*sequence` give, in a call.
struct unpacked_mapping {
    handle items;
};
class unpacked_sequence {
public:
    explicit unpacked_sequence(handle sequence) : items(sequence) {}
    unpacked_mapping operator*() const { return {items}; }
    handle items;
};

template <class Derived>
accessor object_api<Derived>::attr(const char* name) const {
    return {accessor::attribute, self(), make(cubinet::value::text(name))};
}
template <class Derived>
accessor object_api<Derived>::attr(handle name) const {
    return {accessor::attribute, self(), reinterpret_borrow<object>(name)};
}
template <class Derived>
accessor object_api<Derived>::doc() const {
    return attr("__doc__");
}
template <class Derived>
accessor object_api<Derived>::operator[](const char* key) const {
    return {accessor::item, self(), make(cubinet::value::text(key))};
}
template <class Derived>
accessor object_api<Derived>::operator[](handle key) const {
    return {accessor::item, self(), reinterpret_borrow<object>(key)};
}
template <class Derived>
unpacked_sequence object_api<Derived>::operator*() const {
    return unpacked_sequence(self());
}
template <class Derived>
template <class T>
bool object_api<Derived>::contains(T&& item) const {
    return is_true(operate("contains", self(), to_object(std::forward<T>(item))));
}
template <class Derived>
bool object_api<Derived>::is(handle other) const {
    return self() == other.ptr();
}
template <class Derived>
bool object_api<Derived>::is_none() const {
    return is(none_handle());
}
template <class Derived>
handle object_api<Derived>::get_type() const {
    return cubinet::api->type_of(self());
}
template <class Derived>
object object_api<Derived>::operator-() const {
    return operate("neg", self());
}
template <class Derived>
object object_api<Derived>::operator~() const {
    return operate("invert", self());
}

#define CUBINET_COMPARISON(method, name) \
    template <class Derived> \
    bool object_api<Derived>::method(handle other) const { \
        return is_true(operate(name, self(), other)); \
    }
CUBINET_COMPARISON(equal, "eq")
CUBINET_COMPARISON(not_equal, "ne")
CUBINET_COMPARISON(operator<, "lt")
CUBINET_COMPARISON(operator<=, "le")
CUBINET_COMPARISON(operator>, "gt")
CUBINET_COMPARISON(operator>=, "ge")
#undef CUBINET_COMPARISON

#define CUBINET_ARITHMETIC(symbol, name) \
    template <class Derived> \
    object object_api<Derived>::operator symbol(handle other) const { \
        return operate(name, self(), other); \
    }
CUBINET_ARITHMETIC(+, "add")
CUBINET_ARITHMETIC(-, "sub")
CUBINET_ARITHMETIC(*, "mul")
CUBINET_ARITHMETIC(/, "truediv")
CUBINET_ARITHMETIC(|, "or_")
CUBINET_ARITHMETIC(&, "and_")
CUBINET_ARITHMETIC(^, "xor")
CUBINET_ARITHMETIC(<<, "lshift")
CUBINET_ARITHMETIC(>>, "rshift")
#undef CUBINET_ARITHMETIC

}  // namespace detail

// Stands for the GIL. abi.h says how.
class gil_scoped_acquire : cubinet::Exclusive {
public:
    gil_scoped_acquire() : Exclusive(true) {}
};
class gil_scoped_release : cubinet::Exclusive {
public:
    gil_scoped_release() : Exclusive(false) {}
};

}  // namespace pybind11

namespace py = pybind11;
