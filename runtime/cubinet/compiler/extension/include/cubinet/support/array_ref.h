// Views of arrays, and PyTorch's names for optionals.
#pragma once

#include <cubinet/errors.h>

#include <array>
#include <initializer_list>
#include <type_traits>
#include <utility>

namespace c10 {

using std::bad_optional_access;
using std::in_place;
using std::in_place_t;
using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;

// Items that something else owns.
template <class T>
class ArrayRef {
public:
    using value_type = T;
    using size_type = size_t;
    using iterator = const T*;
    using const_iterator = const T*;
    using reverse_iterator = std::reverse_iterator<iterator>;

    constexpr ArrayRef() = default;
    constexpr ArrayRef(const T& only_item) : data_(&only_item), size_(1) {}
    constexpr ArrayRef(const T* data, size_t size) : data_(data), size_(size) {}
    constexpr ArrayRef(const T* begin, const T* end) : data_(begin), size_(end - begin) {}
    constexpr ArrayRef(const std::initializer_list<T>& items) : ArrayRef(items.begin(), items.size()) {}
    template <size_t N>
    constexpr ArrayRef(const T (&items)[N]) : data_(items), size_(N) {}
    template <class Container, class Pointer = decltype(std::declval<Container&>().data()),
              class = std::enable_if_t<std::is_same_v<Pointer, T*> || std::is_same_v<Pointer, const T*>>>
    constexpr ArrayRef(const Container& items) : data_(items.data()), size_(items.size()) {}
    // From items that each hold nothing but a T, as SymInt holds an int64_t.
    template <class Container, std::enable_if_t<std::is_same_v<typename Container::value_type::Plain, T>, int> = 0,
              class = decltype(std::declval<const Container&>().data())>
    ArrayRef(const Container& items) : data_(reinterpret_cast<const T*>(items.data())), size_(items.size()) {}

    constexpr const T* data() const { return data_; }
    constexpr size_t size() const { return size_; }
    constexpr bool empty() const { return size_ == 0; }
    constexpr iterator begin() const { return data_; }
    constexpr iterator end() const { return data_ + size_; }
    constexpr iterator cbegin() const { return begin(); }
    constexpr iterator cend() const { return end(); }
    constexpr reverse_iterator rbegin() const { return reverse_iterator(end()); }
    constexpr reverse_iterator rend() const { return reverse_iterator(begin()); }
    constexpr reverse_iterator crbegin() const { return rbegin(); }
    constexpr reverse_iterator crend() const { return rend(); }

    constexpr const T& operator[](size_t index) const { return data_[index]; }
    constexpr const T& at(size_t index) const {
        TORCH_CHECK(index < size_, "ArrayRef: invalid index Index = ", index, "; Length = ", size_);
        return data_[index];
    }
    constexpr const T& front() const {
        TORCH_CHECK(size_, "ArrayRef: attempted to access front() of empty list");
        return data_[0];
    }
    constexpr const T& back() const {
        TORCH_CHECK(size_, "ArrayRef: attempted to access back() of empty list");
        return data_[size_ - 1];
    }
    constexpr ArrayRef slice(size_t start, size_t count) const {
        TORCH_CHECK(start <= size_ && count <= size_ - start,
                    "ArrayRef: invalid slice, N = ", start, "; M = ", count, "; size = ", size_);
        return ArrayRef(data_ + start, count);
    }
    constexpr ArrayRef slice(size_t start) const {
        TORCH_CHECK(start <= size_, "ArrayRef: invalid slice, N = ", start, "; size = ", size_);
        return ArrayRef(data_ + start, size_ - start);
    }

    constexpr bool equals(ArrayRef other) const {
        if (size_ != other.size_) return false;
        for (size_t i = 0; i < size_; i++) {
            if (!(data_[i] == other.data_[i])) return false;
        }
        return true;
    }
    template <class Predicate>
    constexpr bool allMatch(const Predicate& matches) const {
        for (const T& item : *this) {
            if (!matches(item)) return false;
        }
        return true;
    }
    std::vector<T> vec() const { return std::vector<T>(begin(), end()); }

private:
    const T* data_ = nullptr;
    size_t size_ = 0;
};

template <class T, class Allocator> ArrayRef(const std::vector<T, Allocator>&) -> ArrayRef<T>;
template <class T, size_t N> ArrayRef(const std::array<T, N>&) -> ArrayRef<T>;

template <class... Arguments>
auto makeArrayRef(const Arguments&... arguments) { return ArrayRef(arguments...); }

template <class T> bool operator==(ArrayRef<T> a, ArrayRef<T> b) { return a.equals(b); }
template <class T> bool operator!=(ArrayRef<T> a, ArrayRef<T> b) { return !a.equals(b); }
template <class T> bool operator==(const std::vector<T>& a, ArrayRef<T> b) { return b.equals(a); }
template <class T> bool operator!=(const std::vector<T>& a, ArrayRef<T> b) { return !b.equals(a); }
template <class T> bool operator==(ArrayRef<T> a, const std::vector<T>& b) { return a.equals(b); }
template <class T> bool operator!=(ArrayRef<T> a, const std::vector<T>& b) { return !a.equals(b); }

template <class T>
std::ostream& operator<<(std::ostream& stream, ArrayRef<T> items) {
    stream << '[';
    for (size_t i = 0; i < items.size(); i++) stream << (i ? ", " : "") << items[i];
    return stream << ']';
}

// An optional view that, unlike std::optional's, can be made from a list in braces or from one item.
template <class T>
class OptionalArrayRef : public std::optional<ArrayRef<T>> {
    using Base = std::optional<ArrayRef<T>>;

public:
    constexpr OptionalArrayRef() = default;
    constexpr OptionalArrayRef(std::nullopt_t) {}
    constexpr OptionalArrayRef(const Base& other) : Base(other) {}
    constexpr OptionalArrayRef(const T& only_item) : Base(ArrayRef<T>(only_item)) {}
    constexpr OptionalArrayRef(const std::initializer_list<T>& items) : Base(ArrayRef<T>(items)) {}
    template <class Items, class = std::enable_if_t<std::is_convertible_v<const Items&, ArrayRef<T>> &&
                                                    !std::is_convertible_v<const Items&, T>>>
    constexpr OptionalArrayRef(const Items& items) : Base(ArrayRef<T>(items)) {}
    OptionalArrayRef(const std::optional<std::vector<T>>& items) {
        if (items) this->emplace(*items);
    }
};

using IntArrayRef = ArrayRef<int64_t>;
using IntList = IntArrayRef;
using OptionalIntArrayRef = OptionalArrayRef<int64_t>;
template <class T> using HeaderOnlyArrayRef = ArrayRef<T>;
using IntHeaderOnlyArrayRef = IntArrayRef;

}  // namespace c10
