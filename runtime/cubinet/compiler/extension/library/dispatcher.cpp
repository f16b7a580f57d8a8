// Registers operators, runs their kernels, and calls operators by name.
#include <cubinet/dispatcher/registration.h>
#include <cubinet/library.h>
#include <pthread.h>

#include <map>
#include <memory>

namespace cubinet {
namespace {

Value text_of(const std::string& text) { return value::text(text.data(), text.size()); }

Value key_name(c10::DispatchKey key) {
    return value::text(key == c10::DispatchKey::CatchAll ? "" : c10::toString(key));
}

// Schemas

std::string name_of(const SchemaType& type) {
    return type.item ? name_of(*type.item) + type.text : type.text;
}

std::string names_of(const SchemaType* const* types) {
    std::string text;
    for (size_t at = 0; types[at]; at++) text += (at ? ", " : "") + name_of(*types[at]) + " _" + std::to_string(at);
    return "(" + text + ")";
}

// A schema without its name.
std::string signature_of(KernelTypes types) { return names_of(types.parameters) + " -> " + names_of(types.results); }

c10::FunctionSchema inferred_if_needed(c10::FunctionSchema given, const torch::CppFunction& kernel) {
    if (given.text.find('(') != std::string::npos) return given;
    TORCH_CHECK(kernel.invoke, "the schema of ", given.text, " cannot be inferred from a fallthrough");
    return {given.text + signature_of(kernel.types), c10::AliasAnalysisKind::CONSERVATIVE};
}

std::string name_in(const c10::FunctionSchema& schema) { return schema.text.substr(0, schema.text.find('(')); }

// Kernels

struct Parameter {
    std::string name;
    Object fallback;
};

struct Kernel {
    Kernel(std::string qualified, torch::CppFunction given) : name(std::move(qualified)), function(std::move(given)) {}
    ~Kernel() { delete parameters; }

