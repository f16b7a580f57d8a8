// The current GPU and stream, their guards, events, and the caching allocator.
#include <cubinet/cuda/context.h>
#include <cubinet/cuda/events.h>
#include <cubinet/tensors/checks.h>

#include <new>
#include <ostream>

#include "helpers.h"

using namespace cubinet;

namespace {

// For destructors, which cannot report a failure.
template <class Function>
void quietly(Function function) noexcept {
    try {
        function();
    } catch (const c10::Error&) {
    }
}

template <class Pointer>
Pointer as_pointer(const Object& address) {
    return reinterpret_cast<Pointer>(as_integer(address));
}

Value address_of(const void* pointer) { return value::unsigned_integer(reinterpret_cast<uintptr_t>(pointer)); }
c10::DeviceIndex as_index(const Object& number) { return static_cast<c10::DeviceIndex>(as_integer(number)); }

}  // namespace

namespace c10::cuda {

// Devices

DeviceIndex device_count() noexcept {
    DeviceIndex count = 0;
    quietly([&] { count = as_index(HELPER("gpus.device_count")); });
    return count;
}

DeviceIndex device_count_ensure_non_zero() {
    TORCH_CHECK(device_count(), "No CUDA GPUs are available");
    return device_count();
}

DeviceIndex current_device() { return as_index(HELPER("gpus.current_device")); }
void set_device(DeviceIndex device) { HELPER("gpus.set_device", value::integer(device)); }
void device_synchronize() { HELPER("modes.call", value::text("cuda.synchronize")); }
DeviceIndex ExchangeDevice(DeviceIndex device) { return as_index(HELPER("gpus.exchange_device", value::integer(device))); }
DeviceIndex MaybeExchangeDevice(DeviceIndex device) { return as_index(HELPER("gpus.restore_device", value::integer(device))); }
cudaError_t GetDeviceCount(int* count) { return cudaGetDeviceCount(count); }

cudaError_t GetDevice(DeviceIndex* device) {
    *device = current_device();
    return cudaSuccess;
}

cudaError_t SetDevice(DeviceIndex device) {
    if (device < 0 || device >= device_count()) return cudaErrorInvalidDevice;
    set_device(device);
    return cudaSuccess;
}

cudaError_t MaybeSetDevice(DeviceIndex device) {
    if (device < 0 || device >= device_count()) return cudaErrorInvalidDevice;
    MaybeExchangeDevice(device);
    return cudaSuccess;
}

Device checked_gpu(Device device) {
    TORCH_CHECK(device.is_cuda(), "a CUDA guard needs a CUDA device, but got ", device);
    return device;
}

// Streams

void stream_synchronize(cudaStream_t stream) { C10_CUDA_CHECK(cudaStreamSynchronize(stream)); }

void memcpy_and_sync(void* to, const void* from, int64_t size, cudaMemcpyKind kind, cudaStream_t stream) {
    C10_CUDA_CHECK(cudaMemcpyAsync(to, from, static_cast<size_t>(size), kind, stream));
    stream_synchronize(stream);
}

static Stream gpu_stream(DeviceIndex device, StreamId id) { return Stream(Stream::UNSAFE, Device(kCUDA, device), id); }
static DeviceIndex or_current(DeviceIndex device) { return device == -1 ? current_device() : device; }

CUDAStream::CUDAStream(Stream stream) : stream_(stream), handle_(nullptr) {
    TORCH_CHECK(stream.device_type() == kCUDA, "expected a CUDA stream, but got ", stream);
    if (id()) handle_ = as_pointer<cudaStream_t>(HELPER("gpus.stream_handle", value::integer(id()), value::integer(device_index())));
}

CUDAStream getCurrentCUDAStream(DeviceIndex device) {
    device = or_current(device);
    auto handle = as_pointer<cudaStream_t>(HELPER("gpus.current_stream_handle", value::integer(device)));
    // It is slower to ask for the number, and the stream is seldom another than last time.
    static thread_local cudaStream_t last_handle;
    static thread_local StreamId last_id;
    if (handle && handle != last_handle) {
        last_id = as_integer(HELPER("gpus.current_stream_id", value::integer(device)));
        last_handle = handle;
    }
    return CUDAStream(gpu_stream(device, handle ? last_id : 0), handle);
}

CUDAStream getDefaultCUDAStream(DeviceIndex device) { return CUDAStream(gpu_stream(or_current(device), 0)); }
CUDAStream getStreamFromPool(bool is_high_priority, DeviceIndex device) {
    return getStreamFromPool(is_high_priority ? std::get<1>(CUDAStream::priority_range()) : 0, device);
}

CUDAStream getStreamFromPool(int priority, DeviceIndex device) {
    return CUDAStream(Stream(HELPER("gpus.pool_stream", value::integer(or_current(device)), value::integer(priority))));
}

// PyTorch's number for a stream that is not its own is the stream's address.
CUDAStream getStreamFromExternal(cudaStream_t handle, DeviceIndex device) {
    return CUDAStream(gpu_stream(device, reinterpret_cast<StreamId>(handle)), handle);
}

static void make_current(Stream stream) {
    HELPER("gpus.set_stream", value::integer(stream.id()), value::integer(stream.device_index()));
}

void setCurrentCUDAStream(CUDAStream stream) { make_current(stream); }
std::ostream& operator<<(std::ostream& out, const CUDAStream& stream) { return out << stream.unwrap(); }
bool CUDAStream::query() const { return stream_.query(); }
void CUDAStream::synchronize() const { stream_.synchronize(); }

bool CUDAStream::is_capturing() const {
    CUDAGuard guard(device());
    return captureStatusMayInitCtx(handle_) != CaptureStatus::None;
}

int CUDAStream::priority() const {
    CUDAGuard guard(device());
    int priority = 0;
    C10_CUDA_CHECK(cudaStreamGetPriority(handle_, &priority));
    return priority;
}

std::tuple<int, int> CUDAStream::priority_range() {
    Object range = HELPER("modes.call", value::text("cuda.Stream.priority_range"));
    return {static_cast<int>(as_integer(range.item(0))), static_cast<int>(as_integer(range.item(1)))};
}

static std::optional<CUDAStream> as_cuda(std::optional<Stream> stream) {
    if (!stream) return std::nullopt;
    return CUDAStream(*stream);
}

std::optional<CUDAStream> OptionalCUDAStreamGuard::original_stream() const {
    return as_cuda(OptionalStreamGuard::original_stream());
}

std::optional<CUDAStream> OptionalCUDAStreamGuard::current_stream() const {
    return as_cuda(OptionalStreamGuard::current_stream());
}

CUDAMultiStreamGuard::CUDAMultiStreamGuard(ArrayRef<CUDAStream> streams) {
    for (const CUDAStream& stream : streams) replaced_.push_back(getCurrentCUDAStream(stream.device_index()));
    for (const CUDAStream& stream : streams) make_current(stream);
}

CUDAMultiStreamGuard::~CUDAMultiStreamGuard() {
    for (const CUDAStream& stream : replaced_) quietly([&] { make_current(stream); });
}

// Events

CUDAEvent& CUDAEvent::operator=(CUDAEvent&& other) noexcept {
    std::swap(flags_, other.flags_);
    std::swap(device_, other.device_);
    std::swap(event_, other.event_);
    return *this;
}

CUDAEvent::~CUDAEvent() {
    if (event_) cudaEventDestroy(event_);
}

std::optional<Device> CUDAEvent::device() const {
    if (!event_) return std::nullopt;
    return Device(kCUDA, device_);
}

void CUDAEvent::record(const CUDAStream& stream) {
    CUDAGuard guard(stream.device());
    if (!event_) {
        C10_CUDA_CHECK(cudaEventCreateWithFlags(&event_, flags_));
        device_ = stream.device_index();
    }
    TORCH_CHECK(device_ == stream.device_index(), "Event device ", static_cast<int>(device_),
                " does not match recording stream's device ", static_cast<int>(stream.device_index()), ".");
    C10_CUDA_CHECK(cudaEventRecord(event_, stream));
}

void CUDAEvent::block(const CUDAStream& stream) const {
    if (!event_) return;
    CUDAGuard guard(stream.device());
    C10_CUDA_CHECK(cudaStreamWaitEvent(stream, event_, 0));
}

bool CUDAEvent::query() const {
    cudaError_t status = event_ ? cudaEventQuery(event_) : cudaSuccess;
    if (status != cudaErrorNotReady) C10_CUDA_CHECK(status);
    return status == cudaSuccess;
}

void CUDAEvent::synchronize() const {
    if (event_) C10_CUDA_CHECK(cudaEventSynchronize(event_));
}

float CUDAEvent::elapsed_time(const CUDAEvent& end) const {
    TORCH_CHECK_VALUE(!((flags_ | end.flags_) & cudaEventDisableTiming),
                      "Both events must be created with argument 'enable_timing=True'.");
    TORCH_CHECK_VALUE(event_ && end.event_, "Both events must be recorded before calculating elapsed time.");
    CUDAGuard guard(device_);
    float milliseconds = 0;
    C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, event_, end.event_));
    return milliseconds;
}

