// Storages, the CPU's allocator, and tensors that are made from C++'s memory.
#include <cubinet/state/context.h>
#include <cubinet/tensors/from_data.h>
#include <cubinet/tensors/shapes.h>

#include <cstdlib>
#include <cstring>

#include "helpers.h"

using namespace cubinet;

namespace c10 {
namespace {

Object ask_storage(const Object& storage, const char* name) {
    TORCH_CHECK(storage, "the storage is undefined");
    return HELPER("tensors.ask", storage.value(), value::text(name));
}

void release_storage(void* storage) { Object::steal(static_cast<cubinet_object*>(storage)); }

struct CPUAllocator : Allocator {
    DataPtr allocate(size_t size) override {
        void* data = raw_allocate(size);
        return DataPtr(data, data, std::free, kCPU);
    }
    void* raw_allocate(size_t size) override {
        constexpr size_t alignment = 64;
        void* data = nullptr;
        TORCH_CHECK(!size || !posix_memalign(&data, alignment, size), "not enough memory for ", size, " bytes");
        return data;
    }
    void raw_deallocate(void* data) override { std::free(data); }
};

}  // namespace

Allocator* GetCPUAllocator() {
    static Allocator* const allocator = new CPUAllocator;
    return allocator;
}

DataPtr::DataPtr(Object storage) : data_(Storage(storage).mutable_data()), device_(Storage(storage).device()) {
    if (!data_) return;
    context_ = storage.release();
    deleter_ = release_storage;
}

DataPtr& DataPtr::operator=(DataPtr&& other) noexcept {
    if (this == &other) return *this;
    clear();
    data_ = std::exchange(other.data_, nullptr);
    context_ = other.release_context();
    deleter_ = other.deleter_;
    device_ = other.device_;
    return *this;
}

void DataPtr::clear() {
    if (context_ && deleter_) deleter_(context_);
    data_ = context_ = nullptr;
}

Object DataPtr::storage_object() const {
    return Object::borrow(deleter_ == release_storage ? static_cast<cubinet_object*>(context_) : nullptr);
}

size_t Storage::nbytes() const { return static_cast<size_t>(as_integer(ask_storage(object_, "nbytes"))); }
void* Storage::mutable_data() const { return reinterpret_cast<void*>(as_integer(ask_storage(object_, "data_ptr"))); }
bool Storage::resizable() const { return as_integer(ask_storage(object_, "resizable")); }

Device Storage::device() const {
    Value device = ask_storage(object_, "device").read();
    return Device(static_cast<DeviceType>(device.integer), static_cast<DeviceIndex>(device.index));
}

bool Storage::is_alias_of(const Storage& other) const {
    return as_integer(ask_storage(object_, "_cdata")) == as_integer(ask_storage(other.object_, "_cdata"));
}

}  // namespace c10

namespace at {
namespace {

Value as_value(IntArrayRef numbers) { return value::array(CUBINET_INTS, numbers.data(), numbers.size()); }
Value as_value(ScalarType dtype) { return value::numbered(CUBINET_DTYPE, static_cast<int>(dtype)); }

struct Blob {
    void* data;
    Deleter::Callable* deleter;
    ~Blob() { delete deleter; }
};

cubinet_object* free_blob(void* pointer, const cubinet_arguments*) {
    struct Owner {
        Blob* blob;
        ~Owner() { delete blob; }
    } owner = {static_cast<Blob*>(pointer)};
    owner.blob->deleter->call(owner.blob->data);
    return nullptr;
}

std::vector<int64_t> strides_for(IntArrayRef sizes, const TensorOptions& options) {
    if (options.memory_format_opt() == MemoryFormat::ChannelsLast) return get_channels_last_strides_2d(sizes);
    if (options.memory_format_opt() == MemoryFormat::ChannelsLast3d) return get_channels_last_strides_3d(sizes);
    std::vector<int64_t> lengths = sizes.vec();
    for (int64_t& length : lengths) length = length ? length : 1;
    return detail::defaultStrides(lengths);
}

}  // namespace

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, int64_t storage_offset, Deleter deleter,
                 const TensorOptions& options, std::optional<Device> device) {
    if (!device) device = data ? Context::getDeviceFromPtr(data, options.device().type()) : options.device();
    TORCH_CHECK_VALUE(!options.device().has_index() || options.device() == *device, "Specified device ",
                      options.device(), " does not match device of data ", *device);
    Object tensor = HELPER("tensors.from_address", value::unsigned_integer(reinterpret_cast<uintptr_t>(data)),
                           as_value(sizes), as_value(strides), value::integer(storage_offset),
                           as_value(options.dtype().toScalarType()), device->value());
    if (Deleter::Callable* callable = deleter.release()) {
        Blob* blob = new Blob{data, callable};
        Object owner = Object::from_result(api->new_capsule(this_library, blob, "cubinet.blob", free_blob));
        HELPER("tensors.keep_with_storage", tensor.value(), owner.value());
    }
    return Tensor(TensorHandle::from(tensor));
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, Deleter deleter, const TensorOptions& options,
                 std::optional<Device> device) {
    return from_blob(data, sizes, strides, 0, std::move(deleter), options, device);
}

