// Tensors from what C++ has: `from_blob` shares its memory, and `tensor` copies its numbers.
#pragma once

#include <cubinet/tensor.h>

namespace cubinet {

// Anything that can be called with an address. It stands for a std::function, whose header is slow to compile.
class Deleter {
public:
    struct Callable {
        virtual ~Callable() = default;
        virtual void call(void* data) = 0;
    };

    Deleter(std::nullptr_t) {}
    template <class Function, class = decltype(std::declval<Function&>()(std::declval<void*>()))>
    Deleter(Function function) {
        if constexpr (std::is_constructible_v<bool, Function&>) {
            if (!static_cast<bool>(function)) return;
        }
        callable_ = new Holder<Function>(std::move(function));
    }
    Deleter(Deleter&& other) noexcept : callable_(other.release()) {}
    ~Deleter() { delete callable_; }

    Callable* release() { return std::exchange(callable_, nullptr); }

private:
    template <class Function>
    struct Holder : Callable {
        explicit Holder(Function given) : function(std::move(given)) {}
        void call(void* data) override { function(data); }
        Function function;
    };

    Callable* callable_ = nullptr;
};

}  // namespace cubinet

namespace at {

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, cubinet::Deleter deleter, const TensorOptions& options = {},
                 std::optional<Device> device = std::nullopt);
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, cubinet::Deleter deleter,
                 const TensorOptions& options = {}, std::optional<Device> device = std::nullopt);
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, int64_t storage_offset, cubinet::Deleter deleter,
                 const TensorOptions& options = {}, std::optional<Device> device = std::nullopt);

Tensor scalar_to_tensor(const Scalar& value, Device device = kCPU);

}  // namespace at

namespace c10 {
using at::scalar_to_tensor;
}

namespace torch {
namespace detail {

// A number, an array of numbers, or braces around several of these that agree in shape and type.
class TensorDataContainer {
    template <class T>
    using IfNumber = decltype(CppTypeToScalarType<T>::value);

public:
    TensorDataContainer() : sizes_{0} {}
    TensorDataContainer(std::initializer_list<TensorDataContainer> rows);
    TensorDataContainer(SymInt number) : TensorDataContainer(number.expect_int()) {}
    template <class T, class = IfNumber<T>>
    TensorDataContainer(T number) : TensorDataContainer(CppTypeToScalarType<T>::value, &number, 1) {
        sizes_.clear();
        is_listed_ = true;
    }
    template <class T, class = IfNumber<T>>
    TensorDataContainer(ArrayRef<T> numbers)
        : TensorDataContainer(CppTypeToScalarType<T>::value, numbers.data(), numbers.size()) {}
    template <class T, class = IfNumber<T>>
    TensorDataContainer(const std::vector<T>& numbers) : TensorDataContainer(ArrayRef<T>(numbers)) {}

    ScalarType scalar_type() const { return dtype_; }
    Tensor convert_to_tensor(TensorOptions options) const;

private:
    TensorDataContainer(ScalarType dtype, const void* numbers, size_t count);
    void check_each_fits(ScalarType wanted) const;

    ScalarType dtype_ = ScalarType::Float;
    std::vector<int64_t> sizes_;
    std::string bytes_;
    bool is_listed_ = false;  // the numbers came one by one, and not as an array, whose integers may wrap around
};

}  // namespace detail

// Unless a dtype is given, integers become int64, and floats and doubles the default dtype.
Tensor tensor(detail::TensorDataContainer data, const TensorOptions& options = {});

// Unlike at::from_blob, this heeds `requires_grad`.
Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, cubinet::Deleter deleter, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, cubinet::Deleter deleter,
                 const TensorOptions& options = {});

}  // namespace torch

namespace at {

// The result has one dimension. With no options, it keeps the type of the numbers.
template <class T>
Tensor tensor(ArrayRef<T> numbers, const TensorOptions& options = CppTypeToScalarType<T>::value) {
    return torch::detail::TensorDataContainer(numbers).convert_to_tensor(options.dtype(options.dtype()));
}
template <class T>
Tensor tensor(const std::vector<T>& numbers, const TensorOptions& options = CppTypeToScalarType<T>::value) {
    return at::tensor(ArrayRef<T>(numbers), options);
}
template <class T>
Tensor tensor(std::initializer_list<T> numbers, const TensorOptions& options = CppTypeToScalarType<T>::value) {
    return at::tensor(ArrayRef<T>(numbers.begin(), numbers.size()), options);
}
template <class T, class = decltype(CppTypeToScalarType<T>::value)>
Tensor tensor(T number, const TensorOptions& options = CppTypeToScalarType<T>::value) {
    return at::tensor(ArrayRef<T>(&number, 1), options);
}

}  // namespace at
