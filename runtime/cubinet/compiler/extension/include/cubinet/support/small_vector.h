// c10::SmallVector. It keeps its items on the heap, whatever `N` is, which costs less to compile.
#pragma once

#include <cubinet/support/array_ref.h>

namespace c10 {

template <class T>
class SmallVectorImpl : public std::vector<T> {
public:
    using std::vector<T>::vector;

    template <class Iterator, class = std::enable_if_t<!std::is_integral_v<Iterator>>>
    void append(Iterator first, Iterator last) { this->insert(this->end(), first, last); }
    void append(size_t count, const T& item) { this->insert(this->end(), count, item); }
    void append(std::initializer_list<T> items) { this->insert(this->end(), items); }
    void append(const SmallVectorImpl& items) { append(items.begin(), items.end()); }
    void resize_for_overwrite(size_t size) { this->resize(size); }
    void pop_back_n(size_t count) { this->erase(this->end() - count, this->end()); }
    T pop_back_val() {
        T last = std::move(this->back());
        this->pop_back();
        return last;
    }
};

template <class T, unsigned N = 4>
class SmallVector : public SmallVectorImpl<T> {
public:
    using SmallVectorImpl<T>::SmallVectorImpl;
    SmallVector() = default;
    SmallVector(const SmallVectorImpl<T>& items) : SmallVectorImpl<T>(items) {}
    template <class Container, class = decltype(T(*std::declval<const Container&>().begin()))>
    explicit SmallVector(const Container& items) : SmallVectorImpl<T>(items.begin(), items.end()) {}

    template <class Container, class = decltype(T(*std::declval<const Container&>().begin()))>
    SmallVector& operator=(const Container& items) { return *this = SmallVector(items); }
};

template <class T, unsigned N> ArrayRef(const SmallVector<T, N>&) -> ArrayRef<T>;

template <class T, unsigned N>
std::ostream& operator<<(std::ostream& stream, const SmallVector<T, N>& items) { return stream << ArrayRef<T>(items); }

constexpr size_t kDimVectorStaticSize = 5;
using DimVector = SmallVector<int64_t, kDimVectorStaticSize>;

}  // namespace c10
