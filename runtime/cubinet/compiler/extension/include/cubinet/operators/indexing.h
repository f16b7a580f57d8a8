// The items of `tensor.index({...})`, which means what Python's `tensor[...]` does.
#pragma once

#include <iosfwd>
#include <type_traits>

namespace at::indexing {

constexpr int64_t INDEX_MIN = -(int64_t(1) << 62);
constexpr int64_t INDEX_MAX = -(INDEX_MIN + 1);

enum class TensorIndexType { None, Ellipsis, SymInt, Boolean, Slice, Tensor };

struct EllipsisIndexType {};
inline constexpr EllipsisIndexType Ellipsis{};
inline constexpr ::std::nullopt_t None = ::std::nullopt;

struct Slice {
    Slice(::std::optional<int64_t> start = None, ::std::optional<int64_t> stop = None,
          ::std::optional<int64_t> step = None);

    c10::SymInt start() const { return start_; }
    c10::SymInt stop() const { return stop_; }
    c10::SymInt step() const { return step_; }

private:
    int64_t start_, stop_, step_;
};

struct TensorIndex {
    TensorIndex(::std::nullopt_t) : type_(TensorIndexType::None) {}
    TensorIndex(EllipsisIndexType) : type_(TensorIndexType::Ellipsis) {}
    TensorIndex(const char* dots);
    TensorIndex(int integer) : type_(TensorIndexType::SymInt), number_(integer) {}
    TensorIndex(int64_t integer) : type_(TensorIndexType::SymInt), number_(integer) {}
    TensorIndex(c10::SymInt integer) : type_(TensorIndexType::SymInt), number_(integer.expect_int()) {}
    // A template, so that nothing is converted to bool.
    template <class Bool, class = ::std::enable_if_t<::std::is_same_v<Bool, bool>>>
    TensorIndex(Bool boolean) : type_(TensorIndexType::Boolean), number_(boolean) {}
    TensorIndex(Slice slice) : type_(TensorIndexType::Slice), slice_(slice) {}
    TensorIndex(const at::Tensor& tensor) : type_(TensorIndexType::Tensor), tensor_(tensor) {}

    bool is_none() const { return type_ == TensorIndexType::None; }
    bool is_ellipsis() const { return type_ == TensorIndexType::Ellipsis; }
    bool is_integer() const { return type_ == TensorIndexType::SymInt; }
    bool is_boolean() const { return type_ == TensorIndexType::Boolean; }
    bool is_slice() const { return type_ == TensorIndexType::Slice; }
    bool is_tensor() const { return type_ == TensorIndexType::Tensor; }

    c10::SymInt integer() const { return number_; }
    bool boolean() const { return number_ != 0; }
    const Slice& slice() const { return slice_; }
    const at::Tensor& tensor() const { return tensor_; }

private:
    TensorIndexType type_;
    int64_t number_ = 0;
    Slice slice_;
    at::Tensor tensor_;
};

::std::ostream& operator<<(::std::ostream& stream, const Slice& slice);

}  // namespace at::indexing
