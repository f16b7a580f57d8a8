// pybind11's exceptions, and the translation of a project's own.
#pragma once

#include <cubinet/bridge/raised.h>
#include <cubinet/python/types.h>

#include <exception>
#include <stdexcept>

namespace pybind11 {

// What Python code raised.
class error_already_set : public std::exception, public cubinet::Raised {
public:
    // Takes the exception that this thread has set.
    error_already_set();
    explicit error_already_set(handle raised);

    const char* what() const noexcept override;
    bool matches(handle type) const { return isinstance(value(), type); }
    object type() const { return pybind11::type::of(value()); }
    object value() const { return reinterpret_borrow<object>(Raised::exception.get()); }
    object trace() const { return value().attr("__traceback__"); }
    // Sets the exception again.
    void restore() const;
    void discard_as_unraisable(const char* where) const;
    void discard_as_unraisable(handle where) const;

private:
    mutable std::string message_;
};

// Sets this thread's exception, which `error_already_set` or the end of a translator then takes.
void set_error(handle type, const char* message);
void set_error(handle type, handle value);
// Sets one whose cause is `cause`.
void raise_from(const error_already_set& cause, handle type, const char* message);

class builtin_exception : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
    virtual void set_error() const = 0;
};

#define CUBINET_BUILTIN_EXCEPTION(Name, python_name) \
    class Name : public builtin_exception { \
    public: \
        using builtin_exception::builtin_exception; \
        Name() : Name("") {} \
        void set_error() const override { pybind11::set_error(detail::builtin(python_name), what()); } \
    };
CUBINET_BUILTIN_EXCEPTION(attribute_error, "AttributeError")
CUBINET_BUILTIN_EXCEPTION(buffer_error, "BufferError")
CUBINET_BUILTIN_EXCEPTION(cast_error, "RuntimeError")
CUBINET_BUILTIN_EXCEPTION(import_error, "ImportError")
CUBINET_BUILTIN_EXCEPTION(index_error, "IndexError")
CUBINET_BUILTIN_EXCEPTION(key_error, "KeyError")
CUBINET_BUILTIN_EXCEPTION(reference_cast_error, "RuntimeError")
CUBINET_BUILTIN_EXCEPTION(stop_iteration, "StopIteration")
CUBINET_BUILTIN_EXCEPTION(type_error, "TypeError")
CUBINET_BUILTIN_EXCEPTION(value_error, "ValueError")
#undef CUBINET_BUILTIN_EXCEPTION

[[noreturn]] void pybind11_fail(const std::string& reason);

// A translator throws its argument again, and sets an exception if it knows what it catches. The last is tried first.
using ExceptionTranslator = void (*)(std::exception_ptr);
void register_exception_translator(ExceptionTranslator translator);
inline void register_local_exception_translator(ExceptionTranslator translator) {
    register_exception_translator(translator);
}

namespace detail {
object new_exception_type(handle scope, const char* name, handle base);
// The exception that this thread has set, or null.
object& pending_error();
}  // namespace detail

// A new type of Python exception.
template <class T>
class exception : public object {
public:
    exception() = default;
    exception(handle scope, const char* name, handle base = detail::builtin("Exception"))
        : object(detail::new_exception_type(scope, name, base)) {}
    void operator()(const char* message) const { set_error(*this, message); }
};

template <class T>
exception<T>& register_exception(handle scope, const char* name, handle base = detail::builtin("Exception")) {
    static exception<T>* made = new exception<T>(scope, name, base);
    register_exception_translator([](std::exception_ptr thrown) {
        try {
            std::rethrow_exception(thrown);
        } catch (const T& error) {
            set_error(*made, error.what());
        }
    });
    return *made;
}

template <class T>
exception<T>& register_local_exception(handle scope, const char* name, handle base = detail::builtin("Exception")) {
    return register_exception<T>(scope, name, base);
}

}  // namespace pybind11