Tensor from_blob(void* data, IntArrayRef sizes, Deleter deleter, const TensorOptions& options,
                 std::optional<Device> device) {
    return from_blob(data, sizes, strides_for(sizes, options), 0, std::move(deleter), options, device);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options) {
    return from_blob(data, sizes, strides, Deleter(nullptr), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options) {
    return from_blob(data, sizes, Deleter(nullptr), options);
}

Tensor scalar_to_tensor(const Scalar& value, Device device) {
    return scalar_tensor(value, TensorOptions(value.type()).device(device));
}

}  // namespace at

namespace torch {

static Tensor heeding_grad(Tensor tensor, const TensorOptions& options) {
    if (options.requires_grad()) tensor.set_requires_grad(true);
    return tensor;
}

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options) {
    return heeding_grad(at::from_blob(data, sizes, options), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options) {
    return heeding_grad(at::from_blob(data, sizes, strides, options), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, Deleter deleter, const TensorOptions& options) {
    return heeding_grad(at::from_blob(data, sizes, std::move(deleter), options), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, Deleter deleter, const TensorOptions& options) {
    return heeding_grad(at::from_blob(data, sizes, strides, std::move(deleter), options), options);
}

Tensor tensor(detail::TensorDataContainer data, const TensorOptions& options) {
    return heeding_grad(data.convert_to_tensor(options), options);
}

namespace detail {

TensorDataContainer::TensorDataContainer(ScalarType dtype, const void* numbers, size_t count)
    : dtype_(dtype), sizes_{static_cast<int64_t>(count)} {
    if (count) bytes_.assign(static_cast<const char*>(numbers), count * elementSize(dtype));
}

TensorDataContainer::TensorDataContainer(std::initializer_list<TensorDataContainer> rows)
    : sizes_{static_cast<int64_t>(rows.size())} {
    if (!rows.size()) return;
    const TensorDataContainer& first = *rows.begin();
    dtype_ = first.dtype_;
    is_listed_ = first.is_listed_;
    sizes_.insert(sizes_.end(), first.sizes_.begin(), first.sizes_.end());
    for (const TensorDataContainer& row : rows) {
        TORCH_CHECK(row.sizes_ == first.sizes_, "Expected all sub-lists to have sizes: ", IntArrayRef(first.sizes_),
                    ", but got one with sizes: ", IntArrayRef(row.sizes_));
        TORCH_CHECK(row.dtype_ == dtype_, "Expected all elements of the tensor to have the same scalar type: ", dtype_,
                    ", but got element of scalar type: ", row.dtype_);
        bytes_ += row.bytes_;
    }
}

void TensorDataContainer::check_each_fits(ScalarType wanted) const {
    auto check_as = [&](auto number) {
        for (size_t at = 0; at < bytes_.size(); at += sizeof number) {
            std::memcpy(&number, &bytes_[at], sizeof number);
            Scalar(number).check_fits(wanted);
        }
    };
    switch (dtype_) {
    case kByte: return check_as(uint8_t());
    case kChar: return check_as(int8_t());
    case kShort: return check_as(int16_t());
    case kInt: return check_as(int());
    case kLong: return check_as(int64_t());
    case kFloat: return check_as(float());
    case kDouble: return check_as(double());
    default: return;
    }
}

Tensor TensorDataContainer::convert_to_tensor(TensorOptions options) const {
    ScalarType wanted = dtype_;
    if (options.has_dtype()) wanted = *options.scalar_type_opt();
    else if (dtype_ == kInt) wanted = kLong;
    else if (dtype_ == kFloat || dtype_ == kDouble) wanted = get_default_dtype_as_scalartype();
    TORCH_CHECK(!isComplexType(dtype_) || isComplexType(wanted),
                "can not do torch::tensor(complex, dtype=non-complex) because complex can not be casted to real number "
                "without loss of information");
    if (is_listed_ && wanted != dtype_ && isIntegralType(wanted, false)) check_each_fits(wanted);
    return Tensor(TensorHandle::from(HELPER("tensors.from_bytes", value::bytes(bytes_.data(), bytes_.size()),
                                            at::as_value(dtype_), at::as_value(sizes_), at::as_value(wanted),
                                            options.device().value(), value::boolean(options.pinned_memory()))));
}

}  // namespace detail
}  // namespace torch
