// Bound classes and enums, and their instances. Only the thread that has the turn uses what is kept here.
#include <cubinet/python/enums.h>
#include <cxxabi.h>

#include <map>
#include <typeindex>
#include <vector>

#include "calls.h"

using cubinet::api;
using cubinet::Callee;

namespace pybind11::detail {
namespace {

constexpr char slot_name[] = "_cubinet_instance";

struct Class;

struct Base {
    const Class* bound;
    void* (*upcast)(void*);
};

struct Class {
    object type;
    find_owner own = nullptr;
    std::vector<Base> bases;
    std::vector<bool (*)(handle)> conversions;
};

// What a Python object holds, through a capsule.
struct Instance {
    const Class* bound;
    void* value;
    std::vector<void*> addresses;  // of the value and of its bases
    object self;                   // a weak reference
    std::vector<object> patients;  // out of the collector's sight, so that they outlive the value
    owner value_owner;             // null if it only refers to the value
};

struct Registry {
    std::map<std::type_index, Class> classes;
    std::multimap<const void*, Instance*> instances;
};

Registry& registry() {
    static auto* kept = new Registry;
    return *kept;
}

Class* find_class(const std::type_info& type) {
    auto entry = registry().classes.find(type);
    return entry != registry().classes.end() && entry->second.type ? &entry->second : nullptr;
}

Class& class_for(const std::type_info& type) {
    Class* bound = find_class(type);
    if (!bound) throw_unbound(type);
    return *bound;
}

Class& new_class(const char* name, const std::type_info& type) {
    if (find_class(type)) pybind11_fail("generic_type: type \"" + std::string(name) + "\" is already registered!");
    return registry().classes[type] = Class();
}

// Null if `to` is neither `from` nor one of its bases.
void* upcast(void* value, const Class* from, const Class* to) {
    if (from == to) return value;
    for (const Base& base : from->bases)
        if (void* found = upcast(base.upcast(value), base.bound, to)) return found;
    return nullptr;
}

void add_addresses(void* value, const Class* bound, std::vector<void*>& addresses) {
    addresses.push_back(value);
    for (const Base& base : bound->bases) add_addresses(base.upcast(value), base.bound, addresses);
}

Instance* instance_in(handle source) {
    object held = reinterpret_steal<object>(api->get_attribute(source.ptr(), slot_name));
    if (held) return static_cast<Instance*>(api->capsule_pointer(held.ptr(), slot_name));
    reinterpret_steal<object>(api->take_error());
    return nullptr;
}

cubinet_object* destroy_instance(void* data, const cubinet_arguments*) {
    std::unique_ptr<Instance> instance(static_cast<Instance*>(data));
    for (void* address : instance->addresses) {
        auto entry = registry().instances.lower_bound(address);
        while (entry->second != instance.get()) ++entry;
        registry().instances.erase(entry);
    }
    return nullptr;
}

void attach(handle self, const Class& bound, void* value, owner value_owner) {
    static Callee helper = {"classes.attach", nullptr, nullptr};
    auto instance = std::make_unique<Instance>();
    instance->bound = &bound;
    instance->value = value;
    instance->value_owner = std::move(value_owner);
    object held = take(api->new_capsule(cubinet::this_library, instance.get(), slot_name, destroy_instance));
    Instance& listed = *instance.release();
    listed.self = ask(helper, {value_of(self), value_of(held)});
    add_addresses(value, &bound, listed.addresses);
    for (void* address : listed.addresses) registry().instances.emplace(address, &listed);
}

object new_instance(const Class& bound, void* value, owner value_owner) {
    static Callee helper = {"classes.new_instance", nullptr, nullptr};
    object made = ask(helper, {value_of(bound.type)});
    attach(made, bound, value, std::move(value_owner));
    return made;
}

// The Python object that already stands for a value, or null.
object find_instance(const Class& bound, const void* value) {
    static Callee helper = {"classes.first_alive", nullptr, nullptr};
    collected_arguments references;
    auto [entry, end] = registry().instances.equal_range(value);
    if (entry == end) return object();
    for (; entry != end; ++entry) {
        const Instance& instance = *entry->second;
        if (upcast(instance.value, instance.bound, &bound) == value) references.add_positional(instance.self);
    }
    object found = ask(helper, {value_of(references.to_tuple())});
    return found.is_none() ? object() : found;
}

// A value is shown as the most derived class, if that has been bound.
std::pair<const Class*, void*> most_derived(const typed_pointer& value) {
    if (const Class* whole = find_class(*value.whole_type)) return {whole, const_cast<void*>(value.whole)};
    return {&class_for(*value.type), const_cast<void*>(value.pointer)};
}

// Returns what the class makes of an object that it can be converted from, or null.
object converted(const Class& bound, handle source) {
    static thread_local const Class* converting;  // its constructor must not convert in turn
    if (converting == &bound) return object();
    for (auto accepts : bound.conversions) {
        if (!accepts(source)) continue;
        cubinet::Value argument = value_of(source);
        const Class* outer = std::exchange(converting, &bound);
        object made = reinterpret_steal<object>(api->call(bound.type.ptr(), &argument, 1, nullptr));
        converting = outer;
        if (made) return made;
        reinterpret_steal<object>(api->take_error());
    }
    return object();
}

}  // namespace

// Names

std::string readable_name(const std::type_info& type) {
    std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), free);
    return name ? name.get() : type.name();
}

