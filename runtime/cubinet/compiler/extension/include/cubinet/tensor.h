// at::Tensor: the methods that are written by hand, and then one for each operator.
#pragma once

#include <cubinet/operators/before_tensor.h>
#include <cubinet/tensors/generator.h>
#include <cubinet/tensors/tensor_base.h>

#include <tuple>

namespace cubinet {
class MutableGrad;
}

namespace at {
using TensorList = ArrayRef<Tensor>;
using ITensorListRef = TensorList;
using IOptTensorListRef = ArrayRef<std::optional<Tensor>>;
}  // namespace at

namespace at {

class Tensor : public TensorBase {
public:
    Tensor() = default;
    explicit Tensor(cubinet::TensorHandle handle) : TensorBase(std::move(handle)) {}
    explicit Tensor(const TensorBase& base) : TensorBase(base) {}
    Tensor(TensorBase&& base) : TensorBase(std::move(base)) {}
    Tensor(const Tensor&) = default;
    Tensor(Tensor&&) noexcept = default;

    // To assign to a variable makes it refer to another tensor.
    Tensor& operator=(const Tensor&) & = default;
    Tensor& operator=(Tensor&&) & noexcept = default;
    Tensor& operator=(const TensorBase& other) & { return *this = Tensor(other); }
    Tensor& operator=(TensorBase&& other) & { return *this = Tensor(std::move(other)); }
    // To assign to a temporary, as in `x[0] = y`, writes its elements.
    Tensor& operator=(const Scalar& value) &&;
    Tensor& operator=(const Tensor& source) &&;
    Tensor& operator=(Tensor&& source) && { return std::move(*this) = source; }

    Tensor operator[](int64_t index) const;
    Tensor operator[](const Scalar& index) const;
    Tensor operator[](const Tensor& index) const;

    Scalar item() const;
    template <class T>
    T item() const {
        return item().to<T>();
    }

    Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const { return TensorBase::contiguous(format); }
    MaybeOwned<Tensor> expect_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
    Tensor conj() const;
    void record_stream(Stream stream) const;

    // Conversions

    Tensor to(TensorOptions options = {}, bool non_blocking = false, bool copy = false,
              std::optional<MemoryFormat> format = std::nullopt) const;
    Tensor to(ScalarType dtype, bool non_blocking = false, bool copy = false,
              std::optional<MemoryFormat> format = std::nullopt) const;
    Tensor to(Device device, ScalarType dtype, bool non_blocking = false, bool copy = false,
              std::optional<MemoryFormat> format = std::nullopt) const;
    Tensor to(const Tensor& other, bool non_blocking = false, bool copy = false,
              std::optional<MemoryFormat> format = std::nullopt) const;
    Tensor to(std::optional<ScalarType> dtype, std::optional<Layout> layout, std::optional<Device> device,
              std::optional<bool> pin_memory, bool non_blocking, bool copy, std::optional<MemoryFormat> format) const;
    Tensor to(caffe2::TypeMeta dtype, bool non_blocking = false, bool copy = false) const;
    Tensor to(Device device, caffe2::TypeMeta dtype, bool non_blocking = false, bool copy = false) const;
    Tensor toType(ScalarType dtype) const;
    Tensor toBackend(Backend backend) const;
    Tensor cpu() const;
    Tensor cuda() const;
    Tensor meta() const;

    // Autograd

    const Tensor& set_requires_grad(bool required) const;
    const Tensor& requires_grad_(bool required = true) const;
    const Tensor grad() const;
    cubinet::MutableGrad mutable_grad() const;
    void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = std::nullopt,
                  bool create_graph = false, std::optional<TensorList> inputs = std::nullopt) const;
    Tensor data() const { return TensorBase::data(); }
    Tensor variable_data() const { return TensorBase::variable_data(); }
    Tensor tensor_data() const { return TensorBase::tensor_data(); }

    // Old spellings

    DeprecatedTypeProperties& type() const;
    Tensor toType(const DeprecatedTypeProperties& type, bool non_blocking = false) const;
    template <class T>
    T* data() const {
        return data_ptr<T>();
    }

#include <cubinet/operators/methods.h>
};

inline int64_t size(const Tensor& tensor, int64_t dim) { return tensor.size(dim); }
inline int64_t stride(const Tensor& tensor, int64_t dim) { return tensor.stride(dim); }
inline int64_t numel(const Tensor& tensor) { return tensor.numel(); }
inline DeviceIndex get_device(const TensorBase& tensor) { return tensor.get_device(); }
inline bool is_complex(const Tensor& tensor) { return tensor.is_complex(); }
inline bool is_floating_point(const Tensor& tensor) { return tensor.is_floating_point(); }
inline bool is_signed(const Tensor& tensor) { return tensor.is_signed(); }
inline bool is_inference(const Tensor& tensor) { return tensor.is_inference(); }
inline bool is_conj(const Tensor& tensor) { return tensor.is_conj(); }
inline bool is_neg(const Tensor& tensor) { return tensor.is_neg(); }
inline bool _is_zerotensor(const Tensor& tensor) { return tensor._is_zerotensor(); }
inline Tensor conj(const Tensor& tensor) { return tensor.conj(); }
MaybeOwned<Tensor> borrow_from_optional_tensor(const std::optional<Tensor>& tensor);

// Each gives nothing for an undefined tensor, or an empty list.
std::optional<Device> device_of(const Tensor& tensor);
std::optional<Device> device_of(const std::optional<Tensor>& tensor);
std::optional<Device> device_of(TensorList tensors);

std::ostream& print(std::ostream& out, const Tensor& tensor, int64_t line_size);
void print(const Tensor& tensor, int64_t line_size = 80);
inline std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return print(out, tensor, 80); }

}  // namespace at

namespace cubinet {

// A tensor's gradient. To assign to it gives the tensor another.
class MutableGrad : public at::Tensor {
public:
    explicit MutableGrad(const at::Tensor& owner) : at::Tensor(owner.grad()), owner_(owner) {}
    MutableGrad(const MutableGrad&) = delete;
    MutableGrad& operator=(const at::Tensor& gradient);
    MutableGrad& operator=(const MutableGrad& gradient) { return *this = static_cast<const at::Tensor&>(gradient); }
    void reset() { *this = at::Tensor(); }

private:
    at::Tensor owner_;
};

}  // namespace cubinet

namespace torch::autograd {
using Variable = at::Tensor;
using variable_list = std::vector<Variable>;
Variable make_variable(const at::Tensor& data, bool requires_grad = false, bool allow_metadata_change = true);
namespace impl {
void bump_version(const Variable& tensor);
}
inline void increment_version(const Variable& tensor) { impl::bump_version(tensor); }
}  // namespace torch::autograd

// The definitions of the operators, which need all of the above.
#include <cubinet/operators/all.h>
