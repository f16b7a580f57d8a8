// c10::irange, and the sums and products of sizes.
#pragma once

#include <cubinet/errors.h>

#include <type_traits>

namespace c10 {

template <class Integer>
class integer_range {
public:
    struct iterator {
        using iterator_category = std::input_iterator_tag;
        using value_type = Integer;
        using difference_type = std::ptrdiff_t;
        using pointer = const Integer*;
        using reference = Integer;

        Integer value;

        constexpr Integer operator*() const { return value; }
        constexpr iterator& operator++() {
            ++value;
            return *this;
        }
        constexpr iterator operator++(int) { return {value++}; }
        constexpr bool operator==(const iterator& other) const { return value == other.value; }
        constexpr bool operator!=(const iterator& other) const { return value != other.value; }
    };

    // It is empty if `end` comes first.
    constexpr integer_range(Integer begin, Integer end) : begin_(begin), end_(begin < end ? end : begin) {}
    constexpr iterator begin() const { return {begin_}; }
    constexpr iterator end() const { return {end_}; }

private:
    Integer begin_;
    Integer end_;
};

template <class Begin, class End>
constexpr integer_range<End> irange(Begin begin, End end) { return {static_cast<End>(begin), end}; }
template <class End>
constexpr integer_range<End> irange(End end) { return {End(), end}; }

template <class Iterator>
int64_t sum_integers(Iterator next, Iterator end) {
    int64_t sum = 0;
    for (; next != end; ++next) sum += *next;
    return sum;
}

template <class Iterator>
int64_t multiply_integers(Iterator next, Iterator end) {
    int64_t product = 1;
    for (; next != end; ++next) product *= *next;
    return product;
}

template <class Items> int64_t sum_integers(const Items& all) { return sum_integers(all.begin(), all.end()); }
template <class Items> int64_t multiply_integers(const Items& all) { return multiply_integers(all.begin(), all.end()); }

template <class Sizes>
int64_t numelements_between_dim(int first, int end, const Sizes& sizes) {
    if (first > end) return numelements_between_dim(end, first, sizes);
    TORCH_INTERNAL_ASSERT(first >= 0 && static_cast<size_t>(end) <= sizes.size());
    return multiply_integers(std::next(sizes.begin(), first), std::next(sizes.begin(), end));
}

template <class Sizes>
int64_t numelements_to_dim(int end, const Sizes& sizes) { return numelements_between_dim(0, end, sizes); }

template <class Sizes>
int64_t numelements_from_dim(int first, const Sizes& sizes) {
    int end = static_cast<int>(sizes.size());
    return first > end ? 1 : numelements_between_dim(first, end, sizes);
}

}  // namespace c10
