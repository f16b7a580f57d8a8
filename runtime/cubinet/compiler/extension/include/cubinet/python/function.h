// Makes a Python function of a C++ one. Only the conversions are templates; library/python/functions.cpp has the rest.
#pragma once

#include <cubinet/bridge/callables.h>
#include <cubinet/python/arguments.h>

namespace pybind11 {

// What may follow a function in a `def`, beside a docstring, a policy and the names of its parameters.
struct name {
    name(const char* text) : value(text) {}
    const char* value;
};
struct doc {
    doc(const char* text) : value(text) {}
    const char* value;
};
struct scope {
    scope(handle owner) : value(owner) {}
    handle value;
};
struct sibling {
    sibling(handle function) : value(function) {}
    handle value;
};
struct is_method {
    explicit is_method(handle type) : value(type) {}
    handle value;
};
struct is_operator {};
struct kw_only {};
struct pos_only {};
struct prepend {};
template <size_t Nurse, size_t Patient>
struct keep_alive {};

template <class... Guards>
struct call_guard {
    struct type {};
};
template <class First, class... Rest>
struct call_guard<First, Rest...> {
    struct type {
        First first{};
        typename call_guard<Rest...>::type rest{};
    };
};

// For a scope, says what the docstrings of new functions have in them.
class options {
public:
    struct State {
        bool signatures = true;
        bool docstrings = true;
        bool enum_members = true;
    };
    static State& current();

    options() : before_(current()) {}
    options(const options&) = delete;
    ~options() { current() = before_; }
    options& disable_function_signatures() { return set(current().signatures, false); }
    options& enable_function_signatures() { return set(current().signatures, true); }
    options& disable_user_defined_docstrings() { return set(current().docstrings, false); }
    options& enable_user_defined_docstrings() { return set(current().docstrings, true); }
    options& disable_enum_members_docstring() { return set(current().enum_members, false); }
    options& enable_enum_members_docstring() { return set(current().enum_members, true); }

private:
    options& set(bool& option, bool to) {
        option = to;
        return *this;
    }

    State before_;
};

namespace detail {

enum class Takes : uint8_t { one, other_positional, other_keywords };

// The type of a parameter or a result.
struct type_entry {
    const name_part* parts;
    size_t count;
    Takes takes;
};

template <class T>
inline constexpr type_entry entry_of = {
    type_caster<T>::name.parts,
    sizeof(type_caster<T>::name.parts) / sizeof(name_part),
    std::is_same_v<T, args>     ? Takes::other_positional
    : std::is_same_v<T, kwargs> ? Takes::other_keywords
                                : Takes::one,
};
template <class T>
using result_t = std::conditional_t<std::is_void_v<T>, std::nullptr_t, intrinsic_t<T>>;

struct invocation {
    void* target;
    cubinet_object* const* objects;  // one for each parameter
    const uint8_t* converts;         // likewise
    return_value_policy policy;
    cubinet_object* result;  // a new reference, or null for None
};

// Returns whether the arguments had the right types, and so the function was called.
using invoker = bool (*)(invocation&);

// Gathers what is said of one overload. It owns `target` from the start.
class function_builder {
public:
    // `types` has the result's, and then each parameter's.
    function_builder(invoker invoke, void* target, void (*destroy)(void*), const type_entry* const* types, size_t arity);
    function_builder(const function_builder&) = delete;
    ~function_builder();

    void add(const char* docstring);
    void add(const doc& docstring) { add(docstring.value); }
    void add(const name& given);
    void add(const scope& given);
    void add(const sibling& given);
    void add(const is_method& given);
    void add(const arg& parameter);
    void add(const arg_v& parameter);
    void add(return_value_policy policy);
    void add(is_operator);
    void add(kw_only);
    void add(pos_only);
    void add(prepend);
    template <size_t Nurse, size_t Patient>
    void add(keep_alive<Nurse, Patient>) {
        add_tie(Nurse, Patient);
    }
    template <class... Guards>
    void add(call_guard<Guards...>) {}

    object finish();

private:
    void add_tie(size_t nurse, size_t patient);

    struct Parts;
    Parts* parts_;
};

template <class... Extras>
struct guard_in {
    using type = call_guard<>::type;
};
template <class First, class... Rest>
struct guard_in<First, Rest...> : guard_in<Rest...> {};
template <class... Guards, class... Rest>
struct guard_in<call_guard<Guards...>, Rest...> : call_guard<Guards...> {};

template <class Function, class Guard, class Signature, class Indices>
struct binding;

template <class Function, class Guard, class Result, class... Parameters, size_t... At>
struct binding<Function, Guard, cubinet::Signature<Result, Parameters...>, std::index_sequence<At...>> {
    using Casters = cubinet::Slots<cubinet::Slot<At, make_caster<Parameters>>...>;

