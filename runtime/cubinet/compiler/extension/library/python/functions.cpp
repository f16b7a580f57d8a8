// Functions: their docstrings, the matching of arguments to parameters, and the choice among overloads.
#include <cubinet/python/function.h>

#include <map>
#include <memory>
#include <vector>

#include "calls.h"

using cubinet::api;
using cubinet::Callee;
namespace value = cubinet::value;

namespace pybind11 {

options::State& options::current() {
    static State state;
    return state;
}

namespace detail {
namespace {

struct Parameter {
    Takes takes = Takes::one;
    std::string name;  // empty if it has none
    object fallback;
    std::string shown_fallback;
    bool takes_none = true;
};

struct Overload {
    ~Overload() { destroy(target); }

    invoker invoke;
    void* target;
    void (*destroy)(void*);
    std::vector<Parameter> parameters;
    std::vector<uint8_t> converts;  // of each parameter
    std::vector<uint8_t> strict;    // as many zeros
    size_t positional_only = 0;
    size_t positional = 0;  // the rest are given by keyword, or are `args` and `kwargs`
    bool is_plain = true;   // arguments that are all there, by position, need no looking at
    return_value_policy policy = return_value_policy::automatic;
    std::vector<std::pair<size_t, size_t>> ties;
    std::string signature;
    std::string docstring;
};

struct Function {
    std::string name;
    std::vector<std::shared_ptr<const Overload>> overloads;
    bool is_operator = false;
    bool is_constructor = false;
    cubinet_object* object = nullptr;
};

std::map<cubinet_object*, const Function*>& functions() {
    static auto* all = new std::map<cubinet_object*, const Function*>;
    return *all;
}

// Calls

using Keywords = std::vector<std::pair<std::string, handle>>;

Keywords keywords_of(const cubinet_arguments& given) {
    Keywords keywords;
    if (!given.keywords) return keywords;
    tuple names = reinterpret_borrow<tuple>(given.keywords);
    cubinet_object* const* objects = given.objects + given.count;
    for (size_t at = 0, count = names.size(); at < count; at++) keywords.emplace_back(str(names[at]), objects[at]);
    return keywords;
}

// An object for each parameter.
struct Arranged {
    std::vector<cubinet_object*> objects;
    object other_positional;
    object other_keywords;
};

bool arrange(const Overload& overload, const cubinet_arguments& given, const Keywords& keywords, Arranged& arranged) {
    const std::vector<Parameter>& parameters = overload.parameters;
    size_t count = static_cast<size_t>(given.count);
    size_t taken = count < overload.positional ? count : overload.positional;
    arranged.objects.assign(parameters.size(), nullptr);
    for (size_t at = 0; at < taken; at++) arranged.objects[at] = given.objects[at];

    for (size_t at = taken; at < parameters.size(); at++) {
        if (parameters[at].takes == Takes::other_positional) {
            collected_arguments rest;
            while (taken < count) rest.add_positional(reinterpret_borrow<object>(given.objects[taken++]));
            arranged.other_positional = rest.to_tuple();
            arranged.objects[at] = arranged.other_positional.ptr();
        } else if (parameters[at].takes == Takes::other_keywords) {
            arranged.other_keywords = dict();
            arranged.objects[at] = arranged.other_keywords.ptr();
        }
    }
    if (taken < count) return false;

    for (const auto& [name, argument] : keywords) {
        size_t at = overload.positional_only;
        while (at < parameters.size() && (parameters[at].name != name || name.empty())) at++;
        if (at < parameters.size()) {
            if (arranged.objects[at]) return false;
            arranged.objects[at] = argument.ptr();
        } else {
            if (!arranged.other_keywords) return false;
            arranged.other_keywords[str(name)] = argument;
        }
    }

    for (size_t at = 0; at < parameters.size(); at++) {
        if (!arranged.objects[at]) arranged.objects[at] = parameters[at].fallback.ptr();
        if (!arranged.objects[at]) return false;
        if (!parameters[at].takes_none && handle(arranged.objects[at]).is_none()) return false;
    }
    return true;
}

// Applies each `keep_alive`, where 0 is the result and 1 the first argument.
void apply_ties(const Overload& overload, cubinet_object* const* objects, handle result) {
    for (auto [nurse, patient] : overload.ties) {
        handle keeper = nurse ? objects[nurse - 1] : result;
        handle kept = patient ? objects[patient - 1] : result;
        if (keeper && kept) tie(keeper, kept);
    }
}

bool invoke_with_ties(const Overload& overload, invocation& call) {
    try {
        if (!overload.invoke(call)) return false;
    } catch (const std::exception&) {
        apply_ties(overload, call.objects, handle());  // it may have stored a pointer before it failed
        throw;
    }
    object result = reinterpret_steal<object>(call.result);
    apply_ties(overload, call.objects, result);
    result.release();
    return true;
}

std::string shown(handle argument) {
    try {
        return repr(argument);
    } catch (const error_already_set&) {
        return "<repr raised Error>";
    }
}

[[noreturn]] void throw_mismatch(const Function& function, const cubinet_arguments& given, const Keywords& keywords) {
    std::string message = function.name + "(): incompatible " + (function.is_constructor ? "constructor" : "function");
    message += " arguments. The following argument types are supported:\n";
    for (size_t at = 0; at < function.overloads.size(); at++)
        message += "    " + std::to_string(at + 1) + ". " + function.overloads[at]->signature + "\n";
    message += "\nInvoked with: ";
    int64_t first = function.is_constructor ? 1 : 0;
    for (int64_t at = first; at < given.count; at++) message += (at > first ? ", " : "") + shown(given.objects[at]);
    if (!keywords.empty()) message += given.count > first ? "; kwargs: " : "kwargs: ";
    for (size_t at = 0; at < keywords.size(); at++)
        message += (at ? ", " : "") + keywords[at].first + "=" + shown(keywords[at].second);
    set_error(builtin("TypeError"), message.c_str());
    throw error_already_set();
}

cubinet_object* refuse(const Function& function, const cubinet_arguments& given, const Keywords& keywords) {
    if (!function.is_operator) throw_mismatch(function, given, keywords);
    return handle(builtin("NotImplemented")).inc_ref().ptr();
}

// Takes the first overload that needs no conversion, or else the first that accepts the arguments at all.
cubinet_object* choose_and_call(const Function& function, const cubinet_arguments& given) {
    // As in pybind11, an instance is made only once.
    if (function.is_constructor && given.count && has_value(given.objects[0])) return nullptr;
    Keywords keywords = keywords_of(given);
    Arranged arranged;
    for (bool converts : {false, true}) {
        if (!converts && function.overloads.size() == 1) continue;
        for (const auto& overload : function.overloads) {
            if (!arrange(*overload, given, keywords, arranged)) continue;
            const uint8_t* flags = converts ? overload->converts.data() : overload->strict.data();
            invocation call = {overload->target, arranged.objects.data(), flags, overload->policy, nullptr};
            if (invoke_with_ties(*overload, call)) return call.result;
        }
    }
    return refuse(function, given, keywords);
}

cubinet_object* call_function(void* data, const cubinet_arguments* given) {
    const Function& function = *static_cast<const Function*>(data);
    const Overload& first = *function.overloads.front();
    try {
        bool is_direct = function.overloads.size() == 1 && first.is_plain && !given->keywords &&
                         static_cast<size_t>(given->count) == first.converts.size();
        if (!is_direct) return choose_and_call(function, *given);
        invocation call = {first.target, given->objects, first.converts.data(), first.policy, nullptr};
        return first.invoke(call) ? call.result : refuse(function, *given, {});
    } catch (const error_already_set&) {
        throw;
    } catch (...) {
        throw error_already_set(translate_exception());
    }
}

cubinet_object* destroy_function(void* data, const cubinet_arguments*) {
    std::unique_ptr<Function> function(static_cast<Function*>(data));
    auto entry = functions().find(function->object);
    if (entry != functions().end() && entry->second == function.get()) functions().erase(entry);
    return nullptr;
}

// Docstrings

std::string name_of(const type_entry& type) {
    std::string text;
    for (const name_part* part = type.parts; part != type.parts + type.count; part++)
        text += part->type ? shown_name(*part->type) : part->text;
    return text;
}

std::string signature_of(const Overload& overload, const type_entry* const* types, bool is_method) {
    std::string text = "(";
    bool has_star = false;
    for (size_t at = 0; at < overload.parameters.size(); at++) {
        const Parameter& parameter = overload.parameters[at];
        if (at) text += ", ";
        if (parameter.takes != Takes::one) {
            text += parameter.takes == Takes::other_positional ? "*args" : "**kwargs";
            has_star = true;
            continue;
        }
        if (at == overload.positional && !has_star) text += "*, ";
        text += parameter.name.empty() ? "arg" + std::to_string(at - is_method) : parameter.name;
        text += ": " + name_of(*types[at + 1]);
        if (parameter.fallback) text += " = " + parameter.shown_fallback;
        if (at + 1 == overload.positional_only) text += ", /";
    }
    return text + ") -> " + name_of(*types[0]);
}

std::string docstring_of(const Function& function) {
    const options::State& wanted = options::current();
    bool is_overloaded = function.overloads.size() > 1;
    std::string text;
    if (is_overloaded && wanted.signatures) text = function.name + "(*args, **kwargs)\nOverloaded function.\n";
    for (size_t at = 0; at < function.overloads.size(); at++) {
        const Overload& overload = *function.overloads[at];
        if (wanted.signatures) {
            if (is_overloaded) text += "\n" + std::to_string(at + 1) + ". ";
            text += function.name + overload.signature + "\n";
        }
        if (!wanted.docstrings || overload.docstring.empty()) continue;
        if (!text.empty()) text += "\n";
        text += overload.docstring + (wanted.signatures ? "\n" : "");
    }
    return text;
}

}  // namespace

// Building

struct function_builder::Parts {
    // Returns the parameter that the next `arg` is for.
    size_t next_parameter() {
        while (named < overload->parameters.size() && overload->parameters[named].takes != Takes::one) named++;
        if (named == overload->parameters.size())
            pybind11_fail(function->name + "(): more arguments are named than the function has");
        return named++;
    }

