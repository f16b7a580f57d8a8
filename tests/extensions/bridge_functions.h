// Binds functions straight to the ABI, so that its tests depend on no other header.
#pragma once

#include <cubinet/bridge/raised.h>
#include <cubinet/bridge/tensor_handle.h>

using namespace cubinet;

struct Given {
    const cubinet_arguments* arguments;
    Object operator[](int at) const { return Object::borrow(arguments->objects[at]); }
    TensorHandle tensor(int at) const { return TensorHandle::from(arguments->objects[at]); }
    int64_t integer(int at) const { return (*this)[at].read().integer; }
    const char* text(int at) const { return static_cast<const char*>((*this)[at].read().pointer); }
};

inline void define(const Object& module, const char* name, Object (*function)(Given), int flags) {
    cubinet_callback call = [](void* data, const cubinet_arguments* arguments) {
        return reinterpret_cast<Object (*)(Given)>(data)({arguments}).release();
    };
    cubinet_function wanted = {name, "probe", "A probe.", call, nullptr, reinterpret_cast<void*>(function), flags};
    module.set_attribute(name, Object::from_result(api->new_function(this_library, &wanted)).value());
}

#define FUNCTION_WITH(name, flags) \
    static Object probe_##name(Given); \
    static OnImport define_##name([](const Object& module) { define(module, #name, probe_##name, flags); }); \
    static Object probe_##name([[maybe_unused]] Given given)
#define FUNCTION(name) FUNCTION_WITH(name, CUBINET_EXCLUSIVE)

inline Object number(int64_t integer) { return Object(value::integer(integer)); }

inline Object tuple(std::initializer_list<Value> items) {
    return Object(value::array(CUBINET_TUPLE, items.begin(), items.size()));
}

inline Object empty_like(const TensorHandle& tensor) {
    static Callee callee = {"empty_like", "self dtype=None layout=None device=None pin_memory=None", nullptr};
    return call_operator(callee, {tensor.value(), value::none(), value::none(), value::none(), value::none()});
}
