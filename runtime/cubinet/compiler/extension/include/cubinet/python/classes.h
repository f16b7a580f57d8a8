// Binds C++ classes. Whatever holder one names, its instances own their values through a `std::shared_ptr`.
#pragma once

#include <cubinet/python/module.h>

#include <memory>

namespace pybind11 {

// What may follow the name of a class, beside a docstring and its base.
struct dynamic_attr {};
struct is_final {};
struct multiple_inheritance {};
struct module_local {  // every class is
    explicit module_local(bool = true) {}
};

struct nodelete {
    void operator()(const void*) const {}
};

template <class T, class... Options>
class class_;

namespace detail {

using owner = std::shared_ptr<void>;
// Returns the owner that a value already has. If it has none, makes one if `take` is set.
using find_owner = owner (*)(void* value, bool take);

class class_builder {
public:
    class_builder(handle scope, const char* name, const std::type_info& type, find_owner own);

    template <class T, class Base>
    void add_base() {
        add_base(typeid(Base), [](void* value) -> void* { return static_cast<Base*>(static_cast<T*>(value)); });
    }
    template <class T, class Base, class... Options>
    void add(const class_<Base, Options...>&) {
        add_base<T, Base>();
    }
    template <class T>
    void add(const char* docstring) {
        docstring_ = docstring;
    }
    template <class T>
    void add(dynamic_attr) {
        has_dict_ = true;
    }
    template <class T>
    void add(is_final) {
        is_final_ = true;
    }
    template <class T>
    void add(multiple_inheritance) {}
    template <class T>
    void add(module_local) {}

    object finish();

private:
    void add_base(const std::type_info& base, void* (*upcast)(void*));

    handle scope_;
    const char* name_;
    const std::type_info& type_;
    const char* docstring_ = nullptr;
    bool has_dict_ = false;
    bool is_final_ = false;
};

handle cast_owned(const typed_pointer& value, owner value_owner);
// The owner of what an instance holds. Throws if it only refers to its value.
owner owner_in(handle instance);
void give_value(handle instance, const std::type_info& type, void* value, owner value_owner);
void add_conversion(const std::type_info& to, bool (*accepts)(handle));
void define_property(handle type, const char* name, handle getter, handle setter, const char* docstring, bool is_static);
void define_static(handle type, const char* name, handle function);
object make_python_iterator(handle next);

template <class T>
owner shared_owner(std::enable_shared_from_this<T>* value) {
    return value->weak_from_this().lock();
}
inline owner shared_owner(...) { return nullptr; }

template <class T, class Holder>
owner own(void* value, bool take) {
    if (owner existing = shared_owner(static_cast<T*>(value))) return existing;
    if (!take) return nullptr;
    return std::shared_ptr<T>(Holder(static_cast<T*>(value)));
}

template <class T, class Deleter>
class type_caster<std::unique_ptr<T, Deleter>> {
public:
    static constexpr auto name = const_name<T>();
    static handle cast(std::unique_ptr<T, Deleter>&& source, return_value_policy, handle) {
        typed_pointer value = with_types(source.get());
        return cast_owned(value, std::const_pointer_cast<std::remove_const_t<T>>(std::shared_ptr<T>(std::move(source))));
    }
};

template <class T>
class type_caster<std::shared_ptr<T>> : instance_caster {
    CUBINET_CASTER_OF(shared_, const_name<T>())

