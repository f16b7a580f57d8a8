// Python's objects and exceptions.
#include <cubinet/python/arguments.h>

#include <vector>

#include "calls.h"

using cubinet::api;
using cubinet::Callee;
namespace value = cubinet::value;

namespace pybind11 {
namespace detail {
namespace {

// Keeps an object for good. A static's guard would not do: Python may wait for a thread that waits for the guard.
template <class Find>
handle once(cubinet_object*& kept, Find find) {
    if (!__atomic_load_n(&kept, __ATOMIC_ACQUIRE)) __atomic_store_n(&kept, find().release().ptr(), __ATOMIC_RELEASE);
    return kept;
}

object look_up(const char* module, const char* name) {
    static Callee helper = {"conversions.look_up", nullptr, nullptr};
    return ask(helper, {value::text(module), value::text(name)});
}

object call_with(handle function, const std::vector<cubinet::Value>& values, handle keywords = {}) {
    return take(api->call(function.ptr(), values.data(), static_cast<int64_t>(values.size()), keywords.ptr()));
}

std::vector<ExceptionTranslator>& translators() {
    static auto* all = new std::vector<ExceptionTranslator>;
    return *all;
}

object take_pending_error() {
    object raised = std::move(pending_error());
    if (!raised) pybind11_fail("a Python exception was expected, but none has been set");
    return raised;
}

}  // namespace

void throw_api_error() {
    object raised = reinterpret_steal<object>(api->take_error());
    if (!raised) cubinet::throw_python_has_ended();
    throw error_already_set(raised);
}

object make(const cubinet::Value& content) { return take(api->make(&content)); }

cubinet::Value read(handle source) {
    cubinet::Value content;
    check(api->read(source.ptr(), &content));
    return content;
}

handle none_handle() {
    static cubinet_object* kept;
    return once(kept, [] { return make(value::none()); });
}

cubinet_object* builtin(const char* name) { return look_up("builtins", name).ptr(); }

object call_in(const char* module, const char* name, std::initializer_list<handle> arguments) {
    std::vector<cubinet::Value> values;
    for (handle argument : arguments) values.push_back(value_of(argument));
    return call_with(look_up(module, name), values);
}

object operate(const char* name, handle operand) { return call_in("operator", name, {operand}); }
object operate(const char* name, handle left, handle right) { return call_in("operator", name, {left, right}); }

bool is_true(handle source) {
    cubinet::Value content = read(source);
    return (content.kind == CUBINET_BOOL ? content : read(operate("truth", source))).integer;
}

bool has_type(handle source, Type type) {
    static Callee helper = {"conversions.type_numbered", nullptr, nullptr};
    static cubinet_object* kept[static_cast<int>(Type::iterator) + 1];
    int number = static_cast<int>(type);
    return source && isinstance(source, once(kept[number], [&] { return ask(helper, {value::integer(number)}); }));
}

object with_type(const object& source, Type type) {
    static Callee helper = {"conversions.converter_to", nullptr, nullptr};
    if (!source || has_type(source, type)) return source;
    return ask(helper, {value::integer(static_cast<int>(type)), value_of(source)})(source);
}

// Attributes and items

accessor::accessor(Kind kind, handle owner, object key, object* tuple)
    : kind_(kind), owner_(reinterpret_borrow<object>(owner)), key_(std::move(key)), tuple_(tuple) {
    if (!owner) pybind11_fail("an attribute or an item was asked of a null object");
}

const object& accessor::get() const {
    cubinet::Value key = value_of(key_);
    if (!value_) value_ = kind_ == attribute ? getattr(owner_, key_) : take(api->get_item(owner_.ptr(), &key));
    return value_;
}

void accessor::set(const object& to) {
    static Callee helper = {"conversions.with_item", nullptr, nullptr};
    cubinet::Value key = value_of(key_), content = value_of(to);
    if (kind_ == attribute) setattr(owner_, key_, to);
    else if (tuple_) *tuple_ = owner_ = ask(helper, {value_of(*tuple_), key, content});
    else check(api->set_item(owner_.ptr(), &key, &content));
    value_ = object();
}

const std::pair<handle, handle>& dict_iterator::operator*() const {
    tuple entry = reinterpret_borrow<tuple>(*items_);
    pair_ = {entry[0].ptr(), entry[1].ptr()};
    return pair_;
}

// Calls

struct collected_arguments::Parts {
    std::vector<object> objects;
    std::vector<cubinet::Value> values;
    object keywords;
};

collected_arguments::collected_arguments() : parts_(new Parts) {}
collected_arguments::~collected_arguments() { delete parts_; }

void collected_arguments::add_positional(object item) {
    parts_->values.push_back(value_of(item));
    parts_->objects.push_back(std::move(item));
}

void collected_arguments::add_keyword(handle name, handle item) {
    if (!parts_->keywords) parts_->keywords = dict();
    if (parts_->keywords.contains(name)) throw type_error("Got multiple values for keyword argument " + std::string(repr(name)));
    parts_->keywords[name] = item;
}

void collected_arguments::add_sequence(handle items) {
    for (handle item : items) add_positional(reinterpret_borrow<object>(item));
}

void collected_arguments::add_mapping(handle items) {
    for (auto entry : dict(reinterpret_borrow<object>(items))) add_keyword(entry.first, entry.second);
}

object collected_arguments::call(handle function) const {
    if (!function) pybind11_fail("a null object was called");
    return call_with(function, parts_->values, parts_->keywords);
}

tuple collected_arguments::to_tuple() const {
    return make(value::array(CUBINET_TUPLE, parts_->values.data(), parts_->values.size()));
}

list collected_arguments::to_list() const {
    return make(value::array(CUBINET_LIST, parts_->values.data(), parts_->values.size()));
}

// Exceptions

object& pending_error() {
    static thread_local object pending;
    return pending;
}

object new_exception_type(handle scope, const char* name, handle base) {
    static Callee helper = {"classes.new_exception_type", nullptr, nullptr};
    return ask(helper, {value_of(scope), value::text(name), value_of(base)});
}

object from_cast(handle made) {
    if (made) return reinterpret_steal<object>(made);
    if (pending_error()) throw error_already_set();
    throw cast_error("Unable to convert a null object to Python");
}

object translate_exception() {
    std::exception_ptr thrown = std::current_exception();
    if (!thrown) throw;  // the thread is being ended
    for (size_t at = translators().size(); at--;) {
        try {
            translators()[at](thrown);
            return take_pending_error();
        } catch (...) {
            thrown = std::current_exception();
        }
    }
    try {
        std::rethrow_exception(thrown);
    } catch (const builtin_exception& error) {
        error.set_error();
        return take_pending_error();
    } catch (...) {
        return reinterpret_steal<object>(cubinet::translate_current_exception().release());
    }
}

}  // namespace detail

using namespace detail;

error_already_set::error_already_set() : error_already_set(take_pending_error()) {}
error_already_set::error_already_set(handle raised) : Raised{cubinet::Object::borrow(raised.ptr())} {}

const char* error_already_set::what() const noexcept {
    try {
        if (message_.empty()) message_ = std::string(str(type().attr("__name__"))) + ": " + std::string(str(value()));
    } catch (const std::exception&) {
        return "a Python exception that cannot be shown";
    }
    return message_.c_str();
}

void error_already_set::restore() const { pending_error() = value(); }
void error_already_set::discard_as_unraisable(const char* where) const { discard_as_unraisable(str(where)); }

void error_already_set::discard_as_unraisable(handle where) const {
    static Callee helper = {"conversions.report_ignored", nullptr, nullptr};
    ask(helper, {Raised::exception.value(), value_of(where)});
}

void set_error(handle type, const char* message) {
    set_error(type, bytes(message).attr("decode")("utf-8", "replace"));
}

void set_error(handle type, handle given) {
    pending_error() = isinstance(given, type) ? reinterpret_borrow<object>(given) : type(given);
}

void raise_from(const error_already_set& cause, handle type, const char* message) {
    set_error(type, message);
    pending_error().attr("__cause__") = cause.value();
}

void pybind11_fail(const std::string& reason) { throw std::runtime_error(reason); }
void register_exception_translator(ExceptionTranslator translator) { translators().push_back(translator); }

// Types

int64_t int_::bits() const {
    cubinet::Value content = read(*this);
    if (content.kind == CUBINET_OBJECT) throw std::overflow_error("Python int too large to convert to C++");
    return content.integer;
}

bytes::operator std::string_view() const { return text_in(read(*this)); }
bytes::operator std::string() const { return std::string(text_in(read(*this))); }
bytearray::operator std::string() const { return std::string(text_in(read(call_in("builtins", "bytes", {*this})))); }

str::operator std::string() const {
    cubinet::Value content = read(*this);
    if (content.kind == CUBINET_TEXT) return std::string(text_in(content));
    return std::string(text_in(read(attr("encode")())));  // which says what is wrong with it
}

const object& iterator::current() const {
    static cubinet_object* next;
    if (m_ptr && !is_read_) {
        static cubinet_object* end;  // an object that no iterator can give
        once(end, [] { return call_in("builtins", "object", {}); });
        current_ = call_with(once(next, [] { return look_up("builtins", "next"); }), {value_of(*this), value_of(end)});
        if (current_.is(end)) current_ = object();
        is_read_ = true;
    }
    return current_;
}

iterator& iterator::operator++() {
    current();
    is_read_ = false;
    return *this;
}

iterator iterator::operator++(int) {
    current();
    iterator before = *this;
    ++*this;
    return before;
}

tuple::tuple(size_t size) : tuple(object(list(size))) {}

list::list(size_t size) : indexed(handle(), stolen_t()) {
    std::vector<cubinet::Value> items(size, value::none());
    m_ptr = make(value::array(CUBINET_LIST, items.data(), size)).release().ptr();
}

dict::dict() : sized(make(value::array(CUBINET_DICT, nullptr, 0)).release(), stolen_t()) {}
dict_iterator dict::begin() const { return dict_iterator(iter(call_in("builtins", "dict.items", {*this}))); }

bool slice::compute(ssize_t length, ssize_t* start, ssize_t* stop, ssize_t* step, ssize_t* count) const {
    tuple bounds = attr("indices")(length);
    *start = bounds[0].cast<ssize_t>();
    *stop = bounds[1].cast<ssize_t>();
    *step = bounds[2].cast<ssize_t>();
    *count = static_cast<ssize_t>(len(handle(builtin("range"))(*bounds)));
    return true;
}

bool slice::compute(size_t length, size_t* start, size_t* stop, size_t* step, size_t* count) const {
    auto as_signed = [](size_t* number) { return reinterpret_cast<ssize_t*>(number); };
    return compute(static_cast<ssize_t>(length), as_signed(start), as_signed(stop), as_signed(step), as_signed(count));
}

namespace {

// The API gives a capsule's destructor only the pointer, so what to do with each is kept here.
struct Cleanup {
    void* pointer;
    void (*destroy)(void*);
};

std::vector<Cleanup>& cleanups() {
    static auto* all = new std::vector<Cleanup>;
    return *all;
}

cubinet_object* clean_up(void* pointer, const cubinet_arguments*) {
    for (size_t at = cleanups().size(); at--;) {
        Cleanup cleanup = cleanups()[at];
        if (cleanup.pointer != pointer) continue;
        cleanups().erase(cleanups().begin() + static_cast<ssize_t>(at));
        cleanup.destroy(pointer);
        break;
    }
    return nullptr;
}

}  // namespace

capsule::capsule(const void* pointer, const char* name, void (*destroy)(void*)) {
    void* address = const_cast<void*>(pointer);
    m_ptr = take(api->new_capsule(cubinet::this_library, address, name, destroy ? clean_up : nullptr)).release().ptr();
    if (!destroy) return;
    gil_scoped_acquire acquired;
    cleanups().push_back({address, destroy});
}

capsule::capsule(void (*destroy)())
    : capsule(reinterpret_cast<void*>(destroy), [](void* function) { reinterpret_cast<void (*)()>(function)(); }) {}

const char* capsule::name() const {
    static Callee helper = {"conversions.capsule_name", nullptr, nullptr};
    return reinterpret_cast<const char*>(read(ask(helper, {value_of(*this)})).integer);
}

// Builtin functions

size_t len(handle source) { return static_cast<size_t>(check(api->length(source.ptr()))); }
iterator iter(handle source) { return reinterpret_steal<iterator>(call_in("builtins", "iter", {source}).release()); }
bool isinstance(handle source, handle type) { return check(api->is_instance(source.ptr(), type.ptr())); }
str repr(handle source) { return call_in("builtins", "repr", {source}); }
ssize_t hash(handle source) { return read(call_in("builtins", "hash", {source})).integer; }

object getattr(handle source, const char* name) { return take(api->get_attribute(source.ptr(), name)); }
object getattr(handle source, handle name) { return getattr(source, std::string(str(name)).c_str()); }
object getattr(handle source, const char* name, handle fallback) { return getattr(source, str(name), fallback); }
object getattr(handle source, handle name, handle fallback) {
    return hasattr(source, name) ? getattr(source, name) : reinterpret_borrow<object>(fallback);
}

bool hasattr(handle source, const char* name) { return hasattr(source, str(name)); }
bool hasattr(handle source, handle name) { return is_true(call_in("builtins", "hasattr", {source, name})); }
void delattr(handle source, const char* name) { delattr(source, str(name)); }
void delattr(handle source, handle name) { call_in("builtins", "delattr", {source, name}); }
void setattr(handle source, handle name, handle to) { setattr(source, std::string(str(name)).c_str(), to); }
void setattr(handle source, const char* name, handle to) {
    cubinet::Value content = value_of(to);
    check(api->set_attribute(source.ptr(), name, &content));
}

}  // namespace pybind11
