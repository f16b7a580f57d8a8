// pybind11's classes for Python's own types, and Python's builtin functions.
#pragma once

#include <cubinet/python/objects.h>

#include <string_view>

namespace pybind11 {

struct arg_v;

namespace detail {

// The types that have a class here. `conversions.TYPES` has them in this order.
enum class Type {
    none, ellipsis, bool_, int_, float_, str, bytes, bytearray, tuple, list, dict, set, frozenset, slice, type,
    module_, capsule, function, sequence, iterable, iterator,
};

bool has_type(handle value, Type type);
// Returns the object if it has the type. Otherwise converts it as Python would, or throws if there is no such way.
object with_type(const object& value, Type type);
// Gives "builtins", "operator" or the like an argument or a few.
object call_in(const char* module, const char* name, std::initializer_list<handle> arguments);
// Borrowed, and kept for good.
cubinet_object* builtin(const char* name);

}  // namespace detail

#define CUBINET_PYTHON_TYPE(Name, Parent, kind, shown) \
public: \
    Name(handle value, borrowed_t tag) : Parent(value, tag) {} \
    Name(handle value, stolen_t tag) : Parent(value, tag) {} \
    Name(const object& value) : Parent(detail::with_type(value, detail::Type::kind).release(), stolen_t()) {} \
    Name(const detail::accessor& value) : Name(object(value)) {} \
    static bool check_(handle value) { return detail::has_type(value, detail::Type::kind); } \
    static constexpr const char* python_name = shown;

size_t len(handle value);

class none : public object {
    CUBINET_PYTHON_TYPE(none, object, none, "None")
    none() : object(detail::none_handle(), borrowed_t()) {}
};

class ellipsis : public object {
    CUBINET_PYTHON_TYPE(ellipsis, object, ellipsis, "ellipsis")
    ellipsis() : object(detail::builtin("Ellipsis"), borrowed_t()) {}
};

class bool_ : public object {
    CUBINET_PYTHON_TYPE(bool_, object, bool_, "bool")
    bool_(bool truth = false) : object(detail::make(cubinet::value::boolean(truth))) {}
    operator bool() const { return m_ptr && detail::is_true(*this); }
};

class int_ : public object {
    CUBINET_PYTHON_TYPE(int_, object, int_, "int")
    int_() : int_(0) {}
    template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
    int_(T number)
        : object(detail::make(cubinet::value::numbered(std::is_signed_v<T> ? CUBINET_INT : CUBINET_UNSIGNED,
                                                       static_cast<int64_t>(number)))) {}
    template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
    operator T() const {
        return static_cast<T>(bits());
    }

private:
    int64_t bits() const;
};

class float_ : public object {
    CUBINET_PYTHON_TYPE(float_, object, float_, "float")
    float_(double number = 0) : object(detail::make(cubinet::value::real(number))) {}
    operator double() const { return detail::read(*this).real; }
    operator float() const { return static_cast<float>(detail::read(*this).real); }
};

class bytes : public object {
    CUBINET_PYTHON_TYPE(bytes, object, bytes, "bytes")
    bytes(const char* data, size_t size) : object(detail::make(cubinet::value::bytes(data, size))) {}
    bytes(const char* data = "") : bytes(std::string_view(data)) {}
    bytes(const std::string& data) : bytes(data.data(), data.size()) {}
    bytes(std::string_view data) : bytes(data.data(), data.size()) {}
    operator std::string() const;
    operator std::string_view() const;
};

class bytearray : public object {
    CUBINET_PYTHON_TYPE(bytearray, object, bytearray, "bytearray")
    bytearray(const char* data = "", size_t size = 0) : bytearray(object(bytes(data, size))) {}
    explicit bytearray(const std::string& data) : bytearray(data.data(), data.size()) {}
    size_t size() const { return len(*this); }
    explicit operator std::string() const;
};

class str : public object {
    CUBINET_PYTHON_TYPE(str, object, str, "str")
    str(const char* text, size_t size) : object(detail::make(cubinet::value::text(text, size))) {}
    str(const char* text = "") : str(std::string_view(text)) {}
    str(const std::string& text) : str(text.data(), text.size()) {}
    str(std::string_view text) : str(text.data(), text.size()) {}
    explicit str(const bytes& encoded) : str(encoded.operator std::string_view()) {}
    explicit str(handle value) : str(reinterpret_borrow<object>(value)) {}
    operator std::string() const;