    bool load(handle source, bool convert) {
        if (!load_instance(source, convert, typeid(T))) return false;
        if (value) shared_ = std::shared_ptr<T>(owner_in(converted_ ? converted_ : source), static_cast<T*>(value));
        return true;
    }
    static handle cast(const std::shared_ptr<T>& source, return_value_policy, handle) {
        return cast_owned(with_types(source.get()), std::const_pointer_cast<std::remove_const_t<T>>(source));
    }

private:
    std::shared_ptr<T> shared_;
};

// The `self` of a constructor: an instance that has no value yet.
template <class T>
struct unmade {
    template <class Made>
    void become(Made&& made) const {
        using Bare = std::decay_t<Made>;
        if constexpr (std::is_pointer_v<Bare>) {
            give_value(instance, typeid(T), static_cast<T*>(made), nullptr);
        } else if constexpr (std::is_base_of_v<T, Bare>) {
            become(new Bare(std::forward<Made>(made)));
        } else {
            std::shared_ptr<T> shared(std::forward<Made>(made));
            give_value(instance, typeid(T), shared.get(), shared);
        }
    }
    handle instance;
};

template <class T>
class type_caster<unmade<T>> {
    PYBIND11_TYPE_CASTER(unmade<T>, const_name<T>());
    bool load(handle source, bool) {
        value.instance = source;
        return isinstance<T>(source);
    }
};

template <class T, class Factory, class Result, class... Parameters>
auto constructor_from(Factory factory, cubinet::Signature<Result, Parameters...>) {
    return [factory = std::move(factory)](unmade<T> self, Parameters... arguments) mutable {
        self.become(factory(std::forward<Parameters>(arguments)...));
    };
}

// Each of these adds methods to a class, in `execute`.
struct definition {};

template <class... Parameters>
struct constructor : definition {
    template <class Class, class... Extras>
    void execute(Class& bound, const Extras&... extras) const {
        using T = typename Class::type;
        auto construct = [](unmade<T> self, Parameters... arguments) {
            if constexpr (std::is_constructible_v<T, Parameters...>) {
                self.become(new T(std::forward<Parameters>(arguments)...));
            } else {
                self.become(new T{std::forward<Parameters>(arguments)...});
            }
        };
        bound.def("__init__", construct, extras...);
    }
};

template <class Factory>
struct factory : definition {
    template <class Class, class... Extras>
    void execute(Class& bound, const Extras&... extras) const {
        bound.def("__init__", constructor_from<typename Class::type>(make, cubinet::signature_t<Factory>()), extras...);
    }
    Factory make;
};

template <class Get, class Set>
struct pickler : definition {
    template <class Class, class... Extras>
    void execute(Class& bound, const Extras&... extras) const {
        bound.def("__getstate__", get);
        bound.def("__setstate__", constructor_from<typename Class::type>(set, cubinet::signature_t<Set>()), extras...);
    }
    Get get;
    Set set;
};

template <class T, class... Options>
struct holder_in {
    using type = std::unique_ptr<T>;
};
template <class T, class First, class... Rest>
struct holder_in<T, First, Rest...> {
    static_assert(!std::is_base_of_v<T, First>,
                  "cubinet does not support trampoline classes, by which Python overrides virtual methods");
    using type = std::conditional_t<std::is_base_of_v<First, T>, typename holder_in<T, Rest...>::type, First>;
};

inline const char* docstring_in() { return nullptr; }
template <class First, class... Rest>
const char* docstring_in([[maybe_unused]] const First& first, [[maybe_unused]] const Rest&... rest) {
    if constexpr (std::is_convertible_v<const First&, const char*>) return first;
    else return docstring_in(rest...);
}

}  // namespace detail

template <class... Parameters>
detail::constructor<Parameters...> init() {
    return {};
}
template <class Factory>
detail::factory<std::decay_t<Factory>> init(Factory&& factory) {
    return {{}, std::forward<Factory>(factory)};
}
template <class Get, class Set>
detail::pickler<std::decay_t<Get>, std::decay_t<Set>> pickle(Get&& get, Set&& set) {
    return {{}, std::forward<Get>(get), std::forward<Set>(set)};
}

template <class T, class... Options>
class class_ : public object {
public:
    using type = T;
    using holder_type = typename detail::holder_in<T, Options...>::type;

    class_(handle value, borrowed_t tag) : object(value, tag) {}
    class_(handle value, stolen_t tag) : object(value, tag) {}
    template <class... Extras>
    class_(handle owner, const char* class_name, const Extras&... extras) {
        detail::class_builder builder(owner, class_name, typeid(T), detail::own<T, holder_type>);
        (add_if_base<Options>(builder), ...);
        (builder.add<T>(extras), ...);
        m_ptr = builder.finish().release().ptr();
    }

    template <class Function, class... Extras>
    class_& def(const char* method_name, Function&& function, const Extras&... extras) {
        object made = detail::bind<T>(std::forward<Function>(function), name(method_name), is_method(*this),
                                      sibling(detail::own_attribute(*this, method_name)), extras...);
        detail::define(*this, method_name, made);
        return *this;
    }
    template <class Definition, class... Extras,
              std::enable_if_t<std::is_base_of_v<detail::definition, Definition>, int> = 0>
    class_& def(const Definition& definition, const Extras&... extras) {
        definition.execute(*this, extras...);
        return *this;
    }
    template <class Function, class... Extras>
    class_& def_static(const char* method_name, Function&& function, const Extras&... extras) {
        object made = detail::bind(std::forward<Function>(function), name(method_name), scope(*this),
                                   sibling(detail::own_attribute(*this, method_name)), extras...);
        detail::define_static(*this, method_name, made);
        return *this;
    }

