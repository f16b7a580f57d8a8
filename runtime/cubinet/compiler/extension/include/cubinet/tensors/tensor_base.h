// at::TensorBase: what can be asked of a tensor without calling an operator.
#pragma once

#include <ATen/core/TensorAccessor.h>
#include <c10/util/Exception.h>
#include <cubinet/bridge/raised.h>
#include <cubinet/bridge/tensor_handle.h>
#include <cubinet/tensors/containers.h>
#include <cubinet/tensors/options.h>
#include <cubinet/tensors/scalar.h>
#include <cubinet/tensors/storage.h>

namespace at {

class Tensor;

class TensorBase {
public:
    TensorBase() = default;
    explicit TensorBase(cubinet::TensorHandle handle) : handle_(std::move(handle)) {}
    TensorBase(const TensorBase&) = default;
    TensorBase(TensorBase&&) noexcept = default;
    TensorBase& operator=(const TensorBase&) & = default;
    TensorBase& operator=(TensorBase&&) & noexcept = default;

    const cubinet::TensorHandle& handle() const { return handle_; }
    bool defined() const { return static_cast<bool>(handle_); }
    void reset() { handle_ = cubinet::TensorHandle(); }
    bool is_same(const TensorBase& other) const noexcept { return handle_.object() == other.handle_.object(); }

    // Shape

    int64_t dim() const { return read().dimensions; }
    int64_t ndimension() const { return dim(); }
    IntArrayRef sizes() const {
        const cubinet_tensor& now = read(CUBINET_SIZES);
        return IntArrayRef(now.sizes, static_cast<size_t>(now.dimensions));
    }
    IntArrayRef strides() const {
        const cubinet_tensor& now = read(CUBINET_STRIDES);
        return IntArrayRef(now.strides, static_cast<size_t>(now.dimensions));
    }
    int64_t size(int64_t dim) const;
    int64_t stride(int64_t dim) const;
    int64_t numel() const;
    int64_t storage_offset() const;
    size_t nbytes() const;
    size_t itemsize() const { return elementSize(scalar_type()); }
    int64_t element_size() const { return static_cast<int64_t>(itemsize()); }

    SymIntArrayRef sym_sizes() const { return sizes(); }
    SymIntArrayRef sym_strides() const { return strides(); }
    SymInt sym_size(int64_t dim) const { return size(dim); }
    SymInt sym_stride(int64_t dim) const { return stride(dim); }
    SymInt sym_numel() const { return numel(); }
    SymInt sym_storage_offset() const { return storage_offset(); }
    SymInt sym_nbytes() const { return static_cast<int64_t>(nbytes()); }

    bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
    bool is_contiguous_or_false(MemoryFormat format = MemoryFormat::Contiguous) const { return is_contiguous(format); }
    SymBool sym_is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const { return is_contiguous(format); }
    bool is_non_overlapping_and_dense() const;
    MemoryFormat suggest_memory_format(bool channels_last_strides_exact_match = false) const;

    // Type, device and layout

    ScalarType scalar_type() const { return static_cast<ScalarType>(read().dtype); }
    caffe2::TypeMeta dtype() const { return scalarTypeToTypeMeta(scalar_type()); }
    Layout layout() const { return static_cast<Layout>(read().layout); }
    Device device() const;
    DeviceIndex get_device() const { return device().index(); }
    TensorOptions options() const;
    std::string toString() const;
    void print() const;

#define CUBINET_TEST(name, Type) \
    bool name() const { return read().device_type == static_cast<int>(DeviceType::Type); }
    CUBINET_DEVICE_TESTS(CUBINET_TEST)
#undef CUBINET_TEST
    bool is_floating_point() const { return isFloatingType(scalar_type()); }
    bool is_complex() const { return isComplexType(scalar_type()); }
    bool is_signed() const { return isSignedType(scalar_type()); }
    bool is_quantized() const { return isQIntType(scalar_type()); }
    bool is_sparse() const { return layout() == kSparse; }
    bool is_sparse_csr() const { return layout() == kSparseCsr; }
    bool is_mkldnn() const { return layout() == kMkldnn; }
    bool is_nested() const { return flag("is_nested"); }
    bool is_inference() const { return flag("is_inference"); }
    bool is_conj() const { return flag("is_conj"); }
    bool is_neg() const { return flag("is_neg"); }
    bool _is_zerotensor() const { return flag("_is_zerotensor"); }
    bool is_variable() const noexcept { return true; }
    void _set_conj(bool conjugate) const;
    void _set_neg(bool negative) const;