    static constexpr const type_entry* types[] = {&entry_of<result_t<Result>>, &entry_of<intrinsic_t<Parameters>>...};

    static Result call(Function& function, [[maybe_unused]] Casters& casters) {
        [[maybe_unused]] Guard guard{};
        return function(
            static_cast<cubinet::Slot<At, make_caster<Parameters>>&>(casters).item.template get<Parameters>()...);
    }

    static bool invoke(invocation& given) {
        Casters casters;
        if (!(... && load_as<Parameters>(static_cast<cubinet::Slot<At, make_caster<Parameters>>&>(casters).item,
                                         given.objects[At], given.converts[At])))
            return false;
        Function& function = *static_cast<Function*>(given.target);
        if constexpr (std::is_void_v<Result>) {
            call(function, casters);
        } else {
            handle parent = sizeof...(At) ? given.objects[0] : nullptr;
            given.result = cast_value(call(function, casters), given.policy, parent).ptr();
            if (!given.result) from_cast(handle());
        }
        return true;
    }
};

// Calls a method on its first argument.
template <class Self, class Method, class Signature = cubinet::signature_t<Method>>
struct method_call;
template <class Self, class Method, class Result, class... Parameters>
struct method_call<Self, Method, cubinet::Signature<Result, Parameters...>> {
    Result operator()(Self& self, Parameters... arguments) const {
        return (self.*method)(std::forward<Parameters>(arguments)...);
    }
    Method method;
};

template <class Class, class Member>
Class* class_of(Member Class::*);

template <class Function, class Result, class... Parameters, class... Extras>
object make_function(Function&& function, cubinet::Signature<Result, Parameters...>, const Extras&... extras) {
    using Stored = std::decay_t<Function>;
    using Binding = binding<Stored, typename guard_in<Extras...>::type, cubinet::Signature<Result, Parameters...>,
                            std::index_sequence_for<Parameters...>>;
    function_builder builder(Binding::invoke, new Stored(std::forward<Function>(function)), cubinet::delete_as<Stored>,
                             Binding::types, sizeof...(Parameters));
    (builder.add(extras), ...);
    return builder.finish();
}

// A method is called on a `Self`, or on its own class if that is `void`.
template <class Self = void, class Function, class... Extras>
object bind(Function&& function, const Extras&... extras) {
    using Bare = std::decay_t<Function>;
    if constexpr (std::is_member_function_pointer_v<Bare>) {
        using Own = std::remove_pointer_t<decltype(class_of(function))>;
        using Call = method_call<std::conditional_t<std::is_void_v<Self>, Own, Self>, Bare>;
        return make_function(Call{function}, cubinet::signature_t<Call>(), extras...);
    } else {
        return make_function(std::forward<Function>(function), cubinet::signature_t<Bare>(), extras...);
    }
}

// Sets an attribute of a module or a class to a function, which joins any overloads that are there.
void define(handle owner, const char* name, handle function);
// What `owner` itself has by that name, or None.
object own_attribute(handle owner, const char* name);

template <class... Parameters>
struct overload_chooser {
    template <class Result>
    constexpr auto operator()(Result (*function)(Parameters...)) const {
        return function;
    }
    template <class Result, class Class>
    constexpr auto operator()(Result (Class::*method)(Parameters...), std::false_type = {}) const {
        return method;
    }
    template <class Result, class Class>
    constexpr auto operator()(Result (Class::*method)(Parameters...) const, std::true_type) const {
        return method;
    }
};
template <class... Parameters>
using overload_cast_impl = overload_chooser<Parameters...>;

}  // namespace detail

template <class... Parameters>
inline constexpr detail::overload_chooser<Parameters...> overload_cast = {};
inline constexpr std::true_type const_ = {};

class cpp_function : public function {
public:
    cpp_function() = default;
    cpp_function(std::nullptr_t) {}
    cpp_function(handle value, borrowed_t tag) : function(value, tag) {}
    cpp_function(handle value, stolen_t tag) : function(value, tag) {}
    template <class Function, class... Extras, std::enable_if_t<!detail::is_object<Function>, int> = 0>
    cpp_function(Function&& target, const Extras&... extras)
        : function(detail::bind(std::forward<Function>(target), extras...).release(), stolen_t()) {}

    object name() const { return attr("__name__"); }
};

}  // namespace pybind11

namespace torch {

// Errors are PyTorch's with or without this.
template <class Function>
std::decay_t<Function> wrap_pybind_function(Function&& function) {
    return std::forward<Function>(function);
}

template <class Result, class... Parameters>
auto wrap_pybind_function_no_gil(Result (*function)(Parameters...)) {
    return [function](Parameters... arguments) -> Result {
        pybind11::gil_scoped_release released;
        return function(std::forward<Parameters>(arguments)...);
    };
}

}  // namespace torch