    std::shared_ptr<Overload> overload = std::make_shared<Overload>();
    std::unique_ptr<Function> function = std::make_unique<Function>();
    const type_entry* const* types;
    size_t named = 0;
    handle scope;
    handle sibling;
    bool is_method = false;
    bool goes_first = false;
};

function_builder::function_builder(invoker invoke, void* target, void (*destroy)(void*), const type_entry* const* types,
                                   size_t arity)
    : parts_(new Parts) {
    Overload& overload = *parts_->overload;
    overload.invoke = invoke;
    overload.target = target;
    overload.destroy = destroy;
    overload.parameters.resize(arity);
    overload.converts.assign(arity, true);
    overload.strict.assign(arity, false);
    overload.positional = arity;
    for (size_t at = arity; at--;) {
        overload.parameters[at].takes = types[at + 1]->takes;
        if (types[at + 1]->takes != Takes::one) overload.positional = at;
    }
    parts_->types = types;
}

function_builder::~function_builder() { delete parts_; }

void function_builder::add(const char* docstring) { parts_->overload->docstring = docstring ? docstring : ""; }
void function_builder::add(const name& given) { parts_->function->name = given.value; }
void function_builder::add(const scope& given) { parts_->scope = given.value; }
void function_builder::add(const sibling& given) { parts_->sibling = given.value; }
void function_builder::add(return_value_policy policy) { parts_->overload->policy = policy; }
void function_builder::add(is_operator) { parts_->function->is_operator = true; }
void function_builder::add(pos_only) { parts_->overload->positional_only = parts_->named; }
void function_builder::add(prepend) { parts_->goes_first = true; }

void function_builder::add(kw_only) {
    if (parts_->named < parts_->overload->positional) parts_->overload->positional = parts_->named;
}

void function_builder::add(const is_method& given) {
    parts_->scope = given.value;
    parts_->is_method = true;
    if (!parts_->overload->positional) return;  // `args` takes it
    Parameter& self = parts_->overload->parameters[parts_->next_parameter()];
    self.name = "self";
    self.takes_none = false;
}

void function_builder::add(const arg& given) {
    size_t at = parts_->next_parameter();
    parts_->overload->parameters[at].name = given.name ? given.name : "";
    parts_->overload->parameters[at].takes_none = given.takes_none;
    parts_->overload->converts[at] = given.converts;
}

void function_builder::add(const arg_v& given) {
    add(static_cast<const arg&>(given));
    Parameter& parameter = parts_->overload->parameters[parts_->named - 1];
    parameter.fallback = given.value;
    parameter.shown_fallback = given.descr ? given.descr : shown(given.value);
}

void function_builder::add_tie(size_t nurse, size_t patient) {
    size_t arity = parts_->overload->parameters.size();
    if (nurse > arity || patient > arity) pybind11_fail(parts_->function->name + "(): keep_alive names no argument");
    parts_->overload->ties.emplace_back(nurse, patient);
}

object function_builder::finish() {
    static Callee module_of = {"classes.module_name", nullptr, nullptr};
    gil_scoped_acquire acquired;
    Overload& overload = *parts_->overload;
    Function& function = *parts_->function;
    function.is_constructor = parts_->is_method && (function.name == "__init__" || function.name == "__setstate__");
    overload.signature = signature_of(overload, parts_->types, parts_->is_method);
    overload.is_plain = overload.positional == overload.parameters.size() && overload.ties.empty();
    for (const Parameter& parameter : overload.parameters) overload.is_plain &= parameter.takes_none;
    overload.is_plain &= !function.is_constructor;

