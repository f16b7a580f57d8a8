// Accessors, which index a tensor's memory as a nested array.
#pragma once

#include <cubinet/support/array_ref.h>

namespace at {

template <class T> struct DefaultPtrTraits { using PtrType = T*; };
template <class T> struct RestrictPtrTraits { using PtrType = T* __restrict__; };

// Points to sizes and strides that something else holds.
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class index_t = int64_t>
class TensorAccessor {
public:
    using PtrType = typename PtrTraits<T>::PtrType;
    using Item = std::conditional_t<N == 1, T&, TensorAccessor<T, N - 1, PtrTraits, index_t>>;
    using ConstItem = std::conditional_t<N == 1, const T&, const Item>;

    C10_HOST_DEVICE TensorAccessor(PtrType data, const index_t* sizes, const index_t* strides)
        : data_(data), sizes_(sizes), strides_(strides) {}

    ArrayRef<index_t> sizes() const { return ArrayRef<index_t>(sizes_, N); }
    ArrayRef<index_t> strides() const { return ArrayRef<index_t>(strides_, N); }
    C10_HOST_DEVICE index_t size(index_t dimension) const { return sizes_[dimension]; }
    C10_HOST_DEVICE index_t stride(index_t dimension) const { return strides_[dimension]; }
    C10_HOST_DEVICE T* data() const { return data_; }
    C10_HOST_DEVICE Item operator[](index_t index) { return item(index); }
    C10_HOST_DEVICE ConstItem operator[](index_t index) const { return item(index); }

protected:
    C10_HOST_DEVICE Item item(index_t index) const {
        if constexpr (N == 1) return data_[strides_[0] * index];
        else return Item(data_ + strides_[0] * index, sizes_ + 1, strides_ + 1);
    }

    PtrType data_;
    const index_t* sizes_;
    const index_t* strides_;
};

// Holds its own sizes and strides, so it can be a kernel's argument.
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class index_t = int64_t>
class GenericPackedTensorAccessorBase {
public:
    using PtrType = typename PtrTraits<T>::PtrType;

    template <class Integer = index_t>
    GenericPackedTensorAccessorBase(PtrType data, const Integer* sizes, const Integer* strides) : data_(data) {
        for (size_t i = 0; i < N; i++) {
            sizes_[i] = static_cast<index_t>(sizes[i]);
            strides_[i] = static_cast<index_t>(strides[i]);
        }
    }

    C10_HOST_DEVICE index_t size(index_t dimension) const { return sizes_[dimension]; }
    C10_HOST_DEVICE index_t stride(index_t dimension) const { return strides_[dimension]; }
    C10_HOST_DEVICE T* data() const { return data_; }

protected:
    PtrType data_;
    index_t sizes_[N];
    index_t strides_[N];
};

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class index_t = int64_t>
class GenericPackedTensorAccessor : public GenericPackedTensorAccessorBase<T, N, PtrTraits, index_t> {
public:
    using Item = typename TensorAccessor<T, N, PtrTraits, index_t>::Item;
    using ConstItem = typename TensorAccessor<T, N, PtrTraits, index_t>::ConstItem;
    using GenericPackedTensorAccessorBase<T, N, PtrTraits, index_t>::GenericPackedTensorAccessorBase;

    C10_HOST_DEVICE Item operator[](index_t index) { return item(index); }
    C10_HOST_DEVICE ConstItem operator[](index_t index) const { return item(index); }

    GenericPackedTensorAccessor transpose(index_t first, index_t second) const {
        for (index_t dimension : {first, second}) {
            TORCH_CHECK_INDEX(static_cast<size_t>(dimension) < N,
                              "Index ", dimension, " is not within bounds of a tensor of dimension ", N);
        }
        GenericPackedTensorAccessor swapped = *this;
        std::swap(swapped.sizes_[first], swapped.sizes_[second]);
        std::swap(swapped.strides_[first], swapped.strides_[second]);
        return swapped;
    }

private:
    C10_HOST_DEVICE Item item(index_t index) const {
        if constexpr (N == 1) return this->data_[this->strides_[0] * index];
        else return Item(this->data_ + this->strides_[0] * index, this->sizes_ + 1, this->strides_ + 1);
    }
};

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, PtrTraits, int32_t>;
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, PtrTraits, int64_t>;
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class index_t = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, PtrTraits, index_t>;

}  // namespace at

namespace torch::headeronly {

using at::DefaultPtrTraits;
using at::RestrictPtrTraits;
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class index_t = int64_t>
using HeaderOnlyTensorAccessor = at::TensorAccessor<T, N, PtrTraits, index_t>;
template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits, class index_t = int64_t>
using HeaderOnlyGenericPackedTensorAccessor = at::GenericPackedTensorAccessor<T, N, PtrTraits, index_t>;

}  // namespace torch::headeronly