// Capture

std::ostream& operator<<(std::ostream& out, CaptureStatus status) {
    static const char* const names[] = {"None", "Active", "Invalidated"};
    return out << "cudaStreamCaptureStatus" << names[static_cast<int>(status)];
}

CaptureStatus captureStatusMayInitCtx(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
    return static_cast<CaptureStatus>(status);
}

std::optional<CaptureId_t> captureIdMayInitCtx(cudaStream_t stream) {
    if (!stream || !isStreamCapturingMayInitCtx(stream)) return std::nullopt;  // the default stream cannot be captured
    cudaStreamCaptureStatus status;
    CaptureId_t id = 0;
    C10_CUDA_CHECK(cudaStreamGetCaptureInfo(stream, &status, &id));
    return id;
}

std::optional<CaptureId_t> currentStreamCaptureIdMayInitCtx() { return captureIdMayInitCtx(getCurrentCUDAStream()); }

CUDAStreamCaptureModeGuard::CUDAStreamCaptureModeGuard(cudaStreamCaptureMode mode) : other_mode_(mode) {
    C10_CUDA_CHECK(cudaThreadExchangeStreamCaptureMode(&other_mode_));
}

// Memory

namespace CUDACachingAllocator {

void* raw_alloc(size_t size) { return raw_alloc_with_stream(size, getCurrentCUDAStream()); }

void* raw_alloc_with_stream(size_t size, cudaStream_t stream) {
    return size ? as_pointer<void*>(HELPER("gpus.allocate", value::unsigned_integer(size), address_of(stream))) : nullptr;
}

void raw_delete(void* data) {
    static Callee helper = {"gpus.free", nullptr, nullptr};
    Value address = address_of(data);
    if (!data || Object::steal(api->call_helper(&helper, &address, 1))) return;
    // With no error, Python has shut down, and a static's destructor is freeing what will go with the process.
    if (Object raised = Object::steal(api->take_error())) throw PythonError(raised);
}

void recordStream(const DataPtr& memory, CUDAStream stream) {
    Object storage = memory.storage_object();
    if (storage) HELPER("gpus.record_stream", storage.value(), stream.unwrap().object().value());
}

void emptyCache() { HELPER("modes.call", value::text("cuda.empty_cache")); }

Allocator* get() {
    struct Caching : Allocator {
        DataPtr allocate(size_t size) override { return DataPtr(HELPER("gpus.new_storage", value::unsigned_integer(size))); }
        void* raw_allocate(size_t size) override { return raw_alloc(size); }
        void raw_deallocate(void* data) override { raw_delete(data); }
    };
    static Allocator* const allocator = new Caching;
    return allocator;
}

}  // namespace CUDACachingAllocator
}  // namespace c10::cuda