    template <class Getter, class Setter, class... Extras>
    class_& def_property(const char* field, const Getter& getter, const Setter& setter, const Extras&... extras) {
        detail::define_property(*this, field, accessor(getter, return_value_policy::reference_internal, extras...),
                                accessor(setter, extras...), detail::docstring_in(extras...), false);
        return *this;
    }
    template <class Getter, class Setter, class... Extras>
    class_& def_property_static(const char* field, const Getter& getter, const Setter& setter, const Extras&... extras) {
        detail::define_property(*this, field, accessor(getter, return_value_policy::reference, extras...),
                                accessor(setter, extras...), detail::docstring_in(extras...), true);
        return *this;
    }
    template <class Getter, class... Extras>
    class_& def_property_readonly(const char* field, const Getter& getter, const Extras&... extras) {
        return def_property(field, getter, nullptr, extras...);
    }
    template <class Getter, class... Extras>
    class_& def_property_readonly_static(const char* field, const Getter& getter, const Extras&... extras) {
        return def_property_static(field, getter, nullptr, extras...);
    }

    template <class Class, class Field, class... Extras>
    class_& def_readwrite(const char* field, Field Class::*member, const Extras&... extras) {
        auto get = [member](const T& self) -> const Field& { return self.*member; };
        auto set = [member](T& self, const Field& value) { self.*member = value; };
        return def_property(field, get, set, extras...);
    }
    template <class Class, class Field, class... Extras>
    class_& def_readonly(const char* field, Field Class::*member, const Extras&... extras) {
        auto get = [member](const T& self) -> const Field& { return self.*member; };
        return def_property(field, get, nullptr, extras...);
    }
    template <class Field, class... Extras>
    class_& def_readwrite_static(const char* field, Field* variable, const Extras&... extras) {
        auto get = [variable](handle) -> const Field& { return *variable; };
        auto set = [variable](handle, const Field& value) { *variable = value; };
        return def_property_static(field, get, set, extras...);
    }
    template <class Field, class... Extras>
    class_& def_readonly_static(const char* field, const Field* variable, const Extras&... extras) {
        auto get = [variable](handle) -> const Field& { return *variable; };
        return def_property_static(field, get, nullptr, extras...);
    }

private:
    template <class Option>
    static void add_if_base([[maybe_unused]] detail::class_builder& builder) {
        if constexpr (std::is_base_of_v<Option, T>) builder.add_base<T, Option>();
    }

    template <class Function, class... Extras>
    object accessor([[maybe_unused]] const Function& function, [[maybe_unused]] const Extras&... extras) {
        if constexpr (std::is_null_pointer_v<Function>) return object();
        else if constexpr (detail::is_object<Function>) return function;
        else return detail::bind<T>(function, scope(*this), extras...);
    }
};

template <class From, class To>
void implicitly_convertible() {
    detail::add_conversion(typeid(To), [](handle source) {
        detail::make_caster<From> caster;
        return detail::load_as<From>(caster, source, false);
    });
}

namespace detail {

template <return_value_policy Policy, class Iterator, class End, class Pick, class... Extras>
iterator iterate(Iterator first, End last, Pick pick, const Extras&... extras) {
    auto next = [first, last, pick, is_first = true](handle) mutable -> decltype(pick(first)) {
        if (!is_first && first != last) ++first;
        is_first = false;
        if (first == last) throw stop_iteration();
        return pick(first);
    };
    return make_python_iterator(detail::bind(next, Policy, extras...));
}

}  // namespace detail

#define CUBINET_ITERATOR(function, item) \
    template <return_value_policy Policy = return_value_policy::reference_internal, class Iterator, class End, \
              class... Extras> \
    iterator function(Iterator first, End last, const Extras&... extras) { \
        return detail::iterate<Policy>(first, last, [](Iterator& at) -> decltype(auto) { return (item); }, extras...); \
    } \
    template <return_value_policy Policy = return_value_policy::reference_internal, class Container> \
    iterator function(Container& container) { \
        return function<Policy>(std::begin(container), std::end(container)); \
    }
CUBINET_ITERATOR(make_iterator, *at)
CUBINET_ITERATOR(make_key_iterator, (*at).first)
CUBINET_ITERATOR(make_value_iterator, (*at).second)
#undef CUBINET_ITERATOR

}  // namespace pybind11
