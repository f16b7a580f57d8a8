// The small functions that handle a std::optional. Inline, they would slow down the compile of every source.
#include <cubinet/tensors/options.h>
#include <cubinet/tensors/sym_int.h>

namespace c10 {

template <class T>
TensorOptions TensorOptions::with(T TensorOptions::*field, Property property, const std::optional<T>& value) const {
    TensorOptions changed = *this;
    if (value) {
        changed.*field = *value;
        changed.given_ |= property;
    } else {
        changed.given_ &= static_cast<uint8_t>(~property);
    }
    return changed;
}

template <class T>
std::optional<T> TensorOptions::if_given(Property property, T value) const {
    if (given_ & property) return value;
    return std::nullopt;
}

#define PROPERTY(Type, setter, getter, field, property) \
    TensorOptions TensorOptions::setter(std::optional<Type> to) const { \
        return with(&TensorOptions::field, property, to); \
    } \
    std::optional<Type> TensorOptions::getter() const { return if_given(property, field); }
PROPERTY(ScalarType, dtype, scalar_type_opt, dtype_, dtype_bit)
PROPERTY(Device, device, device_opt, device_, device_bit)
PROPERTY(Layout, layout, layout_opt, layout_, layout_bit)
PROPERTY(bool, requires_grad, requires_grad_opt, grad_, grad_bit)
PROPERTY(bool, pinned_memory, pinned_memory_opt, pinned_, pinned_bit)
PROPERTY(MemoryFormat, memory_format, memory_format_opt, format_, format_bit)
#undef PROPERTY

TensorOptions TensorOptions::dtype(std::optional<caffe2::TypeMeta> to) const {
    return dtype(optTypeMetaToScalarType(to));
}
std::optional<caffe2::TypeMeta> TensorOptions::dtype_opt() const {
    return if_given(dtype_bit, scalarTypeToTypeMeta(dtype_));
}
TensorOptions TensorOptions::device(Device to) const { return device(std::optional<Device>(to)); }
TensorOptions TensorOptions::is_variable(std::optional<bool>) const { return *this; }
TensorOptions TensorOptions::merge_memory_format(std::optional<MemoryFormat> to) const {
    return to ? memory_format(to) : *this;
}

TensorOptions requires_grad(bool required) { return TensorOptions().requires_grad(required); }

ScalarType dtype_or_default(std::optional<ScalarType> dtype) {
    return dtype ? *dtype : get_default_dtype_as_scalartype();
}
Device device_or_default(std::optional<Device> device) { return device ? *device : kCPU; }
Layout layout_or_default(std::optional<Layout> layout) { return layout ? *layout : kStrided; }
bool pinned_memory_or_default(std::optional<bool> pinned) { return pinned && *pinned; }

std::optional<ScalarType> optTypeMetaToScalarType(std::optional<caffe2::TypeMeta> type) {
    if (!type) return std::nullopt;
    return type->id();
}

std::optional<int64_t> SymInt::maybe_as_int() const { return value_; }
std::optional<IntArrayRef> asIntArrayRefSlowOpt(SymIntArrayRef numbers) { return numbers; }

}  // namespace c10

at::TensorOptions at::DeprecatedTypeProperties::options(std::optional<Device> device) const {
    return options(device ? device->index() : -1);
}