namespace c10 {

Allocator* GetAllocator(const DeviceType& type) {
    TORCH_CHECK(type == kCPU || type == kCUDA, "Allocator for ", type, " is not set.");
    return type == kCPU ? GetCPUAllocator() : cuda::CUDACachingAllocator::get();
}

// Guards

DeviceGuard::DeviceGuard(Device device) : original_(device.type()), current_(device) {
    if (device.is_cpu() || device.is_meta()) return;
    TORCH_CHECK_NOT_IMPLEMENTED(device.is_cuda(), "cubinet has no guard for a device such as ", device);
    original_.set_index(device.has_index() ? cuda::ExchangeDevice(device.index()) : cuda::current_device());
    if (!device.has_index()) current_ = original_;
}

DeviceGuard::~DeviceGuard() {
    // Even if this guard changed nothing, the code in its scope may have.
    if (original_.is_cuda()) quietly([&] { cuda::MaybeExchangeDevice(original_.index()); });
}

void DeviceGuard::reset_device(Device device) {
    TORCH_CHECK(device.type() == original_.type(), "a guard for ", original_.type(), " cannot be set to ", device);
    if (!device.has_index()) return;
    if (device.is_cuda()) cuda::set_device(device.index());
    current_ = device;
}

static Stream current_stream_of(Device device) {
    return device.is_cuda() ? cuda::getCurrentCUDAStream(device.index()).unwrap() : Stream(Stream::DEFAULT, device);
}

static void use_stream(Stream stream) {
    if (stream.device().is_cuda()) cuda::make_current(stream);
}

StreamGuard::StreamGuard(Stream stream)
    : device_(stream.device()),
      original_(current_stream_of(device_.original_device())),
      replaced_(current_stream_of(stream.device())),
      current_(stream) {
    use_stream(stream);
}

StreamGuard::~StreamGuard() {
    quietly([&] { use_stream(replaced_); });
}

void StreamGuard::reset_stream(Stream stream) {
    if (stream.device() != current_.device()) {
        use_stream(replaced_);
        device_.reset_device(stream.device());
        replaced_ = current_stream_of(stream.device());
    }
    use_stream(stream);
    current_ = stream;
}

OptionalDeviceGuard::OptionalDeviceGuard(std::optional<Device> device) {
    if (device) reset_device(*device);
}

void OptionalDeviceGuard::reset_device(Device device) {
    if (is_set_ && guard_.original_device().type() == device.type()) return guard_.reset_device(device);
    reset();
    new (&guard_) DeviceGuard(device);
    is_set_ = true;
}

void OptionalDeviceGuard::reset() {
    if (std::exchange(is_set_, false)) guard_.~DeviceGuard();
}

std::optional<Device> OptionalDeviceGuard::original_device() const {
    return is_set_ ? std::optional(guard_.original_device()) : std::nullopt;
}

std::optional<Device> OptionalDeviceGuard::current_device() const {
    return is_set_ ? std::optional(guard_.current_device()) : std::nullopt;
}

OptionalStreamGuard::OptionalStreamGuard(std::optional<Stream> stream) {
    if (stream) reset_stream(*stream);
}

void OptionalStreamGuard::reset_stream(Stream stream) {
    if (is_set_) return guard_.reset_stream(stream);
    new (&guard_) StreamGuard(stream);
    is_set_ = true;
}

void OptionalStreamGuard::reset() {
    if (std::exchange(is_set_, false)) guard_.~StreamGuard();
}

std::optional<Stream> OptionalStreamGuard::original_stream() const {
    return is_set_ ? std::optional(guard_.original_stream()) : std::nullopt;
}

std::optional<Stream> OptionalStreamGuard::current_stream() const {
    return is_set_ ? std::optional(guard_.current_stream()) : std::nullopt;
}

}  // namespace c10

