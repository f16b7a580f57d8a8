// PyTorch's modes and settings, and its generators of random numbers.
#include <cubinet/cuda/context.h>
#include <cubinet/cuda/events.h>
#include <cubinet/state/context.h>
#include <cubinet/state/generators.h>
#include <cubinet/state/modes.h>
#include <cubinet/state/parallel.h>

#include <deque>

#include "helpers.h"

using namespace cubinet;

// Calls the function of `torch` that has this dotted name.
#define TORCH(name, ...) HELPER("modes.call", value::text(name), ##__VA_ARGS__)

// Modes

Scope::Scope(const char* name, Value argument) : manager_(HELPER("modes.enter", value::text(name), argument)) {}

Scope::~Scope() {
    static Callee leave = {"modes.leave", nullptr, nullptr};
    Value manager = manager_.value();
    if (!Object::steal(api->call_helper(&leave, &manager, 1))) Object::steal(api->take_error());
}

bool c10::GradMode::is_enabled() { return as_integer(TORCH("is_grad_enabled")); }
void c10::GradMode::set_enabled(bool enabled) { TORCH("_C._set_grad_enabled", value::boolean(enabled)); }
bool c10::InferenceMode::is_enabled() { return as_integer(TORCH("is_inference_mode_enabled")); }

namespace at {

// Threads

static thread_local int thread_number;
static thread_local bool thread_is_parallel;

int get_num_threads() { return static_cast<int>(as_integer(TORCH("get_num_threads"))); }
void set_num_threads(int count) { TORCH("set_num_threads", value::integer(count)); }
int get_num_interop_threads() { return static_cast<int>(as_integer(TORCH("get_num_interop_threads"))); }
int get_thread_num() { return thread_number; }
bool in_parallel_region() { return thread_is_parallel; }

internal::Chunk::Chunk(int number, bool is_parallel)
    : outer_number_(std::exchange(thread_number, number)),
      outer_is_parallel_(std::exchange(thread_is_parallel, is_parallel)) {}

internal::Chunk::~Chunk() {
    thread_number = outer_number_;
    thread_is_parallel = outer_is_parallel_;
}

// Settings

Context& globalContext() {
    static Context context;
    return context;
}

bool Context::get(const char* name) { return as_integer(HELPER("modes.setting", value::text(name))); }
void Context::set(const char* name, bool enabled) { TORCH(str("_C._set_", name).c_str(), value::boolean(enabled)); }

Float32MatmulPrecision Context::float32MatmulPrecision() const {
    std::string name = as_text(TORCH("get_float32_matmul_precision"));
    if (name == "highest") return Float32MatmulPrecision::HIGHEST;
    return name == "high" ? Float32MatmulPrecision::HIGH : Float32MatmulPrecision::MEDIUM;
}

void Context::setFloat32MatmulPrecision(const std::string& precision) {
    TORCH("set_float32_matmul_precision", value::text(precision.c_str()));
}

void Context::setDeterministicAlgorithms(bool enabled, bool warn_only) {
    HELPER("modes.set_deterministic", value::boolean(enabled), value::boolean(warn_only));
}

void Context::alertNotDeterministic(std::string_view caller) {
    if (!globalContext().deterministicAlgorithms()) return;
    std::string complaint = str(caller, " does not have a deterministic implementation, but you set ",
                                "'torch.use_deterministic_algorithms(True)'");
    TORCH_CHECK(globalContext().deterministicAlgorithmsWarnOnly(), complaint);
    TORCH_WARN(complaint);
}

void Context::lazyInitCUDA() { TORCH("cuda.init"); }
bool Context::hasCUDA() { return cuda::is_available(); }
size_t getNumGPUs() { return static_cast<size_t>(cuda::device_count()); }
void manual_seed(uint64_t seed) { TORCH("manual_seed", value::unsigned_integer(seed)); }

Device Context::getDeviceFromPtr(void* data, DeviceType type) {
    return type == kCUDA ? cuda::getDeviceFromPtr(data) : Device(type);
}

const Generator& Context::defaultGenerator(Device device) {
    TORCH_CHECK(device.is_cpu() || device.is_cuda(), device.type(), " device type has no default generator");
    return device.is_cpu() ? detail::getDefaultCPUGenerator() : cuda::detail::getDefaultCUDAGenerator(device.index());
}

namespace autocast {

bool is_autocast_enabled(DeviceType type) {
    return as_integer(TORCH("is_autocast_enabled", value::text(Device(type).str().c_str())));
}

void set_autocast_enabled(DeviceType type, bool enabled) {
    TORCH("set_autocast_enabled", value::text(Device(type).str().c_str()), value::boolean(enabled));
}

ScalarType get_autocast_dtype(DeviceType type) {
    return static_cast<ScalarType>(as_integer(TORCH("get_autocast_dtype", value::text(Device(type).str().c_str()))));
}

void set_autocast_dtype(DeviceType type, ScalarType dtype) {
    TORCH("set_autocast_dtype", value::text(Device(type).str().c_str()),
          value::numbered(CUBINET_DTYPE, static_cast<int>(dtype)));
}

bool is_autocast_cache_enabled() { return as_integer(TORCH("is_autocast_cache_enabled")); }
void set_autocast_cache_enabled(bool enabled) { TORCH("set_autocast_cache_enabled", value::boolean(enabled)); }
void clear_cache() { TORCH("clear_autocast_cache"); }

bool is_eligible(const Tensor& tensor, DeviceType type) {
    return tensor.is_floating_point() && tensor.scalar_type() != kDouble && tensor.device().type() == type;
}

Tensor cached_cast(ScalarType dtype, const Tensor& tensor, DeviceType type) {
    return is_eligible(tensor, type) ? tensor.to(dtype) : tensor;
}

std::optional<Tensor> cached_cast(ScalarType dtype, const std::optional<Tensor>& tensor, DeviceType type) {
    if (!tensor) return std::nullopt;
    return cached_cast(dtype, *tensor, type);
}

std::vector<Tensor> cached_cast(ScalarType dtype, TensorList tensors, DeviceType type) {
    std::vector<Tensor> cast;
    for (const Tensor& tensor : tensors) cast.push_back(cached_cast(dtype, tensor, type));
    return cast;
}

}  // namespace autocast

// Generators

namespace {

Object ask(const Object& generator, const char* name) { return HELPER("tensors.ask", generator.value(), value::text(name)); }

void tell(const Object& generator, const char* name, Value argument) {
    HELPER("tensors.ask", generator.value(), value::text(name), argument);
}

Device device_of_generator(const Object& generator) {
    Value device = ask(generator, "device").read();
    return Device(static_cast<DeviceType>(device.integer), static_cast<DeviceIndex>(device.index));
}

uint64_t as_unsigned(const Object& number) { return static_cast<uint64_t>(as_integer(number)); }

// A thread's own references to the default generators, and so its own mutexes. Were they shared, a thread that has the
// GIL could wait for a mutex whose holder needs the GIL. They are never freed, but pass to a later thread.
class Defaults {
public:
    Defaults() {
        std::lock_guard<std::mutex> lock(mutex_);
        table_ = unused_ ? std::exchange(unused_, unused_->next) : new Table;
    }
    ~Defaults() {
        std::lock_guard<std::mutex> lock(mutex_);
        table_->next = std::exchange(unused_, table_);
    }

