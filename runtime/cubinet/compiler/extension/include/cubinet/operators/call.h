// What generated operators use to describe their arguments, and to read their results.
// Each type has a function of its own name, since choosing among overloads would be slow to compile.
#pragma once

#include <cubinet/bridge/tensor_handle.h>

namespace cubinet::pass {

inline Value tensor(const at::Tensor& given) { return given.handle().value(); }
inline Value scalar(const at::Scalar& given) { return given.value(); }
inline Value integers(at::IntArrayRef given) { return value::array(CUBINET_INTS, given.data(), given.size()); }
inline Value reals(at::ArrayRef<double> given) { return value::array(CUBINET_FLOATS, given.data(), given.size()); }
inline Value text(c10::string_view given) { return value::text(given.data(), given.size()); }
inline Value device(at::Device given) { return value::device(static_cast<int>(given.type()), given.index()); }

// Each is None unless the options have it.
Value dtype_in(const at::TensorOptions& options);
Value layout_in(const at::TensorOptions& options);
Value device_in(const at::TensorOptions& options);
Value pin_memory_in(const at::TensorOptions& options);
// The format from either. This is also where PyTorch refuses options that require a gradient.
Value memory_format_in(const at::TensorOptions& options, std::optional<at::MemoryFormat> given);

// A `Tensor[]`, in which some may be undefined. As a temporary, it lasts until the call returns.
class Tensors {
public:
    explicit Tensors(at::TensorList given);

    Value value() const { return value_; }

private:
    Value value_;
    Object with_undefined_;
};

// A list whose items need describing one by one. As a temporary, it lasts until the call returns.
class Items {
public:
    explicit Items(at::ArrayRef<at::Scalar> scalars);
    explicit Items(const c10::List<std::optional<at::Tensor>>& tensors);
    Items(const Items&) = delete;
    Items& operator=(const Items&) = delete;
    ~Items() { delete[] items_; }

    Value value() const { return value::array(CUBINET_LIST, items_, count_); }

private:
    size_t count_;
    Value* items_;
};

}  // namespace cubinet::pass

namespace cubinet::result {

inline at::Tensor tensor(const Object& returned) { return at::Tensor(TensorHandle::from(returned)); }
std::vector<at::Tensor> tensors(const Object& returned);
int64_t integer(const Object& returned);  // or a boolean, or an enum's number
double real(const Object& returned);

// These finish what a factory of namespace torch has made. The first sheds its history and its version.
at::Tensor fresh(const at::Tensor& made);
at::Tensor leaf(at::Tensor made, const at::TensorOptions& options);

}  // namespace cubinet::result