    // A function's docstring is fixed, so one with another overload is a new function.
    auto earlier = functions().find(parts_->sibling.ptr());
    if (earlier != functions().end()) {
        function.overloads = earlier->second->overloads;
        function.is_operator |= earlier->second->is_operator;
    }
    function.overloads.insert(parts_->goes_first ? function.overloads.begin() : function.overloads.end(),
                              parts_->overload);

    std::string docstring = docstring_of(function);
    std::string module = parts_->scope ? std::string(str(ask(module_of, {value_of(parts_->scope)}))) : "";
    cubinet_function wanted = {function.name.c_str(),
                               module.empty() ? nullptr : module.c_str(),
                               docstring.empty() ? nullptr : docstring.c_str(),
                               call_function,
                               destroy_function,
                               &function,
                               CUBINET_EXCLUSIVE};
    object made = take(api->new_function(cubinet::this_library, &wanted));
    function.object = made.ptr();
    functions()[made.ptr()] = parts_->function.release();
    return made;
}

object own_attribute(handle owner, const char* name) {
    static Callee helper = {"classes.own_attribute", nullptr, nullptr};
    return ask(helper, {value_of(owner), value::text(name)});
}

void define(handle owner, const char* name, handle function) {
    static Callee helper = {"classes.define", nullptr, nullptr};
    ask(helper, {value_of(owner), value::text(name), value_of(function)});
}

}  // namespace detail
}  // namespace pybind11
