// c10::List and c10::MaybeOwned.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/Exception.h>

#include <utility>
#include <vector>

namespace c10 {

// As in Python, a copy refers to the same elements, and `const` does not protect them.
template <class T>
class List final {
    using Items = std::vector<T>;

public:
    using value_type = T;
    using size_type = size_t;
    using iterator = typename Items::iterator;
    using const_iterator = iterator;

    List() : shared_(new Shared) {}
    List(std::initializer_list<T> items) : List() { shared_->items.assign(items); }
    List(ArrayRef<T> items) : List() { shared_->items.assign(items.begin(), items.end()); }
    List(Items items) : List() { shared_->items = std::move(items); }
    List(const List& other) : shared_(other.shared_) { __atomic_add_fetch(&shared_->references, 1, __ATOMIC_RELAXED); }
    List& operator=(List other) {
        std::swap(shared_, other.shared_);
        return *this;
    }
    ~List() { drop(shared_); }

    List copy() const { return List(vec()); }
    Items vec() const { return shared_->items; }
    bool is(const List& other) const { return shared_ == other.shared_; }
    size_t use_count() const { return shared_->references; }
    size_t size() const { return shared_->items.size(); }
    bool empty() const { return shared_->items.empty(); }
    iterator begin() const { return shared_->items.begin(); }
    iterator end() const { return shared_->items.end(); }
    T get(size_t at) const { return shared_->items.at(at); }
    T extract(size_t at) const { return std::move(shared_->items.at(at)); }
    typename Items::reference operator[](size_t at) const { return shared_->items.at(at); }
    bool operator==(const List& other) const { return shared_->items == other.shared_->items; }
    bool operator!=(const List& other) const { return !(*this == other); }

    void set(size_t at, T item) const { shared_->items.at(at) = std::move(item); }
    void push_back(T item) const { shared_->items.push_back(std::move(item)); }
    template <class... Arguments>
    void emplace_back(Arguments&&... arguments) const {
        shared_->items.emplace_back(std::forward<Arguments>(arguments)...);
    }
    void append(const List& other) const {
        for (T item : other.vec()) push_back(std::move(item));
    }
    iterator insert(iterator at, T item) const { return shared_->items.insert(at, std::move(item)); }
    iterator erase(iterator at) const { return shared_->items.erase(at); }
    iterator erase(iterator first, iterator last) const { return shared_->items.erase(first, last); }
    void pop_back() const { shared_->items.pop_back(); }
    void clear() const { shared_->items.clear(); }
    void reserve(size_t count) const { shared_->items.reserve(count); }
    void resize(size_t count, const T& item = T()) const { shared_->items.resize(count, item); }

private:
    struct Shared {
        size_t references = 1;
        Items items;
    };

    // Where g++ inlines two of these, it wrongly warns of a use after free.
    __attribute__((noinline)) static void drop(Shared* shared) {
        if (__atomic_sub_fetch(&shared->references, 1, __ATOMIC_ACQ_REL) == 0) delete shared;
    }

    Shared* shared_;
};

// PyTorch's saves the counting of a reference. This one always holds a copy, which for a tensor is as good.
template <class T>
class MaybeOwned final {
public:
    MaybeOwned() = default;
    static MaybeOwned borrowed(const T& value) { return MaybeOwned(value); }
    static MaybeOwned owned(T&& value) { return MaybeOwned(std::move(value)); }
    template <class... Arguments>
    static MaybeOwned owned(std::in_place_t, Arguments&&... arguments) {
        return MaybeOwned(T(std::forward<Arguments>(arguments)...));
    }

    const T& operator*() const& { return value_; }
    T operator*() && { return std::move(value_); }
    const T* operator->() const { return &value_; }

private:
    explicit MaybeOwned(T value) : value_(std::move(value)) {}

    T value_;
};

}  // namespace c10