    // -1 is the CPU.
    const Generator& of(DeviceIndex gpu) {
        size_t at = static_cast<size_t>(gpu + 1);
        if (table_->generators.size() <= at) table_->generators.resize(at + 1);
        Generator& generator = table_->generators[at];
        if (!generator.defined()) generator = Generator(HELPER("generators.default", value::integer(gpu)));
        return generator;
    }

private:
    struct Table {
        std::deque<Generator> generators;
        Table* next = nullptr;
    };

    static inline std::mutex mutex_;
    static inline Table* unused_;
    Table* table_;
};

const Generator& default_generator(DeviceIndex gpu) {
    static thread_local Defaults defaults;
    return defaults.of(gpu);
}

}  // namespace

Generator::Generator(const Object& generator) {
    if (!generator || generator.read().kind == CUBINET_NONE) return;
    DeviceType type = device_of_generator(generator).type();
    if (type == kCUDA) impl_ = new CUDAGeneratorImpl(generator);
    else if (type == kCPU) impl_ = new CPUGeneratorImpl(generator);
    else impl_ = new GeneratorImpl(generator);
}

Generator::Generator(const Generator& other) : impl_(other.impl_) {
    if (impl_) __atomic_add_fetch(&impl_->references_, 1, __ATOMIC_RELAXED);
}

Generator& Generator::operator=(Generator other) noexcept {
    std::swap(impl_, other.impl_);
    return *this;
}

Generator::~Generator() {
    if (impl_ && __atomic_sub_fetch(&impl_->references_, 1, __ATOMIC_ACQ_REL) == 0) delete impl_;
}

GeneratorImpl& Generator::impl() const {
    TORCH_CHECK(impl_, "Generator with undefined implementation is not allowed");
    return *impl_;
}

Object Generator::object() const { return impl_ ? impl_->object() : Object(); }
Device Generator::device() const { return impl().device(); }
uint64_t Generator::seed() { return impl().seed(); }
uint64_t Generator::current_seed() const { return impl().current_seed(); }
void Generator::set_current_seed(uint64_t seed) { impl().set_current_seed(seed); }
uint64_t Generator::get_offset() const { return impl().get_offset(); }
void Generator::set_offset(uint64_t offset) { impl().set_offset(offset); }
Tensor Generator::get_state() const { return Tensor(TensorHandle::from(ask(impl().object(), "get_state"))); }
void Generator::set_state(const Tensor& state) { tell(impl().object(), "set_state", state.handle().value()); }
Generator Generator::graphsafe_get_state() const { return Generator(ask(impl().object(), "graphsafe_get_state")); }
Generator Generator::clone() const { return Generator(ask(impl().object(), "clone_state")); }

void Generator::graphsafe_set_state(const Generator& state) {
    tell(impl().object(), "graphsafe_set_state", state.impl().object().value());
}

uint32_t CPUGeneratorImpl::random() {
    return static_cast<uint32_t>(as_integer(HELPER("generators.draw_32_bits", object().value())));
}

uint64_t CPUGeneratorImpl::random64() { return as_unsigned(HELPER("generators.draw_64_bits", object().value())); }

PhiloxCudaState CUDAGeneratorImpl::philox_cuda_state(uint64_t increment) {
    std::optional<CaptureId_t> capture = cuda::currentStreamCaptureIdMayInitCtx();
    Object state = HELPER("generators.reserve", object().value(), value::unsigned_integer(increment),
                          capture ? value::unsigned_integer(*capture) : value::none());
    uint64_t seed = as_unsigned(state.item(0)), offset = as_unsigned(state.item(1));
    if (!capture) return PhiloxCudaState(seed, offset);
    return PhiloxCudaState(reinterpret_cast<int64_t*>(seed), reinterpret_cast<int64_t*>(offset), as_unsigned(state.item(2)));
}

std::pair<uint64_t, uint64_t> CUDAGeneratorImpl::philox_engine_inputs(uint64_t increment) {
    cuda::assertNotCapturing("Use philox_cuda_state instead. Cannot call CUDAGeneratorImpl::philox_engine_inputs");
    PhiloxCudaState state = philox_cuda_state(increment);
    return {state.seed_.val, state.offset_.val};
}

const Generator& detail::getDefaultCPUGenerator() { return default_generator(-1); }

Generator detail::createCPUGenerator(uint64_t seed) {
    Generator generator(TORCH("Generator"));
    generator.set_current_seed(seed);
    return generator;
}

void detail::check_generator_type(const std::optional<Generator>& generator, DeviceType type) {
    TORCH_CHECK(generator, "Expected Generator but received nullopt");
    TORCH_CHECK(generator->device().type() == type, "Expected a '", type, "' device type for generator but found '",
                generator->device().type(), "'");
}

const Generator& cuda::detail::getDefaultCUDAGenerator(DeviceIndex device) {
    TORCH_CHECK(device >= -1, "there is no GPU ", static_cast<int>(device));
    return default_generator(device == -1 ? current_device() : device);
}

Generator cuda::detail::createCUDAGenerator(DeviceIndex device) {
    return Generator(TORCH("Generator", Device(kCUDA, device == -1 ? current_device() : device).value()));
}

}  // namespace at

