// What the options of torch::nn::functional are made of.
#pragma once

#include <cubinet/operators/all.h>
#include <cubinet/operators/tags.h>

#include <array>
#include <string>
#include <variant>

// Declares a private member `name_`, which may be followed by its default, with a getter and a setter that chains.
#define CUBINET_OPTION(Type, name) \
public: \
    auto& name(const Type& chosen) { \
        name##_ = chosen; \
        return *this; \
    } \
    const Type& name() const { return name##_; } \
    Type& name() { return name##_; } \
\
private: \
    Type name##_

namespace torch {

// A number for each of D dimensions, where a single one stands for all.
template <size_t D, class T = int64_t>
class ExpandingArray {
public:
    ExpandingArray(T each) { items_.fill(each); }
    ExpandingArray(const std::array<T, D>& items) : items_(items) {}
    ExpandingArray(std::initializer_list<T> items) : ExpandingArray(c10::ArrayRef<T>(items)) {}
    ExpandingArray(const std::vector<T>& items) : ExpandingArray(c10::ArrayRef<T>(items)) {}
    ExpandingArray(c10::ArrayRef<T> items) {
        TORCH_CHECK(items.size() == D, "expected ", D, " values, but got ", items.size());
        for (size_t at = 0; at < D; at++) items_[at] = items[at];
    }

    std::array<T, D>& operator*() { return items_; }
    const std::array<T, D>& operator*() const { return items_; }
    std::array<T, D>* operator->() { return &items_; }
    const std::array<T, D>* operator->() const { return &items_; }
    operator c10::ArrayRef<T>() const { return {items_.data(), D}; }
    size_t size() const { return D; }

private:
    std::array<T, D> items_;
};

// Where a number is missing, the input's own size is kept.
template <size_t D, class T = int64_t>
class ExpandingArrayWithOptionalElem : public ExpandingArray<D, std::optional<T>> {
    using Base = ExpandingArray<D, std::optional<T>>;

public:
    using Base::Base;
    ExpandingArrayWithOptionalElem(T each) : Base(std::optional<T>(each)) {}
    ExpandingArrayWithOptionalElem(const std::vector<T>& items) : ExpandingArrayWithOptionalElem(c10::ArrayRef<T>(items)) {}
    ExpandingArrayWithOptionalElem(c10::ArrayRef<T> items)
        : Base(std::vector<std::optional<T>>(items.begin(), items.end())) {}
};

}  // namespace torch
