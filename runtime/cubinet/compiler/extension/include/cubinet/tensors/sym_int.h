// PyTorch's symbolic numbers. Here each is a plain one: to read a traced tensor's size fixes its value.
#pragma once

#include <c10/util/ArrayRef.h>

#include <optional>

namespace c10 {

// Arithmetic and comparisons are those of the integer that it converts to.
class SymInt {
public:
    using Plain = int64_t;  // lets an IntArrayRef view an array of these

    SymInt(int64_t value = 0) : value_(value) {}
    operator int64_t() const { return value_; }

    int64_t expect_int() const { return value_; }
    int64_t guard_int(const char*, int64_t) const { return value_; }
    int64_t as_int_unchecked() const { return value_; }
    std::optional<int64_t> maybe_as_int() const;
    bool is_symbolic() const { return false; }
    bool is_heap_allocated() const { return false; }
    bool has_hint() const { return true; }
    SymInt clone() const { return *this; }
    SymInt min(SymInt other) const { return value_ < other.value_ ? *this : other; }
    SymInt max(SymInt other) const { return value_ > other.value_ ? *this : other; }
    bool sym_eq(SymInt other) const { return value_ == other.value_; }
    bool sym_ne(SymInt other) const { return value_ != other.value_; }
    bool sym_lt(SymInt other) const { return value_ < other.value_; }
    bool sym_le(SymInt other) const { return value_ <= other.value_; }
    bool sym_gt(SymInt other) const { return value_ > other.value_; }
    bool sym_ge(SymInt other) const { return value_ >= other.value_; }
    void operator+=(SymInt other) { value_ += other.value_; }
    void operator-=(SymInt other) { value_ -= other.value_; }
    void operator*=(SymInt other) { value_ *= other.value_; }
    void operator/=(SymInt other) { value_ /= other.value_; }

private:
    int64_t value_;
};

using SymFloat = double;
using SymBool = bool;
using SymIntArrayRef = IntArrayRef;

inline IntArrayRef asIntArrayRefUnchecked(SymIntArrayRef numbers) { return numbers; }
inline IntArrayRef asIntArrayRefSlow(SymIntArrayRef numbers, const char*, int64_t) { return numbers; }
std::optional<IntArrayRef> asIntArrayRefSlowOpt(SymIntArrayRef numbers);
inline SymIntArrayRef fromIntArrayRefSlow(IntArrayRef numbers) { return numbers; }
inline SymIntArrayRef fromIntArrayRefUnchecked(IntArrayRef numbers) { return numbers; }
inline SymIntArrayRef fromIntArrayRefKnownNonNegative(IntArrayRef numbers) { return numbers; }

}  // namespace c10

#define C10_AS_INTARRAYREF_SLOW(numbers) ::c10::asIntArrayRefUnchecked(numbers)
#define TORCH_SYM_CHECK(condition, ...) TORCH_CHECK(condition, __VA_ARGS__)
#define TORCH_GUARD_SIZE_OBLIVIOUS(condition) (condition)
#define TORCH_GUARD_OR_FALSE(condition) (condition)
#define TORCH_GUARD_OR_TRUE(condition) (condition)
