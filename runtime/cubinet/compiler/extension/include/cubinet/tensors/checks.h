// Checks of a function's arguments, whose errors name the argument and the function.
#pragma once

#include <cubinet/tensor.h>

namespace at {

// A copy of a tensor's sizes and strides.
struct TensorGeometry {
    TensorGeometry() = default;
    explicit TensorGeometry(IntArrayRef sizes);
    explicit TensorGeometry(const TensorBase& tensor);

    int64_t dim() const { return static_cast<int64_t>(sizes_.size()); }
    IntArrayRef sizes() const { return sizes_; }
    IntArrayRef strides() const { return strides_; }
    int64_t size(int64_t at) const { return sizes_[static_cast<size_t>(maybe_wrap_dim(at, dim(), false))]; }
    int64_t stride(int64_t at) const { return strides_[static_cast<size_t>(maybe_wrap_dim(at, dim(), false))]; }
    int64_t storage_offset() const { return storage_offset_; }
    int64_t numel() const;
    bool is_contiguous() const;
    TensorGeometry transpose(int64_t first, int64_t second) const;

private:
    std::vector<int64_t> sizes_, strides_;
    int64_t storage_offset_ = 0;
};

bool geometry_is_contiguous(IntArrayRef sizes, IntArrayRef strides);

struct TensorArg {
    TensorArg(const Tensor& given, const char* its_name, int position) : tensor(given), name(its_name), pos(position) {}
    TensorArg(Tensor&&, const char*, int) = delete;
    const Tensor* operator->() const { return &tensor; }
    const Tensor& operator*() const { return tensor; }

    const Tensor& tensor;
    const char* name;
    int pos;  // from 1, or 0 for `self` or a result
};

struct TensorGeometryArg {
    TensorGeometryArg(TensorArg argument) : tensor(argument.tensor), name(argument.name), pos(argument.pos) {}
    TensorGeometryArg(const TensorGeometry& given, const char* its_name, int position)
        : tensor(given), name(its_name), pos(position) {}
    const TensorGeometry* operator->() const { return &tensor; }
    const TensorGeometry& operator*() const { return tensor; }

    TensorGeometry tensor;
    const char* name;
    int pos;
};

std::ostream& operator<<(std::ostream& out, const TensorGeometryArg& argument);

using CheckedFrom = const char*;

void checkDefined(CheckedFrom caller, const TensorArg& argument);
void checkDim(CheckedFrom caller, const Tensor& tensor, const char* name, int position, int64_t dimensions);
void checkDim(CheckedFrom caller, const TensorGeometryArg& argument, int64_t dimensions);
void checkDimRange(CheckedFrom caller, const TensorGeometryArg& argument, int64_t start, int64_t end);
void checkContiguous(CheckedFrom caller, const TensorGeometryArg& argument);
void checkSize(CheckedFrom caller, const TensorGeometryArg& argument, IntArrayRef sizes);
void checkSize(CheckedFrom caller, const TensorGeometryArg& argument, int64_t dim, int64_t size);
void checkNumel(CheckedFrom caller, const TensorGeometryArg& argument, int64_t numel);
void checkScalarType(CheckedFrom caller, const TensorArg& argument, ScalarType dtype);
void checkScalarTypes(CheckedFrom caller, const TensorArg& argument, ArrayRef<ScalarType> dtypes);

void checkSameDim(CheckedFrom caller, const TensorGeometryArg& first, const TensorGeometryArg& second);
void checkSameNumel(CheckedFrom caller, const TensorArg& first, const TensorArg& second);
void checkSameGPU(CheckedFrom caller, const TensorArg& first, const TensorArg& second);
void checkSameType(CheckedFrom caller, const TensorArg& first, const TensorArg& second);
void checkSameSize(CheckedFrom caller, const TensorArg& first, const TensorArg& second);

// All but the first of these pass over undefined tensors.
void checkAllDefined(CheckedFrom caller, ArrayRef<TensorArg> arguments);
void checkAllContiguous(CheckedFrom caller, ArrayRef<TensorArg> arguments);
void checkAllSameNumel(CheckedFrom caller, ArrayRef<TensorArg> arguments);
void checkAllSameGPU(CheckedFrom caller, ArrayRef<TensorArg> arguments);
void checkAllSameType(CheckedFrom caller, ArrayRef<TensorArg> arguments);
void checkAllSameSize(CheckedFrom caller, ArrayRef<TensorArg> arguments);
void checkBackend(CheckedFrom caller, TensorList tensors, Backend backend);
void checkDeviceType(CheckedFrom caller, TensorList tensors, DeviceType type);
void checkLayout(CheckedFrom caller, TensorList tensors, Layout layout);

void check_dim_size(const Tensor& tensor, int64_t dimensions, int64_t dim, int64_t size);
inline void* maybe_data_ptr(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr() : nullptr; }
inline void* maybe_data_ptr(const TensorArg& argument) { return maybe_data_ptr(*argument); }

namespace cuda {
// Whether all are on the current GPU.
bool check_device(TensorList tensors);
}  // namespace cuda

}  // namespace at

namespace cubinet {
bool is_all_true(const at::Tensor& tensor);
}

#define TORCH_CHECK_TENSOR_ALL(condition, ...) TORCH_CHECK(::cubinet::is_all_true(condition), __VA_ARGS__);