    template <class... Arguments>
    str format(Arguments&&... arguments) const {
        return attr("format")(std::forward<Arguments>(arguments)...);
    }
};

// It equals `sentinel()` at its end.
class iterator : public object {
    CUBINET_PYTHON_TYPE(iterator, object, iterator, "Iterator")
    using iterator_category = std::input_iterator_tag;
    using difference_type = ssize_t;
    using value_type = handle;
    using reference = const handle;
    using pointer = const handle*;

    iterator() = default;
    static iterator sentinel() { return {}; }
    handle operator*() const { return current(); }
    const handle* operator->() const { return &current(); }
    iterator& operator++();
    iterator operator++(int);
    bool operator==(const iterator& other) const { return current().is(other.current()); }
    bool operator!=(const iterator& other) const { return !current().is(other.current()); }

private:
    const object& current() const;

    mutable object current_;
    mutable bool is_read_ = false;
};

iterator iter(handle value);

template <class Derived>
iterator detail::object_api<Derived>::begin() const {
    return iter(self());
}
template <class Derived>
iterator detail::object_api<Derived>::end() const {
    return iterator::sentinel();
}

class iterable : public object {
    CUBINET_PYTHON_TYPE(iterable, object, iterable, "Iterable")
    iterable() = default;
};

class function : public object {
    CUBINET_PYTHON_TYPE(function, object, function, "Callable")
    function() = default;
};

namespace detail {

class sized : public object {
public:
    using object::object;
    size_t size() const { return len(*this); }
    bool empty() const { return size() == 0; }
};

class indexed : public sized {
public:
    using sized::sized;
    accessor operator[](size_t index) const { return {accessor::item, *this, int_(index)}; }
    template <class T, std::enable_if_t<is_object<T>, int> = 0>
    accessor operator[](const T& key) const {
        return object::operator[](key);
    }
};

class dict_iterator {
public:
    explicit dict_iterator(iterator items) : items_(std::move(items)) {}
    const std::pair<handle, handle>& operator*() const;
    const std::pair<handle, handle>* operator->() const { return &**this; }
    dict_iterator& operator++() {
        ++items_;
        return *this;
    }
    bool operator==(const dict_iterator& other) const { return items_ == other.items_; }
    bool operator!=(const dict_iterator& other) const { return items_ != other.items_; }

private:
    iterator items_;
    mutable std::pair<handle, handle> pair_;
};

}  // namespace detail

class sequence : public detail::indexed {
    CUBINET_PYTHON_TYPE(sequence, indexed, sequence, "Sequence")
    sequence() = default;
};

class tuple : public detail::indexed {
    CUBINET_PYTHON_TYPE(tuple, indexed, tuple, "tuple")
    explicit tuple(size_t size = 0);
    using indexed::operator[];
    detail::accessor operator[](size_t index) { return {detail::accessor::item, *this, int_(index), this}; }
};

class list : public detail::indexed {
    CUBINET_PYTHON_TYPE(list, indexed, list, "list")
    explicit list(size_t size = 0);
    template <class T>
    void append(T&& item) const {
        detail::call_in("builtins", "list.append", {*this, detail::to_object(std::forward<T>(item))});
    }
    template <class T>
    void insert(ssize_t index, T&& item) const {
        detail::call_in("builtins", "list.insert", {*this, int_(index), detail::to_object(std::forward<T>(item))});
    }
    void clear() const { detail::call_in("builtins", "list.clear", {*this}); }
};

class dict : public detail::sized {
    CUBINET_PYTHON_TYPE(dict, sized, dict, "dict")
    dict();
    // From keywords, as in `dict("a"_a = 1, **others)`.
    template <class First, class... Rest,
              std::enable_if_t<std::is_same_v<First, arg_v> || std::is_same_v<First, detail::unpacked_mapping>, int> = 0>
    explicit dict(const First& first, const Rest&... rest) : dict(handle(detail::builtin("dict"))(first, rest...)) {}