std::string shown_name(const std::type_info& type) {
    handle bound = bound_type(type);
    if (!bound) return readable_name(type);
    return std::string(str(bound.attr("__module__"))) + "." + std::string(str(bound.attr("__qualname__")));
}

handle bound_type(const std::type_info& type) {
    const Class* bound = find_class(type);
    return bound ? handle(bound->type) : handle();
}

void throw_unbound(const std::type_info& type) { throw type_error("Unregistered type : " + readable_name(type)); }

// Classes

class_builder::class_builder(handle scope, const char* name, const std::type_info& type, find_owner own)
    : scope_(scope), name_(name), type_(type) {
    new_class(name, type).own = own;
}

void class_builder::add_base(const std::type_info& base, void* (*to_base)(void*)) {
    const Class* bound = find_class(base);
    if (!bound) pybind11_fail(std::string(name_) + " has the base " + readable_name(base) + ", which is not bound yet");
    registry().classes[type_].bases.push_back({bound, to_base});
}

object class_builder::finish() {
    static Callee helper = {"classes.new_class", nullptr, nullptr};
    Class& bound = registry().classes[type_];
    list bases;
    for (const Base& base : bound.bases) bases.append(base.bound->type);
    const char* docstring = options::current().docstrings ? docstring_ : nullptr;
    bound.type = ask(helper, {value_of(scope_), cubinet::value::text(name_), value_of(bases), text_or_none(docstring),
                              cubinet::value::boolean(has_dict_), cubinet::value::boolean(is_final_)});
    return bound.type;
}

void add_conversion(const std::type_info& to, bool (*accepts)(handle)) { class_for(to).conversions.push_back(accepts); }

void define_property(handle type, const char* name, handle getter, handle setter, const char* docstring,
                     bool is_static) {
    static Callee helper = {"classes.define_property", nullptr, nullptr};
    ask(helper, {value_of(type), cubinet::value::text(name), value_of(getter), value_of(setter),
                 text_or_none(docstring), cubinet::value::boolean(is_static)});
}

void define_static(handle type, const char* name, handle function) {
    setattr(type, name, call_in("builtins", "staticmethod", {function}));
}

object make_python_iterator(handle next) {
    static Callee helper = {"classes.Iterator", nullptr, nullptr};
    return ask(helper, {value_of(next)});
}

// Instances

bool has_value(handle instance) { return instance_in(instance); }

void give_value(handle instance, const std::type_info& type, void* value, owner value_owner) {
    gil_scoped_acquire acquired;  // the constructor may have a guard that released it
    if (!value) throw type_error("pybind11::init(): factory function returned nullptr");
    const Class& bound = class_for(type);
    attach(instance, bound, value, value_owner ? std::move(value_owner) : bound.own(value, true));
}

bool instance_caster::load_instance(handle source, bool convert, const std::type_info& type) {
    const Class* bound = find_class(type);
    if (source.is_none()) {
        value = nullptr;
        return convert;
    }
    if (!bound) return false;
    if (!isinstance(source, bound->type)) {
        if (convert) converted_ = converted(*bound, source);
        if (!converted_) return false;
        source = converted_;
    }
    const Instance* instance = instance_in(source);
    if (!instance) throw type_error(shown_name(type) + ".__init__() must be called when overriding __init__");
    value = upcast(instance->value, instance->bound, bound);
    return value;
}

