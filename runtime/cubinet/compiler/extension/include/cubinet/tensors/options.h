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
// Whatever handles a std::optional is in library/tensors/options.cpp, since each kind of those is slow to compile.
struct TensorOptions {
    TensorOptions() = default;
    TensorOptions(ScalarType dtype) { set_dtype(dtype); }
    TensorOptions(caffe2::TypeMeta dtype) { set_dtype(dtype.toScalarType()); }
    TensorOptions(Layout layout) : layout_(layout), given_(layout_bit) {}
    TensorOptions(MemoryFormat format) : format_(format), given_(format_bit) {}
    TensorOptions(Device device) : device_(device), given_(device_bit) {}
    TensorOptions(DeviceType type) : TensorOptions(Device(type)) {}
    TensorOptions(DeviceType type, int64_t index) : TensorOptions(Device(type, static_cast<DeviceIndex>(index))) {}
    // PyTorch has no such constructor. It gives a tensor's options in one step.
    TensorOptions(ScalarType dtype, Device device, Layout layout)
        : device_(device), dtype_(dtype), layout_(layout), given_(dtype_bit | device_bit | layout_bit) {}
    TensorOptions(const std::string& device) : TensorOptions(Device(device)) {}
    template <size_t Size>
    TensorOptions(const char (&device)[Size]) : TensorOptions(Device(device)) {}

    [[nodiscard]] TensorOptions dtype(std::optional<ScalarType> to) const;
    [[nodiscard]] TensorOptions dtype(std::optional<caffe2::TypeMeta> to) const;
    template <class T>
    TensorOptions& dtype() {
        set_dtype(CppTypeToScalarType<T>::value);
        return *this;
    }
    [[nodiscard]] TensorOptions device(std::optional<Device> to) const;
    [[nodiscard]] TensorOptions device(DeviceType type, int64_t index = -1) const {
        return device(Device(type, static_cast<DeviceIndex>(index)));
    }
    [[nodiscard]] TensorOptions device(Device to) const;
    [[nodiscard]] TensorOptions device(const std::string& to) const { return device(Device(to)); }
    [[nodiscard]] TensorOptions device(const char* to) const { return device(Device(to)); }
    [[nodiscard]] TensorOptions device_index(DeviceIndex index) const { return device(kCUDA, index); }
    [[nodiscard]] TensorOptions layout(std::optional<Layout> to) const;
    [[nodiscard]] TensorOptions requires_grad(std::optional<bool> to) const;
    [[nodiscard]] TensorOptions pinned_memory(std::optional<bool> to) const;
    [[nodiscard]] TensorOptions memory_format(std::optional<MemoryFormat> to) const;
    [[nodiscard]] TensorOptions is_variable(std::optional<bool>) const;  // every tensor is one now

    bool has_dtype() const { return given_ & dtype_bit; }
    bool has_device() const { return given_ & device_bit; }
    bool has_layout() const { return given_ & layout_bit; }
    bool has_requires_grad() const { return given_ & grad_bit; }
    bool has_pinned_memory() const { return given_ & pinned_bit; }
    bool has_memory_format() const { return given_ & format_bit; }

    caffe2::TypeMeta dtype() const { return has_dtype() ? scalarTypeToTypeMeta(dtype_) : get_default_dtype(); }
    Device device() const { return has_device() ? device_ : kCPU; }
    DeviceIndex device_index() const { return device().index(); }
    Layout layout() const { return has_layout() ? layout_ : kStrided; }
    bool requires_grad() const { return has_requires_grad() && grad_; }
    bool pinned_memory() const { return has_pinned_memory() && pinned_; }

    std::optional<ScalarType> scalar_type_opt() const;
    std::optional<caffe2::TypeMeta> dtype_opt() const;
    std::optional<Device> device_opt() const;
    std::optional<Layout> layout_opt() const;
    std::optional<bool> requires_grad_opt() const;
    std::optional<bool> pinned_memory_opt() const;
    std::optional<MemoryFormat> memory_format_opt() const;

    bool is_sparse() const { return layout() == kSparse; }
    bool is_sparse_csr() const { return layout() == kSparseCsr; }
    bool is_sparse_compressed() const { return is_sparse_csr() || (layout() >= kSparseCsc && layout() <= kSparseBsc); }
    Backend backend() const;
    bool type_equal(const TensorOptions& other) const { return backend() == other.backend() && dtype() == other.dtype(); }
    // Whatever `other` has set wins.
    TensorOptions merge_in(TensorOptions other) const;
    TensorOptions merge_memory_format(std::optional<MemoryFormat> to) const;

private:
    // These are not in capitals, since projects have macros such as DEVICE and DTYPE.
    enum Property : uint8_t {
        dtype_bit = 1, device_bit = 2, layout_bit = 4, grad_bit = 8, pinned_bit = 16, format_bit = 32
    };

    void set_dtype(ScalarType dtype) {
        dtype_ = dtype;
        given_ |= dtype_bit;
    }
    template <class T>
    TensorOptions with(T TensorOptions::*field, Property property, const std::optional<T>& value) const;
    template <class T>
    std::optional<T> if_given(Property property, T value) const;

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
TensorOptions requires_grad(bool required = true);

ScalarType dtype_or_default(std::optional<ScalarType> dtype);
Device device_or_default(std::optional<Device> device);
Layout layout_or_default(std::optional<Layout> layout);
bool pinned_memory_or_default(std::optional<bool> pinned);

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
    TensorOptions options(std::optional<Device> device) const;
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
