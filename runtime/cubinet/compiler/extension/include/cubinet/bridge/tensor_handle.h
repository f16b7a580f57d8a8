// A counted reference to a tensor, whose view is read when it is asked for, and again whenever it may be stale.
#pragma once

#include <cubinet/bridge/object.h>

namespace cubinet {

// It is exactly one pointer, so an array of these is a CUBINET_TENSORS.
class TensorHandle {
public:
    TensorHandle() = default;
    TensorHandle(const TensorHandle& other) noexcept : view_(other.view_) {
        if (view_) __atomic_add_fetch(&view_->references, 1, __ATOMIC_RELAXED);
    }
    TensorHandle(TensorHandle&& other) noexcept : view_(other.view_) { other.view_ = nullptr; }
    TensorHandle& operator=(TensorHandle other) noexcept {
        cubinet_tensor* old = view_;
        view_ = other.view_;
        other.view_ = old;
        return *this;
    }
    ~TensorHandle() {
        if (view_) drop(view_);
    }

    // Refers to nothing if the object is not a tensor. None is how PyTorch gives an undefined one.
    static TensorHandle from(cubinet_object* object) {
        TensorHandle made;
        checked(api->new_view(object, &made.view_));
        return made;
    }
    static TensorHandle from(const Object& object) { return from(object.get()); }

    explicit operator bool() const { return view_ != nullptr; }
    // Borrowed, and null for no tensor. Two handles are of the same tensor if these are equal.
    cubinet_object* object() const { return view_ ? view_->object : nullptr; }
    Value value() const { return value::tensor(view_); }

    // `needed` has any of CUBINET_SIZES, CUBINET_STRIDES and CUBINET_DATA. The type, the device, the layout and the
    // number of dimensions are always there. Throws if the tensor lacks a part, or if there is no tensor.
    const cubinet_tensor& view(int needed = 0) const {
        if (__builtin_expect(!is_current(needed), 0)) read(needed);
        return *view_;
    }

private:
    bool is_current(int needed) const {
        return view_ &&
               __atomic_load_n(&view_->epoch, __ATOMIC_ACQUIRE) == __atomic_load_n(api->epoch, __ATOMIC_RELAXED) &&
               !(view_->missing & needed);
    }
    void read(int needed) const;
    static void drop(cubinet_tensor* view) noexcept;

    cubinet_tensor* view_ = nullptr;
};

}  // namespace cubinet