handle cast_instance(const typed_pointer& source, return_value_policy policy, handle parent, copiers how) {
    if (!source.pointer) return none().release();
    auto [bound, value] = most_derived(source);
    bool is_temporary = policy == return_value_policy::move;
    if (object existing = is_temporary ? object() : find_instance(*bound, value)) return existing.release();

    if (policy == return_value_policy::copy || is_temporary) {
        if (!how.copy && !(is_temporary && how.move))
            throw cast_error("a " + readable_name(*source.type) + " cannot be copied, so it needs a return_value_policy");
        void* made = is_temporary && how.move ? how.move(const_cast<void*>(source.pointer)) : how.copy(source.pointer);
        const Class& own_class = class_for(*source.type);
        return new_instance(own_class, made, own_class.own(made, true)).release();
    }
    bool takes = policy == return_value_policy::automatic || policy == return_value_policy::take_ownership;
    object made = new_instance(*bound, value, bound->own(value, takes));
    if (policy == return_value_policy::reference_internal && parent) tie(made, parent);
    return made.release();
}

handle cast_owned(const typed_pointer& source, owner value_owner) {
    if (!source.pointer) return none().release();
    auto [bound, value] = most_derived(source);
    object existing = find_instance(*bound, value);
    if (!existing) return new_instance(*bound, value, std::move(value_owner)).release();
    Instance& instance = *instance_in(existing);
    if (!instance.value_owner) instance.value_owner = std::move(value_owner);
    return existing.release();
}

owner owner_in(handle instance) {
    owner found = instance_in(instance)->value_owner;
    if (!found) throw cast_error("Unable to cast from non-held to held instance (T& to Holder<T>)");
    return found;
}

void tie(handle nurse, handle patient) {
    static Callee helper = {"classes.keep_alive", nullptr, nullptr};
    if (nurse.is_none() || patient.is_none() || nurse.is(patient)) return;
    if (Instance* instance = instance_in(nurse)) instance->patients.push_back(reinterpret_borrow<object>(patient));
    else ask(helper, {value_of(nurse), value_of(patient)});
}

// Addresses

bool type_caster<void>::load(handle source, bool) {
    pointer_ = nullptr;
    if (capsule::check_(source)) pointer_ = reinterpret_borrow<capsule>(source).get_pointer();
    else if (const Instance* instance = instance_in(source)) pointer_ = instance->value;
    return pointer_ || source.is_none();
}

handle type_caster<void>::cast(const void* source, return_value_policy, handle) {
    return source ? capsule(source).release() : none().release();
}

// Enums

object new_enum(handle scope, const char* name, const std::type_info& type, const char* docstring, bool is_scoped,
                bool is_arithmetic) {
    static Callee helper = {"enums.new_enum", nullptr, nullptr};
    Class& bound = new_class(name, type);
    bound.type = ask(helper, {value_of(scope), cubinet::value::text(name), text_or_none(docstring),
                              cubinet::value::boolean(is_scoped), cubinet::value::boolean(is_arithmetic),
                              cubinet::value::boolean(options::current().enum_members)});
    return bound.type;
}

void add_member(handle type, const char* name, const cubinet::Value& number, const char* docstring) {
    static Callee helper = {"enums.add_member", nullptr, nullptr};
    ask(helper, {value_of(type), cubinet::value::text(name), number, text_or_none(docstring)});
}

void export_members(handle type, handle scope) {
    for (auto member : dict(type.attr("__members__"))) setattr(scope, member.first, member.second);
}

bool load_enum(handle source, bool convert, const std::type_info& type, int64_t& number) {
    const Class* bound = find_class(type);
    if (!bound) return false;
    object member = reinterpret_borrow<object>(source);
    if (!isinstance(source, bound->type)) member = convert ? converted(*bound, source) : object();
    if (!member) return false;
    number = int_(getattr(member, "_value"));
    return true;
}

handle cast_enum(const cubinet::Value& number, const std::type_info& type) {
    static Callee helper = {"enums.member_of", nullptr, nullptr};
    return ask(helper, {value_of(class_for(type).type), number}).release();
}

}  // namespace pybind11::detail
