// Python objects, and calls of Python. All of it works on any thread, and throws what bridge/raised.h describes.
#pragma once

#include <cubinet/bridge/values.h>

#include <initializer_list>

namespace cubinet {

// These are set before any of the library's code runs.
extern const cubinet_api* api;
extern cubinet_library* this_library;

// Throws the error of the function of `api` that has just failed, as a `PythonError`.
[[noreturn]] void throw_python_error();

// Returns the result of a function of `api`, unless that means a failure.
inline int64_t checked(int64_t status) {
    if (status < 0) throw_python_error();
    return status;
}

// A counted reference to a Python object, or to nothing.
class Object {
public:
    Object() = default;
    explicit Object(const Value& value) : Object(from_result(api->make(&value))) {}
    Object(const Object& other) : handle_(other.handle_) {
        if (handle_) api->retain(handle_);
    }
    Object(Object&& other) noexcept : handle_(other.release()) {}
    Object& operator=(Object other) noexcept {
        cubinet_object* old = handle_;
        handle_ = other.handle_;
        other.handle_ = old;
        return *this;
    }
    ~Object() {
        if (handle_) api->release(handle_);
    }

    static Object steal(cubinet_object* handle) {
        Object made;
        made.handle_ = handle;
        return made;
    }
    static Object borrow(cubinet_object* handle) {
        if (handle) api->retain(handle);
        return steal(handle);
    }
    // Takes what a function of `api` returned, where null is a failure.
    static Object from_result(cubinet_object* handle) {
        if (!handle) throw_python_error();
        return steal(handle);
    }
    static Object import(const char* name) { return from_result(api->import_module(name)); }

    explicit operator bool() const { return handle_ != nullptr; }
    cubinet_object* get() const { return handle_; }
    cubinet_object* release() {
        cubinet_object* handle = handle_;
        handle_ = nullptr;
        return handle;
    }
    // For passing it on.
    Value value() const { return value::object(handle_); }

    // The rest need an object.
    Value read() const {
        Value content;
        checked(api->read(handle_, &content));
        return content;
    }
    bool is_instance(const Object& type) const { return checked(api->is_instance(handle_, type.handle_)) != 0; }
    Object attribute(const char* name) const { return from_result(api->get_attribute(handle_, name)); }
    void set_attribute(const char* name, const Value& to) const { checked(api->set_attribute(handle_, name, &to)); }
    int64_t length() const { return checked(api->length(handle_)); }
    Object item(const Value& key) const { return from_result(api->get_item(handle_, &key)); }
    Object item(int64_t index) const { return item(value::integer(index)); }
    void set_item(const Value& key, const Value& to) const { checked(api->set_item(handle_, &key, &to)); }
    Object call(std::initializer_list<Value> values = {}, cubinet_object* keywords = nullptr) const {
        return from_result(api->call(handle_, values.begin(), static_cast<int64_t>(values.size()), keywords));
    }

private:
    cubinet_object* handle_ = nullptr;
};

// An operator or a helper, as a static: `static Callee add = {"add.Tensor", "self other alpha=1", nullptr};`
using Callee = cubinet_callee;

// These throw the kind of `c10::Error` that matches Python's exception.
Object call_operator(Callee& callee, const Value* values, size_t count);
Object call_helper(Callee& callee, const Value* values, size_t count);

inline Object call_operator(Callee& callee, std::initializer_list<Value> values) {
    return call_operator(callee, values.begin(), values.size());
}
inline Object call_helper(Callee& callee, std::initializer_list<Value> values = {}) {
    return call_helper(callee, values.begin(), values.size());
}

// For a scope, takes the turn as pybind11 takes the GIL, or gives it up.
class Exclusive {
public:
    explicit Exclusive(bool exclusive) : before_(api->set_exclusive(exclusive)) {}
    Exclusive(const Exclusive&) = delete;
    Exclusive& operator=(const Exclusive&) = delete;
    ~Exclusive() { api->set_exclusive(before_); }

private:
    int before_;
};

// As a static, has a function run when the library is imported: after all static initialisers, and in their order.
class OnImport {
public:
    explicit OnImport(void (*function)(const Object& module));
    static void run_all(const Object& module);

private:
    void (*function_)(const Object&);
    OnImport* next_ = nullptr;
};

}  // namespace cubinet