namespace c10 {

GeneratorImpl::GeneratorImpl(const Object& generator) : object_(generator), device_(at::device_of_generator(generator)) {}
uint64_t GeneratorImpl::seed() { return at::as_unsigned(at::ask(object_, "seed")); }
uint64_t GeneratorImpl::current_seed() const { return at::as_unsigned(at::ask(object_, "initial_seed")); }
void GeneratorImpl::set_current_seed(uint64_t seed) { at::tell(object_, "manual_seed", value::unsigned_integer(seed)); }
uint64_t GeneratorImpl::get_offset() const { return at::as_unsigned(at::ask(object_, "get_offset")); }
void GeneratorImpl::set_offset(uint64_t offset) { at::tell(object_, "set_offset", value::unsigned_integer(offset)); }

}  // namespace c10

namespace torch::cuda {

DeviceIndex device_count() { return c10::cuda::device_count(); }
bool cudnn_is_available() { return is_available() && as_integer(TORCH("backends.cudnn.is_available")); }
void manual_seed(uint64_t seed) { TORCH("cuda.manual_seed", value::unsigned_integer(seed)); }
void manual_seed_all(uint64_t seed) { TORCH("cuda.manual_seed_all", value::unsigned_integer(seed)); }
void synchronize(int64_t device_index) { TORCH("cuda.synchronize", value::integer(device_index)); }

}  // namespace torch::cuda