    detail::dict_iterator begin() const;
    detail::dict_iterator end() const { return detail::dict_iterator(iterator::sentinel()); }
    void clear() const { detail::call_in("builtins", "dict.clear", {*this}); }
};

class set : public detail::sized {
    CUBINET_PYTHON_TYPE(set, sized, set, "set")
    set() : set(object(tuple())) {}
    template <class T>
    bool add(T&& item) const {
        detail::call_in("builtins", "set.add", {*this, detail::to_object(std::forward<T>(item))});
        return true;
    }
    void clear() const { detail::call_in("builtins", "set.clear", {*this}); }
};

class frozenset : public detail::sized {
    CUBINET_PYTHON_TYPE(frozenset, sized, frozenset, "frozenset")
};

// As parameters, these take the arguments that no other does.
class args : public tuple {
    CUBINET_PYTHON_TYPE(args, tuple, tuple, "tuple")
    args() = default;
};
class kwargs : public dict {
    CUBINET_PYTHON_TYPE(kwargs, dict, dict, "dict")
    kwargs() = default;
};

class slice : public object {
    CUBINET_PYTHON_TYPE(slice, object, slice, "slice")
    slice(handle start, handle stop, handle step) : object(detail::call_in("builtins", "slice", {start, stop, step})) {}
    slice(ssize_t start, ssize_t stop, ssize_t step) : slice(int_(start), int_(stop), int_(step)) {}
    bool compute(ssize_t length, ssize_t* start, ssize_t* stop, ssize_t* step, ssize_t* count) const;
    bool compute(size_t length, size_t* start, size_t* stop, size_t* step, size_t* count) const;
};

class type : public object {
    CUBINET_PYTHON_TYPE(type, object, type, "type")
    static handle handle_of(handle value) { return value.get_type(); }
    static type of(handle value) { return reinterpret_borrow<type>(value.get_type()); }
    // Of a class that has been bound.
    template <class T>
    static handle handle_of();
    template <class T>
    static type of() {
        return reinterpret_borrow<type>(handle_of<T>());
    }
};

class capsule : public object {
    CUBINET_PYTHON_TYPE(capsule, object, capsule, "capsule")
    capsule() = default;
    explicit capsule(const void* pointer, const char* name = nullptr, void (*destroy)(void*) = nullptr);
    capsule(const void* pointer, void (*destroy)(void*)) : capsule(pointer, nullptr, destroy) {}
    explicit capsule(void (*destroy)());

    const char* name() const;
    template <class T = void>
    T* get_pointer() const {
        return static_cast<T*>(cubinet::api->capsule_pointer(m_ptr, name()));
    }
    template <class T>
    operator T*() const {
        return get_pointer<T>();
    }
};

bool isinstance(handle value, handle type);
bool hasattr(handle value, const char* name);
bool hasattr(handle value, handle name);
object getattr(handle value, const char* name);
object getattr(handle value, handle name);
object getattr(handle value, const char* name, handle fallback);
object getattr(handle value, handle name, handle fallback);
void setattr(handle value, const char* name, handle to);
void setattr(handle value, handle name, handle to);
void delattr(handle value, const char* name);
void delattr(handle value, handle name);
str repr(handle value);
ssize_t hash(handle value);

template <class Stream, class T, std::enable_if_t<detail::is_object<T> && !detail::is_object<Stream>, int> = 0>
auto operator<<(Stream& stream, const T& value) -> decltype(stream.flush()) {
    return stream << std::string(str(handle(value.ptr())));
}

namespace literals {
inline str operator""_s(const char* text, size_t size) { return {text, size}; }
}  // namespace literals

}  // namespace pybind11
