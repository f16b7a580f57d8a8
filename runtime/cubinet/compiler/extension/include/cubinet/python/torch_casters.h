// Conversions of PyTorch's types.
#pragma once

#include <cubinet/python/containers.h>
#include <cubinet/tensor.h>

namespace pybind11::detail {

template <>
class type_caster<at::Tensor> {
    PYBIND11_TYPE_CASTER(at::Tensor, const_name("torch.Tensor"));

    bool load(handle source, bool) {
        value = at::Tensor(cubinet::TensorHandle::from(source.ptr()));
        return value.defined();
    }
    static handle cast(const at::Tensor& source, return_value_policy, handle) {
        return (source.defined() ? handle(source.handle().object()) : none_handle()).inc_ref();
    }
};

// Whether the object is an instance of `torch.NAME`.
bool is_torch(handle source, const char* name);

template <>
class type_caster<at::Scalar> {
    PYBIND11_TYPE_CASTER(at::Scalar, const_name("Number"));
    bool load(handle source, bool);
    static handle cast(const at::Scalar& source, return_value_policy, handle) { return make(source.value()).release(); }
};

template <>
class type_caster<c10::SymInt> {
    PYBIND11_TYPE_CASTER(c10::SymInt, const_name("int"));
    bool load(handle source, bool);
    static handle cast(c10::SymInt source, return_value_policy, handle) { return int_(source.expect_int()).release(); }
};

template <>
class type_caster<at::Device> {
    CUBINET_CASTER_OF(value_, const_name("torch.device"))
    bool load(handle source, bool);
    static handle cast(at::Device source, return_value_policy, handle);

private:
    at::Device value_ = at::Device(at::kCPU);
};

#define CUBINET_CONSTANT_CASTER(Constant, constant_kind, shown) \
    template <> \
    class type_caster<Constant> { \
        PYBIND11_TYPE_CASTER(Constant, const_name(shown)); \
        bool load(handle source, bool) { \
            cubinet::Value content = read(source); \
            value = static_cast<Constant>(content.integer); \
            return content.kind == constant_kind; \
        } \
        static handle cast(Constant source, return_value_policy, handle) { \
            return make(cubinet::value::numbered(constant_kind, static_cast<int64_t>(source))).release(); \
        } \
    };
CUBINET_CONSTANT_CASTER(at::ScalarType, CUBINET_DTYPE, "torch.dtype")
CUBINET_CONSTANT_CASTER(at::Layout, CUBINET_LAYOUT, "torch.layout")
CUBINET_CONSTANT_CASTER(at::MemoryFormat, CUBINET_MEMORY_FORMAT, "torch.memory_format")
#undef CUBINET_CONSTANT_CASTER

// For a class that is a reference to a Python object.
template <class T, const char* Name>
class reference_caster {
    CUBINET_CASTER_OF(*value_, const_name("torch.") + const_name(Name))

    bool load(handle source, bool) {
        if (!is_torch(source, Name)) return false;
        value_.emplace(cubinet::Object::borrow(source.ptr()));
        return true;
    }
    static handle cast(const T& source, return_value_policy, handle) { return make(source.object().value()).release(); }

private:
    std::optional<T> value_;
};

inline constexpr char generator_name[] = "Generator";
inline constexpr char storage_name[] = "UntypedStorage";
inline constexpr char stream_name[] = "Stream";

// These are partial, so that only a source that uses one pays for it, or needs its class to be complete.
template <class T>
class type_caster<T, enable_if_t<std::is_same_v<T, at::Generator>>> : public reference_caster<T, generator_name> {};
template <class T>
class type_caster<T, enable_if_t<std::is_same_v<T, at::Storage>>> : public reference_caster<T, storage_name> {};
template <class T>
class type_caster<T, enable_if_t<std::is_same_v<T, c10::Stream>>> : public reference_caster<T, stream_name> {};

template <class Item>
class type_caster<c10::ArrayRef<Item>> {
    PYBIND11_TYPE_CASTER(c10::ArrayRef<Item>, const_name("list[") + make_caster<Item>::name + const_name("]"));

    bool load(handle source, bool convert) {
        if (!tuple::check_(source) && !list::check_(source)) return false;
        if (!items_.load(source, convert)) return false;
        value = items_.template get<std::vector<Item>&>();
        return true;
    }
    static handle cast(c10::ArrayRef<Item> source, return_value_policy policy, handle parent) {
        object items = cast_items<Item>(source, policy, parent);
        return std::is_same_v<Item, int64_t> ? tuple(items).release() : items.release();  // sizes are a tuple
    }

private:
    type_caster<std::vector<Item>> items_;
};

template <class T>
class complex_caster {
    PYBIND11_TYPE_CASTER(T, const_name("complex"));

    bool load(handle source, bool convert) {
        double real = 0, imaginary = 0;
        bool is_loaded = load_complex(source, convert, real, imaginary);
        value = T(static_cast<typename T::value_type>(real), static_cast<typename T::value_type>(imaginary));
        return is_loaded;
    }
    static handle cast(const T& source, return_value_policy, handle) {
        return make(cubinet::value::complex(source.real(), source.imag())).release();
    }
};

// Both `std::complex` and `c10::complex`, without the header of either.
template <template <class> class Complex, class Part>
class type_caster<Complex<Part>,
                  enable_if_t<std::is_floating_point_v<Part> && sizeof(Complex<Part>(Part(), Part()).imag())>>
    : public complex_caster<Complex<Part>> {};

}  // namespace pybind11::detail