    std::string name;
    torch::CppFunction function;
    std::vector<Parameter>* parameters = nullptr;  // read at the first call, since the schema may come after the kernel
};

const std::vector<Parameter>& parameters_of(Kernel& kernel) {
    static Callee helper = {"libraries.parameters_of", nullptr, nullptr};
    std::vector<Parameter>* known = __atomic_load_n(&kernel.parameters, __ATOMIC_ACQUIRE);
    if (known) return *known;
    Object pairs = call_helper(helper, {text_of(kernel.name), text_of(signature_of(kernel.function.types))});
    auto found = std::make_unique<std::vector<Parameter>>();
    for (const Object& pair : items_in(pairs.get()))
        found->push_back({std::string(unbox_text(pair.item(0).get())), pair.item(1)});
    if (!__atomic_compare_exchange_n(&kernel.parameters, &known, found.get(), false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return *known;
    return *found.release();
}

// PyTorch passes some arguments by keyword, and leaves out those that equal their defaults.
cubinet_object* run_kernel(void* data, const cubinet_arguments* given) {
    Kernel& kernel = *static_cast<Kernel*>(data);
    const std::vector<Parameter>& parameters = parameters_of(kernel);
    size_t count = static_cast<size_t>(given->count);
    TORCH_CHECK(count <= parameters.size(), "the schema of ", kernel.name, " has changed since it was first called");
    if (count == parameters.size()) return kernel.function.invoke(kernel.function.target, given->objects);

    std::vector<cubinet_object*> objects(given->objects, given->objects + count);
    for (size_t at = count; at < parameters.size(); at++) objects.push_back(parameters[at].fallback.get());
    if (given->keywords) {
        cubinet_object* const* argument = given->objects + count;
        for (const Object& keyword : items_in(given->keywords)) {
            std::string_view name = unbox_text(keyword.get());
            for (size_t at = count; at < parameters.size(); at++)
                if (parameters[at].name == name) objects[at] = *argument;
            argument++;
        }
    }
    return kernel.function.invoke(kernel.function.target, objects.data());
}

Object python_function(const std::string& name, torch::CppFunction function) {
    auto kernel = std::make_unique<Kernel>(name, std::move(function));
    cubinet_callback destroy = [](void* data, const cubinet_arguments*) -> cubinet_object* {
        delete static_cast<Kernel*>(data);
        return nullptr;
    };
    cubinet_function wanted = {name.c_str(), nullptr, nullptr, run_kernel, destroy, kernel.get(), 0};
    Object made = Object::from_result(api->new_function(this_library, &wanted));
    kernel.release();
    return made;
}

// Importing

struct Block {
    torch::Library::Kind kind;
    void (*run)(torch::Library&);
    const char* space;
    std::optional<c10::DispatchKey> key;
    const char* file;
    uint32_t line;
};

struct Pending {
    std::vector<Block> blocks;
    size_t started = 0;
    bool is_importing = false;  // the static initialisers are over
    std::exception_ptr error;   // of one of them, which would end the process if it were thrown there
};

Pending& pending() {
    static auto* kept = new Pending;
    return *kept;
}

void finish_at_import() {
    static OnImport finish([](const Object&) {
        pending().is_importing = true;
        if (pending().error) std::rethrow_exception(pending().error);
        register_operators();
    });
}

}  // namespace

void register_operators() {
    while (pending().started < pending().blocks.size()) {
        Block block = pending().blocks[pending().started++];
        auto library = std::make_unique<torch::Library>(block.kind, block.space, block.key, block.file, block.line);
        block.run(*library);
        library.release();  // its operators last as long as the process
    }
}

// Values

Value read_number(cubinet_object* boxed) {
    static Callee helper = {"conversions.as_scalar", nullptr, nullptr};
    Value content;
    checked(api->read(boxed, &content));
    return content.kind == CUBINET_OBJECT ? call_helper(helper, {content}).read() : content;
}

Value read_as(cubinet_object* boxed, cubinet_kind kind) {
    Value content = read_number(boxed);
    if (content.kind == kind) return content;
    // To a schema, an enum is an integer.
    auto is_numbered = [](int own) {
        return own == CUBINET_INT || own == CUBINET_DTYPE || own == CUBINET_LAYOUT || own == CUBINET_MEMORY_FORMAT;
    };
    if (is_numbered(kind) && is_numbered(content.kind)) return content;
    if (kind == CUBINET_FLOAT && content.kind == CUBINET_INT) return value::real(static_cast<double>(content.integer));
    throw c10::TypeError("a value does not have the type that the operator's schema gives it");
}

bool is_none(cubinet_object* boxed) {
    Value content;
    checked(api->read(boxed, &content));
    return content.kind == CUBINET_NONE;
}

at::Device unbox_device(cubinet_object* boxed) {
    Value content = read_as(boxed, CUBINET_DEVICE);
    return at::Device(static_cast<at::DeviceType>(content.integer), static_cast<at::DeviceIndex>(content.index));
}

std::string_view unbox_text(cubinet_object* boxed) {
    Value content = read_as(boxed, CUBINET_TEXT);
    return {static_cast<const char*>(content.pointer), static_cast<size_t>(content.count)};
}

std::vector<Object> items_in(cubinet_object* boxed) {
    Object all = Object::borrow(boxed);
    std::vector<Object> items(static_cast<size_t>(all.length()));
    for (size_t at = 0; at < items.size(); at++) items[at] = all.item(static_cast<int64_t>(at));
    return items;
}

static std::vector<Value> values_of(const Object* items, size_t count) {
    std::vector<Value> values(count);
    for (size_t at = 0; at < count; at++) values[at] = items[at].value();
    return values;
}

Object box_items(cubinet_kind kind, const Object* items, size_t count) {
    return Object(value::array(kind, values_of(items, count).data(), count));
}

}  // namespace cubinet

using cubinet::call_helper;
using cubinet::Callee;
using cubinet::Object;
using cubinet::text_of;
namespace value = cubinet::value;

#define CUBINET_NAME(name) #name,

namespace torch {

CppFunction::CppFunction(CppFunction&& other) noexcept
    : invoke(other.invoke),
      target(std::exchange(other.target, nullptr)),
      destroy(other.destroy),
      types(other.types),
      key(other.key) {}

CppFunction::~CppFunction() {
    if (target) destroy(target);
}

c10::DispatchKey detail::key_of(c10::DeviceType device) {
    switch (device) {
#define CUBINET_CASE(name) \
    case c10::DeviceType::name: return c10::DispatchKey::name;
        CUBINET_CASE(CPU) CUBINET_CASE(CUDA) CUBINET_CASE(HIP) CUBINET_CASE(XLA) CUBINET_CASE(MPS) CUBINET_CASE(IPU)
        CUBINET_CASE(XPU) CUBINET_CASE(HPU) CUBINET_CASE(Lazy) CUBINET_CASE(MTIA) CUBINET_CASE(MAIA) CUBINET_CASE(Meta)
        CUBINET_CASE(PrivateUse1)
#undef CUBINET_CASE
    default: throw c10::Error(c10::str("the device type ", device, " cannot have kernels"));
    }
}

detail::TorchLibraryInit::TorchLibraryInit(Library::Kind kind, void (*block)(Library&), const char* space,
                                           std::optional<c10::DispatchKey> key, const char* file, uint32_t line) {
    cubinet::pending().blocks.push_back({kind, block, space, key, file, line});
    cubinet::finish_at_import();
}

Library::Library(Kind kind, std::string space, std::optional<c10::DispatchKey> key, const char*, uint32_t) {
    static Callee helper = {"libraries.new_library", nullptr, nullptr};
    const char* kinds[] = {"DEF", "IMPL", "FRAGMENT"};
    cubinet::Value own_key = cubinet::key_name(key.value_or(c10::DispatchKey::CatchAll));
    library_ = call_helper(helper, {value::text(kinds[kind]), text_of(space), own_key});
}

Library& Library::def(const c10::FunctionSchema& stated, const Tags& tags) {
    static Callee helper = {"libraries.define", nullptr, nullptr};
    static constexpr const char* tag_names[] = {CUBINET_TAGS(CUBINET_NAME)};
    std::vector<cubinet::Value> names;
    for (at::Tag tag : tags) names.push_back(value::text(tag_names[static_cast<int>(tag)]));
    bool is_conservative = stated.alias_analysis == c10::AliasAnalysisKind::CONSERVATIVE;
    call_helper(helper, {library_.value(), text_of(stated.text), value::boolean(is_conservative),
                         value::array(CUBINET_LIST, names.data(), names.size())});
    return *this;
}

Library& Library::define(c10::FunctionSchema name_or_schema, CppFunction kernel, const Tags& tags) {
    def(cubinet::inferred_if_needed(name_or_schema, kernel), tags);
    return implement(cubinet::name_in(name_or_schema).c_str(), std::move(kernel));
}

Library& Library::implement(const char* name, CppFunction kernel) {
    static Callee qualify = {"libraries.qualified_name", nullptr, nullptr};
    static Callee helper = {"libraries.implement", nullptr, nullptr};
    std::string qualified(cubinet::unbox_text(call_helper(qualify, {library_.value(), value::text(name)}).get()));
    cubinet::Value key = cubinet::key_name(kernel.key);
    std::string signature = kernel.invoke ? cubinet::signature_of(kernel.types) : "";
    Object function = kernel.invoke ? cubinet::python_function(qualified, std::move(kernel)) : Object();
    call_helper(helper, {library_.value(), text_of(qualified), key, function.value(), text_of(signature)});
    return *this;
}

void Library::reset() { library_.attribute("_destroy").call(); }

RegisterOperators&& RegisterOperators::op(Options&& given) {
    try {
        const std::string& text = given.schema_.text;
        TORCH_CHECK(text.find("::") < text.find('('), "the operator ", text, " needs a namespace");
        Library library(Library::FRAGMENT, text.substr(0, text.find("::")), std::nullopt, "", 0);
        c10::FunctionSchema stated = given.schema_;
        if (!given.kernels_.empty()) stated = cubinet::inferred_if_needed(stated, given.kernels_.front());
        library.def(stated);
        for (CppFunction& kernel : given.kernels_) library.impl(cubinet::name_in(stated).c_str(), std::move(kernel));
        libraries_.push_back(std::move(library));
    } catch (const std::exception&) {
        if (cubinet::pending().is_importing) throw;
        if (!cubinet::pending().error) cubinet::pending().error = std::current_exception();
    }
    cubinet::finish_at_import();
    return std::move(*this);
}

}  // namespace torch

namespace c10 {

const char* toString(DispatchKey key) {
    static constexpr const char* names[] = {CUBINET_DISPATCH_KEYS(CUBINET_NAME)};
    return names[static_cast<int>(key)];
}

static bool set_excluded(DispatchKey key, bool excluded) {
    static Callee helper = {"libraries.set_excluded", nullptr, nullptr};
    return call_helper(helper, {value::text(toString(key)), value::boolean(excluded)}).read().integer;
}

impl::ExcludeDispatchKeyGuard::ExcludeDispatchKeyGuard(DispatchKey key)
    : key_(key), was_excluded_(set_excluded(key, true)) {}
impl::ExcludeDispatchKeyGuard::~ExcludeDispatchKeyGuard() { set_excluded(key_, was_excluded_); }

// It is never freed, as a callee must not be.
struct OperatorHandle::Entry {
    OperatorName name;
    std::string qualified;
    Callee callee;
};

const OperatorName& OperatorHandle::operator_name() const { return entry_->name; }

void OperatorHandle::check(cubinet::KernelTypes types) const {
    static Callee helper = {"libraries.check_signature", nullptr, nullptr};
    call_helper(helper, {text_of(entry_->qualified), text_of(cubinet::signature_of(types))});
}

Object OperatorHandle::call_boxed(const Object* arguments, size_t count) const {
    return cubinet::call_operator(entry_->callee, cubinet::values_of(arguments, count).data(), count);
}

Dispatcher& Dispatcher::singleton() {
    static Dispatcher only;
    return only;
}

std::optional<OperatorHandle> Dispatcher::findSchema(const OperatorName& name) {
    static Callee helper = {"libraries.is_defined", nullptr, nullptr};
    static auto* entries = new std::map<std::string, OperatorHandle::Entry>;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    cubinet::register_operators();
    std::string qualified = name.name + (name.overload_name.empty() ? "" : "." + name.overload_name);
    if (!call_helper(helper, {text_of(qualified)}).read().integer) return std::nullopt;

    pthread_mutex_lock(&lock);
    auto [place, is_new] = entries->try_emplace(qualified, OperatorHandle::Entry{name, qualified, {}});
    if (is_new) place->second.callee.name = place->first.c_str();
    pthread_mutex_unlock(&lock);
    return OperatorHandle(&place->second);
}

OperatorHandle Dispatcher::findSchemaOrThrow(const char* name, const char* overload_name) {
    std::optional<OperatorHandle> found = findSchema({name, overload_name});
    TORCH_CHECK(found, "Could not find schema for ", name, ".", overload_name);
    return *found;
}

}  // namespace c10
