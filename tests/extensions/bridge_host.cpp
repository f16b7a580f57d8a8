// The functions of test_bridge.py that need no GPU.
#include <cassert>
#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "bridge_functions.h"

static Value sizes_of(const TensorHandle& tensor) {
    const cubinet_tensor& view = tensor.view(CUBINET_SIZES);
    return value::array(CUBINET_INTS, view.sizes, view.dimensions);
}

FUNCTION(kind) { return number(given[0].read().kind); }
FUNCTION(echo) { return Object(given[0].read()); }

FUNCTION(containers) {
    const bool truths[] = {true, false};
    const double reals[] = {0.5};
    const TensorHandle tensors[] = {given.tensor(0), {}};
    const Value pairs[] = {value::text("truths"),  value::array(CUBINET_BOOLS, truths, 2),
                           value::text("reals"),   value::array(CUBINET_FLOATS, reals, 1),
                           value::text("tensors"), value::array(CUBINET_TENSORS, tensors, 2)};
    return Object(value::array(CUBINET_DICT, pairs, 6));
}

FUNCTION(objects) {
    given[0].set_attribute("size", value::integer(given[1].length()));
    given[1].set_item(value::integer(0), given[0].attribute("size").value());
    Object builtins = Object::import("builtins");
    return tuple({given[1].item(-1).value(), value::boolean(given[1].is_instance(builtins.attribute("list"))),
                  value::object(api->type_of(given[1].get())), value::object(given.arguments->keywords)});
}

FUNCTION(properties) {
    TensorHandle tensor = given.tensor(0);
    const cubinet_tensor& view = tensor.view();
    return tuple({value::numbered(CUBINET_DTYPE, view.dtype), value::device(view.device_type, view.device_index),
                  value::numbered(CUBINET_LAYOUT, view.layout), value::integer(view.dimensions)});
}

FUNCTION(sizes) { return Object(sizes_of(given.tensor(0))); }

FUNCTION(strides) {
    TensorHandle tensor = given.tensor(0);
    const cubinet_tensor& view = tensor.view(CUBINET_STRIDES);
    return Object(value::array(CUBINET_INTS, view.strides, view.dimensions));
}

FUNCTION(address) { return number(reinterpret_cast<int64_t>(given.tensor(0).view(CUBINET_DATA).data)); }
FUNCTION(allocate) { return empty_like(given.tensor(0)); }

// Takes a tensor whose sizes are wanted, and the other arguments of `empty`.
FUNCTION(empty) {
    static Callee empty = {"empty.memory_format", "size dtype layout device pin_memory memory_format", nullptr};
    return call_operator(empty, {sizes_of(given.tensor(0)), given[1].read(), given[2].read(), given[3].read(),
                                 given[4].read(), given[5].read()});
}

// Resizes the first tensor, or has Python do something, and gives the second's sizes from before and after.
FUNCTION(resize) {
    static Callee resize = {"resize_", "self size memory_format=None", nullptr};
    TensorHandle second = given.tensor(1);
    Object before(sizes_of(second));
    if (TensorHandle first = given.tensor(0)) call_operator(resize, {first.value(), given[2].value()});
    else given[0].call();
    return tuple({before.value(), sizes_of(second)});
}

// Gives the sizes of what a function makes, from after its handle has given way to those of tensors made from it.
FUNCTION(sizes_of_replaced) {
    TensorHandle tensor = TensorHandle::from(given[0].call());
    Value sizes = sizes_of(tensor);
    for (int round = 0; round < 3; round++) {
        tensor = TensorHandle::from(Object(tensor.value()).attribute("t").call());
        tensor = TensorHandle::from(Object(tensor.value()).attribute("flatten").call());
        tensor.view();
    }
    return Object(sizes);
}

FUNCTION(keep) {
    static TensorHandle kept;
    if (given.arguments->count) kept = given.tensor(0);
    return kept ? Object(sizes_of(kept)) : Object();
}

static std::vector<Value> values_from(Given given, int first) {
    std::vector<Value> values;
    for (int at = first; at < given.arguments->count; at++)
        values.push_back(given.tensor(at) ? value::object(given[at].get()) : given[at].read());
    return values;
}

// Takes the operator's name, its parameters or None, and its arguments.
FUNCTION(operate) {
    Callee callee = {given.text(0), given.text(1), nullptr};
    std::vector<Value> values = values_from(given, 2);
    return call_operator(callee, values.data(), values.size());
}

FUNCTION(help) {
    Callee callee = {given.text(0), nullptr, nullptr};
    return call_helper(callee);
}

FUNCTION(call) { return given[0].call(); }

FUNCTION(select) {
    static Callee select = {"select.int", "self dim index", nullptr};
    return call_operator(select, {given.tensor(0).value(), value::integer(0), given[1].read()});
}

FUNCTION(caught) {
    try {
        return probe_select(given);
    } catch (const c10::IndexError& error) {
        return Object(value::text(error.what()));
    }
}

FUNCTION(fail) {
    TensorHandle held = given.tensor(1);
    switch (given.integer(0)) {
    case 0: throw c10::Error("plain \xff");
    case 1: throw c10::IndexError("index");
    case 2: throw c10::OutOfMemoryError("memory");
    case 3: throw std::invalid_argument("argument");
    case 4: throw std::out_of_range("range");
    case 5: throw std::bad_alloc();
    case 6: throw std::overflow_error("overflow");
    case 7: throw std::logic_error("logic");
    default: throw 8;
    }
}

FUNCTION(end) {
    Exclusive scope(given.integer(1));
    if (given.integer(0) == 0) exit(3);
    assert(given.integer(0) != 1);
    abort();
}

// Gives the number of other calls that it met.
FUNCTION(meet) {
    static int inside;
    int others = inside++;
    for (int count = 0; count < 50; count++) empty_like(given.tensor(0));
    return number(others + --inside);
}

FUNCTION(capsule) {
    cubinet_callback destroy = [](void* pointer, const cubinet_arguments*) {
        return Object::steal(static_cast<cubinet_object*>(pointer)).call().release();
    };
    return Object::from_result(api->new_capsule(this_library, given[0].release(), "probe", destroy));
}

FUNCTION(unwrap) { return Object::borrow(static_cast<cubinet_object*>(api->capsule_pointer(given[0].get(), "probe"))); }

// A function that owns the object that it returns.
FUNCTION(closure) {
    cubinet_callback call = [](void* data, const cubinet_arguments*) {
        return Object::borrow(static_cast<cubinet_object*>(data)).release();
    };
    cubinet_callback destroy = [](void* data, const cubinet_arguments*) {
        return api->release(static_cast<cubinet_object*>(data)), static_cast<cubinet_object*>(nullptr);
    };
    cubinet_function wanted = {"made", nullptr, nullptr, call, destroy, given[0].release(), CUBINET_EXCLUSIVE};
    return Object::from_result(api->new_function(this_library, &wanted));
}
