// c10::TensorOptions, the default dtype, and the class that the old `tensor.type()` returns.
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/typeid.h>
#include <cubinet/tensors/layout.h>

#include <optional>

namespace c10 {

caffe2::TypeMeta get_default_dtype();
ScalarType get_default_dtype_as_scalartype();
caffe2::TypeMeta get_default_complex_dtype();
void set_default_dtype(caffe2::TypeMeta dtype);

// Each property may be left unset. A method that is given one returns a changed copy.
struct TensorOptions {
    TensorOptions() = default;
    TensorOptions(ScalarType dtype) { set_dtype(dtype); }
    TensorOptions(caffe2::TypeMeta dtype) { set_dtype(dtype.toScalarType()); }
    TensorOptions(Layout layout) : layout_(layout), given_(LAYOUT) {}
    TensorOptions(MemoryFormat format) : format_(format), given_(FORMAT) {}
    TensorOptions(Device device) : device_(device), given_(DEVICE) {}
    TensorOptions(DeviceType type) : TensorOptions(Device(type)) {}
    TensorOptions(DeviceType type, int64_t index) : TensorOptions(Device(type, static_cast<DeviceIndex>(index))) {}
    TensorOptions(const std::string& device) : TensorOptions(Device(device)) {}
    template <size_t Size>
    TensorOptions(const char (&device)[Size]) : TensorOptions(Device(device)) {}

    [[nodiscard]] TensorOptions dtype(std::optional<ScalarType> to) const { return with(&Self::dtype_, DTYPE, to); }
    [[nodiscard]] TensorOptions dtype(std::optional<caffe2::TypeMeta> to) const {
        return to ? dtype(std::optional<ScalarType>(to->toScalarType())) : without(DTYPE);
    }
    template <class T>
    TensorOptions& dtype() {
        set_dtype(CppTypeToScalarType<T>::value);
        return *this;
    }
    [[nodiscard]] TensorOptions device(std::optional<Device> to) const { return with(&Self::device_, DEVICE, to); }
    [[nodiscard]] TensorOptions device(DeviceType type, int64_t index = -1) const {
        return device(Device(type, static_cast<DeviceIndex>(index)));
    }
    [[nodiscard]] TensorOptions device(Device to) const { return device(std::optional<Device>(to)); }
    [[nodiscard]] TensorOptions device(const std::string& to) const { return device(Device(to)); }
    [[nodiscard]] TensorOptions device(const char* to) const { return device(Device(to)); }
    [[nodiscard]] TensorOptions device_index(DeviceIndex index) const { return device(kCUDA, index); }
    [[nodiscard]] TensorOptions layout(std::optional<Layout> to) const { return with(&Self::layout_, LAYOUT, to); }
    [[nodiscard]] TensorOptions requires_grad(std::optional<bool> to) const { return with(&Self::grad_, GRAD, to); }
    [[nodiscard]] TensorOptions pinned_memory(std::optional<bool> to) const { return with(&Self::pinned_, PINNED, to); }
    [[nodiscard]] TensorOptions memory_format(std::optional<MemoryFormat> to) const {
        return with(&Self::format_, FORMAT, to);
    }
    [[nodiscard]] TensorOptions is_variable(std::optional<bool>) const { return *this; }  // every tensor is one now

    bool has_dtype() const { return given_ & DTYPE; }
    bool has_device() const { return given_ & DEVICE; }
    bool has_layout() const { return given_ & LAYOUT; }
    bool has_requires_grad() const { return given_ & GRAD; }
    bool has_pinned_memory() const { return given_ & PINNED; }
    bool has_memory_format() const { return given_ & FORMAT; }

    caffe2::TypeMeta dtype() const { return has_dtype() ? scalarTypeToTypeMeta(dtype_) : get_default_dtype(); }
    Device device() const { return has_device() ? device_ : kCPU; }
    DeviceIndex device_index() const { return device().index(); }
    Layout layout() const { return has_layout() ? layout_ : kStrided; }
    bool requires_grad() const { return has_requires_grad() && grad_; }
    bool pinned_memory() const { return has_pinned_memory() && pinned_; }

    std::optional<ScalarType> scalar_type_opt() const { return if_given(DTYPE, dtype_); }
    std::optional<caffe2::TypeMeta> dtype_opt() const { return if_given(DTYPE, scalarTypeToTypeMeta(dtype_)); }
    std::optional<Device> device_opt() const { return if_given(DEVICE, device_); }
    std::optional<Layout> layout_opt() const { return if_given(LAYOUT, layout_); }
    std::optional<bool> requires_grad_opt() const { return if_given(GRAD, grad_); }
    std::optional<bool> pinned_memory_opt() const { return if_given(PINNED, pinned_); }
    std::optional<MemoryFormat> memory_format_opt() const { return if_given(FORMAT, format_); }