    // Memory

    void* data_ptr() const { return read(CUBINET_DATA).data; }
    void* mutable_data_ptr() const { return data_ptr(); }
    const void* const_data_ptr() const { return data_ptr(); }
    template <class T>
    T* data_ptr() const {
        return static_cast<T*>(data_of_type(CppTypeToScalarType<std::remove_cv_t<T>>::value));
    }
    template <class T>
    T* mutable_data_ptr() const {
        return data_ptr<T>();
    }
    template <class T>
    const T* const_data_ptr() const {
        return data_ptr<T>();
    }

    bool has_storage() const;
    const Storage storage() const;
    bool is_alias_of(const TensorBase& other) const { return storage().is_alias_of(other.storage()); }
    void share_memory_();

    template <class T, size_t N>
    TensorAccessor<T, N> accessor() const& {
        check_accessor(N);
        return TensorAccessor<T, N>(data_ptr<T>(), sizes().data(), strides().data());
    }
    template <class T, size_t N>
    TensorAccessor<T, N> accessor() && = delete;  // it would point to the sizes of a tensor that is gone

    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
    GenericPackedTensorAccessor<T, N, Traits, Index> generic_packed_accessor() const {
        check_accessor(N);
        return GenericPackedTensorAccessor<T, N, Traits, Index>(data_ptr<T>(), sizes().data(), strides().data());
    }
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
    GenericPackedTensorAccessor<T, N, Traits, Index> packed_accessor() const {
        return generic_packed_accessor<T, N, Traits, Index>();
    }
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
    GenericPackedTensorAccessor<T, N, Traits, int32_t> packed_accessor32() const {
        check_32_bit_accessor();
        return generic_packed_accessor<T, N, Traits, int32_t>();
    }
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
    GenericPackedTensorAccessor<T, N, Traits, int64_t> packed_accessor64() const {
        return generic_packed_accessor<T, N, Traits, int64_t>();
    }

    // Autograd

    bool requires_grad() const { return flag("requires_grad"); }
    const TensorBase& set_requires_grad(bool required) const;
    const TensorBase& requires_grad_(bool required = true) const;
    bool is_leaf() const { return !defined() || flag("is_leaf"); }
    bool retains_grad() const { return flag("retains_grad"); }
    void retain_grad() const;
    bool is_view() const { return flag("_is_view"); }
    const TensorBase _base() const;
    int64_t output_nr() const;
    int64_t _version() const;
    TensorBase data() const { return variable_data(); }
    TensorBase variable_data() const;
    TensorBase tensor_data() const;
    void set_data(const TensorBase& data) const;

    // The few operators that PyTorch also has here

    TensorBase contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
    MaybeOwned<TensorBase> expect_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
    TensorBase to(TensorOptions options = {}, bool non_blocking = false, bool copy = false,
                  std::optional<MemoryFormat> format = std::nullopt) const;
    const TensorBase& fill_(const Scalar& value) const;
    const TensorBase& zero_() const;

protected:
    const cubinet_tensor& read(int needed = 0) const { return handle_ ? handle_.view(needed) : undefined_view(needed); }

    cubinet::TensorHandle handle_;

private:
    static const cubinet_tensor& undefined_view(int needed);
    bool flag(const char* name) const;
    void* data_of_type(ScalarType wanted) const;
    void check_accessor(size_t dimensions) const;
    void check_32_bit_accessor() const;
};

}  // namespace at