namespace at::cuda {

cudaDeviceProp* getDeviceProperties(DeviceIndex device) {
    static cudaDeviceProp* known[INT8_MAX + 1];
    if (device == -1) device = current_device();
    TORCH_CHECK(device >= 0, "there is no GPU ", static_cast<int>(device));
    cudaDeviceProp** slot = known + device;
    cudaDeviceProp* found = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    if (found) return found;
    TORCH_CHECK(device < device_count(), "there is no GPU ", static_cast<int>(device));
    cudaDeviceProp properties;
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device));
    auto* made = new cudaDeviceProp(properties);
    if (__atomic_compare_exchange_n(slot, &found, made, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return made;
    delete made;
    return found;
}

bool canDeviceAccessPeer(DeviceIndex device, DeviceIndex peer) {
    int can = 0;
    C10_CUDA_CHECK(cudaDeviceCanAccessPeer(&can, device == -1 ? current_device() : device, peer));
    return can;
}

Device getDeviceFromPtr(void* data) {
    cudaPointerAttributes attributes = {};
    C10_CUDA_CHECK(cudaPointerGetAttributes(&attributes, data));
    TORCH_CHECK(attributes.type != cudaMemoryTypeUnregistered,
                "The specified pointer resides on host memory and is not registered with any CUDA device.");
    return Device(kCUDA, static_cast<DeviceIndex>(attributes.device));
}

Allocator* getPinnedMemoryAllocator() {
    struct Pinned : Allocator {
        DataPtr allocate(size_t size) override {
            return DataPtr(HELPER("gpus.new_pinned_storage", value::unsigned_integer(size)));
        }
        void* raw_allocate(size_t size) override {
            void* data = nullptr;
            C10_CUDA_CHECK(cudaHostAlloc(&data, size, cudaHostAllocDefault));
            return data;
        }
        void raw_deallocate(void* data) override { C10_CUDA_CHECK(cudaFreeHost(data)); }
    };
    static Allocator* const allocator = new Pinned;
    return allocator;
}

bool check_device(TensorList tensors) {
    for (const Tensor& tensor : tensors) {
        if (tensor.device() != Device(kCUDA, current_device())) return false;
    }
    return true;
}

CaptureStatus currentStreamCaptureStatus() {
    cudaStream_t stream = getCurrentCUDAStream();
    return stream ? captureStatusMayInitCtx(stream) : CaptureStatus::None;
}

void assertNotCapturing(const std::string& attempt) {
    CaptureStatus status = currentStreamCaptureStatus();
    TORCH_CHECK(status == CaptureStatus::None, attempt, " during CUDA graph capture. Current cudaStreamCaptureStatus: ", status);
}

}  // namespace at::cuda