    bool is_sparse() const { return layout() == kSparse; }
    bool is_sparse_csr() const { return layout() == kSparseCsr; }
    bool is_sparse_compressed() const { return is_sparse_csr() || (layout() >= kSparseCsc && layout() <= kSparseBsc); }
    Backend backend() const;
    bool type_equal(const TensorOptions& other) const { return backend() == other.backend() && dtype() == other.dtype(); }
    // Whatever `other` has set wins.
    TensorOptions merge_in(TensorOptions other) const;
    TensorOptions merge_memory_format(std::optional<MemoryFormat> to) const { return to ? memory_format(to) : *this; }

private:
    using Self = TensorOptions;
    enum Property : uint8_t { DTYPE = 1, DEVICE = 2, LAYOUT = 4, GRAD = 8, PINNED = 16, FORMAT = 32 };

    void set_dtype(ScalarType dtype) {
        dtype_ = dtype;
        given_ |= DTYPE;
    }
    TensorOptions without(Property property) const {
        TensorOptions changed = *this;
        changed.given_ &= static_cast<uint8_t>(~property);
        return changed;
    }
    template <class T>
    TensorOptions with(T Self::*field, Property property, const std::optional<T>& value) const {
        if (!value) return without(property);
        TensorOptions changed = *this;
        changed.*field = *value;
        changed.given_ |= property;
        return changed;
    }
    template <class T>
    std::optional<T> if_given(Property property, T value) const {
        if (given_ & property) return value;
        return std::nullopt;
    }

    Device device_ = kCPU;
    ScalarType dtype_ = ScalarType::Float;
    Layout layout_ = kStrided;
    MemoryFormat format_ = MemoryFormat::Contiguous;
    bool grad_ = false;
    bool pinned_ = false;
    uint8_t given_ = 0;
};

inline TensorOptions dtype(ScalarType dtype) { return dtype; }
inline TensorOptions dtype(caffe2::TypeMeta dtype) { return dtype; }
template <class T>
TensorOptions dtype() {
    return CppTypeToScalarType<T>::value;
}
inline TensorOptions device(Device device) { return device; }
inline TensorOptions device_index(DeviceIndex index) { return {kCUDA, index}; }
inline TensorOptions layout(Layout layout) { return layout; }
inline TensorOptions memory_format(MemoryFormat format) { return format; }
inline TensorOptions requires_grad(bool required = true) { return TensorOptions().requires_grad(required); }

inline ScalarType dtype_or_default(std::optional<ScalarType> dtype) {
    return dtype ? *dtype : get_default_dtype_as_scalartype();
}
inline Device device_or_default(std::optional<Device> device) { return device ? *device : kCPU; }
inline Layout layout_or_default(std::optional<Layout> layout) { return layout ? *layout : kStrided; }
inline bool pinned_memory_or_default(std::optional<bool> pinned) { return pinned && *pinned; }

std::ostream& operator<<(std::ostream& out, const TensorOptions& options);
std::string toString(const TensorOptions& options);

}  // namespace c10

namespace at {

// There is one of these for each backend and dtype, and it lasts for ever.
class DeprecatedTypeProperties {
public:
    DeprecatedTypeProperties(Backend backend, ScalarType dtype) : backend_(backend), dtype_(dtype) {}

    Backend backend() const { return backend_; }
    ScalarType scalarType() const { return dtype_; }
    caffe2::TypeMeta typeMeta() const { return scalarTypeToTypeMeta(dtype_); }
    size_t elementSizeInBytes() const { return elementSize(dtype_); }
    Layout layout() const { return layout_from_backend(backend_); }
    DeviceType device_type() const { return backendToDeviceType(backend_); }
    bool is_undefined() const { return backend_ == Backend::Undefined; }
    bool is_cuda() const { return !is_undefined() && device_type() == kCUDA; }
    bool is_sparse() const { return layout() == kSparse; }
    bool is_sparse_csr() const { return layout() == kSparseCsr; }
    std::string toString() const;

    bool operator==(const DeprecatedTypeProperties& other) const {
        return backend_ == other.backend_ && dtype_ == other.dtype_;
    }
    bool operator!=(const DeprecatedTypeProperties& other) const { return !(*this == other); }

    DeprecatedTypeProperties& toBackend(Backend backend) const;
    DeprecatedTypeProperties& toScalarType(ScalarType dtype) const;
    DeprecatedTypeProperties& cpu() const { return toBackend(Backend::CPU); }
    DeprecatedTypeProperties& cuda() const { return toBackend(Backend::CUDA); }

    TensorOptions options(int16_t device_index = -1) const;
    TensorOptions options(std::optional<Device> device) const { return options(device ? device->index() : -1); }
    operator TensorOptions() const { return options(); }

private:
    Backend backend_;
    ScalarType dtype_;
};

DeprecatedTypeProperties& getDeprecatedTypeProperties(Backend backend, ScalarType dtype);
inline DeprecatedTypeProperties& CPU(ScalarType dtype) { return getDeprecatedTypeProperties(Backend::CPU, dtype); }
inline DeprecatedTypeProperties& CUDA(ScalarType dtype) { return getDeprecatedTypeProperties(Backend::CUDA, dtype); }
std::ostream& operator<<(std::ostream& out, const DeprecatedTypeProperties& type);

}  // namespace at
